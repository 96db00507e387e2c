// SPDX-License-Identifier: BSD-2-Clause
/*
 * One black-box suite, with ours or the stock provider at either end. Stock at both ends checks the
 * simulator, and stock at one end checks our wire format.
 */
#include "support/traffic.h"

static bool has_stock_rank(enum libfabric library)
{
	return (scenario->stock[0] && scenario->library[0] == library) ||
	       (scenario->stock[1] && scenario->library[1] == library);
}

static void pass_messages(const struct buffer *buffer)
{
	FOR_EACH_SIZE(size) {
		pass_message(buffer, size, false, FI_REMOTE_CQ_DATA, false);
		pass_message(buffer, size, true, 0, true);
		pass_message(buffer, size, size % 2, FI_DELIVERY_COMPLETE, false);
	}
}

static void pass_rma(const struct buffer *buffer)
{
	const struct remote remote = buffer_share(buffer);

	FOR_EACH_SIZE(size) {
		/* An RMA of no bytes is a feature of later releases of the stock provider. */
		if (!size && has_stock_rank(SYSTEM_LIBFABRIC))
			continue;
		pass_write(buffer, remote, size, FI_DELIVERY_COMPLETE);
		pass_write(buffer, remote, size, FI_REMOTE_CQ_DATA);
		pass_read(buffer, remote, size);
	}
	pass_atomics(buffer, remote, 1);
	/* Through shm, stock's own atomics fail beyond 2 KiB. */
	pass_atomics(buffer, remote, scenario->one_node && scenario->stock[0] ? 256 : 512);
}

/* Ours sees that a neighbour of its own kind lives, but must probe a stock one that stalls. */
static void assert_no_data_on_the_nic(void)
{
	const int64_t sends = efasim_counter("nic.sends");

	assert_in_range(sends, 0, scenario->stock[0] || scenario->stock[1] ? probes_posted() : 0);
	assert_int_equal(efasim_counter("nic.reads") + efasim_counter("nic.writes"), 0);
}

static void messages_rma_and_atomics(void)
{
	struct buffer buffer;

	if (scenario->one_node)
		count_probes();
	connect_nodes();
	buffer = buffer_open(HOST, LARGEST_BOUNDARY + GUARD);
	pass_messages(&buffer);
	pass_rma(&buffer);
	buffer_close(&buffer);
	pass_a_flood(UNREGISTERED, 36);
	if (scenario->one_node && fi_version() >= FI_VERSION(1, 22))
		assert_no_data_on_the_nic();
	disconnect_nodes();
}

static void a_stock_neighbour_that_stalls_gets_only_probes_through_the_nic(void)
{
	struct buffer buffer;

	count_probes();
	connect_nodes();
	complete_handshake();
	buffer = buffer_open(HOST, MIB);
	buffer_fill(&buffer, 0, MIB, (uint64_t)rank);
	while_waiting = NULL;
	barrier();
	if (!rank) {
		const int64_t sends = efasim_counter("nic.sends");

		POST(fi_send(node.ep, buffer.bytes, MIB, buffer.desc, node.peer, context_for(0)));
		for (; efasim_counter("nic.sends") == sends; usleep(1000))
			progress();
	}
	barrier();
	while_waiting = progress;
	if (rank)
		POST(fi_recv(node.ep, buffer.bytes, MIB, buffer.desc, FI_ADDR_UNSPEC,
			     context_for(0)));
	await(context_for(0));
	buffer_check(&buffer, 0, MIB, 0);
	barrier();
	assert_no_data_on_the_nic();
	buffer_close(&buffer);
	disconnect_nodes();
}

static void take_a_receive_for_cq_data(struct fi_info *hints)
{
	hints->mode |= FI_RX_CQ_DATA;
}

/*
 * The mode decides by itself. Rank 0 sets no option, and the one that rank 1 sets changes nothing.
 */
static void set_unsolicited_writes(struct fid_ep *endpoint)
{
	for (int permitted = 0; rank && permitted <= 1; permitted++)
		OK(fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, OPTION_EFA_USE_UNSOLICITED_WRITE_RECV,
			     &(bool){ permitted }, sizeof(bool)));
}

