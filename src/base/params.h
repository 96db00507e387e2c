/* SPDX-License-Identifier: BSD-2-Clause */
/* The FI_EFA_* variables. Each is declared once, here, and read when the provider loads. */
#ifndef BASE_PARAMS_H
#define BASE_PARAMS_H

#include "base/base.h"

#define PARAM_UNSET SIZE_MAX

/* Each entry has a name, a type, a default, a minimum, a maximum and the text for `fi_info -e`. */
#define PARAMS(X)                                                                                        \
	X(tx_size, SIZE_T, 0, 0, MIB,                                                                    \
	  "Operations in flight to one peer before -FI_EAGAIN (default: the send queue's depth)")        \
	X(rx_size, SIZE_T, 0, 0, MIB,                                                                    \
	  "Packets that an endpoint takes unpolled (default: a quarter of the device's queue)")          \
	X(tx_queue_size, INT, 0, 0, MIB,                                                                 \
	  "Depth of the device's send queue (default: the most it allows)")                              \
	X(cq_size, INT, 1024, 1, 16 * MIB,                                                               \
	  "Entries that a completion queue starts with (default: 1024)")                                 \
	X(tx_min_credits, INT, 32, 1, 65535,                                                             \
	  "Packets that one clear-to-send allows (default: 32)")                                         \
	X(use_device_rdma, BOOL, PARAM_UNSET, 0, 1,                                                      \
	  "Use the device's RDMA read and write (default: wherever it has them)")                        \
	X(use_unsolicited_write_recv, BOOL, 1, 0, 1,                                                     \
	  "Let a write with CQ data arrive without a receive, if the device can (default: yes)")         \
	X(use_data_path_direct, BOOL, 1, 0, 1,                                                           \
	  "Drive the device's rings without libefa, where that can be done (default: yes)")              \
	X(use_hw_cntr, BOOL, 1, 0, 1,                                                                    \
	  "Let the device count for the counters of efa-direct, if it can (default: yes)")               \
	X(use_huge_page, BOOL, 1, 0, 1,                                                                  \
	  "Put large pools of buffers in huge pages, if the system has any (default: yes)")              \
	X(enable_shm_transfer, BOOL, 1, 0, 1,                                                            \
	  "Use libfabric's shm provider within a node (default: yes)")                                   \
	X(use_zcpy_rx, BOOL, 1, 0, 1,                                                                    \
	  "Expect that a peer of the stock provider may ask for headerless sends (default: yes)")        \
	X(inter_max_medium_message_size, INT, 64 * KIB, 0, 1024 * MIB,                                   \
	  "Largest message that is sent without asking the receiver (default: 65536)")                   \
	X(inter_min_read_message_size, INT, MIB, 0, SIZE_MAX - 1,                                        \
	  "Smallest host message that the receiver fetches by RDMA read (default: 1048576)")             \
	X(inter_min_read_write_size, INT, 64 * KIB, 0, SIZE_MAX - 1,                                     \
	  "Smallest emulated write that the target fetches by RDMA read (default: 65536)")               \
	X(inter_read_segment_size, INT, 1024 * MIB, 4 * KIB, SIZE_MAX - 1,                               \
	  "Largest single RDMA read (default: 1073741824)")                                              \
	X(inter_max_gdrcopy_message_size, INT, 32 * KIB, 0, SIZE_MAX - 1,                                \
	  "Largest copy to a GPU that gdrcopy makes (default: 32768)")                                   \
	X(runt_size, INT, 307200, 0, 1024 * MIB,                                                         \
	  "Bytes of GPU messages to one peer that may be sent ahead of its reads (default: 307200)")     \
	X(max_memcpy_size, SIZE_T, 4 * KIB, 0, SIZE_MAX - 1,                                             \
	  "Largest piece of a registered host buffer that is copied, not sent in place (default: 4096)") \
	X(mr_cache_enable, BOOL, 1, 0, 1,                                                                \
	  "Keep the registrations that are made for unregistered buffers (default: yes)")                \
	X(mr_max_cached_count, SIZE_T, PARAM_UNSET, 0, SIZE_MAX - 1,                                     \
	  "Registrations that a domain keeps (default: 8192)")                                           \
	X(mr_max_cached_size, SIZE_T, PARAM_UNSET, 0, SIZE_MAX - 1,                                      \
	  "Bytes of registrations that a domain keeps (default: no limit)")                              \
	X(unexpected_limit, SIZE_T, 0, 0, SIZE_MAX / 4,                                                  \
	  "Bytes of unexpected messages before senders wait (default: 256 MiB, more if stuck)")          \
	X(timeout_interval, INT, 50, 0, 1000000000,                                                      \
	  "Microseconds before the first retry to a receiver that was not ready (default: 50)")          \
	X(max_timeout, INT, 10000, 1, 1000000000,                                                        \
	  "Most microseconds between such retries (default: 10000)")                                     \
	X(close_timeout, INT, 5000, 0, 1000000000,                                                       \
	  "Milliseconds that closing an endpoint waits to send what it owes (default: 5000)")            \
	X(yield_to_stock, BOOL, 1, 0, 1,                                                                 \
	  "Let stock serve Neuron, ROCm, Gaudi, or a libfabric that fails its trial (default: yes)")     \
	X(print_counts, BOOL, 0, 0, 1,                                                                   \
	  "Print each endpoint's counts to standard error when it is closed (default: no)")              \
	X(fork_safe, BOOL, 0, 0, 1,                                                                      \
	  "Call ibv_fork_init even if verbs does not ask for it (default: only if it does)")

#define PARAM_FIELD(name, type, fallback, lowest, highest, help) size_t name;

struct params {
	PARAMS(PARAM_FIELD)
	char *iface; /* NULL for all NICs */

	/* libfabric's FI_HMEM_* variables, which it gives a provider no call to query. */
	bool p2p_disabled, use_gdrcopy, use_dmabuf;

	size_t shrink;
};

extern struct params params;

/*
 * FI_EFA_SHRINK brings wrap-around and exhaustion within a test's reach. At 1, id spaces and pools
 * are tiny; at 2, message ids also start just below 2^32. A release build has no code for it.
 */
#ifdef EFAKIT_DEBUG
#define SHRINK_LEVEL params.shrink
#else
#define SHRINK_LEVEL 0
#endif
#define UNLESS_SHRUNK(usual, tiny) (SHRINK_LEVEL ? (tiny) : (usual))

void params_load(void);

#endif
