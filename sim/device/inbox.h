/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a receiving process shares with those that send to it.
 *
 * Each QP has a file in which its owner publishes the receives that are posted, so a sender decides
 * by itself what becomes of a packet. The packet then goes into the inbox, one ring for the whole
 * process, from which the owner writes the CQEs. Its payload goes with it, unless the sender has
 * put that in the receive's buffer already; see landing.h.
 *
 * Senders take turns, first at the QP and then at the inbox. One store makes a packet visible and
 * two more move the cursors past it, so whoever inherits the turn from a killed sender can tell how
 * far it got.
 */
#ifndef SIM_INBOX_H
#define SIM_INBOX_H

#include "cluster/cluster.h"
#include "cluster/process.h"
#include "device/format.h"
#include "device/queue_state.h"

#include <sys/uio.h>

#define SIM_PROCESS_QPS 16384

/* The ring is counted in cache lines. A packet near its end runs on into spare room. */
#define INBOX_LINE 64
#define INBOX_LINES 8192U

/* In a published descriptor: set on even laps, so that one look tells whether it is there. */
#define PUBLISHED_PHASE (1U << 24)

struct sim_qp_file {
	struct sim_queue_state state;
	_Atomic uint32_t turn; /* the sender that is choosing a receive, or writing into it */
	_Alignas(INBOX_LINE) atomic_bool alarm; /* the owner wants to hear of each packet at once */
	atomic_bool unattended; /* a receive may have been rung, and not be published yet */
	_Alignas(INBOX_LINE) struct efa_descriptor descriptors[];
};

struct sim_qp_name {
	char text[48];
};

/* @serial is the key of the QP's slot. */
struct sim_qp_name qp_file_name(uint32_t owner, uint32_t nic, uint32_t serial);

static inline size_t qp_file_size(uint32_t descriptors)
{
	return sizeof(struct sim_qp_file) + descriptors * sizeof(struct efa_descriptor);
}

enum {
	ARRIVAL_TAKES_RECEIVE = 1 << 0,
	ARRIVAL_HAS_IMMEDIATE = 1 << 1,
	ARRIVAL_IS_WRITE = 1 << 2,
	ARRIVAL_HAS_PAYLOAD = 1 << 3, /* the payload has yet to land, and follows this header */
	ARRIVAL_ONLY_COUNTS = 1 << 4, /* an RDMA that has no CQE at its target, but has a counter */
};

struct sim_arrival {
	_Atomic uint16_t lines; /* 0 until the packet is whole */
	uint8_t flags;
	uint8_t status; /* the status of the packet's receive */
	uint32_t length, immediate, source_nic;
	uint16_t source_qp, ah;
	uint16_t qp_index;
	uint16_t receive, next_receive; /* positions among the QP's published descriptors */
	uint16_t unused[3];
};

#define LARGEST_ARRIVAL (sizeof(struct sim_arrival) + EFA_UD_HEADER + SIM_MAX_MTU)

struct sim_inbox {
	/* Senders read the next fields for each packet, and they seldom change. */
	atomic_bool polling;	/* the owner has polled since a packet last had to wait for it */
	atomic_bool in_order;	/* the owner relies on each 128 bytes landing in order */
	bool is_under_memcheck; /* memcheck takes what another process wrote for undefined */
	_Atomic uint32_t looks_requested, looks_done;

	/* Senders write the next fields, while they hold @turn. */
	_Alignas(INBOX_LINE) _Atomic uint32_t turn;
	_Atomic uint32_t tail;
	uint32_t known_head;
	uint32_t cleared; /* the lines from @tail up to this one begin with a zero */
	_Atomic uint16_t next_receive[SIM_PROCESS_QPS];

	/*
	 * Whoever lands payloads holds @landing: the owner, or a sender that has waited too long.
	 */
	_Alignas(INBOX_LINE) _Atomic uint32_t landing;
	_Atomic uint32_t own_head; /* the owner's copy of @head, on a line that no sender polls */
	_Alignas(INBOX_LINE) _Atomic uint32_t head;

	_Alignas(INBOX_LINE) uint8_t ring[INBOX_LINES * INBOX_LINE + LARGEST_ARRIVAL];
};

/* own_inbox is this process's inbox, or NULL until its first QP is created. */
extern struct sim_inbox *_Atomic own_inbox;

static inline struct sim_arrival *inbox_at(struct sim_inbox *inbox, uint32_t line)
{
	return (struct sim_arrival *)&inbox->ring[(size_t)(line % INBOX_LINES) * INBOX_LINE];
}

static inline uint32_t inbox_lines_for(size_t payload)
{
	return (uint32_t)((sizeof(struct sim_arrival) + payload + INBOX_LINE - 1) / INBOX_LINE);
}

/* inbox_has_packet() and inbox_note_polled() need no lock. */
static inline bool inbox_has_packet(void)
{
	struct sim_inbox *inbox = atomic_load_explicit(&own_inbox, memory_order_acquire);
	uint32_t head;

	if (!inbox)
		return false;
	head = atomic_load_explicit(&inbox->own_head, memory_order_relaxed);
	/* After a small packet, receive_drain() reads the next line. */
	__builtin_prefetch(inbox_at(inbox, head + 1));
	return atomic_load_explicit(&inbox_at(inbox, head)->lines, memory_order_relaxed);
}

static inline void inbox_note_polled(void)
{
	struct sim_inbox *inbox = atomic_load_explicit(&own_inbox, memory_order_acquire);

	if (inbox && unlikely(!atomic_load_explicit(&inbox->polling, memory_order_relaxed)))
		atomic_store_explicit(&inbox->polling, true, memory_order_relaxed);
}

/* Makes this process's inbox, unless it has one. Returns 0 or an errno. */
int inbox_create(void);

/* Maps the inbox of member @owner. Returns NULL with errno set on failure. */
struct sim_inbox *inbox_map(uint32_t owner);
void inbox_unmap(struct sim_inbox *inbox);

/* Tells the user, once, if the member that holds @word has kept this process waiting for long. */
void inbox_note_blocked(const _Atomic uint32_t *word);

bool inbox_settle_claim(struct sim_inbox *inbox, enum sim_claim claim);
bool qp_settle_claim(struct sim_qp_file *file, struct sim_inbox *inbox, enum sim_claim claim);

/* inbox_take_turn() and qp_take_turn() return false if another sender keeps the turn. */
static inline bool inbox_take_turn(struct sim_inbox *inbox)
{
	const enum sim_claim claim = sim_claim(&inbox->turn, sim_self()->id);

	return claim == SIM_CLAIM_TAKEN || inbox_settle_claim(inbox, claim);
}

static inline bool qp_take_turn(struct sim_qp_file *file, struct sim_inbox *inbox)
{
	const enum sim_claim claim = sim_claim(&file->turn, sim_self()->id);

	return claim == SIM_CLAIM_TAKEN || qp_settle_claim(file, inbox, claim);
}

/* Returns whether @lines more would leave at most @most in use. The caller holds the turn. */
bool inbox_has_room(struct sim_inbox *inbox, uint32_t lines, uint32_t most);

/* Appends a packet and returns its position. The caller holds the turn and has checked for room. */
uint32_t inbox_append(struct sim_inbox *inbox, const struct sim_arrival *header,
		      const struct iovec *parts, int part_count);

/* These two bracket engine_look(), to tell senders that the doorbells rung before it are served. */
uint32_t inbox_look_requested(void);
void inbox_look_done(uint32_t request);

/* Records that the program has been promised 128-byte ordering. */
void sim_promise_order(void);
bool inbox_promises_order(void);

#endif
