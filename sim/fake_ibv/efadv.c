// SPDX-License-Identifier: BSD-2-Clause
/* libefa.so.1: the calls that are particular to EFA. Its objects live in libibverbs. */
#include "fake_ibv/counter.h"
#include "fake_ibv/cq.h"

#define HAS_FIELD(type, field, size) ((size) >= offsetof(type, field) + sizeof(((type *)0)->field))

#pragma GCC visibility push(default)
int efadv_query_device(struct ibv_context *context, struct efa_device_attr *attr, uint32_t size);
int efadv_query_ah(struct ibv_ah *ah, struct efa_ah_attr *attr, uint32_t size);
int efadv_query_mr(struct ibv_mr *mr, struct efa_mr_attr *attr, uint32_t size);
int efadv_get_max_sq_depth(struct ibv_context *context, const struct efa_send_depth_attr *attr,
			   uint32_t size);
int efadv_get_max_rq_depth(struct ibv_context *context, const struct efa_receive_depth_attr *attr,
			   uint32_t size);
struct ibv_qp *efadv_create_driver_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr,
				      uint32_t type);
struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				  const struct efa_qp_attr *given, uint32_t size);
struct ibv_cq_ex *efadv_create_cq(struct ibv_context *context,
				  const struct ibv_cq_init_attr_ex *attr,
				  const struct efa_cq_attr *given, uint32_t size);
struct efa_cq_extension *efadv_cq_from_ibv_cq_ex(struct ibv_cq_ex *cq);
struct efa_qp_extension *efadv_qp_from_ibv_qp_ex(struct ibv_qp_ex *qp);
int efadv_query_cq(struct ibv_cq *cq, struct efa_cq_ring_attr *attr, uint32_t size);
int efadv_query_qp_wqs(struct ibv_qp *qp, struct efa_wq_attr *send, struct efa_wq_attr *receive,
		       uint32_t size);
struct verbs_counter *efadv_create_comp_cntr(struct ibv_context *context,
					     const struct verbs_counter_attr *attr,
					     const struct efa_counter_attr *given, uint32_t size);
#pragma GCC visibility pop

/* Reads a struct that may be older or newer than ours. A newer one must not use its new fields. */
static bool read_extensible(void *ours, size_t our_size, const void *given, uint32_t size)
{
	memset(ours, 0, our_size);
	memcpy(ours, given, smaller(size, our_size));
	for (size_t i = our_size; i < size; i++)
		if (((const uint8_t *)given)[i])
			return false;
	return true;
}

static int write_extensible(void *given, uint32_t size, const void *ours, size_t our_size)
{
	memset(given, 0, size);
	memcpy(given, ours, smaller(size, our_size));
	return 0;
}

int efadv_query_device(struct ibv_context *context, struct efa_device_attr *attr, uint32_t size)
{
	const struct sim_profile *profile = context_of(context)->profile;
	const int error = injected(context, __func__);
	struct efa_device_attr ours = {
		.send_queue = (uint32_t)profile->send_queue,
		.receive_queue = (uint32_t)profile->receive_queue,
		.send_sges = (uint16_t)profile->send_sges,
		.receive_sges = (uint16_t)profile->receive_sges,
		.inline_size = (uint16_t)profile->inline_size,
		.wide_inline_size = (uint16_t)sim_device_most_inline(context_of(context)->device),
		.capabilities = EFA_CAN_RETRY | EFA_CAN_REPORT_GID | EFA_CAN_PUT_CQ_IN_DMABUF |
				(profile->comp_counters ? EFA_CAN_COUNT : 0) |
				(profile->unsolicited_write ? EFA_CAN_WRITE_UNSOLICITED : 0),
		.rdma_size = sim_device_largest_rdma(context_of(context)->device),
	};

	if (error || !HAS_FIELD(struct efa_device_attr, wide_inline_size, size))
		return error ? error : EINVAL;
	/* A caller that cannot learn the largest RDMA is not told of RDMA. */
	if (HAS_FIELD(struct efa_device_attr, rdma_size, size))
		ours.capabilities |= (profile->rdma_read ? EFA_CAN_READ : 0) |
				     (profile->rdma_write ? EFA_CAN_WRITE : 0);
	return write_extensible(attr, size, &ours, sizeof(ours));
}

int efadv_query_ah(struct ibv_ah *ah, struct efa_ah_attr *attr, uint32_t size)
{
	const int error = injected(ah->context, __func__);

	if (error || !HAS_FIELD(struct efa_ah_attr, number, size))
		return error ? error : EINVAL;
	memset(attr, 0, size);
	attr->number = ah_of(ah)->number;
	return 0;
}

int efadv_query_mr(struct ibv_mr *mr, struct efa_mr_attr *attr, uint32_t size)
{
	const int error = injected(mr->context, __func__);

	if (error || size < sizeof(*attr))
		return error ? error : EINVAL;
	return write_extensible(
		attr, size,
		&(struct efa_mr_attr){
			.valid = sim_mr_known_interconnects(mr_of(mr)->mr),
			.interconnects = { SIM_INTERCONNECT, SIM_INTERCONNECT, SIM_INTERCONNECT } },
		sizeof(*attr));
}

