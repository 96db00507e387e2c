/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A board holds faults that several processes share, with how often each has fired in them all.
 *
 * The cluster has one, for `efasim fault add`, whose notices every member takes up. Each launcher
 * has one in its folder, for the faults that it was given; its processes get those from their
 * environment, and only report to the board. Taking a notice down ends its fault everywhere.
 */
#ifndef SIM_BOARD_H
#define SIM_BOARD_H

#include "config/fault_spec.h"

#define SIM_BOARD_FILE "faults"

struct sim_notice {
	_Atomic int32_t
		id; /* stored last; 0 if there never was one here, negative once it is down */
	_Atomic uint64_t fired;
	struct sim_fault fault;
};

struct sim_board {
	/* These three count only on the cluster's board, and cover all of its boards. */
	_Atomic uint32_t claim;
	_Atomic uint32_t changes;
	_Atomic int32_t last_id;

	struct sim_notice notices[SIM_MAX_FAULTS];
};

/* The board in a launcher's @folder, or with NULL the cluster's. Returns NULL with errno set. */
struct sim_board *efasim_board_open(const char *folder, bool create);
void efasim_board_close(struct sim_board *board);

/* Returns the new notice's id, or -ENOSPC. @self is the caller's id as a member. */
int efasim_board_post(struct sim_board *cluster, struct sim_board *board,
		      const struct sim_fault *fault, uint32_t self);
void efasim_board_take_down(struct sim_board *cluster, struct sim_notice *notice);

#endif
