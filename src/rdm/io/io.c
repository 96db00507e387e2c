// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/io/io.h"

/* An endpoint needs about this many MTUs of registered memory to start. */
#define STARTING_MTUS 96

void io_init(struct io *io, struct endpoint *endpoint, bool has_gpus)
{
	io->endpoint = endpoint;
	io->mtu = endpoint_nic(endpoint)->mtu;
	packet_pools_init(io->pools, io->mtu, has_gpus);
	arena_init(&io->copies);
	packet_queue_init(&io->txq.waiting);
}

int io_open(struct io *io)
{
	const int last_size = io->endpoint->options.rdma ? PACKET_GUARD : PACKET_MTU;
	struct qp *qp = &io->endpoint->qp;
	int error = txq_open(&io->txq, qp->sends);

	if (error)
		return error;
	/* With one slab of each size any transfer can finish, even if no more can be registered. */
	for (int size = PACKET_SMALL; size <= last_size && !error; size++)
		error = packet_pool_grow(&io->pools[size], (enum packet_size)size, io_pd(io));
	if (!error)
		return rxq_open(&io->rxq, qp, io->mtu);
	registration_explain(io_pd(io), error, STARTING_MTUS * (size_t)io->mtu);
	return error;
}

/* Pools never shrink, so where memory is short a burst may take only a part of what is left. */
COLD void io_deepen(struct io *io)
{
	struct qp *qp = &io->endpoint->qp;
	struct packet_pool *small = &io->pools[PACKET_SMALL], *large = &io->pools[PACKET_MTU];

	rxq_deepen(&io->rxq, qp);
	if (io->rxq.slabs.count == qp->receives)
		return;
	small->max_count = (uint32_t)smaller(small->max_count, 4 * io->rxq.slabs.count);
	large->max_count = (uint32_t)smaller(large->max_count, io->rxq.slabs.count / 2);
}

void io_close(struct io *io)
{
	for (int size = 0; size < PACKET_SIZES; size++)
		slabs_free(&io->pools[size].slabs, io_pd(io));
	rxq_close(&io->rxq, io_pd(io));
	txq_close(&io->txq);
	arena_free(&io->copies);
}
