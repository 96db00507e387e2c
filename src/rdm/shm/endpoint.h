/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint of the shm provider as the peer of one of ours. It has no receives and no completions
 * of its own: it asks and tells its owner, which serialises every call.
 */
#ifndef SHM_ENDPOINT_H
#define SHM_ENDPOINT_H

#include "compat/peer.h"
#include "mem/vector.h"
#include "rdm/shm/domain.h"

#define SHM_NAME_SIZE 96

/* A message from shm. The owner allocates it, as part of whatever else it needs. */
struct shm_arrival {
	struct shm_endpoint *endpoint;
	struct list in_endpoint;
	bool tagged, sized;
	void *sender; /* as given to shm_insert(), or NULL */
	size_t length;
	uint64_t tag, data;
	bool has_data;

	/* For the owner to fill in. There is always at least one. */
	size_t count;
	struct iovec buffers[VECTOR_LIMIT];
	void *descriptors[VECTOR_LIMIT];

	void *lead[2];
	struct peer_entry entry;
};

/* Errors are positive libfabric numbers. */
struct shm_owner {
	struct shm_arrival *(*allocate)(struct shm_endpoint *endpoint);
	/*
	 * Returns whether it has found buffers. If not, keep() follows, and shm_start() some day.
	 */
	bool (*match)(struct shm_arrival *arrival);
	void (*keep)(struct shm_arrival *arrival);
	/* The sender of one that is kept has been inserted. */
	void (*identified)(struct shm_arrival *arrival);
	void (*landed)(struct shm_arrival *arrival, int error);
	void (*release)(struct shm_arrival *arrival);

	/* An operation of the owner's has ended. Its context must be an even address. */
	void (*done)(void *context, int error);
	void (*written)(struct shm_endpoint *endpoint, void *sender,
			const struct fi_cq_tagged_entry *entry);
};

struct shm_endpoint {
	const struct shm_owner *owner;
	struct fid_ep *fid; /* NULL if there is none */
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *receive_context;
	struct peer_cq peer_cq;
	struct peer_receiver receiver;
	struct list arrivals, startable;
	void *posting_context; /* the context of the operation that is being posted: an error may
				  lack it */
	size_t lead;
	char name[SHM_NAME_SIZE];
	unsigned int peers;
	unsigned int forks;
	struct list in_process;
};

/* With @refuses_rma, shm_reach_of() tells neighbours to use the NIC for RMA and atomics. */
int shm_endpoint_open(struct shm_endpoint *endpoint, struct shm_domain *domain,
		      const struct shm_owner *owner, const char *name, bool refuses_rma);

/* Releases every arrival. A forked child leaves shm itself alone, as that is the parent's. */
void shm_endpoint_close(struct shm_endpoint *endpoint, bool inherited);

void shm_progress(struct shm_endpoint *endpoint);
void shm_start(struct shm_arrival *arrival);

/*
 * Returns the address to use with the endpoint's fid, or FI_ADDR_NOTAVAIL. There is no removing
 * one: shm 2.6 crashes when it gives the place of a peer that has gone to another.
 */
fi_addr_t shm_insert(struct shm_endpoint *endpoint, const char *name, void *sender);

bool shm_exists(const char *name);

/*
 * Whether that is another endpoint of this process. shm would use the memory of such a one without
 * mapping it again, and crash once it was closed.
 */
bool shm_is_in_process(const struct shm_endpoint *endpoint, const char *name);

enum shm_reach {
	SHM_ABSENT,
	SHM_FOR_MESSAGES,
	SHM_FOR_ALL,
};

/*
 * What shm can carry to the endpoint of that name. It would wait for ever for one that is absent.
 */
enum shm_reach shm_reach_of(const struct shm_endpoint *endpoint, const char *name);

#endif
