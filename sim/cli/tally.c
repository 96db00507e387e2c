// SPDX-License-Identifier: BSD-2-Clause
/*
 * A launcher is a member of its cluster, with a folder there. The folder has the launcher's fault
 * table, and a link to the record of each process under it, so even a killed process is counted.
 */
#include "cli/clusters.h"
#include "cli/run.h"
#include "cli/traffic.h"
#include "cluster/cluster.h"
#include "config/scenario.h"
#include "device/format.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#define RECORD_PREFIX "record-"

static char own_folder[PATH_MAX];
static struct sim_fault_table *own_table;

static int post_faults(uint32_t self, struct sim_error *error)
{
	static struct sim_fault faults[SIM_MAX_FAULTS];
	const int count = efasim_scenario_faults(faults, error);
	struct sim_fault_table *cluster;

	if (count <= 0)
		return count;
	cluster = efasim_fault_table_open(NULL, true);
	own_table = cluster ? efasim_fault_table_open(own_folder, true) : NULL;
	if (!own_table)
		efasim_refuse(error, "cannot keep the faults in %.300s: %s", own_folder,
			      strerror(errno));
	for (int i = 0; own_table && i < count; i++)
		efasim_fault_table_add(cluster, own_table, &faults[i], self);
	efasim_fault_table_close(cluster);
	return own_table ? 0 : -EINVAL;
}

int tally_open(struct sim_error *error)
{
	const int64_t self = efasim_cluster_join(efasim_setting("EFASIM_CLUSTER"), error);
	char name[32];
	int status;

	if (self < 0)
		return -EINVAL;
	snprintf(name, sizeof(name), LAUNCHER_FOLDER, (uint32_t)self);
	status = efasim_shared_path(own_folder, name);
	if (!status)
		status = efasim_make_folders(own_folder);
	if (status)
		efasim_refuse(error, "cannot make %.300s: %s", own_folder, strerror(-status));
	if (!status && !post_faults((uint32_t)self, error) &&
	    !efasim_setting_add("EFASIM_LAUNCHERS", own_folder, '\n', true, error))
		return 0;
	efasim_cluster_leave();
	return -EINVAL;
}

static void keep_most_calls(struct sim_call_count *most, const struct sim_process *process)
{
	for (const struct sim_call_count *call = process->calls;
	     call < process->calls + SIM_COUNTED_CALLS && call->name[0]; call++) {
		struct sim_call_count *entry = efasim_find_call(most, call->name);

		if (entry)
			entry->count = larger(entry->count, call->count);
	}
}

/* Providers recover from RNR, and a flush only follows another error, so those two say least. */
static bool tells_more(const struct sim_failure *one, const struct sim_failure *other)
{
	const bool is_minor = one->status == EFA_REMOTE_RNR || one->status == EFA_FLUSHED,
		   other_is_minor = other->status == EFA_REMOTE_RNR || other->status == EFA_FLUSHED;

	return is_minor != other_is_minor ? other_is_minor : one->time > other->time;
}

static void keep_failures(struct tally *tally, const struct sim_process *process)
{
	for (uint32_t i = 0; i < smaller(process->failure_count, SIM_LAST_ERRORS); i++) {
		const struct sim_failure failure = process->failures[i];
		uint32_t place = tally->failure_count;

		for (; place && tells_more(&failure, &tally->failures[place - 1]); place--)
			if (place < SIM_LAST_ERRORS)
				tally->failures[place] = tally->failures[place - 1];
		if (place < SIM_LAST_ERRORS)
			tally->failures[place] = failure;
		tally->failure_count += tally->failure_count < SIM_LAST_ERRORS;
	}
}

static void keep_kill(struct tally *tally, struct node_tally *node, const struct sim_fault *fault)
{
	uint32_t place = 0;

	while (place < SIM_MAX_FAULTS && tally->kills[place][0] &&
	       strcmp(tally->kills[place], fault->text) != 0)
		place++;
	if (place == SIM_MAX_FAULTS)
		return;
	memcpy(tally->kills[place], fault->text, SIM_LONGEST_SPEC);
	node->killed_by = place + 1;
}

static void tally_add_process(struct tally *tally, const struct sim_process *process)
{
	struct node_tally *node = tally->nodes;

	tally->processes++;
	keep_failures(tally, process);
	traffic_add(process);
	for (int i = 0; i < SIM_COUNTER_COUNT; i++)
		tally->totals[i] += atomic_load(&process->counters[i]);
	while (node < tally->nodes + tally->node_count && node->node != process->node)
		node++;
	if (node == tally->nodes + ARRAY_SIZE(tally->nodes))
		return;
	tally->node_count += !node->processes++;
	node->node = process->node;
	for (int i = 0; i < SIM_COUNTER_COUNT; i++)
		node->counters[i] += atomic_load(&process->counters[i]);
	for (uint32_t i = 0; i < smaller(process->rule_count, SIM_MAX_RULES); i++)
		if (process->rules[i].fault.kind == SIM_FAULT_KILL && process->rules[i].fired)
			keep_kill(tally, node, &process->rules[i].fault);
	if (node < tally->nodes + TALLIED_CALL_NODES)
		keep_most_calls(tally->calls[node - tally->nodes], process);
}

static void tally_gather_record(struct tally *tally, bool living_too)
{
	DIR *folder = opendir(own_folder);
	const struct dirent *entry;
	char path[PATH_MAX];

	while (folder && (entry = readdir(folder))) {
		struct sim_process *process;

		if (strncmp(entry->d_name, RECORD_PREFIX, strlen(RECORD_PREFIX)) != 0 ||
		    efasim_path(path, "%s/%s", own_folder, entry->d_name) ||
		    !(process = efasim_shared_map(path, sizeof(*process))))
			continue;
		if (living_too || sim_process_died(process)) {
			tally_add_process(tally, process);
			efasim_shared_remove(path);
		}
		efasim_process_unmap(process);
	}
	if (folder)
		closedir(folder);
}

void tally_update(struct tally *tally)
{
	tally_gather_record(tally, false);
}

void tally_close(struct tally *tally)
{
	tally_gather_record(tally, true);
	for (size_t i = 0;
	     own_table && i < ARRAY_SIZE(own_table->entries) && own_table->entries[i].id; i++) {
		memcpy(tally->faults[i].text, own_table->entries[i].fault.text, SIM_LONGEST_SPEC);
		tally->faults[i].fired = atomic_load(&own_table->entries[i].fired);
		tally->faults[i].is_built_in = own_table->entries[i].fault.is_built_in;
		tally->fault_count++;
	}
	efasim_fault_table_close(own_table);
	efasim_cluster_leave();
}
