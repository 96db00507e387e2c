// SPDX-License-Identifier: BSD-2-Clause
/* Processes on four nodes exchange checked messages while one after another is killed. */
#include "support/node.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define NODES 4
#define KILLS 200
#define RECEIVES 12
#define LARGEST (MIB + 64)

static const size_t sizes[] = { 8, 8, 5000, 40000, 200000, LARGEST };

/*
 * An incarnation is one process on a node. A tag holds the sender's node, its incarnation and the
 * message's number.
 */
static struct {
	struct {
		_Atomic uint64_t incarnation; /* goes up before the process is killed */
		_Atomic uint64_t announced;   /* the incarnation whose name is below */
		_Atomic uint64_t name[4];
		_Atomic uint64_t
			heard[NODES]; /* checked messages from each node's current process */
	} nodes[NODES];
	atomic_bool finished;
} * shared;

static struct peer {
	uint64_t incarnation, sent,
		sent_to; /* sent_to: the incarnation that a pending send is for */
	fi_addr_t address;
	struct buffer buffer;
} peers[NODES];

static struct buffer receive_buffers[RECEIVES];

static size_t size_of(uint64_t tag)
{
	return sizes[(uint32_t)tag * 7 % 11 % COUNT_OF(sizes)];
}

static void post_receive(size_t slot)
{
	POST(fi_trecv(node.ep, receive_buffers[slot].bytes, LARGEST, receive_buffers[slot].desc,
		      FI_ADDR_UNSPEC, 0, UINT64_MAX, context_for(slot)));
}

static void update_peer_address(int other)
{
	struct peer *peer = &peers[other];
	const uint64_t incarnation = shared->nodes[other].announced;
	uint64_t name[4];

	for (size_t i = 0; i < COUNT_OF(name); i++)
		name[i] = shared->nodes[other].name[i];
	if (incarnation == peer->incarnation || incarnation != shared->nodes[other].incarnation)
		return;
	if (peer->incarnation)
		OK(fi_av_remove(node.av, &peer->address, 1, 0));
	peer->address = node_insert(&node, name);
	peer->incarnation = incarnation;
}

static void send_next(int own, uint64_t incarnation, int other)
{
	struct peer *peer = &peers[other];
	const uint64_t tag = (uint64_t)own << 56 | incarnation << 32 | peer->sent;

	if (peer->sent_to || peer->incarnation != shared->nodes[other].incarnation)
		return;
	buffer_fill(&peer->buffer, 0, size_of(tag), tag);
	POST(fi_tsend(node.ep, peer->buffer.bytes, size_of(tag), peer->buffer.desc, peer->address,
		      tag, context_for(RECEIVES + (size_t)other)));
	peer->sent++;
	peer->sent_to = peer->incarnation;
}

/* An operation may fail only if its peer was killed. */
static void handle_completion(int own, struct completion outcome)
{
	const size_t slot = (size_t)((struct fi_context2 *)outcome.entry.op_context -
				     (struct fi_context2 *)context_for(0));
	const uint64_t tag = outcome.entry.tag;
	const size_t other = slot < RECEIVES ? tag >> 56 : slot - RECEIVES;
	const uint64_t incarnation = slot < RECEIVES ? tag >> 32 & 0xffffff : peers[other].sent_to;

	assert_true(other < NODES && incarnation);
	if (outcome.entry.err && incarnation == shared->nodes[other].incarnation)
		fail_msg("an operation with a living peer failed: %s", outcome.text);
	if (slot >= RECEIVES) {
		peers[other].sent_to = 0;
		return;
	}
	if (!outcome.entry.err) {
		assert_int_equal(outcome.entry.len, size_of(tag));
		buffer_check(&receive_buffers[slot], 0, size_of(tag), tag);
		shared->nodes[own].heard[other] += incarnation == shared->nodes[other].incarnation;
	}
	post_receive(slot);
}

static void run_node(int own)
{
	const uint64_t incarnation = shared->nodes[own].incarnation;
	uint64_t name[4];

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setenv("EFASIM_NODE", (char[]){ (char)('0' + own), 0 }, 1);
	node.caps = FI_TAGGED | FI_REMOTE_COMM;
	node_open(&node);
	for (size_t i = 0; i < RECEIVES; i++) {
		receive_buffers[i] = buffer_open(UNREGISTERED, LARGEST);
		post_receive(i);
	}
	for (int i = 0; i < NODES; i++)
		peers[i].buffer = buffer_open(i % 2 ? HOST : UNREGISTERED, LARGEST);
	memcpy(name, node.name, sizeof(name));
	for (size_t i = 0; i < COUNT_OF(name); i++)
		shared->nodes[own].name[i] = name[i];
	shared->nodes[own].announced = incarnation;
	while (!shared->finished) {
		for (int other = (own + 1) % NODES; other != own; other = (other + 1) % NODES) {
			update_peer_address(other);
			send_next(own, incarnation, other);
		}
		while (completions_pending())
			handle_completion(own, await_any());
		sched_yield();
	}
	_exit(0);
}

static pid_t start_node(int own)
{
	const pid_t pid = fork_or_fail();

	if (!pid)
		run_node(own);
	return pid;
}

/* Waits until each living process has checked new data from each of the others. */
static void await_traffic(void)
{
	for (int i = 0; i < NODES * NODES; i++)
		shared->nodes[i / NODES].heard[i % NODES] = 0;
	for (int i = 0; i < NODES * NODES; i++) {
		while (i / NODES != i % NODES && !shared->nodes[i / NODES].heard[i % NODES]) {
			assert_int_equal(waitpid(-1, NULL, WNOHANG), 0);
			usleep(200);
		}
	}
}

static void processes_are_killed_200_times_and_the_others_carry_on(void)
{
	pid_t pids[NODES];
	struct fi_info *none;
	uint64_t chance = 1;
	int status;

	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	OK(fi_getinfo(fi_version(), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &none));
	fi_freeinfo(none);
	for (int i = 0; i < NODES; i++)
		shared->nodes[i].incarnation = 1;
	for (int i = 0; i < NODES; i++)
		pids[i] = start_node(i);
	for (int kills = 0; kills < KILLS; kills++) {
		const int victim = (int)((chance = sim_mix(chance)) % NODES);

		/* Every fourth kill comes at once, and may hit a process that is still starting. */
		if (chance >> 8 & 3)
			await_traffic();
		usleep((useconds_t)(chance >> 16) % 2000);
		shared->nodes[victim].incarnation++;
		kill(pids[victim], SIGKILL);
		assert_true(waitpid(pids[victim], &status, 0) > 0 && WIFSIGNALED(status) &&
			    WTERMSIG(status) == SIGKILL);
		pids[victim] = start_node(victim);
	}
	await_traffic();
	for (int i = 0; i < NODES; i++)
		shared->nodes[i].incarnation++;
	shared->finished = true;
	for (int i = 0; i < NODES; i++)
		assert_true(wait(&status) > 0 && !status);
}

static const struct scenario scenarios[] = {
	ALONE(processes_are_killed_200_times_and_the_others_carry_on, .profile = "hpc6a"),
};

RUN_SCENARIOS(scenarios)
