// SPDX-License-Identifier: BSD-2-Clause
/* The promises of fi_rma(3). Rank 0 is the initiator, and rank 1 the target. */
#include "link.h"

#define UNTOUCHED 0xee

enum form {
	PLAIN,
	VECTORED,
	WITH_FLAGS,
	READ_FORMS,
	WITH_DATA = READ_FORMS,
	WITH_DATA_FLAG,
	INJECT,
	INJECT_WITH_DATA,
	WRITE_FORMS
};

/* With this, the completion of any write says that its target has it. */
static void ask_for_delivery(struct fi_info *hints)
{
	hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
}

static size_t end_of_part(size_t size, size_t part, size_t parts)
{
	return size * (part + 1) / parts;
}

/*
 * Posts an RMA between the starts of the two memories. Where it takes vectors, it has as many
 * buffers and ranges as the endpoint offers. The NIC's RDMA has one buffer, whatever iov_limit
 * says.
 */
static ssize_t post_as(bool writes, enum form form, size_t size, uint64_t flags)
{
	const size_t count = scenario->direct || size < 16 ? 1 : node.info->tx_attr->iov_limit;
	const size_t ranges = size < 16 ? 1 : larger(node.info->tx_attr->rma_iov_limit - 1, 1);
	void *bytes = memory.bytes, *desc = memory.desc, *context = context_for(0), *descs[8];
	struct fi_rma_iov targets[8];
	struct iovec buffers[8];
	const struct fi_msg_rma message = { buffers, descs,  count,   node.peer,
					    targets, ranges, context, CQ_DATA };

	for (size_t i = 0, at = 0; i < count; at = end_of_part(size, i++, count)) {
		buffers[i] = (struct iovec){ memory.bytes + at, end_of_part(size, i, count) - at };
		descs[i] = desc;
	}
	for (size_t i = 0, at = 0; i < ranges; at = end_of_part(size, i++, ranges))
		targets[i] = (struct fi_rma_iov){ remote.address + at,
						  end_of_part(size, i, ranges) - at, remote.key };
#define TARGET node.peer, remote.address, remote.key
	switch (form) {
	case PLAIN:
		return writes ? fi_write(node.ep, bytes, size, desc, TARGET, context) :
				fi_read(node.ep, bytes, size, desc, TARGET, context);
	case VECTORED:
		return (writes ? fi_writev : fi_readv)(node.ep, buffers, descs, count, TARGET,
						       context);
	case WITH_DATA:
		return fi_writedata(node.ep, bytes, size, desc, CQ_DATA, TARGET, context);
	case INJECT:
		return fi_inject_write(node.ep, bytes, size, TARGET);
	case INJECT_WITH_DATA:
		return fi_inject_writedata(node.ep, bytes, size, CQ_DATA, TARGET);
	default:
		return (writes ? fi_writemsg : fi_readmsg)(
			node.ep, &message,
			flags | (form == WITH_DATA_FLAG ? FI_REMOTE_CQ_DATA : 0));
	}
}

