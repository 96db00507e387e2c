// SPDX-License-Identifier: BSD-2-Clause
/*
 * The fault `qp-reuse`. Packets that a queue pair still had on the wire when it was destroyed
 * arrive just after the first one from the next queue pair with its number, and look like that
 * one's.
 */
#include "device/landing.h"
#include "device/work.h"

#include <stdlib.h>

struct straggler {
	struct straggler *next;
	struct sim_arrival arrival;
	uint32_t destination, qkey;
	uint16_t qp_number;
	uint8_t payload[];
};

static struct straggler *stragglers;

void reuse_keep(const struct sim_qp *qp, const struct sim_work *work)
{
	struct straggler *late = work->wr->operation == SIM_SEND && !qp->made.datagram &&
						 work->wr->length <= qp->device->profile->mtu ?
					 malloc(sizeof(*late) + work->wr->length) :
					 NULL;

	if (!late)
		return;
	*late = (struct straggler){
		.arrival = { .flags = ARRIVAL_TAKES_RECEIVE |
				      (work->wr->has_immediate ? ARRIVAL_HAS_IMMEDIATE : 0),
			     .length = (uint32_t)work->wr->length,
			     .immediate = work->wr->immediate,
			     .source_nic = qp->device->nic_id,
			     .source_qp = qp->number },
		.destination = work->destination,
		.qkey = work->wr->qkey,
		.qp_number = work->wr->dest_qp
	};
	if (work_read_payload(qp, work, late->payload, work->wr->length) != work->wr->length) {
		free(late);
		return;
	}
	late->next = stragglers;
	stragglers = late;
}

static void deliver_straggler(struct straggler *late)
{
	const struct iovec payload = { late->payload, late->arrival.length };
	struct sim_link *link;

	if (link_resolve(late->arrival.source_nic, late->destination, late->qp_number, &link) ||
	    atomic_load(&link->slot->qp.qkey) != late->qkey)
		return;
	late->arrival.ah = link->ah;
	packet_deliver(link, &(struct sim_packet){ late->arrival, &payload, 1, .lands_now = true });
}

void reuse_release(const struct sim_qp *qp)
{
	for (struct straggler **link = &stragglers, *late; (late = *link);) {
		if (late->arrival.source_nic != qp->device->nic_id ||
		    late->arrival.source_qp != qp->number) {
			link = &late->next;
			continue;
		}
		*link = late->next;
		deliver_straggler(late);
		free(late);
	}
}
