/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libfabric's peer interface, which has changed its layout twice. Nothing in it says which one a
 * library has, so the running release decides, and an untested release gets none.
 */
#ifndef COMPAT_PEER_H
#define COMPAT_PEER_H

#include "compat/fabric.h"

#define PEER_API FI_VERSION(1, 19)	    /* the first with hmem_data */
#define GETINFO_HIDDEN (1ULL << 60)	    /* also a provider that FI_PROVIDER leaves out */
#define MR_FLAG_GDRCOPY_HANDLE (1ULL << 60) /* hmem_data points to a gdrcopy mapping */

static inline bool peer_interface_is_known(void)
{
	return library_is_at_least(1, 22) && fi_version() <= NEWEST_TESTED_API;
}

/*
 * In 1.22 a tagged message comes without its size, and the receive context is not bound but copied.
 */
static inline bool peer_interface_is_v1(void)
{
	return !library_is_at_least(2, 0);
}

/* Before 2.3 an entry starts with two list links. */
static inline size_t peer_entry_lead(void)
{
	return library_is_at_least(2, 3) ? 0 : 2 * sizeof(void *);
}

struct peer_cq;
struct peer_receiver;

struct peer_cq_ops {
	size_t size;
	ssize_t (*write)(struct peer_cq *cq, void *context, uint64_t flags, size_t length,
			 void *buffer, uint64_t data, uint64_t tag, fi_addr_t source);
	ssize_t (*write_error)(struct peer_cq *cq, const struct fi_cq_err_entry *error);
};

struct peer_cq {
	struct fid fid;
	const struct peer_cq_ops *ops;
};

/* A message that the peer has, and the buffers that the owner gives it. */
struct peer_entry {
	struct peer_receiver *receiver;
	fi_addr_t source;
	size_t length;
	uint64_t tag, data, flags;
	void *context;
	size_t count;
	void **descriptors;
	void *peer_context, *owner_context;
	struct iovec *buffers;
};

struct peer_match {
	fi_addr_t source;
	size_t length;
	uint64_t tag;
};

/* Each @entry points at the lead, if there is one. Of two, the first is for untagged messages. */
struct peer_owner_ops {
	size_t size;
	union {
		int (*first)(struct peer_receiver *receiver, fi_addr_t source,
			     uint64_t length_or_tag, void **entry);
		int (*later)(struct peer_receiver *receiver, const struct peer_match *match,
			     void **entry);
	} get[2];
	int (*queue[2])(void *entry);
	void (*identify)(struct peer_receiver *receiver, fi_addr_t (*source_of)(void *entry));
	void (*free)(void *entry);
};

struct peer_receiver {
	struct fid_ep fid;
	const struct peer_owner_ops *owner_ops;
	const struct {
		size_t size;
		int (*start[2])(void *entry);
	} * peer_ops;
};

/* What is passed as the context of an object that is opened with FI_PEER. */
struct peer_context {
	size_t size;
	void *object;
};

/* fi_mr_attr as of API 1.19 and later, whatever the headers have of it. */
union peer_mr_attr {
	struct fi_mr_attr attr;
	struct {
		char earlier[offsetof(struct fi_mr_attr, device) + sizeof(uint64_t)];
		void *hmem_data;
		uint64_t later[4];
	};
};

#endif
