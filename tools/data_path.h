/* SPDX-License-Identifier: BSD-2-Clause */
/* How the NIC gets at a buffer's data. Records and JSON reports give it by name. */
#ifndef TOOLS_DATA_PATH_H
#define TOOLS_DATA_PATH_H

#include <string.h>

enum data_path {
	DATA_PATH_HOST,
	DATA_PATH_GPUDIRECT,
	DATA_PATH_BOUNCE,
	DATA_PATH_GPU_UNKNOWN, /* GPU memory, of a provider that does not tell its path */
};

static const struct {
	const char *name, *text;
} data_paths[] = {
	[DATA_PATH_HOST] = { "host", "host memory" },
	[DATA_PATH_GPUDIRECT] = { "gpudirect", "GPUDirect" },
	[DATA_PATH_BOUNCE] = { "bounce", "bounce buffers" },
	[DATA_PATH_GPU_UNKNOWN] = { "unknown", "GPU memory" },
};

static inline enum data_path data_path_from_name(const char *name)
{
	int path = 0;

	while (path < DATA_PATH_GPU_UNKNOWN && strcmp(name, data_paths[path].name) != 0)
		path++;
	return (enum data_path)path;
}

#endif
