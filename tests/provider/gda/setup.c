// SPDX-License-Identifier: BSD-2-Clause
#include "provider/gda/setup.h"

struct buffer buffer;
struct remote remote;
struct queues queues;

static void ask_for_short_queues(struct fi_info *hints)
{
	hints->tx_attr->size = hints->rx_attr->size = DEPTH;
}

/* The packaged stock provider has no CUDA, so its buffer is in host memory. */
void connect_for_gda(void (*before_enabling)(struct fid_ep *endpoint))
{
	const bool has_gpu = !scenario->stock[rank] || scenario->library[rank] > LIBFABRIC_2_6;

	use_gpu(0);
	node = (struct node){ .fabric_name = "efa-direct",
			      .caps = FI_MSG | FI_RMA | (has_gpu ? FI_HMEM : 0),
			      .threading = scenario->direct ? FI_THREAD_DOMAIN : FI_THREAD_SAFE,
			      .cq_size = SMALL_CQ,
			      .wait = node.wait,
			      .change_hints = ask_for_short_queues,
			      .before_enabling = before_enabling };
	connect_nodes();
	while_waiting = NULL;
	open_gda_ops();
	buffer = buffer_open(has_gpu ? GPU_MAPPED : HOST, SIZE);
	buffer_fill(&buffer, 0, SIZE, (uint64_t)rank);
	remote = buffer_share(&buffer);
}
