// SPDX-License-Identifier: BSD-2-Clause
/* Injects and inline writes, in send entries of 64 and of 128 bytes. */
#include "loop/loop.h"

#include <sys/mman.h>

#define WIDE_INLINE 80

static void ask_for_wide_injects(struct fi_info *hints)
{
	hints->tx_attr->inject_size = 64;
}

static size_t option_of(int name)
{
	size_t value;

	OK(fi_getopt(&node.ep->fid, FI_OPT_ENDPOINT, name, &value, &(size_t){ sizeof(value) }));
	return value;
}

/* Each buffer ends at a page that cannot be read, is not registered, and changes at once. */
static void inject_each_size(size_t largest, bool writes)
{
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);
	uint8_t *pages =
		mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	OK(mprotect(pages + page, page, PROT_NONE));
	for (size_t size = 0; size <= largest; size++) {
		uint8_t *bytes = pages + page - size;
		struct fi_cq_err_entry entry;

		fill_pattern(bytes, size, size);
		fill_pattern(target_memory + size, GUARD, 0);
		if (!writes)
			OK(fi_recv(target.ep, target_memory, 4096, target_desc, ANY,
				   context_for(1)));
		OK(writes   ? fi_inject_writedata(node.ep, bytes, size, size, node.peer,
						  (uintptr_t)target_memory, fi_mr_key(target_mr)) :
		   size % 2 ? fi_injectdata(node.ep, bytes, size, size, node.peer) :
			      fi_inject(node.ep, bytes, size, node.peer));
		memset(bytes, 0, size);
		entry = await(writes ? NULL : context_for(1));
		assert_int_equal(entry.len, size);
		assert_true((!writes && size % 2 == 0) || entry.data == size);
		assert_pattern(target_memory, size, size);
		assert_pattern(target_memory + size, GUARD, 0);
	}
	munmap(pages, 2 * page);
}

static void narrow_wqes_take_injects_of_each_size(void)
{
	loop_open();
	if (scenario->direct) {
		assert_int_equal(node.info->tx_attr->inject_size, 32);
		assert_int_equal(option_of(OPTION_INJECT_RMA_SIZE), 0);
		assert_int_equal(fi_inject(node.ep, memory, 33, node.peer), -FI_EMSGSIZE);
	}
	inject_each_size(32, false);
	loop_close();
}

static void wide_wqes_take_longer_injects_and_inline_writes(void)
{
	node.change_hints = ask_for_wide_injects;
	loop_open();
	assert_int_equal(node.info->tx_attr->inject_size, WIDE_INLINE);
	assert_int_equal(option_of(OPTION_INJECT_MSG_SIZE), WIDE_INLINE);
	assert_int_equal(option_of(OPTION_INJECT_RMA_SIZE), WIDE_INLINE);
	assert_int_equal(fi_inject(node.ep, memory, WIDE_INLINE + 1, node.peer), -FI_EMSGSIZE);
	assert_int_equal(fi_inject_write(node.ep, memory, WIDE_INLINE + 1, node.peer,
					 (uintptr_t)target_memory, fi_mr_key(target_mr)),
			 -FI_EMSGSIZE);
	inject_each_size(WIDE_INLINE, false);
	inject_each_size(WIDE_INLINE, true);
	fill_pattern(memory, 5000, 1);
	write_with_data(5000, 1);
	await(context_for(0));
	await(NULL);
	assert_pattern(target_memory, 5000, 1);
	/* tx_attr->size writes can be in flight at once, also after the ring has wrapped. */
	for (int lap = 0; lap < 3; lap++) {
		for (size_t i = 0; i < node.info->tx_attr->size; i++)
			OK(try_write(memory, 8, source_desc, fi_mr_key(target_mr), 0, FI_MORE));
		assert_int_equal(read_one_cq(&node, node.info->tx_attr->size, 10),
				 node.info->tx_attr->size);
	}
	loop_close();
}

/* Returns the depth that is offered for those hints, or 0 if nothing is. */
static size_t depth_for(size_t inject_size, size_t depth)
{
	struct fi_info *hints = node_hints(&node), *info;

	hints->tx_attr->inject_size = inject_size;
	hints->tx_attr->size = depth;
	depth = fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info) ? 0 : info->tx_attr->size;
	if (depth)
		fi_freeinfo(info);
	fi_freeinfo(hints);
	return depth;
}

static void only_hints_that_need_wide_wqes_lose_half_of_the_send_queue(void)
{
	const bool has_wide = scenario->profile;
	size_t depth;

	loop_open();
	depth = node.info->tx_attr->size;
	assert_int_equal(depth_for(32, depth), depth);
	assert_int_equal(depth_for(33, 0), has_wide ? depth / 2 : 0);
	assert_int_equal(depth_for(WIDE_INLINE, 100), has_wide ? 100 : 0);
	assert_int_equal(depth_for(WIDE_INLINE, depth), 0);
	assert_int_equal(depth_for(WIDE_INLINE + 1, 0), 0);
	loop_close();
}

static void ask_for_a_short_queue(struct fi_info *hints)
{
	hints->tx_attr->size = 256;
}

static void the_efa_fabric_has_wide_wqes_where_half_of_the_queue_is_enough(void)
{
	node.change_hints = ask_for_a_short_queue;
	loop_open();
	inject_each_size(WIDE_INLINE + 8, false);
	inject_each_size(WIDE_INLINE + 8, true);
	loop_close();
}

static const struct scenario scenarios[] = {
	EVERYWHERE(narrow_wqes_take_injects_of_each_size, .profile = "p5en"),
	ON_BOTH_BACK_ENDS(wide_wqes_take_longer_injects_and_inline_writes, .direct = true,
			  .profile = "p5en"),
	ALONE(only_hints_that_need_wide_wqes_lose_half_of_the_send_queue, .direct = true),
	ALONE(only_hints_that_need_wide_wqes_lose_half_of_the_send_queue, .direct = true,
	      .profile = "p5en"),
	ALONE(the_efa_fabric_has_wide_wqes_where_half_of_the_queue_is_enough, .profile = "p5en",
	      .environment = CHECKED " FI_LOG_LEVEL=info FI_LOG_PROV=efa",
	      .says = "its rings, with 128-byte WQEs"),
	ALONE(the_efa_fabric_has_wide_wqes_where_half_of_the_queue_is_enough, .profile = "p5en",
	      .environment = CHECKED " FI_LOG_LEVEL=info FI_LOG_PROV=efa " VERBS,
	      .says = "verbs, with 128-byte WQEs"),
};

RUN_ON_CHOSEN_BACK_ENDS(scenarios)
