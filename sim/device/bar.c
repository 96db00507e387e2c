// SPDX-License-Identifier: BSD-2-Clause
#include "device/bar.h"

#include "device/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

static int memfd = -1;
static uint64_t end; /* no offset is used twice, so a stale mapping reaches no later ring */

static int open_memfd(void)
{
	if (memfd < 0)
		memfd = sim_opened(memfd_create("efasim-rings", MFD_CLOEXEC));
	return memfd;
}

int sim_bar_descriptor(void)
{
	int fd;

	engine_lock();
	fd = open_memfd();
	engine_unlock();
	return fd;
}

int bar_allocate(struct sim_bar_range *range, uint64_t size)
{
	void *bytes;

	size = round_up(size, efasim_page_size());
	if (open_memfd() < 0 || ftruncate(memfd, (off_t)(end + size)))
		return errno;
	bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, memfd, (off_t)end);
	if (bytes == MAP_FAILED)
		return errno;
	*range = (struct sim_bar_range){ bytes, end, size };
	end += size;
	return 0;
}

void bar_free(const struct sim_bar_range *range, bool inherited)
{
	if (!range->bytes)
		return;
	munmap(range->bytes, range->size);
	if (!inherited)
		fallocate(memfd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)range->offset,
			  (off_t)range->size);
}

static void bar_after_fork_in_child(void)
{
	if (memfd >= 0)
		close(memfd);
	memfd = -1;
	end = 0;
}

__attribute__((constructor)) static void bar_on_load(void)
{
	pthread_atfork(NULL, NULL, bar_after_fork_in_child);
}
