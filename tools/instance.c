// SPDX-License-Identifier: BSD-2-Clause
#include "tools/instance.h"

#include "tools/helper.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ini.h>

#define DEFAULT_PROFILE "p5"

void instance_identify(struct instance *instance)
{
	const char *launchers = getenv("EFASIM_LAUNCHERS"), *profile = getenv("EFASIM_PROFILE");
	FILE *file;

	*instance = (struct instance){ .simulated = launchers && *launchers };
	if (instance->simulated) {
		snprintf(instance->name, sizeof(instance->name), "%s",
			 profile && *profile ? profile : DEFAULT_PROFILE);
		return;
	}
	file = fopen("/sys/devices/virtual/dmi/id/product_name", "r");
	if (!file)
		return;
	if (fgets(instance->name, sizeof(instance->name), file))
		instance->name[strcspn(instance->name, "\n")] = '\0';
	fclose(file);
}

/* A value may be followed by "(assumed)" and a comment. */
static int read_gpudirect_key(void *has_gpudirect, const char *section, const char *key,
			      const char *value)
{
	if (!strcmp(section, "gpu") && !strcmp(key, "gpudirect"))
		*(bool *)has_gpudirect = !strncmp(value, "yes", 3);
	return 1;
}

bool instance_has_gpudirect(const struct instance *instance)
{
	/* The first of a list of profiles is node 0's. An instance type's profile is its family. */
	const int length = (int)strcspn(instance->name, instance->simulated ? "," : ".");
	char profile[PATH_MAX];
	const struct helper_call call = { .program = HELPER_EFASIM,
					  .arguments = { "profiles", profile },
					  .quiet = true };
	struct helper_result result;
	bool has_gpudirect = false;

	snprintf(profile, sizeof(profile), "%.*s", length, instance->name);
	helper_run(&call, &result);
	ini_parse_string(result.output, read_gpudirect_key, &has_gpudirect);
	helper_result_free(&result);
	return has_gpudirect;
}
