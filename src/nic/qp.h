/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A queue pair (QP) with its own completion queue (CQ). The caller serialises all calls on one QP.
 *
 * The data path is inline, and always writes WQEs to a ring and reads CQEs from a ring. With the
 * rings back end (rings.c), those rings are the device's. With the verbs back end (verbs.c), they
 * are in ordinary memory, and verbs calls replace the doorbells and the device's stores.
 *
 * No two QPs share a CQ, because one peer's unsolicited writes could fill a shared CQ and cost
 * other endpoints their completions. A CQ therefore ends with its QP, and never holds a CQE of an
 * earlier QP with the same number. So a request id needs no generation: it is a plain 16-bit index
 * that the caller chooses. The only exception is a QP whose CQs a GPU may poll; see shared_cq.h.
 */
#ifndef NIC_QP_H
#define NIC_QP_H

#include "compat/counted.h"
#include "nic/barrier.h"
#include "nic/pd.h"
#include "nic/work.h"

#define RNR_RETRY_INFINITE 7
#define CQE_BATCH 32
#define DATAGRAM_PREFIX 40
#define ORDERED_BLOCK 128

struct hw_counter;
struct qp;
struct shared_cq;

struct qp_request {
	bool datagram;
	bool unsolicited_write;
	bool low_latency;
	bool can_wait;
	bool wide; /* 128-byte WQEs, for more inline data and for inline writes */
	uint8_t rnr_retry;
	uint32_t sends, receives, receive_sges;
	struct shared_cq *send_cq, *receive_cq; /* both NULL for a CQ of the QP's own */
	struct hw_counter *counters[COUNTS];

	/* Called, unless NULL, when the QP needs a poll that no CQ event will announce. */
	void (*on_deferred)(struct qp *qp);

	/* Called, unless NULL, when libibverbs fails a poll. */
	void (*on_poll_error)(struct qp *qp);
};

struct sq {
	uint8_t *next, *start, *end;
	uint64_t control; /* WQE_ALWAYS and this lap's phase, placed as in a WQE's first word */
	size_t entry_size;
	uint32_t *doorbell;
	uint32_t unrung;    /* WQEs that no doorbell has covered yet */
	uint32_t max_batch; /* the most WQEs that one doorbell may cover */
	uint16_t rung;	    /* the producer counter at the last doorbell */
};

struct rq {
	struct recv_descriptor *next, *start, *end;
	uint32_t *doorbell;
	uint32_t unrung;
	uint16_t rung;
};

/* The fields of the CQ's doorbell, from rdma-core's efa_io_regs_defs.h. */
#define CQ_DOORBELL_CONSUMED 0xffffU
#define CQ_DOORBELL_EVENTS_SHIFT 29
#define CQ_DOORBELL_EVENTS (3U << CQ_DOORBELL_EVENTS_SHIFT)
#define CQ_DOORBELL_ARM (1U << 31)

struct cq_ring {
	const struct cqe *next, *start, *end;
	uint8_t phase;	    /* the phase that a new CQE has at @next */
	uint32_t consumed;  /* the consumer counter and the event count, in the doorbell's format */
	uint32_t *doorbell; /* points to @no_doorbell if the device has none */
	uint32_t no_doorbell;
	uint32_t countdown; /* empty polls until qp_poll_slow() */
};

struct qp {
	struct sq sq;
	struct rq rq;
	struct cq_ring cq;
	struct verbs_state *verbs; /* NULL on the rings */

	int overrun_threshold; /* this many CQEs in one poll may mean that the CQ was full */
	int full_poll;	       /* the most CQEs that one poll can find */
	bool was_lapped;       /* the device has overwritten CQEs that were not read */
	bool reads_gid;

	uint32_t sends, receives; /* the depths of the two queues */
	uint32_t entries;	  /* the size of the CQ */
	uint32_t inline_size, inline_write_size;
	uint16_t number;
	uint32_t qkey;

	struct pd *pd;
	struct inboxes *inboxes;    /* NULL unless the QP is on shared CQs */
	struct qp_objects *objects; /* the verbs objects */
	bool can_wait;
};

int qp_open(struct qp *qp, struct pd *pd, const struct qp_request *request);
void qp_close(struct qp *qp);

static inline bool qp_is_open(const struct qp *qp)
{
	return qp->objects;
}

