// SPDX-License-Identifier: BSD-2-Clause
/*
 * What libfabric added to protocol v4 after 2.6: the handshake's P2P word, and PEER_ERROR. A raw
 * peer plays each release. Packets are arrays of 32-bit words, as the specification lays them out.
 */
#include "support/nic.h"
#include "support/node.h"
#include "support/raw_peer.h"

#define HEADER(type, flags) ((type) | 4 << 8 | (uint32_t)(flags) << 16)
#define PLACEHOLDER(letter) (0x01010101U * (letter))
#define SEND_WORDS(...) \
	raw_peer_send((const uint32_t[]){ __VA_ARGS__ }, sizeof((const uint32_t[]){ __VA_ARGS__ }))

#define HAS_CONNID 0x8000
#define HAS_DEVICE_VERSION 2
#define HAS_P2P_WORD 8
#define IS_MESSAGE 4

#define FEATURES_OF_2_6 0x17b
#define FEATURES_WITH_PEER_ERROR 0x37b
#define LONG_SIZE 90000 /* raw_peer_open() has messages of this size go by long-read */
#define SEND_ID 77

enum {
	CTS = 3,
	EOR = 7,
	HANDSHAKE = 9,
	PEER_ERROR = 12,
	EAGER = 64,
	MEDIUM = 66,
	LONGCTS = 68,
	EAGER_RTW = 70,
	SHORT_RTR = 72,
	LONGREAD = 128,
};

enum {
	BY_SENDER = 1,
	BY_RECEIVER = 2,
};

enum release {
	STOCK_2_6,
	STOCK_2_6_WITH_P2P_WORD, /* its maintenance branch */
	EFAKIT_0_1,
	STOCK_MAIN,
	STOCK_MAIN_WITHOUT_P2P,
};

static uint32_t words[16];
static struct buffer buffer;

static size_t take(uint8_t type)
{
	return raw_peer_take(type, words, sizeof(words));
}

/* Leaves the endpoint's own handshake in @words. */
static void begin(enum release release)
{
	const uint32_t features =
		release >= EFAKIT_0_1 ? FEATURES_WITH_PEER_ERROR : FEATURES_OF_2_6;

	raw_peer_open();
	buffer = buffer_open(HOST, LONG_SIZE);
	/* The P2P word's other seven bytes are reserved, and may come to mean anything. */
	if (release == STOCK_2_6 || release == EFAKIT_0_1)
		SEND_WORDS(HEADER(HANDSHAKE, HAS_CONNID | HAS_DEVICE_VERSION), 4, features, 0, QKEY,
			   0, 0xefa1, 0);
	else
		SEND_WORDS(HEADER(HANDSHAKE, HAS_CONNID | HAS_DEVICE_VERSION | HAS_P2P_WORD), 4,
			   features, 0, QKEY, 0, 0xefa1, 0,
			   0x100 | (release != STOCK_MAIN_WITHOUT_P2P), 0);
	assert_int_equal(take(HANDSHAKE), 40);
}

static void end(void)
{
	take(0);
	assert_int_equal(completions_pending(), 0);
	buffer_close(&buffer);
	raw_peer_close();
}

static void post_receive(size_t number)
{
	OK(fi_recv(node.ep, buffer.bytes, LONG_SIZE, buffer.desc, FI_ADDR_UNSPEC,
		   context_for(number)));
}

static void send_eager(uint32_t msg_id)
{
	SEND_WORDS(HEADER(EAGER, IS_MESSAGE), msg_id, 1000 + msg_id);
}

static void await_eager(size_t number, uint32_t msg_id)
{
	assert_int_equal(await(context_for(number)).len, 4);
	assert_int_equal(*(uint32_t *)buffer.bytes, 1000 + msg_id);
}

/* Sends the first 4 of 100 bytes. */
static void send_fragment(uint32_t msg_id)
{
	SEND_WORDS(HEADER(MEDIUM, IS_MESSAGE), msg_id, 100, 0, 0, 0, 0);
}

