// SPDX-License-Identifier: BSD-2-Clause
/* Where the real libraries and the device are less forgiving than a program might hope. */
#include "support/nic.h"

#include <errno.h>
#include <poll.h>
#include <sys/shm.h>

static struct port a, b;

static int poll_once(const struct port *port, int room, struct ibv_wc *entries)
{
	return ibv_poll_cq(port->cq, room, entries);
}

static void data_has_landed_when_its_send_completes(void)
{
	port_open_to_peer(&a);
	for (uint64_t round = 1; round <= 200; round++) {
		if (rank)
			port_receive(&a, 0, MTU);
		/* A receiver that has just polled is left to land the packet, for a while. */
		assert_int_equal(poll_once(&a, 1, &(struct ibv_wc){ 0 }), 0);
		barrier();
		if (!rank) {
			fill_pattern(a.memory, MTU, round);
			assert_int_equal(port_run(&a, SEND(.length = MTU)), 0);
		}
		barrier();
		assert_pattern(a.memory, MTU, round);
		if (rank)
			assert_int_equal(port_await(&a).byte_len, MTU);
	}
}

/* Memcheck names its library in LD_PRELOAD, and sees only what the process itself has stored. */
static void under_memcheck_a_receiver_stores_its_own_data(void)
{
	if (rank)
		setenv("LD_PRELOAD", "vgpreload_memcheck-amd64-linux.so", 1);
	port_open_to_peer(&a);
	fill_pattern(a.memory + 64, 8, (uint64_t)rank);
	if (!rank)
		assert_int_equal(port_run(&a, WRITE(.offset = 64, .length = 8)), 0);
	barrier();
	assert_pattern(a.memory + (rank ? 0 : 64), 8, 0);
	assert_int_equal(efasim_counter("nic.relayed"), !rank);
}

static void the_sender_hears_of_a_receive_with_a_bad_key(void)
{
	port_open_to_peer(&a);
	a.mr->lkey ^= (uint32_t)rank;
	port_receive(&a, 0, 8);
	barrier();
	if (!rank)
		assert_int_equal(port_run(&a, SEND(.length = 8)), 12);
	barrier();
	if (rank)
		assert_int_equal(port_await(&a).status, IBV_WC_LOC_PROT_ERR);
}

static void an_lkey_is_no_rkey(void)
{
	port_open_pair(&a, &b);
	assert_int_equal(port_run(&a, READ(.length = 8, .rkey = b.mr->lkey)), 7);
	assert_int_equal(port_run(&a, READ(.length = 8, .lkey = a.mr->rkey)), 5);
	assert_int_equal(port_run(&a, READ(.length = 8)), 0);
}

static void cqes_come_in_order_and_a_send_cqe_leaves_old_bytes(void)
{
	struct ibv_wc entries[4];

	port_open_pair(&a, &b);
	port_receive(&a, 3, 8);
	assert_int_equal(port_post(&a, READ(.length = 8, .id = 1)) ||
				 port_post(&a, READ(.length = 8, .id = 2)),
			 0);
	assert_int_equal(port_run(&b, SEND(.length = 8)), 0);
	assert_int_equal(port_post(&a, READ(.length = 8, .id = 4)), 0);
	memset(entries, 0x55, sizeof(entries));
	assert_int_equal(poll_once(&a, 4, entries), 4);
	for (size_t i = 0; i < COUNT_OF(entries); i++)
		assert_int_equal(entries[i].wr_id, i + 1);
	assert_true(entries[0].byte_len == 0x55555555 && entries[2].byte_len == 8);
}

static void a_cqe_of_a_destroyed_qp_is_refused_or_swallowed(void)
{
	struct ibv_wc entries[4];
	struct port beside;

	port_open_pair(&a, &b);
	beside = a;
	port_add_qp(&beside);
	assert_int_equal(port_post(&beside, READ(.length = 8)) ||
				 port_post(&a, READ(.length = 8)) ||
				 port_post(&beside, READ(.length = 8)) ||
				 port_post(&a, READ(.length = 8, .id = 9)),
			 0);
	assert_int_equal(ibv_destroy_qp(beside.qp), 0);
	assert_int_equal(poll_once(&a, 4, entries), -EINVAL);
	assert_int_equal(poll_once(&a, 4, entries), 1);
	assert_true(poll_once(&a, 4, entries) == 1 && entries[0].wr_id == 9);
}

