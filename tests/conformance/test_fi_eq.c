// SPDX-License-Identifier: BSD-2-Clause
/* The promises of fi_eq(3). Neither provider has connections or asynchronous control calls. */
#include "link.h"
#include "sleeper.h"

#include <poll.h>

static struct fid_eq *eq;

static void open_queue(struct fi_eq_attr attr)
{
	link_open();
	attr.flags |= FI_WRITE;
	OK(fi_eq_open(node.fabric, &attr, &eq, &eq));
	EXPECT(eq->fid.context == &eq);
}

static void close_queue(void)
{
	EXPECT_EQUAL(fi_close(&eq->fid), 0);
	link_end();
}

static void write_event(uint64_t data)
{
	EXPECT_EQUAL(fi_eq_write(eq, FI_NOTIFY, &(struct fi_eq_entry){ .data = data },
				 sizeof(struct fi_eq_entry), 0),
		     sizeof(struct fi_eq_entry));
}

static void expect_event(uint64_t data, uint64_t flags)
{
	struct fi_eq_entry entries[2];
	uint32_t type = 99;

	EXPECT_EQUAL(fi_eq_read(eq, &type, entries, sizeof(entries), flags), sizeof(entries[0]));
	EXPECT(type == FI_NOTIFY && entries[0].data == data);
}

static long read_for(int timeout_ms)
{
	return fi_eq_sread(eq, &(uint32_t){ 0 }, &(struct fi_eq_entry){ 0 },
			   sizeof(struct fi_eq_entry), timeout_ms, 0);
}

static long read_for_ever(void)
{
	return read_for(-1);
}

static void events_come_one_at_a_time_in_order_and_a_peek_leaves_them(void)
{
	open_queue((struct fi_eq_attr){ .size = 2000, .flags = FI_AFFINITY });
	EXPECT_EQUAL(fi_eq_read(eq, &(uint32_t){ 0 }, &(struct fi_eq_entry){ 0 },
				sizeof(struct fi_eq_entry), 0),
		     -FI_EAGAIN);
	EXPECT_EQUAL(read_for(0), -FI_ENOSYS);
	for (uint64_t i = 0; i < 2001; i++)
		write_event(i);
	EXPECT_EQUAL(fi_eq_readerr(eq, &(struct fi_eq_err_entry){ 0 }, 0), -FI_EAGAIN);
	expect_event(0, FI_PEEK);
	for (uint64_t i = 0; i < 2000; i++)
		expect_event(i, 0);
	close_queue();
}

static void a_short_buffer_gets_the_start_of_an_event(void)
{
	char bytes[4] = "xxx";
	uint32_t type;

	open_queue((struct fi_eq_attr){ 0 });
	EXPECT_EQUAL(fi_eq_write(eq, FI_NOTIFY, "abcdef", 6, 0), 6);
	EXPECT_EQUAL(fi_eq_read(eq, &type, NULL, 0, FI_PEEK), 0);
	EXPECT_EQUAL(fi_eq_read(eq, &type, bytes, 2, 0), 2);
	EXPECT(!strcmp(bytes, "abx"));
	EXPECT_EQUAL(fi_eq_read(eq, &type, bytes, 2, 0), -FI_EAGAIN);
	close_queue();
}

static void a_blocking_read_ends_at_its_time_out_an_event_or_a_signal(void)
{
	static const enum fi_wait_obj kinds[] = { FI_WAIT_UNSPEC, FI_WAIT_FD, FI_WAIT_POLLFD,
						  FI_WAIT_YIELD };
	struct sleeper sleeper;

	/* Stock has no FI_WAIT_YIELD. */
	for (size_t i = 0; i < COUNT_OF(kinds) - on_stock(); i++) {
		open_queue((struct fi_eq_attr){ .wait_obj = kinds[i] });
		EXPECT_EQUAL(read_for(0), -FI_EAGAIN);
		EXPECT_EQUAL(read_for(2), -FI_EAGAIN);
		sleeper_start(&sleeper, read_for_ever);
		write_event(1);
		EXPECT_EQUAL(sleeper_join(&sleeper), sizeof(struct fi_eq_entry));
		sleeper_start(&sleeper, read_for_ever);
		EXPECT_BUT_STOCK(sleeper_interrupt(&sleeper), -FI_EAGAIN, -FI_EINTR);
		close_queue();
	}
}

static void the_descriptor_becomes_readable_after_fi_trywait(void)
{
	struct pollfd ready = { .events = POLLIN };
	enum fi_wait_obj kind;

	open_queue((struct fi_eq_attr){ .wait_obj = FI_WAIT_FD });
	EXPECT(!fi_control(&eq->fid, FI_GETWAITOBJ, &kind) && kind == FI_WAIT_FD);
	OK(fi_control(&eq->fid, FI_GETWAIT, &ready.fd));
	EXPECT_EQUAL(fi_trywait(node.fabric, (struct fid *[]){ &eq->fid }, 1), 0);
	EXPECT_EQUAL(poll(&ready, 1, 0), 0);
	write_event(1);
	EXPECT_EQUAL(poll(&ready, 1, 0), 1);
	EXPECT_EQUAL(fi_trywait(node.fabric, (struct fid *[]){ &eq->fid }, 1), -FI_EAGAIN);
	close_queue();
}

