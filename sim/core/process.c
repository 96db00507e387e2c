// SPDX-License-Identifier: BSD-2-Clause
#include "core/process.h"

#include "core/cluster.h"
#include "core/fault.h"
#include "core/settings.h"
#include "core/thread.h"
#include "core/trace.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct sim_process private_record;
struct sim_process *_Atomic efasim_own_record = &private_record;

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER; /* taken before record_lock */
static pthread_mutex_t record_lock = PTHREAD_MUTEX_INITIALIZER;
static const struct sim_node *newest_node;
static const struct sim_node *_Atomic own_node;

static void (*_Atomic doorbell_handlers[SIM_BELLS])(void);

void efasim_process_lock(void)
{
	pthread_mutex_lock(&record_lock);
}

void efasim_process_unlock(void)
{
	pthread_mutex_unlock(&record_lock);
}

struct record_name {
	char text[32];
};

static struct record_name record_name(uint32_t id)
{
	struct record_name name;

	snprintf(name.text, sizeof(name.text), "process-%u", id);
	return name;
}

struct sim_process *efasim_process_map(uint32_t id)
{
	const struct record_name name = record_name(id);

	return efasim_shared_map(name.text, sizeof(struct sim_process));
}

void efasim_process_unmap(struct sim_process *process)
{
	munmap(process, sizeof(*process));
}

void efasim_process_ring(struct sim_process *process, enum sim_bell bell)
{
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
static int publish_record(uint32_t id, uint64_t seed)
{
	const struct record_name name = record_name(id);
	struct sim_process *record =
		efasim_shared_create(name.text, sizeof(*record), sizeof(*record));
	int status;

	if (!record)
		return -errno;
	efasim_process_lock();
	memcpy(record, &private_record, sizeof(*record));
	record->id = id;
	record->seed = seed;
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

static int join(struct sim_node *node, struct sim_error *error)
{
	char folder[PATH_MAX];
	uint64_t seed;
	int64_t id;
	int status;

	if (efasim_setting_node(&node->number, error) ||
	    efasim_setting_profile(node->number, &node->profile, error) ||
	    efasim_setting_flag("EFASIM_GPU_COSTS", &node->gpu_costs, error) ||
	    efasim_setting_seed(&seed, error) || efasim_fault_load_environment(error) ||
	    efasim_setting_cluster(folder, error) || efasim_trace_open(node->number, error))
		return -EINVAL;
	id = efasim_cluster_join(folder, error);
	if (id < 0)
		return -EINVAL;
	status = publish_record((uint32_t)id, seed);
	if (!status)
		return 0;
	efasim_cluster_leave();
	efasim_cluster_forget();
	return efasim_refuse(error, "cannot start in %.300s: %s", folder, strerror(-status));
}

static const struct sim_node *start(void)
{
	static struct sim_error last_said;
	struct sim_node *node = calloc(1, sizeof(*node));
	struct sim_error error = { "out of memory" };

	if (!node || join(node, &error)) {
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
		memcpy(private_record.rules, self->rules, sizeof(self->rules));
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
	after_fork_in_parent();
}

__attribute__((constructor)) static void on_load(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

__attribute__((destructor)) static void on_exit_from_process(void)
{
	if (!atomic_load(&own_node))
		return;
	atomic_fetch_or(&sim_self()->life, FUTEX_OWNER_DIED);
	efasim_cluster_leave();
}
