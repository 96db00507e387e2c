// SPDX-License-Identifier: BSD-2-Clause
#include "tools/doctor_checks.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MIN_MEMLOCK_BYTES (4 << 20)
#define MIN_SHM_MIB 256

/* The PCI device ids of EFAs are 0xefa0 and up. */
#define IS_EFA_DEVICE_ID(id) ((id) >> 4 == 0xefa)

/* Returns the number in a file of sysfs or procfs, or 0 if there is no such file. */
static long read_number(const char *path)
{
	FILE *file = fopen(path, "r");
	char line[32];
	long number = 0;

	if (!file)
		return 0;
	if (fgets(line, sizeof(line), file))
		number = strtol(line, NULL, 0);
	fclose(file);
	return number;
}

static json_t *gpu_to_json(int gpu)
{
	return gpu == NO_GPU ? json_null() : json_integer(gpu);
}

struct check check_nic(const struct nic_summary *nic)
{
	struct check check =
		check_new("device", json_pack("{ss si sb sb sb so}", "nic", nic->name, "part",
					      nic->part, "port_up", nic->port_up, "rdma_read",
					      nic->rdma_read, "rdma_write", nic->rdma_write,
					      "nearest_gpu", gpu_to_json(nic->nearest_gpu)));
	char gpu[32] = "";

	if (nic->nearest_gpu != NO_GPU)
		snprintf(gpu, sizeof(gpu), "; nearest GPU %d", nic->nearest_gpu);
	check_conclude(&check, CHECK_OK, NULL, "%s: part %#x, port %s%s%s%s", nic->name,
		       (unsigned int)nic->part, nic->port_up ? "up" : "down",
		       nic->rdma_read ? ", RDMA read" : "", nic->rdma_write ? ", RDMA write" : "",
		       gpu);
	return check;
}

struct check check_down_port(const struct nic_summary *nic)
{
	struct check check = check_new("devices", json_pack("{ss}", "nic", nic->name));

	check_conclude(&check, CHECK_PROBLEM, "look for the efa driver's messages in dmesg",
		       "a port is down, on %s", nic->name);
	return check;
}

static bool pci_bus_has_efa(void)
{
	const char *sysfs = getenv("SYSFS_PATH");
	char pattern[PATH_MAX];
	bool found = false;
	glob_t files;

	snprintf(pattern, sizeof(pattern), "%s/bus/pci/devices/*/device",
		 sysfs && *sysfs ? sysfs : "/sys");
	if (glob(pattern, 0, NULL, &files))
		return false;
	for (size_t i = 0; i < files.gl_pathc && !found; i++)
		found = IS_EFA_DEVICE_ID(read_number(files.gl_pathv[i]));
	globfree(&files);
	return found;
}

struct check check_missing_nics(const struct nic_list *list)
{
	const bool on_pci_bus = pci_bus_has_efa();
	struct check check = check_new("devices", json_pack("{sb}", "on_pci_bus", on_pci_bus));

	check_add_outcome(&check, "outcome", list->outcome);
	if (list->broken)
		check_conclude(
			&check, CHECK_PROBLEM,
			"try ibv_devinfo and nvidia-smi, and look for their drivers in dmesg",
			"the devices cannot be listed: %s", list->error);
	else if (on_pci_bus)
		check_conclude(
			&check, CHECK_PROBLEM,
			"install AWS's EFA software; in a container, pass /dev/infiniband through",
			"an EFA is on the PCI bus, but verbs cannot open it");
	else
		check_conclude(
			&check, CHECK_NOTE,
			"`efasim run -- COMMAND` simulates one, and the checks below use the simulator",
			"there is no EFA here");
	return check;
}

struct check check_libfabric(void)
{
	const struct helper_call call = { .program = HELPER_FABRIC,
					  .arguments = { "library" },
					  .quiet = true };
	struct check check = check_new("libfabric", NULL);
	struct helper_result result;
	const char *path;

	helper_run(&call, &result);
	if (helper_unpack(&result, "{ss}", "path", &path)) {
		check_add_fact(&check, "path", json_string(path));
		check_conclude(&check, CHECK_OK, NULL, "%s", path);
	} else {
		check_conclude(&check, CHECK_PROBLEM,
			       "install libfabric, or put its folder in LD_LIBRARY_PATH",
			       "none is found that loads: %s", result.error);
	}
	check_add_outcome(&check, "outcome", result.outcome);
	helper_result_free(&result);
	return check;
}

/* `efasim run` selects efakit's provider by itself. */
static struct provider_probe probe_efakit(bool simulated, int gpu)
{
	return survey_provider(simulated ? PROVIDER_FROM_ENVIRONMENT : PROVIDER_EFAKIT, simulated,
			       gpu);
}

struct check check_provider(bool simulated)
{
	const struct provider_probe probe = probe_efakit(simulated, NO_GPU);
	struct check check = check_new("provider", provider_probe_to_json(&probe));

