/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Queue pairs. qp.c makes one, and post.c takes work requests. Those go to the device already
 * decoded: the rings are there only for a program that asks for them.
 */
#ifndef STANDIN_QP_H
#define STANDIN_QP_H

#include "device/qp.h"
#include "fake_ibv/pd.h"

/*
 * The device echoes 16 bits. The low ones are an index here, and the rest are the QP's generation.
 * The free indexes are a ring that posts take from and polls add to, so the two share no lock.
 */
struct request_table {
	uint64_t *wr_ids;
	uint16_t *free;
	uint32_t depth, mask;
	uint16_t generation; /* in its place above the index */
	_Atomic uint32_t taken, returned;
};

struct standin_qp {
	struct ibv_qp_ex verbs;
	struct efa_qp_extension extension;
	struct sim_qp *qp;
	bool extended, signal_all, writes_inline;
	struct ibv_qp_cap cap;

	struct standin_lock send_lock, receive_lock;
	struct request_table sends, receives;
	struct sim_wr *batch;
	uint32_t batch_size;
	int batch_error;
};

static inline struct standin_qp *qp_of(const struct ibv_qp *verbs)
{
	return OWNER_OF(verbs, struct standin_qp, verbs.qp_base);
}

static inline uint32_t requests_in_flight(const struct request_table *table)
{
	return atomic_load_explicit(&table->taken, memory_order_relaxed) -
	       atomic_load_explicit(&table->returned, memory_order_acquire);
}

/* The table must have room. Returns the request id. */
static inline uint16_t request_add(struct request_table *table, uint64_t wr_id)
{
	const uint16_t index =
		table->free[atomic_load_explicit(&table->taken, memory_order_relaxed) &
			    table->mask];

	sim_bump(&table->taken);
	table->wr_ids[index] = wr_id;
	return table->generation | index;
}

static inline void request_remove(struct request_table *table, uint16_t request_id)
{
	const uint32_t returned = atomic_load_explicit(&table->returned, memory_order_relaxed);

	table->free[(returned + table->depth) & table->mask] = (uint16_t)(request_id & table->mask);
	atomic_store_explicit(&table->returned, returned + 1, memory_order_release);
}

static inline uint32_t wqe_size_for(uint32_t inline_size, bool writes_inline)
{
	return inline_size > EFA_WQE_INLINE || writes_inline ? EFA_WIDE_WQE_SIZE : EFA_WQE_SIZE;
}

static inline uint32_t deepest_send_queue(const struct sim_profile *profile, uint32_t wqe_size)
{
	return next_power_of_two((uint32_t)profile->send_queue) * EFA_WQE_SIZE / wqe_size;
}

/* qp.c. The exported ones are for libefa. */
struct ibv_qp *qp_create_extended(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
SIM_EXPORT struct ibv_qp *efasim_create_qp(struct ibv_context *context,
					   struct ibv_qp_init_attr_ex *attr,
					   const struct efa_qp_attr *efa_attr, const char *call);
SIM_EXPORT struct ibv_qp *efasim_create_plain_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr,
						 const struct efa_qp_attr *efa_attr,
						 const char *call);

/* Fills in both rings for @caller, a return address. Returns an errno. */
SIM_EXPORT int efasim_expose_qp(const struct ibv_qp *verbs, const void *caller,
				struct efa_wq_attr *send, struct efa_wq_attr *receive);

/* post.c */
void qp_set_builders(struct standin_qp *qp, uint64_t operations);
int qp_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int qp_post_receive(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

#endif
