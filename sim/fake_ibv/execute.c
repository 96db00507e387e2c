// SPDX-License-Identifier: BSD-2-Clause
/* One attempt at a work request: the checks of the NIC that posts it, and those of the far one. */
#include "core/packet.h"
#include "core/trace.h"
#include "fake_ibv/hw_counters.h"
#include "fake_ibv/rdma.h"

/* The memory that a request gathers from or scatters to. */
struct local {
	struct iovec parts[2];
	_Atomic uint32_t *holds[2];
	int count;
	uint64_t gpu_bytes;
	uint32_t receiver; /* the member that it was offered to */
};

static enum efa_status find_local(const struct sim_qp *qp, struct sim_work *work, bool hold,
				  struct local *local)
{
	if (work->is_inline) {
		local->parts[local->count++] = (struct iovec){ work->inline_data, work->length };
		return EFA_OK;
	}
	for (int i = 0; i < work->sge_count; i++) {
		const struct ibv_sge *sge = &work->sges[i];
		const struct sim_reach reach = {
			sge->addr, sge->length, sge->lkey & 0xffffff, qp->pd,
			work->operation == SIM_READ ? IBV_ACCESS_LOCAL_WRITE : 0
		};
		struct sim_slot *slot = region_slot(qp->nic, reach.key);
		uint8_t *bytes;

		if (!sge->length)
			continue;
		if (hold && slot && !(local->holds[i] = region_hold(slot)))
			return SIM_BUSY;
		bytes = region_resolve(slot, &reach);
		if (!bytes)
			return EFA_BAD_LKEY;
		local->parts[local->count++] = (struct iovec){ bytes, sge->length };
		if (slot->gpu != SIM_ANY)
			local->gpu_bytes += sge->length;
	}
	return EFA_OK;
}

static bool pretends_not_ready(const struct sim_qp *qp, const struct sim_work *work)
{
	struct sim_effect effect;

	return work_meets(qp, work, SIM_FAULT_RNR, &effect);
}

static struct sim_arrival describe(const struct sim_qp *qp, const struct sim_work *work,
				   const struct sim_link *link, uint16_t flags)
{
	return (struct sim_arrival){
		.flags = flags | (work->has_immediate ? ARRIVAL_HAS_IMMEDIATE : 0),
		.length = (uint32_t)work->length,
		.immediate = work->immediate,
		.source_nic = qp->context->nic_id,
		.source_qp = qp->number,
		.ah = link->ah,
	};
}

static enum efa_status run_send(const struct sim_qp *qp, const struct sim_work *work,
				struct sim_link *link, const struct local *local)
{
	const struct sim_arrival arrival = describe(qp, work, link, ARRIVAL_TAKES_RECEIVE);

	if (pretends_not_ready(qp, work))
		return EFA_REMOTE_NOT_READY;
	return inbox_deliver(&link->inbox, link->process, &arrival,
			     arrival.length + (qp->datagram ? EFA_UD_HEADER : 0), local->parts,
			     local->count);
}

static enum efa_status check_rdma_target(const struct sim_qp *qp, const struct sim_work *work,
					 const struct sim_link *link)
{
	const struct sim_slot *own = qp->slot, *far = link->slot;

	if (link->ah == EFA_NO_AH)
		return EFA_REMOTE_UNKNOWN_PEER;
	if (work->operation == SIM_READ &&
	    (own->qp.part == EFA_FIRST_PART) != (far->qp.part == EFA_FIRST_PART))
		return EFA_REMOTE_FEATURE_MISMATCH;
	if (!work->has_immediate)
		return EFA_OK;
	if (own->qp.unsolicited_write != far->qp.unsolicited_write)
		return EFA_REMOTE_FEATURE_MISMATCH;
	if (!far->qp.unsolicited_write &&
	    (pretends_not_ready(qp, work) || !inbox_ready(&link->inbox)))
		return EFA_REMOTE_NOT_READY;
	return EFA_OK;
}

static enum efa_status run_rdma(const struct sim_qp *qp, struct sim_work *work,
				struct sim_link *link, const struct local *local)
{
	const struct sim_reach remote = { work->remote_address, (uint32_t)work->length, work->rkey,
					  link->pd,
					  work->operation == SIM_READ ? IBV_ACCESS_REMOTE_READ :
									IBV_ACCESS_REMOTE_WRITE };
	enum efa_status status = check_rdma_target(qp, work, link);
	struct sim_arrival notice;