int efadv_get_max_sq_depth(struct ibv_context *context, const struct efa_send_depth_attr *attr,
			   uint32_t size)
{
	const struct sim_profile *profile = context_of(context)->profile;

	if (size < sizeof(*attr) || attr->comp_mask || attr->send_sges > profile->send_sges ||
	    attr->rdma_sges > (profile->rdma_read || profile->rdma_write) ||
	    attr->inline_size > sim_device_most_inline(context_of(context)->device))
		return -EINVAL;
	return (int)deepest_send_queue(
		profile, wqe_size_for(attr->inline_size, attr->flags & EFA_DEPTH_INLINE_WRITE));
}

int efadv_get_max_rq_depth(struct ibv_context *context, const struct efa_receive_depth_attr *attr,
			   uint32_t size)
{
	const struct sim_profile *profile = context_of(context)->profile;

	if (!HAS_FIELD(struct efa_receive_depth_attr, sges, size) || attr->comp_mask ||
	    !attr->sges || attr->sges > profile->receive_sges)
		return -EINVAL;
	return (int)(profile->receive_queue / attr->sges);
}

struct ibv_qp *efadv_create_driver_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr,
				      uint32_t type)
{
	if (attr->qp_type != IBV_QPT_DRIVER)
		return fail_with(EINVAL);
	return efasim_create_plain_qp(pd, attr, &(struct efa_qp_attr){ .driver_type = type },
				      __func__);
}

struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				  const struct efa_qp_attr *given, uint32_t size)
{
	struct efa_qp_attr ours;

	if (attr->qp_type != IBV_QPT_DRIVER || !HAS_FIELD(struct efa_qp_attr, driver_type, size) ||
	    !read_extensible(&ours, sizeof(ours), given, size) || ours.comp_mask || ours.reserved)
		return fail_with(EINVAL);
	return efasim_create_qp(context, attr, &ours, __func__);
}

struct ibv_cq_ex *efadv_create_cq(struct ibv_context *context,
				  const struct ibv_cq_init_attr_ex *attr,
				  const struct efa_cq_attr *given, uint32_t size)
{
	const uint64_t fields =
		EFA_WC_GID |
		(context_of(context)->profile->unsolicited_write ? EFA_WC_UNSOLICITED : 0);
	struct efa_cq_attr ours;

	if (!HAS_FIELD(struct efa_cq_attr, wc_flags, size) ||
	    !read_extensible(&ours, sizeof(ours), given, size) || ours.comp_mask)
		return fail_with(EINVAL);
	if (ours.wc_flags & ~fields)
		return fail_with(EOPNOTSUPP);
	return efasim_create_cq(context, attr, &ours, __func__);
}

struct efa_cq_extension *efadv_cq_from_ibv_cq_ex(struct ibv_cq_ex *cq)
{
	return &cq_of(ibv_cq_ex_to_cq(cq))->extension;
}

struct efa_qp_extension *efadv_qp_from_ibv_qp_ex(struct ibv_qp_ex *qp)
{
	return &qp_of(&qp->qp_base)->extension;
}

/* Only the first sub-CQ is shown. */
int efadv_query_cq(struct ibv_cq *cq, struct efa_cq_ring_attr *attr, uint32_t size)
{
	const struct sim_cq *rings = cq_of(cq)->cq;
	const struct efa_cq_ring_attr ours = { .entries = cq_of(cq)->entries,
					       .entry_size = rings->entry_size,
					       .depth = rings->depth,
					       .doorbell = (void *)rings->doorbell };
	const int error = HAS_FIELD(struct efa_cq_ring_attr, depth, size) ?
				  efasim_expose_cq(cq, __builtin_return_address(0)) :
				  EINVAL;

	if (!error)
		memcpy(attr, &ours, smaller(size, sizeof(ours)));
	return error;
}

int efadv_query_qp_wqs(struct ibv_qp *qp, struct efa_wq_attr *send, struct efa_wq_attr *receive,
		       uint32_t size)
{
	struct efa_wq_attr ours[2] = { 0 };
	const int error =
		HAS_FIELD(struct efa_wq_attr, max_batch, size) ?
			efasim_expose_qp(qp, __builtin_return_address(0), &ours[0], &ours[1]) :
			EINVAL;

	if (error)
		return error;
	memcpy(send, &ours[0], smaller(size, sizeof(*ours)));
	memcpy(receive, &ours[1], smaller(size, sizeof(*ours)));
	return 0;
}

struct verbs_counter *efadv_create_comp_cntr(struct ibv_context *context,
					     const struct verbs_counter_attr *attr,
					     const struct efa_counter_attr *given, uint32_t size)
{
	struct efa_counter_attr ours;

	if (size < sizeof(ours) || !read_extensible(&ours, sizeof(ours), given, size))
		return fail_with(EINVAL);
	return efasim_create_counter(context, attr, &ours, __func__);
}
