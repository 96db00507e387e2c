// SPDX-License-Identifier: BSD-2-Clause
/*
 * Memory and work grow no faster than the traffic. These tests count bytes, mappings and calls; the
 * benchmark counts instructions.
 */
#include "provider/sweep/alloc_faults.h"
#include "support/traffic.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define SIZE 1100
#define FLOOD_TAG 1
#define QP_HIGH_BYTE 17 /* of a raw address */
#define LIMITED "FI_EFA_UNEXPECTED_LIMIT=1048576 FI_EFA_RX_SIZE=512 FI_EFA_TX_SIZE=256"
#define LIMIT_MESSAGE "raise FI_EFA_UNEXPECTED_LIMIT"
#define WITH_SHM(function, release, ...) \
	SCENARIO(function, .one_node = true, BOTH(release), __VA_ARGS__)

/* A sanitizer's own memory would be counted with the provider's. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define assert_bytes_at_most(bytes, most) ((void)(bytes))
#else
#define assert_bytes_at_most(bytes, most) assert_in_range((bytes) > 0 ? (bytes) : 0, 0, most)
#endif

static long status_bytes(const char *field)
{
	FILE *file = fopen("/proc/self/status", "r");
	char line[256];
	long kib = -1;

	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, field, strlen(field)))
			kib = strtol(line + strlen(field), NULL, 10);
	fclose(file);
	assert_true(kib >= 0);
	return kib * 1024;
}

/* Counts the mappings that start in a range, and whose lines have @text. */
static long count_mappings(const void *start, size_t length, const char *text)
{
	FILE *file = fopen("/proc/self/maps", "r");
	char line[1024];
	long count = 0;

	while (fgets(line, sizeof(line), file))
		count += strtoul(line, NULL, 16) - (uintptr_t)start < length && strstr(line, text);
	fclose(file);
	return count;
}

static void begin(void)
{
	connect_nodes();
	complete_handshake();
}

static ssize_t inject_numbered(uint64_t number, size_t size, uint64_t tag)
{
	static uint64_t words[4096 / sizeof(uint64_t)];

	words[0] = number;
	return fi_tinject(node.ep, words, size, node.peer, tag);
}

static void receive_numbered(uint64_t number, uint64_t tag, uint64_t ignore)
{
	static uint64_t words[8192 / sizeof(uint64_t)];

	POST(fi_trecv(node.ep, words, sizeof(words), NULL, FI_ADDR_UNSPEC, tag, ignore,
		      context_for(0)));
	await(context_for(0));
	assert_int_equal(words[0], number);
}

/* Returns at rank 1 once all that rank 0 has sent is there. */
static void pass_marker(void)
{
	if (rank)
		receive_numbered(0, UINT64_MAX, 0);
	else
		POST(inject_numbered(0, 8, UINT64_MAX));
	barrier();
}

static void receives_with_any_number_of_masks_find_their_messages(void)
{
	enum {
		COUNT = 600,
		MASKS = 50
	};
	static uint64_t words[COUNT];

	begin();
	for (uint64_t i = 0; !rank && i < COUNT; i++)
		POST(inject_numbered(i, 8, i << 32 | i % MASKS));
	pass_marker();
	for (uint64_t i = COUNT; rank && i--;)
		receive_numbered(i, i << 32, i % MASKS);
	for (uint64_t i = 0; rank && i < COUNT; i++)
		POST(fi_trecv(node.ep, &words[i], 8, NULL, node.peer, i << 32, i % MASKS,
			      context_for(i)));
	barrier();
	for (uint64_t i = COUNT; i--;) {
		if (rank)
			assert_int_equal(*(uint64_t *)await(context_for(i)).buf, i);
		else
			POST(inject_numbered(i, 8, i << 32 | i % MASKS));
	}
	disconnect_nodes();
}

