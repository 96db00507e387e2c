/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What this process knows of the QPs that it sends to. A link is made by the first packet, and all
 * QPs of a NIC share it, so mappings grow with the number of peers and not with the number of
 * pairs.
 */
#ifndef SIM_LINK_H
#define SIM_LINK_H

#include "device/inbox.h"
#include "device/nic.h"

#include <sys/types.h>

struct sim_relay;
struct sim_landing;

/* A peer is a process that this one sends to, and may be this process itself. */
struct sim_peer {
	uint32_t member;
	bool is_self;
	pid_t pid; /* 0 if process_vm_readv() cannot reach the peer */
	struct sim_process *process;
	struct sim_inbox *inbox;
	struct sim_relay *relay;
	unsigned int links;
	struct sim_peer *next;

	/*
	 * @landings lists the sends whose payloads wait in the peer's inbox, oldest first; see
	 * landing.h.
	 */
	struct sim_landing *landings, **landings_end;
	struct sim_peer *next_awaited;
	uint64_t awaited_since;
	uint32_t checks;
	bool was_woken;
	uint32_t stopped_at; /* the inbox's head when the peer was found stopped */
	bool is_stopped;
};

struct sim_link {
	uint32_t own_nic, nic_id;
	uint16_t qp_number;
	struct sim_link *next;

	struct sim_nic *nic;
	const struct sim_slot *slot;
	uint32_t serial; /* the slot's key when the rest was filled in, or 0 */
	uint16_t pd, qp_index;
	uint32_t descriptors;
	struct sim_peer *peer;
	struct sim_qp_file *file;

	/* @ah is the receiver's AH for our NIC, as of @ah_changes changes to the receiver's AHs. */
	uint16_t ah;
	uint32_t ah_changes;
};

/*
 * Finds the link to the QP that has this address now and takes packets. Returns EFA_OK,
 * EFA_UNREACHABLE if there is no such NIC, EFA_REMOTE_BAD_QP, or SIM_LOST if this process is short
 * of memory or descriptors.
 */
enum efa_status link_resolve(uint32_t own_nic, uint32_t nic, uint16_t qp_number,
			     struct sim_link **found);

/* Frees the links whose QPs are gone. */
void links_sweep(void);

#endif
