// SPDX-License-Identifier: BSD-2-Clause
/* Protocol choice against a table, the matcher against a plain search, and rings against bytes. */
#include "nic/backend.h"
#include "rdm/xfer/choose.h"
#include "base/intervals.h"
#include "rdm/match/match.h"
#include "support/filter.h"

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
		ROW(message, 8, ASK_PEER, .may_be_zero_copy = true),
		ROW(message, 8, EAGER, .may_be_zero_copy = true, .peer_known = true),
		ROW(message, 8, ZERO_COPY, .is_zero_copy = true, .peer_known = true),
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
	receive->context = as_pointer(draw(256));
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

/* Cancels by @peer, or by @context if that is NULL. */
static void offer_cancellation(struct matcher *matcher, const struct peer *peer,
			       const void *context)
{
	struct receive *expected = NULL;

	list_for_each(receive, &matcher->receives, struct receive, link)
		if (!expected &&
		    (peer ? receive->pattern.peer == peer : receive->context == context))
			expected = receive;
	assert_ptr_equal(peer ? matcher_find_directed(matcher, peer) :
				matcher_find_context(matcher, context),
			 expected);
	if (expected)
		matcher_remove_receive(matcher, expected);
	free(expected);
}

/* With few masks the matcher uses only hash tables, and with many also its trees. */
static void the_matcher_finds_what_a_plain_search_does(void **state)
{
	static char peers[3];

	for (uint64_t masks = 1; masks <= 64; masks *= 4) {
		struct matcher matcher = { 0 };
		struct arena arena;

		arena_init(&arena);
		matcher_init(&matcher, &arena);
		for (int step = 0; step < 20000; step++) {
			struct peer *peer = (struct peer *)&peers[draw(3)];

			if (!draw(20))
				offer_cancellation(&matcher, draw(2) ? peer : NULL,
						   as_pointer(draw(256)));
			else if (draw(100) < (step / 1000 % 2 ? 25U : 75U))
				offer_receive(&matcher, (struct pattern){ draw(2) ? peer : NULL,
									  draw(512), draw(masks) });
			else
				offer_message(&matcher,
					      (struct envelope){ .peer = peer, .tag = draw(512) });
		}
		list_for_each(receive, &matcher.receives, struct receive, link) {
			matcher_remove_receive(&matcher, receive);
			free(receive);
		}
		list_for_each(message, &matcher.messages, struct message, link) {
			matcher_remove_message(&matcher, message);
			free(message);
		}
		matcher_free(&matcher);
		arena_free(&arena);
		assert_int_equal(arena.chunk_count, 0);
	}
}

static void intervals_find_what_a_plain_search_does(void **state)
{
	static struct interval all[300];
	struct intervals set = { 0 };

	for (int step = 0; step < 20000; step++) {
		struct interval *changed = &all[draw(ARRAY_SIZE(all))];
		const uintptr_t start = draw(10000), end = start + 1 + draw(60);
		const struct interval *found;
		bool overlaps = false, covers = false;

		if (changed->end) {
			intervals_remove(&set, changed);
			changed->end = 0;
		} else {
			changed->start = draw(10000);
			changed->end = changed->start + 1 + draw(100);
			intervals_add(&set, changed);
		}
		for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
			overlaps |= all[i].start < end && start < all[i].end;
			covers |= all[i].start <= start && end <= all[i].end;
		}
		found = intervals_find_overlap(&set, start, end);
		assert_true(found ? found->start < end && start < found->end : !overlaps);
		found = intervals_find_cover(&set, start, end);
		assert_true(found ? found->start <= start && end <= found->end : !covers);
	}
}

static void an_arena_wastes_an_eighth_at_most_and_unmaps_what_is_empty(void **state)
{
	static uint8_t *objects[4000];
	struct arena arena;

	arena_init(&arena);
	for (size_t i = 0; i < ARRAY_SIZE(objects); i++) {
		const size_t size = i ? 1 + draw(2 * i) : ARENA_MAX_SIZE;

		objects[i] = arena_get(&arena, size);
		assert_in_range(arena_size_of(objects[i]), size + 8, size + size / 8 + 24);
		memset(objects[i], (int)i, size);
	}
	for (size_t i = 0; i < ARRAY_SIZE(objects); i++) {
		assert_int_equal(objects[i][0], (uint8_t)i);
		arena_put(&arena, objects[i]);
	}
	assert_in_range(arena.chunk_count, 1, 16);
	arena_free(&arena);
}

void verbs_post_sends(struct qp *qp, uint32_t wqes)
{
	fail_msg("a QP on the rings has called the verbs back end");
}

