/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Where packets wait for one queue pair: a file that its owner and all its senders map.
 *
 * The owner publishes how many receives it has posted and how long each is, so a sender knows by
 * itself whether a packet is accepted. Accepted packets go into a ring, or once that is full into
 * the sparse rest of the file, and the owner moves them to their buffers when it polls.
 *
 * Senders take turns. One store makes a packet visible and a second moves the cursor past it, so
 * whoever inherits the turn from a killed sender can tell how far it got.
 */
#ifndef SIM_INBOX_H
#define SIM_INBOX_H

#include "fake_ibv/nic.h"
#include "fake_ibv/queue_state.h"

#include <sys/uio.h>

enum {
	ARRIVAL_TAKES_RECEIVE = 1 << 0,
	ARRIVAL_HAS_IMMEDIATE = 1 << 1,
	ARRIVAL_IS_WRITE = 1 << 2, /* only a notice: the data went by RDMA */
	ARRIVAL_TOO_LONG = 1 << 3, /* for the receive that it took, and so without its data */
};

/* The payload follows it. */
struct sim_arrival {
	_Atomic uint16_t lines; /* 0 until the packet is whole */
	uint16_t flags;
	uint32_t length;
	uint32_t immediate;
	uint32_t source_nic;
	uint16_t source_qp;
	uint16_t ah;
};

enum sim_alarm {
	ALARM_OFF,
	ALARM_SET, /* the owner wants to hear of the next packet */
	ALARM_RANG,
};

struct sim_inbox_file;

/* One process's mapping of an inbox. */
struct sim_inbox {
	struct sim_inbox_file *file;
	uint8_t *spill; /* mapped when it is first needed */
	char name[48];

	/* For the owner only. */
	uint32_t posted, ring_head, spill_head;
};

static inline struct sim_queue_state *inbox_state(const struct sim_inbox *inbox)
{
	return (struct sim_queue_state *)inbox->file;
}

/* @serial is the queue pair's key. These return 0 or a negative errno. */
int inbox_create(struct sim_inbox *inbox, uint32_t nic, uint32_t serial, bool alarms);
int inbox_open(struct sim_inbox *inbox, uint32_t owner, uint32_t nic, uint32_t serial);
void inbox_close(struct sim_inbox *inbox);

/*
 * Offers a packet. It needs @room bytes in its receive, and what @parts hold is its payload.
 * Returns EFA_OK, EFA_REMOTE_NOT_READY, EFA_REMOTE_BAD_LENGTH or SIM_BUSY.
 */
enum efa_status inbox_deliver(struct sim_inbox *inbox, struct sim_process *owner,
			      const struct sim_arrival *arrival, uint32_t room,
			      const struct iovec *parts, int part_count);

/* Whether a receive is posted that no packet has taken. Another sender may still be first. */
bool inbox_ready(const struct sim_inbox *inbox);

/* The owner adds receives one by one, and then shows them all to the senders. */
void inbox_add_receive(struct sim_inbox *inbox, uint32_t length);
void inbox_publish(struct sim_inbox *inbox);

/* Returns the oldest packet, or NULL. It stays there until it is consumed. */
const struct sim_arrival *inbox_peek(struct sim_inbox *inbox);
void inbox_consume(struct sim_inbox *inbox, const struct sim_arrival *arrival);

/* Discards all packets, and takes back all receives. The queue pair must be closed to senders. */
void inbox_reset(struct sim_inbox *inbox);

_Atomic uint32_t *inbox_alarm(const struct sim_inbox *inbox);

#endif
