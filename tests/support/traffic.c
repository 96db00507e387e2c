// SPDX-License-Identifier: BSD-2-Clause
#include "traffic.h"

#define GUARD_SEED 0xfeed
#define CQ_DATA 0xc0ffee

const size_t boundary_sizes[] = {
	0,	1,	12,	13,	21,	300,	 301,	2049,
	4096,	4097,	8752,	8856,	8857,	8880,	 8896,	8897,
	8904,	8905,	8928,	8929,	32769,	65535,	 65536, 65537,
	284672, 293600, 307200, 307201, 327681, MIB - 1, MIB,	LARGEST_BOUNDARY
};
const size_t boundary_count = COUNT_OF(boundary_sizes);

/* The ranks advance the seed in step, so they agree on it. */
static uint64_t seed;

static void fill_with_guard(const struct buffer *buffer, size_t size, bool is_source)
{
	seed += 2;
	buffer_fill(buffer, 0, size, seed + !is_source);
	buffer_fill(buffer, size, GUARD, GUARD_SEED);
}

static void check_with_guard(const struct buffer *buffer, size_t size)
{
	buffer_check(buffer, 0, size, seed);
	buffer_check(buffer, size, GUARD, GUARD_SEED);
}

static void post_message(const struct buffer *buffer, size_t size, bool tagged, uint64_t flags)
{
	const struct iovec bytes = { buffer->bytes, size };
	void *desc = buffer->desc;
	const fi_addr_t peer = rank ? FI_ADDR_UNSPEC : node.peer;
	const struct fi_msg_tagged with_tag = { &bytes, &desc,		1,	peer, seed,
						0,	context_for(0), CQ_DATA };
	const struct fi_msg plain = { &bytes, &desc, 1, peer, context_for(0), CQ_DATA };

	if (rank)
		POST(tagged ? fi_trecvmsg(node.ep, &with_tag, FI_COMPLETION) :
			      fi_recvmsg(node.ep, &plain, FI_COMPLETION));
	else
		POST(tagged ? fi_tsendmsg(node.ep, &with_tag, flags) :
			      fi_sendmsg(node.ep, &plain, flags));
}

void pass_message(const struct buffer *buffer, size_t size, bool tagged, uint64_t flags,
		  bool unexpected)
{
	const uint64_t kind = tagged ? FI_TAGGED : FI_MSG;
	struct fi_cq_err_entry entry;

	fill_with_guard(buffer, size, !rank);
	if (rank == unexpected)
		barrier();
	if (rank && unexpected)
		progress_for(0.0005);
	post_message(buffer, size, tagged, flags | FI_COMPLETION);
	if (rank != unexpected)
		barrier();
	entry = await(context_for(0));
	assert_int_equal(entry.flags & (kind | FI_SEND | FI_RECV),
			 kind | (rank ? FI_RECV : FI_SEND));
	if (!rank)
		return;
	assert_int_equal(entry.len, size);
	assert_int_equal(entry.flags & FI_REMOTE_CQ_DATA, flags & FI_REMOTE_CQ_DATA);
	if (flags & FI_REMOTE_CQ_DATA)
		assert_int_equal(entry.data, CQ_DATA);
	if (tagged)
		assert_int_equal(entry.tag, seed);
	check_with_guard(buffer, size);
}

static void run_rma(const struct buffer *buffer, struct remote remote, size_t size, uint64_t flags)
{
	void *desc = buffer->desc;
	const struct fi_msg_rma message = { &(struct iovec){ buffer->bytes, size },
					    &desc,
					    1,
					    node.peer,
					    &(struct fi_rma_iov){ remote.address, size,
								  remote.key },
					    1,
					    context_for(0),
					    CQ_DATA };

	if (flags & FI_READ)
		POST(fi_readmsg(node.ep, &message, FI_COMPLETION));
	else
		POST(fi_writemsg(node.ep, &message, (flags & ~FI_WRITE) | FI_COMPLETION));
	assert_int_equal(await(context_for(0)).flags & (FI_RMA | FI_READ | FI_WRITE),
			 FI_RMA | (flags & (FI_READ | FI_WRITE)));
}

