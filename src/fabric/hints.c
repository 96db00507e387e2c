// SPDX-License-Identifier: BSD-2-Clause
/*
 * Narrows an info to hints, by the rules of fi_getinfo(3), fi_domain(3), fi_endpoint(3) and
 * fi_mr(3).
 */
#include "fabric/info.h"
#include "mem/accelerator.h"
#include "mem/foreign.h"
#include "mem/p2p.h"

#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TARGET (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define KINDS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_HMEM)
#define TX_CAPS (KINDS | FI_SEND | FI_READ | FI_WRITE)
#define RX_CAPS (KINDS | FI_RECV | TARGET | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE)
/* Programs copy an endpoint's capabilities to both contexts, so those of the other are ignored. */
#define NOT_OF_TX ((RX_CAPS & ~KINDS) | FI_RMA_EVENT | FI_SOURCE_ERR)
#define NOT_OF_RX ((TX_CAPS & ~KINDS) | FI_FENCE | FI_MULTICAST | FI_NAMED_RX_CTX)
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

/* Primary capabilities are granted only if asked for, and FI_SOURCE too, as it has a cost. */
static uint64_t narrow_caps(uint64_t supported, uint64_t wanted)
{
	return wanted ? caps_with_modifiers(wanted) | (supported & FI_MULTI_RECV) : supported;
}

static bool info_supports_hmem(enum info_type info_type, const struct nic *nic)
{
	/* efa-direct has no bounce buffers, so it loses FI_HMEM once P2P is known not to work. */
	return info_type != INFO_DGRAM && (accelerator_present() || foreign_accelerator()) &&
	       (info_type == INFO_RDM || !p2p_is_ruled_out(nic));
}

static void info_add_hmem(struct fi_info *info, enum info_type info_type, const struct nic *nic)
{
	if (!info_supports_hmem(info_type, nic))
		return;
	info->caps |= FI_HMEM;
	info->domain_attr->mr_mode |= FI_MR_HMEM;
	/* A region that the NIC cannot reach has a key beyond 32 bits. efa-direct refuses those. */
	if (info_type == INFO_RDM)
		info->domain_attr->mr_key_size = sizeof(uint64_t);
}

static uint64_t hints_tx_caps(const struct fi_info *hints)
{
	return hints && hints->tx_attr ? hints->tx_attr->caps & ~NOT_OF_TX : 0;
}

static uint64_t hints_rx_caps(const struct fi_info *hints)
{
	return hints && hints->rx_attr ? hints->rx_attr->caps & ~NOT_OF_RX : 0;
}

static const char *hints_fit_caps(struct fi_info *info, enum info_type info_type,
				  const struct nic *nic, const struct fi_info *hints)
{
	const uint64_t wanted = hints->caps | hints_tx_caps(hints) | hints_rx_caps(hints);
	const uint64_t tx_mode = hints->tx_attr ? hints->tx_attr->mode : 0;
	const uint64_t rx_mode = hints->rx_attr ? hints->rx_attr->mode : 0;

	if (info->mode & ~hints->mode || (tx_mode && info->mode & ~tx_mode) ||
	    (rx_mode && info->mode & ~rx_mode))
		return "mode";
	/* A write with CQ data consumes a receive, unless the NIC has unsolicited write receive. */
	if (info_type == INFO_DIRECT && (hints->mode | rx_mode) & FI_RX_CQ_DATA)
		info->mode |= FI_RX_CQ_DATA;
	else if (info_type == INFO_DIRECT && !nic->can_write_unsolicited)
		info->caps &= ~RMA_CAPS;
	if (wanted & FI_HMEM)
		info_add_hmem(info, info_type, nic);
	if (wanted & ~(info->caps | FI_AV_USER_ID))
		return "caps";
	info->domain_attr->caps |= wanted & FI_AV_USER_ID;
	if (hints->caps)
		info->caps =
			narrow_caps(info->caps, caps_with_modifiers(hints->caps) | wanted) | REACH;
	if (info_type == INFO_RDM && (wanted & REACH) == FI_REMOTE_COMM)
		info->caps &= ~FI_LOCAL_COMM;
	if (info_type == INFO_DIRECT && wanted & FI_RMA)
		info->ep_attr->max_msg_size = nic->rdma_size;
	return NULL;
}

/* Restates the MR mode as before API 1.5, when FI_MR_LOCAL was a mode of the endpoint. */
static void info_use_basic_mr(struct fi_info *info, int allowed)
{
	int *mode = &info->domain_attr->mr_mode;

	if (*mode & FI_MR_LOCAL & ~allowed)
		info->mode |= OLD_MODE_LOCAL_MR;
	*mode = OLD_MR_BASIC | (allowed & (FI_MR_LOCAL | (*mode & FI_MR_HMEM)));
}

