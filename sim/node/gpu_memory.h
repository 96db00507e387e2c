/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Which addresses of this process are GPU memory, and how a device reaches them.
 *
 * GPU memory is memfds. At its device address it is mapped without access, so the CPU faults there;
 * whatever may touch it (a copy, the NIC, gdrcopy) maps a view of its own. The CUDA libraries say
 * what is mapped where, and the NIC asks. Neither needs the other to be loaded.
 */
#ifndef SIM_GPU_MEMORY_H
#define SIM_GPU_MEMORY_H

#include "base/common.h"

/* An extent is a contiguous range of one memfd. */
struct sim_gpu_extent {
	int fd;
	uint64_t offset, length;
};

struct sim_gpu_range {
	uint64_t address;
	struct sim_gpu_extent extent; /* the caller keeps the descriptor open until removal */
	int32_t node, gpu;
	bool rdma_capable;
};

/* A device's access to some GPU memory. It keeps that memory in being. */
struct sim_gpu_view {
	uint8_t *bytes; /* where the first byte that was asked for is */
	int32_t node, gpu;
	void *mapping;
	size_t mapped;

	/*
	 * A pin's @revoke is called once if the memory is freed first. It must not call into
	 * gpu_memory.c.
	 */
	void (*revoke)(struct sim_gpu_view *view);
	uint64_t address, length;
	struct sim_gpu_view *next;
};

int efasim_gpu_add(const struct sim_gpu_range *range);

/* Takes away the range that starts at @address, and revokes the pins that touch it. */
void efasim_gpu_remove(uint64_t address);

/* Revokes the pins that lie within a freed buffer whose range lives on. */
void efasim_gpu_revoke(uint64_t address, uint64_t length);

/* The GPU whose memory is at @address, or -1. */
int32_t efasim_gpu_at(uint64_t address);

/* Sets what to call before a pin or an export. Those take long enough for any late copy to land. */
void efasim_gpu_before_pin(void (*settle)(void));

/* Pins by address, as a peer-memory client does. Set @view->revoke first. Returns 0 or -errno. */
int efasim_gpu_pin(uint64_t address, uint64_t length, struct sim_gpu_view *view);

/* Returns a descriptor that stands for a dma-buf of whole pages, or a negative errno. */
int efasim_gpu_export(uint64_t address, uint64_t length);

/*
 * Maps part of a dma-buf, which any process may have exported. Returns 0, -EBADF, or -EINVAL if
 * @fd is something else or the range is outside it. @view->gpu is set if it is a dma-buf at all.
 */
int efasim_gpu_import(int fd, uint64_t offset, uint64_t length, struct sim_gpu_view *view);

void efasim_gpu_view_close(struct sim_gpu_view *view);

#endif
