// SPDX-License-Identifier: BSD-2-Clause
/*
 * The provider's data path, on the NIC's rings and on verbs. Most scenarios have both endpoints in
 * one process, so that they decide exactly which of the two makes progress.
 */
#include "support/traffic.h"

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#define ANY FI_ADDR_UNSPEC
#define DEVICE_BATCH 16
#define WIDE_INLINE 80
#define MEMORY_SIZE (256 * KIB)
#define RECEIVED 1000	  /* the first of the contexts and words that receives use */
#define IDLE_ENDPOINTS 31 /* beside the global node's own endpoint */

#define VERBS "FI_EFA_USE_DATA_PATH_DIRECT=0"
#define CHECKED "EFASIM_CHECK=yes"
#define NO_DOORBELL "p5\n[nic]\ncq_doorbell = no"

/*
 * The global node sends from the first half of the memory, and the target receives in the second.
 */
static struct node target;
static uint8_t *memory, *target_memory;
static struct fid_mr *source_mr, *target_mr;
static void *source_desc, *target_desc;

static bool has_setting(const char *setting)
{
	return scenario->environment && strstr(scenario->environment, setting);
}

static bool is_first_generation(void)
{
	return scenario->profile && !strcmp(scenario->profile, "p4d");
}

static bool is_on_verbs(void)
{
	return has_setting(VERBS) || is_first_generation() ||
	       (scenario->verbs == SYSTEM_VERBS &&
		!dlsym(dlopen("libefa.so.1", RTLD_NOW | RTLD_NOLOAD), "efadv_query_qp_wqs"));
}

static void assert_back_end(void)
{
	assert_true(efasim_counter("verbs.posts") >= 0);
	assert_int_equal(efasim_counter("verbs.posts") > 0, is_on_verbs());
}

static uint64_t *word_at(size_t index)
{
	return index < RECEIVED ? (uint64_t *)memory + index :
				  (uint64_t *)target_memory + index - RECEIVED;
}

static ssize_t try_send(struct fid_ep *from, fi_addr_t to, size_t index, uint64_t value,
			uint64_t flags)
{
	*word_at(index) = value;
	return fi_sendmsg(from,
			  &(struct fi_msg){ &(struct iovec){ word_at(index), 8 }, &source_desc, 1,
					    to, context_for(index), 0 },
			  flags);
}

static void send_word(size_t index, uint64_t value, uint64_t flags)
{
	OK(try_send(node.ep, node.peer, index, value, flags));
}

/* With @split, the word is received in two halves, which take two descriptors. */
static void receive_on(struct fid_ep *endpoint, void *desc, size_t index, bool split,
		       uint64_t flags)
{
	uint64_t *word = word_at(RECEIVED + index);
	const struct iovec parts[] = { { word, split ? 4 : 8 }, { (char *)word + 4, 4 } };

	*word = UINT64_MAX;
	OK(fi_recvmsg(endpoint,
		      &(struct fi_msg){ parts, (void *[]){ desc, desc }, 1 + split, ANY,
					context_for(RECEIVED + index), 0 },
		      flags));
}

static void receive_word(size_t index, uint64_t flags)
{
	receive_on(target.ep, target_desc, index, false, flags);
}

static void await_word(size_t index, uint64_t value)
{
	await(context_for(index));
	assert_int_equal(await(context_for(RECEIVED + index)).len, 8);
	assert_int_equal(*word_at(RECEIVED + index), value);
}

static void pass_word(uint64_t value)
{
	receive_word(0, 0);
	send_word(0, value, 0);
	await_word(0, value);
}

static ssize_t try_write(const void *bytes, size_t size, void *desc, uint64_t key, uint64_t data,
			 uint64_t flags)
{
	return fi_writemsg(
		node.ep,
		&(struct fi_msg_rma){ &(struct iovec){ (void *)bytes, size }, &desc, 1, node.peer,
				      &(struct fi_rma_iov){ (uintptr_t)target_memory, size, key },
				      1, context_for(0), data },
		flags);
}

static void write_with_data(size_t size, uint64_t data)
{
	OK(try_write(memory, size, source_desc, fi_mr_key(target_mr), data, FI_REMOTE_CQ_DATA));
}

