// SPDX-License-Identifier: BSD-2-Clause
/* One measurement of one provider. tests/bench/run makes ratios of them. */
#include "measure.h"

#include <unistd.h>

struct settings settings = {
	.fabric = "efa",
	.operation = "send",
	.threading = "domain",
	.gpu = -1,
	.senders = 64,
	.endpoints = 32,
};

static const struct {
	const char *name;
	void (*run)(void);
	const char *help;
} modes[] = {
	{ "latency", measure_latency, "microseconds one way, for each size" },
	{ "stream", measure_stream, "microseconds for each operation of a window, for each size" },
	{ "start", measure_start, "milliseconds from fi_getinfo to the first message" },
	{ "flood", measure_flood, "milliseconds for many senders to reach one receiver" },
	{ "work", measure_work,
	  "messages or batched writes between two NICs of one process, for callgrind" },
	{ "empty", measure_empty_reads, "reads of a CQ whose endpoints are idle, for callgrind" },
	{ "memory", measure_memory,
	  "KiB that an endpoint in use has registered, on the simulator" },
	{ "unused", measure_idle_memory,
	  "KiB that an endpoint with no peer and no receive has registered" },
	{ "address", measure_address, "bytes of memory for each address that is never used" },
	{ "idle", measure_idling, "milliseconds of CPU time in a second of waiting" },
	{ "verify", verify, "checks every byte of messages, RMA and atomics of many sizes" },
	{ "probe", probe, "says which provider this is, and its P2P verdict" },
};

static const struct {
	const char *name;
	const char **text;
	long *number;
	const char *help;
} keys[] = {
	{ "fabric", &settings.fabric, NULL, "efa, efa-direct, shm or tcp" },
	{ "sizes", NULL, NULL, "bytes, separated by commas (default 8)" },
	{ "count", NULL, &settings.count, "operations of each size (default: by size)" },
	{ "operation", &settings.operation, NULL, "send, write or read" },
	{ "threading", &settings.threading, NULL, "domain or safe" },
	{ "gpu", NULL, &settings.gpu, "put the buffers on that GPU" },
	{ "domain", &settings.domain, NULL, "the NIC, such as rdmap16s0" },
	{ "peer", &settings.peer, NULL, "stock: the second process does without FI_PROVIDER_PATH" },
	{ "meet", &settings.meet, NULL,
	  "[@ADDRESS:]PORT to wait for the other process, or HOST:PORT to reach it" },
	{ "addresses", NULL, &settings.addresses, "further entries in the address vector" },
	{ "standing", NULL, &settings.standing, "receives and unexpected messages of other tags" },
	{ "senders", NULL, &settings.senders, "processes in a flood" },
	{ "endpoints", NULL, &settings.endpoints, "that share the CQ in `empty` (default 32)" },
};

static int usage(const char *word)
{
	fprintf(stderr, "measure: '%s' is not understood\nusage: measure MODE [NAME=VALUE]...\n\n",
		word);
	for (size_t i = 0; i < sizeof(modes) / sizeof(*modes); i++)
		fprintf(stderr, "  %-12s%s\n", modes[i].name, modes[i].help);
	fputc('\n', stderr);
	for (size_t i = 0; i < sizeof(keys) / sizeof(*keys); i++)
		fprintf(stderr, "  %-12s%s\n", keys[i].name, keys[i].help);
	return 2;
}

static bool set_sizes(const char *list)
{
	char *rest;

	for (settings.size_count = 0; settings.size_count < MOST_SIZES; list = rest + 1) {
		const size_t size = strtoul(list, &rest, 10);

		settings.sizes[settings.size_count++] = size;
		settings.largest = size > settings.largest ? size : settings.largest;
		if (*rest != ',')
			return rest != list && !*rest;
	}
	return false;
}

static bool set(const char *word)
{
	for (size_t i = 0; i < sizeof(keys) / sizeof(*keys); i++) {
		const size_t length = strlen(keys[i].name);
		const char *value = word + length + 1;
		char *rest;

		if (strncmp(word, keys[i].name, length) != 0 || word[length] != '=')
			continue;
		if (keys[i].text)
			return (*keys[i].text = value);
		if (!keys[i].number)
			return set_sizes(value);
		*keys[i].number = strtol(value, &rest, 10);
		return rest != value && !*rest;
	}
	return false;
}

int main(int count, char **words)
{
	set_sizes("8");
	for (int i = 2; i < count; i++)
		if (!set(words[i]))
			return usage(words[i]);
	settings.tagged = strcmp(settings.fabric, "efa-direct") != 0;
	/* Two processes of one real machine are to use its NICs too. */
	setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 1);
	setvbuf(stdout, NULL, _IOLBF, 0);
	alarm(600);
	for (size_t i = 0; count > 1 && i < sizeof(modes) / sizeof(*modes); i++) {
		if (!strcmp(words[1], modes[i].name)) {
			modes[i].run();
			return 0;
		}
	}
	return usage(count > 1 ? words[1] : "");
}
