/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds out lazily whether a NIC can reach a GPU (P2P): the first registration of a real buffer is
 * the probe. The verdict is kept for each pair of a NIC and a GPU, for the life of the process.
 */
#ifndef MEM_P2P_H
#define MEM_P2P_H

#include "include/efakit.h"
#include "mem/region.h"

/* Registers a region of device memory with the NIC, or else sets its why_unreachable. */
void p2p_register(struct region *region, struct pd *pd, const struct registration_request *request);

/* Whether the errno of a dma-buf's registration means that dma-bufs are refused as such. */
bool p2p_is_refusal(int status);

enum efakit_p2p_verdict p2p_verdict(const struct nic *nic, enum fi_hmem_iface iface, int device,
				    const char **reason);

/* Whether a verdict, or what the drivers say of themselves, shows that P2P will not work. */
bool p2p_is_ruled_out(const struct nic *nic);

/*
 * Probes with a test buffer, for a caller that cannot wait for a real one. Returns 0 if P2P works.
 */
int p2p_demand(struct pd *pd);

#endif
