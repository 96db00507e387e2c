/* SPDX-License-Identifier: BSD-2-Clause */
/* The names of a GPU, which CUDA, NVML and nvidia-smi each write in their own way. */
#ifndef SIM_CUDA_IDENTITY_H
#define SIM_CUDA_IDENTITY_H

#include "fake_cuda/call.h"

#include <stdio.h>
#include <stdlib.h>

struct gpu_text {
	char text[48];
};

static inline struct sim_pci_function gpu_function(const struct sim_node *node, int gpu)
{
	return efasim_pci_find(&node->profile, 0, SIM_PCI_GPU, (uint32_t)gpu);
}

/* CUDA gives the PCI domain four digits, and NVML gives it eight. */
static inline struct gpu_text gpu_bus_id(const struct sim_node *node, int gpu, int domain_digits)
{
	const struct sim_pci_function function = gpu_function(node, gpu);
	struct gpu_text id;

	snprintf(id.text, sizeof(id.text), "%0*X:%02X:%02X.%X", domain_digits,
		 SIM_PCI_ADDRESS(&function));
	return id;
}

/* Returns the GPU at "[domain:]bus:device[.function]", or -1. */
static inline int gpu_at_bus_id(const struct sim_node *node, const char *id)
{
	unsigned long fields[3] = { 0 }, number = 0;
	char *end = NULL;
	int count = 0;

	for (; count < 3 && (!end || *end == ':'); count++) {
		fields[0] = fields[1];
		fields[1] = fields[2];
		fields[2] = strtoul(end ? end + 1 : id, &end, 16);
	}
	if (*end == '.')
		number = strtoul(end + 1, &end, 16);
	for (int gpu = 0; count > 1 && !*end && gpu < (int)node->profile.gpus; gpu++) {
		const struct sim_pci_function function = gpu_function(node, gpu);

		if (function.domain == fields[0] && function.bus == fields[1] &&
		    function.slot == fields[2] && function.function == number)
			return gpu;
	}
	return -1;
}

static inline struct gpu_text gpu_uuid_text(const struct sim_node *node, int gpu)
{
	const CUuuid uuid = gpu_uuid(node, gpu);
	struct gpu_text id = { "GPU" };

	for (size_t i = 0, length = 3; i < sizeof(uuid.bytes); i++)
		length += (size_t)snprintf(id.text + length, sizeof(id.text) - length, "%s%02x",
					   !i || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
					   (uint8_t)uuid.bytes[i]);
	return id;
}

#endif
