// SPDX-License-Identifier: BSD-2-Clause
/*
 * The whole life of a small message, in the order in which it happens:
 *
 *	1. recv_post()       The receiver posts a receive.
 *	2. send_post()       The sender writes one EAGER RTM, and posts it.
 *	3. eager_on_rtm()    The RTM arrives, matches, and completes the receive.
 *	4. eager_complete()  The NIC's acknowledgement completes the send.
 *	5. rdm_poll()        Reading a CQ finds the CQEs of steps 3 and 4.
 *
 * Each step handles only the usual case: one buffer, a peer that has shaken hands, a packet in its
 * turn, and a receive that is waiting. It tests for that before it changes anything, and leaves any
 * other case to the general code in recv.c, submit.c or dispatch.c.
 */
#include "rdm/eager.h"

#include "mem/accelerator.h"
#include "rdm/deferred.h"
#include "rdm/dispatch.h"
#include "rdm/peer/handshake.h"
#include "rdm/peer/liveness.h"
#include "rdm/peer/order.h"
#include "rdm/peer/reorder.h"
#include "rdm/peer/resync.h"
#include "rdm/proto/protocols.h"
#include "rdm/proto/select.h"
#include "rdm/recv.h"
#include "rdm/shm/poll.h"
#include "rdm/shm/send.h"
#include "rdm/submit.h"
#include "rdm/xfer/report.h"

/* The header of an EAGER RTM is its base, an optional tag, optional CQ data, and the connid. */
static ALWAYS_INLINE size_t rtm_header_size(bool tagged, bool has_data)
{
	return sizeof(struct wire_eager) + (tagged + has_data) * sizeof(uint64_t) +
	       sizeof(uint32_t);
}

static ALWAYS_INLINE bool call_has_one_host_buffer(const struct call *call)
{
	return call->count == 1 && !(call_region(call, 0) && call_region(call, 0)->accelerator);
}

/*
 * 1. Posting a receive
 */

static ALWAYS_INLINE bool recv_post_fast(struct endpoint *endpoint, const struct call *call)
{
	struct rdm *rdm = rdm_of(endpoint);
	struct matcher *matcher = matcher_for(&rdm->receives, call->flags);
	struct peer *peer = NULL;
	struct receive *receive;

	if (call->flags & (FI_MULTI_RECV | FI_PEEK | FI_CLAIM | FI_DISCARD) ||
	    !rdm->receives.pool.spare || !list_is_empty(&matcher->messages) ||
	    !call_has_one_host_buffer(call))
		return false;
	if (call->peer != FI_ADDR_UNSPEC && endpoint->caps & FI_DIRECTED_RECV) {
		peer = peers_peek(&rdm->peers, endpoint->av, call->peer);
		if (!peer)
			return false;
	}
	receive = pool_take(&rdm->receives.pool);
	receive->pattern =
		(struct pattern){ .peer = peer, .tag = call->tag, .ignore = call->ignore };
	receive->context = call->context;
	receive->flags = call->flags;
	vector_init_on_host(&receive->buffer, call->buffers->iov_base, call->buffers->iov_len,
			    call_region(call, 0));
	receive_post(matcher, receive);
	return true;
}

static __attribute__((noinline)) ssize_t recv_post_general(struct rdm *rdm, const struct call *call)
{
	/* A program may peek in a loop, and read its CQ only for the answer. */
	if (call->flags & FI_PEEK && rdm->base.enabled)
		rdm_progress(&rdm->base);
	return rdm_call_result(rdm, recv_submit(rdm, call));
}

static ALWAYS_INLINE ssize_t recv_post(struct endpoint *endpoint, const struct call *call)
{
	ssize_t error = 0;

	endpoint_lock_to_post(endpoint);
	if (!recv_post_fast(endpoint, call))
		error = recv_post_general(rdm_of(endpoint), CALL_IN_MEMORY(call));
	lock_drop(&endpoint->lock);
	return error;
}

/*
 * 2. Sending
 *
 * The payload goes in the WQE, in a packet, or straight from a GPU. All three ways ask send_peer()
 * whether they may send, and end with send_write_rtm().
 */

static ALWAYS_INLINE size_t send_header_size(const struct call *call)
{
	return rtm_header_size(call->flags & FI_TAGGED, call->flags & FI_REMOTE_CQ_DATA);
}

