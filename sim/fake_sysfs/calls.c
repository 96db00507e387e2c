// SPDX-License-Identifier: BSD-2-Clause
/*
 * The C library's functions that take or give a path. Its own calls do not pass through here, so
 * each entry point needs a wrapper: the 64-bit ones, the fortified ones, and those of old releases.
 */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include "fake_sysfs/copy.h"
#include "fake_sysfs/redirect.h"
#include "intercept/next.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UNWRAP(...) __VA_ARGS__

/*
 * Defines @name under a name of its own in C. The headers promise that a path is not NULL, but the
 * real functions answer NULL with an error.
 */
#define DEFINE(type, name, ...)                                     \
	type wrapped_##name(__VA_ARGS__) __asm__(#name) SIM_EXPORT; \
	EARLY type wrapped_##name(__VA_ARGS__)

#define REAL(name) ((__typeof__(wrapped_##name) *)NEXT_ADDRESS(#name))

/* Defines a function that only needs its parameter "path" redirected. */
#define FORWARD(type, name, failure, folder_fd, uses, arguments, ...)                          \
	DEFINE(type, name, __VA_ARGS__)                                                        \
	{                                                                                      \
		char room[PATH_MAX];                                                           \
                                                                                               \
		return redirect(folder_fd, &path, uses, room) ? REAL(name)(UNWRAP arguments) : \
								failure;                       \
	}

EARLY static int uses_of_open(int flags)
{
	return OPENS | (flags & O_NOFOLLOW ? 0 : FOLLOWS) |
	       ((flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC ? WRITES : 0);
}

EARLY static int uses_of_mode(const char *mode)
{
	return OPENS | FOLLOWS | (mode[0] != 'r' || strchr(mode, '+') ? WRITES : 0);
}

EARLY static int uses_of_access(int mode)
{
	return mode & W_OK ? WRITES : 0;
}

EARLY static int uses_of_at(int flags)
{
	return flags & AT_SYMLINK_NOFOLLOW ? 0 : FOLLOWS;
}

#define FORWARD_OPEN(name, folder_fd, arguments, ...)                          \
	DEFINE(int, name, __VA_ARGS__, int flags, ...)                         \
	{                                                                      \
		char room[PATH_MAX];                                           \
		mode_t mode = 0;                                               \
		va_list rest;                                                  \
                                                                               \
		va_start(rest, flags);                                         \
		if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE)       \
			mode = va_arg(rest, mode_t);                           \
		va_end(rest);                                                  \
		return redirect(folder_fd, &path, uses_of_open(flags), room) ? \
			       REAL(name)(UNWRAP arguments, flags, mode) :     \
			       -1;                                             \
	}

