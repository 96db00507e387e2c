// SPDX-License-Identifier: BSD-2-Clause
#include "run.h"

#include "audit.h"
#include "ends.h"
#include "faults.h"
#include "hosts.h"
#include "operations.h"
#include "traffic.h"
#include "trials.h"

#define LONG_RUN_RARITY 12

struct world *world;

/* In half of the runs, an end inserts a peer only when it first needs the address. */
static void open_ends(void)
{
	FOR_EACH_HOST(host) {
		end_open(host);
		/* A second end keeps the AHs of its domain alive when the first removes a peer. */
		if (!host->is_stock && one_in(6))
			end_open(host);
	}
	if (one_in(2))
		return;
	FOR_EACH_END(end)
		FOR_EACH_END(peer)
			end_insert(end, peer);
}

static void settle(void)
{
	faults_lift_all();
	audit_settle();
}

static void try_some_trials(void)
{
	while (one_in(2)) {
		trial_run();
		settle();
	}
}

/* A round may leave its messages waiting for their receives, and its faults in force. */
static void play_rounds(int rounds)
{
	for (; rounds; rounds--) {
		traffic_round(20 + (int)draw(80), !one_in(4));
		if (one_in(4))
			continue;
		faults_lift_all();
		if (one_in(2))
			continue;
		audit_settle();
		try_some_trials();
	}
}

/* What a stock peer has left waiting must end once that peer has closed. */
static void close_ends(void)
{
	FOR_EACH_END(end) {
		if (!end->host->is_stock || end->is_closed)
			continue;
		if (one_in(2))
			end_close(end);
		else
			ends_kill(end->host);
		settle();
	}
	FOR_EACH_END(end)
		if (!end->is_closed)
			end_close(end);
}

void run_seed(const char *folder)
{
	const bool is_long = one_in(LONG_RUN_RARITY);

	/* In the family SHRUNK, a message of class 5 is already fetched by RDMA read. */
	world->largest_class = world->family == SHRUNK || is_long ? 5 : one_in(4) ? 6 : 7;
	world->untagged_class = draw(one_in(4) ? world->largest_class + 1 : 6);
	hosts_start(folder);
	open_ends();
	if (one_in(4))
		try_some_trials();
	play_rounds(is_long ? 12 : 1 + (int)draw(3));
	settle();
	/* Once the faults are gone, everything works again. */
	traffic_round(20, false);
	settle();
	close_ends();
	audit_memory();
	operations_close_buffers();
	hosts_stop();
}
