// SPDX-License-Identifier: BSD-2-Clause
/* Posting receives, and moving packets from the inbox into them. */
#include "fake_ibv/qp.h"
#include "fake_ibv/region.h"

#include <endian.h>

static struct sim_receive *entry_at(const struct sim_receive_queue *queue, uint32_t position)
{
	return (struct sim_receive *)(queue->entries +
				      (size_t)(position & queue->mask) * queue->stride);
}

static int add(struct sim_qp *qp, const struct ibv_recv_wr *wr)
{
	struct sim_receive_queue *queue = &qp->receive;
	struct sim_receive *entry = entry_at(queue, queue->posted);
	const int error = injected(qp->verbs.qp_base.context, "ibv_post_recv");
	uint32_t length = 0;

	if (unlikely(error))
		return error;
	if (qp_state(qp) == IBV_QPS_RESET || qp_state(qp) == IBV_QPS_ERR ||
	    (uint32_t)wr->num_sge > qp->cap.max_recv_sge)
		return EINVAL;
	if (queue->posted - atomic_load_explicit(&queue->reaped, memory_order_acquire) ==
	    queue->depth)
		return ENOMEM;
	entry->wr_id = wr->wr_id;
	entry->sge_count = (uint32_t)wr->num_sge;
	for (int i = 0; i < wr->num_sge; i++) {
		/* A descriptor has 16 bits for the length and 24 for the key. */
		entry->sges[i] =
			(struct ibv_sge){ wr->sg_list[i].addr,
					  (uint32_t)smaller(wr->sg_list[i].length, UINT16_MAX),
					  wr->sg_list[i].lkey & 0xffffff };
		length += entry->sges[i].length;
	}
	entry->loan = sim_checking_any() ?
			      loan_open(qp, entry->sges, entry->sge_count, false, "ibv_post_recv") :
			      NULL;
	sim_show(&qp_shown(qp)->receives_posted, ++queue->posted);
	inbox_add_receive(&queue->inbox, length);
	return 0;
}

int qp_post_receive(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct sim_qp *qp = qp_of(verbs);
	int error = 0;

	sim_lock(&qp->receive.lock);
	for (; wr && !error; wr = wr->next) {
		error = add(qp, wr);
		if (error)
			*bad = wr;
	}
	inbox_publish(&qp->receive.inbox);
	sim_unlock(&qp->receive.lock);
	return error;
}

/* Copies @length bytes into a receive, starting @skip bytes in. */
static enum efa_status scatter(const struct sim_qp *qp, const struct sim_receive *entry,
			       uint32_t skip, const void *data, uint32_t length)
{
	const uint8_t *next = data;

	for (const struct ibv_sge *sge = entry->sges; length; sge++) {
		struct sim_reach reach = { sge->addr + skip, 0, sge->lkey, qp->pd,
					   IBV_ACCESS_LOCAL_WRITE };
		const struct sim_slot *slot;
		uint8_t *bytes;

		if (skip >= sge->length) {
			skip -= sge->length;
			continue;
		}
		reach.length = (uint32_t)smaller(length, sge->length - skip);
		slot = region_slot(qp->nic, sge->lkey);
		bytes = region_resolve(slot, &reach);
		if (unlikely(!bytes))
			return EFA_BAD_LKEY;
		memcpy(bytes, next, reach.length);
		if (unlikely(slot->gpu != SIM_ANY))
			sim_count(SIM_COUNT_GPU_BYTES, reach.length);
		next += reach.length;
		length -= reach.length;
		skip = 0;
	}
	return EFA_OK;
}

static enum efa_status land_datagram(const struct sim_qp *qp, const struct sim_receive *entry,
				     const struct sim_arrival *arrival)
{
	const struct ibv_grh header = {
		.version_tclass_flow = htobe32(6U << 28),
		.paylen = htobe16((uint16_t)arrival->length),
		.sgid = nic_gid(arrival->source_nic),
		.dgid = nic_gid(qp->context->nic_id),
	};
	const enum efa_status status = scatter(qp, entry, 0, &header, EFA_UD_HEADER);

	return status ? status : scatter(qp, entry, EFA_UD_HEADER, arrival + 1, arrival->length);
}

static enum efa_status land(const struct sim_qp *qp, const struct sim_receive *entry,
			    const struct sim_arrival *arrival)
{
	if (unlikely(arrival->flags & (ARRIVAL_TOO_LONG | ARRIVAL_IS_WRITE)))
		return arrival->flags & ARRIVAL_TOO_LONG ? EFA_BAD_LENGTH : EFA_OK;
	if (qp->datagram)
		return land_datagram(qp, entry, arrival);
	return scatter(qp, entry, 0, arrival + 1, arrival->length);
}

static bool flush_one(struct sim_qp *qp, struct sim_completion *completion)
{
	struct sim_receive_queue *queue = &qp->receive;
	bool any;

	sim_lock(&queue->lock);
	any = queue->consumed != queue->posted;
	sim_unlock(&queue->lock);
	if (any) {
		const struct sim_receive *entry = entry_at(queue, queue->consumed++);

		*completion = (struct sim_completion){ .wr_id = entry->wr_id,
						       .status = EFA_FLUSHED,
						       .opcode = IBV_WC_RECV,
						       .qp = qp };
		if (entry->loan)
			loan_close(entry->loan);
	}
	return any;
}

bool qp_poll_receive(struct sim_qp *qp, struct sim_completion *completion)
{
	struct sim_receive_queue *queue = &qp->receive;
	const struct sim_arrival *arrival = inbox_peek(&queue->inbox);

	if (!arrival)
		return unlikely(qp_state(qp) == IBV_QPS_ERR) && flush_one(qp, completion);
	*completion = (struct sim_completion){
		.opcode =
			arrival->flags & ARRIVAL_IS_WRITE ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
		.length = arrival->length + (qp->datagram ? EFA_UD_HEADER : 0),
		.immediate = arrival->immediate,
		.source_nic = arrival->source_nic,
		.source_qp = arrival->source_qp,
		.ah = arrival->ah,
		.has_immediate = arrival->flags & ARRIVAL_HAS_IMMEDIATE,
		.unsolicited = !(arrival->flags & ARRIVAL_TAKES_RECEIVE),
		.qp = qp,
	};
	/* A packet that raced with the move to the error state may find its receive flushed. */
	if (unlikely(qp_state(qp) == IBV_QPS_ERR) && !completion->unsolicited) {
		inbox_consume(&queue->inbox, arrival);
		return flush_one(qp, completion);
	}
	if (!completion->unsolicited) {
		const struct sim_receive *entry = entry_at(queue, queue->consumed++);

		completion->wr_id = entry->wr_id;
		if (unlikely(entry->loan)) {
			loan_check_landing(entry->loan, arrival->flags & ARRIVAL_IS_WRITE ?
								0 :
								completion->length);
			loan_close(entry->loan);
		}
		completion->status = land(qp, entry, arrival);
	}
	inbox_consume(&queue->inbox, arrival);
	return true;
}
