// SPDX-License-Identifier: BSD-2-Clause
/*
 * `efasim status`: what the processes of a cluster show of themselves. The text is made from the
 * JSON.
 */
#include "cli/clusters.h"
#include "cli/inspection.h"
#include "cluster/cluster.h"
#include "config/packet.h"
#include "device/queue_state.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define STATUS_FORMAT 1

static const char *state_of(pid_t pid)
{
	char path[32], text[256] = "";
	const char *state;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	file = fopen(path, "re");
	if (file) {
		(void)!fgets(text, sizeof(text), file);
		fclose(file);
	}
	state = strrchr(text, ')');
	if (!state || strlen(state) < 3)
		return "unknown";
	return state[2] == 'R'			  ? "running" :
	       state[2] == 'T' || state[2] == 't' ? "stopped" :
						    "sleeping";
}

/* The device learns late of a poll, and so may count more entries than the queue holds. */
static int entries_between(const _Atomic uint32_t *ahead, const _Atomic uint32_t *behind,
			   uint32_t depth)
{
	return (int)smaller(sim_shown_between(ahead, behind), depth);
}

static void add_queue(const char *name, void *list)
{
	static const char *const states[] = {
		"reset", "init", "rtr", "rts", "sqd", "sqe", "error"
	};
	struct sim_queue_state *queue = efasim_shared_map(name, sizeof(*queue));
	uint32_t waiting;

	if (!queue)
		return;
	waiting = sim_shown_between(&queue->arrivals, &queue->arrivals_polled);
	json_array_append_new(
		list,
		json_pack("{si si si ss ss si si si si si si}", "node", queue->node, "nic",
			  queue->nic, "qp", queue->number, "type", queue->datagram ? "UD" : "SRD",
			  "state", states[sim_shown(&queue->state) % ARRAY_SIZE(states)],
			  "send_depth", queue->send_depth, "sends_in_flight",
			  entries_between(&queue->sends_posted, &queue->sends_completed,
					  queue->send_depth),
			  "sends_unpolled",
			  entries_between(&queue->sends_completed, &queue->sends_polled,
					  queue->send_depth),
			  "receive_depth", queue->receive_depth, "receives_posted",
			  entries_between(&queue->receives_posted, &queue->receives_polled,
					  queue->receive_depth),
			  "arrivals_unpolled", waiting));
	munmap(queue, sizeof(*queue));
}

/* Lists the last errors of @process, the latest first. */
static json_t *last_errors(const struct sim_process *process)
{
	const uint32_t count = process->failure_count;
	const uint64_t now = efasim_now();
	json_t *list = json_array();

	for (uint32_t i = 1; i <= smaller(count, SIM_LAST_ERRORS); i++) {
		const struct sim_failure failure = process->failures[(count - i) % SIM_LAST_ERRORS];

		json_array_append_new(
			list,
			json_pack("{sf sI ss ss? si si si si si si si ss}", "seconds_ago",
				  (double)(now - smaller(failure.time, now)) / SECOND, "repeats",
				  (json_int_t)failure.repeats, "operation",
				  efasim_operation_names[failure.operation %
							 ARRAY_SIZE(efasim_operation_names)],
				  "packet", efasim_packets[failure.packet].name, "node",
				  failure.node, "nic", failure.nic, "qp", failure.qp, "peer_node",
				  failure.peer_node, "peer_nic", failure.peer_nic, "peer_qp",
				  failure.peer_qp, "status", failure.status, "error",
				  efasim_status_text(failure.status)));
	}
	return list;
}

static json_t *entry_for_node(json_t *nodes, const struct sim_process *process)
{
	size_t i = 0;

	while (i < json_array_size(nodes) &&
	       number_in(json_array_get(nodes, i), "node") < process->node)
		i++;
	if (i == json_array_size(nodes) ||
	    number_in(json_array_get(nodes, i), "node") != process->node)
		json_array_insert_new(
			nodes, i,
			json_pack("{si so s[]}", "node", process->node, "profile",
				  json_text(process->profile, sizeof(process->profile)),
				  "processes"));
	return json_array_get(nodes, i);
}

static void add_process(struct sim_process *process, void *nodes)
{
	const pid_t pid = efasim_member_pid(process->id);
	json_t *counters = json_object(), *queues = json_array();
	char pattern[48];

	for (int i = 0; i < SIM_COUNTER_COUNT; i++)
		json_object_set_new(counters, efasim_counter_names[i],
				    json_integer(atomic_load(&process->counters[i])));
	snprintf(pattern, sizeof(pattern), SIM_QP_FILE_PREFIX "*", process->id);
	efasim_shared_list(pattern, add_queue, queues);
	json_array_append_new(json_object_get(entry_for_node(nodes, process), "processes"),
			      json_pack("{si so ss so so so}", "pid", pid, "program",
					json_text(process->program, sizeof(process->program)),
					"state", state_of(pid), "queues", queues, "counters",
					counters, "last_errors", last_errors(process)));
}