static void a_cqe_of_an_earlier_generation_is_refused(void)
{
	port_open_pair(&a, &b);
	assert_int_equal(port_post(&a, READ(.length = 8)), 0);
	port_restart(&a);
	assert_int_equal(poll_once(&a, 1, &(struct ibv_wc){ 0 }), -EINVAL);
}

static void a_receive_without_buffers_takes_no_message(void)
{
	struct ibv_recv_wr *bad;

	a.finite_retries = true;
	port_open_pair(&a, &b);
	assert_int_equal(ibv_post_recv(b.qp, &(struct ibv_recv_wr){ 0 }, &bad), 0);
	assert_int_equal(port_run(&a, SEND(.length = 0)), 10);
}

static void arming_over_an_unread_cqe_raises_an_event(void)
{
	a.with_channel = true;
	port_open_pair(&a, &b);
	assert_int_equal(port_post(&a, READ(.length = 8)), 0);
	assert_int_equal(poll(&(struct pollfd){ a.channel->fd, POLLIN, 0 }, 1, 0), 0);
	assert_int_equal(ibv_req_notify_cq(a.cq, 0), 0);
	assert_int_equal(poll(&(struct pollfd){ a.channel->fd, POLLIN, 0 }, 1, 0), 1);
}

static void a_second_inline_call_overwrites_and_an_ah_is_only_a_number(void)
{
	static struct port third = { .nic = 2 };

	port_open_pair(&a, &b);
	port_open(&third);
	port_receive(&third, 0, 32);
	ibv_wr_start(a.builder);
	a.builder->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_send(a.builder);
	ibv_wr_set_inline_data(a.builder, "first", 6);
	ibv_wr_set_inline_data(a.builder, "two", 4);
	ibv_wr_set_ud_addr(a.builder, a.ah, third.name.qp, QKEY);
	assert_int_equal(ibv_destroy_ah(a.ah), 0);
	port_connect(&a, &third.name);
	assert_int_equal(ibv_wr_complete(a.builder), 0);
	assert_int_equal(port_await(&third).byte_len, 4);
	assert_string_equal((char *)third.memory, "two");
}

static void a_lost_completion_keeps_its_slot(void)
{
	struct ibv_wc entries[8];

	a.sends = 8;
	a.completions = 4;
	port_open_pair(&a, &b);
	for (int i = 0; i < 8; i++)
		assert_int_equal(port_post(&a, READ(.length = 8)), 0);
	assert_int_equal(poll_once(&a, 8, entries), 4);
	for (int i = 0; i < 5; i++)
		assert_int_equal(port_post(&a, READ(.length = 8)), i < 4 ? 0 : ENOMEM);
}

/* A poll that ends in ENOENT does not ring the CQ's doorbell, yet the ring must still wrap. */
static void polls_that_read_to_the_end_leave_room(void)
{
	struct ibv_cq_ex *cq;

	a.completions = 4;
	port_open_pair(&a, &b);
	cq = (struct ibv_cq_ex *)a.cq;
	for (uint64_t id = 0; id < 20; id++) {
		assert_int_equal(port_post(&a, READ(.length = 8, .id = id)), 0);
		assert_int_equal(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }), 0);
		assert_int_equal(cq->wr_id, id);
		assert_int_equal(ibv_next_poll(cq), ENOENT);
		ibv_end_poll(cq);
	}
}

static void a_known_sender_may_be_reported_as_unknown(void)
{
	port_open_pair(&a, &b);
	for (int i = 0; i < 2; i++) {
		port_receive(&b, 0, 8);
		assert_int_equal(port_run(&a, SEND(.length = 8)), 0);
		assert_int_equal(port_await(&b).slid, i ? 0 : 0xffff);
	}
}

static void a_write_that_takes_no_receive_may_fail_at_its_target(void)
{
	a.unsolicited = b.unsolicited = true;
	port_open_pair(&a, &b);
	for (uint32_t i = 0; i < 2; i++) {
		assert_int_equal(port_run(&a, WRITE(.length = 8, .immediate = 1)), 0);
		assert_int_equal(port_await(&b).vendor_err, i ? 0 : 7);
	}
}

