/* SPDX-License-Identifier: BSD-2-Clause */
/* What the checks of the pages on control calls share. */
#ifndef TESTS_CONFORMANCE_CONTROL_H
#define TESTS_CONFORMANCE_CONTROL_H

#include "newer.h"
#include "page.h"

#define NAME_SIZE 32
#define TARGET_MODES (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

/* Stock 2.6 from a package has no CUDA, so both providers see the same node only without a GPU. */
#define SMALL_NODE .profile = "p5\n[nic]\ncount = 2\n[gpu]\ncount = 0"

/* Evaluates to the infos for the global node's hints with @change made to them, or to NULL. */
#define INFOS_IF(change)                                   \
	({                                                 \
		struct fi_info *hints = node_hints(&node); \
		change;                                    \
		infos_for(hints, NULL, NULL, 0);           \
	})

/* Frees @hints. The list is valid until the next call. */
static inline struct fi_info *infos_for(struct fi_info *hints, const char *host,
					const char *service, uint64_t flags)
{
	static struct fi_info *list;
	struct fi_info *older = list;
	int status;

	status = newest_getinfo(node.api ? node.api : fi_version(), host, service, flags, hints,
				&list);
	if (status) {
		EXPECT_EQUAL(status, -FI_ENODATA);
		EXPECT_EQUAL((uintptr_t)list, 0);
	}
	fi_freeinfo(older);
	fi_freeinfo(hints);
	return list;
}

static inline size_t count_infos(const struct fi_info *list)
{
	return list ? 1 + count_infos(list->next) : 0;
}

/* Opens the global node's fabric and domain alone, which is much quicker with stock. */
static inline void open_domain(void)
{
	node.info = fi_dupinfo(INFOS_IF((void)hints));
	assert_int_equal(FI_MAJOR(node.info->fabric_attr->prov_version) < 1000, on_stock());
	OK(fi_fabric(node.info->fabric_attr, &node.fabric, NULL));
	OK(fi_domain(node.fabric, node.info, &node.domain, &node));
}

static inline void close_domain(void)
{
	OK(fi_close(&node.domain->fid));
	OK(fi_close(&node.fabric->fid));
	fi_freeinfo(node.info);
}

#define SET_OPTION(endpoint, name, type, value) \
	fi_setopt(&(endpoint)->fid, FI_OPT_ENDPOINT, name, &(type){ value }, sizeof(type))
#define GET_OPTION(endpoint, name, type)                                                 \
	({                                                                               \
		type value_ = 0;                                                         \
		EXPECT_EQUAL(fi_getopt(&(endpoint)->fid, FI_OPT_ENDPOINT, name, &value_, \
				       &(size_t){ sizeof(type) }),                       \
			     0);                                                         \
		value_;                                                                  \
	})

/* Rank 0 sends @size bytes of @buffer to rank 1. Returns each rank's completion. */
static inline struct completion pass_bytes(const struct buffer *buffer, size_t size)
{
	POST(rank ? fi_recv(node.ep, buffer->bytes, size, buffer->desc, FI_ADDR_UNSPEC,
			    context_for(0)) :
		    fi_send(node.ep, buffer->bytes, size, buffer->desc, node.peer, context_for(0)));
	return await_completion(context_for(0));
}

#define RUN_PAGE(...)                                               \
	static void promises(void)                                  \
	{                                                           \
		run_checks(checks, COUNT_OF(checks));               \
	}                                                           \
	static const struct scenario scenarios[] = { __VA_ARGS__ }; \
	RUN_SCENARIOS(scenarios)

#endif
