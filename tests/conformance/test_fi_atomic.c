// SPDX-License-Identifier: BSD-2-Clause
/* The promises of fi_atomic(3). Rank 0 is the initiator, and rank 1 the target. */
#include "link.h"

#define TARGET node.peer, remote.address, remote.key

enum kind {
	BASE,
	FETCH,
	COMPARE
};

/* Where the initiator keeps the three buffers of an atomic. */
#define OPERANDS (memory.bytes)
#define COMPARANDS (memory.bytes + MIB)
#define RESULTS (memory.bytes + 2 * MIB)

static const size_t type_sizes[] = {
	[FI_INT8] = 1,	[FI_UINT8] = 1,	 [FI_INT16] = 2,	 [FI_UINT16] = 2,
	[FI_INT32] = 4, [FI_UINT32] = 4, [FI_INT64] = 8,	 [FI_UINT64] = 8,
	[FI_FLOAT] = 4, [FI_DOUBLE] = 8, [FI_FLOAT_COMPLEX] = 8,
};

static bool is_offered(enum kind kind, int type, int op)
{
	const bool is_bitwise = op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP;
	const bool is_ordered =
		op == FI_MIN || op == FI_MAX || (op >= FI_CSWAP_LE && op <= FI_CSWAP_GT);

	return type <= FI_FLOAT_COMPLEX && op <= FI_MSWAP &&
	       (kind == COMPARE) == (op >= FI_CSWAP) && (kind == FETCH || op != FI_ATOMIC_READ) &&
	       (type < FI_FLOAT || !is_bitwise) && (type != FI_FLOAT_COMPLEX || !is_ordered);
}

static int ask_valid(enum kind kind, int type, int op, size_t *count)
{
	return (kind == BASE  ? fi_atomicvalid :
		kind == FETCH ? fi_fetch_atomicvalid :
				fi_compare_atomicvalid)(node.ep, type, op, count);
}

static void the_valid_calls_and_the_query_agree(void)
{
	static const uint64_t flags[] = { 0, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC };
	struct fi_atomic_attr attr;

	link_open();
	for (int i = 0; i < 3 * 24 * 24; i++) {
		const int kind = i % 3, type = i / 3 % 24, op = i / 3 / 24;
		const int expected = is_offered(kind, type, op) ? 0 : -FI_EOPNOTSUPP;
		size_t count = 0;

		if (!EXPECT_EQUAL(ask_valid(kind, type, op, &count), expected))
			printf("of kind %d, datatype %d and operation %d\n", kind, type, op);
		EXPECT_EQUAL(fi_query_atomic(node.domain, type, op, &attr, flags[kind]), expected);
		EXPECT(expected || (count && attr.count == count && attr.size == type_sizes[type]));
	}
	EXPECT_EQUAL(fi_query_atomic(node.domain, FI_INT8, FI_SUM, &attr,
				     FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC),
		     -FI_EBADFLAGS);
	EXPECT_EQUAL(fi_query_atomic(node.domain, FI_INT8, FI_SUM, &attr, FI_TAGGED), -FI_EINVAL);
	link_end();
}

/* Every value here is a small integer, which each datatype holds exactly. */
static void store(uint8_t *place, int type, int value)
{
	const int64_t integer = value;
	const float single[2] = { (float)value, 0 };
	const double wide = value;

	memcpy(place,
	       type < FI_FLOAT	 ? (const void *)&integer :
	       type == FI_DOUBLE ? (const void *)&wide :
				   single,
	       type_sizes[type]);
}

static int apply(int op, int target, int operand, int comparand)
{
	const int results[] = {
		[FI_MIN] = operand < target ? operand : target,
		[FI_MAX] = operand > target ? operand : target,
		[FI_SUM] = target + operand,
		[FI_PROD] = target * operand,
		[FI_LOR] = target || operand,
		[FI_LAND] = target && operand,
		[FI_BOR] = target | operand,
		[FI_BAND] = target & operand,
		[FI_LXOR] = !target != !operand,
		[FI_BXOR] = target ^ operand,
		[FI_ATOMIC_READ] = target,
		[FI_ATOMIC_WRITE] = operand,
		[FI_CSWAP] = comparand == target ? operand : target,
		[FI_CSWAP_NE] = comparand != target ? operand : target,
		[FI_CSWAP_LE] = comparand <= target ? operand : target,
		[FI_CSWAP_LT] = comparand < target ? operand : target,
		[FI_CSWAP_GE] = comparand >= target ? operand : target,
		[FI_CSWAP_GT] = comparand > target ? operand : target,
		[FI_MSWAP] = (operand & comparand) | (target & ~comparand),
	};

	return results[op];
}

