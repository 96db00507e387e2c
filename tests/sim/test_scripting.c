// SPDX-License-Identifier: BSD-2-Clause
/* Faults from files and from outside, and what the launcher and `efasim status` say of a run. */
#include "support/nic.h"

#include <jansson.h>
#include <signal.h>

static struct port a, b;

/* Returns the JSON at the end of the last command's output. */
static json_t *printed_json(void)
{
	json_t *value = json_loads(command_output + strcspn(command_output, "[{"),
				   JSON_DISABLE_EOF_CHECK, NULL);

	if (!value)
		fail_msg("expected JSON in:\n%s", command_output);
	return value;
}

static void a_fault_from_outside_acts_at_once_and_on_later_processes(void)
{
	if (!rank) {
		port_open_pair(&a, &b);
		assert_int_equal(port_run(&a, READ(.length = 8)), 0);
		assert_runs("efasim fault add status:code=12,op=read 'status: code=8, op=write'");
		assert_string_equal(command_output, "1\n2\n");
	}
	barrier();
	if (rank)
		port_open_pair(&a, &b);
	assert_int_equal(port_run(&a, READ(.length = 8)), 12);
	barrier();
	assert_runs("efasim fault wait 1 --count 2 && efasim fault list");
	assert_says("   1          2  cluster          status:code=12,op=read\n");
	assert_int_equal(shell("efasim fault wait 2 --timeout 0"), 1);
	barrier();
	assert_int_equal(rank ? 0 : shell("efasim fault clear 1"), 0);
	barrier();
	assert_int_equal(port_run(&a, READ(.length = 8)), 0);
	assert_int_equal(port_run(&a, WRITE(.length = 8)), 8);
}

static void clearing_releases_what_the_launchers_fault_holds_and_spares_the_programs_own(void)
{
	const char *sources[2];
	json_t *list;

	port_open_pair(&a, &b);
	assert_int_equal(efasim_fault("status:code=2,op=write") || port_post(&a, READ(.length = 8)),
			 0);
	assert_runs("efasim fault list --json");
	list = printed_json();
	assert_int_equal(
		json_unpack(list, "[{ss}{ss}!]", "source", &sources[0], "source", &sources[1]), 0);
	assert_true(!strcmp(sources[0], "launcher") && !strncmp(sources[1], "process ", 8));
	json_decref(list);
	assert_runs("efasim fault clear");
	assert_int_equal(port_await(&a).vendor_err, 0);
	assert_int_equal(port_run(&a, WRITE(.length = 8)), 2);
}

static void a_mistaken_change_to_a_cluster_changes_nothing(void)
{
	assert_int_equal(shell("efasim fault add rnr rnrr"), 2);
	assert_says("unknown fault 'rnrr'; did you mean 'rnr'?");
	assert_int_equal(shell("efasim fault clear 1 7"), 2);
	assert_says("no fault has the id 7");
	assert_int_equal(shell("efasim fault add $(seq -f rnr:after=%%g 65)"), 2);
	assert_int_equal(shell("efasim fault add rnr --cluster $EFASIM_CLUSTER/none"), 2);
	assert_says("nothing is running");
	assert_runs("test ! -e $EFASIM_CLUSTER/none && efasim fault list | cut -c34-");
	assert_string_equal(command_output, " FAULT\n drop\n");
}

static void status_shows_why_a_stopped_process_is_stuck(void)
{
	int pid = getpid(), in_flight, unpolled, posted, arrivals, sends, peer;
	const char *state, *error;
	json_t *status;

	port_open_to_peer(&a);
	port_receive(&a, 0, 8);
	port_receive(&a, 0, 8);
	exchange_with_peer(&pid, sizeof(pid));
	if (rank) {
		assert_int_equal(port_run(&a, READ(.length = 8, .rkey = 999)), 7);
		assert_int_equal(
			port_post(&a, SEND(.length = 1)) || port_post(&a, SEND(.length = 2)), 0);
		raise(SIGSTOP);
		return;
	}
	assert_runs("until efasim status | grep -q stopped; do sleep 0.01; done; efasim status");
	assert_says("  node 1 (p5)\n");
	assert_says(
		"1 of 256 sends in flight, 2 of 256 receives posted; unpolled: 1 sends, 0 arrivals");
	assert_says("read to node 0 nic 0 qp 0: bad remote key or range");
	assert_runs("efasim status --json");
	status = printed_json();
	assert_int_equal(
		json_unpack(status, "{s[{s[{s[{s[{sisi}]}]}{s[{ss s[{sisi}] s{si} s[{sssi}]}]}]}]}",
			    "clusters", "nodes", "processes", "queues", "receives_posted", &posted,
			    "arrivals_unpolled", &arrivals, "processes", "state", &state, "queues",
			    "sends_in_flight", &in_flight, "sends_unpolled", &unpolled, "counters",
			    "nic.sends", &sends, "last_errors", "error", &error, "peer_node",
			    &peer),
		0);
	assert_true(posted == 2 && arrivals == 1 && in_flight == 1 && unpolled == 1 && sends == 1 &&
		    !peer && !strcmp(state, "stopped"));
	json_decref(status);
	kill(pid, SIGCONT);
}

