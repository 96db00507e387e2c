// SPDX-License-Identifier: BSD-2-Clause
/* FI_EFA_GDA_OPS: the NIC's completion counters. */
#include "provider/gda/setup.h"

#include <sched.h>

#define BAD_KEY_STATUS 7

static struct fid_cntr *writes, *arrivals;
static const uint64_t *writes_word, *arrivals_word;

static struct fid_cntr *open_counter_in(struct gpu_page page, size_t offset)
{
	struct gda_counter_init_attr memory = {
		.flags = 1 << COUNT_OF_SUCCESSES,
		.words[COUNT_OF_SUCCESSES] = { .offset = offset,
					       .fd = page.dmabuf,
					       .type = GDA_LOCATION_DMABUF },
	};
	struct fid_cntr *counter;

	OK(gda->cntr_open_ext(node.domain, &(struct fi_cntr_attr){ 0 }, &counter, NULL, &memory));
	return counter;
}

static void bind_counters_in_gpu_memory(struct fid_ep *endpoint)
{
	const struct gpu_page page = gpu_page_open();

	open_gda_ops();
	writes = open_counter_in(page, 0);
	arrivals = open_counter_in(page, 64);
	writes_word = (const uint64_t *)page.bytes;
	arrivals_word = (const uint64_t *)(page.bytes + 64);
	OK(fi_ep_bind(endpoint, &writes->fid, FI_WRITE));
	OK(fi_ep_bind(endpoint, &arrivals->fid, FI_REMOTE_WRITE));
}

static void await_word(const uint64_t *word, uint64_t value)
{
	while (__atomic_load_n(word, __ATOMIC_ACQUIRE) < value)
		sched_yield();
}

/* Rank 1 answers each batch with an empty write, which is how GIN signals. No CQE is ever read. */
static void write_and_signal(void)
{
	for (size_t round = 1; round <= PIECES / BATCH; round++) {
		if (rank)
			await_word(arrivals_word, round * BATCH);
		for (size_t i = (round - 1) * BATCH; i < round * BATCH; i += rank ? BATCH : 1)
			ring_write_rdma(&queues.port, OP_WRITE, i * PIECE, rank ? 0 : PIECE);
		ring_doorbell(&queues.port.sends);
		await_word(writes_word, rank ? round : round * BATCH);
		if (!rank)
			await_word(arrivals_word, round);
	}
}

static void close_counters_and_all(void)
{
	barrier();
	buffer_close(&buffer);
	/* The stock provider frees a counter that is still bound, and then fails. */
	assert_true(scenario->stock[rank] || fi_close(&writes->fid) == -FI_EBUSY);
	OK(fi_close(&node.ep->fid) || fi_close(&writes->fid) || fi_close(&arrivals->fid));
	OK(fi_close(&node.cq->fid) || fi_close(&node.av->fid) || fi_close(&node.domain->fid) ||
	   fi_close(&node.fabric->fid));
	fi_freeinfo(node.info);
}

static void a_kernel_waits_on_counters_in_gpu_memory(void)
{
	connect_for_gda(bind_counters_in_gpu_memory);
	queues_open(&queues, node.ep, node.peer, &buffer, remote);
	ring_of_cq(node.cq);
	run_kernel(write_and_signal);
	buffer_check(&buffer, 0, SIZE, 0);
	barrier();
	assert_int_equal(*writes_word, rank ? PIECES / BATCH : PIECES);
	assert_int_equal(*arrivals_word, rank ? PIECES : PIECES / BATCH);
	assert_int_equal(fi_cntr_read(writes), 0);
	assert_int_equal(fi_cntr_readerr(writes), 0);
	assert_int_equal(fi_cntr_wait(writes, 1, 0), -FI_EOPNOTSUPP);
	OK(fi_cntr_set(writes, 7) || fi_cntr_add(writes, 2));
	assert_int_equal(*writes_word, 9);
	queues_close(&queues);
	close_counters_and_all();
}

static void bind_ordinary_counters(struct fid_ep *endpoint)
{
	struct fi_cntr_attr attr = { .wait_obj = FI_WAIT_UNSPEC };

	OK(fi_cntr_open(node.domain, &attr, &writes, NULL));
	OK(fi_cntr_open(node.domain, &attr, &arrivals, NULL));
	OK(fi_ep_bind(endpoint, &writes->fid, FI_SEND | FI_READ | FI_WRITE));
	OK(fi_ep_bind(endpoint, &arrivals->fid, FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE));
}

/* Only the NIC can count the read and the plain write at their target, which has no completion. */
static void an_ordinary_counter_is_the_nics_if_it_has_them(void)
{
	connect_for_gda(bind_ordinary_counters);
	if (rank) {
		OK(fi_recv(node.ep, buffer.bytes, PIECE, buffer.desc, FI_ADDR_UNSPEC,
			   context_for(0)));
	} else {
		usleep(20000);
		OK(fi_send(node.ep, buffer.bytes, PIECE, buffer.desc, node.peer, context_for(0)));
		OK(fi_writedata(node.ep, buffer.bytes, PIECE, buffer.desc, 1, node.peer,
				remote.address, remote.key, context_for(1)));
		usleep(20000);
		OK(fi_write(node.ep, buffer.bytes, PIECE, buffer.desc, node.peer, remote.address,
			    remote.key, context_for(2)));
		OK(fi_read(node.ep, buffer.bytes + PIECE, PIECE, buffer.desc, node.peer,
			   remote.address + PIECE, remote.key, context_for(3)));
	}
	OK(fi_cntr_wait(rank ? arrivals : writes, 4, -1));
	buffer_check(&buffer, 0, PIECE, 0);
	if (!rank) {
		OK(fi_write(node.ep, buffer.bytes, PIECE, buffer.desc, node.peer,
			    remote.address + SIZE, remote.key, context_for(4)));
		assert_int_equal(await_completion(context_for(4)).entry.prov_errno, BAD_KEY_STATUS);
	}
	barrier();
	progress();
	assert_int_equal(fi_cntr_read(writes), rank ? 0 : 4);
	assert_int_equal(fi_cntr_read(arrivals), rank ? 4 : 0);
	assert_int_equal(fi_cntr_readerr(writes), !rank);
	assert_int_equal(fi_cntr_wait(writes, 5, 3), -FI_ETIMEDOUT);
	OK(fi_cntr_seterr(writes, 10) || fi_cntr_adderr(writes, 1));
	assert_int_equal(fi_cntr_readerr(writes), 11);
	close_counters_and_all();
}

static const struct scenario scenarios[] = {
	ON_OURS(a_kernel_waits_on_counters_in_gpu_memory, COUNTING, BOTH(LIBFABRIC_2_6)),
	SCENARIO(a_kernel_waits_on_counters_in_gpu_memory, COUNTING, BOTH(LIBFABRIC_2_6),
		 .fault = "reorder:depth=4"),
	WITH_STOCK(a_kernel_waits_on_counters_in_gpu_memory, LIBFABRIC_MAIN, COUNTING),
	ON_OURS(an_ordinary_counter_is_the_nics_if_it_has_them, COUNTING, BOTH(LIBFABRIC_2_6)),
	WITH_STOCK(an_ordinary_counter_is_the_nics_if_it_has_them, LIBFABRIC_MAIN, COUNTING),
};

RUN_SCENARIOS(scenarios)
