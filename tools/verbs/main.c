// SPDX-License-Identifier: BSD-2-Clause
/*
 * examine-verbs: the helper that looks at the devices through verbs and CUDA. It returns records
 * (see tools/record.h).
 */
#include "tools/record.h"
#include "tools/verbs/behaviour.h"
#include "tools/verbs/gpu.h"
#include "tools/verbs/profile.h"

#include <stdlib.h>
#include <string.h>

#define MAX_NICS 256

static void report_nics(const struct device *devices, int count)
{
	const int gpus = gpu_count();

	for (const struct device *device = devices; device < devices + count; device++)
		record_write(json_pack("{so si si sb sb sb}", "name",
				       text_to_json(ibv_get_device_name(device->context->device)),
				       "part", (int)device->attr.vendor_part_id, "nearest_gpu",
				       gpu_nearest(device, gpus), "port_up",
				       device->port_attr.state == IBV_PORT_ACTIVE, "rdma_read",
				       device_has(device, DEVICE_HAS_READ), "rdma_write",
				       device_has(device, DEVICE_HAS_WRITE)));
}

static void report_profile(const struct device *devices, int count)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		fail_with_errno("cannot write the profile");
	profile_write(out, devices, count);
	if (fclose(out))
		fail_with_errno("cannot write the profile");
	record_write(json_pack("{so}", "profile", text_to_json(text)));
	free(text);
}

static void report_behaviour(const struct device *devices, int count)
{
	behaviour_run_tests(&devices[0]);
}

static const struct mode {
	const char *name;
	void (*run)(const struct device *devices, int count);
} modes[] = {
	{ .name = "nics", .run = report_nics },
	{ .name = "profile", .run = report_profile },
	{ .name = "behaviour", .run = report_behaviour },
	{ 0 },
};

int main(int argc, char **argv)
{
	static struct device devices[MAX_NICS];
	const struct mode *mode = modes;
	int count;

	while (argc == 2 && mode->name && strcmp(argv[1], mode->name) != 0)
		mode++;
	if (argc != 2 || !mode->name) {
		fputs("usage: examine-verbs nics|profile|behaviour\n", stderr);
		return 2;
	}
	record_stream_open();
	count = devices_open(devices, MAX_NICS);
	if (!count) {
		record_write_error("there is no EFA device");
		return HELPER_EXIT_NOT_OFFERED;
	}
	mode->run(devices, count);
	return 0;
}
