// SPDX-License-Identifier: BSD-2-Clause
#include "traffic.h"

#include "ends.h"
#include "faults.h"
#include "operations.h"

#define MAX_INJECT 4000

struct step {
	void (*take)(struct end *end, struct end *peer);
	unsigned int weight;
	unsigned int rarity; /* one round in this many has the step */
	bool is_rough;
};

/* The choices that hold for a whole round. */
static struct {
	uint64_t smallest_class;
	uint64_t late_rarity;
	bool has_wildcards;
} mix;

static struct end *pick_end(bool may_be_stalled)
{
	struct end *candidates[MAX_ENDS];
	uint64_t count = 0;

	FOR_EACH_HOST(host)
		FOR_EACH_END(end)
			if (end->host == host && !end->is_closed &&
			    (may_be_stalled || !end->is_stalled))
				candidates[count++] = end;
	return count ? candidates[draw(count > 2 && !one_in(3) ? 2 : count)] : NULL;
}

struct end *traffic_pick_end(void)
{
	return pick_end(false);
}

/* The peer is seldom the end itself, and now and then one that has closed. */
static struct end *pick_peer(const struct end *end, bool may_be_closed)
{
	struct end *peer = pick_end(true);

	for (int i = 0; i < 3 && peer == end; i++)
		peer = pick_end(true);
	if (may_be_closed && one_in(8))
		peer = &world->ends[draw((uint64_t)world->end_count)];
	return peer;
}

static enum memory pick_memory(bool registered)
{
	static const enum memory memories[] = { UNREGISTERED, HOST, HOST, GPU, GPU, GPU_MANAGED };

	return memories[registered +
			draw((world->with_gpus ? COUNT_OF(memories) : 3) - registered)];
}

static uint64_t pick_class(uint64_t largest)
{
	const uint64_t smallest = mix.smallest_class < largest ? mix.smallest_class : largest;

	return one_in(4) ? draw(largest + 1) : smallest + draw(largest + 1 - smallest);
}

static void pick_buffer(struct operation *operation)
{
	operation->memory = pick_memory(false);
	operation->cut = one_in(3) && operation->kind < ADD ? draw(operation->size) : 0;
}

static void pick_completion_level(struct operation *operation)
{
	static const uint64_t levels[] = { 0, FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE,
					   FI_DELIVERY_COMPLETE, FI_DELIVERY_COMPLETE };

	if (operation->size <= MAX_INJECT && one_in(4)) {
		operation->is_silent = true;
		operation->memory = UNREGISTERED;
		return;
	}
	operation->flags = PICK(levels);
	/* The stock provider sends from a registered buffer in spite of FI_INJECT. */
	if (one_in(4) && !operation->end->host->is_stock)
		operation->flags |= operation->size <= MAX_INJECT ? FI_INJECT : FI_MORE;
}

/* A stalled peer may be the reason for -FI_EAGAIN, so the application gives up after a while. */
static struct operation *try_to_start(struct operation wanted)
{
	struct operation *operation = operation_add(wanted);

	return operation_post(operation, MILLISECONDS(1)) ? operation : NULL;
}

static bool pick_directed(struct end *receiver, struct end *sender)
{
	/*
	 * Stock matches directed receives out of order with others, and crashes if one is
	 * cancelled.
	 */
	if (receiver->host->is_stock)
		return false;
	/* Most senders that have not been inserted stay so. */
	return has_inserted(receiver, sender) ? one_in(2) :
						one_in(16) && end_insert(receiver, sender);
}

static void post_receive_for(const struct operation *send)
{
	struct operation receive = receive_for(send);

	pick_buffer(&receive);
	if (pick_directed(send->peer, send->end))
		receive.peer = send->end;
	if (mix.has_wildcards && send->is_tagged && one_in(2))
		receive.ignore = TAG_VARIANTS;
	if (mix.has_wildcards && send->is_tagged && one_in(8)) {
		receive.ignore = UINT64_MAX;
		receive.size = size_of_class(world->largest_class);
	}
	if (!send->is_tagged && !receive.end->host->is_stock && one_in(3)) {
		receive.kind = MULTI_RECEIVE;
		receive.size *= 2 + draw(2);
		receive.cut = 0;
	}
	try_to_start(receive);
}

