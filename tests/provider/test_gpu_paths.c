// SPDX-License-Identifier: BSD-2-Clause
/* Runs every operation between every two kinds of memory, and checks the data and the path. */
#include "support/traffic.h"

#define EAGER_LIMIT 8856
#define RUNT 307200

/* GPU 0 has P2P, and the scenarios take it from GPU 1. */
static const struct kind {
	enum memory memory;
	int gpu;
	bool reachable;
} kinds[] = {
	{ UNREGISTERED, 0, true }, { HOST, 0, true },	      { GPU, 0, true },
	{ GPU, 1, false },	   { GPU_MANAGED, 0, false },
};

static const size_t sizes[] = {
	0,     1,     2048, 2049,     8832,   8833,    EAGER_LIMIT, EAGER_LIMIT + 1, 32769, 65535,
	65536, 65537, RUNT, RUNT + 1, 327681, MIB - 1, MIB
};

/* The kinds of memory at rank 0, at rank 1, and at this rank. */
static const struct kind *first, *second, *mine;

struct counts {
	int64_t reads, writes, gpu_bytes, copies;
};

/* Returns how much each counter has grown since the last call. */
static struct counts tally(void)
{
	static struct counts last;
	const struct counts before = last;

	last = (struct counts){ efasim_counter("nic.reads"), efasim_counter("nic.writes"),
				efasim_counter("nic.gpu_bytes"),
				efasim_counter("cuda.copies") + efasim_counter("gdr.copies") -
					copies_by_the_test };
	return (struct counts){ last.reads - before.reads, last.writes - before.writes,
				last.gpu_bytes - before.gpu_bytes, last.copies - before.copies };
}

#define EXPECT(condition)                                                                         \
	do {                                                                                      \
		if (!(condition))                                                                 \
			fail_msg("%s: not %s, for %zu bytes from kind %td to kind %td", __func__, \
				 #condition, size, first - kinds, second - kinds);                \
	} while (0)

static struct counts check_own_end(size_t size)
{
	const struct counts counts = tally();

	if (mine->memory <= HOST)
		EXPECT(!counts.copies && !counts.gpu_bytes);
	if (!mine->reachable)
		EXPECT(!counts.gpu_bytes && (counts.copies > 0) == (size > 0));
	return counts;
}

static void check_message(const struct buffer *buffer, size_t size, bool unexpected)
{
	const bool is_read = first->reachable && size >= (first->memory == GPU ? RUNT + 1 : MIB);
	struct counts counts;

	pass_message(buffer, size, unexpected, 0, unexpected);
	counts = check_own_end(size);
	EXPECT(!counts.writes && (counts.reads > 0) == (rank && is_read));
	if (!rank && mine->memory == GPU && mine->reachable)
		EXPECT(!counts.copies && counts.gpu_bytes == (int64_t)smaller(size, RUNT));
	if (rank && is_read && mine->memory == GPU && mine->reachable)
		EXPECT(counts.gpu_bytes == (int64_t)(size - (first->memory == GPU ? RUNT : 0)));
	barrier();
}

static void check_write(const struct buffer *buffer, struct remote remote, size_t size)
{
	const bool is_fetched = !second->reachable && first->reachable &&
				size >= (first->memory == GPU ? 8833 : 65536);
	struct counts counts;

	pass_write(buffer, remote, size, FI_DELIVERY_COMPLETE);
	counts = check_own_end(size);
	EXPECT((counts.writes > 0) == (!rank && second->reachable));
	EXPECT((counts.reads > 0) == (rank && is_fetched));
	EXPECT(!mine->reachable || !counts.copies);
	pass_write(buffer, remote, size, FI_REMOTE_CQ_DATA);
	check_own_end(size);
}

static void check_read(const struct buffer *buffer, struct remote remote, size_t size)
{
	struct counts counts;

	pass_read(buffer, remote, size);
	counts = check_own_end(size);
	EXPECT(!counts.writes && (counts.reads > 0) == (!rank && second->reachable));
	EXPECT(!second->reachable || !mine->reachable || !counts.copies);
}

static void check_atomics(const struct buffer *buffer, struct remote remote, size_t size)
{
	struct counts counts;

	pass_atomics(buffer, remote, size / 8);
	counts = check_own_end(size);
	EXPECT(!counts.reads && !counts.writes && (counts.copies > 0) == (mine->memory > HOST));
}

static void check_pairing(const struct buffer *buffer)
{
	struct remote remote = { (uintptr_t)buffer->bytes, buffer->mr ? fi_mr_key(buffer->mr) : 0 };

	exchange_with_peer(&remote, sizeof(remote));
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		check_message(buffer, sizes[i], false);
		check_message(buffer, sizes[i], true);
		if (second->memory == UNREGISTERED)
			continue;
		check_write(buffer, remote, sizes[i]);
		check_read(buffer, remote, sizes[i]);
	}
	for (size_t size = 8; second->memory != UNREGISTERED && size <= 4096; size *= 512)
		check_atomics(buffer, remote, size);
}

