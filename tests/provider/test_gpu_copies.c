// SPDX-License-Identifier: BSD-2-Clause
/* How data gets into and out of a GPU, and what a program may be doing with that GPU meanwhile. */
#include "support/traffic.h"

#include <pthread.h>

static struct buffer buffer;

static void begin(enum memory memory)
{
	node.caps |= (node.fabric_name ? FI_MSG | FI_RMA : ALL_CAPS) | FI_HMEM;
	connect_nodes();
	buffer = buffer_open(memory, 6 * MIB);
}

static void end(void)
{
	barrier();
	buffer_close(&buffer);
	disconnect_nodes();
}

static void pass_messages(void)
{
	FOR_EACH_SIZE(size)
		pass_message(&buffer, size, true, 0, size % 2);
	pass_message(&buffer, 5 * MIB, true, 0, false);
}

static int64_t cuda_copies(void)
{
	return efasim_counter("cuda.copies") - copies_by_the_test;
}

static void a_small_message_lands_by_the_cheapest_way_there_is(void)
{
	const bool has_gdrcopy = !scenario->fault && !scenario->environment;
	const bool has_p2p = !scenario->fault || !strstr(scenario->fault, "no-p2p");

	begin(GPU);
	pass_message(&buffer, 1000, true, 0, false);
	assert_int_equal(efasim_counter("gdr.copies"), rank && has_gdrcopy);
	assert_int_equal(efasim_counter("nic.reads"), rank && !has_gdrcopy && has_p2p);
	assert_int_equal(cuda_copies(), !has_p2p);
	end();
}

static void bounced_data_is_copied_in_batches(void)
{
	begin(GPU);
	pass_message(&buffer, 5 * MIB, true, 0, false);
	assert_in_range(cuda_copies(), 1, 5 * MIB / (200 * KIB));
	end();
}

/* See libfabric commit 689db7061: gdrcopy cannot pin the buffer. */
static void where_gdrcopy_cannot_pin_cuda_copies_and_nothing_is_unpinned(void)
{
	begin(GPU);
	assert_int_equal(efasim_counter("gdr.pins"), 0);
	pass_messages();
	assert_true(cuda_copies() > 0 && !efasim_counter("gdr.copies"));
	efasim_fault_clear();
	OK(efasim_fault("fail:call=gdr_unpin_buffer"));
	OK(efasim_fault("fail:call=gdr_unmap"));
	const int64_t fired = efasim_counter("faults.fired");

	end();
	assert_int_equal(efasim_counter("faults.fired"), fired);
}

/* See libfabric issue 12861: the program uses GPU 3 of 8. */
static void a_program_on_gpu_3_has_nothing_made_on_gpu_0(void)
{
	unsigned int flags;
	int active;

	use_gpu(3);
	begin(GPU);
	pass_messages();
	CU(cuDevicePrimaryCtxGetState(0, &flags, &active));
	assert_false(active);
	assert_int_equal(efasim_counter("cuda.contexts"), 1);
	end();
}

static void *register_and_pass(void *bytes)
{
	CUcontext context;
	struct fid_mr *mr;

	OK(try_register(&node, bytes, MIB, FI_HMEM_CUDA, &mr));
	POST(rank ? fi_recv(node.ep, bytes, MIB, fi_mr_desc(mr), node.peer, context_for(0)) :
		    fi_send(node.ep, bytes, MIB, fi_mr_desc(mr), node.peer, context_for(0)));
	await(context_for(0));
	OK(fi_close(&mr->fid));
	CU(cuCtxGetCurrent(&context));
	assert_null(context);
	return NULL;
}

/* See Mooncake issue 3177: a thread has no CUDA context. */
static void a_thread_with_no_context_registers_and_sends(void)
{
	pthread_t thread;

	begin(GPU);
	buffer_fill(&buffer, 0, MIB, (uint64_t)rank);
	OK(pthread_create(&thread, NULL, register_and_pass, buffer.bytes));
	pthread_join(thread, NULL);
	buffer_check(&buffer, 0, MIB, 0);
	end();
}

