/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A thread that runs the device for a program that drives the rings and makes no call. It looks
 * often while that finds work, and a few times a second otherwise.
 */
#ifndef SIM_WATCHER_H
#define SIM_WATCHER_H

#include "device/qp.h"

/* These two record that the program has the rings of a CQ or a QP, and start the watcher. */
void sim_cq_expose(struct sim_cq *cq);
void sim_qp_expose(struct sim_qp *qp);

/* Starts the watcher because a library has mapped rings, which the program may then reach. */
void sim_rings_are_mapped(void);

#endif
