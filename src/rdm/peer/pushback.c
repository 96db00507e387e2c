// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/peer/pushback.h"

#include "base/params.h"
#include "rdm/peer/control.h"
#include "rdm/peer/handshake.h"
#include "rdm/peer/show.h"

#include <unistd.h>

#define DEFAULT_LIMIT UNLESS_SHRUNK(256 * MIB, 32 * KIB)

/* A failed allocation says nothing of senders that hold less than this. */
#define LOWEST_LIMIT MIB

/* How long a limit may stop all progress before it is raised, with a posted receive and without. */
#define PATIENCE_OF_RECEIVE UNLESS_SHRUNK(SECOND, 5 * MILLISECOND)
#define PATIENCE (10 * PATIENCE_OF_RECEIVE)

static size_t usual_limit(void)
{
	return params.unexpected_limit ? params.unexpected_limit : DEFAULT_LIMIT;
}

static size_t highest_limit(void)
{
	if (params.unexpected_limit)
		return params.unexpected_limit;
	return larger((size_t)sysconf(_SC_PHYS_PAGES) / 2 * page_size(), DEFAULT_LIMIT);
}

void pushback_init(struct pushback *pushback)
{
	pushback->limit = usual_limit();
	list_init(&pushback->paused);
}

void pushback_stop(struct pushback *pushback)
{
	pushback->is_active = false;
	list_init(&pushback->paused);
}

static size_t peer_held(const struct peer *peer)
{
	return peer->pushback.held[HELD_UNEXPECTED] + peer->pushback.held[HELD_OUT_OF_ORDER];
}

/* The peers that are within their share hold at most half of the limit together. */
static size_t share_of(const struct pushback *pushback)
{
	return pushback->limit / 2 / larger(pushback->holders, 1);
}

static bool peer_takes_pause(const struct peer *peer)
{
	return peer_is_efakit(peer) && peer->features & FEATURE_PAUSE;
}

bool pushback_try_tell(struct peer *peer)
{
	const struct wire_pause pause = { CONTROL_HEADER(PKT_PAUSE, peer),
					  .serial = peer->pushback.sent_serial };

	return peer_is_gone(peer) || control_send(peer, &pause, sizeof(pause), NULL);
}

static bool serial_is_pause(uint32_t serial)
{
	return serial % 2;
}

static void peer_set_paused(struct peer *peer, bool is_paused)
{
	if (serial_is_pause(peer->pushback.sent_serial) == is_paused)
		return;
	peer->pushback.sent_serial++;
	peer_show(peer);
	if (is_paused)
		list_append(&peer->peers->pushback.paused, &peer->pushback.in_paused);
	else
		list_unlink(&peer->pushback.in_paused);
	if (!pushback_try_tell(peer))
		peer_defer(peer, WORK_PAUSE);
}

static void pushback_activate(struct peers *peers)
{
	static atomic_flag has_warned = ATOMIC_FLAG_INIT;
	struct pushback *pushback = &peers->pushback;

	pushback->is_active = pushback->has_progressed = true;
	io_defer(peers->io);
	if (atomic_flag_test_and_set(&has_warned))
		return;
	tell_user(
		"messages that no receive has taken hold %zu KiB, %s, so their senders must wait: "
		"post receives sooner, or %s",
		pushback->held / KIB,
		pushback->limit < usual_limit() ? "and there is no more memory" :
						  "which is the limit",
		pushback->limit < usual_limit() ? "allow the process more memory" :
						  "raise FI_EFA_UNEXPECTED_LIMIT");
}

static void pushback_deactivate(struct pushback *pushback)
{
	pushback->is_active = false;
	list_for_each(peer, &pushback->paused, struct peer, pushback.in_paused)
		peer_set_paused(peer, false);
}

static COLD void pushback_press(struct peer *peer)
{
	const struct pushback *pushback = &peer->peers->pushback;

	if (!pushback->is_active)
		pushback_activate(peer->peers);
	if (peer_held(peer) <= share_of(pushback))
		return;
	if (peer_takes_pause(peer))
		peer_set_paused(peer, true);
	/* A neighbour that has spoken only through shm has not said whether it can be paused. */
	else if (peer->shm && !peer_is_gone(peer))
		handshake_request(peer);
}

