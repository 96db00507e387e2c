/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The device-behaviour tests. Each makes a right or a wrong request, and records the outcome
 * without judging it. `efasim capture` compares a device's outcomes with the simulator's.
 *
 * A record is {"behaviour": name, "outcome": ...}, where the outcome is one of:
 *
 *	{"request", "errno"}			that WR was refused when it was posted
 *	{"sender", "receiver", "usable"}	each QP's first CQE, and whether a later post works
 *	{"errno"}				the result of a registration, 0 for success
 *
 * A CQE is null, {"status", "vendor_err"}, {"opcode"} or {"opcode", "bytes", "knows_sender"}.
 */
#ifndef TOOLS_VERBS_BEHAVIOUR_H
#define TOOLS_VERBS_BEHAVIOUR_H

#include "tools/verbs/device.h"

void behaviour_run_tests(const struct device *device);

#endif
