// SPDX-License-Identifier: BSD-2-Clause
/* The variables that put the simulator's libraries, and a provider, under an unmodified program. */
#include "cli/run.h"

#include "config/settings.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define KERNEL "libefasim-kernel.so"

static const char *const verbs_libraries[] = { "libibverbs.so.1", "libefa.so.1" };
static const char *const gpu_libraries[] = { "libcuda.so.1", "libcudart.so.13", "libcudart.so.12",
					     "libnvidia-ml.so.1", "libgdrapi.so.2" };

/* Takes an entry out of a ':' list, where an outer run may have put it. */
static int environment_remove(const char *variable, const char *entry, struct sim_error *error)
{
	const char *list = getenv(variable);
	char *copy = strdup(list ? list : ""), *rest = copy;
	int status = copy ? unsetenv(variable) : efasim_refuse(error, "out of memory");

	while (!status && rest && *rest) {
		const char *next = strsep(&rest, ":");

		if (strcmp(next, entry) != 0)
			status = efasim_setting_add(variable, next, ':', false, error);
	}
	free(copy);
	return status;
}

static int add_path(const char *variable, const char *path, bool in_front, struct sim_error *error)
{
	if (environment_remove(variable, path, error))
		return -EINVAL;
	return efasim_setting_add(variable, path, ':', in_front, error);
}

/*
 * A search path loses to a program's DT_RPATH, so the libraries are preloaded. They come after what
 * the user preloads, which may be a sanitizer that has to be first.
 */
static int preload(const char *folder, const char *name, struct sim_error *error)
{
	char path[PATH_MAX];

	if (efasim_path(path, "%s/%s", folder, name) || access(path, R_OK))
		return efasim_refuse(error, "the installation has no %s in %.300s", name, folder);
	/* The loader splits LD_PRELOAD at spaces too, so such a path is left to the search path. */
	return add_path("LD_PRELOAD", strpbrk(path, " \t") ? name : path, false, error);
}

/* Takes a library out of LD_PRELOAD, where an outer run may have put it. */
static int unload(const char *folder, const char *name, struct sim_error *error)
{
	char path[PATH_MAX];

	efasim_path(path, "%s/%s", folder, name);
	return environment_remove("LD_PRELOAD", strpbrk(path, " \t") ? name : path, error);
}

/* Libraries that were built with a sanitizer need its runtime, in programs that were not. */
static int preload_sanitizer(struct sim_error *error)
{
	void *function = dlsym(RTLD_DEFAULT, "__asan_init");
	Dl_info runtime;

	if (!function)
		function = dlsym(RTLD_DEFAULT, "__tsan_init");
	if (function && dladdr(function, &runtime) && strstr(runtime.dli_fname, ".so") &&
	    add_path("LD_PRELOAD", runtime.dli_fname, true, error))
		return -EINVAL;
	/* A program that was built with ASan would otherwise refuse to have anything preloaded. */
	return add_path("ASAN_OPTIONS", "verify_asan_link_order=0", true, error);
}

/*
 * The simulator has to stand in front of fi_fabric(), even in a libfabric that the user preloads.
 */
static int preload_libfabric_last(struct sim_error *error)
{
	const char *list = getenv("LD_PRELOAD");
	char *copy = strdup(list ? list : "");
	int status = copy ? unsetenv("LD_PRELOAD") : efasim_refuse(error, "out of memory");
	const char *libfabric = NULL;

	for (char *rest = copy, *entry; !status && (entry = strsep(&rest, ": "));) {
		if (!libfabric && strstr(entry, "libfabric.so"))
			libfabric = entry;
		else if (*entry)
			status = efasim_setting_add("LD_PRELOAD", entry, ':', false, error);
	}
	if (!status && libfabric)
		status = efasim_setting_add("LD_PRELOAD", libfabric, ':', false, error);
	free(copy);
	return status;
}

/* Returns false only if ldd works, and finds a libefa neither for the command nor for a shell. */
static bool has_real_libefa(const char *command)
{
	static const char script[] =
		"case $(LD_PRELOAD=\"$LD_PRELOAD:libefa.so.1\" ldd \"$(command -v \"$0\")\" /bin/sh 2>/dev/null) in "
		"*/libefa.so*) ;; */libc.so*) exit 9;; esac";
	const pid_t child = fork();
	int status = 0;

	if (!child) {
		execl("/bin/sh", "sh", "-c", script, command, NULL);
		_exit(0);
	}
	if (child > 0)
		waitpid(child, &status, 0);
	return status != W_EXITCODE(9, 0);
}

static int choose_verbs(const struct run *run, const char *folder, struct sim_error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(verbs_libraries); i++)
		if ((run->real_verbs ? unload : preload)(folder, verbs_libraries[i], error))
			return -EINVAL;
	if (!run->real_verbs)
		return unload(folder, KERNEL, error);
	if (!has_real_libefa(run->command[0]))
		return efasim_refuse(
			error,
			"--verbs real needs rdma-core's libefa.so.1, and the loader finds none; install ibverbs-providers (Debian, Ubuntu), libibverbs (Fedora, Amazon Linux) or rdma-core (conda-forge), or put its folder in LD_LIBRARY_PATH");
	return preload(folder, KERNEL, error);
}

