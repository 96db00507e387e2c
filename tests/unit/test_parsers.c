// SPDX-License-Identifier: BSD-2-Clause
/* Tests efasim's parsers, and replays the corpus of their fuzzer, whole and cut short. */
#include "fuzz/parsers.h"
#include "support/harness.h"

#include <errno.h>

/* The simulator's headers define these two again. */
#undef KIB
#undef MIB
#include "base/text.h"
#include "config/ini_file.h"

static void the_corpus_is_accepted_or_refused_with_a_reason(void **state)
{
	int accepted[4] = { 0 }, refused[4] = { 0 };
	uint8_t input[4096];
	char name[32];
	FILE *file;

	assert_runs(
		"n=0; while read -r line; do n=$((n + 1)); echo $line | base64 -d >$n; done <%s/parsers.txt",
		tests_folder());
	for (int number = 1;
	     snprintf(name, sizeof(name), "%d", number) && (file = fopen(name, "r")); number++) {
		const size_t size = fread(input, 1, sizeof(input), file);

		fclose(file);
		for (size_t length = size; length; length = length * 7 / 8)
			(parse_anything(input, length) ? refused : accepted)[input[0] % 4]++;
	}
	for (int kind = 0; kind < 4; kind++)
		assert_true(accepted[kind] && refused[kind]);
}

static void a_probability_is_a_plain_decimal_or_a_percentage(void **state)
{
	static const char *const quarters[] = { "0.25", ".25", "00.250", "25%", "25. %" };
	static const char *const bad[] = { "",	   ".",	  "%",	"1.1", "101%", "0,25", "0.2.5",
					   "1e-3", "0x1", "-0", "+1",  " 1",   "1 ",   "nan" };
	struct sim_error error;
	double value;

	for (size_t i = 0; i < ARRAY_SIZE(quarters); i++) {
		assert_int_equal(efasim_parse_probability(quarters[i], &value, &error), 0);
		assert_true(value == 0.25);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(efasim_parse_probability(bad[i], &value, &error), -EINVAL);
}

static void only_printable_utf8_is_shown(void **state)
{
	char good[] = "a \xc3\xa9 \xe2\x82\xac \xf0\x9f\x98\x80";
	/* Controls, an overlong form, a surrogate, U+FFFF, U+110000 and a cut character. */
	char bad[] =
		"\x1b\x7f \xc2\x9b \xc0\xaf \xed\xa0\x80 \xef\xbf\xbf \xf4\x90\x80\x80 \xe2\x82";

	assert_string_equal(efasim_printable(good), "a \xc3\xa9 \xe2\x82\xac \xf0\x9f\x98\x80");
	assert_string_equal(efasim_printable(bad), "?? ?? ?? ??? ??? ???? ??");
}

static int add_length(void *total, const char *name, char *value, struct sim_error *error)
{
	*(size_t *)total += strlen(value);
	return 0;
}

static void an_ini_file_is_read_or_refused_with_the_cause(void **state)
{
	size_t total = 0;
	const struct sim_ini ini = {
		.path = "a.ini", .what = "profile", .set = add_length, .context = &total
	};
	struct sim_error error;

	assert_runs("%s", "printf '\\357\\273\\277[a]\\r\\n\\nb=1\\r\\rc=%04093d\\nd=22' 0 >a.ini");
	assert_int_equal(efasim_ini_read(&ini, &error), 0);
	assert_int_equal(total, 1 + 4093 + 2);

	/* A no-break space is one space, and a quoted '#' starts no comment. */
	total = 0;
	assert_runs("%s", "printf 'b = x\\302\\240y\\nc = \"x #y\" # z\\n' >a.ini");
	assert_int_equal(efasim_ini_read(&ini, &error), 0);
	assert_int_equal(total, strlen("x y") + strlen("x #y"));

	assert_runs("%s", "printf '[a]\\r\\nc=%04094d\\n' 0 >a.ini");
	assert_int_equal(efasim_ini_read(&ini, &error), -EINVAL);
	assert_string_equal(error.text, "a.ini:2: the line is too long");

	assert_runs("%s", "printf '\\377\\376[\\000a\\000]\\000' >a.ini");
	assert_int_equal(efasim_ini_read(&ini, &error), -EINVAL);
	assert_string_equal(error.text, "a.ini:1: this is not text; save the profile as UTF-8");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_corpus_is_accepted_or_refused_with_a_reason),
		cmocka_unit_test(a_probability_is_a_plain_decimal_or_a_percentage),
		cmocka_unit_test(only_printable_utf8_is_shown),
		cmocka_unit_test(an_ini_file_is_read_or_refused_with_the_cause),
	};

	return RUN_TESTS(argc, argv, tests, enter_folder, remove_folder);
}
