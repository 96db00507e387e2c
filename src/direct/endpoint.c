// SPDX-License-Identifier: BSD-2-Clause
/* Opens and closes a direct endpoint, and turns its CQEs into completions. */
#include "direct/endpoint.h"

#include "direct/direct.h"
#include "fabric/gda.h"

static void operation_free(struct operation **list, struct operation *operation)
{
	operation->next_free = *list;
	*list = operation;
}

static COLD void direct_fail(struct direct *direct, const struct operation *operation, int status)
{
	const struct av_entry *peer =
		operation->flags & FI_RECV ? NULL : av_entry_at(direct->base.av, operation->peer);

	endpoint_fail(&direct->base,
		      &(struct fi_cq_tagged_entry){
			      .op_context = operation->context,
			      .flags = operation->flags & ~FI_COMPLETION,
			      .buf = operation->flags & FI_RECV ? operation->buffer : NULL },
		      &(struct failure){ .status = status,
					 .source = FI_ADDR_NOTAVAIL,
					 .peer = peer ? &peer->address : NULL });
}

static fi_addr_t direct_look_up_source(const struct direct *direct, uint32_t source)
{
	struct av *av = direct->base.av;
	const struct av_entry *entry;
	fi_addr_t fi_addr;

	pthread_mutex_lock(&av->lock);
	entry = av_find_source(av, source, NULL);
	fi_addr = entry ? entry->source : FI_ADDR_NOTAVAIL;
	pthread_mutex_unlock(&av->lock);
	return fi_addr;
}

/* Packets from one sender tend to come in runs, so the last result is kept until the AV changes. */
static __attribute__((noinline)) fi_addr_t direct_find_source(struct direct *direct,
							      const struct cqe *cqe)
{
	const uint64_t changes =
		atomic_load_explicit(&direct->base.av->changes, memory_order_acquire);
	const uint32_t source = qp_source_of(&direct->base.qp, cqe);

	if (direct->last.source != source || direct->last.av_changes != changes) {
		direct->last.source = source;
		direct->last.av_changes = changes;
		direct->last.fi_addr = direct_look_up_source(direct, source);
	}
	return direct->last.fi_addr;
}

static ALWAYS_INLINE void direct_report_arrival(struct direct *direct, const struct cqe *cqe,
						const struct fi_cq_tagged_entry *entry, bool wanted)
{
	struct cq *cq = direct->base.receive.cq;

	if (wanted && likely(cq))
		cq_write(cq, entry,
			 unlikely(cq_wants_source(cq)) ? direct_find_source(direct, cqe) :
							 FI_ADDR_NOTAVAIL);
	endpoint_count(&direct->base, entry->flags, entry->len);
}

static ALWAYS_INLINE void direct_complete_remote_write(struct direct *direct, const struct cqe *cqe)
{
	struct fi_cq_tagged_entry entry = { .flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA,
					    .len = cqe_write_length(cqe),
					    .data = cqe_immediate(cqe) };

	if (cqe_is_unsolicited(cqe)) {
		qp_note_unsolicited(&direct->base.qp);
	} else {
		entry.op_context = direct->operations[cqe->id].context;
		operation_free(&direct->free_receives, &direct->operations[cqe->id]);
		direct->base.inspect.shown->receives_without_message++;
	}
	direct_report_arrival(direct, cqe, &entry, true);
}

static ALWAYS_INLINE void direct_complete_receive(struct direct *direct, const struct cqe *cqe,
						  bool has_data)
{
	struct operation *operation = &direct->operations[cqe->id];

	inspect_count_traffic(&direct->base.inspect, INSPECT_BARE, INSPECT_RECEIVED, cqe->length);
	operation_free(&direct->free_receives, operation);
	direct_report_arrival(
		direct, cqe,
		&(struct fi_cq_tagged_entry){ .op_context = operation->context,
					      .flags = FI_MSG | FI_RECV |
						       (has_data ? FI_REMOTE_CQ_DATA : 0),
					      .len = cqe->length,
					      .buf = operation->buffer,
					      .data = has_data ? cqe_immediate(cqe) : 0 },
		has_data || operation->flags & FI_COMPLETION);
}

