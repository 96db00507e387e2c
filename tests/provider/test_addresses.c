// SPDX-License-Identifier: BSD-2-Clause
/* Address vectors, and peers that come and go. */
#include "support/traffic.h"

#include <pthread.h>

static void addresses_are_inserted_looked_up_and_removed(void)
{
	uint8_t names[3][sizeof(node.name)] = { 0 }, found[sizeof(node.name)];
	fi_addr_t indexes[3];
	char text[128];
	int errors[3];

	node_open(&node);
	memcpy(names[0], node.name, sizeof(found));
	memcpy(names[2], node.name, sizeof(found));
	names[2][16]++;
	assert_int_equal(fi_av_insert(node.av, names, 3, indexes, FI_SYNC_ERR, errors), 2);
	assert_true(indexes[0] == 0 && indexes[1] == FI_ADDR_NOTAVAIL && indexes[2] == 1);
	assert_true(!errors[0] && errors[1] == FI_EADDRNOTAVAIL);
	assert_int_equal(node_insert(&node, names[2]), 1);
	OK(fi_av_lookup(node.av, 1, found, &(size_t){ sizeof(found) }));
	assert_memory_equal(found, names[2], sizeof(found));
	assert_non_null(strstr(fi_av_straddr(node.av, found, text, &(size_t){ sizeof(text) }),
			       "fi_addr_efa://[fe80::"));
	OK(fi_av_remove(node.av, &indexes[2], 1, 0));
	assert_int_equal(fi_av_lookup(node.av, 1, found, &(size_t){ sizeof(found) }), -FI_EINVAL);
	assert_int_equal(fi_av_remove(node.av, &indexes[2], 1, 0), -FI_EINVAL);
	assert_int_equal(fi_inject(node.ep, text, 1, 1), -FI_EINVAL);
	assert_int_equal(fi_inject(node.ep, text, 1, FI_ADDR_UNSPEC), -FI_EINVAL);
	node_close(&node);
}

/* The reset must not depend on how much progress the receiver makes in between. */
static void removing_an_address_resets_a_peer_that_began_as_implicit(void)
{
	uint8_t name[sizeof(node.name)];
	char byte;

	node_open(&node);
	exchange_with_peer(memcpy(name, node.name, sizeof(name)), sizeof(name));
	if (!rank)
		node.peer = node_insert(&node, name);
	for (int round = 0; round < 3; round++) {
		POST(rank ? fi_recv(node.ep, &byte, 1, NULL, FI_ADDR_UNSPEC, context_for(0)) :
			    fi_send(node.ep, "x", 1, NULL, node.peer, context_for(0)));
		await(context_for(0));
		barrier();
		if (rank && !round)
			node.peer = node_insert(&node, name);
		OK(fi_av_remove(node.av, &node.peer, 1, 0));
		node.peer = node_insert(&node, name);
		barrier();
	}
	node_close(&node);
}

/* See libfabric commit 942a69982: fi_av_remove() is called with sends in flight. */
static void removing_an_address_completes_each_send_in_flight_once(void)
{
	static const size_t sizes[] = { 8, 30000, 200000, 2 * MIB };
	struct buffer buffer;

	connect_nodes();
	complete_handshake();
	buffer = buffer_open(HOST, 2 * MIB);
	if (!rank) {
		OK(efasim_fault("delay:us=20000,p=0.5"));
		OK(efasim_fault("rnr:p=0.7"));
		for (size_t i = 0; i < 40; i++)
			POST(fi_tsend(node.ep, buffer.bytes, sizes[i % 4], buffer.desc, node.peer,
				      1, context_for(i)));
		POST(fi_trecv(node.ep, buffer.bytes, 8, buffer.desc, node.peer, 1, 0,
			      context_for(40)));
		OK(fi_av_remove(node.av, &node.peer, 1, 0));
		for (size_t i = 0; i <= 40; i++)
			assert_true(await_completion(context_for(i)).entry.err ||
				    (i % 4 < 2 && i < 40));
		progress_for(0.1);
	}
	barrier();
	buffer_close(&buffer);
	disconnect_nodes();
}

static uint16_t qp_number(const uint8_t *name)
{
	return (uint16_t)(name[16] | name[17] << 8);
}

