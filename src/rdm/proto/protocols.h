/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The subprotocols of protocol v4. Each file has both ends of one.
 *
 * A handler of a packet returns false, having done nothing, only if there is no memory. Its
 * packet's header is known to be all there; what the header says is not known to be true.
 */
#ifndef RDM_PROTO_PROTOCOLS_H
#define RDM_PROTO_PROTOCOLS_H

#include "rdm/xfer/staging.h"
#include "rdm/peer/table.h"

extern const struct protocol eager_protocol, medium_protocol, long_cts_protocol, long_read_protocol,
	emulated_read_protocol, rdma_protocol, atomic_protocol, bare_protocol, shm_protocol;

/* The start of the header of any packet but a request. Each carries our connection id. */
#define HEADER_OF(packet_type) \
	.type = (packet_type), .version = WIRE_VERSION, .flags = FLAG_CONNECTION

static inline uint32_t connection_of(const struct transfer *transfer)
{
	return transfer->peer->rdm->base.address.qkey;
}

static inline bool wants_receipt(const struct transfer *transfer)
{
	return transfer->flags & FI_DELIVERY_COMPLETE;
}

/* request.c */
void request_begin(const struct peer *peer, enum packet_type type, struct parsed *request);

/* Fills in all that follows from the transfer. @type is the untagged one of a message. */
void request_of(const struct transfer *transfer, enum packet_type type, struct parsed *request);

/*
 * Sends @request with up to @most bytes from where the transfer has got to. False if it must wait.
 */
bool request_send(struct transfer *transfer, struct parsed *request, size_t most, bool streaming);

/* Sends a request that belongs to no transfer. */
bool request_send_alone(struct peer *peer, const struct parsed *request, enum purpose purpose);

/* medium.c. A runting read starts in the same way. */
bool segments_send(struct transfer *transfer, struct parsed *request, uint64_t end);
void segments_expect(struct transfer *transfer, uint64_t size);
void segments_take(struct transfer *transfer, const struct parsed *request);

/* long_cts.c. An emulated read streams its data in the same way. */
bool long_cts_on_credit(struct peer *peer, const struct parsed *packet);
bool long_cts_on_data(struct peer *peer, const struct parsed *packet);
void long_cts_restart(struct transfer *transfer, const struct parsed *request);
bool stream_send(struct transfer *transfer);
bool stream_send_credit(struct transfer *transfer);
uint64_t stream_grant(struct transfer *transfer);
void stream_take(struct transfer *transfer, uint64_t offset, const uint8_t *bytes, size_t size);

/* long_read.c */
bool long_read_on_end(struct peer *peer, const struct parsed *packet);
bool long_read_on_nack(struct peer *peer, const struct parsed *packet);

/* emulated_read.c */
bool emulated_read_on_response(struct peer *peer, const struct parsed *packet);

/* atomic.c */
bool atomic_arrive(struct peer *peer, const struct parsed *request);
bool atomic_on_response(struct peer *peer, const struct parsed *packet);

/* handshake.c */
uint64_t handshake_features(const struct rdm *rdm);
bool handshake_is_known(const struct peer *peer);
uint64_t handshake_features_of(const struct peer *peer);
bool handshake_allows_reads(const struct peer *peer);

/* Which of FI_READ, FI_WRITE and FI_REMOTE_CQ_DATA the two NICs can do by themselves. */
uint64_t handshake_rdma_flags(const struct peer *peer);

void handshake_send(struct peer *peer);
void handshake_ask(struct peer *peer);
bool handshake_arrive(struct peer *peer, const struct parsed *packet);
bool handshake_is_probe(const struct parsed *request);
bool handshake_on_probe(struct peer *peer, const struct parsed *request);
bool handshake_try_greeting(struct peer *peer);
bool handshake_try_probe(struct peer *peer);

/*
 * reply.c. Tells the peer how a transfer has ended, if it is to be told. False if that must wait.
 */
bool reply_send(struct transfer *transfer);
bool reply_send_kind(struct transfer *transfer, enum packet_type type);
void reply_unknown(struct peer *peer, uint32_t its_id);
bool reply_on_receipt(struct peer *peer, const struct parsed *packet);
bool reply_on_error(struct peer *peer, const struct parsed *packet);
void reply_take_error(struct transfer *transfer, const struct parsed *packet);

/* gap.c. Notes that a message has failed undelivered. With @at_once, its peer is within reach. */
void gap_open(struct peer *peer, uint32_t message, bool at_once);
bool gaps_fill(struct peer *peer);

#endif
