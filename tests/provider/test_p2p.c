// SPDX-License-Identifier: BSD-2-Clause
/* The lazy probe: when it happens, what it decides, and what it must not decide. */
#include "include/efakit.h"
#include "support/traffic.h"

#include <pthread.h>

static struct efakit_domain_ops *efakit;

static void open_for_gpus(void)
{
	node.caps = ALL_CAPS | FI_HMEM;
	if (scenario->alone)
		node_open(&node);
	else
		connect_nodes();
	OK(fi_open_ops(&node.domain->fid, EFAKIT_DOMAIN_OPS, 0, (void **)&efakit, NULL));
}

static enum efakit_p2p_verdict verdict(int gpu)
{
	return efakit->p2p_verdict(node.domain, FI_HMEM_CUDA, gpu, NULL);
}

/* Registers a new buffer and closes it again. Returns whether the NIC could reach it. */
static bool reaches(enum memory memory, size_t size)
{
	struct buffer buffer = buffer_open(memory, size);
	const bool reachable = efakit->is_reachable(buffer.mr);

	assert_int_equal(fi_mr_key(buffer.mr) <= UINT32_MAX, reachable);
	buffer_close(&buffer);
	return reachable;
}

static void nothing_touches_a_gpu_before_the_first_gpu_buffer(void)
{
	const char *const names[] = { "cuda.contexts", "cuda.allocs", "cuda.copies",
				      "mr.gpu_attempts", "gdr.pins" };

	open_for_gpus();
	pass_a_flood(HOST, 12);
	for (size_t i = 0; i < COUNT_OF(names); i++)
		assert_int_equal(efasim_counter(names[i]), 0);
	assert_int_equal(verdict(0), EFAKIT_P2P_UNKNOWN);
	assert_true(reaches(GPU, MIB));
	assert_int_equal(verdict(0), EFAKIT_P2P_SUPPORTED);
	/* The context and the allocation are the test's own. */
	assert_int_equal(efasim_counter("cuda.contexts"), 1);
	assert_int_equal(efasim_counter("cuda.allocs"), 1);
	assert_int_equal(efasim_counter("mr.gpu_attempts"), 1);
	disconnect_nodes();
}

static void once_unsupported_no_registration_is_tried_again(void)
{
	static struct node second = { .caps = ALL_CAPS | FI_HMEM };
	struct fid_mr *mr;
	int64_t attempts;

	open_for_gpus();
	assert_false(reaches(GPU, MIB));
	assert_int_equal(verdict(0), EFAKIT_P2P_UNSUPPORTED);
	attempts = efasim_counter("mr.gpu_attempts");
	assert_in_range(attempts, 1, 3);
	pass_a_flood(GPU, 24);
	node_open(&second);
	OK(try_register(&second, gpu_allocate(MIB), MIB, FI_HMEM_CUDA, &mr));
	OK(fi_close(&mr->fid));
	node_close(&second);
	assert_int_equal(efasim_counter("mr.gpu_attempts"), attempts);
	assert_int_equal(efasim_counter("nic.gpu_bytes"), 0);
	disconnect_nodes();
}

/* See libfabric issue 12019: only dma-buf registration works. */
static void one_way_of_registering_is_enough(void)
{
	const bool by_dmabuf = scenario->fault && !strcmp(scenario->fault, "no-peermem");
	int64_t attempts;

	open_for_gpus();
	assert_true(reaches(GPU, MIB));
	attempts = efasim_counter("mr.gpu_attempts");
	assert_true(reaches(GPU, MIB));
	assert_int_equal(efasim_counter("mr.gpu_attempts"), attempts + 1);
	assert_int_equal(efasim_counter("mr.gpu_dmabuf"), by_dmabuf ? 2 : 0);
	node_close(&node);
}

static void the_verdict_is_for_one_nic_and_one_gpu(void)
{
	static struct node other_nic = { .caps = ALL_CAPS | FI_HMEM, .nic = 1 };
	struct fid_mr *mr;

	open_for_gpus();
	assert_false(reaches(GPU, MIB));
	node_open(&other_nic);
	OK(try_register(&other_nic, gpu_allocate(MIB), MIB, FI_HMEM_CUDA, &mr));
	assert_true(efakit->is_reachable(mr));
	OK(fi_close(&mr->fid));
	use_gpu(1);
	assert_true(reaches(GPU, MIB));
	assert_true(verdict(0) == EFAKIT_P2P_UNSUPPORTED && verdict(1) == EFAKIT_P2P_SUPPORTED);
	node_close(&other_nic);
	node_close(&node);
}

