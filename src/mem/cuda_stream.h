/* SPDX-License-Identifier: BSD-2-Clause */
/* The operations of the CUDA accelerator that use a stream. accelerator.h describes each. */
#ifndef MEM_CUDA_STREAM_H
#define MEM_CUDA_STREAM_H

#include "mem/accelerator.h"

int cuda_open_stream(const struct region *region, struct copy_stream **opened);
void cuda_close_stream(struct copy_stream *stream);
bool cuda_stream_is_alive(const struct copy_stream *stream);
int cuda_copy(struct copy_stream *stream, void *device, void *host, size_t length,
	      enum direction direction, void **event);
int cuda_poll_event(struct copy_stream *stream, void *event);
int cuda_pin(struct copy_stream *stream, void *host, size_t length);
void cuda_unpin(struct copy_stream *stream, void *host);

#endif
