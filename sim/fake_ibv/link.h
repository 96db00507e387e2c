/* SPDX-License-Identifier: BSD-2-Clause */
/* What a queue pair knows of another that it sends to. A link is made by the first packet. */
#ifndef SIM_LINK_H
#define SIM_LINK_H

#include "fake_ibv/inbox.h"

#include <sys/types.h>

struct sim_relay;

struct sim_traffic {
	uint64_t requests, bytes;
};

struct sim_link {
	uint32_t nic_id;
	uint16_t qp_number;
	bool has_answered;
	struct sim_link *next;

	struct sim_nic *nic;
	const struct sim_slot *slot;
	uint32_t serial; /* the slot's key when the rest was filled in */
	uint32_t member;
	uint16_t pd;
	struct sim_process *process;
	struct sim_inbox inbox;

	/* The far side's handle for us, as of that count of changes to its handles. */
	uint16_t ah;
	uint32_t ah_changes;

	struct sim_traffic uncounted[SIM_WRITE + 1]; /* by operation; see hw_counters.h */

	pid_t pid; /* 0 if process_vm_readv() cannot reach it */
	struct sim_relay *relay;
};

struct sim_links {
	uint32_t own_nic;
	uint32_t count, buckets;
	struct sim_link **table;
};

/*
 * Finds the queue pair that is at an address now and takes packets. Returns EFA_OK, EFA_UNREACHABLE
 * if there is no such NIC, EFA_REMOTE_BAD_QP, or SIM_BUSY if this process is short of something.
 */
enum efa_status link_resolve(struct sim_links *links, uint32_t nic, uint16_t qp_number,
			     struct sim_link **found);

/* Whether that NIC has ever answered this queue pair. */
bool links_have_reached(const struct sim_links *links, uint32_t nic);

void links_close(struct sim_links *links);

#endif
