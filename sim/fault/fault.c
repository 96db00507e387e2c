// SPDX-License-Identifier: BSD-2-Clause
/* The rules in force in this process. They live in its record, under the process lock. */
#include "fault/fault.h"

#include "config/call.h"
#include "config/scenario.h"
#include "config/settings.h"
#include "efasim.h"
#include "fault/table.h"
#include "observe/trace.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Fault tables stay mapped, as the rules that a forked child inherits point into them. */
static struct sim_fault_table *cluster_table;
static uint32_t changes_seen;

static bool selects(int32_t wanted, int32_t actual)
{
	return wanted == SIM_ANY || wanted == actual;
}

/* An outage acts on both directions of the traffic, and ends by itself. */
static bool is_outage(const struct sim_fault *fault)
{
	return fault->kind == SIM_FAULT_PARTITION || fault->kind == SIM_FAULT_NIC_DOWN;
}

/* A limit fires only when the demand exceeds it. */
static bool is_limit(const struct sim_fault *fault)
{
	return fault->kind == SIM_FAULT_MEMLOCK || fault->kind == SIM_FAULT_BAR1 ||
	       fault->kind == SIM_FAULT_EXHAUST || fault->kind == SIM_FAULT_CQ_OVERRUN;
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

static bool rule_is_over(const struct sim_rule *rule)
{
	return rule->fired >= rule->fault.count ||
	       (is_outage(&rule->fault) && rule->fault.amount && rule->fired &&
		efasim_now() - rule->first_fired_at >= rule->fault.amount * MICROSECOND);
}

static bool fault_matches(const struct sim_fault *fault, const struct sim_site *site)
{
	return (starts_there(fault, site) || (is_outage(fault) && ends_there(fault, site))) &&
	       selects(fault->operation, site->operation) && selects(fault->packet, site->packet) &&
	       site->size >= fault->smallest && site->size <= fault->largest &&
	       selects(fault->gpu, site->gpu) && selects(fault->resource, site->resource) &&
	       (!is_limit(fault) || site->demand > fault->amount) &&
	       (!fault->only_retried || site->retries_rnr) &&
	       (!fault->memory || fault->memory == site->memory) &&
	       (!fault->call[0] || efasim_call_matches(fault->call, site->call) ||
		(site->alias && efasim_call_matches(fault->call, site->alias)));
}

/* The functions from here to efasim_fault_evaluate() run under the process lock. */
static void publish_fault_kinds(struct sim_process *self)
{
	uint32_t kinds = 0;

	for (uint32_t i = 0; i < self->rule_count; i++)
		kinds |= 1U << self->rules[i].fault.kind;
	atomic_store(&self->fault_kinds, kinds);
}

/* Adds a rule for @fault. Returns NULL if the process has SIM_MAX_RULES already. */
static struct sim_rule *append_rule(struct sim_process *self, const struct sim_fault *fault,
				    enum sim_rule_source source)
{
	static int32_t last_id;

	if (self->rule_count == SIM_MAX_RULES)
		return NULL;
	last_id = last_id % INT32_MAX + 1;
	self->rules[self->rule_count] =
		(struct sim_rule){ .fault = *fault, .source = source, .id = last_id };
	return &self->rules[self->rule_count++];
}

static bool rule_was_withdrawn(const struct sim_rule *rule)
{
	for (size_t i = 0; i < ARRAY_SIZE(rule->entries); i++)
		if (rule->entries[i] && (rule->entry_ids[i] < 0 ||
					 atomic_load(&rule->entries[i]->id) != rule->entry_ids[i]))
			return true;
	return false;
}

/*
 * Removes the rules that were withdrawn from a fault table, and those from @source that @id
 * selects. Returns the number of the latter.
 */
static uint32_t drop_rules(struct sim_process *self, int32_t source, int32_t id)
{
	uint32_t kept = 0, named = 0;

	for (uint32_t i = 0; i < self->rule_count; i++) {
		const struct sim_rule *rule = &self->rules[i];

		if ((int32_t)rule->source == source && selects(id, rule->id))
			named++;
		else if (!rule_was_withdrawn(rule))
			memmove(&self->rules[kept++], rule, sizeof(*rule));
	}
	self->rule_count = kept;
	return named;
}

static void adopt_entry(struct sim_process *self, struct sim_fault_entry *entry)
{
	const int32_t id = atomic_load(&entry->id);
	struct sim_rule *rule;

	for (uint32_t i = 0; i < self->rule_count; i++)
		if (self->rules[i].entries[0] == entry)
			return;
	/*
	 * If the entry changes while it is copied, so does the table's count, and the copy is
	 * dropped.
	 */
	rule = id > 0 ? append_rule(self, &entry->fault, SIM_RULE_FROM_CLUSTER) : NULL;
	if (rule) {
		rule->entries[0] = entry;
		rule->entry_ids[0] = id;
	}
}

/*
 * Whoever adds to a fault table counts a change and then sets the fault's bit in every record. This
 * function stores the bits and then reads the count, so a bit that it overwrites is not missed.
 */
static void follow_fault_tables(struct sim_process *self, bool rules_changed)
{
	for (;; rules_changed = true) {
		if (rules_changed)
			publish_fault_kinds(self);
		if (!cluster_table || !self->id ||
		    changes_seen == atomic_load(&cluster_table->changes))
			return;
		changes_seen = atomic_load(&cluster_table->changes);
		drop_rules(self, SIM_ANY, 0);
		for (size_t i = 0; i < ARRAY_SIZE(cluster_table->entries); i++)
			adopt_entry(self, &cluster_table->entries[i]);
	}
}

/* A probability that fades is p * sqrt(fade / matches). Comparing squares needs no libm. */
static bool draw_fires(const struct sim_rule *rule, uint64_t draw)
{
	const struct sim_fault *fault = &rule->fault;
	const double share = (double)(draw >> 11) * 0x1p-53, chance = fault->probability;

	return share < chance &&
	       (!fault->fade || share * share * (double)(rule->matched - fault->after) <
					chance * chance * (double)fault->fade);
}

/*
 * Counts an event that the rule at @position matches, and returns whether the rule fires. @effect
 * is NULL if an earlier rule has fired for the event.
 */
static bool rule_fires(struct sim_process *self, uint32_t position, const struct sim_site *site,
		       struct sim_effect *effect)
{
	struct sim_rule *rule = &self->rules[position];
	const struct sim_fault *fault = &rule->fault;
	uint64_t draw = self->seed;

	if (rule->matched++ < fault->after || !effect || rule_is_over(rule))
		return false;
	/* The draw uses nothing that varies between runs, such as the time or a process id. */
	draw = sim_mix(sim_mix(sim_mix(sim_mix(draw) + position) + (uint64_t)site->node) +
		       rule->matched);
	if (!draw_fires(rule, draw))
		return false;
	if (!rule->fired++)
		rule->first_fired_at = efasim_now();
	for (size_t i = 0; i < ARRAY_SIZE(rule->entries); i++)
		if (rule->entries[i])
			atomic_fetch_add(&rule->entries[i]->fired, 1);
	*effect = (struct sim_effect){
		fault->amount, sim_mix(draw), fault->error_number,
		fault->code,   rule->id,      fault->one_way && !starts_there(fault, site)
	};
	sim_count(SIM_COUNT_FAULTS, 1);
	/* A `link` fault fires on every request, and the trace already shows it in their times. */
	if (sim_tracing() && fault->kind != SIM_FAULT_LINK)
		efasim_trace_note("fault", efasim_fault_types[fault->kind].name, site->node,
				  fault->text);
	return true;
}

bool efasim_fault_evaluate(enum sim_fault_kind kind, const struct sim_site *site,
			   struct sim_effect *effect)
{
	struct sim_call_count *call;
	struct sim_process *self;
	bool fired = false;

	efasim_process_lock();
	self = sim_self();
	follow_fault_tables(self, false);
	if (kind == SIM_FAULT_FAIL && (call = efasim_find_call(self->calls, site->call)))
		call->count++;
	for (uint32_t i = 0; i < self->rule_count; i++)
		if (self->rules[i].fault.kind == kind && fault_matches(&self->rules[i].fault, site))
			fired |= rule_fires(self, i, site, fired ? NULL : effect);
	efasim_process_unlock();
	return fired;
}

static uint32_t remove_rules(enum sim_rule_source source, int32_t id)
{
	uint32_t removed;

	efasim_process_lock();
	removed = drop_rules(sim_self(), (int32_t)source, id);
	follow_fault_tables(sim_self(), true);
	efasim_process_unlock();
	return removed;
}

/* Ties @rule to @entry, from the table of the launcher at @depth, if both hold the same fault. */
static void link_rule_to_entry(struct sim_rule *rule, int depth, struct sim_fault_entry *entry)
{
	if (strcmp(entry->fault.text, rule->fault.text) != 0)
		return;
	rule->entries[depth] = entry;
	rule->entry_ids[depth] = atomic_load(&entry->id);
}

int efasim_fault_load_environment(struct sim_error *error)
{
	static struct sim_fault faults[SIM_MAX_FAULTS]; /* only the joining thread runs this */
	const int count = efasim_scenario_faults(faults, error);
	struct sim_fault_table *tables[SIM_MAX_LAUNCHERS] = { NULL };
	char folder[PATH_MAX];
	int added = 0;

	for (int depth = 0;
	     count > 0 && depth < SIM_MAX_LAUNCHERS && efasim_setting_launcher(depth, folder);
	     depth++)
		tables[depth] = efasim_fault_table_open(folder, false);
	efasim_process_lock();
	drop_rules(sim_self(), SIM_RULE_FROM_ENVIRONMENT, SIM_ANY);
	drop_rules(sim_self(), SIM_RULE_FROM_CLUSTER, SIM_ANY);
	for (struct sim_rule *rule;
	     added < count &&
	     (rule = append_rule(sim_self(), &faults[added], SIM_RULE_FROM_ENVIRONMENT));
	     added++)
		for (int depth = 0; depth < SIM_MAX_LAUNCHERS; depth++)
			if (tables[depth])
				link_rule_to_entry(rule, depth, &tables[depth]->entries[added]);
	publish_fault_kinds(sim_self());
	cluster_table = NULL;
	efasim_process_unlock();
	if (added < count)
		return efasim_refuse(error, "a process can have %d faults at most", SIM_MAX_RULES);
	return count < 0 ? count : 0;
}

void efasim_fault_watch_cluster(void)
{
	struct sim_fault_table *table = efasim_fault_table_open(NULL, true);

	efasim_process_lock();
	cluster_table = table;
	changes_seen = table ? atomic_load(&table->changes) - 1 : 0;
	follow_fault_tables(sim_self(), true);
	efasim_process_unlock();
}

static int add_program_rule(const struct sim_fault *fault, struct sim_error *error)
{
	const struct sim_rule *rule;
	int id;

	efasim_process_lock();
	rule = append_rule(sim_self(), fault, SIM_RULE_FROM_PROGRAM);
	id = rule ? rule->id :
		    efasim_refuse(error, "a process can have %d faults at most", SIM_MAX_RULES);
	follow_fault_tables(sim_self(), true);
	efasim_process_unlock();
	return id;
}

int efasim_fault_add(const char *spec)
{
	struct sim_fault fault;
	struct sim_error error;
	const int id = efasim_fault_parse(spec ? spec : "", &fault, &error) ?
			       -EINVAL :
			       add_program_rule(&fault, &error);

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
	follow_fault_tables(sim_self(), false);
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