static json_t *describe_cluster(const char *named, struct sim_error *error)
{
	char folder[PATH_MAX];
	json_t *nodes, *cluster;

	if (efasim_cluster_join(realpath(named, folder) ? folder : named, error) < 0)
		return NULL;
	nodes = json_array();
	cluster_visit_processes(add_process, nodes);
	cluster = json_pack("{so so so}", "folder", json_text(named, PATH_MAX), "nodes", nodes,
			    "faults", cluster_faults());
	efasim_cluster_leave();
	efasim_cluster_forget();
	cluster_add_inspection(cluster);
	return cluster;
}

static void print_endpoint(const json_t *endpoint)
{
	const json_t *totals = json_object_get(endpoint, "totals");

	printf("      endpoint %lld (%s): %lld receives posted, %lld unexpected messages, %lld transfers, %lld peers\n",
	       number_in(endpoint, "number"), text_in(endpoint, "fabric"),
	       number_in(totals, "receives"), number_in(totals, "unexpected"),
	       number_in(totals, "transfers"), number_in(totals, "peers"));
}

static void print_process(const json_t *process)
{
	const json_t *item;
	const char *name;
	size_t i;

	printf("    process %lld (%s), %s", number_in(process, "pid"), text_in(process, "program"),
	       text_in(process, "state"));
	if (json_is_integer(json_object_get(process, "rank")))
		printf(", rank %lld", number_in(process, "rank"));
	putchar('\n');
	json_array_foreach(json_object_get(json_object_get(process, "provider"), "endpoints"), i,
			   item)
		print_endpoint(item);
	json_array_foreach(json_object_get(process, "queues"), i, item)
		printf("      nic %lld qp %lld (%s, %s): %lld of %lld sends in flight, %lld of %lld receives posted; unpolled: %lld sends, %lld arrivals\n",
		       number_in(item, "nic"), number_in(item, "qp"), text_in(item, "type"),
		       text_in(item, "state"), number_in(item, "sends_in_flight"),
		       number_in(item, "send_depth"), number_in(item, "receives_posted"),
		       number_in(item, "receive_depth"), number_in(item, "sends_unpolled"),
		       number_in(item, "arrivals_unpolled"));
	fputs("      counters:", stdout);
	json_object_foreach(json_object_get(process, "counters"), name, item)
		if (json_integer_value(item))
			printf(" %s=%lld", name, json_integer_value(item));
	putchar('\n');
	json_array_foreach(json_object_get(process, "last_errors"), i, item)
		printf("      %.1f s ago, %lld times: %s to node %lld nic %lld qp %lld: %s\n",
		       json_real_value(json_object_get(item, "seconds_ago")),
		       number_in(item, "repeats"),
		       text_in(item, *text_in(item, "packet") ? "packet" : "operation"),
		       number_in(item, "peer_node"), number_in(item, "peer_nic"),
		       number_in(item, "peer_qp"), text_in(item, "error"));
}

static void print_cluster(const json_t *cluster)
{
	const json_t *nodes = json_object_get(cluster, "nodes"), *node, *process, *item;
	size_t i, j;

	printf("cluster %s%s\n", text_in(cluster, "folder"),
	       json_array_size(nodes) ? "" : ": no process has used a device yet");
	json_array_foreach(nodes, i, node) {
		printf("  node %lld (%s)\n", number_in(node, "node"), text_in(node, "profile"));
		json_array_foreach(json_object_get(node, "processes"), j, process)
			print_process(process);
	}
	if (json_array_size(json_object_get(cluster, "faults")))
		faults_print(json_object_get(cluster, "faults"));
	json_array_foreach(json_object_get(cluster, "conclusions"), i, item)
		printf("%s    %s\n", i ? "" : "  conclusions\n", text_in(item, "text"));
}

int command_status(int count, char **words)
{
	static const struct cli_option options[] = { CLUSTER_OPTION,
						     { "--json", NULL, NULL, "as JSON" } };
	const char *given[ARRAY_SIZE(options)] = { NULL };
	const struct cli_syntax syntax = {
		"efasim status [OPTION]...", options, ARRAY_SIZE(options), given, NULL, false
	};
	const int status = options_parse(&syntax, words);
	json_t *running, *clusters, *all, *item;
	struct sim_error error;
	size_t i;

	if (status != CLI_GO_ON)
		return status;
	if (words[0]) {
		efasim_refuse(&error, "unexpected '%.80s'; name a cluster with --cluster",
			      words[0]);
		return usage_error(&error);
	}
	running = clusters_running(&error);
	clusters = json_array();
	json_array_foreach(running, i, item)
		json_array_append_new(clusters, describe_cluster(json_string_value(item), &error));
	i = json_array_size(clusters);
	all = json_pack("{si so}", "format", STATUS_FORMAT, "clusters", clusters);
	if (given[1]) {
		json_dumpf(all, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
		putchar('\n');
	}
	for (size_t next = 0; !given[1] && next < i; next++)
		print_cluster(json_array_get(clusters, next));
	if (!i)
		efasim_say("%s", error.text);
	json_decref(all);
	json_decref(running);
	return !i;
}
