// SPDX-License-Identifier: BSD-2-Clause
/* The simulated NIC, for a program that drives its rings. */
#include "support/ring.h"

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <sys/resource.h>

#define SEND_QUEUE (1 << 1)
#define RECEIVE_QUEUE (2 << 1)

static struct ring_port a, b;

static void open_pair(void)
{
	port_open_pair(&a.port, &b.port);
	ring_query(&a);
	ring_query(&b);
}

static void open_to_peer(void)
{
	port_open_to_peer(&a.port);
	ring_query(&a);
	barrier();
}

static void post_receive(struct ring_port *port, uint16_t offset, uint16_t length)
{
	ring_write_receive(port, offset, length);
	ring_doorbell(&port->receives);
}

static void post_send(struct ring_port *port, uint16_t id, uint32_t length)
{
	ring_write_send(port, id, 0, length);
	ring_doorbell(&port->sends);
}

/* Polls without calling even the C library, as a GPU kernel does. */
static struct raw_cqe spin(struct ring_port *port)
{
	struct raw_cqe cqe;

	while (!ring_poll(port, &cqe))
		;
	return cqe;
}

static void a_program_that_makes_no_call_is_served(void)
{
	a.port.finite_retries = true;
	open_to_peer();
	if (rank)
		post_receive(&a, 64, 100);
	barrier();
	if (rank) {
		const struct raw_cqe arrival = spin(&a);

		assert_int_equal(arrival.flags, RECEIVE_QUEUE | 1);
		assert_true(!arrival.status && arrival.id == 64 && arrival.length == 99);
		assert_true(arrival.ah == a.ah && arrival.source_qp == a.port.peer.qp);
		assert_pattern(a.port.memory + 64, 99, 1);
	} else {
		struct raw_cqe sent;

		fill_pattern(a.port.memory, 99, 1);
		post_send(&a, 0xbeef, 99);
		sent = spin(&a);
		assert_true(!sent.status && sent.id == 0xbeef && sent.flags == (SEND_QUEUE | 1));
	}
	barrier();
	assert_int_equal(efasim_counter("verbs.posts"), 0);
	assert_int_equal(efasim_counter("nic.sends"), !rank);
}

static void a_program_may_post_by_verbs_and_read_only_the_cq_ring(void)
{
	int (*query_cq)(struct ibv_cq *, struct ring *, uint32_t) =
		dlsym(RTLD_DEFAULT, "efadv_query_cq");

	port_open_to_peer(&a.port);
	assert_int_equal(query_cq(a.port.cq, &a.completions, offsetof(struct ring, max_batch)), 0);
	port_receive(&a.port, 0, 8);
	barrier();
	assert_int_equal(port_post(&a.port, SEND(.offset = 8, .length = 8)), 0);
	assert_int_equal(spin(&a).status + spin(&a).status, 0);
	barrier();
}

static void phases_flip_and_counts_wrap_at_65536(void)
{
	a.port.sends = b.port.receives = 8;
	a.port.completions = b.port.completions = 16;
	open_pair();
	for (uint32_t i = 0; i < 70000; i++) {
		memcpy(a.port.memory, &i, sizeof(i));
		post_receive(&b, 0, 8);
		post_send(&a, (uint16_t)i, sizeof(i));
		assert_int_equal(ring_await(&a).id, (uint16_t)i);
		assert_int_equal(ring_await(&b).status, 0);
		assert_memory_equal(b.port.memory, &i, sizeof(i));
	}
	assert_int_equal(efasim_counter("check.findings") + efasim_counter("nic.lost_completions"),
			 0);
}

static void reads_and_writes_go_by_ring(void)
{
	open_pair();
	fill_pattern(a.port.memory, MIB, 1);
	fill_pattern(b.port.memory + MIB, MIB, 2);
	ring_write_rdma(&a, OP_WRITE, 0, MIB);
	ring_write_rdma(&a, OP_READ, MIB, MIB);
	ring_doorbell(&a.sends);
	assert_int_equal(ring_await(&a).flags, SEND_QUEUE | OP_WRITE << 4 | 1);
	assert_int_equal(ring_await(&a).flags, SEND_QUEUE | OP_READ << 4 | 1);
	assert_pattern(b.port.memory, MIB, 1);
	assert_pattern(a.port.memory + MIB, MIB, 2);
}

