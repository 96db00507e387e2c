/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds what is stuck or was lost in silence. The faults must be gone, and no end stalled. */
#ifndef TESTS_MODEL_AUDIT_H
#define TESTS_MODEL_AUDIT_H

#include "model.h"

/*
 * Posts a receive for each message that has not arrived. Then waits until every operation has
 * ended, and what was sent has arrived or an error accounts for it. Receives that are left get
 * cancelled.
 */
void audit_settle(void);

/* Checks the sums of the atomics, and that nothing has written to a buffer that was given back. */
void audit_memory(void);

#endif
