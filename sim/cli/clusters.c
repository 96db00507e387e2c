// SPDX-License-Identifier: BSD-2-Clause
#include "cli/clusters.h"

#include "base/text.h"
#include "cluster/cluster.h"
#include "config/settings.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define PRIVATE_PREFIX "run-"

/* A private cluster is in use while its launcher holds a lock on its folder, or it has members. */
static char private_folder[PATH_MAX];

static int lock_folder(const char *path, int how)
{
	const int fd = sim_opened(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW));

	if (fd < 0 || !flock(fd, how))
		return fd;
	close(fd);
	return -1;
}

static void remove_abandoned(const char *parent)
{
	DIR *folder = opendir(parent);
	const struct dirent *entry;
	char path[PATH_MAX];

	while (folder && (entry = readdir(folder))) {
		int lock;

		if (strncmp(entry->d_name, PRIVATE_PREFIX, strlen(PRIVATE_PREFIX)) != 0 ||
		    efasim_path(path, "%s/%s", parent, entry->d_name))
			continue;
		lock = lock_folder(path, LOCK_EX | LOCK_NB);
		if (lock < 0)
			continue;
		if (efasim_cluster_sweep(path))
			efasim_remove_tree(path);
		close(lock);
	}
	if (folder)
		closedir(folder);
}

int private_cluster_prepare(bool wanted, struct sim_error *error)
{
	char parent[PATH_MAX];
	int gate, status = 0;

	if (efasim_user_folder(parent, error))
		return wanted ? -EINVAL : 0;
	/* The parent's lock hides the new folder from other launchers until it is locked. */
	gate = lock_folder(parent, LOCK_EX);
	remove_abandoned(parent);
	if (wanted && (efasim_path(private_folder, "%s/" PRIVATE_PREFIX "XXXXXX", parent) ||
		       !mkdtemp(private_folder) || lock_folder(private_folder, LOCK_SH) < 0))
		status = efasim_refuse(error, "cannot make a cluster in %s: %s", parent,
				       strerror(errno));
	if (gate >= 0)
		close(gate);
	return wanted && !status ? efasim_setting_set("EFASIM_CLUSTER", private_folder, error) :
				   status;
}

void private_cluster_remove(void)
{
	if (private_folder[0] && efasim_cluster_sweep(private_folder))
		efasim_remove_tree(private_folder);
}

static void add_if_running(json_t *list, const char *folder)
{
	if (!efasim_cluster_access(folder) && !efasim_cluster_sweep(folder))
		json_array_append_new(list, json_stringn_nocheck(folder, strlen(folder)));
}

json_t *clusters_running(struct sim_error *error)
{
	const char *named = efasim_setting("EFASIM_CLUSTER");
	char parent[PATH_MAX], path[PATH_MAX];
	json_t *list = json_array();
	const struct dirent *entry;
	DIR *folder = named || efasim_user_folder(parent, error) ? NULL : opendir(parent);

	if (named)
		add_if_running(list, named);
	while (folder && (entry = readdir(folder)))
		if (entry->d_name[0] != '.' && !efasim_path(path, "%s/%s", parent, entry->d_name))
			add_if_running(list, path);
	if (folder)
		closedir(folder);
	if (json_array_size(list))
		return list;
	json_decref(list);
	if (named && efasim_cluster_access(named) == -EACCES)
		efasim_refuse(
			error,
			"you may not read the cluster '%.300s' (%s); ask as the user who started it",
			named, strerror(EACCES));
	else if (named)
		efasim_refuse(error, "nothing is running in the cluster '%.300s'", named);
	else
		efasim_refuse(
			error,
			"no cluster of yours is running; name another's folder with --cluster");
	return NULL;
}

struct visitor {
	void (*visit)(struct sim_process *process, void *context);
	void *context;
};

static void visit_record(const char *name, void *context)
{
	const struct visitor *visitor = context;
	struct sim_process *process = efasim_shared_map(name, sizeof(*process));

	if (!process)
		return;
	if (process->id && efasim_member_alive(process->id))
		visitor->visit(process, visitor->context);
	efasim_process_unmap(process);
}

void cluster_visit_processes(void (*visit)(struct sim_process *process, void *context),
			     void *context)
{
	efasim_shared_list(SIM_RECORD_PATTERN, visit_record, &(struct visitor){ visit, context });
}

struct tables {
	struct sim_fault_table **list;
	size_t count, room;
};

static void open_fault_table(const char *folder, void *context)
{
	struct tables *tables = context;

	if (tables->count < tables->room &&
	    (tables->list[tables->count] = efasim_fault_table_open(folder, !folder)))
		tables->count++;
}

size_t cluster_open_fault_tables(struct sim_fault_table **list, size_t room)
{
	struct tables tables = { list, 0, room };

	open_fault_table(NULL, &tables);
	if (tables.count)
		efasim_shared_list(SIM_RECORD_PATTERN ".run", open_fault_table, &tables);
	return tables.count;
}

json_t *json_text(const char *text, size_t size)
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%.*s", (int)smaller(size, sizeof(copy)), text);
	return json_string(efasim_printable(copy));
}
