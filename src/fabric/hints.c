// SPDX-License-Identifier: BSD-2-Clause
/*
 * Narrows an info to hints, by the rules of fi_getinfo(3), fi_domain(3), fi_endpoint(3) and
 * fi_mr(3).
 */
#include "fabric/info.h"
#include "mem/accelerator.h"
#include "mem/foreign.h"
#include "mem/p2p.h"

#define MODIFIERS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define SECONDARY_CAPS (FI_MULTI_RECV | FI_SOURCE)
#define KINDS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_HMEM)
#define TX_CAPS (KINDS | FI_SEND | FI_READ | FI_WRITE)
#define RX_CAPS \
	(KINDS | SECONDARY_CAPS | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV)
#define TARGET_MR_MODE (FI_MR_VIRT_ADDR | FI_MR_PROV_KEY)
#define TX_OP_FLAGS                                                              \
	(FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | \
	 FI_DELIVERY_COMPLETE)
#define RX_OP_FLAGS (FI_COMPLETION | FI_MULTI_RECV)

/* Returns from the calling function with the name of @field if the hints exceed that limit. */
#define AT_MOST(field)                           \
	do {                                     \
		if (wanted->field > attr->field) \
			return #field;           \
	} while (0)

/* Primary capabilities are granted only if asked for. Hints with no modifier get all modifiers. */
static uint64_t narrow_caps(uint64_t supported, uint64_t wanted)
{
	uint64_t caps = wanted | (supported & SECONDARY_CAPS);

	if (!(wanted & KINDS & ~FI_HMEM))
		caps |= supported & (KINDS | (wanted & MODIFIERS ? 0 : FI_DIRECTED_RECV));
	if (caps & (FI_MSG | FI_TAGGED) && !(wanted & (FI_SEND | FI_RECV)))
		caps |= FI_SEND | FI_RECV;
	if (caps & (FI_RMA | FI_ATOMIC) && !(wanted & RMA_CAPS & ~FI_RMA))
		caps |= RMA_CAPS & ~FI_RMA;
	return wanted & REACH ? caps : caps | REACH;
}

static bool info_supports_hmem(enum info_type info_type, const struct nic *nic)
{
	/* efa-direct has no bounce buffers, so it loses FI_HMEM once P2P is known not to work. */
	return info_type != INFO_DGRAM && (accelerator_present() || foreign_accelerator()) &&
	       (info_type == INFO_RDM || !p2p_is_ruled_out(nic));
}

static const char *hints_fit_caps(struct fi_info *info, enum info_type info_type,
				  const struct nic *nic, const struct fi_info *hints)
{
	const uint64_t wanted = hints->caps | (hints->tx_attr ? hints->tx_attr->caps : 0) |
				(hints->rx_attr ? hints->rx_attr->caps : 0);
	const uint64_t modes = hints->mode | (hints->rx_attr ? hints->rx_attr->mode : 0);

	/* A write with CQ data consumes a receive, unless the NIC has unsolicited write receive. */
	if (info_type == INFO_DIRECT && modes & FI_RX_CQ_DATA)
		info->mode |= FI_RX_CQ_DATA;
	else if (info_type == INFO_DIRECT && !nic->can_write_unsolicited)
		info->caps &= ~RMA_CAPS;
	if (wanted & FI_HMEM && info_supports_hmem(info_type, nic))
		info->caps |= FI_HMEM;
	if (wanted & ~(info->caps | FI_AV_USER_ID))
		return "caps";
	if (info->mode & ~FI_RX_CQ_DATA & ~hints->mode)
		return "mode";
	info->caps = narrow_caps(info->caps, wanted);
	if (info_type == INFO_DIRECT && wanted & FI_RMA)
		info->ep_attr->max_msg_size = nic->rdma_size;
	return NULL;
}