/* The target gets the settings that the scenario has given the global node. */
static void begin(void)
{
	if (scenario->direct) {
		node.fabric_name = "efa-direct";
		node.caps = FI_MSG | FI_SOURCE | (is_first_generation() ? 0 : FI_RMA);
	}
	target = node;
	target.nic = 1;
	node_open(&node);
	node_open(&target);
	node.peer = node_insert(&node, target.name);
	target.peer = node_insert(&target, node.name);
	memory = aligned_alloc(4096, 2 * MEMORY_SIZE);
	target_memory = memory + MEMORY_SIZE;
	OK(try_register(&node, memory, 2 * MEMORY_SIZE, FI_HMEM_SYSTEM, &source_mr));
	OK(try_register(&target, memory, 2 * MEMORY_SIZE, FI_HMEM_SYSTEM, &target_mr));
	source_desc = fi_mr_desc(source_mr);
	target_desc = fi_mr_desc(target_mr);
	/* These messages complete the efa fabric's handshakes. */
	for (uint64_t i = 0; i < 4; i++)
		pass_word(i);
}

static void end(void)
{
	assert_int_equal(completions_pending(), 0);
	assert_back_end();
	OK(fi_close(&source_mr->fid));
	OK(fi_close(&target_mr->fid));
	node_close(&node);
	node_close(&target);
	free(memory);
}

/* Reads one CQ and no other, until it has given @count entries or @seconds have passed. */
static size_t read_one_cq(const struct node *from, size_t count, double seconds)
{
	const double deadline = seconds_now() + seconds;
	struct fi_cq_tagged_entry entry;
	size_t found = 0;

	while (found < count && seconds_now() < deadline) {
		const ssize_t result = fi_cq_read(from->cq, &entry, 1);

		assert_true(result == 1 || result == -FI_EAGAIN);
		found += result == 1;
	}
	return found;
}

/* Batches have 37 entries, so sooner or later one straddles the end of each ring. */
static void each_ring_goes_on_past_65536_entries(void)
{
	const size_t batch = 37;

	begin();
	for (uint64_t first = 0; first < 70000; first += batch) {
		const uint64_t more = first % 2 ? FI_MORE : 0;

		for (size_t i = 0; i < batch; i++)
			receive_on(target.ep, target_desc, i, i % 5 == 0, i < batch - 1 ? more : 0);
		for (size_t i = 0; i < batch; i++)
			send_word(i, first + i, i < batch - 1 ? more : 0);
		for (size_t i = 0; i < batch; i++)
			await_word(i, first + i);
	}
	end();
}

static void a_batch_keeps_its_order_whatever_its_length(void)
{
	begin();
	for (size_t count = 1; count <= 3 * DEVICE_BATCH + 2; count++) {
		for (size_t i = 0; i < count; i++)
			receive_word(i, i < count - 1 ? FI_MORE : 0);
		for (size_t i = 0; i < count; i++)
			send_word(i, count << 8 | i, i < count - 1 ? FI_MORE : 0);
		/* The last send rang the doorbell, so the sender need not make progress. */
		assert_int_equal(read_one_cq(&target, count, 10), count);
		for (size_t i = 0; i < count; i++) {
			assert_int_equal(*word_at(RECEIVED + i), count << 8 | i);
			await(context_for(i));
		}
	}
	end();
}

/* On the rings, the provider must ring the doorbell before a batch exceeds the device's limit. */
static void sends_with_fi_more_wait_for_a_full_batch_or_for_progress(void)
{
	const size_t count = 2 * DEVICE_BATCH + 5, rung = is_on_verbs() ? 0 : 2 * DEVICE_BATCH;

	begin();
	for (size_t i = 0; i < count; i++)
		receive_word(i, 0);
	for (size_t i = 0; i < count; i++)
		send_word(i, i, FI_MORE);
	assert_int_equal(read_one_cq(&target, rung, 10), rung);
	assert_int_equal(read_one_cq(&target, 1, 0.05), 0);
	assert_int_equal(read_one_cq(&node, count, 10), count);
	assert_int_equal(read_one_cq(&target, count - rung, 10), count - rung);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(*word_at(RECEIVED + i), i);
	end();
}

static void receives_with_fi_more_wait_for_progress(void)
{
	begin();
	for (size_t i = 0; i < 3; i++)
		receive_word(i, FI_MORE);
	send_word(0, 7, 0);
	assert_int_equal(read_one_cq(&node, 1, 0.05), 0);
	await_word(0, 7);
	for (size_t i = 1; i < 3; i++) {
		send_word(i, i, 0);
		await_word(i, i);
	}
	end();
}

