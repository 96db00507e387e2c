// SPDX-License-Identifier: BSD-2-Clause
/* The promises of fi_cq(3). The one rank sends to itself. */
#include "link.h"
#include "sleeper.h"

#include <poll.h>

/* Newer releases write a field past the end of the oldest headers' error entry. */
struct error {
	struct fi_cq_err_entry entry;
	uint64_t newer[2];
};

static struct fi_cq_tagged_entry entries[16];

/* Leaves @count receive completions in the CQ, and none of a send. */
static void receive_injects(size_t count)
{
	for (size_t i = 0; i < count; i++)
		OK(fi_recv(node.ep, memory.bytes + 64 * i, 64, memory.desc, ANY, context_for(i)));
	for (size_t i = 0; i < count; i++)
		while (fi_injectdata(node.ep, "12345678", 8, CQ_DATA, node.peer) == -FI_EAGAIN)
			fi_cq_read(node.cq, NULL, 0);
}

static void open_and_close(struct fi_cq_attr attr, int expected, int from_stock)
{
	struct fid_cq *const untouched = (struct fid_cq *)entries, *cq = untouched;
	const int status = fi_cq_open(node.domain, &attr, &cq, &attr);

	EXPECT_BUT_STOCK(status, expected, from_stock);
	/* See libfabric commit b447d86b0. */
	EXPECT_EQUAL(cq == untouched, status != 0);
	if (!status)
		EXPECT(cq->fid.context == &attr && !fi_close(&cq->fid));
}

static void each_attribute_is_taken_or_refused(void)
{
	link_open();
	open_and_close((struct fi_cq_attr){ 0 }, 0, 0);
	open_and_close((struct fi_cq_attr){ .flags = FI_AFFINITY, .signaling_vector = 1 }, 0, 0);
	open_and_close((struct fi_cq_attr){ .flags = FI_SEND }, -FI_EINVAL, -FI_EINVAL);
	open_and_close((struct fi_cq_attr){ .format = 99 }, -FI_EINVAL, -FI_EINVAL);
	open_and_close((struct fi_cq_attr){ .format = FI_CQ_FORMAT_TAGGED }, 0,
		       scenario->direct ? -FI_ENOSYS : 0);
	open_and_close((struct fi_cq_attr){ .wait_obj = FI_WAIT_YIELD }, 0, -FI_ENOSYS);
	open_and_close((struct fi_cq_attr){ .wait_obj = FI_WAIT_MUTEX_COND }, -FI_ENOSYS,
		       -FI_ENOSYS);
	/* The condition is ignored without a wait object. */
	open_and_close((struct fi_cq_attr){ .wait_cond = 99 }, 0,
		       scenario->direct ? 0 : -FI_EINVAL);
	link_end();
}

static void a_queue_that_is_bound_stays_open_and_works(void)
{
	link_open();
	/* See libfabric commit 387e7c9fc. */
	EXPECT_EQUAL(fi_close(&node.cq->fid), -FI_EBUSY);
	pass_word();
	link_end();
}

static void an_empty_queue_has_no_entry_and_no_error(void)
{
	link_open();
	EXPECT_EQUAL(fi_cq_read(node.cq, entries, 4), -FI_EAGAIN);
	EXPECT_EQUAL(fi_cq_readfrom(node.cq, entries, 1, &(fi_addr_t){ 0 }), -FI_EAGAIN);
	EXPECT_EQUAL(fi_cq_readerr(node.cq, &(struct error){ 0 }.entry, 0), -FI_EAGAIN);
	/* See libfabric commit 754c78d08. */
	EXPECT_EQUAL(fi_cq_sread(node.cq, entries, 1, NULL, 0), -FI_ENOSYS);
	EXPECT_EQUAL(fi_control(&node.cq->fid, FI_GETWAIT, &(int){ 0 }), -FI_ENODATA);
	link_end();
}

/*
 * A large message takes several rounds of progress. Stock's efa-direct makes none, and needs none.
 */
