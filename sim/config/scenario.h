/* SPDX-License-Identifier: BSD-2-Clause */
/* A scenario file holds faults and options of `efasim run`. One scenario is built in. */
#ifndef SIM_SCENARIO_H
#define SIM_SCENARIO_H

#include "config/fault_spec.h"

#define SIM_SCENARIO_FORMAT 1
#define SIM_ROUGH "rough"

/* The faults of the built-in scenario, up to a NULL. */
extern const char *const efasim_rough_faults[];

/*
 * Turns the file that EFASIM_SCENARIO names, if any, into the variables that it stands for, and
 * unsets that one. A variable that is set already keeps its value; faults are added to the rest.
 * The name of the built-in scenario stays in the variable.
 */
int efasim_scenario_apply(struct sim_error *error);

/*
 * Parses the faults in EFASIM_FAULT, and then those of the built-in scenario if EFASIM_SCENARIO
 * names it. Returns how many there are, or -EINVAL.
 */
int efasim_scenario_faults(struct sim_fault faults[SIM_MAX_FAULTS], struct sim_error *error);

#endif
