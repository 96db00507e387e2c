/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint of libfabric's shm provider, opened as the peer (fi_peer(3)) of one of our endpoints,
 * its owner. It has no receive queue or CQ of its own, and calls the owner for both. The owner
 * serialises every call.
 */
#ifndef RDM_SHM_ENDPOINT_H
#define RDM_SHM_ENDPOINT_H

#include "compat/peer.h"
#include "fabric/address.h"
#include "mem/accelerator.h"
#include "mem/vector.h"
#include "rdm/shm/domain.h"
#include "rdm/shm/files.h"

/* shm copies a larger message straight from its sender's memory, whenever it is received. */
#define SHM_MAX_BUFFERED 4096

/* A message from shm. The owner allocates it, usually inside a larger struct. */
struct shm_arrival {
	struct shm_endpoint *endpoint;
	struct list in_endpoint;
	uint8_t references; /* shm's, and that of shm_start() while it runs */
	bool tagged;
	bool starts_late; /* it is queued first, as its length or its sender is not known yet */
	bool is_matched;
	bool is_too_long; /* set by match(): it is queued, and starting() gives it buffers */
	void *sender;	  /* as given to shm_insert(), or NULL */
	size_t length;
	uint64_t tag, data;
	bool has_data;

	/* The owner fills in the receive buffers, of which there is always at least one. */
	size_t count;
	struct iovec buffers[VECTOR_LIMIT];
	void *descriptors[VECTOR_LIMIT];

	void *lead[2]; /* room for peer_entry_lead() */
	struct peer_entry entry;
};

/* The callbacks of the owner. Their errors are positive libfabric error numbers. */
struct shm_owner {
	size_t arrival_size; /* of the owner's own struct around a struct shm_arrival */
	struct shm_arrival *(*allocate)(struct shm_endpoint *endpoint);
	/*
	 * match() returns whether it has filled in the buffers. If it has not, keep() is called
	 * next, and the owner calls shm_start() once it has buffers.
	 */
	bool (*match)(struct shm_arrival *arrival);
	void (*keep)(struct shm_arrival *arrival);
	/* Comes before a queued message is copied. It may call shm_insert(). */
	void (*starting)(struct shm_arrival *arrival);
	/* Reports that the sender of a kept message has been inserted. */
	void (*identified)(struct shm_arrival *arrival);
	/* Reports that a message is in its buffers, or has failed. */
	void (*landed)(struct shm_arrival *arrival, int error);
	void (*release)(struct shm_arrival *arrival);

	/* Reports the end of an operation that the owner posted. Its context must be even. */
	void (*done)(void *context, int error);
	/* Reports a remote write or atomic with CQ data. */
	void (*written)(struct shm_endpoint *endpoint, void *sender,
			const struct fi_cq_tagged_entry *entry);
};

struct shm_endpoint {
	const struct shm_owner *owner;
	const struct accelerator *runtime; /* the domain's */
	struct fid_ep *fid;		   /* NULL while shm is not open */
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *receive_context;
	struct peer_cq peer_cq;
	struct peer_receiver receiver;
	struct list arrivals, startable;
	/* The context of the operation being posted, which shm may omit from an error. */
	void *posting_context;
	bool must_yield; /* shm_progress() is to return after the message that is landing */
	bool is_barrier_posted;
	size_t lead;
	char name[SHM_NAME_SIZE];
	struct shm_files *files;
	int file;	 /* the endpoint's shared memory, which it keeps locked; or -1 */
	off_t file_size; /* before any warning */
	unsigned int peers;
	unsigned int forks;
	struct list in_process;
};

/* With @refuses_rma, shm_reach_of() tells other endpoints to use the NIC for RMA and atomics. */
int shm_endpoint_open(struct shm_endpoint *endpoint, struct shm_domain *domain,
		      const struct shm_owner *owner, const char *name, bool refuses_rma);

/* Closes the endpoint and releases every arrival. */
void shm_endpoint_close(struct shm_endpoint *endpoint);

void shm_progress(struct shm_endpoint *endpoint);
void shm_start(struct shm_arrival *arrival);

/*
 * Returns the peer's address in shm, or FI_ADDR_NOTAVAIL. A peer that was removed still counts
 * against shm's room, because shm crashes when it gives that peer's slot to another.
 */
fi_addr_t shm_insert(struct shm_endpoint *endpoint, const char *name, void *sender);

/* Unmaps a peer. @self is the sender that the endpoint's own name was inserted with. */
void shm_remove(struct shm_endpoint *endpoint, fi_addr_t address, void *self);

/*
 * Sets @is_barrier_posted until shm has handled all that is now in its queue. Returns shm's error.
 */
ssize_t shm_post_barrier(struct shm_endpoint *endpoint, fi_addr_t self);

/* Calls identified() for each kept message of @sender. */
void shm_identify_again(struct shm_endpoint *endpoint, const void *sender);

/* Whether the shm endpoint of that name has its shared memory. */
bool shm_exists(const char *name);

/* Says that @sender is closing with an operation unfinished. */
struct shm_warning {
	struct address sender;
	uint64_t flags, data; /* of the operation */
};

void shm_warn(const char *name, const struct shm_warning *warning);

/* Reads the endpoint's warning number @index, and returns whether there is one. */
bool shm_read_warning(const struct shm_endpoint *endpoint, uint32_t index,
		      struct shm_warning *warning);

/*
 * Whether @name is another endpoint of this process. shm would use that endpoint's memory without
 * mapping it again, and crash once the endpoint was closed.
 */
bool shm_is_in_process(const struct shm_endpoint *endpoint, const char *name);

enum shm_reach {
	SHM_ABSENT,
	SHM_FOR_MESSAGES,
	SHM_FOR_ALL,
};

/*
 * Returns which operations shm can carry to the endpoint @name. shm itself would wait for ever for
 * an endpoint that is absent.
 */
enum shm_reach shm_reach_of(const struct shm_endpoint *endpoint, const char *name);

#endif
