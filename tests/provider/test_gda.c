// SPDX-License-Identifier: BSD-2-Clause
/* FI_EFA_GDA_OPS: queues that a GPU drives, CQs in its memory, and hardware counters. */
#include "provider/gda/kernel.h"

#include <dlfcn.h>
#include <sched.h>

#define DEPTH 32
#define BATCH 8
#define PIECE ((size_t)256)
#define PIECES 200 /* several laps of each ring */
#define SIZE (PIECES * PIECE)
#define SMALL_CQ 128
#define BAD_KEY_STATUS 7
#define HAS_IMMEDIATE (1 << 4)
#define WQE_IMMEDIATE 8

static struct buffer buffer;
static struct remote remote;
static struct queues queues;
static size_t place_of_piece[PIECES];
static struct fid_cntr *writes, *arrivals;
static const uint64_t *writes_word, *arrivals_word;

static void ask_for_short_queues(struct fi_info *hints)
{
	hints->tx_attr->size = hints->rx_attr->size = DEPTH;
}

/* The packaged stock provider has no CUDA, so its buffer is in host memory. */
static void connect_for_gda(void (*before_enabling)(struct fid_ep *endpoint))
{
	const bool has_gpu = !scenario->stock[rank] || scenario->library[rank] > LIBFABRIC_2_6;

	use_gpu(0);
	node = (struct node){ .fabric_name = "efa-direct",
			      .caps = FI_MSG | FI_RMA | (has_gpu ? FI_HMEM : 0),
			      .threading = scenario->direct ? FI_THREAD_DOMAIN : FI_THREAD_SAFE,
			      .cq_size = SMALL_CQ,
			      .wait = node.wait,
			      .change_hints = ask_for_short_queues,
			      .before_enabling = before_enabling };
	connect_nodes();
	while_waiting = NULL;
	open_gda_ops();
	buffer = buffer_open(has_gpu ? GPU_MAPPED : HOST, SIZE);
	buffer_fill(&buffer, 0, SIZE, (uint64_t)rank);
	remote = buffer_share(&buffer);
}

static void close_all(void)
{
	barrier();
	buffer_close(&buffer);
	node_close(&node);
}

static struct fid_cq *open_cq(void)
{
	struct fid_cq *cq;

	OK(fi_cq_open(node.domain,
		      &(struct fi_cq_attr){ .size = SMALL_CQ, .format = FI_CQ_FORMAT_DATA }, &cq,
		      NULL));
	return cq;
}

static struct fid_cq *open_cq_in(struct gpu_page page, size_t offset, bool is_mapped)
{
	struct gda_cq_init_attr memory = { .flags = GDA_CQ_IN_DMABUF,
					   .buffer = is_mapped ? page.bytes + offset : NULL,
					   .length = MIB,
					   .offset = offset,
					   .fd = (uint32_t)page.dmabuf };
	struct fid_cq *cq;

	OK(gda->cq_open_ext(node.domain,
			    &(struct fi_cq_attr){ .size = SMALL_CQ, .format = FI_CQ_FORMAT_DATA },
			    &memory, &cq, NULL));
	return cq;
}

/* Opens another endpoint at each rank, and sets *@peer to the other rank's. */
static struct fid_ep *connect_endpoint(struct fid_cq *sends, struct fid_cq *receives,
				       fi_addr_t *peer)
{
	uint8_t name[sizeof(node.name)];
	struct fid_ep *ep;

	OK(fi_endpoint(node.domain, node.info, &ep, NULL));
	OK(fi_ep_bind(ep, &node.av->fid, 0));
	OK(fi_ep_bind(ep, &sends->fid, FI_TRANSMIT));
	OK(fi_ep_bind(ep, &receives->fid, FI_RECV));
	OK(fi_enable(ep));
	OK(fi_getname(&ep->fid, name, &(size_t){ sizeof(name) }));
	exchange_with_peer(name, sizeof(name));
	*peer = node_insert(&node, name);
	barrier();
	return ep;
}