static void neither_a_wait_nor_a_removal_nor_a_close_forgets_a_batch(void)
{
	struct fi_cq_tagged_entry entry;
	uint8_t name[sizeof(node.name)];
	struct fid_ep *closed;

	node.wait = FI_WAIT_FD;
	begin();
	for (size_t i = 0; i < 3; i++)
		receive_word(i, 0);
	send_word(0, 10, FI_MORE);
	assert_int_equal(fi_cq_sread(node.cq, &entry, 1, NULL, 10000), 1);
	assert_int_equal(read_one_cq(&target, 1, 10), 1);
	closed = open_sibling_endpoint(&node, node.cq, name);
	node_insert(&target, name);
	OK(try_send(closed, node.peer, 1, 11, FI_MORE | FI_INJECT));
	OK(fi_close(&closed->fid));
	assert_int_equal(read_one_cq(&target, 1, 10), 1);
	send_word(2, 12, FI_MORE);
	OK(fi_av_remove(node.av, &node.peer, 1, 0));
	await_word(2, 12);
	assert_int_equal(*word_at(RECEIVED), 10);
	assert_int_equal(*word_at(RECEIVED + 1), 11);
	end();
}

/* The test has ten rounds, as the event count that an arming carries wraps at four. */
static void a_sleeper_is_woken_each_time(void)
{
	int fd;

	node.wait = FI_WAIT_FD;
	node.caps = FI_MSG | FI_RMA | FI_REMOTE_COMM; /* without shm, which a sleeper must poll */
	begin();
	OK(fi_control(&target.cq->fid, FI_GETWAIT, &fd));
	for (uint64_t i = 0; i < 10; i++) {
		receive_word(0, 0);
		do
			while (fi_trywait(target.fabric, (struct fid *[]){ &target.cq->fid }, 1))
				;
		while (poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 5));
		send_word(0, i, 0);
		assert_int_equal(read_one_cq(&node, 1, 10), 1);
		assert_int_equal(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 10000), 1);
		assert_int_equal(read_one_cq(&target, 1, 10), 1);
		assert_int_equal(*word_at(RECEIVED), i);
	}
	end();
}

/*
 * Each endpoint is closed with unread completions, of its own sends and of a write to it. The next
 * endpoint may get the same QP number, and uses the same request ids.
 */
static void an_endpoint_gets_no_completion_of_the_one_before(void)
{
	const size_t count = 8;

	begin();
	for (uint64_t round = 0; round < 4; round++) {
		uint8_t name[sizeof(node.name)];
		struct fid_ep *endpoint = open_sibling_endpoint(&node, node.cq, name);
		const fi_addr_t address = node_insert(&target, name);

		/* On efa-direct, the send cannot complete before its receive is posted. */
		if (scenario->direct)
			OK(try_send(endpoint, node.peer, 0, round, 0));
		assert_int_equal(read_one_cq(&node, 1, 0.01), 0);
		if (!scenario->direct)
			OK(try_send(endpoint, node.peer, 0, round, 0));
		receive_word(0, 0);
		await_word(0, round);
		progress_for(0.01); /* for the handshakes */
		assert_int_equal(completions_pending(), 0);
		OK(fi_writedata(target.ep, memory, 8, target_desc, round, address,
				(uintptr_t)word_at(count), fi_mr_key(source_mr),
				context_for(count)));
		assert_int_equal(read_one_cq(&target, 1, 10), 1);
		for (size_t i = 0; scenario->direct && i < count; i++) {
			receive_word(i, 0);
			OK(try_send(endpoint, node.peer, i, i, 0));
			assert_int_equal(read_one_cq(&target, 1, 10), 1);
		}
		OK(fi_close(&endpoint->fid));
	}
	end();
}

static void a_sender_that_the_nic_does_not_know_is_found_by_its_gid(void)
{
	const size_t sizes[] = { 8, 2000, scenario->direct ? 8000 : MEMORY_SIZE };
	int fault;

	begin();
	fault = efasim_fault_add("unknown-sender");
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct completion outcome;

		fill_pattern(memory, sizes[i], i);
		OK(fi_recv(target.ep, target_memory, sizes[i], target_desc, ANY, context_for(1)));
		OK(fi_send(node.ep, memory, sizes[i], source_desc, node.peer, context_for(0)));
		await(context_for(0));
		outcome = await_completion(context_for(1));
		assert_int_equal(outcome.entry.err, 0);
		assert_int_equal(outcome.source, target.peer);
		assert_pattern(target_memory, sizes[i], i);
	}
	assert_true(efasim_fault_count(fault) >= (int64_t)COUNT_OF(sizes));
	end();
}

