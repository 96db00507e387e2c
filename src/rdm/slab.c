// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/slab.h"

#include <sys/mman.h>

#define RETRY_DELAY (10 * MILLISECOND)

/*
 * A slab has its pages to itself, so that keeping them from a forked child takes nothing else away.
 */
static int add_slab(struct slabs *slabs, struct pd *pd, uint32_t count)
{
	const size_t length = round_up(count * slab_stride(slabs), page_size());
	struct slab *slab = calloc(1, sizeof(*slab) + count * slabs->descriptor_size);
	void *start = slab ? mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
				  -1, 0) :
			     MAP_FAILED;
	int status = -FI_ENOMEM;

	if (start != MAP_FAILED)
		status = registration_open(
			pd,
			&(struct registration_request){ start, length, slabs->access, true, -1, 0 },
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

int slabs_grow(struct slabs *slabs, struct pd *pd, uint32_t count)
{
	int status;

	if (slabs->retry_at && time_now() < slabs->retry_at)
		return -FI_EAGAIN;
	status = add_slab(slabs, pd, count);
	if (status && !slabs->retry_at)
		log_info("making do with %u buffers of %zu bytes: %s", slabs->count,
			 slabs->buffer_size, strerror(-status));
	slabs->retry_at = status ? time_now() + RETRY_DELAY : 0;
	return status;
}

void slabs_free(struct slabs *slabs, struct pd *pd)
{
	for (struct slab *slab; (slab = slabs->first); free(slab)) {
		slabs->first = slab->next;
		registration_close(pd, &slab->registration);
		/* In a child the pages may be missing, and something else may be in their place. */
		if (nic_is_inherited(pd->nic))
			continue;
		copier_unpin(&slab->memory);
		munmap(slab->memory.start, slab->memory.length);
	}
}
