/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint of the efa fabric, and what it knows of each peer. Its lock guards all of both. */
#ifndef RDM_ENDPOINT_H
#define RDM_ENDPOINT_H

#include "base/pool.h"
#include "fabric/endpoint.h"
#include "rdm/match/match.h"
#include "rdm/io/packet.h"
#include "rdm/shm/endpoint.h"

/*
 * Message ids are counted in blocks, and at most two blocks may have any that are undelivered. That
 * keeps within the 16,384 that a stock peer can put back in order.
 */
#define ID_BLOCK 4096U
#define ID_WINDOW (2 * ID_BLOCK)

/* What an endpoint owes a peer, in the order in which progress.c sees to them. */
enum duty {
	DUTY_HANDSHAKE = 1 << 0,
	DUTY_PROBE = 1 << 1,
	DUTY_GAPS = 1 << 2,
	DUTY_EARLY = 1 << 3,
	DUTY_TRANSFERS = 1 << 4,
};

struct peer {
	struct rdm *rdm;
	struct destination destination;
	uint32_t next_sent, next_expected; /* message ids */
	uint16_t undelivered[2];	   /* in even and in odd blocks */
	uint32_t packets;		   /* of ours that are on their way to it */
	uint32_t users;			   /* transfers, messages and receives that point here */
	uint32_t early;			   /* packets that wait for earlier ones */
	fi_addr_t source;		   /* for completions */

	bool plain; /* its packets need only the usual header, and shm has none */
	bool greeted, has_answered, asked; /* we sent a handshake; it did; we tried to draw one */
	bool heard;			   /* since the last watch */
	bool troubled; /* something is to be undone when a packet next gets through */
	bool backing_off, gone, retired;
	bool is_bare; /* it wants no header, and its messages go to @bare */

	int failure; /* why the last packet to it failed, if the application hears of such */
	uint64_t features;
	uint64_t
		rdma_flags; /* FI_READ, FI_WRITE and FI_REMOTE_CQ_DATA, if the NICs do them alone */
	uint32_t part;
	struct destination bare;
	uint64_t runt_bytes; /* sent ahead of its reads, and not yet complete */

	struct packets backlog, parked;
	uint64_t backoff, resume_at;
	uint64_t *gaps; /* a bit for each id in the window whose message failed */
	unsigned int duties;
	struct list early_packets, transfers, blocked;
	struct list in_all, in_strangers, in_owed, in_backing_off, in_watched;

	struct address address;
	struct ah *ah;
	struct neighbour *neighbour; /* if it is on this node, and shm knows it */
	fi_addr_t index;	     /* in the address vector, or FI_ADDR_NOTAVAIL */
	uint64_t serial;	     /* of that entry */
	struct node by_source;
};

struct peers {
	struct peer **by_index;
	size_t index_room;
	uint64_t av_changes, av_removals;

	struct index by_source;
	struct peer *last; /* the sender of the last packet */
	uint32_t last_source;

	struct list all, strangers, retired;
	struct peer *self;
};

/* A receive buffer. Its place in the inbox's array is its request id. */
struct slot {
	struct recv_descriptor descriptor;

	/* While its packet is stalled. */
	uint32_t size, source;
	struct slot *next;
};

struct inbox {
	struct slabs slabs;
	struct slot *slots;
	struct slot *stalled; /* their packets could not be handled for want of memory */
	uint32_t streak;      /* arrivals since a poll last found no more */
	uint32_t grow_at;     /* the streak that shows there to be too few buffers */
	uint32_t granted;     /* packets that senders have been cleared to send */
};

struct local {
	uint32_t countdown; /* passes of progress until shm is next asked */
	bool in_use;	    /* there is a neighbour, or a stranger has been heard */
	bool is_put_off;    /* shm is not opened until there is a neighbour */
	bool stirred;	    /* since the last sleep */
	uint64_t quiet_since;
	struct shm_endpoint shm;
	struct list neighbours;

	struct pool arrivals;
	struct peer stranger; /* stands for any sender that is not in the address vector */
};

#define HELD_SIZES 3

struct rdm {
	struct endpoint base;
	struct peers peers;
	/*
	 * The application's that have yet to reach their peer. One that waits there for a receive
	 * does not count, or it could keep out the very message that the receiver is waiting for.
	 */
	size_t operations;
	size_t fast_limit;   /* messages up to this size may take the short way */
	size_t inline_below; /* the same for those that fit a WQE; 0 if the NIC has less room in one
			      */
	size_t largest_read, largest_write; /* that are one work request */
	uint32_t mtu;

	struct packet_pool pools[PACKET_SIZES];
	struct packets outbox;
	struct packet **posted; /* by request id */
	uint16_t *free_ids;
	uint32_t send_room; /* in the device's queue: so many ids are free */
	uint32_t packets;   /* on their way, but for those that count as operations */
	struct inbox inbox;

	struct matcher matchers[2]; /* untagged and tagged */
	struct list claimed;
	struct pool receives, unexpected, held[HELD_SIZES];
	struct index early, waiting, assembling; /* each by peer and message id */

	struct table transfers;
	struct transfer *spare_transfers;
	struct copier copier;
	struct local local;

	/* Whether any of these lists, the retired peers or the stalled packets may have some. */
	unsigned int has_chores;
	struct list owed, backing_off, watched; /* peers */
	uint64_t next_watch;
	size_t info_max_msg_size;
	bool may_meet_bare_peers, logs_choices;
};

static inline struct rdm *rdm_of(const struct endpoint *endpoint)
{
	return container_of(endpoint, struct rdm, base);
}

static inline struct pd *rdm_pd(const struct rdm *rdm)
{
	return &rdm->base.domain->pd;
}

static inline void rdm_note_chore(struct rdm *rdm)
{
	rdm->has_chores = true;
	endpoint_wake(&rdm->base);
}

/* progress.c */
bool rdm_progress(struct endpoint *endpoint);
ssize_t rdm_read(struct cq *cq, void *buffer, size_t room, fi_addr_t *sources);
uint64_t rdm_deadline(struct endpoint *endpoint);
bool rdm_is_idle(struct endpoint *endpoint);

/* For a call that cannot go on. Makes some progress, since the caller is about to ask again. */
ssize_t rdm_try_again(struct rdm *rdm);

/* send.c, rma.c, atomic.c */
extern struct fi_ops_msg rdm_message_ops;
extern struct fi_ops_tagged rdm_tagged_ops;
extern struct fi_ops_rma rdm_rma_ops;
extern struct fi_ops_atomic rdm_atomic_ops;

#endif
