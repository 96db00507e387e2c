// SPDX-License-Identifier: BSD-2-Clause
/* What the launcher says when the command has ended. */
#include "base/text.h"
#include "cli/clusters.h"
#include "cli/run.h"
#include "cli/traffic.h"
#include "config/packet.h"
#include "config/scenario.h"
#include "device/format.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#define MOST_COLUMNS 8

static int by_number(const void *a, const void *b)
{
	return (int)((const struct node_tally *)a)->node -
	       (int)((const struct node_tally *)b)->node;
}

static void print_table(const struct tally *tally, const struct node_tally *nodes)
{
	const uint32_t columns =
		tally->node_count > 1 && tally->node_count <= MOST_COLUMNS ? tally->node_count : 0;

	printf("%-22s %12s", "COUNTER", "TOTAL");
	for (uint32_t i = 0; i < columns; i++)
		printf(" %*s%u", 12 - snprintf(NULL, 0, "%u", nodes[i].node), "NODE ",
		       nodes[i].node);
	for (int counter = 0; counter < SIM_COUNTER_COUNT; counter++) {
		printf("\n%-22s %12" PRId64, efasim_counter_names[counter], tally->totals[counter]);
		for (uint32_t i = 0; i < columns; i++)
			printf(" %12" PRId64, nodes[i].counters[counter]);
	}
	putchar('\n');
}

static json_t *counters_as_json(const int64_t *counters)
{
	json_t *object = json_object();

	for (int i = 0; i < SIM_COUNTER_COUNT; i++)
		json_object_set_new(object, efasim_counter_names[i], json_integer(counters[i]));
	return object;
}

static void print_json(const struct tally *tally, const struct node_tally *nodes)
{
	json_t *each = json_array(), *faults = json_array(), *all;

	for (const struct node_tally *node = nodes; node < nodes + tally->node_count; node++)
		json_array_append_new(each, json_pack("{si si so}", "node", node->node, "processes",
						      node->processes, "counters",
						      counters_as_json(node->counters)));
	for (uint32_t i = 0; i < tally->fault_count; i++)
		json_array_append_new(faults,
				      json_pack("{so sI}", "fault",
						json_text(tally->faults[i].text, SIM_LONGEST_SPEC),
						"fired", (json_int_t)tally->faults[i].fired));
	all = json_pack("{si si so so so so}", "format", 1, "processes", tally->processes,
			"counters", counters_as_json(tally->totals), "nodes", each, "faults",
			faults, "traffic", traffic_as_json());
	json_dumpf(all, stdout, JSON_COMPACT);
	putchar('\n');
	json_decref(all);
}

static void print_stats(enum stats stats, const struct tally *tally)
{
	static struct node_tally nodes[ARRAY_SIZE(tally->nodes)];

	for (uint32_t i = 0; i < tally->node_count; i++)
		nodes[i] = tally->nodes[i];
	qsort(nodes, tally->node_count, sizeof(nodes[0]), by_number);
	(stats == STATS_JSON ? print_json : print_table)(tally, nodes);
	if (stats == STATS_TRAFFIC) {
		putchar('\n');
		traffic_print(MOST_COLUMNS);
	}
	fflush(stdout);
}

static bool draw_traffic(const char *path)
{
	FILE *out = fopen(path, "we");

	if (out)
		traffic_draw(out);
	if (out && !fclose(out))
		return true;
	efasim_say("cannot write '%.300s': %s", path, strerror(errno));
	return false;
}

/* Returns the `kill` fault that explains why the peer's queue pair is gone, or NULL. */
static const char *kill_behind(const struct tally *tally, const struct sim_failure *failure)
{
	for (uint32_t i = 0; failure->status == EFA_REMOTE_BAD_QP && i < tally->node_count; i++)
		if (tally->nodes[i].node == failure->peer_node && tally->nodes[i].killed_by)
			return tally->kills[tally->nodes[i].killed_by - 1];
	return NULL;
}

