// SPDX-License-Identifier: BSD-2-Clause
/*
 * Dma-bufs that only the NIC can touch: those of other accelerators, and those with no address. The
 * simulated GPU lends the memory, so a touch by the CPU would end the process.
 */
#include "support/traffic.h"

#define SIZE (2 * MIB)

static void assert_only_the_nic_moved_data(void)
{
	assert_int_equal(efasim_counter("cuda.copies"), copies_by_the_test);
	assert_int_equal(efasim_counter("gdr.pins"), 0);
}

static void pass_everything(const struct buffer *buffer)
{
	static const size_t sizes[] = { 1, 8, 4097, 8856, 8857, 70000, 400000, MIB + 1 };
	const struct remote remote = buffer_share(buffer);

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		pass_message(buffer, sizes[i], true, 0, false);
		pass_message(buffer, sizes[i], false, FI_DELIVERY_COMPLETE, true);
		pass_write(buffer, remote, sizes[i], FI_REMOTE_CQ_DATA);
		pass_write(buffer, remote, sizes[i], FI_DELIVERY_COMPLETE);
		pass_read(buffer, remote, sizes[i]);
	}
	pass_message(buffer, 100, true, FI_INJECT, true);
	pass_write(buffer, remote, 100, FI_INJECT | FI_REMOTE_CQ_DATA);
	pass_atomics(buffer, remote, 64);
}

static void every_operation_moves_a_foreign_dmabuf(void)
{
	struct buffer buffer;

	open_with_hmem();
	buffer = buffer_open(FOREIGN, SIZE);
	pass_everything(&buffer);
	pass_a_flood(FOREIGN, 12);
	assert_only_the_nic_moved_data();
	buffer_close(&buffer);
	disconnect_nodes();
}

/* shm would carry an RMA from host memory, but cannot reach its target. */
static void a_neighbour_with_host_memory_reaches_a_foreign_dmabuf(void)
{
	struct buffer buffer;

	open_with_hmem();
	buffer = buffer_open(rank ? FOREIGN : HOST, SIZE);
	pass_everything(&buffer);
	buffer_close(&buffer);
	disconnect_nodes();
}

static void messages_pass_between_stock_and_a_foreign_dmabuf(void)
{
	node.caps = ALL_CAPS | (scenario->stock[rank] ? 0 : FI_HMEM);
	connect_nodes();
	pass_a_flood(scenario->stock[rank] ? HOST : FOREIGN, 24);
	disconnect_nodes();
}

static void an_injected_dmabuf_is_free_at_once(void)
{
	struct buffer buffer;

	open_with_hmem();
	buffer = buffer_open(FOREIGN, SIZE);
	buffer_fill(&buffer, 0, 200, (uint64_t)rank);
	if (rank) {
		barrier();
		POST(fi_recv(node.ep, buffer.bytes, 200, buffer.desc, node.peer, context_for(0)));
	} else {
		const struct fi_msg message = { &(struct iovec){ buffer.bytes, 200 },
						&buffer.desc,
						1,
						node.peer,
						context_for(0),
						0 };

		POST(fi_sendmsg(node.ep, &message, FI_INJECT | FI_COMPLETION));
		buffer_fill(&buffer, 0, 200, 2);
		barrier();
	}
	await(context_for(0));
	buffer_check(&buffer, 0, 200, rank ? 0 : 2);
	buffer_close(&buffer);
	disconnect_nodes();
}

/* With no base address, operations name a dma-buf's bytes by their offsets, from 0. */
static void pass_by_offset(const struct buffer *memory, struct fid_mr *mr, size_t at, size_t size)
{
	void *offset = as_pointer(at), *desc = fi_mr_desc(mr);
	uint64_t key = fi_mr_key(mr);

	exchange_with_peer(&key, sizeof(key));
	buffer_fill(memory, at, size, (uint64_t)rank);
	POST(rank ? fi_recv(node.ep, offset, size, desc, FI_ADDR_UNSPEC, context_for(0)) :
		    fi_send(node.ep, offset, size, desc, node.peer, context_for(0)));
	await(context_for(0));
	buffer_check(memory, at, size, 0);
	buffer_fill(memory, at, size, 2 + (uint64_t)rank);
	barrier();
	if (!rank) {
		POST(fi_read(node.ep, offset, size, desc, node.peer, at, key, context_for(0)));
		await(context_for(0));
	}
	barrier();
	buffer_check(memory, at, size, 3);
}