static const char *hints_fit_mr_mode(struct fi_info *info, enum info_type info_type,
				     const struct fi_info *hints, uint32_t api)
{
	int *mode = &info->domain_attr->mr_mode;
	int allowed = hints->domain_attr ? hints->domain_attr->mr_mode : ~3;
	const bool basic =
		allowed & OLD_MR_BASIC || (!allowed && FI_VERSION_LT(api, FI_VERSION(1, 5)));

	if (basic)
		allowed |= TARGET_MR_MODE | FI_MR_ALLOCATED |
			   (hints->mode & OLD_MODE_LOCAL_MR ? FI_MR_LOCAL : 0);
	if (info->caps & FI_HMEM)
		*mode |= FI_MR_HMEM;
	/* A region that the NIC cannot reach has a key beyond 32 bits. efa-direct refuses those. */
	if (info->caps & FI_HMEM && info_type == INFO_RDM)
		info->domain_attr->mr_key_size = sizeof(uint64_t);
	if (TARGET_MR_MODE & ~allowed && !(hints->caps & (FI_RMA | FI_ATOMIC)))
		info->caps &= ~(RMA_CAPS | FI_ATOMIC);
	if (!(info->caps & (FI_RMA | FI_ATOMIC)))
		*mode &= allowed | ~(TARGET_MR_MODE | (*mode & FI_MR_LOCAL ? 0 : FI_MR_ALLOCATED));
	if (*mode & ~allowed)
		return "mr_mode";
	/* An application that is willing to register its buffers saves us copying them. */
	if (hints->domain_attr)
		*mode |= allowed & FI_MR_LOCAL;
	if (basic && *mode & FI_MR_LOCAL)
		info->mode |= hints->mode & OLD_MODE_LOCAL_MR;
	if (basic)
		*mode = OLD_MR_BASIC |
			(FI_VERSION_GE(api, FI_VERSION(1, 5)) ? *mode & FI_MR_LOCAL : 0);
	return NULL;
}

/* Hints beyond the limit of the NIC's counters get the provider's own, which have none. */
static void hints_fit_counters(struct domain_attr_tail *attr, const struct domain_attr_tail *wanted)
{
	if (wanted->max_cntr_value > attr->max_cntr_value ||
	    wanted->max_err_cntr_value > attr->max_err_cntr_value)
		attr->max_cntr_value = attr->max_err_cntr_value = UINT64_MAX;
}

static const char *hints_fit_domain(struct fi_domain_attr *attr,
				    const struct fi_domain_attr *wanted, uint32_t api)
{
	if (wanted->name && strcmp(wanted->name, attr->name) != 0)
		return "domain name";
	if (wanted->data_progress == FI_PROGRESS_AUTO && attr->data_progress != FI_PROGRESS_AUTO)
		return "progress";
	if (wanted->resource_mgmt == FI_RM_ENABLED && attr->resource_mgmt != FI_RM_ENABLED)
		return "resource_mgmt";
	if (wanted->threading > FI_THREAD_ENDPOINT || wanted->av_type > FI_AV_TABLE ||
	    wanted->resource_mgmt > FI_RM_ENABLED ||
	    wanted->data_progress > PROGRESS_CONTROL_UNIFIED)
		return "an unknown threading, progress, av_type or resource_mgmt";
	AT_MOST(cq_data_size);
	/*
	 * mr_key_size is not checked: it limits keys that the application chooses, and we choose
	 * ours.
	 */
	AT_MOST(cq_cnt);
	AT_MOST(ep_cnt);
	AT_MOST(tx_ctx_cnt);
	AT_MOST(rx_ctx_cnt);
	AT_MOST(max_ep_tx_ctx);
	AT_MOST(max_ep_rx_ctx);
	AT_MOST(max_ep_stx_ctx);
	AT_MOST(max_ep_srx_ctx);
	if (FI_VERSION_GE(api, FI_VERSION(1, 5))) {
		AT_MOST(mr_iov_limit);
		AT_MOST(auth_key_size);
		AT_MOST(mr_cnt);
		if (wanted->caps & ~(attr->caps | FI_AV_USER_ID))
			return "domain caps";
	}
	attr->domain = wanted->domain;
	if (FI_VERSION_GE(api, FI_VERSION(2, 5)))
		hints_fit_counters(domain_attr_tail(attr), domain_attr_tail(wanted));
	attr->threading = wanted->threading ? wanted->threading : attr->threading;
	attr->control_progress =
		wanted->control_progress ? wanted->control_progress : attr->control_progress;
	attr->data_progress = wanted->data_progress ? wanted->data_progress : attr->data_progress;
	attr->resource_mgmt = wanted->resource_mgmt ? wanted->resource_mgmt : attr->resource_mgmt;
	attr->av_type = wanted->av_type ? wanted->av_type : attr->av_type;
	attr->tclass = FI_VERSION_GE(api, FI_VERSION(1, 9)) ? wanted->tclass : 0;
	return NULL;
}

static const char *hints_fit_endpoint(struct fi_ep_attr *attr, const struct fi_ep_attr *wanted)
{
	if (wanted->type && wanted->type != attr->type)
		return "endpoint type";
	if (wanted->protocol && wanted->protocol != attr->protocol)
		return "protocol";
	AT_MOST(protocol_version);
	AT_MOST(max_msg_size);
	AT_MOST(max_order_raw_size);
	AT_MOST(max_order_war_size);
	AT_MOST(max_order_waw_size);
	AT_MOST(tx_ctx_cnt);
	AT_MOST(rx_ctx_cnt);
	AT_MOST(auth_key_size);

	/*
	 * Any division of the 64 tag bits works. Formats 1 and 2 name layouts that need calls of
	 * their own.
	 */
	if (wanted->mem_tag_format && (!attr->mem_tag_format || wanted->mem_tag_format <= 2))
		return attr->mem_tag_format ? "mem_tag_format" : NULL;
	if (wanted->mem_tag_format)
		attr->mem_tag_format = wanted->mem_tag_format;
	return NULL;
}

