/* SPDX-License-Identifier: BSD-2-Clause */
/* The machine's GPUs, as CUDA's driver shows them. Without a driver there are none. */
#ifndef TOOLS_VERBS_GPU_H
#define TOOLS_VERBS_GPU_H

#include "tools/verbs/device.h"

struct gpu_attr {
	char model[80];
	size_t memory;
	int capability; /* 90 for compute capability 9.0 */
	bool dmabuf;
};

/* Initialises CUDA, so it comes before the other calls. */
int gpu_count(void);

/* Finds the real path of the GPU's folder in sysfs. */
bool gpu_pci_folder(int gpu, char folder[PATH_MAX]);

/* Of @count GPUs, the one that is nearest to @device on the PCI bus; -1 if @count is 0. */
int gpu_nearest(const struct device *device, int count);

struct gpu_attr gpu_query(int gpu);

/* Whether @device can register memory of @gpu, as a dma-buf or by its address. */
bool gpu_has_p2p(int gpu, const struct device *device);

#endif