static const char *hints_fit_basic_mr(struct fi_info *info, const struct fi_info *hints,
				      int allowed)
{
	const int missing = info->domain_attr->mr_mode & ~allowed;

	if (missing & FI_MR_HMEM || (missing & FI_MR_LOCAL && !(hints->mode & OLD_MODE_LOCAL_MR)))
		return "mr_mode";
	info_use_basic_mr(info, allowed);
	return NULL;
}

/* Without the modes that a target of RMA needs, an endpoint may still initiate RMA. */
static const char *hints_fit_mr_mode(struct fi_info *info, const struct fi_info *hints,
				     uint32_t api)
{
	const int allowed = hints->domain_attr ? hints->domain_attr->mr_mode : 0;
	int *mode = &info->domain_attr->mr_mode;
	int needed = *mode & (FI_MR_LOCAL | FI_MR_HMEM);

	if (!hints->domain_attr && info->caps & (FI_RMA | FI_ATOMIC))
		info->caps &= ~TARGET;
	if (allowed & OLD_MR_BASIC || (!allowed && FI_VERSION_LT(api, FI_VERSION(1, 5))))
		return hints_fit_basic_mr(info, hints, allowed);
	if (!hints->domain_attr)
		return NULL;
	needed |= needed & FI_MR_LOCAL ? FI_MR_ALLOCATED : 0;
	if (allowed && hints->caps & (FI_RMA | FI_ATOMIC) &&
	    caps_with_modifiers(hints->caps) & TARGET)
		needed = *mode;
	if (needed & ~allowed)
		return "mr_mode";
	/* An application that is willing to register its buffers saves us copying them. */
	*mode |= allowed & FI_MR_LOCAL;
	if (!(*mode & ~allowed))
		return NULL;
	if (TARGET_MR_MODE & ~allowed && info->caps & (FI_RMA | FI_ATOMIC))
		info->caps &= ~TARGET;
	*mode &= allowed;
	if (!(info->caps & (FI_RMA | FI_ATOMIC) && caps_with_modifiers(info->caps) & TARGET))
		*mode &= *mode & (FI_MR_LOCAL | FI_MR_HMEM) ? ~TARGET_MR_MODE : 0;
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
				    const struct fi_domain_attr *wanted, enum info_type info_type,
				    uint32_t api)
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
	/*
	 * mr_key_size limits only keys that the application chooses. Stock ignores the counts of
	 * queues, endpoints and contexts, so programs ask for more than they will open.
	 */
	AT_MOST(cq_data_size);
	if (FI_VERSION_GE(api, FI_VERSION(1, 5))) {
		AT_MOST(mr_iov_limit);
		AT_MOST(auth_key_size);
		AT_MOST(max_err_data);
		AT_MOST(mr_cnt);
		if (wanted->caps & ~(attr->caps | FI_AV_USER_ID))
			return "domain caps";
		attr->caps |= wanted->caps;
		attr->cntr_cnt = larger(attr->cntr_cnt, wanted->cntr_cnt);
	}
	if (FI_VERSION_GE(api, FI_VERSION(1, 20)) && domain_attr_tail(wanted)->max_ep_auth_key)
		return "max_ep_auth_key";
	if (FI_VERSION_GE(api, FI_VERSION(2, 5)))
		hints_fit_counters(domain_attr_tail(attr), domain_attr_tail(wanted));
	attr->threading = wanted->threading ? wanted->threading : attr->threading;
	if (wanted->data_progress)
		attr->control_progress = attr->data_progress = wanted->data_progress;
	if (wanted->control_progress)
		attr->control_progress = wanted->control_progress;
	/* Only the efa fabric's RDM endpoint can stop retrying. */
	if (wanted->resource_mgmt && info_type == INFO_RDM)
		attr->resource_mgmt = wanted->resource_mgmt;
	attr->av_type = wanted->av_type ? wanted->av_type : attr->av_type;
	attr->tclass = FI_VERSION_GE(api, FI_VERSION(1, 9)) ? wanted->tclass : 0;
	return NULL;
}

