// SPDX-License-Identifier: BSD-2-Clause
/*
 * Some programs, such as UCX, pass over a device unless its file in /dev/infiniband is a character
 * device that they may use. Only root could make one, so those questions go to /dev/null instead.
 */
#include "core/base.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEVICE_FILES "/dev/infiniband/uverbs"

/* Other libraries may call before this one's constructors have run. */
#define CALL_NEXT(name, ...)                                        \
	static _Atomic(__typeof__(name) *) next;                    \
	if (!next)                                                  \
		next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name); \
	return next(__VA_ARGS__)

/* What stat() was before version 2.33 of the C library. */
// NOLINTNEXTLINE(bugprone-reserved-identifier)
int __xstat(int version, const char *path, struct stat *status);

/* The declarations promise a path, but the real functions answer NULL with an error. */
static const char *redirect(const char *volatile path)
{
	return path && !strncmp(path, DEVICE_FILES, strlen(DEVICE_FILES)) ? "/dev/null" : path;
}

SIM_EXPORT int stat(const char *restrict path, struct stat *restrict status)
{
	CALL_NEXT(stat, redirect(path), status);
}

SIM_EXPORT int __xstat(int version, const char *path, struct stat *status)
{
	CALL_NEXT(__xstat, version, redirect(path), status);
}

SIM_EXPORT int access(const char *path, int mode)
{
	CALL_NEXT(access, redirect(path), mode);
}
