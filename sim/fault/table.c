// SPDX-License-Identifier: BSD-2-Clause
#include "fault/table.h"

#include "cluster/cluster.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

struct sim_fault_table *efasim_fault_table_open(const char *folder, bool create)
{
	const size_t size = sizeof(struct sim_fault_table);
	char name[PATH_MAX];

	if (efasim_path(name, "%s%s" SIM_FAULT_TABLE_FILE, folder ? folder : "",
			folder ? "/" : "")) {
		errno = ENAMETOOLONG;
		return NULL;
	}
	return create ? efasim_shared_create(name, size, size) : efasim_shared_map(name, size);
}

void efasim_fault_table_close(struct sim_fault_table *table)
{
	if (table)
		munmap(table, sizeof(*table));
}

int efasim_fault_table_add(struct sim_fault_table *cluster, struct sim_fault_table *table,
			   const struct sim_fault *fault, uint32_t self)
{
	int id = -ENOSPC;

	while (sim_claim(&cluster->claim, self) == SIM_CLAIM_BUSY)
		usleep(100);
	for (size_t i = 0; i < ARRAY_SIZE(table->entries) && id < 0; i++) {
		struct sim_fault_entry *entry = &table->entries[i];

		if (atomic_load(&entry->id) > 0)
			continue;
		id = atomic_fetch_add(&cluster->last_id, 1) + 1;
		entry->fault = *fault;
		atomic_store(&entry->fired, 0);
		atomic_store(&entry->id, id);
	}
	atomic_fetch_add(&cluster->changes, 1);
	sim_release(&cluster->claim);
	return id;
}

void efasim_fault_table_withdraw(struct sim_fault_table *cluster, struct sim_fault_entry *entry)
{
	int32_t id = atomic_load(&entry->id);

	if (id > 0)
		atomic_compare_exchange_strong(&entry->id, &id, -id);
	atomic_fetch_add(&cluster->changes, 1);
}
