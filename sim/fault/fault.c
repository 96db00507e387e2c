// SPDX-License-Identifier: BSD-2-Clause
/* The rules in force in this process. They live in its record, under the process lock. */
#include "fault/fault.h"

#include "config/call.h"
#include "config/settings.h"
#include "efasim.h"
#include "fault/table.h"
#include "observe/trace.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Boards stay mapped, as the rules that a forked child inherits point into them. */
static struct sim_board *cluster_board;
static uint32_t changes_seen;

static bool selects(int32_t wanted, int32_t actual)
{
	return wanted == SIM_ANY || wanted == actual;
}

/* These two act on both directions, and end by themselves. */
static bool is_outage(const struct sim_fault *fault)
{
	return fault->kind == SIM_FAULT_PARTITION || fault->kind == SIM_FAULT_NIC_DOWN;
}

/* These fire only when they bite. */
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
	       selects(fault->gpu, site->gpu) && selects(fault->resource, site->resource) &&
	       (!is_limit(fault) || site->demand > fault->amount) &&
	       (!fault->memory || fault->memory == site->memory) &&
	       (!fault->call[0] || efasim_call_matches(fault->call, site->call) ||
		(site->alias && efasim_call_matches(fault->call, site->alias)));
}

/* The functions from here to efasim_fault_evaluate() run under the process lock. */
static void publish(struct sim_process *self)
{
	uint32_t kinds = 0;

	for (uint32_t i = 0; i < self->rule_count; i++)
		kinds |= 1U << self->rules[i].fault.kind;
	atomic_store(&self->fault_kinds, kinds);
}

