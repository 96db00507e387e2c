/* SPDX-License-Identifier: BSD-2-Clause */
/* An endpoint's raw address, as fi_getname() returns it and as packets carry it. */
#ifndef FABRIC_ADDRESS_H
#define FABRIC_ADDRESS_H

#include "base/index.h"

struct address {
	uint8_t gid[16];
	uint16_t qp;
	uint16_t padding;
	uint32_t qkey; /* random; it is also the connid of protocol v4 */
	uint64_t reserved;
};

_Static_assert(sizeof(struct address) == 32 && offsetof(struct address, qkey) == 20, "protocol v4");

#define ADDRESS_TEXT 88

static inline struct key address_key(const struct address *address)
{
	struct key key = { .c = (uint64_t)address->qp << 32 | address->qkey };

	memcpy(&key, address->gid, sizeof(address->gid));
	return key;
}

/* Formats @address as fi_addr_efa://[gid]:qp:qkey, as libfabric does. Returns @text. */
const char *address_format(const struct address *address, char text[ADDRESS_TEXT]);

/*
 * Parses the form that address_format() writes, or a GID with its QP's number in @service or none.
 */
bool address_parse(const char *text, const char *service, struct address *address);

#endif
