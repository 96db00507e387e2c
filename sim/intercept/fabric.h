/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Running the device inside a program's calls into libfabric, for a provider that drives the rings.
 *
 * fi_fabric() is interposed. From there each object of an efa provider gets its own copies of its
 * tables of operations, which call the provider's and run the device before or after. No provider
 * can tell. fabric.c does this for fabrics and domains, completions.c for CQs and counters,
 * endpoint.c for endpoints, and gda.c for the extension that gives queues to a GPU.
 */
#ifndef SIM_FABRIC_H
#define SIM_FABRIC_H

#include "device/cq.h"

/*
 * Returns EOPNOTSUPP if @caller, a return address, is in a provider that made @cq without
 * passing through here. Its rings would be slow and not replay, so it had better use verbs.
 */
int sim_check_ring_caller(const struct sim_cq *cq, const void *caller);

#endif