static void send_long_read(uint32_t msg_id, uint32_t key_error)
{
	SEND_WORDS(HEADER(LONGREAD, IS_MESSAGE), msg_id, LONG_SIZE, 0, SEND_ID, 1, 0,
		   PLACEHOLDER('R'), LONG_SIZE, 0, key_error, PLACEHOLDER('Q'));
}

static void abort_as_sender(uint32_t msg_id)
{
	SEND_WORDS(HEADER(PEER_ERROR, HAS_CONNID), msg_id, 0, 0, BY_SENDER, 5, QKEY);
}

static void assert_cancelled(size_t number)
{
	const struct completion completion = await_completion(context_for(number));

	assert_int_equal(completion.entry.err, FI_ECANCELED);
	assert_non_null(strstr(completion.text, "the peer aborted"));
}

static void assert_peer_error(uint32_t msg_id, uint32_t emitter)
{
	assert_int_equal(take(PEER_ERROR), 28);
	assert_int_equal(words[0], HEADER(PEER_ERROR, HAS_CONNID));
	assert_int_equal(words[1], msg_id);
	assert_int_equal(words[2], emitter == BY_RECEIVER ? SEND_ID : 0);
	assert_int_equal(words[3], emitter == BY_RECEIVER);
	assert_int_equal(words[4], emitter);
	assert_memory_equal(&words[6], node.name + 20, 4);
}

static void the_handshake_says_whether_p2p_works(void)
{
	begin(STOCK_MAIN);
	assert_int_equal(words[0] >> 16, HAS_CONNID | HAS_DEVICE_VERSION | HAS_P2P_WORD);
	assert_int_equal(words[8], !scenario->fault && !scenario->environment);
	end();
}

static void check_handshake_after_unreachable_target(enum release release, size_t size)
{
	struct buffer unreachable[2];

	begin(release);
	unreachable[0] = buffer_open(GPU_UNREACHABLE, MIB);
	assert_int_equal(take(HANDSHAKE), size);
	assert_int_equal(words[8], !size);
	unreachable[1] = buffer_open(GPU_UNREACHABLE, MIB);
	assert_int_equal(take(HANDSHAKE), 0);
	buffer_close(&unreachable[0]);
	buffer_close(&unreachable[1]);
	end();
}

static void a_peer_hears_once_that_p2p_has_failed_since_the_handshake(void)
{
	check_handshake_after_unreachable_target(STOCK_MAIN, 40);
}

/* The thread that registers may not be the one that drives the endpoint, so it cannot send. */
static void the_news_of_p2p_also_leaves_an_endpoint_without_a_lock(void)
{
	node.threading = FI_THREAD_DOMAIN;
	check_handshake_after_unreachable_target(STOCK_MAIN, 40);
}

/* efakit 0.1.0 and stock 2.6 have no use for the word. */
static void an_older_peer_gets_no_second_handshake(void)
{
	check_handshake_after_unreachable_target(EFAKIT_0_1, 0);
}

static void no_rdma_is_aimed_at_a_peer_without_p2p(void)
{
	begin(STOCK_MAIN_WITHOUT_P2P);
	OK(fi_write(node.ep, buffer.bytes, 64, buffer.desc, node.peer, 0, 1, context_for(0)));
	assert_true(take(EAGER_RTW) > 64);
	await(context_for(0));
	OK(fi_read(node.ep, buffer.bytes, 64, buffer.desc, node.peer, 0, 1, context_for(1)));
	assert_true(take(SHORT_RTR) > 0);
	assert_int_equal(efasim_counter("nic.reads") + efasim_counter("nic.writes"), 0);
	end();
}

static void a_peer_with_p2p_gets_rdma(void)
{
	begin(STOCK_MAIN);
	OK(fi_write(node.ep, buffer.bytes, 64, buffer.desc, node.peer, 0, 1, context_for(0)));
	assert_int_equal(take(EAGER_RTW), 0);
	assert_int_equal(await_completion(context_for(0)).entry.err, FI_EINVAL);
	end();
}

