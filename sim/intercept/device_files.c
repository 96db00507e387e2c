// SPDX-License-Identifier: BSD-2-Clause
/*
 * Some programs, such as UCX, pass over a device unless its file in /dev/infiniband is a character
 * device that they may use. Only root could make one, so those questions go to /dev/null instead.
 */
#include "intercept/device_files.h"

#include "intercept/next.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* What stat() was before version 2.33 of the C library. */
// NOLINTNEXTLINE(bugprone-reserved-identifier)
int __xstat(int version, const char *path, struct stat *status);

SIM_EXPORT int stat(const char *restrict path, struct stat *restrict status)
{
	return NEXT(stat)(sim_redirect(path), status);
}

SIM_EXPORT int stat64(const char *restrict path, struct stat64 *restrict status)
{
	return NEXT(stat64)(sim_redirect(path), status);
}

SIM_EXPORT int __xstat(int version, const char *path, struct stat *status)
{
	return NEXT(__xstat)(version, sim_redirect(path), status);
}

SIM_EXPORT int access(const char *path, int mode)
{
	return NEXT(access)(sim_redirect(path), mode);
}
