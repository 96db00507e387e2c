// SPDX-License-Identifier: BSD-2-Clause
/*
 * glob(), ftw() and nftw(). The C library's own walks call the kernel directly, so in /sys they are
 * made to use the functions of calls.c.
 */
#include "fake_sysfs/redirect.h"
#include "intercept/next.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(sizeof(struct stat) == sizeof(struct stat64) && sizeof(glob_t) == sizeof(glob64_t),
	       "the functions whose names end in 64 are the same as the others");

static void *glob_open(const char *path)
{
	return opendir(path);
}

static struct dirent *glob_read(void *folder)
{
	return readdir(folder);
}

static void glob_close(void *folder)
{
	closedir(folder);
}

SIM_EXPORT int glob(const char *restrict pattern, int flags, int (*on_error)(const char *, int),
		    glob_t *restrict paths)
{
	int result;

	if (flags & GLOB_ALTDIRFUNC || !redirect_is_in_sys(pattern))
		return NEXT(glob)(pattern, flags, on_error, paths);
	paths->gl_opendir = glob_open;
	paths->gl_readdir = glob_read;
	paths->gl_closedir = glob_close;
	paths->gl_stat = stat;
	paths->gl_lstat = lstat;
	result = NEXT(glob)(pattern, flags | GLOB_ALTDIRFUNC, on_error, paths);
	paths->gl_flags &= ~GLOB_ALTDIRFUNC;
	return result;
}

/* A walk of nftw(), or of ftw() if it has @visit_plainly. */
struct tour {
	__nftw_func_t visit;
	__ftw_func_t visit_plainly;
	int flags;
	int start_fd; /* the folder that the caller was in */
	void *seen; /* the folders so far, as a tree of <search.h>, unless links are not followed */
	char path[PATH_MAX];
};

static int tour_entry(struct tour *tour, struct FTW place);

static int compare_files(const void *a, const void *b)
{
	const struct stat *one = a, *other = b;

	if (one->st_dev != other->st_dev)
		return one->st_dev < other->st_dev ? -1 : 1;
	return (one->st_ino > other->st_ino) - (one->st_ino < other->st_ino);
}

/* Returns 1 if the folder is new to the tour, 0 if it is not, or -1. */
static int tour_remember(struct tour *tour, const struct stat *status)
{
	struct stat *kept;

	if (tfind(status, &tour->seen, compare_files))
		return 0;
	kept = malloc(sizeof(*kept));
	if (!kept)
		return -1;
	*kept = *status;
	if (tsearch(kept, &tour->seen, compare_files))
		return 1; /* cppcheck-suppress memleak ; the tree keeps it */
	free(kept);
	return -1;
}

static int tour_visit(struct tour *tour, const struct stat *status, int type, struct FTW place)
{
	char parent[PATH_MAX];

	if (tour->visit_plainly)
		return tour->visit_plainly(tour->path, status, type == FTW_SLN ? FTW_NS : type);
	efasim_path(parent, "%.*s.", place.base, tour->path);
	if (tour->flags & FTW_CHDIR && (fchdir(tour->start_fd) || chdir(parent)))
		return -1;
	return tour->visit(tour->path, status, type, &place);
}

static bool tour_says(const struct tour *tour, int result, int action)
{
	return tour->flags & FTW_ACTIONRETVAL && result == action;
}

static int tour_children(struct tour *tour, struct dirent **names, int count, int level)
{
	const size_t length = strlen(tour->path);
	int result = 0;

	for (int i = 0; i < count && !result; i++) {
		if (length + strlen(names[i]->d_name) + 2 > PATH_MAX) {
			errno = ENAMETOOLONG;
			return -1;
		}
		stpcpy(stpcpy(tour->path + length, "/"), names[i]->d_name);
		result = tour_entry(tour, (struct FTW){ .base = (int)length + 1, .level = level });
		tour->path[length] = '\0';
	}
	return tour_says(tour, result, FTW_SKIP_SIBLINGS) ? 0 : result;
}

