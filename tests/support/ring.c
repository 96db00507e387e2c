// SPDX-License-Identifier: BSD-2-Clause
#include "ring.h"

#include <dlfcn.h>
#include <sched.h>

#define PUT(entry, offset, type, value) \
	memcpy((entry) + (offset), &(type){ (type)(value) }, sizeof(type))

void ring_query(struct ring_port *port)
{
	int (*query_wqs)(struct ibv_qp *, struct ring *, struct ring *, uint32_t) =
		dlsym(RTLD_DEFAULT, "efadv_query_qp_wqs");
	int (*query_cq)(struct ibv_cq *, struct ring *, uint32_t) =
		dlsym(RTLD_DEFAULT, "efadv_query_cq");
	struct efadv_ah_attr ah_attr;

	assert_int_equal(query_wqs(port->port.qp, &port->sends, &port->receives,
				   offsetof(struct ring, count)),
			 0);
	assert_int_equal(
		query_cq(port->port.cq, &port->completions, offsetof(struct ring, max_batch)), 0);
	assert_int_equal(efadv_query_ah(port->port.ah, &ah_attr, sizeof(ah_attr)), 0);
	port->ah = ah_attr.ahn;
}

static uint8_t *next_entry(struct ring *ring)
{
	uint8_t *entry = ring->entries + (size_t)(ring->count++ % ring->depth) * ring->entry_size;

	return memset(entry, 0, ring->entry_size);
}

static void put_buffer(uint8_t *at, uint32_t length, uint32_t key, uint64_t address)
{
	PUT(at, 0, uint32_t, length);
	PUT(at, 4, uint32_t, key);
	PUT(at, 8, uint64_t, address);
}

uint8_t *ring_write_send(struct ring_port *port, uint16_t id, size_t offset, uint32_t length)
{
	const uint8_t phase = port->sends.count / port->sends.depth % 2;
	uint8_t *entry = next_entry(&port->sends);

	PUT(entry, 0, uint16_t, id);
	entry[CTRL1] = 0x80;
	entry[CTRL2] = 0x1c | phase;
	PUT(entry, 4, uint16_t, port->port.peer.qp);
	PUT(entry, WQE_COUNT, uint16_t, 1);
	PUT(entry, 12, uint16_t, port->ah);
	PUT(entry, 16, uint32_t, port->port.peer.qkey);
	put_buffer(entry + WQE_BODY, length, port->port.mr->lkey,
		   (uintptr_t)port->port.memory + offset);
	return entry;
}

uint8_t *ring_write_rdma(struct ring_port *port, int operation, size_t offset, uint32_t length)
{
	uint8_t *entry = ring_write_send(port, 0, offset, length);

	entry[CTRL1] |= operation;
	memcpy(entry + WQE_BODY + 16, entry + WQE_BODY, 16);
	put_buffer(entry + WQE_BODY, length, port->port.peer.rkey, port->port.peer.memory + offset);
	return entry;
}

uint8_t *ring_write_receive(struct ring_port *port, uint16_t offset, uint16_t length)
{
	uint8_t *entry = next_entry(&port->receives);

	PUT(entry, 0, uint64_t, (uintptr_t)port->port.memory + offset);
	PUT(entry, 8, uint16_t, offset);
	PUT(entry, 10, uint16_t, length);
	PUT(entry, 12, uint32_t, port->port.mr->lkey | 3U << 30);
	return entry;
}

void ring_doorbell(const struct ring *ring)
{
	__atomic_store_n(ring->doorbell, ring->count % 65536, __ATOMIC_RELEASE);
}

bool ring_poll(struct ring_port *port, struct raw_cqe *cqe)
{
	struct ring *ring = &port->completions;
	const uint8_t *entry =
		ring->entries + (size_t)(ring->count % ring->depth) * ring->entry_size;

	if ((__atomic_load_n(entry + 3, __ATOMIC_ACQUIRE) & 1) == ring->count / ring->depth % 2)
		return false;
	memcpy(cqe, entry, sizeof(*cqe));
	ring->count++;
	if (ring->doorbell)
		ring_doorbell(ring);
	return true;
}

struct raw_cqe ring_await(struct ring_port *port)
{
	struct raw_cqe cqe;

	while (!ring_poll(port, &cqe))
		sched_yield();
	return cqe;
}
