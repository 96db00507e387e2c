/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The transmit queue. It gives each posted packet a request id, by which the packet's CQE finds it
 * again, and holds the packets for which the QP's send queue has no room yet.
 */
#ifndef RDM_IO_TXQ_H
#define RDM_IO_TXQ_H

#include "rdm/io/packet.h"

struct txq {
	struct packet_queue waiting;
	struct packet **posted; /* by request id */
	uint16_t *free_ids;
	uint32_t free_count, depth;
	uint32_t waiting_count;
	uint32_t reserve; /* the last slots, which a peer with much in flight may not take */
};

int txq_open(struct txq *txq, uint32_t depth);
void txq_close(struct txq *txq);

/* Whether a packet for any peer may be posted now without passing another. */
static ALWAYS_INLINE bool txq_is_clear(const struct txq *txq)
{
	return !txq->waiting.first && txq->free_count > txq->reserve;
}

/* How many more packets the next flush could post. */
static inline uint32_t txq_room(const struct txq *txq)
{
	return txq->free_count - (uint32_t)smaller(txq->waiting_count, txq->free_count);
}

static inline void txq_append(struct txq *txq, struct packet *packet)
{
	packet_queue_append(&txq->waiting, packet);
	txq->waiting_count++;
}

static ALWAYS_INLINE uint16_t txq_take_id(struct txq *txq, struct packet *packet)
{
	uint16_t id;

	ASSERT(txq->free_count);
	id = txq->free_ids[--txq->free_count];
	txq->posted[id] = packet;
	return id;
}

/* Frees the request id of a CQE, and returns the packet that had it. */
static ALWAYS_INLINE struct packet *txq_return_id(struct txq *txq, uint16_t id)
{
	ASSERT(txq->free_count < txq->depth && id < txq->depth);
	txq->free_ids[txq->free_count++] = id;
	return txq->posted[id];
}

/* Writes the packet's WQE, and leaves the doorbell to txq_flush(). A request id must be free. */
void txq_write_wqe(struct txq *txq, struct qp *qp, struct packet *packet);

/* Posts as many waiting packets as there is room for, and rings the doorbell. */
void txq_flush(struct txq *txq, struct qp *qp);

#endif
