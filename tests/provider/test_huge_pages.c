// SPDX-License-Identifier: BSD-2-Clause
/* Which packet pools are put in huge pages. */
#include "loop/loop.h"

#include <dlfcn.h>
#include <sys/mman.h>

static size_t huge_mappings, huge_bytes;

/* Stands in for a system that has huge pages. */
__attribute__((no_sanitize("address", "thread"))) void *
mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	__typeof__(mmap) *next = (__typeof__(mmap) *)dlsym(RTLD_NEXT, "mmap");

	if (flags & MAP_HUGETLB) {
		huge_mappings++;
		huge_bytes += length;
		flags &= ~MAP_HUGETLB & ((1 << MAP_HUGE_SHIFT) - 1);
	}
	return next(address, length, protection, flags, fd, offset);
}

static void only_large_pools_are_in_huge_pages(void)
{
	const bool expected =
		!has_setting("FI_EFA_USE_HUGE_PAGE=0") && !has_setting("FI_EFA_FORK_SAFE=1");
	struct node idle = { 0 };

	node_open(&idle);
	progress();
	assert_int_equal(huge_mappings, 0);
	assert_in_range(efasim_counter("mr.bytes"), 1, MIB);
	node_close(&idle);
	loop_open();
	assert_int_equal(huge_mappings, expected ? 2 : 0);
	/* Each endpoint has 8,192 receive buffers, of which what fills whole pages is in those. */
	assert_int_equal(huge_bytes, huge_mappings * 68 * MIB);
	for (size_t i = 0; i < 900; i++)
		send_word(i, i, 0);
	for (size_t i = 0; i < 900; i++) {
		receive_word(i, 0);
		await_word(i, i);
	}
	assert_int_equal(huge_mappings, expected ? 2 : 0);
	loop_close();
}

static const struct scenario scenarios[] = {
	ON_BOTH_BACK_ENDS(only_large_pools_are_in_huge_pages),
	ALONE(only_large_pools_are_in_huge_pages, .environment = "FI_EFA_USE_HUGE_PAGE=0"),
	ALONE(only_large_pools_are_in_huge_pages, .environment = "FI_EFA_FORK_SAFE=1"),
};

RUN_ON_CHOSEN_BACK_ENDS(scenarios)
