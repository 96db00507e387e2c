// SPDX-License-Identifier: BSD-2-Clause
#include "direct/endpoint.h"

#include "direct/direct.h"

static void release(struct operation **list, struct operation *operation)
{
	operation->next_free = *list;
	*list = operation;
}

static COLD void fail(struct direct *direct, const struct operation *operation, int status)
{
	const struct av_entry *peer =
		operation->flags & FI_RECV ? NULL : av_entry_at(direct->base.av, operation->peer);

	endpoint_fail(
		&direct->base,
		&(struct fi_cq_tagged_entry){
			.op_context = operation->context,
			.flags = operation->flags & ~FI_COMPLETION,
			.buf = operation->flags & FI_RECV ? operation->buffer : NULL },
		&(struct failure){ status, 0, FI_ADDR_NOTAVAIL, peer ? &peer->address : NULL });
}

static fi_addr_t look_up_source(const struct direct *direct, uint32_t source)
{
	struct av *av = direct->base.av;
	const struct av_entry *entry;
	fi_addr_t answer;

	pthread_mutex_lock(&av->lock);
	entry = av_find_source(av, source, NULL);
	answer = entry ? entry->source : FI_ADDR_NOTAVAIL;
	pthread_mutex_unlock(&av->lock);
	return answer;
}

/* Senders tend to come in runs, so the last answer is kept until the address vector changes. */
static __attribute__((noinline)) fi_addr_t find_source(struct direct *direct, const struct cqe *cqe)
{
	const uint64_t changes =
		atomic_load_explicit(&direct->base.av->changes, memory_order_acquire);
	const uint32_t source = qp_source_of(&direct->base.qp, cqe);

	if (direct->last.source != source || direct->last.av_changes != changes) {
		direct->last.source = source;
		direct->last.av_changes = changes;
		direct->last.answer = look_up_source(direct, source);
	}
	return direct->last.answer;
}

static ALWAYS_INLINE void report_arrival(struct direct *direct, const struct cqe *cqe,
					 const struct fi_cq_tagged_entry *entry, bool wanted)
{
	struct cq *cq = direct->base.receive.cq;

	if (wanted && likely(cq))
		cq_write(cq, entry,
			 unlikely(cq_wants_source(cq)) && direct->base.caps & FI_SOURCE ?
				 find_source(direct, cqe) :
				 FI_ADDR_NOTAVAIL);
	endpoint_count(&direct->base, entry->flags);
}

static ALWAYS_INLINE void complete_remote_write(struct direct *direct, const struct cqe *cqe)
{
	struct fi_cq_tagged_entry entry = { .flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA,
					    .len = cqe_write_length(cqe),
					    .data = cqe_immediate(cqe) };

	if (cqe_is_unsolicited(cqe)) {
		qp_note_unsolicited(&direct->base.qp);
	} else {
		entry.op_context = direct->operations[cqe->id].context;
		release(&direct->free_receives, &direct->operations[cqe->id]);
	}
	report_arrival(direct, cqe, &entry, true);
}

static ALWAYS_INLINE void complete_receive(struct direct *direct, const struct cqe *cqe,
					   bool has_data)
{
	struct operation *operation = &direct->operations[cqe->id];

	release(&direct->free_receives, operation);
	report_arrival(direct, cqe,
		       &(struct fi_cq_tagged_entry){ .op_context = operation->context,
						     .flags = FI_MSG | FI_RECV |
							      (has_data ? FI_REMOTE_CQ_DATA : 0),
						     .len = cqe->length,
						     .buf = operation->buffer,
						     .data = has_data ? cqe_immediate(cqe) : 0 },
		       has_data || operation->flags & FI_COMPLETION);
}

static ALWAYS_INLINE void complete_send(struct direct *direct, const struct cqe *cqe)
{
	struct operation *operation = &direct->operations[cqe->id];

	release(&direct->free_sends, operation);
	if (operation->flags & FI_COMPLETION && likely(direct->base.transmit.cq))
		cq_write(direct->base.transmit.cq,
			 &(struct fi_cq_tagged_entry){ .op_context = operation->context,
						       .flags = operation->flags & ~FI_COMPLETION,
						       .len = operation->length },
			 FI_ADDR_NOTAVAIL);
	endpoint_count(&direct->base, operation->flags);
}

static COLD void complete_with_error(struct direct *direct, const struct cqe *cqe)
{
	struct operation *operation;

	if (cqe_is_arrival(cqe) && cqe_is_unsolicited(cqe)) {
		qp_note_unsolicited(&direct->base.qp);
		endpoint_fail_remote_write(&direct->base, cqe->status);
		return;
	}
	operation = &direct->operations[cqe->id];
	fail(direct, operation, status_of_cqe(cqe->status));
	release(cqe_is_arrival(cqe) ? &direct->free_receives : &direct->free_sends, operation);
}

