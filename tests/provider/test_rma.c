// SPDX-License-Identifier: BSD-2-Clause
/* Writes, reads and atomics: their vectors, their limits, and what they may not touch. */
#include "support/traffic.h"

#include <complex.h>

static struct buffer buffer;
static struct remote remote;

static void begin(void)
{
	connect_nodes();
	buffer = buffer_open(HOST, 4 * MIB);
	remote = buffer_share(&buffer);
}

static void end(void)
{
	barrier();
	buffer_close(&buffer);
	disconnect_nodes();
}

static void the_nic_does_what_it_can_and_the_rest_is_emulated(void)
{
	const bool reads = !scenario->environment && !strstr(scenario->profile, "c5n") &&
			   !strchr(scenario->profile, ',');
	const bool writes = reads && strstr(scenario->profile, "p5");
	const int64_t requests = strstr(scenario->profile, "rdma_size") ? 3 : 1;

	begin();
	pass_read(&buffer, remote, 3 * MIB);
	assert_int_equal(efasim_counter("nic.reads"), !rank && reads ? requests : 0);
	pass_write(&buffer, remote, 3 * MIB, FI_DELIVERY_COMPLETE);
	if (!strchr(scenario->profile, ','))
		assert_int_equal(efasim_counter("nic.writes"), !rank && writes ? requests : 0);
	pass_write(&buffer, remote, 3 * MIB, FI_REMOTE_CQ_DATA);
	pass_message(&buffer, 3 * MIB, true, 0, false);
	end();
}

/* Three local buffers go to two remote ranges, and come back into four. */
static void local_and_remote_vectors_need_not_line_up(void)
{
	begin();
	for (size_t size = 240; !rank && size < MIB; size *= 8) {
		const struct fi_rma_iov ranges[] = {
			{ remote.address + 2 * MIB, size / 5, remote.key },
			{ remote.address + 8, size - size / 5, remote.key }
		};
		uint8_t *out = buffer.bytes, *in = buffer.bytes + 2 * MIB;
		const struct iovec from[] = { { out, size / 3 },
					      { out + size / 3, size / 3 },
					      { out + size / 3 * 2, size / 3 } };
		const struct iovec to[] = { { in, 1 },
					    { in + 1, size / 2 },
					    { in + 1 + size / 2, 0 },
					    { in + 1 + size / 2, size / 2 - 1 } };
		void *descs[] = { buffer.desc, NULL, buffer.desc, buffer.desc };

		fill_pattern(out, size, size);
		POST(fi_writemsg(node.ep,
				 &(struct fi_msg_rma){ from, descs, 3, node.peer, ranges, 2,
						       context_for(0), 0 },
				 FI_DELIVERY_COMPLETE));
		await(context_for(0));
		POST(fi_readmsg(node.ep,
				&(struct fi_msg_rma){ to, descs, 4, node.peer, ranges, 2,
						      context_for(0), 0 },
				0));
		await(context_for(0));
		assert_pattern(in, size, size);
	}
	end();
}

static void expect_refusal(struct remote target, size_t size, bool to_read)
{
	void *desc = buffer.desc;
	const struct fi_msg_rma message = { &(struct iovec){ buffer.bytes, size },
					    &desc,
					    1,
					    node.peer,
					    &(struct fi_rma_iov){ target.address, size,
								  target.key },
					    1,
					    context_for(0),
					    0 };

	POST(to_read ? fi_readmsg(node.ep, &message, 0) :
		       fi_writemsg(node.ep, &message, FI_DELIVERY_COMPLETE));
	assert_int_equal(await_completion(context_for(0)).entry.err, FI_EINVAL);
	POST(fi_fetch_atomic(node.ep, buffer.bytes, 8, desc, buffer.bytes, desc, node.peer,
			     target.address + size - 8, target.key, FI_UINT8, FI_SUM,
			     context_for(0)));
	assert_int_equal(await_completion(context_for(0)).entry.err, FI_EINVAL);
}

static void a_bad_key_range_or_access_fails_and_changes_nothing(void)
{
	struct buffer read_only, closed;
	struct remote guarded, gone;

	begin();
	read_only = closed = buffer;
	OK(fi_mr_reg(node.domain, buffer.bytes, 4 * MIB, FI_REMOTE_READ, 0, 0, 0, &read_only.mr,
		     NULL));
	OK(try_register(&node, buffer.bytes, 4 * MIB, FI_HMEM_SYSTEM, &closed.mr));
	guarded = buffer_share(&read_only);
	gone = buffer_share(&closed);
	OK(fi_close(&closed.mr->fid));
	buffer_fill(&buffer, 0, 4 * MIB, (uint64_t)rank);
	barrier();
	for (size_t i = 0; !rank && i < 6; i++) {
		const size_t size = (size_t[]){ 8, 100000, 2 * MIB }[i / 2];

		expect_refusal(gone, size, i % 2);
		expect_refusal((struct remote){ remote.address + 4 * MIB - size + 1, remote.key },
			       size, i % 2);
		expect_refusal((struct remote){ UINT64_MAX - size / 2, remote.key }, size, i % 2);
		expect_refusal(guarded, size, false);
	}
	barrier();
	if (rank)
		buffer_check(&buffer, 0, 4 * MIB, 1);
	OK(fi_close(&read_only.mr->fid));
	pass_write(&buffer, remote, 100, FI_DELIVERY_COMPLETE);
	end();
}

// clang-format off
#define TYPES(X) \
	X(FI_INT8, int8_t) X(FI_UINT8, uint8_t) X(FI_INT16, int16_t) X(FI_UINT16, uint16_t) X(FI_INT32, int32_t) \
	X(FI_UINT32, uint32_t) X(FI_INT64, int64_t) X(FI_UINT64, uint64_t) X(FI_FLOAT, float) X(FI_DOUBLE, double) \
	X(FI_FLOAT_COMPLEX, float complex)
