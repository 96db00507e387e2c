// SPDX-License-Identifier: BSD-2-Clause
/* One attempt at a work request: the checks of the NIC that posts it, and those of the far one. */
#include "base/clock.h"
#include "config/packet.h"
#include "device/doorbells.h"
#include "device/hw_counters.h"
#include "device/inflight.h"
#include "device/landing.h"
#include "device/rdma.h"
#include "device/work.h"
#include "observe/trace.h"

#include <endian.h>

/* The routing header that a datagram's receive begins with. */
struct grh {
	uint32_t version_class_and_flow;
	uint16_t payload_length;
	uint8_t next_header, hop_limit;
	struct efa_gid source, destination;
};

/* The memory that a request gathers from or scatters to. */
struct local {
	struct iovec parts[3]; /* parts[0] is kept for a datagram's header */
	struct grh header;
	_Atomic uint32_t *holds[2];
	int count;
	uint64_t gpu_bytes;
	uint32_t receiver; /* the member that the packet was offered to */
};

static enum efa_status resolve_local_sges(const struct sim_qp *qp, const struct sim_wr *wr,
					  bool hold, struct local *local)
{
	if (wr->is_inline) {
		local->parts[++local->count] =
			(struct iovec){ (void *)wr->inline_data, wr->length };
		return EFA_OK;
	}
	for (int i = 0; i < wr->sge_count; i++) {
		const struct efa_sge *sge = &wr->sges[i];
		const struct sim_reach reach = { sge->address, sge->length, sge->key, qp->pd,
						 wr->operation == SIM_READ ?
							 SIM_ACCESS_LOCAL_WRITE :
							 0 };
		struct sim_slot *slot = region_slot(qp->device->nic, reach.key);
		uint8_t *bytes;

		if (!sge->length)
			continue;
		if (!slot)
			return EFA_BAD_LKEY;
		if (hold && !(local->holds[i] = region_hold(slot)))
			return SIM_BUSY;
		bytes = region_resolve(slot, &reach);
		if (!bytes)
			return EFA_BAD_LKEY;
		local->parts[++local->count] = (struct iovec){ bytes, sge->length };
		if (slot->gpu != SIM_ANY)
			local->gpu_bytes += sge->length;
	}
	return EFA_OK;
}

/*
 * A receiver that makes no calls may have rung for a receive that its simulated device has not
 * seen, where a real one would have. So the sender gets RNR only after that device has looked.
 */
static __attribute__((noinline)) enum efa_status confirm_rnr(struct sim_work *work,
							     const struct sim_link *link)
{
	struct sim_inbox *inbox = link->peer->inbox;

	if (link->peer->is_self)
		return doorbells_differ(link->qp_index) && rings_are_unattended() ? SIM_BUSY :
										    EFA_REMOTE_RNR;
	if (!atomic_load(&link->file->unattended))
		return EFA_REMOTE_RNR;
	if (!work->awaits_look) {
		work->awaits_look = true;
		work->look = atomic_fetch_add(&inbox->looks_requested, 1) + 1;
		efasim_process_ring(link->peer->process, SIM_BELL_LOOK);
	}
	if ((int32_t)(atomic_load(&inbox->looks_done) - work->look) < 0)
		return SIM_BUSY;
	work->awaits_look = false;
	return receive_is_ready(link) ? SIM_BUSY : EFA_REMOTE_RNR;
}

static enum efa_status deliver_to_receiver(const struct sim_qp *qp, struct sim_work *work,
					   struct sim_link *link, uint8_t flags,
					   const struct iovec *parts, int part_count)
{
	const struct sim_wr *wr = work->wr;
	const struct sim_cq *cq = qp->made.send_cq;
	struct sim_packet packet = {
		.header = { .flags = flags | (wr->has_immediate ? ARRIVAL_HAS_IMMEDIATE : 0),
			    .length =
				    (uint32_t)wr->length + (qp->made.datagram ? EFA_UD_HEADER : 0),
			    .immediate = wr->immediate,
			    .source_nic = qp->device->nic_id,
			    .source_qp = qp->number,
			    .ah = link->ah },
		.parts = parts,
		.part_count = part_count,
		.lands_now = cq->armed || cq->unattended || qp->has_counters ||
			     sim_clock_is_virtual() || work->late_by ||
			     sim_faults_set(1U << SIM_FAULT_LINK | NETWORK_FAULTS),
	};
	const enum efa_status status = packet_deliver(link, &packet);

	work->landing_link = packet.is_waiting ? link : NULL;
	work->landing_position = packet.position;
	return unlikely(status == EFA_REMOTE_RNR) ? confirm_rnr(work, link) : status;
}

