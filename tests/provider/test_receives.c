// SPDX-License-Identifier: BSD-2-Clause
/* Matching, and every form that a send or a receive can take. */
#include "support/traffic.h"

#define ANY FI_ADDR_UNSPEC

/* There is one size for each protocol that a host message can take. */
static const size_t sizes[] = { 100, 20000, 200000, MIB + 8 };

static struct buffer buffer;

static void begin(void)
{
	connect_nodes();
	buffer = buffer_open(HOST, 8 * MIB);
}

static void end(void)
{
	barrier();
	buffer_close(&buffer);
	disconnect_nodes();
}

static void send_tagged(size_t size, uint64_t tag)
{
	fill_pattern(buffer.bytes, size, tag);
	POST(fi_tsenddata(node.ep, buffer.bytes, size, buffer.desc, 42, node.peer, tag,
			  context_for(0)));
	await(context_for(0));
}

static struct completion receive_tagged(uint64_t tag, size_t room, uint64_t flags, void *context)
{
	const struct fi_msg_tagged message = {
		&(struct iovec){ buffer.bytes, room }, &buffer.desc, 1, ANY, tag, 0, context, 0
	};

	POST(fi_trecvmsg(node.ep, &message, flags | FI_COMPLETION));
	return await_completion(context);
}

static struct fi_cq_err_entry peek_until_there(uint64_t tag, uint64_t flags, void *context)
{
	struct completion outcome;

	while ((outcome = receive_tagged(tag, 0, FI_PEEK | flags, context)).entry.err)
		assert_int_equal(outcome.entry.err, FI_ENOMSG);
	return outcome.entry;
}

/* Splits @size bytes into @count segments with gaps between them; only some are registered. */
static void split_into_iov(size_t size, size_t count, struct iovec *iov, void **descs)
{
	for (size_t i = 0, at = 0; i < count; at += iov[i++].iov_len) {
		iov[i] = (struct iovec){ buffer.bytes + at + 64 * i, i == count - 1 ? size - at :
								     i == 1	    ? 0 :
										      size / 3 + 1 };
		descs[i] = i == 2 ? NULL : buffer.desc;
	}
}

static void vectors_are_gathered_and_scattered(void)
{
	uint8_t *whole = malloc(2 * MIB);

	begin();
	for (size_t i = 0; i < 4 * COUNT_OF(sizes); i++) {
		const size_t size = sizes[i / 4], count = rank ? 4 - i % 4 : 1 + i % 4;
		struct iovec iov[4];
		void *descs[4];

		split_into_iov(size, count, iov, descs);
		fill_pattern(whole, size, i + (size_t)rank);
		for (size_t segment = 0, at = 0; segment < count; at += iov[segment++].iov_len)
			memcpy(iov[segment].iov_base, whole + at, iov[segment].iov_len);
		POST(rank ? fi_recvv(node.ep, iov, descs, count, ANY, context_for(0)) :
			    fi_sendv(node.ep, iov, descs, count, node.peer, context_for(0)));
		await(context_for(0));
		for (size_t segment = 0, at = 0; segment < count; at += iov[segment++].iov_len)
			memcpy(whole + at, iov[segment].iov_base, iov[segment].iov_len);
		assert_pattern(whole, size, i);
	}
	assert_int_equal(fi_sendv(node.ep, (struct iovec[5]){ 0 }, NULL, 5, node.peer, NULL),
			 -FI_EINVAL);
	free(whole);
	end();
}

static void a_peek_sees_a_message_and_a_claim_reserves_it(void)
{
	begin();
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct fi_cq_err_entry entry;

		if (!rank) {
			send_tagged(sizes[i], i);
			continue;
		}
		entry = peek_until_there(i, 0, context_for(1));
		assert_true(entry.len == sizes[i] && entry.tag == i && entry.data == 42);
		assert_int_equal(receive_tagged(i, 0, FI_PEEK | FI_CLAIM, context_for(2)).entry.len,
				 sizes[i]);
		assert_int_equal(receive_tagged(i, 0, FI_PEEK, context_for(1)).entry.err,
				 FI_ENOMSG);
		assert_int_equal(receive_tagged(i, sizes[i], FI_CLAIM, context_for(2)).entry.err,
				 0);
		assert_pattern(buffer.bytes, sizes[i], i);
	}
	assert_int_equal(fi_trecvmsg(node.ep, &(struct fi_msg_tagged){ .context = context_for(2) },
				     FI_CLAIM),
			 -FI_EINVAL);
	end();
}

