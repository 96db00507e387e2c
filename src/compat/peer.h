/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libfabric's peer interface (fi_peer(3)), whose layout has changed twice. The interface has no
 * version of its own, so the running release decides, and an untested one must pass a trial.
 */
#ifndef COMPAT_PEER_H
#define COMPAT_PEER_H

#include "compat/fabric.h"

#define PEER_API FI_VERSION(1, 19)	    /* the first API with hmem_data */
#define GETINFO_HIDDEN (1ULL << 60)	    /* finds providers that FI_PROVIDER omits */
#define MR_FLAG_GDRCOPY_HANDLE (1ULL << 60) /* hmem_data points to a gdrcopy mapping */

#define PEER_CAPS \
	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SOURCE | FI_DIRECTED_RECV | FI_LOCAL_COMM)

/*
 * Whether libfabric has the interface of 1.22. There, get_tag() is not told the message's size, and
 * the owner's receive context is bound itself, in place of the one that the peer returns.
 */
static inline bool peer_interface_is_v1(void)
{
	return !library_is_at_least(2, 0);
}

/* Returns the size of the two list links with which an entry starts before libfabric 2.3. */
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

/* struct fi_peer_rx_entry: a message that the peer holds, and the owner's buffers for it. */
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

/*
 * struct fi_ops_srx_owner. Each @entry points peer_entry_lead() bytes before a struct peer_entry.
 * In each pair of functions, the first is for untagged messages and the second for tagged ones.
 */
struct peer_owner_ops {
	size_t size;
	union {
		int (*v1)(struct peer_receiver *receiver, fi_addr_t source, uint64_t length_or_tag,
			  void **entry);
		int (*v2)(struct peer_receiver *receiver, const struct peer_match *match,
			  void **entry);
	} get[2];
	int (*queue[2])(void *entry);
	void (*identify)(struct peer_receiver *receiver, fi_addr_t (*source_of)(void *entry));
	void (*free)(void *entry);
};

/* struct fid_peer_srx, the shared receive context. */
struct peer_receiver {
	struct fid_ep fid;
	const struct peer_owner_ops *owner_ops;
	const struct {
		size_t size;
		int (*start[2])(void *entry);
	} * peer_ops;
};

/* The context argument for opening an object with FI_PEER. */
struct peer_context {
	size_t size;
	void *object;
};

/* fi_mr_attr as in API 1.19 and later, however old the headers are. */
union peer_mr_attr {
	struct fi_mr_attr attr;
	struct {
		char earlier[offsetof(struct fi_mr_attr, device) + sizeof(uint64_t)];
		void *hmem_data;
		uint64_t later[4];
	};
};

#endif
