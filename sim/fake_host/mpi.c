// SPDX-License-Identifier: BSD-2-Clause
/*
 * Makes MPI see the simulated nodes. MPI learns which ranks share a node from its launcher, which
 * starts a daemon on each host. So as this library loads into an MPI launcher, it gives that a file
 * with as many nodes as the job needs, and the remote shell. Only the launcher's own process can do
 * so: it may be started by its path from any script, and Open MPI starts a daemon on every host in
 * the file, used or not.
 */
#include "base/text.h"
#include "config/provider_path.h"
#include "config/settings.h"
#include "fake_host/host.h"
#include "fake_host/mpirun.h"
#include "intercept/next.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/*
 * This variable is set once MPI knows the nodes. It has the MPI launcher's node, which is also that
 * of the ranks that the launcher forks.
 */
#define MPIRUN_NODE "EFASIM_MPIRUN_NODE"

enum launcher {
	NOT_A_LAUNCHER,
	ORTE,  /* Open MPI 4 */
	PRRTE, /* Open MPI 5 */
	HYDRA, /* MPICH and Intel MPI */
};

static enum launcher own_kind;

static const char *const host_file_variables[] = {
	"OMPI_MCA_orte_default_hostfile",
	"PRTE_MCA_prte_default_hostfile",
	"HYDRA_HOST_FILE",
	"I_MPI_HYDRA_HOST_FILE",
};

static const char *const remote_shell_variables[] = {
	"OMPI_MCA_plm_rsh_agent",
	"PRTE_MCA_plm_ssh_agent",
	"HYDRA_LAUNCHER_EXEC",
	"I_MPI_HYDRA_BOOTSTRAP_EXEC",
};

/* With any of these set, the user has chosen how daemons are started. */
static const char *const launcher_variables[] = {
	"OMPI_MCA_plm",	   "PRTE_MCA_plm",	    "HYDRA_LAUNCHER",
	"HYDRA_BOOTSTRAP", "I_MPI_HYDRA_BOOTSTRAP",
};

/* With any of these set, a batch system supplies the hosts. */
static const char *const batch_variables[] = {
	"SLURM_JOBID",
	"PBS_JOBID",
	"LSB_JOBID",
	"PE_HOSTFILE",
};

/* Also puts the folder of this process's program in @folder. */
static enum launcher identify_launcher(char folder[PATH_MAX])
{
	const ssize_t length = readlink("/proc/self/exe", folder, PATH_MAX - 1);
	char *name = length > 0 ? memrchr(folder, '/', (size_t)length) : NULL;

	if (!name)
		return NOT_A_LAUNCHER;
	folder[length] = *name++ = '\0';
	/* Each mpirun is a link to one of these, or execs it. */
	if (!strcmp(name, "orterun"))
		return ORTE;
	if (!strcmp(name, "prte") || !strcmp(name, "prterun"))
		return PRRTE;
	return strcmp(name, "mpiexec.hydra") ? NOT_A_LAUNCHER : HYDRA;
}

/* Adds what the user's variables say. */
static void read_variables(struct mpirun_request *request)
{
	for (size_t i = 0; i < ARRAY_SIZE(host_file_variables); i++) {
		const char *path = efasim_setting(host_file_variables[i]);

		if (path)
			mpirun_note_host_file(path, request);
	}
	for (size_t i = 0; i < ARRAY_SIZE(remote_shell_variables); i++) {
		const char *shell = efasim_setting(remote_shell_variables[i]);

		request->chooses_launcher |= shell && strcmp(shell, REMOTE_SHELL) != 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(launcher_variables); i++)
		request->chooses_launcher |= efasim_setting(launcher_variables[i]) != NULL;
	for (size_t i = 0; i < ARRAY_SIZE(batch_variables); i++)
		if (efasim_setting(batch_variables[i]))
			request->names_hosts = request->names_machines = true;
}

static uint64_t count_cpus(void)
{
	cpu_set_t cpus;

	return sched_getaffinity(0, sizeof(cpus), &cpus) ? 1 : (uint64_t)CPU_COUNT(&cpus);
}

/* The file is in memory, and lasts as long as the MPI launcher. */
static int offer_hosts(enum launcher launcher, uint64_t ranks, struct sim_error *error)
{
	const char *sharing = efasim_setting("EFASIM_RANKS_PER_NODE");
	/* Open MPI 4 can spawn a job only onto one host, so its last node has slots to spare. */
	const uint64_t spare = launcher == ORTE ? larger(ranks, count_cpus()) : 0;
	uint64_t slots = 1;
	char path[32];
	int fd;

	if (sharing && efasim_parse_number(sharing, 1, SIM_MAX_NODES, &slots, error))
		return efasim_refuse_within(error, "--ranks-per-node");
	fd = memfd_create("efasim-hosts", MFD_CLOEXEC);
	for (uint32_t node = 0; node * slots < ranks; node++) {
		const unsigned int room =
			(unsigned int)(slots + ((node + 1) * slots < ranks ? 0 : spare));

		if (fd < 0 || dprintf(fd, launcher == HYDRA ? "%s:%u\n" : "%s slots=%u\n",
				      host_name_of(node).text, room) < 0)
			return efasim_refuse(error, "cannot list the nodes: %s", strerror(errno));
	}
	/* Open MPI cannot tell that the nodes share their cores. */
	if (ranks > count_cpus())
		setenv("OMPI_MCA_mpi_yield_when_idle", "1", 0);
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), fd);
	for (size_t i = 0; i < ARRAY_SIZE(host_file_variables); i++)
		if (efasim_setting_set(host_file_variables[i], path, error))
			return -EINVAL;
	return 0;
}