/* Open MPI 5 passes its descriptor in this way. */
static void a_claim_may_give_its_descriptor_in_the_place_of_an_array(void)
{
	begin();
	if (rank) {
		peek_until_there(1, FI_CLAIM, context_for(1));
		POST(fi_trecvmsg(node.ep,
				 &(struct fi_msg_tagged){ &(struct iovec){ buffer.bytes, 64 },
							  buffer.desc, 1, ANY, 1, 0, context_for(1),
							  0 },
				 FI_CLAIM | FI_COMPLETION));
		await(context_for(1));
		assert_pattern(buffer.bytes, 64, 1);
	} else {
		send_tagged(64, 1);
	}
	end();
}

static void a_discarded_message_completes_at_its_sender(void)
{
	begin();
	for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
		if (!rank) {
			send_tagged(sizes[i / 2], i);
			continue;
		}
		peek_until_there(i, i % 2 ? FI_CLAIM : FI_DISCARD, context_for(1));
		if (i % 2)
			assert_int_equal(receive_tagged(i, 0, FI_CLAIM | FI_DISCARD, context_for(1))
						 .entry.err,
					 0);
		assert_int_equal(receive_tagged(i, 0, FI_PEEK, context_for(1)).entry.err,
				 FI_ENOMSG);
	}
	end();
}

/* Programs that poll with FI_PEEK read the error into an entry that they never cleared. */
static void a_miss_writes_nothing_through_the_callers_entry(void)
{
	struct {
		struct fi_cq_err_entry entry;
		uint64_t newer[2];
	} found;

	node_open(&node);
	memset(&found, 0x5a, sizeof(found));
	OK(fi_trecvmsg(node.ep, &(struct fi_msg_tagged){ .addr = ANY }, FI_PEEK));
	assert_int_equal(fi_cq_readerr(node.cq, &found.entry, 0), 1);
	assert_true(found.entry.err == FI_ENOMSG && !found.entry.err_data);
	node_close(&node);
}

static void a_long_message_is_truncated_and_its_sender_succeeds(void)
{
	begin();
	for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
		const size_t size = sizes[i / 2], room = i % 2 ? size - 8 : 8;
		struct fi_cq_err_entry entry;

		if (!rank) {
			send_tagged(size, i);
			continue;
		}
		fill_pattern(buffer.bytes + room, GUARD, 99);
		entry = receive_tagged(i, room, 0, context_for(1)).entry;
		assert_int_equal(entry.err, FI_ETRUNC);
		assert_int_equal(entry.len, room);
		assert_int_equal(entry.olen, size - room);
		assert_pattern(buffer.bytes, room, i);
		assert_pattern(buffer.bytes + room, GUARD, 99);
	}
	end();
}

static void post_multi_receive(size_t size, void *context)
{
	POST(fi_recvmsg(node.ep,
			&(struct fi_msg){ &(struct iovec){ buffer.bytes, size }, &buffer.desc, 1,
					  ANY, context, 0 },
			FI_MULTI_RECV | FI_COMPLETION));
}

static void a_multi_receive_fills_up_and_is_released_once(void)
{
	size_t total = 0, released = 0, received = 0;

	begin();
	OK(fi_setopt(&node.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &(size_t){ 64 },
		     sizeof(size_t)));
	for (size_t i = 0; i < COUNT_OF(sizes); total += sizes[i++]) {
		if (rank)
			continue;
		fill_pattern(buffer.bytes + total, sizes[i], total);
		POST(fi_send(node.ep, buffer.bytes + total, sizes[i], buffer.desc, node.peer,
			     context_for(0)));
		/* Half of the messages arrive before the receive is posted. */
		if (i == 1)
			barrier();
	}
	if (rank) {
		barrier();
		progress_for(0.01);
		post_multi_receive(total + 63, context_for(0));
	}
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		const struct fi_cq_err_entry entry = await(context_for(0));

		if (!rank)
			continue;
		assert_pattern(entry.buf, entry.len,
			       (uint64_t)((uint8_t *)entry.buf - buffer.bytes));
		assert_int_equal(released, 0);
		released += !!(entry.flags & FI_MULTI_RECV);
		received += entry.len;
	}
	assert_true(!rank || (released == 1 && received == total));
	end();
}

