// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/io/packet.h"

#include "base/params.h"

/*
 * On AMD's Zen 3, glibc's memcpy() of 4 KiB or more is 30 times slower if its target lies 1 to 31
 * bytes further into a page than its source. This margin keeps the payload of a packet, which
 * follows a header of that size, clear of a user's buffer at or near the start of a page.
 */
#define MTU_MARGIN 128

void packet_pools_init(struct packet_pool pools[PACKET_SIZES], uint32_t mtu, bool readable)
{
	const size_t sizes[PACKET_SIZES] = { SMALL_SIZE, mtu, sizeof(uint64_t), BULK_SIZE };

	pools[PACKET_SMALL] = (struct packet_pool){ .reserve = UNLESS_SHRUNK(48, 8),
						    .per_slab = UNLESS_SHRUNK(192, 12),
						    .max_count = UNLESS_SHRUNK(UINT32_MAX, 48) };
	pools[PACKET_MTU] = (struct packet_pool){ .reserve = 4,
						  .per_slab = 16,
						  .max_count = UNLESS_SHRUNK(UINT32_MAX, 16) };
	pools[PACKET_BULK] =
		(struct packet_pool){ .per_slab = 1, .max_count = UNLESS_SHRUNK(16, 2) };
	pools[PACKET_GUARD] = (struct packet_pool){ .per_slab = UNLESS_SHRUNK(64, 4),
						    .max_count = UNLESS_SHRUNK(UINT32_MAX, 4) };
	for (int size = 0; size < PACKET_SIZES; size++)
		pools[size].slabs = (struct slabs){
			.buffer_size = sizes[size],
			.descriptor_size = sizeof(struct packet),
			.margin = size == PACKET_MTU ? MTU_MARGIN : 0,
			.access = ACCESS_LOCAL_WRITE |
				  (readable || size == PACKET_GUARD ? ACCESS_REMOTE_READ : 0)
		};
}

int packet_pool_grow(struct packet_pool *pool, enum packet_size size, struct pd *pd)
{
	struct slabs *slabs = &pool->slabs;
	/* A registration is slow, so a pool that keeps growing takes larger steps. */
	const uint32_t count =
		(uint32_t)larger(pool->per_slab, slabs->retry_at ? 0 : slabs->count / 4);
	const uint32_t before = slabs->count;
	const int status =
		slabs->count < pool->max_count ? slabs_grow(slabs, pd, count) : -FI_EAGAIN;

	for (uint32_t i = slabs->count - before; i--;) {
		struct packet *packet = (struct packet *)slabs->first->descriptors + i;

		packet->bytes = slab_buffer(slabs, i);
		packet->lkey = slabs->first->registration.lkey;
		packet->capacity = (uint32_t)slabs->buffer_size;
		packet->size = (uint8_t)size;
		packet->slab = slabs->first;
		packet->copy.host = &slabs->first->memory;
		list_init(&packet->copy.link);
		packet_pool_put(pool, packet);
	}
	/* Nobody knows which growth will be the last, so the reserve keeps pace. */
	if (pool->reserve)
		pool->reserve = (uint32_t)larger(pool->reserve, slabs->count / 6);
	return status;
}
