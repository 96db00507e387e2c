// SPDX-License-Identifier: BSD-2-Clause
/*
 * libnuma's system calls, for NUMA nodes that the host may lack. A policy is set with
 * MPOL_F_RELATIVE_NODES, so the kernel folds its nodes onto the host's but remembers them as given.
 */
#include "fake_sysfs/redirect.h"

#include <dlfcn.h>
#include <linux/mempolicy.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WORD_BITS (8 * sizeof(unsigned long))
#define MOST_HOST_NODES 1024

SIM_EXPORT long mbind(void *start, unsigned long length, int mode, const unsigned long *nodes,
		      unsigned long bits, unsigned int flags);
SIM_EXPORT long set_mempolicy(int mode, const unsigned long *nodes, unsigned long bits);
SIM_EXPORT long get_mempolicy(int *mode, unsigned long *nodes, unsigned long bits, void *address,
			      unsigned int flags);

/*
 * Returns the mode to give the kernel. If @nodes names no NUMA node that the simulated node has,
 * returns -1, which the kernel refuses.
 */
static int relative_mode(int mode, const unsigned long *nodes, unsigned long bits)
{
	const uint32_t count = nodes && bits > 1 && *nodes ? redirect_numa_nodes() : 0;

	if (!count)
		return mode;
	return *nodes & ((1UL << count) - 1) ?
		       (mode & ~MPOL_F_STATIC_NODES) | MPOL_F_RELATIVE_NODES :
		       -1;
}

long mbind(void *start, unsigned long length, int mode, const unsigned long *nodes,
	   unsigned long bits, unsigned int flags)
{
	return syscall(SYS_mbind, start, length, relative_mode(mode, nodes, bits), nodes, bits,
		       flags);
}

long set_mempolicy(int mode, const unsigned long *nodes, unsigned long bits)
{
	return syscall(SYS_set_mempolicy, relative_mode(mode, nodes, bits), nodes, bits);
}

/* A page is on the first node of its range's policy, or else of its thread's. */
static int node_of_page(void *address, int host_node, uint32_t count)
{
	unsigned long nodes[MOST_HOST_NODES / WORD_BITS] = { 0 };
	int mode = MPOL_DEFAULT;

	if (!syscall(SYS_get_mempolicy, &mode, nodes, MOST_HOST_NODES, address, MPOL_F_ADDR) &&
	    mode == MPOL_DEFAULT)
		syscall(SYS_get_mempolicy, &mode, nodes, MOST_HOST_NODES, NULL, 0);
	return (mode & MPOL_F_RELATIVE_NODES && *nodes ? __builtin_ctzl(*nodes) : host_node) %
	       (int)count;
}

long get_mempolicy(int *mode, unsigned long *nodes, unsigned long bits, void *address,
		   unsigned int flags)
{
	const long result = syscall(SYS_get_mempolicy, mode, nodes, bits, address, flags);
	const uint32_t count = result ? 0 : redirect_numa_nodes();

	if (count && flags & MPOL_F_MEMS_ALLOWED && nodes && bits > 1) {
		memset(nodes, 0, round_up(bits - 1, WORD_BITS) / 8);
		*nodes = (1UL << count) - 1;
	} else if (count && mode && flags & MPOL_F_NODE) {
		*mode = node_of_page(address, *mode, count);
	} else if (count && mode) {
		*mode &= ~MPOL_F_RELATIVE_NODES;
	}
	return result;
}

/*
 * libnuma takes the nodes that a process may use from /proc as it loads, and numactl refuses any
 * other. A preloaded library starts after those that the program links, so it can correct that set.
 */
__attribute__((constructor)) static void memory_policy_on_load(void)
{
	struct bitmask {
		unsigned long bits, *words;
	} *const *allowed = dlsym(RTLD_DEFAULT, "numa_all_nodes_ptr");
	const uint32_t count = allowed && *allowed ? redirect_numa_nodes() : 0;

	if (count && count <= (*allowed)->bits)
		*(*allowed)->words = (1UL << count) - 1;
	else if (!allowed)
		dlerror(); /* The program is not to find this failure. */
}