static void a_cancelled_receive_takes_no_message(void)
{
	begin();
	if (rank) {
		POST(fi_trecv(node.ep, buffer.bytes, 8, NULL, ANY, 7, 0, context_for(1)));
		post_multi_receive(MIB, context_for(2));
		OK(fi_cancel(&node.ep->fid, context_for(1)));
		OK(fi_cancel(&node.ep->fid, context_for(2)));
		assert_int_equal(await_completion(context_for(1)).entry.err, FI_ECANCELED);
		assert_true(await_completion(context_for(2)).entry.flags & FI_MULTI_RECV);
	}
	barrier();
	if (rank)
		assert_int_equal(receive_tagged(7, 8, 0, context_for(3)).entry.len, 8);
	else
		send_tagged(8, 7);
	end();
}

static void the_oldest_receive_whose_mask_fits_wins(void)
{
	/* A tag, a mask, and which of the messages below it gets. */
	static const uint64_t receives[][3] = {
		{ 0x12, 0, 2 }, { 0x10, 0x0f, 0 }, { 0, ~0ULL, 1 }, { 0x13, 0, 3 }
	};
	static const uint64_t tags[] = { 0x13, 0x13, 0x12, 0x13 };
	uint64_t values[4] = { 0 };

	begin();
	for (size_t i = 0; rank && i < 4; i++)
		POST(fi_trecv(node.ep, &values[i], 8, NULL, ANY, receives[i][0], receives[i][1],
			      context_for(i)));
	barrier();
	for (uint64_t i = 0; !rank && i < 4; i++)
		POST(fi_tinject(node.ep, &i, 8, node.peer, tags[i]));
	for (size_t i = 0; rank && i < 4; i++) {
		assert_int_equal(await(context_for(i)).tag, tags[receives[i][2]]);
		assert_int_equal(values[i], receives[i][2]);
	}
	end();
}

static void a_directed_receive_waits_for_its_peer_and_the_source_is_told(void)
{
	static struct node second;
	uint8_t name[sizeof(node.name)];
	fi_addr_t other;
	int values[2];

	begin();
	node_open(&second);
	exchange_with_peer(memcpy(name, second.name, sizeof(name)), sizeof(name));
	other = node_insert(&node, name);
	exchange_with_peer(memcpy(name, node.name, sizeof(name)), sizeof(name));
	second.peer = node_insert(&second, name);
	POST(fi_recv(node.ep, &values[0], sizeof(int), NULL, other, context_for(0)));
	POST(fi_recv(node.ep, &values[1], sizeof(int), NULL, ANY, context_for(1)));
	barrier();
	POST(fi_inject(node.ep, &(int){ 1 }, sizeof(int), node.peer));
	assert_int_equal(await_completion(context_for(1)).source, node.peer);
	barrier();
	POST(fi_inject(second.ep, &(int){ 2 }, sizeof(int), second.peer));
	assert_int_equal(await_completion(context_for(0)).source, other);
	assert_true(values[0] == 2 && values[1] == 1);
	barrier();
	node_close(&second);
	end();
}

static void a_sender_need_not_be_in_the_address_vector(void)
{
	uint8_t name[sizeof(node.name)];
	struct completion outcome;

	node_open(&node);
	buffer = buffer_open(HOST, 2 * MIB);
	exchange_with_peer(memcpy(name, node.name, sizeof(name)), sizeof(name));
	if (!rank)
		node.peer = node_insert(&node, name);
	for (size_t i = 0; i <= COUNT_OF(sizes); i++) {
		const size_t size = i < COUNT_OF(sizes) ? sizes[i] : 8;

		/* The last message arrives before its sender is inserted. */
		if (rank && i == COUNT_OF(sizes)) {
			peek_until_there(i, 0, context_for(1));
			node.peer = node_insert(&node, name);
		}
		if (!rank) {
			send_tagged(size, i);
			continue;
		}
		outcome = receive_tagged(i, size, 0, context_for(1));
		assert_int_equal(outcome.entry.err, 0);
		assert_int_equal(outcome.source,
				 i < COUNT_OF(sizes) ? FI_ADDR_NOTAVAIL : node.peer);
		assert_pattern(buffer.bytes, size, i);
	}
	end();
}

