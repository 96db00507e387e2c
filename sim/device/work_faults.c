// SPDX-License-Identifier: BSD-2-Clause
/* A work request as a fault sees it, and the faults that are not about its timing. */
#include "config/packet.h"
#include "device/landing.h"
#include "device/region.h"
#include "device/work.h"

#include <signal.h>
#include <time.h>

size_t work_read_payload(const struct sim_qp *qp, const struct sim_work *work, uint8_t *bytes,
			 size_t size)
{
	size_t done = 0;

	if (work->wr->is_inline)
		memcpy(bytes, work->wr->inline_data, done = smaller(size, work->wr->length));
	for (int i = 0; i < work->wr->sge_count && !work->wr->is_inline && done < size; i++) {
		const struct efa_sge *sge = &work->wr->sges[i];
		const struct sim_reach reach = { sge->address,
						 (uint32_t)smaller(sge->length, size - done),
						 sge->key, qp->pd, 0 };
		struct sim_slot *slot = region_slot(qp->device->nic, reach.key);
		_Atomic uint32_t *hold = slot ? region_hold(slot) : NULL;
		const uint8_t *source = hold ? region_resolve(slot, &reach) : NULL;

		if (source)
			memcpy(bytes + done, source, reach.length);
		if (hold)
			region_release(hold);
		if (!source)
			break;
		done += reach.length;
	}
	return done;
}

void work_note_packet(const struct sim_qp *qp, struct sim_work *work)
{
	uint8_t start[SIM_SHORTEST_PACKET];

	if (work->wr->operation == SIM_SEND &&
	    work_read_payload(qp, work, start, sizeof(start)) == sizeof(start))
		work->packet = sim_packet_type(start);
}

/* All QPs of a NIC share its rate. A read pays the latency twice, as its request travels first. */
uint64_t work_time_on_link(const struct sim_qp *qp, const struct sim_work *work)
{
	const struct sim_profile *profile = qp->device->profile;
	const uint64_t now = efasim_now(), duration = work->wr->length * 8 / profile->gbps;
	_Atomic uint64_t *busy_until = &qp->device->nic->file->busy_until;
	uint64_t start = atomic_load(busy_until);

	while (!atomic_compare_exchange_weak(busy_until, &start, larger(start, now) + duration))
		;
	return larger(start, now) + duration - now +
	       profile->latency_us * MICROSECOND * (work->wr->operation == SIM_READ ? 2 : 1);
}

bool work_fault_evaluate(const struct sim_qp *qp, const struct sim_work *work,
			 enum sim_fault_kind kind, struct sim_effect *effect)
{
	struct sim_site site = device_site(qp->device, NULL);

	for (int i = 0; i < work->wr->sge_count; i++) {
		const struct sim_slot *slot = region_slot(qp->device->nic, work->wr->sges[i].key);

		if (slot && slot_key(slot) == work->wr->sges[i].key && slot->gpu != SIM_ANY)
			site.gpu = (int32_t)slot->gpu;
	}
	site.peer = (int32_t)nic_node(work->destination);
	site.peer_nic = (int32_t)nic_index(work->destination);
	site.operation = work->wr->operation;
	site.packet = work->packet;
	site.size = work->wr->length;
	site.retries_rnr = work_retries_rnr(qp, work);
	return efasim_fault_evaluate(kind, &site, effect);
}

/* Stops the process for @delay. A kernel timer, which runs on meanwhile, sends the SIGCONT. */
static void stop_for(uint64_t delay)
{
	const struct itimerspec when = { { 0, MILLISECOND },
					 { (time_t)(delay / SECOND), (long)(delay % SECOND) } };
	timer_t timer;
	const bool timed = delay && !timer_create(CLOCK_MONOTONIC,
						  &(struct sigevent){ .sigev_notify = SIGEV_SIGNAL,
								      .sigev_signo = SIGCONT },
						  &timer);

	if (delay && !timed) {
		efasim_say("there is no timer to end a pause with: %s", strerror(errno));
		return;
	}
	if (timed)
		timer_settime(timer, 0, &when, NULL);
	raise(SIGSTOP);
	if (timed)
		timer_delete(timer);
}

void work_signal_process(const struct sim_qp *qp, const struct sim_work *work)
{
	struct sim_effect effect;

	if (work_fault_fires(qp, work, SIM_FAULT_KILL, &effect))
		raise(SIGKILL);
	if (!work_fault_fires(qp, work, SIM_FAULT_PAUSE, &effect))
		return;
	/* A real NIC would finish the earlier requests while the process is stopped. */
	landings_check(true);
	stop_for(effect.amount * MICROSECOND);
}

enum efa_status work_cross_network(const struct sim_qp *qp, struct sim_work *work, bool has_arrived)
{
	const bool leaves_node = nic_node(work->destination) != nic_node(qp->device->nic_id);
	struct sim_effect effect;

	/* The status would say that the request has done nothing. */
	if (!has_arrived && work_fault_stops(qp, work, SIM_FAULT_STATUS, &effect))
		return (enum efa_status)effect.code;
	if (work_fault_stops(qp, work, SIM_FAULT_NIC_DOWN, &effect) ||
	    (qp->made.datagram && work_fault_stops(qp, work, SIM_FAULT_DROP, &effect)))
		return SIM_LOST;
	if (leaves_node && work_fault_stops(qp, work, SIM_FAULT_PARTITION, &effect))
		return effect.only_replies_are_lost ? SIM_UNANSWERED : SIM_LOST;
	return EFA_OK;
}