/* Returns the call's peer if an EAGER RTM may be sent to it now, and otherwise NULL. */
static ALWAYS_INLINE struct peer *send_peer(struct rdm *rdm, const struct call *call)
{
	struct peer *peer = call->flags & SLOW_PATH_FLAGS ?
				    NULL :
				    peers_peek(&rdm->peers, rdm->base.av, call->peer);

	if (unlikely(!peer || !peer->takes_short_header || !order_has_room(peer) ||
		     peer_is_full(peer, &rdm->base)))
		return NULL;
	return peer;
}

/* Whether the call's one buffer fits a packet, and is within the endpoint's limits. */
static ALWAYS_INLINE bool send_fits_packet(const struct rdm *rdm, const struct call *call)
{
	const enum limit limit = (call->flags & FI_INJECT ? LIMIT_INJECT_MSG : LIMIT_MSG) +
				 !!(call->flags & FI_TAGGED);

	return call->buffers->iov_len <= rdm->max_eager_size &&
	       call->buffers->iov_len <= rdm->base.options.limits[limit];
}

/* Writes the header in front of the payload that @packet has, and accepts the message. */
static ALWAYS_INLINE void send_write_rtm(struct rdm *rdm, struct peer *peer, struct packet *packet,
					 const struct call *call)
{
	const bool tagged = call->flags & FI_TAGGED, has_data = call->flags & FI_REMOTE_CQ_DATA;
	uint8_t *const bytes = packet->bytes, *next = bytes + sizeof(struct wire_eager);
	const uint32_t msg_id = order_take_id(peer);

	memcpy(bytes, &(uint32_t){ wire_eager_first_word(tagged, has_data) }, sizeof(uint32_t));
	((struct wire_eager *)bytes)->msg_id = msg_id;
	if (tagged)
		next = mempcpy(next, &call->tag, sizeof(call->tag));
	if (has_data)
		next = mempcpy(next, &call->data, sizeof(call->data));
	memcpy(next, &rdm->base.address.qkey, sizeof(uint32_t));
	packet->msg_id = msg_id;
	eager_accept(rdm, peer, packet, call,
		     FI_SEND | (call->flags & (FI_MSG | FI_TAGGED | FI_COMPLETION)));
}

/* Sends a message that fits a WQE with its header. Its packet serves only to send it again. */
static ALWAYS_INLINE bool send_post_fast(struct endpoint *endpoint, const struct call *call)
{
	struct rdm *rdm = rdm_of(endpoint);
	const size_t header = send_header_size(call);
	const size_t length = call->count == 1 ? call->buffers->iov_len : SIZE_MAX;
	struct packet *packet;
	struct peer *peer;
	uint8_t *bytes;

	if (length > INLINE_SIZE - header || length >= rdm->inline_below ||
	    length > endpoint->options.lowest_message_limit || !call_has_one_host_buffer(call))
		return false;
	peer = send_peer(rdm, call);
	packet = peer && peer_can_post_now(peer, &rdm->io.txq) ? packet_get_spare(&rdm->io) : NULL;
	if (unlikely(!packet))
		return false;
	bytes = packet->bytes;
#pragma GCC unroll 3
	for (size_t at = 0; header + at < INLINE_SIZE; at += sizeof(uint64_t)) {
		const uint64_t word = inline_word(call->buffers->iov_base, length, at);

		memcpy(bytes + header + at, &word, sizeof(word));
	}
	packet->op = OP_SEND_INLINE;
	packet->sges[0].length = (uint32_t)(header + length);
	send_write_rtm(rdm, peer, packet, call);
	eager_post_now(rdm, peer, packet,
		       &(struct send_wr){ .is_inline = true,
					  .is_padded = true,
					  .inline_data = bytes,
					  .inline_length = header + length },
		       call);
	return true;
}

static ALWAYS_INLINE struct packet *send_get_packet(const struct peer *peer, size_t size)
{
	return peer_admits(peer, 1) ? peer_get_packet(peer, packet_size_for(size), FOR_DATA) : NULL;
}

