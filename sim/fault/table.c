// SPDX-License-Identifier: BSD-2-Clause
#include "fault/table.h"

#include "cluster/cluster.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

struct sim_board *efasim_board_open(const char *folder, bool create)
{
	const size_t size = sizeof(struct sim_board);
	char name[PATH_MAX];

	if (efasim_path(name, "%s%s" SIM_BOARD_FILE, folder ? folder : "", folder ? "/" : "")) {
		errno = ENAMETOOLONG;
		return NULL;
	}
	return create ? efasim_shared_create(name, size, size) : efasim_shared_map(name, size);
}

void efasim_board_close(struct sim_board *board)
{
	if (board)
		munmap(board, sizeof(*board));
}

int efasim_board_post(struct sim_board *cluster, struct sim_board *board,
		      const struct sim_fault *fault, uint32_t self)
{
	int id = -ENOSPC;

	while (sim_claim(&cluster->claim, self) == SIM_CLAIM_BUSY)
		usleep(100);
	for (size_t i = 0; i < ARRAY_SIZE(board->notices) && id < 0; i++) {
		struct sim_notice *notice = &board->notices[i];

		if (atomic_load(&notice->id) > 0)
			continue;
		id = atomic_fetch_add(&cluster->last_id, 1) + 1;
		notice->fault = *fault;
		atomic_store(&notice->fired, 0);
		atomic_store(&notice->id, id);
	}
	atomic_fetch_add(&cluster->changes, 1);
	sim_release(&cluster->claim);
	return id;
}

void efasim_board_take_down(struct sim_board *cluster, struct sim_notice *notice)
{
	int32_t id = atomic_load(&notice->id);

	if (id > 0)
		atomic_compare_exchange_strong(&notice->id, &id, -id);
	atomic_fetch_add(&cluster->changes, 1);
}
