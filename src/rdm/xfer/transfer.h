/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A transfer is one end of any operation that takes more than a single packet and a memcpy(). This
 * file has its state; run.h drives it.
 *
 * A transfer ends when its protocol needs nothing more and none of its packets is with the NIC or a
 * GPU. Both conditions matter, as a reply can beat the completion of the send that caused it.
 */
#ifndef RDM_XFER_TRANSFER_H
#define RDM_XFER_TRANSFER_H

#include "rdm/match/receive.h"
#include "rdm/peer/rnr.h"

/* A transfer makes no packet while it has this many in flight. */
#define PACKETS_PER_TRANSFER 128

struct transfer;

enum role {
	ROLE_INITIATOR, /* of any operation */
	ROLE_RECEIVER,	/* of a message */
	ROLE_TARGET,	/* of an emulated RMA or of an atomic */
};

/* What a transfer waits for. A packet that answers none of its transfer's needs is dropped. */
enum need {
	NEEDS_TO_SEND = 1 << 0, /* its protocol has packets to make */
	NEEDS_HANDSHAKE = 1 << 1,
	NEEDS_FRAGMENTS = 1 << 2, /* more RTMs of the same message */
	NEEDS_CTS = 1 << 3,
	NEEDS_CTSDATA = 1 << 4,
	NEEDS_READRSP = 1 << 5,
	NEEDS_ATOMRSP = 1 << 6,
	NEEDS_EOR = 1 << 7,
	NEEDS_RECEIPT = 1 << 8,
	NEEDS_LONGCTS_RTM = 1 << 9, /* it has sent a READ_NACK */
	NEEDS_ANY_PACKET = (1 << 10) - 1,
	NEEDS_TURN = 1 << 10,	   /* it has no message id yet; see peer/resync.h */
	NEEDS_LEASE_END = 1 << 11, /* it has failed, and its receiver may not know; see guard.h */
	NEEDS_FENCE = 1 << 12,	   /* it has FI_FENCE, or follows one that waits */

	/* With any of these, the peer is to name the transfer by its id. */
	NEEDS_ANSWER = NEEDS_CTS | NEEDS_READRSP | NEEDS_ATOMRSP | NEEDS_EOR | NEEDS_RECEIPT,
};

/* What the peer is sent when a transfer succeeds. */
enum reply {
	REPLY_NONE,
	REPLY_RECEIPT,
	REPLY_EOR,
};

/* A subprotocol. Only @advance is required, and @start of one that can be selected. */
struct protocol {
	const char *name; /* for the log */
	enum inspect_protocol shown_as;

	/* At the initiator: sets the transfer's needs. */
	void (*start)(struct transfer *transfer);

	/* At the other end: takes the first request, and any later request of the same message. */
	void (*accept)(struct transfer *transfer, const struct parsed_packet *request);
	void (*resume)(struct transfer *transfer, const struct parsed_packet *request);

	/* Makes the packets that are due. Returns false if it must be called again later. */
	bool (*advance)(struct transfer *transfer);

	/* Gives back what the protocol's state holds. That state may still be all zeros. */
	void (*release)(struct transfer *transfer);

	bool bypasses_nic;
};

/* Picks an initiator's protocol. Returns NULL if that depends on a handshake yet to arrive. */
typedef const struct protocol *protocol_selector(struct transfer *transfer);

/* The bounce buffers of a transfer whose GPU memory the NIC does not reach. */
struct staging {
	struct packet *outgoing[2]; /* one is filled from the GPU while the other is sent */
	struct packet *incoming;    /* gathers several packets for one copy to the GPU */
};

/* See guard.h. */
struct guard {
	struct packet *word; /* at the sender */
	bool is_unconfirmed; /* at the receiver: the data that it reads is not yet vouched for */
	bool is_read_last;   /* the latest read of the guard began after all the data had come */
	uint64_t time;	     /* when the lease ends, or when the receiver first read the guard */
};

struct transfer {
	struct transfers *transfers;

	/* From here to @buffer, a new transfer is all zeros. */
	struct peer *peer;
	enum role role;

	/* The operation. */
	void *context;
	uint64_t flags, tag, data, length;
	uint32_t datatype, atomic_op;
	uint32_t remote_count;
	struct receive *receive;
	struct packet_copy *private_copy; /* an inject's data, or an atomic's operands or result */

	/* How far the transfer has got. */
	unsigned int needs;	/* enum need */
	unsigned int in_flight; /* its packets, GPU copies and shm operations */
	uint64_t issued;	/* bytes that have been sent, or asked for by RDMA */
	enum status status;
	bool is_started;       /* its first packet has been made */
	bool is_delivered;     /* one of its sends has reached the peer */
	bool may_have_arrived; /* one of its sends has timed out */
	bool is_counted;       /* it is among its peer's undelivered operations */
	bool is_fenced;	       /* it is among its peer's fenced operations too */
	bool follows_write;    /* it waits for the handshake, as or behind a write */
	bool is_aborted, peer_has_aborted;

