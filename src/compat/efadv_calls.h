/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libefa's functions. They are apart from the structs so that check_efadv.c can declare them again
 * after the real header.
 */
#ifndef COMPAT_EFADV_CALLS_H
#define COMPAT_EFADV_CALLS_H

#include <infiniband/verbs.h>

struct efadv_ah_attr;
struct efadv_comp_cntr_init_attr;
struct efadv_cq;
struct efadv_cq_attr;
struct efadv_cq_init_attr;
struct efadv_device_attr;
struct efadv_mr_attr;
struct efadv_qp_init_attr;
struct efadv_sq_depth_attr;
struct efadv_wq_attr;
struct ibv_comp_cntr;
struct ibv_comp_cntr_init_attr;

// NOLINTBEGIN(readability-redundant-declaration)
int efadv_query_device(struct ibv_context *context, struct efadv_device_attr *attr, uint32_t size);
int efadv_query_ah(struct ibv_ah *ah, struct efadv_ah_attr *attr, uint32_t size);
struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				  struct efadv_qp_init_attr *efa_attr, uint32_t size);

/*
 * The provider looks these functions up at run time, since linking to one would keep it from
 * loading with an older libefa. In order, they came with rdma-core 43, 43, 50, 59, 59, 63 and 65.
 */
struct ibv_cq_ex *efadv_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr,
				  struct efadv_cq_init_attr *efa_attr, uint32_t size);
struct efadv_cq *efadv_cq_from_ibv_cq_ex(struct ibv_cq_ex *cq);
int efadv_query_mr(struct ibv_mr *mr, struct efadv_mr_attr *attr, uint32_t size);
int efadv_query_cq(struct ibv_cq *cq, struct efadv_cq_attr *attr, uint32_t size);
int efadv_query_qp_wqs(struct ibv_qp *qp, struct efadv_wq_attr *sq, struct efadv_wq_attr *rq,
		       uint32_t size);
int efadv_get_max_sq_depth(struct ibv_context *context, struct efadv_sq_depth_attr *attr,
			   uint32_t size);
struct ibv_comp_cntr *efadv_create_comp_cntr(struct ibv_context *context,
					     struct ibv_comp_cntr_init_attr *attr,
					     struct efadv_comp_cntr_init_attr *efa_attr,
					     uint32_t size);

/* These are libibverbs' functions of rdma-core 65, and are looked up too. */
struct ibv_comp_cntr_caps;
struct ibv_qp_attach_comp_cntr_attr;

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int _ibv_query_comp_cntr_caps(struct ibv_context *context, struct ibv_comp_cntr_caps *caps,
			      size_t size);
int ibv_destroy_comp_cntr(struct ibv_comp_cntr *counter);
int ibv_qp_attach_comp_cntr(struct ibv_qp *qp, struct ibv_comp_cntr *counter,
			    struct ibv_qp_attach_comp_cntr_attr *attr);
int ibv_set_comp_cntr(struct ibv_comp_cntr *counter, uint64_t value);
int ibv_set_err_comp_cntr(struct ibv_comp_cntr *counter, uint64_t value);
int ibv_inc_comp_cntr(struct ibv_comp_cntr *counter, uint64_t amount);
int ibv_inc_err_comp_cntr(struct ibv_comp_cntr *counter, uint64_t amount);
int ibv_read_comp_cntr(struct ibv_comp_cntr *counter, uint64_t *value);
int ibv_read_err_comp_cntr(struct ibv_comp_cntr *counter, uint64_t *value);
// NOLINTEND(readability-redundant-declaration)

#endif