static ALWAYS_INLINE void handle_cqe(struct qp *qp, const struct cqe *cqe)
{
	struct direct *direct = direct_of(endpoint_of_qp(qp));

	if (unlikely(cqe->status))
		complete_with_error(direct, cqe);
	else if (!cqe_is_arrival(cqe))
		complete_send(direct, cqe);
	else if (cqe_is_write(cqe))
		complete_remote_write(direct, cqe);
	else if (cqe_has_immediate(cqe))
		complete_receive(direct, cqe, true);
	else
		complete_receive(direct, cqe, false);
}

static int take_cqes(struct endpoint *endpoint)
{
	return qp_poll(&endpoint->qp, handle_cqe);
}

static __attribute__((noinline)) void flush(struct endpoint *endpoint)
{
	qp_flush_receives(&endpoint->qp);
	qp_flush_sends(&endpoint->qp);
}

/* @earlier CQEs have just been read in another way. */
static ALWAYS_INLINE bool progress_after(struct endpoint *endpoint, size_t earlier)
{
	int count;

	if (unlikely(qp_has_unrung(&endpoint->qp)))
		flush(endpoint);
	count = qp_poll(&endpoint->qp, handle_cqe);
	if (unlikely((ssize_t)earlier + count >= endpoint->qp.overrun_threshold))
		endpoint_drain(endpoint, earlier + (size_t)count, count == CQES_AT_ONCE, take_cqes);
	return count == CQES_AT_ONCE || count < 0;
}

static bool progress(struct endpoint *endpoint)
{
	return progress_after(endpoint, 0);
}

static bool is_idle(struct endpoint *endpoint)
{
	return !qp_has_unrung(&endpoint->qp);
}

/* A request that FI_MORE has held back names its AH only by number. */
static void hear_of_addresses(struct endpoint *endpoint, enum av_news news)
{
	if (news == AV_WILL_REMOVE && !nic_is_inherited(endpoint_nic(endpoint)))
		flush(endpoint);
}

/* Goes on with a read that has filled @taken entries of its @room, and whose next is @place. */
static __attribute__((noinline)) ssize_t read_fully(struct cq *cq, void *place, size_t room,
						    fi_addr_t *sources, size_t taken)
{
	cq_begin_reading(cq, place, room - taken, sources);
	progress_after(cq->waiter.only, taken);
	return cq_end_reading(cq, room);
}

/* Makes the entry of a success that wants one, unless it is a rare kind. Returns whether it did. */
static ALWAYS_INLINE bool complete_at_once(struct direct *direct, const struct cqe *cqe,
					   uint8_t flags, struct fi_cq_data_entry *entry)
{
	struct operation *operation;

	if (unlikely(cqe->status))
		return false;
	if (flags & CQE_UNSOLICITED) {
		*entry = (struct fi_cq_data_entry){ .flags = FI_RMA | FI_REMOTE_WRITE |
							     FI_REMOTE_CQ_DATA,
						    .len = cqe_write_length(cqe),
						    .data = cqe_immediate(cqe) };
		qp_note_unsolicited(&direct->base.qp);
		return true;
	}
	operation = &direct->operations[cqe->id];
	if (unlikely(!(operation->flags & FI_COMPLETION)))
		return false;
	if (!(flags & CQE_OF_RQ)) {
		*entry = (struct fi_cq_data_entry){ .op_context = operation->context,
						    .flags = operation->flags & ~FI_COMPLETION,
						    .len = operation->length };
		release(&direct->free_sends, operation);
		return true;
	}
	if (unlikely(flags & CQE_HAS_IMMEDIATE))
		return false;
	*entry = (struct fi_cq_data_entry){ .op_context = operation->context,
					    .flags = FI_MSG | FI_RECV,
					    .len = cqe->length,
					    .buf = operation->buffer };
	release(&direct->free_receives, operation);
	return true;
}

/* The usual read goes from CQEs straight to the caller's entries, and calls nothing. */
static ssize_t read_completions(struct cq *cq, void *buffer, size_t room, fi_addr_t *sources)
{
	struct direct *direct = direct_of(cq->waiter.only);
	struct qp *qp = &direct->base.qp;
	const struct cqe *cqe;
	char *place = buffer;
	size_t taken = 0;
	uint8_t flags;

	if (unlikely(sources || !direct->reads_at_once || qp_has_unrung(qp)))
		return read_fully(cq, buffer, room, sources, 0);
	while ((cqe = cq_ring_peek(&qp->cq, &flags))) {
		barrier_after_phase();
		if (taken == room || !complete_at_once(direct, cqe, flags, (void *)place)) {
			cq_ring_acknowledge(&qp->cq, taken);
			return read_fully(cq, place, room, NULL, taken);
		}
		place += cq->entry_size;
		if (cq->entry_size == sizeof(struct fi_cq_tagged_entry))
			((struct fi_cq_tagged_entry *)place)[-1].tag = 0;
		cq_ring_pass(&qp->cq, cqe);
		taken++;
	}
	if (!taken)
		return cq_ring_skip_poll(&qp->cq) ? -FI_EAGAIN :
						    read_fully(cq, buffer, room, NULL, 0);
	cq_ring_acknowledge(&qp->cq, taken);
	return likely(taken < (size_t)qp->overrun_threshold) ?
		       (ssize_t)taken :
		       read_fully(cq, place, room, NULL, taken);
}

