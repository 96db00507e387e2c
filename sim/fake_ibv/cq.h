/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues. cq.c makes one, poll.c reads its rings, and channel.c takes its events. */
#ifndef STANDIN_CQ_H
#define STANDIN_CQ_H

#include "fake_ibv/qp.h"

struct standin_cq {
	union {
		struct ibv_cq plain;
		struct ibv_cq_ex verbs;
	};
	struct efa_cq_extension extension;
	struct ibv_pd *parent_domain;
	struct sim_cq *cq;
	uint8_t *entries; /* as the CPU reaches them; NULL for a dma-buf that it has not mapped */

	struct standin_lock lock;
	uint32_t taken[SIM_MAX_SUB_CQS];
	uint32_t sub_cqs, turn;
	uint32_t consumed;
	const struct efa_cqe *current;
	struct request_table *current_table; /* that has the current entry's id, or NULL */
};

static inline struct standin_cq *cq_of(const struct ibv_cq *verbs)
{
	return OWNER_OF(verbs, struct standin_cq, plain);
}

/* cq.c. The exported ones are for libefa. */
struct ibv_cq_ex *cq_create_extended(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);
SIM_EXPORT struct ibv_cq_ex *efasim_create_cq(struct ibv_context *context,
					      const struct ibv_cq_init_attr_ex *attr,
					      const struct efa_cq_attr *efa_attr, const char *call);

/* Prepares the CQ's ring to be given to @caller, a return address. Returns an errno. */
SIM_EXPORT int efasim_expose_cq(const struct ibv_cq *verbs, const void *caller);

/* poll.c */
void cq_set_readers(struct standin_cq *cq, uint64_t fields, uint64_t efa_fields);
int cq_poll(struct ibv_cq *verbs, int count, struct ibv_wc *entries);

/* channel.c */
int cq_arm(struct ibv_cq *verbs, int solicited_only);

#endif
