// SPDX-License-Identifier: BSD-2-Clause
#include "messages.h"

#define TAG 0x8000000000000007
#define UNTOUCHED 0xee

uint64_t message_kind;

enum form {
	PLAIN,
	VECTORED,
	WITH_FLAGS,
	WITH_DATA,
	WITH_DATA_FLAG,
	INJECT,
	INJECT_WITH_DATA,
	FORMS
};

static bool is_tagged(void)
{
	return message_kind == FI_TAGGED;
}

static ssize_t post_vector(bool sends, const struct message *message, const struct iovec *buffers,
			   void **descs, size_t count)
{
	const fi_addr_t address = message->address ? *message->address : sends ? node.peer : ANY;
	void *context = context_for(message->context);
	const struct fi_msg plain = { buffers, descs, count, address, context, CQ_DATA };
	const struct fi_msg_tagged tagged = { buffers,	    descs,	     count,   address,
					      message->tag, message->ignore, context, CQ_DATA };

	if (is_tagged())
		return (sends ? fi_tsendmsg : fi_trecvmsg)(node.ep, &tagged, message->flags);
	return (sends ? fi_sendmsg : fi_recvmsg)(node.ep, &plain, message->flags);
}

ssize_t send_message(struct message message)
{
	return post_vector(true, &message,
			   &(struct iovec){ memory.bytes + message.at, message.size }, &memory.desc,
			   1);
}

ssize_t receive_message(struct message message)
{
	return post_vector(false, &message,
			   &(struct iovec){ memory.bytes + message.at, message.size }, &memory.desc,
			   1);
}

/* Cuts the start of the memory into @count buffers, as many as the endpoint's attributes allow. */
static void cut_memory(size_t size, size_t count, struct iovec *buffers, void **descs)
{
	for (size_t i = 0; i < count; i++) {
		const size_t start = size * i / count, end = size * (i + 1) / count;

		buffers[i] = (struct iovec){ memory.bytes + start, end - start };
		descs[i] = memory.desc;
	}
}

static ssize_t send_as(enum form form, size_t size)
{
	const size_t count = smaller(node.info->tx_attr->iov_limit, larger(size, 1));
	void *bytes = memory.bytes, *desc = memory.desc, *context = context_for(0), *descs[8];
	struct fid_ep *ep = node.ep;
	const fi_addr_t to = node.peer;
	struct iovec buffers[8];

	cut_memory(size, count, buffers, descs);
	switch (form) {
	case PLAIN:
		return is_tagged() ? fi_tsend(ep, bytes, size, desc, to, TAG, context) :
				     fi_send(ep, bytes, size, desc, to, context);
	case VECTORED:
		return is_tagged() ? fi_tsendv(ep, buffers, descs, count, to, TAG, context) :
				     fi_sendv(ep, buffers, descs, count, to, context);
	case WITH_DATA:
		return is_tagged() ?
			       fi_tsenddata(ep, bytes, size, desc, CQ_DATA, to, TAG, context) :
			       fi_senddata(ep, bytes, size, desc, CQ_DATA, to, context);
	case INJECT:
		return is_tagged() ? fi_tinject(ep, bytes, size, to, TAG) :
				     fi_inject(ep, bytes, size, to);
	case INJECT_WITH_DATA:
		return is_tagged() ? fi_tinjectdata(ep, bytes, size, CQ_DATA, to, TAG) :
				     fi_injectdata(ep, bytes, size, CQ_DATA, to);
	default:
		return post_vector(
			true,
			&(struct message){ .tag = TAG,
					   .flags = form == WITH_FLAGS ? 0 : FI_REMOTE_CQ_DATA },
			buffers, descs, count);
	}
}

static ssize_t receive_as(enum form form, size_t size)
{
	const size_t count = node.info->rx_attr->iov_limit;
	void *context = context_for(0), *descs[8];
	struct iovec buffers[8];

	cut_memory(size, count, buffers, descs);
	if (form == PLAIN)
		return is_tagged() ?
			       fi_trecv(node.ep, memory.bytes, size, memory.desc, ANY, TAG, 0,
					context) :
			       fi_recv(node.ep, memory.bytes, size, memory.desc, ANY, context);
	if (form == VECTORED)
		return is_tagged() ?
			       fi_trecvv(node.ep, buffers, descs, count, ANY, TAG, 0, context) :
			       fi_recvv(node.ep, buffers, descs, count, ANY, context);
	return post_vector(false, &(struct message){ .tag = TAG }, buffers, descs, count);
}

/* Through the NIC, stock adds FI_MSG to the flags of a tagged message. */
static uint64_t completion_kind(void)
{
	return message_kind | (on_stock() && !through_shm() ? FI_MSG : 0);
}

