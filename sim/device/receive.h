/* SPDX-License-Identifier: BSD-2-Clause */
/* The receiver's side of a packet: publishing receives, and turning arrivals into CQEs. */
#ifndef SIM_RECEIVE_H
#define SIM_RECEIVE_H

#include "device/qp.h"
#include "device/region.h"

/* The receives that a QP has published, as its owner or a sender has them mapped. */
struct sim_published {
	const struct efa_descriptor *descriptors;
	uint32_t count;
	const struct sim_nic *nic;
	uint16_t pd;
};

/* Where a packet goes: the start of each buffer of one receive. */
struct sim_scatter {
	struct sim_reach reaches[SIM_MAX_SGES];
	uint8_t *bytes[SIM_MAX_SGES]; /* in the receiver's address space */
	uint32_t count;
	uint64_t gpu_bytes;
	uint16_t next_receive;
};

static inline bool receive_is_published(const struct sim_published *published, uint16_t position)
{
	const uint32_t word = __atomic_load_n(
		&published->descriptors[position & (published->count - 1)].key_and_flags,
		__ATOMIC_ACQUIRE);

	return !(word & PUBLISHED_PHASE) != !(position & published->count);
}

/* Fits @length bytes into the receive at @position. Returns the status that the receive gets. */
enum efa_status receive_plan(const struct sim_published *published, uint16_t position,
			     uint32_t length, struct sim_scatter *scatter);

/* Lands a payload in a receive of this process. */
void receive_scatter(const struct sim_scatter *scatter, const uint8_t *payload);

/* likely_receive points at the next receive of the last packet's QP. It is only prefetched. */
extern const void *likely_receive;

/* The functions below run under the device's lock. */
void receive_open(struct sim_qp *qp);

/* Waits for senders that still use @qp, and takes back its receives. Close the QP's slot first. */
void receive_close(struct sim_qp *qp, bool flush);

void receive_publish(struct sim_qp *qp, const struct efa_descriptor *descriptors, uint32_t count,
		     const char *call);

/* Completes a receive with an error, without publishing it. */
void receive_refuse(struct sim_qp *qp, uint16_t request_id, enum efa_status status);

/* Writes the CQE of each packet in the inbox, unless a sender is landing its own just now. */
void receive_drain(void);

#endif
