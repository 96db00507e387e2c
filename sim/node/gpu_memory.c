// SPDX-License-Identifier: BSD-2-Clause
/*
 * A dma-buf here is a socket with one message waiting in it, which describes the memory and carries
 * its memfds. So it holds the memory for as long as it is open, it can be passed to another
 * process, and an importer gets references of its own by peeking.
 */
#include "node/gpu_memory.h"

#include "fault/fault.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define MOST_EXTENTS 250 /* one message carries at most 253 descriptors */
#define APERTURE_PAGE (64 * KIB)
#define DMABUF_MAGIC 0x6675626d69736165

/* Whole pages of GPU memory, in order of address. */
struct layout {
	uint64_t magic;
	uint64_t length;
	int32_t node, gpu;
	uint32_t count;
	bool rdma_capable;
	struct sim_gpu_extent extents[MOST_EXTENTS];
};

union rights {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(MOST_EXTENTS * sizeof(int))];
};

struct entry {
	struct sim_gpu_range range;
	struct entry *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *entries;
static struct sim_gpu_view *pins;
static _Atomic uint64_t aperture_used[SIM_MAX_GPUS];
static void (*_Atomic settler)(void);

static const struct sim_gpu_range *find_gpu_range(uint64_t address)
{
	for (const struct entry *entry = entries; entry; entry = entry->next)
		if (range_within(address, 1, entry->range.address, entry->range.extent.length))
			return &entry->range;
	return NULL;
}

int efasim_gpu_add(const struct sim_gpu_range *range)
{
	struct entry *entry = malloc(sizeof(*entry));

	if (!entry)
		return -ENOMEM;
	pthread_mutex_lock(&lock);
	*entry = (struct entry){ *range, entries };
	entries = entry;
	pthread_mutex_unlock(&lock);
	return 0;
}

static void revoke_pins(uint64_t address, uint64_t length, bool only_within)
{
	struct sim_gpu_view **link = &pins;

	while (*link) {
		struct sim_gpu_view *pin = *link;
		const bool touches =
			pin->address < address + length && address < pin->address + pin->length;

		if (only_within ? range_within(pin->address, pin->length, address, length) :
				  touches) {
			*link = pin->next;
			pin->revoke(pin);
		} else {
			link = &pin->next;
		}
	}
}

void efasim_gpu_remove(uint64_t address)
{
	pthread_mutex_lock(&lock);
	for (struct entry **link = &entries; *link; link = &(*link)->next) {
		struct entry *entry = *link;

		if (entry->range.address == address) {
			revoke_pins(address, entry->range.extent.length, false);
			*link = entry->next;
			free(entry);
			break;
		}
	}
	pthread_mutex_unlock(&lock);
}

void efasim_gpu_revoke(uint64_t address, uint64_t length)
{
	pthread_mutex_lock(&lock);
	revoke_pins(address, length, true);
	pthread_mutex_unlock(&lock);
}

int32_t efasim_gpu_at(uint64_t address)
{
	const struct sim_gpu_range *range;
	int32_t gpu;

	pthread_mutex_lock(&lock);
	range = find_gpu_range(address);
	gpu = range ? range->gpu : -1;
	pthread_mutex_unlock(&lock);
	return gpu;
}

/* Describes the pages that hold [address, address + length), which must all be on one GPU. */
static int describe_layout(uint64_t address, uint64_t length, struct layout *layout)
{
	const uint64_t page = efasim_page_size();
	const uint64_t end = round_up(address + length, page);
	uint64_t at = round_down(address, page);

	if (end <= at)
		return -EFAULT;
	memset(layout, 0, sizeof(*layout));
	layout->magic = DMABUF_MAGIC;
	layout->length = end - at;
	layout->rdma_capable = true;
	while (at < end) {
		const struct sim_gpu_range *range = find_gpu_range(at);
		struct sim_gpu_extent *extent;

		if (!range || (layout->count && range->gpu != layout->gpu))
			return -EFAULT;
		if (layout->count == MOST_EXTENTS)
			return -ENOMEM;
		extent = &layout->extents[layout->count++];
		extent->fd = range->extent.fd;
		extent->offset = range->extent.offset + at - range->address;
		extent->length = smaller(end, range->address + range->extent.length) - at;
		layout->node = range->node;
		layout->gpu = range->gpu;
		layout->rdma_capable &= range->rdma_capable;
		at += extent->length;
	}
	return 0;
}

/* A device sees GPU memory through an aperture, in the GPU's own pages. */
static bool aperture_has_room(const struct layout *layout)
{
	const struct sim_site site = { layout->node, SIM_ANY, layout->gpu, .memory = SIM_MEMORY_GPU,
				       .demand = aperture_used[layout->gpu] +
						 round_up(layout->length, APERTURE_PAGE) };
	struct sim_effect limit;

	return !sim_fault_fires(SIM_FAULT_BAR1, &site, &limit);
}

static int map_view(const struct layout *layout, uint64_t offset, struct sim_gpu_view *view)
{
	uint8_t *base = aperture_has_room(layout) ? mmap(NULL, layout->length, PROT_NONE,
							 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) :
						    MAP_FAILED;
	uint8_t *at = base;

	if (base == MAP_FAILED)
		return -ENOMEM;
	for (uint32_t i = 0; i < layout->count; i++) {
		const struct sim_gpu_extent *extent = &layout->extents[i];

		if (mmap(at, extent->length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
			 extent->fd, (off_t)extent->offset) == MAP_FAILED) {
			munmap(base, layout->length);
			return -ENOMEM;
		}
		at += extent->length;
	}
	aperture_used[layout->gpu] += round_up(layout->length, APERTURE_PAGE);
	view->mapping = base;
	view->mapped = layout->length;
	view->bytes = base + offset;
	view->node = layout->node;
	view->gpu = layout->gpu;
	return 0;
}

void efasim_gpu_before_pin(void (*settle)(void))
{
	atomic_store(&settler, settle);
}

static void settle_copies(void)
{
	void (*settle)(void) = atomic_load(&settler);

	if (settle)
		settle();
}

int efasim_gpu_pin(uint64_t address, uint64_t length, struct sim_gpu_view *view)
{
	struct layout layout;
	int status;

	settle_copies();
	pthread_mutex_lock(&lock);
	status = describe_layout(address, length, &layout);
	if (!status && !layout.rdma_capable)
		status = -EFAULT;
	if (!status)
		status = map_view(&layout, address % efasim_page_size(), view);
	if (!status) {
		view->address = address;
		view->length = length;
		view->next = pins;
		pins = view;
	}
	pthread_mutex_unlock(&lock);
	return status;
}

static int enclose_layout(struct layout *layout)
{
	union rights rights = { 0 };
	struct iovec data = { layout, sizeof(*layout) };
	const struct msghdr message = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = CMSG_SPACE(layout->count * sizeof(int)),
	};
	int ends[2], status;

