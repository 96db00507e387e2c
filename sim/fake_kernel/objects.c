// SPDX-License-Identifier: BSD-2-Clause
#include "fake_kernel/objects.h"

#include <stdlib.h>

#define MOST_BLOCKS 16384

/* Nothing tells when a file is closed, so its entry stays until its number is opened again. */
struct open_file {
	int fd;
	struct sim_device *_Atomic device;
	struct open_file *next;
};

struct kernel_object *object_blocks[MOST_BLOCKS];

static struct open_file *_Atomic files;
static _Atomic uint32_t handles;
static struct kernel_object *spare;

static struct open_file *find_file(int fd)
{
	struct open_file *file = files;

	while (file && file->fd != fd)
		file = file->next;
	return file;
}

bool file_opened(int fd, struct sim_device *device)
{
	struct open_file *file = find_file(fd);

	if (file) {
		file->device = device;
		return true;
	}
	file = malloc(sizeof(*file));
	if (!file)
		return false;
	*file = (struct open_file){ fd, device, files };
	while (!atomic_compare_exchange_weak(&files, &file->next, file))
		;
	return true;
}

struct sim_device *file_device(int fd)
{
	const struct open_file *file = find_file(fd);

	return file ? file->device : NULL;
}

static struct kernel_object *take_object(void)
{
	struct kernel_object *object = spare;
	const uint32_t block = handles / OBJECTS_PER_BLOCK;

	if (object) {
		spare = object->next_free;
		return object;
	}
	if (block == MOST_BLOCKS)
		return NULL;
	if (!object_blocks[block])
		object_blocks[block] = calloc(OBJECTS_PER_BLOCK, sizeof(*object));
	if (!object_blocks[block])
		return NULL;
	object = object_at(handles);
	object->handle = handles++;
	return object;
}

struct kernel_object *object_create(enum object_kind kind, const struct sim_device *device)
{
	struct kernel_object *object;
	uint32_t handle;

	engine_lock();
	object = take_object();
	engine_unlock();
	if (!object)
		return fail_with(ENOMEM);
	handle = object->handle;
	memset(object, 0, sizeof(*object));
	object->kind = kind;
	object->handle = handle;
	object->device = device;
	return object;
}

void object_destroy(struct kernel_object *object)
{
	engine_lock();
	object->kind = OBJECT_FREE;
	object->next_free = spare;
	spare = object;
	engine_unlock();
}

struct kernel_object *object_find(uint64_t handle, enum object_kind kind,
				  const struct sim_device *device)
{
	struct kernel_object *object = handle < handles ? object_at((uint32_t)handle) : NULL;

	return object && object->kind == kind && object->device == device ? object : NULL;
}