static void a_burst_holds_about_its_own_size_and_gives_that_back(void)
{
	enum {
		COUNT = 12000
	};
	long before;

	begin();
	before = status_bytes("RssAnon:");
	barrier();
	for (uint64_t i = 0; !rank && i < COUNT; i++)
		POST(inject_numbered(i, SIZE, FLOOD_TAG));
	pass_marker();
	if (rank) {
		assert_bytes_at_most(status_bytes("RssAnon:") - before, COUNT * (SIZE + 500));
		for (uint64_t i = 0; i < COUNT; i++)
			receive_numbered(i, FLOOD_TAG, 0);
		assert_bytes_at_most(status_bytes("RssAnon:") - before, 5 * MIB);
	}
	disconnect_nodes();
}

/*
 * Rank 0 offers 12,800 messages, and rank 1 polls after each 128. Returns how many were accepted.
 */
static uint64_t flood(void)
{
	uint64_t sent = 0;

	for (int round = 0; round < 100; round++) {
		for (int i = 0; !rank && i < 128 && !inject_numbered(sent, SIZE, FLOOD_TAG); i++)
			sent++;
		barrier();
		for (int i = 0; i < 8; i++)
			progress();
	}
	exchange_with_peer(rank ? &sent : &(uint64_t){ sent }, sizeof(sent));
	return sent;
}

/* The flood arrives whole and in order, and its sender can then go on. */
static void drain_flood(uint64_t sent)
{
	for (uint64_t i = 0; rank && i < sent; i++)
		receive_numbered(i, FLOOD_TAG, 0);
	pass_marker();
}

/* Another endpoint of rank 0 sends an unexpected message and an expected one. */
static void pass_from_another_peer(void)
{
	const bool is_sender = !rank;
	struct node other = { 0 };
	const uint64_t number = 7;
	uint8_t name[sizeof(node.name)];

	if (is_sender)
		node_open(&other);
	exchange_with_peer(memcpy(name, is_sender ? other.name : node.name, sizeof(name)),
			   sizeof(name));
	other.peer = node_insert(is_sender ? &other : &node, name);
	barrier();
	for (uint64_t tag = 2; tag <= 3; tag++) {
		if (!is_sender)
			receive_numbered(number, 5 - tag, 0);
		else
			POST(fi_tinject(other.ep, &number, sizeof(number), other.peer, tag));
	}
	barrier();
	if (is_sender)
		node_close(&other);
}

static void at_the_limit_only_the_flooding_peer_waits(void)
{
	uint64_t sent;

	begin();
	sent = flood();
	assert_in_range(sent, MIB / 2 / SIZE, 2 * MIB / SIZE);
	assert_int_equal(efasim_counter("nic.rnr"), 0);
	pass_from_another_peer();
	drain_flood(sent);
	disconnect_nodes();
}

/* Besides twice the limit, the flood fills the queues of both ends. */
static void a_sender_that_knows_no_pause_waits_at_twice_the_limit(void)
{
	uint64_t sent;

	begin();
	sent = flood();
	assert_in_range(sent, MIB / SIZE, 2 * MIB / SIZE + 2048);
	drain_flood(sent);
	disconnect_nodes();
}

/* The flood fills every receive buffer before the earlier message's data is asked for. */
static void a_flood_does_not_keep_out_the_data_of_an_earlier_message(void)
{
	static uint8_t bytes[200000];
	uint64_t sent;

	begin();
	if (!rank)
		POST(fi_tsend(node.ep, memset(bytes, 7, sizeof(bytes)), sizeof(bytes), NULL,
			      node.peer, FLOOD_TAG, context_for(1)));
	sent = flood();
	if (rank)
		POST(fi_trecv(node.ep, bytes, sizeof(bytes), NULL, FI_ADDR_UNSPEC, FLOOD_TAG, 0,
			      context_for(1)));
	await(context_for(1));
	assert_int_equal(bytes[sizeof(bytes) - 1], 7);
	drain_flood(sent);
	disconnect_nodes();
}

static void a_sender_that_is_paused_learns_that_its_receiver_has_closed(void)
{
	begin();
	assert_in_range(flood(), 1, 2 * MIB / SIZE);
	if (rank)
		node_close(&node);
	barrier();
	if (rank)
		return;
	POST(fi_tsend(node.ep, NULL, 0, NULL, node.peer, FLOOD_TAG, context_for(0)));
	assert_int_equal(await_completion(context_for(0)).entry.err, FI_ENOTCONN);
	node_close(&node);
}

