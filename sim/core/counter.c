// SPDX-License-Identifier: BSD-2-Clause
#include "core/counter.h"

#include "core/efasim.h"
#include "core/process.h"
#include "core/text.h"

#include <errno.h>

#define NAME(id, name, help) name,

int64_t efasim_counter(const char *name)
{
	static const char *const names[] = { SIM_COUNTERS(NAME) };
	struct sim_error error;
	const int index = SIM_FIND_NAME(name ? name : "", names, "counter", &error);

	if (index < 0) {
		efasim_say("%s", error.text);
		return -EINVAL;
	}
	return atomic_load_explicit(&sim_self()->counters[index], memory_order_relaxed);
}
