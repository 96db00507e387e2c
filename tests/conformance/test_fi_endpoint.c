// SPDX-License-Identifier: BSD-2-Clause
/* The promises of fi_endpoint(3). Those on completions and counts are with fi_cq and fi_cntr. */
#include "control.h"

#define ATOMIC_ORDER \
	(FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

/* Opens the global node's objects, and binds none of them. */
static void open_parts(void)
{
	node.caps |= FI_REMOTE_COMM;
	open_domain();
	OK(fi_av_open(node.domain, &(struct fi_av_attr){ 0 }, &node.av, NULL));
	OK(fi_cq_open(node.domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_DATA }, &node.cq,
		      NULL));
	OK(fi_cntr_open(node.domain, &(struct fi_cntr_attr){ 0 }, &node.counter, NULL));
	OK(fi_endpoint2(node.domain, node.info, &node.ep, 0, &node));
}

static void an_object_is_bound_once_for_each_use(void)
{
	open_parts();
	EXPECT(node.ep->fid.context == &node && node.ep->fid.fclass == FI_CLASS_EP);
	EXPECT_EQUAL(fi_ep_bind(node.ep, &node.av->fid, 0), 0);
	EXPECT_EQUAL(fi_ep_bind(node.ep, &node.av->fid, 0), -FI_EINVAL);
	EXPECT_EQUAL(fi_ep_bind(node.ep, &node.cq->fid, FI_TRANSMIT | FI_READ), -FI_EBADFLAGS);
	EXPECT_EQUAL(fi_ep_bind(node.ep, &node.cq->fid, FI_TRANSMIT), 0);
	EXPECT_EQUAL(fi_ep_bind(node.ep, &node.cq->fid, FI_TRANSMIT | FI_RECV), -FI_EINVAL);
	EXPECT_EQUAL(fi_ep_bind(node.ep, &node.cq->fid, FI_RECV | FI_SELECTIVE_COMPLETION), 0);
	EXPECT_EQUAL(fi_ep_bind(node.ep, &node.counter->fid, FI_WRITE | FI_MSG), -FI_EBADFLAGS);
	EXPECT_EQUAL(fi_ep_bind(node.ep, &node.counter->fid, FI_WRITE), 0);
	EXPECT_EQUAL(fi_ep_bind(node.ep, &node.counter->fid, FI_WRITE | FI_READ), -FI_EINVAL);
	EXPECT_EQUAL(fi_ep_bind(node.ep, &node.counter->fid, FI_READ), 0);
	EXPECT_EQUAL(fi_enable(node.ep), 0);
	node_close(&node);
}

static int enable_with(uint64_t caps, uint64_t cq_flags)
{
	int status;

	node.caps = caps;
	open_parts();
	OK(fi_ep_bind(node.ep, &node.av->fid, 0));
	if (cq_flags)
		OK(fi_ep_bind(node.ep, &node.cq->fid, cq_flags));
	status = fi_enable(node.ep);
	node_close(&node);
	return status;
}

static void an_endpoint_needs_a_cq_for_each_direction_that_it_has(void)
{
	EXPECT_EQUAL(enable_with(FI_RMA, FI_RECV), -FI_ENOCQ);
	EXPECT_EQUAL(enable_with(FI_MSG | FI_RECV, FI_RECV), 0);
	EXPECT_EQUAL(enable_with(FI_RMA | FI_REMOTE_WRITE, FI_RECV), 0);
	/* Stock's efa fabric crashes without a CQ for receives. */
	if (on_stock() && !scenario->direct)
		return;
	EXPECT_EQUAL(enable_with(FI_MSG, 0), -FI_ENOCQ);
	EXPECT_EQUAL(enable_with(FI_MSG, FI_TRANSMIT), -FI_ENOCQ);
	EXPECT_EQUAL(enable_with(FI_MSG | FI_SEND, FI_TRANSMIT), 0);
}

/* "Once an endpoint has been activated, it may be associated with an address vector." */
static void the_av_may_be_bound_after_enabling(void)
{
	struct fi_cq_data_entry entry;
	struct buffer buffer;

	open_parts();
	OK(fi_ep_bind(node.ep, &node.cq->fid, FI_TRANSMIT | FI_RECV));
	EXPECT_EQUAL(fi_enable(node.ep), 0);
	buffer = buffer_open(HOST, 64);
	OK(fi_recv(node.ep, buffer.bytes, 64, buffer.desc, FI_ADDR_UNSPEC, context_for(0)));
	EXPECT_EQUAL(fi_cq_read(node.cq, &entry, 1), -FI_EAGAIN);
	EXPECT_EQUAL(fi_ep_bind(node.ep, &node.av->fid, 0), 0);
	OK(fi_getname(&node.ep->fid, node.name, &(size_t){ NAME_SIZE }));
	node.peer = node_insert(&node, node.name);
	while (fi_inject(node.ep, "late", 5, node.peer) == -FI_EAGAIN)
		fi_cq_read(node.cq, &entry, 0);
	while (fi_cq_read(node.cq, &entry, 1) == -FI_EAGAIN)
		;
	EXPECT(entry.op_context == context_for(0) && !strcmp((char *)buffer.bytes, "late"));
	buffer_close(&buffer);
	node_close(&node);
}

