// SPDX-License-Identifier: BSD-2-Clause
/* What the provider's CUDA calls do to the application's contexts and graph captures. */
#include "support/traffic.h"

CUresult cuCtxCreate_v2(CUcontext *context, unsigned int flags, CUdevice gpu);
CUresult cuCtxDestroy_v2(CUcontext context);

static void connect_for_gpus(void)
{
	node.caps = ALL_CAPS | FI_HMEM;
	connect_nodes();
}

static int forbid_cuda(struct fid_ep *endpoint)
{
	return fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, OPTION_CUDA_API_PERMITTED,
			 &(bool){ false }, sizeof(bool));
}

static void pass_bounced_messages(void)
{
	struct buffer buffer = buffer_open(GPU, MIB);

	pass_message(&buffer, 100, true, 0, false);
	pass_message(&buffer, 700000, true, 0, false);
	buffer_close(&buffer);
}

/* The primary context keeps its handle over a reset, but not its streams or pins. */
static void bouncing_goes_on_after_a_context_is_reset(void)
{
	connect_for_gpus();
	for (int round = 0; round < 3; round++) {
		use_gpu(0);
		pass_bounced_messages();
		CU(cuDevicePrimaryCtxReset_v2(0));
	}
	disconnect_nodes();
}

/* Any use of the dead context's handles would fire a fault. */
static void nothing_of_a_destroyed_context_is_used(void)
{
	CUcontext context;

	connect_for_gpus();
	CU(cuInit(0));
	CU(cuCtxCreate_v2(&context, 0, 0));
	pass_bounced_messages();
	CU(cuCtxDestroy_v2(context));
	efasim_fault_clear();
	OK(efasim_fault("fail:call=cuCtxPushCurrent"));
	const int64_t fired = efasim_counter("faults.fired");

	disconnect_nodes();
	assert_int_equal(efasim_counter("faults.fired"), fired);
}

