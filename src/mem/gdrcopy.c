// SPDX-License-Identifier: BSD-2-Clause
#include "mem/gdrcopy.h"

#include "base/process.h"

#include <dlfcn.h>

#define GPU_PAGE (64 * KIB)

struct handle {
	unsigned long value;
};

static struct {
	void *(*open)(void);
	int (*close)(void *session);
	int (*pin_buffer)(void *session, unsigned long address, size_t length, uint64_t token,
			  uint32_t space, struct handle *handle);
	int (*unpin_buffer)(void *session, struct handle handle);
	int (*map)(void *session, struct handle handle, void **mapped, size_t length);
	int (*unmap)(void *session, struct handle handle, void *mapped, size_t length);
	int (*copy_to_mapping)(struct handle handle, void *mapped, const void *host, size_t length);
	int (*copy_from_mapping)(struct handle handle, void *host, const void *mapped,
				 size_t length);
} gdr;

/* libgdrapi's copy functions are thread-safe, and this lock guards its others. */
DEFINE_PROCESS_LOCK(gdrcopy_lock);
static void *session;
static bool tried;

static void gdrcopy_load(void)
{
#define LOAD(name) (gdr.name = (__typeof__(gdr.name))dlsym(library, "gdr_" #name))

	void *library = dlopen("libgdrapi.so.2", RTLD_NOW);

	if (library && LOAD(open) && LOAD(close) && LOAD(pin_buffer) && LOAD(unpin_buffer) &&
	    LOAD(map) && LOAD(unmap) && LOAD(copy_to_mapping) && LOAD(copy_from_mapping))
		session = gdr.open();
	if (!session)
		log_info("small copies will use CUDA, as gdrcopy %s",
			 library ? "cannot open its driver" : "is not installed");
	tried = true;
}

static int gdrcopy_pin_and_map(struct gdr_mapping *mapping)
{
	struct handle handle;
	void *mapped;
	int error =
		gdr.pin_buffer(session, (uintptr_t)mapping->device, mapping->length, 0, 0, &handle);

	if (error)
		return error;
	error = gdr.map(session, handle, &mapped, mapping->length);
	if (error) {
		gdr.unpin_buffer(session, handle);
		return error;
	}
	mapping->handle = handle.value;
	mapping->mapped = mapped;
	return 0;
}

struct gdr_mapping *gdrcopy_open(void *address, size_t length)
{
	const uint64_t first = round_down((uintptr_t)address, GPU_PAGE);
	struct gdr_mapping *mapping = calloc(1, sizeof(*mapping));
	int error = 0;

	if (!mapping)
		return NULL;
	mapping->device = as_pointer(first);
	mapping->length = round_up((uintptr_t)address + length, GPU_PAGE) - first;
	pthread_mutex_lock(&gdrcopy_lock);
	if (!tried)
		gdrcopy_load();
	if (session)
		error = gdrcopy_pin_and_map(mapping);
	pthread_mutex_unlock(&gdrcopy_lock);
	if (mapping->mapped)
		return mapping;
	if (error)
		log_info("gdrcopy cannot map %zu bytes at %p, so CUDA will copy them: %s", length,
			 address, strerror(error));
	free(mapping);
	return NULL;
}

void gdrcopy_close(struct gdr_mapping *mapping)
{
	const struct handle handle = { mapping->handle };

	pthread_mutex_lock(&gdrcopy_lock);
	gdr.unmap(session, handle, mapping->mapped, mapping->length);
	gdr.unpin_buffer(session, handle);
	pthread_mutex_unlock(&gdrcopy_lock);
	free(mapping);
}

bool gdrcopy_write(const struct gdr_mapping *mapping, const uint8_t *device, const void *host,
		   size_t length)
{
	return !gdr.copy_to_mapping((struct handle){ mapping->handle },
				    mapping->mapped + (device - mapping->device), host, length);
}

bool gdrcopy_read(const struct gdr_mapping *mapping, void *host, const uint8_t *device,
		  size_t length)
{
	return !gdr.copy_from_mapping((struct handle){ mapping->handle }, host,
				      mapping->mapped + (device - mapping->device), length);
}
