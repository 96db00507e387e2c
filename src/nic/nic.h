/* SPDX-License-Identifier: BSD-2-Clause */
/* This machine's EFA devices. They are found at first use and stay open until unloading. */
#ifndef NIC_NIC_H
#define NIC_NIC_H

#include "base/base.h"

#define FIRST_GENERATION_PART 0xefa0
#define NIC_NAME_SIZE 64

struct nic {
	struct ibv_context *context;
	char name[NIC_NAME_SIZE];
	char firmware[64];
	uint8_t gid[16];
	uint32_t vendor, part;
	uint32_t verbs_abi; /* the version of the kernel's verbs interface */
	uint64_t bits_per_second;
	bool link_up;
	bool on_pci;
	struct fi_pci_attr pci;

	bool can_read, can_write, can_write_unsolicited, can_set_rnr_retry, can_report_gid;
	bool lacks_peer_memory; /* the driver says that it can pin no device memory by address */
	bool can_put_cq_in_dmabuf;
	uint32_t mtu, inline_size, rdma_size;
	uint32_t send_queue, receive_queue, send_sges, receive_sges; /* the limits of one QP */
	uint32_t wide_inline_size, wide_send_queue; /* with 128-byte WQEs, or else 0 */
	uint32_t qps, cqs, cq_entries, mrs, ahs;
	uint32_t counters;	/* completion counters; 0 if the NIC or rdma-core has none */
	uint64_t largest_count; /* of such a counter */

	unsigned int forks; /* fork_count() when the device was opened */
	struct nic *next;
};

/* Returns the list of NICs that FI_EFA_IFACE allows, or NULL if there are none. */
const struct nic *nic_list(void);

/* Whether any NIC of this machine has @gid, even one that FI_EFA_IFACE leaves out. */
bool nic_is_of_this_node(const uint8_t gid[16]);

/* Whether a forked child lacks the registered pages, as it does after ibv_fork_init(). */
bool nic_hides_pages(void);

/* Whether this process is a forked child, in which @nic and its objects are the parent's. */
static inline bool nic_is_inherited(const struct nic *nic)
{
	return nic->forks != fork_count();
}

#endif