/* Returns NULL if there is no room. */
static struct sim_rule *append(struct sim_process *self, const struct sim_fault *fault,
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

static bool was_taken_down(const struct sim_rule *rule)
{
	for (size_t i = 0; i < ARRAY_SIZE(rule->notices); i++)
		if (rule->notices[i] && (rule->notice_ids[i] < 0 ||
					 atomic_load(&rule->notices[i]->id) != rule->notice_ids[i]))
			return true;
	return false;
}

/*
 * Removes those that were taken down, and from @source, all or the one with @id. Returns how many
 * of those.
 */
static uint32_t drop_rules(struct sim_process *self, int32_t source, int32_t id)
{
	uint32_t kept = 0, named = 0;

	for (uint32_t i = 0; i < self->rule_count; i++) {
		const struct sim_rule *rule = &self->rules[i];

		if ((int32_t)rule->source == source && selects(id, rule->id))
			named++;
		else if (!was_taken_down(rule))
			memmove(&self->rules[kept++], rule, sizeof(*rule));
	}
	self->rule_count = kept;
	return named;
}

static void take_up(struct sim_process *self, struct sim_notice *notice)
{
	const int32_t id = atomic_load(&notice->id);
	struct sim_rule *rule;

	for (uint32_t i = 0; i < self->rule_count; i++)
		if (self->rules[i].notices[0] == notice)
			return;
	/* If it changes while it is copied, so does the board's count, and the copy is dropped. */
	rule = id > 0 ? append(self, &notice->fault, SIM_RULE_FROM_CLUSTER) : NULL;
	if (rule) {
		rule->notices[0] = notice;
		rule->notice_ids[0] = id;
	}
}

/*
 * Whoever posts a notice counts a change and then sets its bit in every record. This stores the
 * bits and then looks at the count, so that a bit which it overwrites is not missed.
 */
static void follow_boards(struct sim_process *self, bool rules_changed)
{
	for (;; rules_changed = true) {
		if (rules_changed)
			publish(self);
		if (!cluster_board || !self->id ||
		    changes_seen == atomic_load(&cluster_board->changes))
			return;
		changes_seen = atomic_load(&cluster_board->changes);
		drop_rules(self, SIM_ANY, 0);
		for (size_t i = 0; i < ARRAY_SIZE(cluster_board->notices); i++)
			take_up(self, &cluster_board->notices[i]);
	}
}

/* Counts an event that the rule at @position matches. With no @effect, another has had it. */
static bool fires(struct sim_process *self, uint32_t position, const struct sim_site *site,
		  struct sim_effect *effect)
{
	struct sim_rule *rule = &self->rules[position];
	const struct sim_fault *fault = &rule->fault;
	uint64_t draw = self->seed;

	if (rule->matched++ < fault->after || !effect || is_over(rule))
		return false;
	/* Nothing that varies between runs, such as time or a process id, goes in. */
	draw = sim_mix(sim_mix(sim_mix(sim_mix(draw) + position) + (uint64_t)site->node) +
		       rule->matched);
	if ((double)(draw >> 11) * 0x1p-53 >= fault->probability)
		return false;
	if (!rule->fired++)
		rule->first_fired_at = efasim_now();
	for (size_t i = 0; i < ARRAY_SIZE(rule->notices); i++)
		if (rule->notices[i])
			atomic_fetch_add(&rule->notices[i]->fired, 1);
	*effect = (struct sim_effect){
		fault->amount, sim_mix(draw), fault->error_number,
		fault->code,   rule->id,      fault->one_way && !starts_there(fault, site)
	};
	sim_count(SIM_COUNT_FAULTS, 1);
	/* It fires on every request, and the trace shows it in their times. */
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
	follow_boards(self, false);
	if (kind == SIM_FAULT_FAIL && (call = efasim_find_call(self->calls, site->call)))
		call->count++;
	for (uint32_t i = 0; i < self->rule_count; i++)
		if (self->rules[i].fault.kind == kind && matches(&self->rules[i].fault, site))
			fired |= fires(self, i, site, fired ? NULL : effect);
	efasim_process_unlock();
	return fired;
}

static uint32_t remove_rules(enum sim_rule_source source, int32_t id)
{
	uint32_t removed;

	efasim_process_lock();
	removed = drop_rules(sim_self(), (int32_t)source, id);
	follow_boards(sim_self(), true);
	efasim_process_unlock();
	return removed;
}

/* Ties a rule to the notice that the launcher at @depth has in that position, if it is the same. */
static void find_notice(struct sim_rule *rule, int depth, struct sim_notice *notice)
{
	if (strcmp(notice->fault.text, rule->fault.text) != 0)
		return;
	rule->notices[depth] = notice;
	rule->notice_ids[depth] = atomic_load(&notice->id);
}

int efasim_fault_load_environment(struct sim_error *error)
{
	static struct sim_fault faults[SIM_MAX_FAULTS]; /* only the thread that joins is here */
	const int count = efasim_fault_parse_list(efasim_setting("EFASIM_FAULT"), faults, error);
	struct sim_board *boards[SIM_MAX_LAUNCHERS] = { NULL };
	char folder[PATH_MAX];
	int added = 0;

	for (int depth = 0;
	     count > 0 && depth < SIM_MAX_LAUNCHERS && efasim_setting_launcher(depth, folder);
	     depth++)
		boards[depth] = efasim_board_open(folder, false);
	efasim_process_lock();
	drop_rules(sim_self(), SIM_RULE_FROM_ENVIRONMENT, SIM_ANY);
	drop_rules(sim_self(), SIM_RULE_FROM_CLUSTER, SIM_ANY);
	for (struct sim_rule *rule; added < count && (rule = append(sim_self(), &faults[added],
								    SIM_RULE_FROM_ENVIRONMENT));
	     added++)
		for (int depth = 0; depth < SIM_MAX_LAUNCHERS; depth++)
			if (boards[depth])
				find_notice(rule, depth, &boards[depth]->notices[added]);
	publish(sim_self());
	cluster_board = NULL;
	efasim_process_unlock();
	if (added < count)
		return efasim_refuse(error, "a process can have %d faults at most", SIM_MAX_RULES);
	return count < 0 ? count : 0;
}

void efasim_fault_watch_cluster(void)
{
	struct sim_board *board = efasim_board_open(NULL, true);

	efasim_process_lock();
	cluster_board = board;
	changes_seen = board ? atomic_load(&board->changes) - 1 : 0;
	follow_boards(sim_self(), true);
	efasim_process_unlock();
}

static int add_own(const struct sim_fault *fault, struct sim_error *error)
{
	const struct sim_rule *rule;
	int id;

	efasim_process_lock();
	rule = append(sim_self(), fault, SIM_RULE_FROM_PROGRAM);
	id = rule ? rule->id :
		    efasim_refuse(error, "a process can have %d faults at most", SIM_MAX_RULES);
	follow_boards(sim_self(), true);
	efasim_process_unlock();
	return id;
}

int efasim_fault_add(const char *spec)
{
	struct sim_fault fault;
	struct sim_error error;
	const int id = efasim_fault_parse(spec ? spec : "", &fault, &error) ?
			       -EINVAL :
			       add_own(&fault, &error);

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
	follow_boards(sim_self(), false);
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