static int choose_search_path(const struct run *run, const char *folder, struct sim_error *error)
{
	char gpu_only[PATH_MAX];

	if (efasim_path(gpu_only, "%s/gpu", folder))
		return efasim_refuse(error, "the path of the installation is too long");
	if (environment_remove("LD_LIBRARY_PATH", run->real_verbs ? folder : gpu_only, error))
		return -EINVAL;
	return run->real_gpu ? 0 :
			       add_path("LD_LIBRARY_PATH", run->real_verbs ? gpu_only : folder,
					true, error);
}

/* Gives each node its host name, and puts the nodes' own programs, such as ssh, on PATH. */
static int prepare_hosts(const char *folder, struct sim_error *error)
{
	char programs[PATH_MAX];

	if (efasim_path(programs, "%s/bin", folder))
		return efasim_refuse(error, "the path of the installation is too long");
	if ((!getenv("PATH") && efasim_setting_set("PATH", "/bin:/usr/bin", error)) ||
	    add_path("PATH", programs, true, error))
		return -EINVAL;
	return preload(folder, "libefasim-host.so", error);
}

/* The rest of what MPI needs is set in its own processes; see fake_host/mpi.c. */
static int prepare_mpi(struct sim_error *error)
{
	static const char *const defaults[][2] = {
		/* Open MPI 4 and 5 are to send all their messages through libfabric. */
		{ "OMPI_MCA_pml", "cm" },
		{ "OMPI_MCA_mtl", "ofi" },
		{ "OMPI_MCA_btl", "self,ofi" },
		{ "OMPI_MCA_osc", "^ucx" },
		{ "OMPI_MCA_coll", "^sm,han,ucc,hcoll" },
		{ "OMPI_MCA_mtl_ofi_provider_include", "efa" },
		{ "OMPI_MCA_opal_common_ofi_provider_include", "efa" },
		/* All nodes share one machine, so there may be more ranks than cores. */
		{ "OMPI_MCA_rmaps_base_oversubscribe", "1" },
		{ "OMPI_MCA_hwloc_base_binding_policy", "none" },
		{ "PRTE_MCA_rmaps_default_mapping_policy", "slot:oversubscribe" },
		{ "PRTE_MCA_hwloc_default_binding_policy", "none" },
		/* The kernel's routes know nothing of a node's eth0. */
		{ "OMPI_MCA_reachable", "^netlink" },
		{ "PRTE_MCA_prtereachable", "^netlink" },
		/* MPICH */
		{ "MPIR_CVAR_CH4_NETMOD", "ofi" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(defaults); i++)
		if (!getenv(defaults[i][0]) &&
		    efasim_setting_set(defaults[i][0], defaults[i][1], error))
			return -EINVAL;
	return 0;
}

int environment_prepare(const struct run *run, struct sim_error *error)
{
	const bool stock = run->stock;
	char devices[PATH_MAX], provider[PATH_MAX], module[PATH_MAX];

	if (efasim_installed_path(devices, SIMDIR) ||
	    efasim_installed_path(provider, PROVIDERDIR) ||
	    efasim_path(module, "%s/libefa-fi.so", provider))
		return efasim_refuse(error, "the path of the installation is too long");
	if (strpbrk(devices, ":;"))
		return efasim_refuse(
			error, "the loader cannot use %.300s, as it has ':' or ';' in it", devices);
	if (run->real_gpu && strpbrk(devices, " \t"))
		return efasim_refuse(
			error, "--real-gpu cannot preload from %.300s, as it has a space in it",
			devices);
	if (!stock && access(module, R_OK))
		return efasim_refuse(error, "the installation has no %.300s", module);
	if (preload_sanitizer(error) || choose_search_path(run, devices, error) ||
	    choose_verbs(run, devices, error) || prepare_hosts(devices, error) ||
	    prepare_mpi(error))
		return -EINVAL;
	for (size_t i = 0; i < ARRAY_SIZE(gpu_libraries) && !run->real_gpu; i++)
		if (preload(devices, gpu_libraries[i], error))
			return -EINVAL;
	/* To the stock provider, every NIC that it can open is on its own node. */
	if (run->in_process &&
	    (preload(devices, "libefasim-clock.so", error) ||
	     (stock && efasim_setting_set("FI_EFA_ENABLE_SHM_TRANSFER", "0", error))))
		return -EINVAL;
	/* The verbs library's fopen() looks at its caller, so this one's must come after it. */
	if (preload(devices, "libefasim-sysfs.so", error) || preload_libfabric_last(error))
		return -EINVAL;
	return 0;
}