/* Whether the NIC places each aligned 128 bytes of a send, or of a write, in order. */
bool qp_would_keep_order(struct pd *pd, bool of_writes);

/* Returns the file descriptor that the first CQE after qp_arm() makes readable, or -1. */
int qp_descriptor(const struct qp *qp);

/* Asks for an event at the next CQE. If this returns false, a sleeper must poll on a timer. */
bool qp_arm(struct qp *qp);

/* Whether the QP needs a poll that no CQ event will announce. */
bool qp_has_deferred(const struct qp *qp);

/*
 * Returns the address of a byte that keeps the value *@now until there is a CQE to read. The byte
 * may be loaded without the caller's lock. Returns NULL if there is a CQE already, or if only a
 * poll can tell.
 */
const uint8_t *qp_watch(struct qp *qp, uint8_t *now);

/* The back ends' parts of the functions below. */
void verbs_post_sends(struct qp *qp, uint32_t wqes);
void verbs_post_receives(struct qp *qp, uint32_t descriptors);
int qp_poll_slow(struct qp *qp);
uint32_t qp_source_by_gid(const struct qp *qp, const struct cqe *cqe);

/* Rings the SQ doorbell for the @unrung WQEs that have been written since the last one. */
static ALWAYS_INLINE void qp_ring_sq(struct qp *qp, uint32_t unrung, bool on_rings)
{
	struct sq *sq = &qp->sq;
	const uint16_t count = (uint16_t)(sq->rung + unrung);

	sq->unrung = 0;
	if (!on_rings && unlikely(qp->verbs)) {
		verbs_post_sends(qp, unrung);
		return;
	}
	sq->rung = count;
	barrier_after_wqes();
	doorbell_write(sq->doorbell, count);
}

static ALWAYS_INLINE void qp_ring_rq(struct qp *qp, uint32_t unrung, bool on_rings)
{
	struct rq *rq = &qp->rq;
	const uint16_t count = (uint16_t)(rq->rung + unrung);

	rq->unrung = 0;
	if (!on_rings && unlikely(qp->verbs)) {
		verbs_post_receives(qp, unrung);
		return;
	}
	rq->rung = count;
	barrier_after_descriptors();
	doorbell_write(rq->doorbell, count);
}

static ALWAYS_INLINE void qp_flush_sends(struct qp *qp)
{
	if (qp->sq.unrung)
		qp_ring_sq(qp, qp->sq.unrung, false);
}

static ALWAYS_INLINE void qp_flush_receives(struct qp *qp)
{
	if (qp->rq.unrung)
		qp_ring_rq(qp, qp->rq.unrung, false);
}

static ALWAYS_INLINE bool qp_has_unrung(const struct qp *qp)
{
	return qp->sq.unrung | qp->rq.unrung;
}

/*
 * Returns the 8 bytes at offset @at of inline data, padded with zeros. It never reads past the end.
 */
static ALWAYS_INLINE uint64_t inline_word(const uint8_t *data, size_t length, size_t at)
{
	uint64_t word = 0;

	if (length >= at + sizeof(word)) {
		memcpy(&word, data + at, sizeof(word));
	} else if (length > at && at) {
		memcpy(&word, data + length - sizeof(word), sizeof(word));
		word >>= 8 * (at + sizeof(word) - length);
	} else if (length > at) {
		while (length--)
			word = word << 8 | data[length];
	}
	return word;
}

static ALWAYS_INLINE void wqe_store_sge(volatile uint64_t *words, struct sge sge)
{
	words[0] = sge.length | (uint64_t)sge.lkey << 32;
	words[1] = sge.address;
}

/* Stores the @count words that follow the first @at bytes of inline data. */
static ALWAYS_INLINE void wqe_store_inline(volatile uint64_t *words, size_t count,
					   const uint8_t *data, size_t length, size_t at)
{
	if (length <= at) {
#pragma GCC unroll 8
		for (size_t i = 0; i < count; i++)
			words[i] = 0;
		return;
	}
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++)
		words[i] = inline_word(data, length, at + i * sizeof(*words));
}

/*
 * Stores a whole WQE as ascending 8-byte words, and never loads from it. That is how
 * mmio_memcpy_x64() in rdma-core's util/mmio.h fills a write-combining buffer, so that the WQE
 * leaves as one burst. The words are volatile so that the compiler cannot split or reorder them.
 */
