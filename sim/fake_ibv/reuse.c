// SPDX-License-Identifier: BSD-2-Clause
/*
 * The fault `qp-reuse`. Packets that a queue pair still had on the wire when it was destroyed
 * arrive just after the first one from the next queue pair with its number, and look like that
 * one's.
 */
#include "fake_ibv/qp.h"
#include "fake_ibv/region.h"

#include <stdlib.h>

struct straggler {
	struct straggler *next;
	struct sim_arrival arrival;
	uint32_t destination, qkey;
	uint16_t qp_number;
	uint8_t payload[];
};

static struct sim_lock lock;
static struct straggler *stragglers;

void reuse_keep(const struct sim_qp *qp, const struct sim_work *work)
{
	struct straggler *late = work->operation == SIM_SEND && !qp->datagram &&
						 work->length <= qp->context->profile->mtu ?
					 malloc(sizeof(*late) + work->length) :
					 NULL;

	if (!late)
		return;
	*late = (struct straggler){
		.arrival = { .flags = ARRIVAL_TAKES_RECEIVE |
				      (work->has_immediate ? ARRIVAL_HAS_IMMEDIATE : 0),
			     .length = (uint32_t)work->length,
			     .immediate = work->immediate,
			     .source_nic = qp->context->nic_id,
			     .source_qp = qp->number },
		.destination = work->destination,
		.qkey = work->qkey,
		.qp_number = work->qp_number
	};
	if (work_read_payload(qp, work, late->payload, work->length) != work->length) {
		free(late);
		return;
	}
	sim_lock(&lock);
	late->next = stragglers;
	stragglers = late;
	sim_unlock(&lock);
}

static void deliver(struct sim_qp *qp, struct straggler *late)
{
	struct sim_link *link;

	if (link_resolve(&qp->send.links, late->destination, late->qp_number, &link) ||
	    atomic_load(&link->slot->qp.qkey) != late->qkey)
		return;
	late->arrival.ah = link->ah;
	inbox_deliver(&link->inbox, link->process, &late->arrival, late->arrival.length,
		      &(struct iovec){ late->payload, late->arrival.length }, 1);
}

void reuse_release(struct sim_qp *qp)
{
	sim_lock(&lock);
	for (struct straggler **link = &stragglers, *late; (late = *link);) {
		if (late->arrival.source_nic != qp->context->nic_id ||
		    late->arrival.source_qp != qp->number) {
			link = &late->next;
			continue;
		}
		*link = late->next;
		deliver(qp, late);
		free(late);
	}
	sim_unlock(&lock);
}
