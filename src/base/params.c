// SPDX-License-Identifier: BSD-2-Clause
#include "base/params.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

/* Each cached registration may split a mapping in three, and Linux allows a process 65,530. */
#define DEFAULT_CACHED_COUNT 8192

struct params params;

static bool parse_flag(const char *text, size_t *value)
{
	static const char *const words[] = { "0", "1", "no", "yes", "false", "true", "off", "on" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		*value = i % 2;
		if (!strcasecmp(text, words[i]))
			return true;
	}
	return false;
}

static bool parse_number(const char *text, size_t *value)
{
	char *rest;

	errno = 0;
	*value = strtoull(text, &rest, 0);
	return isdigit((unsigned char)*text) && !errno && !rest[strspn(rest, " \t\r\n")];
}

static size_t read_variable(const char *variable, enum fi_param_type type, size_t fallback,
			    size_t lowest, size_t highest)
{
	const char *text = getenv(variable);
	size_t value;

	if (!text || !*text)
		return fallback;
	if (type == FI_PARAM_BOOL && !parse_flag(text, &value))
		tell_user("%s='%.40s' is neither yes nor no, and is ignored", variable, text);
	else if (type != FI_PARAM_BOOL &&
		 (!parse_number(text, &value) || value < lowest || value > highest))
		tell_user("%s='%.40s' is not a whole number from %zu to %zu, and is ignored",
			  variable, text, lowest, highest);
	else
		return value;
	return fallback;
}

static void variable_name(const char *name, char variable[64])
{
	snprintf(variable, 64, "FI_EFA_%s", name);
	for (char *letter = variable; *letter; letter++)
		*letter = (char)toupper((unsigned char)*letter);
}

static size_t define_and_read(const char *name, enum fi_param_type type, size_t fallback,
			      size_t lowest, size_t highest, const char *help)
{
	char variable[64];

	fi_param_define(&provider, name, type, "%s", help);
	variable_name(name, variable);
	return read_variable(variable, type, fallback, lowest, highest);
}

/* Accepts the stock provider's variables for mechanisms that this provider does not have. */
static void define_ignored_params(void)
{
	static const char *const names[] = {
		"efa_cq_read_size",
		"implicit_av_size",
		"internal_rx_refill_threshold",
		"mtu_size",
		"readcopy_pool_size",
		"recvwin_size",
		"rx_copy_ooo",
		"rx_copy_unexp",
		"rx_iov_limit",
		"rx_window_size",
		"set_cuda_sync_memops",
		"shm_av_size",
		"shm_cq_read_size",
		"shm_max_medium_size",
		"track_mr",
		"tx_iov_limit",
		"use_sm2",
		"zcpy_rx_seed",
	};
	char variable[64];

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		fi_param_define(&provider, names[i], FI_PARAM_STRING,
				"Accepted, and has no effect");
		variable_name(names[i], variable);
		if (getenv(variable))
			log_info("%s has no meaning for this provider", variable);
	}
}

static void load_iface(void)
{
	const char *list = getenv("FI_EFA_IFACE");

	fi_param_define(&provider, "iface", FI_PARAM_STRING,
			"The NICs to use, by name and separated by commas (default: all)");
	params.iface = list && *list ? strdup(list) : NULL;
}

/* libfabric's FI_MR_CACHE_* variables hold where those of the provider are not set. */
static void load_mr_cache_params(void)
{
	const char *monitor = getenv("FI_MR_CACHE_MONITOR");

	if (params.mr_max_cached_count == PARAM_UNSET)
		params.mr_max_cached_count = read_variable("FI_MR_CACHE_MAX_COUNT", FI_PARAM_SIZE_T,
							   DEFAULT_CACHED_COUNT, 0, SIZE_MAX);
	if (params.mr_max_cached_size == PARAM_UNSET)
		params.mr_max_cached_size =
			read_variable("FI_MR_CACHE_MAX_SIZE", FI_PARAM_SIZE_T, 0, 0, SIZE_MAX);
	if (!params.mr_max_cached_count || (monitor && !strcmp(monitor, "disabled")))
		params.mr_cache_enable = false;
}

void params_load(void)
{
#define LOAD(name, type, fallback, lowest, highest, help) \
	params.name = define_and_read(#name, FI_PARAM_##type, fallback, lowest, highest, help);

	PARAMS(LOAD)
	define_ignored_params();
	load_mr_cache_params();
	load_iface();
	params.shrink = read_variable("FI_EFA_SHRINK", FI_PARAM_INT, 0, 0, 2);
	params.p2p_disabled = read_variable("FI_HMEM_DISABLE_P2P", FI_PARAM_BOOL, 0, 0, 1);
	params.use_gdrcopy = read_variable("FI_HMEM_CUDA_USE_GDRCOPY", FI_PARAM_BOOL, 1, 0, 1);
	params.use_dmabuf = read_variable("FI_HMEM_CUDA_USE_DMABUF", FI_PARAM_BOOL, 1, 0, 1);
}
