// SPDX-License-Identifier: BSD-2-Clause
/*
 * The node's own host name, and the resolver's answers for simulated nodes. The C library does the
 * rest of each look-up on the numeric address, so a simulated node's name never reaches DNS.
 */
#include "fake_host/host.h"
#include "intercept/next.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

/* What a struct hostent points to. */
struct hostent_data {
	char *addresses[2], *aliases[1];
	struct in_addr address;
	struct host_name name;
};

SIM_EXPORT int gethostname(char *buffer, size_t size)
{
	const struct host_name name = host_name_of(host_own_node());
	const size_t needed = strlen(name.text) + 1;

	if (host_shows_machine)
		return NEXT(gethostname)(buffer, size);
	memcpy(buffer, name.text, smaller(size, needed));
	if (size >= needed)
		return 0;
	errno = ENAMETOOLONG;
	return -1;
}

/* What _FORTIFY_SOURCE makes of gethostname(). */
// NOLINTNEXTLINE(bugprone-reserved-identifier)
SIM_EXPORT int __gethostname_chk(char *buffer, size_t size, size_t room);

int __gethostname_chk(char *buffer, size_t size, size_t room)
{
	return size > room ? NEXT(__gethostname_chk)(buffer, size, room) :
			     gethostname(buffer, size);
}

SIM_EXPORT int uname(struct utsname *system)
{
	const struct host_name name = host_name_of(host_own_node());
	const int status = NEXT(uname)(system);

	if (!status && !host_shows_machine)
		strncpy(system->nodename, name.text, sizeof(system->nodename));
	return status;
}

SIM_EXPORT int getaddrinfo(const char *restrict name, const char *restrict service,
			   const struct addrinfo *restrict hints, struct addrinfo **restrict result)
{
	struct addrinfo numeric = hints ? *hints : (struct addrinfo){ .ai_family = AF_UNSPEC };
	char text[INET_ADDRSTRLEN];
	struct in_addr address;
	uint32_t node;
	int status;
	const bool by_name = host_find_name(name, &node);

	if (by_name ? numeric.ai_flags & AI_NUMERICHOST :
		      !name || !host_find_name_or_address(name, &node))
		return NEXT(getaddrinfo)(name, service, hints, result);
	address = host_address_of(node);
	inet_ntop(AF_INET, &address, text, sizeof(text));
	/* The node has an IPv4 address, whatever the machine is configured with. */
	numeric.ai_flags = (numeric.ai_flags | AI_NUMERICHOST) & ~AI_ADDRCONFIG;
	status = NEXT(getaddrinfo)(text, service, &numeric, result);
	if (status || !(*result)->ai_canonname || !by_name)
		return status;
	/* freeaddrinfo() passes the canonical name to free(). */
	free((*result)->ai_canonname);
	(*result)->ai_canonname = strdup(host_name_of(node).text);
	if ((*result)->ai_canonname)
		return 0;
	freeaddrinfo(*result);
	return EAI_MEMORY;
}

/* Finds the node of an IPv4 address, or of one that is mapped into IPv6. */
static bool find_raw_address(const void *bytes, socklen_t size, int family, uint32_t *node)
{
	static const uint8_t mapped[12] = { [10] = 0xff, [11] = 0xff };
	struct in_addr address;

	if (family == AF_INET && size == sizeof(address))
		memcpy(&address, bytes, sizeof(address));
	else if (family == AF_INET6 && size == sizeof(struct in6_addr) &&
		 !memcmp(bytes, mapped, sizeof(mapped)))
		memcpy(&address, (const char *)bytes + sizeof(mapped), sizeof(address));
	else
		return false;
	return host_find_address(address, node);
}

static bool find_socket_address(const struct sockaddr *address, socklen_t size, uint32_t *node)
{
	if (size >= sizeof(struct sockaddr_in6) && address->sa_family == AF_INET6)
		return find_raw_address((const char *)address +
						offsetof(struct sockaddr_in6, sin6_addr),
					sizeof(struct in6_addr), AF_INET6, node);
	return size >= sizeof(struct sockaddr_in) &&
	       find_raw_address((const char *)address + offsetof(struct sockaddr_in, sin_addr),
				sizeof(struct in_addr), address->sa_family, node);
}

