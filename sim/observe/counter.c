// SPDX-License-Identifier: BSD-2-Clause
#include "cluster/counter.h"

#include "base/text.h"
#include "cluster/process.h"
#include "efasim.h"

#include <errno.h>

int64_t efasim_counter(const char *name)
{
	struct sim_error error;
	const int index = SIM_FIND_NAME(name ? name : "", efasim_counter_names, "counter", &error);

	if (index < 0) {
		efasim_say("%s", error.text);
		return -EINVAL;
	}
	return atomic_load_explicit(&sim_self()->counters[index], memory_order_relaxed);
}
