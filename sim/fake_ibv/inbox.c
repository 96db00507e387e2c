// SPDX-License-Identifier: BSD-2-Clause
#include "fake_ibv/inbox.h"

#include "core/cluster.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Both areas are counted in cache lines. A packet near the end runs on into spare room. */
#define LINE 64
#define RING_LINES 8192U
#define SPILL_LINES (1U << 23)
#define LARGEST_LINES ((sizeof(struct sim_arrival) + SIM_MAX_MTU + LINE - 1) / LINE)
#define SPILL_START MIB
#define SPILL_SIZE ((uint64_t)SPILL_LINES * LINE + MIB)
#define SPILL_STEP (MIB / LINE) /* how much of the spill is reserved, or given back, at a time */
#define SPILL_KEPT \
	(32 * SPILL_STEP) /* for the next burst, as fresh pages cost more than the copy */
#define LENGTHS 32768U

/* Where the next packet goes. One word, so that it changes all at once. */
struct cursor {
	uint16_t ring;
	uint16_t taken; /* receives */
	uint32_t spill;
};

struct sim_inbox_file {
	struct sim_queue_state state;

	/* The senders', under the claim. They read the owner's lines only when a copy runs out. */
	_Atomic uint32_t claim;
	_Atomic struct cursor cursor;
	uint16_t known_posted, known_ring_head;
	uint32_t known_spill_head;
	uint32_t reserved; /* lines at the start of the spill, as far as they are kept */
	bool alarms;

	_Alignas(LINE) _Atomic uint32_t spill_tail;
	_Atomic uint32_t spill_start; /* each burst skips ahead to where the spill begins again */
	_Atomic uint32_t alarm;

	/* The owner's. */
	_Alignas(LINE) _Atomic uint16_t posted;
	_Alignas(LINE) _Atomic uint16_t ring_head;
	_Atomic uint32_t spill_head;
	_Alignas(LINE) uint16_t lengths[LENGTHS];

	_Alignas(LINE) uint8_t ring[(RING_LINES + LARGEST_LINES) * LINE];
};

_Static_assert(sizeof(struct sim_inbox_file) <= SPILL_START, "the spill follows what is mapped");

static struct sim_arrival *ring_at(struct sim_inbox_file *file, uint32_t line)
{
	return (struct sim_arrival *)&file->ring[(size_t)(line % RING_LINES) * LINE];
}

static uint64_t spill_offset(uint32_t line)
{
	return (uint64_t)(line % SPILL_LINES) * LINE;
}

static bool map_spill(struct sim_inbox *inbox)
{
	const int fd = inbox->spill ? -1 : efasim_shared_open(inbox->name);
	void *mapping;

	if (fd >= 0) {
		mapping =
			mmap(NULL, SPILL_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, SPILL_START);
		inbox->spill = mapping == MAP_FAILED ? NULL : mapping;
		close(fd);
	}
	return inbox->spill;
}

/* A head that is behind the start of the latest burst stands for that start. */
static uint32_t spill_head_of(const struct sim_inbox_file *file, uint32_t head)
{
	const uint32_t start = atomic_load(&file->spill_start);

	return start - head < SPILL_LINES ? start : head;
}

static struct sim_arrival *spill_at(const struct sim_inbox *inbox, uint32_t line)
{
	return (struct sim_arrival *)(inbox->spill + spill_offset(line));
}

static void name_inbox(struct sim_inbox *inbox, uint32_t owner, uint32_t nic, uint32_t serial)
{
	*inbox = (struct sim_inbox){ 0 };
	snprintf(inbox->name, sizeof(inbox->name), SIM_INBOX_PREFIX "%u-%u-%u", owner,
		 nic_node(nic), nic_index(nic), serial);
}

int inbox_create(struct sim_inbox *inbox, uint32_t nic, uint32_t serial, bool alarms)
{
	name_inbox(inbox, sim_self()->id, nic, serial);
	/* The ring is left to its first sender, so that an idle queue pair costs little. */
	inbox->file = efasim_shared_create(inbox->name, sizeof(*inbox->file),
					   offsetof(struct sim_inbox_file, ring) + LINE);
	if (!inbox->file)
		return -errno;
	inbox->file->alarms = alarms;
	return 0;
}

int inbox_open(struct sim_inbox *inbox, uint32_t owner, uint32_t nic, uint32_t serial)
{
	int status;

	name_inbox(inbox, owner, nic, serial);
	status = efasim_shared_reserve(inbox->name, 0, sizeof(*inbox->file));
	if (status)
		return status;
	inbox->file = efasim_shared_map(inbox->name, sizeof(*inbox->file));
	return inbox->file ? 0 : -errno;
}

void inbox_close(struct sim_inbox *inbox)
{
	if (!inbox->file)
		return;
	munmap(inbox->file, sizeof(*inbox->file));
	inbox->file = NULL;
	if (inbox->spill)
		munmap(inbox->spill, SPILL_SIZE);
}

static struct cursor load_cursor(const struct sim_inbox_file *file)
{
	return atomic_load_explicit(&file->cursor, memory_order_relaxed);
}

