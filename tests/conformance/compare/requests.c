// SPDX-License-Identifier: BSD-2-Clause
/* Draws the arguments of fi_getinfo(): plain hints with a few odd changes. */
#include "infos.h"

#include <arpa/inet.h>

#define TARGET_MODES (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)
#define MODIFIERS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define NAME_SIZE 32

#define CHANGE(field, value)                                             \
	do {                                                             \
		hints->field = (__typeof__(hints->field))(value);        \
		note("  " #field " = %#llx\n", (long long)hints->field); \
	} while (0)

struct fi_info *plain_hints(enum kind kind)
{
	struct fi_info *hints = fi_allocinfo();

	hints->caps = kind == KIND_RDM ? PICK(ALL_CAPS, FI_MSG, FI_TAGGED, FI_RMA, 0) :
					 PICK(FI_MSG, FI_MSG | FI_SOURCE, 0);
	hints->mode = FI_CONTEXT | FI_CONTEXT2 | (kind == KIND_DGRAM ? FI_MSG_PREFIX : 0);
	hints->ep_attr->type = kind == KIND_DGRAM ? FI_EP_DGRAM : FI_EP_RDM;
	hints->domain_attr->mr_mode = TARGET_MODES | (kind == KIND_RDM ? 0 : FI_MR_LOCAL);
	hints->fabric_attr->prov_name = strdup("efa");
	hints->fabric_attr->name = strdup(kind == KIND_DIRECT ? "efa-direct" : "efa");
	return hints;
}

static uint64_t some_of(uint64_t bits)
{
	uint64_t chosen = 0;

	for (uint64_t bit = 1; bit; bit <<= 1)
		chosen |= bits & bit && one_in(2) ? bit : 0;
	return chosen;
}

static void change_caps(struct fi_info *hints)
{
	switch (random_below(7)) {
	case 0:
		CHANGE(caps, some_of(ALL_CAPS | FI_LOCAL_COMM | FI_REMOTE_COMM));
		break;
	case 1:
		CHANGE(caps, hints->caps | some_of(MODIFIERS));
		break;
	case 2:
		CHANGE(caps, hints->caps | PICK(FI_RMA, FI_HMEM, FI_LOCAL_COMM, FI_REMOTE_COMM));
		break;
	case 3:
		CHANGE(caps, hints->caps | PICK(FI_AV_USER_ID, FI_COLLECTIVE, FI_MULTICAST, FI_PEER,
						FI_NAMED_RX_CTX, FI_RMA_EVENT, FI_RMA_PMEM,
						FI_SHARED_AV, FI_SOURCE_ERR, FI_TRIGGER, FI_FENCE,
						CAP_TAGGED_DIRECTED_RECV, CAP_TAGGED_MULTI_RECV,
						CAP_EXACT_DIRECTED_RECV));
		break;
	case 4:
		CHANGE(mode, one_in(4) ?
				     PICK(0, ~0ULL) :
				     hints->mode ^ PICK(FI_CONTEXT2, FI_MSG_PREFIX, FI_ASYNC_IOV,
							FI_RX_CQ_DATA, OLD_MODE_LOCAL_MR));
		break;
	case 5:
		CHANGE(domain_attr->mr_mode,
		       hints->domain_attr->mr_mode ^
			       some_of(TARGET_MODES | FI_MR_LOCAL | FI_MR_HMEM | FI_MR_ENDPOINT));
		break;
	default:
		CHANGE(mode, hints->mode | PICK(0, OLD_MODE_LOCAL_MR));
		CHANGE(domain_attr->mr_mode,
		       PICK(0, OLD_MR_BASIC, OLD_MR_SCALABLE, ~3, OLD_MR_BASIC | FI_MR_LOCAL));
	}
}

/* A part of the hints, the place of a field in it, and some values for the field. */
static const struct change {
	const char *name;
	size_t part, offset, size;
	uint64_t values[6];
} changes[] = {
#define AT(part, field, offset, size, ...)                                       \
	{                                                                        \
#part "->" #field, offsetof(struct fi_info, part), offset, size, \
		{                                                                \
			__VA_ARGS__                                              \
		}                                                                \
	}
#define FIELD(part, field, ...)                                                    \
	AT(part, field, offsetof(__typeof__(*((struct fi_info *)0)->part), field), \
	   sizeof(((struct fi_info *)0)->part->field), __VA_ARGS__)
#define TAIL(field, ...)                                                                           \
	AT(domain_attr, field,                                                                     \
	   offsetof(struct fi_domain_attr, tclass) + 8 + offsetof(struct domain_attr_tail, field), \
	   sizeof(((struct domain_attr_tail *)0)->field), __VA_ARGS__)
	FIELD(domain_attr, threading, 1, 2, 3, 4, 5, 6),
	FIELD(domain_attr, control_progress, 1, 2),
	FIELD(domain_attr, data_progress, 1, 2, 3, 4),
	FIELD(domain_attr, resource_mgmt, 1, 2, 3),
	FIELD(domain_attr, av_type, 1, 2, 3),
	FIELD(domain_attr, mr_key_size, 2, 4, 8, 16),
	FIELD(domain_attr, cq_data_size, 1, 4, 5, 8),
	FIELD(domain_attr, cq_cnt, 1, MIB),
	FIELD(domain_attr, ep_cnt, 1, MIB),
	FIELD(domain_attr, tx_ctx_cnt, 1, MIB),
	FIELD(domain_attr, rx_ctx_cnt, 1, MIB),
	FIELD(domain_attr, max_ep_tx_ctx, 1, 2),
	FIELD(domain_attr, max_ep_rx_ctx, 1, 2),
	FIELD(domain_attr, max_ep_stx_ctx, 1),
	FIELD(domain_attr, max_ep_srx_ctx, 1),
	FIELD(domain_attr, cntr_cnt, 1, 100),
	FIELD(domain_attr, mr_iov_limit, 1, 2),
	FIELD(domain_attr, caps, FI_LOCAL_COMM, FI_REMOTE_COMM, FI_SHARED_AV, FI_AV_USER_ID,
	      FI_PEER, FI_DIRECTED_RECV),
	FIELD(domain_attr, mode, 1ULL << 55),
	FIELD(domain_attr, auth_key_size, 8, AUTH_KEY_OF_AV),
	FIELD(domain_attr, max_err_data, 1, 512, 513),
	FIELD(domain_attr, mr_cnt, 1, 1024 * MIB),
	FIELD(domain_attr, tclass, FI_TC_LOW_LATENCY, FI_TC_BULK_DATA),
	TAIL(max_ep_auth_key, 1),
	TAIL(max_group_id, 1),
	TAIL(max_cntr_value, 1, UINT64_MAX),
	TAIL(max_err_cntr_value, 1, UINT64_MAX),
	FIELD(ep_attr, type, FI_EP_MSG, FI_EP_DGRAM, FI_EP_RDM, 4),
	FIELD(ep_attr, protocol, FI_PROTO_EFA, FI_PROTO_UDP),
	FIELD(ep_attr, protocol_version, 1, 2, 4, 5),
	FIELD(ep_attr, max_msg_size, 1, 8928, 8929, 1024 * MIB, 1024 * MIB + 1, SIZE_MAX),
	FIELD(ep_attr, msg_prefix_size, 8, 4096),
	FIELD(ep_attr, max_order_raw_size, 8, 8776, 8777, SIZE_MAX),
	FIELD(ep_attr, max_order_war_size, 8, 8776, 8777),
	FIELD(ep_attr, max_order_waw_size, 8, 8776, 8777),
	FIELD(ep_attr, mem_tag_format, TAG_FORMAT_MPI, TAG_FORMAT_CCL, 0x30ff, UINT64_MAX),
	FIELD(ep_attr, tx_ctx_cnt, 1, 2, FI_SHARED_CONTEXT),
	FIELD(ep_attr, rx_ctx_cnt, 1, 2, FI_SHARED_CONTEXT),
	FIELD(ep_attr, auth_key_size, 8),
	FIELD(fabric_attr, prov_version, FI_VERSION(1, 0), FI_VERSION(2000, 0)),
	FIELD(fabric_attr, api_version, FI_VERSION(1, 5), FI_VERSION(9, 0)),
	FIELD(tx_attr, op_flags, FI_COMPLETION, FI_INJECT, FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE,
	      FI_DELIVERY_COMPLETE, FI_COMMIT_COMPLETE),
	FIELD(tx_attr, msg_order, FI_ORDER_SAS, FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAW,
	      FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_RAR, FI_ORDER_WAW, FI_ORDER_SAW),
	FIELD(tx_attr, comp_order, 0x1ff),
	FIELD(tx_attr, inject_size, 1, 32, 33, 4096, 4097),
	FIELD(tx_attr, size, 1, 100, 4096, 4097),
	FIELD(tx_attr, iov_limit, 1, 2, 3, 4, 5),
	FIELD(tx_attr, rma_iov_limit, 1, 2, 4, 5),
	FIELD(tx_attr, tclass, FI_TC_LOW_LATENCY, FI_TC_SCAVENGER),
	FIELD(rx_attr, op_flags, FI_COMPLETION, FI_MULTI_RECV, FI_INJECT),
	FIELD(rx_attr, msg_order, FI_ORDER_SAS, FI_ORDER_ATOMIC_RAW, FI_ORDER_RAW),
	FIELD(rx_attr, comp_order, 1 << 16),
	FIELD(rx_attr, total_buffered_recv, 4096),
	FIELD(rx_attr, size, 1, 100, 8192, 8193, 32768),
	FIELD(rx_attr, iov_limit, 1, 3, 4, 5),
};

static void change_field(struct fi_info *hints, uint32_t api)
{
	const struct change *change = &changes[random_below(COUNT_OF(changes))];
	char *part = *(char **)((char *)hints + change->part);
	size_t count = 1;
	uint64_t value;

	/* A program of an older API has none of the newer fields. */
	if (api < fi_version() && part == (char *)hints->domain_attr &&
	    change->offset > (api < FI_VERSION(1, 5) ?
				      offsetof(struct fi_domain_attr, max_ep_srx_ctx) :
				      offsetof(struct fi_domain_attr, tclass)))
		return;
	while (count < COUNT_OF(change->values) && change->values[count])
		count++;
	value = change->values[random_below(count)];
	memcpy(part + change->offset, &value, change->size);
	note("  %s = %#llx\n", change->name, (unsigned long long)value);
}

static void change_name(char **name, const char *to)
{
	free(*name);
	*name = to ? strdup(to) : NULL;
	note("  name = %s\n", to ? to : "none");
}

static void *draw_address(size_t *size, const struct fi_info *nic)
{
	uint8_t *address = calloc(1, NAME_SIZE);

	memcpy(address, nic->src_addr, NAME_SIZE);
	address[PICK(15, 16)] ^= one_in(3) ? 0x55 : 0;
	*size = one_in(5) ? 16 : NAME_SIZE;
	note("  an address of %zu bytes, ending in %#x, QP %u\n", *size, address[15], address[16]);
	return address;
}

static void draw_host(struct request *request, const struct fi_info *nic)
{
	char gid[INET6_ADDRSTRLEN];

	inet_ntop(AF_INET6, nic->src_addr, gid, sizeof(gid));
	snprintf(request->host_text, sizeof(request->host_text),
		 one_in(5) ? "fi_addr_efa://[%s]:3:4" : "%s",
		 one_in(5) ? (one_in(2) ? "fe80::77" : "127.0.0.1") : gid);
	request->host = one_in(6) ? NULL : request->host_text;
	request->service = one_in(3) ? (one_in(3) ? "port" : "77") : NULL;
	request->flags = PICK(0, 0, FI_SOURCE, FI_SOURCE | FI_NUMERICHOST, GETINFO_RESCAN);
	note("  node %s, service %s, flags %#llx\n", request->host ? request->host : "none",
	     request->service ? request->service : "none", (unsigned long long)request->flags);
}

static void change_place(struct request *request)
{
	const struct fi_info *nic = nics->next && one_in(2) ? nics->next : nics;
	struct fi_info *hints = request->hints;

	switch (random_below(8)) {
	case 0:
		change_name(&hints->domain_attr->name,
			    one_in(4) ? "none-rdm" : nic->domain_attr->name);
		break;
	case 1:
		change_name(&hints->fabric_attr->name, one_in(2) ? "EFA" : "efa-direct");
		break;
	case 2:
		CHANGE(addr_format, PICK(FI_ADDR_EFA, FI_ADDR_STR, FI_SOCKADDR));
		break;
	case 3:
		note("  source:");
		free(hints->src_addr);
		hints->src_addr = draw_address(&hints->src_addrlen, nic);
		break;
	case 4:
		note("  destination:");
		free(hints->dest_addr);
		hints->dest_addr = draw_address(&hints->dest_addrlen, nic);
		break;
	case 5:
		note("  the NIC %s\n", nic->nic->device_attr->name);
		hints->nic = nic->nic;
		break;
	default:
		draw_host(request, nic);
	}
}

/* A context's capabilities and modes are among the endpoint's, or are of the other direction. */
static void change_contexts(struct fi_info *hints)
{
	const uint64_t all = hints->caps ? hints->caps : FI_MSG;
	const uint64_t kinds = all & (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC);
	const uint64_t caps = one_in(2) ? all : some_of(all) | (kinds & -kinds);

	if (one_in(3)) {
		CHANGE(tx_attr->mode, one_in(2) ? hints->mode : some_of(hints->mode));
		CHANGE(rx_attr->mode, one_in(2) ? hints->mode : some_of(hints->mode));
	} else if (kinds && one_in(2)) {
		CHANGE(tx_attr->caps, caps | PICK(0, 0, FI_RMA_EVENT, FI_MULTI_RECV, FI_TRIGGER));
	} else if (kinds) {
		CHANGE(rx_attr->caps, caps | PICK(0, 0, FI_FENCE, FI_NAMED_RX_CTX, FI_RMA_EVENT));
	}
}

static void name_open_objects(struct fi_info *hints, struct open_objects *open)
{
	hints->fabric_attr->fabric = one_in(3) ? open->fabric : NULL;
	hints->domain_attr->domain = one_in(3) ? open->domain : NULL;
	note("  open fabric %d, open domain %d\n", !!hints->fabric_attr->fabric,
	     !!hints->domain_attr->domain);
	if (one_in(3))
		change_name(&hints->domain_attr->name, nics->domain_attr->name);
	open->was_named |= hints->fabric_attr->fabric || hints->domain_attr->domain ||
			   hints->domain_attr->name;
}

/* Hints that a program has made by hand may lack a part. */
static void drop_part(struct fi_info *hints)
{
	const uint64_t part = random_below(4);

	note("  without part %llu\n", (unsigned long long)part);
	hints->tx_attr = part == 0 ? NULL : hints->tx_attr;
	hints->rx_attr = part == 1 ? NULL : hints->rx_attr;
	hints->ep_attr = part == 2 ? NULL : hints->ep_attr;
	hints->domain_attr = part == 3 ? NULL : hints->domain_attr;
}

void request_draw(struct request *request, struct open_objects *open)
{
	struct fi_info *hints = plain_hints((enum kind)random_below(KINDS));

	*request = (struct request){ .hints = hints, .api = fi_version() };
	if (one_in(3))
		request->api =
			(uint32_t)PICK(FI_VERSION(1, 4), FI_VERSION(1, 5), FI_VERSION(1, 9),
				       FI_VERSION(1, 18), FI_VERSION(1, 22), FI_VERSION(2, 0));
	if (one_in(2)) {
		free(hints->fabric_attr->name);
		hints->fabric_attr->name = NULL;
		hints->ep_attr->type = one_in(2) ? FI_EP_UNSPEC : hints->ep_attr->type;
	}
	hints->domain_attr->mr_mode |= one_in(2) ? FI_MR_HMEM : 0;
	if (request->api < FI_VERSION(1, 5) && !one_in(4)) {
		hints->domain_attr->mr_mode = 0;
		hints->mode |= OLD_MODE_LOCAL_MR;
	}
	note("fi_getinfo, API %#x, fabric %s, type %d, caps %#llx, mode %#llx, mr_mode %#x\n",
	     request->api, hints->fabric_attr->name ? hints->fabric_attr->name : "any",
	     hints->ep_attr->type, (unsigned long long)hints->caps, (unsigned long long)hints->mode,
	     (unsigned int)hints->domain_attr->mr_mode);
	while (one_in(3))
		change_caps(hints);
	while (one_in(2))
		change_field(hints, request->api);
	while (one_in(4))
		change_place(request);
	if (one_in(6))
		change_contexts(hints);
	if (open->domain)
		name_open_objects(hints, open);
	request->unchanged = *hints;
	if (one_in(20))
		drop_part(hints);
}

void request_free(struct request *request)
{
	*request->hints = request->unchanged;
	request->hints->nic = NULL;
	fi_freeinfo(request->hints);
}
