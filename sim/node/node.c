// SPDX-License-Identifier: BSD-2-Clause
#include "cluster/process.h"

#include "base/clock.h"
#include "base/thread.h"
#include "cluster/cluster.h"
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
#include <sys/syscall.h>
#include <unistd.h>

static struct sim_process private_record;
struct sim_process *_Atomic efasim_own_record = &private_record;

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER; /* taken before record_lock */
static pthread_mutex_t record_lock = PTHREAD_MUTEX_INITIALIZER;
static const struct sim_node *newest_node;
static const struct sim_node *_Atomic own_node;
static bool has_launcher;

static void (*_Atomic doorbell_handlers[SIM_BELLS])(void);

void efasim_process_lock(void)
{
	pthread_mutex_lock(&record_lock);
}

void efasim_process_unlock(void)
{
	pthread_mutex_unlock(&record_lock);
}

void efasim_process_note_failure(struct sim_failure failure)
{
	struct sim_process *self = sim_self();
	struct sim_failure *last;

	efasim_process_lock();
	last = &self->failures[(self->failure_count - 1) % SIM_LAST_ERRORS];
	failure.time = efasim_now();
	failure.repeats = 1;
	if (last->status == failure.status && last->nic == failure.nic && last->qp == failure.qp &&
	    last->peer_node == failure.peer_node && last->operation == failure.operation)
		failure.repeats += last->repeats;
	else
		last = &self->failures[self->failure_count++ % SIM_LAST_ERRORS];
	*last = failure;
	efasim_process_unlock();
}

void efasim_process_ring(struct sim_process *process, enum sim_bell bell)
{
	/* When a thread would wake is not for the seed to say. */
	if (sim_clock_is_virtual() && process->id == sim_self()->id) {
		atomic_load (&doorbell_handlers[bell])();
		return;
	}
	atomic_fetch_or(&process->doorbell, 1U << bell);
	efasim_wake(&process->doorbell);
}

void efasim_process_on_doorbell(enum sim_bell bell, void (*handler)(void))
{
	atomic_store(&doorbell_handlers[bell], handler);
}

/*
 * Has the kernel mark the life word when this thread ends, which is when the process does. It
 * replaces the C library's robust list, which this thread has no use for.
 */
static void show_life(struct sim_process *self)
{
	static struct robust_list_head head;
	static struct robust_list entry;

	entry.next = &head.list;
	head.list.next = &entry;
	head.futex_offset = (long)((uintptr_t)&self->life - (uintptr_t)&entry);
	syscall(SYS_set_robust_list, &head, sizeof(head));
	atomic_store(&self->life, (uint32_t)syscall(SYS_gettid));
	efasim_wake(&self->life);
}

static void *answer_doorbell(void *record)
{
	struct sim_process *self = record;

	show_life(self);
	for (;;) {
		const uint32_t ringing = atomic_exchange(&self->doorbell, 0);

		for (size_t i = 0; i < ARRAY_SIZE(doorbell_handlers); i++) {
			void (*handler)(void) = atomic_load(&doorbell_handlers[i]);

			if (handler && ringing & 1U << i)
				handler();
		}
		efasim_sleep_while(&self->doorbell, 0, SIM_FOREVER);
	}
	return NULL;
}

/* Moves the record into the cluster, and starts the thread that stands for the process there. */
static int publish_record(uint32_t id, uint64_t seed, const struct sim_node *node)
{
	const struct sim_record_name name = efasim_record_name(id);
	struct sim_process *record =
		efasim_shared_create(name.text, sizeof(*record), sizeof(*record));
	int status;

	if (!record)
		return -errno;
	efasim_process_lock();
	memcpy(record, &private_record, sizeof(*record));
	record->id = id;
	record->seed = seed;
	record->node = node->number;
	record->nodes = node->count;
	snprintf(record->program, sizeof(record->program), "%s", program_invocation_short_name);
	snprintf(record->profile, sizeof(record->profile), "%s", node->profile.name);
	status = efasim_thread_start("efasim-doorbell", answer_doorbell, record);
	if (!status)
		atomic_store_explicit(&efasim_own_record, record, memory_order_release);
	efasim_process_unlock();
	if (status) {
		efasim_process_unmap(record);
		return status;
	}
	while (!atomic_load(&record->life))
		efasim_sleep_while(&record->life, 0, SIM_FOREVER);
	return 0;
}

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

/* Returns the nodes of this process, or NULL. */
static struct sim_node *describe_nodes(uint64_t in_process, struct sim_error *error)
{
	const uint32_t count = (uint32_t)larger(in_process, 1);
	struct sim_node *nodes;
	uint32_t first;

