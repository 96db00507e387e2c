/* SPDX-License-Identifier: BSD-2-Clause */
/* Decoding the entries of the rings. Each function returns what is wrong with one, or NULL. */
#ifndef SIM_WQE_H
#define SIM_WQE_H

#include "device/qp.h"

/* Decodes @wqe. Even for a bad WQE, @wr gets the request id and the destination, for its CQE. */
const char *wqe_decode(const struct sim_qp *qp, const struct efa_wqe *wqe, struct sim_wr *wr);

/* @place is the descriptor's position within its receive. */
const char *descriptor_check(const struct sim_qp *qp, const struct efa_descriptor *descriptor,
			     uint32_t place);

#endif