	if (probe.is_efakit)
		check_conclude(&check, CHECK_OK, NULL, "%s works", probe.text);
	else
		check_conclude(&check, CHECK_PROBLEM, "FI_LOG_LEVEL=warn efasim doctor says more",
			       "efakit's provider does not work: %s%s", probe.text,
			       probe.outcome == HELPER_SUCCEEDED ? " loads instead" : "");
	return check;
}

struct check check_selection(void)
{
	const struct provider_probe probe =
		survey_provider(PROVIDER_FROM_ENVIRONMENT, false, NO_GPU);
	struct check check = check_new("selection", provider_probe_to_json(&probe));

	if (probe.is_efakit)
		check_conclude(&check, CHECK_OK, NULL,
			       "programs that start from here load efakit's provider");
	else
		check_conclude(&check, CHECK_NOTE, "switch it on with: eval \"$(efasim env)\"",
			       "programs that start from here do not load efakit's provider");
	return check;
}

struct check check_memlock(bool simulated)
{
	static const char cure[] = "`ulimit -l unlimited`, or for a container --ulimit memlock=-1";
	const char *suffix = simulated ? "; the simulator ignores it" : "";
	struct check check = check_new("memlock", NULL);
	struct rlimit limit = { 0 };
	long long bytes;

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur == RLIM_INFINITY) {
		check_add_fact(&check, "bytes", json_null());
		check_conclude(&check, CHECK_OK, NULL, "unlimited%s", suffix);
		return check;
	}
	bytes = (long long)limit.rlim_cur;
	check_add_fact(&check, "bytes", json_integer(bytes));
	if (simulated)
		check_conclude(&check, CHECK_OK, NULL, "%lld%s", bytes, suffix);
	else if (bytes < MIN_MEMLOCK_BYTES)
		check_conclude(&check, CHECK_PROBLEM, cure,
			       "%lld KiB is too little for an endpoint", bytes / 1024);
	else
		check_conclude(
			&check, CHECK_NOTE, cure,
			"%lld KiB is enough for an endpoint of efakit's, but not for stock or large regions",
			bytes / 1024);
	return check;
}

struct check check_ptrace(void)
{
	const int scope = (int)read_number("/proc/sys/kernel/yama/ptrace_scope");
	struct check check = check_new("ptrace", json_pack("{si}", "scope", scope));

	if (!scope)
		check_conclude(&check, CHECK_OK, NULL,
			       "Yama lets processes read each other's memory");
	else
		check_conclude(&check, CHECK_NOTE, "for speed: sysctl kernel.yama.ptrace_scope=0",
			       "Yama's ptrace_scope is %d, so shm and simulated RDMA copy twice",
			       scope);
	return check;
}

struct check check_dev_shm(void)
{
	const bool writable = !access("/dev/shm", W_OK);
	struct statvfs space;
	const long long mib = statvfs("/dev/shm", &space) ?
				      0 :
				      (long long)(space.f_bavail * space.f_frsize >> 20);
	struct check check =
		check_new("/dev/shm", json_pack("{sI sb}", "free_mib", mib, "writable", writable));

	if (writable && mib >= MIN_SHM_MIB)
		check_conclude(&check, CHECK_OK, NULL, "%lld MiB free", mib);
	else
		check_conclude(
			&check, CHECK_PROBLEM,
			"enlarge it, as by docker's --shm-size=1g; the simulator can use --cluster DIR instead",
			"%lld MiB free and writable; an endpoint's shm takes 16 or more",
			writable ? mib : 0);
	return check;
}

struct check check_p2p(bool simulated, int gpu)
{
	struct check check = check_new("P2P", json_pack("{so}", "gpu", gpu_to_json(gpu)));
	struct provider_probe probe;
	const char *path, *colon;

	if (gpu == NO_GPU) {
		check_conclude(&check, CHECK_OK, NULL, "there is no GPU");
		return check;
	}
	probe = probe_efakit(simulated, gpu);
	check_add_outcome(&check, "outcome", probe.outcome);
	if (!probe.is_efakit) {
		check_conclude(&check, CHECK_PROBLEM,
			       "check nvidia-smi, and that libcuda.so.1 is found",
			       "GPU %d cannot be used: %s", gpu, probe.text);
		return check;
	}
	check_add_fact(&check, "path", json_string(data_paths[probe.path].name));
	path = data_paths[probe.path].text;
	colon = probe.reason[0] ? ": " : "";
	if (probe.path == DATA_PATH_GPUDIRECT)
		check_conclude(&check, CHECK_OK, NULL, "GPU %d: %s%s%s", gpu, path, colon,
			       probe.reason);
	else
		check_conclude(
			&check, CHECK_NOTE,
			"on P4, P5 and P6 instances, update the EFA and NVIDIA drivers; others may have no GPUDirect",
			"GPU %d uses %s%s%s", gpu, path, colon, probe.reason);
	return check;
}
