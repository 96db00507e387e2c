// SPDX-License-Identifier: BSD-2-Clause
#include "device/qp.h"

#include "cluster/cluster.h"
#include "device/cq_ring.h"
#include "device/engine.h"
#include "device/hw_counters.h"
#include "device/inflight.h"
#include "device/landing.h"
#include "device/receive.h"
#include "device/rings.h"
#include "device/work.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PRIVILEGED_QKEY 0x80000000

static bool is_power_of_two(uint32_t value)
{
	return value && !(value & (value - 1));
}

/* The send queue's limit is in bytes, so wide WQEs halve its depth. */
static int qp_check_request(const struct sim_qp_request *request)
{
	const struct sim_device *device = request->pd->device;
	const struct sim_profile *profile = device->profile;
	const bool is_wide = request->wqe_size == EFA_WIDE_WQE_SIZE;

	if (request->unsolicited_write && !profile->unsolicited_write)
		return EOPNOTSUPP;
	if (!is_power_of_two(request->send_depth) || !is_power_of_two(request->descriptors) ||
	    (is_wide ? !profile->wide_inline_size : request->wqe_size != EFA_WQE_SIZE))
		return EINVAL;
	if (request->send_depth << is_wide > next_power_of_two((uint32_t)profile->send_queue) ||
	    request->send_depth < profile->min_send_queue ||
	    request->descriptors > next_power_of_two((uint32_t)profile->receive_queue) ||
	    request->send_sges > profile->send_sges ||
	    request->receive_sges > profile->receive_sges ||
	    request->inline_size > sim_device_most_inline(device))
		return EINVAL;
	return request->send_cq->device == device && request->receive_cq->device == device ? 0 :
											     EINVAL;
}

static int qp_publish(struct sim_qp *qp)
{
	const int number = device_claim(qp->device, SIM_QP);
	const uint32_t id = qp->device->nic_id;
	size_t size = qp_file_size(qp->made.descriptors);

	if (number < 0)
		return -number;
	qp->number = (uint16_t)number;
	qp->slot = nic_table(qp->device->nic, SIM_QP) + number;
	qp->slot->pd = qp->pd;
	qp->slot->qp.part = (uint16_t)qp->device->profile->part;
	qp->slot->qp.datagram = qp->made.datagram;
	qp->slot->qp.unsolicited_write = qp->made.unsolicited_write;
	qp->slot->qp.has_channel = qp->made.receive_cq->channel >= 0;
	qp->slot->qp.counted = 0;
	qp->slot->qp.index = qp->index;
	qp->slot->qp.descriptors = qp->made.descriptors;
	atomic_store(&qp->slot->qp.qkey, 0);
	atomic_store(&qp->slot->open, false);
	qp->file_name =
		qp_file_name(sim_self()->id, id, nic_publish(qp->device->nic, SIM_QP, qp->number));
	qp->file = efasim_shared_create(qp->file_name.text, size, size);
	if (!qp->file)
		return ENOMEM;
	qp->file->state.node = nic_node(id);
	qp->file->state.nic = nic_index(id);
	qp->file->state.number = qp->number;
	qp->file->state.send_depth = qp->made.send_depth;
	qp->file->state.receive_depth = qp->made.receive_depth;
	qp->file->state.datagram = qp->made.datagram;
	return 0;
}

static void qp_free(struct sim_qp *qp)
{
	const bool inherited = sim_device_inherited(qp->device);

	if (qp->slot)
		device_release(qp->device, SIM_QP, qp->number);
	if (qp->slot && !inherited)
		efasim_shared_remove(qp->file_name.text);
	if (qp->file)
		munmap(qp->file, qp_file_size(qp->made.descriptors));
	rings_close(qp, inherited);
	free(qp->receive.inflight);
	free(qp);
}

static int qp_init(struct sim_qp *qp)
{
	int error = sim_device_inherited(qp->device) ? EACCES : inbox_create();

	if (!error)
		error = rings_open(qp);
	if (!error)
		error = qp_publish(qp);
	if (error)
		return error;
	engine_listen();
	schedule_init(qp);
	receive_open(qp);
	hw_counters_create(qp->device);
	qp->made.pd->users++;
	qp->made.send_cq->users++;
	qp->made.receive_cq->users++;
	return 0;
}

