// SPDX-License-Identifier: BSD-2-Clause
/*
 * The transfer calls of a direct endpoint. Each of send, receive and RMA has a fast function for
 * the common case, and a general one that checks everything and explains a failure.
 */
#include "direct/endpoint.h"
#include "fabric/transfer_ops.h"

#define UNSUPPORTED_RECEIVE_FLAGS (FI_MULTI_RECV | FI_PEEK | FI_CLAIM)

static COLD ssize_t direct_no_room_error(const struct endpoint *endpoint)
{
	return endpoint->enabled ? -FI_EAGAIN :
				   log_error(FI_EOPBADSTATE, "the endpoint is not enabled");
}

/* Returns @result. An error ends a batch of FI_MORE, of either queue. */
static inline ssize_t direct_call_result(struct endpoint *endpoint, ssize_t result)
{
	if (likely(!result))
		return 0;
	lock_take(&endpoint->lock);
	qp_flush_receives(&endpoint->qp);
	qp_flush_sends(&endpoint->qp);
	lock_drop(&endpoint->lock);
	return result;
}

static COLD ssize_t direct_length_error(size_t length, size_t limit, const char *what)
{
	return log_error(FI_EMSGSIZE, "%s of %zu bytes is beyond this endpoint's limit of %zu",
			 what, length, limit);
}

static COLD ssize_t direct_gpu_inject_error(void)
{
	return log_error(FI_EOPNOTSUPP,
			 "this endpoint stages nothing, so it cannot inject from a GPU");
}

/*
 * Makes SGEs of the call's buffers, less their first @skip bytes. Returns the number of SGEs, or a
 * negative error.
 */
static ALWAYS_INLINE int call_to_sges(const struct call *call, size_t skip, struct sge *sges)
{
	int count = 0;

	for (size_t i = 0; i < call->count; i++) {
		const size_t skipped = smaller(skip, call->buffers[i].iov_len);
		const struct region *region = call_region(call, i);

		skip -= skipped;
		if (call->buffers[i].iov_len == skipped)
			continue;
		if (unlikely(!region))
			return log_error(FI_EINVAL,
					 "this endpoint needs a descriptor for each buffer");
		sges[count++] = sge_at((char *)call->buffers[i].iov_base + skipped,
				       call->buffers[i].iov_len - skipped, region->nic.lkey);
	}
	return count;
}

static ALWAYS_INLINE bool call_is_on_host(const struct call *call)
{
	for (size_t i = 0; i < call->count; i++)
		if (call_region(call, i) && call_region(call, i)->accelerator)
			return false;
	return true;
}

/* Returns the call's data after @skip bytes as one range. Several buffers are copied to @spare. */
static ALWAYS_INLINE const void *call_flatten(const struct call *call, size_t skip, uint8_t *spare)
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

/*
 * An operation joins its free list only when that list is empty. So the number that have joined is
 * the deepest that the queue has been, at no cost to the usual call.
 */
static struct operation *direct_new_operation(const struct direct *direct, uint32_t id,
					      enum inspect_count deepest)
{
	direct->operations[id].id = (uint16_t)id;
	inspect_count(&direct->base.inspect, deepest);
	return &direct->operations[id];
}

static bool direct_has_free_send(struct direct *direct)
{
	if (!direct->free_sends && direct->base.enabled &&
	    direct->used_sends < direct->base.qp.sends)
		direct->free_sends = direct_new_operation(direct, direct->used_sends++,
							  INSPECT_DEEPEST_TRANSFERS);
	return direct->free_sends;
}

static bool direct_has_free_receive(struct direct *direct)
{
	const struct qp *qp = &direct->base.qp;

	if (!direct->free_receives && direct->base.enabled && direct->used_receives < qp->receives)
		direct->free_receives = direct_new_operation(
			direct, qp->sends + direct->used_receives++, INSPECT_DEEPEST_RECEIVES);
	return direct->free_receives;
}