static void a_wait_set_is_signalled_by_its_queue(void)
{
	struct fid_wait *set;

	link_open();
	OK(node.fabric->ops->wait_open(node.fabric,
				       &(struct fi_wait_attr){ .wait_obj = FI_WAIT_UNSPEC }, &set));
	open_queue((struct fi_eq_attr){ .wait_obj = FI_WAIT_SET, .wait_set = set });
	EXPECT_EQUAL(set->ops->wait(set, 2), -FI_ETIMEDOUT);
	write_event(1);
	EXPECT_EQUAL(set->ops->wait(set, -1), 0);
	expect_event(1, 0);
	close_queue();
	EXPECT_EQUAL(fi_close(&set->fid), 0);
}

static struct fid_ep *open_bound_endpoint(struct fid_cq *cq)
{
	uint8_t name[sizeof(node.name)];
	struct fid_ep *endpoint = open_sibling_endpoint(&node, cq, name);

	OK(fi_ep_bind(endpoint, &eq->fid, 0));
	return endpoint;
}

static void a_queue_that_is_bound_stays_open(void)
{
	struct fid_ep *endpoint;

	open_queue((struct fi_eq_attr){ 0 });
	endpoint = open_bound_endpoint(node.cq);
	EXPECT_EQUAL(fi_close(&eq->fid), -FI_EBUSY);
	write_event(1);
	OK(fi_close(&endpoint->fid));
	close_queue();
}

/* A poll that fails belongs to no operation. */
static void read_endpoint_error(struct fid_ep *endpoint, struct fid_cq *cq,
				struct fi_eq_err_entry *entry)
{
	OK(efasim_fault("fail:call=poll_cq,count=1"));
	while (fi_eq_read(eq, &(uint32_t){ 0 }, NULL, 0, FI_PEEK) != -FI_EAVAIL)
		fi_cq_read(cq, NULL, 0);
	EXPECT_EQUAL(fi_eq_readerr(eq, entry, 0), sizeof(*entry));
	EXPECT(entry->fid == &endpoint->fid && entry->err > 0);
	EXPECT_EQUAL(entry->err_data_size, strlen(entry->err_data) + 1);
}

static void an_error_has_its_text_in_the_callers_buffer_or_the_providers(void)
{
	struct fi_eq_err_entry entry = { 0 };
	char given[8] = "xxxxxxx", *first;
	struct fid_ep *endpoint;
	struct fid_cq *cq;

	open_queue((struct fi_eq_attr){ 0 });
	OK(fi_cq_open(node.domain, &(struct fi_cq_attr){ 0 }, &cq, NULL));
	endpoint = open_bound_endpoint(cq);
	read_endpoint_error(endpoint, cq, &entry);
	first = strdup(entry.err_data);
	EXPECT(strstr(fi_eq_strerror(eq, entry.prov_errno, entry.err_data, NULL, 0), first));
	/* The entry is used again as it is, with the provider's buffer in it. */
	read_endpoint_error(endpoint, cq, &entry);
	EXPECT(!strcmp(entry.err_data, first));
	entry = (struct fi_eq_err_entry){ .err_data = given, .err_data_size = 4 };
	read_endpoint_error(endpoint, cq, &entry);
	EXPECT(entry.err_data == given && !strncmp(given, first, 3) && given[4] == 'x');
	free(first);
	OK(fi_close(&endpoint->fid));
	OK(fi_close(&cq->fid));
	close_queue();
}

static const struct check checks[] = {
	CHECK(events_come_one_at_a_time_in_order_and_a_peek_leaves_them),
	CHECK(a_short_buffer_gets_the_start_of_an_event),
	CHECK(a_blocking_read_ends_at_its_time_out_an_event_or_a_signal),
	CHECK(the_descriptor_becomes_readable_after_fi_trywait),
	CHECK(a_wait_set_is_signalled_by_its_queue),
	CHECK(a_queue_that_is_bound_stays_open),
	CHECK(an_error_has_its_text_in_the_callers_buffer_or_the_providers,
	      .not_on_stock = "it reports a failed poll on the CQ"),
};

static void fi_eq(void)
{
	run_link_checks(checks, COUNT_OF(checks));
}

static const struct scenario scenarios[] = {
	/* Only a poll through verbs can be made to fail. */
	ON_BOTH_FABRICS(fi_eq, .alone = true, .environment = "FI_EFA_USE_DATA_PATH_DIRECT=0"),
};

RUN_SCENARIOS(scenarios)
