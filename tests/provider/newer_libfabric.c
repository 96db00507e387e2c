// SPDX-License-Identifier: BSD-2-Clause
/* Preloaded before a libfabric, this library makes it report the version in MOCK_LIBFABRIC. */
#include <rdma/fabric.h>
#include <stdlib.h>

uint32_t fi_version(void)
{
	const char *text = getenv("MOCK_LIBFABRIC");
	char *dot = NULL;
	const unsigned long major = text ? strtoul(text, &dot, 10) : 0;

	return (uint32_t)FI_VERSION(major, dot && *dot ? strtoul(dot + 1, NULL, 10) : 0);
}
