/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libfabric has nine calls for each kind of transfer, which differ only in how they pass their
 * arguments. These macros generate them from one inline function for each direction. Every call is
 * thus specialised, and pays for no loop or flag that it does not have.
 *
 * Each such function has a partner whose name ends in _fast, which is tried first if the endpoint
 * is exclusive. The partner handles the common case or returns false. It calls nothing, so it needs
 * to save hardly any registers.
 */
#ifndef FABRIC_TRANSFER_OPS_H
#define FABRIC_TRANSFER_OPS_H

#include "fabric/endpoint.h"
#include "fabric/ops.h"

/* The arguments of any transfer call. Those that a call does not have are zero. */
struct call {
	const struct iovec *buffers;
	void **descriptors;
	size_t count;
	fi_addr_t peer;
	void *context;
	uint64_t flags; /* with FI_MSG or FI_TAGGED, or FI_READ or FI_WRITE */
	uint64_t data, tag, ignore;
	const struct fi_rma_iov *remote;
	size_t remote_count;
	bool is_exclusive; /* endpoint_is_exclusive() is known to hold */
};

static inline struct region *call_region(const struct call *call, size_t index)
{
	struct mr *mr = call->descriptors ? call->descriptors[index] : NULL;

	return mr ? &mr->region : NULL;
}

/*
 * Open MPI 5's MPI_Mrecv passes a descriptor in place of an array of descriptors. That can be
 * detected reliably: a descriptor starts with FI_CLASS_MR, which is not a valid address.
 */
static inline void **descriptors_of(const struct fi_msg_tagged *message, uint64_t flags)
{
	const bool is_descriptor = flags & FI_CLAIM && !(flags & (FI_PEEK | FI_DISCARD)) &&
				   message->iov_count == 1 && message->desc &&
				   (uintptr_t)message->desc[0] == FI_CLASS_MR;

	return is_descriptor ? (void **)&message->desc : message->desc;
}

struct call_copy {
	struct call call;
	struct iovec buffer;
	void *descriptor;
	struct fi_rma_iov remote;
};

static ALWAYS_INLINE struct call *call_copy(struct call_copy *copy, const struct call *call)
{
	copy->call = *call;
	/*
	 * Only a call with one buffer has a constant count, and a temporary iovec and descriptor.
	 */
	if (__builtin_constant_p(call->count) && call->count == 1) {
		copy->buffer = *call->buffers;
		copy->descriptor = call->descriptors ? *call->descriptors : NULL;
		copy->call.buffers = &copy->buffer;
		copy->call.descriptors = &copy->descriptor;
	}
	if (__builtin_constant_p(call->remote_count) && call->remote_count == 1) {
		copy->remote = *call->remote;
		copy->call.remote = &copy->remote;
	}
	return &copy->call;
}

/*
 * Copies @call for a function that is not inline, so that the inline paths can keep the original in
 * registers.
 */
#define CALL_IN_MEMORY(call) call_copy(&(struct call_copy){ .descriptor = NULL }, call)

#define ONE_BUFFER .buffers = &(struct iovec){ (void *)buffer, length }, .count = 1
#define ONE_DESCRIBED ONE_BUFFER, .descriptors = &descriptor
#define MANY_BUFFERS .buffers = buffers, .descriptors = descriptors, .count = count
#define FROM_MESSAGE(message) MESSAGE_WITH(message, (message)->desc)
#define MESSAGE_WITH(message, described_by)                                                    \
	.buffers = (message)->msg_iov, .descriptors = (described_by),                          \
	.count = (message)->iov_count, .peer = (message)->addr, .context = (message)->context, \
	.data = (message)->data

/* The flags of a call that takes none, of a call that takes some, and of an inject. */
#define DEFAULT_FLAGS(side) \
	(endpoint_of(&fid->fid)->side.flags & ~(CALL_KINDS | FI_MORE | FI_REMOTE_CQ_DATA))
#define GIVEN_FLAGS(side) ((flags | endpoint_of(&fid->fid)->side.always) & ~CALL_KINDS)
#define INJECT_FLAGS FI_INJECT

