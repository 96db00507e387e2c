// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/peer/resync.h"

#include "rdm/peer/control.h"
#include "rdm/peer/handshake.h"
#include "rdm/peer/order.h"

#define QUERY_ROUNDS 16
#define FENCE_ID (1U << 30)
#define SERIAL_MASK (FENCE_ID - 1)

static void resync_enter(struct peer *peer, enum resync_state state)
{
	peer->resync.state = state;
	peer->resync.answers = 0;
	peer_update_fast_path(peer);
	if (state == RESYNC_ASKING) {
		peer_watch(peer);
		peer_defer(peer, WORK_RESYNC);
	} else if (state == RESYNC_RESUMING || state == RESYNC_OUT_OF_STEP) {
		peer_defer(peer, WORK_GAPS | WORK_TURNS);
	}
}

void resync_finish(struct peer *peer)
{
	ASSERT(peer->resync.state == RESYNC_RESUMING);
	resync_enter(peer, RESYNC_IN_STEP);
}

void resync_on_demand(struct peer *peer)
{
	if (peer->resync.state == RESYNC_IN_DOUBT)
		resync_enter(peer, RESYNC_ASKING);
	else if (peer->resync.state != RESYNC_ASKING)
		peer_defer(peer, WORK_TURNS);
	else if (peer->failure && !peer->tx_packets)
		resync_repeat(peer);
}

void resync_on_failure(struct peer *peer, uint32_t msg_id, bool may_have_arrived)
{
	struct resync *resync = &peer->resync;
	const enum gap gap = order_note_gap(peer, msg_id, may_have_arrived);
	const bool is_in_doubt = gap == GAP_IN_DOUBT;

	if (peer_is_gone(peer) || resync->state == RESYNC_OUT_OF_STEP)
		return;
	if (gap == GAP_STAYS) {
		resync->has_lasting_gap = true;
		resync_enter(peer, RESYNC_OUT_OF_STEP);
		endpoint_report_error(peer_endpoint(peer), STATUS_OUT_OF_STEP, &peer->address);
		return;
	}
	if (is_in_doubt &&
	    (!resync->may_lack_message || (int32_t)(msg_id - resync->last_doubt) > 0)) {
		resync->may_lack_message = true;
		resync->last_doubt = msg_id;
	}
	/* A filler waits for the answer too, and the peer's later messages wait for the filler. */
	if (is_in_doubt || resync->state == RESYNC_IN_DOUBT)
		resync_enter(peer, RESYNC_ASKING);
}

void resync_doubt_memory(struct peer *peer)
{
	struct resync *resync = &peer->resync;
	const bool is_urgent =
		resync->state == RESYNC_ASKING || resync->state == RESYNC_RESUMING || peer->gaps;

	if (peer_is_efakit(peer) || peer_is_gone(peer) || peer->next_tx_id == FIRST_MSG_ID ||
	    resync->state == RESYNC_OUT_OF_STEP)
		return;
	resync->may_have_forgotten = true;
	resync->harmless_id = peer->next_tx_id;
	resync->awaits_answer = false;
	resync_enter(peer, is_urgent ? RESYNC_ASKING : RESYNC_IN_DOUBT);
}

static void resync_give_up(struct peer *peer, uint32_t first_lost_id, enum status status)
{
	resync_enter(peer, RESYNC_OUT_OF_STEP);
	endpoint_report_error(peer_endpoint(peer), status, &peer->address);
	peer->peers->ops->end_sends(peer, first_lost_id, status);
}

static void resync_resume(struct peer *peer)
{
	peer->resync = (struct resync){ .query = peer->resync.query,
					.harmless_id = peer->resync.harmless_id };
	order_settle_doubts(peer);
	resync_enter(peer, RESYNC_RESUMING);
}

/*
 * A message that reached the peer after it forgot us waits there, with an id that we would reuse.
 * So may one that it was holding back: stock reuses a reorder buffer without emptying it.
 */
static void resync_on_forgetting(struct peer *peer)
{
	struct resync *resync = &peer->resync;
	const uint32_t oldest_id = peer->next_tx_id - INT32_MAX;
	const bool may_hold_messages = peer->next_tx_id != resync->harmless_id ||
				       resync->state == RESYNC_OUT_OF_STEP ||
				       resync->fence != FENCE_NONE;

	control_drop_parked(peer);
	handshake_send(peer);
	peer->peers->ops->end_sends(peer, oldest_id, STATUS_PEER_FORGOT);
	if (order_drop_gaps(peer) && !may_hold_messages) {
		peer->next_tx_id = resync->harmless_id = FIRST_MSG_ID;
		resync_resume(peer);
		return;
	}
	resync->has_forgotten_messages = true;
	if (resync->state != RESYNC_OUT_OF_STEP)
		resync_give_up(peer, oldest_id, STATUS_PEER_FORGOT);
}

