/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Moving bytes to and from another process's registered memory, whatever that process is doing.
 *
 * process_vm_readv() does that in one copy. Where it is forbidden, the bytes go through a window
 * that the target's doorbell thread serves.
 */
#ifndef SIM_RDMA_H
#define SIM_RDMA_H

#include "fake_ibv/link.h"
#include "fake_ibv/region.h"

/*
 * Reads or writes, as @remote->access says. Starts *@moved bytes in, and advances that, so that a
 * request which returned SIM_BUSY carries on where it stopped.
 */
enum efa_status rdma_move(struct sim_link *link, const struct sim_reach *remote, uint8_t *local,
			  uint32_t *moved);

void relay_unmap(struct sim_relay *relay);

#endif
