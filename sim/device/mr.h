/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory regions, as their owner has them. */
#ifndef SIM_MR_H
#define SIM_MR_H

#include "device/pages.h"
#include "device/pd.h"
#include "node/gpu_memory.h"

/* All of a region's interconnects have this id, because the NIC has a single PCIe link. */
#define SIM_INTERCONNECT 0

struct sim_mr_request {
	const char *call;
	void *address; /* unused with a dma-buf */
	int dmabuf;    /* a descriptor, or -1 */
	uint64_t offset, length, iova;
	unsigned int access;
};

struct sim_mr {
	struct sim_pd *pd;
	const void *front; /* keeps the front's object reachable for leak checkers */
	uint32_t number, lkey, rkey;
	uint64_t length;
	struct sim_slot *slot;
	struct sim_gpu_view view;
	struct sim_pages pages;
	uint64_t locked; /* the bytes that the region adds to the memlock account */
};

/*
 * Registers memory. This evaluates `fail` faults itself, because only it can tell host memory from
 * GPU memory.
 */
struct sim_mr *sim_mr_create(struct sim_pd *pd, struct sim_mr_request request);
void sim_mr_destroy(struct sim_mr *mr, const char *call);

/*
 * Gives the device a part of a dma-buf for a CQ or a counter, as registering does. Returns 0 or an
 * errno. Close @view in either case.
 */
int dmabuf_map(const struct sim_device *device, int fd, uint64_t offset, uint64_t length,
	       struct sim_gpu_view *view);

/* Returns a bit for each known interconnect of a region: receives, RDMA reads and RDMA arrivals. */
static inline uint16_t sim_mr_known_interconnects(const struct sim_mr *mr)
{
	const struct sim_profile *profile = mr->pd->device->profile;

	return (uint16_t)(1 | profile->rdma_read << 1 |
			  (profile->rdma_read | profile->rdma_write) << 2);
}

#endif
