// SPDX-License-Identifier: BSD-2-Clause
/*
 * A simulated node has no /dev/shm of its own, so what a killed endpoint leaves there would outlive
 * the node. The cluster therefore keeps a note of each such file.
 */
#include "cluster/cluster.h"
#include "intercept/next.h"

#include <fcntl.h>
#include <sys/mman.h>

SIM_EXPORT int shm_open(const char *name, int flags, mode_t mode)
{
	if (flags & O_CREAT)
		efasim_cluster_note_shm(name, true);
	return NEXT(shm_open)(name, flags, mode);
}

SIM_EXPORT int shm_unlink(const char *name)
{
	const int status = NEXT(shm_unlink)(name);

	efasim_cluster_note_shm(name, false);
	return status;
}
