/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What an endpoint knows of each peer. Four state machines run side by side in a peer, and each has
 * a file that alone changes its state: handshake.c, rnr.c, liveness.c and resync.c.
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
	RNR_RETRYING, /* the backlog leaves as fast as packets get through */
};

enum liveness {
	PEER_SILENT, /* nothing has got through, either way, since the last liveness check */
	PEER_ACTIVE,
	PEER_GONE,    /* the NIC says that its QP no longer exists */
	PEER_DRAINED, /* it is gone, and every packet that came from it has been handled */
};

/* Whether a stock peer expects the message id that we would use next. */
enum resync_state {
	RESYNC_IN_STEP,
	RESYNC_IN_DOUBT, /* nobody needs to know yet */
	RESYNC_ASKING,
	RESYNC_RESUMING, /* the operations that waited are taking their ids */
	RESYNC_OUT_OF_STEP,
};

enum fence_state {
	FENCE_NONE,
	FENCE_POSTED,
	FENCE_ARRIVED,
};

struct resync {
	enum resync_state state;
	enum fence_state fence;
	bool may_have_forgotten, may_lack_message, has_forgotten_messages;
	bool has_lasting_gap; /* see GAP_STAYS */
	bool awaits_answer;
	uint8_t answers;
	uint32_t query;	      /* the serial number of the latest query */
	uint32_t fence_id;    /* the message id of the latest fence */
	uint32_t last_doubt;  /* the newest message id that may not have arrived */
	uint32_t harmless_id; /* if the peer forgets us at this next_tx_id, it forgets no message */
};

#define MAX_GAPS 8192U

/* Two sets of message ids, each a bit for every id that may be undelivered. See order.c. */
struct gaps {
	uint64_t certain[MAX_GAPS / 64], doubtful[MAX_GAPS / 64];
	uint32_t count;
};

/* Work that could not be done at once. Deferred progress tries each kind, in this order. */
enum peer_work {
	WORK_HANDSHAKE = 1 << 0,
	WORK_PROBE = 1 << 1,
	WORK_DRAIN = 1 << 2,
	WORK_RESYNC = 1 << 3,
	WORK_GAPS = 1 << 4,
	WORK_REORDER = 1 << 5,
	WORK_TURNS = 1 << 6,
	WORK_TRANSFERS = 1 << 7,
	WORK_PAUSE = 1 << 8,
	WORK_FENCED = 1 << 9,
};

enum holding {
	HELD_UNEXPECTED,
	HELD_OUT_OF_ORDER,
	HOLDINGS
};

/* See pushback.h. */
struct peer_pushback {
	size_t held[HOLDINGS];		   /* bytes of ours that the peer's messages take */
	uint32_t sent_serial, seen_serial; /* of the latest PAUSE, each way */
	bool has_paused_us;
	struct list in_paused;
};

struct pushback {
	size_t held, limit; /* bytes, for all peers */
	uint32_t holders;   /* the peers that hold any */
	bool is_active;	    /* from the limit until a quarter of it is free again */
	bool has_progressed;
	bool awaits_data; /* a CTS has asked for packets, which need receive buffers */
	uint64_t stuck_since;
	struct list paused;
};

struct peer {
	struct destination destination;
	struct peers *peers;
	fi_addr_t source;    /* what completions call the peer */
	uint32_t references; /* from transfers, unexpected messages and directed receives */
	uint32_t tx_packets; /* packets to the peer that are queued, posted or in its backlog */

	/*
	 * Operations that were accepted and have not yet reached the peer. One that waits there for
	 * a receive is not counted, or it could keep out the message that is awaited.
	 */
	size_t undelivered_operations;

	/* These sum up the state below, so that a small operation need test nothing else. */
	bool takes_short_header; /* see peer_update_fast_path() */
	bool bars_plain_rdma;	 /* the same for an RMA that is one work request */
	bool needs_recovery;	 /* the next sign of life must call peer_recover() */

	/* order.c */
	uint32_t next_tx_id;
	uint16_t undelivered[2]; /* messages in the even and in the odd block of ids */
	struct gaps *gaps;	 /* the ids whose messages failed, or NULL */

	/* reorder.c */
	uint32_t next_rx_id;
	uint32_t out_of_order_count;
	uint32_t rx_epoch;	    /* the times that a stock peer has started its ids again */
	bool has_dropped_fragments; /* a receive failed, and more of its message may come */
	bool has_withdrawn_message; /* a PEER_ERROR has used up the id of one */
	struct list out_of_order;

	/* handshake.c */
	enum handshake_state handshake;
	uint32_t device_version;
	uint64_t features;
	uint64_t rdma_flags; /* a copy of peer_rdma_flags(), for the fast path */
	bool wants_zero_copy;
	bool knows_p2p_word, lacks_p2p;
	struct destination zero_copy_qp;

	/* rnr.c */
	enum rnr_state rnr;
	uint64_t rnr_delay, rnr_retry_at;
	struct packet_queue backlog;
	uint32_t backlog_count;
	struct list in_backing_off;

	/* liveness.c */
	enum liveness liveness;
	enum status failure; /* why the peer cannot be reached, until something gets through */
	uint8_t checks_without_ah;
	struct list in_watched;

	struct resync resync;
	struct peer_pushback pushback;

	/* control.c */
	struct packet_queue parked; /* control packets that wait until the peer is heard from */
	uint32_t optional_packets;  /* those of @tx_packets that a close need not wait for */

	unsigned int pending_work; /* enum peer_work */
	struct list in_pending;

