// SPDX-License-Identifier: BSD-2-Clause
#include "fake_host/host.h"

#include "config/settings.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

bool host_shows_machine;
static uint32_t fixed_node = SIM_MAX_NODES;

struct host_name host_name_of(uint32_t node)
{
	struct host_name name;

	snprintf(name.text, sizeof(name.text), HOST_NAME_PREFIX "%u", node);
	return name;
}

struct in_addr host_address_of(uint32_t node)
{
	return (struct in_addr){ htonl(HOST_NETWORK + 1 + node) };
}

bool host_find_name(const char *name, uint32_t *node)
{
	const size_t prefix = strlen(HOST_NAME_PREFIX);
	const char *digits, *end;
	uint32_t number = 0;

	if (!name || strncasecmp(name, HOST_NAME_PREFIX, prefix) != 0)
		return false;
	digits = name + prefix;
	for (end = digits; *end >= '0' && *end <= '9' && number < SIM_MAX_NODES; end++)
		number = 10 * number + (uint32_t)(*end - '0');
	/* A node has one name, so a leading zero means another host. DNS allows a final dot. */
	if (end == digits || (*digits == '0' && end > digits + 1) || number >= SIM_MAX_NODES ||
	    end[*end == '.'])
		return false;
	*node = number;
	return true;
}

bool host_find_address(struct in_addr address, uint32_t *node)
{
	const uint32_t number = ntohl(address.s_addr) - (HOST_NETWORK + 1);

	if (number >= SIM_MAX_NODES)
		return false;
	*node = number;
	return true;
}

bool host_find_name_or_address(const char *text, uint32_t *node)
{
	struct in_addr address;

	return host_find_name(text, node) ||
	       (inet_pton(AF_INET, text, &address) == 1 && host_find_address(address, node));
}

uint32_t host_own_node(void)
{
	struct sim_error error;
	uint32_t node;

	if (fixed_node < SIM_MAX_NODES)
		return fixed_node;
	/* A wrong setting is reported when the process first uses a device. */
	return efasim_setting_node(&node, &error) ? 0 : node;
}

void host_stay_on_node(void)
{
	fixed_node = host_own_node();
}
