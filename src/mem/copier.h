/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies between host memory and buffers of any kind, by memcpy(), gdrcopy, CUDA or the NIC. */
#ifndef MEM_COPIER_H
#define MEM_COPIER_H

#include "base/inspect.h"
#include "mem/loopback.h"
#include "mem/vector.h"

#define COPY_PENDING 1

/* Host memory for staging copies. It is pinned at the first asynchronous copy that uses it. */
struct pinnable {
	void *start;
	size_t length;
	bool tried;
	struct copier_stream *pinned_by;
};

/* An asynchronous copy. */
struct copy {
	struct list link;
	struct pinnable *host;
	void *event;
	int status;
};

/* Each endpoint has one copier, which its lock guards. */
struct copier {
	struct copier_stream *streams;
	unsigned int pending;
	const bool *permitted; /* whether the application allows CUDA calls */
	const bool *may_read;  /* whether it allows RDMA read */
	const int *p2p;	       /* its FI_OPT_FI_HMEM_P2P */
	struct inspect *inspect;
	struct pd *pd;
	struct loopback loopback;
};

/*
 * Copies @length bytes at @offset of @vector, and returns 0 or a negative error. If @later is
 * given, it may return COPY_PENDING instead, and copier_poll() returns @later when the copy ends.
 */
int copier_copy(struct copier *copier, const struct vector *vector, size_t offset, void *host,
		size_t length, enum direction direction, struct copy *later);

/* Counts a copy between @region and the host. copier_copy() counts its own. */
void copier_count(const struct copier *copier, const struct region *region, size_t length);

/* Returns a copy that has finished, or NULL. */
struct copy *copier_poll(struct copier *copier);

void copier_unpin(struct pinnable *memory);

/* No copy may be pending, and no memory pinned. */
void copier_close(struct copier *copier);

#endif
