// SPDX-License-Identifier: BSD-2-Clause
#include "provider/gda/kernel.h"

#include <pthread.h>

#define DEVICE_MAP 2

struct gda_ops *gda;

void open_gda_ops(void)
{
	OK(fi_open_ops(&node.domain->fid, EFA_GDA_OPS, 0, (void **)&gda, NULL));
}

struct gpu_page gpu_page_open(void)
{
	const uintptr_t address = (uintptr_t)gpu_allocate_mapped(GPU_PAGE_SIZE, true);
	static void *gdr;
	struct gdr_handle pin;
	struct gpu_page page;

	gdr = gdr ? gdr : gdr_open();
	CU(cuMemGetHandleForAddressRange(&page.dmabuf, address, GPU_PAGE_SIZE,
					 CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));
	OK(gdr_pin_buffer(gdr, address, GPU_PAGE_SIZE, 0, 0, &pin));
	OK(gdr_map(gdr, pin, (void **)&page.bytes, GPU_PAGE_SIZE));
	memset(page.bytes, 0, GPU_PAGE_SIZE);
	return page;
}

static void *map_for_gpu(void *host, size_t size, unsigned int flags)
{
	CUdeviceptr address;

	CU(cuMemHostRegister_v2(host, size, DEVICE_MAP | flags));
	CU(cuMemHostGetDevicePointer_v2(&address, host, 0));
	return as_pointer(address);
}

static struct ring map_work_queue(const struct gda_wq_attr *attr, unsigned int flags)
{
	return (struct ring){
		.entries = map_for_gpu(attr->buffer, (size_t)attr->num_entries * attr->entry_size,
				       flags),
		.entry_size = attr->entry_size,
		.depth = attr->num_entries,
		.doorbell = map_for_gpu(attr->doorbell, (size_t)getpagesize(),
					CU_MEMHOSTREGISTER_IOMEMORY),
		.max_batch = attr->max_batch,
	};
}

void queues_open(struct queues *queues, struct fid_ep *ep, fi_addr_t peer,
		 const struct buffer *buffer, struct remote remote)
{
	struct port *port = &queues->port.port;
	struct gda_wq_attr sq, rq;
	uint16_t qp;

	use_gpu(0);
	*queues = (struct queues){ .keys.lkey = (uint32_t)gda->get_mr_lkey(buffer->mr) };
	OK(gda->query_qp_wqs(ep, &sq, &rq));
	assert_true(sq.entry_size == 64 && rq.entry_size == 16 && sq.max_batch);
	queues->port.sends = map_work_queue(&sq, CU_MEMHOSTREGISTER_IOMEMORY);
	queues->port.receives = map_work_queue(&rq, 0);
	OK(gda->query_addr(ep, peer, &queues->port.ah, &qp, &port->peer.qkey));
	port->peer.qp = qp;
	port->peer.memory = remote.address;
	port->peer.rkey = (uint32_t)remote.key;
	port->memory = buffer->bytes;
	port->mr = &queues->keys;
}

void queues_close(const struct queues *queues)
{
	CU(cuMemHostUnregister(queues->port.sends.entries));
	CU(cuMemHostUnregister(queues->port.sends.doorbell));
	CU(cuMemHostUnregister(queues->port.receives.entries));
	CU(cuMemHostUnregister(queues->port.receives.doorbell));
}

struct ring ring_of_cq(struct fid_cq *cq)
{
	struct gda_cq_attr attr;

	OK(gda->query_cq(cq, &attr));
	assert_int_equal(attr.entry_size, sizeof(struct raw_cqe));
	return (struct ring){ .entries = attr.buffer,
			      .entry_size = attr.entry_size,
			      .depth = attr.num_entries };
}

static void *kernel_main(void *kernel)
{
	(*(void (**)(void))kernel)();
	return NULL;
}

void run_kernel(void (*kernel)(void))
{
	pthread_t thread;

	OK(pthread_create(&thread, NULL, kernel_main, &kernel));
	OK(pthread_join(thread, NULL));
}