static void a_shortage_bounces_one_buffer_and_latches_nothing(void)
{
	open_for_gpus();
	assert_false(reaches(GPU, 8 * MIB));
	assert_int_not_equal(verdict(0), EFAKIT_P2P_UNSUPPORTED);
	assert_true(reaches(GPU, MIB));
	node_close(&node);
}

static void a_bad_pointer_is_the_callers_error(void)
{
	static uint8_t host[4096];
	uint8_t *gpu = gpu_allocate(4 * MIB);
	struct fid_mr *mr;

	open_for_gpus();
	assert_int_equal(try_register(&node, host, sizeof(host), FI_HMEM_CUDA, &mr), -FI_EINVAL);
	assert_int_equal(try_register(&node, gpu + MIB, 4 * MIB, FI_HMEM_CUDA, &mr), -FI_EINVAL);
	assert_int_equal(try_register(&node, gpu, MIB, FI_HMEM_NEURON, &mr), -FI_ENOSYS);
	assert_int_equal(efasim_counter("mr.gpu_attempts"), 0);
	assert_int_equal(verdict(0), EFAKIT_P2P_UNKNOWN);
	node_close(&node);
}

static void memory_that_no_nic_can_reach_bounces_and_latches_nothing(void)
{
	open_for_gpus();
	assert_false(reaches(GPU_MANAGED, MIB));
	assert_false(reaches(GPU_UNREACHABLE, MIB));
	assert_int_equal(verdict(0), EFAKIT_P2P_UNKNOWN);
	assert_true(reaches(GPU_MAPPED, 6 * MIB));
	node_close(&node);
}

static pthread_barrier_t start;

static void *register_with_no_context(void *gpu)
{
	struct fid_mr *mr;
	CUcontext context;

	pthread_barrier_wait(&start);
	OK(try_register(&node, gpu, MIB, FI_HMEM_CUDA, &mr));
	CU(cuCtxGetCurrent(&context));
	assert_null(context);
	OK(fi_close(&mr->fid));
	return NULL;
}

static void racing_threads_probe_once(void)
{
	pthread_t threads[16];

	open_for_gpus();
	pthread_barrier_init(&start, NULL, COUNT_OF(threads));
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		OK(pthread_create(&threads[i], NULL, register_with_no_context, gpu_allocate(MIB)));
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		pthread_join(threads[i], NULL);
	assert_in_range(efasim_counter("mr.gpu_attempts"), 1, 4);
	node_close(&node);
}

static int set_mode(struct fid_ep *endpoint, int mode)
{
	return fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P, &mode, sizeof(mode));
}

static int forbid_cuda(struct fid_ep *endpoint)
{
	return fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, OPTION_CUDA_API_PERMITTED,
			 &(bool){ false }, sizeof(bool));
}

static void an_option_that_demands_p2p_gets_a_true_answer_and_leaves_nothing(void)
{
	const int expected = scenario->fault ? -FI_EOPNOTSUPP : 0;
	unsigned int flags;
	int64_t registered;
	int active;

	open_for_gpus();
	registered = efasim_counter("mr.bytes");
	OK(set_mode(node.ep, FI_HMEM_P2P_PREFERRED));
	assert_int_equal(efasim_counter("cuda.contexts"), 0);
	assert_int_equal(rank ? forbid_cuda(node.ep) : set_mode(node.ep, FI_HMEM_P2P_REQUIRED),
			 expected);
	assert_int_equal(rank ? set_mode(node.ep, FI_HMEM_P2P_REQUIRED) : forbid_cuda(node.ep),
			 expected);
	assert_int_equal(efasim_counter("cuda.contexts"), 1);
	assert_int_equal(efasim_counter("mr.bytes"), registered);
	CU(cuDevicePrimaryCtxGetState(0, &flags, &active));
	assert_false(active);
	disconnect_nodes();
}

static void an_endpoint_that_requires_p2p_fails_rather_than_bounce(void)
{
	struct buffer buffer;

	open_for_gpus();
	OK(set_mode(node.ep, FI_HMEM_P2P_REQUIRED));
	node.peer = node_insert(&node, node.name);
	buffer = buffer_open(GPU_UNREACHABLE, MIB);
	assert_int_equal(fi_send(node.ep, buffer.bytes, 8, buffer.desc, node.peer, NULL),
			 -FI_EOPNOTSUPP);
	assert_int_equal(fi_recv(node.ep, buffer.bytes, 8, buffer.desc, FI_ADDR_UNSPEC, NULL),
			 -FI_EOPNOTSUPP);
	buffer_close(&buffer);
	node_close(&node);
}

