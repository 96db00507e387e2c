// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/proto/select.h"

#include "base/params.h"
#include "rdm/peer/features.h"
#include "rdm/proto/protocols.h"
#include "rdm/xfer/choose.h"
#include "rdm/xfer/guard.h"
#include "rdm/xfer/rdma.h"
#include "rdm/xfer/staging.h"

/* Whether a peer could read the buffer, once its host segments were registered. */
static bool buffer_is_exposable(const struct transfer *transfer)
{
	for (uint32_t i = 0; i < transfer->buffer.count; i++) {
		const struct segment *segment = &transfer->buffer.segments[i];

		if (segment->on_device &&
		    !segment_is_reachable(transfer_endpoint(transfer), segment, ACCESS_REMOTE_READ))
			return false;
	}
	return !transfer->private_copy;
}

static void situation_add_rma(struct situation *situation, struct transfer *transfer)
{
	struct peer *peer = transfer->peer;

	/* With FI_OPT_EFA_HOMOGENEOUS_PEERS, no handshake need ever come to set these flags. */
	peer->rdma_flags = peer_rdma_flags(peer);
	situation->eager_limit -= transfer->remote_count * sizeof(struct fi_rma_iov);
	situation->read_threshold = params.inter_min_read_write_size;
	situation->has_cq_data = transfer->flags & FI_REMOTE_CQ_DATA;
	situation->target_reachable = !peer->lacks_p2p;
	for (uint32_t i = 0; i < transfer->remote_count; i++)
		situation->target_reachable &=
			!key_is_unreachable(transfer->remote[i].key & ~KEY_AVOIDS_SHM);
	if (!situation->has_cq_data || !situation->both_can_write || !situation->target_reachable)
		return;
	rdma_register_large(transfer, 0);
	situation->one_request =
		peer->rdma_flags & FI_REMOTE_CQ_DATA && transfer->buffer.count <= 1 &&
		transfer->remote_count == 1 &&
		transfer->length <= endpoint_nic(transfer_endpoint(transfer))->rdma_size &&
		(transfer->length <= transfer_io(transfer)->mtu ||
		 rdma_reaches_buffer(transfer, 0));
}

static struct situation situation_of(struct transfer *transfer)
{
	const struct peer *peer = transfer->peer;
	const uint32_t mtu = transfer_io(transfer)->mtu;
	const uint64_t shared = peer_shared_features(peer);
	struct situation situation = {
		.length = transfer->length,
		.eager_limit = mtu - LONGEST_EAGER_HEADER,
		.medium_limit = params.inter_max_medium_message_size,
		.read_threshold = params.inter_min_read_message_size,
		.on_device = transfer->buffer.on_device,
		.exposable = buffer_is_exposable(transfer),
		.we_can_read = transfer_endpoint(transfer)->options.rdma,
		.peer_known = peer_features_are_known(peer),
		.both_can_read = peer_allows_reads(peer),
		.both_can_write = shared & FEATURE_WRITE,
		.may_be_zero_copy = transfer->transfers->may_meet_zero_copy_peers,
		.is_zero_copy = peer->wants_zero_copy,
		/* If the runt is the whole message, nothing comes back to show its delivery. */
		.may_runt = shared & FEATURE_RUNT && !transfer_wants_receipt(transfer) &&
			    peer->runt_bytes + mtu <= params.runt_size,
	};

	if (transfer->flags & FI_RMA)
		situation_add_rma(&situation, transfer);
	return situation;
}

static enum choice choose_for(const struct transfer *transfer, const struct situation *situation)
{
	if (transfer->flags & FI_READ)
		return choose_for_read(situation);
	return transfer->flags & FI_WRITE ? choose_for_write(situation) :
					    choose_for_message(situation);
}

void select_log_choice(size_t length, enum memory_kind memory, const struct protocol *protocol)
{
	static const char *const names[] = {
		[MEMORY_HOST] = "host",
		[MEMORY_P2P_GPU] = "P2P GPU",
		[MEMORY_BOUNCED_GPU] = "bounced GPU",
	};

	log_at(FI_LOG_DEBUG, "%zu bytes of %s memory go by %s\n", length, names[memory],
	       protocol->name);
}

const struct protocol *select_protocol(struct transfer *transfer)
{
	static const struct protocol *const protocols[] = {
		[CHOICE_EAGER] = &eager_protocol,
		[CHOICE_MEDIUM] = &medium_protocol,
		[CHOICE_LONG_CTS] = &long_cts_protocol,
		[CHOICE_LONG_READ] = &long_read_protocol,
		[CHOICE_RUNT_READ] = &runt_read_protocol,
		[CHOICE_RDMA] = &rdma_protocol,
		[CHOICE_EMULATED_READ] = &emulated_read_protocol,
		[CHOICE_ZERO_COPY] = &zero_copy_protocol,
	};
	struct situation situation = situation_of(transfer);
	enum choice choice = choose_for(transfer, &situation);

	if (choice != CHOICE_RDMA && choice != CHOICE_ASK_PEER && transfer_needs_order(transfer))
		return &refused_write_protocol;
	if ((choice == CHOICE_LONG_READ || choice == CHOICE_RUNT_READ) &&
	    (!rdma_register(transfer, ACCESS_REMOTE_READ) ||
	     (peer_is_efakit(transfer->peer) && !guard_create(transfer)))) {
		situation.exposable = false;
		choice = choose_for(transfer, &situation);
	}
	if (choice == CHOICE_ASK_PEER)
		return NULL;
	if (unlikely(transfer->transfers->logs_protocols)) {
		const enum memory_kind gpu =
			situation.exposable ? MEMORY_P2P_GPU : MEMORY_BOUNCED_GPU;

		select_log_choice(transfer->length, situation.on_device ? gpu : MEMORY_HOST,
				  protocols[choice]);
	}
	return protocols[choice];
}
