// SPDX-License-Identifier: BSD-2-Clause
/* `efasim fault`: steering the faults of a cluster from outside. See fault/table.h. */
#include "base/text.h"
#include "cli/clusters.h"
#include "cluster/cluster.h"
#include "config/settings.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define MOST_TABLES 4096

enum {
	CLUSTER,
	JSON,
	COUNT,
	TIMEOUT,
};

static const struct cli_option options[] = {
	[CLUSTER] = CLUSTER_OPTION,
	[JSON] = { "--json", NULL, NULL, "list: as JSON" },
	[COUNT] = { "--count", NULL, "N", "wait: until it has fired so often (default 1)" },
	[TIMEOUT] = { "--timeout", NULL, "SECONDS", "wait: give up after so long, with status 1" },
};

static const char *given[ARRAY_SIZE(options)];
static const struct cli_syntax syntax = {
	"efasim fault add SPEC...    for every process, now and to come; prints an id for each\n"
	"       efasim fault list           with how often each has fired\n"
	"       efasim fault wait ID        until it has fired\n"
	"       efasim fault clear [ID]...  those, or all but what programs added themselves",
	options,
	ARRAY_SIZE(options),
	given,
	NULL,
	false
};

static struct sim_fault_table *tables[MOST_TABLES];
static size_t table_count;
static uint32_t self;

/*
 * Returns the entry at @position, which counts across all the fault tables, or NULL past the end.
 */
static struct sim_fault_entry *entry_at(size_t position)
{
	return position < table_count * SIM_MAX_FAULTS ?
		       &tables[position / SIM_MAX_FAULTS]->entries[position % SIM_MAX_FAULTS] :
		       NULL;
}

static void close_fault_tables(void)
{
	while (table_count)
		efasim_fault_table_close(tables[--table_count]);
}

static json_t *describe_fault(const struct sim_fault *fault, const char *source, uint64_t fired)
{
	return json_pack("{sn so ss sI}", "id", "fault",
			 json_text(fault->text, sizeof(fault->text)), "source", source, "fired",
			 (json_int_t)fired);
}

/*
 * Lists the rules that are in no fault table: those from the C interface, or from EFASIM_FAULT
 * without a launcher.
 */
static void list_own_rules(struct sim_process *process, void *list)
{
	char source[40];

	snprintf(source, sizeof(source), "process %d", efasim_member_pid(process->id));
	for (uint32_t i = 0; i < smaller(process->rule_count, SIM_MAX_RULES); i++)
		if (!process->rules[i].entries[0])
			json_array_append_new(list, describe_fault(&process->rules[i].fault, source,
								   process->rules[i].fired));
}

json_t *cluster_faults(void)
{
	json_t *list = json_array();
	const struct sim_fault_entry *entry;

	close_fault_tables();
	table_count = cluster_open_fault_tables(tables, ARRAY_SIZE(tables));
	for (size_t i = 0; (entry = entry_at(i)); i++) {
		const int32_t id = atomic_load(&entry->id);
		json_t *item = id > 0 ? describe_fault(&entry->fault,
						       i < SIM_MAX_FAULTS ? "cluster" : "launcher",
						       atomic_load(&entry->fired)) :
					NULL;

		if (item) {
			json_object_set_new(item, "id", json_integer(id));
			json_array_append_new(list, item);
		}
	}
	cluster_visit_processes(list_own_rules, list);
	close_fault_tables();
	return list;
}

void faults_print(const json_t *faults)
{
	const json_t *fault;
	size_t i;

	printf("%4s %10s  %-16s %s\n", "ID", "FIRED", "FROM", "FAULT");
	json_array_foreach(faults, i, fault) {
		if (number_in(fault, "id"))
			printf("%4lld", number_in(fault, "id"));
		else
			printf("%4s", "-");
		printf(" %10lld  %-16s %s\n", number_in(fault, "fired"), text_in(fault, "source"),
		       text_in(fault, "fault"));
	}
}

static int list_faults(char **words, struct sim_error *error)
{
	json_t *faults = cluster_faults();

	if (given[JSON]) {
		json_dumpf(faults, stdout, JSON_INDENT(2));
		putchar('\n');
	} else {
		faults_print(faults);
	}
	json_decref(faults);
	return 0;
}

static void alert_process(struct sim_process *process, void *kinds)
{
	atomic_fetch_or(&process->fault_kinds, *(const uint32_t *)kinds);
}

