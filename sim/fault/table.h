/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A fault table holds faults that several processes share, with how often each has fired in all.
 *
 * The cluster has one table, for `efasim fault add`, whose entries every member adopts. Each
 * launcher has one in its folder, for the faults that it was given; its processes get those from
 * their environment, and only report to the table. Withdrawing an entry ends its fault everywhere.
 */
#ifndef SIM_FAULT_TABLE_H
#define SIM_FAULT_TABLE_H

#include "config/fault_spec.h"

#define SIM_FAULT_TABLE_FILE "faults"

struct sim_fault_entry {
	_Atomic int32_t id; /* stored last; 0 if never used, negative once withdrawn */
	_Atomic uint64_t fired;
	struct sim_fault fault;
};

struct sim_fault_table {
	/*
	 * The next three fields are used only in the cluster's table, and cover the launchers' too.
	 */
	_Atomic uint32_t claim;
	_Atomic uint32_t changes;
	_Atomic int32_t last_id;

	struct sim_fault_entry entries[SIM_MAX_FAULTS];
};

/*
 * Maps the fault table in a launcher's @folder, or with NULL the cluster's. Returns NULL with errno
 * set on failure.
 */
struct sim_fault_table *efasim_fault_table_open(const char *folder, bool create);
void efasim_fault_table_close(struct sim_fault_table *table);

/* Adds @fault to @table. Returns the entry's id, or -ENOSPC. @self is the caller's member id. */
int efasim_fault_table_add(struct sim_fault_table *cluster, struct sim_fault_table *table,
			   const struct sim_fault *fault, uint32_t self);
void efasim_fault_table_withdraw(struct sim_fault_table *cluster, struct sim_fault_entry *entry);

#endif
