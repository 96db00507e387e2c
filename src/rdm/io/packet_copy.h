/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A copied packet is up to an MTU of ordinary memory. It keeps an unexpected or out-of-order packet
 * so that the receive buffer can be posted again, or keeps the data of an inject or an atomic.
 */
#ifndef RDM_IO_PACKET_COPY_H
#define RDM_IO_PACKET_COPY_H

#include "base/index.h"
#include "base/pool.h"
#include "rdm/io/wire.h"

#define PACKET_COPY_SIZES 3

struct packet_copy {
	struct node node;
	union {
		struct list in_peer;	  /* while the packet is out of order */
		struct packet_copy *next; /* while it is part of an unexpected message */
	};
	uint32_t size;
	uint8_t pool;
	uint8_t bytes[];
};

struct packet_copies {
	struct pool pools[PACKET_COPY_SIZES];
};

void packet_copies_init(struct packet_copies *copies, uint32_t mtu);
void packet_copies_free(struct packet_copies *copies);

/* Both return NULL if there is no memory. */
struct packet_copy *packet_copy_get(struct packet_copies *copies, size_t size);
struct packet_copy *packet_copy_of(struct packet_copies *copies,
				   const struct parsed_packet *packet);

void packet_copy_put(struct packet_copies *copies, struct packet_copy *copy);

#endif
