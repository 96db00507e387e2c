/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds endpoints that wait for each other. */
#ifndef TOOLS_INSPECTOR_DEADLOCK_H
#define TOOLS_INSPECTOR_DEADLOCK_H

#include "tools/inspector/analysis.h"

/* Concludes on each deadlock, and marks its links as explained. */
void find_deadlocks(const struct analysis *analysis);

#endif
