/* SPDX-License-Identifier: BSD-2-Clause */
/* Registered buffers of one size, each with a descriptor. They are added a slab at a time. */
#ifndef RDM_IO_SLAB_H
#define RDM_IO_SLAB_H

#include "mem/copier.h"

struct slab {
	struct slab *next;
	struct pinnable memory;
	struct registration registration;
	_Alignas(16) uint8_t descriptors[];
};

struct slabs {
	struct slab *first;
	size_t buffer_size, descriptor_size;
	size_t margin; /* unused bytes before a slab's first buffer */
	unsigned int access;
	uint32_t count;	   /* of buffers */
	uint64_t retry_at; /* growth pauses after a failure, which is slow and likely to recur */
};

/*
 * Adds @count buffers with zeroed descriptors, or somewhat fewer if that fills whole huge pages.
 * Returns 0 with the new slab at the head of the list, or a negative errno.
 */
int slabs_grow(struct slabs *slabs, struct pd *pd, uint32_t count);

void slabs_free(struct slabs *slabs, struct pd *pd);

static inline size_t slab_stride(const struct slabs *slabs)
{
	return round_up(slabs->buffer_size, 64);
}

static inline uint8_t *slab_buffer(const struct slabs *slabs, uint32_t index)
{
	return (uint8_t *)slabs->first->memory.start + slabs->margin + index * slab_stride(slabs);
}

#endif
