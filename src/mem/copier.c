// SPDX-License-Identifier: BSD-2-Clause
#include "mem/copier.h"

struct copier_lane {
	const struct accelerator *accelerator;
	void *context;
	struct lane *lane;
	struct list copies; /* they finish in this order */
	struct copier_lane *next;
};

static int find_lane(struct copier *copier, const struct region *region, struct copier_lane **found)
{
	struct copier_lane *lane = copier->lanes;
	int status;

	while (lane &&
	       (lane->accelerator != region->accelerator || lane->context != region->context))
		lane = lane->next;
	*found = lane;
	if (lane)
		return 0;
	lane = malloc(sizeof(*lane));
	status = lane ? region->accelerator->open_lane(region, &lane->lane) : -FI_ENOMEM;
	if (status) {
		free(lane);
		return status;
	}
	lane->accelerator = region->accelerator;
	lane->context = region->context;
	list_init(&lane->copies);
	lane->next = copier->lanes;
	*found = copier->lanes = lane;
	return 0;
}

static int copy_on_device(struct copier *copier, const struct region *region, void *device,
			  void *host, size_t length, enum direction direction, struct copy *later)
{
	const struct accelerator *accelerator = region->accelerator;
	struct copier_lane *lane;
	int status;

	if (accelerator->copy_by_window(region, device, host, length, direction,
					!*copier->permitted))
		return 0;
	if (!*copier->permitted)
		return refuse(FI_EOPNOTSUPP,
			      "this needs a GPU copy, but FI_OPT_CUDA_API_PERMITTED is "
			      "false and gdrcopy has not mapped the buffer");
	status = find_lane(copier, region, &lane);
	if (status)
		return status;
	if (!later)
		return accelerator->copy(lane->lane, device, host, length, direction, NULL);
	if (!later->host->tried &&
	    !accelerator->pin(lane->lane, later->host->start, later->host->length))
		later->host->pinned_by = lane;
	later->host->tried = true;
	later->ticket = NULL;
	status = accelerator->copy(lane->lane, device, host, length, direction, &later->ticket);
	if (status || !later->ticket)
		return status;
	list_append(&lane->copies, &later->link);
	copier->pending++;
	return COPY_PENDING;
}

int copier_copy(struct copier *copier, const struct vector *vector, size_t offset, void *host,
		size_t length, enum direction direction, struct copy *later)
{
	uint8_t *next = host;
	int status = 0;

	if (!length)
		return 0;
	for (const struct segment *segment = vector_locate(vector, &offset); length && !status;
	     segment++) {
		const size_t piece = smaller(length, segment->length - offset);
		uint8_t *place = segment->start + offset;

		length -= piece;
		if (unlikely(segment_was_closed(segment)))
			status = -FI_ECANCELED;
		else if (segment->on_device) /* only the last piece may be left pending */
			status = copy_on_device(copier, segment->region, place, next, piece,
						direction, length ? NULL : later);
		else if (direction == INTO_BUFFER)
			memcpy(place, next, piece);
		else
			memcpy(next, place, piece);
		next += piece;
		offset = 0;
	}
	return status;
}

struct copy *copier_poll(struct copier *copier)
{
	for (struct copier_lane *lane = copier->lanes; lane; lane = lane->next) {
		struct copy *copy = list_first(&lane->copies, struct copy, link);

		if (list_is_empty(&lane->copies))
			continue;
		copy->status = lane->accelerator->poll(lane->lane, copy->ticket);
		if (copy->status == -FI_EAGAIN)
			continue;
		list_remove(&copy->link);
		copier->pending--;
		return copy;
	}
	return NULL;
}

void copier_unpin(struct pinnable *memory)
{
	if (memory->pinned_by)
		memory->pinned_by->accelerator->unpin(memory->pinned_by->lane, memory->start);
	memory->pinned_by = NULL;
}

void copier_close(struct copier *copier, bool inherited)
{
	for (struct copier_lane *lane; (lane = copier->lanes); free(lane)) {
		copier->lanes = lane->next;
		if (!inherited)
			lane->accelerator->close_lane(lane->lane);
	}
}
