// SPDX-License-Identifier: BSD-2-Clause
/* The subcommands for real devices. All but `env` are programs in tools/. */
#include "cli/options.h"
#include "cli/run.h"
#include "cluster/cluster.h"
#include "config/provider_path.h"
#include "base/text.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

size_t hardware_count_nics(void)
{
	const char *root = efasim_setting("SYSFS_PATH");
	char pattern[PATH_MAX], driver[PATH_MAX];
	size_t count = 0;
	glob_t found;

	if (efasim_path(pattern, "%s/class/infiniband/*/device/driver", root ? root : "/sys") ||
	    glob(pattern, 0, NULL, &found))
		return 0;
	for (size_t i = 0; i < found.gl_pathc; i++)
		count += realpath(found.gl_pathv[i], driver) &&
			 !strcmp(strrchr(driver, '/'), "/efa");
	globfree(&found);
	return count;
}

int command_env(int count, char **words)
{
	static const struct {
		const char *name, *before, *joint;
	} forms[] = { { "shell", "export ", "=" },
		      { "mpirun", "-x ", "=" },
		      { "mpiexec", "-genv ", " " },
		      { "slurm", "--export=ALL,", "=" } };
	static const struct cli_syntax syntax = {
		.usage =
			"efasim env [shell|mpirun|mpiexec|slurm]\n\n"
			"Prints what switches the provider on: for eval, for Open MPI, for MPICH, or for srun and sbatch."
	};
	const int status = options_parse(&syntax, words);
	const char *given = efasim_setting("FI_PROVIDER_PATH");
	/* libfabric takes '@' for a mark only at the start of the whole path. */
	const bool by_order = given && *given == '@';
	const char *rest = given ? given + by_order : "";
	char folder[PATH_MAX], *value;
	struct sim_error error;
	int form;

	if (status != CLI_GO_ON)
		return status;
	form = SIM_FIND_NAME(words[0] ? words[0] : "shell", forms, "form", &error);
	if (form < 0)
		return usage_error(&error);
	if (efasim_installed_path(folder, PROVIDERDIR) ||
	    asprintf(&value, "%s%s%s%s", by_order ? "@" : "", folder, *rest ? ":" : "", rest) < 0)
		return 1;
	printf("%sFI_PROVIDER_PATH%s", forms[form].before, forms[form].joint);
	print_quoted(given && efasim_provider_path_has_own() ? given : value, stdout);
	putchar('\n');
	free(value);
	return 0;
}

static int run_tool(const char *name, char **words)
{
	char folder[PATH_MAX], path[PATH_MAX], self[PATH_MAX];

	if (efasim_installed_path(folder, TOOLDIR) || efasim_path(path, "%s/%s", folder, name) ||
	    !realpath("/proc/self/exe", self) || setenv("EFASIM_COMMAND", self, 1))
		return EXIT_CANNOT_RUN;
	words[-1] = path;
	return launch_in_place(words - 1);
}

int command_doctor(int count, char **words)
{
	return run_tool("doctor", words);
}

int command_inspect(int count, char **words)
{
	return run_tool("inspect", words);
}

int command_selftest(int count, char **words)
{
	return run_tool("selftest", words);
}

int command_capture(int count, char **words)
{
	return run_tool("capture", words);
}
