// SPDX-License-Identifier: BSD-2-Clause
#include "nic/shared_cq.h"

#include "nic/backend.h"

int rings_check_support(const struct nic *nic)
{
	if (!libefa.query_cq || !libefa.query_qp_wqs)
		return log_error(FI_ENOSYS, "queues for a GPU need rdma-core 59 or later");
	if (!rings_exist(nic))
		return log_error(FI_EOPNOTSUPP, "%s has no rings that can be given out", nic->name);
	if (nic_is_inherited(nic))
		return log_error(FI_EOPBADSTATE,
				 "this domain was opened before a fork, and is the parent's");
	return 0;
}

static int log_unknown_rings(const struct nic *nic)
{
	return log_error(FI_EOPNOTSUPP,
			 "libefa does not give out the rings of %s in a layout that is known here",
			 nic->name);
}

static struct shared_cq *shared_cq_alloc(const struct nic *nic)
{
	struct shared_cq *cq = calloc(1, sizeof(*cq));

	if (!cq)
		return NULL;
	cq->nic = nic;
	pthread_mutex_init(&cq->lock, NULL);
	list_init(&cq->inboxes);
	return cq;
}

void shared_cq_close(struct shared_cq *cq)
{
	objects_destroy(cq->nic, &cq->objects);
	free(cq);
}

static int shared_cq_create(struct shared_cq *cq, uint32_t entries,
			    const struct gda_cq_init_attr *memory)
{
	const struct nic *nic = cq->nic;
	struct efadv_cq_init_attr efa = { 0 };

	if (memory)
		efa = (struct efadv_cq_init_attr){ .flags = CQ_IN_DMABUF,
						   .ext_mem_dmabuf = {
							   .buffer = memory->buffer,
							   .length = memory->length,
							   .offset = memory->offset,
							   .fd = (int32_t)memory->fd } };
	cq->objects.cq = objects_create_cq(nic, &cq->objects, entries, efa);
	if (!cq->objects.cq && memory && errno != ENOMEM) {
		const int error = errno;

		return log_error(
			error == EOPNOTSUPP ? FI_EOPNOTSUPP : FI_EINVAL,
			"%s cannot put a completion queue in the dma-buf (%s); it must reach that memory, "
			"which needs %zu bytes for each entry, in whole pages",
			nic->name, strerror(error), sizeof(struct cqe));
	}
	if (!cq->objects.cq)
		return objects_log_failure(nic, "completion queue", nic->cqs);
	cq->entries = (uint32_t)cq->objects.cq->cqe;
	return rings_open_cq(&cq->ring, cq->objects.cq) ? 0 : log_unknown_rings(nic);
}

int shared_cq_open(const struct nic *nic, uint32_t entries, const struct gda_cq_init_attr *memory,
		   struct shared_cq **opened)
{
	struct shared_cq *cq;
	int status;

	if (memory && !nic->can_put_cq_in_dmabuf)
		return log_error(FI_EOPNOTSUPP,
				 "the driver of %s cannot put a completion queue in a dma-buf",
				 nic->name);
	cq = shared_cq_alloc(nic);
	if (!cq)
		return -FI_ENOMEM;
	status = shared_cq_create(cq, entries, memory);
	if (status)
		shared_cq_close(cq);
	else
		*opened = cq;
	return status;
}

/* Puts the QP on the rings, if it is on verbs. */
static int qp_leave_verbs(struct qp *qp)
{
	struct qp on_verbs = *qp;

	if (!qp->verbs)
		return 0;
	if (verbs_was_used(qp))
		return log_error(
			FI_EBUSY,
			"the rings cannot be given out, as the endpoint has already used them through verbs");
	if (!rings_open(qp))
		return log_unknown_rings(qp->pd->nic);
	qp->verbs = NULL;
	verbs_close(&on_verbs);
	return 0;
}

int shared_cq_take_from(struct qp *qp, struct shared_cq **taken)
{
	int status = qp_leave_verbs(qp);
	struct shared_cq *cq = status ? NULL : shared_cq_alloc(qp->pd->nic);

	if (!cq)
		return status ? status : -FI_ENOMEM;
	cq->entries = qp->entries;
	cq->ring = qp->cq;
	if (qp->cq.doorbell == &qp->cq.no_doorbell)
		cq->ring.doorbell = &cq->ring.no_doorbell;
	status = inboxes_open(qp, cq, cq);
	if (status) {
		shared_cq_close(cq);
		return status;
	}
	cq->objects = *qp->objects;
	cq->objects.qp = NULL;
	qp->objects->gave_cq_away = true;
	*taken = cq;
	return 0;
}

int shared_cq_give_out(struct shared_cq *cq, struct gda_cq_attr *attr)
{
	struct efadv_cq_attr found = { 0 };
	const int error = libefa.query_cq(ibv_cq_ex_to_cq(cq->objects.cq), &found, sizeof(found));

	if (error || found.comp_mask)
		return log_unknown_rings(cq->nic);
	pthread_mutex_lock(&cq->lock);
	cq->is_given_out = true;
	pthread_mutex_unlock(&cq->lock);
	*attr = (struct gda_cq_attr){ .buffer = found.buffer,
				      .entry_size = found.entry_size,
				      .num_entries = found.num_entries };
	return 0;
}

static struct gda_wq_attr describe_work_queue(const struct efadv_wq_attr *queue)
{
	return (struct gda_wq_attr){ .buffer = queue->buffer,
				     .entry_size = queue->entry_size,
				     .num_entries = queue->num_entries,
				     .doorbell = queue->doorbell,
				     .max_batch = queue->max_batch };
}

int qp_give_out(struct qp *qp, struct gda_wq_attr *sq, struct gda_wq_attr *rq)
{
	struct efadv_wq_attr sends = { 0 }, receives = { 0 };
	const int status = qp_leave_verbs(qp);

	if (status)
		return status;
	if (libefa.query_qp_wqs(&qp->objects->qp->qp_base, &sends, &receives, sizeof(sends)) ||
	    sends.comp_mask || receives.comp_mask)
		return log_unknown_rings(qp->pd->nic);
	*sq = describe_work_queue(&sends);
	*rq = describe_work_queue(&receives);
	sq->caps = sends.caps & WQ_HAS_64_BIT_IDS ? GDA_WQ_HAS_64_BIT_IDS : 0;
	return 0;
}
