/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A queue pair with a completion queue of its own. The data path is inline, and is all that would
 * change if it wrote to the device's rings itself. The caller serialises everything.
 */
#ifndef NIC_QUEUE_H
#define NIC_QUEUE_H

#include "nic/protection.h"

#define RNR_RETRY_FOR_EVER 7
#define EVENTS_AT_ONCE 32
#define DATAGRAM_PREFIX 40

struct queue_request {
	bool datagram;
	bool unsolicited_write;
	bool low_latency;
	bool can_wait;
	uint8_t rnr_retry;
	uint32_t sends, receives, receive_sges;
};

struct queue {
	struct ibv_qp_ex *qp;
	struct ibv_cq *cq;
	struct ibv_comp_channel *channel;
	const struct nic *nic;
	uint32_t sends, receives; /* its depths */
	uint32_t entries;	  /* that its completion queue holds; the device drops any more */
	int crowd;		  /* so many events in one poll may mean that it was full */
	uint16_t number;
	uint32_t qkey;
};

/* Where a work request goes. */
struct destination {
	struct ibv_ah *ah;
	uint32_t qp, qkey;
};

typedef struct ibv_sge piece_t;
typedef struct ibv_wc event_t;

/* A receive that is ready to be posted, alone or in a chain. */
typedef struct ibv_recv_wr posting_t;

int queue_open(struct queue *queue, struct protection *protection,
	       const struct queue_request *request);
void queue_close(struct queue *queue);

/* Whether the NIC places each aligned 128 bytes of a send, or of a write, in order. */
bool queue_would_keep_order(struct protection *protection, bool of_writes);

/* The descriptor that becomes readable at the next event after queue_arm(), or -1. */
int queue_descriptor(const struct queue *queue);
int queue_arm(struct queue *queue);

/*
 * A batch is queue_begin(), then for each request what it does, its data and its destination, and
 * then queue_flush(). If that returns an error, none of the batch was posted.
 */
static inline void queue_begin(struct queue *queue)
{
	ibv_wr_start(queue->qp);
}

static inline int queue_flush(struct queue *queue)
{
	return -ibv_wr_complete(queue->qp);
}

/* @immediate may be NULL. Verbs calls it big-endian, but the stock provider does not swap it. */
static inline void queue_send(struct queue *queue, void *owner, const uint32_t *immediate)
{
	queue->qp->wr_id = (uintptr_t)owner;
	if (immediate)
		ibv_wr_send_imm(queue->qp, *immediate);
	else
		ibv_wr_send(queue->qp);
}

static inline void queue_read(struct queue *queue, void *owner, uint64_t address, uint32_t key)
{
	queue->qp->wr_id = (uintptr_t)owner;
	ibv_wr_rdma_read(queue->qp, key, address);
}

static inline void queue_write(struct queue *queue, void *owner, uint64_t address, uint32_t key,
			       const uint32_t *immediate)
{
	queue->qp->wr_id = (uintptr_t)owner;
	if (immediate)
		ibv_wr_rdma_write_imm(queue->qp, key, address, *immediate);
	else
		ibv_wr_rdma_write(queue->qp, key, address);
}

static inline void queue_set_pieces(struct queue *queue, const piece_t *pieces, size_t count)
{
	ibv_wr_set_sge_list(queue->qp, count, pieces);
}

static inline void queue_set_inline(struct queue *queue, const void *data, size_t length)
{
	ibv_wr_set_inline_data(queue->qp, (void *)data, length);
}

static inline void queue_set_destination(struct queue *queue, const struct destination *to)
{
	ibv_wr_set_ud_addr(queue->qp, to->ah, to->qp, to->qkey);
}

static inline piece_t piece_at(const void *address, size_t length, uint32_t lkey)
{
	return (piece_t){ (uintptr_t)address, (uint32_t)length, lkey };
}

static inline posting_t posting_of(void *owner, piece_t *pieces, size_t count)
{
	return (posting_t){ .wr_id = (uintptr_t)owner, .sg_list = pieces, .num_sge = (int)count };
}

/* On an error, *@rest is the first of the chain that was not posted. */
static inline int queue_post_receives(struct queue *queue, posting_t *chain, posting_t **rest)
{
	return -ibv_post_recv(&queue->qp->qp_base, chain, rest);
}

/* Returns how many events there were, or a negative errno. */
static inline int queue_poll(struct queue *queue, event_t *events, int room)
{
	return ibv_poll_cq(queue->cq, room, events);
}

/* Nothing but the size of the completion queue limits the writes that consume no receive. */
static inline void queue_note_unsolicited(struct queue *queue)
{
	queue->crowd = (int)smaller(queue->entries, EVENTS_AT_ONCE);
}

/* NULL for a write that consumed no receive. */
static inline void *event_owner(const event_t *event)
{
	return as_pointer(event->wr_id);
}

/* One of enum status; never STATUS_OK if verbs calls it an error. */
static inline int event_status(const event_t *event)
{
	return likely(!event->status) ? 0 : event->vendor_err ? (int)event->vendor_err : 2;
}

static inline bool event_is_arrival(const event_t *event)
{
	return event->opcode & IBV_WC_RECV;
}

static inline bool event_is_remote_write(const event_t *event)
{
	return event->opcode == IBV_WC_RECV_RDMA_WITH_IMM;
}

static inline bool event_has_immediate(const event_t *event)
{
	return event->wc_flags & IBV_WC_WITH_IMM;
}

/* The number of the sender's route and that of its queue pair. */
static inline uint32_t source_of(uint16_t route, uint16_t qp)
{
	return (uint32_t)route << 16 | qp;
}

static inline uint32_t event_source(const event_t *event)
{
	return source_of(event->slid, (uint16_t)event->src_qp);
}

#endif
