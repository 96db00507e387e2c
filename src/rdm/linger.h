/* SPDX-License-Identifier: BSD-2-Clause */
/* Closing: an endpoint first sends what it owes. */
#ifndef RDM_LINGER_H
#define RDM_LINGER_H

#include "rdm/endpoint.h"

/* The linger() of struct endpoint_kind. */
bool rdm_linger(struct endpoint *endpoint, uint64_t waited);

#endif
