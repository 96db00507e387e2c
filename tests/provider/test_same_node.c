// SPDX-License-Identifier: BSD-2-Clause
/* Traffic between processes of one node, and what the shm provider is told. */
#include "support/traffic.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <sys/mman.h>

static bool shm_is_read_only;

/* This function replaces the C library's, for libfabric and the provider alike. */
int shm_open(const char *name, int flags, mode_t mode)
{
	if (!shm_is_read_only)
		return ((__typeof__(&shm_open))dlsym(RTLD_NEXT, "shm_open"))(name, flags, mode);
	errno = EROFS;
	return -1;
}

static int64_t requests_on_the_nic(void)
{
	return efasim_counter("nic.sends") + efasim_counter("nic.reads") +
	       efasim_counter("nic.writes");
}

static void forbid_shm(struct fid_ep *endpoint)
{
	OK(fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, OPTION_SHARED_MEMORY_PERMITTED,
		     &(bool){ false }, sizeof(bool)));
}

/* Every third message is from a GPU, to the same peer and with the same tag. */
static void pass_alternating(void)
{
	static const size_t sizes[] = { 8, 300, 5000, 100000, MIB };
	struct buffer buffers[30];

	for (size_t i = 0; i < COUNT_OF(buffers); i++) {
		buffers[i] = buffer_open((i + (size_t)rank) % 3 ? HOST : GPU, sizes[i % 5]);
		buffer_fill(&buffers[i], 0, buffers[i].size, i + 100 * (size_t)rank);
	}
	for (size_t i = 0; i < COUNT_OF(buffers); i++)
		POST(rank ? fi_trecv(node.ep, buffers[i].bytes, buffers[i].size, buffers[i].desc,
				     node.peer, 1, 0, context_for(i)) :
			    fi_tsend(node.ep, buffers[i].bytes, buffers[i].size, buffers[i].desc,
				     node.peer, 1, context_for(i)));
	for (size_t i = 0; i < COUNT_OF(buffers); i++) {
		await(context_for(i));
		buffer_check(&buffers[i], 0, buffers[i].size, i);
		buffer_close(&buffers[i]);
	}
}

/* See libfabric issue 12328: one GPU sends to another on the same node. */
static void host_and_gpu_messages_keep_their_order(void)
{
	const bool by_shm = fi_version() >= FI_VERSION(1, 22) && !scenario->environment;

	node.caps = ALL_CAPS | FI_HMEM;
	connect_nodes();
	pass_alternating();
	assert_int_equal(!requests_on_the_nic(), by_shm);
	disconnect_nodes();
}

static void only_one_end_uses_shm(void)
{
	for (int without = 0; without < 2; without++) {
		node = (struct node){ .caps = ALL_CAPS | FI_HMEM,
				      .before_enabling = rank == without ? forbid_shm : NULL };
		connect_nodes();
		pass_alternating();
		pass_a_flood(UNREGISTERED, 24);
		assert_true(requests_on_the_nic() > 0);
		disconnect_nodes();
	}
}

static void the_nic_serves_where_shared_memory_cannot_be_made(void)
{
	shm_is_read_only = true;
	connect_nodes();
	pass_a_flood(UNREGISTERED, 24);
	assert_true(requests_on_the_nic() > 0);
	disconnect_nodes();
}

static void rma_reaches_a_gpu_whatever_shm_can_do(void)
{
	node.caps = ALL_CAPS | (rank ? FI_HMEM : 0);
	connect_nodes();
	struct buffer buffer = buffer_open(rank ? GPU : HOST, LARGEST_BOUNDARY + GUARD);
	const struct remote remote = buffer_share(&buffer);

	for (size_t size = 1; size <= MIB; size *= 32) {
		pass_message(&buffer, size, true, 0, false);
		pass_write(&buffer, remote, size, FI_REMOTE_CQ_DATA);
		pass_read(&buffer, remote, size);
		pass_atomics(&buffer, remote, 4);
	}
	buffer_close(&buffer);
	disconnect_nodes();
}

/* The outage takes the first atomic, and then the query that would bring a handshake. */
static void atomics_to_a_neighbours_gpu_resume_after_an_outage_of_the_nic(void)
{
	static const uint64_t operand = 1;

	node.caps = ALL_CAPS | (rank ? FI_HMEM : 0);
	connect_nodes();
	struct buffer buffer = buffer_open(rank ? GPU : HOST, 8);
	const struct remote remote = buffer_share(&buffer);

	OK(rank ? 0 : efasim_fault("status:code=13,op=send,count=2"));
	for (int i = 0; i < 2 && !rank; i++) {
		POST(fi_fetch_atomic(node.ep, &operand, 1, NULL, buffer.bytes, buffer.desc,
				     node.peer, remote.address, remote.key, FI_UINT64, FI_SUM,
				     context_for(0)));
		assert_int_equal(await_completion(context_for(0)).entry.err != 0, i == 0);
	}
	barrier();
	buffer_close(&buffer);
	disconnect_nodes();
}

