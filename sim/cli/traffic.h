/* SPDX-License-Identifier: BSD-2-Clause */
/* The bytes that the NICs moved between each pair of nodes in a run, for --stats. */
#ifndef SIM_CLI_TRAFFIC_H
#define SIM_CLI_TRAFFIC_H

#include "cluster/record.h"

#include <jansson.h>
#include <stdio.h>

void traffic_add(const struct sim_process *process);

/* Prints a matrix, or a list of the pairs if there are more than @most_columns nodes. */
void traffic_print(size_t most_columns);
json_t *traffic_as_json(void);

/* Writes a heat map as SVG. */
void traffic_draw(FILE *out);

#endif