void resync_on_handshake(struct peer *peer, bool is_second)
{
	if (!peer_is_efakit(peer) && is_second)
		resync_on_forgetting(peer);
	else if (!peer_is_efakit(peer))
		order_settle_doubts(peer);
	else if (peer->resync.state != RESYNC_IN_STEP && !peer->resync.has_lasting_gap)
		resync_resume(peer);
}

static void resync_on_answer(struct peer *peer)
{
	struct resync *resync = &peer->resync;

	resync->awaits_answer = false;
	peer_defer(peer, WORK_RESYNC);
	if ((!resync->may_have_forgotten && resync->fence == FENCE_POSTED) ||
	    ++resync->answers < QUERY_ROUNDS)
		return;
	if (!resync->may_have_forgotten) {
		resync_give_up(peer, resync->last_doubt, STATUS_OUT_OF_STEP);
		return;
	}
	resync->may_have_forgotten = false;
	resync->fence = FENCE_NONE;
	resync->answers = 0;
	if (resync->may_lack_message)
		peer_defer(peer, WORK_GAPS);
	else
		resync_resume(peer);
}

void resync_on_receipt(struct peer *peer, uint32_t id)
{
	struct resync *resync = &peer->resync;

	if (id == (RESYNC_ID | (resync->query & SERIAL_MASK))) {
		if (resync->state == RESYNC_ASKING && resync->awaits_answer)
			resync_on_answer(peer);
	} else if (id == (RESYNC_ID | FENCE_ID | (resync->fence_id & SERIAL_MASK)) &&
		   resync->may_lack_message && !resync->has_forgotten_messages &&
		   (int32_t)(resync->fence_id - resync->last_doubt) >= 0) {
		resync->may_lack_message = false;
		if (!resync->may_have_forgotten)
			resync_resume(peer);
	}
}

void resync_repeat(struct peer *peer)
{
	struct resync *resync = &peer->resync;

	if (resync->state != RESYNC_ASKING)
		return;
	resync->awaits_answer = false;
	if (status_is_peer_failure(peer->failure)) {
		resync->fence = FENCE_NONE;
		resync->answers = 0;
	}
	peer_defer(peer, WORK_RESYNC);
}

static void filler_succeeded(struct packet *packet)
{
	struct peer *peer = packet->peer;

	if (peer->resync.fence == FENCE_POSTED && peer->resync.fence_id == packet->msg_id) {
		peer->resync.fence = FENCE_ARRIVED;
		peer->resync.answers = 0;
	}
	order_note_delivered(peer, packet->msg_id);
	packet_put(peer_io(peer), packet);
}

static void filler_failed(struct packet *packet, enum status status)
{
	struct peer *peer = packet->peer;

	if (peer->resync.fence_id == packet->msg_id)
		peer->resync.fence = FENCE_NONE;
	resync_on_failure(peer, packet->msg_id, status_may_have_arrived(status));
	packet_put(peer_io(peer), packet);
}

/* A fence is a filler that asks for a receipt. */
static const struct packet_owner filler_owner = {
	.succeeded = filler_succeeded,
	.failed = filler_failed,
	.is_internal = true,
};

bool resync_try_fill_gaps(struct peer *peer)
{
	if (peer_is_gone(peer) || peer->resync.has_forgotten_messages)
		order_drop_gaps(peer);
	return !peer->gaps || peer->resync.may_have_forgotten ||
	       order_fill_gaps(peer, &filler_owner);
}

static bool resync_try_send_fence(struct peer *peer)
{
	struct parsed_packet fence;

	order_init_filler(peer, PKT_DC_WRITE_RTA, &fence);
	fence.msg_id = peer->next_tx_id;
	fence.id = RESYNC_ID | FENCE_ID | (fence.msg_id & SERIAL_MASK);
	if (!control_send_request(peer, &fence, &filler_owner))
		return false;
	peer->resync.fence_id = order_take_id(peer);
	peer->resync.fence = FENCE_POSTED;
	return true;
}

/* The query gives our raw address, as the peer may no longer know it. */
static bool resync_try_send_query(struct peer *peer)
{
	struct parsed_packet query;

	control_init_request(peer, PKT_DC_EAGER_RTW, &query);
	query.flags = FLAG_RAW_ADDRESS | FLAG_RMA;
	query.id = RESYNC_ID | (++peer->resync.query & SERIAL_MASK);
	peer->resync.awaits_answer = control_send_request(peer, &query, NULL);
	return peer->resync.awaits_answer;
}

/* The fence waits for one answer, so that it is not spent on a peer that is out of reach. */
bool resync_try_ask(struct peer *peer)
{
	const struct resync *resync = &peer->resync;

	if (resync->state != RESYNC_ASKING || resync->awaits_answer || peer_is_gone(peer))
		return true;
	if (resync->answers && !resync->may_have_forgotten && resync->fence == FENCE_NONE &&
	    order_has_room(peer) && !resync_try_send_fence(peer))
		return false;
	return resync_try_send_query(peer);
}
