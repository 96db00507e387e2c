// SPDX-License-Identifier: BSD-2-Clause
/* Keeping registered pages from a child, where the kernel would not copy them. */
#include "device/fork.h"

#include "fake_ibv/device.h"

#include <stdlib.h>
#include <sys/mman.h>

static atomic_bool enabled, too_late;

enum ibv_fork_status ibv_is_fork_initialized(void)
{
	if (sim_kernel_copies_on_fork())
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

void fork_guard_range(void *address, size_t length, bool pinned)
{
	const size_t within = (uintptr_t)address % efasim_page_size();

	too_late = true;
	if (ibv_is_fork_initialized() == IBV_FORK_ENABLED)
		madvise((char *)address - within, length + within,
			pinned ? MADV_DONTFORK : MADV_DOFORK);
}

static bool is_guarded(void)
{
	return ibv_is_fork_initialized() == IBV_FORK_ENABLED;
}

__attribute__((constructor)) static void ibv_standin_fork_on_load(void)
{
	sim_fork_ask(is_guarded);
}
