// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/xfer/choose.h"

/* Each packet to or from a GPU costs a copy, so there a read pays from the second packet on. */
static bool is_worth_reading(const struct situation *situation)
{
	return situation->exposable && situation->we_can_read && situation->length &&
	       (situation->length >= situation->read_threshold ||
		(situation->on_device && situation->length > situation->eager_limit));
}

enum choice choose_for_message(const struct situation *situation)
{
	if ((is_worth_reading(situation) || situation->may_be_zero_copy) && !situation->peer_known)
		return CHOICE_ASK_PEER;
	if (situation->is_zero_copy)
		return CHOICE_ZERO_COPY;
	if (is_worth_reading(situation) && situation->both_can_read)
		return situation->on_device && situation->may_runt ? CHOICE_RUNT_READ :
								     CHOICE_LONG_READ;
	if (situation->length <= situation->eager_limit)
		return CHOICE_EAGER;
	return situation->length <= situation->medium_limit ? CHOICE_MEDIUM : CHOICE_LONG_CTS;
}

/*
 * RMA always waits for the handshake: the target of an RDMA must have an AH for us, and has one by
 * then. A local buffer that the NIC cannot reach is no obstacle, as the RDMA can use a bounce
 * buffer.
 */
enum choice choose_for_write(const struct situation *situation)
{
	if (!situation->peer_known)
		return CHOICE_ASK_PEER;
	if (situation->both_can_write && situation->target_reachable &&
	    (!situation->has_cq_data || situation->one_request))
		return CHOICE_RDMA;
	if (is_worth_reading(situation) && situation->both_can_read)
		return CHOICE_LONG_READ;
	return situation->length <= situation->eager_limit ? CHOICE_EAGER : CHOICE_LONG_CTS;
}

enum choice choose_for_read(const struct situation *situation)
{
	if (!situation->peer_known)
		return CHOICE_ASK_PEER;
	return situation->both_can_read && situation->target_reachable ? CHOICE_RDMA :
									 CHOICE_EMULATED_READ;
}
