/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Clusters as the command sees them: those that it makes for one run, and those that are running.
 */
#ifndef SIM_CLI_CLUSTERS_H
#define SIM_CLI_CLUSTERS_H

#include "cli/options.h"
#include "cluster/record.h"
#include "fault/table.h"

#include <jansson.h>

#define LAUNCHER_FOLDER "process-%u.run"

#define CLUSTER_OPTION                                                                 \
	{                                                                              \
		"--cluster", "EFASIM_CLUSTER", "DIR",                                  \
			"the cluster's folder (default: any of yours that is running)" \
	}

/* Removes the private clusters that killed runs left behind. If @wanted, makes one for this run. */
int private_cluster_prepare(bool wanted, struct sim_error *error);
void private_cluster_remove(void);

/*
 * Lists the folder of the named cluster, or else those of this user's, that have members. Returns
 * NULL if none has.
 */
json_t *clusters_running(struct sim_error *error);

/*
 * Only a member may call the functions below. cluster_visit_processes() visits the living processes
 * that use a device.
 */
void cluster_visit_processes(void (*visit)(struct sim_process *process, void *context),
			     void *context);

/*
 * Maps the cluster's fault table and then its launchers' into @tables, for the caller to close.
 * Returns how many there are.
 */
size_t cluster_open_fault_tables(struct sim_fault_table **tables, size_t room);

/* fault.c. Lists every fault that is in force in the cluster. */
json_t *cluster_faults(void);
void faults_print(const json_t *faults);

/* Makes a JSON string of @text, as efasim_printable() leaves it. Reads at most @size bytes. */
json_t *json_text(const char *text, size_t size);

/* These two read a member of a JSON object that this command made. */
static inline long long number_in(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static inline const char *text_in(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "";
}

#endif
