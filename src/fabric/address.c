// SPDX-License-Identifier: BSD-2-Clause
#include "fabric/address.h"

#include <arpa/inet.h>
#include <stdio.h>

#define SCHEME "fi_addr_efa://["

const char *address_format(const struct address *address, char text[ADDRESS_TEXT])
{
	char gid[INET6_ADDRSTRLEN] = "";

	inet_ntop(AF_INET6, address->gid, gid, sizeof(gid));
	snprintf(text, ADDRESS_TEXT, SCHEME "%s]:%u:%u", gid, address->qp, address->qkey);
	return text;
}

bool address_parse(const char *text, const char *service, struct address *address)
{
	char gid[INET6_ADDRSTRLEN], *rest;
	unsigned long qp, qkey;

	*address = (struct address){ .qp = service ? (uint16_t)strtoul(service, NULL, 10) : 0 };
	if (strncmp(text, SCHEME, strlen(SCHEME)) != 0)
		return inet_pton(AF_INET6, text, address->gid) == 1;
	text += strlen(SCHEME);
	rest = strstr(text, "]:");
	if (!rest ||
	    snprintf(gid, sizeof(gid), "%.*s", (int)(rest - text), text) >= (int)sizeof(gid))
		return false;
	qp = strtoul(rest + 2, &rest, 10);
	if (*rest != ':')
		return false;
	qkey = strtoul(rest + 1, &rest, 10);
	address->qp = (uint16_t)qp;
	address->qkey = (uint32_t)qkey;
	return !*rest && qp <= UINT16_MAX && qkey <= UINT32_MAX &&
	       inet_pton(AF_INET6, gid, address->gid) == 1;
}