static void open_one_of_each(struct buffer buffers[COUNT_OF(kinds)])
{
	node.caps = ALL_CAPS | FI_HMEM;
	connect_nodes();
	complete_handshake();
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		use_gpu(kinds[i].gpu);
		buffers[i] = buffer_open(kinds[i].memory, 2 * MIB);
	}
}

static void close_all(struct buffer buffers[COUNT_OF(kinds)])
{
	barrier();
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		buffer_close(&buffers[i]);
	disconnect_nodes();
}

static void every_pairing_takes_its_path(void)
{
	struct buffer buffers[COUNT_OF(kinds)];

	open_one_of_each(buffers);
	for (first = kinds; first < kinds + COUNT_OF(kinds); first++) {
		for (second = kinds; second < kinds + COUNT_OF(kinds); second++) {
			mine = rank ? second : first;
			check_pairing(&buffers[mine - kinds]);
		}
	}
	close_all(buffers);
}

/* The paths differ between NICs, but no RDMA may be aimed at memory that the NIC cannot reach. */
static void every_pairing_arrives(void)
{
	static const size_t some[] = { 1, 9000, 70000, MIB };
	struct buffer buffers[COUNT_OF(kinds)];

	open_one_of_each(buffers);
	for (size_t pair = 0; pair < COUNT_OF(kinds) * (COUNT_OF(kinds) - 1); pair++) {
		const struct buffer *buffer;
		struct remote remote;

		first = kinds + pair % COUNT_OF(kinds);
		second = kinds + 1 + pair / COUNT_OF(kinds);
		mine = rank ? second : first;
		buffer = &buffers[mine - kinds];
		remote = (struct remote){ (uintptr_t)buffer->bytes,
					  rank ? fi_mr_key(buffer->mr) : 0 };
		exchange_with_peer(&remote, sizeof(remote));
		for (size_t i = 0; i < COUNT_OF(some); i++) {
			pass_message(buffer, some[i], true, FI_DELIVERY_COMPLETE, i % 2);
			pass_write(buffer, remote, some[i], FI_REMOTE_CQ_DATA);
			pass_read(buffer, remote, some[i]);
			check_own_end(some[i]);
		}
		pass_atomics(buffer, remote, 64);
		tally();
	}
	close_all(buffers);
}

/* Each end has four segments of different kinds, and the ends split the data differently. */
static void pass_mixed(const struct buffer *buffers, size_t size, size_t turn, uint64_t operation)
{
	uint8_t *whole = malloc(size);
	const bool is_source = operation == FI_READ ? rank : !rank;
	struct fi_rma_iov ranges[4];
	struct iovec iov[4];
	void *descs[4];

	fill_pattern(whole, size, turn + !is_source);
	for (size_t i = 0, at = 0; i < 4; at += iov[i++].iov_len) {
		const struct buffer *buffer = &buffers[rank ? 1 + (i + turn) % 4 : (i + turn) % 5];

		iov[i] = (struct iovec){ buffer->bytes,
					 i == 3 ? size - at : size / (4 + (size_t)rank) };
		descs[i] = buffer->desc;
		ranges[i] = (struct fi_rma_iov){ (uintptr_t)buffer->bytes, iov[i].iov_len,
						 rank ? fi_mr_key(buffer->mr) : 0 };
		copy_bytes(buffer->bytes, whole + at, iov[i].iov_len);
	}
	exchange_with_peer(ranges, sizeof(ranges));
	if (operation == FI_SEND)
		POST(rank ? fi_recvv(node.ep, iov, descs, 4, node.peer, context_for(0)) :
			    fi_sendv(node.ep, iov, descs, 4, node.peer, context_for(0)));
	else if (!rank)
		POST((operation == FI_READ ? fi_readmsg : fi_writemsg)(
			node.ep,
			&(struct fi_msg_rma){ iov, descs, 4, node.peer, ranges, 4, context_for(0),
					      0 },
			FI_DELIVERY_COMPLETE));
	if (!rank || operation == FI_SEND)
		await(context_for(0));
	barrier();
	for (size_t i = 0, at = 0; i < 4; at += iov[i++].iov_len)
		copy_bytes(whole + at, iov[i].iov_base, iov[i].iov_len);
	assert_pattern(whole, size, turn);
	free(whole);
}

