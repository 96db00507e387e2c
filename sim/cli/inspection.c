// SPDX-License-Identifier: BSD-2-Clause
/* The simulator knows nothing of the provider's layout, so it runs the tool and takes its JSON. */
#include "cli/inspection.h"

#include "cli/clusters.h"
#include "device/nic.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The most receives, messages, transfers and peers of an endpoint that the report lists. */
#define LIST_LIMIT "16"

/* Returns all processes of the cluster in one list. */
static json_t *processes_of(const json_t *cluster)
{
	json_t *all = json_array();
	const json_t *node;
	size_t i;

	json_array_foreach(json_object_get(cluster, "nodes"), i, node)
		json_array_extend(all, json_object_get(node, "processes"));
	return all;
}

/* Returns what the command prints, or NULL. What it says of each process is in its JSON too. */
static json_t *json_of_command(char **words)
{
	posix_spawn_file_actions_t actions;
	json_t *report = NULL;
	FILE *output;
	int ends[2];
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC))
		return NULL;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	if (posix_spawn(&pid, words[0], &actions, NULL, words, environ))
		pid = 0;
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	output = fdopen(ends[0], "r");
	if (output) {
		report = json_loadf(output, 0, NULL);
		fclose(output);
	} else {
		close(ends[0]);
	}
	if (pid)
		waitpid(pid, NULL, 0);
	return report;
}

/* A process of another PID namespace has no id here, and is left out. */
static json_t *inspect_processes(const json_t *processes)
{
	char folder[PATH_MAX], tool[PATH_MAX];
	char **words = calloc(json_array_size(processes) + 4, sizeof(*words));
	char(*pids)[24] = calloc(json_array_size(processes) + 1, sizeof(*pids));
	json_t *report = NULL;
	const json_t *process;
	size_t count = 0, i;

	if (words && pids && !efasim_installed_path(folder, TOOLDIR) &&
	    !efasim_path(tool, "%s/inspect", folder)) {
		words[0] = tool;
		words[1] = (char *)"--json";
		words[2] = (char *)"--limit=" LIST_LIMIT;
		json_array_foreach(processes, i, process) {
			snprintf(pids[i], sizeof(pids[i]), "%lld", number_in(process, "pid"));
			if (number_in(process, "pid") > 0)
				words[3 + count++] = pids[i];
		}
		report = count ? json_of_command(words) : NULL;
		if (count && !report)
			efasim_say("%s gave no answer, so the provider's side is left out", tool);
	}
	free(words);
	free(pids);
	return report;
}

static json_t *find_process(const json_t *processes, long long pid)
{
	json_t *process;
	size_t i;

	json_array_foreach(processes, i, process)
		if (number_in(process, "pid") == pid)
			return process;
	return NULL;
}

static void process_add_inspection(json_t *process, const json_t *report)
{
	const long long pid = number_in(process, "pid");
	const json_t *read = find_process(json_object_get(report, "processes"), pid);
	const json_t *any = read ? read : find_process(json_object_get(report, "unread"), pid);
	json_t *rank = json_object_get(any, "rank");
	json_t *provider = NULL;

	if (read)
		provider = json_pack("{sO sO sO sO sO}", "mpi", json_object_get(read, "mpi"),
				     "active", json_object_get(read, "active"), "polling",
				     json_object_get(read, "polling"), "endpoints",
				     json_object_get(read, "endpoints"), "p2p",
				     json_object_get(read, "p2p"));
	json_object_set(process, "rank", rank ? rank : json_null());
	json_object_set_new(process, "provider", provider ? provider : json_null());
}

/* Parses fi_addr_efa://[GID]:QP:QKEY. Returns false unless a simulated NIC could have the GID. */
static bool address_locate(const char *address, uint32_t *nic, long long *qp)
{
	const char *first = strchr(address, '['), *last = strstr(address, "]:");
	char text[INET6_ADDRSTRLEN];
	struct efa_gid gid;

	if (!first || !last || last < first)
		return false;
	snprintf(text, sizeof(text), "%.*s", (int)(last - first - 1), first + 1);
	*qp = strtoll(last + 2, NULL, 10);
	return inet_pton(AF_INET6, text, gid.raw) == 1 && nic_from_gid(&gid, nic);
}