static int add_faults(char **words, struct sim_error *error)
{
	static struct sim_fault faults[2 * SIM_MAX_FAULTS];
	uint32_t kinds = 0;
	int count = 0, room = 0;

	for (size_t i = 0; i < SIM_MAX_FAULTS; i++)
		room += atomic_load(&entry_at(i)->id) <= 0;
	for (; *words && count <= room; words++) {
		const int parsed = efasim_fault_parse_list(*words, &faults[count], error);

		if (parsed < 0)
			return parsed;
		count += parsed;
	}
	if (!count)
		return efasim_refuse(error, "name a fault to add; `efasim faults` lists them");
	if (count > room)
		return efasim_refuse(error, "a cluster can have %d faults at most; clear some",
				     SIM_MAX_FAULTS);
	for (int i = 0; i < count; i++) {
		printf("%d\n", efasim_fault_table_add(tables[0], tables[0], &faults[i], self));
		kinds |= 1U << faults[i].kind;
	}
	cluster_visit_processes(alert_process, &kinds);
	return 0;
}

static struct sim_fault_entry *find_entry(const char *word, struct sim_error *error)
{
	struct sim_fault_entry *entry;
	uint64_t id;

	if (efasim_parse_number(word, 1, INT32_MAX, &id, error))
		return NULL;
	for (size_t i = 0; (entry = entry_at(i)); i++)
		if (atomic_load(&entry->id) == (int32_t)id)
			return entry;
	efasim_refuse(error, "no fault has the id %.20s; `efasim fault list` shows them", word);
	return NULL;
}

static int clear_faults(char **words, struct sim_error *error)
{
	struct sim_fault_entry *entry;

	for (char **word = words; *word; word++)
		if (!find_entry(*word, error))
			return -EINVAL;
	for (size_t i = 0; !*words && (entry = entry_at(i)); i++)
		efasim_fault_table_withdraw(tables[0], entry);
	for (; *words; words++)
		if ((entry = find_entry(*words, error)))
			efasim_fault_table_withdraw(tables[0], entry);
	return 0;
}

static int wait_for_fault(char **words, struct sim_error *error)
{
	const struct sim_fault_entry *entry;
	uint64_t count, seconds, deadline;
	const char *cause = NULL;

	if (!words[0] || words[1])
		return efasim_refuse(error, "name one fault to wait for, by its id");
	if (!(entry = find_entry(words[0], error)) ||
	    efasim_parse_number(given[COUNT] ? given[COUNT] : "1", 0, INT64_MAX, &count, error) ||
	    efasim_parse_number(given[TIMEOUT] ? given[TIMEOUT] : "1000000000", 0, INT32_MAX,
				&seconds, error))
		return -EINVAL;
	/*
	 * The count is read once more after each cause to stop waiting, as the fault may be that
	 * cause.
	 */
	for (deadline = efasim_now() + seconds * SECOND; atomic_load(&entry->fired) < count;
	     usleep(500)) {
		if (cause) {
			efasim_say("fault %s has fired %llu times, and %s", words[0],
				   (unsigned long long)atomic_load(&entry->fired), cause);
			return 1;
		}
		if (atomic_load(&entry->id) <= 0)
			cause = "it was cleared";
		else if (efasim_cluster_is_deserted())
			cause = "nothing is running any more";
		else if (efasim_now() >= deadline)
			cause = "the time is up";
	}
	return 0;
}

static int join_the_cluster(struct sim_error *error)
{
	json_t *running = clusters_running(error);
	char folder[PATH_MAX];
	int64_t id = -EINVAL;

	if (json_array_size(running) > 1)
		efasim_refuse(
			error,
			"%zu clusters are running, as `efasim status` shows; name one with --cluster",
			json_array_size(running));
	else if (running)
		id = efasim_cluster_join(
			realpath(json_string_value(json_array_get(running, 0)), folder) ? folder :
											  "",
			error);
	json_decref(running);
	if (id < 0)
		return -EINVAL;
	self = (uint32_t)id;
	table_count = cluster_open_fault_tables(tables, ARRAY_SIZE(tables));
	return table_count ? 0 :
			     efasim_refuse(error, "cannot open the cluster's faults: %s",
					   strerror(errno));
}

int command_fault(int count, char **words)
{
	static const struct {
		const char *name;
		int (*run)(char **words, struct sim_error *error);
	} actions[] = {
		{ .name = "add", .run = add_faults },
		{ .name = "list", .run = list_faults },
		{ .name = "wait", .run = wait_for_fault },
		{ .name = "clear", .run = clear_faults },
	};
	int status = options_parse(&syntax, words), action;
	struct sim_error error;

	if (status != CLI_GO_ON)
		return status;
	if (!words[0]) {
		options_help(&syntax, stderr);
		return EXIT_USAGE;
	}
	action = SIM_FIND_NAME(words[0], actions, "action", &error);
	status = action < 0 ? action : join_the_cluster(&error);
	if (!status)
		status = actions[action].run(words + 1, &error);
	efasim_cluster_leave();
	return status < 0 ? usage_error(&error) : status;
}
