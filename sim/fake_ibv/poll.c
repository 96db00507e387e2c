// SPDX-License-Identifier: BSD-2-Clause
/* Reading completions, one struct at a time or one field at a time. */
#include "core/clock.h"
#include "fake_ibv/cq.h"

#include <time.h>

/*
 * On hardware a process that spins keeps nobody from sending to it. Here its peer may need the very
 * core, so after this many empty polls it gives way. If that shows others to be waiting for the
 * core, it then sleeps for a share of the time that it has been idle: yielding alone leaves each
 * spinner its fair share.
 */
#define POLLS_BEFORE_YIELD 128
#define CROWDED_YIELD (20 * MICROSECOND)
#define LONGEST_NAP (2 * MILLISECOND)
#define IDLE_SHARE 4

static enum ibv_wc_status verbs_status(enum efa_status status)
{
	static const enum ibv_wc_status statuses[] = {
		[EFA_OK] = IBV_WC_SUCCESS,
		[EFA_FLUSHED] = IBV_WC_WR_FLUSH_ERR,
		[EFA_INTERNAL_ERROR] = IBV_WC_LOC_QP_OP_ERR,
		[EFA_UNSUPPORTED_OPERATION] = IBV_WC_LOC_QP_OP_ERR,
		[EFA_BAD_AH] = IBV_WC_LOC_QP_OP_ERR,
		[EFA_BAD_LKEY] = IBV_WC_LOC_PROT_ERR,
		[EFA_BAD_LENGTH] = IBV_WC_LOC_LEN_ERR,
		[EFA_REMOTE_BAD_ADDRESS] = IBV_WC_REM_ACCESS_ERR,
		[EFA_REMOTE_ABORT] = IBV_WC_REM_ABORT_ERR,
		[EFA_REMOTE_BAD_QP] = IBV_WC_REM_INV_RD_REQ_ERR,
		[EFA_REMOTE_NOT_READY] = IBV_WC_RNR_RETRY_EXC_ERR,
		[EFA_REMOTE_BAD_LENGTH] = IBV_WC_REM_INV_REQ_ERR,
		[EFA_REMOTE_BAD_STATUS] = IBV_WC_BAD_RESP_ERR,
		[EFA_UNRESPONSIVE] = IBV_WC_RESP_TIMEOUT_ERR,
		[EFA_REMOTE_UNKNOWN_PEER] = IBV_WC_REM_OP_ERR,
		[EFA_UNREACHABLE] = IBV_WC_RESP_TIMEOUT_ERR,
		[EFA_REMOTE_FEATURE_MISMATCH] = IBV_WC_REM_INV_REQ_ERR,
	};

	if (status && (status >= ARRAY_SIZE(statuses) || !statuses[status]))
		return IBV_WC_GENERAL_ERR;
	return statuses[status];
}

static bool poll_send(struct sim_qp *qp, struct sim_completion *completion)
{
	const struct sim_send_queue *send = &qp->send;
	const uint32_t reaped = atomic_load_explicit(&send->reaped, memory_order_relaxed);
	const struct sim_sent *sent = &send->sent[reaped & (send->depth - 1)];

	if (reaped == atomic_load_explicit(&send->completed, memory_order_acquire))
		return false;
	if (unlikely(sent->loan))
		loan_close(sent->loan);
	/* The library has no opcode for a read, and calls it a send. */
	*completion = (struct sim_completion){
		.wr_id = sent->wr_id,
		.status = (enum efa_status)sent->status,
		.opcode = sent->operation == SIM_WRITE ? IBV_WC_RDMA_WRITE : IBV_WC_SEND,
		.qp = qp,
	};
	return true;
}

static inline bool take_next(struct sim_cq *cq)
{
	for (uint32_t left = cq->source_count; left; left--) {
		const struct sim_source *source = &cq->sources[cq->turn];

		if (++cq->turn == cq->source_count)
			cq->turn = 0;
		if (source->receives ? qp_poll_receive(source->qp, &cq->current) :
				       poll_send(source->qp, &cq->current))
			return true;
	}
	return false;
}

/* Frees the current entry's slot in its queue, which happens only as the caller moves on. */
static inline void reap(struct sim_cq *cq)
{
	struct sim_qp *qp = cq->current.qp;
	const bool received = cq->current.opcode & IBV_WC_RECV;
	_Atomic uint32_t *reaped;
	uint32_t count;

	cq->current.qp = NULL;
	if (!qp || cq->current.unsolicited || cq->current.inherited)
		return;
	reaped = received ? &qp->receive.reaped : &qp->send.reaped;
	count = atomic_load_explicit(reaped, memory_order_relaxed) + 1;
	sim_show(received ? &qp_shown(qp)->receives_polled : &qp_shown(qp)->sends_polled, count);
	atomic_store_explicit(reaped, count, memory_order_release);
}

