/* SPDX-License-Identifier: BSD-2-Clause */
/* What both `efasim doctor` and `efasim selftest` ask the helpers: which NICs, which provider. */
#ifndef TOOLS_SURVEY_H
#define TOOLS_SURVEY_H

#include "tools/data_path.h"
#include "tools/helper.h"

#define NO_GPU (-1)

struct nic_summary {
	char name[64];
	int part, nearest_gpu;
	bool port_up, rdma_read, rdma_write;
};

struct nic_list {
	struct nic_summary *nics; /* the caller frees it */
	size_t count;
	bool broken; /* the helper failed, crashed or hung, so there may be NICs after all */
	enum helper_outcome outcome;
	char error[512];
};

/* Lists the EFAs that verbs can open. */
struct nic_list survey_nics(void);

struct provider_probe {
	enum helper_outcome outcome;
	char text[512]; /* "efakit 1000.1 on libfabric 2.6", or what went wrong */
	bool is_efakit;
	char version[16], libfabric_version[16];
	enum data_path path;
	char reason[256]; /* the provider's reason for its P2P verdict, or "" */
};

/* Opens an endpoint on the first NIC, and registers a buffer on @gpu or in host memory. */
struct provider_probe survey_provider(enum helper_provider provider, bool simulated, int gpu);

/* Returns a new object with the probe's outcome and, if it succeeded, the provider's versions. */
json_t *provider_probe_to_json(const struct provider_probe *probe);

#endif
