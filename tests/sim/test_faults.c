// SPDX-License-Identifier: BSD-2-Clause
/* Each fault does what it says, and only where its keys say. */
#include "support/gpu.h"
#include "support/nic.h"

static struct port a, b;

/* Returns 0 or the errno. */
static int outcome_of(struct ibv_mr *mr)
{
	return mr ? ibv_dereg_mr(mr) : errno;
}

static void expect_gpu_registration(int by_address, int by_dmabuf, bool gdrcopy)
{
	void *gpu = gpu_allocate(MIB), *gdr = gdr_open();

	port_open(&a);
	assert_int_equal(outcome_of((ibv_reg_mr)(a.pd, gpu, MIB, 0)), by_address);
	assert_int_equal(outcome_of(register_by_dmabuf(a.pd, gpu, MIB)), by_dmabuf);
	assert_int_equal(gdr != NULL, gdrcopy);
	assert_int_equal(efasim_counter("mr.gpu_attempts"), 2);
	assert_int_equal(efasim_counter("mr.gpu_registered"), !by_address + !by_dmabuf);
	assert_int_equal(efasim_counter("mr.host_registered"), 1);
	assert_int_equal(efasim_counter("mr.bytes"), PORT_MEMORY);
	if (gdr)
		gdr_close(gdr);
}

static void no_p2p_refuses_both_ways(void)
{
	expect_gpu_registration(EFAULT, 524, true);
}

static void no_dmabuf_refuses_only_dmabuf(void)
{
	expect_gpu_registration(0, EPROTONOSUPPORT, true);
}

static void no_peermem_refuses_only_peermem(void)
{
	expect_gpu_registration(EFAULT, 0, true);
}

static void no_gdrcopy_refuses_only_gdrcopy(void)
{
	expect_gpu_registration(0, 0, false);
}

static void fail_for_reg_mr_covers_every_registration_call_on_that_memory(void)
{
	expect_gpu_registration(ENOMEM, ENOMEM, true);
}

static void a_fault_for_another_node_nic_or_gpu_does_nothing(void)
{
	expect_gpu_registration(0, 0, true);
}

static void fail_skips_then_counts_and_can_be_cleared(void)
{
	port_open(&a);
	assert_int_equal(efasim_fault("fail:call=ibv_reg_mr,errno=EIO,after=2,count=3"), 0);
	for (int i = 0; i < 7; i++)
		assert_int_equal(outcome_of((ibv_reg_mr)(a.pd, a.memory, 8, 0)),
				 i >= 2 && i < 5 ? EIO : 0);
	assert_int_equal(efasim_fault("fail:call=post_send,errno=EBUSY"), 0);
	assert_int_equal(efasim_fault("fail:call=cuMemAlloc,errno=ENOMEM"), 0);
	assert_int_equal(efasim_fault("fail:call=gdr_open"), 0);
	port_connect(&a, &a.name);
	use_gpu(0);
	assert_int_equal(port_post(&a, READ(.length = 8)), EBUSY);
	assert_int_equal(cuMemAlloc_v2(&(CUdeviceptr){ 0 }, 8), CUDA_ERROR_OUT_OF_MEMORY);
	assert_null(gdr_open());
	efasim_fault_clear();
	assert_int_equal(port_run(&a, READ(.length = 8)), 0);
	/* The fault from the command line survives the clearing. */
	assert_null(ibv_create_comp_channel(a.context));
}

static void bad_specs_and_counter_names_are_refused(void)
{
	const char *const specs[] = { "",
				      "dealy:us=1",
				      "delay",
				      "delay:us=-1",
				      "delay:us=1,us=2",
				      "rnr:p=2",
				      "rnr:depth=1",
				      "fail:call=nothing",
				      "memlock:bytes=8X",
				      NULL };

	for (size_t i = 0; i < COUNT_OF(specs); i++)
		assert_true(efasim_fault(specs[i]) < 0);
	assert_true(efasim_counter("nic.send") < 0);
}

static void delay_runs_a_request_later_and_reads_its_buffer_only_then(void)
{
	double start;

	port_open_pair(&a, &b);
	port_receive(&b, 0, 64);
	start = seconds_now();
	assert_int_equal(port_post(&a, SEND(.length = 64)), 0);
	fill_pattern(a.memory, 64, 9);
	assert_int_equal(efasim_counter("nic.sends"), 0);
	port_await(&b);
	assert_true(seconds_now() - start >= 0.5);
	assert_pattern(b.memory, 64, 9);
}

static void late_completion_delivers_at_once(void)
{
	struct ibv_wc found;
	double start;

	port_open_pair(&a, &b);
	port_receive(&b, 0, 64);
	start = seconds_now();
	assert_int_equal(port_post(&a, SEND(.length = 64)), 0);
	assert_int_equal(ibv_poll_cq(b.cq, 1, &found), 1);
	port_await(&a);
	assert_true(seconds_now() - start >= 0.1);
}