static bool pretends_rnr(const struct sim_qp *qp, struct sim_work *work)
{
	struct sim_effect effect;

	return work_fault_stops(qp, work, SIM_FAULT_RNR, &effect);
}

static enum efa_status run_send(const struct sim_qp *qp, struct sim_work *work,
				struct sim_link *link, struct local *local)
{
	if (pretends_rnr(qp, work))
		return EFA_REMOTE_RNR;
	if (!qp->made.datagram)
		return deliver_to_receiver(qp, work, link, ARRIVAL_TAKES_RECEIVE, local->parts + 1,
					   local->count);
	local->header = (struct grh){ .version_class_and_flow = htobe32(6U << 28),
				      .payload_length = htobe16((uint16_t)work->wr->length),
				      .source = nic_gid(qp->device->nic_id),
				      .destination = nic_gid(link->nic_id) };
	local->parts[0] = (struct iovec){ &local->header, EFA_UD_HEADER };
	return deliver_to_receiver(qp, work, link, ARRIVAL_TAKES_RECEIVE, local->parts,
				   local->count + 1);
}

static enum efa_status check_rdma_target(const struct sim_qp *qp, struct sim_work *work,
					 const struct sim_link *link)
{
	const struct sim_slot *own = qp->slot, *far = link->slot;

	if (link->ah == EFA_NO_AH)
		return EFA_REMOTE_UNKNOWN_PEER;
	if (work->wr->operation == SIM_READ &&
	    (own->qp.part == EFA_FIRST_PART) != (far->qp.part == EFA_FIRST_PART))
		return EFA_REMOTE_FEATURE_MISMATCH;
	if (!work->wr->has_immediate)
		return EFA_OK;
	if (own->qp.unsolicited_write != far->qp.unsolicited_write)
		return EFA_REMOTE_FEATURE_MISMATCH;
	if (far->qp.unsolicited_write)
		return EFA_OK;
	if (pretends_rnr(qp, work))
		return EFA_REMOTE_RNR;
	return receive_is_ready(link) ? EFA_OK : confirm_rnr(work, link);
}

/* Only the target's process can add to its counter, so it is told when an RDMA has ended. */
static enum efa_status count_at_target(const struct sim_qp *qp, struct sim_work *work,
				       struct sim_link *link)
{
	const bool is_write = work->wr->operation == SIM_WRITE;

	if (!(link->slot->qp.counted &
	      1U << (is_write ? SIM_COUNTED_REMOTE_WRITE : SIM_COUNTED_REMOTE_READ)))
		return EFA_OK;
	return deliver_to_receiver(
		qp, work, link, ARRIVAL_ONLY_COUNTS | (is_write ? ARRIVAL_IS_WRITE : 0), NULL, 0);
}

static enum efa_status run_rdma(const struct sim_qp *qp, struct sim_work *work,
				struct sim_link *link, const struct local *local)
{
	const struct sim_wr *wr = work->wr;
	const struct sim_reach remote = { wr->remote_address, (uint32_t)wr->length,
					  region_other_key(wr->rkey), link->pd,
					  wr->operation == SIM_READ ? SIM_ACCESS_REMOTE_READ :
								      SIM_ACCESS_REMOTE_WRITE };
	enum efa_status status = check_rdma_target(qp, work, link);

	if (link->peer->landings)
		landings_flush(link->peer);
	if (sim_checking_any() && work->inflight && !status && !work->moved)
		inflight_check_target(work->inflight, link->peer->process,
				      region_slot(link->nic, remote.key), &remote);
	if (!status && work->moved < wr->length)
		status = rdma_move(link, &remote, local->parts[1].iov_base, &work->moved);
	if (status)
		return status;
	if (!wr->has_immediate)
		return unlikely(link->slot->qp.counted) ? count_at_target(qp, work, link) : EFA_OK;
	return deliver_to_receiver(qp, work, link,
				   ARRIVAL_IS_WRITE |
					   (qp->made.unsolicited_write ? 0 : ARRIVAL_TAKES_RECEIVE),
				   NULL, 0);
}

static enum efa_status run_remotely(struct sim_qp *qp, struct sim_work *work, struct sim_ah *ah,
				    struct local *local, bool answered)
{
	const struct sim_wr *wr = work->wr;
	struct sim_link *link;
	enum efa_status status =
		link_resolve(qp->device->nic_id, work->destination, wr->dest_qp, &link);