/*
 * Whether a process that could not be inspected has the queue pair. One that could be has shown its
 * addresses, so there the number would be another endpoint's by now.
 */
static bool unread_process_has_qp(const json_t *processes, uint32_t nic, long long qp)
{
	const json_t *process, *queue;
	size_t i, j;

	json_array_foreach(processes, i, process) {
		if (json_is_object(json_object_get(process, "provider")))
			continue;
		json_array_foreach(json_object_get(process, "queues"), j, queue)
			if (number_in(queue, "node") == nic_node(nic) &&
			    number_in(queue, "nic") == nic_index(nic) &&
			    number_in(queue, "qp") == qp)
				return true;
	}
	return false;
}

/* The provider does not probe for a receive, so only the device knows that its sender has gone. */
static void conclusion_check_peer(json_t *conclusion, const json_t *processes)
{
	const char *kind = text_in(conclusion, "kind"), *text = text_in(conclusion, "text");
	uint32_t nic;
	long long qp;

	if (number_in(conclusion, "peer_pid") ||
	    !address_locate(text_in(conclusion, "peer"), &nic, &qp) ||
	    unread_process_has_qp(processes, nic, qp))
		return;
	if (!strcmp(kind, "dead-peer")) {
		json_object_set_new(conclusion, "text",
				    json_sprintf("%s (it was on node %u)", text, nic_node(nic)));
		return;
	}
	json_object_set_new(
		conclusion, "text",
		json_sprintf("%s; that peer, on node %u, has ended or closed its endpoint", text,
			     nic_node(nic)));
	if (strcmp(kind, "mismatch") != 0)
		json_object_set_new(conclusion, "kind", json_string("dead-peer"));
}

static long long sum_of_queues(const json_t *process, const char *key)
{
	const json_t *queue;
	long long sum = 0;
	size_t i;

	json_array_foreach(json_object_get(process, "queues"), i, queue)
		sum += number_in(queue, key);
	return sum;
}

static void drop_conclusions(json_t *conclusions, const char *kind, long long pid)
{
	for (size_t i = json_array_size(conclusions); i--;) {
		const json_t *conclusion = json_array_get(conclusions, i);

		if (number_in(conclusion, "pid") == pid &&
		    !strcmp(text_in(conclusion, "kind"), kind))
			json_array_remove(conclusions, i);
	}
}

/* The device knows more than the provider, so its conclusion replaces one of the same kind. */
static void conclude_from_queues(json_t *conclusions, const json_t *process, const char *kind,
				 const char *key, const char *what)
{
	const bool has_rank = json_is_integer(json_object_get(process, "rank"));
	const long long count = sum_of_queues(process, key);

	if (!count)
		return;
	drop_conclusions(conclusions, kind, number_in(process, "pid"));
	json_array_append_new(
		conclusions,
		json_pack("{ss so sI sn sn}", "kind", kind, "text",
			  json_sprintf("%s %lld %s (%lld)", has_rank ? "rank" : "process",
				       number_in(process, has_rank ? "rank" : "pid"), what, count),
			  "pid", (json_int_t)number_in(process, "pid"), "peer", "peer_pid"));
}

/* A queue that is not empty means something only in a process whose data does not move. */
static void conclude_from_device(json_t *conclusions, const json_t *process)
{
	if (!json_is_false(json_object_get(json_object_get(process, "provider"), "active")))
		return;
	conclude_from_queues(conclusions, process, "not-polling", "arrivals_unpolled",
			     "is not reading its completion queue, where arrivals wait");
	conclude_from_queues(conclusions, process, "in-flight", "sends_in_flight",
			     "has sends that the NIC is holding, delaying or retrying");
}

void cluster_add_inspection(json_t *cluster)
{
	json_t *processes = processes_of(cluster), *report = inspect_processes(processes);
	json_t *conclusions = json_array(), *item;
	size_t i;

	json_array_foreach(processes, i, item)
		process_add_inspection(item, report);
	json_array_extend(conclusions, json_object_get(report, "conclusions"));
	json_array_foreach(conclusions, i, item)
		conclusion_check_peer(item, processes);
	json_array_foreach(processes, i, item)
		conclude_from_device(conclusions, item);
	json_object_set_new(cluster, "conclusions", conclusions);
	json_decref(report);
	json_decref(processes);
}