	if (efasim_setting_node(&first, error))
		return NULL;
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

static int join(const struct sim_node *node, bool virtual_clock, struct sim_error *error)
{
	char folder[PATH_MAX];
	uint64_t seed;
	int64_t id;
	int status;

	if (efasim_setting_seed(&seed, error) || efasim_check_start(error) ||
	    efasim_setting_cluster(folder, error) ||
	    (virtual_clock && efasim_clock_start(seed, error)))
		return -EINVAL;
	id = efasim_cluster_join(folder, error);
	if (id < 0)
		return -EINVAL;
	if (efasim_fault_load_environment(error) || efasim_trace_start(node, (uint32_t)id, error))
		status = -EINVAL;
	else if ((status = publish_record((uint32_t)id, seed, node)))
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

static const struct sim_node *start(void)
{
	static struct sim_error last_said;
	struct sim_error error = { "out of memory" };
	struct sim_node *node = NULL;
	uint64_t in_process = 0;

	if (!efasim_scenario_apply(&error) && !efasim_setting_in_process(&in_process, &error))
		node = describe_nodes(in_process, &error);
	if (!node || join(node, in_process, &error)) {
		if (strcmp(error.text, last_said.text) != 0)
			efasim_say("%s", error.text);
		last_said = error;
		free(node);
		return NULL;
	}
	node->earlier = newest_node;
	newest_node = node;
	atomic_store_explicit(&own_node, node, memory_order_release);
	return node;
}

const struct sim_node *efasim_start(void)
{
	const struct sim_node *node = atomic_load_explicit(&own_node, memory_order_acquire);

	if (node)
		return node;
	pthread_mutex_lock(&start_lock);
	node = atomic_load_explicit(&own_node, memory_order_relaxed);
	if (!node)
		node = start();
	pthread_mutex_unlock(&start_lock);
	return node;
}

static void before_fork(void)
{
	const struct sim_process *self;

	pthread_mutex_lock(&start_lock);
	efasim_process_lock();
	/* The child cannot take this copy itself: by then the parent may have changed the file. */
	self = sim_self();
	if (self != &private_record) {
		private_record.rule_count = self->rule_count;
		memcpy(private_record.rules, self->rules,
		       self->rule_count * sizeof(self->rules[0]));
		atomic_store(&private_record.fault_kinds, atomic_load(&self->fault_kinds));
	}
}

static void after_fork_in_parent(void)
{
	efasim_process_unlock();
	pthread_mutex_unlock(&start_lock);
}

/* The child keeps the rules, and counts from zero. */
static void after_fork_in_child(void)
{
	struct sim_process *parent = atomic_exchange(&efasim_own_record, &private_record);

	if (parent != &private_record)
		efasim_process_unmap(parent);
	for (uint32_t i = 0; i < private_record.rule_count; i++)
		private_record.rules[i].matched = private_record.rules[i].fired = 0;
	atomic_store(&own_node, NULL);
	efasim_cluster_forget();
	efasim_trace_forget();
	after_fork_in_parent();
}

/* As a launcher would. It cannot wait for a device's first use, as libfabric makes that. */
static void choose_provider(void)
{
	const char *name = efasim_setting("EFASIM_PROVIDER"),
		   *path = efasim_setting("FI_PROVIDER_PATH");
	struct sim_error error;
	char folder[PATH_MAX];
	bool stock = false;

	if (name && efasim_parse_provider(name, &stock, &error))
		efasim_say("%s", error.text);
	if (!stock && !efasim_setting("EFASIM_LAUNCHERS") &&
	    !efasim_installed_path(folder, PROVIDERDIR) && !(path && strstr(path, folder)))
		efasim_setting_add("FI_PROVIDER_PATH", folder, ':', true, &error);
}

__attribute__((constructor)) static void on_load(void)
{
	choose_provider();
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static void finish(int status, void *unused)
{
	efasim_check_leaks();
	efasim_trace_finish();
	atomic_fetch_or(&sim_self()->life, FUTEX_OWNER_DIED);
	efasim_cluster_leave();
	/* With no launcher, nobody else can fail the run. */
	if (!has_launcher && atomic_load(&sim_self()->counters[SIM_COUNT_FINDINGS])) {
		fflush(NULL);
		_exit(SIM_EXIT_FINDING);
	}
}

/* A handler that is added now runs after all destructors, in which libraries may close devices. */
__attribute__((destructor)) static void on_unload(void)
{
	if (atomic_load(&own_node) && on_exit(finish, NULL))
		finish(0, NULL);
}
