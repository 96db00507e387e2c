// SPDX-License-Identifier: BSD-2-Clause
/* A packet is untrusted input. */
#include "support/harness.h"
#include "support/raw_peer.h"

static size_t load_script(int line, uint8_t *script, size_t room)
{
	size_t size = 0;

	assert_int_equal(shell("sed -n %dp '%s/receive.txt' | base64 -d | od -An -v -tu1", line,
			       tests_folder()),
			 0);
	for (char *next = command_output, *end; size < room; next = end, size++) {
		script[size] = (uint8_t)strtoul(next, &end, 10);
		if (end == next)
			break;
	}
	return size;
}

static void the_fuzzers_corpus_does_no_harm(void)
{
	size_t completions = 0, size;
	uint8_t script[2048];
	int line = 1;

	raw_peer_open();
	for (; (size = load_script(line, script, sizeof(script))); line++)
		completions += raw_peer_play(script, size);
	/* The corpus is of use only while its packets get past the parser. */
	assert_true(line > 20 && completions > 20);
	raw_peer_close();
}

static void a_malformed_packet_is_dropped_and_the_next_one_arrives(void)
{
	/* A receive is posted, and then the damaged copy of a message comes before the message. */
	enum {
		SIZE = 12
	};
	const uint8_t whole[] = { 1, SIZE, 0, 64, 4, 4, 0x80, 0, 0, 0, 0, 0x34, 0x12, 0, 0 };
	static const struct {
		uint8_t at, value;
	} damages[] = { { 1, 0 },  { 1, 3 }, { 1, 11 }, { 3, 0 }, { 3, 255 },
			{ 3, 66 }, { 4, 3 }, { 5, 5 },	{ 5, 6 }, { 11, 0x35 } };

	raw_peer_open();
	for (size_t i = 0; i < COUNT_OF(damages); i++) {
		uint8_t script[2 * sizeof(whole)];
		size_t size;

		memcpy(script, whole, sizeof(whole));
		script[damages[i].at] = damages[i].value;
		size = 3 + (size_t)script[1];
		assert_int_equal(raw_peer_play(script, size), 0);
		memcpy(script + size, whole, sizeof(whole));
		assert_int_equal(raw_peer_play(script, size + sizeof(whole)), 1);
	}
	raw_peer_close();
}

/* After libfabric 2.6 a handshake may have more words, and an error may take a message's place. */
static void what_later_releases_send_is_accepted(void)
{
	const uint8_t script[] = {
		// clang-format off
		0, 48, 0,  9, 4, 0x0a, 0x80, 5, 0, 0, 0,  0x7b, 3, 0, 0, 0, 0, 0, 0,  1, 0, 0, 0, 0, 0, 0, 0,
			   0x34, 0x12, 0, 0, 0, 0, 0, 0,  0xa1, 0xef, 0, 0, 0, 0, 0, 0,  0, 0, 0, 0, 0, 0, 0, 0,
		1, 8, 0,   64, 4, 4, 0, 1, 0, 0, 0,
		0, 20, 0,  12, 4, 0, 0x80, 0, 0, 0, 0,  1, 0, 0, 0,  5, 0, 0, 0,  0x34, 0x12, 0, 0,
		// clang-format on
	};

	raw_peer_open();
	assert_int_equal(raw_peer_play(script, sizeof(script) - 23), 0);
	assert_int_equal(raw_peer_play(script, sizeof(script)), 1);
	raw_peer_close();
}

static const struct scenario scenarios[] = {
	ALONE(the_fuzzers_corpus_does_no_harm),
	ALONE(the_fuzzers_corpus_does_no_harm, .fault = "no-p2p;no-gdrcopy"),
	ALONE(a_malformed_packet_is_dropped_and_the_next_one_arrives),
	ALONE(what_later_releases_send_is_accepted),
};

RUN_SCENARIOS(scenarios)
