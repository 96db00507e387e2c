// SPDX-License-Identifier: BSD-2-Clause
/* The simulated NIC, through verbs. */
#include "support/nic.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static struct port a, b;

static void a_send_arrives_with_its_source_and_immediate(void)
{
	struct efadv_ah_attr ah_attr;
	struct ibv_wc arrival;

	port_open_pair(&a, &b);
	fill_pattern(a.memory, MTU, 1);
	port_receive(&b, 64, MTU);
	assert_int_equal(port_run(&a, SEND(.length = MTU, .immediate = 77)), 0);
	arrival = port_await(&b);
	assert_int_equal(efadv_query_ah(b.ah, &ah_attr, sizeof(ah_attr)), 0);
	assert_int_equal(arrival.opcode, IBV_WC_RECV);
	assert_int_equal(arrival.wr_id, 64);
	assert_int_equal(arrival.byte_len, MTU);
	assert_int_equal(arrival.imm_data, 77);
	assert_int_equal(arrival.src_qp, a.qp->qp_num);
	assert_int_equal(arrival.slid, ah_attr.ahn);
	assert_pattern(b.memory + 64, MTU, 1);
	assert_int_equal(efasim_counter("nic.sends"), 1);
}

static void a_sender_without_an_ah_is_unknown_and_may_not_use_rdma(void)
{
	port_open_pair(&a, &b);
	assert_int_equal(ibv_destroy_ah(b.ah), 0);
	port_receive(&b, 0, 8);
	assert_int_equal(port_run(&a, SEND(.length = 8)), 0);
	assert_int_equal(port_await(&b).slid, 0xffff);
	assert_int_equal(port_run(&a, READ(.length = 8)), 14);
}

static void each_mistake_has_the_devices_error_and_leaves_the_qp_usable(void)
{
	const struct {
		struct request request;
		uint32_t vendor_error;
		enum ibv_wc_status status;
	} mistakes[] = {
		{ SEND(.length = 8, .lkey = 0x123456), 5, IBV_WC_LOC_PROT_ERR },
		{ SEND(.offset = PORT_MEMORY - 4, .length = 8), 5, IBV_WC_LOC_PROT_ERR },
		{ SEND(.length = MTU + 1), 6, IBV_WC_LOC_LEN_ERR },
		{ READ(.length = 8, .rkey = 0x123456), 7, IBV_WC_REM_ACCESS_ERR },
		{ WRITE(.length = 8, .remote_offset = PORT_MEMORY - 4), 7, IBV_WC_REM_ACCESS_ERR },
		{ SEND(.length = 8), 10, IBV_WC_RNR_RETRY_EXC_ERR },
	};

	a.finite_retries = true;
	port_open_pair(&a, &b);
	for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
		struct ibv_wc completion;

		assert_int_equal(port_post(&a, mistakes[i].request), 0);
		completion = port_await(&a);
		assert_int_equal(completion.vendor_err, mistakes[i].vendor_error);
		assert_int_equal(completion.status, mistakes[i].status);
	}
	port_receive(&b, 0, 4);
	assert_int_equal(port_run(&a, SEND(.length = 8)), 11);
	assert_int_equal(port_await(&b).status, IBV_WC_LOC_LEN_ERR);
	a.peer.qkey++;
	assert_int_equal(port_run(&a, SEND(.length = 8)), 9);
	a.peer.qkey--;
	a.peer.qp++;
	assert_int_equal(port_run(&a, SEND(.length = 8)), 9);
	a.peer.qp--;
	assert_int_equal(port_run(&a, READ(.length = 8)), 0);
}

static void a_key_is_good_only_for_its_access_its_pd_and_its_lifetime(void)
{
	struct ibv_mr *mr;
	struct ibv_pd *other;
	uint32_t key;

	port_open_pair(&a, &b);
	mr = (ibv_reg_mr)(b.pd, b.memory, 4096, IBV_ACCESS_REMOTE_READ);
	key = mr->rkey;
	assert_true(key < 1 << 24);
	assert_int_equal(port_run(&a, READ(.length = 8, .rkey = key)), 0);
	assert_int_equal(port_run(&a, WRITE(.length = 8, .rkey = key)), 7);
	assert_int_equal(port_run(&b, READ(.length = 8, .lkey = key)), 5);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	other = ibv_alloc_pd(b.context);
	mr = (ibv_reg_mr)(other, b.memory, 4096, IBV_ACCESS_REMOTE_READ);
	assert_int_not_equal(mr->rkey, key);
	assert_int_equal(port_run(&a, READ(.length = 8, .rkey = key)), 7);
	assert_int_equal(port_run(&a, READ(.length = 8, .rkey = mr->rkey)), 7);
	assert_int_equal(ibv_dealloc_pd(other), EBUSY);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	assert_int_equal(ibv_dealloc_pd(other), 0);
}

