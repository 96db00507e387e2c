// SPDX-License-Identifier: BSD-2-Clause
/*
 * A node's network interfaces: the machine's loopback, and an eth0 with the node's address. The
 * machine's other interfaces are left out of each list, as all nodes would share their addresses.
 */
#include "fake_host/host.h"
#include "intercept/next.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#define LOOPBACK "lo"
#define LOOPBACK_INDEX 1
#define ETHERNET "eth0"
#define ETHERNET_FLAGS (IFF_UP | IFF_BROADCAST | IFF_RUNNING | IFF_MULTICAST)
#define ETHERNET_MTU 9001
#define ETHERNET_QUEUE 1000
#define SPARE_INDEX 30000

union any_address {
	struct sockaddr plain;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
	struct sockaddr_ll link;
};

/* A list is one array of these, since freeifaddrs() passes its first entry to free(). */
struct listed_address {
	struct ifaddrs entry;
	union any_address address, netmask, broadcast;
	char name[IFNAMSIZ];
};

static union any_address ipv4_address(uint32_t address)
{
	return (union any_address){ .ipv4 = { .sin_family = AF_INET,
					      .sin_addr = { htonl(address) } } };
}

static union any_address own_address(void)
{
	return ipv4_address(ntohl(host_address_of(host_own_node()).s_addr));
}

/* The MAC address is a locally administered one that ends in the IP address. */
static void put_mac_address(void *bytes)
{
	const struct in_addr address = host_address_of(host_own_node());
	uint8_t mac[ETH_ALEN] = { 0x02 };

	memcpy(mac + 2, &address, sizeof(address));
	memcpy(bytes, mac, sizeof(mac));
}

/* The index of the machine's own eth0, if it has one, still means something to the kernel. */
static unsigned int ethernet_index(void)
{
	const int saved_errno = errno;
	const unsigned int index = NEXT(if_nametoindex)(ETHERNET);

	errno = saved_errno;
	return index ? index : SPARE_INDEX;
}

static struct listed_address *start_entry(struct listed_address *listed, const char *name,
					  unsigned int flags)
{
	memcpy(listed->name, name, strnlen(name, IFNAMSIZ - 1));
	listed->entry = (struct ifaddrs){ .ifa_next = &listed[1].entry,
					  .ifa_name = listed->name,
					  .ifa_flags = flags,
					  .ifa_addr = &listed->address.plain };
	return listed;
}

static bool is_loopback(const struct ifaddrs *entry)
{
	return entry->ifa_addr && !strcmp(entry->ifa_name, LOOPBACK);
}

static void copy_entry(struct listed_address *listed, const struct ifaddrs *real)
{
	const int family = real->ifa_addr->sa_family;
	const size_t size = family == AF_INET6	? sizeof(struct sockaddr_in6) :
			    family == AF_PACKET ? sizeof(struct sockaddr_ll) :
						  sizeof(struct sockaddr);

	memcpy(&start_entry(listed, real->ifa_name, real->ifa_flags)->address, real->ifa_addr,
	       size);
	if (real->ifa_netmask)
		listed->entry.ifa_netmask = memcpy(&listed->netmask, real->ifa_netmask, size);
}

/* Fills the last two entries of a list. */
static void list_ethernet(struct listed_address *link, struct listed_address *ip)
{
	start_entry(link, ETHERNET, ETHERNET_FLAGS)->address.link =
		(struct sockaddr_ll){ .sll_family = AF_PACKET,
				      .sll_ifindex = (int)ethernet_index(),
				      .sll_hatype = ARPHRD_ETHER,
				      .sll_halen = ETH_ALEN };
	put_mac_address(link->address.link.sll_addr);
	start_entry(ip, ETHERNET, ETHERNET_FLAGS)->address = own_address();
	ip->netmask = ipv4_address(HOST_NETMASK);
	ip->broadcast = ipv4_address(HOST_NETWORK | ~HOST_NETMASK);
	ip->entry.ifa_netmask = &ip->netmask.plain;
	ip->entry.ifa_broadaddr = &ip->broadcast.plain;
	ip->entry.ifa_next = NULL;
}

SIM_EXPORT int getifaddrs(struct ifaddrs **list)
{
	struct listed_address *listed;
	struct ifaddrs *real;
	size_t count = 0;

	if (host_shows_machine)
		return NEXT(getifaddrs)(list);
	if (NEXT(getifaddrs)(&real))
		return -1;
	for (const struct ifaddrs *entry = real; entry; entry = entry->ifa_next)
		count += is_loopback(entry);
	listed = calloc(count + 2, sizeof(*listed));
	*list = (struct ifaddrs *)listed;
	for (const struct ifaddrs *entry = real; listed && entry; entry = entry->ifa_next)
		if (is_loopback(entry))
			copy_entry(listed++, entry);
	freeifaddrs(real);
	if (!listed) {
		errno = ENOMEM;
		return -1;
	}
	list_ethernet(listed, listed + 1);
	return 0;
}

