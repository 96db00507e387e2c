/* SPDX-License-Identifier: BSD-2-Clause */
/* The keys of a profile that come from sysfs: the node's shape, and each device's ids and link. */
#ifndef TOOLS_VERBS_SHAPE_H
#define TOOLS_VERBS_SHAPE_H

#include "tools/verbs/device.h"

#include <stdio.h>

/* Writes the section [node]. What sysfs does not tell is left out, and so is assumed. */
void shape_write_node(FILE *out, const struct device *devices, int nic_count, int gpu_count);

/* These write keys into the sections [nic] and [gpu]. */
void shape_write_nic(FILE *out, const struct device *device);
void shape_write_gpu(FILE *out, int gpu);

#endif
