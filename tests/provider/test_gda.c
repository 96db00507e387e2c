// SPDX-License-Identifier: BSD-2-Clause
/* FI_EFA_GDA_OPS: queues that a GPU drives, and CQs in its memory. */
#include "provider/gda/setup.h"

#define HAS_IMMEDIATE (1 << 4)
#define WQE_IMMEDIATE 8

static size_t place_of_piece[PIECES];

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

#define ROUGH .fault = "reorder:depth=4;rnr:p=0.1"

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
};

RUN_SCENARIOS(scenarios)
