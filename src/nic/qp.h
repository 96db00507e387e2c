/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A queue pair with a completion queue of its own. The data path is inline, and is all that would
 * change if it wrote to the device's rings itself. The caller serialises everything.
 */
#ifndef NIC_QP_H
#define NIC_QP_H

#include "nic/pd.h"

#define RNR_RETRY_FOR_EVER 7
#define CQES_AT_ONCE 32
#define DATAGRAM_PREFIX 40

struct qp_request {
	bool datagram;
	bool unsolicited_write;
	bool low_latency;
	bool can_wait;
	uint8_t rnr_retry;
	uint32_t sends, receives, receive_sges;
};

struct qp {
	struct ibv_qp_ex *ibv;
	struct ibv_cq *cq;
	struct ibv_comp_channel *channel;
	const struct nic *nic;
	uint32_t sends, receives; /* its depths */
	uint32_t entries;	  /* that its completion queue holds; the device drops any more */
	int overrun_threshold;	  /* so many events in one poll may mean that it was full */
	uint16_t number;
	uint32_t qkey;
};

/* Where a work request goes. */
struct destination {
	struct ibv_ah *ah;
	uint32_t qp, qkey;
};

typedef struct ibv_sge sge_t;
typedef struct ibv_wc cqe_t;

/* A receive that is ready to be posted, alone or in a chain. */
typedef struct ibv_recv_wr recv_wr_t;

int qp_open(struct qp *qp, struct pd *pd, const struct qp_request *request);
void qp_close(struct qp *qp);

/* Whether the NIC places each aligned 128 bytes of a send, or of a write, in order. */
bool qp_would_keep_order(struct pd *pd, bool of_writes);

/* The descriptor that becomes readable at the next event after queue_arm(), or -1. */
int qp_descriptor(const struct qp *qp);
int qp_arm(struct qp *qp);

/*
 * A batch is queue_begin(), then for each request what it does, its data and its destination, and
 * then queue_flush(). If that returns an error, none of the batch was posted.
 */
static inline void qp_begin(struct qp *qp)
{
	ibv_wr_start(qp->ibv);
}

static inline int qp_flush(struct qp *qp)
{
	return -ibv_wr_complete(qp->ibv);
}

/* @immediate may be NULL. Verbs calls it big-endian, but the stock provider does not swap it. */
static inline void qp_send(struct qp *qp, void *owner, const uint32_t *immediate)
{
	qp->ibv->wr_id = (uintptr_t)owner;
	if (immediate)
		ibv_wr_send_imm(qp->ibv, *immediate);
	else
		ibv_wr_send(qp->ibv);
}

static inline void qp_read(struct qp *qp, void *owner, uint64_t address, uint32_t key)
{
	qp->ibv->wr_id = (uintptr_t)owner;
	ibv_wr_rdma_read(qp->ibv, key, address);
}

static inline void qp_write(struct qp *qp, void *owner, uint64_t address, uint32_t key,
			    const uint32_t *immediate)
{
	qp->ibv->wr_id = (uintptr_t)owner;
	if (immediate)
		ibv_wr_rdma_write_imm(qp->ibv, key, address, *immediate);
	else
		ibv_wr_rdma_write(qp->ibv, key, address);
}

static inline void qp_set_sges(struct qp *qp, const sge_t *sges, size_t count)
{
	ibv_wr_set_sge_list(qp->ibv, count, sges);
}

static inline void qp_set_inline(struct qp *qp, const void *data, size_t length)
{
	ibv_wr_set_inline_data(qp->ibv, (void *)data, length);
}

static inline void qp_set_destination(struct qp *qp, const struct destination *to)
{
	ibv_wr_set_ud_addr(qp->ibv, to->ah, to->qp, to->qkey);
}

static inline sge_t sge_at(const void *address, size_t length, uint32_t lkey)
{
	return (sge_t){ (uintptr_t)address, (uint32_t)length, lkey };
}

static inline recv_wr_t recv_wr_of(void *owner, sge_t *sges, size_t count)
{
	return (recv_wr_t){ .wr_id = (uintptr_t)owner, .sg_list = sges, .num_sge = (int)count };
}

/* On an error, *@rest is the first of the chain that was not posted. */
static inline int qp_post_receives(struct qp *qp, recv_wr_t *chain, recv_wr_t **rest)
{
	return -ibv_post_recv(&qp->ibv->qp_base, chain, rest);
}

/* Returns how many events there were, or a negative errno. */
static inline int qp_poll(struct qp *qp, cqe_t *cqes, int room)
{
	return ibv_poll_cq(qp->cq, room, cqes);
}

/* Nothing but the size of the completion queue limits the writes that consume no receive. */
static inline void qp_note_unsolicited(struct qp *qp)
{
	qp->overrun_threshold = (int)smaller(qp->entries, CQES_AT_ONCE);
}

/* NULL for a write that consumed no receive. */
static inline void *cqe_owner(const cqe_t *cqe)
{
	return as_pointer(cqe->wr_id);
}

/* One of enum status; never STATUS_OK if verbs calls it an error. */
static inline int cqe_status(const cqe_t *cqe)
{
	return likely(!cqe->status) ? 0 : cqe->vendor_err ? (int)cqe->vendor_err : 2;
}

static inline bool cqe_is_arrival(const cqe_t *cqe)
{
	return cqe->opcode & IBV_WC_RECV;
}

static inline bool cqe_is_remote_write(const cqe_t *cqe)
{
	return cqe->opcode == IBV_WC_RECV_RDMA_WITH_IMM;
}

static inline bool cqe_has_immediate(const cqe_t *cqe)
{
	return cqe->wc_flags & IBV_WC_WITH_IMM;
}

/* The number of the sender's AH and that of its queue pair. */
static inline uint32_t source_of(uint16_t ah, uint16_t qp)
{
	return (uint32_t)ah << 16 | qp;
}

static inline uint32_t cqe_source(const cqe_t *cqe)
{
	return source_of(cqe->slid, (uint16_t)cqe->src_qp);
}

#endif