static ALWAYS_INLINE bool send_from_host(struct rdm *rdm, const struct call *call)
{
	const size_t header = send_header_size(call);
	struct peer *peer = call_has_one_host_buffer(call) && send_fits_packet(rdm, call) ?
				    send_peer(rdm, call) :
				    NULL;
	struct packet *packet =
		peer ? send_get_packet(peer, header + call->buffers->iov_len) : NULL;

	if (unlikely(!packet))
		return false;
	copy_short(packet->bytes + header, call->buffers->iov_base, call->buffers->iov_len);
	packet_set_send(packet, header + call->buffers->iov_len);
	send_write_rtm(rdm, peer, packet, call);
	peer_post(packet, call->flags & FI_MORE);
	return true;
}

/* Sends GPU memory in place if the NIC reaches it, or else copies it if gdrcopy is cheapest. */
static bool send_from_gpu(struct rdm *rdm, const struct call *call)
{
	const struct region *region = call->count == 1 ? call_region(call, 0) : NULL;
	struct peer *peer = region && region->accelerator && send_fits_packet(rdm, call) ?
				    send_peer(rdm, call) :
				    NULL;
	const size_t header = send_header_size(call), length = peer ? call->buffers->iov_len : 0;
	const int p2p = rdm->base.options.p2p;
	struct packet *packet;
	bool has_p2p, in_place;

	if (!length || !region_holds(region, call->buffers->iov_base, length) ||
	    (p2p == FI_HMEM_P2P_REQUIRED && !region->nic.mr))
		return false;
	has_p2p = region->nic.mr && p2p != FI_HMEM_P2P_DISABLED && !(call->flags & FI_INJECT);
	in_place = has_p2p && endpoint_nic(&rdm->base)->send_sges > 1;
	packet = send_get_packet(peer, header + (in_place ? 0 : length));
	if (!packet)
		return false;
	packet_set_send(packet, header + (in_place ? 0 : length));
	if (in_place) {
		packet->sges[packet->sge_count++] =
			sge_at(call->buffers->iov_base, length, region->nic.lkey);
	} else if (!region->accelerator->copy_by_cpu(region, call->buffers->iov_base,
						     packet->bytes + header, length, FROM_BUFFER,
						     false)) {
		packet_put(&rdm->io, packet);
		return false;
	} else {
		copier_count(&rdm->transfers.copier, region, length);
	}
	send_write_rtm(rdm, peer, packet, call);
	peer_post(packet, call->flags & FI_MORE);
	if (unlikely(rdm->transfers.logs_protocols))
		select_log_choice(length, has_p2p ? MEMORY_P2P_GPU : MEMORY_BOUNCED_GPU,
				  &eager_protocol);
	return true;
}

static __attribute__((noinline)) ssize_t send_post_general(struct rdm *rdm, struct call *call)
{
	struct transfer *transfer;
	int error;

	if (!(call->flags & SLOW_PATH_FLAGS) &&
	    (shm_try_inject(&rdm->shm_path, call) || send_from_gpu(rdm, call))) {
		/* A send through shm may end a batch that the NIC's doorbell is held for. */
		if (unlikely(qp_has_unrung(&rdm->base.qp)) && !(call->flags & FI_MORE))
			io_flush(&rdm->io);
		return 0;
	}
	call->flags |= FI_SEND;
	error = submit_prepare(rdm, call, select_protocol, &transfer);
	if (!error)
		error = submit_launch(transfer);
	return rdm_call_result(rdm, error);
}

static ALWAYS_INLINE ssize_t send_post(struct endpoint *endpoint, const struct call *call)
{
	ssize_t error = 0;

	endpoint_lock_to_post(endpoint);
	if (unlikely(!send_post_fast(endpoint, call) && !send_from_host(rdm_of(endpoint), call)))
		error = send_post_general(rdm_of(endpoint), CALL_IN_MEMORY(call));
	lock_drop(&endpoint->lock);
	return error;
}

DEFINE_MESSAGE_OPS(rdm_message_ops, send_post, recv_post)
DEFINE_TAGGED_OPS(rdm_tagged_ops, send_post, recv_post)

/*
 * 3. Arrival, and the receive's completion
 */

/* Completes a receive that is too short for its message, wants no CQ entry, or is counted. */
static __attribute__((noinline)) void eager_deliver_general(struct rdm *rdm,
							    struct receive *receive,
							    const struct envelope *envelope,
							    const uint8_t *payload)
{
	receive_take(&rdm->receives, receive, envelope);
	copy_short(receive->buffer.segments[0].start, payload,
		   smaller(envelope->length, receive->buffer.length));
	receive_complete(&rdm->receives, receive, envelope, STATUS_OK);
}

