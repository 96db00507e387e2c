// SPDX-License-Identifier: BSD-2-Clause
/* The rules in force in this process. They live in its record, under the process lock. */
#include "core/fault.h"

#include "core/call.h"
#include "core/efasim.h"
#include "core/settings.h"
#include "core/thread.h"
#include "core/trace.h"

#include <unistd.h>

#include <errno.h>
#include <string.h>

/* One round of SplitMix64. */
static uint64_t mix(uint64_t value)
{
	value += 0x9e3779b97f4a7c15;
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

static bool selects(int32_t wanted, int32_t actual)
{
	return wanted == SIM_ANY || wanted == actual;
}

/* These two act on both directions, and end by themselves. */
static bool is_outage(const struct sim_fault *fault)
{
	return fault->kind == SIM_FAULT_PARTITION || fault->kind == SIM_FAULT_NIC_DOWN;
}

static bool starts_there(const struct sim_fault *fault, const struct sim_site *site)
{
	return selects(fault->node, site->node) && selects(fault->nic, site->nic) &&
	       selects(fault->peer, site->peer);
}

static bool ends_there(const struct sim_fault *fault, const struct sim_site *site)
{
	return selects(fault->node, site->peer) && selects(fault->nic, site->peer_nic) &&
	       selects(fault->peer, site->node);
}

static bool is_over(const struct sim_rule *rule)
{
	return rule->fired >= rule->fault.count ||
	       (is_outage(&rule->fault) && rule->fault.amount && rule->fired &&
		efasim_now() - rule->first_fired_at >= rule->fault.amount * MICROSECOND);
}

static bool matches(const struct sim_fault *fault, const struct sim_site *site)
{
	return (starts_there(fault, site) || (is_outage(fault) && ends_there(fault, site))) &&
	       selects(fault->operation, site->operation) && selects(fault->packet, site->packet) &&
	       site->size >= fault->smallest && site->size <= fault->largest &&
	       selects(fault->gpu, site->gpu) &&
	       (!fault->memory || fault->memory == site->memory) &&
	       (!fault->call[0] || efasim_call_matches(fault->call, site->call));
}

bool efasim_fault_evaluate(enum sim_fault_kind kind, const struct sim_site *site,
			   struct sim_effect *effect)
{
	struct sim_process *self;
	bool fired = false;

	efasim_process_lock();
	self = sim_self();
	for (uint32_t i = 0; i < self->rule_count; i++) {
		struct sim_rule *rule = &self->rules[i];
		const struct sim_fault *fault = &rule->fault;
		uint64_t draw;

		if (fault->kind != kind || !matches(fault, site))
			continue;
		if (rule->matched++ < fault->after || is_over(rule) || fired)
			continue;
		/* Nothing that varies between runs, such as time or a process id, goes in. */
		draw = mix(mix(mix(mix(self->seed) + i) + (uint64_t)site->node) + rule->matched);
		if ((double)(draw >> 11) * 0x1p-53 >= fault->probability)
			continue;
		if (!rule->fired++)
			rule->first_fired_at = efasim_now();
		fired = true;
		*effect = (struct sim_effect){
			fault->amount, mix(draw), fault->error_number,
			fault->code,   rule->id,  fault->one_way && !starts_there(fault, site)
		};
	}
	efasim_process_unlock();
	if (fired) {
		sim_count(SIM_COUNT_FAULTS, 1);
		efasim_trace_fault(site->node, efasim_fault_types[kind].name);
	}
	return fired;
}

static void publish(struct sim_process *self)
{
	uint32_t kinds = 0;

	for (uint32_t i = 0; i < self->rule_count; i++)
		kinds |= 1U << self->rules[i].fault.kind;
	/* Only a hint to take the lock, which orders everything else. */
	atomic_store_explicit(&self->fault_kinds, kinds, memory_order_relaxed);
}

/* Removes those from @source: all of them, or the one that has @id. Returns how many. */
static uint32_t remove_rules(enum sim_rule_source source, int32_t id)
{
	struct sim_process *self;
	uint32_t kept = 0, removed;

	efasim_process_lock();
	self = sim_self();
	for (uint32_t i = 0; i < self->rule_count; i++)
		if (self->rules[i].source != source || !selects(id, self->rules[i].id))
			self->rules[kept++] = self->rules[i];
	removed = self->rule_count - kept;
	self->rule_count = kept;
	publish(self);
	efasim_process_unlock();
	return removed;
}

/* Returns its id. */
static int add_rule(const struct sim_fault *fault, enum sim_rule_source source,
		    struct sim_error *error)
{
	static int32_t last_id;
	struct sim_process *self;
	int id;

	efasim_process_lock();
	self = sim_self();
	id = last_id = last_id % INT32_MAX + 1;
	if (self->rule_count == SIM_MAX_FAULTS)
		id = efasim_refuse(error, "a process can have %d faults at most", SIM_MAX_FAULTS);
	else
		self->rules[self->rule_count++] =
			(struct sim_rule){ .fault = *fault, .source = source, .id = id };
	publish(self);
	efasim_process_unlock();
	return id;
}

int efasim_fault_load_environment(struct sim_error *error)
{
	struct sim_fault faults[SIM_MAX_FAULTS];
	const int count = efasim_fault_parse_list(efasim_setting("EFASIM_FAULT"), faults, error);

	remove_rules(SIM_RULE_FROM_ENVIRONMENT, SIM_ANY);
	for (int i = 0; i < count; i++)
		if (add_rule(&faults[i], SIM_RULE_FROM_ENVIRONMENT, error) < 0)
			return -EINVAL;
	return count < 0 ? count : 0;
}

int efasim_fault_add(const char *spec)
{
	struct sim_fault fault;
	struct sim_error error;
	const int id = efasim_fault_parse(spec ? spec : "", &fault, &error) ?
			       -EINVAL :
			       add_rule(&fault, SIM_RULE_FROM_PROGRAM, &error);

	if (id < 0)
		efasim_say("%s", error.text);
	return id;
}

int efasim_fault(const char *spec)
{
	const int id = efasim_fault_add(spec);

	return id < 0 ? id : 0;
}

int64_t efasim_fault_count(int id)
{
	int64_t fired = -ENOENT;

	efasim_process_lock();
	for (uint32_t i = 0; i < sim_self()->rule_count; i++)
		if (sim_self()->rules[i].id == id)
			fired = (int64_t)sim_self()->rules[i].fired;
	efasim_process_unlock();
	return fired;
}

int efasim_fault_wait(int id, int64_t count, int timeout_ms)
{
	const uint64_t deadline =
		timeout_ms < 0 ? SIM_FOREVER : efasim_now() + (uint64_t)timeout_ms * MILLISECOND;
	int64_t fired;

	while ((fired = efasim_fault_count(id)) >= 0 && fired < count) {
		if (efasim_now() >= deadline)
			return -ETIMEDOUT;
		usleep(100);
	}
	return fired < 0 ? -ENOENT : 0;
}

int efasim_fault_remove(int id)
{
	return id > 0 && remove_rules(SIM_RULE_FROM_PROGRAM, id) ? 0 : -ENOENT;
}

void efasim_fault_clear(void)
{
	remove_rules(SIM_RULE_FROM_PROGRAM, SIM_ANY);
}