/* A counter that has counted an injected write is a flush, so the endpoint's level applies. */
#define INJECT_WRITE_FLAGS (FI_INJECT | (DEFAULT_FLAGS(transmit) & FI_DELIVERY_COMPLETE))

#define CALL_KINDS \
	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND | FI_RECV | FI_READ | FI_WRITE)

#define DEFINE_CALL(name, post, arguments, parameters, ...)                                     \
	static __attribute__((noinline)) ssize_t name##_slow parameters                         \
	{                                                                                       \
		return post(endpoint_of(&fid->fid), &(const struct call){ __VA_ARGS__ });       \
	}                                                                                       \
	static ssize_t name parameters                                                          \
	{                                                                                       \
		if (likely(endpoint_is_exclusive(endpoint_of(&fid->fid)) &&                     \
			   post##_fast(                                                         \
				   endpoint_of(&fid->fid),                                      \
				   &(const struct call){ __VA_ARGS__, .is_exclusive = true }))) \
			return 0;                                                               \
		return name##_slow arguments;                                                   \
	}

#define SINGLE(qualifier) struct fid_ep *fid, qualifier void *buffer, size_t length
#define VECTORED struct fid_ep *fid, const struct iovec *buffers, void **descriptors, size_t count

// clang-format off
#define SEND_AND_RECEIVE_OPS(name) \
	.recv = name##_recv, .recvv = name##_recvv, .recvmsg = name##_recvmsg, \
	.send = name##_send, .sendv = name##_sendv, .sendmsg = name##_sendmsg, \
	.inject = name##_inject, .senddata = name##_senddata, .injectdata = name##_injectdata

#define DEFINE_MESSAGE_OPS(name, post_send, post_receive) \
DEFINE_CALL(name##_recv, post_receive, (fid, buffer, length, descriptor, peer, context), \
	(SINGLE(), void *descriptor, fi_addr_t peer, void *context), \
	ONE_DESCRIBED, .peer = peer, .context = context, .flags = FI_MSG | DEFAULT_FLAGS(receive)) \
DEFINE_CALL(name##_recvv, post_receive, (fid, buffers, descriptors, count, peer, context), \
	(VECTORED, fi_addr_t peer, void *context), \
	MANY_BUFFERS, .peer = peer, .context = context, .flags = FI_MSG | DEFAULT_FLAGS(receive)) \
DEFINE_CALL(name##_recvmsg, post_receive, (fid, message, flags), \
	(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags), \
	FROM_MESSAGE(message), .flags = FI_MSG | GIVEN_FLAGS(receive)) \
DEFINE_CALL(name##_send, post_send, (fid, buffer, length, descriptor, peer, context), \
	(SINGLE(const), void *descriptor, fi_addr_t peer, void *context), \
	ONE_DESCRIBED, .peer = peer, .context = context, .flags = FI_MSG | DEFAULT_FLAGS(transmit)) \
DEFINE_CALL(name##_sendv, post_send, (fid, buffers, descriptors, count, peer, context), \
	(VECTORED, fi_addr_t peer, void *context), \
	MANY_BUFFERS, .peer = peer, .context = context, .flags = FI_MSG | DEFAULT_FLAGS(transmit)) \
DEFINE_CALL(name##_sendmsg, post_send, (fid, message, flags), \
	(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags), \
	FROM_MESSAGE(message), .flags = FI_MSG | GIVEN_FLAGS(transmit)) \
DEFINE_CALL(name##_inject, post_send, (fid, buffer, length, peer), \
	(SINGLE(const), fi_addr_t peer), \
	ONE_BUFFER, .peer = peer, .flags = FI_MSG | INJECT_FLAGS) \
DEFINE_CALL(name##_senddata, post_send, (fid, buffer, length, descriptor, data, peer, context), \
	(SINGLE(const), void *descriptor, uint64_t data, fi_addr_t peer, void *context), \
	ONE_DESCRIBED, .peer = peer, .context = context, .data = data, \
	.flags = FI_MSG | FI_REMOTE_CQ_DATA | DEFAULT_FLAGS(transmit)) \
