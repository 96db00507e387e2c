// SPDX-License-Identifier: BSD-2-Clause
/* The rules in force in this process. They live in its record, under the process lock. */
#include "core/fault.h"

#include "core/call.h"
#include "core/efasim.h"
#include "core/settings.h"
#include "core/trace.h"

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

static bool matches(const struct sim_fault *fault, const struct sim_site *site)
{
	return selects(fault->node, site->node) && selects(fault->nic, site->nic) &&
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
		if (rule->matched++ < fault->after || rule->fired >= fault->count || fired)
			continue;
		/* Nothing that varies between runs, such as time or a process id, goes in. */
		draw = mix(mix(mix(mix(self->seed) + i) + (uint64_t)site->node) + rule->matched);
		if ((double)(draw >> 11) * 0x1p-53 >= fault->probability)
			continue;
		rule->fired++;
		fired = true;
		*effect = (struct sim_effect){ fault->amount, mix(draw), fault->error_number,
					       fault->cuda_code };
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

static void remove_rules(enum sim_rule_source source)
{
	struct sim_process *self;
	uint32_t kept = 0;

	efasim_process_lock();
	self = sim_self();
	for (uint32_t i = 0; i < self->rule_count; i++)
		if (self->rules[i].source != source)
			self->rules[kept++] = self->rules[i];
	self->rule_count = kept;
	publish(self);
	efasim_process_unlock();
}

static int add_rule(const struct sim_fault *fault, enum sim_rule_source source,
		    struct sim_error *error)
{
	struct sim_process *self;
	int status = 0;

	efasim_process_lock();
	self = sim_self();
	if (self->rule_count == SIM_MAX_FAULTS)
		status = efasim_refuse(error, "a process can have %d faults at most",
				       SIM_MAX_FAULTS);
	else
		self->rules[self->rule_count++] =
			(struct sim_rule){ .fault = *fault, .source = source };
	publish(self);
	efasim_process_unlock();
	return status;
}

int efasim_fault_load_environment(struct sim_error *error)
{
	struct sim_fault faults[SIM_MAX_FAULTS];
	const int count = efasim_fault_parse_list(efasim_setting("EFASIM_FAULT"), faults, error);

	remove_rules(SIM_RULE_FROM_ENVIRONMENT);
	for (int i = 0; i < count; i++)
		if (add_rule(&faults[i], SIM_RULE_FROM_ENVIRONMENT, error))
			return -EINVAL;
	return count < 0 ? count : 0;
}

int efasim_fault(const char *spec)
{
	struct sim_fault fault;
	struct sim_error error;

	if (efasim_fault_parse(spec ? spec : "", &fault, &error) ||
	    add_rule(&fault, SIM_RULE_FROM_PROGRAM, &error)) {
		efasim_say("%s", error.text);
		return -EINVAL;
	}
	return 0;
}

void efasim_fault_clear(void)
{
	remove_rules(SIM_RULE_FROM_PROGRAM);
}