/* Each of these also has a twin whose name ends in "64", for which pointers are all the same. */
#define FORWARD_FAMILY(bits)                                                                       \
	FORWARD_OPEN(open##bits, AT_FDCWD, (path), const char *path)                               \
	FORWARD_OPEN(openat##bits, fd, (fd, path), int fd, const char *path)                       \
	FORWARD(int, __open##bits##_2, -1, AT_FDCWD, uses_of_open(flags), (path, flags),           \
		const char *path, int flags)                                                       \
	FORWARD(int, __openat##bits##_2, -1, fd, uses_of_open(flags), (fd, path, flags), int fd,   \
		const char *path, int flags)                                                       \
	FORWARD(FILE *, fopen##bits, NULL, AT_FDCWD, uses_of_mode(mode), (path, mode),             \
		const char *path, const char *mode)                                                \
	FORWARD(FILE *, freopen##bits, NULL, AT_FDCWD, uses_of_mode(mode), (path, mode, file),     \
		const char *path, const char *mode, FILE *file)                                    \
	FORWARD(int, scandir##bits, -1, AT_FDCWD, OPENS | FOLLOWS, (path, list, filter, order),    \
		const char *path, void *list, void *filter, void *order)                           \
	FORWARD(int, scandirat##bits, -1, fd, OPENS | FOLLOWS, (fd, path, list, filter, order),    \
		int fd, const char *path, void *list, void *filter, void *order)                   \
	FORWARD(int, stat##bits, -1, AT_FDCWD, FOLLOWS, (path, status), const char *path,          \
		void *status)                                                                      \
	FORWARD(int, lstat##bits, -1, AT_FDCWD, 0, (path, status), const char *path, void *status) \
	FORWARD(int, fstatat##bits, -1, fd, uses_of_at(flags), (fd, path, status, flags), int fd,  \
		const char *path, void *status, int flags)                                         \
	FORWARD(int, __xstat##bits, -1, AT_FDCWD, FOLLOWS, (version, path, status), int version,   \
		const char *path, void *status)                                                    \
	FORWARD(int, __lxstat##bits, -1, AT_FDCWD, 0, (version, path, status), int version,        \
		const char *path, void *status)                                                    \
	FORWARD(int, __fxstatat##bits, -1, fd, uses_of_at(flags),                                  \
		(version, fd, path, status, flags), int version, int fd, const char *path,         \
		void *status, int flags)

/* NOLINTBEGIN(bugprone-reserved-identifier) */
/* clang-format off */
FORWARD_FAMILY()
FORWARD_FAMILY(64)
FORWARD(DIR *, opendir, NULL, AT_FDCWD, OPENS | FOLLOWS, (path), const char *path)
FORWARD(int, chdir, -1, AT_FDCWD, OPENS | FOLLOWS, (path), const char *path)
FORWARD(int, statx, -1, fd, uses_of_at(flags), (fd, path, flags, mask, status),
	int fd, const char *path, int flags, unsigned int mask, void *status)
FORWARD(int, access, -1, AT_FDCWD, FOLLOWS | uses_of_access(mode), (path, mode),
	const char *path, int mode)
FORWARD(int, eaccess, -1, AT_FDCWD, FOLLOWS | uses_of_access(mode), (path, mode),
	const char *path, int mode)
FORWARD(int, euidaccess, -1, AT_FDCWD, FOLLOWS | uses_of_access(mode), (path, mode),
	const char *path, int mode)
FORWARD(int, faccessat, -1, fd, uses_of_at(flags) | uses_of_access(mode), (fd, path, mode, flags),
	int fd, const char *path, int mode, int flags)
FORWARD(ssize_t, getxattr, -1, AT_FDCWD, FOLLOWS, (path, name, value, size),
	const char *path, const char *name, void *value, size_t size)
FORWARD(ssize_t, lgetxattr, -1, AT_FDCWD, 0, (path, name, value, size),
	const char *path, const char *name, void *value, size_t size)
FORWARD(ssize_t, listxattr, -1, AT_FDCWD, FOLLOWS, (path, list, size),
	const char *path, char *list, size_t size)
FORWARD(ssize_t, llistxattr, -1, AT_FDCWD, 0, (path, list, size),
	const char *path, char *list, size_t size)
/* clang-format on */

/* libudev and others refuse a file that is not on sysfs, so a copy claims to be on /sys. */
#define FORWARD_FILE_SYSTEM(name)                                                               \
	DEFINE(int, name, const char *path, void *status)                                       \
	{                                                                                       \
		char room[PATH_MAX];                                                            \
                                                                                                \
		if (!redirect(AT_FDCWD, &path, FOLLOWS, room))                                  \
			return -1;                                                              \
		return REAL(name)(path == room && copy_original(room) ? "/sys" : path, status); \
	}                                                                                       \
	DEFINE(int, f##name, int fd, void *status)                                              \
	{                                                                                       \
		return redirect_is_copy(fd) ? REAL(name)("/sys", status) :                      \
					      REAL(f##name)(fd, status);                        \
	}

FORWARD_FILE_SYSTEM(statfs)
FORWARD_FILE_SYSTEM(statfs64)
FORWARD_FILE_SYSTEM(statvfs)
FORWARD_FILE_SYSTEM(statvfs64)

/* Turns the path of a copy into its path in /sys, in place. Accepts NULL. */
EARLY static char *restore(char *path)
{
	const char *original = path ? copy_original(path) : NULL;

	return original ? memmove(path, original, strlen(original) + 1) : path;
}

DEFINE(char *, getcwd, char *path, size_t size)
{
	return restore(REAL(getcwd)(path, size));
}

DEFINE(char *, __getcwd_chk, char *path, size_t size, size_t room)
{
	return restore(REAL(__getcwd_chk)(path, size, room));
}

DEFINE(char *, get_current_dir_name, void)
{
	return restore(REAL(get_current_dir_name)());
}

/* The links in /proc name the copies that a process has open. */
DEFINE(ssize_t, readlinkat, int fd, const char *path, char *target, size_t size)
{
	char room[PATH_MAX];
	const ssize_t length =
		redirect(fd, &path, 0, room) ? REAL(readlinkat)(fd, path, target, size) : -1;

	if (length <= 0 || (size_t)length == size || *target != '/' || length >= PATH_MAX)
		return length;
	*(char *)mempcpy(room, target, (size_t)length) = '\0';
	restore(room);
	memset(target, 0, (size_t)length);
	return (char *)mempcpy(target, room, strlen(room)) - target;
}

DEFINE(ssize_t, readlink, const char *path, char *target, size_t size)
{
	return wrapped_readlinkat(AT_FDCWD, path, target, size);
}

DEFINE(ssize_t, __readlinkat_chk, int fd, const char *path, char *target, size_t size, size_t room)
{
	return size > room ? REAL(__readlinkat_chk)(fd, path, target, size, room) :
			     wrapped_readlinkat(fd, path, target, size);
}

DEFINE(ssize_t, __readlink_chk, const char *path, char *target, size_t size, size_t room)
{
	return wrapped___readlinkat_chk(AT_FDCWD, path, target, size, room);
}

/*
 * A verbs device's ibdev_path is under $SYSFS_PATH/node-N. Programs compare its real path with a
 * GPU's to see how near the two are, so this returns what follows that folder, or NULL.
 */
static const char *find_verbs_function(const char *path)
{
	static const char mark[] = "/" SIM_STATE_FOLDER "/sys/node-";
	const char *node = strstr(path, mark);

	return node && redirect_has_node(strtoul(node + strlen(mark), NULL, 10)) ?
		       strchr(node + strlen(mark), '/') :
		       NULL;
}

static bool is_in_cluster(const char *path)
{
	return path && strstr(path, "/" SIM_STATE_FOLDER "/sys/");
}

/*
 * The C library asks the kernel about each name of a path. A provider resolves several long paths
 * in the cluster's folder for each NIC, so for those the kernel is asked once.
 */
static char *resolve_on_host(const char *path)
{
	__typeof__(&canonicalize_file_name) by_library = NEXT_ADDRESS("canonicalize_file_name");
	const int fd = is_in_cluster(path) ? REAL(open)(path, O_PATH | O_CLOEXEC) : -1;
	char link[40], *real = fd < 0 ? NULL : calloc(1, PATH_MAX);

	snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", fd);
	if (real && REAL(readlinkat)(AT_FDCWD, link, real, PATH_MAX - 1) <= 0) {
		free(real);
		real = NULL;
	}
	if (fd >= 0)
		close(fd);
	return real ? real : by_library(path);
}

DEFINE(char *, canonicalize_file_name, const char *path)
{
	char room[PATH_MAX], *real, *in_sys = NULL;
	const char *function;

	real = redirect(AT_FDCWD, &path, FOLLOWS, room) ? resolve_on_host(path) : NULL;
	function = real ? find_verbs_function(real) : NULL;
	if (function && !efasim_path(room, "/sys/bus/pci/devices%s", function))
		in_sys = wrapped_canonicalize_file_name(room);
	if (!in_sys)
		return restore(real);
	free(real);
	return in_sys;
}

/* A path that has nothing to do with the node goes to the real function, with its own failures. */
DEFINE(char *, realpath, const char *path, char *resolved)
{
	char *real;

	if (resolved && !is_in_cluster(path) && !redirect_is_in_sys(path)) {
		real = REAL(realpath)(path, resolved);
		if (!is_in_cluster(real))
			return real;
	}
	real = wrapped_canonicalize_file_name(path);
	if (!real || !resolved)
		return real;
	efasim_path(resolved, "%s", real);
	free(real);
	return resolved;
}

DEFINE(char *, __realpath_chk, const char *path, char *resolved, size_t room)
{
	return room < PATH_MAX ? REAL(__realpath_chk)(path, resolved, room) :
				 wrapped_realpath(path, resolved);
}
/* NOLINTEND(bugprone-reserved-identifier) */
