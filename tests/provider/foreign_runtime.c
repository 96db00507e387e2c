// SPDX-License-Identifier: BSD-2-Clause
/*
 * A mock of the calls by which a program finds Neuron, ROCm or Gaudi devices. It has as many
 * devices as MOCK_DEVICES says. A test links it into a folder under the name of one of those
 * runtimes.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define HSA_STATUS_ERROR_NOT_INITIALIZED 0x100b

int nrt_get_total_nc_count(uint32_t *count);
int synDeviceGetCount(uint32_t *count);
int hsa_system_get_info(int attribute, void *value);

static uint32_t devices(void)
{
	const char *text = getenv("MOCK_DEVICES");

	return text ? (uint32_t)strtoul(text, NULL, 10) : 0;
}

int nrt_get_total_nc_count(uint32_t *count)
{
	*count = devices();
	return 0;
}

int synDeviceGetCount(uint32_t *count)
{
	*count = devices();
	return 0;
}

int hsa_system_get_info(int attribute, void *value)
{
	*(uint16_t *)value = 1;
	return devices() ? 0 : HSA_STATUS_ERROR_NOT_INITIALIZED;
}

__attribute__((constructor)) static void announce(void)
{
	if (getenv("MOCK_ANNOUNCES"))
		fputs("the runtime was loaded\n", stderr);
}