static ALWAYS_INLINE void direct_complete_send(struct direct *direct, const struct cqe *cqe)
{
	struct operation *operation = &direct->operations[cqe->id];

	operation_free(&direct->free_sends, operation);
	if (operation->flags & FI_COMPLETION && likely(direct->base.transmit.cq))
		cq_write(direct->base.transmit.cq,
			 &(struct fi_cq_tagged_entry){ .op_context = operation->context,
						       .flags = operation->flags & ~FI_COMPLETION,
						       .len = operation->length },
			 FI_ADDR_NOTAVAIL);
	endpoint_count(&direct->base, operation->flags, operation->length);
}

static COLD void direct_complete_error(struct direct *direct, const struct cqe *cqe)
{
	struct operation *operation;

	if (cqe_is_arrival(cqe) && cqe_is_unsolicited(cqe)) {
		qp_note_unsolicited(&direct->base.qp);
		endpoint_fail_remote_write(&direct->base, cqe->status);
		return;
	}
	operation = &direct->operations[cqe->id];
	direct->base.inspect.shown->receives_without_message += cqe_is_arrival(cqe);
	if (cqe->status == STATUS_RNR)
		inspect_count(&direct->base.inspect, INSPECT_RNRS);
	direct_fail(direct, operation, status_of_cqe(cqe->status));
	operation_free(cqe_is_arrival(cqe) ? &direct->free_receives : &direct->free_sends,
		       operation);
}

static ALWAYS_INLINE void direct_handle_cqe(struct qp *qp, const struct cqe *cqe)
{
	struct direct *direct = direct_of(endpoint_of_qp(qp));

	if (unlikely(cqe->status))
		direct_complete_error(direct, cqe);
	else if (!cqe_is_arrival(cqe))
		direct_complete_send(direct, cqe);
	else if (cqe_is_write(cqe))
		direct_complete_remote_write(direct, cqe);
	else if (cqe_has_immediate(cqe))
		direct_complete_receive(direct, cqe, true);
	else
		direct_complete_receive(direct, cqe, false);
}

static int direct_poll(struct endpoint *endpoint)
{
	return qp_poll(&endpoint->qp, direct_handle_cqe);
}

static __attribute__((noinline)) void direct_flush(struct endpoint *endpoint)
{
	qp_flush_receives(&endpoint->qp);
	qp_flush_sends(&endpoint->qp);
}

/* Makes progress. The caller has just read @earlier CQEs, which count towards an overrun. */
static ALWAYS_INLINE bool direct_progress_after(struct endpoint *endpoint, size_t earlier)
{
	int count;

	ASSERT(lock_is_held(&endpoint->lock));
	if (unlikely(qp_has_unrung(&endpoint->qp)))
		direct_flush(endpoint);
	count = qp_poll(&endpoint->qp, direct_handle_cqe);
	if (unlikely((ssize_t)earlier + count >= endpoint->qp.overrun_threshold))
		endpoint_drain(endpoint, earlier + (size_t)count, count == CQE_BATCH, direct_poll);
	return count == CQE_BATCH || count < 0;
}

static bool direct_progress(struct endpoint *endpoint)
{
	return direct_progress_after(endpoint, 0);
}

/* Drops a CQE unless its operation is in flight, which shows by the operation's flags. */
static void direct_handle_untrusted_cqe(struct qp *qp, const struct cqe *cqe)
{
	struct direct *direct = direct_of(endpoint_of_qp(qp));
	const bool is_arrival = cqe_is_arrival(cqe);
	struct operation *operation = NULL;

	if (!is_arrival || !cqe_is_unsolicited(cqe)) {
		if (cqe->id >= qp->sends + qp->receives || is_arrival != (cqe->id >= qp->sends) ||
		    !direct->operations[cqe->id].flags)
			return;
		operation = &direct->operations[cqe->id];
	}
	direct_handle_cqe(qp, cqe);
	if (operation)
		operation->flags = 0;
}

static int direct_poll_untrusted(struct endpoint *endpoint)
{
	return qp_poll(&endpoint->qp, direct_handle_untrusted_cqe);
}

static bool direct_progress_untrusted(struct endpoint *endpoint)
{
	int count;

	direct_flush(endpoint);
	count = direct_poll_untrusted(endpoint);
	if (count >= endpoint->qp.overrun_threshold || endpoint->qp.was_lapped)
		endpoint_drain(endpoint, (size_t)count, count == CQE_BATCH, direct_poll_untrusted);
	return count == CQE_BATCH;
}

static ssize_t direct_read_untrusted(struct cq *cq, void *buffer, size_t room, fi_addr_t *sources)
{
	return cq_read_through(cq, buffer, room, sources, direct_progress_untrusted);
}

