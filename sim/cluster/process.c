// SPDX-License-Identifier: BSD-2-Clause
#include "cluster/process.h"

#include "base/clock.h"
#include "base/thread.h"
#include "cluster/cluster.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct sim_process private_record;
struct sim_process *_Atomic efasim_own_record = &private_record;

static pthread_mutex_t record_lock = PTHREAD_MUTEX_INITIALIZER;
static void (*_Atomic doorbell_handlers[SIM_BELLS])(void);

void efasim_process_lock(void)
{
	pthread_mutex_lock(&record_lock);
}

void efasim_process_unlock(void)
{
	pthread_mutex_unlock(&record_lock);
}

static bool is_repeat(const struct sim_failure *failure, const struct sim_failure *last)
{
	return failure->node == last->node && failure->nic == last->nic &&
	       failure->qp == last->qp && failure->peer_node == last->peer_node &&
	       failure->peer_nic == last->peer_nic && failure->peer_qp == last->peer_qp &&
	       failure->operation == last->operation && failure->status == last->status &&
	       !strcmp(failure->cause, last->cause);
}

void efasim_process_note_failure(struct sim_failure failure, int32_t rule)
{
	struct sim_process *self = sim_self();
	struct sim_failure *last;

	efasim_process_lock();
	last = &self->failures[(self->failure_count - 1) % SIM_LAST_ERRORS];
	failure.time = efasim_now();
	failure.repeats = 1;
	for (uint32_t i = 0; rule && i < self->rule_count; i++)
		if (self->rules[i].id == rule)
			memcpy(failure.cause, self->rules[i].fault.text, sizeof(failure.cause));
	if (is_repeat(&failure, last)) {
		failure.repeats += last->repeats;
		failure.packet = last->packet == failure.packet ? failure.packet : 0;
	} else {
		last = &self->failures[self->failure_count++ % SIM_LAST_ERRORS];
	}
	*last = failure;
	efasim_process_unlock();
}

uint16_t efasim_process_find_pair(uint32_t node, uint32_t peer)
{
	struct sim_process *self = sim_self();
	uint16_t place = 0;

	while (place < self->pair_count &&
	       (self->pairs[place].node != node || self->pairs[place].peer != peer))
		place++;
	if (place == self->pair_count && place < SIM_NODE_PAIRS)
		self->pairs[self->pair_count++] =
			(struct sim_node_pair){ .node = node, .peer = peer };
	return place;
}

void efasim_process_ring(struct sim_process *process, enum sim_bell bell)
{
	/*
	 * On the virtual clock the handler runs at once, as a thread would wake at a time that the
	 * seed does not fix.
	 */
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

int process_publish(uint32_t id, uint64_t seed, const struct sim_node *node)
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

void process_save_rules(void)
{
	const struct sim_process *self = sim_self();

	if (self == &private_record)
		return;
	private_record.rule_count = self->rule_count;
	memcpy(private_record.rules, self->rules, self->rule_count * sizeof(self->rules[0]));
	atomic_store(&private_record.fault_kinds, atomic_load(&self->fault_kinds));
}

void process_become_private(void)
{
	struct sim_process *parent = atomic_exchange(&efasim_own_record, &private_record);

	if (parent != &private_record)
		efasim_process_unmap(parent);
	for (uint32_t i = 0; i < private_record.rule_count; i++)
		private_record.rules[i].matched = private_record.rules[i].fired = 0;
}