/* Finishes what a killed sender left half done. */
static void repair(struct sim_inbox_file *file)
{
	struct cursor cursor = load_cursor(file);
	const struct sim_arrival *last = ring_at(file, cursor.ring);

	if (atomic_load(&last->lines)) {
		cursor.ring += atomic_load(&last->lines);
		cursor.taken += last->flags & ARRIVAL_TAKES_RECEIVE;
		atomic_store(&file->cursor, cursor);
	}
	atomic_store(&file->spill_tail, cursor.spill);
}

static bool take_turn(struct sim_inbox_file *file)
{
	const enum sim_claim claim = sim_claim(&file->claim, sim_self()->id);

	if (unlikely(claim == SIM_CLAIM_INHERITED))
		repair(file);
	return claim != SIM_CLAIM_BUSY;
}

static bool receive_is_posted(struct sim_inbox_file *file, struct cursor cursor)
{
	if (file->known_posted == cursor.taken)
		file->known_posted = atomic_load_explicit(&file->posted, memory_order_acquire);
	return file->known_posted != cursor.taken;
}

/* While anything is in the spill, later packets follow it there, which keeps their order. */
static bool ring_has_room(struct sim_inbox_file *file, struct cursor cursor, uint16_t lines)
{
	if (unlikely(file->known_spill_head != cursor.spill)) {
		file->known_spill_head =
			atomic_load_explicit(&file->spill_head, memory_order_acquire);
		if (file->known_spill_head != cursor.spill)
			return false;
	}
	if ((uint16_t)(cursor.ring - file->known_ring_head) + lines < (int)RING_LINES)
		return true;
	file->known_ring_head = atomic_load_explicit(&file->ring_head, memory_order_acquire);
	return (uint16_t)(cursor.ring - file->known_ring_head) + lines < (int)RING_LINES;
}

static inline void write_packet(struct sim_arrival *arrival, const struct sim_arrival *header,
				uint16_t lines, const struct iovec *parts, int part_count)
{
	const size_t after_lines = offsetof(struct sim_arrival, flags);
	uint8_t *payload = (uint8_t *)(arrival + 1);

	memcpy((char *)arrival + after_lines, (const char *)header + after_lines,
	       sizeof(*header) - after_lines);
	for (int i = 0; i < part_count; i++)
		payload = mempcpy(payload, parts[i].iov_base, parts[i].iov_len);
	atomic_store_explicit(&arrival->lines, lines, memory_order_release);
}

/* Moves the cursor to where the packet goes, and makes sure that there are pages for it. */
static bool prepare_spill(struct sim_inbox *inbox, struct cursor *cursor, uint16_t lines)
{
	struct sim_inbox_file *file = inbox->file;
	const bool is_new_burst = file->known_spill_head == cursor->spill;
	const uint32_t at =
		is_new_burst ? (uint32_t)round_up(cursor->spill, SPILL_LINES) : cursor->spill;
	const uint32_t start = at % SPILL_LINES,
		       end = (uint32_t)round_up(start + lines, SPILL_STEP);
	const uint32_t reserved = (uint32_t)larger(file->reserved, round_up(start, SPILL_STEP));
	const uint32_t head = is_new_burst ? at : spill_head_of(file, file->known_spill_head);

	if (at - head + lines > SPILL_LINES - 2 * SPILL_STEP || !map_spill(inbox) ||
	    (end > reserved &&
	     efasim_shared_reserve(inbox->name, SPILL_START + (uint64_t)reserved * LINE,
				   (uint64_t)(end - reserved) * LINE)))
		return false;
	if (end <= SPILL_KEPT && reserved == file->reserved)
		file->reserved = (uint32_t)larger(file->reserved, end);
	if (is_new_burst)
		atomic_store(&file->spill_start, at);
	cursor->spill = at;
	return true;
}

static enum efa_status append(struct sim_inbox *inbox, struct sim_arrival *header, uint32_t room,
			      const struct iovec *parts, int part_count)
{
	struct sim_inbox_file *file = inbox->file;
	struct cursor cursor = load_cursor(file);
	size_t size = sizeof(*header);
	uint16_t lines;

	if (header->flags & ARRIVAL_TAKES_RECEIVE) {
		if (!receive_is_posted(file, cursor))
			return EFA_REMOTE_NOT_READY;
		if (room > file->lengths[cursor.taken++ % LENGTHS]) {
			header->flags |= ARRIVAL_TOO_LONG;
			part_count = 0;
		}
	}
	for (int i = 0; i < part_count; i++)
		size += parts[i].iov_len;
	lines = (uint16_t)((size + LINE - 1) / LINE);
	if (ring_has_room(file, cursor, lines)) {
		/* The owner looks there next, and must not take an old payload for a header. */
		atomic_store_explicit(&ring_at(file, (uint32_t)cursor.ring + lines)->lines, 0,
				      memory_order_relaxed);
		write_packet(ring_at(file, cursor.ring), header, lines, parts, part_count);
		cursor.ring += lines;
		atomic_store_explicit(&file->cursor, cursor, memory_order_release);
	} else if (prepare_spill(inbox, &cursor, lines)) {
		write_packet(spill_at(inbox, cursor.spill), header, lines, parts, part_count);
		cursor.spill += lines;
		atomic_store(&file->cursor, cursor);
		atomic_store(&file->spill_tail, cursor.spill);
	} else {
		return SIM_BUSY;
	}
	sim_show(&file->state.arrivals, sim_shown(&file->state.arrivals) + 1);
	return header->flags & ARRIVAL_TOO_LONG ? EFA_REMOTE_BAD_LENGTH : EFA_OK;
}

