// SPDX-License-Identifier: BSD-2-Clause
/*
 * The file is mapped in chunks, each as large as all before it, so a block never moves. The kernel
 * lets only the process's own user open /proc/PID/fd, and Yama's ptrace_scope does not apply there.
 */
#include "base/inspect_file.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef MFD_NOEXEC_SEAL
#define MFD_NOEXEC_SEAL 8U
#endif

/* The first chunk is a multiple of any page size. */
#define FIRST_CHUNK_SIZE (64 * KIB)

/* This many free blocks keep their pages, so that steady traffic makes no system call. */
#define MAX_SPARE_BLOCKS 64

struct inspect_chunk {
	struct inspect_chunk *next;
	uint8_t *bytes;
	size_t offset, size;
	bool is_inherited;
	struct inspect_block blocks[];
};

static struct {
	pthread_mutex_t lock;
	int fd;
	ino_t inode;
	dev_t device;
	size_t size, used, spare_count;
	struct list spare, empty;
	struct inspect_chunk *_Atomic chunks; /* the newest first, and the inherited ones last */
} file = { .lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1 };

/* An application that closes every descriptor may since have opened a file of its own as ours. */
static bool file_is_ours(void)
{
	struct stat status;

	return !fstat(file.fd, &status) && status.st_ino == file.inode &&
	       status.st_dev == file.device;
}

static void file_close_descriptor(void)
{
	if (file.fd >= 0 && file_is_ours())
		close(file.fd);
	file.fd = -1;
	file.size = file.used = file.spare_count = 0;
}

static void file_close(void)
{
	for (struct inspect_chunk *chunk; (chunk = file.chunks) && !chunk->is_inherited;) {
		file.chunks = chunk->next;
		munmap(chunk->bytes, chunk->size);
		free(chunk);
	}
	file_close_descriptor();
}

/* Growing a file past RLIMIT_FSIZE would raise SIGXFSZ. */
static bool file_resize(size_t size)
{
	struct rlimit limit;

	return !getrlimit(RLIMIT_FSIZE, &limit) && size <= limit.rlim_cur && file_is_ours() &&
	       !ftruncate(file.fd, (off_t)size);
}

static bool file_grow(void)
{
	const size_t size = larger(file.size, FIRST_CHUNK_SIZE), count = size / INSPECT_BLOCK_SIZE;
	struct inspect_chunk *chunk = calloc(1, sizeof(*chunk) + count * sizeof(chunk->blocks[0]));
	void *bytes = chunk && file_resize(file.size + size) ?
			      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.fd,
				   (off_t)file.size) :
			      MAP_FAILED;

	if (bytes == MAP_FAILED) {
		free(chunk);
		return false;
	}
	chunk->next = file.chunks;
	chunk->bytes = bytes;
	chunk->offset = file.size;
	chunk->size = size;
	for (size_t i = 0; i < count; i++) {
		chunk->blocks[i] =
			(struct inspect_block){ .bytes = chunk->bytes + i * INSPECT_BLOCK_SIZE,
						.chunk = chunk,
						.is_empty = true };
		list_append(&file.empty, &chunk->blocks[i].link);
	}
	file.size += size;
	file.chunks = chunk;
	return true;
}

/* The page is allocated here, as a fault that found no memory for it would raise SIGBUS. */
static struct inspect_block *file_take_empty_block(void)
{
	struct inspect_block *block;
	size_t offset;

	if (list_is_empty(&file.empty) && !file_grow())
		return NULL;
	block = list_first(&file.empty, struct inspect_block, link);
	offset = block->chunk->offset + (size_t)((uint8_t *)block->bytes - block->chunk->bytes);
	if (!file_is_ours() || fallocate(file.fd, 0, (off_t)offset, INSPECT_BLOCK_SIZE))
		return NULL;
	block->is_empty = false;
	list_remove(&block->link);
	return block;
}

static bool file_open(void)
{
	const unsigned int flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
	const struct inspect_block *first;
	struct stat status;
	int fd = memfd_create(INSPECT_FILE_NAME, flags | MFD_NOEXEC_SEAL);

	/* Linux before 6.3 does not know that flag, and a later one may be set to demand it. */
	if (fd < 0 && errno == EINVAL)
		fd = memfd_create(INSPECT_FILE_NAME, flags);
	if (fd < 0)
		return false;
	if (fchmod(fd, S_IRUSR) || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) || fstat(fd, &status)) {
		close(fd);
		return false;
	}
	file.inode = status.st_ino;
	file.device = status.st_dev;
	file.fd = fd;
	list_init(&file.spare);
	list_init(&file.empty);
	first = file_take_empty_block();
	if (first)
		*(struct inspect_header *)first->bytes =
			(struct inspect_header){ .magic = INSPECT_MAGIC,
						 .version = INSPECT_VERSION };
	return first;
}

struct inspect_block *inspect_block_get(void)
{
	struct inspect_block *block = NULL;

	pthread_mutex_lock(&file.lock);
	if (file.spare_count) {
		block = list_first(&file.spare, struct inspect_block, link);
		list_remove(&block->link);
		file.spare_count--;
	} else if (file.fd >= 0 || file_open()) {
		block = file_take_empty_block();
	}
	if (block)
		file.used++;
	else if (!file.used)
		file_close();
	pthread_mutex_unlock(&file.lock);
	return block;
}

/* Frees the block's page, unless that is larger than a block and another block needs it. */
static void block_release_page(struct inspect_block *block)
{
	const size_t per_page = page_size() / INSPECT_BLOCK_SIZE;
	struct inspect_block *blocks = block->chunk->blocks;
	const struct inspect_block *first = blocks + round_down((size_t)(block - blocks), per_page);

	block->is_empty = true;
	for (size_t i = 0; i < per_page; i++)
		if (!first[i].is_empty)
			return;
	madvise(first->bytes, page_size(), MADV_REMOVE);
}

void inspect_block_put(struct inspect_block *block)
{
	if (inspect_block_is_inherited(block))
		return;
	((struct inspect_block_head *)block->bytes)->kind = INSPECT_FREE_BLOCK;
	inspect_order_writes();
	memset(block->bytes, 0, INSPECT_BLOCK_SIZE);
	pthread_mutex_lock(&file.lock);
	if (!--file.used) {
		file_close();
	} else if (file.spare_count < MAX_SPARE_BLOCKS) {
		list_append(&file.spare, &block->link);
		file.spare_count++;
	} else {
		block_release_page(block);
		list_append(&file.empty, &block->link);
	}
	pthread_mutex_unlock(&file.lock);
}

bool inspect_block_is_inherited(const struct inspect_block *block)
{
	return block->chunk->is_inherited;
}

/*
 * A child writes to blocks as it closes what it inherited, so it gets private ones in their place.
 */
static void file_leave_to_parent(void)
{
	for (struct inspect_chunk *chunk = file.chunks; chunk && !chunk->is_inherited;
	     chunk = chunk->next) {
		(void)mmap(chunk->bytes, chunk->size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
		chunk->is_inherited = true;
	}
	file_close_descriptor();
	pthread_mutex_init(&file.lock, NULL);
}

__attribute__((constructor)) static void register_fork_handler(void)
{
	pthread_atfork(NULL, NULL, file_leave_to_parent);
}