static void pass_as(enum form form, size_t size)
{
	const bool has_data =
		form == WITH_DATA || form == WITH_DATA_FLAG || form == INJECT_WITH_DATA;
	struct fi_cq_err_entry entry;

	if (!rank) {
		fill_pattern(memory.bytes, size, form);
		POST(send_as(form, size));
		if (form < INJECT)
			EXPECT_EQUAL(await(context_for(0)).flags & ~FI_REMOTE_CQ_DATA,
				     completion_kind() | FI_SEND);
		memset(memory.bytes, 0, size);
		return;
	}
	memset(memory.bytes, UNTOUCHED, size + 1);
	POST(receive_as((form + size) % 3, size + 16));
	entry = await(context_for(0));
	EXPECT_EQUAL(entry.flags & ~FI_COMPLETION,
		     completion_kind() | FI_RECV | (has_data ? FI_REMOTE_CQ_DATA : 0));
	EXPECT_EQUAL(entry.len, size);
	EXPECT(!has_data || entry.data == CQ_DATA);
	EXPECT(!is_tagged() || entry.tag == TAG);
	assert_pattern(memory.bytes, size, form);
	EXPECT_EQUAL(memory.bytes[size], UNTOUCHED);
}

/* See also libfabric commits 064fd3acf, 692b533e1 and c40337b45. */
void each_form_of_call_moves_one_whole_message(void)
{
	link_open();
	for (enum form form = PLAIN; form < FORMS; form++) {
		for_each_size(size)
		{
			pass_as(form, form < INJECT ?
					      size :
					      smaller(size, node.info->tx_attr->inject_size));
			/* efa-direct keeps no order among sends that wait for a receive. */
			if (scenario->direct)
				barrier();
		}
	}
	link_end();
}

void a_message_of_no_bytes_needs_no_buffer_and_no_descriptor(void)
{
	link_open();
	for (size_t count = 0; count < 2; count++) {
		const struct iovec *nothing = count ? &(struct iovec){ 0 } : NULL;

		/* Stock's efa-direct wants a descriptor even for a receive of no bytes. */
		if (rank && scenario->direct && on_stock())
			RECEIVE(.size = 8);
		else
			POST(post_vector(!rank, &(struct message){ 0 }, nothing, NULL, count));
		EXPECT_EQUAL(await(context_for(0)).len, 0);
	}
	link_end();
}

void receives_are_taken_in_the_order_of_posting(void)
{
	link_open();
	for (size_t i = 0; rank && i < 5; i++)
		RECEIVE(.at = 64 * i, .size = 64, .context = i);
	barrier();
	for (size_t i = 0; i < 5; i++) {
		if (!rank)
			SEND(.size = i + 1, .context = i);
		EXPECT(await(context_for(i)).len == i + 1 || !rank);
	}
	link_end();
}

void a_directed_receive_takes_only_its_sources_message(void)
{
	fi_addr_t self;

	node.caps |= FI_SOURCE;
	link_open();
	self = node_insert(&node, node.name);
	if (rank) {
		RECEIVE(.size = 8, .context = 1, .address = &self);
		RECEIVE(.size = 8, .context = 2, .address = &node.peer);
	}
	barrier();
	if (!rank)
		SEND(.size = 8, .context = 2);
	EXPECT(await_completion(context_for(2)).source == node.peer || !rank);
	if (rank) {
		EXPECT_EQUAL(completions_pending(), 0);
		SEND(.at = 8, .size = 8, .context = 3, .address = &self);
		EXPECT_EQUAL(await_completion(context_for(1)).source, self);
		await(context_for(3));
	}
	link_end();
}

void the_source_is_ignored_without_fi_directed_recv(void)
{
	node.caps = message_kind;
	link_open();
	if (rank)
		RECEIVE(.size = 8, .address = &(fi_addr_t){ 77 });
	else
		SEND(.size = 8);
	await(context_for(0));
	link_end();
}

/* See also libfabric commit 22be7e0de. */
void fi_inject_frees_the_buffer_and_keeps_the_completion(void)
{
	size_t size;

	link_open();
	size = node.info->tx_attr->inject_size;
	fill_pattern(memory.bytes, size, (uint64_t)rank);
	if (!rank) {
		OK(efasim_fault("hold"));
		SEND(.size = size, .flags = FI_INJECT);
		memset(memory.bytes, 0, size);
		efasim_fault_clear();
	} else {
		RECEIVE(.size = size);
	}
	await(context_for(0));
	if (rank)
		assert_pattern(memory.bytes, size, 0);
	link_end();
}