/* Completes @wr with its id, destination and CQ data, and posts it. */
static ALWAYS_INLINE void direct_post_wr(struct direct *direct, const struct call *call,
					 struct send_wr *wr, const struct destination *to,
					 uint64_t flags, size_t length)
{
	struct operation *operation = direct->free_sends;

	ASSERT(lock_is_held(&direct->base.lock) && operation &&
	       operation->id < direct->base.qp.sends);
	direct->free_sends = operation->next_free;
	operation->context = call->context;
	operation->flags = flags | (call->flags & FI_COMPLETION);
	operation->length = length;
	operation->peer = call->peer;
	inspect_count_traffic(&direct->base.inspect, flags & FI_RMA ? INSPECT_RDMA : INSPECT_BARE,
			      INSPECT_SENT, length);
	wr->id = operation->id;
	wr->to = to;
	wr->on_rings = call->is_exclusive;
	wr->has_immediate = call->flags & FI_REMOTE_CQ_DATA && wr->opcode != OPCODE_READ;
	wr->immediate = (uint32_t)call->data;
	if (qp_post_send(&direct->base.qp, wr, call->flags & FI_MORE) && !call->is_exclusive)
		endpoint_leave_unrung(&direct->base);
}

static __attribute__((noinline)) ssize_t
direct_post_if_room(struct direct *direct, const struct call *call, struct send_wr *wr,
		    const struct destination *to, uint64_t flags, size_t length)
{
	bool has_room;

	endpoint_lock_to_post(&direct->base);
	has_room = direct_has_free_send(direct);
	if (has_room)
		direct_post_wr(direct, call, wr, to, flags, length);
	lock_drop(&direct->base.lock);
	return has_room ? 0 : direct_no_room_error(&direct->base);
}

static const struct destination *direct_find_destination(const struct endpoint *endpoint,
							 fi_addr_t index)
{
	const struct destination *to =
		likely(endpoint->av) ? av_destination_at(endpoint->av, index) : NULL;

	if (unlikely(!to))
		log_warning("address %lu is not in the address vector", (unsigned long)index);
	return to;
}

static __attribute__((noinline)) ssize_t direct_send_general(struct direct *direct,
							     const struct call *call)
{
	const struct endpoint *endpoint = &direct->base;
	const struct destination *to = direct_find_destination(endpoint, call->peer);
	const size_t whole = total_length(call->buffers, call->count),
		     length = whole - direct->prefix;
	const size_t limit =
		endpoint->options.limits[call->flags & FI_INJECT ? LIMIT_INJECT_MSG : LIMIT_MSG];
	struct sge sges[VECTOR_LIMIT];
	uint8_t spare[WIDE_INLINE_SIZE];
	struct send_wr wr = { .opcode = OPCODE_SEND,
			      .is_inline =
				      length <= endpoint->qp.inline_size && call_is_on_host(call),
			      .sges = sges,
			      .inline_length = length };
	int count = 0;

	if (unlikely(!to))
		return -FI_EINVAL;
	if (unlikely(whole < direct->prefix ||
		     (call->count > 1 && call->count > direct->send_buffers)))
		return log_error(FI_EINVAL,
				 "a send has too many buffers, or no room for its prefix");
	if (unlikely(length > limit))
		return direct_length_error(length, limit,
					   call->flags & FI_INJECT ? "an inject" : "a send");
	if (unlikely(!endpoint->enabled))
		return direct_no_room_error(endpoint);
	if (unlikely(!wr.is_inline && call->flags & FI_INJECT))
		return direct_gpu_inject_error();
	if (!wr.is_inline && (count = call_to_sges(call, direct->prefix, sges)) < 0)
		return count;
	/* A zero-length send has no SGE, so it goes inline whatever memory it names. */
	wr.is_inline = !count;
	wr.sge_count = (size_t)count;
	wr.inline_data = wr.is_inline ? call_flatten(call, direct->prefix, spare) : NULL;
	return direct_post_if_room(direct, call, &wr, to, FI_MSG | FI_SEND, length);
}

/* Posts a send of one small host buffer, under the lock. Returns false for any other send. */
static ALWAYS_INLINE bool direct_send_fast(struct endpoint *endpoint, const struct call *call)
{
	struct direct *direct = direct_of(endpoint);
	const struct destination *to;
	size_t length;

	if (call->count != 1 || !direct->free_sends || !call_is_on_host(call))
		return false;
	length = call->buffers->iov_len;
	to = av_destination_at(direct->base.av, call->peer);
	if (!to || length >= direct->inline_below)
		return false;
	ASSUME(length <= INLINE_SIZE);
	direct_post_wr(direct, call,
		       &(struct send_wr){ .opcode = OPCODE_SEND,
					  .is_inline = true,
					  .inline_data = call->buffers->iov_base,
					  .inline_length = length },
		       to, FI_MSG | FI_SEND, length);
	return true;
}

