// SPDX-License-Identifier: BSD-2-Clause
/* Opening, enabling and closing an endpoint. */
#include "base/params.h"
#include "rdm/api/rdm.h"
#include "rdm/deferred.h"
#include "rdm/dispatch.h"
#include "rdm/eager.h"
#include "rdm/peer/handshake.h"
#include "rdm/linger.h"
#include "rdm/peer/ah.h"
#include "rdm/peer/pushback.h"
#include "rdm/shm/check.h"
#include "rdm/shm/receive.h"
#include "rdm/xfer/run.h"

#define MIN_RECEIVE_QUEUE 4

/* The stock provider receives by zero copy only in this setting, and expects it of its peers. */
static bool rdm_may_meet_zero_copy_peers(const struct rdm *rdm)
{
	const struct endpoint *endpoint = &rdm->base;

	return params.use_zcpy_rx &&
	       !(endpoint->caps & (FI_DIRECTED_RECV | FI_TAGGED | FI_ATOMIC)) &&
	       !(endpoint->order & FI_ORDER_SAS) &&
	       smaller(rdm->info_max_msg_size, endpoint->options.stated_max_msg_size) <=
		       rdm->io.mtu;
}

/*
 * Wide WQEs take more inline, but the send queue holds half as many. So they are used only where
 * that still holds all that the endpoint accepts, which must leave without further calls.
 */
static int rdm_open_qp(struct rdm *rdm)
{
	const struct nic *nic = endpoint_nic(&rdm->base);
	const size_t needed = params.tx_queue_size ? params.tx_queue_size : rdm->base.transmit.size;
	const size_t depth = params.tx_queue_size ? params.tx_queue_size : nic->send_queue;

	return endpoint_open_qp(
		&rdm->base, (struct qp_request){ .wide = needed <= nic->wide_send_queue,
						 .sends = (uint32_t)depth,
						 .receives = (uint32_t)larger(
							 rdm->base.receive.size, MIN_RECEIVE_QUEUE),
						 .receive_sges = 1 });
}

static int rdm_enable(struct endpoint *endpoint)
{
	struct rdm *rdm = rdm_of(endpoint);
	int error = rdm_open_qp(rdm);

	if (!error)
		error = io_open(&rdm->io);
	if (error)
		return error;
	rdm->transfers.may_meet_zero_copy_peers = rdm_may_meet_zero_copy_peers(rdm);
	shm_path_open(&rdm->shm_path);
	if (atomic_load(&endpoint->av->changes) || receives_are_posted(&rdm->receives))
		io_expect_traffic(&rdm->io);
	/* A receive that was posted before now has synced the peers without attaching shm. */
	rdm->peers.av_changes = 0;
	return 0;
}

static int rdm_cancel(struct endpoint *endpoint, void *context)
{
	/* A receive that has matched, and any other operation, completes as usual. */
	receives_cancel_context(&rdm_of(endpoint)->receives, context);
	return 0;
}

/*
 * Some changes of the address vector cannot wait for the next poll. A first peer may send at once.
 * A deferred shm must open before its first peer sends. An implicit peer must be bound to its entry
 * before that entry is removed.
 */
static void rdm_on_av_event(struct endpoint *endpoint, enum av_event event)
{
	struct rdm *rdm = rdm_of(endpoint);

	endpoint_wake(endpoint);
	if (event == AV_INSERTED_FIRST)
		io_expect_traffic(&rdm->io);
	else if (event == AV_INSERTED_LOCAL && rdm->shm_path.is_deferred)
		peers_sync(&rdm->peers);
	else if (event == AV_WILL_REMOVE && !list_is_empty(&rdm->peers.implicit))
		peers_sync_if_needed(&rdm->peers, endpoint->av);
}

static void rdm_on_p2p_lost(struct endpoint *endpoint)
{
	struct rdm *rdm = rdm_of(endpoint);

	if (endpoint->lock.needed) {
		handshakes_withdraw_p2p(&rdm->peers);
		io_flush(&rdm->io);
	} else {
		endpoint->owes_handshakes = true;
		av_prompt_endpoints(endpoint->av);
	}
	endpoint_wake(endpoint);
}

/* A removal that the endpoint has not seen yet leaves an AH that it can give up. */
static bool rdm_release_ah(struct endpoint *endpoint)
{
	struct rdm *rdm = rdm_of(endpoint);

	if (!peers_are_in_sync(&rdm->peers, endpoint->av)) {
		peers_sync(&rdm->peers);
		endpoint_wake(endpoint);
	}
	return peers_evict_ah(&rdm->peers);
}

static void rdm_close(struct endpoint *endpoint)
{
	struct rdm *rdm = rdm_of(endpoint);
	struct copier *copier = &rdm->transfers.copier;

	pushback_stop(&rdm->peers.pushback);
	receives_cancel_from(&rdm->receives, NULL);
	qp_close(&endpoint->qp);
	while (copier->pending)
		copier_poll(copier);
	receives_drop_messages(&rdm->receives);
	shm_path_close(&rdm->shm_path);
	inbound_free(&rdm->inbound);
	transfers_free(&rdm->transfers);
	receives_free(&rdm->receives);
	peers_free(&rdm->peers);
	io_close(&rdm->io);
	copier_close(copier);
	inspect_close(&endpoint->inspect);
	free(rdm);
}

int rdm_open(struct domain *domain, const struct fi_info *info, enum info_type info_type,
	     struct fid_ep **fid)
{
	static const struct endpoint_kind kind = {
		.enable = rdm_enable,
		.linger = rdm_linger,
		.close = rdm_close,
		.progress = rdm_progress,
		.deadline = rdm_deadline,
		.is_idle = rdm_is_idle,
		.cancel = rdm_cancel,
		.read = rdm_read,
		.on_av_event = rdm_on_av_event,
		.on_p2p_lost = rdm_on_p2p_lost,
		.release_ah = rdm_release_ah,
	};
	const struct nic *nic = domain->pd.nic;
	struct rdm *rdm = calloc(1, sizeof(*rdm));

	if (!rdm)
		return -FI_ENOMEM;
	endpoint_init(&rdm->base, &kind, domain, info, info_type);
	rdm->base.fid.msg = &rdm_message_ops;
	rdm->base.fid.tagged = &rdm_tagged_ops;
	rdm->base.fid.rma = &rdm_rma_ops;
	rdm->base.fid.atomic = &rdm_atomic_ops;
	rdm->max_eager_size = smaller(nic->mtu - LONGEST_EAGER_HEADER,
				      larger(params.inter_min_read_message_size, 1) - 1);
	rdm->inline_below = nic->inline_size >= INLINE_SIZE ? rdm->max_eager_size + 1 : 0;
	rdm->max_read_size = smaller(nic->rdma_size, params.inter_read_segment_size);
	rdm->max_write_size = nic->rdma_size;
	rdm->info_max_msg_size =
		info->ep_attr->max_msg_size ? info->ep_attr->max_msg_size : SIZE_MAX;
	io_init(&rdm->io, &rdm->base, info->caps & FI_HMEM);
	peers_init(&rdm->peers, &rdm->io, &dispatch_peer_ops);
	receives_init(&rdm->receives, &rdm->base, &rdm->io.copies);
	transfers_init(&rdm->transfers, &rdm->peers, &rdm->receives);
	inbound_init(&rdm->inbound, &rdm->transfers);
	shm_path_init(&rdm->shm_path, &rdm->transfers, &shm_path_owner, shm_check_peer);
	*fid = &rdm->base.fid;
	return 0;
}
