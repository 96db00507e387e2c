/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues: their rings, their doorbell, and the events that an armed one raises. */
#ifndef SIM_CQ_H
#define SIM_CQ_H

#include "device/bar.h"
#include "device/device.h"
#include "node/gpu_memory.h"

#define SIM_MAX_SUB_CQS 2

struct sim_inflight;
struct sim_held_cqe;

struct sim_cq_request {
	uint32_t entries, entry_size, vector;
	bool reports_gid;
	int channel;	     /* from sim_channel_open(), or -1 */
	uint64_t event_name; /* what an event of this CQ reads as */

	/* The program may give the memory for the rings, which it must have zeroed. */
	bool in_dmabuf;
	int dmabuf;
	uint64_t offset, length;
};

struct sim_sub_cq {
	uint8_t *entries;
	uint32_t produced, consumed;
};

struct sim_cq {
	struct sim_device *device;
	uint32_t number;
	uint32_t depth, entry_size; /* of each sub-CQ */
	uint32_t capacity;	    /* the depth, unless a fault leaves less */
	bool reports_gid;
	unsigned int users;

	struct sim_bar_range memory; /* the rings, and then a page for the doorbell */
	struct sim_gpu_view dmabuf;  /* holds the rings instead, if the program gave one */
	uint64_t doorbell_offset;    /* within @memory */
	_Atomic uint32_t *doorbell;  /* NULL if the CQ has no doorbell */
	struct sim_sub_cq sub_cqs[SIM_MAX_SUB_CQS];
	uint32_t produced, consumed; /* of all sub-CQs together */
	uint32_t turn;		     /* the sub-CQ that the program's next poll starts with */
	/*
	 * @produced_at_poll is what @produced was at the latest poll, of any CQ, that a CQE
	 * followed.
	 */
	uint32_t polls, produced_at_poll;

	int channel;
	uint64_t event_name;
	bool armed;
	bool may_hide_arming; /* the last value of the doorbell has not been judged for that */
	uint32_t last_doorbell;
	uint32_t events;

	/*
	 * @exposed: the program has the ring. @unattended: it uses the ring outside libfabric's
	 * calls.
	 */
	bool exposed, unattended;
	const void *domain; /* the sim_caller.domain that the CQ was made in */

	/* CQEs that are not written until the next poll, for the checker or a failing poll. */
	struct sim_held_cqe *held, **held_end;
	struct sim_cq *next;
};

struct sim_cq *sim_cq_create(struct sim_device *device, const struct sim_cq_request *request,
			     const char *call);

/* Destroys @cq, and sets @events_read to how many of its events the program has read. */
int sim_cq_destroy(struct sim_cq *cq, uint32_t *events_read);

/* Records that verbs have consumed @count CQEs in all. Returns @count, or a later total. */
uint32_t sim_cq_consumed(struct sim_cq *cq, uint32_t count);

void sim_cq_arm(struct sim_cq *cq);

#endif