static void a_read_of_no_entries_makes_progress(void)
{
	const size_t size = scenario->direct ? 8 : 100000;

	link_open();
	memset(memory.bytes, 1, size);
	memset(memory.bytes + MIB, 0, size);
	OK(fi_recv(node.ep, memory.bytes + MIB, size, memory.desc, ANY, context_for(0)));
	POST(fi_send(node.ep, memory.bytes, size, memory.desc, node.peer, context_for(1)));
	while (!((volatile uint8_t *)memory.bytes)[MIB + size - 1])
		EXPECT(fi_cq_read(node.cq, NULL, 0) <= 0);
	await(context_for(0));
	await(context_for(1));
	link_end();
}

static void check_error_text(struct error *error, size_t size_given, char *given)
{
	const int expected = provoke_error(context_for(5));
	char text[8];

	error->entry.err_data = given;
	error->entry.err_data_size = size_given;
	while (fi_cq_read(node.cq, entries, 1) != -FI_EAVAIL)
		;
	EXPECT_EQUAL(fi_cq_read(node.cq, entries, 1), -FI_EAVAIL);
	EXPECT_EQUAL(fi_cq_readerr(node.cq, &error->entry, 0), 1);
	EXPECT(error->entry.op_context == context_for(5));
	EXPECT_EQUAL(error->entry.err, expected);
	EXPECT_EQUAL(error->entry.flags & ~FI_COMPLETION,
		     through_shm() ? FI_MSG | FI_RECV : FI_RMA | FI_READ);
	EXPECT(*fi_cq_strerror(node.cq, error->entry.prov_errno, NULL, text, sizeof(text)));
}

/* Stock has no text for a truncated message. */
static void an_error_has_its_text_in_the_callers_buffer_or_the_providers(void)
{
	const bool has_text = !on_stock() || !through_shm();
	struct error error = { 0 };
	char given[2048];

	link_open();
	memset(given, 'x', sizeof(given));
	check_error_text(&error, 16, given);
	EXPECT(error.entry.err_data == given);
	EXPECT_EQUAL(error.entry.err_data_size > 0 && given[0] != 'x', has_text);
	/* Stock's efa-direct overruns the buffer, until libfabric commit 4fb7a7066. */
	EXPECT_BUT_STOCK(error.entry.err_data_size <= 16 && given[16] == 'x', true,
			 !scenario->direct);
	memset(given, 'x', sizeof(given));
	check_error_text(&error, 0, given);
	EXPECT_EQUAL(given[0], 'x');
	EXPECT(!has_text || (error.entry.err_data && error.entry.err_data != given));
	if (has_text && error.entry.err_data) {
		EXPECT(error.entry.err_data_size > strlen(error.entry.err_data));
		EXPECT(error.entry.err_data_size <= node.info->domain_attr->max_err_data ||
		       on_stock());
		EXPECT(strstr(fi_cq_strerror(node.cq, error.entry.prov_errno, error.entry.err_data,
					     NULL, 0),
			      error.entry.err_data));
	}
	link_end();
}

static void an_error_entry_may_be_used_again_as_it_is(void)
{
	struct error error = { 0 };
	char *first;

	link_open();
	check_error_text(&error, 0, NULL);
	first = strdup(error.entry.err_data);
	check_error_text(&error, error.entry.err_data_size, error.entry.err_data);
	EXPECT(!strcmp(error.entry.err_data, first));
	free(first);
	EXPECT_EQUAL(fi_cq_readerr(node.cq, &error.entry, 0), -FI_EAGAIN);
	link_end();
}

