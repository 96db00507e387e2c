/* SPDX-License-Identifier: BSD-2-Clause */
/* A reading as JSON, which docs/inspecting.md describes. */
#ifndef TOOLS_INSPECTOR_DESCRIBE_H
#define TOOLS_INSPECTOR_DESCRIBE_H

#include "tools/inspector/job.h"

#include <jansson.h>

/* Each list has at most @limit items. The rates are those since the reading @before. */
json_t *job_describe(const struct job *job, const struct job *before, size_t limit);

#endif