/* The network may reorder sends, so each carries the number of its piece as its immediate. */
static void send_pieces(void)
{
	struct ring_port *port = &queues.port;

	for (uint32_t first = 0; first < PIECES; first += BATCH) {
		for (uint32_t i = first; rank && i < first + BATCH; i++)
			ring_write_receive(port, (uint16_t)(i * PIECE), PIECE);
		for (uint32_t i = first; !rank && i < first + BATCH; i++) {
			uint8_t *wqe =
				ring_write_send(port, (uint16_t)(i * PIECE), i * PIECE, PIECE);

			wqe[CTRL1] |= HAS_IMMEDIATE;
			memcpy(wqe + WQE_IMMEDIATE, &i, sizeof(i));
		}
		ring_doorbell(rank ? &port->receives : &port->sends);
		for (size_t i = 0; i < BATCH; i++) {
			const struct raw_cqe cqe = ring_await(port);

			assert_int_equal(cqe.status, 0);
			assert_in_range(cqe.id, first * PIECE, (first + BATCH - 1) * PIECE);
			assert_true(!rank || (cqe.length == PIECE && cqe.immediate < PIECES));
			if (rank)
				place_of_piece[cqe.immediate] = cqe.id;
		}
	}
}

static void check_sent_pieces(uint64_t seed)
{
	static uint8_t landed[SIZE], sorted[SIZE];

	copy_bytes(landed, buffer.bytes, SIZE);
	for (size_t i = 0; i < PIECES; i++)
		memcpy(sorted + i * PIECE, landed + (rank ? place_of_piece[i] : i * PIECE), PIECE);
	assert_pattern(sorted, SIZE, seed);
}

static void write_pieces(void)
{
	for (size_t first = 0; first < PIECES; first += BATCH) {
		for (size_t i = first; i < first + BATCH; i++)
			ring_write_rdma(&queues.port, OP_WRITE, i * PIECE, PIECE);
		ring_doorbell(&queues.port.sends);
		for (size_t i = 0; i < BATCH; i++)
			assert_int_equal(ring_await(&queues.port).status, 0);
	}
}

/* This is aws-ofi-nccl's order: an ordinary CQ, whose ring is asked for after fi_enable(). */
static void a_kernel_drives_an_ordinary_endpoint(void)
{
	struct queues second;
	struct fid_cq *cq;
	struct fid_ep *ep;
	fi_addr_t peer;

	connect_for_gda(NULL);
	cq = open_cq();
	ep = connect_endpoint(cq, cq, &peer);
	queues_open(&queues, node.ep, node.peer, &buffer, remote);
	queues.port.completions = ring_of_cq(node.cq);
	queues_open(&second, ep, peer, &buffer, remote);
	second.port.completions = ring_of_cq(cq);
	if (!rank)
		run_kernel(write_pieces);
	barrier();
	buffer_check(&buffer, 0, SIZE, 0);
	buffer_fill(&buffer, 0, SIZE, 2 + (uint64_t)rank);
	queues_close(&queues);
	queues.port = second.port;
	barrier();
	run_kernel(send_pieces);
	check_sent_pieces(2);
	queues_close(&second);
	barrier();
	OK(fi_close(&ep->fid));
	/* A ring lasts as long as its CQ. */
	assert_ptr_equal(ring_of_cq(cq).entries, second.port.completions.entries);
	OK(fi_close(&cq->fid));
	close_all();
}

/* This is the order of fabtests' efa_gda: a CQ for each direction, before there is an endpoint. */
static void a_kernel_polls_cqs_in_gpu_memory(void)
{
	struct fid_cq *sends, *receives;
	struct gpu_page page;
	struct ring ring;
	struct fid_ep *ep;
	fi_addr_t peer;

	connect_for_gda(NULL);
	page = gpu_page_open();
	sends = open_cq_in(page, 0, false);
	receives = open_cq_in(page, MIB, false);
	ring = ring_of_cq(rank ? receives : sends);
	assert_true(!ring.entries && ring.depth == SMALL_CQ);
	ring.entries = page.bytes + (rank ? MIB : 0);
	ep = connect_endpoint(sends, receives, &peer);
	queues_open(&queues, ep, peer, &buffer, remote);
	queues.port.completions = ring;
	run_kernel(send_pieces);
	check_sent_pieces(0);
	assert_int_equal(page.bytes[(rank ? 0 : MIB) + offsetof(struct raw_cqe, flags)], 0);
	assert_int_equal(fi_cq_read(sends, &(struct fi_cq_data_entry){ 0 }, 1), -FI_ENOSYS);
	assert_int_equal(fi_close(&sends->fid), -FI_EBUSY);
	queues_close(&queues);
	barrier();
	OK(fi_close(&ep->fid) || fi_close(&sends->fid) || fi_close(&receives->fid));
	close_all();
}

