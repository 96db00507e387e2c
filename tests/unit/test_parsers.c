// SPDX-License-Identifier: BSD-2-Clause
/* Replays the corpus of the fuzzer of efasim's parsers, whole and cut short. */
#include "fuzz/parsers.h"
#include "support/harness.h"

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

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		the_corpus_is_accepted_or_refused_with_a_reason) };

	return RUN_TESTS(argc, argv, tests, enter_folder, remove_folder);
}
