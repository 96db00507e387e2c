/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A copied packet is up to an MTU of ordinary memory. It keeps a packet of an unexpected message so
 * that the receive buffer can be posted again, or keeps the data of an inject or an atomic.
 */
#ifndef RDM_IO_PACKET_COPY_H
#define RDM_IO_PACKET_COPY_H

#include "base/arena.h"

struct packet_copy {
	struct packet_copy *next; /* of the same unexpected message */
	uint32_t size;
	_Alignas(8) uint8_t bytes[];
};

/* Returns NULL if there is no memory. */
static inline struct packet_copy *packet_copy_get(struct arena *copies, size_t size)
{
	struct packet_copy *copy = arena_get(copies, sizeof(*copy) + size);

	if (copy)
		copy->size = (uint32_t)size;
	return copy;
}

static inline void packet_copy_put(struct arena *copies, struct packet_copy *copy)
{
	arena_put(copies, copy);
}

#endif