/* Gives a message to a receive that is one buffer of host memory. */
static ALWAYS_INLINE void eager_deliver(struct rdm *rdm, struct receive *receive,
					const struct envelope *envelope, const uint8_t *payload)
{
	uint8_t *start = receive->buffer.segments[0].start;

	if (unlikely(envelope->length > receive->buffer.length ||
		     !(receive->flags & FI_COMPLETION) || !rdm->base.receive.uncounted_cq)) {
		eager_deliver_general(rdm, receive, ENVELOPE_IN_MEMORY(envelope), payload);
		return;
	}
	receive_unpost(matcher_for(&rdm->receives, envelope->flags), receive);
	copy_short(start, payload, envelope->length);
	cq_write(rdm->base.receive.uncounted_cq,
		 &(struct fi_cq_tagged_entry){ .op_context = receive->context,
					       .flags = envelope->flags | FI_RECV,
					       .len = envelope->length,
					       .buf = start,
					       .data = envelope->data,
					       .tag = envelope->tag },
		 envelope->peer->source);
	pool_put(&rdm->receives.pool, receive);
}

/* Returns false, having changed nothing, unless the RTM is in its turn and a receive awaits it. */
static ALWAYS_INLINE bool eager_on_rtm(struct rdm *rdm, const uint8_t *bytes, const struct cqe *cqe,
				       bool tagged, bool has_data)
{
	const struct wire_eager *base = (const void *)bytes;
	const size_t size = cqe->length, header = rtm_header_size(tagged, has_data);
	const uint8_t *connid_at = bytes + header - sizeof(uint32_t);
	struct envelope envelope = { .flags = tagged ? FI_TAGGED : FI_MSG,
				     .length = size - header };
	struct receive *receive;
	uint32_t connid;

	if (unlikely(size < header))
		return false;
	memcpy(&connid, connid_at, sizeof(connid));
	envelope.peer = peers_find_sender(&rdm->peers, cqe->source, connid);
	if (unlikely(!envelope.peer || !reorder_is_next(envelope.peer, base->msg_id) ||
		     !handshake_was_sent(envelope.peer)))
		return false;
	if (tagged)
		memcpy(&envelope.tag, base + 1, sizeof(envelope.tag));
	if (has_data) {
		memcpy(&envelope.data, connid_at - sizeof(uint64_t), sizeof(uint64_t));
		envelope.flags |= FI_REMOTE_CQ_DATA;
	}
	receive = matcher_find_receive(&rdm->receives.matchers[tagged], &envelope);
	if (unlikely(!receive || receive->buffer.count != 1 || receive->buffer.on_device ||
		     receive->flags & FI_MULTI_RECV ||
		     segment_was_closed(receive->buffer.segments)))
		return false;
	envelope.peer->next_rx_id++;
	inspect_count_traffic(&rdm->base.inspect, INSPECT_EAGER, INSPECT_RECEIVED, envelope.length);
	eager_deliver(rdm, receive, &envelope, bytes + header);
	return true;
}

/* Each branch has constant flags, so that the compiler makes a copy of eager_on_rtm() for each. */
static ALWAYS_INLINE bool eager_on_packet(struct rdm *rdm, const uint8_t *bytes,
					  const struct cqe *cqe)
{
	uint32_t word;

	/* The buffer is an MTU long, so this word can be read before the length is checked. */
	memcpy(&word, bytes, sizeof(word));
	if (word == wire_eager_first_word(true, false))
		return eager_on_rtm(rdm, bytes, cqe, true, false);
	if (word == wire_eager_first_word(false, false))
		return eager_on_rtm(rdm, bytes, cqe, false, false);
	return word == wire_eager_first_word(word & 1, true) &&
	       eager_on_rtm(rdm, bytes, cqe, word & 1, true);
}

/*
 * 4. The send's completion
 */

static ALWAYS_INLINE void eager_complete(struct rdm *rdm, struct packet *packet)
{
	if (likely(packet->flags & FI_SEND))
		order_note_delivered(packet->peer, packet->msg_id);
	report_success(&rdm->base, packet->context, packet->flags, packet->length);
	peer_note_delivered(packet->peer);
	packet_put(&rdm->io, packet);
}