static const char *hints_fit_tx(struct fi_tx_attr *attr, const struct fi_tx_attr *wanted,
				const struct nic *nic, enum info_type info_type, uint32_t api)
{
	if (wanted->op_flags & ~TX_OP_FLAGS ||
	    (info_type == INFO_DGRAM && wanted->op_flags & FI_DELIVERY_COMPLETE))
		return "transmit op_flags";
	if (wanted->msg_order & ~attr->msg_order || wanted->comp_order)
		return "transmit order";
	/* Wide WQEs cost half of the send queue, so only hints that need them get them. */
	if (info_needs_wide_wqes(nic, info_type, wanted->inject_size)) {
		attr->inject_size = nic->wide_inline_size;
		attr->size = smaller(attr->size, nic->wide_send_queue);
	}
	AT_MOST(inject_size);
	AT_MOST(iov_limit);
	AT_MOST(rma_iov_limit);
	/* The efa fabric queues what the device has no room for. */
	if (info_type != INFO_RDM)
		AT_MOST(size);
	attr->size = wanted->size ? wanted->size : attr->size;
	attr->op_flags = wanted->op_flags;
	attr->msg_order = wanted->msg_order;
	attr->tclass = FI_VERSION_GE(api, FI_VERSION(1, 9)) ? wanted->tclass : 0;
	return NULL;
}

static const char *hints_fit_rx(struct fi_rx_attr *attr, const struct fi_rx_attr *wanted,
				enum info_type info_type)
{
	if (wanted->op_flags & ~(info_type == INFO_RDM ? RX_OP_FLAGS : FI_COMPLETION))
		return "receive op_flags";
	if (wanted->msg_order & ~attr->msg_order || wanted->comp_order)
		return "receive order";
	AT_MOST(iov_limit);
	if (info_type != INFO_RDM)
		AT_MOST(size);
	attr->size = wanted->size ? wanted->size : attr->size;
	attr->op_flags = wanted->op_flags;
	attr->msg_order = wanted->msg_order;
	return NULL;
}

static const char *hints_fit_all(struct fi_info *info, enum info_type info_type,
				 const struct nic *nic, const struct fi_info *hints, uint32_t api)
{
	const char *mismatch = hints_fit_caps(info, info_type, nic, hints);

	if (hints->addr_format && hints->addr_format != FI_ADDR_EFA)
		return "addr_format";
	if (!mismatch)
		mismatch = hints_fit_mr_mode(info, info_type, hints, api);
	if (!mismatch && hints->domain_attr)
		mismatch = hints_fit_domain(info->domain_attr, hints->domain_attr, api);
	if (!mismatch && hints->ep_attr)
		mismatch = hints_fit_endpoint(info->ep_attr, hints->ep_attr);
	if (!mismatch && hints->tx_attr)
		mismatch = hints_fit_tx(info->tx_attr, hints->tx_attr, nic, info_type, api);
	if (!mismatch && hints->rx_attr)
		mismatch = hints_fit_rx(info->rx_attr, hints->rx_attr, info_type);
	if (hints->fabric_attr)
		info->fabric_attr->fabric = hints->fabric_attr->fabric;
	info->handle = hints->handle;
	return mismatch;
}

const char *hints_apply(struct fi_info *info, enum info_type info_type, const struct nic *nic,
			const struct fi_info *hints, uint32_t api)
{
	const char *mismatch = hints ? hints_fit_all(info, info_type, nic, hints, api) : NULL;

	if (!hints && info_type == INFO_DIRECT)
		info->mode |= FI_RX_CQ_DATA;
	info->tx_attr->caps = info->caps & TX_CAPS;
	info->rx_attr->caps = info->caps & RX_CAPS;
	info->tx_attr->mode = info->mode & ~FI_RX_CQ_DATA;
	info->rx_attr->mode = info->mode;
	if (!(info->tx_attr->msg_order & FI_ORDER_ATOMIC_RAW))
		info->ep_attr->max_order_raw_size = 0;
	if (!(info->tx_attr->msg_order & FI_ORDER_ATOMIC_WAR))
		info->ep_attr->max_order_war_size = 0;
	if (!(info->tx_attr->msg_order & FI_ORDER_ATOMIC_WAW))
		info->ep_attr->max_order_waw_size = 0;
	return mismatch;
}