static uint64_t deadline(struct endpoint *endpoint)
{
	return NEVER;
}

static int enable(struct endpoint *endpoint)
{
	struct direct *direct = direct_of(endpoint);
	const struct nic *nic = endpoint_nic(endpoint);
	const struct qp *qp = &endpoint->qp;
	const size_t *limits = endpoint->options.limits;
	int status = endpoint_open_qp(
		endpoint,
		(struct qp_request){
			.wide = endpoint->wide_inject,
			.sends = (uint32_t)smaller(endpoint->transmit.size, nic->send_queue),
			.receives = (uint32_t)smaller(endpoint->receive.size, nic->receive_queue),
			.receive_sges = (uint32_t)direct->receive_buffers });

	if (status)
		return status;
	direct->reads_at_once =
		!qp->verbs && !endpoint->has_counters && endpoint->transmit.cq &&
		endpoint->transmit.cq == endpoint->receive.cq &&
		endpoint->transmit.cq->entry_size >= sizeof(struct fi_cq_data_entry);
	if (!direct->prefix)
		direct->inline_below =
			smaller(smaller(qp->inline_size, INLINE_SIZE),
				smaller(limits[LIMIT_MSG], limits[LIMIT_INJECT_MSG])) +
			1;
	direct->operations = calloc(qp->sends + qp->receives, sizeof(*direct->operations));
	direct->spare_page = aligned_alloc(page_size(), page_size());
	if (!direct->operations || !direct->spare_page)
		return -FI_ENOMEM;
	if (endpoint->caps & FI_RMA)
		status = registration_open(&endpoint->domain->pd,
					   &(struct registration_request){ direct->spare_page, 1,
									   NIC_MAY_FILL, true, -1,
									   0 },
					   &direct->nothing);
	if (status) {
		registration_explain(&endpoint->domain->pd, status, page_size());
		return status;
	}
	for (uint32_t i = qp->sends + qp->receives; i--;) {
		direct->operations[i].id = (uint16_t)i;
		release(i < qp->sends ? &direct->free_sends : &direct->free_receives,
			&direct->operations[i]);
	}
	return 0;
}

static void close_direct(struct endpoint *endpoint)
{
	struct direct *direct = direct_of(endpoint);

	if (!nic_is_inherited(endpoint_nic(endpoint)))
		flush(endpoint);
	qp_close(&endpoint->qp);
	registration_close(&endpoint->domain->pd, &direct->nothing);
	if (!nic_is_inherited(endpoint_nic(endpoint)))
		free(direct->spare_page);
	free(direct->operations);
	free(direct);
}

int direct_open(struct domain *domain, const struct fi_info *info, enum offer offer,
		struct fid_ep **fid)
{
	static const struct endpoint_kind kind = {
		.enable = enable,
		.close = close_direct,
		.progress = progress,
		.deadline = deadline,
		.is_idle = is_idle,
		.read = read_completions,
		.hear_of_addresses = hear_of_addresses,
	};
	const struct nic *nic = domain->pd.nic;
	const bool has_rma = offer == OFFER_DIRECT && nic->can_read && nic->can_write;
	struct direct *direct;

	if (info->caps &
	    (FI_TAGGED | FI_ATOMIC | FI_MULTI_RECV | FI_DIRECTED_RECV | (has_rma ? 0 : FI_RMA)))
		return refuse(FI_EINVAL, "the info has capabilities that this endpoint on %s lacks",
			      nic->name);
	if (info->ep_attr->max_msg_size > (info->caps & FI_RMA ? nic->rdma_size : nic->mtu))
		return refuse(FI_EINVAL, "max_msg_size is %u, or %u with FI_RMA", nic->mtu,
			      nic->rdma_size);
	direct = calloc(1, sizeof(*direct));
	if (!direct)
		return -FI_ENOMEM;
	endpoint_init(&direct->base, &kind, domain, info, offer);
	direct->send_buffers = smaller(nic->send_sges, VECTOR_LIMIT);
	direct->receive_buffers = smaller(nic->receive_sges, VECTOR_LIMIT);
	direct->prefix = offer == OFFER_DATAGRAM ? DATAGRAM_PREFIX : 0;
	direct->last.answer = FI_ADDR_NOTAVAIL;
	direct->base.fid.msg = &direct_message_ops;
	if (info->caps & FI_RMA)
		direct->base.fid.rma = &direct_rma_ops;
	*fid = &direct->base.fid;
	return 0;
}