static ssize_t post_scalar(enum kind kind, int type, int op, size_t count, size_t at,
			   size_t context)
{
	const uint64_t address = remote.address + at;
	void *desc = memory.desc;

	if (kind == BASE)
		return fi_atomic(node.ep, OPERANDS + at, count, desc, node.peer, address,
				 remote.key, type, op, context_for(context));
	if (kind == FETCH)
		return fi_fetch_atomic(node.ep, OPERANDS + at, count, desc, RESULTS + at, desc,
				       node.peer, address, remote.key, type, op,
				       context_for(context));
	return fi_compare_atomic(node.ep, OPERANDS + at, count, desc, COMPARANDS + at, desc,
				 RESULTS + at, desc, node.peer, address, remote.key, type, op,
				 context_for(context));
}

#define ELEMENTS 27 /* each target, operand and comparand of these three values */
#define SLOT 256
static const int values[] = { 0, 3, 6 };

static void prepare_slot(size_t at, int type)
{
	for (size_t i = 0; i < ELEMENTS; i++, at += type_sizes[type]) {
		store(memory.bytes + at, type, values[rank ? i % 3 : i / 3 % 3]);
		store(COMPARANDS + at, type, values[i / 9]);
	}
}

static void check_slot(size_t at, enum kind kind, int type, int op)
{
	for (size_t i = 0; i < ELEMENTS && (rank || kind != BASE); i++, at += type_sizes[type]) {
		uint8_t expected[8];

		store(expected, type,
		      rank ? apply(op, values[i % 3], values[i / 3 % 3], values[i / 9]) :
			     values[i % 3]);
		if (!EXPECT(!memcmp((rank ? memory.bytes : RESULTS) + at, expected,
				    type_sizes[type])))
			printf("of kind %d, datatype %d and operation %d\n", kind, type, op);
	}
}

/* Each operation has a slot of its own, so that all can be under way at once. */
static void every_operation_that_is_valid_gives_its_result(void)
{
	link_open();
	for (int stage = 0; stage < 4; stage++) {
		for (size_t i = 0; i < (size_t)3 * (FI_FLOAT_COMPLEX + 1) * (FI_MSWAP + 1); i++) {
			const int kind = (int)(i % 3), op = (int)(i / 3 % (FI_MSWAP + 1)),
				  type = (int)(i / 3 / (FI_MSWAP + 1));

			if (!is_offered(kind, type, op))
				continue;
			if (stage == 0)
				prepare_slot(i * SLOT, type);
			else if (stage == 1 && !rank)
				POST(post_scalar(kind, type, op, ELEMENTS, i * SLOT, i));
			else if (stage == 2 && !rank)
				EXPECT_EQUAL(await(context_for(i)).flags,
					     FI_ATOMIC | (kind == BASE ? FI_WRITE : FI_READ));
			else if (stage == 3)
				check_slot(i * SLOT, kind, type, op);
		}
		/*
		 * A message that follows the completions must find all the results at the target.
		 */
		if (stage == 2)
			pass_word();
		else
			barrier();
	}
	link_end();
}

