/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Rules 3 and 5 promise that something happens while an end makes no calls. Random traffic cannot
 * show that, as its ends all wake in time. A trial keeps them stalled until the promise is kept.
 */
#ifndef TESTS_MODEL_TRIALS_H
#define TESTS_MODEL_TRIALS_H

/* Runs a random trial on random ends, in whatever state earlier rounds have left, once settled. */
void trial_run(void);

#endif