static void eager_succeeded(struct packet *packet)
{
	eager_complete(rdm_of(peer_endpoint(packet->peer)), packet);
}

static void eager_failed(struct packet *packet, enum status status)
{
	struct peer *peer = packet->peer;
	struct rdm *rdm = rdm_of(peer_endpoint(peer));

	report_failure(&rdm->base, packet->context, packet->flags, &peer->address, status);
	peer_note_delivered(peer);
	if (packet->flags & FI_SEND)
		resync_on_failure(peer, packet->msg_id, status_may_have_arrived(status));
	packet_put(&rdm->io, packet);
}

static bool eager_is_wanted(const struct packet *packet)
{
	return !peer_is_implicit(packet->peer);
}

const struct packet_owner eager_owner = {
	.succeeded = eager_succeeded,
	.failed = eager_failed,
	.is_wanted = eager_is_wanted,
};

/*
 * 5. Polling
 */

static ALWAYS_INLINE void rdm_on_send_cqe(struct rdm *rdm, const struct cqe *cqe)
{
	struct packet *packet = txq_return_id(&rdm->io.txq, cqe->id);

	if (unlikely(cqe->status)) {
		peer_packet_failed(packet, status_of_cqe(cqe->status));
		return;
	}
	peer_packet_succeeded(packet->peer);
	/* Both branches do the same for eager_owner, but the first makes no call. */
	if (likely(packet->owner == &eager_owner))
		eager_complete(rdm, packet);
	else
		packet->owner->succeeded(packet);
}

static ALWAYS_INLINE void rdm_on_packet_cqe(struct rdm *rdm, const struct cqe *cqe)
{
	const struct rx_buffer *buffer = &rdm->io.rxq.buffers[cqe->id];

	/* Another thread may have changed the address vector since this poll began. */
	if (likely(!cqe->status && peers_are_in_sync(&rdm->peers, rdm->base.av)) &&
	    eager_on_packet(rdm, rx_buffer_bytes(buffer), cqe))
		rx_buffer_repost(buffer, &rdm->base.qp);
	else
		dispatch_packet_cqe(rdm, cqe);
}

static ALWAYS_INLINE void rdm_on_cqe(struct qp *qp, const struct cqe *cqe)
{
	struct rdm *rdm = rdm_of(endpoint_of_qp(qp));

	if (!cqe_is_arrival(cqe))
		rdm_on_send_cqe(rdm, cqe);
	else if (cqe->flags & (CQE_OF_WRITE | CQE_UNSOLICITED))
		dispatch_write_cqe(rdm, cqe);
	else
		rdm_on_packet_cqe(rdm, cqe);
}

static int rdm_take_cqes(struct endpoint *endpoint)
{
	return qp_poll(&endpoint->qp, rdm_on_cqe);
}

/* The inspector tells from this that the program waits. A poll that finds a CQE pays nothing. */
static ALWAYS_INLINE void rdm_show_empty_poll(const struct rdm *rdm)
{
	struct inspect_endpoint *shown = rdm->base.inspect.shown;

	shown->empty_polls++;
	shown->packets_in_flight = rdm->io.txq.depth - rdm->io.txq.free_count;
}

static ALWAYS_INLINE bool rdm_poll(struct endpoint *endpoint)
{
	struct rdm *rdm = rdm_of(endpoint);
	int count;

	peers_sync_if_needed(&rdm->peers, endpoint->av);
	count = qp_poll(&endpoint->qp, rdm_on_cqe);
	if (!count)
		rdm_show_empty_poll(rdm);
	if (unlikely(count >= endpoint->qp.overrun_threshold))
		endpoint_drain(endpoint, (size_t)count, count == CQE_BATCH, rdm_take_cqes);
	shm_path_poll(&rdm->shm_path);
	if (unlikely(deferred_is_pending(rdm)))
		deferred_progress(rdm, count >= 0 && count < CQE_BATCH);
	qp_flush_receives(&endpoint->qp);
	return count == CQE_BATCH || count < 0;
}

bool rdm_progress(struct endpoint *endpoint)
{
	return rdm_poll(endpoint);
}

ssize_t rdm_read(struct cq *cq, void *buffer, size_t room, fi_addr_t *sources)
{
	return cq_read_through(cq, buffer, room, sources, rdm_poll);
}
