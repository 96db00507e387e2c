// SPDX-License-Identifier: BSD-2-Clause
#include "device/inbox.h"

#include "base/clock.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define CLEARED_AHEAD 16
#define LONGEST_BLOCK SECOND

_Static_assert(sizeof(struct sim_arrival) == 32, "a line holds a header and 32 bytes");

struct sim_inbox *_Atomic own_inbox;

struct sim_qp_name qp_file_name(uint32_t owner, uint32_t nic, uint32_t serial)
{
	struct sim_qp_name name;

	snprintf(name.text, sizeof(name.text), SIM_QP_FILE_PREFIX "%u-%u-%u", owner, nic >> 8,
		 nic & 0xff, serial);
	return name;
}

static struct sim_qp_name inbox_name(uint32_t owner)
{
	struct sim_qp_name name;

	snprintf(name.text, sizeof(name.text), "process-%u.inbox", owner);
	return name;
}

/* The first sender reserves the ring's memory, so a process that receives nothing stays cheap. */
int inbox_create(void)
{
	const char *preloaded = getenv("LD_PRELOAD");

	if (own_inbox)
		return 0;
	own_inbox = efasim_shared_create(inbox_name(sim_self()->id).text, sizeof(struct sim_inbox),
					 offsetof(struct sim_inbox, ring) + INBOX_LINE);
	if (!own_inbox)
		return ENOMEM;
	own_inbox->is_under_memcheck = preloaded && strstr(preloaded, "vgpreload_memcheck");
	return 0;
}

struct sim_inbox *inbox_map(uint32_t owner)
{
	const struct sim_qp_name name = inbox_name(owner);
	const int status = efasim_shared_reserve(name.text, 0, sizeof(struct sim_inbox));

	if (status) {
		errno = -status;
		return NULL;
	}
	return owner == sim_self()->id ? own_inbox :
					 efasim_shared_map(name.text, sizeof(struct sim_inbox));
}

void inbox_unmap(struct sim_inbox *inbox)
{
	if (inbox != own_inbox)
		munmap(inbox, sizeof(*inbox));
}

static void inbox_advance_tail(struct sim_inbox *inbox, const struct sim_arrival *arrival,
			       uint32_t end)
{
	if (arrival->flags & ARRIVAL_TAKES_RECEIVE)
		atomic_store_explicit(&inbox->next_receive[arrival->qp_index],
				      arrival->next_receive, memory_order_relaxed);
	atomic_store_explicit(&inbox->tail, end, memory_order_release);
}

void inbox_note_blocked(const _Atomic uint32_t *word)
{
	static uint64_t first_at, last_at;
	static uint32_t holder, told_of;
	const uint32_t member = atomic_load(word);
	const uint64_t now = sim_clock_peek();

	if (member != holder || now - last_at > LONGEST_BLOCK / 10)
		first_at = now;
	holder = member;
	last_at = now;
	if (!member || member == told_of || now - first_at < LONGEST_BLOCK)
		return;
	told_of = member;
	efasim_say(
		"process %d stands still in the middle of a packet, and others to the same receiver wait until it goes on or ends",
		efasim_member_pid(member));
}

/*
 * Handles a claim on the inbox's turn that was refused or inherited. The sender that inherits the
 * turn finishes what a killed sender left half done.
 */
bool inbox_settle_claim(struct sim_inbox *inbox, enum sim_claim claim)
{
	const struct sim_arrival *last;

	if (claim == SIM_CLAIM_BUSY) {
		inbox_note_blocked(&inbox->turn);
		return false;
	}
	inbox->cleared = inbox->tail;
	last = inbox_at(inbox, inbox->tail);
	if (last->lines)
		inbox_advance_tail(inbox, last, inbox->tail + last->lines);
	return true;
}

/*
 * Handles a claim on the QP's turn that was refused or inherited. A dead sender may have held the
 * inbox's turn too, with a receive that does not yet show as taken.
 */
bool qp_settle_claim(struct sim_qp_file *file, struct sim_inbox *inbox, enum sim_claim claim)
{
	if (claim == SIM_CLAIM_BUSY) {
		inbox_note_blocked(&file->turn);
		return false;
	}
	while (!inbox_take_turn(inbox))
		efasim_yield();
	sim_release(&inbox->turn);
	return true;
}

bool inbox_has_room(struct sim_inbox *inbox, uint32_t lines, uint32_t most)
{
	const uint32_t end =
		atomic_load_explicit(&inbox->tail, memory_order_relaxed) + lines + CLEARED_AHEAD;

	if (end - inbox->known_head < most)
		return true;
	inbox->known_head = atomic_load_explicit(&inbox->head, memory_order_acquire);
	return end - inbox->known_head < most;
}

/*
 * The owner looks at @end next, and must not take an old payload for a header. Small packets clear
 * several lines at once, as a line that was just written costs the owner a cache miss.
 */
static void inbox_clear_ahead(struct sim_inbox *inbox, uint32_t end, uint32_t lines)
{
	uint32_t line = (int32_t)(inbox->cleared - end) > 0 ? inbox->cleared : end;

	if (line - end > 1)
		return;
	for (; line - end < lines; line++)
		atomic_store_explicit(&inbox_at(inbox, line)->lines, 0, memory_order_relaxed);
	inbox->cleared = line;
}

uint32_t inbox_append(struct sim_inbox *inbox, const struct sim_arrival *header,
		      const struct iovec *parts, int part_count)
{
	const uint32_t position = atomic_load_explicit(&inbox->tail, memory_order_relaxed);
	const uint32_t lines = inbox_lines_for(part_count ? header->length : 0);
	const size_t rest = offsetof(struct sim_arrival, flags);
	struct sim_arrival *arrival = inbox_at(inbox, position);
	uint8_t *payload = (uint8_t *)(arrival + 1);

	inbox_clear_ahead(inbox, position + lines, lines == 1 ? CLEARED_AHEAD : 1);
	for (int i = 0; i < part_count; i++)
		payload = mempcpy(payload, parts[i].iov_base, parts[i].iov_len);
	memcpy((char *)arrival + rest, (const char *)header + rest, sizeof(*header) - rest);
	atomic_store_explicit(&arrival->lines, (uint16_t)lines, memory_order_release);
	inbox_advance_tail(inbox, header, position + lines);
	return position;
}

uint32_t inbox_look_requested(void)
{
	return own_inbox ? atomic_load(&own_inbox->looks_requested) : 0;
}

void inbox_look_done(uint32_t request)
{
	if (own_inbox && own_inbox->looks_done != request)
		atomic_store(&own_inbox->looks_done, request);
}

void sim_promise_order(void)
{
	if (own_inbox)
		atomic_store(&own_inbox->in_order, true);
}

bool inbox_promises_order(void)
{
	return own_inbox && atomic_load_explicit(&own_inbox->in_order, memory_order_relaxed);
}

static void inbox_after_fork_in_child(void)
{
	if (own_inbox)
		munmap(own_inbox, sizeof(struct sim_inbox));
	own_inbox = NULL;
}

__attribute__((constructor)) static void inbox_on_load(void)
{
	pthread_atfork(NULL, NULL, inbox_after_fork_in_child);
}