static void *await_on(struct fid_cq *cq)
{
	struct fi_cq_data_entry entry;
	ssize_t count;

	while ((count = fi_cq_read(cq, &entry, 1)) == -FI_EAGAIN)
		;
	assert_int_equal(count, 1);
	return entry.op_context;
}

/* Passes each piece through libfabric's calls, on the endpoints in turn. */
static void pass_pieces(struct fid_ep *const eps[2], const fi_addr_t peers[2], struct fid_cq *cq)
{
	buffer_fill(&buffer, 0, SIZE, (uint64_t)rank);
	for (size_t i = 0; i < PIECES; i += 2) {
		const void *first;

		for (size_t j = 0; j < 2; j++) {
			uint8_t *piece = buffer.bytes + (i + j) * PIECE;

			OK(rank ? fi_recv(eps[j], piece, PIECE, buffer.desc, FI_ADDR_UNSPEC,
					  context_for(i + j)) :
				  fi_send(eps[j], piece, PIECE, buffer.desc, peers[j],
					  context_for(i + j)));
		}
		first = await_on(cq);
		assert_true(first == context_for(i) || first == context_for(i + 1));
		assert_ptr_equal(await_on(cq), context_for(first == context_for(i) ? i + 1 : i));
	}
	buffer_check(&buffer, 0, SIZE, 0);
	barrier();
}

static void the_cpu_can_still_use_cqs_that_have_rings(void)
{
	struct fid_cq *cqs[3];
	struct fid_ep *eps[2];
	fi_addr_t peers[2];

	connect_for_gda(NULL);
	cqs[0] = open_cq_in(gpu_page_open(), 0, true);
	cqs[1] = open_cq();
	cqs[2] = open_cq();
	/* First the two endpoints share two CQs, and then one CQ for both directions. */
	for (int round = 0; round < 2; round++) {
		struct fid_cq *sends = cqs[round ? 2 : 0], *receives = cqs[round ? 2 : 1];
		const struct raw_cqe *ring;

		for (int i = 0; i < 2; i++)
			eps[i] = connect_endpoint(sends, receives, &peers[i]);
		ring = (const struct raw_cqe *)ring_of_cq(rank ? receives : sends).entries;
		pass_pieces(eps, peers, rank ? receives : sends);
		/* The one ring has had the CQEs of both endpoints. */
		assert_true(ring[0].flags && ring[1].flags && ring[0].qp != ring[1].qp);
		OK(fi_close(&eps[0]->fid) || fi_close(&eps[1]->fid));
	}
	OK(fi_close(&cqs[0]->fid) || fi_close(&cqs[1]->fid) || fi_close(&cqs[2]->fid));
	close_all();
}

/* The kernel's request ids name no operation, or one that is free, or one of the other queue. */
static void send_with_any_ids(void)
{
	static const uint16_t ids[] = { 0, 1, DEPTH, 2 * DEPTH, UINT16_MAX };

	for (size_t i = 0; i < COUNT_OF(ids); i++) {
		ring_write_send(&queues.port, ids[i], 0, PIECE);
		ring_doorbell(&queues.port.sends);
		assert_int_equal(ring_await(&queues.port).id, ids[i]);
	}
}

