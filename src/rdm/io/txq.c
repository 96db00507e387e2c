// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/io/txq.h"

#define RESERVED_SHARE 8

int txq_open(struct txq *txq, uint32_t depth)
{
	txq->posted = malloc(depth * sizeof(struct packet *));
	txq->free_ids = malloc(depth * sizeof(*txq->free_ids));
	if (!txq->posted || !txq->free_ids)
		return -FI_ENOMEM;
	for (uint32_t i = 0; i < depth; i++)
		txq->free_ids[i] = (uint16_t)(depth - 1 - i);
	txq->free_count = txq->depth = depth;
	txq->reserve = depth / RESERVED_SHARE;
	return 0;
}

void txq_close(struct txq *txq)
{
	free(txq->posted);
	free(txq->free_ids);
}

/* Whether all of a packet's data is in its own buffer, and is no more than @limit bytes. */
static bool packet_can_inline(const struct packet *packet, uint32_t limit)
{
	return packet->sge_count == 1 && packet->sges[0].length <= limit &&
	       packet->sges[0].address == (uintptr_t)packet->bytes;
}

void txq_write_wqe(struct txq *txq, struct qp *qp, struct packet *packet)
{
	struct send_wr wr = { .id = txq_take_id(txq, packet),
			      .to = packet->to,
			      .sges = packet->sges,
			      .sge_count = packet->sge_count,
			      .inline_data = packet->bytes,
			      .inline_length = packet->sges[0].length };

	ASSERT(packet->op != OP_NONE);
	if (likely(packet->op == OP_SEND || packet->op == OP_SEND_INLINE)) {
		wr.is_inline =
			packet->op == OP_SEND_INLINE || packet_can_inline(packet, qp->inline_size);
		qp_post_send(qp, &wr, true);
		return;
	}
	wr.has_immediate = packet->has_immediate && packet->op != OP_READ;
	wr.immediate = packet->immediate;
	wr.remote_address = packet->remote_address;
	wr.rkey = packet->rkey;
	if (packet->op == OP_READ) {
		wr.opcode = OPCODE_READ;
	} else if (packet->op == OP_WRITE) {
		wr.opcode = OPCODE_WRITE;
		wr.is_inline = wr.inline_length && packet_can_inline(packet, qp->inline_write_size);
	}
	qp_post_send(qp, &wr, true);
}

void txq_flush(struct txq *txq, struct qp *qp)
{
	struct packet *packet = txq->waiting.first;

	for (; packet && txq->free_count; packet = packet->next, txq->waiting_count--)
		txq_write_wqe(txq, qp, packet);
	txq->waiting.first = packet;
	if (likely(!packet))
		txq->waiting.end = &txq->waiting.first;
	qp_flush_sends(qp);
}