static int is_child(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int tour_folder(struct tour *tour, const struct stat *status, struct FTW place)
{
	struct dirent **names;
	const int count = scandirat(tour->start_fd, tour->path, &names, is_child, NULL);
	int result;

	if (count < 0)
		return errno == EACCES ? tour_visit(tour, status, FTW_DNR, place) : -1;
	result = tour->flags & FTW_DEPTH ? 0 : tour_visit(tour, status, FTW_D, place);
	if (!result)
		result = tour_children(tour, names, count, place.level + 1);
	if (!result && tour->flags & FTW_DEPTH)
		result = tour_visit(tour, status, FTW_DP, place);
	for (int i = 0; i < count; i++)
		free(names[i]);
	free(names);
	return result;
}

static int tour_entry(struct tour *tour, struct FTW place)
{
	const bool follows = !(tour->flags & FTW_PHYS);
	struct stat status;
	int result;

	if (fstatat(tour->start_fd, tour->path, &status, follows ? 0 : AT_SYMLINK_NOFOLLOW)) {
		if (!fstatat(tour->start_fd, tour->path, &status, AT_SYMLINK_NOFOLLOW))
			result = tour_visit(tour, &status, FTW_SLN, place);
		else
			result = place.level ? tour_visit(tour, &status, FTW_NS, place) : -1;
	} else if (!S_ISDIR(status.st_mode)) {
		result = tour_visit(tour, &status, S_ISLNK(status.st_mode) ? FTW_SL : FTW_F, place);
	} else if ((result = follows ? tour_remember(tour, &status) : 1) > 0) {
		result = tour_folder(tour, &status, place);
	}
	return tour_says(tour, result, FTW_SKIP_SUBTREE) ? 0 : result;
}

static int tour_run(struct tour *tour, const char *path)
{
	size_t length = strlen(path);
	const char *slash;
	int result;

	while (length > 1 && path[length - 1] == '/')
		length--;
	efasim_path(tour->path, "%.*s", (int)length, path);
	slash = strrchr(tour->path, '/');
	tour->start_fd = tour->flags & FTW_CHDIR ? open(".", O_RDONLY | O_CLOEXEC) : AT_FDCWD;
	if (tour->start_fd == -1)
		return -1;
	result =
		tour_entry(tour, (struct FTW){ .base = slash ? (int)(slash - tour->path) + 1 : 0 });
	tdestroy(tour->seen, free);
	if (tour->start_fd != AT_FDCWD) {
		result = fchdir(tour->start_fd) ? -1 : result;
		close(tour->start_fd);
	}
	return tour_says(tour, result, FTW_SKIP_SIBLINGS) ? 0 : result;
}

SIM_EXPORT int nftw(const char *path, __nftw_func_t visit, int descriptors, int flags)
{
	if (!redirect_is_in_sys(path))
		return NEXT(nftw)(path, visit, descriptors, flags);
	return tour_run(&(struct tour){ .visit = visit, .flags = flags }, path);
}

SIM_EXPORT int ftw(const char *path, __ftw_func_t visit, int descriptors)
{
	if (!redirect_is_in_sys(path))
		return NEXT(ftw)(path, visit, descriptors);
	return tour_run(&(struct tour){ .visit_plainly = visit }, path);
}

SIM_EXPORT int glob64(const char *restrict pattern, int flags, int (*on_error)(const char *, int),
		      glob64_t *restrict paths)
{
	return glob(pattern, flags, on_error, (glob_t *)paths);
}

SIM_EXPORT int nftw64(const char *path, __nftw64_func_t visit, int descriptors, int flags)
{
	return nftw(path, (__nftw_func_t)visit, descriptors, flags);
}

SIM_EXPORT int ftw64(const char *path, __ftw64_func_t visit, int descriptors)
{
	return ftw(path, (__ftw_func_t)visit, descriptors);
}