static bool direct_is_idle(struct endpoint *endpoint)
{
	return !qp_has_unrung(&endpoint->qp);
}

/* A WQE that FI_MORE has held back has only its AH's number, so it must go before the AH does. */
static void direct_on_av_event(struct endpoint *endpoint, enum av_event event)
{
	if (event == AV_WILL_REMOVE && !nic_is_inherited(endpoint_nic(endpoint)))
		direct_flush(endpoint);
}

/* Continues a read that has filled @taken of its @room entries. The next entry goes at @place. */
static __attribute__((noinline)) ssize_t direct_read_slow(struct cq *cq, void *place, size_t room,
							  fi_addr_t *sources, size_t taken)
{
	cq_begin_reading(cq, place, room - taken, sources);
	direct_progress_after(cq->waiter.only, taken);
	return cq_end_reading(cq, room);
}

/* Fills in @entry for the common kinds of success. Returns false for any other CQE. */
static ALWAYS_INLINE bool direct_complete_fast(struct direct *direct, const struct cqe *cqe,
					       uint8_t flags, struct fi_cq_data_entry *entry)
{
	struct operation *operation;
	size_t length;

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
		entry->op_context = operation->context;
		entry->flags = operation->flags & ~FI_COMPLETION;
		entry->len = operation->length;
		entry->buf = NULL;
		entry->data = 0;
		operation_free(&direct->free_sends, operation);
		return true;
	}
	if (unlikely(flags & CQE_HAS_IMMEDIATE))
		return false;
	length = cqe->length;
	*entry = (struct fi_cq_data_entry){ .op_context = operation->context,
					    .flags = FI_MSG | FI_RECV,
					    .len = length,
					    .buf = operation->buffer };
	inspect_count_traffic(&direct->base.inspect, INSPECT_BARE, INSPECT_RECEIVED, length);
	operation_free(&direct->free_receives, operation);
	return true;
}

/* The common read turns CQEs straight into the caller's entries, and calls no function. */
static ssize_t direct_read(struct cq *cq, void *buffer, size_t room, fi_addr_t *sources)
{
	struct direct *direct = direct_of(cq->waiter.only);
	struct qp *qp = &direct->base.qp;
	const struct cqe *cqe;
	char *place = buffer;
	size_t taken = 0;
	uint8_t flags;

	if (unlikely(sources || direct->needs_slow_read | qp->sq.unrung | qp->rq.unrung))
		return direct_read_slow(cq, buffer, room, sources, 0);
	while ((cqe = cq_ring_peek(&qp->cq, &flags))) {
		barrier_after_phase();
		if (taken == room || !direct_complete_fast(direct, cqe, flags, (void *)place)) {
			cq_ring_acknowledge(&qp->cq, taken);
			return direct_read_slow(cq, place, room, NULL, taken);
		}
		place += cq->entry_size;
		if (cq->entry_size == sizeof(struct fi_cq_tagged_entry))
			((struct fi_cq_tagged_entry *)place)[-1].tag = 0;
		cq_ring_pass(&qp->cq, cqe);
		taken++;
	}
	if (!taken)
		return cq_ring_skip_poll(&qp->cq) ? -FI_EAGAIN :
						    direct_read_slow(cq, buffer, room, NULL, 0);
	cq_ring_acknowledge(&qp->cq, taken);
	return likely((int)taken < qp->overrun_threshold) ?
		       (ssize_t)taken :
		       direct_read_slow(cq, place, room, NULL, taken);
}

static uint64_t direct_deadline(struct endpoint *endpoint)
{
	return NEVER;
}

static int direct_open_qp(struct direct *direct)
{
	struct endpoint *endpoint = &direct->base;
	const struct nic *nic = endpoint_nic(endpoint);
	struct qp_request request = {
		.wide = endpoint->wide_inject,
		.sends = (uint32_t)smaller(endpoint->transmit.size, nic->send_queue),
		.receives = (uint32_t)smaller(endpoint->receive.size, nic->receive_queue),
		.receive_sges = (uint32_t)direct->receive_buffers,
	};
	int status = gda_choose_cqs(endpoint, &request);

	if (!status)
		status = endpoint_open_qp(endpoint, request);
	if (!status && request.send_cq)
		endpoint->kind->distrust_cqes(endpoint);
	return status;
}

