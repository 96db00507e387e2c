// SPDX-License-Identifier: BSD-2-Clause
#include "direct/endpoint.h"
#include "fabric/transfer_ops.h"

static COLD ssize_t explain_no_room(const struct endpoint *endpoint)
{
	return endpoint->enabled ? -FI_EAGAIN :
				   refuse(FI_EOPBADSTATE, "the endpoint is not enabled");
}

static COLD ssize_t refuse_length(size_t length, size_t limit, const char *what)
{
	return refuse(FI_EMSGSIZE, "%s of %zu bytes is beyond this endpoint's limit of %zu", what,
		      length, limit);
}

/*
 * Describes the buffers to the device, but for their first @skip bytes. Returns how many, or an
 * error.
 */
static ALWAYS_INLINE int gather(const struct call *call, size_t skip, sge_t *sges)
{
	int count = 0;

	for (size_t i = 0; i < call->count; i++) {
		const size_t skipped = smaller(skip, call->buffers[i].iov_len);
		const struct region *region = call_region(call, i);

		skip -= skipped;
		if (call->buffers[i].iov_len == skipped)
			continue;
		if (unlikely(!region))
			return refuse(FI_EINVAL,
				      "this endpoint needs a descriptor for each buffer");
		sges[count++] = sge_at((char *)call->buffers[i].iov_base + skipped,
				       call->buffers[i].iov_len - skipped, region->nic.lkey);
	}
	return count;
}

static ALWAYS_INLINE bool is_on_host(const struct call *call)
{
	for (size_t i = 0; i < call->count; i++)
		if (call_region(call, i) && call_region(call, i)->accelerator)
			return false;
	return true;
}

/* Returns @length bytes that lie together, which may be a copy in @spare. */
static ALWAYS_INLINE const void *flatten(const struct call *call, size_t skip, uint8_t *spare)
{
	uint8_t *next = spare;

	if (call->count == 1)
		return (const char *)call->buffers->iov_base + skip;
	for (size_t i = 0; i < call->count; i++) {
		const size_t skipped = smaller(skip, call->buffers[i].iov_len);

		skip -= skipped;
		if (call->buffers[i].iov_len > skipped)
			next = mempcpy(next, (const char *)call->buffers[i].iov_base + skipped,
				       call->buffers[i].iov_len - skipped);
	}
	return spare;
}

/* Under the lock. Opens a batch if none is, and adds an operation to it; or returns NULL. */
static ALWAYS_INLINE struct operation *begin(struct direct *direct, const struct call *call,
					     uint64_t flags, size_t length)
{
	struct operation *operation = direct->free_sends;

	if (unlikely(!operation)) {
		if (direct->batch)
			direct_flush(direct);
		return NULL;
	}
	direct->free_sends = operation->next;
	operation->next = direct->batch;
	operation->context = call->context;
	operation->flags = flags | (call->flags & FI_COMPLETION);
	operation->length = length;
	operation->peer = call->peer;
	operation->counter = direct->base.counters[count_for(flags)];
	direct->batch = operation;
	if (!operation->next)
		qp_begin(&direct->base.qp);
	return operation;
}

static ALWAYS_INLINE void aim_at(struct qp *qp, const struct av_entry *peer)
{
	const struct ah *ah = atomic_load_explicit(&peer->ah, memory_order_relaxed);

	qp_set_destination(qp,
			   &(struct destination){ ah->ibv, peer->address.qp, peer->address.qkey });
}

static ALWAYS_INLINE void finish(struct direct *direct, const struct call *call,
				 const struct av_entry *peer)
{
	aim_at(&direct->base.qp, peer);
	if (!(call->flags & FI_MORE))
		direct_flush(direct);
}

static ALWAYS_INLINE const struct av_entry *find_peer(const struct endpoint *endpoint,
						      fi_addr_t index)
{
	const struct av_entry *peer =
		likely(endpoint->av) ? av_entry_at(endpoint->av, index) : NULL;

	if (unlikely(!peer))
		log_warning("address %lu is not in the address vector", (unsigned long)index);
	return peer;
}

static __attribute__((noinline)) ssize_t send_anything(struct endpoint *endpoint,
						       const struct call *call)
{
	struct direct *direct = direct_of(endpoint);
	const struct av_entry *peer = find_peer(endpoint, call->peer);
	const size_t whole = total_length(call->buffers, call->count),
		     length = whole - direct->prefix;
	const size_t limit =
		endpoint->options.limits[call->flags & FI_INJECT ? LIMIT_INJECT_MSG : LIMIT_MSG];
	const bool inlined = length <= direct->inline_size && is_on_host(call);
	const uint32_t immediate = (uint32_t)call->data;
	sge_t sges[VECTOR_LIMIT];
	uint8_t spare[LONGEST_INLINE];
	struct operation *operation;
	int count = 0;

	if (unlikely(!peer))
		return -FI_EINVAL;
	if (unlikely(whole < direct->prefix ||
		     (call->count > 1 && call->count > direct->send_buffers)))
		return refuse(FI_EINVAL, "a send has too many buffers, or no room for its prefix");
	if (unlikely(length > limit))
		return refuse_length(length, limit,
				     call->flags & FI_INJECT ? "an inject" : "a send");
	if (unlikely(!inlined && call->flags & FI_INJECT))
		return refuse(FI_EOPNOTSUPP,
			      "this endpoint stages nothing, so it cannot inject from a GPU");
	if (!inlined && (count = gather(call, direct->prefix, sges)) < 0)
		return count;
	lock_take(&endpoint->lock);
	operation = begin(direct, call, FI_MSG | FI_SEND, length);
	if (likely(operation)) {
		qp_send(&endpoint->qp, operation,
			call->flags & FI_REMOTE_CQ_DATA ? &immediate : NULL);
		if (inlined)
			qp_set_inline(&endpoint->qp, flatten(call, direct->prefix, spare), length);
		else
			qp_set_sges(&endpoint->qp, sges, (size_t)count);
		finish(direct, call, peer);
	}
	lock_drop(&endpoint->lock);
	return likely(operation) ? 0 : explain_no_room(endpoint);
}