/* Counting the current one. */
static uint32_t entries_waiting(const struct sim_cq *cq)
{
	uint32_t count = cq->current.opcode & IBV_WC_RECV ? 1 : 0;

	for (uint32_t i = 0; i < cq->source_count; i++) {
		const struct sim_queue_state *shown = qp_shown(cq->sources[i].qp);

		count += cq->sources[i].receives ?
				 sim_shown_between(&shown->arrivals, &shown->arrivals_polled) :
				 sim_shown_between(&shown->sends_completed, &shown->sends_polled);
	}
	return count;
}

/*
 * A full queue drops what comes after, and the device says nothing. Returns whether there is still
 * a current entry.
 */
static __attribute__((noinline)) bool apply_overrun(struct sim_cq *cq)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;
	const uint32_t capacity = (uint32_t)cq->verbs.cqe;
	uint32_t waiting;
	bool found = true;

	for (; cq->doomed && found; cq->doomed--) {
		sim_count(SIM_COUNT_LOST_COMPLETIONS, 1);
		reap(cq);
		found = take_next(cq);
	}
	waiting = found ? entries_waiting(cq) : 0;
	cq->doomed = waiting > capacity ? waiting - capacity : 0;
	cq->until_look = cq->doomed ? capacity : cq->look_interval;
	if (cq->doomed && !atomic_flag_test_and_set(&said))
		efasim_say("a completion queue of %u entries has overrun, and loses %u", capacity,
			   cq->doomed);
	return found;
}

/* rdma-core refuses an entry whose queue pair is gone. Older releases go by its number alone. */
static __attribute__((noinline)) int take_orphan(struct sim_cq *cq)
{
	cq->orphans--;
	for (uint32_t i = 0; i < cq->source_count; i++) {
		if (cq->sources[i].qp->number == cq->orphans_heir) {
			cq->current = (struct sim_completion){ .opcode = IBV_WC_SEND,
							       .inherited = true,
							       .qp = cq->sources[i].qp };
			cq->verbs.wr_id = 0;
			cq->verbs.status = IBV_WC_SUCCESS;
			return 0;
		}
	}
	return EINVAL;
}

/* Makes the next entry the current one. Returns 0, ENOENT, or EINVAL for one without its QP. */
static inline int advance(struct sim_cq *cq)
{
	if (unlikely(cq->orphans))
		return take_orphan(cq);
	if (!take_next(cq) || (unlikely(!--cq->until_look) && !apply_overrun(cq))) {
		cq->until_look = cq->look_interval;
		cq->doomed = 0;
		return ENOENT;
	}
	cq->verbs.wr_id = cq->current.wr_id;
	cq->verbs.status = verbs_status(cq->current.status);
	return 0;
}

/* A thread is idle only if all the queues that it polls are. */
static __thread struct {
	uint32_t polls;
	uint64_t since;
} idle __attribute__((tls_model("initial-exec")));

static __attribute__((noinline)) void give_way(void)
{
	const uint64_t before = efasim_now();

	if (idle.polls == POLLS_BEFORE_YIELD)
		idle.since = before;
	sched_yield();
	if (before - idle.since > CROWDED_YIELD && efasim_now() - before > CROWDED_YIELD)
		nanosleep(&(struct timespec){ 0, (long)smaller((before - idle.since) / IDLE_SHARE,
							       LONGEST_NAP) },
			  NULL);
}

static inline void unlock_after_entries(struct sim_cq *cq)
{
	const enum efa_status status = cq->current.status;

	sim_unlock(&cq->lock);
	/* One that only hears of a receiver that is not ready is waiting for that too. */
	if (status != EFA_REMOTE_NOT_READY)
		idle.polls = 0;
	if (sim_clock_is_virtual())
		efasim_clock_polled(true);
}

static inline void unlock_empty(struct sim_cq *cq)
{
	sim_unlock(&cq->lock);
	if (sim_clock_is_virtual()) {
		efasim_clock_polled(false);
		return;
	}
	/* A thread would not wake in time for delays as short as a link's. */
	if (sim_faults_set(1U << SIM_FAULT_LINK))
		efasim_events_step(efasim_now());
	if (++idle.polls % POLLS_BEFORE_YIELD == 0)
		give_way();
}