/* The receiver first wants the message that follows 290 MiB of others, as stock would allow. */
static void the_default_limit_gives_way_to_a_program_that_is_stuck(void)
{
	enum {
		COUNT = 37000
	};
	static uint8_t bytes[8192];

	begin();
	for (size_t i = 0; !rank && i < COUNT + 256; i++) {
		if (i < COUNT)
			POST(fi_tsend(node.ep, bytes, sizeof(bytes), NULL, node.peer, FLOOD_TAG,
				      context_for(i)));
		if (i >= 256)
			await(context_for(i - 256));
	}
	pass_marker();
	disconnect_nodes();
}

static void without_memory_a_poll_retries_only_a_few_packets(void)
{
	enum {
		COUNT = 2000,
		POLLS = 50
	};
	static uint64_t numbers[COUNT];
	long before;

	alloc_faults_install();
	begin();
	alloc_faults_arm(0, rank ? LONG_MAX : 0);
	barrier();
	for (uint64_t i = 0; !rank && i < COUNT; i++) {
		numbers[i] = i;
		POST(fi_tsend(node.ep, &numbers[i], 8, NULL, node.peer, FLOOD_TAG, context_for(i)));
	}
	for (uint64_t i = 0; !rank && i < COUNT; i++)
		await(context_for(i));
	barrier();
	for (int i = 0; i < COUNT; i++)
		progress();
	before = alloc_faults_count();
	for (int i = 0; i < POLLS; i++)
		progress();
	assert_in_range(alloc_faults_count() - before, rank ? POLLS : 0, 10 * POLLS);
	before = alloc_faults_count();
	drain_flood(COUNT);
	assert_in_range(alloc_faults_count() - before, 0, 40 * COUNT);
	alloc_faults_arm(0, 0);
	disconnect_nodes();
}

static void a_receiver_that_runs_out_of_memory_loses_nothing(void)
{
	enum {
		FIRST = 2000
	};
	uint64_t sent;

	alloc_faults_install();
	begin();
	for (uint64_t i = 0; !rank && i < FIRST; i++)
		POST(inject_numbered(i, SIZE, 4));
	pass_marker();
	alloc_faults_arm(0, rank ? LONG_MAX : 0);
	sent = flood();
	assert_in_range(sent, 1, 2000);
	for (uint64_t i = 0; rank && i < FIRST; i++)
		receive_numbered(i, 4, 0);
	drain_flood(sent);
	alloc_faults_arm(0, 0);
	disconnect_nodes();
}

/* Rank 1 is a new endpoint in each round, and every other one is removed. The last one stays. */
static void churn_neighbours(void)
{
	enum {
		ROUNDS = 12,
		LARGE = 9 * MIB
	};
	uint8_t name[sizeof(node.name)];
	struct buffer buffer = buffer_open(UNREGISTERED, LARGE + GUARD);
	long before = 0;

	for (int round = 0; round < ROUNDS; round++) {
		if (rank && round)
			node_close(&node);
		if (rank || !round)
			node_open(&node);
		if (!rank && round % 2)
			OK(fi_av_remove(node.av, &node.peer, 1, 0));
		exchange_with_peer(memcpy(name, node.name, sizeof(name)), sizeof(name));
		node.peer = node_insert(&node, name);
		barrier();
		complete_handshake();
		pass_message(&buffer, round == ROUNDS - 1 ? LARGE : 50000, true, 0, false);
		if (!round)
			before = count_mappings(NULL, SIZE_MAX, "/dev/shm/fe80");
	}
	assert_true(before >= 2);
	while (count_mappings(NULL, SIZE_MAX, "/dev/shm/fe80") > before)
		progress();
	pass_message(&buffer, LARGE, true, 0, false);
	assert_int_equal(efasim_counter("nic.sends"), 0);
	buffer_close(&buffer);
	disconnect_nodes();
}

static void neighbours_that_have_gone_are_unmapped(void)
{
	churn_neighbours();
}

static void forbid_copies_between_processes(void)
{
	forbid_system_call(SYS_process_vm_readv);
	forbid_system_call(SYS_process_vm_writev);
}

