// SPDX-License-Identifier: BSD-2-Clause
#include "base/paths.h"

#include <dlfcn.h>
#include <errno.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

int efasim_path(char path[PATH_MAX], const char *format, ...)
{
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = vsnprintf(path, PATH_MAX, format, arguments);
	va_end(arguments);
	return length >= 0 && length < PATH_MAX ? 0 : -ENAMETOOLONG;
}

/* Puts the folder of the file that holds this code in @actual. Returns the configured folder. */
static const char *locate_self(char actual[PATH_MAX])
{
	static const char marker;
	Dl_info self;
	const bool library = dladdr(&marker, &self) && strstr(self.dli_fname, "/libefasim.so");

	if (!realpath(library ? self.dli_fname : "/proc/self/exe", actual))
		return NULL;
	*strrchr(actual, '/') = '\0';
	return library ? LIBDIR : BINDIR;
}

int efasim_installed_path(char path[PATH_MAX], const char *configured)
{
	char actual[PATH_MAX];
	const char *home = locate_self(actual);
	size_t shared = 0, actual_length, rest_length;

	if (!home)
		return efasim_path(path, "%s", configured);
	/* @shared ends the folders that the two configured paths have in common. */
	for (size_t i = 0;; i++) {
		if ((!home[i] || home[i] == '/') && (!configured[i] || configured[i] == '/'))
			shared = i;
		if (!home[i] || home[i] != configured[i])
			break;
	}
	actual_length = strlen(actual);
	rest_length = strlen(home + shared);
	if (actual_length < rest_length ||
	    strcmp(actual + actual_length - rest_length, home + shared) != 0)
		return efasim_path(path, "%s", configured);
	return efasim_path(path, "%.*s%s", (int)(actual_length - rest_length), actual,
			   configured + shared);
}

static int make_folder(const char *path)
{
	return !mkdir(path, 0700) || errno == EEXIST ? 0 : -errno;
}

/* This does not recurse, as its caller may be a thread with a small stack. */
int efasim_make_folders(const char *path)
{
	char parent[PATH_MAX];
	int status = make_folder(path);

	if (status != -ENOENT || !*path)
		return status;
	status = efasim_path(parent, "%s", path);
	for (char *slash = parent; !status && (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		status = make_folder(parent);
		*slash = '/';
	}
	return status ? status : make_folder(path);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	remove(path);
	return 0;
}

void efasim_remove_tree(const char *path)
{
	nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