/* fi_cm(3) gives an endpoint no name until it is enabled, but stock tells its length. */
static void the_length_of_a_name_is_known_before_enabling(void)
{
	uint8_t name[2 * NAME_SIZE];
	size_t size = 0;

	open_parts();
	EXPECT(fi_getname(&node.ep->fid, NULL, &size) == -FI_ETOOSMALL && size == NAME_SIZE);
	size = sizeof(name);
	EXPECT(!fi_getname(&node.ep->fid, name, &size) && size == NAME_SIZE);
	EXPECT_EQUAL(fi_av_insert(node.av, name, 1, NULL, 0, NULL), 0);
	node_close(&node);
}

#define TRY_ENDPOINT(change)                                               \
	({                                                                 \
		struct fi_info *info = fi_dupinfo(node.info);              \
		struct fid_ep *endpoint;                                   \
		int status_;                                               \
		change;                                                    \
		status_ = fi_endpoint(node.domain, info, &endpoint, NULL); \
		fi_freeinfo(info);                                         \
		status_ ? status_ : fi_close(&endpoint->fid);              \
	})

static void an_info_may_be_narrowed_but_not_widened(void)
{
	open_domain();
	EXPECT_EQUAL(TRY_ENDPOINT(info->tx_attr->msg_order = info->rx_attr->msg_order = 0), 0);
	EXPECT_EQUAL(TRY_ENDPOINT(info->caps = FI_MSG), 0);
	EXPECT_EQUAL(TRY_ENDPOINT(info->tx_attr->msg_order |= FI_ORDER_WAW), -FI_ENODATA);
	EXPECT_EQUAL(TRY_ENDPOINT(info->caps |= FI_RMA_EVENT), -FI_ENODATA);
	EXPECT_EQUAL(TRY_ENDPOINT(info->tx_attr->inject_size = MIB), -FI_ENODATA);
	EXPECT_EQUAL(TRY_ENDPOINT(info->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT), -FI_ENODATA);
	close_domain();
}

static void closing_discards_operations_without_completions(void)
{
	struct buffer buffer;
	uint8_t name[NAME_SIZE];
	struct fid_ep *sibling;

	node_open(&node);
	buffer = buffer_open(HOST, 64);
	sibling = open_sibling_endpoint(&node, node.cq, name);
	POST(fi_recv(sibling, buffer.bytes, 64, buffer.desc, FI_ADDR_UNSPEC, context_for(0)));
	EXPECT_EQUAL(fi_close(&sibling->fid), 0);
	EXPECT_EQUAL(completions_pending(), 0);
	while (completions_pending())
		await_any();
	buffer_close(&buffer);
	node_close(&node);
}

static void cancel_ends_one_operation_of_that_context(void)
{
	char bytes[2];

	node_open(&node);
	for (int i = 0; i < 2; i++)
		POST(fi_recv(node.ep, &bytes[i], 1, NULL, FI_ADDR_UNSPEC, context_for(0)));
	EXPECT_EQUAL(fi_cancel(&node.ep->fid, context_for(1)), 0);
	EXPECT_EQUAL(completions_pending(), 0);
	for (int i = 0; i < 2; i++) {
		EXPECT_EQUAL(fi_cancel(&node.ep->fid, context_for(0)), 0);
		EXPECT_EQUAL(await_completion(context_for(0)).entry.err, FI_ECANCELED);
		EXPECT_EQUAL(completions_pending(), 0);
	}
	node_close(&node);
}

static int control_flags(int command, uint64_t flags, uint64_t expected)
{
	const int status = fi_control(&node.ep->fid, command, &flags);

	EXPECT(status || command == FI_SETOPSFLAG || flags == expected);
	return status;
}

static void operation_flags_are_read_and_replaced(void)
{
	const int from_stock = scenario->direct ? 0 : -FI_ENOSYS;

	node_open(&node);
	EXPECT_BUT_STOCK(control_flags(FI_GETOPSFLAG, FI_TRANSMIT, 0), 0, from_stock);
	EXPECT_BUT_STOCK(control_flags(FI_SETOPSFLAG, FI_TRANSMIT | FI_INJECT, 0), 0, from_stock);
	EXPECT_BUT_STOCK(control_flags(FI_GETOPSFLAG, FI_TRANSMIT, FI_INJECT), 0, from_stock);
	EXPECT_BUT_STOCK(control_flags(FI_GETOPSFLAG, FI_RECV, 0), 0, from_stock);
	EXPECT(control_flags(FI_GETOPSFLAG, FI_TRANSMIT | FI_RECV, 0) < 0);
	EXPECT(control_flags(FI_SETOPSFLAG, FI_COMPLETION, 0) < 0);
	node_close(&node);
}