void every_completion_level_and_fi_fence_are_accepted(void)
{
	static const uint64_t flags[] = { FI_INJECT_COMPLETE,
					  FI_TRANSMIT_COMPLETE,
					  FI_DELIVERY_COMPLETE,
					  FI_MATCH_COMPLETE,
					  FI_COMMIT_COMPLETE,
					  FI_FENCE,
					  FI_FENCE | FI_DELIVERY_COMPLETE };

	link_open();
	for (size_t i = 0; i < COUNT_OF(flags); i++) {
		fill_pattern(memory.bytes, 100, rank ? 99 : i);
		if (rank)
			RECEIVE(.size = 100, .flags = i % 2 ? FI_TRANSMIT_COMPLETE : 0);
		else
			SEND(.size = 100, .flags = flags[i]);
		await(context_for(0));
		assert_pattern(memory.bytes, 100, i);
	}
	link_end();
}

/* The receiver stops making progress as soon as it hears, out of band, of the completion. */
void a_delivery_complete_send_has_been_placed(void)
{
	link_open();
	for_each_size(size)
	{
		fill_pattern(memory.bytes, size, (uint64_t)rank);
		if (rank)
			RECEIVE(.size = size + 1);
		barrier_without_progress();
		if (!rank) {
			SEND(.size = size, .flags = FI_DELIVERY_COMPLETE);
			await(context_for(0));
		} else {
			usleep(2000);
		}
		barrier();
		assert_pattern(memory.bytes, size, 0);
		if (rank)
			await(context_for(0));
	}
	link_end();
}

/* The sender makes no call of libfabric from the end of its batch until that has arrived. */
static void pass_batch(bool ends_in_error)
{
	link_open();
	for (size_t i = 0; rank && i < 3; i++)
		RECEIVE(.at = 64 * i, .size = 64, .context = i,
			.flags = i < 2 || ends_in_error ? FI_MORE : 0);
	if (rank && ends_in_error)
		EXPECT_EQUAL(receive_message((struct message){ .size = 8,
							       .flags = FI_MORE | FI_MULTI_RECV |
									FI_CLAIM | FI_PEEK,
							       .context = 9 }) < 0,
			     !is_tagged());
	barrier_without_progress();
	for (size_t i = 0; !rank && i < 3; i++)
		SEND(.size = 8, .context = i, .flags = i < 2 || ends_in_error ? FI_MORE : 0);
	if (!rank && ends_in_error)
		EXPECT_EQUAL(send_message((struct message){
				     .size = 8, .flags = FI_MORE, .address = &(fi_addr_t){ 77 } }),
			     -FI_EINVAL);
	for (size_t i = 0; rank && i < 3; i++)
		await(context_for(i));
	if (rank && ends_in_error && is_tagged())
		EXPECT_EQUAL(await_completion(context_for(9)).entry.err, FI_ENOMSG);
	barrier_without_progress();
	for (size_t i = 0; !rank && i < 3; i++)
		await(context_for(i));
	link_end();
}

void a_batch_leaves_with_its_last_call(void)
{
	pass_batch(false);
}

void an_error_ends_a_batch(void)
{
	pass_batch(true);
}

void fi_completion_selects_the_entries(void)
{
	node.selective = node.with_counter = true;
	link_open();
	for (size_t i = 0; rank && i < 3; i++)
		RECEIVE(.at = 64 * i, .size = 64, .context = i,
			.flags = i == 1 ? FI_COMPLETION : 0);
	barrier();
	for (size_t i = 0; !rank && i < 3; i++)
		SEND(.size = 8, .context = i, .flags = i == 1 ? FI_COMPLETION : 0);
	while (fi_cntr_read(node.counter) < 3)
		;
	await(context_for(1));
	link_end();
}

void a_full_queue_gives_eagain_and_drains(void)
{
	size_t count = 0;
	ssize_t result = 0;

	link_open();
	OK(rank ? 0 : efasim_fault("hold"));
	while (!rank && count < 20000 &&
	       !(result = send_message((struct message){ .size = 8, .context = count })))
		count++;
	efasim_fault_clear();
	if (!rank) {
		EXPECT_EQUAL(result, -FI_EAGAIN);
		EXPECT(count >= node.info->tx_attr->size);
	}
	while_waiting = NULL;
	exchange_with_peer(rank ? &count : &(size_t){ count }, sizeof(count));
	while_waiting = progress;
	for (size_t i = 0; rank && i < count; i++)
		RECEIVE(.size = 8, .context = i);
	for (size_t i = 0; i < count; i++)
		await(context_for(i));
	pass_word();
	link_end();
}
