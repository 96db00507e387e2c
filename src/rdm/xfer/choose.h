/* SPDX-License-Identifier: BSD-2-Clause */
/* Which protocol an operation uses. These are pure functions of what is known about it. */
#ifndef RDM_CHOOSE_H
#define RDM_CHOOSE_H

#include <stdbool.h>
#include <stdint.h>

enum choice {
	CHOICE_ASK_PEER, /* it depends on a handshake that has not come */
	CHOICE_EAGER,
	CHOICE_MEDIUM,
	CHOICE_LONG_CTS,
	CHOICE_LONG_READ,
	CHOICE_RUNT_READ,
	CHOICE_RDMA,
	CHOICE_EMULATED_READ,
	CHOICE_BARE,
};

struct situation {
	uint64_t length;
	uint64_t eager_limit, medium_limit, read_threshold;
	bool on_device;
	bool exposable; /* the NIC reaches all of the local buffer, or may once it is registered */
	bool we_can_read; /* by the NIC and the endpoint's options */
	bool peer_known;
	bool both_can_read, both_can_write;

	/* For a message. */
	bool may_runt;
	bool may_be_bare, is_bare; /* the peer, which then wants no header */

	/* For an RMA. */
	bool target_reachable;
	bool has_cq_data;
	bool one_request; /* a single write of the NIC's would carry it, with its CQ data */
};

enum choice choose_for_message(const struct situation *situation);
enum choice choose_for_write(const struct situation *situation);
enum choice choose_for_read(const struct situation *situation);

#endif
