/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What efakit's provider can tell an application beyond libfabric's interface.
 *
 *	struct efakit_domain_ops *ops;
 *
 *	if (!fi_open_ops(&domain->fid, EFAKIT_DOMAIN_OPS, 0, (void **)&ops, NULL))
 *		verdict = ops->p2p_verdict(domain, FI_HMEM_CUDA, 0, NULL);
 */
#ifndef EFAKIT_H
#define EFAKIT_H

#include <stdbool.h>

#include <rdma/fi_domain.h>

#define EFAKIT_DOMAIN_OPS "efakit domain ops"

enum efakit_p2p_verdict {
	EFAKIT_P2P_UNKNOWN,
	EFAKIT_P2P_SUPPORTED,
	EFAKIT_P2P_UNSUPPORTED,
};

struct efakit_domain_ops {
	size_t size; /* of this struct, to whose end later versions add */

	/*
	 * Returns what is known of P2P between the domain's NIC and GPU @device. The call never
	 * probes. If @reason is not NULL, it is set to a constant string that explains the verdict.
	 */
	enum efakit_p2p_verdict (*p2p_verdict)(struct fid_domain *domain, enum fi_hmem_iface iface,
					       int device, const char **reason);

	/* Whether the NIC can reach the MR's memory. If not, its data goes by bounce buffers. */
	bool (*is_reachable)(struct fid_mr *mr);

	/*
	 * Returns a count of one of the domain's endpoints, such as "eager.sent" or "rnrs", or
	 * -FI_ENOENT. It is a call on the endpoint, as far as the threading level is concerned.
	 */
	int64_t (*count)(struct fid_ep *endpoint, const char *name);

	/* Returns the name of each count in turn, and then NULL. The order may change. */
	const char *(*count_name)(size_t index);
};

#endif
