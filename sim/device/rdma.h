/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Moving bytes to and from another process's registered memory, whatever that process is doing.
 *
 * process_vm_readv() does that in one copy. Where it is forbidden, the bytes go through a window
 * that the target's doorbell thread serves.
 */
#ifndef SIM_RDMA_H
#define SIM_RDMA_H

#include "device/link.h"
#include "device/region.h"

/*
 * Reads or writes, as @remote->access says. Starts *@moved bytes in, and advances that, so that a
 * request which returned SIM_BUSY carries on where it stopped.
 */
enum efa_status rdma_move(struct sim_link *link, const struct sim_reach *remote, uint8_t *local,
			  uint32_t *moved);

/* Returns whether this process may write into @peer's memory without the peer's help. */
static inline bool rdma_is_direct(const struct sim_peer *peer)
{
	/* The kernel's copy promises no order within 128 bytes. */
	return peer->pid && !peer->inbox->is_under_memcheck && !inbox_promises_order() &&
	       !atomic_load_explicit(&peer->inbox->in_order, memory_order_relaxed);
}

/* Writes a payload into one buffer of a peer's receive. Returns whether that succeeded. */
bool rdma_write_directly(const struct sim_link *link, const struct sim_reach *reach,
			 const uint8_t *payload);

void copy_in_order(uint8_t *to, const uint8_t *from, size_t length);

/* Stores into this process's registered memory, as the device would. */
static inline void copy_to_memory(uint8_t *to, const uint8_t *from, size_t length)
{
	if (unlikely(inbox_promises_order()))
		copy_in_order(to, from, length);
	else
		memmove(to, from, length);
}

/* Has the doorbell thread serve other members' relay requests. Creating a QP calls this. */
void relay_listen(void);
void relay_unmap(struct sim_relay *relay);

#endif