static void a_truncated_message_gives_what_was_placed_and_what_was_not(void)
{
	link_open();
	for_each_size(size)
	{
		struct fi_cq_err_entry entry;

		/* Stock fails a message that it would fetch by RDMA, and places nothing. */
		if (size < 2 || (on_stock() && size > MIB))
			continue;
		fill_pattern(memory.bytes, size, 1);
		memory.bytes[2 * MIB + size / 2] = 0xee;
		OK(fi_trecv(node.ep, memory.bytes + 2 * MIB, size / 2, memory.desc, ANY, 0, 0xff,
			    context_for(0)));
		POST(fi_tsenddata(node.ep, memory.bytes, size, memory.desc, CQ_DATA, node.peer, 7,
				  context_for(1)));
		entry = await_completion(context_for(0)).entry;
		EXPECT_EQUAL(entry.err, FI_ETRUNC);
		EXPECT_BUT_STOCK(entry.tag, 7, through_shm() ? 0 : 7);
		EXPECT_EQUAL(memory.bytes[2 * MIB + size / 2], 0xee);
		if (!on_stock() || !through_shm()) {
			EXPECT_BUT_STOCK(entry.len, size / 2, size);
			EXPECT_EQUAL(entry.olen, size - size / 2);
			EXPECT_EQUAL(entry.data, CQ_DATA);
			assert_pattern(memory.bytes + 2 * MIB, size / 2, 1);
		}
		await_completion(context_for(1));
		/* Stock's shm does not say how much was lost, and a larger message may hang it. */
		if (on_stock() && through_shm())
			break;
	}
	link_end();
}

static void an_inject_that_fails_has_an_error_entry(void)
{
	struct fi_cq_err_entry entry;

	if (through_shm())
		return;
	link_open();
	OK(efasim_fault("status:code=6,count=1"));
	POST(fi_inject(node.ep, "12345678", 8, node.peer));
	entry = await_completion(NULL).entry;
	EXPECT_EQUAL(entry.err, FI_EMSGSIZE);
	EXPECT_EQUAL(entry.flags & (FI_MSG | FI_SEND), FI_MSG | FI_SEND);
	link_end();
	link_open_anew();
}

static void the_source_is_given_for_a_receive_from_an_inserted_address(void)
{
	node.caps |= FI_SOURCE;
	link_open();
	OK(fi_recv(node.ep, memory.bytes, 8, memory.desc, ANY, context_for(0)));
	POST(fi_send(node.ep, memory.bytes + 8, 8, memory.desc, node.peer, context_for(1)));
	EXPECT_EQUAL(await_completion(context_for(0)).source, node.peer);
	EXPECT_EQUAL(await_completion(context_for(1)).source, FI_ADDR_NOTAVAIL);
	link_end();
}

/* See also libfabric commit c6085d101: an endpoint may join a queue that has been read before. */
static void the_source_of_a_sender_that_was_never_inserted_is_not_available(void)
{
	uint8_t name[sizeof(node.name)];
	struct fid_ep *second;

	node.caps |= FI_SOURCE;
	link_open();
	second = open_sibling_endpoint(&node, node.cq, name);
	OK(fi_recv(node.ep, memory.bytes, 8, memory.desc, ANY, context_for(0)));
	POST(fi_send(second, memory.bytes + 8, 8, memory.desc, node.peer, context_for(1)));
	EXPECT_EQUAL(await_completion(context_for(0)).source, FI_ADDR_NOTAVAIL);
	await(context_for(1));
	OK(fi_close(&second->fid));
	link_end();
}

static void each_format_has_its_fields_and_a_read_takes_no_more_than_its_count(void)
{
	static const size_t sizes[] = { 0, sizeof(struct fi_cq_entry),
					sizeof(struct fi_cq_msg_entry),
					sizeof(struct fi_cq_data_entry) };

	for (enum fi_cq_format format = FI_CQ_FORMAT_CONTEXT; format <= FI_CQ_FORMAT_DATA;
	     format++) {
		uint8_t *const bytes = (uint8_t *)entries;

		node.format = format;
		node.cq_size = 8; /* for four sends and four receives */
		link_open();
		receive_injects(4);
		for (size_t i = 0; i < 4;) {
			struct fi_cq_data_entry entry = { .flags = FI_MSG | FI_RECV |
								   FI_REMOTE_CQ_DATA,
							  .len = 8,
							  .data = CQ_DATA };

			memset(entries, 0xee, sizeof(entries));
			if (fi_cq_read(node.cq, entries, 1) == -FI_EAGAIN)
				continue;
			memcpy(&entry, entries, sizes[format]);
			EXPECT(entry.op_context == context_for(i++) && entry.len == 8 &&
			       entry.data == CQ_DATA);
			EXPECT_EQUAL(entry.flags & ~(FI_COMPLETION | FI_REMOTE_CQ_DATA),
				     FI_MSG | FI_RECV);
			EXPECT_EQUAL(bytes[sizes[format]], 0xee);
		}
		link_end();
	}
}

