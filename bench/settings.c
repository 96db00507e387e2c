// SPDX-License-Identifier: BSD-2-Clause
#include "bench/settings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct settings settings = {
	.fabric = "efa",
	.operation = "send",
	.threading = "domain",
	.gpu = -1,
	.senders = 64,
	.endpoints = 32,
	.scale = 1000,
	.masks = 1,
};

/* A key has a text or a number. "sizes" has neither, because it is a list. */
static const struct key {
	const char *name, *help;
	const char **text;
	long *number;
} keys[] = {
	{ "fabric", "efa, efa-direct, shm or tcp", .text = &settings.fabric },
	{ .name = "sizes", .help = "message sizes in bytes, separated by commas (default 8)" },
	{ "count", "operations of each size (default: by size)", .number = &settings.count },
	{ "operation", "send, write, read, or all to ask for RMA and atomics",
	  .text = &settings.operation },
	{ "threading", "domain or safe", .text = &settings.threading },
	{ "gpu", "the GPU that holds the buffers (default: host memory)", .number = &settings.gpu },
	{ "domain", "the NIC, such as rdmap16s0", .text = &settings.domain },
	{ "peer", "stock: the server process runs without FI_PROVIDER_PATH",
	  .text = &settings.peer },
	{ "listen", "[ADDRESS:]PORT where this server waits for its client",
	  .text = &settings.listen },
	{ "connect", "HOST:PORT of this client's server", .text = &settings.connect },
	{ "addresses", "unused entries in the address vector", .number = &settings.addresses },
	{ "other_tags", "posted receives and unexpected messages that never match",
	  .number = &settings.other_tags },
	{ "senders", "sending processes in a flood (default 64)", .number = &settings.senders },
	{ "endpoints", "endpoints that share the CQ in empty reads (default 32)",
	  .number = &settings.endpoints },
	{ "scale", "messages, receives, peers or buffers in a mode of growth (default 1000)",
	  .number = &settings.scale },
	{ "masks", "ignore masks that the receives of such a mode use in turn (default 1)",
	  .number = &settings.masks },
};

static int usage(const char *argument, const struct mode *modes, size_t mode_count)
{
	const char *program = program_invocation_short_name;

	fprintf(stderr, "%s: '%s' is not understood\nusage: %s MODE [NAME=VALUE]...\n\n", program,
		argument, program);
	for (size_t i = 0; i < mode_count; i++)
		fprintf(stderr, "  %-12s%s\n", modes[i].name, modes[i].help);
	fputc('\n', stderr);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		fprintf(stderr, "  %-12s%s\n", keys[i].name, keys[i].help);
	return 2;
}

static bool parse_sizes(const char *list)
{
	char *rest;

	for (settings.size_count = 0; settings.size_count < MAX_SIZES; list = rest + 1) {
		const size_t size = strtoul(list, &rest, 10);

		settings.sizes[settings.size_count++] = size;
		if (size > settings.max_size)
			settings.max_size = size;
		if (*rest != ',')
			return rest != list && !*rest;
	}
	return false;
}

static bool parse_value(const struct key *key, const char *value)
{
	char *rest;

	if (key->text) {
		*key->text = value;
		return true;
	}
	if (!key->number)
		return parse_sizes(value);
	*key->number = strtol(value, &rest, 10);
	return rest != value && !*rest;
}

static bool parse_setting(const char *argument)
{
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		const size_t length = strlen(keys[i].name);

		if (!strncmp(argument, keys[i].name, length) && argument[length] == '=')
			return parse_value(&keys[i], argument + length + 1);
	}
	return false;
}

int run_mode(int argc, char **argv, const struct mode *modes, size_t mode_count)
{
	const char *name = argc > 1 ? argv[1] : "";

	parse_sizes("8");
	for (int i = 2; i < argc; i++)
		if (!parse_setting(argv[i]))
			return usage(argv[i], modes, mode_count);
	settings.tagged = strcmp(settings.fabric, "efa-direct") != 0;
	/* Without shm, two processes on one machine go through its NICs. */
	setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 1);
	for (size_t i = 0; i < mode_count; i++) {
		if (!strcmp(name, modes[i].name)) {
			modes[i].run();
			return 0;
		}
	}
	return usage(name, modes, mode_count);
}
