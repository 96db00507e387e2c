/* SPDX-License-Identifier: BSD-2-Clause */
/* Declarations with verbs types, which the files of src/nic share and no other folder sees. */
#ifndef NIC_BACKEND_H
#define NIC_BACKEND_H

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
} libefa;

struct qp_objects {
	struct ibv_qp_ex *qp;
	struct ibv_cq_ex *cq;
	struct ibv_comp_channel *channel;
	struct ibv_td *td;
	struct ibv_pd *parent_domain;
};

/* rings.c. rings_open() returns false, and changes nothing, if the rings cannot be used. */
bool rings_open(struct qp *qp);
void rings_arm(struct qp *qp, unsigned int events_taken);
int rings_poll_slow(struct qp *qp);

/* verbs.c */
int verbs_open(struct qp *qp, const struct qp_request *request);
void verbs_close(struct qp *qp);
int verbs_poll(struct qp *qp);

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
