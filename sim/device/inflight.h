/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The checker's view of the NIC. A buffer is in flight from the doorbell of its work request until
 * the program can see the CQE. There are such records only while the checker is on.
 */
#ifndef SIM_INFLIGHT_H
#define SIM_INFLIGHT_H

#include "device/region.h"
#include "observe/check.h"

struct sim_qp;
struct sim_inflight;

enum sim_inflight_kind {
	INFLIGHT_SOURCE, /* the NIC reads the buffers, which must therefore not change */
	INFLIGHT_DESTINATION,
	INFLIGHT_RECEIVE,
};

/* Starts to track the buffers of a work request. Returns NULL if there is no memory. */
struct sim_inflight *inflight_begin(const struct sim_qp *qp, const struct efa_sge *sges,
				    uint32_t count, enum sim_inflight_kind kind, const char *call);
void inflight_end(struct sim_inflight *request);

/* Stops tracking a work request that will never complete. */
void inflight_abandon(struct sim_inflight *request);

/* Lets the program change the buffers of a QP that it has stopped. */
void inflight_disown(const struct sim_qp *qp);

/* Checks a receive's buffers as a packet of @length bytes lands in them. */
void inflight_check_landing(const struct sim_inflight *request, uint32_t length);

/* Checks the remote buffer of an RDMA read or write. */
void inflight_check_target(const struct sim_inflight *request, const struct sim_process *owner,
			   const struct sim_slot *slot, const struct sim_reach *reach);

void inflight_note_region_closed(const struct sim_slot *slot, const char *call);

#endif