/* Posts an atomic on 8 words, whose three buffers and remote ranges are each cut differently. */
static ssize_t post_vectors(enum kind kind, bool as_message, uint64_t flags, void **descs)
{
	const struct fi_ioc operands[] = {
		{ OPERANDS, 1 }, { OPERANDS + 8, 2 }, { OPERANDS + 24, 2 }, { OPERANDS + 40, 3 }
	};
	const struct fi_ioc comparands[] = { { COMPARANDS, 5 }, { COMPARANDS + 40, 3 } };
	struct fi_ioc results[] = { { RESULTS, 2 }, { RESULTS + 16, 2 }, { RESULTS + 32, 4 } };
	const struct fi_rma_ioc ranges[] = { { remote.address, 7, remote.key },
					     { remote.address + 56, 1, remote.key } };
	const enum fi_op op = kind == COMPARE ? FI_CSWAP_NE : FI_SUM;
	void *context = context_for(0);
	const struct fi_msg_atomic message = { operands, descs,	    4,	node.peer, ranges,
					       2,	 FI_UINT64, op, context,   0 };

	if (kind == BASE)
		return as_message ? fi_atomicmsg(node.ep, &message, flags) :
				    fi_atomicv(node.ep, operands, descs, 4, TARGET, FI_UINT64, op,
					       context);
	if (kind == FETCH)
		return as_message ?
			       fi_fetch_atomicmsg(node.ep, &message, results, descs, 3, flags) :
			       fi_fetch_atomicv(node.ep, operands, descs, 4, results, descs, 3,
						TARGET, FI_UINT64, op, context);
	return as_message ? fi_compare_atomicmsg(node.ep, &message, comparands, descs, 2, results,
						 descs, 3, flags) :
			    fi_compare_atomicv(node.ep, operands, descs, 4, comparands, descs, 2,
					       results, descs, 3, TARGET, FI_UINT64, op, context);
}

static void pass_vectors(enum kind kind, bool as_message, uint64_t flags, void **descs)
{
	uint64_t *words = (uint64_t *)memory.bytes, *results = (uint64_t *)RESULTS;
	bool is_right = true;

	for (uint64_t i = 0; i < 8; i++)
		words[i] = rank ? 100 + i : 10 * i;
	memset(COMPARANDS, 0, 64);
	memset(RESULTS, 0, 64);
	barrier();
	if (!rank) {
		POST(post_vectors(kind, as_message, flags, descs));
		if (flags & FI_INJECT)
			memset(words, 0xff, 64);
		await(context_for(0));
	}
	pass_word();
	for (uint64_t i = 0; i < 8; i++)
		is_right &= rank ? words[i] == (kind == COMPARE ? 10 * i : 100 + 11 * i) :
				   kind == BASE || results[i] == 100 + i;
	/* Through the NIC, stock puts the parts of a fetch or a compare in the wrong places. */
	EXPECT(is_right || (on_stock() && !through_shm() && kind != BASE));
}

static void vectors_are_gathered_and_scattered(void)
{
	link_open();
	for (int i = 0; i < 6; i++)
		pass_vectors(i % 3, i / 3, 0,
			     (void *[]){ memory.desc, memory.desc, memory.desc, memory.desc });
	link_end();
}

static void descriptors_may_be_left_out(void)
{
	link_open();
	for (int i = 0; i < 6; i++)
		pass_vectors(i % 3, i / 3, 0, NULL);
	link_end();
}

static void each_flag_is_accepted_and_fi_inject_frees_the_operands(void)
{
	static const uint64_t flags[] = { FI_INJECT, FI_FENCE, FI_MORE, FI_DELIVERY_COMPLETE };

	link_open();
	for (size_t i = 0; i < 3 * COUNT_OF(flags); i++)
		pass_vectors(i % 3, true, flags[i / 3], (void *[4]){ NULL });
	link_end();
}

/* A fetch follows the injects, and the endpoint keeps atomics in order. */
static void an_inject_has_no_entry_and_a_read_needs_no_operand(void)
{
	uint64_t *result;

	link_open();
	result = (uint64_t *)RESULTS;
	memset(memory.bytes, 0, 8);
	barrier();
	for (uint64_t i = 1; !rank && i <= 10; i++)
		POST(fi_inject_atomic(node.ep, &i, 1, TARGET, FI_UINT64, FI_SUM));
	if (!rank) {
		POST(fi_fetch_atomic(node.ep, on_stock() ? OPERANDS : NULL, 1, NULL, result,
				     memory.desc, TARGET, FI_UINT64, FI_ATOMIC_READ,
				     context_for(0)));
		await(context_for(0));
		EXPECT_EQUAL(*result, 55);
	}
	link_end();
}

