/* SPDX-License-Identifier: BSD-2-Clause */
/* Declarations with verbs types, which the files of src/nic share and no other folder sees. */
#ifndef NIC_BACKEND_H
#define NIC_BACKEND_H

#include "base/list.h"
#include "compat/efadv.h"
#include "nic/qp.h"

/* The functions that an older libefa lacks, or NULL for each. Device discovery sets them. */
extern struct libefa {
	__typeof__(efadv_create_cq) *create_cq;
	__typeof__(efadv_cq_from_ibv_cq_ex) *cq_from_ibv_cq_ex;
	__typeof__(efadv_query_mr) *query_mr;
	__typeof__(efadv_query_cq) *query_cq;
	__typeof__(efadv_query_qp_wqs) *query_qp_wqs;
	__typeof__(efadv_get_max_sq_depth) *get_max_sq_depth;
	__typeof__(efadv_create_comp_cntr) *create_comp_cntr;

	/* This is libibverbs' own, from rdma-core 36 on. Older headers do not declare it. */
	int (*query_qp_data_in_order)(struct ibv_qp *qp, enum ibv_wr_opcode opcode, uint32_t flags);

	/* These are libibverbs' own. A release that has create_comp_cntr() has them all. */
	__typeof__(_ibv_query_comp_cntr_caps) *query_comp_cntr_caps;
	__typeof__(ibv_destroy_comp_cntr) *destroy_comp_cntr;
	__typeof__(ibv_qp_attach_comp_cntr) *qp_attach_comp_cntr;
	__typeof__(ibv_set_comp_cntr) *set_comp_cntr, *set_err_comp_cntr;
	__typeof__(ibv_inc_comp_cntr) *inc_comp_cntr, *inc_err_comp_cntr;
	__typeof__(ibv_read_comp_cntr) *read_comp_cntr, *read_err_comp_cntr;
} libefa;

struct qp_objects {
	struct ibv_qp_ex *qp;

	/* A QP on shared CQs has none of these but the channel, unless it gave its own CQ away. */
	struct ibv_cq_ex *cq;
	struct ibv_comp_channel *channel;
	struct ibv_td *td;
	struct ibv_pd *parent_domain;
	bool gave_cq_away; /* a shared CQ, which outlives the QP, destroys the four objects above */
};

/* A CQ that belongs to no QP; see shared_cq.h. */
struct shared_cq {
	const struct nic *nic;
	struct qp_objects objects; /* without a QP */
	uint32_t entries;

	pthread_mutex_t lock; /* taken after the lock under which a QP is used */
	struct cq_ring ring;  /* its start is NULL if the CPU cannot reach the ring */
	struct list inboxes;
	bool is_given_out, was_polled;
};

static inline struct ibv_comp_cntr *verbs_counter(struct hw_counter *counter)
{
	return (struct ibv_comp_cntr *)counter;
}

/* objects.c */
void objects_destroy(const struct nic *nic, const struct qp_objects *objects);
int objects_log_failure(const struct nic *nic, const char *what, uint32_t limit);

/* Creates a CQ of @entries with the channel and the parent domain of @objects. */
struct ibv_cq_ex *objects_create_cq(const struct nic *nic, const struct qp_objects *objects,
				    uint32_t entries, struct efadv_cq_init_attr efa);

/* rings.c. The functions that return a bool change nothing if they return false. */
bool rings_exist(const struct nic *nic);
bool rings_open(struct qp *qp);
bool rings_open_work_queues(struct qp *qp);
bool rings_open_cq(struct cq_ring *ring, struct ibv_cq_ex *cq);

/*
 * Skips to the oldest CQE that is left, if the device has overrun the CQ. Returns whether it has.
 */
bool rings_skip_overrun(struct cq_ring *cq);
void rings_arm(struct qp *qp, unsigned int events_taken);
int rings_poll_slow(struct qp *qp);

/* verbs.c */
int verbs_open(struct qp *qp, const struct qp_request *request);
void verbs_close(struct qp *qp);
int verbs_poll(struct qp *qp);
bool verbs_was_used(const struct qp *qp);

/* inbox.c. inboxes_open() makes the QP take its CQEs from those two CQs, which may be the same. */
int inboxes_open(struct qp *qp, struct shared_cq *sends, struct shared_cq *receives);
void inboxes_close(struct qp *qp);
int inboxes_poll(struct qp *qp);

/* Returns NULL if the AH has been destroyed. */
static inline struct ibv_ah *ah_by_number(const struct pd *pd, uint16_t number)
{
	return atomic_load_explicit(&pd->by_number[number], memory_order_acquire);
}

static inline void sq_init(struct sq *sq, void *ring, size_t entries, size_t entry_size,
			   uint32_t max_batch)
{
	/* The phase of a WQE is 0 on the first lap. */
	*sq = (struct sq){ .next = ring,
			   .start = ring,
			   .end = (uint8_t *)ring + entries * entry_size,
			   .control = (uint64_t)WQE_ALWAYS << 16,
			   .entry_size = entry_size,
			   .max_batch = max_batch };
}

static inline void rq_init(struct rq *rq, void *ring, size_t entries)
{
	*rq = (struct rq){ .next = ring,
			   .start = ring,
			   .end = (struct recv_descriptor *)ring + entries };
}

static inline void cq_ring_init(struct cq_ring *cq, const void *ring, size_t entries,
				uint32_t *doorbell)
{
	/* The phase of a CQE is 1 on the first lap. */
	*cq = (struct cq_ring){ .next = ring,
				.start = ring,
				.end = (const struct cqe *)ring + entries,
				.phase = CQE_PHASE,
				.doorbell = doorbell ? doorbell : &cq->no_doorbell,
				.countdown = 1 };
}

/*
 * Destroys a verbs object. The caller next frees memory that the device may still use, so a failure
 * is retried: the device's admin queue can fail transiently.
 */
#define NIC_RELEASE(nic, function, object)                                         \
	do {                                                                       \
		int error_, tries_ = 3;                                            \
		while ((error_ = function(object)) && --tries_)                    \
			;                                                          \
		if (error_)                                                        \
			log_warning("%s failed on %s: %s", #function, (nic)->name, \
				    strerror(error_));                             \
	} while (0)

#endif
