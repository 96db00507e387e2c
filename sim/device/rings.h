/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The send and receive rings of this process's QPs, and their doorbells. The device reads each
 * entry once, when its doorbell has been rung, and is strict about what it finds.
 */
#ifndef SIM_RINGS_H
#define SIM_RINGS_H

#include "device/doorbells.h"

/* Records that a verb is about to write @qp's rings. The verb evaluates `fail` faults itself. */
static inline void sim_qp_note_verbs(struct sim_qp *qp)
{
	__atomic_store_n(&qp->rings.by_verbs, true, __ATOMIC_RELAXED);
}

static inline bool rings_are_by_verbs(const struct sim_qp *qp)
{
	return __atomic_load_n(&qp->rings.by_verbs, __ATOMIC_RELAXED);
}

/* The functions below run under the device's lock. */
int rings_open(struct sim_qp *qp);
void rings_close(struct sim_qp *qp, bool inherited);
void rings_reset(struct sim_qp *qp);

/* Takes the entries that doorbells have been rung for. */
void rings_serve(const char *call);

/*
 * These two report WQEs that were written and never rung: rings_audit() once they have waited long,
 * and rings_check_all_rung() when the QP is destroyed.
 */
void rings_audit(uint64_t now);
void rings_check_all_rung(const struct sim_qp *qp);

#endif
