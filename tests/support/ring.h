/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A port that is driven through its rings, without verbs calls. It goes by the byte offsets of
 * rdma-core's efa_io_defs.h, and shares no declaration with the simulator or the provider.
 */
#ifndef TESTS_RING_H
#define TESTS_RING_H

#include "nic.h"

/* efadv_query_qp_wqs() and efadv_query_cq() fill in this struct. */
struct ring {
	uint64_t comp_mask;
	uint8_t *entries;
	uint32_t entry_size, depth;
	uint32_t *doorbell;
	uint32_t max_batch, count; /* count is the test's: the entries used so far */
};

struct ring_port {
	struct port port;
	struct ring sends, receives, completions;
	uint16_t ah;
};

struct raw_cqe {
	uint16_t id;
	uint8_t status, flags;
	uint16_t qp, length, ah, source_qp;
	uint32_t immediate;
	uint8_t rest[16];
};

enum {
	CTRL1 = 2,
	CTRL2 = 3,
	WQE_COUNT = 6,
	WQE_BODY = 32,
	OP_READ = 1,
	OP_WRITE = 2,
	IS_INLINE = 1 << 5,
};

/* Finds the rings of a port that is open and connected. */
void ring_query(struct ring_port *port);

/* Writes and returns the next send WQE, for @length bytes of the port's memory at @offset. */
uint8_t *ring_write_send(struct ring_port *port, uint16_t id, size_t offset, uint32_t length);

/* Writes and returns a read or write WQE, aimed at the same offset of the peer's memory. */
uint8_t *ring_write_rdma(struct ring_port *port, int operation, size_t offset, uint32_t length);

/* Writes the next receive descriptor, whose id is its offset. */
uint8_t *ring_write_receive(struct ring_port *port, uint16_t offset, uint16_t length);

void ring_doorbell(const struct ring *ring);

/* Takes the next CQE if there is one, and rings the CQ's doorbell. */
bool ring_poll(struct ring_port *port, struct raw_cqe *cqe);
struct raw_cqe ring_await(struct ring_port *port);

#endif