	if (unlikely(work->loan) && !status && !work->moved)
		loan_check_target(work->loan, link->process, region_slot(link->nic, remote.key),
				  &remote);
	if (!status && work->moved < work->length)
		status = rdma_move(link, &remote, local->parts[0].iov_base, &work->moved);
	if (status || !work->has_immediate)
		return status;
	notice = describe(qp, work, link,
			  ARRIVAL_IS_WRITE |
				  (qp->slot->qp.unsolicited_write ? 0 : ARRIVAL_TAKES_RECEIVE));
	return inbox_deliver(&link->inbox, link->process, &notice, 0, NULL, 0);
}

static enum efa_status run_remotely(struct sim_qp *qp, struct sim_work *work, struct local *local,
				    bool answered)
{
	struct sim_link *link;
	enum efa_status status =
		link_resolve(&qp->send.links, work->destination, work->qp_number, &link);

	if (status)
		return status;
	link->has_answered |= answered;
	local->receiver = link->member;
	if (link->slot->qp.datagram != qp->datagram ||
	    atomic_load_explicit(&link->slot->qp.qkey, memory_order_relaxed) != work->qkey)
		return EFA_REMOTE_BAD_QP;
	status = work->operation == SIM_SEND ? run_send(qp, work, link, local) :
					       run_rdma(qp, work, link, local);
	if (!status)
		hw_counters_note(qp, link, work);
	return status;
}

static enum efa_status check_request(const struct sim_qp *qp, const struct sim_work *work)
{
	const struct sim_profile *profile = qp->context->profile;
	const struct sim_slot *ah =
		work->ah_key ? nic_table(qp->nic, SIM_AH) + work->ah_number : NULL;

	if (ah && slot_key(ah) != work->ah_key)
		return EFA_FLUSHED;
	if (!ah || ah->pd != qp->pd)
		return EFA_BAD_AH;
	if (work->length > (work->operation == SIM_SEND ? profile->mtu : profile->max_rdma_size))
		return EFA_BAD_LENGTH;
	return EFA_OK;
}

void work_trace(const struct sim_qp *qp, const struct sim_work *work, enum efa_status status,
		uint32_t receiver)
{
	uint8_t header[64];
	const size_t size = work->packet ? work_read_payload(qp, work, header, sizeof(header)) : 0;

	efasim_trace_work(&(struct sim_traced_work){
		.id = work->id,
		.posted_at = work->posted_at,
		.operation = work->operation,
		.from = { nic_node(qp->context->nic_id), nic_index(qp->context->nic_id), qp->number,
			  sim_self()->id },
		.to = { nic_node(work->destination), nic_index(work->destination), work->qp_number,
			receiver },
		.length = (uint32_t)work->length,
		.status = (int)status,
		.payload = size >= SIM_SHORTEST_PACKET ? header : NULL,
		.payload_size = size,
	});
}

enum efa_status execute(struct sim_qp *qp, struct sim_work *work, bool deferred)
{
	static const enum sim_counter done[] = { SIM_COUNT_SENDS, SIM_COUNT_READS,
						 SIM_COUNT_WRITES };
	struct local local = { 0 };
	enum efa_status status = check_request(qp, work);

	if (!status)
		status = find_local(qp, work, deferred, &local);
	if (!status && sim_faults_set(NETWORK_FAULTS))
		status = work_cross_network(qp, work);
	if (!status)
		status = run_remotely(qp, work, &local, true);
	/* It arrives, at most once. Whatever the far end makes of it, this end never learns. */
	else if (status == SIM_UNANSWERED &&
		 (work->operation == SIM_READ || run_remotely(qp, work, &local, false)))
		status = SIM_LOST;
	if (unlikely(status == EFA_REMOTE_NOT_READY))
		sim_count(SIM_COUNT_RNR, 1);
	if (sim_tracing() && status < SIM_UNANSWERED)
		work_trace(qp, work, status, local.receiver);
	for (size_t i = 0; deferred && i < ARRAY_SIZE(local.holds); i++)
		if (local.holds[i])
			region_let_go(local.holds[i]);
	/* Nobody acknowledges a datagram, so what went wrong at the far end stays unknown. */
	if (qp->datagram && status >= EFA_REMOTE_BAD_ADDRESS && status != SIM_BUSY)
		status = EFA_OK;
	if (status)
		return status;
	sim_count(done[work->operation], 1);
	if (unlikely(local.gpu_bytes))
		sim_count(SIM_COUNT_GPU_BYTES, (int64_t)local.gpu_bytes);
	return EFA_OK;
}
