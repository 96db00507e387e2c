/* SPDX-License-Identifier: BSD-2-Clause */
/* A work request on its way through the device. All of this is under the device's lock. */
#ifndef SIM_WORK_H
#define SIM_WORK_H

#include "device/cq_ring.h"
#include "device/link.h"
#include "device/qp.h"

struct sim_work {
	const struct sim_wr *wr;
	uint32_t destination, ah_key; /* the key is 0 if the WQE names no AH of the QP's domain */
	uint32_t moved;
	uint8_t packet;	    /* the protocol v4 type, if a fault or the trace may ask */
	uint64_t id;	    /* the request's number within its QP */
	uint64_t posted_at; /* for the trace */
	struct sim_inflight *inflight;
	uint32_t retries;   /* after RNR */
	int32_t stopped_by; /* the rule, if any, that kept the latest attempt from succeeding */
	uint64_t late_by;   /* how long a fault holds back the completion */

	/*
	 * @awaits_look is set while the request waits for an idle receiver to read its doorbells.
	 */
	bool awaits_look;
	uint32_t look;

	/* @landing_link is set by an attempt whose payload has yet to land; see landing.h. */
	struct sim_link *landing_link;
	uint32_t landing_position;
};

/* schedule.c */
void schedule_init(struct sim_qp *qp);
void schedule_submit(struct sim_qp *qp, const struct sim_wr *wr, const char *call);

/* Completes a request with an error, without running it. */
void schedule_refuse(struct sim_qp *qp, const struct sim_wr *wr, enum efa_status status);

/* Ends all the QP's deferred work: with @flush as flushed, and otherwise without a CQE. */
void schedule_cancel(struct sim_qp *qp, bool flush);

/* Calls @visit for each request that is deferred and has not arrived. */
void schedule_visit(const struct sim_qp *qp,
		    void (*visit)(const struct sim_qp *qp, const struct sim_work *work));

static inline void send_complete(struct sim_qp *qp, const struct efa_cqe *cqe,
				 struct sim_inflight *inflight)
{
	sim_show(&qp->file->state.sends_completed, ++qp->send.completed);
	if (unlikely(qp->has_counters))
		cq_write_counted(qp->made.send_cq, cqe, inflight,
				 qp->counters[counted_at_initiator(efa_cqe_operation(cqe))]);
	else
		cq_write(qp->made.send_cq, cqe, inflight);
}

/* reuse.c */
void reuse_keep(const struct sim_qp *qp, const struct sim_work *work);
void reuse_release(const struct sim_qp *qp);

/* execute.c. Work that was @deferred may find its regions being closed. */
enum efa_status work_execute(struct sim_qp *qp, struct sim_work *work, bool deferred);
void work_trace(const struct sim_qp *qp, const struct sim_work *work, enum efa_status status,
		uint32_t receiver);

/* Returns the AH that the request was posted with, or NULL if that AH has been destroyed. */
static inline struct sim_ah *work_ah(const struct sim_qp *qp, const struct sim_work *work)
{
	struct sim_ah *ah = ah_find(qp->device, work->wr->ah);

	return ah && ah->key == work->ah_key ? ah : NULL;
}

/* Returns whether the NIC tries the request again if this attempt gets RNR. */
static inline bool work_retries_rnr(const struct sim_qp *qp, const struct sim_work *work)
{
	return !qp->made.datagram && (qp->attributes.rnr_retry == EFA_RETRY_FOR_EVER ||
				      work->retries < qp->attributes.rnr_retry);
}

/* work_faults.c */
void work_note_packet(const struct sim_qp *qp, struct sim_work *work);

/* Copies up to @size bytes from the start of a send's payload. Returns how many it copied. */
size_t work_read_payload(const struct sim_qp *qp, const struct sim_work *work, uint8_t *bytes,
			 size_t size);

/* Reserves the NIC's link for the request. Returns the time until the request has arrived. */
uint64_t work_time_on_link(const struct sim_qp *qp, const struct sim_work *work);
bool work_fault_evaluate(const struct sim_qp *qp, const struct sim_work *work,
			 enum sim_fault_kind kind, struct sim_effect *effect);

static inline bool work_fault_fires(const struct sim_qp *qp, const struct sim_work *work,
				    enum sim_fault_kind kind, struct sim_effect *effect)
{
	return sim_faults_set(1U << kind) && work_fault_evaluate(qp, work, kind, effect);
}

/* Like work_fault_fires(), for a fault that keeps an attempt from succeeding. */
static inline bool work_fault_stops(const struct sim_qp *qp, struct sim_work *work,
				    enum sim_fault_kind kind, struct sim_effect *effect)
{
	if (!work_fault_fires(qp, work, kind, effect))
		return false;
	work->stopped_by = effect->rule;
	return true;
}

/* Kills or stops the process, if a `kill` or `pause` fault fires for the request. */
void work_signal_process(const struct sim_qp *qp, const struct sim_work *work);

#define NETWORK_FAULTS                                                                 \
	(1U << SIM_FAULT_PARTITION | 1U << SIM_FAULT_NIC_DOWN | 1U << SIM_FAULT_DROP | \
	 1U << SIM_FAULT_STATUS)

/*
 * Applies NETWORK_FAULTS to an attempt. Returns EFA_OK, SIM_LOST, SIM_UNANSWERED or an error
 * status.
 */
enum efa_status work_cross_network(const struct sim_qp *qp, struct sim_work *work,
				   bool has_arrived);

#endif