static void more_shm_peers_come_and_go_than_shm_has_room_for(void)
{
	/* An endpoint that unmaps its departed neighbours takes one of the slots itself. */
	const uint64_t room = fi_version() >= FI_VERSION(2, 1) ? 255 : 256;
	uint8_t name[sizeof(node.name)];

	node_open(&node);
	for (uint64_t i = 0; i < 300; i++) {
		uint64_t value = 0;

		exchange_with_peer(memcpy(name, node.name, sizeof(name)), sizeof(name));
		if (rank) {
			POST(fi_recv(node.ep, &value, 8, NULL, FI_ADDR_UNSPEC, context_for(0)));
			await(context_for(0));
			assert_int_equal(value, i);
			OK(fi_close(&node.ep->fid));
			node.ep = open_sibling_endpoint(&node, node.cq, node.name);
		} else {
			node.peer = node_insert(&node, name);
			POST(fi_send(node.ep, &i, 8, NULL, node.peer, context_for(0)));
			await(context_for(0));
			OK(fi_av_remove(node.av, &node.peer, 1, 0));
			assert_int_equal(requests_on_the_nic() > 0, i >= room);
		}
	}
	disconnect_nodes();
}

/* Each block that is freed is unmapped, so that shm crashes if it touches a freed entry. */
static void a_long_queue_of_unexpected_messages_is_received(void)
{
	const uint64_t count = 2000;

	connect_nodes();
	mallopt(M_MMAP_THRESHOLD, 0);
	for (uint64_t i = 0; i < count && !rank; i++)
		POST(fi_tinject(node.ep, &i, sizeof(i), node.peer, 1));
	barrier();
	for (uint64_t i = 0, value; i < count && rank; i++) {
		POST(fi_trecv(node.ep, &value, sizeof(value), NULL, node.peer, 1, 0,
			      context_for(0)));
		await(context_for(0));
		assert_int_equal(value, i);
	}
	disconnect_nodes();
}

static void a_send_to_a_closed_endpoint_of_this_process_is_an_error(void)
{
	uint8_t name[sizeof(node.name)];
	struct fid_ep *sibling;

	node_open(&node);
	sibling = open_sibling_endpoint(&node, node.cq, name);
	node.peer = node_insert(&node, name);
	for (int closed = 0; closed <= 1; closed++) {
		OK(closed ? fi_close(&sibling->fid) : 0);
		POST(fi_send(node.ep, NULL, 0, NULL, node.peer, context_for(0)));
		assert_int_equal(await_completion(context_for(0)).entry.err,
				 closed ? FI_ENOTCONN : 0);
	}
	node_close(&node);
}

static void shm_copies_small_gpu_messages_by_gdrcopy_and_large_ones_by_ipc(void)
{
	struct buffer buffer;
	int64_t sends;

	node = (struct node){ .caps = ALL_CAPS | FI_HMEM, .api = FI_VERSION(1, 18) };
	connect_nodes();
	buffer = buffer_open(GPU, 8 * MIB);
	complete_handshake();
	sends = requests_on_the_nic();
	pass_message(&buffer, 1000, true, 0, false);
	assert_int_equal(efasim_counter("gdr.copies"), !scenario->environment);
	/*
	 * Without gdrcopy, a small message is copied at both ends, so that its send can complete.
	 */
	assert_int_equal(efasim_counter("cuda.copies") - copies_by_the_test,
			 !!scenario->environment);
	copies_by_the_test = efasim_counter("cuda.copies");
	/* The receiver makes the one copy, straight from the sender's buffer. */
	pass_message(&buffer, 4 * MIB, true, 0, false);
	assert_int_equal(efasim_counter("cuda.copies") - copies_by_the_test, rank);
	assert_int_equal(requests_on_the_nic(), sends);
	barrier();
	buffer_close(&buffer);
	disconnect_nodes();
}

static void register_with_recorder(const char *recorder)
{
	const uint64_t private_flag = 1ULL << 60;
	uint8_t *gpu = gpu_allocate(4 * MIB);
	const struct {
		struct fi_mr_attr attr;
		uint64_t newer[8];
	} request = { { .mr_iov = &(struct iovec){ gpu + 100, 5000 },
			.iov_count = 1,
			.access = FI_SEND,
			.iface = FI_HMEM_CUDA },
		      { 0 } };
	char path[2 * PATH_MAX];
	struct fid_mr *mr;

	snprintf(path, sizeof(path), "%s:%s/%s", getenv("FI_PROVIDER_PATH"), tests_folder(),
		 recorder);
	setenv("FI_PROVIDER_PATH", path, 1);
	node = (struct node){ .caps = ALL_CAPS | FI_HMEM, .api = FI_VERSION(1, 18) };
	node_open(&node);
	copy_bytes(gpu + 100, "mapped", 7);
	/* The application's private flag must not reach shm. */
	OK(fi_mr_regattr(node.domain, &request.attr, private_flag, &mr));
	OK(fi_close(&mr->fid));
	node_close(&node);
}