static void reorder_lets_only_so_many_overtake(void)
{
	enum {
		COUNT = 200,
		DEPTH = 4
	};
	uint32_t order[COUNT], overtaken = 0, sum = 0;

	port_open_pair(&a, &b);
	for (uint32_t i = 1; i <= COUNT; i++)
		port_receive(&b, 0, 8);
	for (uint32_t i = 1; i <= COUNT; i++)
		assert_int_equal(port_post(&a, SEND(.length = 8, .immediate = i)), 0);
	for (int i = 0; i < COUNT; i++) {
		uint32_t passed_by = 0;

		sum += order[i] = port_await(&b).imm_data;
		for (int earlier = 0; earlier < i; earlier++)
			passed_by += order[earlier] > order[i];
		assert_in_range(passed_by, 0, DEPTH);
		overtaken += passed_by > 0;
	}
	assert_int_equal(sum, COUNT * (COUNT + 1) / 2);
	assert_true(overtaken > 0);
}

static void rnr_uses_up_the_retry_count(void)
{
	a.finite_retries = true;
	a.retries = 3;
	port_open_pair(&a, &b);
	port_receive(&b, 0, 8);
	assert_int_equal(port_run(&a, SEND(.length = 8)), 10);
	assert_int_equal(efasim_counter("nic.rnr"), 4);
	assert_int_equal(port_run(&a, SEND(.length = 8)), 0);
	assert_int_equal(efasim_counter("nic.rnr"), 6);
}

static void a_probability_is_drawn_from_the_seed(void)
{
	uint64_t draws = 0, other;

	port_open(&a);
	assert_int_equal(efasim_fault("fail:call=reg_mr,p=0.5"), 0);
	for (int i = 0; i < 64; i++)
		draws = draws << 1 | !outcome_of((ibv_reg_mr)(a.pd, a.memory, 8, 0));
	other = draws;
	exchange_with_peer(&other, sizeof(other));
	assert_in_range(__builtin_popcountll(draws), 16, 48);
	assert_int_equal(draws == other, scenario->one_node);
}

static void memlock_limits_host_memory_in_all(void)
{
	struct ibv_mr *second;

	port_open(&a);
	second = (ibv_reg_mr)(a.pd, a.memory, PORT_MEMORY, 0);
	assert_non_null(second);
	assert_int_equal(outcome_of((ibv_reg_mr)(a.pd, a.memory, 8, 0)), ENOMEM);
	assert_int_equal(outcome_of((ibv_reg_mr)(a.pd, gpu_allocate(16 * MIB), 16 * MIB, 0)), 0);
	assert_int_equal(ibv_dereg_mr(second), 0);
	assert_int_equal(outcome_of((ibv_reg_mr)(a.pd, a.memory, 8, 0)), 0);
}

static void exhaust_limits_one_resource_of_one_nic(void)
{
	struct ibv_mr *mr;

	port_open_pair(&a, &b);
	assert_int_equal(efasim_fault("exhaust:resource=mr,limit=2,nic=0"), 0);
	mr = (ibv_reg_mr)(a.pd, a.memory, 1, 0);
	assert_true(mr && !(ibv_reg_mr)(a.pd, a.memory, 1, 0) && errno == ENOMEM);
	assert_true(!ibv_dealloc_pd(ibv_alloc_pd(a.context)) && !ibv_dereg_mr(mr) &&
		    (ibv_reg_mr)(a.pd, a.memory, 1, 0));
	assert_int_equal(efasim_fault("exhaust:resource=pages,limit=1026"), 0);
	assert_null((ibv_reg_mr)(b.pd, b.memory + 1, 8192, 0));
	assert_non_null((ibv_reg_mr)(b.pd, b.memory, 8192, 0));
	assert_int_equal(efasim_fault("exhaust:resource=cq"), 0);
	assert_null(ibv_create_cq(b.context, 1, NULL, NULL, 0));
	assert_int_equal(efasim_counter("faults.fired"), 3);
}

static void a_full_completion_queue_loses_what_comes_after(void)
{
	struct ibv_wc entries[20];

	a.completions = scenario->fault ? 64 : 8;
	port_open_pair(&a, &b);
	for (int count = 8; count <= 11; count += 3) {
		for (int i = 0; i < count; i++)
			assert_int_equal(port_post(&a, WRITE(.length = 8, .id = (uint64_t)i)), 0);
		assert_int_equal(ibv_poll_cq(a.cq, 20, entries), 8);
		assert_int_equal(entries[7].wr_id, 7);
		assert_int_equal(efasim_counter("nic.lost_completions"), count - 8);
	}
	assert_int_equal(port_run(&a, WRITE(.length = 8)), 0);
}