static void a_segment_attached_over_a_region_is_not_what_the_nic_sees(void)
{
	const int segment = shmget(IPC_PRIVATE, 64 * KIB, 0600);

	port_open_pair(&a, &b);
	fill_pattern(b.memory, 8, 1);
	assert_ptr_equal(shmat(segment, b.memory, SHM_REMAP), b.memory);
	assert_int_equal(shmctl(segment, IPC_RMID, NULL), 0);
	fill_pattern(b.memory, 8, 2);
	assert_int_equal(port_run(&a, READ(.length = 8)), 0);
	assert_pattern(a.memory, 8, 1);
}

/* The reader goes by the last word of each 128 bytes, as NCCL's LL128 does. */
static void each_128_bytes_land_in_order_where_that_is_promised(void)
{
	enum {
		WORDS = 16,
		BLOCKS = 512,
		ROUNDS = 300
	};
	uint64_t *words;

	port_open_to_peer(&a);
	words = (uint64_t *)a.memory;
	assert_int_equal(ibv_query_qp_data_in_order(a.qp, IBV_WR_RDMA_WRITE, 0), 0);
	assert_int_equal(ibv_query_qp_data_in_order(a.qp, IBV_WR_RDMA_WRITE, 3), 2);
	barrier();
	for (uint64_t round = 1; !rank && round <= ROUNDS; round++) {
		for (size_t i = 0; i < (size_t)BLOCKS * WORDS; i++)
			words[i] = round;
		assert_int_equal(port_run(&a, WRITE(.length = sizeof(*words) * BLOCKS * WORDS)), 0);
	}
	for (uint64_t flag = 0, at = 0; rank && flag < ROUNDS; at = (at + 1) % BLOCKS) {
		flag = __atomic_load_n(&words[at * WORDS + WORDS - 1], __ATOMIC_ACQUIRE);
		assert_true(__atomic_load_n(&words[at * WORDS], __ATOMIC_RELAXED) >= flag);
	}
	barrier();
}

static void no_order_is_promised_elsewhere(void)
{
	port_open(&a);
	assert_int_equal(ibv_query_qp_data_in_order(a.qp, IBV_WR_RDMA_WRITE, 3), 0);
}

/*
 * The system's libraries may be too old for writes or generations, so they run what needs neither.
 */
#define ON_BOTH_FRONTS(...) SCENARIO(__VA_ARGS__), SCENARIO(__VA_ARGS__, .verbs = SYSTEM_VERBS)

static const struct scenario scenarios[] = {
	ON_BOTH_FRONTS(data_has_landed_when_its_send_completes, .alone = false),
	ON_BOTH_FRONTS(the_sender_hears_of_a_receive_with_a_bad_key, .alone = false),
	ON_BOTH_FRONTS(an_lkey_is_no_rkey, .alone = true),
	ON_BOTH_FRONTS(cqes_come_in_order_and_a_send_cqe_leaves_old_bytes, .alone = true),
	ON_BOTH_FRONTS(a_cqe_of_a_destroyed_qp_is_refused_or_swallowed, .alone = true),
	ON_BOTH_FRONTS(a_receive_without_buffers_takes_no_message, .alone = true),
	ON_BOTH_FRONTS(arming_over_an_unread_cqe_raises_an_event, .alone = true),
	ON_BOTH_FRONTS(a_second_inline_call_overwrites_and_an_ah_is_only_a_number, .alone = true),
	ON_BOTH_FRONTS(a_lost_completion_keeps_its_slot, .alone = true),
	ON_BOTH_FRONTS(polls_that_read_to_the_end_leave_room, .alone = true),
	ON_BOTH_FRONTS(a_known_sender_may_be_reported_as_unknown, .alone = true,
		       .fault = "unknown-sender:nic=1,count=1"),
	ON_BOTH_FRONTS(a_segment_attached_over_a_region_is_not_what_the_nic_sees, .alone = true),
	ALONE(a_cqe_of_an_earlier_generation_is_refused),
	ALONE(a_write_that_takes_no_receive_may_fail_at_its_target, .profile = "p5en",
	      .fault = "failed-write:code=7,count=1"),
	SCENARIO(each_128_bytes_land_in_order_where_that_is_promised, .profile = "p5"),
	SCENARIO(under_memcheck_a_receiver_stores_its_own_data),
	ALONE(no_order_is_promised_elsewhere, .profile = "p5en"),
};

RUN_SCENARIOS(scenarios)
