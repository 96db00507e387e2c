// SPDX-License-Identifier: BSD-2-Clause
#include "trials.h"

#include "buffers.h"
#include "ends.h"
#include "faults.h"
#include "hosts.h"
#include "operations.h"
#include "oracle.h"
#include "traffic.h"

/* Handshakes and probes take some of a receiver's packets. */
#define CONTROL_PACKETS 4

/* The packets that an end takes from the start. */
#define IDLE_DEPTH 64

/* The time for which a trial waits. It ends before the sender's next probe could help. */
#define PROMPTLY MILLISECONDS(500)

/* An end that knows of no neighbour includes shm in one of this many polls. */
#define POLLS_FOR_SHM 64

/* No other traffic has this tag, so a message that comes late cannot take a trial's receive. */
#define TRIAL_TAG 1024

/* A trial's messages that may fail, and so may come late, have this tag instead. */
#define DOOMED_TAG 2048

struct counter_call {
	struct fid_cntr *counter;
	uint64_t count;
};

static struct operation small_send(struct end *end, struct end *peer)
{
	return (struct operation){ .kind = SEND,
				   .end = end,
				   .peer = peer,
				   .is_tagged = true,
				   .tag = TRIAL_TAG,
				   .size = 8 };
}

static struct operation *next_operation(void)
{
	return world->operations + world->operation_count;
}

/* Stalls every end but @awake and @also_awake. */
static void stall_all_but(const struct end *awake, const struct end *also_awake)
{
	FOR_EACH_END(end)
		end->is_stalled = end != awake && end != also_awake;
}

/* Waits until the sends from @first on have arrived, or else until they have completed. */
static void await_sends(const struct operation *first, bool arrival, const char *circumstance)
{
	const uint64_t deadline = world->now + PROMPTLY;
	int ticks = 0;

	world->busy_at = world->now;
	for (const struct operation *send = first; send < next_operation(); send++) {
		while (send->kind == SEND && send->state != UNPOSTED &&
		       (arrival ? !send->has_arrived : send->state == PENDING)) {
			if (++ticks > POLLS_FOR_SHM && world->now > deadline)
				fail_msg("%s does not %s %s", operation_describe(send),
					 arrival ? "arrive" : "complete", circumstance);
			ends_tick();
		}
	}
}

static size_t depth_of(const struct end *end)
{
	return end->may_be_shallow && end->rx_size > IDLE_DEPTH ? IDLE_DEPTH : end->rx_size;
}

/* Returns how many small messages @peer must take unpolled, up to @most. */
static size_t pick_burst(const struct end *peer, size_t most)
{
	const size_t room = depth_of(peer) > CONTROL_PACKETS ? depth_of(peer) - CONTROL_PACKETS : 1;

	return 1 + draw(room < most ? room : most);
}

/* Posts a burst with no progress after its first send, until a send is refused. */
static void post_burst(struct operation send, size_t count)
{
	const struct operation receive = receive_for(&send);

	for (size_t i = 0; i < count; i++)
		operation_start(receive);
	operation_start(send);
	while (--count && operation_post(operation_add(send), 0))
		;
}

/* Fillers and queries follow an outage, and those take calls at both ends. */
static void recover_from_outages(const struct end *end)
{
	if (end->may_report)
		ends_run_for(PROBE_TIME);
}

static void sender_stops_calling(struct end *end, struct end *peer)
{
	const struct operation *first = next_operation();
	struct operation send = small_send(end, peer);

	recover_from_outages(end);
	note("trial: a sender stops calling");
	send.is_silent = one_in(2);
	if (one_in(2))
		faults_add_timing();
	post_burst(send, pick_burst(peer, 100));
	stall_all_but(peer, NULL);
	await_sends(first, true, "unless its sender makes further calls");
}

static void sender_closes_at_once(struct end *end, struct end *peer)
{
	const struct operation *first = next_operation();
	struct operation send = small_send(end, peer);

	if (world->end_count == MAX_ENDS)
		return;
	recover_from_outages(end);
	note("trial: a sender closes after injects");
	send.is_silent = true;
	faults_add_timing();
	post_burst(send, pick_burst(peer, 100));
	traffic_restart(end);
	await_sends(first, true, "after its sender has closed");
}

static void receiver_stops_polling(struct end *end, struct end *peer)
{
	const struct operation *first = next_operation();

	if (are_neighbours(end, peer) || peer->host->is_stock || !end_insert(peer, end))
		return;
	recover_from_outages(end);
	note("trial: a receiver stops polling");
	stall_all_but(end, NULL);
	for (size_t i = CONTROL_PACKETS; i < depth_of(peer); i++)
		operation_start(small_send(end, peer));
	await_sends(first, false, "unless its receiver polls");
}