static void sends_with_fi_more_all_leave(void)
{
	uint64_t values[50];

	begin();
	complete_handshake();
	for (uint64_t i = 0; i < COUNT_OF(values); i++) {
		values[i] = rank ? 0 : i;
		POST(rank ? fi_recv(node.ep, &values[i], 8, NULL, ANY, context_for(i)) :
			    fi_sendmsg(node.ep,
				       &(struct fi_msg){ &(struct iovec){ &values[i], 8 }, NULL, 1,
							 node.peer, context_for(i), 0 },
				       FI_MORE));
	}
	for (uint64_t i = 0; i < COUNT_OF(values); i++) {
		await(context_for(i));
		assert_int_equal(values[i], i);
	}
	end();
}

static void delivery_complete_waits_for_the_receive(void)
{
	begin();
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		const struct fi_msg_tagged message = { &(struct iovec){ buffer.bytes, sizes[i] },
						       &buffer.desc,
						       1,
						       node.peer,
						       i,
						       0,
						       context_for(0),
						       0 };

		if (!rank)
			POST(fi_tsendmsg(node.ep, &message, FI_DELIVERY_COMPLETE));
		else
			peek_until_there(i, 0, context_for(0));
		barrier();
		progress_for(0.01);
		assert_int_equal(completions_pending(), 0);
		barrier();
		assert_int_equal(rank ? receive_tagged(i, sizes[i], 0, context_for(0)).entry.err :
					await(context_for(0)).err,
				 0);
		barrier();
	}
	end();
}

/* See libfabric issue 7095: 50,000 messages are unexpected. */
static void fifty_thousand_unexpected_messages_are_found_from_the_back(void)
{
	enum {
		COUNT = 50000
	};

	begin();
	for (uint64_t tag = 0; !rank && tag < COUNT; tag++)
		POST(fi_tinject(node.ep, &tag, 8, node.peer, tag));
	for (uint64_t tag = COUNT; rank && tag--;) {
		assert_int_equal(receive_tagged(tag, 8, 0, context_for(0)).entry.err, 0);
		assert_memory_equal(buffer.bytes, &tag, 8);
	}
	end();
}

static void more_sends_than_the_queue_holds_may_wait_for_their_receives(void)
{
	const size_t count = 2 * 4096, size = 70000;

	begin();
	for (size_t tag = 0; !rank && tag < count; tag++)
		POST(fi_tsend(node.ep, buffer.bytes, size, buffer.desc, node.peer, tag,
			      context_for(0)));
	for (size_t tag = count; tag--;)
		assert_int_equal(rank ? receive_tagged(tag, size, 0, context_for(0)).entry.err :
					await(context_for(0)).err,
				 0);
	end();
}

#define BETWEEN_NODES(function) \
	SCENARIO(function), SCENARIO(function, .profile = "c5n", .fault = "reorder:depth=8")
#define EVERYWHERE(function) BETWEEN_NODES(function), THROUGH_SHM(function)

static const struct scenario scenarios[] = {
	EVERYWHERE(vectors_are_gathered_and_scattered),
	EVERYWHERE(a_peek_sees_a_message_and_a_claim_reserves_it),
	SCENARIO(a_claim_may_give_its_descriptor_in_the_place_of_an_array),
	EVERYWHERE(a_discarded_message_completes_at_its_sender),
	ALONE(a_miss_writes_nothing_through_the_callers_entry),
	EVERYWHERE(a_long_message_is_truncated_and_its_sender_succeeds),
	EVERYWHERE(a_multi_receive_fills_up_and_is_released_once),
	EVERYWHERE(a_cancelled_receive_takes_no_message),
	EVERYWHERE(the_oldest_receive_whose_mask_fits_wins),
	EVERYWHERE(a_directed_receive_waits_for_its_peer_and_the_source_is_told),
	EVERYWHERE(a_sender_need_not_be_in_the_address_vector),
	SCENARIO(a_sender_need_not_be_in_the_address_vector, .stock[0] = true, BOTH(LIBFABRIC_2_6)),
	SCENARIO(a_sender_need_not_be_in_the_address_vector, .stock[1] = true, BOTH(LIBFABRIC_2_6)),
	EVERYWHERE(sends_with_fi_more_all_leave),
	BETWEEN_NODES(delivery_complete_waits_for_the_receive),
	EVERYWHERE(fifty_thousand_unexpected_messages_are_found_from_the_back),
	SCENARIO(more_sends_than_the_queue_holds_may_wait_for_their_receives),
};

RUN_SCENARIOS(scenarios)
