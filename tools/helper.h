/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Runs a helper program with a time limit, and collects its records (see record.h). The commands
 * load neither verbs, CUDA nor libfabric themselves. So they can still report when one of those
 * libraries is missing, crashes or hangs.
 */
#ifndef TOOLS_HELPER_H
#define TOOLS_HELPER_H

#include <stdbool.h>

#include <jansson.h>

#define HELPER_DEFAULT_SECONDS 120
#define HELPER_MAX_ARGUMENTS 12

enum helper_program {
	HELPER_VERBS,  /* examine-verbs, from tools/verbs */
	HELPER_FABRIC, /* examine-fabric, from tools/fabric */
	HELPER_EFASIM, /* the efasim command itself */
};

enum helper_provider {
	PROVIDER_FROM_ENVIRONMENT,
	PROVIDER_EFAKIT,
	PROVIDER_STOCK,
};

struct helper_call {
	enum helper_program program;
	const char *arguments[HELPER_MAX_ARGUMENTS + 1]; /* ends with NULL */
	enum helper_provider provider;
	bool simulated;	     /* runs under `efasim run` */
	const char *profile; /* if simulated: this profile, in a new cluster that has no faults */
	int seconds;	     /* the time limit; 0 means HELPER_DEFAULT_SECONDS */
	bool quiet;	     /* the helper's standard error is not passed on */
};

enum helper_outcome {
	HELPER_SUCCEEDED,
	HELPER_NOT_OFFERED,
	HELPER_FAILED,
	HELPER_NOT_STARTED, /* the program, or a library that it needs, is missing */
	HELPER_CRASHED,
	HELPER_HUNG,
};

struct helper_result {
	enum helper_outcome outcome;
	char error[512]; /* one line for the user, unless the helper succeeded */
	char *output;	 /* the helper's standard output; never NULL */
	json_t *records; /* an array, also of a helper that ended early; without error records */
};

void helper_run(const struct helper_call *call, struct helper_result *result);
void helper_result_free(struct helper_result *result);

/* The name that JSON reports give to an outcome. */
const char *helper_outcome_name(enum helper_outcome outcome);

/* Unpacks the first record as json_unpack() does. If it does not fit, the helper has failed. */
bool helper_unpack(struct helper_result *result, const char *format, ...);

#endif