/* Each read of the CQ finds a completion at once, and must make progress all the same. */
static void reader_is_never_idle(struct end *end, struct end *peer)
{
	const struct operation send = small_send(peer, end);
	const struct operation *awaited;

	if (!end_insert(peer, end))
		return;
	note("trial: every read of a CQ is full");
	operation_start(receive_for(&send));
	operation_start(small_send(end, peer));
	ends_run_for(MILLISECONDS(1));
	awaited = operation_start(send);
	stall_all_but(peer, NULL);
	for (int i = 0; !awaited->has_arrived; i++) {
		if (i == 200)
			fail_msg("%s does not arrive at a busy reader",
				 operation_describe(awaited));
		end->is_stalled = false;
		operation_start(small_send(end, peer));
		end->is_stalled = true;
		end_poll(end, 1);
		ends_tick();
	}
}

/* Sends to a stalled peer until the sends are refused for good. */
static void flood(struct end *end, struct end *stalled)
{
	struct operation send = small_send(end, stalled);

	send.flags = one_in(3) ? FI_DELIVERY_COMPLETE : 0;
	for (size_t left = stalled->rx_size + end->tx_size + 8;
	     left && operation_post(operation_add(send), MILLISECONDS(2)); left--)
		;
}

/* A hold acts on a whole node. Probes of a node's other ends would make several stalled peers. */
static bool is_only_end_of_node(const struct end *end)
{
	FOR_EACH_END(other)
		if (other != end && other->host->node == end->host->node)
			return false;
	return true;
}

static void one_peer_stalls(struct end *end, struct end *peer)
{
	struct end *stalled = &world->ends[draw((uint64_t)world->end_count)];
	const struct operation *first;
	struct operation send = small_send(end, peer);

	for (int i = 0; i < 8 && (stalled == end || stalled == peer || stalled->is_closed); i++)
		stalled = &world->ends[draw((uint64_t)world->end_count)];
	if (stalled == end || stalled == peer || stalled->is_closed ||
	    trouble_between(end, stalled) != CALM || !end_insert(end, stalled))
		return;
	recover_from_outages(end);
	note("trial: end %d must not starve end %d", NUMBER(ends, stalled), NUMBER(ends, peer));
	/* The rule speaks of several peers, and an address becomes a peer by being used. */
	operation_start(send);
	ends_run_for(MILLISECONDS(1));
	stall_all_but(end, peer);
	if (is_only_end_of_node(stalled) && one_in(2))
		faults_hold(end->host, stalled->host);
	flood(end, stalled);
	first = next_operation();
	operation_start(receive_for(&send));
	operation_start(receive_for(&send));
	operation_start(send);
	await_sends(first, true, "while another peer is stalled");
}

static void read_counter_there(void *argument)
{
	struct counter_call *call = argument;

	call->count = fi_cntr_read(call->counter);
}

static uint64_t read_counter(const struct end *end)
{
	struct counter_call call = { .counter = end->counter };

	CALL(end->host, read_counter_there, &call);
	return call.count;
}

static void inject_is_counted(struct end *end, struct end *peer)
{
	const struct operation *inject;
	uint64_t counted, deadline;

	if (!end->counter || may_lack_ah(peer, end))
		return;
	/* What a stock peer has left waiting could be counted at any time. */
	FOR_EACH_OPERATION(other)
		if (other->end == end && other->may_fail && other->peer &&
		    other->peer->host->is_stock)
			return;
	note("trial: an inject is counted on delivery");
	ends_run_for(SECONDS(3));
	counted = read_counter(end);
	inject = operation_start((struct operation){ .kind = one_in(2) ? WRITE : ADD,
						     .end = end,
						     .peer = peer,
						     .is_silent = true,
						     .size = 8,
						     .remote.memory = HOST });
	stall_all_but(end, NULL);
	for (deadline = world->now + PROMPTLY; read_counter(end) == counted; ends_tick()) {
		peer->is_stalled = world->now < inject->posted_at + MILLISECONDS(5);
		if (world->now > deadline)
			fail_msg("%s is never counted", operation_describe(inject));
	}
	if (model_buffer_read_mark(peer->host, &inject->remote, 0, 8) !=
	    (uint64_t)NUMBER(operations, inject))
		fail_msg("%s was counted before its target had it", operation_describe(inject));
}