static void a_dmabuf_needs_no_address(void)
{
	static const enum fi_hmem_iface ifaces[] = { FI_HMEM_CUDA, FI_HMEM_ROCR, FI_HMEM_SYNAPSEAI,
						     FI_HMEM_SYSTEM };
	const struct buffer memory = { .bytes = gpu_allocate(SIZE), .memory = GPU };
	struct mr_dmabuf dmabuf = export_dmabuf(memory.bytes, SIZE);
	struct fid_mr *mr;

	open_with_hmem();
	dmabuf.base = NULL;
	for (size_t i = 0; i < COUNT_OF(ifaces); i++) {
		dmabuf.offset = i % 2 * 4100;
		dmabuf.length = SIZE - dmabuf.offset;
		OK(try_register_dmabuf(&node, dmabuf, ifaces[i], &mr));
		pass_by_offset(&memory, mr, dmabuf.offset, 8);
		pass_by_offset(&memory, mr, dmabuf.offset, scenario->direct ? 8000 : MIB);
		OK(fi_close(&mr->fid));
	}
	assert_only_the_nic_moved_data();
	close(dmabuf.fd);
	disconnect_nodes();
}

/* Such is a dma-buf that another process has exported, with the address that it has there. */
static void a_dmabuf_may_have_an_address_that_cuda_does_not_know(void)
{
	const struct buffer memory = { .bytes = gpu_allocate(SIZE), .memory = GPU };
	struct mr_dmabuf dmabuf = export_dmabuf(memory.bytes, SIZE);
	struct fid_mr *mr;

	open_with_hmem();
	dmabuf.base = as_pointer(SIZE);
	OK(try_register_dmabuf(&node, dmabuf, FI_HMEM_CUDA, &mr));
	buffer_fill(&memory, 0, 100, (uint64_t)rank);
	POST(rank ? fi_recv(node.ep, dmabuf.base, 100, fi_mr_desc(mr), node.peer, context_for(0)) :
		    fi_send(node.ep, dmabuf.base, 100, fi_mr_desc(mr), node.peer, context_for(0)));
	await(context_for(0));
	buffer_check(&memory, 0, 100, 0);
	OK(fi_close(&mr->fid));
	close(dmabuf.fd);
	disconnect_nodes();
}

static void a_dmabuf_that_the_nic_cannot_reach_is_refused(void)
{
	const struct mr_dmabuf dmabuf = export_dmabuf(gpu_allocate(SIZE), SIZE);
	struct fid_mr *mr;

	open_with_hmem();
	assert_int_equal(try_register_dmabuf(&node, dmabuf, FI_HMEM_NEURON, &mr), -FI_EOPNOTSUPP);
	close(dmabuf.fd);
	node_close(&node);
}

static void a_bad_dmabuf_is_the_callers_error(void)
{
	struct mr_dmabuf dmabuf = export_dmabuf(gpu_allocate(SIZE), SIZE);
	struct fid_mr *mr;

	open_with_hmem();
	dmabuf.length = 2 * SIZE;
	assert_int_equal(try_register_dmabuf(&node, dmabuf, FI_HMEM_ROCR, &mr), -FI_EINVAL);
	dmabuf.length = SIZE;
	close(dmabuf.fd);
	assert_int_equal(try_register_dmabuf(&node, dmabuf, FI_HMEM_ROCR, &mr), -FI_EBADF);
	node_close(&node);
}

static void an_endpoint_that_forbids_p2p_refuses_a_foreign_dmabuf(void)
{
	struct buffer buffer;

	open_with_hmem();
	buffer = buffer_open(FOREIGN, SIZE);
	OK(fi_setopt(&node.ep->fid, FI_OPT_ENDPOINT, FI_OPT_FI_HMEM_P2P,
		     &(int){ FI_HMEM_P2P_DISABLED }, sizeof(int)));
	assert_int_equal(fi_recv(node.ep, buffer.bytes, 8, buffer.desc, FI_ADDR_UNSPEC, NULL),
			 -FI_EOPNOTSUPP);
	buffer_close(&buffer);
	node_close(&node);
}