static int direct_enable(struct endpoint *endpoint)
{
	struct direct *direct = direct_of(endpoint);
	const struct qp *qp = &endpoint->qp;
	const size_t *limits = endpoint->options.limits;
	int status = direct_open_qp(direct);

	if (status)
		return status;
	direct->needs_slow_read =
		qp->verbs || endpoint->has_counters || !endpoint->transmit.cq ||
		endpoint->transmit.cq != endpoint->receive.cq ||
		endpoint->transmit.cq->entry_size < sizeof(struct fi_cq_data_entry);
	if (!direct->prefix)
		direct->inline_below =
			smaller(smaller(qp->inline_size, INLINE_SIZE),
				smaller(limits[LIMIT_MSG], limits[LIMIT_INJECT_MSG])) +
			1;
	direct->operations = calloc(qp->sends + qp->receives, sizeof(*direct->operations));
	direct->zero_length_page = aligned_alloc(page_size(), page_size());
	if (!direct->operations || !direct->zero_length_page)
		return -FI_ENOMEM;
	if (endpoint->caps & FI_RMA)
		status = registration_open(&endpoint->domain->pd,
					   &(struct registration_request){
						   .address = direct->zero_length_page,
						   .length = 1,
						   .access = ACCESS_LOCAL_WRITE,
						   .is_host = true,
						   .dmabuf = -1,
					   },
					   &direct->zero_length_mr);
	if (status) {
		registration_explain(&endpoint->domain->pd, status, page_size());
		return status;
	}
	return 0;
}

static void direct_close(struct endpoint *endpoint)
{
	struct direct *direct = direct_of(endpoint);

	direct_flush(endpoint);
	qp_close(&endpoint->qp);
	registration_close(&endpoint->domain->pd, &direct->zero_length_mr);
	free(direct->zero_length_page);
	free(direct->operations);
	inspect_close(&endpoint->inspect);
	free(direct);
}

#define DIRECT_KIND(progress_, read_)                                                     \
	{                                                                                 \
		.enable = direct_enable, .close = direct_close, .progress = (progress_),  \
		.deadline = direct_deadline, .is_idle = direct_is_idle, .read = (read_),  \
		.on_av_event = direct_on_av_event, .distrust_cqes = direct_distrust_cqes, \
	}

/*
 * The usual kind of endpoint pays nothing for this, as it leaves the flags of a free operation set.
 */
static void direct_distrust_cqes(struct endpoint *endpoint)
{
	static const struct endpoint_kind kind =
		DIRECT_KIND(direct_progress_untrusted, direct_read_untrusted);
	const struct direct *direct = direct_of(endpoint);

	endpoint->kind = &kind;
	for (struct operation *spare = direct->free_sends; spare; spare = spare->next_free)
		spare->flags = 0;
	for (struct operation *spare = direct->free_receives; spare; spare = spare->next_free)
		spare->flags = 0;
}

int direct_open(struct domain *domain, const struct fi_info *info, enum info_type info_type,
		struct fid_ep **fid)
{
	static const struct endpoint_kind kind = DIRECT_KIND(direct_progress, direct_read);
	const struct nic *nic = domain->pd.nic;
	const bool has_rma = info_type == INFO_DIRECT && nic->can_read && nic->can_write;
	struct direct *direct;

	if (info->caps &
	    (FI_TAGGED | FI_ATOMIC | FI_MULTI_RECV | FI_DIRECTED_RECV | (has_rma ? 0 : FI_RMA)))
		return log_error(FI_EINVAL,
				 "the info has capabilities that this endpoint on %s lacks",
				 nic->name);
	if (info->ep_attr->max_msg_size > (has_rma ? nic->rdma_size : nic->mtu))
		return log_error(FI_EINVAL, "max_msg_size can be %u at most, or %u with FI_RMA",
				 nic->mtu, nic->rdma_size);
	direct = calloc(1, sizeof(*direct));
	if (!direct)
		return -FI_ENOMEM;
	endpoint_init(&direct->base, &kind, domain, info, info_type);
	direct->send_buffers = smaller(nic->send_sges, VECTOR_LIMIT);
	direct->receive_buffers = smaller(nic->receive_sges, VECTOR_LIMIT);
	direct->prefix = info_type == INFO_DGRAM ? DATAGRAM_PREFIX : 0;
	direct->last.fi_addr = FI_ADDR_NOTAVAIL;
	direct->base.fid.msg = &direct_message_ops;
	if (info->caps & FI_RMA)
		direct->base.fid.rma = &direct_rma_ops;
	*fid = &direct->base.fid;
	return 0;
}