static void a_read_of_the_cq_passes_over_the_kernels_entries(void)
{
	struct fi_cq_data_entry entry;

	node.wait = FI_WAIT_UNSPEC;
	connect_for_gda(NULL);
	OK(fi_recv(node.ep, buffer.bytes, PIECE, buffer.desc, FI_ADDR_UNSPEC, context_for(0)));
	queues_open(&queues, node.ep, node.peer, &buffer, remote);
	queues.port.completions = ring_of_cq(node.cq);
	for (size_t i = 1; rank && i < 5; i++)
		OK(fi_recv(node.ep, buffer.bytes, PIECE, buffer.desc, FI_ADDR_UNSPEC,
			   context_for(i)));
	barrier();
	if (!rank)
		run_kernel(send_with_any_ids);
	for (size_t i = 0; rank && i < 5; i++) {
		assert_int_equal(fi_cq_sread(node.cq, &entry, 1, NULL, -1), 1);
		assert_ptr_equal(entry.op_context, context_for(i));
	}
	assert_int_equal(fi_cq_sread(node.cq, &entry, 1, NULL, 5), -FI_EAGAIN);
	queues_close(&queues);
	close_all();
}

/* Nothing limits the writes with CQ data that a peer sends, and this CQ overwrites its oldest. */
static void an_overrun_of_a_shared_cq_is_reported(void)
{
	struct {
		struct fi_cq_err_entry entry;
		uint64_t newer[2];
	} error = { 0 };
	struct fi_cq_data_entry entry;
	struct fid_cq *cq;
	struct fid_ep *ep;
	fi_addr_t peer;
	ssize_t count;

	connect_for_gda(NULL);
	cq = open_cq_in(gpu_page_open(), 0, true);
	ep = connect_endpoint(cq, cq, &peer);
	for (int i = 0; !rank && i < SMALL_CQ + SMALL_CQ / 2; i++) {
		OK(fi_writedata(ep, buffer.bytes, PIECE, buffer.desc, 1, peer, remote.address,
				remote.key, context_for(0)));
		await_on(cq);
	}
	barrier();
	if (rank) {
		while ((count = fi_cq_read(cq, &entry, 1)) == 1)
			;
		assert_int_equal(count, -FI_EAVAIL);
		assert_int_equal(fi_cq_readerr(cq, &error.entry, 0), 1);
		assert_int_equal(error.entry.err, FI_EOVERRUN);
	}
	OK(fi_close(&ep->fid) || fi_close(&cq->fid));
	close_all();
}

/* The second endpoint gets the QP number of the first, and its receive the same request id. */
static void a_closed_endpoints_cqe_does_not_reach_the_next(void)
{
	struct fi_cq_data_entry entry;
	struct fid_cq *cq;
	struct fid_ep *ep;
	fi_addr_t peer;

	connect_for_gda(NULL);
	cq = open_cq_in(gpu_page_open(), 0, true);
	for (int round = 0; round < 2; round++) {
		ep = connect_endpoint(cq, cq, &peer);
		if (rank)
			OK(fi_recv(ep, buffer.bytes, PIECE, buffer.desc, FI_ADDR_UNSPEC,
				   context_for(0)));
		if (!rank && !round) {
			OK(fi_send(ep, buffer.bytes, PIECE, buffer.desc, peer, context_for(0)));
			await_on(cq);
		}
		barrier();
		if (round)
			assert_int_equal(fi_cq_read(cq, &entry, 1), -FI_EAGAIN);
		OK(fi_close(&ep->fid));
	}
	OK(fi_close(&cq->fid));
	close_all();
}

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

static void open_direct(void)
{
	node = (struct node){ .fabric_name = "efa-direct", .caps = FI_MSG };
	node_open(&node);
	open_gda_ops();
}

/*
 * Opens only a domain, and returns its max_cntr_value. The entry points of the headers that the
 * tests are built with may drop that field, so the library's newest are looked up.
 */
