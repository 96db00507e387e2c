// SPDX-License-Identifier: BSD-2-Clause
/*
 * Random applications on a random network, judged by the five rules of docs/delivery.md. Every host
 * is on a virtual clock, so seconds are cheap and a seed repeats its run. In model/, run.c has the
 * plan of a run, and oracle.c, audit.c and trials.c have the rules.
 *
 * EFAKIT_SEEDS=FIRST-LAST chooses the seeds. Each seed belongs to one of the scenarios below. A
 * seed that runs alone leaves its history in a file.
 */
#include "model/hosts.h"
#include "model/run.h"

#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define DEFAULT_SEEDS "1-120"
#define MAX_FAILURES 20
#define TAIL_SIZE 1500

static enum family family_of(uint64_t seed)
{
	static const enum family families[] = { ONE_PROCESS, ONE_PROCESS, SHRUNK,     SHRUNK,
						ONE_PROCESS, SHRUNK,	  NEIGHBOURS, STOCK_PEERS };

	return families[seed % COUNT_OF(families)];
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	return remove(path);
}

/* A history can be longer than what the harness shows of a scenario's output. */
static int open_history(bool keeps_history)
{
	char path[] = "/tmp/efakit-history-XXXXXX";
	const int file = keeps_history ? mkstemp(path) : memfd_create("history", 0);

	assert_true(file >= 0);
	if (keeps_history)
		printf("The whole history of this seed is in %s\n", path);
	return file;
}

static void print_last_lines(int file)
{
	char text[TAIL_SIZE + 1] = "";
	const off_t size = lseek(file, 0, SEEK_END),
		    start = size > TAIL_SIZE ? size - TAIL_SIZE : 0;

	if (pread(file, text, TAIL_SIZE, start) > 0)
		fputs(start && strchr(text, '\n') ? strchr(text, '\n') : text, stderr);
}

/* A child has nodes of its own, so it reads the simulator's settings afresh. */
static bool seed_passes(uint64_t seed, bool keeps_history)
{
	const int history = open_history(keeps_history);
	char folder[PATH_MAX];
	int status;

	snprintf(folder, sizeof(folder), "%s/seed", getenv("EFASIM_CLUSTER"));
	OK(mkdir(folder, 0700));
	world = mmap(NULL, sizeof(*world), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	assert_true(world != MAP_FAILED);
	world->seed = seed;
	world->family = family_of(seed);
	fill_pattern(&world->random, sizeof(world->random), seed);
	/* Each seed has its own time limit. */
	alarm(2 * time_limit());
	if (!fork_or_fail()) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		alarm(time_limit());
		dup2(history, STDOUT_FILENO);
		dup2(history, STDERR_FILENO);
		run_seed(folder);
		exit(efasim_counter("check.findings") != 0);
	}
	wait(&status);
	if (status)
		print_last_lines(history);
	if (WIFSIGNALED(status))
		fprintf(stderr, "\n%s", strsignal(WTERMSIG(status)));
	close(history);
	hosts_remove_leftovers();
	nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	munmap(world, sizeof(*world));
	return !status;
}

static void run_family(enum family family)
{
	const char *given = getenv("EFAKIT_SEEDS"), *range = given ? given : DEFAULT_SEEDS;
	char *rest;
	const uint64_t first = strtoull(range, &rest, 10),
		       last = *rest ? strtoull(rest + 1, NULL, 10) : first;
	int failures = 0;
	struct fi_info *none;

	if (first > last)
		fail_msg("EFAKIT_SEEDS=%s names no seed", range);
	/* The children inherit the loaded providers, unless some of them must load only stock. */
	if (family != STOCK_PEERS) {
		OK(fi_getinfo(fi_version(), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &none));
		fi_freeinfo(none);
	}
	for (unsigned long long seed = first; seed <= last && failures < MAX_FAILURES; seed++) {
		if (family_of(seed) != family || seed_passes(seed, first == last))
			continue;
		fprintf(stderr,
			"\nSeed %llu failed. Repeat it with: EFAKIT_SEEDS=%llu-%llu test_model %s\n",
			seed, seed, seed, scenario->name);
		failures++;
	}
	if (failures)
		exit(1);
}

static void random_runs_in_one_process(void)
{
	run_family(ONE_PROCESS);
}

static void random_runs_with_shrunk_ids_and_pools(void)
{
	run_family(SHRUNK);
}

static void random_runs_among_neighbours(void)
{
	run_family(NEIGHBOURS);
}

static void random_runs_with_a_stock_peer(void)
{
	run_family(STOCK_PEERS);
}

#define SETTINGS "EFASIM_IN_PROCESS=1 EFASIM_CHECK=yes FI_EFA_CLOSE_TIMEOUT=500"
#define EARLY_READS " FI_EFA_INTER_MIN_READ_MESSAGE_SIZE=66000"

static const struct scenario scenarios[] = {
	ALONE(random_runs_in_one_process, .environment = SETTINGS),
	ALONE(random_runs_with_shrunk_ids_and_pools,
	      .environment = SETTINGS EARLY_READS " FI_EFA_SHRINK=2"),
	ALONE(random_runs_among_neighbours, .environment = SETTINGS, BOTH(LIBFABRIC_2_6)),
	ALONE(random_runs_with_a_stock_peer, .environment = SETTINGS " FI_EFA_SHRINK=1",
	      BOTH(LIBFABRIC_2_6)),
};

RUN_SCENARIOS(scenarios)
