// SPDX-License-Identifier: BSD-2-Clause
/* The attributes of each info type, before any hints are applied. */
#include "base/params.h"
#include "fabric/address.h"
#include "fabric/info.h"
#include "mem/vector.h"
#include "nic/qp.h"

#include <stdio.h>

#define RDM_INJECT_SIZE 4096
#define RDM_LONGEST_HEADER 256
/* An atomic is one packet, and they apply in order. Stock reckons with this much header. */
#define ATOMIC_HEADER 152
#define RDM_CAPS (FI_TAGGED | RMA_CAPS | FI_ATOMIC | FI_MULTI_RECV | FI_DIRECTED_RECV)
#define COMMON_CAPS (FI_MSG | FI_SEND | FI_RECV | FI_SOURCE | FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TAG_FORMAT 0xaaaaaaaaaaaaaaaa
#define ATOMIC_ORDER \
	(FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

size_t info_inject_size(const struct nic *nic, enum info_type info_type)
{
	return info_type == INFO_RDM ? smaller(RDM_INJECT_SIZE, nic->mtu - RDM_LONGEST_HEADER) :
				       nic->inline_size;
}

bool info_needs_wide_wqes(const struct nic *nic, enum info_type info_type, size_t inject_size)
{
	return info_type == INFO_DIRECT && inject_size > nic->inline_size && nic->wide_inline_size;
}

size_t info_receive_depth(const struct nic *nic)
{
	return larger(nic->receive_queue / 4, 1);
}

static void info_domain_name(char name[FI_NAME_MAX + 8], const struct nic *nic, bool datagram)
{
	snprintf(name, FI_NAME_MAX + 8, "%s-%s", nic->name, datagram ? "dgrm" : "rdm");
}

const struct nic *info_find_nic(const char *domain_name)
{
	char name[FI_NAME_MAX + 8];

	for (const struct nic *nic = nic_list(); nic; nic = nic->next) {
		for (int datagram = 0; datagram <= 1; datagram++) {
			info_domain_name(name, nic, datagram);
			if (!strcmp(name, domain_name))
				return nic;
		}
	}
	return NULL;
}

static void info_fill_domain(struct fi_domain_attr *domain, const struct nic *nic)
{
	domain->threading = FI_THREAD_SAFE;
	domain->control_progress = FI_PROGRESS_AUTO;
	domain->data_progress = FI_PROGRESS_AUTO;
	domain->resource_mgmt = FI_RM_ENABLED;
	domain->av_type = FI_AV_TABLE;
	domain->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	domain->mr_key_size = sizeof(uint32_t);
	domain->cq_data_size = CQ_DATA_SIZE;
	domain->cq_cnt = nic->cqs;
	/*
	 * Programs take this for the NIC's counters, as in stock. The provider's own have no limit.
	 */
	domain->cntr_cnt = nic->counters;
	domain->ep_cnt = domain->tx_ctx_cnt = domain->rx_ctx_cnt = nic->qps;
	domain->max_ep_tx_ctx = domain->max_ep_rx_ctx = 1;
	domain->mr_iov_limit = 1;
	domain->caps = FI_LOCAL_COMM | FI_REMOTE_COMM;
	domain->max_err_data = 512;
	domain->mr_cnt = nic->mrs;
	if (library_is_at_least(2, 5))
		domain_attr_tail(domain)->max_cntr_value =
			domain_attr_tail(domain)->max_err_cntr_value = UINT64_MAX;
}

static void info_fill_rdm(struct fi_info *info, const struct nic *nic)
{
	info->caps |= RDM_CAPS;
	info->tx_attr->msg_order = info->rx_attr->msg_order = FI_ORDER_SAS | ATOMIC_ORDER;
	info->tx_attr->iov_limit = info->rx_attr->iov_limit = info->tx_attr->rma_iov_limit =
		VECTOR_LIMIT;
	if (params.tx_size)
		info->tx_attr->size = params.tx_size;
	if (params.rx_size)
		info->rx_attr->size = params.rx_size;
	info->ep_attr->protocol_version = 4;
	info->ep_attr->max_msg_size = SIZE_MAX;
	info->ep_attr->max_order_raw_size = info->ep_attr->max_order_war_size =
		info->ep_attr->max_order_waw_size = nic->mtu - ATOMIC_HEADER;
	info->ep_attr->mem_tag_format = TAG_FORMAT;
	info->domain_attr->control_progress = info->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	info->domain_attr->mr_mode &= ~FI_MR_LOCAL;
}

static void info_fill_direct(struct fi_info *info, const struct nic *nic, enum info_type info_type)
{
	info->mode = FI_CONTEXT2;
	info->tx_attr->iov_limit = smaller(nic->send_sges, VECTOR_LIMIT);
	info->rx_attr->iov_limit = smaller(nic->receive_sges, VECTOR_LIMIT);
	if (params.tx_size)
		info->tx_attr->size = smaller(params.tx_size, info->tx_attr->size);
	if (params.rx_size)
		info->rx_attr->size = smaller(params.rx_size, info->rx_attr->size);
	if (info_type == INFO_DGRAM) {
		info->mode |= FI_MSG_PREFIX;
		info->ep_attr->type = FI_EP_DGRAM;
		info->ep_attr->msg_prefix_size = DATAGRAM_PREFIX;
		info->domain_attr->resource_mgmt = FI_RM_DISABLED;
	} else {
		info->caps |= nic->can_read && nic->can_write ? RMA_CAPS : 0;
		info->tx_attr->rma_iov_limit = 1;
	}
}

/* The lower limit lets the NIC count. An application learns of it only from API 2.5 on. */
static void info_limit_counters(struct fi_domain_attr *domain, const struct nic *nic, uint32_t api)
{
	if (nic->counters && params.use_hw_cntr && FI_VERSION_GE(api, FI_VERSION(2, 5)))
		domain_attr_tail(domain)->max_cntr_value =
			domain_attr_tail(domain)->max_err_cntr_value = nic->largest_count;
}

const char *info_find_excess(const struct fi_info *info, const struct nic *nic)
{
	if (info->caps & ~(COMMON_CAPS | RDM_CAPS | FI_HMEM | FI_AV_USER_ID))
		return "caps";
	if ((info->tx_attr->msg_order | info->rx_attr->msg_order) & ~(FI_ORDER_SAS | ATOMIC_ORDER))
		return "msg_order";
	if (info->tx_attr->inject_size > info_inject_size(nic, INFO_RDM))
		return "inject_size";
	if (larger(info->tx_attr->iov_limit, info->rx_attr->iov_limit) > VECTOR_LIMIT ||
	    info->tx_attr->rma_iov_limit > VECTOR_LIMIT)
		return "iov_limit";
	return larger(info->ep_attr->tx_ctx_cnt, info->ep_attr->rx_ctx_cnt) > 1 ?
		       "count of contexts" :
		       NULL;
}

struct fi_info *info_describe(const struct nic *nic, enum info_type info_type, uint32_t api)
{
	struct fi_info *info = fi_allocinfo();
	char name[FI_NAME_MAX + 8];

	if (!info)
		return NULL;
	info->caps = COMMON_CAPS;
	info->addr_format = FI_ADDR_EFA;
	info->tx_attr->inject_size = info_inject_size(nic, info_type);
	info->tx_attr->size = nic->send_queue;
	info->rx_attr->size = info_receive_depth(nic);
	info->ep_attr->type = FI_EP_RDM;
	info->ep_attr->protocol = FI_PROTO_EFA;
	info->ep_attr->protocol_version = 1;
	info->ep_attr->max_msg_size = nic->mtu;
	info->ep_attr->tx_ctx_cnt = info->ep_attr->rx_ctx_cnt = 1;
	info_fill_domain(info->domain_attr, nic);
	if (info_type == INFO_RDM)
		info_fill_rdm(info, nic);
	else
		info_fill_direct(info, nic, info_type);
	if (info_type == INFO_DIRECT)
		info_limit_counters(info->domain_attr, nic, api);

	info_domain_name(name, nic, info_type == INFO_DGRAM);
	info->domain_attr->name = strdup(name);
	info->fabric_attr->name =
		strdup(info_type == INFO_DIRECT ? DIRECT_FABRIC_NAME : PROVIDER_NAME);
	info->fabric_attr->prov_version = PROVIDER_VERSION;
	info->fabric_attr->api_version = api;
	info->nic = nic_info_create(nic);
	info->src_addr = calloc(1, sizeof(struct address));
	if (!info->domain_attr->name || !info->fabric_attr->name || !info->nic || !info->src_addr) {
		fi_freeinfo(info);
		return NULL;
	}
	info->src_addrlen = sizeof(struct address);
	memcpy(info->src_addr, nic->gid, sizeof(nic->gid));
	return info;
}