static uint64_t open_domain_for_count(uint32_t api, uint64_t largest)
{
	__typeof__(fi_getinfo) *get_info = dlsym(RTLD_DEFAULT, "fi_getinfo");
	__typeof__(fi_dupinfo) *duplicate = dlsym(RTLD_DEFAULT, "fi_dupinfo");
	struct fi_info *older =
		node_hints(&(struct node){ .fabric_name = "efa-direct", .caps = FI_MSG });
	struct fi_info *hints = duplicate(older);

	/* This call, which finds nothing, starts libfabric in the way that the leak checker
	 * expects. */
	fi_getinfo(api, "no address", NULL, 0, older, &node.info);
	domain_attr_tail(hints->domain_attr)->max_cntr_value = largest;
	OK(get_info(api, NULL, NULL, 0, hints, &node.info));
	fi_freeinfo(hints);
	fi_freeinfo(older);
	OK(fi_fabric(node.info->fabric_attr, &node.fabric, NULL));
	OK(fi_domain(node.fabric, node.info, &node.domain, NULL));
	open_gda_ops();
	return domain_attr_tail(node.info->domain_attr)->max_cntr_value;
}

static void close_domain(void)
{
	OK(fi_close(&node.domain->fid) || fi_close(&node.fabric->fid));
	fi_freeinfo(node.info);
}

static int try_counter(struct fi_cntr_attr attr, struct gda_counter_init_attr memory)
{
	struct fid_cntr *counter;
	const int status = gda->cntr_open_ext(node.domain, &attr, &counter, NULL, &memory);

	return status ? status : fi_close(&counter->fid);
}

#define TRY_COUNTER(...) \
	try_counter((struct fi_cntr_attr){ 0 }, (struct gda_counter_init_attr){ __VA_ARGS__ })

static void a_hardware_counter_is_refused_as_stock_refuses_it(void)
{
	assert_int_equal(open_domain_for_count(fi_version(), 1000), INT32_MAX);
	assert_int_equal(node.info->domain_attr->cntr_cnt, 512);
	OK(TRY_COUNTER(0));
	assert_int_equal(TRY_COUNTER(.comp_mask = 1), -FI_EINVAL);
	assert_int_equal(TRY_COUNTER(.flags = 1), -FI_EINVAL);
	assert_int_equal(TRY_COUNTER(.flags = 2, .words[1].type = 9), -FI_EINVAL);
	assert_int_equal(
		TRY_COUNTER(.flags = 1, .words[0] = { .fd = -1, .type = GDA_LOCATION_DMABUF }),
		-FI_EBADF);
	assert_int_equal(try_counter((struct fi_cntr_attr){ .wait_obj = FI_WAIT_FD },
				     (struct gda_counter_init_attr){ 0 }),
			 -FI_EOPNOTSUPP);
	OK(efasim_fault("exhaust:resource=counter"));
	assert_int_equal(TRY_COUNTER(0), -FI_ENOMEM);
	OK(fi_cntr_open(node.domain, &(struct fi_cntr_attr){ 0 }, &writes, NULL) ||
	   fi_close(&writes->fid));
	efasim_fault_clear();
	close_domain();
	open_domain_for_count(FI_VERSION(1, 18), 0);
	assert_int_equal(TRY_COUNTER(0), -FI_EOPNOTSUPP);
	close_domain();
	assert_true(open_domain_for_count(fi_version(), 1ULL << 40) == UINT64_MAX);
	assert_int_equal(TRY_COUNTER(0), -FI_EOPNOTSUPP);
	close_domain();
}

static void there_are_no_hardware_counters(void)
{
	assert_true(open_domain_for_count(fi_version(), 0) == UINT64_MAX);
	assert_int_equal(node.info->domain_attr->cntr_cnt, scenario->environment ? 512 : 0);
	assert_int_equal(TRY_COUNTER(0), -FI_EOPNOTSUPP);
	close_domain();
}

static void a_counter_that_cannot_be_attached_fails_the_endpoint(void)
{
	node = (struct node){ .fabric_name = "efa-direct",
			      .caps = FI_MSG | FI_RMA,
			      .with_counter = true };
	OK(efasim_fault("fail:call=ibv_qp_attach_comp_cntr,errno=EIO,after=1"));
	assert_int_equal(node_try_open(&node), -FI_EIO);
	node_close(&node);
}