SIM_EXPORT int getnameinfo(const struct sockaddr *restrict address, socklen_t size,
			   char *restrict host, socklen_t host_size, char *restrict service,
			   socklen_t service_size, int flags)
{
	struct host_name name;
	uint32_t node;

	if (!address || !host || !host_size || flags & NI_NUMERICHOST ||
	    !find_socket_address(address, size, &node))
		return NEXT(getnameinfo)(address, size, host, host_size, service, service_size,
					 flags);
	name = host_name_of(node);
	if (strlen(name.text) >= host_size)
		return EAI_OVERFLOW;
	memcpy(host, name.text, strlen(name.text) + 1);
	return NEXT(getnameinfo)(address, size, NULL, 0, service, service_size,
				 flags & ~NI_NAMEREQD);
}

/* Answers as the reentrant look-ups do. A node has no address in any family but IPv4. */
static int fill_hostent(uint32_t node, int family, struct hostent *entry, char *buffer, size_t size,
			struct hostent **result, int *error)
{
	const size_t padding = -(uintptr_t)buffer % alignof(struct hostent_data);
	struct hostent_data *data = (void *)(buffer + padding);

	*result = NULL;
	if (family != AF_INET) {
		*error = NO_DATA;
		return 0;
	}
	if (size < padding + sizeof(*data)) {
		*error = NETDB_INTERNAL;
		return errno = ERANGE;
	}
	*data = (struct hostent_data){ .addresses = { (char *)&data->address },
				       .address = host_address_of(node),
				       .name = host_name_of(node) };
	*entry = (struct hostent){ .h_name = data->name.text,
				   .h_aliases = data->aliases,
				   .h_addrtype = AF_INET,
				   .h_length = sizeof(data->address),
				   .h_addr_list = data->addresses };
	*result = entry;
	*error = NETDB_SUCCESS;
	return 0;
}

static struct hostent *static_hostent(uint32_t node, int family)
{
	static __thread struct hostent_data data;
	static __thread struct hostent entry;
	struct hostent *result;

	fill_hostent(node, family, &entry, (char *)&data, sizeof(data), &result, &h_errno);
	return result;
}

SIM_EXPORT struct hostent *gethostbyname(const char *name)
{
	uint32_t node;

	return host_find_name(name, &node) ? static_hostent(node, AF_INET) :
					     NEXT(gethostbyname)(name);
}

SIM_EXPORT struct hostent *gethostbyname2(const char *name, int family)
{
	uint32_t node;

	return host_find_name(name, &node) ? static_hostent(node, family) :
					     NEXT(gethostbyname2)(name, family);
}

SIM_EXPORT struct hostent *gethostbyaddr(const void *address, socklen_t length, int family)
{
	uint32_t node;

	return find_raw_address(address, length, family, &node) ?
		       static_hostent(node, AF_INET) :
		       NEXT(gethostbyaddr)(address, length, family);
}

SIM_EXPORT int gethostbyname_r(const char *restrict name, struct hostent *restrict entry,
			       char *restrict buffer, size_t size, struct hostent **restrict result,
			       int *restrict error)
{
	uint32_t node;

	return host_find_name(name, &node) ?
		       fill_hostent(node, AF_INET, entry, buffer, size, result, error) :
		       NEXT(gethostbyname_r)(name, entry, buffer, size, result, error);
}

SIM_EXPORT int gethostbyname2_r(const char *restrict name, int family,
				struct hostent *restrict entry, char *restrict buffer, size_t size,
				struct hostent **restrict result, int *restrict error)
{
	uint32_t node;

	return host_find_name(name, &node) ?
		       fill_hostent(node, family, entry, buffer, size, result, error) :
		       NEXT(gethostbyname2_r)(name, family, entry, buffer, size, result, error);
}

SIM_EXPORT int gethostbyaddr_r(const void *restrict address, socklen_t length, int family,
			       struct hostent *restrict entry, char *restrict buffer, size_t size,
			       struct hostent **restrict result, int *restrict error)
{
	uint32_t node;

	return find_raw_address(address, length, family, &node) ?
		       fill_hostent(node, AF_INET, entry, buffer, size, result, error) :
		       NEXT(gethostbyaddr_r)(address, length, family, entry, buffer, size, result,
					     error);
}