static void a_copy_that_the_nic_fails_is_an_error_and_the_next_one_works(void)
{
	struct buffer buffer;

	open_with_hmem();
	buffer = buffer_open(FOREIGN, SIZE);
	complete_handshake();
	if (!rank) {
		const struct fi_msg message = { &(struct iovec){ buffer.bytes, 200 },
						&buffer.desc,
						1,
						node.peer,
						context_for(0),
						0 };

		OK(efasim_fault("status:code=5,node=0,count=1"));
		assert_int_equal(fi_sendmsg(node.ep, &message, FI_INJECT), -FI_EIO);
	}
	pass_message(&buffer, 200, true, FI_INJECT, false);
	buffer_close(&buffer);
	disconnect_nodes();
}

#define NO_RDMA "p4d\n[nic]\nrdma_read = no"
#define WARNINGS "FI_LOG_LEVEL=warn FI_LOG_PROV=efa"

static const struct scenario scenarios[] = {
	SCENARIO(every_operation_moves_a_foreign_dmabuf),
	SCENARIO(every_operation_moves_a_foreign_dmabuf, .profile = "p4d"),
	SCENARIO(every_operation_moves_a_foreign_dmabuf, .profile = NO_RDMA),
	SCENARIO(every_operation_moves_a_foreign_dmabuf, .profile = NO_RDMA,
		 .fault = "reorder:depth=8"),
	SCENARIO(every_operation_moves_a_foreign_dmabuf, .profile = NO_RDMA, .fault = "rnr:p=0.3"),
	SCENARIO(every_operation_moves_a_foreign_dmabuf, .environment = "FI_EFA_SHRINK=1"),
	SCENARIO(every_operation_moves_a_foreign_dmabuf, .environment = "EFASIM_CHECK=-leak"),
	SCENARIO(every_operation_moves_a_foreign_dmabuf, .one_node = true, BOTH(LIBFABRIC_2_6)),
	SCENARIO(every_operation_moves_a_foreign_dmabuf, .one_node = true, BOTH(LIBFABRIC_CUDA)),
	SCENARIO(a_neighbour_with_host_memory_reaches_a_foreign_dmabuf, .one_node = true,
		 BOTH(LIBFABRIC_2_6)),
	SCENARIO(a_neighbour_with_host_memory_reaches_a_foreign_dmabuf, .one_node = true,
		 BOTH(LIBFABRIC_CUDA)),
	SCENARIO(messages_pass_between_stock_and_a_foreign_dmabuf, .stock[0] = true,
		 BOTH(LIBFABRIC_2_6)),
	SCENARIO(an_injected_dmabuf_is_free_at_once, .fault = "delay:us=2000"),
	SCENARIO(a_dmabuf_needs_no_address),
	SCENARIO(a_dmabuf_needs_no_address, .direct = true),
	SCENARIO(a_dmabuf_needs_no_address, .profile = NO_RDMA),
	SCENARIO(a_dmabuf_may_have_an_address_that_cuda_does_not_know),
	ALONE(a_dmabuf_that_the_nic_cannot_reach_is_refused, .fault = "no-p2p",
	      .environment = WARNINGS, .says = "the topology allows no P2P"),
	ALONE(a_dmabuf_that_the_nic_cannot_reach_is_refused, .fault = "no-dmabuf", .direct = true),
	ALONE(a_dmabuf_that_the_nic_cannot_reach_is_refused,
	      .environment = "FI_HMEM_DISABLE_P2P=1"),
	ALONE(a_bad_dmabuf_is_the_callers_error),
	ALONE(an_endpoint_that_forbids_p2p_refuses_a_foreign_dmabuf),
	SCENARIO(a_copy_that_the_nic_fails_is_an_error_and_the_next_one_works),
};

RUN_SCENARIOS(scenarios)