static void expect_remote_entry(size_t size)
{
	const struct fi_cq_err_entry entry = await(NULL);

	EXPECT_EQUAL(entry.flags & ~FI_COMPLETION, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	EXPECT_EQUAL(entry.data, CQ_DATA);
	EXPECT_EQUAL(entry.len, size);
}

static size_t largest_injected_write(void)
{
	size_t size;

	OK(fi_getopt(&node.ep->fid, FI_OPT_ENDPOINT, OPTION_INJECT_RMA_SIZE, &size,
		     &(size_t){ sizeof(size) }));
	return size;
}

static void write_as(enum form form, size_t size)
{
	if (rank)
		memset(memory.bytes, UNTOUCHED, size + 1);
	else
		fill_pattern(memory.bytes, size, form);
	barrier();
	if (!rank) {
		POST(post_as(true, form, size, FI_DELIVERY_COMPLETE));
		if (form < INJECT)
			EXPECT_EQUAL(await(context_for(0)).flags & ~FI_REMOTE_CQ_DATA,
				     FI_RMA | FI_WRITE);
		memset(memory.bytes, 0, size);
	}
	/* Stock's efa-direct drops the CQ data of fi_inject_writedata(). */
	if (rank && form >= WITH_DATA &&
	    !(form == INJECT_WITH_DATA && on_stock() && scenario->direct))
		expect_remote_entry(size);
	barrier();
	if (!rank)
		return;
	assert_pattern(memory.bytes, size, form);
	EXPECT_EQUAL(memory.bytes[size], UNTOUCHED);
}

/* Only a write with CQ data has an entry at its target, which link_end() would find. */
static void each_form_of_write_places_its_bytes(void)
{
	node.change_hints = ask_for_delivery;
	link_open();
	for (enum form form = PLAIN; form < WRITE_FORMS; form++)
		for_each_size(size) if (form != INJECT) write_as(
			form, form < INJECT ? size : smaller(size, largest_injected_write()));
	link_end();
}

static void an_injected_write_frees_its_buffer(void)
{
	node.change_hints = ask_for_delivery;
	link_open();
	for (int with_flag = 0; with_flag < 2; with_flag++) {
		const size_t size = largest_injected_write();

		memset(memory.bytes, rank ? 0 : 1, size);
		barrier();
		if (!rank) {
			OK(efasim_fault("hold"));
			POST(post_as(true, with_flag ? WITH_FLAGS : INJECT, size, FI_INJECT));
			memset(memory.bytes, 2, size);
			efasim_fault_clear();
		}
		if (!rank && with_flag)
			await(context_for(0));
		while (rank && size && memchr(memory.bytes, 0, size))
			progress();
		/*
		 * With the flag and a descriptor, stock lets the NIC write straight from the
		 * buffer.
		 */
		if (rank && size)
			EXPECT_BUT_STOCK(!memchr(memory.bytes, 2, size), true,
					 !with_flag || through_shm() || scenario->profile);
		barrier();
	}
	link_end();
}

static void each_form_of_read_has_its_bytes_at_its_completion(void)
{
	node.change_hints = ask_for_delivery;
	link_open();
	if (rank)
		fill_pattern(memory.bytes, 2 * MIB, 5);
	barrier();
	for (enum form form = PLAIN; !rank && form < READ_FORMS; form++) {
		for_each_size(size)
		{
			memset(memory.bytes, UNTOUCHED, size + 1);
			POST(post_as(false, form, size, 0));
			EXPECT_EQUAL(await(context_for(0)).flags, FI_RMA | FI_READ);
			assert_pattern(memory.bytes, size, 5);
			EXPECT_EQUAL(memory.bytes[size], UNTOUCHED);
		}
	}
	link_end();
}

/* See also libfabric commits 22e1d945e, 9570cfe8d and d61af4ab5. */
static void an_rma_of_no_bytes_needs_no_buffer_and_no_descriptor(void)
{
	node.change_hints = ask_for_delivery;
	link_open();
	for (size_t count = 0; count < 2; count++) {
		const struct fi_msg_rma message = { count ? &(struct iovec){ 0 } : NULL,
						    NULL,
						    count,
						    node.peer,
						    &(struct fi_rma_iov){ remote.address, 0,
									  remote.key },
						    1,
						    context_for(0),
						    CQ_DATA };

		if (rank) {
			expect_remote_entry(0);
			continue;
		}
		POST(fi_readmsg(node.ep, &message, 0));
		await(context_for(0));
		POST(fi_writemsg(node.ep, &message, FI_REMOTE_CQ_DATA));
		await(context_for(0));
	}
	link_end();
}

/* The target is slow to make progress, and stops as soon as it hears of the completion. */
static void write_and_look(uint64_t flags)
{
	for_each_size(size)
	{
		fill_pattern(memory.bytes, size, (uint64_t)rank);
		barrier_without_progress();
		if (rank) {
			usleep(2000);
			while (!peer_is_at_barrier())
				progress();
		} else {
			POST(post_as(true, WITH_FLAGS, size, flags));
			await(context_for(0));
		}
		barrier_without_progress();
		assert_pattern(memory.bytes, size, 0);
	}
}

static void the_endpoints_level_applies_to_a_call_that_names_none(void)
{
	node.change_hints = ask_for_delivery;
	link_open();
	/* Stock passes a call's flags to shm as they are. */
	write_and_look(on_stock() && through_shm() ? FI_DELIVERY_COMPLETE : 0);
	link_end();
}

static void a_delivery_complete_write_has_been_placed(void)
{
	link_open();
	write_and_look(FI_DELIVERY_COMPLETE);
	write_and_look(FI_COMMIT_COMPLETE | (on_stock() ? FI_DELIVERY_COMPLETE : 0));
	link_end();
}

static void every_completion_level_and_the_hint_for_small_packets_are_accepted(void)
{
	static const uint64_t flags[] = { FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE,
					  FI_COMMIT_COMPLETE, FI_FENCE,
					  1ULL << 60 /* FI_EFA_WR_HIGH_PPS */ };

	link_open();
	for (size_t i = 0; !rank && i < COUNT_OF(flags); i++) {
		POST(post_as(true, WITH_FLAGS, 100, flags[i]));
		await(context_for(0));
	}
	pass_word();
	link_end();
}

/* The NIC runs the large write late, so the small one would pass it. */
static void a_fenced_write_replaces_the_result_of_an_earlier_one(void)
{
	struct fi_msg_rma message = { .desc = &memory.desc, .iov_count = 1, .rma_iov_count = 1 };
	int hold = 0;

	link_open();
	memset(memory.bytes, rank ? 0 : 1, 2000);
	memset(memory.bytes + 2000, 2, 8);
	barrier();
	for (size_t i = 0; !rank && i < 2; i++) {
		const size_t size = i ? 8 : 2000;

		message.msg_iov = &(struct iovec){ memory.bytes + 2000 * i, size };
		message.rma_iov = &(struct fi_rma_iov){ remote.address, size, remote.key };
		message.addr = node.peer;
		message.context = context_for(i);
		hold = i ? hold : efasim_fault_add("hold:size=2000-");
		POST(fi_writemsg(node.ep, &message, FI_DELIVERY_COMPLETE | (i ? FI_FENCE : 0)));
	}
	if (!rank) {
		if (on_stock() || scenario->direct)
			await(context_for(1));
		OK(efasim_fault_remove(hold));
		await(context_for(0));
		if (!on_stock() && !scenario->direct)
			await(context_for(1));
	}
	barrier();
	/*
	 * Neither provider offers FI_FENCE as a capability. Stock ignores it, and so does
	 * efa-direct.
	 */
	if (rank)
		EXPECT_EQUAL(memory.bytes[0],
			     through_shm() || (!on_stock() && !scenario->direct) ? 2 : 1);
	link_end();
}

static void an_error_ends_a_batch(void)
{
	link_open();
	if (!rank) {
		POST(post_as(true, WITH_DATA_FLAG, 8, FI_MORE));
		EXPECT_EQUAL(fi_write(node.ep, memory.bytes, 8, memory.desc, 77, 0, 0, NULL),
			     -FI_EINVAL);
	} else {
		expect_remote_entry(8);
	}
	barrier_without_progress();
	if (!rank)
		await(context_for(0));
	link_end();
}

/* Stock refuses an injected write until the handshake has come, so no later send can pass it. */
static void a_send_does_not_pass_a_write_that_waits_for_the_handshake(void)
{
	for (int injects = 0; injects < 2; injects++) {
		link_open_anew();
		memset(memory.bytes, rank ? 0 : 1, 8);
		barrier();
		if (!rank)
			POST(post_as(true, injects ? INJECT : PLAIN, 8, 0));
		if (!rank)
			POST(fi_send(node.ep, memory.bytes, 8, memory.desc, node.peer,
				     context_for(1)));
		else
			POST(fi_recv(node.ep, memory.bytes + 8, 8, memory.desc, ANY,
				     context_for(1)));
		/*
		 * The writer makes no progress, so that a write which it still holds cannot leave.
		 */
		if (!rank && !injects)
			usleep(20000);
		await(context_for(1));
		EXPECT(!rank || memory.bytes[0] == 1 || (on_stock() && !injects));
		if (!rank && !injects)
			await(context_for(0));
		link_end();
	}
}

static void fi_completion_selects_the_entries(void)
{
	node.selective = node.with_counter = true;
	link_open();
	for (int i = 0; !rank && i < 4; i++)
		POST(post_as(i % 2, WITH_FLAGS, 100, i < 2 ? FI_COMPLETION : 0));
	while (!rank && fi_cntr_read(node.counter) < 4)
		;
	for (int i = 0; !rank && i < 2; i++)
		await(context_for(0));
	link_end();
}

static const struct check checks[] = {
	CHECK(each_form_of_write_places_its_bytes),
	CHECK(an_injected_write_frees_its_buffer),
	CHECK(each_form_of_read_has_its_bytes_at_its_completion),
	CHECK(an_rma_of_no_bytes_needs_no_buffer_and_no_descriptor),
	CHECK(the_endpoints_level_applies_to_a_call_that_names_none),
	CHECK(a_send_does_not_pass_a_write_that_waits_for_the_handshake, .fabrics = EFA),
	CHECK(a_delivery_complete_write_has_been_placed),
	CHECK(every_completion_level_and_the_hint_for_small_packets_are_accepted),
	CHECK(a_fenced_write_replaces_the_result_of_an_earlier_one),
	CHECK(an_error_ends_a_batch,
	      .not_on_stock = "it crashes on an address that was never inserted"),
	CHECK(fi_completion_selects_the_entries),
};

static void fi_rma(void)
{
	run_link_checks(checks, COUNT_OF(checks));
}

static const struct scenario scenarios[] = {
	ON_EVERY_PATH(fi_rma),
	/* This NIC cannot write, so every write is emulated. */
	THROUGH_THE_NIC(fi_rma, .profile = "p4d"),
};

RUN_SCENARIOS(scenarios)
