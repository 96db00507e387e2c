/* SPDX-License-Identifier: BSD-2-Clause */
/* A vector holds the buffers of one operation, each with its region. */
#ifndef MEM_VECTOR_H
#define MEM_VECTOR_H

#include "mem/region.h"

#define VECTOR_LIMIT 4

struct segment {
	uint8_t *start;
	size_t length;
	struct region *region; /* NULL for unregistered host memory */
	uint32_t generation;   /* the region's, when the segment was added */
	bool on_device;
	bool from_cache; /* the region must go back to the MR cache */
};

struct vector {
	size_t length;
	uint32_t count;
	bool on_device; /* any segment is device memory */
	struct segment segments[VECTOR_LIMIT];
};

static inline void vector_init(struct vector *vector)
{
	vector->length = 0;
	vector->count = 0;
	vector->on_device = false;
}

/* Does vector_init() and vector_add() at once, for one buffer of host memory. */
static ALWAYS_INLINE void vector_init_on_host(struct vector *vector, const void *start,
					      size_t length, struct region *region)
{
	vector->length = length;
	vector->count = length > 0;
	vector->on_device = false;
	vector->segments[0] = (struct segment){
		.start = (uint8_t *)start,
		.length = length,
		.region = region,
		.generation = region ? region_generation(region) : 0,
	};
}

/* Adds a buffer unless it is empty. Returns false for device memory that is outside @region. */
static inline bool vector_add(struct vector *vector, const void *start, size_t length,
			      struct region *region)
{
	const bool on_device = region && region->accelerator;

	if (unlikely(!length))
		return true;
	ASSERT(vector->count < VECTOR_LIMIT);
	vector->segments[vector->count++] = (struct segment){
		.start = (uint8_t *)start,
		.length = length,
		.region = region,
		.generation = region ? region_generation(region) : 0,
		.on_device = on_device,
	};
	vector->length += length;
	if (likely(!on_device))
		return true;
	vector->on_device = true;
	return region_holds(region, start, length);
}

/* Finds the segment that holds byte *@offset, and makes that an offset within the segment. */
static inline const struct segment *vector_locate(const struct vector *vector, size_t *offset)
{
	const struct segment *segment = vector->segments;

	ASSERT(*offset < vector->length);
	for (; *offset >= segment->length; segment++)
		*offset -= segment->length;
	return segment;
}

static inline bool segment_was_closed(const struct segment *segment)
{
	return segment->region && region_generation(segment->region) != segment->generation;
}

/* Whether the NIC can read the whole segment, and also has @access to it. */
static inline bool segment_is_registered(const struct segment *segment, unsigned int access)
{
	const struct region *region = segment->region;

	return region && !segment_was_closed(segment) && region->nic.mr &&
	       (region->nic.access & access) == access &&
	       region_holds(region, segment->start, segment->length);
}

#endif
