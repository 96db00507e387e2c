/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A provider that waits inside one call spins on its rings, or sleeps, and the device would not run
 * until it returned. So it also runs in the C library's functions that such loops are made of.
 */
#ifndef SIM_WAITS_H
#define SIM_WAITS_H

/* Runs the device before a read of a completion channel, which may block. */
void sim_before_read(int channel);

#endif