/* The provider has had time to notice the close, so the oracle demands a failure. */
static void peer_has_closed(struct end *end, struct end *peer)
{
	if (world->end_count == MAX_ENDS || peer->host->is_stock)
		return;
	note("trial: a peer has closed");
	operation_start(small_send(end, peer));
	ends_run_for(MILLISECONDS(1));
	if (peer->host->pid && peer->host != end->host && one_in(3))
		ends_kill(peer->host);
	else
		traffic_restart(peer);
	ends_run_for(SECONDS(2));
	operation_start(small_send(end, peer));
}

/* Idle senders that were never inserted give up their AHs, so that an insertion gets one. */
static void many_senders_pass(struct end *end, struct end *peer)
{
	struct end *last = NULL;

	FOR_EACH_END(server)
		if (server->host->has_few_ahs && !server->is_closed)
			end = server;
	if (!end->host->has_few_ahs)
		return;
	note("trial: there are more senders than AHs");
	FOR_EACH_END(server)
		FOR_EACH_END(other)
			if (server->host == end->host && !server->is_closed &&
			    has_inserted(server, other))
				end_remove(server, other);
	FOR_EACH_END(sender) {
		const struct operation send = small_send(sender, end), *first = next_operation();

		if (sender->is_closed || sender->host == end->host || !end_insert(sender, end))
			continue;
		post_burst(send, 1);
		await_sends(first, true, "at a receiver with few AHs");
		last = !last || one_in(2) ? sender : last;
	}
	ends_run_for(SECONDS(3));
	if (last && !end_insert(end, last))
		fail_msg("an empty address vector refuses an address");
}

/* The delay lies between a round trip and many time-outs, and is as often short as long. */
static void start_slow_send(struct end *end, struct end *peer)
{
	const uint64_t scale = 200 << draw(9), delay = scale + draw(scale);
	struct operation send = small_send(end, peer);

	faults_delay_data(delay);
	send.tag = DOOMED_TAG;
	send.size = size_of_class(world->largest_class - one_in(4));
	send.memory = world->with_gpus && one_in(2) ? GPU : HOST;
	post_burst(send, 1);
	ends_run_for(draw(delay));
	/* Otherwise the receiver hears of the sender's failure before its data comes. */
	if (end->host->node != peer->host->node && !one_in(4))
		faults_silence(end->host, peer->host);
}

static void sender_gives_up(struct end *end, struct end *peer)
{
	if (peer->host->is_stock || world->end_count == MAX_ENDS)
		return;
	note("trial: a sender gives up while its data is under way");
	for (uint64_t removals = draw(8); removals; removals--) {
		start_slow_send(end, peer);
		end_remove(end, peer);
		ends_run_for(MILLISECONDS(30));
		faults_lift_all();
		if (!end_insert(end, peer))
			return;
	}
	start_slow_send(end, peer);
	traffic_restart(end);
}

/* The outage takes some of a new end's first packets, and perhaps its peer's handshake. */
static void first_contact_is_cut(struct end *end, struct end *peer)
{
	struct operation send;

	if (end->host->node == peer->host->node || world->end_count == MAX_ENDS ||
	    end->host->may_not_reopen)
		return;
	end = end_open(end->host);
	if (!end_insert(end, peer))
		return;
	note("trial: an outage cuts the first contact");
	send = small_send(end, peer);
	send.tag = DOOMED_TAG;
	faults_cut(end->host, peer->host);
	for (uint64_t bursts = 1 + draw(3); bursts; bursts--) {
		post_burst(send, 1 + draw(3));
		ends_run_for(draw(MILLISECONDS(50)));
	}
	faults_lift_all();
	post_burst(small_send(end, peer), 1);
}

void trial_run(void)
{
	static void (*const trials[])(struct end *, struct end *) = {
		sender_stops_calling, sender_closes_at_once, receiver_stops_polling,
		reader_is_never_idle, one_peer_stalls,	     inject_is_counted,
		peer_has_closed,      many_senders_pass,     sender_gives_up,
		first_contact_is_cut,
	};

	/* Stock takes no packet before its first poll. */
	ends_tick();
	for (int attempts = 0; attempts < 16 && operations_have_room(640); attempts++) {
		const struct operation *first = next_operation();
		struct end *end = traffic_pick_end(), *peer = traffic_pick_end();

		if (end != peer && !end->host->is_stock && trouble_between(end, peer) == CALM &&
		    end_insert(end, peer))
			PICK(trials)(end, peer);
		if (next_operation() != first)
			return;
	}
}
