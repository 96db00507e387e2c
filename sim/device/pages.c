// SPDX-License-Identifier: BSD-2-Clause
/*
 * The C library's free() unmaps large blocks without going through munmap(), so it is interposed
 * too. It also trims its heap behind our back, and that goes unnoticed.
 */
#include "device/pages.h"

#include "observe/check.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define POPULATE_READ 22 /* madvise() advice of Linux 5.14 */
#define POPULATE_WRITE 23

/* Sanitizers call the interposed functions while they start, before they can check anything. */
#define INTERPOSED SIM_EXPORT __attribute__((no_sanitize("address", "thread", "undefined")))

#define BLOCK_IS_MAPPED 2 /* a bit in the size that precedes a block from malloc() */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sim_pages *watched;
static _Atomic pid_t watcher; /* 0 until anything is watched */
static bool blocks_are_the_c_librarys;
static void (*report_freed)(const void *address, size_t length, const char *call);

static struct {
	void *(*mmap)(void *address, size_t length, int protection, int flags, int fd,
		      off_t offset);
	int (*munmap)(void *address, size_t length);
	void *(*mremap)(void *address, size_t length, size_t new_length, int flags, ...);
	int (*madvise)(void *address, size_t length, int advice);
	void *(*shmat)(int segment, const void *address, int flags);
	void (*free)(void *block);
	void *(*realloc)(void *block, size_t size);
} next;

void pages_on_free(void (*report)(const void *address, size_t length, const char *call))
{
	report_freed = report;
}

int pages_fault_in(void *address, uint64_t length, bool to_write)
{
	const uint64_t page = efasim_page_size(), ahead = (uintptr_t)address % page;
	const int advice = to_write ? POPULATE_WRITE : POPULATE_READ;
	char *first = (char *)address - ahead;

	length = round_up(ahead + length, page);
	if (!madvise(first, length, advice))
		return 0;
	/*
	 * A kernel that knows the advice accepts it for zero bytes. On older ones, msync() finds
	 * holes.
	 */
	return !madvise(first, 0, advice) || msync(first, length, MS_ASYNC) ? EFAULT : 0;
}

void pages_watch(struct sim_pages *pages, struct sim_slot *slot)
{
	pthread_mutex_lock(&lock);
	*pages = (struct sim_pages){ slot, slot->region.length, NULL, watched, &watched, getpid() };
	if (watched)
		watched->link = &pages->next;
	watched = pages;
	watcher = pages->owner;
	pthread_mutex_unlock(&lock);
}

void pages_unwatch(struct sim_pages *pages)
{
	if (pages->owner != getpid())
		return;
	pthread_mutex_lock(&lock);
	if (pages->link)
		*pages->link = pages->next;
	if (pages->link && pages->next)
		pages->next->link = pages->link;
	pages->link = NULL;
	pthread_mutex_unlock(&lock);
	if (pages->copy)
		munmap(pages->copy, pages->length);
}

/* Copies pages aside through the kernel, as they may be unreadable by now, or partly gone. */
static void copy_aside(const struct sim_pages *pages, uint64_t start, uint64_t end)
{
	const struct iovec to = { pages->copy + start, end - start };
	const struct iovec from = { pages->slot->region.bytes + start, end - start };

	if (pages->copy && start < end)
		process_vm_readv(getpid(), &to, 1, &from, 1, 0);
}

/* A region has one stale range, which grows to cover each range that is given up. */
static void make_stale(struct sim_pages *pages, uint64_t start, uint64_t end)
{
	struct sim_slot *slot = pages->slot;
	const uint64_t old_end = atomic_load(&slot->region.stale_end);
	const uint64_t old_start = old_end ? atomic_load(&slot->region.stale_start) : end;

	if (!old_end) {
		void *copy = mmap(NULL, pages->length, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

		slot->region.stale_bytes = pages->copy = copy == MAP_FAILED ? NULL : copy;
	}
	copy_aside(pages, start, old_start);
	copy_aside(pages, old_end ? old_end : end, end);
	atomic_store(&slot->region.stale_start, smaller(start, old_start));
	atomic_store(&slot->region.stale_end, larger(end, old_end));
}

void pages_give_up(const void *address, size_t length)
{
	const uint64_t start = round_down((uintptr_t)address, efasim_page_size());
	const uint64_t end = round_up((uintptr_t)address + length, efasim_page_size());
	const int saved_errno = errno;

	/*
	 * A fork handler that runs before ours may unmap, and find the lock as the parent had it.
	 */
	if (watcher != getpid())
		return;
	pthread_mutex_lock(&lock);
	for (struct sim_pages *pages = watched; pages; pages = pages->next) {
		const uint64_t base = (uintptr_t)pages->slot->region.bytes;

		if (start < base + pages->length && base < end)
			make_stale(pages, larger(start, base) - base,
				   smaller(end - base, pages->length));
	}
	pthread_mutex_unlock(&lock);
	errno = saved_errno;
}

static bool is_watched(uint64_t start, uint64_t length)
{
	bool found = false;

	/*
	 * A forked child may free memory before it has a lock of its own. Answering true is always
	 * safe.
	 */
	if (pthread_mutex_trylock(&lock))
		return true;
	for (const struct sim_pages *pages = watched; pages && !found; pages = pages->next)
		found = start < (uintptr_t)pages->slot->region.bytes + pages->length &&
			(uintptr_t)pages->slot->region.bytes < start + length;
	pthread_mutex_unlock(&lock);
	return found;
}

static void give_up_range(const void *address, size_t length, const char *call)
{
	if (sim_checking_any() && is_watched((uintptr_t)address, length))
		report_freed(address, length, call);
	pages_give_up(address, length);
}

/* A small block keeps its pages, so only the checker cares about it. */
static void give_up_block(void *block, const char *call)
{
	if (((size_t *)block)[-1] & BLOCK_IS_MAPPED)
		give_up_range(block, malloc_usable_size(block), call);
	else if (sim_checking_any() && is_watched((uintptr_t)block, malloc_usable_size(block)))
		report_freed(block, malloc_usable_size(block), call);
}

#define WATCHING atomic_load_explicit(&watcher, memory_order_relaxed)

// NOLINTBEGIN(performance-no-int-to-ptr)
INTERPOSED void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	if (WATCHING && flags & MAP_FIXED)
		give_up_range(address, length, __func__);
	return next.mmap ?
		       next.mmap(address, length, protection, flags, fd, offset) :
		       (void *)syscall(SYS_mmap, address, length, protection, flags, fd, offset);
}