static void new_operation_flags_apply_to_the_next_call(void)
{
	struct buffer buffer;

	node.selective = true;
	connect_nodes();
	buffer = buffer_open(HOST, 64);
	OK(control_flags(FI_SETOPSFLAG, (rank ? FI_RECV : FI_TRANSMIT) | FI_COMPLETION, 0));
	EXPECT_EQUAL(pass_bytes(&buffer, 64).entry.err, 0);
	buffer_close(&buffer);
	disconnect_nodes();
}

static void a_limit_can_be_lowered_and_not_raised(void)
{
	open_parts();
	for (int name = OPTION_MAX_MSG_SIZE; name <= OPTION_INJECT_ATOMIC_SIZE; name++) {
		const size_t stated = name < OPTION_INJECT_MSG_SIZE ?
					      node.info->ep_attr->max_msg_size :
					      node.info->tx_attr->inject_size;
		size_t limit, size = sizeof(limit);
		const int status = fi_getopt(&node.ep->fid, FI_OPT_ENDPOINT, name, &limit, &size);

		if (status == -FI_ENOPROTOOPT && scenario->direct)
			continue;
		EXPECT(!status && size == sizeof(limit) && limit <= stated);
		if (stated < SIZE_MAX)
			EXPECT_EQUAL(SET_OPTION(node.ep, name, size_t, stated + 1), -FI_EINVAL);
		EXPECT_EQUAL(SET_OPTION(node.ep, name, size_t, limit / 2), 0);
		EXPECT_EQUAL(GET_OPTION(node.ep, name, size_t), limit / 2);
	}
	node_close(&node);
}

static void options_are_taken_or_refused_by_name(void)
{
	size_t value, size = 1;

	open_parts();
	EXPECT_EQUAL(SET_OPTION(node.ep, FI_OPT_CM_DATA_SIZE, size_t, 8), -FI_ENOPROTOOPT);
	EXPECT_EQUAL(fi_getopt(&node.ep->fid, 5, OPTION_MAX_MSG_SIZE, &value, &size),
		     -FI_ENOPROTOOPT);
	EXPECT_EQUAL(fi_getopt(&node.ep->fid, FI_OPT_ENDPOINT, OPTION_MAX_MSG_SIZE, &value, &size),
		     -FI_ETOOSMALL);
	EXPECT_EQUAL(SET_OPTION(node.ep, OPTION_SHARED_MEMORY_PERMITTED, bool, true), 0);
	/* This node has no GPU, which stock's efa-direct overlooks. */
	EXPECT_EQUAL(SET_OPTION(node.ep, OPTION_CUDA_API_PERMITTED, bool, false),
		     scenario->direct ? 0 : -FI_EINVAL);
	if (scenario->direct)
		EXPECT_EQUAL(SET_OPTION(node.ep, FI_OPT_FI_HMEM_P2P, int, FI_HMEM_P2P_DISABLED),
			     -FI_EOPNOTSUPP);
	else if (EXPECT_EQUAL(SET_OPTION(node.ep, FI_OPT_MIN_MULTI_RECV, size_t, 99), 0))
		EXPECT_EQUAL(GET_OPTION(node.ep, FI_OPT_MIN_MULTI_RECV, size_t), 99);
	node_close(&node);
}

/* The page wants every option set before fi_enable(), and stock does not. */
static void options_are_taken_after_enabling(void)
{
	node_open(&node);
	EXPECT_EQUAL(SET_OPTION(node.ep, OPTION_MAX_MSG_SIZE, size_t, 100), 0);
	EXPECT_EQUAL(SET_OPTION(node.ep, OPTION_SHARED_MEMORY_PERMITTED, bool, false), 0);
	EXPECT_EQUAL(SET_OPTION(node.ep, OPTION_EFA_USE_DEVICE_RDMA, bool, true), 0);
	node_close(&node);
}

static void the_attributes_are_within_their_ranges(void)
{
	const struct fi_info *info = INFOS_IF((void)hints);

	EXPECT(info->ep_attr->type == FI_EP_RDM && info->ep_attr->protocol == FI_PROTO_EFA);
	EXPECT(!info->ep_attr->msg_prefix_size && !info->ep_attr->auth_key_size);
	EXPECT(info->ep_attr->tx_ctx_cnt == 1 && info->ep_attr->rx_ctx_cnt == 1);
	EXPECT(!info->tx_attr->comp_order && !info->rx_attr->comp_order);
	EXPECT_EQUAL((info->tx_attr->mode | info->rx_attr->mode) & ~info->mode, 0);
	EXPECT(!INFOS_IF(hints->ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT));
	EXPECT(!INFOS_IF(hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT));
	EXPECT(!INFOS_IF(hints->ep_attr->type = FI_EP_MSG));
	EXPECT(!INFOS_IF(hints->tx_attr->op_flags = FI_COMMIT_COMPLETE));
	EXPECT(INFOS_IF(hints->ep_attr->protocol_version = 1));
}

