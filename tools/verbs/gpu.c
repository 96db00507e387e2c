// SPDX-License-Identifier: BSD-2-Clause
#include "tools/verbs/gpu.h"

#include "bench/cuda_driver.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define GPU_PAGE_SIZE ((size_t)2 << 20)

/* Values of CUdevice_attribute and CUmemRangeHandleType. */
#define ATTRIBUTE_CAPABILITY_MAJOR 75
#define ATTRIBUTE_CAPABILITY_MINOR 76
#define ATTRIBUTE_DMA_BUF_SUPPORTED 124
#define HANDLE_TYPE_DMA_BUF_FD 1

int gpu_count(void)
{
	int count = 0;

	if (CUDA_CALL(cuInit, (unsigned int), 0) || CUDA_CALL(cuDeviceGetCount, (int *), &count))
		return 0;
	return count;
}

bool gpu_pci_folder(int gpu, char folder[PATH_MAX])
{
	char address[32] = "", link[PATH_MAX];

	if (CUDA_CALL(cuDeviceGetPCIBusId, (char *, int, int), address, sizeof(address), gpu))
		return false;
	for (char *at = address; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	snprintf(link, sizeof(link), "/sys/bus/pci/devices/%s", address);
	return realpath(link, folder);
}

static long bus_of_folder(const char *folder)
{
	const char *colon = strchr(strrchr(folder, '/'), ':');

	return colon ? strtol(colon + 1, NULL, 16) : 0;
}

/* The more folders two devices share in sysfs, the nearer they are. Bus numbers break a tie. */
static long pci_proximity(const char *nic_path, int gpu)
{
	long shared_folders = 0, gap;
	char path[PATH_MAX];

	if (!gpu_pci_folder(gpu, path))
		return 0;
	for (size_t i = 0; path[i] && path[i] == nic_path[i]; i++)
		shared_folders += path[i] == '/';
	gap = bus_of_folder(nic_path) + 1 - bus_of_folder(path);
	return shared_folders * 1024 - (gap < 0 ? 256 - gap : gap);
}

int gpu_nearest(const struct device *device, int count)
{
	int nearest = count ? 0 : -1;
	char path[PATH_MAX];

	if (!device_pci_folder(device, path))
		return nearest;
	for (int gpu = 1; gpu < count; gpu++)
		if (pci_proximity(path, gpu) > pci_proximity(path, nearest))
			nearest = gpu;
	return nearest;
}

static int gpu_attribute(int gpu, int attribute)
{
	int value = 0;

	CUDA_CALL(cuDeviceGetAttribute, (int *, int, int), &value, attribute, gpu);
	return value;
}

struct gpu_attr gpu_query(int gpu)
{
	struct gpu_attr attr = {
		.capability = 10 * gpu_attribute(gpu, ATTRIBUTE_CAPABILITY_MAJOR) +
			      gpu_attribute(gpu, ATTRIBUTE_CAPABILITY_MINOR),
		.dmabuf = gpu_attribute(gpu, ATTRIBUTE_DMA_BUF_SUPPORTED),
	};

	CUDA_CALL(cuDeviceGetName, (char *, int, int), attr.model, sizeof(attr.model) - 1, gpu);
	CUDA_CALL(cuDeviceTotalMem_v2, (size_t *, int), &attr.memory, gpu);
	return attr;
}

bool gpu_has_p2p(int gpu, const struct device *device)
{
	struct ibv_pd *pd = ibv_alloc_pd(device->context);
	struct ibv_mr *mr = NULL;
	void *context, *memory;
	bool registered;
	int fd;

	if (!pd || CUDA_CALL(cuDevicePrimaryCtxRetain, (void **, int), &context, gpu) ||
	    CUDA_CALL(cuCtxSetCurrent, (void *), context) ||
	    CUDA_CALL(cuMemAlloc_v2, (void **, size_t), &memory, GPU_PAGE_SIZE))
		fail_with_errno("cannot try a registration of GPU memory");
	if (!CUDA_CALL(cuMemGetHandleForAddressRange,
		       (int *, void *, size_t, int, unsigned long long), &fd, memory, GPU_PAGE_SIZE,
		       HANDLE_TYPE_DMA_BUF_FD, 0)) {
		mr = ibv_reg_dmabuf_mr(pd, 0, GPU_PAGE_SIZE, (uintptr_t)memory, fd,
				       IBV_ACCESS_LOCAL_WRITE);
		close(fd);
	}
	if (!mr)
		mr = ibv_reg_mr(pd, memory, GPU_PAGE_SIZE, IBV_ACCESS_LOCAL_WRITE);
	registered = mr != NULL;
	if (mr)
		ibv_dereg_mr(mr);
	ibv_dealloc_pd(pd);
	return registered;
}