static void vectors_may_mix_every_kind(void)
{
	struct buffer buffers[COUNT_OF(kinds)];

	open_one_of_each(buffers);
	for (size_t size = 100; size < 4 * MIB; size *= 13) {
		for (size_t turn = 0; turn < 5; turn++) {
			pass_mixed(buffers, size, turn, FI_SEND);
			pass_mixed(buffers, size, turn, FI_WRITE);
			pass_mixed(buffers, size, turn, FI_READ);
		}
	}
	close_all(buffers);
}

static void inject(const struct buffer *buffer, size_t size, struct remote remote, int call)
{
	const struct iovec bytes = { buffer->bytes, size };
	const uint64_t flags = FI_INJECT | FI_COMPLETION | FI_REMOTE_CQ_DATA;
	void *desc = buffer->desc;

	if (call == 0)
		POST(fi_sendmsg(node.ep, &(struct fi_msg){ &bytes, &desc, 1, node.peer, NULL, 0 },
				flags));
	else if (call == 1)
		POST(fi_tsendmsg(
			node.ep,
			&(struct fi_msg_tagged){ &bytes, &desc, 1, node.peer, 0, 0, NULL, 0 },
			flags));
	else
		POST(fi_writemsg(node.ep,
				 &(struct fi_msg_rma){
					 &bytes, &desc, 1, node.peer,
					 &(struct fi_rma_iov){ remote.address, size, remote.key },
					 1, NULL, 0 },
				 flags));
}

/* The NIC reads each buffer late, after the test has overwritten it. */
static void an_injected_buffer_is_free_on_return(void)
{
	struct buffer buffers[COUNT_OF(kinds)];
	const struct buffer *target = &buffers[1];
	struct remote remote;

	open_one_of_each(buffers);
	remote = buffer_share(target);
	OK(efasim_fault("delay:us=5000"));
	for (size_t i = 0; i < 6 * COUNT_OF(kinds); i++) {
		const size_t size = i % 2 ? node.info->tx_attr->inject_size : 8;
		const int call = (int)(i / 2 % 3);

		if (!rank) {
			buffer_fill(&buffers[i / 6], 0, size, i);
			inject(&buffers[i / 6], size, remote, call);
			buffer_fill(&buffers[i / 6], 0, size, 999);
		} else if (call < 2) {
			POST(call ? fi_trecv(node.ep, target->bytes, size, NULL, node.peer, 0, 0,
					     NULL) :
				    fi_recv(node.ep, target->bytes, size, NULL, node.peer, NULL));
		}
		await(NULL);
		if (rank)
			buffer_check(target, 0, size, i);
		barrier();
	}
	close_all(buffers);
}

#define GPU_1_BOUNCES "no-p2p:gpu=1"

static const struct scenario scenarios[] = {
	SCENARIO(every_pairing_takes_its_path, .fault = GPU_1_BOUNCES),
	SCENARIO(every_pairing_arrives,
		 .fault = GPU_1_BOUNCES ";no-gdrcopy;reorder:depth=8;rnr:p=0.2"),
	SCENARIO(every_pairing_arrives, .fault = GPU_1_BOUNCES, .profile = "p4d",
		 .environment = "EFASIM_GPU_COSTS=yes"),
	SCENARIO(every_pairing_arrives, .fault = GPU_1_BOUNCES,
		 .profile = "p4d\n[nic]\nrdma_read = no"),
	SCENARIO(vectors_may_mix_every_kind, .fault = GPU_1_BOUNCES),
	SCENARIO(vectors_may_mix_every_kind, .fault = GPU_1_BOUNCES ";no-gdrcopy;reorder:depth=8",
		 .profile = "p4d"),
	SCENARIO(an_injected_buffer_is_free_on_return, .fault = GPU_1_BOUNCES,
		 .environment = "FI_EFA_MAX_MEMCPY_SIZE=0"),
};

RUN_SCENARIOS(scenarios)
