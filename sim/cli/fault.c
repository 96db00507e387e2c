// SPDX-License-Identifier: BSD-2-Clause
/* `efasim fault`: steering the faults of a cluster from outside. See fault/table.h. */
#include "base/text.h"
#include "cli/clusters.h"
#include "cluster/cluster.h"
#include "config/settings.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define MOST_BOARDS 4096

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

static struct sim_board *boards[MOST_BOARDS];
static size_t board_count;
static uint32_t self;

/* Notices are numbered across all the boards. */
static struct sim_notice *notice_at(size_t position)
{
	return position < board_count * SIM_MAX_FAULTS ?
		       &boards[position / SIM_MAX_FAULTS]->notices[position % SIM_MAX_FAULTS] :
		       NULL;
}

static void close_boards(void)
{
	while (board_count)
		efasim_board_close(boards[--board_count]);
}

static json_t *describe(const struct sim_fault *fault, const char *source, uint64_t fired)
{
	return json_pack("{sn so ss sI}", "id", "fault",
			 json_text(fault->text, sizeof(fault->text)), "source", source, "fired",
			 (json_int_t)fired);
}

/* Those that are on no board: from the C interface, or from the variable without a launcher. */
static void list_own_rules(struct sim_process *process, void *list)
{
	char source[40];

	snprintf(source, sizeof(source), "process %d", efasim_member_pid(process->id));
	for (uint32_t i = 0; i < smaller(process->rule_count, SIM_MAX_RULES); i++)
		if (!process->rules[i].notices[0])
			json_array_append_new(list, describe(&process->rules[i].fault, source,
							     process->rules[i].fired));
}

json_t *cluster_faults(void)
{
	json_t *list = json_array();
	const struct sim_notice *notice;

	close_boards();
	board_count = cluster_open_boards(boards, ARRAY_SIZE(boards));
	for (size_t i = 0; (notice = notice_at(i)); i++) {
		const int32_t id = atomic_load(&notice->id);
		json_t *entry = id > 0 ? describe(&notice->fault,
						  i < SIM_MAX_FAULTS ? "cluster" : "launcher",
						  atomic_load(&notice->fired)) :
					 NULL;

		if (entry) {
			json_object_set_new(entry, "id", json_integer(id));
			json_array_append_new(list, entry);
		}
	}
	cluster_visit_processes(list_own_rules, list);
	close_boards();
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

static void alert(struct sim_process *process, void *kinds)
{
	atomic_fetch_or(&process->fault_kinds, *(const uint32_t *)kinds);
}

static int add_faults(char **words, struct sim_error *error)
{
	static struct sim_fault faults[2 * SIM_MAX_FAULTS];
	uint32_t kinds = 0;
	int count = 0, room = 0;

	for (size_t i = 0; i < SIM_MAX_FAULTS; i++)
		room += atomic_load(&notice_at(i)->id) <= 0;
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
		printf("%d\n", efasim_board_post(boards[0], boards[0], &faults[i], self));
		kinds |= 1U << faults[i].kind;
	}
	cluster_visit_processes(alert, &kinds);
	return 0;
}

static struct sim_notice *find_notice(const char *word, struct sim_error *error)
{
	struct sim_notice *notice;
	uint64_t id;

	if (efasim_parse_number(word, 1, INT32_MAX, &id, error))
		return NULL;
	for (size_t i = 0; (notice = notice_at(i)); i++)
		if (atomic_load(&notice->id) == (int32_t)id)
			return notice;
	efasim_refuse(error, "no fault has the id %.20s; `efasim fault list` shows them", word);
	return NULL;
}

static int clear_faults(char **words, struct sim_error *error)
{
	struct sim_notice *notice;

	for (char **word = words; *word; word++)
		if (!find_notice(*word, error))
			return -EINVAL;
	for (size_t i = 0; !*words && (notice = notice_at(i)); i++)
		efasim_board_take_down(boards[0], notice);
	for (; *words; words++)
		if ((notice = find_notice(*words, error)))
			efasim_board_take_down(boards[0], notice);
	return 0;
}

static int wait_for_fault(char **words, struct sim_error *error)
{
	const struct sim_notice *notice;
	uint64_t count, seconds, deadline;
	const char *cause = NULL;

	if (!words[0] || words[1])
		return efasim_refuse(error, "name one fault to wait for, by its id");
	if (!(notice = find_notice(words[0], error)) ||
	    efasim_parse_number(given[COUNT] ? given[COUNT] : "1", 0, INT64_MAX, &count, error) ||
	    efasim_parse_number(given[TIMEOUT] ? given[TIMEOUT] : "1000000000", 0, INT32_MAX,
				&seconds, error))
		return -EINVAL;
	/* The count is looked at once more after each cause, as the fault may be that cause. */
	for (deadline = efasim_now() + seconds * SECOND; atomic_load(&notice->fired) < count;
	     usleep(500)) {
		if (cause) {
			efasim_say("fault %s has fired %llu times, and %s", words[0],
				   (unsigned long long)atomic_load(&notice->fired), cause);
			return 1;
		}
		if (atomic_load(&notice->id) <= 0)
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
	board_count = cluster_open_boards(boards, ARRAY_SIZE(boards));
	return board_count ? 0 :
			     efasim_refuse(error, "cannot open the cluster's faults: %s",
					   strerror(errno));
}

int command_fault(int count, char **words)
{
	static const struct {
		const char *name;
		int (*run)(char **words, struct sim_error *error);
	} actions[] = { { "add", add_faults },
			{ "list", list_faults },
			{ "wait", wait_for_fault },
			{ "clear", clear_faults } };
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