/* Posts @wr to a new ring, and compares the entry with @hex and the zeros that must follow. */
static void assert_wqe(size_t entry_size, struct send_wr wr, const char *hex)
{
	uint64_t ring[2 * WIDE_WQE_SIZE / sizeof(uint64_t)];
	uint8_t expected[WIDE_WQE_SIZE] = { 0 };
	struct qp qp = { 0 };
	uint32_t doorbell = 0;

	for (uint8_t *next = expected; *hex; hex += 2 + (hex[2] == ' '))
		*next++ = (uint8_t)strtoul((char[]){ hex[0], hex[1], 0 }, NULL, 16);
	memset(ring, 0xee, sizeof(ring));
	sq_init(&qp.sq, ring, 2, entry_size, 1);
	qp.sq.doorbell = &doorbell;
	wr.id = 0x0201;
	wr.to = &(struct destination){ .qp = 0x0403, .ah = 0x0605, .qkey = 0x0a090807 };
	qp_post_send(&qp, &wr, false);
	assert_memory_equal(ring, expected, entry_size);
	assert_int_equal(((uint8_t *)ring)[entry_size], 0xee);
	assert_int_equal(doorbell, 1);
}

#define HEADER(control, length, immediate)                \
	"0102 " control "1c 0304 " length "00 " immediate \
	" 05060000 0708090a 000000000000000000000000 "

/* The bytes are those of rdma-core's efa_io_defs.h, where an immediate is swapped on its way. */
static void a_wqe_has_the_devices_layout(void **state)
{
	const struct sge sges[] = { { 0x11, 0x131415, 0x1617181920212223 }, { 0x31, 0x32, 0x33 } };
	const struct send_wr write = { .opcode = OPCODE_WRITE,
				       .has_immediate = true,
				       .immediate = 0xa1a2a3a4,
				       .remote_address = 0xb1b2b3b4b5b6b7b8,
				       .rkey = 0xc1c2c3c4,
				       .sges = sges,
				       .sge_count = 1 };
	struct send_wr inline_write = write;

	assert_wqe(WQE_SIZE, (struct send_wr){ .sges = sges, .sge_count = 2 },
		   HEADER("80", "02",
			  "00000000") "11000000 15141300 2322212019181716 31000000 32000000 33");
	assert_wqe(WIDE_WQE_SIZE, (struct send_wr){ .sges = sges, .sge_count = 1 },
		   HEADER("80", "01", "00000000") "11000000 15141300 2322212019181716");
	assert_wqe(WQE_SIZE,
		   (struct send_wr){ .is_inline = true,
				     .inline_data = "abcdefghijklmnop",
				     .inline_length = 11 },
		   HEADER("a0", "0b", "00000000") "6162636465666768 696a6b");
	assert_wqe(
		WQE_SIZE, write,
		HEADER("92", "01",
		       "a1a2a3a4") "11000000 c4c3c2c1 b8b7b6b5b4b3b2b1 11000000 15141300 2322212019181716");
	inline_write.is_inline = true;
	inline_write.inline_data = "abcdefghijklmnopqrstuvwx";
	inline_write.inline_length = 19;
	assert_wqe(
		WIDE_WQE_SIZE, inline_write,
		HEADER("b2", "13",
		       "a1a2a3a4") "13000000 c4c3c2c1 b8b7b6b5b4b3b2b1 6162636465666768 696a6b6c6d6e6f70 717273");
}

static void the_send_doorbell_covers_no_more_than_a_batch_and_counts_modulo_65536(void **state)
{
	uint64_t ring[8][WQE_SIZE / sizeof(uint64_t)];
	struct qp qp = { 0 };
	uint32_t doorbell = 0;

	sq_init(&qp.sq, ring, 8, WQE_SIZE, 3);
	qp.sq.doorbell = &doorbell;
	for (uint32_t count = 1; count <= 70000; count++) {
		const bool is_held =
			qp_post_send(&qp,
				     &(struct send_wr){ .id = (uint16_t)count,
							.to = &(struct destination){ 0 },
							.is_inline = true },
				     true);
		const uint64_t first_word = ring[(count - 1) % 8][0];

		assert_int_equal(is_held, count % 3 != 0);
		assert_int_equal(doorbell, count / 3 * 3 % 65536);
		assert_int_equal(first_word & 0xffff, count % 65536);
		assert_int_equal(first_word >> 24 & 1, (count - 1) / 8 % 2);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_situation_has_its_protocol),
		cmocka_unit_test(the_matcher_finds_what_a_plain_search_does),
		cmocka_unit_test(intervals_find_what_a_plain_search_does),
		cmocka_unit_test(an_arena_wastes_an_eighth_at_most_and_unmaps_what_is_empty),
		cmocka_unit_test(a_wqe_has_the_devices_layout),
		cmocka_unit_test(
			the_send_doorbell_covers_no_more_than_a_batch_and_counts_modulo_65536),
	};

	return RUN_TESTS(argc, argv, tests, NULL, NULL);
}