/* Passes two injects, and then sends of which all but the last have FI_MORE. */
static void pass_a_batch(const struct buffer *buffer)
{
	enum {
		COUNT = 10,
		SIZE = 32
	};
	void *desc = buffer->desc;

	for (size_t i = 0; i < COUNT; i++) {
		uint8_t *bytes = buffer->bytes + i * SIZE;

		fill_pattern(bytes, SIZE, i + 100 * (size_t)rank);
		if (rank)
			POST(fi_recv(node.ep, bytes, SIZE, desc, FI_ADDR_UNSPEC, context_for(i)));
		else if (i < 2)
			POST(fi_injectdata(node.ep, bytes, SIZE, i, node.peer));
		else
			POST(fi_sendmsg(node.ep,
					&(struct fi_msg){ &(struct iovec){ bytes, SIZE }, &desc, 1,
							  node.peer, context_for(i), i },
					FI_COMPLETION | FI_REMOTE_CQ_DATA |
						(i < COUNT - 1 ? FI_MORE : 0)));
	}
	for (size_t i = rank ? 0 : 2; i < COUNT; i++) {
		const struct completion outcome = await_completion(context_for(i));

		assert_int_equal(outcome.entry.err, 0);
		if (!rank)
			continue;
		assert_int_equal(outcome.source, node.peer);
		assert_pattern(buffer->bytes + i * SIZE, SIZE, outcome.entry.data);
	}
}

static void a_write_with_data_takes_a_receive_on_efa_direct_if_told_to(void)
{
	struct buffer buffer;
	struct remote remote;

	node = (struct node){ .fabric_name = "efa-direct",
			      .caps = FI_MSG | FI_RMA,
			      .change_hints = take_a_receive_for_cq_data,
			      .before_enabling = set_unsolicited_writes };
	connect_nodes();
	buffer = buffer_open(HOST, MIB);
	remote = buffer_share(&buffer);
	buffer_fill(&buffer, 0, MIB, (uint64_t)rank);
	barrier();
	if (!rank)
		POST(fi_writedata(node.ep, buffer.bytes, MIB, buffer.desc, 5, node.peer,
				  remote.address, remote.key, context_for(0)));
	progress_for(0.01);
	assert_int_equal(completions_pending(), 0);
	barrier();
	if (rank)
		POST(fi_recv(node.ep, buffer.bytes, 8, buffer.desc, FI_ADDR_UNSPEC,
			     context_for(0)));
	assert_true(await(context_for(0)).data == 5 || !rank);
	buffer_check(&buffer, 0, MIB, 0);
	buffer_close(&buffer);
	disconnect_nodes();
}

static void never_retry(struct fid_ep *endpoint)
{
	OK(fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, OPTION_EFA_RNR_RETRY, &(size_t){ 0 },
		     sizeof(size_t)));
}

static void each_status_of_the_nic_gives_the_error_that_stock_gives(void)
{
	static const int errors[] = {
		[1] = FI_ECANCELED,	 [2] = FI_EINVAL,	[3] = FI_EINVAL,
		[4] = FI_EINVAL,	 [5] = FI_EINVAL,	[6] = FI_EMSGSIZE,
		[7] = FI_EINVAL,	 [8] = FI_ECONNABORTED, [9] = FI_ENOTCONN,
		[10] = ERROR_NO_RECEIVE, [11] = FI_EMSGSIZE,	[12] = FI_EREMOTEIO,
		[13] = FI_ECONNABORTED,	 [14] = FI_ENOTCONN,	[15] = FI_EHOSTUNREACH,
		[16] = FI_EOTHER,	 [17] = FI_EOTHER,	[18] = FI_EINVAL,
	};
	struct buffer buffer;
	char fault[32];

	node = (struct node){ .fabric_name = "efa-direct",
			      .caps = FI_MSG | FI_RMA,
			      .before_enabling = never_retry };
	node_open(&node);
	node.peer = node_insert(&node, node.name);
	buffer = buffer_open(HOST, 4 * KIB);
	for (int status = 1; status < (int)COUNT_OF(errors); status++) {
		struct fi_cq_err_entry entry;

		snprintf(fault, sizeof(fault), "status:code=%d,count=1", status);
		OK(efasim_fault(fault));
		POST(fi_read(node.ep, buffer.bytes, KIB, buffer.desc, node.peer,
			     (uintptr_t)buffer.bytes, fi_mr_key(buffer.mr), context_for(0)));
		entry = await_completion(context_for(0)).entry;
		assert_int_equal(entry.prov_errno, status);
		assert_int_equal(entry.err, errors[status]);
	}
	buffer_close(&buffer);
	node_close(&node);
}

