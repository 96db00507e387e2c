/* SPDX-License-Identifier: BSD-2-Clause */
/* A scenario file holds faults and options of `efasim run`. */
#ifndef SIM_SCENARIO_H
#define SIM_SCENARIO_H

#include "base/common.h"

#define SIM_SCENARIO_FORMAT 1

/*
 * Turns the file that EFASIM_SCENARIO names, if any, into the variables that it stands for, and
 * unsets that one. A variable that is set already keeps its value; faults are added to the rest.
 */
int efasim_scenario_apply(struct sim_error *error);

#endif