/* The owner sets the alarm and then polls; we deliver and then look. The fence makes one see it. */
static void sound_alarm(struct sim_inbox_file *file, struct sim_process *owner)
{
	uint32_t set = ALARM_SET;

	atomic_thread_fence(memory_order_seq_cst);
	if (atomic_load(&file->alarm) == ALARM_SET &&
	    atomic_compare_exchange_strong(&file->alarm, &set, ALARM_RANG))
		efasim_process_ring(owner, SIM_BELL_COMPLETION);
}

enum efa_status inbox_deliver(struct sim_inbox *inbox, struct sim_process *owner,
			      const struct sim_arrival *arrival, uint32_t room,
			      const struct iovec *parts, int part_count)
{
	struct sim_inbox_file *file = inbox->file;
	struct sim_arrival header = *arrival;
	enum efa_status status;

	if (!take_turn(file))
		return SIM_BUSY;
	status = append(inbox, &header, room, parts, part_count);
	sim_release(&file->claim);
	if (file->alarms && (status == EFA_OK || status == EFA_REMOTE_BAD_LENGTH))
		sound_alarm(file, owner);
	return status;
}

bool inbox_ready(const struct sim_inbox *inbox)
{
	return atomic_load(&inbox->file->posted) != load_cursor(inbox->file).taken;
}

void inbox_add_receive(struct sim_inbox *inbox, uint32_t length)
{
	inbox->file->lengths[inbox->posted++ % LENGTHS] = (uint16_t)smaller(length, UINT16_MAX);
}

void inbox_publish(struct sim_inbox *inbox)
{
	atomic_store_explicit(&inbox->file->posted, (uint16_t)inbox->posted, memory_order_release);
}

/* If it cannot be mapped, that may work at the next poll. */
static const struct sim_arrival *read_from_spill(struct sim_inbox *inbox)
{
	inbox->spill_head = spill_head_of(inbox->file, inbox->spill_head);
	return map_spill(inbox) ? spill_at(inbox, inbox->spill_head) : NULL;
}

const struct sim_arrival *inbox_peek(struct sim_inbox *inbox)
{
	/* In this order: what is older than the spill was in the ring before it began. */
	const uint32_t spill_tail =
		atomic_load_explicit(&inbox->file->spill_tail, memory_order_acquire);
	const struct sim_arrival *arrival = ring_at(inbox->file, inbox->ring_head);

	if (atomic_load_explicit(&arrival->lines, memory_order_acquire))
		return arrival;
	return unlikely(spill_tail != inbox->spill_head) ? read_from_spill(inbox) : NULL;
}

static void consume_from_spill(struct sim_inbox *inbox, uint16_t lines)
{
	const uint32_t step = (uint32_t)round_down(inbox->spill_head, SPILL_STEP);

	inbox->spill_head += lines;
	if (inbox->spill_head - step >= SPILL_STEP && step % SPILL_LINES >= SPILL_KEPT)
		madvise(spill_at(inbox, step), SPILL_STEP * LINE, MADV_REMOVE);
	atomic_store_explicit(&inbox->file->spill_head, inbox->spill_head, memory_order_release);
}

void inbox_consume(struct sim_inbox *inbox, const struct sim_arrival *arrival)
{
	const uint16_t lines = atomic_load_explicit(&arrival->lines, memory_order_relaxed);

	sim_show(&inbox->file->state.arrivals_polled,
		 sim_shown(&inbox->file->state.arrivals_polled) + 1);
	if (unlikely(arrival != ring_at(inbox->file, inbox->ring_head))) {
		consume_from_spill(inbox, lines);
		return;
	}
	inbox->ring_head += lines;
	atomic_store_explicit(&inbox->file->ring_head, (uint16_t)inbox->ring_head,
			      memory_order_release);
}

void inbox_reset(struct sim_inbox *inbox)
{
	struct sim_inbox_file *file = inbox->file;
	const struct sim_arrival *arrival;

	while (!take_turn(file))
		sched_yield();
	while ((arrival = inbox_peek(inbox)))
		inbox_consume(inbox, arrival);
	inbox->posted = file->known_posted = load_cursor(file).taken;
	inbox_publish(inbox);
	sim_release(&file->claim);
}

_Atomic uint32_t *inbox_alarm(const struct sim_inbox *inbox)
{
	return &inbox->file->alarm;
}
