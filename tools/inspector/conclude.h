/* SPDX-License-Identifier: BSD-2-Clause */
/* Says in sentences why a job hangs or is slow. docs/inspecting.md lists the kinds. */
#ifndef TOOLS_INSPECTOR_CONCLUDE_H
#define TOOLS_INSPECTOR_CONCLUDE_H

#include "tools/inspector/job.h"

#include <jansson.h>

/* Returns a list, with causes before the waits that follow from them. */
json_t *job_conclusions(const struct job *job);

#endif
