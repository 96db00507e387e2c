/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keeping in step with a stock peer. It forgets our message ids when it removes our address, it
 * aborts if it gets an id twice, and it tells us of neither. So after a message has timed out, or
 * after a removal at our end, messages and atomics wait while we find out where the peer stands.
 *
 * A query is a write of nothing that asks for a receipt, and has no message id. A peer that has
 * forgotten us answers it with a second handshake as well. A fence is an atomic of nothing, whose
 * receipt comes only if every earlier message has arrived. What has not come after QUERY_ROUNDS
 * round trips of queries is taken never to come.
 *
 *	IN_STEP --removal--> IN_DOUBT --a message waits--> ASKING
 *	IN_STEP --a message times out--> ASKING
 *	ASKING --all is well--> RESUMING --the waiting have their ids--> IN_STEP
 *	ASKING --no receipt--> OUT_OF_STEP
 *	any --a second handshake--> RESUMING at id 0, or OUT_OF_STEP if it forgot a message
 *
 * An efakit peer needs none of this, and its handshake ends any doubt. It answers a query with
 * that alone, so that it is never taken for a stock peer that is out of step.
 */
#ifndef RDM_PEER_RESYNC_H
#define RDM_PEER_RESYNC_H

#include "rdm/peer/peer.h"

/* Transfer ids have 31 bits. A query or a fence has an id with this bit. */
#define RESYNC_ID (1U << 31)

static inline bool resync_is_query(const struct parsed_packet *request)
{
	return request->type == PKT_DC_EAGER_RTW && !request->target_count &&
	       request->id & RESYNC_ID;
}

/* Notes that a message or an atomic failed before it was delivered. */
void resync_on_failure(struct peer *peer, uint32_t msg_id, bool may_have_arrived);

/* Notes that the peer may have forgotten us, as we have removed it or it has restarted its ids. */
void resync_doubt_memory(struct peer *peer);

/* Notes that an operation waits for its message id. A query that has failed is repeated now. */
void resync_on_demand(struct peer *peer);

/* @is_second says that the peer has sent a handshake before. */
void resync_on_handshake(struct peer *peer, bool is_second);

/* A peer that gives its raw address may have forgotten us, but cannot have had a later message. */
static inline void resync_on_raw_address(struct peer *peer)
{
	peer->resync.harmless_id = peer->next_tx_id;
}

void resync_on_receipt(struct peer *peer, uint32_t id);

/* Asks again, since an outage or a long silence may have cost an answer. */
void resync_repeat(struct peer *peer);

/* Notes that every operation that waited has got its id. */
void resync_finish(struct peer *peer);

/* These send the next query and fence, and the fillers that are safe. False means: call again. */
bool resync_try_ask(struct peer *peer);
bool resync_try_fill_gaps(struct peer *peer);

#endif