	rights.header.cmsg_level = SOL_SOCKET;
	rights.header.cmsg_type = SCM_RIGHTS;
	rights.header.cmsg_len = CMSG_LEN(layout->count * sizeof(int));
	for (uint32_t i = 0; i < layout->count; i++)
		memcpy(rights.bytes + CMSG_LEN(i * sizeof(int)), &layout->extents[i].fd,
		       sizeof(int));
	if (sim_opened(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)))
		return -errno;
	status = sendmsg(ends[0], &message, MSG_DONTWAIT) < 0 ? -errno : ends[1];
	close(ends[0]);
	if (status < 0)
		close(ends[1]);
	return status;
}

int efasim_gpu_export(uint64_t address, uint64_t length)
{
	struct layout layout;
	int status;

	settle_copies();
	pthread_mutex_lock(&lock);
	status = describe_layout(address, length, &layout);
	if (!status)
		status = layout.rdma_capable ? enclose_layout(&layout) : -EFAULT;
	pthread_mutex_unlock(&lock);
	return status;
}

int efasim_gpu_import(int fd, uint64_t offset, uint64_t length, struct sim_gpu_view *view)
{
	struct layout layout;
	union rights rights;
	struct iovec data = { &layout, sizeof(layout) };
	struct msghdr message = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = sizeof(rights),
	};
	const ssize_t size = recvmsg(fd, &message, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	size_t received = 0;
	int status = -EINVAL;

	if (size < 0)
		return errno == EBADF ? -EBADF : -EINVAL;
	if (CMSG_FIRSTHDR(&message) && rights.header.cmsg_type == SCM_RIGHTS)
		received = (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
	for (size_t i = 0; i < received; i++)
		memcpy(&layout.extents[i].fd, rights.bytes + CMSG_LEN(i * sizeof(int)),
		       sizeof(int));
	if (size == sizeof(layout) && layout.magic == DMABUF_MAGIC) {
		view->gpu = layout.gpu;
		if (received != layout.count)
			status = -EMFILE;
		else if (length && range_within(offset, length, 0, layout.length))
			status = map_view(&layout, offset, view);
	}
	for (size_t i = 0; i < received; i++)
		close(layout.extents[i].fd);
	return status;
}

void efasim_gpu_view_close(struct sim_gpu_view *view)
{
	if (!view->mapping)
		return;
	pthread_mutex_lock(&lock);
	for (struct sim_gpu_view **link = &pins; *link; link = &(*link)->next) {
		if (*link == view) {
			*link = view->next;
			break;
		}
	}
	pthread_mutex_unlock(&lock);
	aperture_used[view->gpu] -= round_up(view->mapped, APERTURE_PAGE);
	munmap(view->mapping, view->mapped);
	view->mapping = NULL;
}

static void gpu_memory_take_lock(void)
{
	pthread_mutex_lock(&lock);
}

static void gpu_memory_drop_lock(void)
{
	pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void gpu_memory_on_load(void)
{
	pthread_atfork(gpu_memory_take_lock, gpu_memory_drop_lock, gpu_memory_drop_lock);
}