	if (status)
		return status;
	ah->has_answered |= answered;
	local->receiver = link->peer->member;
	if (link->slot->qp.datagram != qp->made.datagram ||
	    atomic_load_explicit(&link->slot->qp.qkey, memory_order_relaxed) != wr->qkey)
		return EFA_REMOTE_BAD_QP;
	status = wr->operation == SIM_SEND ? run_send(qp, work, link, local) :
					     run_rdma(qp, work, link, local);
	if (status)
		return status;
	hw_counters_note(ah, wr);
	sim_self()->pairs[ah->pair].bytes[wr->operation == SIM_READ ? SIM_FROM_PEER :
								      SIM_TO_PEER] += wr->length;
	return EFA_OK;
}

static enum efa_status check_work_request(const struct sim_qp *qp, const struct sim_work *work,
					  const struct sim_ah *ah)
{
	const struct sim_profile *profile = qp->device->profile;
	const struct sim_wr *wr = work->wr;

	if (!ah)
		return work->ah_key ? EFA_FLUSHED : EFA_BAD_AH;
	if (wr->operation == SIM_SEND)
		return wr->length > profile->mtu ? EFA_BAD_LENGTH : EFA_OK;
	if (qp->made.datagram ||
	    !(wr->operation == SIM_READ ? profile->rdma_read : profile->rdma_write))
		return EFA_UNSUPPORTED_OPERATION;
	return wr->length > profile->max_rdma_size ? EFA_BAD_LENGTH : EFA_OK;
}

void work_trace(const struct sim_qp *qp, const struct sim_work *work, enum efa_status status,
		uint32_t receiver)
{
	const uint32_t own = qp->device->nic_id;
	uint8_t header[64];
	const size_t size = work->packet ? work_read_payload(qp, work, header, sizeof(header)) : 0;

	efasim_trace_work(&(struct sim_traced_work){
		.id = work->id,
		.posted_at = work->posted_at,
		.operation = work->wr->operation,
		.from = { nic_node(own), nic_index(own), qp->number, sim_self()->id },
		.to = { nic_node(work->destination), nic_index(work->destination),
			work->wr->dest_qp, receiver },
		.length = (uint32_t)work->wr->length,
		.status = (int)status,
		.payload = size >= SIM_SHORTEST_PACKET ? header : NULL,
		.payload_size = size,
	});
}

enum efa_status work_execute(struct sim_qp *qp, struct sim_work *work, bool deferred)
{
	static const enum sim_counter done[] = { SIM_COUNT_SENDS, SIM_COUNT_READS,
						 SIM_COUNT_WRITES };
	struct sim_ah *ah = work_ah(qp, work);
	enum efa_status status = check_work_request(qp, work, ah);
	struct local local;

	work->stopped_by = 0;
	local.holds[0] = local.holds[1] = NULL;
	local.parts[1].iov_base = NULL;
	local.count = 0;
	local.gpu_bytes = local.receiver = 0;
	if (!status)
		status = resolve_local_sges(qp, work->wr, deferred, &local);
	if (!status && sim_faults_set(NETWORK_FAULTS))
		status = work_cross_network(qp, work, false);
	if (!status)
		status = run_remotely(qp, work, ah, &local, true);
	/* The request arrives, at most once, and the sender never learns what became of it. */
	else if (status == SIM_UNANSWERED &&
		 (work->wr->operation == SIM_READ || run_remotely(qp, work, ah, &local, false)))
		status = SIM_LOST;
	if (unlikely(status == EFA_REMOTE_RNR))
		sim_count(SIM_COUNT_RNR, 1);
	if (sim_tracing() && status < SIM_UNANSWERED)
		work_trace(qp, work, status, local.receiver);
	for (size_t i = 0; deferred && i < ARRAY_SIZE(local.holds); i++)
		if (local.holds[i])
			region_release(local.holds[i]);
	/* Nobody acknowledges a datagram, so what went wrong at the far end stays unknown. */
	if (qp->made.datagram && status >= EFA_REMOTE_BAD_ADDRESS && status != SIM_BUSY)
		status = EFA_OK;
	if (status)
		return status;
	sim_count_alone(done[work->wr->operation]);
	if (unlikely(local.gpu_bytes))
		sim_count(SIM_COUNT_GPU_BYTES, (int64_t)local.gpu_bytes);
	return EFA_OK;
}
