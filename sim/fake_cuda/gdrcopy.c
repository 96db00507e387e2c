// SPDX-License-Identifier: BSD-2-Clause
/* libgdrapi: a window through which the CPU can reach GPU memory after all. Errors are errnos. */
#include "fake_cuda/call.h"
#include "fake_cuda/cost.h"
#include "node/gpu_memory.h"
#include "observe/trace.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define GDR_PAGE (64 * KIB)
#define WRITE_COMBINING 1
#define MAJOR 2
#define MINOR 5

struct gdr {
	struct pin *pins;
};

struct pin {
	struct sim_gpu_view view;
	uint64_t address, size; /* whole pages */
	bool mapped;
	atomic_bool revoked;
	struct pin *next;
};

struct gdr_handle {
	struct pin *pin;
};

struct gdr_info {
	uint64_t address, mapped_size;
	uint32_t page_size;
	uint64_t cycles;
	uint32_t cycles_per_ms;
	unsigned int mapped : 1, write_combining : 1;
	int mapping_type;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static int gdr_injected(const char *call, int gpu)
{
	struct sim_effect effect;

	return call_fails(call, gpu, &effect) ? effect.error_number : 0;
}

static bool is_taken_away(int gpu)
{
	const struct sim_site site = { (int32_t)efasim_start()->number, SIM_ANY, gpu,
				       .call = NULL };
	struct sim_effect effect;

	return sim_fault_fires(SIM_FAULT_NO_GDRCOPY, &site, &effect);
}

/* The driver tears a revoked mapping down, so a later access faults. */
static void revoke_mapping(struct sim_gpu_view *view)
{
	atomic_store(&OWNER_OF(view, struct pin, view)->revoked, true);
	mprotect(view->mapping, view->mapped, PROT_NONE);
}

/* Returns the link that leads to @handle, with the lock held, or NULL without it. */
static struct pin **find_pin(struct gdr *gdr, struct gdr_handle handle)
{
	struct pin **link = &gdr->pins;

	pthread_mutex_lock(&lock);
	while (*link && *link != handle.pin)
		link = &(*link)->next;
	if (*link)
		return link;
	pthread_mutex_unlock(&lock);
	return NULL;
}

static bool is_pinned(struct gdr *gdr, struct gdr_handle handle)
{
	if (!find_pin(gdr, handle))
		return false;
	pthread_mutex_unlock(&lock);
	return true;
}

static int copy_through_mapping(const char *call, const struct pin *pin, void *to, const void *from,
				size_t size, struct sim_cost cost)
{
	const uint64_t duration = cost_of(cost, size), start = duration ? efasim_now() : 0;
	const int error = gdr_injected(call, pin->view.gpu);

	if (error || !pin->mapped)
		return error ? error : EINVAL;
	if (atomic_load(&pin->revoked))
		efasim_say("%s on GPU memory at %p, which has been freed", call,
			   as_pointer(pin->address));
	memcpy(to, from, size);
	sim_count(SIM_COUNT_GDR_COPIES, 1);
	if (sim_tracing())
		efasim_trace_memory("copy", call, SIM_ANY, pin->view.gpu, size, 0);
	if (duration)
		wait_until(start + duration);
	return 0;
}

#pragma GCC visibility push(default)

struct gdr *gdr_open(void)
{
	const struct sim_node *node = efasim_start();