DEFINE_CALL(name##_injectdata, post_send, (fid, buffer, length, data, peer), \
	(SINGLE(const), uint64_t data, fi_addr_t peer), \
	ONE_BUFFER, .peer = peer, .data = data, .flags = FI_MSG | FI_REMOTE_CQ_DATA | INJECT_FLAGS) \
extern DEFINE_OPS(fi_ops_msg, name, SEND_AND_RECEIVE_OPS(name));

#define DEFINE_TAGGED_OPS(name, post_send, post_receive) \
DEFINE_CALL(name##_recv, post_receive, (fid, buffer, length, descriptor, peer, tag, ignore, \
	context), \
	(SINGLE(), void *descriptor, fi_addr_t peer, uint64_t tag, uint64_t ignore, \
	void *context), \
	ONE_DESCRIBED, .peer = peer, .context = context, .tag = tag, .ignore = ignore, \
	.flags = FI_TAGGED | (DEFAULT_FLAGS(receive) & ~FI_MULTI_RECV)) \
DEFINE_CALL(name##_recvv, post_receive, (fid, buffers, descriptors, count, peer, tag, ignore, \
	context), \
	(VECTORED, fi_addr_t peer, uint64_t tag, uint64_t ignore, void *context), \
	MANY_BUFFERS, .peer = peer, .context = context, .tag = tag, .ignore = ignore, \
	.flags = FI_TAGGED | (DEFAULT_FLAGS(receive) & ~FI_MULTI_RECV)) \
DEFINE_CALL(name##_recvmsg, post_receive, (fid, message, flags), \
	(struct fid_ep *fid, const struct fi_msg_tagged *message, uint64_t flags), \
	MESSAGE_WITH(message, descriptors_of(message, flags)), .tag = message->tag, \
	.ignore = message->ignore, .flags = FI_TAGGED | (GIVEN_FLAGS(receive) & ~FI_MULTI_RECV)) \
DEFINE_CALL(name##_send, post_send, (fid, buffer, length, descriptor, peer, tag, context), \
	(SINGLE(const), void *descriptor, fi_addr_t peer, uint64_t tag, void *context), \
	ONE_DESCRIBED, .peer = peer, .context = context, .tag = tag, \
	.flags = FI_TAGGED | DEFAULT_FLAGS(transmit)) \
DEFINE_CALL(name##_sendv, post_send, (fid, buffers, descriptors, count, peer, tag, context), \
	(VECTORED, fi_addr_t peer, uint64_t tag, void *context), \
	MANY_BUFFERS, .peer = peer, .context = context, .tag = tag, \
	.flags = FI_TAGGED | DEFAULT_FLAGS(transmit)) \
DEFINE_CALL(name##_sendmsg, post_send, (fid, message, flags), \
	(struct fid_ep *fid, const struct fi_msg_tagged *message, uint64_t flags), \
	FROM_MESSAGE(message), .tag = message->tag, .flags = FI_TAGGED | GIVEN_FLAGS(transmit)) \
DEFINE_CALL(name##_inject, post_send, (fid, buffer, length, peer, tag), \
	(SINGLE(const), fi_addr_t peer, uint64_t tag), \
	ONE_BUFFER, .peer = peer, .tag = tag, .flags = FI_TAGGED | INJECT_FLAGS) \
DEFINE_CALL(name##_senddata, post_send, (fid, buffer, length, descriptor, data, peer, tag, \
	context), \
	(SINGLE(const), void *descriptor, uint64_t data, fi_addr_t peer, uint64_t tag, \
	void *context), \
	ONE_DESCRIBED, .peer = peer, .context = context, .data = data, .tag = tag, \
	.flags = FI_TAGGED | FI_REMOTE_CQ_DATA | DEFAULT_FLAGS(transmit)) \
DEFINE_CALL(name##_injectdata, post_send, (fid, buffer, length, data, peer, tag), \
	(SINGLE(const), uint64_t data, fi_addr_t peer, uint64_t tag), \
	ONE_BUFFER, .peer = peer, .data = data, .tag = tag, \
	.flags = FI_TAGGED | FI_REMOTE_CQ_DATA | INJECT_FLAGS) \