/* Under the lock. The usual send is one small buffer of host memory, and not part of a batch. */
static ALWAYS_INLINE bool send_quickly(struct direct *direct, const struct call *call)
{
	struct qp *qp = &direct->base.qp;
	const struct av_entry *peer;
	struct operation *operation;
	size_t length;

	if (call->count != 1 || call->flags & (FI_MORE | FI_REMOTE_CQ_DATA) || direct->batch ||
	    !direct->free_sends || !is_on_host(call))
		return false;
	length = call->buffers->iov_len;
	peer = av_entry_at(direct->base.av, call->peer);
	if (!peer || length >= direct->short_below)
		return false;
	operation = begin(direct, call, FI_MSG | FI_SEND, length);
	qp_send(qp, operation, NULL);
	qp_set_inline(qp, call->buffers->iov_base, length);
	aim_at(qp, peer);
	direct_flush(direct);
	return true;
}

static ALWAYS_INLINE ssize_t post_send(struct endpoint *endpoint, const struct call *call)
{
	bool sent;

	lock_take(&endpoint->lock);
	sent = send_quickly(direct_of(endpoint), call);
	lock_drop(&endpoint->lock);
	return likely(sent) ? 0 : send_anything(endpoint, CALL_IN_MEMORY(call));
}

static ALWAYS_INLINE ssize_t post_receive(struct endpoint *endpoint, const struct call *call)
{
	struct direct *direct = direct_of(endpoint);
	sge_t sges[VECTOR_LIMIT];
	struct operation *operation;
	recv_wr_t wr, *rest;
	int count, status = 0;

	if (unlikely((call->count > 1 && call->count > direct->receive_buffers) ||
		     total_length(call->buffers, call->count) < direct->prefix))
		return refuse(FI_EINVAL,
			      "a receive has too many buffers, or no room for its prefix");
	if (unlikely(call->flags & (FI_MULTI_RECV | FI_PEEK | FI_CLAIM)))
		return refuse(FI_EBADFLAGS, "this endpoint has only plain receives");
	count = gather(call, 0, sges);
	if (unlikely(count < 0))
		return count;
	/* The device must be given a descriptor, even for a receive of nothing. */
	if (unlikely(!count))
		sges[count++] = sge_at(direct->spare_page, 0, direct->nothing.lkey);
	lock_take(&endpoint->lock);
	operation = direct->free_receives;
	if (likely(operation)) {
		wr = recv_wr_of(operation, sges, (size_t)count);
		status = qp_post_receives(&endpoint->qp, &wr, &rest);
	}
	if (likely(operation && !status)) {
		direct->free_receives = operation->next;
		operation->context = call->context;
		operation->flags = FI_MSG | FI_RECV | (call->flags & FI_COMPLETION);
		operation->buffer = call->count ? call->buffers->iov_base : NULL;
	}
	lock_drop(&endpoint->lock);
	return likely(operation) && status != -ENOMEM ? status : explain_no_room(endpoint);
}

static ALWAYS_INLINE ssize_t post_rma(struct endpoint *endpoint, const struct call *call)
{
	struct direct *direct = direct_of(endpoint);
	const struct av_entry *peer = find_peer(endpoint, call->peer);
	const size_t length = total_length(call->buffers, call->count);
	const size_t limit =
		endpoint->options.limits[call->flags & FI_INJECT ? LIMIT_INJECT_RMA : LIMIT_RMA];
	const uint32_t immediate = (uint32_t)call->data;
	sge_t sge = sge_at(direct->spare_page, 0, direct->nothing.lkey);
	struct operation *operation;

	if (unlikely(!peer))
		return -FI_EINVAL;
	if (unlikely(call->count > 1 || call->remote_count != 1 || length > call->remote->len))
		return refuse(
			FI_EINVAL,
			"an RMA on this endpoint is from one buffer to one range that holds it");
	if (unlikely(length > limit))
		return refuse_length(length, limit,
				     call->flags & FI_INJECT ? "an injected write" : "an RMA");
	if (unlikely(length && key_is_unreachable(call->remote->key)))
		return refuse(FI_EINVAL, "that key is of a region which no NIC can reach");
	if (unlikely(gather(call, 0, &sge) < 0))
		return -FI_EINVAL;
	lock_take(&endpoint->lock);
	operation = begin(direct, call, FI_RMA | (call->flags & (FI_READ | FI_WRITE)), length);
	if (likely(operation)) {
		if (call->flags & FI_READ)
			qp_read(&endpoint->qp, operation, call->remote->addr,
				(uint32_t)call->remote->key);
		else
			qp_write(&endpoint->qp, operation, call->remote->addr,
				 (uint32_t)call->remote->key,
				 call->flags & FI_REMOTE_CQ_DATA ? &immediate : NULL);
		qp_set_sges(&endpoint->qp, &sge, 1);
		finish(direct, call, peer);
	}
	lock_drop(&endpoint->lock);
	return likely(operation) ? 0 : explain_no_room(endpoint);
}

DEFINE_MESSAGE_OPS(direct_message_ops, post_send, post_receive)
DEFINE_RMA_OPS(direct_rma_ops, post_rma)
