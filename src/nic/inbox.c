// SPDX-License-Identifier: BSD-2-Clause
/*
 * The CPU's way to the CQEs of a shared CQ. Whichever QP polls moves every new CQE to the inbox of
 * the QP that it names, and then takes its own into the ring that the data path of qp.h reads. So
 * no QP needs another's lock.
 */
#include "nic/backend.h"

/* An inbox is as long as its CQ. Only the pages that have held a CQE are ever touched. */
struct inbox {
	struct shared_cq *cq;
	struct list in_cq;
	uint16_t qp;
	struct cqe *cqes;
	uint32_t first, count;
	bool was_overrun;
};

struct inboxes {
	struct inbox of_cq[2];
	size_t count;
	struct cqe cqes[CQE_BATCH + 1]; /* the last one is never valid, so it ends a poll */
};

static struct inbox *inbox_of_qp(const struct shared_cq *cq, uint16_t qp)
{
	list_for_each(inbox, &cq->inboxes, struct inbox, in_cq)
		if (inbox->qp == qp)
			return inbox;
	return NULL;
}

static void inboxes_note_overrun(const struct shared_cq *cq)
{
	list_for_each(inbox, &cq->inboxes, struct inbox, in_cq)
		inbox->was_overrun = true;
}

/*
 * Empties the device's ring into the inboxes. An application may size its CQ to the last entry for
 * its own requests, so a full CQ is taken for an overrun only if it has an unsolicited write.
 */
static void shared_cq_sort(struct shared_cq *cq)
{
	bool has_unsolicited = false;
	uint32_t count = 0;

	if (!cq_ring_has_next(&cq->ring) && rings_skip_overrun(&cq->ring))
		inboxes_note_overrun(cq);
	for (; count < cq->entries && cq_ring_has_next(&cq->ring); count++) {
		const struct cqe *cqe = cq->ring.next;
		struct inbox *inbox;

		barrier_after_phase();
		inbox = inbox_of_qp(cq, cqe->qp);
		if (inbox && inbox->count == cq->entries)
			break;
		if (inbox)
			inbox->cqes[(inbox->first + inbox->count++) % cq->entries] = *cqe;
		has_unsolicited |= cqe_is_arrival(cqe) && cqe_is_unsolicited(cqe);
		cq_ring_pass(&cq->ring, cqe);
	}
	if (count)
		cq_ring_acknowledge(&cq->ring, count);
	if (count == cq->entries && has_unsolicited)
		inboxes_note_overrun(cq);
}

/* Moves CQEs from the inbox to @next, up to @end. Returns the place after the last. */
static struct cqe *inbox_take(struct qp *qp, struct inbox *inbox, struct cqe *next,
			      const struct cqe *end)
{
	struct shared_cq *cq = inbox->cq;

	pthread_mutex_lock(&cq->lock);
	cq->was_polled = true;
	shared_cq_sort(cq);
	for (; inbox->count && next != end; inbox->count--) {
		*next = inbox->cqes[inbox->first];
		next++->flags |= CQE_PHASE;
		inbox->first = (inbox->first + 1) % cq->entries;
	}
	if (!inbox->count)
		inbox->first = 0;
	qp->was_lapped |= inbox->was_overrun;
	inbox->was_overrun = false;
	pthread_mutex_unlock(&cq->lock);
	return next;
}

int inboxes_poll(struct qp *qp)
{
	struct inboxes *inboxes = qp->inboxes;
	struct cqe *next = inboxes->cqes;

	/*
	 * The first inbox holds sends, whose number the caller limits, so it cannot starve the
	 * other.
	 */
	for (size_t i = 0; i < inboxes->count; i++)
		next = inbox_take(qp, &inboxes->of_cq[i], next, inboxes->cqes + CQE_BATCH);
	next->flags = 0;
	qp->cq.next = inboxes->cqes;
	qp->cq.countdown = 1;
	return next != inboxes->cqes;
}

static void inboxes_free(struct inboxes *inboxes)
{
	for (size_t i = 0; i < inboxes->count; i++)
		free(inboxes->of_cq[i].cqes);
	free(inboxes);
}

int inboxes_open(struct qp *qp, struct shared_cq *sends, struct shared_cq *receives)
{
	struct shared_cq *cqs[] = { sends, receives == sends ? NULL : receives };
	struct inboxes *inboxes = calloc(1, sizeof(*inboxes));

	if (!inboxes)
		return -FI_ENOMEM;
	for (size_t i = 0; i < ARRAY_SIZE(cqs); i++) {
		struct inbox *inbox = &inboxes->of_cq[inboxes->count];

		if (!cqs[i] || !cqs[i]->ring.start)
			continue;
		*inbox = (struct inbox){ .cq = cqs[i],
					 .qp = qp->number,
					 .cqes = malloc(cqs[i]->entries * sizeof(struct cqe)) };
		inboxes->count++;
		if (!inbox->cqes) {
			inboxes_free(inboxes);
			return -FI_ENOMEM;
		}
	}
	for (struct inbox *inbox = inboxes->of_cq; inbox < inboxes->of_cq + inboxes->count;
	     inbox++) {
		pthread_mutex_lock(&inbox->cq->lock);
		list_append(&inbox->cq->inboxes, &inbox->in_cq);
		pthread_mutex_unlock(&inbox->cq->lock);
	}
	qp->inboxes = inboxes;
	cq_ring_init(&qp->cq, inboxes->cqes, ARRAY_SIZE(inboxes->cqes), NULL);
	/*
	 * shared_cq_sort() finds the overruns, so no number of CQEs in one poll is a sign of one.
	 */
	qp->entries = UINT32_MAX;
	qp->full_poll = qp->overrun_threshold = INT32_MAX;
	return 0;
}

/*
 * The QP has been destroyed, and its last CQEs must not reach the next QP with its number. A ring
 * that only the application reads is left alone, as reading it rings its doorbell.
 */
void inboxes_close(struct qp *qp)
{
	for (size_t i = 0; i < qp->inboxes->count; i++) {
		struct shared_cq *cq = qp->inboxes->of_cq[i].cq;

		pthread_mutex_lock(&cq->lock);
		list_remove(&qp->inboxes->of_cq[i].in_cq);
		if (cq->was_polled || !cq->is_given_out)
			shared_cq_sort(cq);
		pthread_mutex_unlock(&cq->lock);
	}
	inboxes_free(qp->inboxes);
}