/* See libfabric commit 8363c619a. */
static void completions_and_errors_may_be_left_unread_at_the_close(void)
{
	link_open();
	provoke_error(context_for(0));
	while (fi_cq_read(node.cq, entries, 1) != -FI_EAVAIL)
		;
	link_open_anew();
	link_end();
}

static void open_waiting_link(void)
{
	node.caps |= FI_SOURCE;
	node.wait = FI_WAIT_UNSPEC;
	node.condition = FI_CQ_COND_THRESHOLD;
	node.threading = FI_THREAD_SAFE;
	link_open();
}

static long read_for_ever(void)
{
	return fi_cq_sread(node.cq, &(struct fi_cq_tagged_entry){ 0 }, 1, NULL, -1);
}

static long read_for_an_hour(void)
{
	return fi_cq_sread(node.cq, &(struct fi_cq_tagged_entry){ 0 }, 1, NULL, 3600000);
}

static void a_blocking_read_ends_at_its_time_out_an_entry_or_an_error(void)
{
	double start;

	open_waiting_link();
	start = seconds_now();
	EXPECT_EQUAL(fi_cq_sread(node.cq, entries, 1, NULL, 0), -FI_EAGAIN);
	EXPECT_EQUAL(fi_cq_sread(node.cq, entries, 1, NULL, 20), -FI_EAGAIN);
	EXPECT(seconds_now() - start >= 0.018);
	receive_injects(1);
	/* See libfabric commit 6fec35099: the condition may be NULL. */
	EXPECT_EQUAL(read_for_ever(), 1);
	provoke_error(context_for(0));
	EXPECT_EQUAL(read_for_ever(), -FI_EAVAIL);
	EXPECT(await_completion(context_for(0)).entry.err);
	link_end();
}

/* See libfabric commit 2d2b22f8e. */
static void a_read_with_a_threshold_gives_the_source_of_each_entry(void)
{
	fi_addr_t sources[4] = { 9, 9, 9, 9 };

	open_waiting_link();
	receive_injects(3);
	EXPECT_EQUAL(fi_cq_sreadfrom(node.cq, entries, 4, sources, &(size_t){ 3 }, -1), 3);
	EXPECT(sources[0] == node.peer && sources[1] == node.peer && sources[2] == node.peer &&
	       sources[3] == 9);
	link_end();
}

/* Stock wakes one thread for each signal, and gives it -FI_ECANCELED. */
static void fi_cq_signal_wakes_every_thread_that_waits(void)
{
	struct sleeper sleepers[4];
	const size_t count = on_stock() ? 1 : COUNT_OF(sleepers);

	open_waiting_link();
	for (size_t i = 0; i < count; i++)
		sleeper_start(&sleepers[i], i % 2 ? read_for_an_hour : read_for_ever);
	for (size_t i = 0; i < count; i++)
		EXPECT(!sleepers[i].has_returned);
	EXPECT_EQUAL(fi_cq_signal(node.cq), 0);
	for (size_t i = 0; i < count; i++)
		EXPECT_BUT_STOCK(sleeper_join(&sleepers[i]), -FI_EAGAIN, -FI_ECANCELED);
	/* A signal that finds no thread waiting ends the next wait, and only that. */
	EXPECT_EQUAL(fi_cq_signal(node.cq), 0);
	EXPECT_BUT_STOCK(read_for_ever(), -FI_EAGAIN, -FI_ECANCELED);
	sleeper_start(&sleepers[0], read_for_ever);
	receive_injects(1);
	EXPECT_EQUAL(sleeper_join(&sleepers[0]), 1);
	link_end();
}

