/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Rings that are given out to an application, usually for its GPU to drive.
 *
 * Such an application expects one device CQ behind each of libfabric's, which lasts as long as that
 * and takes the CQEs of all its endpoints. A shared CQ is one of those. Its QPs are always on the
 * rings, and the CPU can still poll them (see inbox.c), though more slowly and with no CQ events.
 * Their CQEs may be of requests that the application posted, so a request id cannot be trusted.
 *
 * The functions here return 0 or a negative error.
 */
#ifndef NIC_SHARED_CQ_H
#define NIC_SHARED_CQ_H

#include "compat/gda.h"
#include "nic/qp.h"

/* Fails unless this NIC and this rdma-core have rings that can be given out. */
int rings_check_support(const struct nic *nic);

/* Creates a CQ, in the dma-buf that @memory describes unless that is NULL. */
int shared_cq_open(const struct nic *nic, uint32_t entries, const struct gda_cq_init_attr *memory,
		   struct shared_cq **cq);

/* Turns the QP's own CQ into a shared one. The caller serialises this with all use of the QP. */
int shared_cq_take_from(struct qp *qp, struct shared_cq **cq);

/* The CQ's QPs must have been closed. */
void shared_cq_close(struct shared_cq *cq);

int shared_cq_give_out(struct shared_cq *cq, struct gda_cq_attr *attr);
int qp_give_out(struct qp *qp, struct gda_wq_attr *sq, struct gda_wq_attr *rq);

#endif
