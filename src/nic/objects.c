// SPDX-License-Identifier: BSD-2-Clause
/* The verbs objects that a QP and a shared CQ both have. */
#include "nic/backend.h"

struct ibv_cq_ex *objects_create_cq(const struct nic *nic, const struct qp_objects *objects,
				    uint32_t entries, struct efadv_cq_init_attr efa)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = entries,
		.channel = objects->channel,
		.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_SRC_QP |
			    IBV_WC_EX_WITH_SLID,
		.comp_mask = objects->parent_domain ? IBV_CQ_INIT_ATTR_MASK_PD : 0,
		.parent_domain = objects->parent_domain,
	};

	efa.wc_flags = nic->can_report_gid ? CQ_WITH_SOURCE_GID : 0;
	return efa.wc_flags || efa.flags ?
		       libefa.create_cq(nic->context, &attr, &efa, sizeof(efa)) :
		       ibv_create_cq_ex(nic->context, &attr);
}

int objects_log_failure(const struct nic *nic, const char *what, uint32_t limit)
{
	const int error = errno ? errno : EIO;

	if (error == ENOMEM)
		tell_user(
			"%s is out of %ss. It has %u for all processes together, and each endpoint "
			"takes one: open fewer, or spread them over more NICs",
			nic->name, what, limit);
	else
		log_warning("%s cannot create a %s: %s", nic->name, what, strerror(error));
	return -error;
}

void objects_destroy(const struct nic *nic, const struct qp_objects *objects)
{
	if (objects->qp)
		NIC_RELEASE(nic, ibv_destroy_qp, &objects->qp->qp_base);
	if (objects->gave_cq_away)
		return;
	if (objects->cq)
		NIC_RELEASE(nic, ibv_destroy_cq, ibv_cq_ex_to_cq(objects->cq));
	if (objects->parent_domain)
		NIC_RELEASE(nic, ibv_dealloc_pd, objects->parent_domain);
	if (objects->td)
		NIC_RELEASE(nic, ibv_dealloc_td, objects->td);
	if (objects->channel)
		NIC_RELEASE(nic, ibv_destroy_comp_channel, objects->channel);
}