static void a_context_has_a_subset_of_the_capabilities(void)
{
	const struct fi_info *info = INFOS_IF(hints->tx_attr->caps = FI_MSG);

	EXPECT_EQUAL(info->tx_attr->caps, FI_MSG | FI_SEND);
	EXPECT(info->caps & info->rx_attr->caps & FI_RMA);
	info = INFOS_IF(hints->caps = FI_MSG | FI_RECV);
	EXPECT_BUT_STOCK(info->tx_attr->caps & ~info->caps, 0, FI_SEND);
	/* Stock overlooks a capability that is of the other direction. */
	EXPECT(INFOS_IF(hints->tx_attr->caps = FI_MSG | FI_RMA_EVENT | FI_MULTI_RECV));
	EXPECT(INFOS_IF(hints->rx_attr->caps = FI_MSG | FI_NAMED_RX_CTX));
}

static void every_tag_format_is_served(void)
{
	for (const uint64_t *format = (uint64_t[]){ TAG_FORMAT_MPI, TAG_FORMAT_CCL, 0x30ff, 0 };
	     *format; format++) {
		const struct fi_info *info = INFOS_IF(hints->ep_attr->mem_tag_format = *format);

		EXPECT(info && info->ep_attr->mem_tag_format == 0xaaaaaaaaaaaaaaaa);
	}
}

static void ask_for_atomic_order(struct fi_info *hints)
{
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS | ATOMIC_ORDER;
}

/* Each swap must see what the one before it wrote, though the network reorders packets. */
static void the_order_that_is_granted_holds(void)
{
	enum {
		COUNT = 40
	};
	uint64_t values[COUNT], seen[COUNT];
	struct buffer buffer;
	struct remote remote;

	node.change_hints = ask_for_atomic_order;
	connect_nodes();
	EXPECT(node.info->ep_attr->max_order_raw_size >= sizeof(uint64_t));
	buffer = buffer_open(HOST, 8);
	remote = buffer_share(&buffer);
	complete_handshake();
	OK(efasim_fault("reorder:depth=8"));
	for (size_t i = 0; i < COUNT; i++) {
		values[i] = i + 1;
		POST(rank ? fi_recv(node.ep, &seen[i], 8, NULL, FI_ADDR_UNSPEC, context_for(i)) :
			    fi_send(node.ep, &values[i], 8, NULL, node.peer, context_for(i)));
		if (!rank)
			POST(fi_fetch_atomic(node.ep, &values[i], 1, NULL, &seen[i], NULL,
					     node.peer, remote.address, remote.key, FI_UINT64,
					     FI_ATOMIC_WRITE, context_for(COUNT + i)));
	}
	for (size_t i = 0; i < (rank ? COUNT : 2 * COUNT); i++)
		await(context_for(i));
	for (size_t i = 0; i < COUNT; i++)
		EXPECT_EQUAL(seen[i], i + (size_t)rank);
	barrier();
	efasim_fault_clear();
	buffer_close(&buffer);
	disconnect_nodes();
}

static const struct check checks[] = {
	CHECK(an_object_is_bound_once_for_each_use),
	CHECK(an_endpoint_needs_a_cq_for_each_direction_that_it_has),
	CHECK(the_av_may_be_bound_after_enabling, .fabrics = DIRECT),
	CHECK(the_length_of_a_name_is_known_before_enabling),
	CHECK(an_info_may_be_narrowed_but_not_widened),
	CHECK(closing_discards_operations_without_completions),
	CHECK(cancel_ends_one_operation_of_that_context, .fabrics = EFA),
	CHECK(operation_flags_are_read_and_replaced),
	CHECK(new_operation_flags_apply_to_the_next_call,
	      .not_on_stock = "it keeps the old flags, so no completion comes"),
	CHECK(a_limit_can_be_lowered_and_not_raised),
	CHECK(options_are_taken_or_refused_by_name),
	CHECK(options_are_taken_after_enabling),
	CHECK(the_attributes_are_within_their_ranges),
	CHECK(a_context_has_a_subset_of_the_capabilities),
	CHECK(every_tag_format_is_served, .fabrics = EFA),
	CHECK(the_order_that_is_granted_holds, .fabrics = EFA),
};

RUN_PAGE(ON_BOTH_FABRICS(promises, SMALL_NODE))
