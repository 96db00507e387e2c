// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/io/slab.h"

#include "base/params.h"

#include <sys/mman.h>

/* After a failure, growth pauses for RETRY_DELAY plus RETRY_FACTOR times as long as that took. */
#define RETRY_DELAY (10 * MILLISECOND)
#define RETRY_FACTOR 32

#define HUGE_PAGE_BITS 21
#define HUGE_PAGE ((size_t)1 << HUGE_PAGE_BITS)

/* A slab has its own pages, so that hiding them from a forked child hides nothing else. */
static void *map_pages(size_t length, bool huge)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS |
			  (huge ? MAP_HUGETLB | HUGE_PAGE_BITS << MAP_HUGE_SHIFT : 0);
	void *start = mmap(NULL, length, PROT_READ | PROT_WRITE, flags, -1, 0);

	/* fork() copies pinned pages at once, and would fail for want of huge pages. */
	if (huge && start != MAP_FAILED)
		madvise(start, length, MADV_DONTFORK);
	/* Transparent huge pages are faulted in and pinned several times as fast as small ones. */
	if (!huge && start != MAP_FAILED && length >= 2 * HUGE_PAGE && params.use_huge_page)
		madvise(start, length, MADV_HUGEPAGE);
	return start;
}

static int add_slab(struct slabs *slabs, struct pd *pd, uint32_t count, bool huge)
{
	const size_t length = round_up(slabs->margin + count * slab_stride(slabs),
				       huge ? HUGE_PAGE : page_size());
	struct slab *slab = calloc(1, sizeof(*slab) + count * slabs->descriptor_size);
	void *start = slab ? map_pages(length, huge) : MAP_FAILED;
	int status = -FI_ENOMEM;

	if (start != MAP_FAILED)
		status = registration_open(pd,
					   &(struct registration_request){ .address = start,
									   .length = length,
									   .access = slabs->access,
									   .is_host = true,
									   .dmabuf = -1 },
					   &slab->registration);
	if (status) {
		if (start != MAP_FAILED)
			munmap(start, length);
		free(slab);
		return status;
	}
	slab->memory = (struct pinnable){ .start = start, .length = length };
	slab->next = slabs->first;
	slabs->first = slab;
	slabs->count += count;
	return 0;
}

/* How many of @count buffers to put in huge pages, so that at most a quarter of one is wasted. */
static uint32_t count_for_huge_pages(const struct slabs *slabs, uint32_t count)
{
	const size_t length = round_down(count * slab_stride(slabs) + HUGE_PAGE / 4, HUGE_PAGE);

	/* With fork support on, verbs calls madvise() on small pages, which fails in a huge one. */
	if (!params.use_huge_page || params.fork_safe || nic_hides_pages() || !length)
		return 0;
	return (uint32_t)smaller(count, (length - slabs->margin) / slab_stride(slabs));
}

int slabs_grow(struct slabs *slabs, struct pd *pd, uint32_t count)
{
	const uint64_t start = time_now();
	uint32_t in_huge_pages;
	int status;

	if (start < slabs->retry_at)
		return -FI_EAGAIN;
	in_huge_pages = count_for_huge_pages(slabs, count);
	status = in_huge_pages ? add_slab(slabs, pd, in_huge_pages, true) : -FI_ENOMEM;
	if (status)
		status = add_slab(slabs, pd, count, false);
	if (status && !slabs->retry_at)
		log_info("making do with %u buffers of %zu bytes: %s", slabs->count,
			 slabs->buffer_size, strerror(-status));
	slabs->retry_at = status ? start + RETRY_DELAY + (time_now() - start) * RETRY_FACTOR : 0;
	return status;
}

void slabs_free(struct slabs *slabs, struct pd *pd)
{
	for (struct slab *slab; (slab = slabs->first); free(slab)) {
		slabs->first = slab->next;
		registration_close(pd, &slab->registration);
		copier_unpin(&slab->memory);
		munmap(slab->memory.start, slab->memory.length);
	}
}
