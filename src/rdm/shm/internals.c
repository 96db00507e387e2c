// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/shm/internals.h"

#define PROTOCOL_CMA 2

/* Where the context of a queued message has its command, and where that has three of its fields. */
struct command_layout {
	uint8_t major, minor; /* the first release that has this layout */
	uint8_t command;
	bool is_pointer;
	uint8_t protocol, size, tag;
	uint8_t protocol_ipc; /* the value for CUDA IPC */
};

static const struct command_layout layouts[] = {
	{ 2, 6, .command = 40, .is_pointer = true, .protocol = 9, .size = 16, .tag = 32,
	  .protocol_ipc = 4 },
	{ 2, 5, .command = 40, .is_pointer = true, .protocol = 61, .size = 24, .tag = 48,
	  .protocol_ipc = 4 },
	{ 2, 2, .command = 16, .protocol = 20, .size = 24, .tag = 48, .protocol_ipc = 5 },
	{ 1, 22, .command = 32, .protocol = 20, .size = 24, .tag = 48, .protocol_ipc = 5 },
};

bool shm_is_known_since(unsigned int major, unsigned int minor)
{
	return library_is_at_least(major, minor) && !library_is_at_least(2, 7) &&
	       !getenv("FI_SHM_USE_XPMEM");
}

static bool word_is(const uint8_t *at, uint64_t value)
{
	return !memcmp(at, &value, sizeof(value));
}

bool shm_shorten(struct shm_arrival *arrival, size_t length)
{
	const struct command_layout *layout = layouts;
	uint8_t *command = arrival->entry.peer_context;

	if (!command || !shm_is_known_since(1, 22))
		return false;
	while (!library_is_at_least(layout->major, layout->minor))
		layout++;
	command += layout->command;
	if (layout->is_pointer)
		command = *(uint8_t **)command;
	/* A vendor's build may differ from its release, so the fields that are known must agree. */
	if ((uintptr_t)command < page_size() || !word_is(command + layout->size, arrival->length) ||
	    (arrival->tagged && !word_is(command + layout->tag, arrival->tag)) ||
	    (command[layout->protocol] != PROTOCOL_CMA &&
	     command[layout->protocol] != layout->protocol_ipc))
		return false;
	memcpy(command + layout->size, &(uint64_t){ length }, sizeof(uint64_t));
	return true;
}
