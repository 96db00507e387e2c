/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A queue pair. qp.c makes one and moves it between states, post.c takes its work requests,
 * schedule.c decides when each one runs, execute.c runs it, and receive.c is the other direction.
 */
#ifndef SIM_QP_H
#define SIM_QP_H

#include "core/event.h"
#include "fake_ibv/custody.h"
#include "fake_ibv/link.h"
#include "fake_ibv/pd.h"

struct sim_work {
	uint64_t wr_id;
	uint8_t operation; /* enum sim_operation */
	bool has_immediate, is_inline;
	uint8_t sge_count;
	uint8_t packet; /* its protocol v4 type, if a fault or the trace may ask */
	uint32_t immediate;
	uint64_t length;

	uint32_t destination, ah_key; /* the key is 0 until an address is set */
	uint16_t ah_number, qp_number;
	uint32_t qkey;

	uint64_t remote_address;
	uint32_t rkey;
	uint32_t moved;
	uint64_t id;	    /* its number among this queue pair's work requests */
	uint64_t posted_at; /* for the trace */
	struct sim_loan *loan;

	union {
		struct ibv_sge sges[2];
		uint8_t inline_data[SIM_MAX_INLINE];
	};
};

/* A work completion, before it takes the shape that the caller asks for. */
struct sim_completion {
	uint64_t wr_id;
	enum efa_status status;
	enum ibv_wc_opcode opcode;
	uint32_t length, immediate, source_nic;
	uint16_t source_qp, ah;
	bool has_immediate, unsolicited;
	bool inherited; /* from an earlier queue pair with the same number */
	struct sim_qp *qp;
};

struct sim_sent {
	uint64_t wr_id;
	struct sim_loan *loan;
	uint8_t status, operation;
};

struct sim_deferred;

struct sim_deferred_list {
	struct sim_deferred *first, *last;
};

struct sim_send_queue {
	struct sim_lock lock;
	uint32_t depth;
	uint64_t posted;

	/* Between ibv_wr_start() and ibv_wr_complete(). */
	struct sim_work *batch;
	uint32_t batch_size;
	int batch_error;

	struct sim_links links;
	struct sim_deferred_list waiting; /* by due time */
	struct sim_deferred_list overtaken;
	struct sim_event event;

	struct sim_event counting;
	bool has_uncounted;

	/* Written under the lock, and read by whoever polls. A slot is free once it is reaped. */
	struct sim_sent *sent;
	_Atomic uint32_t completed, reaped;
};

struct sim_receive {
	uint64_t wr_id;
	struct sim_loan *loan;
	uint32_t sge_count;
	struct ibv_sge sges[];
};

struct sim_receive_queue {
	struct sim_lock lock;
	uint32_t depth;
	uint32_t mask, stride;
	uint8_t *entries;
	uint32_t posted, consumed;
	_Atomic uint32_t reaped;
	struct sim_inbox inbox;
};

struct sim_qp {
	struct ibv_qp_ex verbs;
	struct efa_qp_extension extension;
	struct sim_context *context;
	struct sim_nic *nic;
	struct sim_slot *slot;
	uint16_t pd, number;
	bool extended, datagram, signal_all;
	uint8_t rnr_retry;
	uint32_t sq_psn;
	_Atomic enum ibv_qp_state state;
	struct ibv_qp_cap cap;

	struct sim_send_queue send;
	struct sim_receive_queue receive;
};

static inline struct sim_qp *qp_of(const struct ibv_qp *verbs)
{
	return OWNER_OF(verbs, struct sim_qp, verbs.qp_base);
}

static inline enum ibv_qp_state qp_state(const struct sim_qp *qp)
{
	return atomic_load_explicit(&qp->state, memory_order_relaxed);
}

static inline struct sim_queue_state *qp_shown(const struct sim_qp *qp)
{
	return inbox_state(&qp->receive.inbox);
}

/* qp.c. The exported ones are for libefa. */
struct ibv_qp *qp_create_extended(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
SIM_EXPORT struct ibv_qp *efasim_create_qp(struct ibv_context *context,
					   struct ibv_qp_init_attr_ex *attr,
					   const struct efa_qp_attr *efa_attr, const char *call);
SIM_EXPORT struct ibv_qp *efasim_create_plain_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr,
						 const struct efa_qp_attr *efa_attr,
						 const char *call);

/* post.c */
void qp_set_builders(struct sim_qp *qp, uint64_t operations);
int qp_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad);

/* schedule.c, under the send lock. */
void schedule_init(struct sim_qp *qp);
void schedule_submit(struct sim_qp *qp, struct sim_work *work, const char *call);

/* Ends all deferred work: as flushed, or else without a completion. */
void schedule_cancel(struct sim_qp *qp, bool flush);

/* Calls @visit for each request that is deferred and has not arrived. */
void schedule_visit(const struct sim_qp *qp,
		    void (*visit)(const struct sim_qp *qp, const struct sim_work *work));

/* reuse.c, under the send lock. */
void reuse_keep(const struct sim_qp *qp, const struct sim_work *work);
void reuse_release(struct sim_qp *qp);

/* execute.c, under the send lock. Work that was @deferred may find its regions being closed. */
enum efa_status execute(struct sim_qp *qp, struct sim_work *work, bool deferred);
void work_trace(const struct sim_qp *qp, const struct sim_work *work, enum efa_status status,
		uint32_t receiver);

/* work_faults.c, under the send lock. */
void work_note_packet(const struct sim_qp *qp, struct sim_work *work);

/* Copies the start of what a send carries. Returns how much of @size bytes there were. */
size_t work_read_payload(const struct sim_qp *qp, const struct sim_work *work, uint8_t *bytes,
			 size_t size);

/* Takes the request's turn on the wire. Returns how long it is until it has arrived. */
uint64_t work_time_on_link(const struct sim_qp *qp, const struct sim_work *work);
bool work_meets_slowly(const struct sim_qp *qp, const struct sim_work *work,
		       enum sim_fault_kind kind, struct sim_effect *effect);

static inline bool work_meets(const struct sim_qp *qp, const struct sim_work *work,
			      enum sim_fault_kind kind, struct sim_effect *effect)
{
	return sim_faults_set(1U << kind) && work_meets_slowly(qp, work, kind, effect);
}

/* Kills or stops the process, if a fault says so. */
void work_strike_process(const struct sim_qp *qp, const struct sim_work *work);

#define NETWORK_FAULTS                                                                 \
	(1U << SIM_FAULT_PARTITION | 1U << SIM_FAULT_NIC_DOWN | 1U << SIM_FAULT_DROP | \
	 1U << SIM_FAULT_STATUS)

/* What those make of an attempt: EFA_OK, SIM_LOST, SIM_UNANSWERED or a status. */
enum efa_status work_cross_network(const struct sim_qp *qp, const struct sim_work *work);

/* receive.c */
int qp_post_receive(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

/* Lands the next packet, under the lock of the receive CQ. Returns false if there is none. */
bool qp_poll_receive(struct sim_qp *qp, struct sim_completion *completion);

#endif