static void a_wide_wqe_holds_80_bytes_of_a_send_or_a_write(void)
{
	uint8_t *entry;

	a.port.inline_size = 80;
	a.port.sends = 2;
	open_pair();
	assert_true(a.sends.entry_size == 128 && a.sends.depth == 32 && a.sends.max_batch == 8);
	assert_true(b.sends.entry_size == 64 && b.sends.max_batch == 16);
	post_receive(&b, 0, 80);
	entry = ring_write_send(&a, 0, 0, 0);
	entry[CTRL1] |= IS_INLINE;
	entry[WQE_COUNT] = 80;
	fill_pattern(entry + WQE_BODY, 80, 1);
	entry = ring_write_rdma(&a, OP_WRITE, 4096, 80);
	entry[CTRL1] |= IS_INLINE;
	entry[WQE_COUNT] = 80;
	fill_pattern(entry + WQE_BODY + 16, 80, 2);
	ring_doorbell(&a.sends);
	assert_int_equal(ring_await(&a).status + ring_await(&a).status, 0);
	assert_pattern(b.port.memory, 80, 1);
	assert_pattern(b.port.memory + 4096, 80, 2);
}

/* The ring that is handed out is the first, and receives complete in the one behind it. */
static void the_first_generation_has_two_sub_cqs(void)
{
	struct raw_cqe cqe;

	open_to_peer();
	post_receive(&a, 0, 8);
	post_send(&a, 5, 8);
	assert_int_equal(ring_await(&a).id, 5);
	barrier();
	assert_false(ring_poll(&a, &cqe));
	a.completions.entries += (size_t)a.completions.depth * a.completions.entry_size;
	a.completions.count = 0;
	a.completions.doorbell = NULL;
	assert_int_equal(ring_await(&a).flags, RECEIVE_QUEUE | 1);
}

static void arming_by_doorbell_wakes_a_sleeper(void)
{
	struct ibv_cq *cq;
	void *context;

	a.port.with_channel = true;
	open_to_peer();
	if (rank) {
		post_receive(&a, 0, 8);
		__atomic_store_n(a.completions.doorbell, 1U << 31, __ATOMIC_RELEASE);
		assert_int_equal(poll(&(struct pollfd){ a.port.channel->fd, POLLIN, 0 }, 1, 20), 0);
	}
	barrier();
	if (rank) {
		assert_int_equal(ibv_get_cq_event(a.port.channel, &cq, &context), 0);
		assert_ptr_equal(cq, a.port.cq);
	} else {
		usleep(50000);
		post_send(&a, 0, 8);
	}
	assert_int_equal(ring_await(&a).status, 0);
	barrier();
}

static void a_failed_post_has_status_127_and_a_failed_poll_finds_nothing(void)
{
	int fault;

	open_pair();
	assert_int_equal(efasim_fault("fail:call=ibv_wr_complete,count=1"), 0);
	assert_int_equal(efasim_fault("fail:call=ibv_post_recv,count=1"), 0);
	post_receive(&b, 8, 8);
	post_send(&a, 1, 8);
	assert_true(ring_await(&a).status == 127 && ring_await(&b).status == 127);
	assert_int_equal(efasim_counter("nic.sends"), 0);

	fault = efasim_fault_add("fail:call=ibv_start_poll,nic=0");
	post_receive(&b, 8, 8);
	post_send(&a, 2, 8);
	assert_int_equal(ring_await(&b).status, 0);
	assert_int_equal(efasim_fault_wait(fault, 3, 5000), 0);
	assert_false(ring_poll(&a, &(struct raw_cqe){ 0 }));
	efasim_fault_clear();
	assert_int_equal(ring_await(&a).id, 2);
}

static void network_faults_apply_to_the_rings_too(void)
{
	a.port.finite_retries = true;
	open_pair();
	post_receive(&b, 0, 8);
	for (const char *status = "\x0a\x07"; *status; status++) {
		post_send(&a, 0, 8);
		assert_int_equal(ring_await(&a).status, *status);
		assert_int_equal(efasim_fault("status:code=7,count=1"), 0);
	}
}

/* A count of wake-ups does not depend on how busy the machine is. */
static void idle_rings_are_seldom_looked_at(void)
{
	struct rusage before, after;

	open_pair();
	usleep(500000);
	getrusage(RUSAGE_SELF, &before);
	sleep(1);
	getrusage(RUSAGE_SELF, &after);
	assert_in_range(after.ru_nvcsw - before.ru_nvcsw, 1, 40);
}

static bool a_yield_completes_a_send(void)
{
	struct raw_cqe cqe;

	post_receive(&b, 0, 8);
	post_send(&a, 0, 8);
	sched_yield();
	return ring_poll(&a, &cqe);
}

static void fail_if_a_yield_runs_the_device(void)
{
	_exit(a_yield_completes_a_send());
}

/* LeakSanitizer yields at exit with the allocator locked, and the device may allocate. */
static void a_yield_at_exit_does_not_run_the_device(void)
{
	atexit(fail_if_a_yield_runs_the_device);
	open_pair();
	assert_true(a_yield_completes_a_send());
}

static void await_finding(void)
{
	while (!efasim_counter("check.findings"))
		usleep(1000);
	assert_int_equal(efasim_counter("nic.sends"), 0);
}

