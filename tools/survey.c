// SPDX-License-Identifier: BSD-2-Clause
#include "tools/survey.h"

#include <stdio.h>
#include <stdlib.h>

static bool parse_nic(json_t *record, struct nic_summary *nic)
{
	int port_up, rdma_read, rdma_write;
	const char *name;

	if (json_unpack(record, "{ss si si sb sb sb}", "name", &name, "part", &nic->part,
			"nearest_gpu", &nic->nearest_gpu, "port_up", &port_up, "rdma_read",
			&rdma_read, "rdma_write", &rdma_write))
		return false;
	snprintf(nic->name, sizeof(nic->name), "%s", name);
	nic->port_up = port_up;
	nic->rdma_read = rdma_read;
	nic->rdma_write = rdma_write;
	return true;
}

struct nic_list survey_nics(void)
{
	const struct helper_call call = { .program = HELPER_VERBS,
					  .arguments = { "nics" },
					  .quiet = true };
	struct nic_list list = { 0 };
	struct helper_result result;
	json_t *record;
	size_t i;

	helper_run(&call, &result);
	list.outcome = result.outcome;
	snprintf(list.error, sizeof(list.error), "%s", result.error);
	/* A machine without rdma-core cannot start the helper, and has no usable EFA either. */
	list.broken = result.outcome == HELPER_FAILED || result.outcome == HELPER_CRASHED ||
		      result.outcome == HELPER_HUNG;
	if (result.outcome == HELPER_SUCCEEDED)
		list.nics = calloc(json_array_size(result.records), sizeof(*list.nics));
	json_array_foreach(result.records, i, record)
		if (list.nics && parse_nic(record, &list.nics[list.count]))
			list.count++;
	helper_result_free(&result);
	return list;
}

static const char *provider_name(const struct provider_probe *probe)
{
	return probe->is_efakit ? "efakit" : "stock";
}

struct provider_probe survey_provider(enum helper_provider provider, bool simulated, int gpu)
{
	char gpu_setting[32];
	const struct helper_call call = { .program = HELPER_FABRIC,
					  .arguments = { "probe", gpu_setting },
					  .provider = provider,
					  .simulated = simulated };
	const char *version, *libfabric_version, *path, *reason;
	struct provider_probe probe = { 0 };
	struct helper_result result;
	int is_efakit;

	snprintf(gpu_setting, sizeof(gpu_setting), "gpu=%d", gpu);
	helper_run(&call, &result);
	if (helper_unpack(&result, "{sb ss ss ss ss}", "efakit", &is_efakit, "version", &version,
			  "libfabric", &libfabric_version, "path", &path, "reason", &reason)) {
		probe.is_efakit = is_efakit;
		probe.path = data_path_from_name(path);
		snprintf(probe.version, sizeof(probe.version), "%s", version);
		snprintf(probe.libfabric_version, sizeof(probe.libfabric_version), "%s",
			 libfabric_version);
		snprintf(probe.reason, sizeof(probe.reason), "%s", reason);
		snprintf(probe.text, sizeof(probe.text), "%s %s on libfabric %s",
			 provider_name(&probe), version, libfabric_version);
	} else {
		snprintf(probe.text, sizeof(probe.text), "%s", result.error);
	}
	probe.outcome = result.outcome;
	helper_result_free(&result);
	return probe;
}

json_t *provider_probe_to_json(const struct provider_probe *probe)
{
	const char *outcome = helper_outcome_name(probe->outcome);

	if (probe->outcome != HELPER_SUCCEEDED)
		return json_pack("{ss}", "outcome", outcome);
	return json_pack("{ss ss ss ss}", "outcome", outcome, "provider", provider_name(probe),
			 "version", probe->version, "libfabric", probe->libfabric_version);
}