/* The remote shell is named without its folder, whose path Open MPI would split at a space. */
static int offer_remote_shell(struct sim_error *error)
{
	char folder[PATH_MAX];
	const char *path = getenv("PATH");

	if (efasim_installed_path(folder, SIMDIR "/bin"))
		return efasim_refuse(error, "the path of the installation is too long");
	if (!(path && strstr(path, folder)) && efasim_setting_add("PATH", folder, ':', true, error))
		return -EINVAL;
	for (size_t i = 0; i < ARRAY_SIZE(remote_shell_variables); i++)
		if (efasim_setting_set(remote_shell_variables[i], REMOTE_SHELL, error))
			return -EINVAL;
	/* Open MPI warns if it cannot tell the shell of a user who has no login. */
	setenv("SHELL", "/bin/sh", 0);
	return 0;
}

/*
 * If it may oversubscribe, Open MPI 5 maps every rank to the first node's cores or packages, and a
 * job's second program to a node that is full. Returns false if the user has asked for either.
 */
static bool prepare_mapping(enum launcher launcher, const struct mpirun_request *request)
{
	if (launcher != PRRTE || (!request->maps_by_hardware && request->programs == 1))
		return true;
	return !request->oversubscribes &&
	       !setenv("PRTE_MCA_rmaps_default_mapping_policy", "slot", 1);
}

/*
 * Intel MPI's libfabric needs its own providers in one folder with efakit's. A script may have set
 * FI_PROVIDER_PATH to Intel's since the run started, and without the variable efakit's would be the
 * only provider.
 */
static int keep_intels_providers(const char *programs, struct sim_error *error)
{
	static const char *const layouts[] = { "lib", "opt/mpi/libfabric/lib/prov",
					       "libfabric/lib/prov" };
	const char *provider = efasim_setting("EFASIM_PROVIDER");
	const char *internal = efasim_setting("I_MPI_OFI_LIBRARY_INTERNAL");
	bool stock = false, is_internal = true;
	char folder[PATH_MAX];

	if (internal && efasim_parse_flag(internal, &is_internal, error))
		is_internal = !efasim_same_name(internal, "disable");
	for (size_t i = 0; is_internal && i < ARRAY_SIZE(layouts); i++)
		if (!efasim_path(folder, "%s/../%s", programs, layouts[i]) &&
		    efasim_provider_folder_is_intels(folder))
			return (provider && efasim_parse_provider(provider, &stock, error)) ||
			       efasim_setting_add("FI_PROVIDER_PATH", folder, ':', false, error) ||
			       efasim_provider_path_choose(stock, error);
	return 0;
}

static int prepare_launcher(enum launcher launcher, char **words, struct sim_error *error)
{
	struct mpirun_request request = mpirun_parse(words);
	const bool is_placed = efasim_setting("EFASIM_NODE");
	char node[16];
	bool spreads;

	read_variables(&request);
	/* The launcher has to know its own machine among real hosts. */
	host_shows_machine = request.names_machines && !request.names_nodes;
	spreads = request.ranks && !request.names_hosts && !request.chooses_launcher &&
		  !is_placed && prepare_mapping(launcher, &request);
	if (!spreads && !request.names_nodes && !is_placed)
		return 0;
	snprintf(node, sizeof(node), "%u", host_own_node());
	if (efasim_setting_set(MPIRUN_NODE, node, error) ||
	    (spreads && offer_hosts(launcher, request.ranks, error)))
		return -EINVAL;
	if (!spreads && !request.names_nodes)
		return 0;
	/* Hydra gives its own variables to all ranks, in place of those of their daemons. */
	if (launcher == HYDRA) {
		host_stay_on_node();
		unsetenv("EFASIM_NODE");
	}
	return request.chooses_launcher ? 0 : offer_remote_shell(error);
}

/*
 * Where a rank's launcher knows nothing of the nodes, MPI takes all ranks to be on one machine. It
 * is then kept from sharing memory between them, which would go around the NIC.
 */
static void prepare_rank(void)
{
	const char *home = efasim_setting(MPIRUN_NODE), *windows = getenv("OMPI_MCA_osc");

	if (home) {
		setenv("EFASIM_NODE", home, 0);
	} else if (getenv("OMPI_COMM_WORLD_RANK") || getenv("PMIX_RANK") || getenv("PMI_RANK") ||
		   getenv("SLURM_PROCID")) {
		if (windows && !strcmp(windows, "^ucx"))
			setenv("OMPI_MCA_osc", "^sm,ucx", 1);
		setenv("MPIR_CVAR_NOLOCAL", "1", 0);
		setenv("I_MPI_FABRICS", "ofi", 0);
	}
}

/*
 * Open MPI's launcher and its child both give the child a process group, and the launcher warns if
 * the child has exec'ed the remote shell first. On a busy machine it often has.
 */
SIM_EXPORT int setpgid(pid_t process, pid_t group)
{
	const int status = NEXT(setpgid)(process, group);

	if (status && errno == EACCES && own_kind != NOT_A_LAUNCHER && getpgid(process) == group)
		return 0;
	return status;
}

/* The GNU C library passes main()'s arguments to a constructor. */
__attribute__((constructor)) static void mpi_on_load(int count, char **words)
{
	const int saved_errno = errno;
	struct sim_error error;
	char folder[PATH_MAX];

	own_kind = count > 0 ? identify_launcher(folder) : NOT_A_LAUNCHER;
	if (own_kind == NOT_A_LAUNCHER)
		prepare_rank();
	else if (prepare_launcher(own_kind, words + 1, &error) ||
		 (own_kind == HYDRA && keep_intels_providers(folder, &error)))
		efasim_say("%s", error.text);
	errno = saved_errno;
}