static void a_write_that_fails_at_its_target_is_reported_there(void)
{
	struct fi_cq_err_entry entry;

	begin();
	OK(efasim_fault("failed-write:code=5,count=1"));
	write_with_data(1000, 1);
	entry = await_completion(NULL).entry;
	assert_int_equal(entry.err, FI_EINVAL);
	assert_int_equal(entry.prov_errno, 5);
	assert_int_equal(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	await_completion(context_for(0));
	write_with_data(1000, 2);
	assert_int_equal(await(NULL).data, 2);
	await(context_for(0));
	end();
}

/*
 * A CQE holds a length of over 16 bits in two fields. CQ data with four different bytes reveals a
 * byte swap.
 */
static void a_write_gives_its_length_its_data_and_its_source(void)
{
	static const size_t sizes[] = { 1, 200, 65535, 65536, MEMORY_SIZE };

	begin();
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct fi_cq_err_entry sent;
		struct completion outcome;

		fill_pattern(memory, sizes[i], i);
		write_with_data(sizes[i], 0x01020304 + i);
		sent = await(context_for(0));
		assert_int_equal(sent.flags, FI_RMA | FI_WRITE);
		assert_int_equal(sent.len, sizes[i]);
		outcome = await_completion(NULL);
		assert_int_equal(outcome.entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
		assert_int_equal(outcome.entry.len, sizes[i]);
		assert_int_equal(outcome.entry.data, 0x01020304 + i);
		assert_int_equal(outcome.source, target.peer);
		assert_pattern(target_memory, sizes[i], i);
	}
	end();
}

/* An RDMA on one buffer is one work request and needs no transfer; one on two buffers does. */
static void an_rdma_fails_alike_with_and_without_a_transfer(void)
{
	const struct iovec *halves;
	struct completion outcomes[2];

	node.with_counter = true;
	begin();
	halves = (struct iovec[]){ { memory, 500 }, { memory + 500, 500 } };
	for (int is_read = 0; is_read < 2; is_read++) {
		for (size_t count = 1; count <= 2; count++) {
			OK((is_read ? fi_readv : fi_writev)(
				node.ep, halves, (void *[]){ source_desc, source_desc }, count,
				node.peer, (uintptr_t)target_memory, fi_mr_key(target_mr) ^ 0x5555,
				context_for(0)));
			outcomes[count - 1] = await_completion(context_for(0));
		}
		assert_int_equal(outcomes[0].entry.err, FI_EINVAL);
		assert_int_equal(outcomes[0].entry.prov_errno, outcomes[1].entry.prov_errno);
		assert_int_equal(outcomes[0].entry.flags, outcomes[1].entry.flags);
		assert_int_equal(outcomes[0].entry.len, outcomes[1].entry.len);
		assert_string_equal(outcomes[0].text, outcomes[1].text);
	}
	assert_int_equal(fi_cntr_readerr(node.counter), 4);
	pass_word(1);
	end();
}

static void a_request_that_cannot_be_posted_ends_in_an_error_or_leaves_later(void)
{
	begin();
	OK(efasim_fault("fail:call=post_send,errno=EIO,count=1"));
	write_with_data(1000, 1);
	assert_int_equal(await_completion(context_for(0)).entry.err, FI_EIO);
	OK(efasim_fault("fail:call=post_send,errno=ENOMEM,count=3"));
	OK(efasim_fault("fail:call=post_recv,errno=ENOMEM,count=3"));
	for (size_t i = 0; i < 2; i++)
		receive_word(i, 0);
	send_word(0, 20, 0);
	await_word(0, 20);
	send_word(1, 21, 0);
	await_word(1, 21);
	end();
}

static void ask_for_wide_injects(struct fi_info *hints)
{
	hints->tx_attr->inject_size = 64;
}

static size_t option_of(int name)
{
	size_t value;

	OK(fi_getopt(&node.ep->fid, FI_OPT_ENDPOINT, name, &value, &(size_t){ sizeof(value) }));
	return value;
}

/* Each buffer ends at a page that cannot be read, is not registered, and changes at once. */
static void inject_each_size(size_t largest, bool writes)
{
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);
	uint8_t *pages =
		mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	OK(mprotect(pages + page, page, PROT_NONE));
	for (size_t size = 0; size <= largest; size++) {
		uint8_t *bytes = pages + page - size;
		struct fi_cq_err_entry entry;

		fill_pattern(bytes, size, size);
		fill_pattern(target_memory + size, GUARD, 0);
		if (!writes)
			OK(fi_recv(target.ep, target_memory, 4096, target_desc, ANY,
				   context_for(1)));
		OK(writes   ? fi_inject_writedata(node.ep, bytes, size, size, node.peer,
						  (uintptr_t)target_memory, fi_mr_key(target_mr)) :
		   size % 2 ? fi_injectdata(node.ep, bytes, size, size, node.peer) :
			      fi_inject(node.ep, bytes, size, node.peer));
		memset(bytes, 0, size);
		entry = await(writes ? NULL : context_for(1));
		assert_int_equal(entry.len, size);
		assert_true((!writes && size % 2 == 0) || entry.data == size);
		assert_pattern(target_memory, size, size);
		assert_pattern(target_memory + size, GUARD, 0);
	}
	munmap(pages, 2 * page);
}

