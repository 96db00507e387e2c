// SPDX-License-Identifier: BSD-2-Clause
/* Compares two answers of fi_getinfo(): which infos are listed, in what order, and every field. */
#include "infos.h"

#define MOST_NICS 2
#define PLACES (KINDS * MOST_NICS)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define RX_ONLY (FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_MULTI_RECV)
#define TX_ONLY (FI_SEND | FI_READ | FI_WRITE)

// clang-format off
#define FIELDS(X, TAIL) \
	X(CAPS, caps) X(MODE, mode) X(ADDR_FORMAT, addr_format) X(SRC_LEN, src_addrlen) \
	X(DEST_LEN, dest_addrlen) X(API, fabric_attr->api_version) \
	X(TX_CAPS, tx_attr->caps) X(TX_MODE, tx_attr->mode) X(TX_FLAGS, tx_attr->op_flags) \
	X(TX_ORDER, tx_attr->msg_order) X(TX_COMP_ORDER, tx_attr->comp_order) \
	X(INJECT, tx_attr->inject_size) X(TX_SIZE, tx_attr->size) X(TX_IOV, tx_attr->iov_limit) \
	X(RMA_IOV, tx_attr->rma_iov_limit) X(TX_CLASS, tx_attr->tclass) \
	X(RX_CAPS, rx_attr->caps) X(RX_MODE, rx_attr->mode) X(RX_FLAGS, rx_attr->op_flags) \
	X(RX_ORDER, rx_attr->msg_order) X(RX_COMP_ORDER, rx_attr->comp_order) \
	X(BUFFERED, rx_attr->total_buffered_recv) X(RX_SIZE, rx_attr->size) \
	X(RX_IOV, rx_attr->iov_limit) X(PROTOCOL, ep_attr->protocol) \
	X(PROTOCOL_VERSION, ep_attr->protocol_version) X(MAX_MSG, ep_attr->max_msg_size) \
	X(PREFIX, ep_attr->msg_prefix_size) X(RAW_SIZE, ep_attr->max_order_raw_size) \
	X(WAR_SIZE, ep_attr->max_order_war_size) X(WAW_SIZE, ep_attr->max_order_waw_size) \
	X(TAG_FORMAT, ep_attr->mem_tag_format) X(EP_TX, ep_attr->tx_ctx_cnt) \
	X(EP_RX, ep_attr->rx_ctx_cnt) X(EP_KEY, ep_attr->auth_key_size) \
	X(THREADING, domain_attr->threading) X(CONTROL, domain_attr->control_progress) \
	X(PROGRESS, domain_attr->data_progress) X(RESOURCES, domain_attr->resource_mgmt) \
	X(AV_TYPE, domain_attr->av_type) X(MR_MODE, domain_attr->mr_mode) \
	X(KEY_SIZE, domain_attr->mr_key_size) X(CQ_DATA, domain_attr->cq_data_size) \
	X(CQS, domain_attr->cq_cnt) X(EPS, domain_attr->ep_cnt) X(TXS, domain_attr->tx_ctx_cnt) \
	X(RXS, domain_attr->rx_ctx_cnt) X(MAX_TX, domain_attr->max_ep_tx_ctx) \
	X(MAX_RX, domain_attr->max_ep_rx_ctx) X(MAX_STX, domain_attr->max_ep_stx_ctx) \
	X(MAX_SRX, domain_attr->max_ep_srx_ctx) X(COUNTERS, domain_attr->cntr_cnt) \
	X(MR_IOV, domain_attr->mr_iov_limit) X(DOMAIN_CAPS, domain_attr->caps) \
	X(DOMAIN_MODE, domain_attr->mode) X(DOMAIN_KEY, domain_attr->auth_key_size) \
	X(ERR_DATA, domain_attr->max_err_data) X(MRS, domain_attr->mr_cnt) \
	X(DOMAIN_CLASS, domain_attr->tclass) TAIL(EP_KEYS, max_ep_auth_key) \
	TAIL(GROUPS, max_group_id) TAIL(COUNT, max_cntr_value) TAIL(ERR_COUNT, max_err_cntr_value)
// clang-format on