static void the_device_version_is_that_of_the_kernel_interface(void)
{
	node_open(&node);
	assert_string_equal(node.info->nic->device_attr->device_version, "6");
	node_close(&node);
}

static void efa_direct(void)
{
	static const size_t sends[] = { 0, 1, 32, 33, 4096, 8928 },
			    rmas[] = { 1, 8928, 8929, LARGEST_BOUNDARY };
	struct buffer buffer;
	struct remote remote;

	node = (struct node){ .fabric_name = "efa-direct", .caps = FI_MSG | FI_RMA | FI_SOURCE };
	connect_nodes();
	buffer = buffer_open(HOST, LARGEST_BOUNDARY + GUARD);
	remote = buffer_share(&buffer);
	for (size_t i = 0; i < COUNT_OF(sends); i++) {
		pass_message(&buffer, sends[i], false, 0, false);
		pass_message(&buffer, sends[i], false, FI_REMOTE_CQ_DATA, true);
	}
	pass_a_batch(&buffer);
	for (size_t i = 0; i < COUNT_OF(rmas); i++) {
		pass_write(&buffer, remote, rmas[i], 0);
		pass_write(&buffer, remote, rmas[i], FI_REMOTE_CQ_DATA);
		pass_read(&buffer, remote, rmas[i]);
	}
	buffer_close(&buffer);
	disconnect_nodes();
}

static void datagrams(void)
{
	enum {
		PREFIX = 40
	};
	static const size_t sizes[] = { 1, 32, 33, 4096, 8928 };
	struct buffer buffer;

	node = (struct node){ .datagram = true, .caps = FI_MSG };
	connect_nodes();
	assert_int_equal(node.info->ep_attr->msg_prefix_size, PREFIX);
	buffer = buffer_open(HOST, 16 * KIB);
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		buffer_fill(&buffer, PREFIX, sizes[i], i + (size_t)rank);
		if (rank)
			POST(fi_recv(node.ep, buffer.bytes, PREFIX + sizes[i], buffer.desc,
				     FI_ADDR_UNSPEC, context_for(0)));
		barrier();
		if (!rank)
			POST(fi_send(node.ep, buffer.bytes, PREFIX + sizes[i], buffer.desc,
				     node.peer, context_for(0)));
		assert_true(await(context_for(0)).len == PREFIX + sizes[i] || !rank);
		buffer_check(&buffer, PREFIX, sizes[i], i);
	}
	buffer_close(&buffer);
	disconnect_nodes();
}

static void ask_for_no_order(struct fi_info *hints)
{
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = 0;
	hints->domain_attr->mr_mode |= FI_MR_LOCAL;
}

static void promise_small_messages(struct fid_ep *endpoint)
{
	OK(fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, OPTION_MAX_MSG_SIZE, &(size_t){ 4096 },
		     sizeof(size_t)));
}

/* With these hints, stock 1.22 uses zero-copy receive on a second QP. */
static void a_peer_with_zero_copy_receive_gets_no_header(void)
{
	struct buffer buffer;

	node = (struct node){ .caps = FI_MSG | FI_REMOTE_COMM,
			      .change_hints = ask_for_no_order,
			      .before_enabling = promise_small_messages };
	connect_nodes();
	buffer = buffer_open(HOST, 8 * KIB);
	for (size_t size = 1; size <= 4096; size *= 8) {
		pass_message(&buffer, size, false, 0, false);
		pass_message(&buffer, size, false, FI_REMOTE_CQ_DATA, false);
	}
	buffer_close(&buffer);
	disconnect_nodes();
}

#define STOCK_AT(end, release) .stock[end] = true, BOTH(release)
#define STOCK_AT_BOTH(release) .stock = { true, true }, BOTH(release)
#define BOTH_WAYS(function, release, ...)                      \
	SCENARIO(function, STOCK_AT(0, release), __VA_ARGS__), \
		SCENARIO(function, STOCK_AT(1, release), __VA_ARGS__)
#define ALL_PAIRS(...)                                                            \
	SCENARIO(messages_rma_and_atomics, __VA_ARGS__),                          \
		BOTH_WAYS(messages_rma_and_atomics, LIBFABRIC_1_22, __VA_ARGS__), \
		BOTH_WAYS(messages_rma_and_atomics, LIBFABRIC_2_6, __VA_ARGS__)
#define ON_ONE_NODE(release)                                                 \
	SCENARIO(messages_rma_and_atomics, BOTH(release), .one_node = true), \
		BOTH_WAYS(messages_rma_and_atomics, release, .one_node = true)
