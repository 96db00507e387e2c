// SPDX-License-Identifier: BSD-2-Clause
#include "device/inbox.h"

#include "core/cluster.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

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

/* The ring is left to its first sender to reserve, so that a process which hears nothing is cheap.
 */
int inbox_create(void)
{
	if (!own_inbox)
		own_inbox = efasim_shared_create(inbox_name(sim_self()->id).text,
						 sizeof(struct sim_inbox),
						 offsetof(struct sim_inbox, ring) + INBOX_LINE);
	return own_inbox ? 0 : ENOMEM;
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

static void pass(struct sim_inbox *inbox, const struct sim_arrival *arrival, uint32_t end)
{
	if (arrival->flags & ARRIVAL_TAKES_RECEIVE)
		atomic_store_explicit(&inbox->next_receive[arrival->qp_index],
				      arrival->next_receive, memory_order_relaxed);
	atomic_store_explicit(&inbox->tail, end, memory_order_release);
}

bool inbox_take_turn(struct sim_inbox *inbox)
{
	const enum sim_claim claim = sim_claim(&inbox->turn, sim_self()->id);

	/* Finishes what a killed sender left half done. */
	if (unlikely(claim == SIM_CLAIM_INHERITED)) {
		const struct sim_arrival *last = inbox_at(inbox, inbox->tail);

		if (last->lines)
			pass(inbox, last, inbox->tail + last->lines);
	}
	return claim != SIM_CLAIM_BUSY;
}

bool inbox_has_room(struct sim_inbox *inbox, uint32_t lines, uint32_t most)
{
	const uint32_t end = atomic_load_explicit(&inbox->tail, memory_order_relaxed) + lines;

	if (end - inbox->known_head < most)
		return true;
	inbox->known_head = atomic_load_explicit(&inbox->head, memory_order_acquire);
	return end - inbox->known_head < most;
}

uint32_t inbox_append(struct sim_inbox *inbox, const struct sim_arrival *header,
		      const struct iovec *parts, int part_count)
{
	const uint32_t position = atomic_load_explicit(&inbox->tail, memory_order_relaxed);
	const uint32_t lines = inbox_lines_for(part_count ? header->length : 0);
	const size_t rest = offsetof(struct sim_arrival, flags);
	struct sim_arrival *arrival = inbox_at(inbox, position);
	uint8_t *payload = (uint8_t *)(arrival + 1);

	/* The owner looks there next, and must not take an old payload for a header. */
	atomic_store_explicit(&inbox_at(inbox, position + lines)->lines, 0, memory_order_relaxed);
	for (int i = 0; i < part_count; i++)
		payload = mempcpy(payload, parts[i].iov_base, parts[i].iov_len);
	memcpy((char *)arrival + rest, (const char *)header + rest, sizeof(*header) - rest);
	atomic_store_explicit(&arrival->lines, (uint16_t)lines, memory_order_release);
	pass(inbox, header, position + lines);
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

static void after_fork_in_child(void)
{
	if (own_inbox)
		munmap(own_inbox, sizeof(struct sim_inbox));
	own_inbox = NULL;
}

__attribute__((constructor)) static void on_load(void)
{
	pthread_atfork(NULL, NULL, after_fork_in_child);
}
