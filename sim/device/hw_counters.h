/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The files in a NIC's ports/1/hw_counters. Each AH tallies what went through it, and that is added
 * to the files of both NICs a second later, or when a QP is destroyed. All is under the device's
 * lock.
 */
#ifndef SIM_HW_COUNTERS_H
#define SIM_HW_COUNTERS_H

#include "device/qp.h"

/* Creates the NIC's counter files, if they are missing. */
void hw_counters_create(const struct sim_device *device);

void hw_counters_enlist(struct sim_ah *ah);

static inline void hw_counters_note(struct sim_ah *ah, const struct sim_wr *wr)
{
	ah->uncounted[wr->operation].requests++;
	ah->uncounted[wr->operation].bytes += wr->length;
	if (unlikely(!ah->has_uncounted))
		hw_counters_enlist(ah);
}

void hw_counters_flush(void);

#endif
