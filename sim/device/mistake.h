/* SPDX-License-Identifier: BSD-2-Clause */
/* Reporting a mistake that a program made in a ring or a doorbell. */
#ifndef SIM_MISTAKE_H
#define SIM_MISTAKE_H

#include "base/common.h"

/*
 * Reports a mistake as a finding if the checker is on, and otherwise as a message. @call may be
 * NULL.
 */
SIM_PRINTF(2) void ring_mistake(const char *call, const char *format, ...);

#endif
