/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * FI_EFA_GDA_OPS gives an application the rings of efa-direct's endpoints, for a GPU to drive.
 *
 * An endpoint's QP usually has a device CQ to itself, which is no use to an application that asks
 * for the ring of one of libfabric's CQs. Such a CQ gets a shared CQ (see nic/shared_cq.h): a new
 * one if none of its endpoints is enabled yet, and otherwise that of its only endpoint.
 */
#ifndef FABRIC_GDA_H
#define FABRIC_GDA_H

#include "compat/gda.h"
#include "fabric/endpoint.h"

extern struct gda_ops gda_ops;

/* Sets the shared CQs of @request, if the endpoint that is being enabled needs any. */
int gda_choose_cqs(struct endpoint *endpoint, struct qp_request *request);

#endif