static void the_largest_valid_count_works_and_one_more_is_refused(void)
{
	link_open();
	for (enum kind kind = BASE; kind <= COMPARE; kind++) {
		const enum fi_op op = kind == COMPARE ? FI_CSWAP : FI_SUM;
		size_t count;

		OK(ask_valid(kind, FI_UINT8, op, &count));
		/* Stock overruns its packet with the count that it states, and shm's buffer too. */
		if (on_stock())
			count = 2048;
		memset(memory.bytes, rank ? 0 : 7, count + 1);
		memset(COMPARANDS, 0, count);
		barrier();
		if (!rank) {
			if (!on_stock())
				EXPECT_EQUAL(post_scalar(kind, FI_UINT8, op, count + 1, 0, 0),
					     -FI_EMSGSIZE);
			POST(post_scalar(kind, FI_UINT8, op, count, 0, 0));
			await(context_for(0));
		}
		pass_word();
		EXPECT(!rank || (memory.bytes[0] == 7 && memory.bytes[count - 1] == 7 &&
				 !memory.bytes[count]));
	}
	link_end();
}

static void an_operation_that_is_not_valid_is_refused(void)
{
	link_open();
	EXPECT_EQUAL(post_scalar(BASE, FI_DOUBLE, FI_BOR, 1, 0, 0), -FI_EOPNOTSUPP);
	EXPECT_EQUAL(post_scalar(FETCH, FI_LONG_DOUBLE, FI_SUM, 1, 0, 0), -FI_EOPNOTSUPP);
	EXPECT_EQUAL(post_scalar(COMPARE, FI_UINT8, FI_SUM, 1, 0, 0), -FI_EOPNOTSUPP);
	link_end();
}

static void fi_completion_selects_the_entries(void)
{
	node.selective = node.with_counter = true;
	link_open();
	for (int i = 0; !rank && i < 6; i++)
		POST(post_vectors(i % 3, true, i < 3 ? FI_COMPLETION : 0, (void *[4]){ NULL }));
	while (!rank && fi_cntr_read(node.counter) < 6)
		;
	for (int i = 0; !rank && i < 3; i++)
		await(context_for(0));
	link_end();
}

/*
 * An endpoint with FI_HMEM takes atomics from the NIC and messages from shm, unless libfabric has
 * CUDA. The target is slow to begin, so more atomics wait for it than one poll takes.
 */
static void a_message_after_an_atomics_completion_finds_its_result(void)
{
	const size_t count = 100;

	node.caps |= on_stock() ? 0 : FI_HMEM;
	link_open();
	*(uint64_t *)memory.bytes = !rank;
	if (!rank) {
		POST(post_scalar(FETCH, FI_UINT64, FI_ATOMIC_READ, 1, 0, 0));
		await(context_for(0));
	}
	pass_word();
	if (rank)
		OK(fi_recv(node.ep, RESULTS, 8, memory.desc, ANY, context_for(0)));
	barrier_without_progress();
	for (size_t i = 0; !rank && i < count; i++)
		POST(post_scalar(BASE, FI_UINT64, FI_SUM, 1, 0, i));
	for (size_t i = 0; !rank && i < count; i++)
		await(context_for(i));
	if (rank) {
		usleep(50000);
		while (fi_cq_read(node.cq, &(struct fi_cq_tagged_entry){ 0 }, 1) != 1)
			;
		EXPECT_EQUAL(*(uint64_t *)memory.bytes, count);
	} else {
		POST(fi_inject(node.ep, "finished", 8, node.peer));
	}
	link_end();
}

static const struct check checks[] = {
	CHECK(the_valid_calls_and_the_query_agree),
	CHECK(every_operation_that_is_valid_gives_its_result),
	CHECK(vectors_are_gathered_and_scattered),
	CHECK(descriptors_may_be_left_out,
	      .not_on_stock = "it crashes without an array for the results"),
	CHECK(each_flag_is_accepted_and_fi_inject_frees_the_operands),
	CHECK(an_inject_has_no_entry_and_a_read_needs_no_operand),
	CHECK(the_largest_valid_count_works_and_one_more_is_refused),
	CHECK(an_operation_that_is_not_valid_is_refused,
	      .not_on_stock = "it sends the request, and the target crashes"),
	CHECK(fi_completion_selects_the_entries),
	CHECK(a_message_after_an_atomics_completion_finds_its_result),
};

static void fi_atomic_page(void)
{
	run_link_checks(checks, COUNT_OF(checks));
}

static const struct scenario scenarios[] = {
	THROUGH_THE_NIC(fi_atomic_page),
	ON_ONE_NODE(fi_atomic_page),
};

RUN_SCENARIOS(scenarios)
