/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One run of a command. run.c checks its settings, environment.c puts the simulator under it,
 * launch.c starts it and waits, timeout.c ends it if need be, tally.c gathers what its processes
 * did, and report.c says so.
 */
#ifndef SIM_CLI_RUN_H
#define SIM_CLI_RUN_H

#include "cli/options.h"
#include "cluster/record.h"
#include "config/settings.h"

#include <signal.h>

#define TALLIED_CALL_NODES 16

/* A tally has no pointers, so that a sweep can share it with the process that fills it. */
struct tally {
	bool timed_out;
	uint32_t processes;
	int64_t totals[SIM_COUNTER_COUNT];

	uint32_t node_count;
	struct node_tally {
		uint32_t node, processes;
		int64_t counters[SIM_COUNTER_COUNT];
		/* 1 + the place in @kills of a fault that killed a process, or 0. */
		uint32_t killed_by;
	} nodes[SIM_MAX_STARTED_NODES];

	/*
	 * For each of the first nodes, @calls has the most that one of its processes made of each
	 * call.
	 */
	struct sim_call_count calls[TALLIED_CALL_NODES][SIM_COUNTED_CALLS];

	/* The errors that best explain a failed run, the most telling first. */
	uint32_t failure_count;
	struct sim_failure failures[SIM_LAST_ERRORS];
	char kills[SIM_MAX_FAULTS][SIM_LONGEST_SPEC];

	uint32_t fault_count;
	struct {
		char text[SIM_LONGEST_SPEC];
		uint64_t fired;
		bool is_built_in;
	} faults[SIM_MAX_FAULTS];
};

enum stats {
	STATS_NONE,
	STATS_TABLE,
	STATS_JSON,
	STATS_TRAFFIC,
};

struct run {
	char **command;
	uint64_t nodes, in_process; /* 0 without --nodes or --in-process */
	bool stock, real_verbs, real_gpu, strict;
	bool new_trace, private_cluster;
	enum stats stats;
	char picture[PATH_MAX]; /* the file that the traffic is drawn in, or empty */
	uint64_t timeout;	/* in seconds; 0 for none */
	int status_fd;		/* where the cluster's status goes when the time is up */
};

extern const struct cli_syntax run_syntax;
void run_help(FILE *out);

/* Checks all that the options and variables say. Call it after options_parse(). */
int run_check(struct run *run, char **command, struct sim_error *error);

/* Returns the command line that repeats the run with the current variables. The caller frees it. */
char *run_describe(const struct run *run);

/* Fills a zeroed @tally. Returns a status as waitpid() gives it, or -EINVAL if nothing started. */
int run_execute(const struct run *run, struct tally *tally, struct sim_error *error);

int environment_prepare(const struct run *run, struct sim_error *error);

/* Writes the hwloc topology that MPI needs. Call it after tally_open(). */
int topology_prepare(struct sim_error *error);

/* Counts the machine's real EFA NICs. */
size_t hardware_count_nics(void);

/* Execs @command, and returns only if it cannot be started. */
int launch_in_place(char **command);

/*
 * Starts the command and waits for it, and updates @tally about once a second. Returns the status
 * of the first child to fail, or EXIT_TIMED_OUT as one.
 */
int launch_and_wait(const struct run *run, struct tally *tally);

/* Call this before starting a job that timeout_end_job() may have to end. */
void timeout_prepare(void);

/* Writes what `efasim status` says of the run's cluster. @mask is the usual signal mask. */
void timeout_print_status(int fd, const sigset_t *mask);

/*
 * Ends and reaps all processes that the command has started, by SIGTERM and then by SIGKILL.
 * Returns false, having done nothing, if there is no /proc to find them in.
 */
bool timeout_end_job(void);

/* Ends this process by the signal in @status, if it has one; else returns its exit status. */
int end_like(int status);

/* Joins the cluster as a launcher, so that the processes which start from now on report here. */
int tally_open(struct sim_error *error);

/* Adds the processes that have ended. */
void tally_update(struct tally *tally);
void tally_close(struct tally *tally);

/* Prints the report of a run. Returns @status, or a failure for a finding or under --strict. */
int report(const struct run *run, const struct tally *tally, int status, const char *repeat);

#endif
