/* SPDX-License-Identifier: BSD-2-Clause */
/* The inside of libcuda. One lock guards all of it. */
#ifndef SIM_CUDA_DRIVER_H
#define SIM_CUDA_DRIVER_H

#include "fake_cuda/call.h"
#include "observe/check.h"
#include "observe/trace.h"

#define GPU_PAGE (2 * MIB)

struct CUstream_st {
	CUcontext context;
	bool blocking; /* the stream synchronises with its context's default stream */
	bool destroyed;
	unsigned int pending;
	uint64_t busy_until;
	uint64_t stuck_in; /* the last pass over the tasks that found the stream waiting */
	struct sim_capture *capture; /* the capture that the stream is in, or NULL */
	struct CUstream_st *next;
};

/* Contexts are never freed, so that one which was destroyed can be told from a wild pointer. */
struct CUctx_st {
	int gpu;
	unsigned int flags;
	unsigned int retained; /* the references to a primary context */
	bool alive;
	uint64_t blocked_in; /* like a stream's stuck_in, for any of its blocking streams */
	struct CUstream_st default_stream;
	struct CUctx_st *next;
};

/* One memfd of GPU memory, and the mapping through which copies reach it. */
struct sim_block {
	int fd;
	uint8_t *bytes;
	uint64_t size;
	uint64_t address; /* the device address, unless cuMemMap() maps the block */
	int gpu;
	unsigned int users;
	bool rdma_capable, shareable, imported;
};

enum sim_buffer_kind {
	BUFFER_PLAIN,
	BUFFER_IPC,
	BUFFER_MAPPED, /* by cuMemMap() */
	BUFFER_MANAGED,
	BUFFER_PINNED,
	BUFFER_REGISTERED,
};

struct sim_buffer {
	uint64_t address, size;
	enum sim_buffer_kind kind;
	int gpu;
	CUcontext context; /* NULL for BUFFER_MAPPED */
	uint64_t id;
	struct sim_block *block; /* NULL if the CPU can touch the buffer */
	uint64_t offset;	 /* in the block */
	bool sync_memops, accessible;
	unsigned int opened; /* how many times IPC has opened the buffer */
};

/* driver.c */
enum sim_need {
	NEEDS_INIT,
	NEEDS_CONTEXT,
};

/* Checks that @call may be made, and takes the driver's lock if so. */
CUresult driver_enter(const char *call, enum sim_need need);
CUresult driver_leave(CUresult result);
void driver_lock(void);

/* The body of an entry point: evaluates @result under the lock, if the call may be made at all. */
#define DRIVER_CALL(need, result)                                      \
	do {                                                           \
		const CUresult refusal = driver_enter(__func__, need); \
		return refusal ? refusal : driver_leave(result);       \
	} while (0)

/* Returns the name of the entry point that holds the driver's lock. */
const char *driver_call(void);

const struct sim_node *driver_node(void);
bool gpu_exists(int gpu);

/* Whether this is a child that was forked after cuInit(). The real driver is unusable there too. */
bool driver_was_forked(void);

/* Each thread has a stack of contexts, and the top one is current. @popped may be NULL. */
CUcontext context_current(void);
CUresult context_stack_push(CUcontext context);
CUresult context_stack_pop(CUcontext *popped);

/* buffer.c. A buffer's struct may move whenever one is added or removed. */
struct sim_buffer *buffer_at(uint64_t address);
struct sim_buffer *buffer_after(uint64_t address);
bool buffer_overlaps(uint64_t address, uint64_t size);
CUresult buffer_add(const struct sim_buffer *buffer);
void buffer_remove(const struct sim_buffer *buffer);

/* block.c. A new block has one user. block_import() closes @fd on failure. */
struct sim_block *block_create(int gpu, uint64_t size, bool rdma_capable);
struct sim_block *block_import(int fd);
void block_drop(struct sim_block *block);
uint64_t block_bytes_used(int gpu);

/* Reserves addresses that nothing can touch, on a GPU page. Returns 0 on failure. */
uint64_t address_reserve(uint64_t size, uint64_t alignment);

/*
 * block_map() shows the start of a block to the NIC at a reserved address; block_unmap() undoes it.
 */
CUresult block_map(const struct sim_block *block, uint64_t address, uint64_t size);
void block_unmap(uint64_t address, uint64_t size);

/* Gives a block a device address of its own, which is released with the block's last user. */
CUresult block_place(struct sim_block *block);

/* memory.c */
void memory_release(struct sim_buffer *buffer);
void memory_release_context(CUcontext context);

/* vmm.c. Finds the reservation that holds @address. */
bool reservation_find(uint64_t address, uint64_t *start, uint64_t *size);

/* stream.c. Both may drop the lock while they wait. */
void streams_finish(CUcontext context);
void streams_destroy(CUcontext context);

/* Lands the synchronous copies that returned early. */
void streams_settle(void);

#endif
