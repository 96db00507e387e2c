// SPDX-License-Identifier: BSD-2-Clause
/*
 * Since Linux 5.12 a child gets copies of pinned pages, and nothing needs doing. Before that the
 * parent lost them at its next write, unless ibv_fork_init() kept them from the child altogether.
 */
#include "fake_ibv/fork.h"

#include "core/fault.h"
#include "fake_ibv/pages.h"

#include <stdlib.h>
#include <sys/mman.h>

static atomic_bool old_kernel, enabled, too_late;

enum ibv_fork_status ibv_is_fork_initialized(void)
{
	const struct sim_node *node = efasim_start();
	struct sim_effect effect;

	if (node && !old_kernel)
		old_kernel = sim_fault_fires(
			SIM_FAULT_NO_COPY_ON_FORK,
			&(struct sim_site){ (int32_t)node->number, SIM_ANY, SIM_ANY, .call = NULL },
			&effect);
	if (!old_kernel)
		return IBV_FORK_UNNEEDED;
	return enabled || getenv("RDMAV_FORK_SAFE") || getenv("IBV_FORK_SAFE") ? IBV_FORK_ENABLED :
										 IBV_FORK_DISABLED;
}

int ibv_fork_init(void)
{
	if (ibv_is_fork_initialized() != IBV_FORK_DISABLED)
		return 0;
	enabled = !too_late;
	return too_late ? EINVAL : 0;
}

void fork_note_pinned(void *address, size_t length, bool pinned)
{
	const size_t within = (uintptr_t)address % efasim_page_size();

	too_late = true;
	if (ibv_is_fork_initialized() == IBV_FORK_ENABLED)
		madvise((char *)address - within, length + within,
			pinned ? MADV_DONTFORK : MADV_DOFORK);
}

static void after_fork_in_parent(void)
{
	if (old_kernel && ibv_is_fork_initialized() == IBV_FORK_DISABLED)
		pages_give_up(NULL, SIZE_MAX / 2);
}

__attribute__((constructor)) static void on_load(void)
{
	pthread_atfork(NULL, after_fork_in_parent, NULL);
}
