// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/match/show.h"

/* A receive is allocated only when none is spare, so all the others are then in use. */
void receive_get_entry(struct inspect *inspect, struct receive *receive)
{
	inspect_slot_get(inspect, &receive->slot);
	receive_hide(receive);
	inspect_entry_show(receive->slot.entry, INSPECT_RECEIVE);
	inspect_note_depth(inspect, INSPECT_DEEPEST_RECEIVES, ++inspect->receives);
}

void receive_put_entry(struct inspect *inspect, const struct receive *receive)
{
	inspect->receives--;
	inspect_slot_put(inspect, &receive->slot);
}

void peek_show(const struct inspect *inspect, const struct pattern *pattern, uint64_t flags)
{
	inspect->shown->last_peek = (struct inspect_entry){
		.kind = INSPECT_RECEIVE,
		.peer = (uintptr_t)pattern->peer,
		.receive = { .flags = flags, .tag = pattern->tag, .ignore = pattern->ignore },
	};
	inspect_count(inspect, INSPECT_EMPTY_PEEKS);
}

void message_show(struct inspect *inspect, struct message *message, enum inspect_protocol protocol,
		  bool holds_sender)
{
	const struct envelope *envelope = &message->envelope;

	inspect_slot_get(inspect, &message->slot);
	message_show_peer(message);
	message->slot.entry->message = (struct inspect_message){
		.flags = envelope->flags,
		.tag = envelope->tag,
		.length = envelope->length,
		.data = envelope->flags & FI_TAGGED ? (uint32_t)envelope->data : 0,
		.serial = inspect->arrivals++,
		.protocol = protocol,
		.holds_sender = holds_sender,
	};
	inspect_entry_show(message->slot.entry, INSPECT_MESSAGE);
	inspect_note_depth(inspect, INSPECT_DEEPEST_UNEXPECTED, ++inspect->messages);
}

void message_hide(struct inspect *inspect, struct message *message)
{
	if (!message->slot.entry)
		return;
	inspect->messages--;
	inspect_slot_put(inspect, &message->slot);
	message->slot.entry = NULL;
}