static void registration_refuses_holes_and_access_that_the_nic_lacks(void)
{
	uint8_t *pages = mmap(NULL, 16 * KIB * 8, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	port_open(&a);
	assert_null((ibv_reg_mr)(a.pd, a.memory, 8, ALL_ACCESS));
	assert_int_equal(errno, EOPNOTSUPP);
	munmap(pages + 64 * KIB, 64 * KIB);
	assert_null((ibv_reg_mr)(a.pd, pages, 128 * KIB, 0));
	assert_int_equal(errno, EFAULT);
}

static void a_full_send_queue_voids_the_batch_until_completions_are_polled(void)
{
	a.sends = 3;
	port_open_pair(&a, &b);
	for (int i = 0; i < 3; i++)
		assert_int_equal(port_post(&a, READ(.length = 8)), 0);
	ibv_wr_start(a.builder);
	for (int i = 0; i < 2; i++) {
		ibv_wr_rdma_read(a.builder, a.peer.rkey, a.peer.memory);
		ibv_wr_set_sge(a.builder, a.mr->lkey, (uintptr_t)a.memory, 8);
		ibv_wr_set_ud_addr(a.builder, a.ah, a.peer.qp, QKEY);
	}
	assert_int_equal(ibv_wr_complete(a.builder), ENOMEM);
	assert_int_equal(efasim_counter("nic.reads"), 3);
	assert_int_equal(port_post(&a, READ(.length = 8)), 0);
	assert_int_equal(port_post(&a, READ(.length = 8)), ENOMEM);
	assert_int_equal(port_await(&a).opcode, IBV_WC_SEND);
	assert_int_equal(port_post(&a, READ(.length = 8)), 0);
}

static void the_library_refuses_what_the_real_one_does(void)
{
	struct ibv_qp_init_attr connected = { .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC };
	struct ibv_sge sge = { 0 };
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND }, *bad;

	port_open_pair(&a, &b);
	wr.wr.ud.ah = a.ah;
	assert_int_equal(ibv_post_send(a.qp, &wr, &bad), EINVAL);
	wr.send_flags = IBV_SEND_SIGNALED | IBV_SEND_FENCE;
	assert_int_equal(ibv_post_send(a.qp, &wr, &bad), EINVAL);
	wr.send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE;
	sge = (struct ibv_sge){ (uintptr_t)a.memory, 33, 0 };
	assert_int_equal(ibv_post_send(a.qp, &wr, &bad), EINVAL);
	connected.send_cq = connected.recv_cq = a.cq;
	assert_null(ibv_create_qp(a.pd, &connected));
	assert_int_equal(errno, EOPNOTSUPP);
	assert_int_equal(
		ibv_modify_qp(a.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTR }, IBV_QP_STATE),
		EINVAL);
	assert_int_equal(ibv_destroy_cq(a.cq), EBUSY);
}

static void a_send_is_retried_until_a_receive_is_posted(void)
{
	struct ibv_wc none;

	port_open_pair(&a, &b);
	assert_int_equal(port_post(&a, SEND(.length = 8)), 0);
	while (efasim_counter("nic.rnr") < 9)
		assert_int_equal(ibv_poll_cq(a.cq, 1, &none), 0);
	port_receive(&b, 0, 8);
	assert_int_equal(port_await(&a).status, IBV_WC_SUCCESS);
	assert_int_equal(port_await(&b).byte_len, 8);
}