static void an_aborted_message_fails_the_receive_that_it_has_matched(void)
{
	begin(STOCK_MAIN);
	post_receive(0);
	send_fragment(0);
	abort_as_sender(0);
	assert_cancelled(0);
	post_receive(1);
	SEND_WORDS(HEADER(LONGCTS, IS_MESSAGE), 1, LONG_SIZE, 0, SEND_ID, 8, 0);
	assert_true(take(CTS) > 0);
	abort_as_sender(1);
	assert_cancelled(1);
	assert_int_equal(take(PEER_ERROR), 0);
	end();
}

static void an_abort_fails_a_receive_whose_reads_are_under_way(void)
{
	begin(STOCK_MAIN);
	post_receive(0);
	OK(efasim_fault("hold:op=read"));
	send_long_read(0, 0);
	abort_as_sender(0);
	assert_true(efasim_counter("faults.fired") > 0);
	efasim_fault_clear();
	assert_cancelled(0);
	assert_int_equal(take(EOR), 0);
	end();
}

static void an_aborted_message_that_has_matched_nothing_vanishes(void)
{
	begin(STOCK_MAIN);
	/* Message 0 is unexpected, 1 never comes, and 2 is held back behind that. */
	send_long_read(0, 0);
	send_fragment(2);
	send_eager(3);
	abort_as_sender(0);
	abort_as_sender(2);
	post_receive(0);
	abort_as_sender(1);
	await_eager(0, 3);
	end();
}

static void an_aborted_message_that_was_claimed_fails_its_receive(void)
{
	const struct iovec bytes = { &words, sizeof(words) };
	const struct fi_msg_tagged claim = {
		.msg_iov = &bytes, .iov_count = 1, .addr = FI_ADDR_UNSPEC, .context = context_for(0)
	};

	begin(STOCK_MAIN);
	SEND_WORDS(HEADER(MEDIUM + 1, IS_MESSAGE | 8), 0, 50, 0, 0, 0, 0, 0, 0);
	OK(fi_trecvmsg(node.ep, &claim, FI_PEEK | FI_CLAIM | FI_COMPLETION));
	await(context_for(0));
	abort_as_sender(0);
	OK(fi_trecvmsg(node.ep, &claim, FI_CLAIM | FI_COMPLETION));
	assert_cancelled(0);
	end();
}

/* The sender's NIC may report a failure for a packet that arrives all the same. */
static void a_message_and_its_abort_may_come_in_either_order(void)
{
	begin(STOCK_MAIN);
	post_receive(0);
	send_eager(0);
	abort_as_sender(0);
	await_eager(0, 0);
	post_receive(1);
	abort_as_sender(1);
	send_eager(1);
	send_eager(2);
	await_eager(1, 2);
	end();
}

static void a_fragment_may_come_after_the_abort_of_its_message(void)
{
	begin(STOCK_MAIN);
	send_fragment(0);
	abort_as_sender(0);
	send_fragment(0);
	post_receive(0);
	send_eager(1);
	await_eager(0, 1);
	end();
}

static void a_receivers_abort_fails_only_the_send_that_it_names(void)
{
	uint32_t id;

	begin(STOCK_MAIN);
	for (uint32_t msg_id = 0; msg_id < 2; msg_id++) {
		OK(fi_send(node.ep, buffer.bytes, LONG_SIZE, buffer.desc, node.peer,
			   context_for(0)));
		assert_true(take(LONGREAD) > 0);
		id = words[4];
		SEND_WORDS(HEADER(PEER_ERROR, HAS_CONNID), msg_id + 1, id, 1, BY_RECEIVER, 7, QKEY);
		SEND_WORDS(HEADER(PEER_ERROR, HAS_CONNID), msg_id, id + 1, 1, BY_RECEIVER, 7, QKEY);
		SEND_WORDS(HEADER(PEER_ERROR, HAS_CONNID), msg_id, id, 1, 3, 7, QKEY);
		assert_int_equal(take(PEER_ERROR) + completions_pending(), 0);
		/* The second abort leaves out the optional transfer id. */
		SEND_WORDS(HEADER(PEER_ERROR, HAS_CONNID), msg_id, msg_id ? 0 : id, !msg_id,
			   BY_RECEIVER, 7, QKEY);
		assert_cancelled(0);
	}
	/* A receiver's abort uses up none of its own message ids. */
	post_receive(1);
	send_eager(0);
	await_eager(1, 0);
	end();
}

