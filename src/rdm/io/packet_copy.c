// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/io/packet_copy.h"

/* Each pool keeps no more spare copies than either of these allows. */
#define MAX_SPARE_COUNT 4096
#define MAX_SPARE_BYTES (4 * MIB)

void packet_copies_init(struct packet_copies *copies, uint32_t mtu)
{
	const size_t sizes[PACKET_COPY_SIZES] = { 128, KIB, mtu };

	for (int i = 0; i < PACKET_COPY_SIZES; i++)
		pool_init(&copies->pools[i], sizeof(struct packet_copy) + sizes[i],
			  smaller(MAX_SPARE_COUNT, MAX_SPARE_BYTES / sizes[i]));
}

void packet_copies_free(struct packet_copies *copies)
{
	for (int i = 0; i < PACKET_COPY_SIZES; i++)
		pool_empty(&copies->pools[i]);
}

struct packet_copy *packet_copy_get(struct packet_copies *copies, size_t size)
{
	struct packet_copy *copy;
	uint8_t pool = 0;

	ASSERT(sizeof(*copy) + size <= copies->pools[PACKET_COPY_SIZES - 1].size);
	while (sizeof(*copy) + size > copies->pools[pool].size)
		pool++;
	copy = pool_get(&copies->pools[pool]);
	if (copy) {
		copy->next = NULL;
		copy->size = (uint32_t)size;
		copy->pool = pool;
	}
	return copy;
}

struct packet_copy *packet_copy_of(struct packet_copies *copies, const struct parsed_packet *packet)
{
	struct packet_copy *copy = packet_copy_get(copies, packet->size);

	if (copy)
		memcpy(copy->bytes, packet->bytes, packet->size);
	return copy;
}

void packet_copy_put(struct packet_copies *copies, struct packet_copy *copy)
{
	pool_put(&copies->pools[copy->pool], copy);
}
