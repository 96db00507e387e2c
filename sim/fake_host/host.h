/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A node's host name and IP address. Node N is efasim-N, at 127.64.0.1 + N. Linux delivers all of
 * 127/8 to the machine itself, so these addresses need no root, no interface and no network.
 */
#ifndef SIM_HOST_H
#define SIM_HOST_H

#include "base/common.h"

#include <netinet/in.h>

#define HOST_NAME_PREFIX "efasim-"
#define HOST_NETWORK 0x7f400000U
#define HOST_NETMASK 0xfffe0000U

struct host_name {
	char text[24];
};

struct host_name host_name_of(uint32_t node);
struct in_addr host_address_of(uint32_t node);

/* Each of these returns whether a simulated node is meant, and if so sets @node. */
bool host_find_name(const char *name, uint32_t *node);
bool host_find_address(struct in_addr address, uint32_t *node);
bool host_find_name_or_address(const char *text, uint32_t *node);

/* While this is set, the process has the machine's own name and interfaces. Set it only at load. */
extern bool host_shows_machine;

/* Returns this process's node. The variables are read anew, as a forked child may change them. */
uint32_t host_own_node(void);

/* Keeps this process on its present node, whatever becomes of the variables. Call it at load. */
void host_stay_on_node(void);

#endif
