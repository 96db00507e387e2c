// SPDX-License-Identifier: BSD-2-Clause
#include "mem/copier.h"

struct copier_stream {
	const struct accelerator *accelerator;
	void *context; /* NULL once the stream has died; it is kept for what still names it */
	struct copy_stream *handle;
	struct list copies; /* the pending copies, in the order in which they finish */
	struct copier_stream *next;
};

static int copier_get_stream(struct copier *copier, const struct region *region,
			     struct copier_stream **found)
{
	struct copier_stream *stream = copier->streams;
	int status;

	ASSUME(region->accelerator);
	while (stream &&
	       (stream->accelerator != region->accelerator || stream->context != region->context))
		stream = stream->next;
	*found = stream;
	if (stream && stream->accelerator->is_alive(stream->handle))
		return 0;
	if (stream)
		stream->context = NULL;
	stream = malloc(sizeof(*stream));
	status = stream ? region->accelerator->open_stream(region, &stream->handle) : -FI_ENOMEM;
	if (status) {
		free(stream);
		return status;
	}
	stream->accelerator = region->accelerator;
	stream->context = region->context;
	list_init(&stream->copies);
	stream->next = copier->streams;
	*found = copier->streams = stream;
	return 0;
}

static void copier_pin(struct copier_stream *stream, struct pinnable *memory)
{
	if (memory->pinned_by && !memory->pinned_by->context)
		*memory = (struct pinnable){ .start = memory->start, .length = memory->length };
	if (!memory->tried &&
	    !stream->accelerator->pin(stream->handle, memory->start, memory->length))
		memory->pinned_by = stream;
	memory->tried = true;
}

static int copier_copy_on_stream(struct copier *copier, const struct region *region, void *device,
				 void *host, size_t length, enum direction direction,
				 struct copy *later)
{
	const struct accelerator *accelerator = region->accelerator;
	SPARE_CAPTURES(accelerator);
	struct copier_stream *stream;
	int status = copier_get_stream(copier, region, &stream);

	if (status)
		return status;
	if (!later)
		return accelerator->copy(stream->handle, device, host, length, direction, NULL);
	copier_pin(stream, later->host);
	later->event = NULL;
	status = accelerator->copy(stream->handle, device, host, length, direction, &later->event);
	if (status || !later->event)
		return status;
	list_append(&stream->copies, &later->link);
	copier->pending++;
	return COPY_PENDING;
}

void copier_count(const struct copier *copier, const struct region *region, size_t length)
{
	inspect_count_gpu_copy(copier->inspect, length,
			       *copier->p2p == FI_HMEM_P2P_DISABLED && !region->why_unreachable ?
				       "the endpoint forbids P2P" :
				       region->why_unreachable);
}

static int copier_copy_device(struct copier *copier, const struct region *region, void *device,
			      void *host, size_t length, enum direction direction,
			      struct copy *later)
{
	copier_count(copier, region, length);
	if (region->accelerator->copy_by_cpu(region, device, host, length, direction,
					     !*copier->permitted))
		return 0;
	if (!*copier->permitted && !region->nic.mr)
		return log_error(FI_EOPNOTSUPP,
				 "the operation needs a GPU copy, but FI_OPT_CUDA_API_PERMITTED is "
				 "false, and neither the NIC nor gdrcopy reaches the buffer");
	if (!*copier->permitted || region_is_opaque(region))
		return loopback_copy(&copier->loopback, copier->pd,
				     (struct loopback_copy){ .region = region,
							     .device = device,
							     .host = host,
							     .length = length,
							     .direction = direction,
							     .may_read = *copier->may_read });
	return copier_copy_on_stream(copier, region, device, host, length, direction, later);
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
			status = copier_copy_device(copier, segment->region, place, next, piece,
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

static int copier_poll_stream(const struct copier_stream *stream, const struct copy *copy)
{
	SPARE_CAPTURES(stream->accelerator);

	return stream->accelerator->poll(stream->handle, copy->event);
}

struct copy *copier_poll(struct copier *copier)
{
	for (struct copier_stream *stream = copier->streams; stream; stream = stream->next) {
		struct copy *copy = list_first(&stream->copies, struct copy, link);

		if (list_is_empty(&stream->copies))
			continue;
		copy->status = copier_poll_stream(stream, copy);
		if (copy->status == -FI_EAGAIN)
			continue;
		list_remove(&copy->link);
		ASSERT(copier->pending > 0);
		copier->pending--;
		return copy;
	}
	return NULL;
}

void copier_unpin(struct pinnable *memory)
{
	SPARE_CAPTURES(memory->pinned_by ? memory->pinned_by->accelerator : NULL);

	if (memory->pinned_by)
		memory->pinned_by->accelerator->unpin(memory->pinned_by->handle, memory->start);
	memory->pinned_by = NULL;
}

void copier_close(struct copier *copier)
{
	ASSERT(!copier->pending);
	loopback_close(&copier->loopback, copier->pd);
	for (struct copier_stream *stream; (stream = copier->streams); free(stream)) {
		SPARE_CAPTURES(stream->accelerator);

		copier->streams = stream->next;
		stream->accelerator->close_stream(stream->handle);
	}
}
