// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/proto/select.h"

#include "base/params.h"
#include "rdm/xfer/choose.h"
#include "rdm/proto/protocols.h"

static bool may_be_exposed(const struct transfer *transfer)
{
	for (uint32_t i = 0; i < transfer->buffer.count; i++) {
		const struct segment *segment = &transfer->buffer.segments[i];

		if (segment->on_device &&
		    (!segment_is_registered(segment, ACCESS_REMOTE_READ) ||
		     transfer->peer->rdm->base.options.p2p == FI_HMEM_P2P_DISABLED))
			return false;
	}
	return !transfer->private_copy;
}

static void add_rma_facts(struct transfer *transfer, struct situation *situation)
{
	const struct rdm *rdm = transfer->peer->rdm;

	/* Where peers are taken to be like us, no handshake need ever come to set this. */
	transfer->peer->rdma_flags = handshake_rdma_flags(transfer->peer);
	situation->eager_limit -= transfer->remote_count * sizeof(struct fi_rma_iov);
	situation->read_threshold = params.inter_min_read_write_size;
	situation->has_cq_data = transfer->flags & FI_REMOTE_CQ_DATA;
	situation->target_reachable = true;
	for (uint32_t i = 0; i < transfer->remote_count; i++)
		situation->target_reachable &= !key_is_unreachable(transfer->remote[i].key);
	if (!situation->has_cq_data || !situation->both_can_write || !situation->target_reachable)
		return;
	data_expose_if_worthwhile(transfer, 0);
	situation->one_request = transfer->peer->rdma_flags & FI_REMOTE_CQ_DATA &&
				 transfer->buffer.count <= 1 && transfer->remote_count == 1 &&
				 transfer->length <= endpoint_nic(&rdm->base)->rdma_size &&
				 (transfer->length <= rdm->mtu || data_is_exposed(transfer, 0));
}

static struct situation situation_of(struct transfer *transfer)
{
	const struct peer *peer = transfer->peer;
	const struct rdm *rdm = peer->rdm;
	const uint64_t shared = handshake_features(rdm) & handshake_features_of(peer);
	struct situation situation = {
		.length = transfer->length,
		.eager_limit = rdm->mtu - LONGEST_EAGER_HEADER,
		.medium_limit = params.inter_max_medium_message_size,
		.read_threshold = params.inter_min_read_message_size,
		.on_device = transfer->buffer.on_device,
		.exposable = may_be_exposed(transfer),
		.we_can_read = rdm->base.options.rdma,
		.peer_known = handshake_is_known(peer),
		.both_can_read = handshake_allows_reads(peer),
		.both_can_write = shared & FEATURE_WRITE,
		.may_be_bare = rdm->may_meet_bare_peers,
		.is_bare = peer->is_bare,
		/*
		 * With a runt that is all of the message, nothing comes back to show its delivery.
		 */
		.may_runt = shared & FEATURE_RUNT && !(transfer->flags & FI_DELIVERY_COMPLETE) &&
			    peer->runt_bytes + rdm->mtu <= params.runt_size,
	};

	if (transfer->flags & FI_RMA)
		add_rma_facts(transfer, &situation);
	return situation;
}

void select_log_choice(size_t length, const char *memory, const struct protocol *protocol)
{
	log_at(FI_LOG_DEBUG, "%zu bytes of %s memory go by %s\n", length, memory, protocol->name);
}

const struct protocol *select_protocol(struct transfer *transfer)
{
	static const struct protocol *const protocols[] = {
		[CHOICE_EAGER] = &eager_protocol,
		[CHOICE_MEDIUM] = &medium_protocol,
		[CHOICE_LONG_CTS] = &long_cts_protocol,
		[CHOICE_LONG_READ] = &long_read_protocol,
		[CHOICE_RUNT_READ] = &long_read_protocol,
		[CHOICE_RDMA] = &rdma_protocol,
		[CHOICE_EMULATED_READ] = &emulated_read_protocol,
		[CHOICE_BARE] = &bare_protocol,
	};
	enum choice (*const choose)(const struct situation *situation) =
		transfer->flags & FI_READ  ? choose_for_read :
		transfer->flags & FI_WRITE ? choose_for_write :
					     choose_for_message;
	struct situation situation = situation_of(transfer);
	enum choice choice = choose(&situation);

	if ((choice == CHOICE_LONG_READ || choice == CHOICE_RUNT_READ) &&
	    !data_expose(transfer, ACCESS_REMOTE_READ)) {
		situation.exposable = false;
		choice = choose(&situation);
	}
	if (choice == CHOICE_RUNT_READ) {
		transfer->runt =
			smaller(transfer->length,
				round_down(params.runt_size - transfer->peer->runt_bytes, 64));
		transfer->peer->runt_bytes += transfer->runt;
	}
	if (choice && unlikely(transfer->peer->rdm->logs_choices))
		select_log_choice(transfer->length,
				  !situation.on_device ? "host" :
				  situation.exposable  ? "P2P GPU" :
							 "bounced GPU",
				  protocols[choice]);
	return protocols[choice];
}