struct sim_qp *sim_qp_create(const struct sim_qp_request *request, const char *call)
{
	int error = qp_check_request(request);
	struct sim_qp *qp = error ? fail_with(error) : calloc(1, sizeof(*qp));

	if (!qp)
		return NULL;
	qp->made = *request;
	qp->device = request->pd->device;
	qp->pd = request->pd->number;
	qp->attributes = (struct sim_qp_attributes){ .port = 1, .rnr_retry = EFA_RETRY_FOR_EVER };
	engine_begin_command();
	error = qp_init(qp);
	if (error)
		qp_free(qp);
	engine_unlock();
	if (error)
		return fail_with(error);
	efasim_check_made(qp, "a queue pair", call);
	return qp;
}

/* Ends all the QP's outstanding work: with @flush as flushed, and otherwise without a CQE. */
static void qp_stop(struct sim_qp *qp, bool flush)
{
	atomic_store(&qp->slot->open, false);
	landings_finish(qp);
	schedule_cancel(qp, flush);
	receive_close(qp, flush);
	if (flush)
		return;
	if (sim_checking_any())
		inflight_disown(qp);
	cq_write_held(qp->made.send_cq);
	cq_write_held(qp->made.receive_cq);
}

bool sim_qp_destroy(struct sim_qp *qp)
{
	const struct sim_site site = device_site(qp->device, NULL);
	const bool own = !sim_device_inherited(qp->device);
	struct sim_effect effect;
	const bool lingers = own && sim_fault_fires(SIM_FAULT_QP_REUSE, &site, &effect);

	efasim_check_destroyed(qp);
	engine_begin_command();
	if (lingers)
		schedule_visit(qp, reuse_keep);
	if (own && !engine_was_interrupted()) {
		rings_check_all_rung(qp);
		qp_stop(qp, false);
		efasim_event_cancel(&qp->send.event);
		hw_counters_flush();
		links_sweep();
	}
	qp->made.pd->users--;
	qp->made.send_cq->users--;
	qp->made.receive_cq->users--;
	for (int kind = 0; kind < SIM_COUNTED_KINDS; kind++)
		if (qp->counters[kind])
			qp->counters[kind]->users--;
	qp_free(qp);
	engine_unlock();
	return lingers;
}

/* Any state but RESET may also go to RESET or ERROR, with no attributes. */
static bool transition_is_legal(const struct sim_qp *qp, enum sim_qp_state to, unsigned int mask)
{
	enum {
		PKEY = SIM_QP_SETS_PKEY_INDEX,
		QKEY = SIM_QP_SETS_QKEY,
		ADDRESS = PKEY | SIM_QP_SETS_PORT | QKEY,
		CURRENT = SIM_QP_SETS_CURRENT_STATE,
	};
	static const struct {
		enum sim_qp_state from, to;
		unsigned int needs, takes;
	} moves[] = {
		{ SIM_QP_RESET, SIM_QP_INIT, ADDRESS, 0 },
		{ SIM_QP_INIT, SIM_QP_INIT, 0, ADDRESS },
		{ SIM_QP_INIT, SIM_QP_RTR, 0, PKEY | QKEY },
		{ SIM_QP_RTR, SIM_QP_RTS, SIM_QP_SETS_SQ_PSN,
		  CURRENT | QKEY | SIM_QP_SETS_RNR_RETRY },
		{ SIM_QP_RTS, SIM_QP_RTS, 0, CURRENT | QKEY },
		{ SIM_QP_RTS, SIM_QP_SQD, 0, SIM_QP_SETS_SQD_NOTIFY },
		{ SIM_QP_SQD, SIM_QP_RTS, 0, CURRENT | QKEY },
		{ SIM_QP_SQD, SIM_QP_SQD, 0, PKEY | QKEY },
	};
	const enum sim_qp_state from = qp->attributes.state;

	mask &= ~SIM_QP_SETS_STATE;
	if (qp->made.datagram && mask & SIM_QP_SETS_RNR_RETRY)
		return false;
	if (to == SIM_QP_RESET || (to == SIM_QP_ERROR && from != SIM_QP_RESET))
		return !mask;
	for (size_t i = 0; i < ARRAY_SIZE(moves); i++)
		if (moves[i].from == from && moves[i].to == to)
			return (mask & ~moves[i].takes) == moves[i].needs;
	return false;
}