SIM_EXPORT unsigned int if_nametoindex(const char *name)
{
	return strcmp(name, ETHERNET) ? NEXT(if_nametoindex)(name) : ethernet_index();
}

SIM_EXPORT char *if_indextoname(unsigned int index, char name[IF_NAMESIZE])
{
	return index == SPARE_INDEX ? memcpy(name, ETHERNET, sizeof(ETHERNET)) :
				      NEXT(if_indextoname)(index, name);
}

/* if_freenameindex() passes each name, and then the array, to free(). */
SIM_EXPORT struct if_nameindex *if_nameindex(void)
{
	struct if_nameindex *list = calloc(3, sizeof(*list));

	if (list) {
		list[0] = (struct if_nameindex){ LOOPBACK_INDEX, strdup(LOOPBACK) };
		list[1] = (struct if_nameindex){ ethernet_index(), strdup(ETHERNET) };
		if (list[0].if_name && list[1].if_name)
			return list;
		free(list[0].if_name);
		free(list[1].if_name);
		free(list);
	}
	errno = ENOBUFS;
	return NULL;
}

/* Answers SIOCGIFCONF, which without a buffer asks for the size that it needs. */
static void list_configuration(struct ifconf *configuration)
{
	const struct ifreq all[] = {
		{ .ifr_name = LOOPBACK, .ifr_addr = ipv4_address(INADDR_LOOPBACK).plain },
		{ .ifr_name = ETHERNET, .ifr_addr = own_address().plain },
	};
	size_t size = sizeof(all);

	if (configuration->ifc_buf) {
		const size_t room = configuration->ifc_len > 0 ? (size_t)configuration->ifc_len : 0;

		size = smaller(size, room - room % sizeof(*all));
		memcpy(configuration->ifc_buf, all, size);
	}
	configuration->ifc_len = (int)size;
}

/* Returns whether @request is one that eth0 answers. */
static bool describe_ethernet(unsigned long request, struct ifreq *answer)
{
	switch (request) {
	case SIOCGIFFLAGS:
		answer->ifr_flags = ETHERNET_FLAGS;
		return true;
	case SIOCGIFADDR:
	case SIOCGIFDSTADDR:
		answer->ifr_addr = own_address().plain;
		return true;
	case SIOCGIFNETMASK:
		answer->ifr_netmask = ipv4_address(HOST_NETMASK).plain;
		return true;
	case SIOCGIFBRDADDR:
		answer->ifr_broadaddr = ipv4_address(HOST_NETWORK | ~HOST_NETMASK).plain;
		return true;
	case SIOCGIFHWADDR:
		answer->ifr_hwaddr = (struct sockaddr){ .sa_family = ARPHRD_ETHER };
		put_mac_address(answer->ifr_hwaddr.sa_data);
		return true;
	case SIOCGIFMTU:
		answer->ifr_mtu = ETHERNET_MTU;
		return true;
	case SIOCGIFMETRIC:
		answer->ifr_metric = 0;
		return true;
	case SIOCGIFTXQLEN:
		answer->ifr_qlen = ETHERNET_QUEUE;
		return true;
	case SIOCGIFMAP:
		answer->ifr_map = (struct ifmap){ 0 };
		return true;
	case SIOCGIFINDEX:
		answer->ifr_ifindex = (int)ethernet_index();
		return true;
	default:
		return false;
	}
}

/* Returns whether the node has answered a request that the kernel would answer otherwise. */
static bool answer_request(unsigned long request, void *argument)
{
	struct ifreq *interface = argument;

	if (request == SIOCGIFCONF) {
		list_configuration(argument);
		return true;
	}
	if (request == SIOCGIFNAME)
		return interface->ifr_ifindex == SPARE_INDEX &&
		       if_indextoname(SPARE_INDEX, interface->ifr_name);
	return !strncmp(interface->ifr_name, ETHERNET, IFNAMSIZ) &&
	       describe_ethernet(request, interface);
}

SIM_EXPORT int ioctl(int fd, unsigned long request, ...)
{
	const bool is_query = (request >= SIOCGIFNAME && request <= SIOCGIFINDEX) ||
			      request == SIOCGIFTXQLEN || request == SIOCGIFMAP;
	const int saved_errno = errno;
	va_list arguments;
	void *argument;
	int status;

	va_start(arguments, request);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	if (!is_query || host_shows_machine)
		return NEXT(ioctl)(fd, request, argument);
	/* The kernel judges the descriptor and the pointer, but must not change ifc_len. */
	if (request == SIOCGIFCONF && argument)
		status = NEXT(ioctl)(fd, request, &(struct ifconf){ 0 });
	else
		status = NEXT(ioctl)(fd, request, argument);
	if ((status && errno != ENODEV && errno != EADDRNOTAVAIL) ||
	    !answer_request(request, argument))
		return status;
	errno = saved_errno;
	return 0;
}
