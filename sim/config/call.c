// SPDX-License-Identifier: BSD-2-Clause
#include "config/call.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define ANY_CALL "any"
#define SYMBOL(name) #name,

/* Every function that can be made to fail; the lists are in calls/. */
static const char *const functions[] = {
#include "config/calls/cuda_driver.inc"
#include "config/calls/cuda_runtime.inc"
#include "config/calls/gdrcopy.inc"
#include "config/calls/nvml.inc"
#include "config/calls/verbs.inc"
};

/*
 * A verbs function also answers to its name without the prefix. That short name stands for a
 * family where verbs has several ways to do one thing; these are the members that it would miss.
 */
static const struct {
	const char *function, *family;
} relatives[] = {
	{ "ibv_reg_dmabuf_mr", "reg_mr" },
	{ "ibv_create_qp_ex", "create_qp" },
	{ "efadv_create_qp_ex", "create_qp" },
	{ "efadv_create_driver_qp", "create_qp" },
	{ "ibv_create_cq_ex", "create_cq" },
	{ "ibv_wr_complete", "post_send" },
	{ "ibv_start_poll", "poll_cq" },
	{ "ibv_query_device_ex", "query_device" },
	/* The ibv_reg_mr() macro picks among these by itself. */
	{ "ibv_reg_mr_iova", "reg_mr" },
	{ "ibv_reg_mr_iova", "ibv_reg_mr" },
	{ "ibv_reg_mr_iova2", "reg_mr" },
	{ "ibv_reg_mr_iova2", "ibv_reg_mr" },
};

static const char *without_prefix(const char *function)
{
	if (!strncmp(function, "ibv_", 4) || !strncmp(function, "efadv_", 6))
		return strchr(function, '_') + 1;
	return function;
}

size_t efasim_call_stem(const char *function)
{
	const bool nvidia = !strncasecmp(function, "cu", 2) || !strncasecmp(function, "nvml", 4);
	const char *version = strrchr(function, '_');

	if (nvidia)
		return strcspn(function, "_");
	return version && !strcmp(version, "_v2") ? (size_t)(version - function) : strlen(function);
}

static bool same_stem(const char *a, const char *b)
{
	const size_t length = efasim_call_stem(a);

	return length == efasim_call_stem(b) && !strncasecmp(a, b, length);
}

int efasim_call_parse(const char *typed, char *name, size_t size, struct sim_error *error)
{
	struct sim_guess guess = { .typed = typed };

	if (efasim_same_name(typed, ANY_CALL)) {
		snprintf(name, size, ANY_CALL);
		return 0;
	}

	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		const char *spellings[] = { functions[i], without_prefix(functions[i]) };

		for (size_t j = 0; j < ARRAY_SIZE(spellings); j++) {
			if (same_stem(typed, spellings[j])) {
				snprintf(name, size, "%s", spellings[j]);
				return 0;
			}
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		efasim_guess_offer(&guess, functions[i]);
		efasim_guess_offer(&guess, without_prefix(functions[i]));
	}
	return efasim_guess_refuse(&guess, "call", error);
}

bool efasim_call_matches(const char *name, const char *function)
{
	if (!strcmp(name, ANY_CALL) || same_stem(name, function) ||
	    !strcmp(name, without_prefix(function)))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(relatives); i++)
		if (!strcmp(function, relatives[i].function) && !strcmp(name, relatives[i].family))
			return true;
	return false;
}
