/* SPDX-License-Identifier: BSD-2-Clause */
/* Registered buffers, each with a descriptor. They come in slabs, as demand calls for them. */
#ifndef RDM_SLAB_H
#define RDM_SLAB_H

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
	unsigned int access;
	uint32_t count;	   /* of buffers */
	uint64_t retry_at; /* after a failure, which is slow and likely to happen again */
};

/*
 * Adds @count buffers with zeroed descriptors, or somewhat fewer if that fills whole huge pages.
 * Returns 0 and the new slab first, or a negative errno.
 */
int slabs_grow(struct slabs *slabs, struct pd *pd, uint32_t count);

void slabs_free(struct slabs *slabs, struct pd *pd);

static inline size_t slab_stride(const struct slabs *slabs)
{
	return round_up(slabs->buffer_size, 64);
}

static inline uint8_t *slab_buffer(const struct slabs *slabs, uint32_t index)
{
	return (uint8_t *)slabs->first->memory.start + index * slab_stride(slabs);
}

#endif