/* See libfabric commit 9d7e7e006: a restart reuses a QP number. */
static void a_peer_that_restarts_with_its_old_qp_number_is_another_peer(void)
{
	uint8_t name[sizeof(node.name)];
	uint64_t values[2] = { 0 };
	fi_addr_t restarted;
	uint16_t number;

	connect_nodes();
	complete_handshake();
	number = qp_number(node.name);
	if (!rank) {
		OK(efasim_fault("hold:count=1"));
		POST(fi_send(node.ep, &(uint64_t){ 1 }, 8, NULL, node.peer, context_for(1)));
	}
	barrier();
	if (rank) {
		OK(fi_close(&node.ep->fid));
		node.ep = open_sibling_endpoint(&node, node.cq, node.name);
		assert_int_equal(qp_number(node.name), number);
		for (size_t i = 0; i < 2; i++)
			POST(fi_recv(node.ep, &values[i], 8, NULL, FI_ADDR_UNSPEC, context_for(i)));
	}
	exchange_with_peer(memcpy(name, node.name, sizeof(name)), sizeof(name));
	if (!rank) {
		restarted = node_insert(&node, name);
		assert_int_not_equal(restarted, node.peer);
		POST(fi_send(node.ep, &(uint64_t){ 2 }, 8, NULL, restarted, context_for(0)));
		efasim_fault_clear();
		assert_int_equal(await_completion(context_for(1)).entry.err, FI_ENOTCONN);
	}
	await(context_for(0));
	barrier();
	assert_true(!rank || (values[0] == 2 && !values[1]));
	disconnect_nodes();
}

static void late_packets_of_a_sender_that_restarted_are_not_taken_for_its_new_ones(void)
{
	uint8_t name[sizeof(node.name)];
	uint64_t value = 0;

	connect_nodes();
	if (!rank) {
		OK(efasim_fault("hold:packet=EAGER_TAGRTM,count=1"));
		POST(fi_tsend(node.ep, &(uint64_t){ 1 }, 8, NULL, node.peer, 7, context_for(0)));
		OK(fi_close(&node.ep->fid));
		node.ep = open_sibling_endpoint(&node, node.cq, name);
		assert_int_equal(qp_number(name), qp_number(node.name));
	}
	exchange_with_peer(name, sizeof(name));
	if (rank)
		node.peer = node_insert(&node, name);
	barrier();
	/* The late packet and the first message below both have message id 0. */
	for (uint64_t sent = 2; sent <= 3; sent++) {
		POST(rank ? fi_trecv(node.ep, &value, 8, NULL, node.peer, 7, 0, context_for(1)) :
			    fi_tsend(node.ep, &sent, 8, NULL, node.peer, 7, context_for(1)));
		await(context_for(1));
		assert_int_equal(value, rank ? sent : 0);
	}
	if (rank) {
		POST(fi_trecv(node.ep, &value, 8, NULL, FI_ADDR_UNSPEC, 7, 0, context_for(1)));
		assert_int_equal(await_completion(context_for(1)).source, 0);
		assert_int_equal(value, 1);
	}
	disconnect_nodes();
}

/* See libfabric commit 04ac65bbb: a program opens an endpoint on each of 32 NICs. */
static void endpoints_on_32_nics_cost_little_while_one_is_in_use(void)
{
	static struct node idle[31];
	int64_t before, registrations;

	for (size_t i = 0; i < COUNT_OF(idle); i++) {
		idle[i].nic = (int)i + 1;
		OK(node_try_open(&idle[i]));
	}
	before = efasim_counter("mr.bytes");
	assert_true(before < (int64_t)(COUNT_OF(idle) * MIB));
	connect_nodes();
	/* The first send must not be slowed by registering memory. */
	registrations = efasim_counter("mr.host_registered");
	OK(rank ? 0 : fi_inject(node.ep, "first", 5, node.peer));
	assert_true(rank || (efasim_counter("mr.host_registered") == registrations &&
			     efasim_counter("nic.sends") == 1));
	barrier();
	complete_handshake();
	assert_true(efasim_counter("mr.bytes") - before < (int64_t)(72 * MIB));
	disconnect_nodes();
	for (size_t i = 0; i < COUNT_OF(idle); i++)
		node_close(&idle[i]);
}

/* See libfabric commit fdf1c173b: a completion outlives its endpoint. */
static void a_completion_that_outlives_its_endpoint_is_dropped(void)
{
	struct buffer buffer;

	node = (struct node){ .fabric_name = scenario->direct ? "efa-direct" : NULL,
			      .caps = FI_MSG };
	connect_nodes();
	buffer = buffer_open(HOST, 4096);
	POST(rank ? fi_recv(node.ep, buffer.bytes, 64, buffer.desc, FI_ADDR_UNSPEC,
			    context_for(0)) :
		    0);
	barrier();
	if (!rank) {
		OK(efasim_fault("late-completion:us=50000"));
		POST(fi_send(node.ep, buffer.bytes, 64, buffer.desc, node.peer, context_for(0)));
		OK(fi_close(&node.ep->fid));
		node.ep = open_sibling_endpoint(&node, node.cq, node.name);
		progress_for(0.1);
	} else {
		await(context_for(0));
	}
	buffer_close(&buffer);
	disconnect_nodes();
}

