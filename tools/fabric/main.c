// SPDX-License-Identifier: BSD-2-Clause
/*
 * examine-fabric: the helper that tries a provider through libfabric and CUDA. It takes the same
 * settings as the benchmark's program, and returns records (see tools/record.h).
 */
#include "bench/settings.h"
#include "bench/times.h"
#include "include/efakit.h"
#include "tools/data_path.h"
#include "tools/fabric/verify.h"
#include "tools/record.h"

#include <dlfcn.h>

#define EFAKIT_MAJOR_VERSION 1000

_Static_assert(EXIT_NOT_OFFERED == HELPER_EXIT_NOT_OFFERED, "the commands read this exit status");

/* Returns NULL for any provider but efakit's. */
static const struct efakit_domain_ops *open_efakit_ops(const struct endpoint *endpoint)
{
	void *ops;

	return fi_open_ops(&endpoint->domain->fid, EFAKIT_DOMAIN_OPS, 0, &ops, NULL) ? NULL : ops;
}

static enum data_path data_path_of(const struct endpoint *endpoint)
{
	const struct efakit_domain_ops *ops;

	if (settings.gpu < 0)
		return DATA_PATH_HOST;
	ops = open_efakit_ops(endpoint);
	if (!ops)
		return DATA_PATH_GPU_UNKNOWN;
	return ops->is_reachable(endpoint->mr) ? DATA_PATH_GPUDIRECT : DATA_PATH_BOUNCE;
}

static const char *p2p_reason(const struct endpoint *endpoint)
{
	const struct efakit_domain_ops *ops = settings.gpu < 0 ? NULL : open_efakit_ops(endpoint);
	const char *reason = NULL;

	if (ops)
		ops->p2p_verdict(endpoint->domain, FI_HMEM_CUDA, (int)settings.gpu, &reason);
	return reason ? reason : "";
}

static json_t *version_to_json(uint32_t version)
{
	return json_sprintf("%u.%u", FI_MAJOR(version), FI_MINOR(version));
}

static void report_library(void)
{
	Dl_info library;

	REQUIRE(dladdr(dlsym(RTLD_DEFAULT, "fi_version"), &library));
	record_write(json_pack("{so}", "path", text_to_json(library.dli_fname)));
}

static void report_provider(void)
{
	static struct endpoint endpoint;
	uint32_t version;

	endpoint_open(&endpoint, endpoint_getinfo(false));
	version = endpoint.info->fabric_attr->prov_version;
	record_write(json_pack(
		"{sb so so ss ss}", "efakit", FI_MAJOR(version) >= EFAKIT_MAJOR_VERSION, "version",
		version_to_json(version), "libfabric", version_to_json(fi_version()), "path",
		data_paths[data_path_of(&endpoint)].name, "reason", p2p_reason(&endpoint)));
	endpoint_close(&endpoint);
}

static void report_verification(void)
{
	static struct pair pair;
	unsigned int checked;

	settings.max_size = VERIFY_BUFFER_SIZE;
	pair_start(&pair);
	pair_connect(&pair);
	checked = verify_operations(&pair);
	/* A forked server shares the client's output, so only a listening server reports too. */
	if (pair.is_client || settings.listen)
		record_write(json_pack("{si ss}", "operations", (int)checked, "path",
				       data_paths[data_path_of(&pair.endpoint)].name));
	pair_finish(&pair);
}

static void write_bandwidth_record(size_t size, double microseconds)
{
	record_write(json_pack("{sf}", "gigabytes_per_second", (double)size / microseconds / 1000));
}

static void report_bandwidth(void)
{
	time_stream(write_bandwidth_record);
}

static const struct mode modes[] = {
	{ "library", report_library, "the path of the libfabric that is loaded" },
	{ "probe", report_provider, "which provider loads, and its P2P verdict" },
	{ "verify", report_verification,
	  "checks every byte of messages, RMA and atomics of many sizes" },
	{ "bandwidth", report_bandwidth, "the rate of a stream of messages, for each size" },
};

int main(int argc, char **argv)
{
	record_stream_open();
	set_failure_reporter(record_write_error);
	return run_mode(argc, argv, modes, ARRAY_SIZE(modes));
}
