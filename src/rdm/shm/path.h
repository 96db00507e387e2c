/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The same-node path, which goes through libfabric's shm provider. shm carries no message ids, so
 * each direction to a peer chooses shm or the NIC at its first operation, and keeps to that. A
 * receiver accepts both.
 *
 * This file finds the shm peers and polls. send.h and receive.h move the data.
 */
#ifndef RDM_SHM_PATH_H
#define RDM_SHM_PATH_H

#include "rdm/shm/endpoint.h"
#include "rdm/xfer/transfer.h"

/* See departure.h. */
enum departure {
	DEPARTURE_NONE,
	DEPARTURE_SEEN,
	DEPARTURE_BARRED, /* a barrier has been posted since */
};

/* Memory for the excess of a message that comes in parts. Its pages are dropped after each poll. */
struct shm_sink {
	struct list link;
	void *start;
	size_t length;
};

/* An address that shm knows. It outlives its peer, as shm may still hold messages from it. */
struct shm_peer {
	struct address address;
	fi_addr_t shm_address;
	struct peer *peer; /* or NULL */
	bool has_chosen;   /* @reach is settled */
	enum shm_reach reach;
	bool was_seen;	    /* its shm endpoint has existed, so that a missing one has closed */
	uint64_t next_look; /* when a send next looks whether it is still there */
	bool is_refusing;   /* shm had no room for the last operation */
	uint32_t in_flight; /* its operations that shm holds */
	enum departure departure;
	bool has_arrivals;
	struct list link;
};

struct shm_path {
	uint32_t countdown; /* polls of the endpoint until shm is next polled */
	bool in_use;	    /* there is an shm peer, or something has arrived through shm */
	bool is_deferred;   /* shm will be opened when there is a peer on this node */
	bool saw_activity;  /* since the last call of shm_path_deadline() */
	uint32_t period;    /* what @countdown was set to at @polled_at, while shm is not in use */
	uint64_t polled_at, quiet_since;
	uint32_t in_flight; /* the operations that shm holds, for all peers */

	struct peer *refused; /* shm is not polled while the pushback refuses this peer */
	struct list sinks;

	/* copy.c */
	bool copies_unexpected;
	void *spare_copy;
	uint32_t copy_count;

	/* departure.c */
	uint32_t polls_to_sweep, departed;
	uint64_t next_sweep;
	bool needs_barrier, awaits_barrier;
	struct shm_peer *self;

	uint32_t warnings; /* those whose senders shm has been taught to name */
	bool has_new_warning;
	struct shm_endpoint shm;
	const struct shm_owner *owner;
	struct list shm_peers;
	struct list abandoned; /* transfers that have been reported, and that shm still holds */
	struct pool arrivals;
	struct peer implicit_peer; /* stands for any sender that is not in the address vector */
	struct transfers *transfers;
	struct peer_shm_ops peer_ops;
};

/* @check is the check() of struct peer_shm_ops. */
void shm_path_init(struct shm_path *path, struct transfers *transfers,
		   const struct shm_owner *owner, bool (*check)(struct peer *peer));

/* Does nothing where shm cannot serve, and the NIC then carries same-node traffic. */
void shm_path_open(struct shm_path *path);
void shm_path_close(struct shm_path *path);

/* Warns each neighbour that could still copy from a buffer of ours. */
void shm_path_begin_closing(struct shm_path *path);

static inline struct shm_path *shm_path_of(const struct peer *peer)
{
	return peer->peers->shm_path;
}

/* Whether shm carries the kind of operation that @flags name to @peer. */
bool shm_carries(struct peer *peer, uint64_t flags);

/*
 * Finds or inserts @address, and binds it to @peer unless that is NULL. Returns NULL if it cannot.
 */
struct shm_peer *shm_peer_add(struct shm_path *path, const struct address *address,
			      struct peer *peer);

/* Counts @bytes that an unexpected message of @peer holds. */
void shm_path_charge(struct shm_path *path, struct peer *peer, size_t bytes);

/* Looks whether an shm peer is still there. */
enum shm_presence shm_peer_presence(struct shm_peer *shm_peer);

/* Inserts the senders of new warnings in shm, so that it can tell their messages from others. */
void shm_name_warners(struct shm_path *path);

/*
 * Whether @length bytes that shm has copied from @sender may be of a buffer that it had given back.
 * @warnings is what the path's count was when shm last had the chance to name the sender.
 */
bool shm_data_is_withdrawn(struct shm_path *path, struct shm_peer *sender, size_t length,
			   uint32_t warnings);
bool shm_write_is_withdrawn(struct shm_path *path, struct shm_peer *sender,
			    const struct fi_cq_tagged_entry *entry);

void shm_path_poll_now(struct shm_path *path);

/* shm cannot wake a thread that sleeps. Returns the time at which that thread must poll. */
uint64_t shm_path_deadline(struct shm_path *path, uint64_t now);

/* Describes a buffer to shm. Returns the number of iovecs, or 0 if shm cannot reach them all. */
size_t shm_describe_buffer(const struct vector *vector, struct iovec *buffers, void **descriptors);

#endif