static void shm_still_copies_in_parts_after_it_has_unmapped_a_neighbour(void)
{
	forbid_copies_between_processes();
	churn_neighbours();
}

/* No later client has the QP number of one of these, and none of them is in the address vector. */
static void clients_that_have_gone_are_forgotten_as_other_peers_come(void)
{
	enum {
		COUNT = 200
	};
	static struct fid_ep *clients[COUNT];
	struct node server = { .nic = 1 };
	uint8_t name[sizeof(node.name)];
	long before;

	node_open(&node);
	node_open(&server);
	node.peer = node_insert(&node, server.name);
	for (size_t i = 0; i < COUNT; i++) {
		clients[i] = open_sibling_endpoint(&node, node.cq, name);
		POST(fi_trecv(server.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, 0, context_for(0)));
		POST(fi_tinject(clients[i], NULL, 0, node.peer, 0));
		await(context_for(0));
	}
	for (size_t i = 0; i < COUNT; i++)
		OK(fi_close(&clients[i]->fid));
	before = (long)mallinfo2().uordblks;
	for (size_t i = 0; i < COUNT / 4; i++) {
		name[QP_HIGH_BYTE] = (uint8_t)(1 + i);
		POST(fi_trecv(server.ep, NULL, 0, NULL, node_insert(&server, name), 0, 0,
			      context_for(0)));
		OK(fi_cancel(&server.ep->fid, context_for(0)));
		assert_int_equal(await_completion(context_for(0)).entry.err, FI_ECANCELED);
		for (int poll = 0; poll < 8; poll++)
			progress();
	}
	assert_bytes_at_most((long)mallinfo2().uordblks - before, 16 * KIB);
	node_close(&server);
	node_close(&node);
}

static long channel_reads;

/* The provider's calls come here first, since the program precedes libibverbs in the search. */
int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **context)
{
	channel_reads++;
	return ((__typeof__(&ibv_get_cq_event))dlsym(RTLD_NEXT, __func__))(channel, cq, context);
}

/* Rank 0 sleeps on a CQ with many endpoints, and rank 1 wakes each of them in turn. */
static void a_sleep_makes_no_system_call_for_an_idle_endpoint(void)
{
	enum {
		COUNT = 24,
		SLEEPS = 20
	};
	struct fid_ep *endpoints[COUNT];
	uint8_t names[COUNT][sizeof(node.name)] = { 0 };
	struct fi_cq_tagged_entry entry;

	node.wait = FI_WAIT_FD;
	connect_nodes();
	for (size_t i = 0; !rank && i < COUNT; i++) {
		endpoints[i] = open_sibling_endpoint(&node, node.cq, names[i]);
		POST(fi_recv(endpoints[i], NULL, 0, NULL, FI_ADDR_UNSPEC, context_for(i)));
	}
	exchange_with_peer(names, sizeof(names));
	for (int i = 0; i < 200; i++)
		progress();
	channel_reads = 0;
	for (int i = 0; !rank && i < SLEEPS; i++)
		fi_trywait(node.fabric, &(struct fid *){ &node.cq->fid }, 1);
	assert_in_range(channel_reads, 0, 2 * COUNT);
	while_waiting = NULL;
	for (size_t i = 0; i < COUNT; i++) {
		barrier();
		if (rank) {
			progress_for(0.002);
			POST(fi_send(node.ep, NULL, 0, NULL, node_insert(&node, names[i]),
				     context_for(0)));
			await(context_for(0));
		} else {
			assert_int_equal(fi_cq_sread(node.cq, &entry, 1, NULL, -1), 1);
			assert_ptr_equal(entry.op_context, context_for(i));
		}
	}
	while_waiting = progress;
	for (size_t i = 0; !rank && i < COUNT; i++)
		OK(fi_close(&endpoints[i]->fid));
	disconnect_nodes();
}

enum lateness {
	EXPECTED,
	UNEXPECTED,
	DISCARDED
};