static ALWAYS_INLINE ssize_t direct_send(struct endpoint *endpoint, const struct call *call)
{
	bool sent;

	endpoint_lock_to_post(endpoint);
	sent = direct_send_fast(endpoint, call);
	lock_drop(&endpoint->lock);
	return likely(sent) ?
		       0 :
		       direct_call_result(endpoint, direct_send_general(direct_of(endpoint),
									CALL_IN_MEMORY(call)));
}

static ALWAYS_INLINE void direct_post_receive_wr(struct direct *direct, const struct call *call,
						 const struct sge *sges, int count)
{
	struct operation *operation = direct->free_receives;

	ASSERT(lock_is_held(&direct->base.lock) && operation &&
	       operation->id >= direct->base.qp.sends);
	ASSERT(count > 0 && (size_t)count <= direct->receive_buffers);
	direct->free_receives = operation->next_free;
	direct->base.inspect.shown->receives_begun++;
	operation->context = call->context;
	operation->flags = FI_MSG | FI_RECV | (call->flags & FI_COMPLETION);
	operation->buffer = call->count ? call->buffers->iov_base : NULL;
	for (int i = 0; i < count; i++)
		qp_add_descriptor(&direct->base.qp,
				  recv_descriptor_of(operation->id, sges[i], !i, i == count - 1));
	if (!(call->flags & FI_MORE))
		qp_ring_rq(&direct->base.qp, direct->base.qp.rq.unrung, call->is_exclusive);
}

static __attribute__((noinline)) ssize_t direct_receive_general(struct direct *direct,
								const struct call *call)
{
	struct sge sges[VECTOR_LIMIT];
	bool has_room;
	int count;

	if (unlikely((call->count > 1 && call->count > direct->receive_buffers) ||
		     total_length(call->buffers, call->count) < direct->prefix))
		return log_error(FI_EINVAL,
				 "a receive has too many buffers, or no room for its prefix");
	if (unlikely(call->flags & UNSUPPORTED_RECEIVE_FLAGS))
		return log_error(
			FI_EBADFLAGS,
			"this endpoint does not support FI_MULTI_RECV, FI_PEEK or FI_CLAIM");
	count = call_to_sges(call, 0, sges);
	if (unlikely(count < 0))
		return count;
	/* The device needs a descriptor even for a zero-length receive. */
	if (unlikely(!count))
		sges[count++] = sge_at(direct->zero_length_page, 0, direct->zero_length_mr.lkey);
	endpoint_lock_to_post(&direct->base);
	has_room = direct_has_free_receive(direct);
	if (has_room)
		direct_post_receive_wr(direct, call, sges, count);
	lock_drop(&direct->base.lock);
	return has_room ? 0 : direct_no_room_error(&direct->base);
}

/* Posts a receive into one registered buffer, under the lock. Returns false for any other. */
static ALWAYS_INLINE bool direct_receive_fast(struct endpoint *endpoint, const struct call *call)
{
	struct direct *direct = direct_of(endpoint);
	const struct region *region = call->count == 1 ? call_region(call, 0) : NULL;
	struct sge sge;

	if (!region || call->flags & UNSUPPORTED_RECEIVE_FLAGS ||
	    call->buffers->iov_len <= direct->prefix || !direct->free_receives)
		return false;
	sge = sge_at(call->buffers->iov_base, smaller(call->buffers->iov_len, UINT16_MAX),
		     region->nic.lkey);
	direct_post_receive_wr(direct, call, &sge, 1);
	return true;
}

static ALWAYS_INLINE ssize_t direct_receive(struct endpoint *endpoint, const struct call *call)
{
	bool posted;

	endpoint_lock_to_post(endpoint);
	posted = direct_receive_fast(endpoint, call);
	lock_drop(&endpoint->lock);
	return likely(posted) ?
		       0 :
		       direct_call_result(endpoint, direct_receive_general(direct_of(endpoint),
									   CALL_IN_MEMORY(call)));
}

