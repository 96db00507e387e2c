/* SPDX-License-Identifier: BSD-2-Clause */
/* The buffers of one operation, each with the region that it is in. */
#ifndef MEM_VECTOR_H
#define MEM_VECTOR_H

#include "mem/region.h"

#define VECTOR_LIMIT 4

struct segment {
	uint8_t *start;
	size_t length;
	struct region *region; /* or NULL: host memory that is not registered */
	uint32_t generation;   /* of the region when it was given */
	bool on_device;
	bool from_cache; /* the region is from the cache, and must be given back */
};

struct vector {
	size_t length;
	uint32_t count;
	bool on_device; /* any of it */
	struct segment segments[VECTOR_LIMIT];
};

static inline void vector_init(struct vector *vector)
{
	vector->length = 0;
	vector->count = 0;
	vector->on_device = false;
}

/* The same as vector_init() and vector_add(), for one buffer that is known to be host memory. */
static ALWAYS_INLINE void vector_init_on_host(struct vector *vector, const void *start,
					      size_t length, struct region *region)
{
	vector->length = length;
	vector->count = length > 0;
	vector->on_device = false;
	vector->segments[0] = (struct segment){ (uint8_t *)start,
						length,
						region,
						region ? region_generation(region) : 0,
						false,
						false };
}

/* Adds a buffer, unless it is empty. Returns false if it is on a device but outside @region. */
static inline bool vector_add(struct vector *vector, const void *start, size_t length,
			      struct region *region)
{
	const bool on_device = region && region->accelerator;

	if (unlikely(!length))
		return true;
	vector->segments[vector->count++] =
		(struct segment){ (uint8_t *)start, length,
				  region,	    region ? region_generation(region) : 0,
				  on_device,	    false };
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

	for (; *offset >= segment->length; segment++)
		*offset -= segment->length;
	return segment;
}

static inline bool segment_was_closed(const struct segment *segment)
{
	return segment->region && region_generation(segment->region) != segment->generation;
}

/* Whether the NIC can use all of the segment, with @access beyond reading it. */
static inline bool segment_is_registered(const struct segment *segment, unsigned int access)
{
	const struct region *region = segment->region;

	return region && !segment_was_closed(segment) && region->nic.mr &&
	       (region->nic.access & access) == access &&
	       region_holds(region, segment->start, segment->length);
}

#endif
