/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Ordering between the CPU and the NIC. The send ring is the NIC's memory, mapped write-combining;
 * doorbells are uncached; the receive and completion rings are ordinary memory that the NIC reaches
 * by DMA (the kernel driver's efa_verbs.c). No simulator can show that one of these is missing, so
 * each is the instruction that rdma-core's util/udma_barrier.h has for the purpose, at the place
 * where its providers/efa/verbs.c puts it.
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
/* No other host has an EFA. Such a build keeps to verbs, whose rings are ordinary memory. */
#define HAS_DEVICE_BARRIERS false
#define BARRIER(x86_64, aarch64) ((void)0)
#endif
// NOLINTEND(bugprone-macro-parentheses)

/*
 * Before the first WQE of a batch, as mmio_wc_start(). Write-combined stores have no order of their
 * own, so they could pass the last doorbell, or the stores that filled the buffer they name.
 */
static ALWAYS_INLINE void barrier_before_wqes(void)
{
	BARRIER("sfence", "dsb st");
}

/*
 * After the last WQE of a batch, as mmio_flush_writes(). It empties this CPU's write-combining
 * buffers, which the doorbell would otherwise pass.
 */
static ALWAYS_INLINE void barrier_after_wqes(void)
{
	BARRIER("sfence", "dsb st");
}

/*
 * Between receive descriptors and their doorbell, as udma_to_device_barrier(). x86-64 keeps those
 * stores in order by itself.
 */
static ALWAYS_INLINE void barrier_after_descriptors(void)
{
	BARRIER("", "dmb oshst");
}

/*
 * Between a CQE's phase and the rest of it or the data it announces, as
 * udma_from_device_barrier(). On aarch64 the NIC is in the outer shareable domain.
 */
static ALWAYS_INLINE void barrier_after_phase(void)
{
	BARRIER("lfence", "dmb oshld");
}

/*
 * One 32-bit store, as mmio_write32() in util/mmio.h. Release order is beyond what that has: it
 * keeps our loads of a CQE ahead of the doorbell that frees its slot, and ThreadSanitizer sees it.
 */
static ALWAYS_INLINE void doorbell_write(uint32_t *doorbell, uint32_t value)
{
	atomic_store_explicit((volatile _Atomic uint32_t *)doorbell, value, memory_order_release);
}

#endif