static CUstream begin_capture(void)
{
	CUstream stream;

	CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	CU(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	return stream;
}

/* A capture that a call has disturbed ends with an error. */
static void end_capture(CUstream stream)
{
	CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
	CUgraph graph;

	CU(cuThreadExchangeStreamCaptureMode(&mode));
	assert_int_equal(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
	CU(cuStreamEndCapture(stream, &graph));
	CU(cuGraphDestroy(graph));
}

/* NCCL connects to its peers while it captures. */
static void a_demanded_probe_spares_a_capture(void)
{
	CUstream stream;

	use_gpu(0);
	stream = begin_capture();
	node.caps = FI_MSG | FI_HMEM;
	node_open(&node);
	OK(forbid_cuda(node.ep));
	node_close(&node);
	end_capture(stream);
}

static void an_endpoints_whole_life_spares_a_capture(void)
{
	static const size_t sizes[] = { 100, 5000, 700000 };
	struct buffer buffer = { .bytes = gpu_allocate(3 * MIB), .memory = GPU };
	CUstream stream;

	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		buffer_fill(&buffer, i * MIB, sizes[i], (uint64_t)rank);
	stream = begin_capture();
	connect_for_gpus();
	OK(try_register(&node, buffer.bytes, 3 * MIB, FI_HMEM_CUDA, &buffer.mr));
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		void *bytes = buffer.bytes + i * MIB, *desc = fi_mr_desc(buffer.mr);

		POST(rank ? fi_recv(node.ep, bytes, sizes[i], desc, node.peer, context_for(0)) :
			    fi_send(node.ep, bytes, sizes[i], desc, node.peer, context_for(0)));
		await(context_for(0));
	}
	barrier();
	OK(fi_close(&buffer.mr->fid));
	disconnect_nodes();
	end_capture(stream);
	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		buffer_check(&buffer, i * MIB, sizes[i], 0);
}

static void one_test_buffer_answers_for_every_nic(void)
{
	static struct node nodes[4];

	for (int nic = 0; nic < (int)COUNT_OF(nodes); nic++) {
		const bool is_refused =
			scenario->fault && (nic == 2 || !strchr(scenario->fault, ':'));

		nodes[nic] = (struct node){ .caps = FI_MSG | FI_HMEM, .nic = nic };
		node_open(&nodes[nic]);
		assert_int_equal(forbid_cuda(nodes[nic].ep), is_refused ? -FI_EOPNOTSUPP : 0);
		node_close(&nodes[nic]);
	}
	assert_int_equal(efasim_counter("cuda.allocs"), 1);
}

static void a_refusal_for_one_gpu_does_not_answer_for_another(void)
{
	node.caps = FI_MSG | FI_HMEM;
	node_open(&node);
	use_gpu(0);
	assert_int_equal(forbid_cuda(node.ep), -FI_EOPNOTSUPP);
	use_gpu(1);
	OK(forbid_cuda(node.ep));
	node_close(&node);
}

static bool efa_direct_offers_hmem(void)
{
	const struct node wanted = { .fabric_name = "efa-direct", .caps = FI_MSG | FI_HMEM };
	struct fi_info *hints = node_hints(&wanted), *list = NULL;
	const int status = fi_getinfo(fi_version(), NULL, NULL, 0, hints, &list);

	fi_freeinfo(hints);
	fi_freeinfo(list);
	return !status;
}

/* The NIC's driver cannot pin GPU memory, and CUDA has no dma-buf to offer instead. */
static void efa_direct_offers_no_hmem_where_the_drivers_rule_p2p_out(void)
{
	CU(cuInit(0));
	assert_int_equal(efa_direct_offers_hmem(), !strstr(scenario->profile, "gpudirect = no"));
	assert_int_equal(efasim_counter("cuda.contexts") + efasim_counter("mr.gpu_attempts"), 0);
}

static void a_demanded_probe_takes_hmem_from_efa_direct_on_every_nic(void)
{
	node.caps = FI_MSG | FI_HMEM;
	node_open(&node);
	assert_true(efa_direct_offers_hmem());
	assert_int_equal(forbid_cuda(node.ep), -FI_EOPNOTSUPP);
	assert_false(efa_direct_offers_hmem());
	node_close(&node);
}

static void forbid_cuda_at_once(struct fid_ep *endpoint)
{
	OK(forbid_cuda(endpoint));
}

/* The shrunk pools have far fewer bounce buffers than there are messages. */
static void the_nic_copies_where_nothing_else_may(void)
{
	const size_t count = 100, size = 1024;
	struct buffer buffer;

	node.before_enabling = forbid_cuda_at_once;
	connect_for_gpus();
	buffer = buffer_open(GPU, MIB);
	buffer_fill(&buffer, 0, count * size, (uint64_t)rank);
	for (size_t i = 0; !rank && i < count; i++) {
		POST(fi_send(node.ep, buffer.bytes + i * size, size, buffer.desc, node.peer,
			     context_for(i)));
		await(context_for(i));
	}
	barrier();
	progress_for(0.01);
	for (size_t i = 0; rank && i < count; i++)
		OK(fi_recv(node.ep, buffer.bytes + i * size, size, buffer.desc, node.peer,
			   context_for(i)));
	for (size_t i = 0; rank && i < count; i++)
		await(context_for(i));
	buffer_check(&buffer, 0, count * size, 0);
	pass_message(&buffer, 100, true, FI_INJECT, false);
	pass_atomics(&buffer, buffer_share(&buffer), 8);
	assert_int_equal(efasim_counter("cuda.copies"), copies_by_the_test);
	buffer_close(&buffer);
	disconnect_nodes();
}

/* An shm with CUDA would open the target by IPC. See Mooncake issue 2298. */
static void an_endpoint_reaches_its_own_gpu_memory(void)
{
	struct buffer from, to;

	use_gpu(0);
	node.caps = ALL_CAPS | FI_HMEM;
	node_open(&node);
	node.peer = node_insert(&node, node.name);
	from = buffer_open(GPU, 2 * MIB);
	to = buffer_open(GPU, 2 * MIB);
	buffer_fill(&from, 0, 2 * MIB, 1);
	POST(fi_read(node.ep, to.bytes, 2 * MIB, to.desc, node.peer, (uintptr_t)from.bytes,
		     fi_mr_key(from.mr), context_for(0)));
	await(context_for(0));
	buffer_check(&to, 0, 2 * MIB, 1);
	buffer_fill(&from, 0, 2 * MIB, 2);
	POST(fi_recv(node.ep, to.bytes, 2 * MIB, to.desc, node.peer, context_for(0)));
	POST(fi_send(node.ep, from.bytes, 2 * MIB, from.desc, node.peer, context_for(1)));
	await(context_for(0));
	await(context_for(1));
	buffer_check(&to, 0, 2 * MIB, 2);
	buffer_close(&from);
	buffer_close(&to);
	node_close(&node);
}

#define BOUNCED "no-p2p;no-gdrcopy"

static const struct scenario scenarios[] = {
	SCENARIO(bouncing_goes_on_after_a_context_is_reset, .fault = BOUNCED),
	SCENARIO(nothing_of_a_destroyed_context_is_used, .fault = BOUNCED),
	ALONE(a_demanded_probe_spares_a_capture),
	SCENARIO(an_endpoints_whole_life_spares_a_capture, .fault = BOUNCED),
	SCENARIO(an_endpoints_whole_life_spares_a_capture, .one_node = true, BOTH(LIBFABRIC_CUDA)),
	ALONE(one_test_buffer_answers_for_every_nic),
	ALONE(one_test_buffer_answers_for_every_nic, .fault = "no-p2p"),
	ALONE(one_test_buffer_answers_for_every_nic, .fault = "no-p2p:nic=2"),
	ALONE(a_refusal_for_one_gpu_does_not_answer_for_another, .fault = "no-p2p:gpu=0"),
	ALONE(efa_direct_offers_no_hmem_where_the_drivers_rule_p2p_out,
	      .profile = "p5\n[gpu]\ngpudirect = no\ndmabuf = no"),
	ALONE(efa_direct_offers_no_hmem_where_the_drivers_rule_p2p_out,
	      .profile = "p5\n[gpu]\ndmabuf = no"),
	ALONE(a_demanded_probe_takes_hmem_from_efa_direct_on_every_nic, .fault = "no-p2p"),
	SCENARIO(the_nic_copies_where_nothing_else_may, .fault = "no-gdrcopy",
		 .environment = "FI_EFA_SHRINK=1"),
	ALONE(an_endpoint_reaches_its_own_gpu_memory, BOTH(LIBFABRIC_CUDA)),
};

RUN_SCENARIOS(scenarios)