static ALWAYS_INLINE void wqe_store(uint8_t *entry, uint64_t lap_control, const struct send_wr *wr)
{
	volatile uint64_t *words = (volatile uint64_t *)entry;
	const size_t inlined = wr->is_inline ? wr->inline_length : 0;
	const bool is_send = wr->opcode == OPCODE_SEND;
	const uint32_t immediate = wr->has_immediate ? immediate_swap(wr->immediate) : 0;
	const uint64_t control = wr->opcode | (wr->has_immediate ? WQE_HAS_IMMEDIATE : 0) |
				 (wr->is_inline ? WQE_IS_INLINE : 0);

	words[0] = lap_control | wr->id | control << 16 | (uint64_t)wr->to->qp << 32 |
		   (uint64_t)(wr->is_inline ? inlined : wr->sge_count) << 48;
	words[1] = immediate | (uint64_t)wr->to->ah << 32;
	words[2] = wr->to->qkey;
	words[3] = 0;
	if (!is_send)
		wqe_store_sge(&words[4], (struct sge){ .length = wr->is_inline ? (uint32_t)inlined :
										 wr->sges->length,
						       .lkey = wr->rkey,
						       .address = wr->remote_address });
	if (wr->is_inline) {
		wqe_store_inline(&words[is_send ? 4 : 6], is_send ? 4 : 2, wr->inline_data,
				 wr->is_padded ? INLINE_SIZE : inlined, 0);
	} else if (is_send) {
		wqe_store_sge(&words[4], wr->sges[0]);
		wqe_store_sge(&words[6], wr->sge_count > 1 ? wr->sges[1] : (struct sge){ 0 });
	} else {
		wqe_store_sge(&words[6], wr->sges[0]);
	}
}

/* Stores the second half of a wide WQE, as wqe_store() stores the first. */
static ALWAYS_INLINE void wqe_store_wide(uint8_t *half, const struct send_wr *wr)
{
	wqe_store_inline((volatile uint64_t *)half, 8, wr->inline_data,
			 wr->is_inline && !wr->is_padded ? wr->inline_length : 0,
			 wr->opcode == OPCODE_SEND ? 32 : 16);
}

static inline bool wqe_can_hold(size_t entry_size, const struct send_wr *wr)
{
	if (!wr->is_inline)
		return wr->sge_count <= (wr->opcode == OPCODE_SEND ? MAX_SEND_SGES : 1);
	if (entry_size == WIDE_WQE_SIZE)
		return wr->inline_length <= WIDE_INLINE_SIZE;
	return wr->opcode == OPCODE_SEND && wr->inline_length <= INLINE_SIZE;
}

/*
 * Posts a send, a read or a write. The caller keeps at most qp->sends of them in flight. With
 * @more, the doorbell is left to a later call, unless the device's limit on a batch is reached.
 * Returns whether the doorbell was left. A request that cannot be posted ends in an error CQE, like
 * any other that fails.
 */
static ALWAYS_INLINE bool qp_post_send(struct qp *qp, const struct send_wr *wr, bool more)
{
	struct sq *sq = &qp->sq;
	const uint32_t unrung = sq->unrung + 1;
	uint8_t *next = sq->next;

	ASSERT(next < sq->end && unrung * sq->entry_size <= (size_t)(sq->end - sq->start));
	ASSERT(!wr->on_rings || !qp->verbs);
	ASSERT(wqe_can_hold(sq->entry_size, wr));
	if (unrung == 1)
		barrier_before_wqes();
	wqe_store(next, sq->control, wr);
	next += WQE_SIZE;
	if (unlikely(sq->entry_size != WQE_SIZE)) {
		wqe_store_wide(next, wr);
		next += WQE_SIZE;
	}
	if (unlikely(next == sq->end)) {
		next = sq->start;
		sq->control ^= (uint64_t)WQE_PHASE << 16;
	}
	sq->next = next;
	if (more && unrung != sq->max_batch) {
		sq->unrung = unrung;
		return true;
	}
	qp_ring_sq(qp, unrung, wr->on_rings);
	return false;
}

/*
 * Adds one descriptor of a receive WR. The caller keeps at most qp->receives WRs in flight, and
 * rings the doorbell only after a WR's last descriptor.
 */
