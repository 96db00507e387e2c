// SPDX-License-Identifier: BSD-2-Clause
/* `efasim profiles` and `efasim faults`, from the tables that the simulator itself works from. */
#include "cli/options.h"

#include "base/text.h"
#include "cluster/counter.h"
#include "config/fault_spec.h"
#include "config/profile.h"
#include "config/scenario.h"

#include <string.h>

static bool is_assumed(const struct sim_profile *profile, const struct sim_profile_key *key)
{
	return profile->assumed >> (key - efasim_profile_keys) & 1;
}

static void print_row(const char *name, void *failed)
{
	static const struct {
		const char *key;
		int width;
	} columns[] = { { "nic.part", 9 },	 { "nic.count", 6 },	      { "nic.gbps", 6 },
			{ "nic.rdma_read", 6 },	 { "nic.rdma_write", 7 },     { "gpu.count", 6 },
			{ "gpu.gpudirect", 11 }, { "profile.description", 0 } };
	struct sim_profile profile;
	struct sim_error error;

	if (efasim_profile_load(name, &profile, &error)) {
		*(int *)failed = usage_error(&error);
		return;
	}
	printf("%-10s", name);
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++) {
		const struct sim_profile_key *key = &efasim_profile_keys[efasim_find_name(
			columns[i].key, efasim_profile_keys, efasim_profile_key_count, sizeof(*key),
			"key", &error)];
		char text[SIM_PROFILE_TEXT];
		int length;

		efasim_profile_format(&profile, key, text);
		length = printf("%s%s", text, is_assumed(&profile, key) ? "*" : "");
		printf("%*s", columns[i].width > length ? columns[i].width - length : 0, "");
	}
	putchar('\n');
}

/* Returns the quote that keeps the reader from taking part of @text for a comment, or "". */
static const char *quote_for(const char *text)
{
	if (!strpbrk(text, "#;"))
		return "";
	return strchr(text, '"') ? "'" : "\"";
}

/* Prints a profile in the format of a profile file. */
static int print_profile(const char *name)
{
	struct sim_profile profile;
	struct sim_error error;
	const char *previous = "";

	if (efasim_profile_load(name, &profile, &error))
		return usage_error(&error);
	for (size_t i = 0; i < efasim_profile_key_count; i++) {
		const struct sim_profile_key *key = &efasim_profile_keys[i];
		const int section = (int)strcspn(key->name, ".");
		char text[SIM_PROFILE_TEXT];
		int length;

		if (strncmp(key->name, previous, (size_t)section + 1) != 0)
			printf("%s[%.*s]\n", i ? "\n" : "", section, key->name);
		previous = key->name;
		efasim_profile_format(&profile, key, text);
		length = printf("%s = %s%s%s%s", key->name + section + 1, quote_for(text), text,
				is_assumed(&profile, key) ? " (assumed)" : "", quote_for(text));
		printf("%*s # %s\n", length < 35 ? 35 - length : 0, "", key->help);
	}
	return 0;
}

int command_profiles(int count, char **words)
{
	struct sim_error error;
	int status = 0;

	if (count > 1 || (count && words[0][0] == '-')) {
		efasim_say("usage: efasim profiles [NAME | FILE]");
		return count == 1 && asks_for_help(words[0]) ? 0 : EXIT_USAGE;
	}
	if (count)
		return print_profile(words[0]);
	puts("PROFILE   PART     NICS  GB/S  READ  WRITE  GPUS  GPUDIRECT  DESCRIPTION");
	if (efasim_profile_list(print_row, &status, &error))
		return usage_error(&error);
	puts("\n* assumed, not published. `efasim profiles NAME` prints every figure.");
	return status;
}

int command_faults(int count, char **words)
{
#define PRINT_COUNTER(id, name, help) printf("  %-22s%s\n", name, help);

	if (count) {
		efasim_say("usage: efasim faults");
		return asks_for_help(words[0]) ? 0 : EXIT_USAGE;
	}
	puts("A fault is NAME[:key=value,...].\n");
	for (size_t i = 0; i < SIM_FAULT_KINDS; i++)
		printf("  %s\n      %s\n", efasim_fault_types[i].example,
		       efasim_fault_types[i].help);
	puts("\nKeys:");
	for (size_t i = 0; i < efasim_fault_key_count; i++)
		printf("  %-22s%s\n", efasim_fault_keys[i].name, efasim_fault_keys[i].help);
	puts("\nThe faults of --scenario " SIM_ROUGH ":");
	for (const char *const *spec = efasim_rough_faults; *spec; spec++)
		printf("  %s\n", *spec);
	puts("\nCounters, for efasim_counter():");
	SIM_COUNTERS(PRINT_COUNTER)
	return 0;
}