int cq_poll(struct ibv_cq *verbs, int count, struct ibv_wc *entries)
{
	struct sim_cq *cq = cq_of(verbs);
	const struct sim_completion *current = &cq->current;
	int error = injected(verbs->context, "ibv_poll_cq"), filled = 0;

	if (error)
		return -error;
	sim_lock(&cq->lock);
	while (filled < count && !(error = advance(cq))) {
		entries[filled++] = (struct ibv_wc){
			.wr_id = current->wr_id,
			.status = cq->verbs.status,
			.opcode = current->opcode,
			.vendor_err = current->status,
			.byte_len = current->length,
			.imm_data = current->immediate,
			.qp_num = current->qp->number,
			.src_qp = current->source_qp,
			.wc_flags = current->has_immediate ? IBV_WC_WITH_IMM : 0,
			.slid = current->ah,
		};
		reap(cq);
	}
	if (filled) {
		unlock_after_entries(cq);
		return filled;
	}
	unlock_empty(cq);
	return error == ENOENT ? 0 : -error;
}

static struct sim_cq *cq_of_extended(const struct ibv_cq_ex *verbs)
{
	return OWNER_OF(verbs, struct sim_cq, verbs);
}

static int start_poll(struct ibv_cq_ex *verbs, struct ibv_poll_cq_attr *attr)
{
	struct sim_cq *cq = cq_of_extended(verbs);
	int error = attr->comp_mask ? EINVAL : injected(verbs->context, "ibv_start_poll");

	if (unlikely(error))
		return error;
	sim_lock(&cq->lock);
	error = advance(cq);
	if (error)
		unlock_empty(cq);
	return error;
}

static int next_poll(struct ibv_cq_ex *verbs)
{
	reap(cq_of_extended(verbs));
	return advance(cq_of_extended(verbs));
}

static void end_poll(struct ibv_cq_ex *verbs)
{
	reap(cq_of_extended(verbs));
	unlock_after_entries(cq_of_extended(verbs));
}

#define READER(type, name, value)                                                       \
	static type read_##name(struct ibv_cq_ex *verbs)                                \
	{                                                                               \
		const struct sim_completion *current = &cq_of_extended(verbs)->current; \
		return (type)(value);                                                   \
	}

READER(enum ibv_wc_opcode, opcode, current->opcode)
READER(uint32_t, vendor_err, current->status)
READER(unsigned int, wc_flags, current->has_immediate ? IBV_WC_WITH_IMM : 0)
READER(uint32_t, byte_len, current->length)
READER(__be32, imm_data, current->immediate)
READER(uint32_t, qp_num, current->qp->number)
READER(uint32_t, src_qp, current->source_qp)
READER(uint32_t, slid, current->ah)

static uint8_t read_zero(struct ibv_cq_ex *verbs)
{
	return 0;
}

static int read_gid(struct efa_cq_extension *extension, union ibv_gid *gid)
{
	const struct sim_completion *current =
		&OWNER_OF(extension, struct sim_cq, extension)->current;

	if (current->ah != EFA_NO_AH)
		return -ENOENT;
	*gid = nic_gid(current->source_nic);
	return 0;
}

static bool read_unsolicited(struct efa_cq_extension *extension)
{
	return OWNER_OF(extension, struct sim_cq, extension)->current.unsolicited;
}

/* As on the device, a reader that was not asked for is a null pointer. */
void cq_set_readers(struct sim_cq *cq, uint64_t fields, uint64_t efa_fields)
{
	struct ibv_cq_ex *verbs = &cq->verbs;

	verbs->start_poll = start_poll;
	verbs->next_poll = next_poll;
	verbs->end_poll = end_poll;
	verbs->read_opcode = read_opcode;
	verbs->read_vendor_err = read_vendor_err;
	verbs->read_wc_flags = read_wc_flags;
	verbs->read_byte_len = fields & IBV_WC_EX_WITH_BYTE_LEN ? read_byte_len : NULL;
	verbs->read_imm_data = fields & IBV_WC_EX_WITH_IMM ? read_imm_data : NULL;
	verbs->read_qp_num = fields & IBV_WC_EX_WITH_QP_NUM ? read_qp_num : NULL;
	verbs->read_src_qp = fields & IBV_WC_EX_WITH_SRC_QP ? read_src_qp : NULL;
	verbs->read_slid = fields & IBV_WC_EX_WITH_SLID ? read_slid : NULL;
	verbs->read_sl = fields & IBV_WC_EX_WITH_SL ? read_zero : NULL;
	verbs->read_dlid_path_bits = fields & IBV_WC_EX_WITH_DLID_PATH_BITS ? read_zero : NULL;
	cq->extension.read_gid = efa_fields & EFA_WC_GID ? read_gid : NULL;
	cq->extension.is_unsolicited = efa_fields & EFA_WC_UNSOLICITED ? read_unsolicited : NULL;
}
