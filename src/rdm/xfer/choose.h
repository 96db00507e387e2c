/* SPDX-License-Identifier: BSD-2-Clause */
/* Which protocol an operation uses. These are pure functions of what is known about it. */
#ifndef RDM_XFER_CHOOSE_H
#define RDM_XFER_CHOOSE_H

#include <stdbool.h>
#include <stdint.h>

enum choice {
	CHOICE_ASK_PEER, /* the choice depends on a handshake that has not arrived */
	CHOICE_EAGER,
	CHOICE_MEDIUM,
	CHOICE_LONG_CTS,
	CHOICE_LONG_READ,
	CHOICE_RUNT_READ,
	CHOICE_RDMA,
	CHOICE_EMULATED_READ,
	CHOICE_ZERO_COPY,
};

struct situation {
	uint64_t length;
	uint64_t eager_limit, medium_limit, read_threshold;
	bool on_device;
	bool exposable;	  /* the NIC reaches all of the local buffer, or may after registration */
	bool we_can_read; /* both the NIC and the endpoint's options allow RDMA read */
	bool peer_known;
	bool both_can_read, both_can_write;

	/* These matter only for a message. */
	bool may_runt;
	bool may_be_zero_copy, is_zero_copy; /* a zero-copy receiver wants no header */

	/* These matter only for an RMA. */
	bool target_reachable;
	bool has_cq_data;
	bool one_request; /* one RDMA write would carry the data and the CQ data */
};

enum choice choose_for_message(const struct situation *situation);
enum choice choose_for_write(const struct situation *situation);
enum choice choose_for_read(const struct situation *situation);

#endif
