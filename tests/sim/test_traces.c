// SPDX-License-Identifier: BSD-2-Clause
/* Writing a trace, reading it back, and repeating one exactly. */
#include "support/harness.h"

#include <jansson.h>

#define TOUR "efasim run --in-process 2 --profile p4d --fault reorder:depth=4 --fault rnr:p=0.2"

static const char *member(const json_t *event, const char *key)
{
	const char *text = json_string_value(json_object_get(event, key));

	return text ? text : "";
}

/* The file must be whole JSON. */
static size_t count_events(const char *path, const char *key, const char *value)
{
	json_error_t error;
	json_t *events = json_load_file(path, 0, &error), *event;
	size_t i, count = 0;

	if (!events)
		fail_msg("%s:%d: %s", path, error.line, error.text);
	json_array_foreach(events, i, event)
		count += !strcmp(member(event, key), value);
	json_decref(events);
	return count;
}

static void one_timeline_has_every_kind_of_event_and_an_arrow_for_each_arrival(void **state)
{
	static const char *const kinds[] = { "send", "read", "registration", "copy", "fault" };

	assert_runs("efasim run --fault rnr:count=1 --trace t.json -- efakit-demo");
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		assert_true(count_events("t.json", "cat", kinds[i]));
	assert_true(count_events("t.json", "ph", "s") > 10);
	assert_int_equal(count_events("t.json", "ph", "s"), count_events("t.json", "ph", "f"));
	assert_int_equal(count_events("t.json", "ph", "s"),
			 count_events("t.json", "cat", "arrival"));
	assert_int_equal(count_events("t.json", "name", "process_name"), 2);
	assert_runs("efasim trace t.json --only send,fault --count 20");
	assert_says("1 -> 0       send          HANDSHAKE: 40 B\n");
	assert_says("receiver not ready, message 0");
	assert_says("rnr: rnr:count=1\n");
	assert_null(strstr(command_output, "registration"));
}

static void one_seed_gives_the_same_bytes_and_another_does_not(void **state)
{
	assert_runs(
		"for run in 1 2 3; do " TOUR
		" --fault link:p=0.5 --seed $((run / 3)) --trace $run.json -- %s/workload || exit; done; "
		"cmp 1.json 2.json && ! cmp -s 1.json 3.json",
		tests_folder());
	assert_true(count_events("1.json", "name", "LONGCTS_TAGRTM"));
	/* Tracing does not change the run. */
	assert_runs("for trace in '' '--trace 4.json'; do " TOUR
		    " --stats $trace -- %s/workload 2>&1 | cksum; done | uniq | wc -l",
		    tests_folder());
	assert_string_equal(command_output, "1\n");
}

static void stock_replays_byte_for_byte_on_the_rings_of_both_fronts(void **state)
{
	const char *newest = libfabric_prefix(LIBFABRIC_2_6), *real = verbs_folder(NEWEST_VERBS);

	assert_runs(
		"export LD_PRELOAD=%s/lib/libfabric.so.1 FI_EFA_USE_DATA_PATH_DIRECT=1; "
		"for verbs in stand-in real; do for run in 1 2 3; do efasim run --in-process 2 "
		"--fault reorder:depth=4 --fault rnr:p=0.2 --provider stock --verbs $verbs --fault link:p=0.5 --seed $((run / 3)) --trace $run.json --stats -- "
		"%s/workload host >stats 2>&1 && grep -q '^verbs.posts  *0' stats || { cat stats; exit 1; }; done; "
		"cmp 1.json 2.json && ! cmp -s 1.json 3.json || exit; export LD_LIBRARY_PATH=%s; done",
		newest, tests_folder(), real);
	assert_true(count_events("1.json", "name", "LONGCTS_TAGRTM"));
}

/* Both runs have the same addresses, and libfabric 2.6 keeps shared memory under those. */
static void two_runs_with_one_seed_do_not_collide(void **state)
{
	const char *newest = libfabric_prefix(LIBFABRIC_2_6);

	assert_runs(
		"tour() { " TOUR " \"$@\" -- sh -c 'echo $$ >pid; exec %s/workload'; }; "
		"both() { tour --trace $1.json && LD_PRELOAD=$newest tour --trace $1-newest.json; }; "
		"newest=%s/lib/libfabric.so.1; both alone || exit; "
		"LD_PRELOAD=$newest tour --cluster c --fault pause:after=20 & "
		"until efasim fault wait 3 --cluster c; do sleep 0.1; done; paused=$(cat pid); "
		"both beside; kill -KILL $paused; wait; "
		"cmp alone.json beside.json && cmp alone-newest.json beside-newest.json",
		tests_folder(), newest);
	assert_says("pause:after=20 fired");
}