	/* What the two ends call it. */
	bool has_msg_id, has_id, has_peer_id;
	uint32_t msg_id, id, peer_id;
	enum reply reply;

	bool shm_carries_kind;	   /* shm carries this kind of operation to the peer */
	protocol_selector *select; /* for the NIC */
	const struct protocol *protocol;
	uint64_t protocol_state[4];
	struct staging staging;
	struct guard guard;
	struct inspect_slot slot; /* see show.h */

	struct vector buffer;
	struct fi_rma_iov remote[VECTOR_LIMIT];
	struct wire_guard peer_guard;
	struct list in_peer, in_blocked, in_leased;
	struct node by_id, by_msg_id;
};

/* Evaluates to a pointer to the transfer's protocol state, as the protocol's own @type. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define PROTOCOL_STATE(transfer, type)                                                     \
	({                                                                                 \
		_Static_assert(sizeof(type) <= sizeof((transfer)->protocol_state), #type); \
		(type *)(transfer)->protocol_state;                                        \
	})
// NOLINTEND(bugprone-macro-parentheses)

/* All the transfers of one endpoint, and what they share. */
struct transfers {
	struct pool pool;
	struct index by_id;	/* transfers and tombstones, by peer and id; see ids.h */
	struct index by_msg_id; /* the receivers' transfers, by peer and message id */
	struct list leased;	/* the transfers that have NEEDS_LEASE_END, by the time of that */
	uint64_t last_guard_value;
	struct copier copier;
	uint32_t cts_credits; /* packets that peers have been cleared to send, and have yet to */
	bool may_meet_zero_copy_peers, logs_protocols;

	struct endpoint *endpoint;
	struct io *io;
	struct peers *peers;
	struct receives *receives;
	const struct packet_owner *packet_owner, *guard_owner;
};

static inline struct endpoint *transfer_endpoint(const struct transfer *transfer)
{
	return transfer->transfers->endpoint;
}

static inline struct io *transfer_io(const struct transfer *transfer)
{
	return transfer->transfers->io;
}

static inline bool transfer_bypasses_nic(const struct transfer *transfer)
{
	return transfer->protocol && transfer->protocol->bypasses_nic;
}

static inline bool transfer_wants_receipt(const struct transfer *transfer)
{
	return transfer->flags & FI_DELIVERY_COMPLETE;
}

/* Makes sure that the next transfer_create() or transfer_accept() cannot fail. */
bool transfers_reserve(struct transfers *transfers);

struct transfer *transfer_create(struct transfers *transfers, struct peer *peer, enum role role);

/* Whether the sender of @request keeps a transfer that waits for some packet of ours. */
bool request_awaits_answer(const struct parsed_packet *request);

/* Creates the transfer for a request that has arrived. */
struct transfer *transfer_accept(struct transfers *transfers, struct peer *peer, enum role role,
				 const struct parsed_packet *request);

/* Makes the transfer's buffer the ranges that @request targets, or aborts if a key forbids that. */
bool transfer_resolve_targets(struct transfer *transfer, const struct parsed_packet *request,
			      uint64_t access);

/* Releases the state of the transfer's protocol, and gives it @protocol with a state of zeros. */
void transfer_set_protocol(struct transfer *transfer, const struct protocol *protocol);

/* Notes the transfer's first error. Its protocol goes on, so that the peer's end can finish. */
static inline void transfer_note_error(struct transfer *transfer, enum status status)
{
	if (!transfer->status)
		transfer->status = status;
}

/*
 * Notes the error, and stops the protocol. The transfer ends when nothing of it is in flight, and
 * its peer can no longer mistake the buffer's next contents for its data.
 */
void transfer_abort(struct transfer *transfer, enum status status);

/* Aborts a transfer whose peer is known to do nothing more for it, and to want no reply. */
void transfer_abandon(struct transfer *transfer, enum status status);

/* Whether the transfer may make another packet. */
static inline bool transfer_may_send(const struct transfer *transfer)
{
	return transfer->in_flight < PACKETS_PER_TRANSFER && peer_may_send(transfer->peer);
}

static inline struct packet *transfer_get_packet(const struct transfer *transfer, size_t size)
{
	return peer_get_packet(transfer->peer, packet_size_for(size), FOR_DATA);
}

/* Queues a packet of the transfer for @to, which is its peer unless the NIC is to copy locally. */
void transfer_queue_packet_to(struct transfer *transfer, struct peer *to, struct packet *packet);

static inline void transfer_queue_packet(struct transfer *transfer, struct packet *packet)
{
	transfer_queue_packet_to(transfer, transfer->peer, packet);
}

void transfer_note_delivered(struct transfer *transfer);

/* Takes an initiator out of its peer's undelivered operations, if it is still among them. */
void transfer_uncount(struct transfer *transfer);

#endif