static void where_p2p_is_forbidden_everything_bounces(void)
{
	struct buffer before;

	open_for_gpus();
	before = buffer_open(GPU, 2 * MIB);
	if (!scenario->environment)
		OK(set_mode(node.ep, FI_HMEM_P2P_DISABLED));
	FOR_EACH_SIZE(size)
		pass_message(&before, size, true, 0, false);
	pass_a_flood(GPU, 12);
	assert_int_equal(efasim_counter("mr.gpu_attempts"), !scenario->environment);
	assert_int_equal(efasim_counter("nic.gpu_bytes"), 0);
	buffer_close(&before);
	disconnect_nodes();
}

/* Any copy by the provider would fail, as the test makes its own with another function. */
static void an_endpoint_that_may_not_call_cuda_does_not(void)
{
	open_for_gpus();
	OK(forbid_cuda(node.ep));
	pass_a_flood(GPU, 36);
	assert_int_equal(efasim_counter("gdr.copies"), 0);
	disconnect_nodes();
}

static const struct scenario scenarios[] = {
	SCENARIO(nothing_touches_a_gpu_before_the_first_gpu_buffer),
	SCENARIO(nothing_touches_a_gpu_before_the_first_gpu_buffer, BOTH(LIBFABRIC_2_6)),
	SCENARIO(nothing_touches_a_gpu_before_the_first_gpu_buffer, BOTH(LIBFABRIC_CUDA)),
	SCENARIO(once_unsupported_no_registration_is_tried_again, .fault = "no-p2p",
		 .environment = "FI_LOG_LEVEL=warn FI_LOG_PROV=efa",
		 .says = "P2P between rdmap16s0 and GPU 0 is unsupported"),
	SCENARIO(once_unsupported_no_registration_is_tried_again, .fault = "no-dmabuf;no-peermem"),
	SCENARIO(once_unsupported_no_registration_is_tried_again, .profile = "g4dn"),
	ALONE(one_way_of_registering_is_enough, .fault = "no-peermem"),
	ALONE(one_way_of_registering_is_enough, .fault = "no-dmabuf"),
	ALONE(one_way_of_registering_is_enough, .profile = "p5\n[gpu]\ndmabuf = no"),
	ALONE(one_way_of_registering_is_enough, .environment = "FI_HMEM_CUDA_USE_DMABUF=0"),
	ALONE(the_verdict_is_for_one_nic_and_one_gpu, .fault = "no-p2p:nic=0,gpu=0"),
	ALONE(a_shortage_bounces_one_buffer_and_latches_nothing, .fault = "bar1:bytes=4M"),
	ALONE(a_shortage_bounces_one_buffer_and_latches_nothing,
	      .fault = "bar1:bytes=4M;no-dmabuf"),
	ALONE(a_shortage_bounces_one_buffer_and_latches_nothing,
	      .fault = "bar1:bytes=4M;no-peermem"),
	ALONE(a_shortage_bounces_one_buffer_and_latches_nothing,
	      .fault = "fail:call=reg_mr,memory=gpu,errno=ENOMEM,count=2"),
	ALONE(a_shortage_bounces_one_buffer_and_latches_nothing,
	      .fault = "fail:call=reg_mr,memory=gpu,errno=EPERM,count=2"),
	ALONE(a_bad_pointer_is_the_callers_error),
	ALONE(memory_that_no_nic_can_reach_bounces_and_latches_nothing),
	ALONE(racing_threads_probe_once, .fault = "no-p2p"),
	SCENARIO(an_option_that_demands_p2p_gets_a_true_answer_and_leaves_nothing),
	SCENARIO(an_option_that_demands_p2p_gets_a_true_answer_and_leaves_nothing,
		 .fault = "no-p2p"),
	ALONE(an_endpoint_that_requires_p2p_fails_rather_than_bounce),
	SCENARIO(where_p2p_is_forbidden_everything_bounces),
	SCENARIO(where_p2p_is_forbidden_everything_bounces, .environment = "FI_HMEM_DISABLE_P2P=1"),
	SCENARIO(an_endpoint_that_may_not_call_cuda_does_not,
		 .fault = "no-gdrcopy;fail:call=cuMemcpyHtoDAsync;fail:call=cuMemcpyDtoHAsync"),
};

RUN_SCENARIOS(scenarios)