static void a_signal_handler_ends_a_blocking_read(void)
{
	struct sleeper sleeper;

	open_waiting_link();
	sleeper_start(&sleeper, read_for_ever);
	EXPECT_BUT_STOCK(sleeper_interrupt(&sleeper), -FI_EAGAIN, -FI_EINTR);
	link_end();
}

static atomic_bool is_finishing;
static atomic_int entries_taken;

/* Returns how many of its reads ended before their time-out with no entry. */
static long read_until_finished(void)
{
	long early_returns = 0;

	while (!is_finishing) {
		const long result = read_for_an_hour();

		entries_taken += result == 1;
		early_returns += result != 1 && !is_finishing;
	}
	return early_returns;
}

/* Each entry wakes all the threads, and those that find it gone must wait on. */
static void a_reader_that_loses_an_entry_to_another_waits_on(void)
{
	struct sleeper sleepers[4];

	open_waiting_link();
	for (size_t i = 0; i < COUNT_OF(sleepers); i++)
		sleeper_start(&sleepers[i], read_until_finished);
	for (int sent = 1; sent <= 200; sent++)
		for (receive_injects(1); entries_taken < sent;)
			entries_taken += fi_cq_read(node.cq, entries, 1) == 1;
	is_finishing = true;
	for (size_t i = 0; i < COUNT_OF(sleepers); i++) {
		for (; !sleepers[i].has_returned; usleep(1000))
			OK(fi_cq_signal(node.cq));
		EXPECT_EQUAL(sleeper_join(&sleepers[i]), 0);
	}
	link_end();
}

static void the_descriptor_becomes_readable_after_fi_trywait(void)
{
	struct pollfd ready = { .events = POLLIN };
	enum fi_wait_obj kind;

	/* Stock has no descriptor while it uses shm. */
	if (on_stock() && through_shm())
		return;
	node.wait = FI_WAIT_FD;
	link_open();
	pass_word();
	EXPECT(!fi_control(&node.cq->fid, FI_GETWAITOBJ, &kind) && kind == FI_WAIT_FD);
	OK(fi_control(&node.cq->fid, FI_GETWAIT, &ready.fd));
	while (fi_trywait(node.fabric, (struct fid *[]){ &node.cq->fid }, 1))
		progress();
	receive_injects(1);
	EXPECT_EQUAL(poll(&ready, 1, -1), 1);
	await(context_for(0));
	link_end();
}

static const struct check checks[] = {
	CHECK(each_attribute_is_taken_or_refused),
	CHECK(a_queue_that_is_bound_stays_open_and_works),
	CHECK(an_empty_queue_has_no_entry_and_no_error),
	CHECK(a_read_of_no_entries_makes_progress),
	CHECK(an_error_has_its_text_in_the_callers_buffer_or_the_providers),
	CHECK(an_error_entry_may_be_used_again_as_it_is,
	      .not_on_stock = "it writes to the buffer that it has just freed"),
	CHECK(a_truncated_message_gives_what_was_placed_and_what_was_not, .fabrics = EFA),
	CHECK(an_inject_that_fails_has_an_error_entry),
	CHECK(completions_and_errors_may_be_left_unread_at_the_close),
	CHECK(the_source_is_given_for_a_receive_from_an_inserted_address),
	CHECK(the_source_of_a_sender_that_was_never_inserted_is_not_available),
	CHECK(each_format_has_its_fields_and_a_read_takes_no_more_than_its_count),
	CHECK(a_blocking_read_ends_at_its_time_out_an_entry_or_an_error),
	CHECK(a_read_with_a_threshold_gives_the_source_of_each_entry),
	CHECK(fi_cq_signal_wakes_every_thread_that_waits),
	CHECK(a_signal_handler_ends_a_blocking_read),
	CHECK(a_reader_that_loses_an_entry_to_another_waits_on,
	      .not_on_stock = "a thread may sleep on while there is an entry"),
	CHECK(the_descriptor_becomes_readable_after_fi_trywait),
};

static void fi_cq(void)
{
	run_link_checks(checks, COUNT_OF(checks));
}

static const struct scenario scenarios[] = {
	ON_EVERY_PATH(fi_cq, .alone = true),
};

RUN_SCENARIOS(scenarios)
