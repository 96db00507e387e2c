// SPDX-License-Identifier: BSD-2-Clause
#include "device/fork.h"

#include "device/pages.h"
#include "fault/fault.h"
#include "node/node.h"

#include <pthread.h>

static atomic_bool old_kernel, loses_pages;
static bool (*library_guards)(void);

bool sim_kernel_copies_on_fork(void)
{
	const struct sim_node *node = efasim_start();
	struct sim_effect effect;

	if (node && !old_kernel)
		old_kernel = sim_fault_fires(
			SIM_FAULT_NO_COPY_ON_FORK,
			&(struct sim_site){ (int32_t)node->number, SIM_ANY, SIM_ANY, .call = NULL },
			&effect);
	return !old_kernel;
}

void sim_fork_ask(bool (*is_guarded)(void))
{
	library_guards = is_guarded;
}

void fork_note_pinned(void)
{
	if (!sim_kernel_copies_on_fork() && !library_guards())
		loses_pages = true;
}

static void fork_after_fork_in_parent(void)
{
	if (loses_pages)
		pages_give_up(NULL, SIZE_MAX / 2);
}

__attribute__((constructor)) static void fork_on_load(void)
{
	pthread_atfork(NULL, fork_after_fork_in_parent, NULL);
}