static void step_send(struct end *end, struct end *peer)
{
	const bool is_tagged = !one_in(4), is_late = is_tagged && one_in(mix.late_rarity);
	const uint64_t class = pick_class(is_tagged ? world->largest_class : world->untagged_class);
	const bool may_receive = !peer->is_closed && !peer->is_stalled && !is_late;
	struct operation wanted = {
		.kind = SEND,
		.end = end,
		.peer = peer,
		.is_tagged = is_tagged,
		.tag = class << TAG_CLASS_SHIFT | (is_late ? TAG_LATE : 0) | draw(TAG_VARIANTS + 1),
		.size = size_of_class(class),
		.has_receive = may_receive && one_in(2),
	};

	if (!end_insert(end, peer))
		return;
	pick_buffer(&wanted);
	pick_completion_level(&wanted);
	if (wanted.has_receive)
		post_receive_for(&wanted);
	if (has_inserted(end, peer))
		try_to_start(wanted);
}

static void step_receive(struct end *end, struct end *peer)
{
	FOR_EACH_OPERATION(send) {
		if (send->kind != SEND || send->state == UNPOSTED || send->has_receive ||
		    send->peer->is_closed || send->peer->is_stalled || one_in(2) ||
		    (send->tag & TAG_LATE && !one_in(32)))
			continue;
		send->has_receive = true;
		post_receive_for(send);
		return;
	}
}

static void step_rma(struct end *end, struct end *peer)
{
	struct operation wanted = { .kind = one_in(3) ? READ : WRITE, .end = end, .peer = peer };

	if (peer->host->is_dead || !end_insert(end, peer))
		return;
	wanted.size = size_of_class(pick_class(world->largest_class));
	wanted.remote.memory = pick_memory(true);
	pick_buffer(&wanted);
	if (wanted.kind == WRITE)
		pick_completion_level(&wanted);
	if (wanted.kind == WRITE && !wanted.is_silent && one_in(3))
		wanted.flags |= FI_REMOTE_CQ_DATA;
	try_to_start(wanted);
}

static void step_atomic(struct end *end, struct end *peer)
{
	struct operation wanted = {
		.kind = one_in(2) ? ADD : FETCH_ADD, .end = end, .peer = peer, .size = 8
	};

	if (peer->host->is_dead || !end_insert(end, peer))
		return;
	pick_buffer(&wanted);
	if (wanted.kind == ADD)
		pick_completion_level(&wanted);
	try_to_start(wanted);
}

static void step_cancel(struct end *end, struct end *peer)
{
	FOR_EACH_OPERATION(receive) {
		if (is_receive(receive) && receive->end == end && receive->state == PENDING &&
		    !receive->was_cancelled && one_in(2)) {
			operation_cancel(receive);
			return;
		}
	}
}

static void step_poll(struct end *end, struct end *peer)
{
	end_poll(end, one_in(2) ? 1 : MAX_BATCH);
}

static void step_tick(struct end *end, struct end *peer)
{
	ends_run_for(1 + draw(one_in(4) ? 5000 : 20));
}

/* The waits are long enough for a guard's lease to end, or for a probe to be sent and to fail. */
static void step_wait(struct end *end, struct end *peer)
{
	const uint64_t duration =
		one_in(2) ? MILLISECONDS(10 + draw(50)) : MILLISECONDS(1000 + draw(2500));

	note("%d ms pass", (int)(duration / MILLISECONDS(1)));
	ends_run_for(duration);
}

static void step_stall(struct end *end, struct end *peer)
{
	if (peer == end || peer->is_closed)
		return;
	peer->is_stalled = !peer->is_stalled;
	note("end %d %s", NUMBER(ends, peer), peer->is_stalled ? "stalls" : "wakes");
}

