/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What an endpoint knows of each peer. Three state machines run side by side in a peer, and each
 * has a file that alone changes its state: handshake.c, rnr.c and liveness.c.
 */
#ifndef RDM_PEER_PEER_H
#define RDM_PEER_PEER_H

#include "rdm/io/io.h"

struct shm_path;
struct shm_peer;

/* Each end sends its handshake when it first hears from the other. A probe asks for one. */
enum handshake_state {
	HANDSHAKE_NONE,
	HANDSHAKE_REQUESTED,	      /* we have sent a probe, and have heard nothing */
	HANDSHAKE_SENT,		      /* we have heard from the peer, and have sent ours */
	HANDSHAKE_SENT_AND_REQUESTED, /* we have sent both */
	HANDSHAKE_DONE,		      /* the peer's handshake has arrived */
};

/* Back-off from a receiver that was not ready (RNR). */
enum rnr_state {
	RNR_CLEAR,
	RNR_WAITING,  /* packets gather in the backlog until the delay is over */
	RNR_RETRYING, /* the backlog was sent again, and another RNR doubles the delay */
};

enum liveness {
	PEER_SILENT, /* nothing has got through, either way, since the last liveness check */
	PEER_ACTIVE,
	PEER_GONE,    /* the NIC says that its QP no longer exists */
	PEER_REMOVED, /* from the address vector; the peer is freed once nothing refers to it */
};

/* Work that could not be done at once. Deferred progress tries each kind, in this order. */
enum peer_work {
	WORK_HANDSHAKE = 1 << 0,
	WORK_PROBE = 1 << 1,
	WORK_GAPS = 1 << 2,
	WORK_REORDER = 1 << 3,
	WORK_TRANSFERS = 1 << 4,
};

struct peer {
	struct destination destination;
	struct peers *peers;
	fi_addr_t source;    /* what completions call the peer */
	uint32_t references; /* from transfers, unexpected messages and directed receives */
	uint32_t tx_packets; /* packets to the peer that are queued, posted or in its backlog */

	/* These two sum up the state below, so that a small message need test nothing else. */
	bool takes_short_header; /* the peer wants only the connid, and is not an shm peer */
	bool needs_recovery;	 /* the next sign of life must call peer_recover() */

	/* order.c */
	uint32_t next_tx_id;
	uint16_t undelivered[2]; /* messages in the even and in the odd block of ids */
	uint64_t *gaps;		 /* a bit for each id whose message failed, or NULL */

	/* reorder.c */
	uint32_t next_rx_id;
	uint32_t out_of_order_count;
	struct list out_of_order;

	/* handshake.c */
	enum handshake_state handshake;
	uint32_t device_version;
	uint64_t features;
	uint64_t rdma_flags; /* a copy of peer_rdma_flags(), for the fast path */
	bool wants_zero_copy;
	struct destination zero_copy_qp;

	/* rnr.c */
	enum rnr_state rnr;
	uint64_t rnr_delay, rnr_retry_at;
	struct packet_queue backlog;
	struct list in_backing_off;

	/* liveness.c */
	enum liveness liveness;
	enum status failure; /* why the peer cannot be reached, until something gets through */
	struct list in_watched;

	/* control.c: control packets that wait until the peer is heard from. */
	struct packet_queue parked;

	unsigned int pending_work; /* enum peer_work */
	struct list in_pending;

	/* These belong to the layers above. */
	struct list transfers, blocked_transfers;
	uint64_t runt_bytes;  /* sent ahead of the peer's RDMA reads, and not yet complete */
	struct shm_peer *shm; /* set if the peer is on this node and shm knows it */

	/* table.c */
	struct address address;
	struct ah *ah;
	fi_addr_t av_index; /* FI_ADDR_NOTAVAIL for an implicit peer */
	uint64_t av_serial;
	struct node by_source;
	struct list in_all, in_implicit;
};

/* The calls that this layer makes to those above it. */
struct peer_ops {
	/* Handles a packet whose turn has come. Returns false, having done nothing, without memory.
	 */
	bool (*deliver)(struct peer *peer, const struct parsed_packet *packet);

	void (*abort_transfers)(struct peer *peer, enum status status);
	void (*abort_blocked_transfers)(struct peer *peer, enum status status);
	void (*cancel_receives)(struct peer *peer);
};

/* The calls that this layer makes to the same-node path. */
struct peer_shm_ops {
	/* Whether an address on this node uses shm, so that its peer must be created at once. */
	bool (*wants_peer)(struct shm_path *path, const struct address *address);
	void (*attach)(struct peer *peer);
	void (*detach)(struct peer *peer);

	/* These two are only for a peer that is attached. */
	bool (*reaches)(const struct peer *peer);
	bool (*has_closed)(const struct peer *peer);
};

/* All the peers of one endpoint. */
struct peers {
	struct peer **by_av_index;
	size_t by_av_index_size;
	uint64_t av_changes, av_removals; /* the address vector's counts at the last sync */

	struct peer *last_sender;
	uint32_t last_source;
	struct index by_source;
	struct peer *self;

	struct list all;      /* except those that were removed */
	struct list implicit; /* peers that have sent to us, and are not in the address vector */
	struct list removed, pending, backing_off, watched;
	uint64_t next_liveness_check;
	struct index out_of_order; /* copied packets, by peer and message id */

	struct endpoint *endpoint;
	struct io *io;
	const struct peer_ops *ops;
	const struct peer_shm_ops *shm_ops;
	struct shm_path *shm_path;
};

static inline struct io *peer_io(const struct peer *peer)
{
	return peer->peers->io;
}

static inline struct endpoint *peer_endpoint(const struct peer *peer)
{
	return peer->peers->endpoint;
}

/* Whether nothing will ever reach the peer again. */
static inline bool peer_is_gone(const struct peer *peer)
{
	return peer->liveness >= PEER_GONE;
}

static inline void peer_get(struct peer *peer)
{
	peer->references++;
}

static inline void peer_put(struct peer *peer)
{
	ASSERT(peer->references);
	peer->references--;
}

/* The key of a peer's message, in any index of messages. */
static inline struct key message_key(const struct peer *peer, uint32_t msg_id)
{
	return (struct key){ .a = msg_id, .c = (uintptr_t)peer };
}

/* Leaves @work to deferred progress. */
void peer_defer(struct peer *peer, enum peer_work work);

/* Whether a transfer waits for the peer, or the peer waits for a packet that failed. */
static inline bool peer_needs_watching(const struct peer *peer)
{
	return !list_is_empty(&peer->transfers) ||
	       ((peer->parked.first || peer->gaps) && !peer_is_gone(peer));
}

/* Includes the peer in the liveness checks, for as long as peer_needs_watching() holds. */
void peer_watch(struct peer *peer);

#endif
