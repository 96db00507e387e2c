// SPDX-License-Identifier: BSD-2-Clause
/* Protocol choice against a table, and the matcher against a plain search. */
#include "rdm/choose.h"
#include "rdm/match.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define LIMITS .eager_limit = 8000, .medium_limit = 64000, .read_threshold = 1000000
#define READABLE .exposable = true, .we_can_read = true
#define BOTH_READ READABLE, .peer_known = true, .both_can_read = true
#define NATIVE BOTH_READ, .both_can_write = true

static void each_situation_has_its_protocol(void **state)
{
	static const struct {
		enum choice (*choose)(const struct situation *situation);
		struct situation situation;
		enum choice expected;
	} rows[] = {
#define ROW(kind, size, choice, ...) \
	{ choose_for_##kind, { LIMITS, .length = size, __VA_ARGS__ }, CHOICE_##choice }
		ROW(message, 0, EAGER, BOTH_READ),
		ROW(message, 8000, EAGER, READABLE),
		ROW(message, 8001, MEDIUM, READABLE),
		ROW(message, 64000, MEDIUM, BOTH_READ),
		ROW(message, 64001, LONG_CTS, BOTH_READ),
		ROW(message, 999999, LONG_CTS, READABLE),
		ROW(message, 1000000, ASK_PEER, READABLE),
		ROW(message, 1000000, LONG_READ, BOTH_READ, .may_runt = true),
		ROW(message, 1000000, LONG_CTS, READABLE, .peer_known = true),
		ROW(message, 1000000, LONG_CTS, .exposable = true),
		ROW(message, 8000, EAGER, BOTH_READ, .on_device = true, .may_runt = true),
		ROW(message, 8001, RUNT_READ, BOTH_READ, .on_device = true, .may_runt = true),
		ROW(message, 8001, LONG_READ, BOTH_READ, .on_device = true),
		ROW(message, 1000000, LONG_CTS, .on_device = true, .we_can_read = true,
		    .peer_known = true, .both_can_read = true),
		ROW(message, 8, ASK_PEER, .may_be_bare = true),
		ROW(message, 8, EAGER, .may_be_bare = true, .peer_known = true),
		ROW(message, 8, BARE, .is_bare = true, .peer_known = true),
		ROW(write, 8, ASK_PEER, READABLE, .target_reachable = true),
		ROW(write, 8, RDMA, NATIVE, .target_reachable = true),
		ROW(write, 8, RDMA, NATIVE, .target_reachable = true, .has_cq_data = true,
		    .one_request = true),
		ROW(write, 8, EAGER, NATIVE, .target_reachable = true, .has_cq_data = true),
		ROW(write, 8000, EAGER, NATIVE),
		ROW(write, 8001, LONG_CTS, NATIVE),
		ROW(write, 1000000, LONG_READ, NATIVE),
		ROW(write, 1000000, LONG_READ, BOTH_READ, .target_reachable = true),
		ROW(read, 8, ASK_PEER, READABLE, .target_reachable = true),
		ROW(read, 8, RDMA, BOTH_READ, .target_reachable = true),
		ROW(read, 8, EMULATED_READ, BOTH_READ),
		ROW(read, 8, EMULATED_READ, .peer_known = true, .target_reachable = true),
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		if (rows[i].choose(&rows[i].situation) != rows[i].expected)
			fail_msg("row %zu gives %d", i, rows[i].choose(&rows[i].situation));
}

static uint64_t draw(uint64_t below)
{
	static uint64_t state = 1;

	state = state * 6364136223846793005 + 1442695040888963407;
	return (state >> 33) % below;
}

static void offer_receive(struct matcher *matcher, struct pattern pattern)
{
	struct message *expected = NULL;
	struct receive *receive;

	list_for_each(message, &matcher->messages, struct message, link)
		if (!expected && pattern_accepts(&pattern, &message->envelope))
			expected = message;
	assert_ptr_equal(matcher_find_message(matcher, &pattern), expected);
	if (expected) {
		matcher_remove_message(matcher, expected);
		free(expected);
		return;
	}
	receive = calloc(1, sizeof(*receive));
	receive->pattern = pattern;
	matcher_add_receive(matcher, receive);
}

static void offer_message(struct matcher *matcher, struct envelope envelope)
{
	struct receive *expected = NULL;
	struct message *message;

	list_for_each(receive, &matcher->receives, struct receive, link)
		if (!expected && pattern_accepts(&receive->pattern, &envelope))
			expected = receive;
	assert_ptr_equal(matcher_find_receive(matcher, &envelope), expected);
	if (expected) {
		matcher_remove_receive(matcher, expected);
		free(expected);
		return;
	}
	message = calloc(1, sizeof(*message));
	message->envelope = envelope;
	matcher_add_message(matcher, message);
}

/* With few masks everything is indexed; with many, the matcher runs out of shapes and views. */
static void the_matcher_finds_what_a_plain_search_does(void **state)
{
	static char peers[3];

	for (uint64_t masks = 1; masks <= 64; masks *= 4) {
		struct matcher matcher = { 0 };

		matcher_init(&matcher);
		for (int step = 0; step < 20000; step++) {
			struct peer *peer = (struct peer *)&peers[draw(3)];

			if (draw(100) < (step / 1000 % 2 ? 25U : 75U))
				offer_receive(&matcher, (struct pattern){ draw(2) ? peer : NULL,
									  draw(512), draw(masks) });
			else
				offer_message(&matcher,
					      (struct envelope){ .peer = peer, .tag = draw(512) });
		}
		list_for_each(receive, &matcher.receives, struct receive, link)
			free(receive);
		list_for_each(message, &matcher.messages, struct message, link)
			free(message);
		matcher_free(&matcher);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_situation_has_its_protocol),
		cmocka_unit_test(the_matcher_finds_what_a_plain_search_does),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
