/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Completion queues. One holds no entries itself: it visits the queues that report to it, in turn.
 * cq.c makes one, poll.c reads it, and channel.c wakes those who would rather sleep.
 */
#ifndef SIM_CQ_H
#define SIM_CQ_H

#include "fake_ibv/qp.h"

struct sim_source {
	struct sim_qp *qp;
	bool receives;
};

struct sim_cq {
	union {
		struct ibv_cq plain;
		struct ibv_cq_ex verbs;
	};
	struct efa_cq_extension extension;
	struct ibv_pd *parent_domain;

	struct sim_lock lock;
	struct sim_source *sources; /* changed under this lock and the channel lock both */
	uint32_t source_count, turn;
	uint32_t orphans;     /* entries whose queue pair was destroyed */
	int32_t orphans_heir; /* the number of the queue pair that they pass to, or SIM_ANY */

	/* Overrun: the entries to go until the next look, and those that are lost at that point. */
	uint32_t look_interval, until_look, doomed;
	struct sim_completion current;

	atomic_bool armed;
	atomic_uint events_waiting;
	uint32_t events_taken;
	struct sim_cq *next_with_channel;
};

static inline struct sim_cq *cq_of(const struct ibv_cq *verbs)
{
	return OWNER_OF(verbs, struct sim_cq, plain);
}

/* cq.c. The exported one is for libefa. */
struct ibv_cq_ex *cq_create_extended(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);
SIM_EXPORT struct ibv_cq_ex *efasim_create_cq(struct ibv_context *context,
					      const struct ibv_cq_init_attr_ex *attr,
					      uint64_t efa_flags, const char *call);

/* Makes a queue pair report to its two CQs. Returns an errno. */
int cq_attach(struct sim_qp *qp);

/*
 * With @leave_entries, its entries that were never polled stay behind, as on the device.
 * With @to_heir, they then pass for those of the next queue pair with its number.
 */
void cq_detach(struct sim_qp *qp, bool leave_entries, bool to_heir);

/* Empties both queues of a queue pair that is being reset. */
void cq_forget_entries(struct sim_qp *qp);

/* poll.c */
void cq_set_readers(struct sim_cq *cq, uint64_t fields, uint64_t efa_fields);
int cq_poll(struct ibv_cq *verbs, int count, struct ibv_wc *entries);

/* channel.c */
int cq_arm(struct ibv_cq *verbs, int solicited_only);

/* Says that there is a new entry. It raises an event if the CQ was armed. */
void cq_notify(struct sim_cq *cq);

void channel_lock(void);
void channel_unlock(void);
void channel_add(struct sim_cq *cq);
void channel_remove(struct sim_cq *cq);

#endif