#define BRIEFLY_ON_ONE_NODE(release)                                         \
	SCENARIO(messages_rma_and_atomics, BOTH(release), .one_node = true), \
		SCENARIO(messages_rma_and_atomics, STOCK_AT(0, release), .one_node = true)
#define ROUGH "reorder:depth=8;rnr:p=0.3"

static void stock_drives_the_rings(void)
{
	(scenario->direct ? efa_direct : messages_rma_and_atomics)();
	assert_int_equal(efasim_counter("verbs.posts"), 0);
	assert_true(rank || efasim_counter("nic.sends"));
}

#define ON_RINGS "FI_EFA_USE_DATA_PATH_DIRECT=1"

static const struct scenario scenarios[] = {
	SCENARIO(stock_drives_the_rings, STOCK_AT_BOTH(LIBFABRIC_2_6), .environment = ON_RINGS,
		 .verbs = NEWEST_VERBS),
	SCENARIO(stock_drives_the_rings, STOCK_AT_BOTH(LIBFABRIC_2_6), .environment = ON_RINGS),
	SCENARIO(stock_drives_the_rings, STOCK_AT_BOTH(LIBFABRIC_2_6), .environment = ON_RINGS,
		 .direct = true),
	SCENARIO(datagrams, STOCK_AT_BOTH(LIBFABRIC_2_6)),
	ALL_PAIRS(.profile = "c5n"),
	ALL_PAIRS(.profile = "p4d"),
	ALL_PAIRS(.profile = "p5"),
	ALL_PAIRS(.profile = "c5n", .fault = ROUGH),
	ALL_PAIRS(.profile = "p4d", .fault = ROUGH),
	ALL_PAIRS(.profile = "p5", .fault = ROUGH),
	BOTH_WAYS(messages_rma_and_atomics, SYSTEM_LIBFABRIC, .profile = "p5"),
	BOTH_WAYS(messages_rma_and_atomics, SYSTEM_LIBFABRIC, .profile = "p4d",
		  .environment = "FI_EFA_USE_DEVICE_RDMA=1"),
	ON_ONE_NODE(SYSTEM_LIBFABRIC),
	ON_ONE_NODE(LIBFABRIC_1_22),
	ON_ONE_NODE(LIBFABRIC_2_6),
	BRIEFLY_ON_ONE_NODE(LIBFABRIC_2_0),
	BRIEFLY_ON_ONE_NODE(LIBFABRIC_2_1),
	BRIEFLY_ON_ONE_NODE(LIBFABRIC_2_2),
	BRIEFLY_ON_ONE_NODE(LIBFABRIC_2_3),
	BRIEFLY_ON_ONE_NODE(LIBFABRIC_2_4),
	BRIEFLY_ON_ONE_NODE(LIBFABRIC_2_5),
	SCENARIO(a_stock_neighbour_that_stalls_gets_only_probes_through_the_nic,
		 STOCK_AT(1, LIBFABRIC_2_6), .one_node = true),

	SCENARIO(efa_direct),
	BOTH_WAYS(efa_direct, LIBFABRIC_2_6),
	SCENARIO(a_write_with_data_takes_a_receive_on_efa_direct_if_told_to),
	BOTH_WAYS(a_write_with_data_takes_a_receive_on_efa_direct_if_told_to, LIBFABRIC_2_6),
	ALONE(each_status_of_the_nic_gives_the_error_that_stock_gives),
	ALONE(each_status_of_the_nic_gives_the_error_that_stock_gives,
	      STOCK_AT_BOTH(LIBFABRIC_2_6)),
	ALONE(the_device_version_is_that_of_the_kernel_interface),
	ALONE(the_device_version_is_that_of_the_kernel_interface, STOCK_AT_BOTH(LIBFABRIC_2_6)),
	SCENARIO(datagrams),
	BOTH_WAYS(datagrams, LIBFABRIC_2_6),
	SCENARIO(a_peer_with_zero_copy_receive_gets_no_header, STOCK_AT(0, LIBFABRIC_1_22)),
	SCENARIO(a_peer_with_zero_copy_receive_gets_no_header, STOCK_AT(1, LIBFABRIC_1_22),
		 .environment = "FI_LOG_LEVEL=debug FI_LOG_PROV=efa",
		 .says = "4096 bytes of host memory go by a bare send"),
};

RUN_SCENARIOS(scenarios)