static void with_qp_reuse_the_next_queue_pair_inherits_packets_and_completions(void)
{
	port_open_pair(&a, &b);
	for (size_t i = 0; i < 3; i++)
		port_receive(&b, 0, 8);
	assert_int_equal(port_post(&a, SEND(.length = 1)) || port_post(&a, SEND(.length = 2)), 0);
	port_restart(&a);
	/*
	 * From rdma-core 63 the real library refuses the old CQE. The stand-in plays an older
	 * release here.
	 */
	if (getenv("EFASIM_VERBS"))
		assert_int_equal(ibv_poll_cq(a.cq, 1, &(struct ibv_wc){ 0 }), -EINVAL);
	else
		assert_int_equal(port_await(&a).qp_num, a.qp->qp_num);
	assert_int_equal(port_run(&a, SEND(.length = 3)), 0);
	for (const char *length = "132"; *length; length++) {
		const struct ibv_wc arrival = port_await(&b);

		assert_true(arrival.byte_len == (uint32_t)(*length - '0') &&
			    arrival.src_qp == a.qp->qp_num);
	}
}

/* The clock is virtual, so these times are the model's and not the machine's. */
static void link_takes_the_profiles_latency_and_shares_its_rate(void)
{
	double start;

	port_open_pair(&a, &b);
	start = seconds_now();
	assert_int_equal(port_run(&a, WRITE(.length = 8)), 0);
	assert_in_range((seconds_now() - start) * 1e6, 2 * 16, 2 * 16 + 1);
	start = seconds_now();
	assert_int_equal(port_post(&a, WRITE(.length = 1250000)), 0);
	assert_int_equal(port_run(&a, WRITE(.length = 1250000)) + port_await(&a).vendor_err, 0);
	assert_in_range((seconds_now() - start) * 1e6, 200 + 2 * 16, 200 + 2 * 16 + 1);
}

static void link_delays_on_the_real_clock_too(void)
{
	double start;

	port_open_pair(&a, &b);
	start = seconds_now();
	assert_int_equal(port_run(&a, READ(.length = 8)), 0);
	assert_true(seconds_now() - start >= 2 * 0.005);
}

static const struct scenario scenarios[] = {
	ALONE(exhaust_limits_one_resource_of_one_nic),
	ALONE(a_full_completion_queue_loses_what_comes_after, .says = "8 entries has overrun"),
	ALONE(a_full_completion_queue_loses_what_comes_after, .fault = "cq-overrun:limit=8,nic=0"),
	ALONE(with_qp_reuse_the_next_queue_pair_inherits_packets_and_completions,
	      .fault = "qp-reuse;hold:size=2"),
	ALONE(link_takes_the_profiles_latency_and_shares_its_rate, .fault = "link",
	      .environment = "EFASIM_IN_PROCESS=1"),
	ALONE(link_delays_on_the_real_clock_too, .fault = "link",
	      .profile = "p5\n[timing]\nlatency_us = 5000"),
	ALONE(no_p2p_refuses_both_ways, .fault = "no-p2p"),
	ALONE(no_p2p_refuses_both_ways, .profile = "p5\n[gpu]\ngpudirect = no"),
	ALONE(no_dmabuf_refuses_only_dmabuf, .fault = "no-dmabuf"),
	ALONE(no_peermem_refuses_only_peermem, .fault = "no-peermem"),
	ALONE(no_gdrcopy_refuses_only_gdrcopy, .fault = "no-gdrcopy"),
	ALONE(fail_for_reg_mr_covers_every_registration_call_on_that_memory,
	      .fault = "fail:call=reg_mr,memory=gpu,errno=ENOMEM"),
	ALONE(a_fault_for_another_node_nic_or_gpu_does_nothing,
	      .fault = "no-p2p:node=1;no-p2p:nic=1;no-p2p:gpu=1"),
	ALONE(fail_skips_then_counts_and_can_be_cleared, .fault = "fail:call=create_comp_channel"),
	ALONE(bad_specs_and_counter_names_are_refused, .says = "did you mean 'nic.sends'?"),
	ALONE(delay_runs_a_request_later_and_reads_its_buffer_only_then,
	      .fault = "delay:us=500000"),
	ALONE(late_completion_delivers_at_once, .fault = "late-completion:us=100000"),
	ALONE(reorder_lets_only_so_many_overtake, .fault = "reorder:depth=4"),
	ALONE(rnr_uses_up_the_retry_count, .fault = "rnr:count=6"),
	SCENARIO(a_probability_is_drawn_from_the_seed, .one_node = true),
	SCENARIO(a_probability_is_drawn_from_the_seed),
	ALONE(memlock_limits_host_memory_in_all, .fault = "memlock:bytes=8M"),
};

RUN_SCENARIOS(scenarios)