static void runs_that_overlap_share_a_trace_and_a_later_one_starts_anew(void **state)
{
	assert_runs(
		"efasim run --trace t.json -- sh -c 'efakit-demo && efasim run --trace t.json -- efakit-demo'");
	assert_int_equal(count_events("t.json", "name", "process_name"), 4);
	assert_runs("efasim run --trace t.json -- efakit-demo");
	assert_int_equal(count_events("t.json", "name", "process_name"), 2);
}

static void a_trace_is_readable_after_a_crash(void **state)
{
	assert_int_not_equal(
		shell(TOUR " --fault kill:after=30 --trace t.json -- %s/workload", tests_folder()),
		0);
	assert_int_equal(count_events("t.json", "name", "kill"), 1);
	/* The file is cut as if the launcher had died too, in the middle of a write. */
	assert_runs("head -c -100 t.json >cut.json && efasim trace cut.json");
	assert_says("ends in the middle of an event");
	assert_says("EAGER_TAGRTM");
}

static void a_trace_stops_at_its_limit_and_says_so(void **state)
{
	assert_runs(
		TOUR
		" --trace t.json --trace-limit 20KiB -- %s/workload && test $(wc -c <t.json) -le 20480",
		tests_folder());
	assert_says("the trace has reached 20480 bytes");
	assert_true(count_events("t.json", "cat", "send"));
	assert_runs("efasim trace t.json --count 1");
	assert_says("reached its size limit");
}

static void names_stay_text_in_json_and_svg(void **state)
{
	need_program("xmllint", "libxml2's own programs");
	assert_runs(
		"name=$(printf '\"<b>&\\\\\\377\\033'); cp $(command -v efakit-demo) \"./$name\" && efasim run --trace t.json -- \"./$name\"");
	assert_true(count_events("t.json", "name", "thread_name"));
	assert_runs(
		"sed -i 's|HANDSHAKE|</text><script>\\&\\\\u001b|' t.json && efasim trace t.json --svg t.svg && xmllint --noout t.svg && "
		"! grep '<script' t.svg && grep -c 'marker-end' t.svg && grep -m1 -o '&#60;script&#62;&#38;?' t.svg");
}

static void what_is_no_trace_is_refused_and_nothing_is_overwritten(void **state)
{
	assert_int_equal(shell("efasim trace /dev/zero"), 2);
	assert_says("/dev/zero:1: this is not a trace");
	assert_runs(
		"efasim run --trace t.json -- efakit-demo; sed '4s/{/(/' t.json >bad.json; sed 's/\"format\":1/\"format\":2/' t.json >new.json");
	assert_int_equal(shell("efasim trace bad.json"), 2);
	assert_says("bad.json:4: expected one event");
	assert_int_equal(shell("efasim trace new.json"), 2);
	assert_says("format 2 needs a newer efasim");
	assert_int_equal(shell("efasim trace t.json --svg ./t.json"), 2);
	assert_runs(
		"sed 's/$/\\r/; 1s/^/\\xef\\xbb\\xbf/' t.json >saved.json; efasim trace t.json >text && efasim trace saved.json | cmp - text");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			one_timeline_has_every_kind_of_event_and_an_arrow_for_each_arrival),
		cmocka_unit_test(one_seed_gives_the_same_bytes_and_another_does_not),
		cmocka_unit_test(stock_replays_byte_for_byte_on_the_rings_of_both_fronts),
		cmocka_unit_test(two_runs_with_one_seed_do_not_collide),
		cmocka_unit_test(runs_that_overlap_share_a_trace_and_a_later_one_starts_anew),
		cmocka_unit_test(a_trace_is_readable_after_a_crash),
		cmocka_unit_test(a_trace_stops_at_its_limit_and_says_so),
		cmocka_unit_test(names_stay_text_in_json_and_svg),
		cmocka_unit_test(what_is_no_trace_is_refused_and_nothing_is_overwritten),
	};

	return RUN_TESTS(argc, argv, tests, enter_folder, remove_folder);
}
