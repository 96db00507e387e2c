/* SPDX-License-Identifier: BSD-2-Clause */
/* The plan of one seed's run. */
#ifndef TESTS_MODEL_RUN_H
#define TESTS_MODEL_RUN_H

/* Runs the seed in `world`, with a cluster of its own in @folder. */
void run_seed(const char *folder);

#endif