static void narrow_wqes_take_injects_of_each_size(void)
{
	begin();
	if (scenario->direct) {
		assert_int_equal(node.info->tx_attr->inject_size, 32);
		assert_int_equal(option_of(OPTION_INJECT_RMA_SIZE), 0);
		assert_int_equal(fi_inject(node.ep, memory, 33, node.peer), -FI_EMSGSIZE);
	}
	inject_each_size(32, false);
	end();
}

static void wide_wqes_take_longer_injects_and_inline_writes(void)
{
	node.change_hints = ask_for_wide_injects;
	begin();
	assert_int_equal(node.info->tx_attr->inject_size, WIDE_INLINE);
	assert_int_equal(option_of(OPTION_INJECT_MSG_SIZE), WIDE_INLINE);
	assert_int_equal(option_of(OPTION_INJECT_RMA_SIZE), WIDE_INLINE);
	assert_int_equal(fi_inject(node.ep, memory, WIDE_INLINE + 1, node.peer), -FI_EMSGSIZE);
	assert_int_equal(fi_inject_write(node.ep, memory, WIDE_INLINE + 1, node.peer,
					 (uintptr_t)target_memory, fi_mr_key(target_mr)),
			 -FI_EMSGSIZE);
	inject_each_size(WIDE_INLINE, false);
	inject_each_size(WIDE_INLINE, true);
	fill_pattern(memory, 5000, 1);
	write_with_data(5000, 1);
	await(context_for(0));
	await(NULL);
	assert_pattern(target_memory, 5000, 1);
	/* tx_attr->size writes can be in flight at once, also after the ring has wrapped. */
	for (int lap = 0; lap < 3; lap++) {
		for (size_t i = 0; i < node.info->tx_attr->size; i++)
			OK(try_write(memory, 8, source_desc, fi_mr_key(target_mr), 0, FI_MORE));
		assert_int_equal(read_one_cq(&node, node.info->tx_attr->size, 10),
				 node.info->tx_attr->size);
	}
	end();
}

/* Returns the depth that is offered for those hints, or 0 if nothing is. */
static size_t depth_for(size_t inject_size, size_t depth)
{
	struct fi_info *hints = node_hints(&node), *info;

	hints->tx_attr->inject_size = inject_size;
	hints->tx_attr->size = depth;
	depth = fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info) ? 0 : info->tx_attr->size;
	if (depth)
		fi_freeinfo(info);
	fi_freeinfo(hints);
	return depth;
}

static void only_hints_that_need_wide_wqes_lose_half_of_the_send_queue(void)
{
	const bool has_wide = scenario->profile;
	size_t depth;

	begin();
	depth = node.info->tx_attr->size;
	assert_int_equal(depth_for(32, depth), depth);
	assert_int_equal(depth_for(33, 0), has_wide ? depth / 2 : 0);
	assert_int_equal(depth_for(WIDE_INLINE, 100), has_wide ? 100 : 0);
	assert_int_equal(depth_for(WIDE_INLINE, depth), 0);
	assert_int_equal(depth_for(WIDE_INLINE + 1, 0), 0);
	end();
}

static void ask_for_a_short_queue(struct fi_info *hints)
{
	hints->tx_attr->size = 256;
}

static void the_efa_fabric_has_wide_wqes_where_half_of_the_queue_is_enough(void)
{
	node.change_hints = ask_for_a_short_queue;
	begin();
	inject_each_size(WIDE_INLINE + 8, false);
	inject_each_size(WIDE_INLINE + 8, true);
	end();
}

static void a_cq_that_was_overrun_reports_it_and_goes_on(void)
{
	const size_t count = 40000;
	struct completion outcome;
	size_t arrived = 0;

	begin();
	for (size_t i = 0; i < count; i++) {
		write_with_data(8, i);
		assert_int_equal(read_one_cq(&node, 1, 10), 1);
	}
	/* The CQ still holds the newest lap of its ring, in order. */
	for (uint64_t last = 0; !(outcome = await_any()).entry.err; arrived++) {
		assert_true(outcome.entry.data > last);
		last = outcome.entry.data;
	}
	assert_int_equal(outcome.entry.err, FI_EOVERRUN);
	assert_in_range(arrived, 16384, count - 1);
	pass_word(1);
	end();
}

static struct fid_ep *idle_endpoints[IDLE_ENDPOINTS];
static fi_addr_t idle_addresses[IDLE_ENDPOINTS];

