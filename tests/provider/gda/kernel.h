/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What stands in for a CUDA kernel: a thread that drives the rings of an endpoint, and calls
 * nothing. It reaches GPU memory through gdrcopy's mapping, which is plain loads and stores.
 */
#ifndef TESTS_GDA_KERNEL_H
#define TESTS_GDA_KERNEL_H

#include "compat/gda.h"
#include "support/node.h"
#include "support/ring.h"

/* open_gda_ops() sets this table from the global node's domain. */
extern struct gda_ops *gda;
void open_gda_ops(void);

/* Zeroed GPU memory, as the NIC and as the kernel reach it. */
struct gpu_page {
	int dmabuf;
	uint8_t *bytes;
};

#define GPU_PAGE_SIZE (2 * MIB)

struct gpu_page gpu_page_open(void);

/* The rings of one endpoint, with a local buffer and the peer's. */
struct queues {
	struct ring_port port;
	struct ibv_mr keys;
};

/*
 * Asks for the work queues of @ep, and maps them for the GPU as aws-ofi-nccl does. Requests go from
 * @buffer to @remote at @peer.
 */
void queues_open(struct queues *queues, struct fid_ep *ep, fi_addr_t peer,
		 const struct buffer *buffer, struct remote remote);
void queues_close(const struct queues *queues);

/* Asks for the ring of @cq. */
struct ring ring_of_cq(struct fid_cq *cq);

/* Runs @kernel on a thread of its own, and waits for it without a call into libfabric. */
void run_kernel(void (*kernel)(void));

#endif