static void pass_too_long(const struct buffer *buffer, enum lateness lateness)
{
	const struct fi_msg_tagged peek = { .addr = FI_ADDR_UNSPEC, .context = context_for(0) };
	struct completion outcome = { .entry.err = FI_ENOMSG };

	if (!rank) {
		barrier();
		POST(fi_tsend(node.ep, buffer->bytes, buffer->size, NULL, node.peer, 0,
			      context_for(0)));
		await(context_for(0));
		return;
	}
	if (lateness != EXPECTED)
		barrier();
	while (lateness != EXPECTED && outcome.entry.err == FI_ENOMSG) {
		POST(fi_trecvmsg(node.ep, &peek,
				 FI_PEEK | FI_COMPLETION |
					 (lateness == DISCARDED ? FI_DISCARD : 0)));
		outcome = await_completion(context_for(0));
	}
	if (lateness == DISCARDED)
		return;
	memset(buffer->bytes, 0, 128);
	POST(fi_trecv(node.ep, buffer->bytes, 64, NULL, FI_ADDR_UNSPEC, 0, 0, context_for(0)));
	if (lateness == EXPECTED)
		barrier();
	outcome = await_completion(context_for(0));
	assert_int_equal(outcome.entry.err, FI_ETRUNC);
	assert_int_equal(outcome.entry.olen, buffer->size - 64);
	assert_pattern(buffer->bytes, 64, 1);
	assert_int_equal(buffer->bytes[64], 0);
}

static void truncate_large_messages(enum lateness last)
{
	struct buffer buffer = buffer_open(UNREGISTERED, 96 * MIB);
	long before;

	begin();
	fill_pattern(buffer.bytes, 128, 1);
	before = status_bytes("VmHWM:");
	for (enum lateness lateness = EXPECTED; lateness <= last; lateness++)
		pass_too_long(&buffer, lateness);
	barrier();
	assert_bytes_at_most(status_bytes("VmHWM:") - before, 40 * MIB);
	buffer_close(&buffer);
	disconnect_nodes();
}

static void a_short_receive_takes_no_memory_for_the_excess(void)
{
	truncate_large_messages(DISCARDED);
}

/* shm itself gathers the parts of a message that is unexpected. */
static void nor_does_it_where_shm_copies_in_parts(void)
{
	forbid_copies_between_processes();
	truncate_large_messages(EXPECTED);
}

#define SLICE (64 * KIB)
#define STRIDE (SLICE + 128 * KIB)

/* Rank 0 writes from @count slices of @arena. Returns how many registrations that took. */
static int64_t write_slices(const uint8_t *arena, size_t count, struct remote remote)
{
	const int64_t before = efasim_counter("mr.host_registered");

	for (size_t i = 0; !rank && i < count; i++) {
		POST(fi_write(node.ep, arena + i * STRIDE, SLICE, NULL, node.peer, remote.address,
			      remote.key, context_for(0)));
		await(context_for(0));
	}
	return efasim_counter("mr.host_registered") - before;
}

static void the_cache_splits_a_mapping_only_for_the_buffers_that_it_keeps(void)
{
	enum {
		KEPT = 40,
		COUNT = 120
	};
	struct buffer arena = buffer_open(UNREGISTERED, COUNT * STRIDE), target;
	struct remote remote;

	begin();
	target = buffer_open(HOST, SLICE);
	remote = buffer_share(&target);
	write_slices(arena.bytes, KEPT, remote);
	assert_int_equal(write_slices(arena.bytes, KEPT, remote), 0);
	/* One buffer more than the cache holds is no reason to lose the rest. */
	write_slices(arena.bytes, KEPT + 1, remote);
	assert_in_range(write_slices(arena.bytes, KEPT + 1, remote), 0, KEPT / 4);
	write_slices(arena.bytes, COUNT, remote);
	assert_in_range(count_mappings(arena.bytes, arena.size, ""), 0, 2 * KEPT + 1);
	barrier();
	buffer_close(&target);
	disconnect_nodes();
	assert_in_range(count_mappings(arena.bytes, arena.size, ""), 0, 1);
}