void pushback_charge(struct peer *peer, enum holding kind, size_t bytes)
{
	struct pushback *pushback = &peer->peers->pushback;

	pushback->holders += !peer_held(peer);
	pushback->held += bytes;
	peer->pushback.held[kind] += bytes;
	if (unlikely(pushback->held > pushback->limit))
		pushback_press(peer);
}

static COLD void pushback_ease(struct peer *peer, enum holding kind)
{
	struct pushback *pushback = &peer->peers->pushback;

	if (pushback->held <= pushback->limit - pushback->limit / 4)
		pushback_deactivate(pushback);
	else if (peer_held(peer) <= share_of(pushback) / 2)
		peer_set_paused(peer, false);
	else if (serial_is_pause(peer->pushback.sent_serial) ||
		 peer_held(peer) > share_of(pushback))
		pushback->has_progressed |= kind == HELD_UNEXPECTED;
}

void pushback_credit(struct peer *peer, enum holding kind, size_t bytes)
{
	struct pushback *pushback = &peer->peers->pushback;

	ASSERT(peer->pushback.held[kind] >= bytes && pushback->holders);
	peer->pushback.held[kind] -= bytes;
	pushback->held -= bytes;
	pushback->holders -= !peer_held(peer);
	if (unlikely(pushback->is_active))
		pushback_ease(peer, kind);
	else if (pushback->held <= smaller(pushback->limit, usual_limit()) / 4)
		pushback->limit = usual_limit();
}

COLD void pushback_note_no_memory(struct peer *peer)
{
	struct pushback *pushback = &peer->peers->pushback;

	if (pushback->held < LOWEST_LIMIT)
		return;
	pushback->limit = smaller(pushback->limit, pushback->held);
	pushback_press(peer);
}

/* No receive frees out-of-order packets, so refusing on their account could last for ever. */
bool pushback_refuses(const struct peer *peer)
{
	const struct pushback *pushback = &peer->peers->pushback;

	return pushback_is_overrun(pushback) && !peer_takes_pause(peer) &&
	       peer->pushback.held[HELD_UNEXPECTED] > share_of(pushback);
}

void *pushback_get(struct peer *peer, enum holding kind, size_t size)
{
	void *object;

	if (pushback_refuses(peer) && !peer->peers->pushback.awaits_data)
		return NULL;
	object = arena_get(&peer_io(peer)->copies, size);
	if (object)
		pushback_charge(peer, kind, arena_size_of(object));
	else
		pushback_note_no_memory(peer);
	return object;
}

void pushback_put(struct peer *peer, enum holding kind, void *object)
{
	pushback_credit(peer, kind, arena_size_of(object));
	arena_put(&peer_io(peer)->copies, object);
}

void pushback_check(struct peers *peers, uint64_t now, bool has_posted_receives)
{
	const uint64_t patience = has_posted_receives ? PATIENCE_OF_RECEIVE : PATIENCE;
	struct pushback *pushback = &peers->pushback;

	if (pushback->has_progressed)
		pushback->stuck_since = now;
	pushback->has_progressed = false;
	if (now - pushback->stuck_since < patience)
		return;
	pushback->stuck_since = now;
	pushback->limit = smaller(2 * larger(pushback->held, pushback->limit), highest_limit());
	if (pushback->held < pushback->limit - pushback->limit / 4) {
		log_warning("no message of the waiting senders is being received, so unexpected "
			    "messages may now hold %zu KiB",
			    pushback->limit / KIB);
		pushback_deactivate(pushback);
	}
}

/* The network keeps no order, and a PAUSE that timed out is sent again. */
void pushback_on_pause(struct peer *peer, const struct parsed_packet *packet)
{
	const uint32_t serial = ((const struct wire_pause *)packet->bytes)->serial;

	if (peer_is_stock(peer) || (int32_t)(serial - peer->pushback.seen_serial) <= 0)
		return;
	peer->pushback.seen_serial = serial;
	peer->pushback.has_paused_us = serial_is_pause(serial);
	peer_update_fast_path(peer);
	if (peer->pushback.has_paused_us)
		peer_watch(peer);
}
