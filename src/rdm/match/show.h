/* SPDX-License-Identifier: BSD-2-Clause */
/* The entries of receives and of unexpected messages, for the inspector. */
#ifndef RDM_MATCH_SHOW_H
#define RDM_MATCH_SHOW_H

#include "rdm/match/match.h"

/* A receive has its entry for as long as it is allocated, so posting it costs only these stores. */
static ALWAYS_INLINE void receive_show(const struct receive *receive)
{
	// NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): on_allocate has set the slot
	volatile struct inspect_entry *entry = receive->slot.entry;
	const struct pattern pattern = receive->pattern;
	const uint64_t length = receive->buffer.length, flags = receive->flags;

	entry->peer = (uintptr_t)pattern.peer;
	entry->receive.tag = pattern.tag;
	entry->receive.ignore = pattern.ignore;
	entry->receive.length = length;
	entry->receive.flags = flags;
}

static ALWAYS_INLINE void receive_hide(const struct receive *receive)
{
	receive->slot.entry->receive.flags = 0;
}

/* These two are for a receive that has just been allocated, or is about to be freed. */
void receive_get_entry(struct inspect *inspect, struct receive *receive);
void receive_put_entry(struct inspect *inspect, const struct receive *receive);

/* Shows a peek that has found nothing. A program that blocks in MPI_Probe() repeats it. */
void peek_show(const struct inspect *inspect, const struct pattern *pattern, uint64_t flags);

/* @holds_sender says that the send cannot complete until a receive takes the message. */
void message_show(struct inspect *inspect, struct message *message, enum inspect_protocol protocol,
		  bool holds_sender);

/* Must be called when the envelope's peer has changed. */
static inline void message_show_peer(const struct message *message)
{
	if (message->slot.entry)
		message->slot.entry->peer = (uintptr_t)message->envelope.peer;
}

/* Does nothing to a message whose slot has no entry. */
void message_hide(struct inspect *inspect, struct message *message);

#endif
