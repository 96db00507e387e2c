/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Memory ordering between the CPU and the NIC. The send ring is the NIC's memory, mapped
 * write-combining. Doorbells are uncached. The receive and completion rings are ordinary memory
 * that the NIC reaches by DMA (see efa_verbs.c in the kernel driver).
 *
 * Only hardware can show that a barrier is missing. Each is therefore the instruction that
 * rdma-core's util/udma_barrier.h has for the purpose, placed where providers/efa/verbs.c has it.
 */
#ifndef NIC_BARRIER_H
#define NIC_BARRIER_H

#include "base/base.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
#if defined(__x86_64__)
#define HAS_DEVICE_BARRIERS true
#define BARRIER(x86_64, aarch64) __asm__ volatile(x86_64 ::: "memory")
#elif defined(__aarch64__)
#define HAS_DEVICE_BARRIERS true
#define BARRIER(x86_64, aarch64) __asm__ volatile(aarch64 ::: "memory")
#else
/* No other architecture has an EFA. Such a build uses the verbs back end, which needs none. */
#define HAS_DEVICE_BARRIERS false
#define BARRIER(x86_64, aarch64) ((void)0)
#endif
// NOLINTEND(bugprone-macro-parentheses)

/*
 * Precedes the first WQE of a batch, like mmio_wc_start(). Write-combined stores are unordered, so
 * they could otherwise pass the last doorbell, or the stores that filled the data buffer.
 */
static ALWAYS_INLINE void barrier_before_wqes(void)
{
	BARRIER("sfence", "dsb st");
}

/*
 * Follows the last WQE of a batch, like mmio_flush_writes(). It empties this CPU's write-combining
 * buffers, which the doorbell could otherwise pass.
 */
static ALWAYS_INLINE void barrier_after_wqes(void)
{
	BARRIER("sfence", "dsb st");
}

/*
 * Orders receive descriptors before their doorbell, like udma_to_device_barrier(). x86-64 keeps
 * those stores in order by itself.
 */
static ALWAYS_INLINE void barrier_after_descriptors(void)
{
	BARRIER("", "dmb oshst");
}

/*
 * Orders the load of a CQE's phase before loads of its other fields and of the received data, like
 * udma_from_device_barrier(). On aarch64 the NIC is in the outer shareable domain.
 */
static ALWAYS_INLINE void barrier_after_phase(void)
{
	BARRIER("lfence", "dmb oshld");
}

/*
 * Rings a doorbell with one 32-bit store, like mmio_write32() in util/mmio.h. We add release order,
 * which keeps our loads of a CQE ahead of the doorbell that frees its slot, and which
 * ThreadSanitizer understands.
 */
static ALWAYS_INLINE void doorbell_write(uint32_t *doorbell, uint32_t value)
{
	atomic_store_explicit((volatile _Atomic uint32_t *)doorbell, value, memory_order_release);
}

#endif
