// SPDX-License-Identifier: BSD-2-Clause
/* The provider's counts, as a program and `efasim inspect` read them. */
#include "provider/inspect/subject.h"

#include "include/inspect_layout.h"

static void a_bouncing_gpu_buffer_is_named(void)
{
	const bool bounces = scenario->fault;
	struct buffer buffer;

	open_with_hmem();
	learn_pids();
	buffer = buffer_open(GPU, MIB + GUARD);
	pass_message(&buffer, MIB, true, 0, false);
	assert_int_equal(provider_count("gpu.bounced_bytes"), bounces ? MIB : 0);
	barrier();
	if (!rank) {
		assert_runs(INSPECT " %d", pids[1]);
		assert_says(bounces ? " and GPU 0 is unsupported: the NIC refused both" :
				      " and GPU 0 is supported: ");
		assert_int_equal(!!strstr(command_output, "has bounced"), bounces);
	}
	if (!rank && bounces) {
		assert_runs("efasim status");
		assert_says_that(
			"process %d has bounced 1.0 MiB of GPU memory through the host, as the NIC refused both",
			pids[1]);
	}
	barrier();
	buffer_close(&buffer);
}

static void assert_traffic(const char *protocol, int64_t operations, int64_t bytes)
{
	char name[64];

	snprintf(name, sizeof(name), "%s.%s", protocol, rank ? "received" : "sent");
	assert_int_equal(provider_count(name), operations);
	snprintf(name, sizeof(name), "%s.%s_bytes", protocol, rank ? "received" : "sent");
	assert_int_equal(provider_count(name), bytes);
}

static void each_protocol_is_counted(void)
{
	struct buffer buffer, registered;
	struct remote remote;
	size_t names = 0;

	connect_nodes();
	learn_pids();
	buffer = buffer_open(UNREGISTERED, 2 * MIB + GUARD);
	registered = buffer_open(HOST, 4 * KIB + GUARD);
	remote = buffer_share(&registered);
	pass_message(&buffer, 8, true, 0, true);
	pass_message(&buffer, 8, true, 0, false);
	pass_message(&buffer, 1000, false, 0, false);
	pass_message(&buffer, 100, true, FI_DELIVERY_COMPLETE, false);
	assert_traffic("eager", 4, 1116);
	pass_message(&buffer, 20000, true, 0, true);
	assert_traffic("medium", 1, 20000);
	pass_message(&buffer, LONG_CTS_SIZE, true, 0, false);
	assert_traffic("long_cts", 1, LONG_CTS_SIZE);
	pass_message(&buffer, 2 * MIB, true, 0, false);
	assert_traffic("long_read", 1, 2 * MIB);
	assert_true(provider_count("mr_cache.misses") > 0);
	pass_message(&buffer, 2 * MIB, true, 0, false);
	assert_true(provider_count("mr_cache.hits") > 0 || !kernel_allows_userfaultfd());
	pass_write(&registered, remote, 4 * KIB, 0);
	assert_traffic("rdma", !rank, rank ? 0 : 4 * KIB);
	assert_int_equal(provider_count("deepest.unexpected"), rank);
	assert_int_equal(provider_count("deepest.receives"), rank);
	assert_int_equal(provider_count("deepest.transfers"), 1);
	assert_int_equal(provider_count("errors"), 0);
	assert_int_equal(provider_count("no such count"), -FI_ENOENT);
	assert_runs(
		"efasim inspect --watch --count 2 --interval 0.01 %d | grep -c ' long_cts.*262144'",
		pids[rank]);
	assert_says("2\n");
	assert_runs("efasim inspect --watch --count 1 --interval 0.01 --json %d", pids[rank]);
	for (const char *name; (name = efakit_ops()->count_name(names)); names++)
		assert_says_that("\"%s\": %lld", name, (long long)provider_count(name));
	assert_int_equal(names, INSPECT_COUNTS);
	barrier();
	buffer_close(&buffer);
	buffer_close(&registered);
	disconnect_nodes();
	assert_null(file_path());
}

/* The status is taken before the device has had an idle moment in which to catch up. */
static void check_queues_after_traffic(const struct buffer *buffer)
{
	for (int i = 0; i < 1000; i++) {
		POST(fi_recv(node.ep, buffer->bytes, KIB, buffer->desc, FI_ADDR_UNSPEC,
			     context_for(2)));
		POST(fi_send(node.ep, buffer->bytes + 4 * KIB, 8, buffer->desc, node.peer,
			     context_for(9)));
		await(context_for(9));
		await(context_for(2));
	}
	assert_runs("efasim status");
	assert_non_null(strstr(command_output, "unpolled: "));
	assert_in_range(strtol(strstr(command_output, "unpolled: ") + 10, NULL, 10), 0, 64);
}

static void efa_direct_is_counted(void)
{
	struct buffer buffer;

	node = (struct node){ .fabric_name = "efa-direct", .caps = FI_MSG };
	open_alone();
	buffer = buffer_open(HOST, 8 * KIB);
	for (size_t i = 0; i < 3; i++)
		POST(fi_recv(node.ep, buffer.bytes + i * KIB, KIB, buffer.desc, FI_ADDR_UNSPEC,
			     context_for(i)));
	for (size_t i = 0; i < 2; i++) {
		POST(fi_send(node.ep, buffer.bytes + 4 * KIB, i ? 8 : 500, buffer.desc, node.peer,
			     context_for(9)));
		await(context_for(9));
		await(context_for(i));
	}
	assert_runs(INSPECT " %d", pids[0]);
	assert_says("(efa-direct) on ");
	assert_says("    receives    1\n");
	assert_says(
		" bare.sent=2 bare.sent_bytes=508 bare.received=2 bare.received_bytes=508 deepest.receives=3 deepest.transfers=1\n");
	check_queues_after_traffic(&buffer);
}

static const struct scenario scenarios[] = {
	SCENARIO(a_bouncing_gpu_buffer_is_named, .fault = "no-p2p"),
	SCENARIO(a_bouncing_gpu_buffer_is_named),
	SCENARIO(each_protocol_is_counted, .environment = "FI_EFA_PRINT_COUNTS=1",
		 .says = ": eager.sent=4 eager.sent_bytes=1116 medium.sent=1 "),
	ALONE(efa_direct_is_counted, .direct = true),
};

RUN_SCENARIOS(scenarios)
