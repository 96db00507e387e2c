// SPDX-License-Identifier: BSD-2-Clause
#include "node/node.h"

#include "base/clock.h"
#include "base/stack_room.h"
#include "base/thread.h"
#include "cluster/cluster.h"
#include "config/provider_path.h"
#include "config/scenario.h"
#include "config/settings.h"
#include "fault/fault.h"
#include "observe/check.h"
#include "observe/trace.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER; /* taken before the process lock */
static const struct sim_node *newest_node;
static const struct sim_node *_Atomic own_node;
static bool has_launcher;

/* A link to the record in each launcher's folder outlasts this process, however it ends. */
static void report_to_launchers(uint32_t id)
{
	const struct sim_record_name name = efasim_record_name(id);
	char folder[PATH_MAX], record[PATH_MAX], link_name[PATH_MAX];

	has_launcher = false;
	for (int depth = 0; efasim_setting_launcher(depth, folder); depth++)
		if (!efasim_shared_path(record, name.text) &&
		    !efasim_path(link_name, "%s/record-%u-%d", folder, id, getpid()))
			has_launcher |= !link(record, link_name);
}

struct sim_node *efasim_describe_nodes(struct sim_error *error)
{
	struct sim_node *nodes;
	uint32_t first, count;
	uint64_t in_process;

	if (efasim_setting_in_process(&in_process, error) || efasim_setting_node(&first, error))
		return NULL;
	count = (uint32_t)larger(in_process, 1);
	nodes = calloc(count, sizeof(*nodes));
	for (uint32_t i = 0; nodes && i < count; i++) {
		nodes[i].number = (first + i) % SIM_MAX_NODES;
		nodes[i].count = count;
		if (efasim_setting_profile(nodes[i].number, &nodes[i].profile, error) ||
		    efasim_setting_flag("EFASIM_GPU_COSTS", &nodes[i].gpu_costs, error)) {
			free(nodes);
			return NULL;
		}
	}
	return nodes;
}

static int node_join(const struct sim_node *node, bool virtual_clock, struct sim_error *error)
{
	char folder[PATH_MAX];
	uint64_t seed;
	int64_t id;
	int status;

	if (efasim_setting_seed(&seed, error) || efasim_check_start(error) ||
	    efasim_setting_cluster(folder, error) ||
	    (virtual_clock && efasim_clock_start(seed, error)))
		return -EINVAL;
	if (!efasim_setting("EFASIM_LAUNCHERS"))
		efasim_warn_if_others_can_write(folder);
	id = efasim_cluster_join(folder, error);
	if (id < 0)
		return -EINVAL;
	if (efasim_fault_load_environment(error) || efasim_trace_start(node, (uint32_t)id, error))
		status = -EINVAL;
	else if ((status = process_publish((uint32_t)id, seed, node)))
		efasim_refuse(error, "cannot start in %.300s: %s", folder, strerror(-status));
	if (status) {
		efasim_cluster_leave();
		efasim_cluster_forget();
		return -EINVAL;
	}
	report_to_launchers((uint32_t)id);
	efasim_fault_watch_cluster();
	return 0;
}

static void node_start(void *unused)
{
	static struct sim_error last_said;
	struct sim_error error = { "out of memory" };
	struct sim_node *node = NULL;
	uint64_t in_process = 0;

	if (!efasim_scenario_apply(&error) && !efasim_setting_in_process(&in_process, &error))
		node = efasim_describe_nodes(&error);
	if (!node || node_join(node, in_process, &error)) {
		if (strcmp(error.text, last_said.text) != 0)
			efasim_say("%s", error.text);
		last_said = error;
		free(node);
		return;
	}
	node->earlier = newest_node;
	newest_node = node;
	atomic_store_explicit(&own_node, node, memory_order_release);
}

const struct sim_node *efasim_start(void)
{
	const struct sim_node *node = atomic_load_explicit(&own_node, memory_order_acquire);

	if (node)
		return node;
	pthread_mutex_lock(&start_lock);
	if (!atomic_load_explicit(&own_node, memory_order_relaxed))
		efasim_call_with_stack(node_start, NULL);
	node = atomic_load_explicit(&own_node, memory_order_relaxed);
	pthread_mutex_unlock(&start_lock);
	return node;
}

const struct sim_node *efasim_joined_node(void)
{
	return atomic_load_explicit(&own_node, memory_order_acquire);
}

static void node_before_fork(void)
{
	pthread_mutex_lock(&start_lock);
	efasim_process_lock();
	process_save_rules();
}

static void node_after_fork_in_parent(void)
{
	efasim_process_unlock();
	pthread_mutex_unlock(&start_lock);
}

static void node_after_fork_in_child(void)
{
	process_become_private();
	atomic_store(&own_node, NULL);
	efasim_cluster_forget();
	efasim_trace_forget();
	node_after_fork_in_parent();
}

/*
 * Chooses the provider as a launcher would. This cannot wait for a device's first use, because
 * libfabric has loaded its providers by then.
 */
static void choose_provider(void)
{
	const char *name = efasim_setting("EFASIM_PROVIDER");
	struct sim_error error;
	bool stock = false;

	if (name && efasim_parse_provider(name, &stock, &error))
		efasim_say("%s", error.text);
	if (efasim_setting("EFASIM_LAUNCHERS") || (!stock && efasim_provider_path_has_own()))
		return;
	if (efasim_provider_path_choose(stock, &error))
		efasim_say("%s", error.text);
}

__attribute__((constructor)) static void node_on_load(void)
{
	choose_provider();
	pthread_atfork(node_before_fork, node_after_fork_in_parent, node_after_fork_in_child);
}

static void node_finish(int status, void *unused)
{
	efasim_check_leaks();
	efasim_trace_finish();
	/* A real NIC works until the process has gone. The launcher then removes its files. */
	if (!has_launcher || !efasim_program_has_other_threads()) {
		atomic_fetch_or(&sim_self()->life, FUTEX_OWNER_DIED);
		efasim_cluster_leave();
	}
	/* With no launcher, nobody else can fail the run. */
	if (!has_launcher && atomic_load(&sim_self()->counters[SIM_COUNT_FINDINGS])) {
		fflush(NULL);
		_exit(SIM_EXIT_FINDING);
	}
}

/* A handler that is added now runs after all destructors, in which libraries may close devices. */
__attribute__((destructor)) static void node_on_unload(void)
{
	if (atomic_load(&own_node) && on_exit(node_finish, NULL))
		node_finish(0, NULL);
}
