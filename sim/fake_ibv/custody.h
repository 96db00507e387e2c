/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The checker's view of the NIC. A buffer is on loan to it from the call that posts a work request
 * until the program polls the completion. There are loans only while the checker is on.
 */
#ifndef SIM_CUSTODY_H
#define SIM_CUSTODY_H

#include "core/check.h"
#include "fake_ibv/region.h"

struct sim_qp;
struct sim_loan;

/*
 * @read: the NIC reads the buffers, which must therefore not change. Returns NULL without memory.
 */
struct sim_loan *loan_open(const struct sim_qp *qp, const struct ibv_sge *sges, uint32_t count,
			   bool read, const char *call);
void loan_close(struct sim_loan *loan);

/* For a receive, as a packet lands in it. */
void loan_check_landing(const struct sim_loan *loan, uint32_t length);

/* For the far end of an RDMA. */
void loan_check_target(const struct sim_loan *loan, const struct sim_process *owner,
		       const struct sim_slot *slot, const struct sim_reach *reach);

/* Ends those of a queue pair that will complete nothing more. */
void loans_forget(const struct sim_qp *qp);

void loans_note_region_closed(const struct sim_slot *slot, const char *call);
void loans_note_memory_freed(const void *address, size_t length, const char *call);

#endif