static void poll_until_idle(const struct node *owner)
{
	for (int i = 0; i < 300; i++)
		assert_int_equal(fi_cq_read(owner->cq, &(struct fi_cq_tagged_entry){ 0 }, 1),
				 -FI_EAGAIN);
}

/* Opens endpoints on the global node's CQ, and sends each a message from the target. */
static void open_idle_endpoints(void)
{
	node.info->rx_attr->size = 256;
	for (size_t i = 0; i < IDLE_ENDPOINTS; i++) {
		uint8_t name[sizeof(node.name)];

		idle_endpoints[i] = open_sibling_endpoint(&node, node.cq, name);
		idle_addresses[i] = node_insert(&target, name);
		receive_on(idle_endpoints[i], source_desc, 0, false, 0);
		OK(fi_send(target.ep, memory, 8, target_desc, idle_addresses[i], context_for(0)));
		await(context_for(0));
		await(context_for(RECEIVED));
	}
}

static void close_idle_endpoints(void)
{
	for (size_t i = 0; i < IDLE_ENDPOINTS; i++)
		OK(fi_close(&idle_endpoints[i]->fid));
}

static void a_message_for_one_of_many_idle_endpoints_is_found_within_two_reads(void)
{
	node.threading = has_setting("THREADS") ? FI_THREAD_SAFE : FI_THREAD_DOMAIN;
	begin();
	open_idle_endpoints();
	for (uint64_t i = 0; i < 2 * IDLE_ENDPOINTS; i++) {
		struct fi_cq_tagged_entry entry;
		int reads = 1;

		receive_on(idle_endpoints[i * 7 % IDLE_ENDPOINTS], source_desc, 0, false, 0);
		poll_until_idle(&node);
		OK(fi_inject(target.ep, &i, 8, idle_addresses[i * 7 % IDLE_ENDPOINTS]));
		assert_int_equal(read_one_cq(&target, 1, 0.002), 0);
		for (; fi_cq_read(node.cq, &entry, 1) != 1; reads++)
			assert_int_equal(reads, 1);
		assert_int_equal(*word_at(RECEIVED), i);
	}
	close_idle_endpoints();
	end();
}

static void an_idle_endpoint_among_many_still_does_its_deferred_work(void)
{
	struct fi_cq_tagged_entry entry;
	size_t done;

	node.threading = FI_THREAD_DOMAIN;
	begin();
	open_idle_endpoints();
	for (size_t i = 0; i < IDLE_ENDPOINTS; i += 5) {
		receive_word(0, 0);
		poll_until_idle(&node);
		OK(try_send(idle_endpoints[i], node.peer, 0, i, FI_MORE));
		/* One read of the endpoint's CQ rings the doorbell. */
		done = fi_cq_read(node.cq, &entry, 1) == 1;
		assert_int_equal(read_one_cq(&target, 1, 10), 1);
		assert_int_equal(*word_at(RECEIVED), i);
		assert_int_equal(done + read_one_cq(&node, !done, 10), 1);
	}
	/* After RNR, the efa fabric resends this message from a timer. */
	poll_until_idle(&node);
	OK(efasim_fault("rnr:count=20"));
	receive_word(0, 0);
	OK(try_send(idle_endpoints[3], node.peer, 0, 33, 0));
	await_word(0, 33);
	close_idle_endpoints();
	end();
}

static atomic_size_t empty_reads;

static void *read_until_all_are_sent(void *count)
{
	for (size_t left = *(size_t *)count; left;) {
		const ssize_t result = fi_cq_read(node.cq, &(struct fi_cq_tagged_entry){ 0 }, 1);

		assert_true(result == 1 || result == -FI_EAGAIN);
		left -= result == 1;
		empty_reads += result != 1;
	}
	return NULL;
}

static void one_thread_rings_the_doorbell_for_anothers_posts_on_idle_endpoints(void)
{
	size_t count = IDLE_ENDPOINTS;
	pthread_t reader;

	node.threading = FI_THREAD_SAFE;
	begin();
	open_idle_endpoints();
	OK(pthread_create(&reader, NULL, read_until_all_are_sent, &count));
	for (size_t i = 0; i < count; i++) {
		receive_word(i, 0);
		for (const size_t before = empty_reads; empty_reads < before + 200;)
			sched_yield();
		OK(try_send(idle_endpoints[i], node.peer, i, i, FI_MORE));
		assert_int_equal(read_one_cq(&target, 1, 10), 1);
		assert_int_equal(*word_at(RECEIVED + i), i);
	}
	OK(pthread_join(reader, NULL));
	close_idle_endpoints();
	end();
}

