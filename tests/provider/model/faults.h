/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses faults, sets them on every host, and tells the oracle whom they can harm. */
#ifndef TESTS_MODEL_FAULTS_H
#define TESTS_MODEL_FAULTS_H

#include "model.h"

/* Adds a fault that changes only when things happen. */
void faults_add_timing(void);

/* Adds a fault that the provider must hide, at the price of further calls. */
void faults_add_harmless(void);

/* Adds a fault that can make operations between two hosts fail, or any of @host's. */
void faults_add_harmful(struct host *host, struct host *peer);

/* Loses the packets between two nodes briefly, and perhaps one type of reply for longer. */
void faults_cut(const struct host *host, const struct host *peer);

/* Loses the sends between two nodes, and lets RDMA pass. */
void faults_silence(const struct host *host, const struct host *peer);

/* Delays the work requests that carry much data, so that control packets overtake them. */
void faults_delay_data(uint64_t delay);

/* Keeps the work requests from @host to @peer in the send queue. */
void faults_hold(const struct host *host, const struct host *peer);

/* Removes one of the faults. The oracle goes on allowing for it. */
void faults_lift_one(void);

/*
 * Removes all faults, wakes every stalled end, and runs until the faults' effects have been seen.
 */
void faults_lift_all(void);

/* While @spare is set, no call is made to fail, so that an endpoint can be opened. */
void faults_spare_setup(bool spare);

/* Tells the oracle that the harmful faults apply to an end that has just opened. */
void faults_cover_new_end(void);

bool faults_may_refuse_ah(const struct host *host);

#endif