static ALWAYS_INLINE struct send_wr call_to_rdma_wr(const struct call *call, const struct sge *sge)
{
	return (struct send_wr){ .opcode = call->flags & FI_READ ? OPCODE_READ : OPCODE_WRITE,
				 .remote_address = call->remote->addr,
				 .rkey = (uint32_t)call->remote->key,
				 .sges = sge,
				 .sge_count = 1 };
}

static __attribute__((noinline)) ssize_t direct_rma_general(struct direct *direct,
							    const struct call *call)
{
	const struct endpoint *endpoint = &direct->base;
	const struct destination *to = direct_find_destination(endpoint, call->peer);
	const size_t length = total_length(call->buffers, call->count);
	const size_t limit =
		endpoint->options.limits[call->flags & FI_INJECT ? LIMIT_INJECT_RMA : LIMIT_RMA];
	struct sge sge = sge_at(direct->zero_length_page, 0, direct->zero_length_mr.lkey);
	struct send_wr wr;

	if (unlikely(!to))
		return -FI_EINVAL;
	if (unlikely(call->count > 1 || call->remote_count != 1 || length > call->remote->len))
		return log_error(
			FI_EINVAL,
			"an RMA on this endpoint needs one buffer, and one remote range that is as long");
	if (unlikely(length > limit))
		return direct_length_error(
			length, limit, call->flags & FI_INJECT ? "an injected write" : "an RMA");
	if (unlikely(length && key_is_unreachable(call->remote->key)))
		return log_error(FI_EINVAL, "the remote key is of a region that no NIC can reach");
	if (unlikely(!endpoint->enabled))
		return direct_no_room_error(endpoint);
	wr = call_to_rdma_wr(call, &sge);
	if (length && length <= endpoint->qp.inline_write_size && call->flags & FI_WRITE &&
	    call_is_on_host(call)) {
		wr.is_inline = true;
		wr.inline_data = call->buffers->iov_base;
		wr.inline_length = length;
	} else if (unlikely(length && call->flags & FI_INJECT)) {
		return direct_gpu_inject_error();
	} else if (unlikely(call_to_sges(call, 0, &sge) < 0)) {
		return -FI_EINVAL;
	}
	return direct_post_if_room(direct, call, &wr, to,
				   FI_RMA | (call->flags & (FI_READ | FI_WRITE)), length);
}

/*
 * Posts an RMA of one registered buffer that is too long to go inline, under the lock. Returns
 * false for any other RMA.
 */
static ALWAYS_INLINE bool direct_rma_fast(struct endpoint *endpoint, const struct call *call)
{
	struct direct *direct = direct_of(endpoint);
	const struct region *region = call->count == 1 ? call_region(call, 0) : NULL;
	const struct destination *to;
	struct send_wr wr;
	struct sge sge;
	size_t length;

	if (!region || call->remote_count != 1 || call->flags & FI_INJECT || !direct->free_sends)
		return false;
	length = call->buffers->iov_len;
	if (length <= direct->base.qp.inline_write_size || length > call->remote->len ||
	    length > direct->base.options.limits[LIMIT_RMA] ||
	    key_is_unreachable(call->remote->key))
		return false;
	to = av_destination_at(direct->base.av, call->peer);
	if (!to)
		return false;
	sge = sge_at(call->buffers->iov_base, length, region->nic.lkey);
	wr = call_to_rdma_wr(call, &sge);
	direct_post_wr(direct, call, &wr, to, FI_RMA | (call->flags & (FI_READ | FI_WRITE)),
		       length);
	return true;
}

static ALWAYS_INLINE ssize_t direct_rma(struct endpoint *endpoint, const struct call *call)
{
	bool posted;

	endpoint_lock_to_post(endpoint);
	posted = direct_rma_fast(endpoint, call);
	lock_drop(&endpoint->lock);
	return likely(posted) ?
		       0 :
		       direct_call_result(endpoint, direct_rma_general(direct_of(endpoint),
								       CALL_IN_MEMORY(call)));
}

DEFINE_MESSAGE_OPS(direct_message_ops, direct_send, direct_receive)
DEFINE_RMA_OPS(direct_rma_ops, direct_rma)
