/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading an INI file as people save them, with a line number for every mistake. */
#ifndef SIM_INI_FILE_H
#define SIM_INI_FILE_H

#include "base/paths.h"

struct sim_ini {
	const char *path;
	const char *what; /* for messages, such as "profile" */

	/* The lines of this section have no keys: each comes whole, under the section's name. */
	const char *list_section;

	/* @name is section.key. Returns 0, or -EINVAL after filling @error. */
	int (*set)(void *context, const char *name, char *value, struct sim_error *error);
	void *context;

	bool keeps_message; /* an error from @set gets no file and line put in front of it */
};

int efasim_ini_read(const struct sim_ini *ini, struct sim_error *error);

/* A relative path in a file starts at that file. Returns @name, or @resolved after filling it. */
const char *efasim_ini_resolve(const char *file, const char *name, char resolved[PATH_MAX]);

#endif