static void the_error_state_flushes_both_queues(void)
{
	port_open_pair(&a, &b);
	assert_int_equal(port_post(&a, SEND(.length = 8)), 0);
	port_receive(&a, 0, 8);
	assert_int_equal(
		ibv_modify_qp(a.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE),
		0);
	assert_int_equal(port_await(&a).status, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(port_await(&a).status, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(port_run(&b, SEND(.length = 8)), 9);
}

static void a_write_with_immediate_takes_a_receive_unless_both_say_otherwise(void)
{
	static struct port c = { .unsolicited = true }, d = { .unsolicited = true };
	struct ibv_wc arrival;

	a.finite_retries = true;
	port_open_pair(&a, &b);
	assert_int_equal(port_run(&a, WRITE(.length = 100000, .immediate = 5)), 10);
	port_receive(&b, 8, 0);
	assert_int_equal(port_run(&a, WRITE(.length = 100000, .immediate = 5)), 0);
	arrival = port_await(&b);
	assert_true(arrival.opcode == IBV_WC_RECV_RDMA_WITH_IMM && arrival.wr_id == 8 &&
		    arrival.byte_len == 100000);
	port_open_pair(&c, &d);
	assert_int_equal(port_run(&c, WRITE(.length = 8, .immediate = 6)), 0);
	assert_int_equal(port_await(&d).imm_data, 6);
	c.peer = b.name;
	assert_int_equal(port_run(&c, WRITE(.length = 8, .immediate = 6)), 18);
}

static void a_datagram_has_a_header_and_is_dropped_in_silence(void)
{
	a.datagram = b.datagram = true;
	port_open_pair(&a, &b);
	assert_int_equal(port_run(&a, SEND(.length = 50)), 0);
	fill_pattern(a.memory, 100, 2);
	port_receive(&b, 0, 140);
	assert_int_equal(port_run(&a, SEND(.length = 100)), 0);
	assert_int_equal(port_await(&b).byte_len, 140);
	assert_pattern(b.memory + 40, 100, 2);
}

static void a_nic_that_was_never_there_times_out(void)
{
	struct port_name nowhere;

	port_open(&a);
	nowhere = a.name;
	nowhere.gid.raw[15] = 9;
	port_connect(&a, &nowhere);
	assert_int_equal(port_run(&a, SEND(.length = 8)), 15);
}

static void limits_are_per_nic_and_a_dead_process_gives_its_share_back(void)
{
	static struct port second;
	struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_UD };

	port_open_to_peer(&a);
	attr.send_cq = attr.recv_cq = a.cq;
	if (rank) {
		barrier();
		raise(SIGKILL);
	}
	assert_null(ibv_create_qp(a.pd, &attr));
	assert_int_equal(errno, ENOMEM);
	barrier();
	while (port_run(&a, READ(.length = 8)) != 9)
		;
	while (!(second.qp = ibv_create_qp(a.pd, &attr)))
		assert_int_equal(errno, ENOMEM);
}

static void sends_complete_to_the_full_depth_while_the_receiver_does_not_poll(void)
{
	enum {
		DEPTH = 2048,
		BUFFERS = 400
	};

	a.receives = DEPTH;
	a.finite_retries = true;
	port_open_to_peer(&a);
	for (int i = 0; rank && i < DEPTH; i++)
		port_receive(&a, (size_t)i % BUFFERS * MTU, MTU);
	barrier();
	for (int i = 0; !rank && i <= DEPTH; i++) {
		fill_pattern(a.memory, MTU, (uint64_t)i);
		assert_int_equal(port_run(&a, SEND(.length = MTU - i)), i < DEPTH ? 0 : 10);
	}
	barrier();
	/* Each packet has landed, before any poll, and over the earlier ones in its buffer. */
	for (int i = DEPTH - BUFFERS; rank && i < DEPTH; i++)
		assert_pattern(a.memory + (size_t)i % BUFFERS * MTU, MTU - i, (uint64_t)i);
	for (int i = 0; rank && i < DEPTH; i++) {
		const struct ibv_wc arrival = port_await(&a);

		assert_int_equal(arrival.byte_len, MTU - i);
		assert_int_equal(arrival.wr_id, i % BUFFERS * MTU);
	}
}

static void move_both_ways(void)
{
	port_open_to_peer(&a);
	fill_pattern(a.memory, 2 * MIB, (uint64_t)rank);
	barrier();
	if (!rank) {
		assert_int_equal(port_run(&a, WRITE(.length = 2 * MIB, .remote_offset = 2 * MIB)),
				 0);
		assert_int_equal(port_run(&a, READ(.length = 2 * MIB, .offset = 2 * MIB)), 0);
		assert_int_equal(port_run(&a, WRITE(.length = 2 * MIB, .remote_offset = 3 * MIB)),
				 7);
	}
	barrier();
	assert_pattern(a.memory + 2 * MIB, 2 * MIB, (uint64_t)!rank);
}

static void rdma_works_while_the_target_sleeps(void)
{
	move_both_ways();
}

static void rdma_works_where_process_vm_readv_is_forbidden(void)
{
	forbid_system_call(SYS_process_vm_readv);
	forbid_system_call(SYS_process_vm_writev);
	move_both_ways();
	assert_int_equal(efasim_counter("nic.relayed"), rank ? 0 : 2);
}

static void rdma_to_a_stopped_process_waits_for_it(void)
{
	pid_t other = getpid();
	struct ibv_wc none;

	forbid_system_call(SYS_process_vm_readv);
	port_open_to_peer(&a);
	exchange_with_peer(&other, sizeof(other));
	if (!rank) {
		kill(other, SIGSTOP);
		while (shell("! grep -q '^State:.[^T]' /proc/%d/task/*/status", other))
			;
		assert_int_equal(port_post(&a, READ(.length = MIB)), 0);
		assert_int_equal(ibv_poll_cq(a.cq, 1, &none), 0);
		kill(other, SIGCONT);
		assert_int_equal(port_await(&a).status, IBV_WC_SUCCESS);
	}
	barrier();
}

static void the_first_generation_cannot_read_from_a_later_one(void)
{
	port_open_to_peer(&a);
	assert_int_equal(port_run(&a, READ(.length = 8)), 18);
	barrier();
}

static void a_completion_channel_wakes_a_sleeper_once_for_each_arming(void)
{
	struct ibv_cq *cq;
	void *context;

	a.with_channel = true;
	port_open_to_peer(&a);
	port_receive(&a, 0, 8);
	port_receive(&a, 0, 8);
	assert_int_equal(ibv_req_notify_cq(a.cq, 0), 0);
	assert_int_equal(poll(&(struct pollfd){ a.channel->fd, POLLIN, 0 }, 1, 0), 0);
	barrier();
	for (int i = 0; !rank && i < 2; i++)
		assert_int_equal(port_run(&a, SEND(.length = 8)), 0);
	assert_int_equal(ibv_get_cq_event(a.channel, &cq, &context), 0);
	assert_true(cq == a.cq && context == &a);
	ibv_ack_cq_events(cq, 1);
	barrier();
	assert_int_equal(poll(&(struct pollfd){ a.channel->fd, POLLIN, 0 }, 1, 20), 0);
}

/*
 * Each sender is killed at some point of a stream of sends. The next must find the inbox in order.
 */
static void killing_senders_never_wedges_their_receiver(void)
{
	struct port_name target;

	port_open(&b);
	target = b.name;
	for (size_t i = 0; i < 256; i++)
		port_receive(&b, i * MTU, MTU);
	for (uint32_t round = 1; round <= 40; round++) {
		const pid_t sender = fork_or_fail();

		if (!sender) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			setenv("EFASIM_NODE", "1", 1);
			port_open(&a);
			port_connect(&a, &target);
			fill_pattern(a.memory, MTU, round);
			for (;;)
				port_run(&a, SEND(.length = MTU, .immediate = round));
		}
		for (uint32_t got = 0; got < 1 + round * 7;) {
			const struct ibv_wc arrival = port_await(&b);

			assert_pattern(b.memory + arrival.wr_id, MTU, arrival.imm_data);
			port_receive(&b, arrival.wr_id, MTU);
			got += arrival.imm_data == round;
		}
		kill(sender, SIGKILL);
		waitpid(sender, NULL, 0);
	}
}