static int try_cq(enum fi_wait_obj wait, struct gda_cq_init_attr memory)
{
	struct fi_cq_attr attr = { .size = 4 * KIB, .format = FI_CQ_FORMAT_DATA, .wait_obj = wait };
	struct fid_cq *cq;
	const int status = gda->cq_open_ext(node.domain, &attr, &memory, &cq, NULL);

	return status ? status : fi_close(&cq->fid);
}

#define TRY_CQ(wait, ...) \
	try_cq(wait, (struct gda_cq_init_attr){ .fd = (uint32_t)page.dmabuf, __VA_ARGS__ })

static void a_cq_or_an_address_is_refused_as_stock_refuses_it(void)
{
	const struct gpu_page page = gpu_page_open();

	open_direct();
	OK(TRY_CQ(FI_WAIT_NONE, .flags = GDA_CQ_IN_DMABUF, .length = MIB));
	assert_int_equal(TRY_CQ(FI_WAIT_UNSPEC, .flags = GDA_CQ_IN_DMABUF, .length = MIB),
			 -FI_ENOSYS);
	assert_int_equal(TRY_CQ(FI_WAIT_NONE, .length = MIB), -FI_EINVAL);
	assert_int_equal(TRY_CQ(FI_WAIT_NONE, .flags = GDA_CQ_IN_DMABUF), -FI_EINVAL);
	assert_int_equal(TRY_CQ(FI_WAIT_NONE, .flags = GDA_CQ_IN_DMABUF, .length = 64 * KIB),
			 -FI_EINVAL);
	OK(efasim_fault("no-p2p"));
	assert_int_equal(TRY_CQ(FI_WAIT_NONE, .flags = GDA_CQ_IN_DMABUF, .length = MIB),
			 -FI_EINVAL);
	assert_int_equal(gda->query_addr(node.ep, FI_ADDR_NOTAVAIL, &(uint16_t){ 0 },
					 &(uint16_t){ 0 }, &(uint32_t){ 0 }),
			 -FI_EINVAL);
	node_close(&node);
}

/* Debian 12's rdma-core has no rings, and the first generation of NICs none that can be given out.
 */
static void rings_are_refused_where_there_are_none(void)
{
	const bool is_old = !dlsym(RTLD_DEFAULT, "efadv_query_cq");
	const int error = is_old ? -FI_ENOSYS : -FI_EOPNOTSUPP;
	struct gda_wq_attr sq, rq;

	open_direct();
	assert_int_equal(gda->query_qp_wqs(node.ep, &sq, &rq), error);
	assert_int_equal(gda->query_cq(node.cq, &(struct gda_cq_attr){ 0 }), error);
	assert_int_equal(try_cq(FI_WAIT_NONE, (struct gda_cq_init_attr){ .flags = GDA_CQ_IN_DMABUF,
									 .length = MIB }),
			 error);
	assert_int_equal(TRY_COUNTER(0), dlsym(RTLD_DEFAULT, "efadv_create_comp_cntr") ?
						 -FI_EOPNOTSUPP :
						 -FI_ENOSYS);
	node_close(&node);
}

static void rings_that_cannot_be_given_out_any_more_are_refused(void)
{
	struct gda_wq_attr sq, rq;
	struct fid_ep *sibling;

	node = (struct node){ .fabric_name = "efa-direct", .caps = FI_MSG };
	node_open(&node);
	sibling = open_sibling_endpoint(&node, node.cq, (uint8_t[sizeof(node.name)]){ 0 });
	open_gda_ops();
	assert_int_equal(gda->query_cq(node.cq, &(struct gda_cq_attr){ 0 }), -FI_EBUSY);
	OK(fi_recv(sibling, NULL, 0, NULL, FI_ADDR_UNSPEC, context_for(0)));
	assert_int_equal(gda->query_qp_wqs(sibling, &sq, &rq), -FI_EBUSY);
	OK(fi_close(&sibling->fid));
	OK(fi_endpoint(node.domain, node.info, &sibling, NULL));
	assert_int_equal(gda->query_qp_wqs(sibling, &sq, &rq), -FI_EOPBADSTATE);
	OK(fi_close(&sibling->fid));
	node_close(&node);
}

