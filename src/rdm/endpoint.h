/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint of the efa fabric: one part from each layer. The endpoint's lock guards them all. */
#ifndef RDM_ENDPOINT_H
#define RDM_ENDPOINT_H

#include "rdm/peer/table.h"
#include "rdm/proto/inbound.h"
#include "rdm/shm/path.h"

struct rdm {
	struct endpoint base;
	struct peers peers;

	/* These limits are for operations that need no transfer. */
	size_t max_eager_size;
	size_t inline_below; /* @max_eager_size + 1, or 0 if a WQE holds less than INLINE_SIZE */
	size_t max_read_size, max_write_size;

	struct transfers transfers;
	struct io io;
	struct receives receives;
	struct inbound inbound;
	struct shm_path shm_path;
	size_t info_max_msg_size;
};

static inline struct rdm *rdm_of(const struct endpoint *endpoint)
{
	return container_of(endpoint, struct rdm, base);
}

#endif
