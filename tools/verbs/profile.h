/* SPDX-License-Identifier: BSD-2-Clause */
/* Describes a machine's NICs and GPUs in the format of the simulator's profiles. */
#ifndef TOOLS_VERBS_PROFILE_H
#define TOOLS_VERBS_PROFILE_H

#include "tools/verbs/device.h"

#include <stdio.h>

/* The profile has a NIC in the place of each of @devices, with the attributes of the first. */
void profile_write(FILE *out, const struct device *devices, int nic_count);

#endif
