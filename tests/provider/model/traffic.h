/* SPDX-License-Identifier: BSD-2-Clause */
/* Random steps of the applications and the network. */
#ifndef TESTS_MODEL_TRAFFIC_H
#define TESTS_MODEL_TRAFFIC_H

#include "model.h"

/*
 * Takes up to @steps steps. Each round has its own mix, from which whole kinds of step are left
 * out, so that the others meet often. A round that is not @rough does nothing that allows a
 * failure.
 */
void traffic_round(int steps, bool rough);

/*
 * Returns an open end that is not stalled, or NULL. Early ends are likelier, so traffic overlaps.
 */
struct end *traffic_pick_end(void);

/* Closes an end, and opens another on its host if there is room. */
void traffic_restart(struct end *end);

#endif
