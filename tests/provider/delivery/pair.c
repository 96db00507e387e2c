// SPDX-License-Identifier: BSD-2-Clause
#include "provider/delivery/pair.h"

#define PREFIX "libfabric efa provider: "

static struct fid_eq *event_queue;

static struct number {
	struct fi_context2 context;
	uint64_t value;
} numbers[MOST_NUMBERS];

uint8_t peer_name[sizeof(node.name)];
char last_endpoint_error[512];
void (*on_impatience)(void);

bool variant_has(const char *word)
{
	const char *words = getenv("VARIANT");

	for (size_t length; words && *words; words += length + (words[length] == ',')) {
		length = strcspn(words, ",");
		if (length == strlen(word) && !strncmp(words, word, length))
			return true;
	}
	return false;
}

bool has_stock_rank(void)
{
	return scenario->stock[0] || scenario->stock[1];
}

bool shm_completes_in_order(void)
{
	return scenario->one_node && fi_version() < FI_VERSION(2, 5);
}

static void bind_event_queue(struct fid_ep *endpoint)
{
	OK(fi_eq_open(node.fabric, &(struct fi_eq_attr){ .size = 64 }, &event_queue, NULL));
	if (variant_has("domain-eq"))
		OK(fi_domain_bind(node.domain, &event_queue->fid, 0));
	else
		OK(fi_ep_bind(endpoint, &event_queue->fid, 0));
}

void open_and_learn_name(void)
{
	if (!scenario->stock[rank] && variant_has("gpu"))
		node.caps = ALL_CAPS | FI_HMEM;
	/* Stock aborts on an endpoint error if it has no event queue, which fails the test. */
	if (!scenario->stock[rank] && !variant_has("no-eq"))
		node.before_enabling = bind_event_queue;
	node_open(&node);
	exchange_without_polling(memcpy(peer_name, node.name, sizeof(peer_name)),
				 sizeof(peer_name));
}

void open_and_insert(void)
{
	open_and_learn_name();
	insert_peer();
	barrier_without_polling();
}

void connect_and_shake_hands(void)
{
	open_and_insert();
	complete_handshake();
}

void remove_peer(void)
{
	OK(fi_av_remove(node.av, &node.peer, 1, 0));
}

void insert_peer(void)
{
	node.peer = node_insert(&node, peer_name);
}

void keep_the_address_handle(void)
{
	uint8_t name[sizeof(node.name)];

	memcpy(name, peer_name, sizeof(name));
	name[16] += 100; /* the QP number */
	node_insert(&node, name);
}

void exchange_without_polling(void *data, size_t size)
{
	void (*const poller)(void) = while_waiting;

	while_waiting = NULL;
	exchange_with_peer(data, size);
	while_waiting = poller;
}

void barrier_without_polling(void)
{
	exchange_without_polling(&(char){ 0 }, 1);
}

void leave(void)
{
	if (variant_has("killed"))
		raise(SIGKILL);
	OK(fi_close(&node.ep->fid));
	barrier_without_polling();
}

void await_departure(void)
{
	while (!peer_is_at_barrier())
		usleep(1000);
	if (!variant_has("killed"))
		barrier_without_polling();
}

void check_patience(double start, const char *condition)
{
	if (!time_limit() || seconds_now() < start + time_limit() / 4.0)
		return;
	if (on_impatience)
		on_impatience();
	fail_msg("rank %d waited in vain for %s", rank, condition);
}

/* The harness gives both ranks one file as their standard error. */
size_t lines_printed(const char *text)
{
	FILE *output = fopen("/proc/self/fd/2", "r");
	char line[sizeof(last_endpoint_error)];
	size_t count = 0;

	assert_non_null(output);
	while (fgets(line, sizeof(line), output)) {
		if (strncmp(line, PREFIX, strlen(PREFIX)) != 0 || !strstr(line, text))
			continue;
		if (!event_queue)
			memcpy(last_endpoint_error, line, sizeof(line));
		count++;
	}
	fclose(output);
	return count;
}

size_t endpoint_errors(void)
{
	static size_t count;

	if (!event_queue)
		return lines_printed("");
	for (;; count++) {
		/* Newer releases may write past the end of the oldest headers' error entry. */
		struct {
			struct fi_eq_err_entry entry;
			uint64_t newer[2];
		} found = { 0 };
		struct fi_eq_entry event;
		uint32_t type;
		const ssize_t status = fi_eq_read(event_queue, &type, &event, sizeof(event), 0);

		if (status == -FI_EAGAIN)
			return count;
		assert_int_equal(status, -FI_EAVAIL);
		assert_true(fi_eq_readerr(event_queue, &found.entry, 0) > 0);
		assert_true(found.entry.err > 0);
		/* An entry that has outlived its endpoint names none. */
		assert_true(found.entry.fid == &node.ep->fid || !found.entry.fid);
		snprintf(last_endpoint_error, sizeof(last_endpoint_error), "%s",
			 fi_eq_strerror(event_queue, found.entry.prov_errno, found.entry.err_data,
					NULL, 0));
		printf("rank %d: endpoint error: %s\n", rank, last_endpoint_error);
	}
}

void send_numbers(size_t first, size_t count)
{
	for (size_t i = first; i < first + count; i++) {
		numbers[i].value = i;
		POST(fi_send(node.ep, &numbers[i].value, 8, NULL, node.peer, &numbers[i]));
	}
}

void inject_numbers(size_t first, size_t count)
{
	for (uint64_t i = first; i < first + count; i++)
		POST(fi_inject(node.ep, &i, 8, node.peer));
}

void post_receives_for_numbers(size_t first, size_t count)
{
	for (size_t i = first; i < first + count; i++) {
		numbers[i].value = UINT64_MAX;
		POST(fi_recv(node.ep, &numbers[i].value, 8, NULL, FI_ADDR_UNSPEC, &numbers[i]));
	}
}

void await_numbers(size_t count)
{
	UNTIL(completions_pending() >= count, (void)0);
	while (count--) {
		const struct completion outcome = await_any();
		const struct number *number = outcome.entry.op_context;

		if (outcome.entry.err)
			fail_msg("rank %d: a numbered message failed: %s", rank, outcome.text);
		assert_true(number >= numbers && number < numbers + MOST_NUMBERS);
		assert_int_equal(number->value, number - numbers);
	}
}
