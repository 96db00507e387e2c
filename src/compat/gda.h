/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * FI_EFA_GDA_OPS, the stock provider's extension for queues that a GPU drives, from fi_ext_efa.h.
 * check_fabric.c compares it with the real header.
 */
#ifndef COMPAT_GDA_H
#define COMPAT_GDA_H

#include "compat/counted.h"
#include "compat/fabric.h"

#define GDA_WQ_HAS_64_BIT_IDS (1 << 0)

/* In libfabric 2.6 and older, the place of @caps is padding. */
struct gda_wq_attr {
	uint8_t *buffer;
	uint32_t entry_size, num_entries;
	uint32_t *doorbell;
	uint32_t max_batch;
	uint16_t caps;
};

struct gda_cq_attr {
	uint8_t *buffer;
	uint32_t entry_size, num_entries;
};

#define GDA_CQ_IN_DMABUF (1 << 0)

struct gda_cq_init_attr {
	uint64_t flags;
	uint8_t *buffer; /* the CPU's mapping of the dma-buf, or NULL */
	uint64_t length, offset;
	uint32_t fd;
};

enum {
	GDA_LOCATION_ADDRESS,
	GDA_LOCATION_DMABUF,
};

struct gda_memory_location {
	uint8_t *ptr;
	uint64_t offset;
	int32_t fd;
	uint32_t reserved;
	uint8_t type, reserved_too[7];
};

/* Bit N of the flags says that words[N] is given. */
struct gda_counter_init_attr {
	uint64_t comp_mask;
	uint32_t flags, reserved;
	struct gda_memory_location words[COUNTER_VALUES];
};

struct gda_ops {
	int (*query_addr)(struct fid_ep *ep, fi_addr_t address, uint16_t *ah, uint16_t *qp,
			  uint32_t *qkey);
	int (*query_qp_wqs)(struct fid_ep *ep, struct gda_wq_attr *sq, struct gda_wq_attr *rq);
	int (*query_cq)(struct fid_cq *cq, struct gda_cq_attr *attr);
	int (*cq_open_ext)(struct fid_domain *domain, struct fi_cq_attr *attr,
			   struct gda_cq_init_attr *memory, struct fid_cq **cq, void *context);
	uint64_t (*get_mr_lkey)(struct fid_mr *mr);
	int (*cntr_open_ext)(struct fid_domain *domain, struct fi_cntr_attr *attr,
			     struct fid_cntr **counter, void *context,
			     struct gda_counter_init_attr *memory);
};

#endif