extern DEFINE_OPS(fi_ops_tagged, name, SEND_AND_RECEIVE_OPS(name));

/* In a call with one remote address, the remote range is as long as the local buffers. */
#define TARGET fi_addr_t peer, uint64_t address, uint64_t key
#define ONE_RANGE(size) .peer = peer, .remote = &(struct fi_rma_iov){ address, size, key }, .remote_count = 1
#define RANGES_OF(message) .remote = (message)->rma_iov, .remote_count = (message)->rma_iov_count

#define DEFINE_RMA_OPS(name, post) \
DEFINE_CALL(name##_read, post, (fid, buffer, length, descriptor, peer, address, key, context), \
	(SINGLE(), void *descriptor, TARGET, void *context), \
	ONE_DESCRIBED, ONE_RANGE(length), .context = context, \
	.flags = FI_READ | (DEFAULT_FLAGS(transmit) & ~FI_INJECT)) \
DEFINE_CALL(name##_readv, post, (fid, buffers, descriptors, count, peer, address, key, context), \
	(VECTORED, TARGET, void *context), \
	MANY_BUFFERS, ONE_RANGE(total_length(buffers, count)), .context = context, \
	.flags = FI_READ | (DEFAULT_FLAGS(transmit) & ~FI_INJECT)) \
DEFINE_CALL(name##_readmsg, post, (fid, message, flags), \
	(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags), \
	FROM_MESSAGE(message), RANGES_OF(message), \
	.flags = FI_READ | (GIVEN_FLAGS(transmit) & ~(FI_INJECT | FI_REMOTE_CQ_DATA))) \
DEFINE_CALL(name##_write, post, (fid, buffer, length, descriptor, peer, address, key, context), \
	(SINGLE(const), void *descriptor, TARGET, void *context), \
	ONE_DESCRIBED, ONE_RANGE(length), .context = context, .flags = FI_WRITE | DEFAULT_FLAGS(transmit)) \
DEFINE_CALL(name##_writev, post, (fid, buffers, descriptors, count, peer, address, key, context), \
	(VECTORED, TARGET, void *context), \
	MANY_BUFFERS, ONE_RANGE(total_length(buffers, count)), .context = context, \
	.flags = FI_WRITE | DEFAULT_FLAGS(transmit)) \
DEFINE_CALL(name##_writemsg, post, (fid, message, flags), \
	(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags), \
	FROM_MESSAGE(message), RANGES_OF(message), .flags = FI_WRITE | GIVEN_FLAGS(transmit)) \
DEFINE_CALL(name##_inject, post, (fid, buffer, length, peer, address, key), \
	(SINGLE(const), TARGET), \
	ONE_BUFFER, ONE_RANGE(length), .flags = FI_WRITE | INJECT_WRITE_FLAGS) \
DEFINE_CALL(name##_writedata, post, (fid, buffer, length, descriptor, data, peer, address, key, \
	context), \
	(SINGLE(const), void *descriptor, uint64_t data, TARGET, void *context), \
	ONE_DESCRIBED, ONE_RANGE(length), .context = context, .data = data, \
	.flags = FI_WRITE | FI_REMOTE_CQ_DATA | DEFAULT_FLAGS(transmit)) \
DEFINE_CALL(name##_injectdata, post, (fid, buffer, length, data, peer, address, key), \
	(SINGLE(const), uint64_t data, TARGET), \
	ONE_BUFFER, ONE_RANGE(length), .data = data, \
	.flags = FI_WRITE | FI_REMOTE_CQ_DATA | INJECT_WRITE_FLAGS) \
extern DEFINE_OPS(fi_ops_rma, name, \
	.read = name##_read, .readv = name##_readv, .readmsg = name##_readmsg, \
	.write = name##_write, .writev = name##_writev, .writemsg = name##_writemsg, \
	.inject = name##_inject, .writedata = name##_writedata, .injectdata = name##_injectdata);
// clang-format on

static ALWAYS_INLINE size_t total_length(const struct iovec *buffers, size_t count)
{
	size_t length = 0;

	for (size_t i = 0; i < count; i++)
		length += buffers[i].iov_len;
	return length;
}

#endif