static void fail_a_read(void)
{
	send_eager(0);
	post_receive(0);
	await_eager(0, 0);
	post_receive(1);
	send_long_read(1, 1);
	assert_int_equal(await_completion(context_for(1)).entry.err, FI_EINVAL);
}

/* The region is closed between the send's request and its CTS. */
static void fail_a_send(void)
{
	struct buffer closed = buffer_open(GPU_UNREACHABLE, 70000);

	OK(fi_inject(node.ep, "", 1, node.peer));
	OK(fi_send(node.ep, closed.bytes, closed.size, closed.desc, node.peer, context_for(0)));
	assert_true(take(LONGCTS) > 0);
	buffer_close(&closed);
	SEND_WORDS(HEADER(CTS, HAS_CONNID), QKEY, words[4], 5, 70000, 0);
	assert_int_equal(await_completion(context_for(0)).entry.err, FI_ECANCELED);
}

static void a_newer_peer_is_told_of_a_failure_at_either_end(void)
{
	begin(STOCK_MAIN);
	fail_a_read();
	assert_peer_error(1, BY_RECEIVER);
	assert_int_equal(words[5], 7);
	fail_a_send();
	assert_peer_error(1, BY_SENDER);
	end();
}

static void assert_no_peer_error(enum release release)
{
	begin(release);
	fail_a_read();
	assert_int_equal(take(EOR), 16);
	fail_a_send();
	assert_int_equal(take(PEER_ERROR), 0);
	end();
}

static void an_older_stock_is_sent_no_peer_error(void)
{
	assert_no_peer_error(STOCK_2_6);
}

static void a_stock_with_only_the_p2p_word_is_sent_no_peer_error(void)
{
	assert_no_peer_error(STOCK_2_6_WITH_P2P_WORD);
}

static void an_older_efakit_is_sent_no_peer_error(void)
{
	assert_no_peer_error(EFAKIT_0_1);
}

static const struct scenario scenarios[] = {
	ALONE(the_handshake_says_whether_p2p_works),
	ALONE(the_handshake_says_whether_p2p_works, .fault = "no-p2p"),
	ALONE(the_handshake_says_whether_p2p_works, .environment = "FI_HMEM_DISABLE_P2P=1"),
	ALONE(a_peer_hears_once_that_p2p_has_failed_since_the_handshake),
	ALONE(the_news_of_p2p_also_leaves_an_endpoint_without_a_lock),
	ALONE(an_older_peer_gets_no_second_handshake),
	ALONE(no_rdma_is_aimed_at_a_peer_without_p2p),
	ALONE(a_peer_with_p2p_gets_rdma),
	ALONE(an_aborted_message_fails_the_receive_that_it_has_matched),
	ALONE(an_abort_fails_a_receive_whose_reads_are_under_way),
	ALONE(an_aborted_message_that_has_matched_nothing_vanishes),
	ALONE(an_aborted_message_that_was_claimed_fails_its_receive),
	ALONE(a_message_and_its_abort_may_come_in_either_order),
	ALONE(a_fragment_may_come_after_the_abort_of_its_message),
	ALONE(a_receivers_abort_fails_only_the_send_that_it_names, .says = "a malformed packet"),
	ALONE(a_newer_peer_is_told_of_a_failure_at_either_end),
	ALONE(an_older_stock_is_sent_no_peer_error),
	ALONE(a_stock_with_only_the_p2p_word_is_sent_no_peer_error),
	ALONE(an_older_efakit_is_sent_no_peer_error),
};

RUN_SCENARIOS(scenarios)