/* See libfabric issue 12853: the memory comes from cuMemCreate(). */
static void virtual_memory_of_several_mappings_works(void)
{
	begin(GPU_MAPPED);
	pass_messages();
	assert_int_equal(efasim_counter("nic.gpu_bytes") > 0, !scenario->fault);
	end();
}

/*
 * A touch of a device address by the CPU would end the process. See libfabric issue 8452: a node
 * has P2P but no RDMA read.
 */
static void gpu_messages_arrive(void)
{
	begin(GPU);
	pass_messages();
	end();
}

static void a_region_may_be_given_as_a_dmabuf(void)
{
	struct mr_dmabuf dmabuf = { .offset = MIB, .length = 4 * MIB };
	const struct {
		struct fi_mr_attr attr;
		uint64_t newer[8];
	} request = { { .mr_iov = (const struct iovec *)&dmabuf,
			.iov_count = 1,
			.access = FI_SEND | FI_RECV,
			.iface = FI_HMEM_CUDA },
		      { 0 } };
	struct buffer part = { .memory = GPU };

	begin(GPU);
	dmabuf.base = buffer.bytes;
	part.bytes = buffer.bytes + MIB;
	CU(cuMemGetHandleForAddressRange(&dmabuf.fd, (uintptr_t)buffer.bytes, 6 * MIB,
					 CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));
	OK(fi_mr_regattr(node.domain, &request.attr, MR_FLAG_DMABUF, &part.mr));
	close(dmabuf.fd);
	part.desc = fi_mr_desc(part.mr);
	pass_message(&part, 3 * MIB, true, 0, false);
	assert_int_equal(efasim_counter("mr.gpu_dmabuf"), scenario->fault ? 0 : 2);
	OK(fi_close(&part.mr->fid));
	end();
}

/* The default stream is blocked, as it is by a CUDA kernel that waits for the network. */
static void work_that_blocks_the_default_stream_delays_no_copy(void)
{
	uint32_t *flag;

	begin(GPU);
	buffer_fill(&buffer, 0, MIB, (uint64_t)rank);
	CU(cuMemHostAlloc((void **)&flag, 8, 0));
	*flag = 0;
	CU(cuStreamWaitValue32_v2(NULL, (uintptr_t)flag, 1, CU_STREAM_WAIT_VALUE_EQ));
	POST(rank ? fi_recv(node.ep, buffer.bytes, MIB, buffer.desc, node.peer, context_for(0)) :
		    fi_send(node.ep, buffer.bytes, MIB, buffer.desc, node.peer, context_for(0)));
	await(context_for(0));
	__atomic_store_n(flag, 1, __ATOMIC_RELEASE);
	buffer_check(&buffer, 0, MIB, 0);
	end();
}

static void a_copy_that_fails_is_an_error_and_the_next_message_arrives(void)
{
	begin(GPU);
	complete_handshake();
	for (size_t size = 100; size < 6 * MIB; size *= 30) {
		if (rank) {
			OK(efasim_fault("fail:call=cuMemcpyHtoDAsync,count=1"));
			POST(fi_trecv(node.ep, buffer.bytes, size, buffer.desc, node.peer, 0, 0,
				      context_for(0)));
			assert_int_equal(await_completion(context_for(0)).entry.err, FI_EIO);
		} else {
			POST(fi_tsend(node.ep, buffer.bytes, size, buffer.desc, node.peer, 0,
				      context_for(0)));
			await(context_for(0));
		}
		pass_message(&buffer, size, true, 0, false);
	}
	end();
}

static void efa_direct_uses_gpu_memory_in_place(void)
{
	struct remote remote;

	node.fabric_name = "efa-direct";
	begin(GPU);
	remote = buffer_share(&buffer);
	pass_message(&buffer, 8, false, 0, false);
	pass_write(&buffer, remote, MIB, FI_REMOTE_CQ_DATA);
	pass_read(&buffer, remote, MIB);
	assert_int_equal(cuda_copies() + efasim_counter("gdr.copies"), 0);
	end();
}

