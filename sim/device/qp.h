/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A queue pair. qp.c makes one and moves it between states. rings.c decodes what is written to its
 * rings, schedule.c decides when each work request runs, and execute.c runs it. A packet reaches
 * its receive through landing.c at the sender and receive.c at the receiver.
 */
#ifndef SIM_QP_H
#define SIM_QP_H

#include "base/event.h"
#include "device/counting.h"
#include "device/cq.h"
#include "device/inbox.h"
#include "device/pd.h"

/* The states, and the attributes that a change of state may set, are numbered as in the kernel. */
enum sim_qp_state {
	SIM_QP_RESET,
	SIM_QP_INIT,
	SIM_QP_RTR,
	SIM_QP_RTS,
	SIM_QP_SQD,
	SIM_QP_SQE,
	SIM_QP_ERROR,
};

enum {
	SIM_QP_SETS_STATE = 1 << 0,
	SIM_QP_SETS_CURRENT_STATE = 1 << 1,
	SIM_QP_SETS_SQD_NOTIFY = 1 << 2,
	SIM_QP_SETS_PKEY_INDEX = 1 << 4,
	SIM_QP_SETS_PORT = 1 << 5,
	SIM_QP_SETS_QKEY = 1 << 6,
	SIM_QP_SETS_RNR_RETRY = 1 << 11,
	SIM_QP_SETS_SQ_PSN = 1 << 16,
	SIM_QP_SETS_CAPACITIES = 1 << 19,
};

struct sim_qp_attributes {
	enum sim_qp_state state;
	uint32_t qkey, sq_psn;
	uint16_t pkey_index;
	uint8_t port, rnr_retry;
};

struct sim_qp_request {
	struct sim_pd *pd;
	struct sim_cq *send_cq, *receive_cq;
	bool datagram, unsolicited_write;
	uint32_t send_depth, wqe_size; /* @send_depth and @descriptors are powers of two */
	uint32_t descriptors;
	uint32_t receive_depth, send_sges, receive_sges, inline_size;
};

/* A decoded WQE. */
struct sim_wr {
	uint16_t request_id, ah, dest_qp;
	uint8_t operation; /* enum sim_operation */
	uint8_t sge_count;
	bool has_immediate, is_inline;
	uint32_t immediate, qkey, rkey;
	uint64_t length, remote_address;
	union {
		struct efa_sge sges[2];
		uint8_t inline_data[SIM_MAX_WIDE_INLINE];
	};
};

struct sim_deferred;

struct sim_deferred_list {
	struct sim_deferred *first, *last;
};

struct sim_send_queue {
	uint64_t posted;
	uint32_t completed;
	struct sim_deferred_list waiting; /* by due time */
	struct sim_deferred_list overtaken;
	/* The requests that wait behind a blocked one to the same QP. */
	struct sim_deferred_list behind;
	uint32_t blocked; /* the requests that found the simulator busy */
	struct sim_event event;
};

struct sim_receive_queue {
	uint16_t published, completed;	/* counts of descriptors */
	struct sim_inflight **inflight; /* by descriptor, while the checker is on */
};

/* How far the device has read the rings. */
struct sim_ring_state {
	struct sim_bar_range memory; /* the send ring, and from @receive_offset the receive ring */
	uint64_t receive_offset;
	uint32_t sends;
	uint16_t descriptors;
	bool broken;
	bool exposed, unattended; /* as in struct sim_cq */
	bool by_verbs;		  /* a library's verbs write the rings, not the program */
	uint64_t unrung_since;
	uint32_t unrung_position;
};

struct sim_qp {
	struct sim_qp_request made;
	struct sim_device *device;
	struct sim_slot *slot;
	uint16_t pd, number;
	uint16_t index; /* among the QPs of this process */
	struct sim_qp_attributes attributes;

	struct sim_send_queue send;
	struct sim_receive_queue receive;
	struct sim_ring_state rings;
	bool has_counters;
	struct sim_comp_counter *counters[SIM_COUNTED_KINDS];
	struct sim_qp_file *file;
	struct sim_qp_name file_name;
};

struct sim_qp *sim_qp_create(const struct sim_qp_request *request, const char *call);
int sim_qp_modify(struct sim_qp *qp, const struct sim_qp_attributes *attributes, unsigned int mask);
int sim_qp_query(const struct sim_qp *qp, struct sim_qp_attributes *attributes, unsigned int mask);

/* Destroys @qp. Returns whether the fault `qp-reuse` fired for it. */
bool sim_qp_destroy(struct sim_qp *qp);

/* These two post decoded WRs, for a front that bypasses the rings and has checked for room. */
void sim_qp_post_sends(struct sim_qp *qp, const struct sim_wr *wrs, uint32_t count,
		       const char *call);
void sim_qp_post_receive(struct sim_qp *qp, const struct efa_descriptor *descriptors,
			 uint32_t count, const char *call);

#endif