#define FIELD_CONSTANT(constant, field) F_##constant,
#define FIELD_NAME(constant, field) #field,
#define FIELD_VALUE(constant, field) values[F_##constant] = (uint64_t)info->field;
#define TAIL_VALUE(constant, field) \
	values[F_##constant] = domain_attr_tail(info->domain_attr)->field;

enum field {
	FIELDS(FIELD_CONSTANT, FIELD_CONSTANT) F_POSITION,
	F_SOURCE,
	F_DESTINATION,
	F_NIC,
	F_FABRIC,
	F_DOMAIN,
	FIELD_COUNT
};

static const char *const field_names[] = {
	FIELDS(FIELD_NAME, FIELD_NAME) "the place in the list",
	"src_addr",
	"dest_addr",
	"nic",
	"fabric_attr->fabric",
	"domain_attr->domain",
};

struct summary {
	int status;
	bool is_listed[PLACES];
	uint64_t values[PLACES][FIELD_COUNT];
};

struct fi_info *nics;

/* These stand in for a part that the hints lack. */
static struct fi_info *no_hints;

void infos_start(void)
{
	struct fi_info *hints = plain_hints(KIND_RDM);

	OK(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &nics));
	assert_int_equal(FI_MAJOR(nics->fabric_attr->prov_version) >= 1000, !rank);
	assert_true(!nics->next || !nics->next->next);
	fi_freeinfo(hints);
	no_hints = fi_allocinfo();
}

void infos_stop(void)
{
	fi_freeinfo(nics);
	fi_freeinfo(no_hints);
}