/* Both messages come through shm: the first from an implicit peer, the second from a known one. */
static void an_idle_endpoint_among_many_receives_through_shm(void)
{
	uint8_t name[sizeof(node.name)], other[sizeof(node.name)];
	uint64_t value = 0;

	node.threading = FI_THREAD_DOMAIN;
	node_open(&node);
	memcpy(name, node.name, sizeof(name));
	for (size_t i = 0; rank && i < 8; i++)
		idle_endpoints[i] = open_sibling_endpoint(&node, node.cq, name);
	exchange_with_peer(memcpy(other, name, sizeof(name)), sizeof(name));
	for (uint64_t round = 1; round <= 2; round++) {
		if (round == (uint64_t)rank + 1)
			node.peer = node_insert(&node, other);
		if (rank)
			OK(fi_recv(idle_endpoints[7], &value, 8, NULL, ANY, context_for(0)));
		poll_until_idle(&node);
		barrier();
		if (!rank)
			POST(fi_send(node.ep, &round, 8, NULL, node.peer, context_for(0)));
		await(context_for(0));
		assert_int_equal(value, rank ? round : 0);
	}
	assert_int_equal(efasim_counter("nic.sends"), 0);
	for (size_t i = 0; rank && i < 8; i++)
		OK(fi_close(&idle_endpoints[i]->fid));
	disconnect_nodes();
}

static size_t huge_mappings, huge_bytes;
static bool has_huge_pages;

/* Stands in for a system that has huge pages, or has none. */
__attribute__((no_sanitize("address", "thread"))) void *
mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	__typeof__(mmap) *next = (__typeof__(mmap) *)dlsym(RTLD_NEXT, "mmap");

	if (flags & MAP_HUGETLB) {
		if (!has_huge_pages) {
			errno = ENOMEM;
			return MAP_FAILED;
		}
		huge_mappings++;
		huge_bytes += length;
		flags &= ~MAP_HUGETLB & ((1 << MAP_HUGE_SHIFT) - 1);
	}
	return next(address, length, protection, flags, fd, offset);
}

static void only_large_pools_are_in_huge_pages(void)
{
	const bool expected =
		!has_setting("FI_EFA_USE_HUGE_PAGE=0") && !has_setting("FI_EFA_FORK_SAFE=1");
	struct node idle = { 0 };

	has_huge_pages = true;
	node_open(&idle);
	progress();
	assert_int_equal(huge_mappings, 0);
	assert_in_range(efasim_counter("mr.bytes"), 1, MIB);
	node_close(&idle);
	begin();
	assert_int_equal(huge_mappings, expected ? 2 : 0);
	/* Each endpoint has 8,192 receive buffers, of which what fills whole pages is in those. */
	assert_int_equal(huge_bytes, huge_mappings * 68 * MIB);
	for (size_t i = 0; i < 900; i++)
		send_word(i, i, 0);
	for (size_t i = 0; i < 900; i++) {
		receive_word(i, 0);
		await_word(i, i);
	}
	assert_int_equal(huge_mappings, expected ? 2 : 0);
	end();
}

static size_t spin_locks;

/* Spin locks are the only kind of lock on libefa's data path. */
__attribute__((no_sanitize("address", "thread"))) int pthread_spin_lock(pthread_spinlock_t *lock)
{
	Dl_info caller;

	if (dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "libefa") &&
	    !strstr(caller.dli_fname, "libefasim"))
		spin_locks++;
	return ((__typeof__(pthread_spin_lock) *)dlsym(RTLD_NEXT, "pthread_spin_lock"))(lock);
}

static void the_real_libefa_takes_no_lock_for_a_message(void)
{
	begin();
	assert_true(spin_locks > 0); /* creating a QP took a lock */
	spin_locks = 0;
	for (uint64_t i = 0; i < 10; i++)
		pass_word(i);
	assert_int_equal(spin_locks, 0);
	end();
}

#define ON_BOTH_BACK_ENDS(function, ...)                      \
	ALONE(function, .environment = CHECKED, __VA_ARGS__), \
		ALONE(function, .environment = CHECKED " " VERBS, __VA_ARGS__)
#define EVERYWHERE(function, ...)                 \
	ON_BOTH_BACK_ENDS(function, __VA_ARGS__), \
		ON_BOTH_BACK_ENDS(function, .direct = true, __VA_ARGS__)