#define STORE(name, type) case name: *(type *)place = (type)value; return;
#define LOAD(name, type) case name: return (int)*(const type *)place;
// clang-format on

static void store(enum fi_datatype datatype, void *place, int value)
{
	switch (datatype) {
		TYPES(STORE)
	default:
		fail();
	}
}

static int load(enum fi_datatype datatype, const void *place)
{
	switch (datatype) {
		TYPES(LOAD)
	default:
		return -1;
	}
}

/* The result of each operation on 12, with an operand of 10 and 9 to compare with. */
static const int results[] = {
	[FI_MIN] = 10,	    [FI_MAX] = 12,	[FI_SUM] = 22,	       [FI_PROD] = 120,
	[FI_LOR] = 1,	    [FI_LAND] = 1,	[FI_BOR] = 14,	       [FI_BAND] = 8,
	[FI_LXOR] = 0,	    [FI_BXOR] = 6,	[FI_ATOMIC_READ] = 12, [FI_ATOMIC_WRITE] = 10,
	[FI_CSWAP] = 12,    [FI_CSWAP_NE] = 10, [FI_CSWAP_LE] = 10,    [FI_CSWAP_LT] = 10,
	[FI_CSWAP_GE] = 12, [FI_CSWAP_GT] = 12, [FI_MSWAP] = 12,
};

/*
 * Returns whether there is such an operation. The three requests follow each other without a wait.
 */
static bool try_atomic(enum fi_datatype type, enum fi_op op)
{
	uint8_t *first = buffer.bytes, *operand = first + 32, *compare = first + 64,
		*before = first + 96, *after = first + 128;
	void *desc = buffer.desc;
	size_t count;

	if (op >= FI_CSWAP ? fi_compare_atomicvalid(node.ep, type, op, &count) :
			     fi_fetch_atomicvalid(node.ep, type, op, &count))
		return false;
	store(type, first, 12);
	store(type, operand, 10);
	store(type, compare, 9);
	POST(fi_atomic(node.ep, first, 1, desc, node.peer, remote.address, remote.key, type,
		       FI_ATOMIC_WRITE, context_for(0)));
	POST(op >= FI_CSWAP ?
		     fi_compare_atomic(node.ep, operand, 1, desc, compare, desc, before, desc,
				       node.peer, remote.address, remote.key, type, op,
				       context_for(1)) :
		     fi_fetch_atomic(node.ep, operand, 1, desc, before, desc, node.peer,
				     remote.address, remote.key, type, op, context_for(1)));
	POST(fi_fetch_atomic(node.ep, operand, 1, desc, after, desc, node.peer, remote.address,
			     remote.key, type, FI_ATOMIC_READ, context_for(2)));
	for (size_t i = 0; i < 3; i++)
		await(context_for(i));
	if (load(type, before) != 12 || load(type, after) != results[op])
		fail_msg("operation %d on type %d: %d became %d", op, type, load(type, before),
			 load(type, after));
	return true;
}

static void order_atomics(struct fi_info *hints)
{
	hints->tx_attr->msg_order = hints->rx_attr->msg_order =
		FI_ORDER_SAS | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAW | FI_ORDER_ATOMIC_WAR;
}

static void every_atomic_operation_on_every_type(void)
{
	int valid = 0;

	node.change_hints = order_atomics;
	begin();
	for (int type = 0; !rank && type <= FI_LONG_DOUBLE_COMPLEX; type++)
		for (int op = 0; op <= FI_MSWAP; op++)
			valid += try_atomic(type, op);
	/*
	 * Integers have all 19 operations. Reals lack the bitwise ones, and complex numbers also
	 * those that need an order.
	 */
	assert_int_equal(valid, rank ? 0 : 8 * 19 + 2 * 15 + 9);
	end();
}

#define ON_EACH_NIC(function)                                                       \
	SCENARIO(function, .profile = "c5n"), SCENARIO(function, .profile = "p4d"), \
		SCENARIO(function, .profile = "p5")

static const struct scenario scenarios[] = {
	ON_EACH_NIC(the_nic_does_what_it_can_and_the_rest_is_emulated),
	SCENARIO(the_nic_does_what_it_can_and_the_rest_is_emulated, .profile = "p4d,p5"),
	SCENARIO(the_nic_does_what_it_can_and_the_rest_is_emulated,
		 .profile = "p5\n[limits]\nrdma_size = 1M"),
	SCENARIO(the_nic_does_what_it_can_and_the_rest_is_emulated, .profile = "p5",
		 .environment = "FI_EFA_USE_DEVICE_RDMA=0"),
	ON_EACH_NIC(local_and_remote_vectors_need_not_line_up),
	THROUGH_SHM(local_and_remote_vectors_need_not_line_up),
	THROUGH_SHM(every_atomic_operation_on_every_type),
	ON_EACH_NIC(a_bad_key_range_or_access_fails_and_changes_nothing),
	SCENARIO(every_atomic_operation_on_every_type, .fault = "reorder:depth=4"),
	SCENARIO(every_atomic_operation_on_every_type, .stock[0] = true, BOTH(LIBFABRIC_2_6)),
	SCENARIO(every_atomic_operation_on_every_type, .stock[1] = true, BOTH(LIBFABRIC_2_6)),
	SCENARIO(every_atomic_operation_on_every_type, .stock[0] = true, BOTH(LIBFABRIC_1_22)),
	SCENARIO(every_atomic_operation_on_every_type, .stock[1] = true, BOTH(LIBFABRIC_1_22)),
};

RUN_SCENARIOS(scenarios)