static const struct scenario scenarios[] = {
	SCENARIO(receives_with_any_number_of_masks_find_their_messages),
	SCENARIO(a_burst_holds_about_its_own_size_and_gives_that_back),
	WITH_SHM(a_burst_holds_about_its_own_size_and_gives_that_back, LIBFABRIC_2_6),
	SCENARIO(at_the_limit_only_the_flooding_peer_waits, .environment = LIMITED,
		 .says = LIMIT_MESSAGE),
	WITH_SHM(at_the_limit_only_the_flooding_peer_waits, LIBFABRIC_2_6, .environment = LIMITED),
	SCENARIO(a_sender_that_knows_no_pause_waits_at_twice_the_limit, .stock[0] = true,
		 BOTH(LIBFABRIC_2_6), .environment = LIMITED),
	WITH_SHM(a_sender_that_knows_no_pause_waits_at_twice_the_limit, LIBFABRIC_2_6,
		 .stock[0] = true, .environment = LIMITED),
	SCENARIO(a_flood_does_not_keep_out_the_data_of_an_earlier_message, .stock[0] = true,
		 BOTH(LIBFABRIC_2_6), .environment = LIMITED),
	SCENARIO(a_sender_that_is_paused_learns_that_its_receiver_has_closed, BOTH(LIBFABRIC_2_6),
		 .environment = LIMITED),
	SCENARIO(the_default_limit_gives_way_to_a_program_that_is_stuck, BOTH(LIBFABRIC_2_6),
		 .says = LIMIT_MESSAGE),
	SCENARIO(without_memory_a_poll_retries_only_a_few_packets),
	SCENARIO(a_receiver_that_runs_out_of_memory_loses_nothing, BOTH(LIBFABRIC_2_6),
		 .says = "there is no more memory"),
	WITH_SHM(a_receiver_that_runs_out_of_memory_loses_nothing, LIBFABRIC_2_6),
	ALONE(clients_that_have_gone_are_forgotten_as_other_peers_come, BOTH(LIBFABRIC_2_6),
	      .environment = "FI_EFA_RX_SIZE=16 FI_EFA_ENABLE_SHM_TRANSFER=0"),
	SCENARIO(a_sleep_makes_no_system_call_for_an_idle_endpoint, BOTH(LIBFABRIC_2_6),
		 .environment = "FI_EFA_RX_SIZE=64 FI_EFA_ENABLE_SHM_TRANSFER=0 "
				"FI_EFA_USE_DATA_PATH_DIRECT=1"),
	WITH_SHM(neighbours_that_have_gone_are_unmapped, LIBFABRIC_2_1),
	WITH_SHM(neighbours_that_have_gone_are_unmapped, LIBFABRIC_2_4),
	WITH_SHM(neighbours_that_have_gone_are_unmapped, LIBFABRIC_2_6),
	WITH_SHM(shm_still_copies_in_parts_after_it_has_unmapped_a_neighbour, LIBFABRIC_2_5),
	WITH_SHM(shm_still_copies_in_parts_after_it_has_unmapped_a_neighbour, LIBFABRIC_2_6),
	WITH_SHM(a_short_receive_takes_no_memory_for_the_excess, LIBFABRIC_1_22),
	WITH_SHM(a_short_receive_takes_no_memory_for_the_excess, LIBFABRIC_2_0),
	WITH_SHM(a_short_receive_takes_no_memory_for_the_excess, LIBFABRIC_2_1),
	WITH_SHM(a_short_receive_takes_no_memory_for_the_excess, LIBFABRIC_2_2),
	WITH_SHM(a_short_receive_takes_no_memory_for_the_excess, LIBFABRIC_2_3),
	WITH_SHM(a_short_receive_takes_no_memory_for_the_excess, LIBFABRIC_2_4),
	WITH_SHM(a_short_receive_takes_no_memory_for_the_excess, LIBFABRIC_2_5),
	WITH_SHM(a_short_receive_takes_no_memory_for_the_excess, LIBFABRIC_2_6),
	WITH_SHM(nor_does_it_where_shm_copies_in_parts, LIBFABRIC_2_6),
	SCENARIO(the_cache_splits_a_mapping_only_for_the_buffers_that_it_keeps,
		 .needs_userfaultfd = true, .environment = "FI_MR_CACHE_MAX_COUNT=40"),
};

RUN_SCENARIOS(scenarios)
