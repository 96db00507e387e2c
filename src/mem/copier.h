/* SPDX-License-Identifier: BSD-2-Clause */
/* Copies between host memory and buffers of any kind, by the cheapest means that is right. */
#ifndef MEM_COPIER_H
#define MEM_COPIER_H

#include "base/list.h"
#include "mem/accelerator.h"
#include "mem/vector.h"

#define COPY_PENDING 1

/* Host memory that copies go through. It is pinned when the first of them does. */
struct pinnable {
	void *start;
	size_t length;
	bool tried;
	struct copier_stream *pinned_by;
};

/* A copy that may finish later. */
struct copy {
	struct list link;
	struct pinnable *host;
	void *event;
	int status;
};

/* One to an endpoint, under its lock. */
struct copier {
	struct copier_stream *streams;
	unsigned int pending;
	const bool
		*permitted; /* whether the application allows calls to the accelerator's runtime */
};

/*
 * Copies @length bytes at @offset of @vector. Returns 0 or a negative error; or, only if it was
 * offered @later, COPY_PENDING, and copier_poll() will hand that back.
 */
int copier_copy(struct copier *copier, const struct vector *vector, size_t offset, void *host,
		size_t length, enum direction direction, struct copy *later);

/* Returns a copy that has finished, or NULL. */
struct copy *copier_poll(struct copier *copier);

void copier_unpin(struct pinnable *memory);

/* No copy may be pending, and nothing pinned. A forked child only frees its memory. */
void copier_close(struct copier *copier, bool inherited);

#endif
