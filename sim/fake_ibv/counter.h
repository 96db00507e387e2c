/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion counters. */
#ifndef STANDIN_COUNTER_H
#define STANDIN_COUNTER_H

#include "fake_ibv/device.h"

/* This export is for libefa. */
SIM_EXPORT struct verbs_counter *efasim_create_counter(struct ibv_context *context,
						       const struct verbs_counter_attr *attr,
						       const struct efa_counter_attr *efa_attr,
						       const char *call);

#endif