/* Makes the mistake that the scenario names. */
static void a_mistake_is_a_finding(void)
{
	const char *mistake = strrchr(scenario->environment, '=') + 1;
	uint8_t *receive, *send;

	a.port.sends = 4;
	open_pair();
	receive = ring_write_receive(&b, 0, 8);
	send = ring_write_send(&a, 0, 0, 8);
	if (!strcmp(mistake, "phase"))
		send[CTRL2] ^= 1;
	else if (!strcmp(mistake, "reserved"))
		send[21] = 1;
	else if (!strcmp(mistake, "fixed"))
		send[CTRL2] &= ~0x10;
	else if (!strcmp(mistake, "count"))
		send[WQE_COUNT] = 3;
	else if (!strcmp(mistake, "depth"))
		a.sends.count = 5;
	else if (!strcmp(mistake, "backwards"))
		a.sends.count = 65535;
	else if (!strcmp(mistake, "endless"))
		receive[15] &= 0x7f;
	ring_doorbell(&b.receives);
	if (!strcmp(mistake, "unwrapped"))
		*a.sends.doorbell = 65537;
	else if (!strcmp(mistake, "consumed"))
		*a.completions.doorbell = 3;
	else if (strcmp(mistake, "unrung") != 0)
		ring_doorbell(&a.sends);
	await_finding();
}

static void *poll_an_empty_cq(void *cq)
{
	struct ibv_wc completion;

	while (!efasim_counter("check.findings"))
		assert_int_equal(ibv_poll_cq(cq, 1, &completion), 0);
	return NULL;
}

static void *start_a_batch(void *qp)
{
	ibv_wr_start(qp);
	ibv_wr_abort(qp);
	return NULL;
}

static void two_threads_on_a_qp_without_a_lock_are_a_finding(void)
{
	pthread_t other;

	a.port.one_thread = true;
	port_open_pair(&a.port, &b.port);
	ibv_wr_start(a.port.builder);
	assert_int_equal(pthread_create(&other, NULL, start_a_batch, a.port.builder), 0);
	poll_an_empty_cq(b.port.cq);
	ibv_wr_abort(a.port.builder);
	pthread_join(other, NULL);
	assert_int_equal(efasim_counter("check.findings"), 1);
}

#define CHECKED "EFASIM_CHECK=-leak"
#define MISTAKE(name, text)                                                                     \
	ALONE(a_mistake_is_a_finding, .environment = CHECKED " MISTAKE=" name, .exits_with = 3, \
	      .says = (text))

static const struct scenario scenarios[] = {
	SCENARIO(a_program_that_makes_no_call_is_served),
	SCENARIO(a_program_may_post_by_verbs_and_read_only_the_cq_ring),
	ALONE(phases_flip_and_counts_wrap_at_65536, .environment = CHECKED),
	ALONE(phases_flip_and_counts_wrap_at_65536, .profile = "p5\n[nic]\ncq_doorbell = no"),
	ALONE(reads_and_writes_go_by_ring),
	ALONE(reads_and_writes_go_by_ring, .fault = "delay:us=1000",
	      .environment = "EFASIM_IN_PROCESS=1"),
	ALONE(a_wide_wqe_holds_80_bytes_of_a_send_or_a_write, .profile = "p5en"),
	SCENARIO(the_first_generation_has_two_sub_cqs, .profile = "c5n"),
	SCENARIO(arming_by_doorbell_wakes_a_sleeper),
	ALONE(a_failed_post_has_status_127_and_a_failed_poll_finds_nothing),
	ALONE(network_faults_apply_to_the_rings_too, .fault = "rnr:count=1"),
	ALONE(idle_rings_are_seldom_looked_at),
	ALONE(a_yield_at_exit_does_not_run_the_device, .environment = "EFASIM_IN_PROCESS=1"),
	MISTAKE("phase", "send entry 0 has phase 1, and its lap has 0"),
	MISTAKE("reserved", "has a reserved byte of its header set"),
	MISTAKE("fixed", "lacks one of the bits for first, last and completion"),
	MISTAKE("count", "has a count of SGEs that is more than its operation takes"),
	MISTAKE("depth", "puts 5 entries in flight on a ring of 4"),
	MISTAKE("backwards", "its send doorbell went backwards"),
	MISTAKE("unwrapped", "the count wraps at 65,536"),
	MISTAKE("endless", "receive descriptor 0 lacks the bit for last"),
	MISTAKE("consumed", "counts 3 consumed entries, where 0 have been written"),
	MISTAKE("unrung", "were written, and their doorbell is not rung"),
	ALONE(two_threads_on_a_qp_without_a_lock_are_a_finding, .environment = CHECKED,
	      .exits_with = 3, .says = "two threads use a send queue at once"),
};

RUN_SCENARIOS(scenarios)
