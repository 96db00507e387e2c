/* SPDX-License-Identifier: BSD-2-Clause */
/* The NICs' files in /dev/infiniband, all of which are /dev/null here. */
#ifndef SIM_DEVICE_FILES_H
#define SIM_DEVICE_FILES_H

#include <string.h>

#define SIM_DEVICE_FILES "/dev/infiniband/uverbs"

/* The declarations promise a path, but the real functions answer NULL with an error. */
static inline const char *sim_redirect(const char *volatile path)
{
	return path && !strncmp(path, SIM_DEVICE_FILES, strlen(SIM_DEVICE_FILES)) ? "/dev/null" :
										    path;
}

#endif