static int check_modification(const struct sim_qp *qp, const struct sim_qp_attributes *wanted,
			      unsigned int mask, enum sim_qp_state to)
{
	const unsigned int supported = SIM_QP_SETS_STATE | SIM_QP_SETS_CURRENT_STATE |
				       SIM_QP_SETS_SQD_NOTIFY | SIM_QP_SETS_PKEY_INDEX |
				       SIM_QP_SETS_PORT | SIM_QP_SETS_QKEY | SIM_QP_SETS_SQ_PSN |
				       SIM_QP_SETS_RNR_RETRY;

	if (sim_device_inherited(qp->device))
		return EACCES;
	if (mask & SIM_QP_SETS_PORT && wanted->port != 1)
		return EINVAL;
	if (mask & SIM_QP_SETS_QKEY && wanted->qkey & PRIVILEGED_QKEY && geteuid())
		return EPERM;
	if (mask & ~supported)
		return EOPNOTSUPP;
	if (!transition_is_legal(qp, to, mask) ||
	    (mask & SIM_QP_SETS_RNR_RETRY && wanted->rnr_retry > EFA_RETRY_FOR_EVER))
		return EINVAL;
	return mask & SIM_QP_SETS_PKEY_INDEX && wanted->pkey_index ? EOPNOTSUPP : 0;
}

/* A move to RESET restarts the counts at zero, and leaves the CQs as they are. */
static void qp_enter_state(struct sim_qp *qp, enum sim_qp_state state)
{
	struct sim_queue_state *shown = &qp->file->state;

	if (state == SIM_QP_RESET || state == SIM_QP_ERROR)
		qp_stop(qp, state == SIM_QP_ERROR);
	else
		atomic_store(&qp->slot->open, state != SIM_QP_INIT);
	qp->attributes.state = state;
	sim_show(&shown->state, state);
	if (state != SIM_QP_RESET)
		return;
	rings_reset(qp);
	qp->send.completed = (uint32_t)qp->send.posted;
	sim_show(&shown->sends_completed, qp->send.completed);
	sim_show(&shown->sends_polled, qp->send.completed);
	sim_show(&shown->receives_polled, sim_shown(&shown->receives_posted));
}

int sim_qp_modify(struct sim_qp *qp, const struct sim_qp_attributes *attributes, unsigned int mask)
{
	enum sim_qp_state to;
	int error;

	engine_begin_command();
	to = mask & SIM_QP_SETS_STATE ? attributes->state : qp->attributes.state;
	error = check_modification(qp, attributes, mask, to);
	if (!error) {
		if (mask & SIM_QP_SETS_QKEY)
			atomic_store(&qp->slot->qp.qkey, qp->attributes.qkey = attributes->qkey);
		if (mask & SIM_QP_SETS_SQ_PSN)
			qp->attributes.sq_psn = attributes->sq_psn;
		if (mask & SIM_QP_SETS_RNR_RETRY)
			qp->attributes.rnr_retry = attributes->rnr_retry;
		qp_enter_state(qp, to);
	}
	engine_unlock();
	return error;
}

int sim_qp_query(const struct sim_qp *qp, struct sim_qp_attributes *attributes, unsigned int mask)
{
	if (mask &
	    ~(SIM_QP_SETS_STATE | SIM_QP_SETS_PKEY_INDEX | SIM_QP_SETS_PORT | SIM_QP_SETS_QKEY |
	      SIM_QP_SETS_SQ_PSN | SIM_QP_SETS_CAPACITIES | SIM_QP_SETS_RNR_RETRY))
		return EOPNOTSUPP;
	engine_begin_command();
	*attributes = qp->attributes;
	engine_unlock();
	return 0;
}

void sim_qp_post_sends(struct sim_qp *qp, const struct sim_wr *wrs, uint32_t count,
		       const char *call)
{
	if (sim_device_inherited(qp->device))
		return;
	sim_count(SIM_COUNT_VERBS_POSTS, count);
	sim_after_post(call);
	engine_lock();
	for (uint32_t i = 0; i < count; i++)
		schedule_submit(qp, &wrs[i], call);
	engine_unlock();
}

void sim_qp_post_receive(struct sim_qp *qp, const struct efa_descriptor *descriptors,
			 uint32_t count, const char *call)
{
	if (sim_device_inherited(qp->device))
		return;
	engine_lock();
	receive_publish(qp, descriptors, count, call);
	engine_unlock();
}
