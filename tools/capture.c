// SPDX-License-Identifier: BSD-2-Clause
/*
 * `efasim capture`: writes a device's profile, and compares the device with that profile's model.
 */
#include "tools/check.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Each of the behaviour tests may wait 15 seconds for a completion. */
#define BEHAVIOUR_SECONDS 600

static const char usage[] =
	"usage: efasim capture FILE\n\n"
	"Writes this machine's first EFA as a profile, runs the device-behaviour tests on it and on that\n"
	"profile, and lists where the simulator differs. The exit status is 1 if it does.\n";

/* Closes @file, which is NULL if @path could not be created. */
static bool write_text(FILE *file, const char *path, const char *text)
{
	if (file) {
		const bool written = fputs(text, file) != EOF;

		if (!fclose(file) && written)
			return true;
	}
	fprintf(stderr, "efasim: cannot write %s: %s\n", path, strerror(errno));
	return false;
}

/*
 * The simulator gets a temporary copy of the profile, as --profile would split a path at a comma.
 */
static bool simulate_behaviour(const char *profile, struct helper_result *result)
{
	const char *folder = getenv("TMPDIR");
	char path[PATH_MAX];
	const struct helper_call call = { .program = HELPER_VERBS,
					  .arguments = { "behaviour" },
					  .simulated = true,
					  .profile = path,
					  .seconds = BEHAVIOUR_SECONDS };
	bool written;
	int fd;

	snprintf(path, sizeof(path), "%s/efasim-capture-XXXXXX.ini",
		 folder && *folder ? folder : "/tmp");
	fd = mkstemps(path, (int)strlen(".ini"));
	written = write_text(fd < 0 ? NULL : fdopen(fd, "w"), path, profile);
	if (written)
		helper_run(&call, result);
	if (fd >= 0)
		unlink(path);
	return written;
}

static void print_completion(const char *whose, json_t *completion)
{
	int status, vendor_err, opcode, bytes, knows_sender;

	if (!json_unpack(completion, "{si si}", "status", &status, "vendor_err", &vendor_err))
		printf("%s status %d, vendor_err %d; ", whose, status, vendor_err);
	else if (!json_unpack(completion, "{si si sb}", "opcode", &opcode, "bytes", &bytes,
			      "knows_sender", &knows_sender))
		printf("%s opcode %d, %d bytes, %s sender; ", whose, opcode, bytes,
		       knows_sender ? "known" : "unknown");
	else if (!json_unpack(completion, "{si}", "opcode", &opcode))
		printf("%s opcode %d; ", whose, opcode);
	else
		printf("%s nothing; ", whose);
}

/* tools/verbs/behaviour.h lists the forms of an outcome. */
static void print_outcome(const char *label, json_t *outcome)
{
	json_t *sender, *receiver;
	int request, error, usable;

	printf("    %-10s ", label);
	if (!json_unpack(outcome, "{so so sb}", "sender", &sender, "receiver", &receiver, "usable",
			 &usable)) {
		print_completion("sender gets", sender);
		print_completion("receiver", receiver);
		printf("then %s\n", usable ? "usable" : "unusable");
	} else if (!json_unpack(outcome, "{si si}", "request", &request, "errno", &error)) {
		printf("request %d is refused with errno %d\n", request, error);
	} else if (json_unpack(outcome, "{si}", "errno", &error)) {
		puts("no result");
	} else if (error) {
		printf("errno %d\n", error);
	} else {
		puts("accepted");
	}
}

/* Returns NULL if @records end before that behaviour. */
static json_t *find_outcome(json_t *records, json_t *behaviour)
{
	json_t *record;
	size_t i;

	json_array_foreach(records, i, record)
		if (json_equal(json_object_get(record, "behaviour"), behaviour))
			return json_object_get(record, "outcome");
	return NULL;
}

static int print_differences(json_t *on_device, json_t *on_simulator)
{
	size_t differences = 0, i;
	json_t *record;

	json_array_foreach(on_simulator, i, record) {
		json_t *behaviour = json_object_get(record, "behaviour");
		json_t *simulated = json_object_get(record, "outcome");
		json_t *real = find_outcome(on_device, behaviour);

		if (json_equal(real, simulated))
			continue;
		differences++;
		puts(json_string_value(behaviour));
		print_outcome("device:", real);
		print_outcome("simulator:", simulated);
	}
	printf("The simulator differs in %zu of %zu behaviours.\n", differences,
	       json_array_size(on_simulator));
	return differences ? EXIT_PROBLEMS : 0;
}

static int compare_behaviour(const char *profile)
{
	const struct helper_call call = { .program = HELPER_VERBS,
					  .arguments = { "behaviour" },
					  .seconds = BEHAVIOUR_SECONDS };
	struct helper_result device, simulator;
	int status = EXIT_CANNOT_CHECK;

	helper_run(&call, &device);
	if (device.outcome != HELPER_SUCCEEDED)
		fprintf(stderr, "efasim: the tests ended early on the device: %s\n", device.error);
	if (simulate_behaviour(profile, &simulator)) {
		if (simulator.outcome == HELPER_SUCCEEDED)
			status = print_differences(device.records, simulator.records);
		else
			fprintf(stderr, "efasim: the tests ended early on the simulator: %s\n",
				simulator.error);
		helper_result_free(&simulator);
	}
	helper_result_free(&device);
	return status;
}

static int capture(const char *path)
{
	const struct helper_call call = { .program = HELPER_VERBS, .arguments = { "profile" } };
	int status = EXIT_CANNOT_CHECK;
	struct helper_result result;
	const char *profile;

	helper_run(&call, &result);
	if (result.outcome == HELPER_NOT_OFFERED) {
		fputs("efasim: there is no EFA device here; `efasim doctor` may say why\n", stderr);
	} else if (!helper_unpack(&result, "{ss}", "profile", &profile)) {
		fprintf(stderr, "efasim: the device cannot be examined: %s\n", result.error);
	} else if (write_text(fopen(path, "wx"), path, profile)) {
		printf("Wrote %s.\n", path);
		status = compare_behaviour(profile);
	}
	helper_result_free(&result);
	return status;
}

int main(int argc, char **argv)
{
	if (argc == 2 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))) {
		fputs(usage, stdout);
		return 0;
	}
	if (argc != 2 || !argv[1][0] || argv[1][0] == '-') {
		fputs(usage, stderr);
		return EXIT_CANNOT_CHECK;
	}
	if (!access(argv[1], F_OK)) {
		fprintf(stderr, "efasim: %s is there already; remove it, or name another file\n",
			argv[1]);
		return EXIT_CANNOT_CHECK;
	}
	return capture(argv[1]);
}
