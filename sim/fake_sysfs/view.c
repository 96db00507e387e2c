// SPDX-License-Identifier: BSD-2-Clause
#include "fake_sysfs/view.h"

#include "config/settings.h"
#include "fake_sysfs/describe.h"
#include "node/node.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/*
 * A view never changes, and lasts as long as the process. The list has a mutex rather than atomics,
 * which ThreadSanitizer would not see in a library that was built without it.
 */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const struct view *_Atomic newest;

/* FNV-1a. */
uint64_t view_hash(uint64_t hash, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
	return sim_mix(hash + size);
}

static int hash_settings(uint64_t *hash, struct sim_error *error)
{
	static const char *const variables[] = { "EFASIM_PROFILE", "EFASIM_GPUS", "EFASIM_REAL_GPU",
						 "EFASIM_IN_PROCESS", "EFASIM_CLUSTER" };
	uint32_t node;

	if (efasim_setting_node(&node, error))
		return -EINVAL;
	*hash = sim_mix(node);
	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		const char *value = efasim_setting(variables[i]);

		*hash = view_hash(*hash, value, value ? strlen(value) : 0);
	}
	return 0;
}

static int find_store(char store[PATH_MAX], bool has_joined, struct sim_error *error)
{
	char cluster[PATH_MAX];

	if (!has_joined && efasim_setting_cluster(cluster, error))
		return -EINVAL;
	if (has_joined ? efasim_shared_path(store, "sys") :
			 efasim_path(store, "%s/" SIM_STATE_FOLDER "/sys", cluster))
		return efasim_refuse(error, "the path of the cluster is too long");
	return 0;
}

static void view_describe(struct view *view, const struct sim_node *nodes)
{
	struct sim_numa numa;

	efasim_numa_divide(&nodes->profile, &numa);
	tree_init(&view->tree);
	describe_machine(&view->tree, &nodes->profile, &numa);
	describe_pci(&view->tree, nodes, &numa);
	view->first_node = nodes->number;
	view->numa_nodes = numa.count;
	view->node_count = nodes->count;
	view->hash = sim_mix(nodes->number);
	for (uint32_t i = 0; i < nodes->count; i++)
		view->hash = view_hash(view->hash, &nodes[i].profile, sizeof(nodes[i].profile));
}

static const struct view *view_create(const struct sim_node *joined, uint64_t settings,
				      struct sim_error *error)
{
	struct sim_node *described = joined ? NULL : efasim_describe_nodes(error);
	struct view *view = joined || described ? calloc(1, sizeof(*view)) : NULL;

	if (view && !find_store(view->store, joined, error))
		view_describe(view, joined ? joined : described);
	free(described);
	if (view && view->tree.top && !view->tree.is_incomplete) {
		view->settings = settings;
		view->earlier = newest;
		newest = view;
		return view;
	}
	if (view)
		tree_free(&view->tree);
	free(view);
	return NULL;
}

const struct view *view_current(void)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;
	const struct sim_node *joined = efasim_joined_node();
	struct sim_error error = { "out of memory" };
	uint64_t settings = (uintptr_t)joined;
	const struct view *view = NULL;

	if (joined || !hash_settings(&settings, &error)) {
		pthread_mutex_lock(&lock);
		for (view = newest; view && view->settings != settings;)
			view = view->earlier;
		if (!view)
			view = view_create(joined, settings, &error);
		pthread_mutex_unlock(&lock);
	}
	if (!view && !atomic_flag_test_and_set(&said))
		efasim_say("/sys shows only the host: %s", error.text);
	return view;
}

/* The list is whole at any moment, as a view joins it by one store. */
static void view_after_fork_in_child(void)
{
	pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void view_on_load(void)
{
	pthread_atfork(NULL, NULL, view_after_fork_in_child);
}