static void an_shm_with_gdrcopy_is_told_of_a_registration(void)
{
	register_with_recorder("with-gdrcopy");
}

static void an_shm_without_gdrcopy_is_told_of_a_registration(void)
{
	register_with_recorder("without-gdrcopy");
}

#define SHM_GETS(flags, mapping) \
	.says = "recorded: API 1.19, 5000 bytes of kind 1, flags " flags ", mapping " mapping "\n"
#define NO_MAPPING SHM_GETS("0x400000000000", "none")
#define ON_ONE_NODE(function, release, ...) \
	SCENARIO(function, .one_node = true, BOTH(release), __VA_ARGS__)

static const struct scenario scenarios[] = {
	ON_ONE_NODE(host_and_gpu_messages_keep_their_order, SYSTEM_LIBFABRIC),
	ON_ONE_NODE(host_and_gpu_messages_keep_their_order, SYSTEM_LIBFABRIC, .fault = "no-p2p"),
	ON_ONE_NODE(host_and_gpu_messages_keep_their_order, LIBFABRIC_1_22),
	ON_ONE_NODE(host_and_gpu_messages_keep_their_order, LIBFABRIC_2_6, .fault = "no-p2p"),
	ON_ONE_NODE(host_and_gpu_messages_keep_their_order, LIBFABRIC_2_6,
		    .environment = "FI_EFA_ENABLE_SHM_TRANSFER=0"),
	ON_ONE_NODE(host_and_gpu_messages_keep_their_order, LIBFABRIC_CUDA),
	/* The shm of libfabric 1.17 cannot be a peer, so there these go through the NIC. */
	ON_ONE_NODE(rma_reaches_a_gpu_whatever_shm_can_do, SYSTEM_LIBFABRIC),
	ON_ONE_NODE(rma_reaches_a_gpu_whatever_shm_can_do, SYSTEM_LIBFABRIC, .fault = "no-p2p"),
	ON_ONE_NODE(atomics_to_a_neighbours_gpu_resume_after_an_outage_of_the_nic,
		    SYSTEM_LIBFABRIC),
	ON_ONE_NODE(a_long_queue_of_unexpected_messages_is_received, SYSTEM_LIBFABRIC),
	ON_ONE_NODE(only_one_end_uses_shm, SYSTEM_LIBFABRIC),
	ALONE(a_send_to_a_closed_endpoint_of_this_process_is_an_error),
	ON_ONE_NODE(only_one_end_uses_shm, LIBFABRIC_2_6),
	ON_ONE_NODE(the_nic_serves_where_shared_memory_cannot_be_made, LIBFABRIC_1_22),
	ON_ONE_NODE(the_nic_serves_where_shared_memory_cannot_be_made, LIBFABRIC_2_6),
	ON_ONE_NODE(rma_reaches_a_gpu_whatever_shm_can_do, LIBFABRIC_2_6),
	ON_ONE_NODE(rma_reaches_a_gpu_whatever_shm_can_do, LIBFABRIC_2_6, .fault = "no-p2p"),
	ON_ONE_NODE(rma_reaches_a_gpu_whatever_shm_can_do, LIBFABRIC_CUDA),
	ON_ONE_NODE(atomics_to_a_neighbours_gpu_resume_after_an_outage_of_the_nic, LIBFABRIC_2_6),
	THROUGH_SHM(a_long_queue_of_unexpected_messages_is_received),
	THROUGH_SHM(more_shm_peers_come_and_go_than_shm_has_room_for),
	ALONE(a_send_to_a_closed_endpoint_of_this_process_is_an_error, BOTH(LIBFABRIC_2_6)),
	ON_ONE_NODE(shm_copies_small_gpu_messages_by_gdrcopy_and_large_ones_by_ipc, LIBFABRIC_CUDA),
	ON_ONE_NODE(shm_copies_small_gpu_messages_by_gdrcopy_and_large_ones_by_ipc, LIBFABRIC_CUDA,
		    .environment = "FI_HMEM_CUDA_USE_GDRCOPY=0"),
	ALONE(an_shm_with_gdrcopy_is_told_of_a_registration, BOTH(LIBFABRIC_1_22),
	      SHM_GETS("0x1000400000000000", "mapped")),
	ALONE(an_shm_with_gdrcopy_is_told_of_a_registration, BOTH(LIBFABRIC_2_6),
	      SHM_GETS("0x1000400000000000", "mapped")),
	ALONE(an_shm_with_gdrcopy_is_told_of_a_registration, BOTH(LIBFABRIC_2_6),
	      .environment = "FI_HMEM_CUDA_USE_GDRCOPY=0", NO_MAPPING),
	ALONE(an_shm_with_gdrcopy_is_told_of_a_registration, BOTH(LIBFABRIC_2_6),
	      .fault = "no-gdrcopy", NO_MAPPING),
	ALONE(an_shm_without_gdrcopy_is_told_of_a_registration, BOTH(LIBFABRIC_2_6), NO_MAPPING),
};

RUN_SCENARIOS(scenarios)