static void report_failure(const struct tally *tally, const struct sim_failure *failure)
{
	const char *packet = efasim_packets[failure->packet].name,
		   *cause = failure->cause[0] ? failure->cause : kill_behind(tally, failure);
	char repeats[32] = "";

	if (failure->repeats > 1)
		snprintf(repeats, sizeof(repeats), ", %" PRIu64 " times", failure->repeats);
	efasim_say("  node %u nic %u qp %u: %s to node %u nic %u qp %u%s: %s (status %u)%s%.*s",
		   failure->node, failure->nic, failure->qp,
		   packet ? packet :
			    efasim_operation_names[failure->operation %
						   ARRAY_SIZE(efasim_operation_names)],
		   failure->peer_node, failure->peer_nic, failure->peer_qp, repeats,
		   efasim_status_text(failure->status), failure->status,
		   cause ? ", caused by fault " : "", SIM_LONGEST_SPEC, cause ? cause : "");
}

static void report_failures(const struct tally *tally)
{
	if (tally->failure_count)
		efasim_say("the NICs' last errors, of %" PRId64 " in all:",
			   tally->totals[SIM_COUNT_ERRORS]);
	for (uint32_t i = 0; i < tally->failure_count; i++)
		report_failure(tally, &tally->failures[i]);
}

static void report_built_in_faults(const struct tally *tally)
{
	char counts[512];
	int length = 0;

	for (uint32_t i = 0; i < tally->fault_count; i++) {
		const char *text = tally->faults[i].text;

		if (tally->faults[i].is_built_in)
			length += snprintf(counts + length, sizeof(counts) - (size_t)length,
					   "%s%.*s %" PRIu64, length ? ", " : "",
					   (int)strcspn(text, ":"), text, tally->faults[i].fired);
	}
	if (length && tally->processes)
		efasim_say("scenario " SIM_ROUGH " fired: %s", counts);
}

/* Reports on the run's faults. Returns whether each that the user gave has fired. */
static bool report_faults(const struct tally *tally, bool strict)
{
	bool all = true;

	report_built_in_faults(tally);
	for (uint32_t i = 0; i < tally->fault_count; i++) {
		const uint64_t fired = tally->faults[i].fired;

		if (tally->faults[i].is_built_in)
			continue;
		if (fired)
			efasim_say("fault %s fired %" PRIu64 " time%s", tally->faults[i].text,
				   fired, fired > 1 ? "s" : "");
		else
			efasim_say("%s: fault %s never fired", strict ? "error" : "warning",
				   tally->faults[i].text);
		all &= fired > 0;
	}
	return all;
}

int report(const struct run *run, const struct tally *tally, int status, const char *repeat)
{
	const int64_t *totals = tally->totals, findings = totals[SIM_COUNT_FINDINGS];
	const int ended_by = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	bool all_fired;

	if (!tally->processes && WIFEXITED(status) &&
	    (WEXITSTATUS(status) == EXIT_CANNOT_RUN || WEXITSTATUS(status) == EXIT_NOT_FOUND))
		return status;
	if (run->stats)
		print_stats(run->stats, tally);
	all_fired = report_faults(tally, run->strict);
	if (status && ended_by != SIGPIPE)
		report_failures(tally);
	if (!tally->processes)
		efasim_say("no process used the simulated device");
	else if (tally->node_count > 1 && !totals[SIM_COUNT_SENDS] && !totals[SIM_COUNT_READS] &&
		 !totals[SIM_COUNT_WRITES] && !totals[SIM_COUNT_ERRORS])
		efasim_say(
			"%u nodes took part, but no process used the simulated device to send anything",
			tally->node_count);
	if (findings)
		efasim_say("the checker made %" PRId64 " finding%s", findings,
			   findings > 1 ? "s" : "");
	if (!status && (findings || (run->strict && !all_fired)))
		status = W_EXITCODE(SIM_EXIT_FINDING, 0);
	if (status && ended_by != SIGINT && ended_by != SIGPIPE && repeat)
		dprintf(2, "efasim: the run failed with seed %s; repeat it with: %s\n",
			efasim_setting("EFASIM_SEED"), repeat);
	if (run->picture[0] && !draw_traffic(run->picture) && !status)
		status = W_EXITCODE(EXIT_USAGE, 0);
	return status;
}