static uint64_t digest(uint64_t sum, const void *bytes, size_t size)
{
	for (size_t i = 0; bytes && i < size; i++)
		sum = (sum ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
	return sum;
}

static uint64_t digest_nic(const struct fid_nic *nic)
{
	const struct fi_device_attr *device = nic->device_attr;
	const struct fi_link_attr *link = nic->link_attr;
	const struct fi_pci_attr *pci = &nic->bus_attr->attr.pci;
	char text[512];

	snprintf(text, sizeof(text), "%s %s %s %s %s %s %d %u:%u:%u.%u %s %zu %zu %d %s",
		 device->name, device->device_id, device->device_version, device->vendor_id,
		 device->driver, device->firmware, nic->bus_attr->bus_type, pci->domain_id,
		 pci->bus_id, pci->device_id, pci->function_id, link->address, link->mtu,
		 link->speed, link->state, link->network_type);
	return digest(1, text, strlen(text));
}

static void summarise(struct summary *summary, const struct fi_info *info,
		      const struct open_objects *open)
{
	for (size_t last = 0; info; info = info->next) {
		size_t place;
		uint64_t *values;

		if (strcmp(info->fabric_attr->prov_name, "efa") != 0)
			continue;
		place = kind_of(info) * MOST_NICS + !!memcmp(info->src_addr, nics->src_addr, 16);
		values = summary->values[place];
		assert_false(summary->is_listed[place]);
		summary->is_listed[place] = true;
		FIELDS(FIELD_VALUE, TAIL_VALUE)
		values[F_POSITION] = place >= last;
		values[F_SOURCE] = digest(1, info->src_addr, info->src_addrlen);
		values[F_DESTINATION] = digest(1, info->dest_addr, info->dest_addrlen);
		values[F_NIC] = digest(digest_nic(info->nic), info->domain_attr->name,
				       strlen(info->domain_attr->name));
		values[F_FABRIC] = info->fabric_attr->fabric ?
					   1 + (info->fabric_attr->fabric != open->fabric) :
					   0;
		values[F_DOMAIN] = info->domain_attr->domain ?
					   1 + (info->domain_attr->domain != open->domain) :
					   0;
		last = place;
	}
}

static bool takes_more_hints(const struct fi_info *hints, enum kind kind, uint32_t api)
{
	const struct fi_domain_attr *domain = hints->domain_attr;
	const int mr_mode = domain->mr_mode;

	return domain->threading == 2 || domain->threading == 5 || domain->cntr_cnt ||
	       domain->max_err_data || hints->rx_attr->total_buffered_recv ||
	       hints->tx_attr->op_flags & FI_INJECT_COMPLETE ||
	       (hints->tx_attr->caps | hints->rx_attr->caps) & REACH ||
	       (kind == KIND_RDM && (hints->tx_attr->size > nics->tx_attr->size ||
				     hints->rx_attr->size > nics->rx_attr->size ||
				     hints->tx_attr->rma_iov_limit > 1)) ||
	       (mr_mode && mr_mode != OLD_MR_BASIC &&
		(api < FI_VERSION(1, 5) || mr_mode & (OLD_MR_BASIC | OLD_MR_SCALABLE)));
}

static enum difference why_only_ours_lists(const struct request *request,
					   const struct fi_info *hints, enum kind kind)
{
	const uint8_t *source = hints->src_addr;

	if ((hints->caps | hints->domain_attr->caps) & FI_AV_USER_ID)
		return USER_IDS;
	if (request->host ? request->host[1] == 'i' : request->service != NULL)
		return NODE_NAMES;
	if (source && source[16])
		return NODE_NAMES;
	if (kind == KIND_DGRAM &&
	    (hints->domain_attr->threading || hints->tx_attr->op_flags || hints->rx_attr->op_flags))
		return DATAGRAMS;
	if (takes_more_hints(hints, kind, request->api))
		return MORE_HINTS;
	if (hints->caps & FI_HMEM &&
	    (request->api < FI_VERSION(1, 18) || !(hints->domain_attr->mr_mode & FI_MR_ALLOCATED)))
		return HMEM_OFFERED;
	return NO_DIFFERENCE;
}

static enum difference why_only_stock_lists(const struct request *request,
					    const struct fi_info *hints, enum kind kind)
{
	const struct fi_domain_attr *domain = hints->domain_attr;

	if (domain->av_type > FI_AV_TABLE || domain->auth_key_size == AUTH_KEY_OF_AV)
		return FALSE_GRANTS;
	if (kind != KIND_RDM && !domain->mr_mode && request->api >= FI_VERSION(1, 5))
		return FALSE_GRANTS;
	return NO_DIFFERENCE;
}

/* Stock's contexts may have capabilities that the endpoint or that direction lacks. */
static bool is_narrowed(const uint64_t *ours, const uint64_t *stock, enum field field)
{
	const uint64_t foreign = field == F_TX_CAPS ? RX_ONLY | FI_SOURCE : TX_ONLY;

	return ours[field] == (stock[field] & ours[F_CAPS] & ~foreign & ~FI_AV_USER_ID) ||
	       /* A modifier of the other direction leaves stock's context with none of its own. */
	       (stock[field] & foreign && !(ours[field] & (~ours[F_CAPS] | foreign)));
}

static enum difference why_hmem_differs(const struct request *request, enum field field,
					const uint64_t *ours, const uint64_t *stock)
{
	const uint64_t changed = ours[field] ^ stock[field];

	if (field == F_KEY_SIZE)
		return ours[F_CAPS] & FI_HMEM && ours[field] == 8 ? WIDE_KEYS : NO_DIFFERENCE;
	/*
	 * Stock keeps FI_MR_HMEM if it is offered, and if it is not, drops the modes of a target.
	 */
	if (field == F_MR_MODE)
		return IF(has_cuda() && !(ours[F_CAPS] & FI_HMEM) &&
				  (changed == FI_MR_HMEM ||
				   !(ours[F_CAPS] & (FI_RMA | FI_ATOMIC)) ||
				   !(ours[F_CAPS] & (FI_REMOTE_READ | FI_REMOTE_WRITE))),
			  HMEM_OFFERED);
	if (!request->hints && changed & FI_HMEM)
		return ours[field] & FI_HMEM ? HMEM_OFFERED : NO_DIFFERENCE;
	return ours[F_CAPS] & FI_HMEM && request->api < FI_VERSION(1, 18) && changed == FI_ATOMIC ?
		       HMEM_OFFERED :
		       NO_DIFFERENCE;
}

static enum difference why_field_differs(const struct request *request, const struct fi_info *hints,
					 enum kind kind, enum field field, const uint64_t *ours,
					 const uint64_t *stock)
{
	const uint64_t own = ours[field], changed = own ^ stock[field];

	switch (field) {
	case F_TX_CAPS:
	case F_RX_CAPS:
		if (is_narrowed(ours, stock, field))
			return CONTEXT_CAPS;
		return why_hmem_differs(request, field, ours, stock);
	case F_CAPS:
	case F_MR_MODE:
	case F_KEY_SIZE:
		return why_hmem_differs(request, field, ours, stock);
	case F_MODE:
	case F_TX_MODE:
	case F_RX_MODE:
		return IF(kind == KIND_RDM && changed == FI_MSG_PREFIX && !(own & changed),
			  NO_PREFIX);
	case F_PREFIX:
		return IF(kind == KIND_RDM && !own, NO_PREFIX);
	case F_TX_FLAGS:
		return IF(!own && hints->tx_attr == no_hints->tx_attr, DEFAULT_FLAGS);
	case F_RX_FLAGS:
		return IF(!own && hints->rx_attr == no_hints->rx_attr, DEFAULT_FLAGS);
	case F_INJECT:
	case F_TX_IOV:
	case F_RX_IOV:
	case F_RMA_IOV:
	case F_ERR_DATA:
		return IF(own > stock[field], LARGER_LIMITS);
	case F_RAW_SIZE ... F_WAW_SIZE:
		/* Unless the hints ask for RMA, stock repeats any size that they have. */
		return own > stock[field] ? LARGER_LIMITS : IF(!hints->caps, FALSE_GRANTS);
	case F_TX_CLASS:
		return IF(own == hints->tx_attr->tclass, KEPT_HINTS);
	case F_DOMAIN_CLASS:
		return IF(own == hints->domain_attr->tclass, KEPT_HINTS);
	case F_CONTROL:
		return IF(own == hints->domain_attr->control_progress, KEPT_HINTS);
	case F_THREADING:
		return IF(kind == KIND_DGRAM && own == FI_THREAD_SAFE, DATAGRAMS);
	case F_AV_TYPE:
		return IF(kind == KIND_DGRAM && own == FI_AV_TABLE && !stock[field], DATAGRAMS);
	case F_DESTINATION:
		return IF(request->host && request->host[1] == 'i', NODE_NAMES);
	default:
		return NO_DIFFERENCE;
	}
}

static void compare_place(const struct request *request, const struct fi_info *hints,
			  const struct open_objects *open, size_t place,
			  const struct summary summaries[2])
{
	const uint64_t *ours = summaries[0].values[place], *stock = summaries[1].values[place];
	const struct answers listed = { summaries[0].is_listed[place],
					summaries[1].is_listed[place] };
	const enum kind kind = (enum kind)(place / MOST_NICS);
	static const char *const kinds[] = { "efa-direct", "efa", "the datagram info" };
	char subject[128];

	snprintf(subject, sizeof(subject), "whether %s is listed", kinds[kind]);
	if (!judge(subject, listed,
		   (listed.ours ? why_only_ours_lists : why_only_stock_lists)(request, hints,
									      kind)) ||
	    !listed.ours)
		return;
	for (enum field field = 0; field < FIELD_COUNT; field++) {
		const struct answers answers = { (long long)ours[field], (long long)stock[field] };
		enum difference excuse = NO_DIFFERENCE;

		if (answers.ours != answers.stock) {
			snprintf(subject, sizeof(subject), "%s of %s", field_names[field],
				 kinds[kind]);
			if (field < F_FABRIC)
				excuse =
					why_field_differs(request, hints, kind, field, ours, stock);
			else if (answers.ours == 1 && open->was_named)
				excuse = OPEN_OBJECTS;
			else /* Whether a domain suits an info depends on their MR modes. */
				excuse = IF(has_cuda() && field == F_DOMAIN, HMEM_OFFERED);
		}
		judge(subject, answers, excuse);
	}
}

void compare_getinfo(struct open_objects *open)
{
	struct summary summaries[2] = { 0 };
	struct fi_info *list = NULL, hints;
	struct request request, call;

	request_draw(&request, open);
	call = request;
	if (one_in(100)) {
		call = (struct request){ .api = request.api };
		note("  instead, no hints at all\n");
	}
	summaries[rank].status =
		newest_getinfo(call.api, call.host, call.service, call.flags, call.hints, &list);
	summarise(&summaries[rank], list, open);
	summaries[!rank] = summaries[rank];
	exchange_with_peer(&summaries[!rank], sizeof(*summaries));
	hints = call.hints ? *call.hints : *no_hints;
	hints.tx_attr = hints.tx_attr ? hints.tx_attr : no_hints->tx_attr;
	hints.rx_attr = hints.rx_attr ? hints.rx_attr : no_hints->rx_attr;
	hints.domain_attr = hints.domain_attr ? hints.domain_attr : no_hints->domain_attr;
	for (size_t place = 0; place < PLACES; place++)
		compare_place(&call, &hints, open, place, summaries);
	if (summaries[0].status && summaries[1].status)
		judge("the error", (struct answers){ summaries[0].status, summaries[1].status },
		      NO_DIFFERENCE);
	fi_freeinfo(list);
	request_free(&request);
}