static void the_launcher_says_how_often_each_fault_fired_even_in_a_killed_process(void)
{
	leave_the_run();
	assert_runs("efasim run --fault delay:us=1,count=3 --fault rnr:node=7 -- efakit-demo");
	assert_says(
		"efasim: fault delay:us=1,count=3 fired 6 times\nefasim: warning: fault rnr:node=7 never fired\n");
	assert_int_equal(shell("efasim run --strict --fault rnr:node=7 -- efakit-demo"), 3);
	assert_says("error: fault rnr:node=7 never fired");
	assert_int_equal(
		shell("efasim run --strict --in-process 2 --profile p4d --seed 12 --fault kill:after=2 --stats -- %s/workload \"it's\"",
		      tests_folder()),
		128 + SIGKILL);
	assert_says("fault kill:after=2 fired 1 time\n");
	assert_says("nic.sends                         2\n");
	assert_says(
		"the run failed with seed 12; repeat it with: efasim run --profile p4d --fault kill:after=2 --seed 12 --in-process 2 --strict --stats -- /");
	assert_says("/workload 'it'\\''s'\n");
	assert_runs("efasim run -- true");
	assert_says("no process used the simulated device");
}

static void stats_add_up_the_nodes(void)
{
	int total, first, second, fired;
	json_t *stats;

	leave_the_run();
	assert_runs("efasim run --stats --check=leak,gpu-freed -- efakit-demo");
	assert_says("TOTAL       NODE 0       NODE 1\n");
	assert_runs(
		"efasim run --stats=json --fault rnr:count=2 -- efakit-demo 2>/dev/null | tail -1");
	stats = printed_json();
	assert_int_equal(json_unpack(stats, "{s{si} s[{s{si}}{s{si}}!] s[{si}]}", "counters",
				     "nic.sends", &total, "nodes", "counters", "nic.sends", &first,
				     "counters", "nic.sends", &second, "faults", "fired", &fired),
			 0);
	assert_true(first && second && total == first + second && fired == 4);
	json_decref(stats);
}

static void a_scenario_may_be_saved_as_people_save_them(void)
{
	leave_the_run();
	assert_runs(
		"mkdir sub && printf '[profile]\\nformat=1\\nbase=p4d\\n' >sub/mine.ini && "
		"printf '\\357\\273\\277# why\\r\\n[ Scenario ]\\r\\n Format : 1\\r\\nPROFILE = \"c5n, mine.ini\"\\r\\nseed=5 ; so\\r\\n\\r\\n[FAULTS]\\r\\n"
		"  MemLock : bytes = 8 MiB  # as usual\\r\\nno_p2p; rnr:p=20%%%%' >sub/s.ini && "
		"efasim run --seed 6 --fault drop --scenario sub/s.ini -- sh -c 'echo \"$EFASIM_PROFILE|$EFASIM_SEED|$EFASIM_FAULT|$EFASIM_SCENARIO|\"'");
	assert_says("c5n,/");
	assert_says("/sub/mine.ini|6|drop;MemLock : bytes = 8 MiB;no_p2p;rnr:p=20%||\n");
	/* This process has the libraries without a launcher of its own. */
	assert_runs("EFASIM_SCENARIO=sub/s.ini fi_info -p efa -t FI_EP_RDM | grep -c domain:");
	assert_string_equal(command_output, "1\n");
}

static void a_mistake_in_a_scenario_gets_its_file_line_and_cause(void)
{
	static const char *const mistakes[][2] = {
		{ "printf '[scenario]\\nformat=1\\n[faults]\\nrnr\\n\\ndelay:sec=1\\n'",
		  "s.ini:6: in fault 'delay:sec=1': unknown key 'sec'" },
		{ "printf '[scenario]\\nformat=1\\nsead=1\\n'",
		  "s.ini:3: unknown key 'scenario.sead'; did you mean 'scenario.seed'?" },
		{ "printf '[scenario]\\nformat=1\\nprofile=p9\\n'",
		  "s.ini:3: scenario.profile: unknown profile 'p9'" },
		{ "printf '[scenario]\\nformat=1\\nseed=1\\nseed=2\\n'",
		  "s.ini:4: 'scenario.seed' is given twice" },
		{ "printf '[scenario]\\nformat=1\\nfault=rnr\\n'",
		  "s.ini:3: 'scenario.fault' is misplaced" },
		{ "printf '[scenario]\\nformat=1\\nrnr\\n'", "s.ini:3: expected" },
		{ "printf '[scenario]\\nformat=2\\n'",
		  "s.ini:2: scenario.format: format 2 needs a newer efasim" },
		{ "printf '[faults]\\nrnr\\n'", "'scenario.format' is missing" },
		{ "printf '[\\0s\\0'", "s.ini:1: this is not text" },
		{ "echo '[faults]'; yes rnr | head -100",
		  "s.ini:66: there are more than 64 faults" },
		{ "yes '' | head -9000000", "s.ini:2001: the file is too long" },
		{ "yes | tr -d '\\n' | head -c 9000000", "s.ini:1: the line is too long" },
	};

	leave_the_run();
	for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
		assert_int_equal(shell("(%s) >s.ini; efasim run --scenario s.ini -- echo started",
				       mistakes[i][0]),
				 2);
		assert_says(mistakes[i][1]);
		assert_null(strstr(command_output, "started"));
	}
}

static const struct scenario scenarios[] = {
	SCENARIO(a_fault_from_outside_acts_at_once_and_on_later_processes),
	ALONE(clearing_releases_what_the_launchers_fault_holds_and_spares_the_programs_own,
	      .fault = "hold:op=read", .says = "hold:op=read fired 1 time"),
	ALONE(a_mistaken_change_to_a_cluster_changes_nothing, .fault = "drop"),
	SCENARIO(status_shows_why_a_stopped_process_is_stuck, .fault = "hold:size=2"),
	ALONE(the_launcher_says_how_often_each_fault_fired_even_in_a_killed_process),
	ALONE(stats_add_up_the_nodes),
	ALONE(a_scenario_may_be_saved_as_people_save_them),
	ALONE(a_mistake_in_a_scenario_gets_its_file_line_and_cause),
};

RUN_SCENARIOS(scenarios)