static const struct scenario scenarios[] = {
	EVERYWHERE(each_ring_goes_on_past_65536_entries),
	ALONE(each_ring_goes_on_past_65536_entries, .direct = true, .profile = NO_DOORBELL),
	EVERYWHERE(a_batch_keeps_its_order_whatever_its_length),
	ALONE(a_batch_keeps_its_order_whatever_its_length, .profile = "p4d"),
	ALONE(a_batch_keeps_its_order_whatever_its_length, .profile = "p4d", .direct = true),
	ALONE(a_batch_keeps_its_order_whatever_its_length, .profile = "p5en",
	      .environment = CHECKED " FI_EFA_TX_QUEUE_SIZE=64"),
	EVERYWHERE(sends_with_fi_more_wait_for_a_full_batch_or_for_progress),
	ON_BOTH_BACK_ENDS(receives_with_fi_more_wait_for_progress, .direct = true),
	EVERYWHERE(neither_a_wait_nor_a_removal_nor_a_close_forgets_a_batch),
	EVERYWHERE(a_sleeper_is_woken_each_time),
	ALONE(a_sleeper_is_woken_each_time, .profile = NO_DOORBELL),
	EVERYWHERE(an_endpoint_gets_no_completion_of_the_one_before),
	EVERYWHERE(a_sender_that_the_nic_does_not_know_is_found_by_its_gid),
	EVERYWHERE(a_write_that_fails_at_its_target_is_reported_there),
	EVERYWHERE(a_write_gives_its_length_its_data_and_its_source),
	ON_BOTH_BACK_ENDS(an_rdma_fails_alike_with_and_without_a_transfer),
	EVERYWHERE(a_request_that_cannot_be_posted_ends_in_an_error_or_leaves_later),
	EVERYWHERE(narrow_wqes_take_injects_of_each_size, .profile = "p5en"),
	ON_BOTH_BACK_ENDS(wide_wqes_take_longer_injects_and_inline_writes, .direct = true,
			  .profile = "p5en"),
	ALONE(only_hints_that_need_wide_wqes_lose_half_of_the_send_queue, .direct = true),
	ALONE(only_hints_that_need_wide_wqes_lose_half_of_the_send_queue, .direct = true,
	      .profile = "p5en"),
	ALONE(the_efa_fabric_has_wide_wqes_where_half_of_the_queue_is_enough, .profile = "p5en",
	      .environment = CHECKED " FI_LOG_LEVEL=info FI_LOG_PROV=efa",
	      .says = "its rings, with 128-byte WQEs"),
	ALONE(the_efa_fabric_has_wide_wqes_where_half_of_the_queue_is_enough, .profile = "p5en",
	      .environment = CHECKED " FI_LOG_LEVEL=info FI_LOG_PROV=efa " VERBS,
	      .says = "verbs, with 128-byte WQEs"),
	ALONE(a_cq_that_was_overrun_reports_it_and_goes_on, .profile = NO_DOORBELL),
	ALONE(a_cq_that_was_overrun_reports_it_and_goes_on, .profile = NO_DOORBELL, .direct = true),
	EVERYWHERE(a_message_for_one_of_many_idle_endpoints_is_found_within_two_reads),
	ALONE(a_message_for_one_of_many_idle_endpoints_is_found_within_two_reads,
	      .environment = "THREADS=1"),
	EVERYWHERE(an_idle_endpoint_among_many_still_does_its_deferred_work),
	EVERYWHERE(one_thread_rings_the_doorbell_for_anothers_posts_on_idle_endpoints),
	THROUGH_SHM(an_idle_endpoint_among_many_receives_through_shm),
	ON_BOTH_BACK_ENDS(only_large_pools_are_in_huge_pages),
	ALONE(only_large_pools_are_in_huge_pages, .environment = "FI_EFA_USE_HUGE_PAGE=0"),
	ALONE(only_large_pools_are_in_huge_pages, .environment = "FI_EFA_FORK_SAFE=1"),
	ALONE(the_real_libefa_takes_no_lock_for_a_message, .environment = VERBS,
	      .verbs = NEWEST_VERBS),
	ALONE(the_real_libefa_takes_no_lock_for_a_message, .verbs = NEWEST_VERBS),
	ALONE(each_ring_goes_on_past_65536_entries, .verbs = NEWEST_VERBS, .direct = true),
	ALONE(a_batch_keeps_its_order_whatever_its_length, .verbs = SYSTEM_VERBS),
	ALONE(a_sender_that_the_nic_does_not_know_is_found_by_its_gid, .verbs = SYSTEM_VERBS),
};

int main(int count, char **words)
{
	/* Each scenario chooses its own back end, whichever the other tests are being run on. */
	if (count < 2 || strcmp(words[1], "--rank") != 0)
		unsetenv("FI_EFA_USE_DATA_PATH_DIRECT");
	return run_scenarios(count, words, scenarios, COUNT_OF(scenarios));
}