	if (!node || !node->profile.gpus || is_taken_away(SIM_ANY) ||
	    gdr_injected(__func__, SIM_ANY))
		return NULL;
	return calloc(1, sizeof(struct gdr));
}

int gdr_pin_buffer(struct gdr *gdr, unsigned long address, size_t size, uint64_t token,
		   uint32_t space, struct gdr_handle *handle)
{
	const uint64_t cost = cost_of(COST_GDR_PIN, 0), start = efasim_now();
	const int gpu = efasim_gpu_at(address);
	int error = gdr_injected(__func__, gpu);
	struct pin *pin;

	if (error || !handle || !size || gpu < 0 || is_taken_away(gpu))
		return error ? error : EINVAL;
	pin = calloc(1, sizeof(*pin));
	if (!pin)
		return ENOMEM;
	pin->address = round_down(address, GDR_PAGE);
	pin->size = round_up(address + size, GDR_PAGE) - pin->address;
	pin->view.revoke = revoke_mapping;
	error = -efasim_gpu_pin(pin->address, pin->size, &pin->view);
	if (error) {
		free(pin);
		return error == EFAULT ? EINVAL : error;
	}
	pthread_mutex_lock(&lock);
	pin->next = gdr->pins;
	handle->pin = gdr->pins = pin;
	pthread_mutex_unlock(&lock);
	sim_count(SIM_COUNT_GDR_PINS, 1);
	wait_until(start + cost);
	return 0;
}

int gdr_pin_buffer_v2(struct gdr *gdr, unsigned long address, size_t size, uint32_t flags,
		      struct gdr_handle *handle)
{
	return flags ? EINVAL : gdr_pin_buffer(gdr, address, size, 0, 0, handle);
}

static void unpin(struct pin **link)
{
	struct pin *pin = *link;

	*link = pin->next;
	efasim_gpu_view_close(&pin->view);
	free(pin);
}

int gdr_unpin_buffer(struct gdr *gdr, struct gdr_handle handle)
{
	const int error = gdr_injected(__func__, SIM_ANY);
	struct pin **link = error ? NULL : find_pin(gdr, handle);

	if (!link) {
		if (!error)
			efasim_say("gdr_unpin_buffer was given a handle that is not pinned");
		return error ? error : EINVAL;
	}
	unpin(link);
	pthread_mutex_unlock(&lock);
	return 0;
}

int gdr_close(struct gdr *gdr)
{
	const int error = gdr_injected(__func__, SIM_ANY);

	if (error)
		return error;
	while (gdr->pins)
		unpin(&gdr->pins);
	free(gdr);
	return 0;
}

int gdr_map(struct gdr *gdr, struct gdr_handle handle, void **mapping, size_t size)
{
	const int error = gdr_injected(__func__, SIM_ANY);

	if (error || !is_pinned(gdr, handle) || size > handle.pin->size ||
	    atomic_load(&handle.pin->revoked))
		return error ? error : EINVAL;
	if (handle.pin->mapped)
		return EAGAIN;
	handle.pin->mapped = true;
	*mapping = handle.pin->view.bytes;
	return 0;
}

int gdr_map_v2(struct gdr *gdr, struct gdr_handle handle, void **mapping, size_t size, int flags)
{
	return flags > WRITE_COMBINING ? EINVAL : gdr_map(gdr, handle, mapping, size);
}

int gdr_unmap(struct gdr *gdr, struct gdr_handle handle, void *mapping, size_t size)
{
	const int error = gdr_injected(__func__, SIM_ANY);

	if (error || !is_pinned(gdr, handle) || !handle.pin->mapped)
		return error ? error : EINVAL;
	handle.pin->mapped = false;
	return 0;
}

int gdr_get_info_v2(struct gdr *gdr, struct gdr_handle handle, struct gdr_info *info)
{
	const int error = gdr_injected(__func__, SIM_ANY);
	const struct pin *pin = handle.pin;

	if (error || !is_pinned(gdr, handle))
		return error ? error : EINVAL;
	*info = (struct gdr_info){ .address = pin->address,
				   .mapped_size = pin->size,
				   .page_size = GDR_PAGE,
				   .mapped = pin->mapped,
				   .write_combining = pin->mapped,
				   .mapping_type = pin->mapped ? WRITE_COMBINING : 0 };
	return 0;
}

/* gdr_get_info() fills the older struct, which ends before the type of the mapping. */
int gdr_get_info(struct gdr *gdr, struct gdr_handle handle, void *info)
{
	struct gdr_info whole;
	const int error = gdr_get_info_v2(gdr, handle, &whole);

	if (!error)
		memcpy(info, &whole, offsetof(struct gdr_info, mapping_type));
	return error;
}

int gdr_get_callback_flag(struct gdr *gdr, struct gdr_handle handle, int *flag)
{
	if (!is_pinned(gdr, handle))
		return EINVAL;
	*flag = atomic_load(&handle.pin->revoked);
	return 0;
}

int gdr_copy_to_mapping(struct gdr_handle handle, void *mapping, const void *host, size_t size)
{
	return copy_through_mapping(__func__, handle.pin, mapping, host, size, COST_GDR_WRITE);
}

int gdr_copy_from_mapping(struct gdr_handle handle, void *host, const void *mapping, size_t size)
{
	return copy_through_mapping(__func__, handle.pin, host, mapping, size, COST_GDR_READ);
}

void gdr_runtime_get_version(int *major, int *minor)
{
	*major = MAJOR;
	*minor = MINOR;
}

int gdr_driver_get_version(struct gdr *gdr, int *major, int *minor)
{
	gdr_runtime_get_version(major, minor);
	return 0;
}

/*
 * Every attribute is 0: there are no persistent mappings, no forced PCIe and no dma-buf underneath.
 */
int gdr_get_attribute(struct gdr *gdr, int attribute, int *value)
{
	*value = 0;
	return attribute >= 1 && attribute <= 3 ? 0 : EINVAL;
}

int gdr_get_mapping_type_string(int type, const char **text)
{
	*text = type == WRITE_COMBINING ? "GDR_MAPPING_TYPE_WC" : "GDR_MAPPING_TYPE_NONE";
	return type == WRITE_COMBINING || !type ? 0 : EINVAL;
}

#pragma GCC visibility pop
