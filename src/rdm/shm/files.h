/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The files of an shm endpoint in /dev/shm: shm's own shared memory, and markers beside it. A stock
 * neighbour may open the memory by its name at any time, so the files last as long as the endpoint.
 *
 * They are removed when the endpoint closes, when the process exits, and when a signal ends it.
 * After SIGKILL or _exit() no code of the process runs. So an endpoint holds a lock on its memory,
 * and every process removes the files whose lock is free.
 */
#ifndef RDM_SHM_FILES_H
#define RDM_SHM_FILES_H

#include "base/base.h"

#define SHM_NAME_SIZE 96

/* An empty file by which an endpoint tells its neighbours what not to send it through shm. */
enum shm_marker {
	MARKER_NO_RMA,
	MARKER_NO_ROOM,
};

/* Both return whether the marker exists. */
bool shm_marker_create(const char *name, enum shm_marker marker);
bool shm_marker_exists(const char *name, enum shm_marker marker);

struct shm_files;

/*
 * Comes before any file of the endpoint @name is created. Returns NULL and sets errno if none could
 * be. This call and the next two need shm_control_begin().
 */
struct shm_files *shm_files_adopt(const char *name);

/* Locks the memory that shm has created. Returns a descriptor that @files keeps open, or -1. */
int shm_files_lock(struct shm_files *files);

void shm_files_remove(struct shm_files *files);

/* Removes the files of this process, which is ending, and of dead ones. A handler may call it. */
void shm_files_remove_all(void);

enum shm_presence {
	SHM_IS_OPEN,
	SHM_MAY_BE_OPEN, /* a stock endpoint's memory outlives a process that is killed */
	SHM_HAS_ENDED,
};

enum shm_presence shm_presence_of(const char *name);

#endif