/* Any mem_tag_format fits, as each of the 64 bits of a tag is matched by itself. */
static const char *hints_fit_endpoint(struct fi_ep_attr *attr, const struct fi_ep_attr *wanted,
				      uint64_t wanted_caps)
{
	if (wanted->type && wanted->type != attr->type)
		return "endpoint type";
	if (wanted->protocol && wanted->protocol != attr->protocol)
		return "protocol";
	AT_MOST(protocol_version);
	AT_MOST(max_msg_size);
	AT_MOST(tx_ctx_cnt);
	AT_MOST(rx_ctx_cnt);
	AT_MOST(auth_key_size);
	if (wanted_caps & (FI_RMA | FI_ATOMIC)) {
		AT_MOST(max_order_raw_size);
		AT_MOST(max_order_war_size);
		AT_MOST(max_order_waw_size);
	}
	return NULL;
}

/* A size up to which data is ordered is stated only if that order, or the size, was asked for. */
static void hints_drop_order_sizes(struct fi_ep_attr *attr, const struct fi_ep_attr *wanted,
				   uint64_t order)
{
	if (!(order & FI_ORDER_ATOMIC_RAW) && !(wanted && wanted->max_order_raw_size))
		attr->max_order_raw_size = 0;
	if (!(order & FI_ORDER_ATOMIC_WAR) && !(wanted && wanted->max_order_war_size))
		attr->max_order_war_size = 0;
	if (!(order & FI_ORDER_ATOMIC_WAW) && !(wanted && wanted->max_order_waw_size))
		attr->max_order_waw_size = 0;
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

/* As in stock only the bus is compared, so a program need fill in no more. */
static bool hints_allow_nic(const struct fid_nic *wanted, const struct nic *nic)
{
	return !wanted || !wanted->bus_attr || wanted->bus_attr->bus_type != FI_BUS_PCI ||
	       wanted->bus_attr->attr.pci.bus_id == nic->pci.bus_id;
}

static const char *hints_fit_all(struct fi_info *info, enum info_type info_type,
				 const struct nic *nic, const struct fi_info *hints, uint32_t api)
{
	const char *mismatch;

	if (hints->addr_format && hints->addr_format != FI_ADDR_EFA)
		return "addr_format";
	if (!hints_allow_nic(hints->nic, nic))
		return "PCI address";
	if (hints->fabric_attr && hints->fabric_attr->prov_version > PROVIDER_VERSION)
		return "prov_version";
	mismatch = hints_fit_caps(info, info_type, nic, hints);
	if (!mismatch)
		mismatch = hints_fit_mr_mode(info, hints, api);
	if (!mismatch && hints->domain_attr)
		mismatch = hints_fit_domain(info->domain_attr, hints->domain_attr, info_type, api);
	if (!mismatch && hints->ep_attr)
		mismatch = hints_fit_endpoint(info->ep_attr, hints->ep_attr, hints->caps);
	if (!mismatch && hints->tx_attr)
		mismatch = hints_fit_tx(info->tx_attr, hints->tx_attr, nic, info_type, api);
	if (!mismatch && hints->rx_attr)
		mismatch = hints_fit_rx(info->rx_attr, hints->rx_attr, info_type);
	hints_drop_order_sizes(info->ep_attr, hints->ep_attr, info->tx_attr->msg_order);
	info->handle = hints->handle;
	return mismatch;
}

/* Without hints, an info has every capability and every mode that the provider has a use for. */
static void info_offer_all(struct fi_info *info, enum info_type info_type, const struct nic *nic,
			   uint32_t api)
{
	if (info_type == INFO_DIRECT)
		info->mode |= FI_RX_CQ_DATA;
	if (info_type == INFO_DIRECT && info->caps & FI_RMA)
		info->ep_attr->max_msg_size = nic->rdma_size;
	if (FI_VERSION_LT(api, FI_VERSION(1, 5)))
		info_use_basic_mr(info, 0);
	else
		info_add_hmem(info, info_type, nic);
}

const char *hints_apply(struct fi_info *info, enum info_type info_type, const struct nic *nic,
			const struct fi_info *hints, uint32_t api)
{
	const char *mismatch = hints ? hints_fit_all(info, info_type, nic, hints, api) : NULL;

	if (!hints)
		info_offer_all(info, info_type, nic, api);
	info->tx_attr->caps = narrow_caps(info->caps, hints_tx_caps(hints)) & info->caps & TX_CAPS;
	info->rx_attr->caps = narrow_caps(info->caps, hints_rx_caps(hints)) & info->caps & RX_CAPS;
	info->rx_attr->mode = info->mode & ~OLD_MODE_LOCAL_MR;
	info->tx_attr->mode = info->rx_attr->mode & ~FI_RX_CQ_DATA;
	return mismatch;
}
