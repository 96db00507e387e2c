// SPDX-License-Identifier: BSD-2-Clause
#include "direct/endpoint.h"

#include "direct/direct.h"

static void release(struct operation **list, struct operation *operation)
{
	operation->next = *list;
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

COLD void direct_fail_batch(struct direct *direct, int error)
{
	log_warning("%s refused a batch of requests: %s", direct->base.qp.nic->name,
		    strerror(-error));
	for (struct operation *operation = direct->batch, *next; operation; operation = next) {
		next = operation->next;
		fail(direct, operation, STATUS_POST_FAILED);
		release(&direct->free_sends, operation);
	}
}

static fi_addr_t source_of_cqe(const struct direct *direct, const cqe_t *cqe)
{
	struct av *av = direct->base.av;
	const struct av_entry *entry;
	fi_addr_t source;

	pthread_mutex_lock(&av->lock);
	entry = av_find_source(av, cqe_source(cqe), NULL);
	source = entry ? entry->source : FI_ADDR_NOTAVAIL;
	pthread_mutex_unlock(&av->lock);
	return source;
}

/* Senders tend to come in runs, so the last answer is kept until the address vector changes. */
static fi_addr_t find_source(struct direct *direct, const cqe_t *cqe)
{
	const uint64_t changes =
		atomic_load_explicit(&direct->base.av->changes, memory_order_acquire);

	if (direct->last.source != cqe_source(cqe) || direct->last.av_changes != changes) {
		direct->last.source = cqe_source(cqe);
		direct->last.av_changes = changes;
		direct->last.answer = source_of_cqe(direct, cqe);
	}
	return direct->last.answer;
}

static ALWAYS_INLINE void report_arrival(struct direct *direct, const struct operation *operation,
					 const cqe_t *cqe, bool written, bool has_data)
{
	if ((operation->flags & FI_COMPLETION || has_data) && likely(direct->base.receive.cq))
		cq_write(direct->base.receive.cq,
			 &(struct fi_cq_tagged_entry){
				 .op_context = operation->context,
				 .flags = (written ? FI_RMA | FI_REMOTE_WRITE : FI_MSG | FI_RECV) |
					  (has_data ? FI_REMOTE_CQ_DATA : 0),
				 .len = cqe->byte_len,
				 .buf = written ? NULL : operation->buffer,
				 .data = has_data ? cqe->imm_data : 0 },
			 cq_wants_source(direct->base.receive.cq) && direct->base.caps & FI_SOURCE ?
				 find_source(direct, cqe) :
				 FI_ADDR_NOTAVAIL);
	counter_note(direct->base.counters[written ? COUNT_REMOTE_WRITE : COUNT_RECEIVE], true);
}

static ALWAYS_INLINE void report_departure(struct direct *direct, const struct operation *operation)
{
	if (operation->flags & FI_COMPLETION && likely(direct->base.transmit.cq))
		cq_write(direct->base.transmit.cq,
			 &(struct fi_cq_tagged_entry){ .op_context = operation->context,
						       .flags = operation->flags & ~FI_COMPLETION,
						       .len = operation->length },
			 FI_ADDR_NOTAVAIL);
	counter_note(operation->counter, true);
}

/* An error, or an arrival with CQ data. A write may have taken no receive. */
static __attribute__((noinline)) void handle_unusual(struct direct *direct, const cqe_t *cqe)
{
	static const struct operation unsolicited = { 0 };
	struct operation *operation = cqe_owner(cqe);

	if (!operation)
		qp_note_unsolicited(&direct->base.qp);
	if (!cqe_status(cqe))
		report_arrival(direct, operation ? operation : &unsolicited, cqe,
			       cqe_is_remote_write(cqe), true);
	else if (operation)
		fail(direct, operation, cqe_status(cqe));
	if (operation)
		release(operation->flags & FI_RECV ? &direct->free_receives : &direct->free_sends,
			operation);
}

static ALWAYS_INLINE int take_cqes(struct endpoint *endpoint)
{
	struct direct *direct = direct_of(endpoint);
	cqe_t cqes[CQES_AT_ONCE];
	const cqe_t *cqe = cqes;
	const int count = qp_poll(&endpoint->qp, cqes, CQES_AT_ONCE);

	for (int left = count; left > 0; left--, cqe++) {
		struct operation *operation = cqe_owner(cqe);

		if (unlikely(cqe_status(cqe) || (cqe_is_arrival(cqe) && cqe_has_immediate(cqe)))) {
			handle_unusual(direct, cqe);
		} else if (cqe_is_arrival(cqe)) {
			report_arrival(direct, operation, cqe, false, false);
			release(&direct->free_receives, operation);
		} else {
			report_departure(direct, operation);
			release(&direct->free_sends, operation);
		}
	}
	return count;
}

static ALWAYS_INLINE bool progress(struct endpoint *endpoint)
{
	int count;

	if (unlikely(direct_of(endpoint)->batch))
		direct_flush(direct_of(endpoint));
	count = take_cqes(endpoint);
	if (unlikely(count >= endpoint->qp.overrun_threshold))
		endpoint_drain(endpoint, count, take_cqes);
	return count == CQES_AT_ONCE || count < 0;
}

static ssize_t read_completions(struct cq *cq, void *buffer, size_t room, fi_addr_t *sources)
{
	return cq_read_through(cq, buffer, room, sources, progress);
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
			.sends = (uint32_t)smaller(endpoint->transmit.size, nic->send_queue),
			.receives = (uint32_t)smaller(endpoint->receive.size, nic->receive_queue),
			.receive_sges = (uint32_t)direct->receive_buffers });

	if (status)
		return status;
	if (!direct->prefix)
		direct->short_below =
			smaller(direct->inline_size,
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
	for (uint32_t i = qp->sends + qp->receives; i--;)
		release(i < qp->sends ? &direct->free_sends : &direct->free_receives,
			&direct->operations[i]);
	return 0;
}

static void close_direct(struct endpoint *endpoint)
{
	struct direct *direct = direct_of(endpoint);

	if (direct->batch && !nic_is_inherited(endpoint_nic(endpoint)))
		direct_flush(direct);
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
	static const struct endpoint_kind kind = { enable, close_direct,     progress, deadline,
						   NULL,   read_completions, NULL };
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
	direct->inline_size = smaller(nic->inline_size, LONGEST_INLINE);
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