/* @flags must let one of the ranks know that the data has landed. */
void pass_write(const struct buffer *buffer, struct remote remote, size_t size, uint64_t flags)
{
	fill_with_guard(buffer, size, !rank);
	barrier();
	if (!rank)
		run_rma(buffer, remote, size, flags | FI_WRITE);
	if (rank && flags & FI_REMOTE_CQ_DATA) {
		const struct fi_cq_err_entry entry = await(NULL);

		assert_int_equal(entry.flags & (FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA),
				 FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
		assert_int_equal(entry.data, CQ_DATA);
		assert_int_equal(entry.len, size);
		check_with_guard(buffer, size);
	}
	barrier();
	if (rank)
		check_with_guard(buffer, size);
}

void pass_read(const struct buffer *buffer, struct remote remote, size_t size)
{
	fill_with_guard(buffer, size, rank);
	barrier();
	if (!rank) {
		run_rma(buffer, remote, size, FI_READ);
		check_with_guard(buffer, size);
	}
	barrier();
}

static void store_integers(const struct buffer *buffer, size_t part, size_t count, uint64_t factor)
{
	uint64_t values[512];

	for (size_t i = 0; i < count; i++)
		values[i] = factor * (i + 1);
	if (buffer->memory <= HOST)
		memcpy(buffer->bytes + part * count * 8, values, count * 8);
	else
		copy_bytes(buffer->bytes + part * count * 8, values, count * 8);
}

static void check_integers(const struct buffer *buffer, size_t part, size_t count, uint64_t factor)
{
	uint64_t values[512];

	if (buffer->memory <= HOST)
		memcpy(values, buffer->bytes + part * count * 8, count * 8);
	else
		copy_bytes(values, buffer->bytes + part * count * 8, count * 8);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(values[i], factor * (i + 1));
}

void pass_atomics(const struct buffer *buffer, struct remote remote, size_t count)
{
	uint8_t *operand = buffer->bytes, *compare = operand + count * 8,
		*result = compare + count * 8;
	void *desc = buffer->desc;

	store_integers(buffer, 0, count, rank ? 100 : 7);
	barrier();
	if (!rank) {
		const struct fi_msg_atomic add = { &(struct fi_ioc){ operand, count },
						   &desc,
						   1,
						   node.peer,
						   &(struct fi_rma_ioc){ remote.address, count,
									 remote.key },
						   1,
						   FI_UINT64,
						   FI_SUM,
						   context_for(0),
						   0 };

		POST(fi_atomicmsg(node.ep, &add, FI_COMPLETION | FI_DELIVERY_COMPLETE));
		await(context_for(0));
		POST(fi_fetch_atomic(node.ep, operand, count, desc, result, desc, node.peer,
				     remote.address, remote.key, FI_UINT64, FI_SUM,
				     context_for(0)));
		await(context_for(0));
		check_integers(buffer, 2, count, 107);
		store_integers(buffer, 1, count, 114);
		POST(fi_compare_atomic(node.ep, operand, count, desc, compare, desc, result, desc,
				       node.peer, remote.address, remote.key, FI_UINT64, FI_CSWAP,
				       context_for(0)));
		await(context_for(0));
		check_integers(buffer, 2, count, 114);
	}
	barrier();
	if (rank)
		check_integers(buffer, 0, count, 7);
}

void pass_a_flood(enum memory memory, size_t count)
{
	static const size_t sizes[] = { 8,    0, 5000, 20000,  100, 70000,
					9000, 1, 8,    400000, 64,  MIB + 8 };
	size_t total = 0, at = 0;
	struct buffer out, in;

	for (size_t i = 0; i < count; i++)
		total += sizes[i % COUNT_OF(sizes)];
	out = buffer_open(memory, total);
	in = buffer_open(memory, total);
	for (size_t i = 0; i < count; at += sizes[i++ % COUNT_OF(sizes)])
		buffer_fill(&out, at, sizes[i % COUNT_OF(sizes)], 2 * i + (size_t)rank);
	/* The first half of the messages is expected, and the second half unexpected. */
	for (int phase = 0; phase < 3; phase++) {
		at = 0;
		for (size_t i = 0; i < count; at += sizes[i++ % COUNT_OF(sizes)]) {
			const size_t size = sizes[i % COUNT_OF(sizes)];

			if (phase == 1)
				POST(fi_tsend(node.ep, out.bytes + at, size, out.desc, node.peer, 5,
					      context_for(count + i)));
			else if ((phase == 0) == (i < count / 2))
				POST(fi_trecv(node.ep, in.bytes + at, size, in.desc, FI_ADDR_UNSPEC,
					      5, 0, context_for(i)));
		}
		barrier();
	}
	at = 0;
	for (size_t i = 0; i < count; at += sizes[i++ % COUNT_OF(sizes)]) {
		assert_int_equal(await(context_for(i)).len, sizes[i % COUNT_OF(sizes)]);
		buffer_check(&in, at, sizes[i % COUNT_OF(sizes)], 2 * i + (size_t)!rank);
		await(context_for(count + i));
	}
	barrier();
	buffer_close(&out);
	buffer_close(&in);
}

static int probe_fault, handshake_fault;

/* These faults only count. A probe is an eager write of a header and at most a raw address. */
void count_probes(void)
{
	probe_fault = efasim_fault_add("late-completion:us=0,packet=EAGER_RTW,size=8-48");
	handshake_fault = efasim_fault_add("late-completion:us=0,packet=HANDSHAKE");
	assert_true(probe_fault > 0 && handshake_fault > 0);
}

int64_t probes_posted(void)
{
	return efasim_fault_count(probe_fault) + efasim_fault_count(handshake_fault);
}
