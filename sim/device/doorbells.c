// SPDX-License-Identifier: BSD-2-Clause
#include "device/doorbells.h"

#include <pthread.h>
#include <string.h>

struct sim_doorbell_table doorbell_table;
atomic_bool any_ring_exposed;
_Atomic uint32_t unattended_qps;

int doorbells_allocate(struct sim_qp *qp)
{
	struct sim_doorbell_table *table = &doorbell_table;
	const int error = table->rung ? 0 : bar_allocate(&table->memory, sizeof(table->served));

	if (error)
		return error;
	if (!table->rung)
		table->rung = (union sim_doorbells *)table->memory.bytes;
	while (qp->index < SIM_PROCESS_QPS && table->qps[qp->index])
		qp->index++;
	if (qp->index == SIM_PROCESS_QPS) {
		efasim_say("a simulated process can have %d queue pairs at most", SIM_PROCESS_QPS);
		return ENOMEM;
	}
	table->qps[qp->index] = qp;
	if (qp->index >= table->count)
		atomic_store_explicit(&table->count, qp->index + 1U, memory_order_release);
	return 0;
}

void doorbells_clear(uint32_t index)
{
	atomic_store(&doorbell_table.rung[index].both, 0);
	atomic_store(&doorbell_table.served[index].both, 0);
}

void doorbells_free(const struct sim_qp *qp)
{
	struct sim_doorbell_table *table = &doorbell_table;

	if (qp->index >= table->count || table->qps[qp->index] != qp)
		return;
	unattended_qps -= qp->rings.unattended;
	doorbells_clear(qp->index);
	table->qps[qp->index] = NULL;
	while (table->count && !table->qps[table->count - 1])
		table->count--;
}

/* The parent's doorbells stay mapped, as its QPs point there, but the child never reads them. */
static void doorbells_after_fork_in_child(void)
{
	struct sim_doorbell_table *table = &doorbell_table;

	memset(table->served, 0, table->count * sizeof(table->served[0]));
	memset(table->qps, 0, table->count * sizeof(struct sim_qp *));
	table->count = 0;
	table->rung = NULL;
	unattended_qps = 0;
	any_ring_exposed = false;
}

__attribute__((constructor)) static void doorbells_on_load(void)
{
	pthread_atfork(NULL, NULL, doorbells_after_fork_in_child);
}
