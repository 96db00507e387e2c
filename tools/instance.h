/* SPDX-License-Identifier: BSD-2-Clause */
/* Which kind of machine this is: an EC2 instance type, or a profile under `efasim run`. */
#ifndef TOOLS_INSTANCE_H
#define TOOLS_INSTANCE_H

#include <limits.h>
#include <stdbool.h>

struct instance {
	bool simulated;
	char name[PATH_MAX]; /* "" if it is unknown */
};

void instance_identify(struct instance *instance);

/* Whether the instance has a profile, and that profile says that it has GPUDirect. */
bool instance_has_gpudirect(const struct instance *instance);

#endif
