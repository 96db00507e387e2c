/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A transfer is one end of anything that takes more than a single packet and a memcpy().
 *
 * It ends when its protocol needs nothing more and nothing of it is with the NIC or a GPU: a reply
 * can beat the completion of the send that caused it, and a copy may finish at any time. Whoever
 * changes a transfer calls transfer_run() last, after which it may be gone.
 */
#ifndef RDM_TRANSFER_H
#define RDM_TRANSFER_H

#include "fabric/transfer_ops.h"
#include "rdm/io/txq.h"

#define UNSUPPORTED_FLAGS (FI_FENCE | FI_TRIGGER | FI_COMMIT_COMPLETE)
#define SLOW_PATH_FLAGS (FI_DELIVERY_COMPLETE | UNSUPPORTED_FLAGS)

/* The most packets in flight with which a transfer may make another, so that no peer takes all. */
#define PACKETS_PER_PEER 128

enum role {
	ROLE_INITIATOR,
	ROLE_RECEIVER,
	ROLE_TARGET,
};

/* What has yet to happen. A packet that answers none of these is dropped. */
enum need {
	NEEDS_TURN = 1 << 0, /* its protocol has packets to make */
	NEEDS_HANDSHAKE = 1 << 1,
	NEEDS_SEGMENTS = 1 << 2,
	NEEDS_CREDIT = 1 << 3,
	NEEDS_STREAM = 1 << 4,
	NEEDS_RESPONSE = 1 << 5,
	NEEDS_END_OF_READ = 1 << 6,
	NEEDS_RESTART = 1 << 7,
	NEEDS_RECEIPT = 1 << 8,
};

/* What the peer is told at the end, if all went well. */
enum reply {
	REPLY_NONE,
	REPLY_RECEIPT,
	REPLY_END_OF_READ,
};

struct protocol {
	const char *name;

	/* At the initiator: sets the needs. */
	void (*start)(struct transfer *transfer);

	/* At the other end, for the first request and for later ones. */
	void (*accept)(struct transfer *transfer, const struct parsed *request);
	void (*resume)(struct transfer *transfer, const struct parsed *request);

	/* Makes the packets that are due. Returns false if it ran out of something first. */
	bool (*advance)(struct transfer *transfer);
};

struct transfer {
	uint32_t id; /* its index, and above that a count of its uses */
	struct transfer *next_spare;

	/* From here to the buffer it starts as zeros. */
	struct peer *peer;
	const struct protocol *protocol;
	const struct protocol *(*choose)(
		struct transfer *transfer); /* once the peer has answered */
	enum role role;
	unsigned int needs;
	unsigned int busy; /* packets and copies */
	int status;
	enum reply reply;

	bool ordered, delivered; /* it has a message id; a request of it has reached the peer */
	bool requested;		 /* its first packet is made */
	bool restarted;		 /* after the receiver could not read */
	bool aborted, peer_gave_up;
	bool knows_peer_id;
	bool by_shm;
	uint32_t message, peer_id;

	void *context;
	uint64_t flags, tag, data, length;
	struct receive *receive;

	uint64_t issued, limit; /* bytes that have been sent or asked for, and may be */
	uint64_t arrived, expected;
	uint64_t runt;
	uint32_t granted; /* its share of the endpoint's budget, in packets */
	uint32_t datatype, operation;

	struct packet *stages[2], *window;
	struct held *private_copy;
	uint8_t *stage; /* all of the data, for shm */
	uint32_t remote_count;

	struct vector buffer;
	struct fi_rma_iov remote[VECTOR_LIMIT];
	struct list in_peer, in_blocked;
	struct node by_message;
};

/* Makes sure that the next transfer can be had. */
bool transfer_reserve(struct rdm *rdm);

/* For a request that has arrived. One must have been reserved. */
struct transfer *transfer_accept(struct peer *peer, enum role role, const struct parsed *request);

/* Makes its buffer the ranges that a request names. If they are not allowed, it is aborted. */
bool transfer_resolve_targets(struct transfer *transfer, const struct parsed *request,
			      uint64_t access);

/* Finds a transfer with @peer by the id that was sent to it, if it has one of @needs. */
struct transfer *transfer_find(const struct peer *peer, uint32_t id, unsigned int needs);

void transfer_run(struct transfer *transfer);

/* Notes the first error. The protocol goes on, so that the peer's end can finish. */
static inline void transfer_note_error(struct transfer *transfer, int status)
{
	if (!transfer->status)
		transfer->status = status;
}

static inline void transfer_abort(struct transfer *transfer, int status)
{
	transfer_note_error(transfer, status);
	transfer->needs = 0;
	transfer->aborted = true;
}

/* Aborts and runs each transfer that still needs something of @peer. */
void transfers_abort(struct peer *peer, int status);

/* The same for those of the application's that are waiting to send. */
void transfers_abort_blocked(struct peer *peer, int status);

/* Runs those that were waiting for a packet. Returns false if some still are. */
bool transfers_unblock(struct peer *peer);

/* For closing: frees what they hold, without a word to anyone. */
void transfers_free(struct rdm *rdm);

/* Whether a transfer may make another packet for its peer, without crowding out the others. */
bool transfer_may_send(const struct transfer *transfer);

void transfer_post(struct transfer *transfer, struct packet *packet);
void transfer_note_delivered(struct transfer *transfer);
void transfer_packet_done(struct packet *packet, int status);

/* initiate.c: what the application's calls have in common. */
int vector_of_call(const struct rdm *rdm, const struct call *call, struct vector *vector);

/* Checks a call and makes its transfer, which is then either launched or freed. */
int transfer_prepare(struct rdm *rdm, const struct call *call, bool ordered,
		     struct transfer **transfer);
void transfer_launch(struct transfer *transfer,
		     const struct protocol *(*choose)(struct transfer *transfer));

/*
 * Picks its protocol and starts that; or, if @choose returns NULL, waits for the peer's handshake.
 */
void transfer_start(struct transfer *transfer);

/* For the files above. */
struct transfer *transfer_take(struct peer *peer, enum role role);
void transfer_free(struct transfer *transfer);

#endif