static void *insert_many(void *unused)
{
	uint8_t name[sizeof(node.name)];

	memcpy(name, node.name, sizeof(name));
	for (int i = 1; i <= 5000; i++) {
		memcpy(name + 20, &i, sizeof(i));
		node_insert(&node, name);
	}
	return NULL;
}

/* See Mooncake issue 2041: under API 1.14, fi_write() runs beside fi_av_insert(). */
static void an_old_api_writes_while_another_thread_inserts(void)
{
	struct buffer buffer;
	struct remote remote;
	pthread_t thread;

	node.api = FI_VERSION(1, 14);
	connect_nodes();
	buffer = buffer_open(HOST, MIB);
	remote = buffer_share(&buffer);
	OK(pthread_create(&thread, NULL, insert_many, NULL));
	for (size_t i = 0; i < 300; i++)
		pass_write(&buffer, remote, 1 + i * i, FI_DELIVERY_COMPLETE);
	pthread_join(thread, NULL);
	buffer_close(&buffer);
	disconnect_nodes();
}

/* See libfabric issue 9356: a program opens endpoint 257 on one NIC. */
static void the_error_for_one_endpoint_too_many_names_the_limit(void)
{
	struct fid_ep *endpoints[256], *extra;
	uint8_t name[sizeof(node.name)];

	node_open(&node);
	for (size_t i = 1; i < COUNT_OF(endpoints); i++)
		endpoints[i] = open_sibling_endpoint(&node, node.cq, name);
	OK(fi_endpoint(node.domain, node.info, &extra, NULL));
	OK(fi_ep_bind(extra, &node.av->fid, 0));
	OK(fi_ep_bind(extra, &node.cq->fid, FI_TRANSMIT | FI_RECV));
	assert_int_equal(fi_enable(extra), -FI_ENOMEM);
	OK(fi_close(&extra->fid));
	for (size_t i = 1; i < COUNT_OF(endpoints); i++)
		OK(fi_close(&endpoints[i]->fid));
	node_close(&node);
}

static void a_nic_that_never_answers_is_unreachable_with_a_hint(void)
{
	struct completion outcome;

	node_open(&node);
	node.name[15] = 9;
	node.peer = node_insert(&node, node.name);
	POST(fi_send(node.ep, NULL, 0, NULL, node.peer, context_for(0)));
	outcome = await_completion(context_for(0));
	assert_int_equal(outcome.entry.err, FI_EHOSTUNREACH);
	assert_non_null(strstr(outcome.text, "security group"));
	node_close(&node);
}

static const struct scenario scenarios[] = {
	SCENARIO(late_packets_of_a_sender_that_restarted_are_not_taken_for_its_new_ones,
		 .fault = "qp-reuse:node=0"),
	SCENARIO(a_completion_that_outlives_its_endpoint_is_dropped, .fault = "qp-reuse:node=0"),
	SCENARIO(endpoints_on_32_nics_cost_little_while_one_is_in_use),
	ALONE(addresses_are_inserted_looked_up_and_removed),
	SCENARIO(removing_an_address_resets_a_peer_that_began_as_implicit),
	SCENARIO(removing_an_address_completes_each_send_in_flight_once),
	SCENARIO(a_peer_that_restarts_with_its_old_qp_number_is_another_peer,
		 .profile = "p5\n[limits]\nqps = 1"),
	SCENARIO(a_completion_that_outlives_its_endpoint_is_dropped,
		 .profile = "p5\n[limits]\nqps = 1"),
	SCENARIO(a_completion_that_outlives_its_endpoint_is_dropped, .direct = true,
		 .profile = "p5\n[limits]\nqps = 1"),
	SCENARIO(an_old_api_writes_while_another_thread_inserts),
	ALONE(the_error_for_one_endpoint_too_many_names_the_limit,
	      .says = "out of queue pairs. It has 256"),
	ALONE(a_nic_that_never_answers_is_unreachable_with_a_hint,
	      .profile = "p5\n[timing]\ntimeout_ms = 5"),
};

RUN_SCENARIOS(scenarios)
