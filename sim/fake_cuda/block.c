// SPDX-License-Identifier: BSD-2-Clause
/* Physical GPU memory, and the addresses that it appears at. */
#include "fake_cuda/driver.h"
#include "node/gpu_memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A memfd's name says whose memory it is, to whoever is handed the descriptor. */
#define NAME_PREFIX "efasim-gpu-"

static uint64_t used[SIM_MAX_GPUS];

static struct sim_block *block_from_memfd(int fd, int gpu, uint64_t size)
{
	struct sim_block *block = malloc(sizeof(*block));
	void *bytes =
		block ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;

	if (bytes == MAP_FAILED) {
		free(block);
		close(fd);
		return NULL;
	}
	*block = (struct sim_block){
		.fd = fd, .bytes = bytes, .size = size, .gpu = gpu, .users = 1
	};
	return block;
}

struct sim_block *block_create(int gpu, uint64_t size, bool rdma_capable)
{
	struct sim_block *block;
	char name[64];
	int fd;

	if (size > driver_node()->profile.gpu_memory - used[gpu])
		return NULL;
	snprintf(name, sizeof(name), NAME_PREFIX "%u-%d", driver_node()->number, gpu);
	fd = sim_opened(memfd_create(name, MFD_CLOEXEC));
	if (fd < 0) {
		efasim_say(
			"cannot make GPU memory, which takes a descriptor for each large buffer: %s",
			strerror(errno));
		return NULL;
	}
	if (ftruncate(fd, (off_t)size)) {
		close(fd);
		return NULL;
	}
	block = block_from_memfd(fd, gpu, size);
	if (block) {
		block->rdma_capable = rdma_capable;
		used[gpu] += size;
	}
	return block;
}

/* Returns which of this node's GPUs has the memory in @fd, or -1. */
static int gpu_of_memfd(int fd)
{
	char link[64], expected[64], target[128] = "";
	const int length = snprintf(expected, sizeof(expected), "/memfd:" NAME_PREFIX "%u-",
				    driver_node()->number);

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, target, sizeof(target) - 1) < 0 ||
	    strncmp(target, expected, (size_t)length) != 0)
		return -1;
	return (int)strtol(target + length, NULL, 10);
}

struct sim_block *block_import(int fd)
{
	const int gpu = gpu_of_memfd(fd);
	struct sim_block *block;
	struct stat file;

	if (!gpu_exists(gpu) || fstat(fd, &file)) {
		if (fd >= 0)
			close(fd);
		return NULL;
	}
	block = block_from_memfd(fd, gpu, (uint64_t)file.st_size);
	if (block)
		block->imported = true;
	return block;
}

void block_drop(struct sim_block *block)
{
	if (--block->users)
		return;
	if (block->address) {
		efasim_gpu_remove(block->address);
		munmap(as_pointer(block->address), block->size);
	}
	if (!block->imported)
		used[block->gpu] -= block->size;
	munmap(block->bytes, block->size);
	close(block->fd);
	free(block);
}

uint64_t block_bytes_used(int gpu)
{
	return used[gpu];
}

uint64_t address_reserve(uint64_t size, uint64_t alignment)
{
	const uint64_t spare = larger(alignment, GPU_PAGE);
	char *wide = mmap(NULL, size + spare, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	uint64_t before;

	if (wide == MAP_FAILED)
		return 0;
	before = round_up((uintptr_t)wide, spare) - (uintptr_t)wide;
	if (before)
		munmap(wide, before);
	munmap(wide + before + size, spare - before);
	return (uintptr_t)wide + before;
}

CUresult block_map(const struct sim_block *block, uint64_t address, uint64_t size)
{
	const struct sim_gpu_range range = { address,
					     { block->fd, 0, size },
					     (int32_t)driver_node()->number,
					     block->gpu,
					     block->rdma_capable };

	/* Mapping the memfd, rather than an empty reservation, lets a debugger show the data. */
	if (mmap(as_pointer(address), size, PROT_NONE, MAP_SHARED | MAP_FIXED, block->fd, 0) ==
		    MAP_FAILED ||
	    efasim_gpu_add(&range))
		return CUDA_ERROR_OUT_OF_MEMORY;
	return CUDA_SUCCESS;
}

void block_unmap(uint64_t address, uint64_t size)
{
	efasim_gpu_remove(address);
	/* If mmap() fails, the old mapping stays, and the CPU cannot touch that either. */
	(void)mmap(as_pointer(address), size, PROT_NONE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
}

CUresult block_place(struct sim_block *block)
{
	block->address = address_reserve(block->size, 0);
	return block->address ? block_map(block, block->address, block->size) :
				CUDA_ERROR_OUT_OF_MEMORY;
}
