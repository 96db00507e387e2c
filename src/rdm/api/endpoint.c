// SPDX-License-Identifier: BSD-2-Clause
/* Opening, enabling and closing an endpoint. */
#include "base/params.h"
#include "rdm/dispatch.h"
#include "rdm/io/rxq.h"
#include "rdm/shm/path.h"
#include "rdm/proto/inbound.h"
#include "rdm/proto/protocols.h"
#include "rdm/api/rdm.h"

#define MOST_SPARE 4096
#define DEEPEST_RECEIVE_QUEUE 8192
#define LINGER SECOND

/*
 * The stock provider asks for headerless sends only in this setting, and expects it of its peers.
 */
static bool may_meet_bare_peers(const struct rdm *rdm, size_t max_msg_size)
{
	const struct endpoint *endpoint = &rdm->base;

	return params.use_zcpy_rx &&
	       !(endpoint->caps & (FI_DIRECTED_RECV | FI_TAGGED | FI_ATOMIC)) &&
	       !(endpoint->order & FI_ORDER_SAS) && max_msg_size <= rdm->mtu;
}

/*
 * Wide WQEs take more inline, but the send queue holds half as many. So they are used only where
 * that still holds all that the endpoint accepts, which must leave without further calls.
 */
static int open_qp(struct rdm *rdm)
{
	const struct nic *nic = endpoint_nic(&rdm->base);
	const size_t needed = params.tx_queue_size ? params.tx_queue_size : rdm->base.transmit.size;

	return endpoint_open_qp(
		&rdm->base, (struct qp_request){ .wide = needed <= nic->wide_send_queue,
						 .sends = (uint32_t)(params.tx_queue_size ?
									     params.tx_queue_size :
									     nic->send_queue),
						 .receives = DEEPEST_RECEIVE_QUEUE,
						 .receive_sges = 1 });
}

static int enable(struct endpoint *endpoint)
{
	struct rdm *rdm = rdm_of(endpoint);
	int status = open_qp(rdm);

	if (!status)
		status = outbox_open(rdm);
	if (status)
		return status;
	rdm->may_meet_bare_peers = may_meet_bare_peers(
		rdm, smaller(rdm->info_max_msg_size, endpoint->options.limits[LIMIT_MSG]));
	/*
	 * With these, anything can get through in the end, however little more can be registered.
	 */
	for (int size = PACKET_SMALL; size <= PACKET_LARGE && !status; size++)
		status = packet_pool_grow(&rdm->pools[size], (enum packet_size)size, rdm_pd(rdm));
	if (status)
		registration_explain(rdm_pd(rdm), status, 96 * (size_t)rdm->mtu);
	else
		status = inbox_open(rdm);
	if (!status)
		local_open(rdm);
	/* A receive that was posted before now has made the peers look current. */
	rdm->peers.av_changes = 0;
	return status;
}

/*
 * Gives up the operations that the application knows to be unfinished. Injects and replies are not
 * among them, so they get some time to leave.
 */
static void linger(struct rdm *rdm)
{
	const uint64_t deadline = time_now() + LINGER;

	list_for_each(peer, &rdm->peers.all, struct peer, in_all) {
		list_for_each(transfer, &peer->transfers, struct transfer, in_peer) {
			if (transfer->needs && !(transfer->flags & FI_INJECT)) {
				transfer_abort(transfer, STATUS_CANCELLED);
				transfer_run(transfer);
			}
		}
	}
	while ((rdm->packets || rdm->operations) && time_now() < deadline)
		if (!rdm_progress(&rdm->base))
			sched_yield();
}

static void close_rdm(struct endpoint *endpoint)
{
	struct rdm *rdm = rdm_of(endpoint);
	const bool inherited = nic_is_inherited(endpoint_nic(endpoint));

	receives_cancel_from(rdm, NULL);
	if (endpoint->enabled && !inherited)
		linger(rdm);
	qp_close(&endpoint->qp);
	while (rdm->copier.pending && !inherited)
		copier_poll(&rdm->copier);
	receives_forget_messages(rdm);
	local_close(rdm);
	transfers_free(rdm);
	peers_free(rdm);
	for (int size = 0; size < PACKET_SIZES; size++)
		slabs_free(&rdm->pools[size].slabs, rdm_pd(rdm));
	inbox_close(rdm);
	outbox_close(rdm);
	copier_close(&rdm->copier, inherited);
	for (int i = 0; i < HELD_SIZES; i++)
		pool_empty(&rdm->held[i]);
	pool_empty(&rdm->receives);
	pool_empty(&rdm->unexpected);
	index_clear(&rdm->early);
	index_clear(&rdm->waiting);
	index_clear(&rdm->assembling);
	free(rdm);
}

int rdm_open(struct domain *domain, const struct fi_info *info, enum info_type info_type,
	     struct fid_ep **fid)
{
	static const struct endpoint_kind kind = {
		.enable = enable,
		.close = close_rdm,
		.progress = rdm_progress,
		.deadline = rdm_deadline,
		.is_idle = rdm_is_idle,
		.cancel = receive_cancel,
		.read = rdm_read,
		.on_av_event = peers_hear_of_addresses,
	};
	const struct nic *nic = domain->pd.nic;
	const size_t held_sizes[HELD_SIZES] = { 128, KIB, nic->mtu };
	struct rdm *rdm = calloc(1, sizeof(*rdm));

	if (!rdm)
		return -FI_ENOMEM;
	endpoint_init(&rdm->base, &kind, domain, info, info_type);
	rdm->base.fid.msg = &rdm_message_ops;
	rdm->base.fid.tagged = &rdm_tagged_ops;
	rdm->base.fid.rma = &rdm_rma_ops;
	rdm->base.fid.atomic = &rdm_atomic_ops;
	rdm->local.countdown = UINT32_MAX;
	rdm->mtu = nic->mtu;
	rdm->largest_write = nic->rdma_size;
	rdm->largest_read = smaller(nic->rdma_size, params.inter_read_segment_size);
	rdm->info_max_msg_size =
		info->ep_attr->max_msg_size ? info->ep_attr->max_msg_size : SIZE_MAX;
	rdm->fast_limit = smaller(nic->mtu - LONGEST_EAGER_HEADER,
				  larger(params.inter_min_read_message_size, 1) - 1);
	rdm->inline_below = nic->inline_size >= INLINE_SIZE ? rdm->fast_limit + 1 : 0;
	rdm->logs_choices = fi_log_enabled(&provider, FI_LOG_DEBUG, FI_LOG_CORE);
	rdm->copier.permitted = &rdm->base.options.cuda_permitted;
	rdm->transfers.entry_size = sizeof(struct transfer);
	peers_init(&rdm->peers);
	packet_pools_init(rdm->pools, nic->mtu,
			  (uint32_t)larger(rdm->base.transmit.size, MOST_SPARE),
			  info->caps & FI_HMEM);
	packets_init(&rdm->outbox);
	for (size_t i = 0; i < ARRAY_SIZE(rdm->matchers); i++)
		matcher_init(&rdm->matchers[i]);
	pool_init(&rdm->receives, sizeof(struct receive), MOST_SPARE);
	pool_init(&rdm->unexpected, unexpected_size, MOST_SPARE);
	for (int i = 0; i < HELD_SIZES; i++)
		pool_init(&rdm->held[i], sizeof(struct held) + held_sizes[i],
			  smaller(MOST_SPARE, 4 * MIB / held_sizes[i]));
	list_init(&rdm->claimed);
	list_init(&rdm->owed);
	list_init(&rdm->backing_off);
	list_init(&rdm->watched);
	*fid = &rdm->base.fid;
	return 0;
}