static void expect_old_pages(struct ibv_mr *mr, uint8_t *bytes)
{
	fill_pattern(bytes, MIB, 2);
	a.peer.memory = (uintptr_t)bytes;
	assert_int_equal(port_run(&a, READ(.length = MIB, .rkey = mr->rkey)), 0);
	assert_pattern(a.memory, MIB, 1);
	assert_int_equal(port_run(&a, WRITE(.length = MIB, .offset = MIB, .rkey = mr->rkey)), 0);
	assert_pattern(bytes, MIB, 2);
	assert_int_equal(ibv_dereg_mr(mr), 0);
}

static void a_registration_keeps_the_pages_that_it_pinned(void)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS, rights = PROT_READ | PROT_WRITE;
	uint8_t *bytes = mmap(NULL, MIB, rights, flags, -1, 0),
		*elsewhere = mmap(NULL, MIB, rights, flags, -1, 0);

	port_open_pair(&a, &b);
	for (int way = 0; way < 4; way++) {
		struct ibv_mr *mr = (ibv_reg_mr)(b.pd, bytes, MIB, ALL_ACCESS);

		fill_pattern(bytes, MIB, 1);
		if (way == 0)
			madvise(bytes, MIB, MADV_DONTNEED);
		if (way == 1)
			munmap(bytes, MIB);
		if (way == 2)
			assert_ptr_equal(
				mremap(bytes, MIB, MIB, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere),
				elsewhere);
		if (way)
			assert_ptr_equal(mmap(bytes, MIB, rights,
					      flags | (way == 3 ? MAP_FIXED : MAP_FIXED_NOREPLACE),
					      -1, 0),
					 bytes);
		expect_old_pages(mr, bytes);
	}
}

