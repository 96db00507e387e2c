// SPDX-License-Identifier: BSD-2-Clause
/*
 * A libfabric that can serve an accelerator has loaded and started its runtime before any provider.
 * So no runtime is loaded or started here, which could bring threads and signal handlers.
 */
#include "mem/foreign.h"

#include "base/base.h"

#include <dlfcn.h>
#include <strings.h>

#define HSA_SYSTEM_INFO_VERSION_MAJOR 0

/* Calls a function that stores a number of devices, and returns 0 if it could. */
static bool runtime_counts_devices(void *library, const char *function)
{
	int (*count)(uint32_t *) = (int (*)(uint32_t *))dlsym(library, function);
	uint32_t devices = 0;

	return count && !count(&devices) && devices;
}

static bool neuron_has_devices(void *library)
{
	return runtime_counts_devices(library, "nrt_get_total_nc_count");
}

/* Only a libfabric that can serve Gaudi has initialised the runtime, which cannot be undone. */
static bool synapse_has_devices(void *library)
{
	return runtime_counts_devices(library, "synDeviceGetCount");
}

/* The runtime does not start without a GPU, and answers nothing until it has started. */
static bool rocm_has_devices(void *library)
{
	int (*ask)(int, void *) = (int (*)(int, void *))dlsym(library, "hsa_system_get_info");
	uint16_t version;

	return ask && !ask(HSA_SYSTEM_INFO_VERSION_MAJOR, &version);
}

/* libfabric's FI_HMEM, if set, lists the only kinds of memory to use, with semicolons between. */
static bool hmem_allows(const char *label)
{
	const char *entry = getenv("FI_HMEM");

	if (!entry || !*entry)
		return true;
	for (size_t length; *entry; entry += length + !!entry[length]) {
		length = strcspn(entry, ";");
		if (length == strlen(label) && !strncasecmp(entry, label, length))
			return true;
	}
	return false;
}

const char *foreign_accelerator(void)
{
	static const char *_Atomic found;
	static const struct {
		const char *name, *label, *library;
		bool (*has_devices)(void *library);
	} runtimes[] = {
		{ "AWS Neuron", "neuron", "libnrt.so.1", neuron_has_devices },
		{ "AMD ROCm", "rocr", "libhsa-runtime64.so.1", rocm_has_devices },
		{ "AMD ROCm", "rocr", "libhsa-runtime64.so", rocm_has_devices },
		{ "Intel Gaudi", "synapseai", "libSynapse.so", synapse_has_devices },
	};

	for (size_t i = 0; i < ARRAY_SIZE(runtimes) && !found; i++) {
		void *library = hmem_allows(runtimes[i].label) ?
					dlopen(runtimes[i].library, RTLD_NOW | RTLD_NOLOAD) :
					NULL;

		if (library && runtimes[i].has_devices(library))
			found = runtimes[i].name;
		if (library)
			dlclose(library);
	}
	return found;
}