static ALWAYS_INLINE void qp_add_descriptor(struct qp *qp, struct recv_descriptor descriptor)
{
	struct rq *rq = &qp->rq;
	struct recv_descriptor *next = rq->next;
	const struct recv_descriptor *end = rq->end;
	const uint32_t unrung = rq->unrung + 1;

	ASSERT(next < end && unrung <= (size_t)(end - rq->start));
	*next++ = descriptor;
	rq->next = next;
	if (unlikely(next == end))
		rq->next = rq->start;
	rq->unrung = unrung;
}

/*
 * Acquire order serves the compiler and ThreadSanitizer. The NIC needs barrier_after_phase() too.
 */
static ALWAYS_INLINE uint8_t cqe_load_flags(const struct cqe *cqe)
{
	return atomic_load_explicit((const volatile _Atomic uint8_t *)&cqe->flags,
				    memory_order_acquire);
}

/* Returns the next CQE, or NULL. *@flags gets the CQE's flags, with the phase bit cleared. */
static ALWAYS_INLINE const struct cqe *cq_ring_peek(const struct cq_ring *cq, uint8_t *flags)
{
	const struct cqe *cqe = cq->next;

	ASSUME(cqe);
	*flags = cqe_load_flags(cqe) ^ cq->phase;
	return *flags & CQE_PHASE ? NULL : cqe;
}

static ALWAYS_INLINE bool cq_ring_has_next(const struct cq_ring *cq)
{
	return cq_ring_peek(cq, &(uint8_t){ 0 });
}

/* Counts an empty poll of a ring that looks empty. Returns false if a real poll is due. */
static ALWAYS_INLINE bool cq_ring_skip_poll(struct cq_ring *cq)
{
	if (unlikely(cq->countdown == 1))
		return false;
	cq->countdown--;
	return true;
}

/* Advances past @cqe, which must be the next CQE. */
static ALWAYS_INLINE void cq_ring_pass(struct cq_ring *cq, const struct cqe *cqe)
{
	ASSERT(cqe == cq->next);
	cq->next = ++cqe;
	if (unlikely(cqe == cq->end)) {
		cq->next = cq->start;
		cq->phase ^= CQE_PHASE;
	}
}

static ALWAYS_INLINE void cq_ring_count(struct cq_ring *cq, size_t cqes)
{
	cq->consumed =
		(cq->consumed + (uint32_t)cqes) & (CQ_DOORBELL_CONSUMED | CQ_DOORBELL_EVENTS);
}

/* Tells the device, if its CQ has a doorbell, that @count more CQEs have been read. */
static ALWAYS_INLINE void cq_ring_acknowledge(struct cq_ring *cq, size_t count)
{
	cq_ring_count(cq, count);
	doorbell_write(cq->doorbell, cq->consumed);
}

/*
 * Passes up to CQE_BATCH CQEs to @handle, in place. Returns how many, or a negative errno. @handle
 * may write WQEs but must not ring for them: until the poll ends, the device does not know that its
 * CQ has room for their completions.
 */
static ALWAYS_INLINE int qp_poll(struct qp *qp,
				 void (*handle)(struct qp *qp, const struct cqe *cqe))
{
	struct cq_ring *cq = &qp->cq;
	int count = 0;

	if (!cq_ring_has_next(cq)) {
		const int found = likely(--cq->countdown) ? 0 : qp_poll_slow(qp);

		if (found <= 0)
			return found;
	}
	do {
		const struct cqe *cqe = cq->next;

		barrier_after_phase();
		cq_ring_pass(cq, cqe);
		handle(qp, cqe);
	} while (++count < CQE_BATCH && cq_ring_has_next(cq));
	cq_ring_acknowledge(cq, (size_t)count);
	return count;
}

/* Starts watching for a CQ overrun, as only the CQ's size limits unsolicited writes. */
static inline void qp_note_unsolicited(struct qp *qp)
{
	qp->overrun_threshold = qp->full_poll;
}

/*
 * Returns the source of a receive CQE. The device may not yet know a new AH, and then reports the
 * sender's GID instead. The result has UNKNOWN_AH only if there is no AH for that GID.
 */
static inline uint32_t qp_source_of(const struct qp *qp, const struct cqe *cqe)
{
	return likely((uint16_t)cqe->source != UNKNOWN_AH) ? cqe->source :
							     qp_source_by_gid(qp, cqe);
}

#endif