	/* These belong to the layers above. */
	struct list transfers, blocked_transfers, tombstones;
	uint32_t next_transfer_id;
	uint32_t fenced_operations; /* undelivered operations that FI_FENCE holds back */
	bool has_told_of_kept_sends;
	bool has_lost_message; /* since it was last heard from */
	uint64_t runt_bytes;   /* sent ahead of the peer's RDMA reads, and not yet complete */
	uint32_t shm_landings; /* its large messages that shm has begun to copy to their receives */
	struct shm_peer *shm;  /* set if the peer is on this node and shm knows it */

	/* ah.c. A peer in the address vector always has an AH. */
	struct ah *ah;
	struct node by_source;
	struct list in_evictable;

	/* table.c */
	struct address address;
	fi_addr_t av_index; /* FI_ADDR_NOTAVAIL for an implicit peer */
	uint64_t av_serial;
	struct node by_qp, by_connid;
	struct list in_all, in_implicit, in_retiring;

	struct inspect_slot slot; /* show.c */
};

/* The calls that this layer makes to those above it. */
struct peer_ops {
	/*
	 * Handles a packet whose turn has come. Returns false, having done nothing, without memory.
	 */
	bool (*deliver)(struct peer *peer, const struct parsed_packet *packet);

	void (*abort_transfers)(struct peer *peer, enum status status);
	void (*abort_blocked_transfers)(struct peer *peer, enum status status);
	void (*cancel_receives)(struct peer *peer);
	void (*free_tombstones)(struct peer *peer);

	/*
	 * Ends the messages and atomics of ours that the peer will never look at, from @first_id
	 * on.
	 */
	void (*end_sends)(struct peer *peer, uint32_t first_id, enum status status);
};

/* The calls that this layer makes to the same-node path. */
struct peer_shm_ops {
	/* Whether an address on this node uses shm, so that its peer must be created at once. */
	bool (*wants_peer)(struct shm_path *path, const struct address *address);
	void (*attach)(struct peer *peer);
	void (*detach)(struct peer *peer);

	/*
	 * Looks whether an attached peer is still there. Returns whether to probe its NIC as well.
	 */
	bool (*check)(struct peer *peer);
};

/* All the peers of one endpoint. */
struct peers {
	struct peer **by_av_index;
	size_t by_av_index_size;
	uint64_t av_changes; /* the address vector's count at the last sync */

	struct peer *last_sender;
	uint32_t last_source;
	struct index by_source; /* the peers that have an AH, by its number and their QP's */
	struct index by_qp; /* by GID and QP number, which a restarted peer shares with its past */
	struct index by_connid; /* by QP number and connid, for packets that name no AH */
	struct peer *self;

	struct list all;
	struct list implicit;  /* peers that are not in the address vector, or are so no longer */
	struct list evictable; /* implicit peers that have an AH, by the time that they got it */
	struct list retiring;  /* implicit peers that give up their AH as soon as they are idle */
	struct list pending, backing_off, watched;
	uint64_t next_liveness_check;
	uint64_t next_rnr_retry; /* no peer that is backing off is due before this */
	size_t implicit_count;
	struct index out_of_order; /* copied packets, by peer and message id */
	struct pushback pushback;

	struct endpoint *endpoint;
	struct io *io;
	const struct peer_ops *ops;
	const struct peer_shm_ops *shm_ops;
	struct shm_path *shm_path;

	struct gaps *spare_gaps; /* a message often fails because memory is short */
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

static inline bool peer_is_implicit(const struct peer *peer)
{
	return peer->av_index == FI_ADDR_NOTAVAIL;
}

/* A peer is neither efakit nor stock until its handshake has arrived. */
static inline bool peer_is_efakit(const struct peer *peer)
{
	return peer->features & FEATURE_EFAKIT;
}

static inline bool peer_is_stock(const struct peer *peer)
{
	return peer->handshake == HANDSHAKE_DONE && !peer_is_efakit(peer);
}

/* efakit 0.1.0 has the same feature bit for its own form of the packet, but has no P2P word. */
static inline bool peer_takes_stock_errors(const struct peer *peer)
{
	return peer_is_stock(peer) && peer->features & FEATURE_PEER_ERROR && peer->knows_p2p_word;
}

/* Whether nothing of ours is on its way to the peer, or waits for it. */
static inline bool peer_is_idle(const struct peer *peer)
{
	return !peer->tx_packets && !peer->pending_work && list_is_empty(&peer->transfers);
}

/* Must be called when the handshake, the resync state, a PAUSE, FI_FENCE or @shm has changed it. */
void peer_update_fast_path(struct peer *peer);

/* Has an implicit peer give up its AH once it is idle, and be freed if it can be forgotten. */
void peer_retire(struct peer *peer);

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
	return (struct key){ .a = msg_id, .b = peer->rx_epoch, .c = (uintptr_t)peer };
}

/* Leaves @work to deferred progress. */
void peer_defer(struct peer *peer, enum peer_work work);

/*
 * Whether something here waits for the peer, or the peer waits for a packet that failed. An
 * implicit peer that cannot be reached is not sought for its own sake, as its instance may be gone
 * for good.
 */
static inline bool peer_needs_watching(const struct peer *peer)
{
	const bool is_owed =
		peer->parked.first || peer->gaps || peer->resync.state == RESYNC_ASKING;

	return !list_is_empty(&peer->transfers) || peer->out_of_order_count || peer->shm_landings ||
	       (peer->backlog_count && !peer->ah) ||
	       (peer->pushback.has_paused_us && !peer_is_gone(peer) && !peer_is_implicit(peer)) ||
	       (is_owed && !peer_is_gone(peer) && !(peer_is_implicit(peer) && peer->failure));
}

/* Includes the peer in the liveness checks, for as long as peer_needs_watching() holds. */
void peer_watch(struct peer *peer);

#endif
