/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Copies that the NIC makes between host memory and a region, on a QP that talks only to itself.
 * They serve device memory that neither the CPU nor an accelerator's runtime may touch.
 */
#ifndef MEM_LOOPBACK_H
#define MEM_LOOPBACK_H

#include "mem/accelerator.h"
#include "nic/qp.h"

/* All zeros is a closed loopback, which its first copy opens. */
struct loopback {
	struct qp qp;
	struct ah *ah;
	uint8_t *bounce;
	struct registration registration; /* of @bounce */
	unsigned int outstanding;	  /* the work requests that have yet to complete */
	int status;			  /* of the first of them that failed */
};

struct loopback_copy {
	const struct region *region;
	uint8_t *device, *host;
	size_t length;
	enum direction direction;
	bool may_read; /* RDMA read is allowed; otherwise the data goes as sends */
};

/* Returns once the copy is complete, with 0 or a negative error. */
int loopback_copy(struct loopback *loopback, struct pd *pd, struct loopback_copy copy);

void loopback_close(struct loopback *loopback, struct pd *pd);

#endif