INTERPOSED int munmap(void *address, size_t length)
{
	if (WATCHING)
		give_up_range(address, length, __func__);
	return next.munmap ? next.munmap(address, length) :
			     (int)syscall(SYS_munmap, address, length);
}

/* Pages that move are still the pinned ones, but that is not modelled: they go stale. */
INTERPOSED void *mremap(void *address, size_t length, size_t new_length, int flags, ...)
{
	void *wanted = NULL;
	va_list rest;

	va_start(rest, flags);
	if (flags & MREMAP_FIXED)
		wanted = va_arg(rest, void *);
	va_end(rest);
	if (WATCHING && wanted)
		give_up_range(wanted, new_length, __func__);
	if (WATCHING && (wanted || (flags & MREMAP_MAYMOVE && new_length > length)))
		give_up_range(address, length, __func__);
	else if (WATCHING && new_length < length)
		give_up_range((char *)address + new_length, length - new_length, __func__);
	return next.mremap ?
		       next.mremap(address, length, new_length, flags, wanted) :
		       (void *)syscall(SYS_mremap, address, length, new_length, flags, wanted);
}

INTERPOSED void *shmat(int segment, const void *address, int flags)
{
	struct shmid_ds status;

	if (WATCHING && flags & SHM_REMAP && address && !shmctl(segment, IPC_STAT, &status))
		give_up_range(address, status.shm_segsz, __func__);
	return next.shmat ? next.shmat(segment, address, flags) :
			    (void *)syscall(SYS_shmat, segment, address, flags);
}
// NOLINTEND(performance-no-int-to-ptr)

INTERPOSED int madvise(void *address, size_t length, int advice)
{
	if (WATCHING && (advice == MADV_DONTNEED || advice == MADV_REMOVE))
		give_up_range(address, length, __func__);
	return next.madvise ? next.madvise(address, length, advice) :
			      (int)syscall(SYS_madvise, address, length, advice);
}

INTERPOSED void free(void *block)
{
	static bool looking;

	/* dlsym() may itself call free(), and that block is then leaked. */
	if (!next.free && !looking) {
		looking = true;
		next.free = (void (*)(void *))dlsym(RTLD_NEXT, "free");
	}
	if (WATCHING && block && blocks_are_the_c_librarys)
		give_up_block(block, __func__);
	if (next.free)
		next.free(block);
}

INTERPOSED void *realloc(void *block, size_t size)
{
	if (!next.realloc)
		next.realloc = (void *(*)(void *, size_t))dlsym(RTLD_NEXT, "realloc");
	if (WATCHING && block && blocks_are_the_c_librarys && size > malloc_usable_size(block))
		give_up_block(block, __func__);
	return next.realloc(block, size);
}

/* The watched slots and their pinned pages belong to the parent. */
static void pages_after_fork_in_child(void)
{
	pthread_mutex_init(&lock, NULL);
	watched = NULL;
	watcher = 0;
}

__attribute__((constructor)) static void pages_on_load(void)
{
#define FIND(name) (next.name = (__typeof__(next.name))dlsym(RTLD_NEXT, #name))

	FIND(mmap);
	FIND(munmap);
	FIND(mremap);
	FIND(madvise);
	FIND(shmat);
	FIND(realloc);
	FIND(free);
	blocks_are_the_c_librarys =
		dlsym(RTLD_DEFAULT, "malloc") == dlsym(RTLD_DEFAULT, "__libc_malloc");
	pthread_atfork(NULL, NULL, pages_after_fork_in_child);
}