static void step_insert(struct end *end, struct end *peer)
{
	end_insert(end, peer);
}

static void step_remove(struct end *end, struct end *peer)
{
	if (end->host->is_stock || !has_inserted(end, peer))
		return;
	end_remove(end, peer);
	if (one_in(2))
		end_insert(end, peer);
}

void traffic_restart(struct end *end)
{
	end_close(end);
	if (world->end_count < MAX_ENDS && !end->host->may_not_reopen)
		end_open(end->host);
}

/* The stock provider's close waits for ever for a receiver that is not ready. */
static void step_restart(struct end *end, struct end *peer)
{
	if (!end->host->is_stock && world->end_count < MAX_ENDS)
		traffic_restart(end);
}

static void step_kill(struct end *end, struct end *peer)
{
	if (peer->host->pid && peer->host != end->host && !peer->host->is_dead && one_in(2))
		ends_kill(peer->host);
}

static void step_harmless_fault(struct end *end, struct end *peer)
{
	faults_add_harmless();
}

static void step_harmful_fault(struct end *end, struct end *peer)
{
	faults_add_harmful(end->host, peer->host);
	if (one_in(3))
		step_wait(end, peer);
}

static void step_heal(struct end *end, struct end *peer)
{
	faults_lift_one();
}

/* Separate steps seldom bring faults, traffic and a change of peer together on one pair. */
static void step_outage(struct end *end, struct end *peer)
{
	static void (*const endings[])(struct end *, struct end *) = {
		step_tick, step_tick, step_wait, step_remove, step_restart, step_restart,
	};

	for (uint64_t faults = 1 + draw(2); faults; faults--) {
		if (one_in(2))
			faults_add_harmful(end->host, peer->host);
		else
			faults_add_harmful(peer->host, end->host);
		for (uint64_t sends = draw(8); sends && operations_have_room(2); sends--)
			step_send(end, peer);
		step_tick(end, peer);
	}
	PICK(endings)(end, peer);
	step_heal(end, peer);
	step_heal(end, peer);
}

void traffic_round(int steps, bool rough)
{
	static const struct step all[] = {
		{ step_send, 40, 1, false },
		{ step_receive, 20, 1, false },
		{ step_poll, 15, 1, false },
		{ step_tick, 12, 1, false },
		{ step_rma, 20, 2, false },
		{ step_atomic, 10, 2, false },
		{ step_cancel, 4, 3, false },
		{ step_wait, 3, 2, false },
		{ step_stall, 5, 2, false },
		{ step_insert, 3, 3, false },
		{ step_harmless_fault, 3, 2, false },
		{ step_heal, 4, 2, false },
		{ step_remove, 5, 3, true },
		{ step_restart, 2, 3, true },
		{ step_kill, 1, 4, true },
		{ step_harmful_fault, 4, 2, true },
		{ step_outage, 2, 2, true },
	};
	unsigned int weights[COUNT_OF(all)], total = 0;

	note("a %s round begins", rough ? "rough" : "gentle");
	for (size_t i = 0; i < COUNT_OF(all); i++) {
		weights[i] =
			(rough || !all[i].is_rough) && one_in(all[i].rarity) ? all[i].weight : 0;
		total += weights[i];
	}
	mix.smallest_class = one_in(3) ? world->largest_class : 0;
	mix.late_rarity = one_in(3) ? 3 : 20;
	mix.has_wildcards = one_in(2);
	for (uint64_t left = draw(3); left; left--)
		faults_add_harmless();
	for (; steps && operations_have_room(2); steps--) {
		struct end *end = traffic_pick_end();
		uint64_t choice = draw(total);
		size_t i = 0;

		while (choice >= weights[i])
			choice -= weights[i++];
		if (end)
			all[i].take(end, pick_peer(end, rough && !end->host->is_stock));
	}
}