#define ON_VERBS .environment = "FI_EFA_USE_DATA_PATH_DIRECT=0"
#define ROUGH .fault = "reorder:depth=4;rnr:p=0.1"
#define WITH_STOCK(function, release, ...)                                                         \
	SCENARIO(function, .stock = { true, false }, BOTH(release), __VA_ARGS__),                  \
		SCENARIO(function, .stock = { false, true }, BOTH(release), .verbs = NEWEST_VERBS, \
			 __VA_ARGS__)
#define ON_OURS(function, ...)           \
	SCENARIO(function, __VA_ARGS__), \
		SCENARIO(function, .direct = true, .verbs = NEWEST_VERBS, __VA_ARGS__)
#define COUNTING .profile = "p5en"

static const struct scenario scenarios[] = {
	ON_OURS(a_kernel_drives_an_ordinary_endpoint),
	ON_OURS(a_kernel_drives_an_ordinary_endpoint, ON_VERBS, ROUGH),
	WITH_STOCK(a_kernel_drives_an_ordinary_endpoint, LIBFABRIC_2_6),
	ON_OURS(a_kernel_polls_cqs_in_gpu_memory),
	WITH_STOCK(a_kernel_polls_cqs_in_gpu_memory, LIBFABRIC_2_6),
	ON_OURS(the_cpu_can_still_use_cqs_that_have_rings),
	SCENARIO(the_cpu_can_still_use_cqs_that_have_rings, ON_VERBS),
	ON_OURS(a_read_of_the_cq_passes_over_the_kernels_entries,
		.environment = "FI_EFA_USE_DATA_PATH_DIRECT=1"),
	SCENARIO(an_overrun_of_a_shared_cq_is_reported),
	SCENARIO(a_closed_endpoints_cqe_does_not_reach_the_next),
	ON_OURS(a_kernel_waits_on_counters_in_gpu_memory, COUNTING, BOTH(LIBFABRIC_2_6)),
	SCENARIO(a_kernel_waits_on_counters_in_gpu_memory, COUNTING, BOTH(LIBFABRIC_2_6),
		 .fault = "reorder:depth=4"),
	WITH_STOCK(a_kernel_waits_on_counters_in_gpu_memory, LIBFABRIC_MAIN, COUNTING),
	ON_OURS(an_ordinary_counter_is_the_nics_if_it_has_them, COUNTING, BOTH(LIBFABRIC_2_6)),
	WITH_STOCK(an_ordinary_counter_is_the_nics_if_it_has_them, LIBFABRIC_MAIN, COUNTING),
	ALONE(a_hardware_counter_is_refused_as_stock_refuses_it, COUNTING, BOTH(LIBFABRIC_2_6)),
	ALONE(a_hardware_counter_is_refused_as_stock_refuses_it, COUNTING, BOTH(LIBFABRIC_MAIN),
	      .stock[0] = true),
	ALONE(there_are_no_hardware_counters, .profile = "p5", BOTH(LIBFABRIC_2_6)),
	ALONE(there_are_no_hardware_counters, .profile = "p5", BOTH(LIBFABRIC_MAIN),
	      .stock[0] = true),
	ALONE(there_are_no_hardware_counters, COUNTING, BOTH(LIBFABRIC_2_6),
	      .environment = "FI_EFA_USE_HW_CNTR=0"),
	ALONE(a_counter_that_cannot_be_attached_fails_the_endpoint, COUNTING, BOTH(LIBFABRIC_2_6)),
	ALONE(a_cq_or_an_address_is_refused_as_stock_refuses_it),
	ALONE(a_cq_or_an_address_is_refused_as_stock_refuses_it, BOTH(LIBFABRIC_2_6),
	      .stock[0] = true),
	ALONE(rings_are_refused_where_there_are_none, .profile = "p4d"),
	ALONE(rings_are_refused_where_there_are_none, .profile = "p4d", .verbs = SYSTEM_VERBS),
	ALONE(rings_that_cannot_be_given_out_any_more_are_refused, ON_VERBS),
};

RUN_SCENARIOS(scenarios)
