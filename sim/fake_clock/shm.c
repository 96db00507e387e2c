// SPDX-License-Identifier: BSD-2-Clause
/*
 * libfabric names an endpoint's shared memory after its address, for the whole machine. On the
 * virtual clock the address follows from the seed, so two runs with one seed would take each other
 * for shm peers. So on that clock such a name leads to a file of this member, which goes with it.
 */
#include "base/clock.h"
#include "cluster/cluster.h"
#include "cluster/process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static bool has_own_path(const char *name, char path[PATH_MAX])
{
	char file[NAME_MAX + 1];

	name += strspn(name, "/");
	return sim_clock_is_virtual() && !strncmp(name, SIM_SHM_PREFIX, strlen(SIM_SHM_PREFIX)) &&
	       !strchr(name, '/') &&
	       snprintf(file, sizeof(file), "process-%u.shm-%s", sim_self()->id, name) <
		       (int)sizeof(file) &&
	       !efasim_shared_path(path, file);
}

SIM_EXPORT int shm_open(const char *name, int flags, mode_t mode)
{
	char path[PATH_MAX];

	return has_own_path(name, path) ? open(path, flags | O_CLOEXEC | O_NOFOLLOW, mode) :
					  NEXT(shm_open)(name, flags, mode);
}

SIM_EXPORT int shm_unlink(const char *name)
{
	char path[PATH_MAX];

	return has_own_path(name, path) ? unlink(path) : NEXT(shm_unlink)(name);
}
