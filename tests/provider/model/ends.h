/* SPDX-License-Identifier: BSD-2-Clause */
/* The life of an end: opening, its address vector, polling, and closing. */
#ifndef TESTS_MODEL_ENDS_H
#define TESTS_MODEL_ENDS_H

#include "model.h"

/* How long anything may take to happen once nothing prevents it. */
#define PATIENCE SECONDS(30)

struct end *end_open(struct host *host);
void end_close(struct end *end);

/* Kills the host's process, and so ends all of its ends. */
void ends_kill(struct host *host);

/* Returns whether @peer is in the address vector now. A host may lack an AH for it. */
bool end_insert(struct end *end, struct end *peer);
void end_remove(struct end *end, struct end *peer);

/* Reads up to @count entries in one call, and hands them to the oracle. Returns their number. */
size_t end_poll(struct end *end, size_t count);

/*
 * Polls each end that is not stalled, and moves the clock on, the further the longer all is quiet.
 */
void ends_tick(void);
void ends_run_for(uint64_t duration);

#endif
