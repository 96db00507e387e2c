/* SPDX-License-Identifier: BSD-2-Clause */
/* Fabrics, domains and the memory regions (MRs) of a domain. */
#ifndef FABRIC_DOMAIN_H
#define FABRIC_DOMAIN_H

#include "base/lock.h"
#include "base/table.h"
#include "fabric/eq.h"
#include "fabric/info.h"
#include "mem/cache.h"
#include "mem/vector.h"

struct domain;
struct gda_ops;
struct mr;
struct shm_domain;

/*
 * The only way from this folder up to src/direct and src/rdm. provider.c fills in one table for
 * each info type. Every hook but open_endpoint() may be NULL.
 */
struct fabric_hooks {
	int (*open_endpoint)(struct domain *domain, const struct fi_info *info,
			     enum info_type info_type, struct fid_ep **fid);
	int (*query_atomic)(const struct nic *nic, enum fi_datatype datatype, enum fi_op op,
			    struct fi_atomic_attr *attr, uint64_t flags);

	/* These run as the last step of opening a domain, and as the first of closing it. */
	int (*open_domain)(struct domain *domain, const struct fi_info *info);
	void (*close_domain)(struct domain *domain);

	/* These run once an MR has its key, and once the key has been withdrawn. */
	void (*open_mr)(struct mr *mr);
	void (*close_mr)(struct mr *mr);

	struct gda_ops *gda_ops;
};

extern struct fabric_hooks fabric_hooks[INFO_TYPES];

struct fabric {
	struct fid_fabric fid;
	bool direct;
	unsigned int forks; /* fork_count() when it was opened */
	struct list in_process;
	atomic_uint users;
};

struct domain {
	struct fid_domain fid;
	struct fabric *fabric;
	enum info_type info_type;
	const struct fabric_hooks *hooks;
	bool needs_locks;
	bool manages_resources;
	bool low_latency;
	int mr_mode;
	uint64_t mode;
	_Atomic uint64_t caps; /* of every info that it has been opened with, or given for */
	struct list in_process;
	uint64_t largest_count;	 /* that the application may expect of a counter */
	atomic_bool has_gda_ops; /* the application has asked for FI_EFA_GDA_OPS */
	atomic_uint users;

	struct eq *_Atomic eq;
	struct pd pd;
	struct mr_cache cache;
	struct shm_domain *shm;		    /* owned by the hooks; never NULL on the efa fabric */
	atomic_bool has_unreachable_target; /* it has had an RMA target that the NIC cannot reach */
	uint64_t opaque_key_mark; /* KEY_AVOIDS_SHM if shm carries this domain's RMA, or else 0 */

	/* This lock guards the three fields below. It is taken before an endpoint's lock. */
	pthread_mutex_t lock;
	struct list endpoints;
	struct table mrs;
	struct mr *spare_mrs;

	/* This lock guards the two fields below. It is taken after an endpoint's lock. */
	struct lock key_lock;
	struct index keys;
	uint32_t unreachable_keys;
};

/*
 * An MR is its own descriptor, as in the stock provider, because some programs pass the one in
 * place of the other.
 */
struct mr {
	struct fid_mr fid;
	struct region region;
	struct domain *domain;
	uint64_t access;
	struct node by_key;
	struct mr *next_spare;
};

/* This bit, beside an rkey, tells a neighbour that the NIC reaches the region and shm does not. */
#define KEY_AVOIDS_SHM (1ULL << 63)

/* Whether @key is of a region that no NIC can reach. A real rkey has only 32 bits. */
static inline bool key_is_unreachable(uint64_t key)
{
	return key > UINT32_MAX;
}

static inline uint32_t domain_api(const struct domain *domain)
{
	return domain->fabric->fid.api_version;
}

/*
 * Whether this process is a forked child of the one that opened @domain. Closing the domain or any
 * of its objects then does nothing: another thread may have been changing it at the fork.
 */
static inline bool domain_is_inherited(const struct domain *domain)
{
	return nic_is_inherited(domain->pd.nic);
}

static inline struct domain *domain_of(const struct fid *fid)
{
	return container_of(fid, struct domain, fid.fid);
}

/* fabric.c */
int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fid, void *context);

/* domain.c */
int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
		void *context);

/* mr.c */
extern struct fi_ops_mr mr_ops;

/* Implements fi_mr_map_raw(). */
int mr_map_raw_key(const struct fi_mr_map_raw *map);

/*
 * Adds to @vector the range that a peer has named. Returns false unless the range's key allows
 * @access to all of it.
 */
bool mr_resolve(struct domain *domain, const struct fi_rma_iov *range, uint64_t access,
		struct vector *vector);

/* Notes that the application uses FI_EFA_GDA_OPS. Fails if the domain's fabric has none. */
int domain_enable_gda(struct domain *domain);

#endif