static void an_old_kernels_fork_takes_pinned_pages_unless_verbs_was_told(void)
{
	int status;

	assert_int_equal(ibv_is_fork_initialized(), IBV_FORK_DISABLED);
	assert_int_equal(rank ? ibv_fork_init() : 0, 0);
	port_open_pair(&a, &b);
	assert_int_equal(ibv_fork_init(), rank ? 0 : EINVAL);
	if (!fork_or_fail())
		_exit(msync(b.memory, 64, MS_ASYNC) != 0);
	wait(&status);
	assert_int_equal(WEXITSTATUS(status), rank);
	fill_pattern(b.memory, 64, 2);
	assert_int_equal(port_run(&a, READ(.length = 64)), 0);
	assert_int_equal(!memcmp(a.memory, b.memory, 64), rank);
}

static long hw_counter(const struct port *port, const char *name)
{
	assert_runs("cat '%s/ports/1/hw_counters/%s'", port->context->device->ibdev_path, name);
	return strtol(command_output, NULL, 10);
}

static void hw_counters_count_at_both_ends(void)
{
	port_open_pair(&a, &b);
	assert_int_equal(hw_counter(&a, "send_wrs"), 0);
	port_receive(&b, 0, MTU);
	assert_int_equal(port_run(&a, SEND(.length = 100)), 0);
	assert_int_equal(port_run(&a, READ(.length = 2000)), 0);
	while (hw_counter(&b, "rdma_read_resp_bytes") != 2000)
		usleep(50000);
	assert_true(hw_counter(&a, "send_wrs") == 1 && hw_counter(&b, "recv_bytes") == 100);
	assert_int_equal(port_run(&a, READ(.length = 30)), 0);
	assert_int_equal(port_run(&a, WRITE(.length = 7)), 0);
	assert_int_not_equal(port_run(&a, WRITE(.length = 7, .rkey = 1)), 0);
	port_restart(&a);
	assert_true(hw_counter(&a, "rdma_read_wrs") == 2 &&
		    hw_counter(&a, "rdma_read_bytes") == 2030);
	assert_true(hw_counter(&b, "rdma_write_recv_bytes") == 7 &&
		    hw_counter(&b, "send_wrs") == 0);
}

static const struct scenario scenarios[] = {
	ALONE(hw_counters_count_at_both_ends),
	SCENARIO(an_old_kernels_fork_takes_pinned_pages_unless_verbs_was_told,
		 .fault = "no-copy-on-fork"),
	ALONE(a_send_arrives_with_its_source_and_immediate),
	ALONE(a_sender_without_an_ah_is_unknown_and_may_not_use_rdma),
	ALONE(each_mistake_has_the_devices_error_and_leaves_the_qp_usable),
	ALONE(a_key_is_good_only_for_its_access_its_pd_and_its_lifetime),
	ALONE(registration_refuses_holes_and_access_that_the_nic_lacks, .profile = "p4d"),
	ALONE(a_full_send_queue_voids_the_batch_until_completions_are_polled),
	ALONE(the_library_refuses_what_the_real_one_does),
	ALONE(a_send_is_retried_until_a_receive_is_posted),
	ALONE(the_error_state_flushes_both_queues),
	ALONE(a_write_with_immediate_takes_a_receive_unless_both_say_otherwise),
	ALONE(a_datagram_has_a_header_and_is_dropped_in_silence),
	ALONE(a_nic_that_was_never_there_times_out, .profile = "p5\n[timing]\ntimeout_ms = 5"),
	SCENARIO(limits_are_per_nic_and_a_dead_process_gives_its_share_back, .one_node = true,
		 .profile = "p5\n[limits]\nqps = 2", .ends_by_signal[1] = SIGKILL),
	SCENARIO(sends_complete_to_the_full_depth_while_the_receiver_does_not_poll),
	SCENARIO(rdma_works_while_the_target_sleeps),
	SCENARIO(rdma_works_where_process_vm_readv_is_forbidden),
	SCENARIO(rdma_to_a_stopped_process_waits_for_it),
	SCENARIO(the_first_generation_cannot_read_from_a_later_one, .profile = "p4d,p5"),
	SCENARIO(a_completion_channel_wakes_a_sleeper_once_for_each_arming),
	ALONE(killing_senders_never_wedges_their_receiver, .profile = "hpc6a"),
	ALONE(a_registration_keeps_the_pages_that_it_pinned),
};

RUN_SCENARIOS(scenarios)