static void efa_direct_refuses_gpu_memory_that_it_cannot_reach(void)
{
	struct fi_info *hints, *list;
	struct fid_mr *mr;

	node = (struct node){ .fabric_name = "efa-direct", .caps = FI_MSG | FI_HMEM };
	node_open(&node);
	assert_int_equal(try_register(&node, gpu_allocate(MIB), MIB, FI_HMEM_CUDA, &mr),
			 -FI_EOPNOTSUPP);
	hints = node_hints(&node);
	assert_int_equal(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &list), -FI_ENODATA);
	fi_freeinfo(hints);
	node_close(&node);
}

#define WITH_AND_WITHOUT_P2P(function, ...) \
	SCENARIO(function, __VA_ARGS__), SCENARIO(function, .fault = "no-p2p", __VA_ARGS__)
#define WITH_STOCK(end, ...) \
	SCENARIO(gpu_messages_arrive, .stock[end] = true, BOTH(LIBFABRIC_CUDA), __VA_ARGS__)

static const struct scenario scenarios[] = {
	SCENARIO(a_small_message_lands_by_the_cheapest_way_there_is),
	SCENARIO(a_small_message_lands_by_the_cheapest_way_there_is, .fault = "no-gdrcopy"),
	SCENARIO(a_small_message_lands_by_the_cheapest_way_there_is,
		 .environment = "FI_HMEM_CUDA_USE_GDRCOPY=0"),
	SCENARIO(a_small_message_lands_by_the_cheapest_way_there_is, .fault = "no-gdrcopy;no-p2p"),
	SCENARIO(bounced_data_is_copied_in_batches, .fault = "no-gdrcopy;no-p2p"),
	SCENARIO(where_gdrcopy_cannot_pin_cuda_copies_and_nothing_is_unpinned,
		 .fault = "no-p2p;fail:call=gdr_pin_buffer"),
	WITH_AND_WITHOUT_P2P(a_program_on_gpu_3_has_nothing_made_on_gpu_0),
	WITH_AND_WITHOUT_P2P(a_thread_with_no_context_registers_and_sends),
	WITH_AND_WITHOUT_P2P(virtual_memory_of_several_mappings_works),
	WITH_AND_WITHOUT_P2P(a_region_may_be_given_as_a_dmabuf, BOTH(LIBFABRIC_2_6)),
	WITH_AND_WITHOUT_P2P(gpu_messages_arrive, .one_node = true, BOTH(LIBFABRIC_2_6)),
	SCENARIO(gpu_messages_arrive, .profile = "p4d\n[nic]\nrdma_read = no"),
	SCENARIO(gpu_messages_arrive, .fault = "no-p2p;no-gdrcopy",
		 .environment = "EFASIM_GPU_COSTS=yes"),
	WITH_STOCK(0),
	WITH_STOCK(1),
	WITH_STOCK(0, .fault = "no-p2p"),
	WITH_STOCK(1, .fault = "no-p2p"),
	WITH_STOCK(0, .fault = "no-p2p:node=1"),
	WITH_STOCK(1, .fault = "no-p2p:node=1"),
	SCENARIO(work_that_blocks_the_default_stream_delays_no_copy, .fault = "no-p2p;no-gdrcopy"),
	SCENARIO(a_copy_that_fails_is_an_error_and_the_next_message_arrives,
		 .fault = "no-p2p;no-gdrcopy"),
	SCENARIO(efa_direct_uses_gpu_memory_in_place),
	ALONE(efa_direct_refuses_gpu_memory_that_it_cannot_reach, .profile = "g4dn",
	      .says = "this fabric has no bounce buffers"),
};

RUN_SCENARIOS(scenarios)
