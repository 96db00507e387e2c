// SPDX-License-Identifier: BSD-2-Clause
/* The provider and the simulator together, while processes die and threads race. */
#include "support/node.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define NODES 4
#define KILLS 200
#define RECEIVES 12
#define LARGEST (MIB + 64)

static const size_t sizes[] = { 8, 8, 5000, 40000, 200000, LARGEST };

/* A life is one process on a node. A tag is the sender's node, its life and the message's number.
 */
static struct {
	struct {
		_Atomic uint64_t life;	    /* goes up before the process is killed */
		_Atomic uint64_t announced; /* the life whose name is below */
		_Atomic uint64_t name[4];
		_Atomic uint64_t heard[NODES]; /* checked messages from each node's current life */
	} nodes[NODES];
	atomic_bool finished;
} * shared;

static struct neighbour {
	uint64_t life, sent, sent_to; /* the last: the life that the send under way is for */
	fi_addr_t address;
	struct buffer buffer;
} neighbours[NODES];

static struct buffer inboxes[RECEIVES];

static size_t size_of(uint64_t tag)
{
	return sizes[(uint32_t)tag * 7 % 11 % COUNT_OF(sizes)];
}

static void post_receive(size_t slot)
{
	POST(fi_trecv(node.ep, inboxes[slot].bytes, LARGEST, inboxes[slot].desc, FI_ADDR_UNSPEC, 0,
		      UINT64_MAX, context_for(slot)));
}

static void follow(int other)
{
	struct neighbour *neighbour = &neighbours[other];
	const uint64_t life = shared->nodes[other].announced;
	uint64_t name[4];

	for (size_t i = 0; i < COUNT_OF(name); i++)
		name[i] = shared->nodes[other].name[i];
	if (life == neighbour->life || life != shared->nodes[other].life)
		return;
	if (neighbour->life)
		OK(fi_av_remove(node.av, &neighbour->address, 1, 0));
	neighbour->address = node_insert(&node, name);
	neighbour->life = life;
}

static void send_next(int own, uint64_t life, int other)
{
	struct neighbour *neighbour = &neighbours[other];
	const uint64_t tag = (uint64_t)own << 56 | life << 32 | neighbour->sent;

	if (neighbour->sent_to || neighbour->life != shared->nodes[other].life)
		return;
	buffer_fill(&neighbour->buffer, 0, size_of(tag), tag);
	POST(fi_tsend(node.ep, neighbour->buffer.bytes, size_of(tag), neighbour->buffer.desc,
		      neighbour->address, tag, context_for(RECEIVES + (size_t)other)));
	neighbour->sent++;
	neighbour->sent_to = neighbour->life;
}

/* Only what involves a process that was killed may fail. */
static void take(int own, struct outcome outcome)
{
	const size_t slot = (size_t)((struct fi_context2 *)outcome.entry.op_context -
				     (struct fi_context2 *)context_for(0));
	const uint64_t tag = outcome.entry.tag;
	const size_t other = slot < RECEIVES ? tag >> 56 : slot - RECEIVES;
	const uint64_t life = slot < RECEIVES ? tag >> 32 & 0xffffff : neighbours[other].sent_to;

	assert_true(other < NODES && life);
	if (outcome.entry.err && life == shared->nodes[other].life)
		fail_msg("an operation with a living peer failed: %s", outcome.text);
	if (slot >= RECEIVES) {
		neighbours[other].sent_to = 0;
		return;
	}
	if (!outcome.entry.err) {
		assert_int_equal(outcome.entry.len, size_of(tag));
		buffer_check(&inboxes[slot], 0, size_of(tag), tag);
		shared->nodes[own].heard[other] += life == shared->nodes[other].life;
	}
	post_receive(slot);
}

static void live(int own)
{
	const uint64_t life = shared->nodes[own].life;
	uint64_t name[4];

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setenv("EFASIM_NODE", (char[]){ (char)('0' + own), 0 }, 1);
	node.caps = FI_TAGGED | FI_REMOTE_COMM;
	node_open(&node);
	for (size_t i = 0; i < RECEIVES; i++) {
		inboxes[i] = buffer_open(UNREGISTERED, LARGEST);
		post_receive(i);
	}
	for (int i = 0; i < NODES; i++)
		neighbours[i].buffer = buffer_open(i % 2 ? HOST : UNREGISTERED, LARGEST);
	memcpy(name, node.name, sizeof(name));
	for (size_t i = 0; i < COUNT_OF(name); i++)
		shared->nodes[own].name[i] = name[i];
	shared->nodes[own].announced = life;
	while (!shared->finished) {
		for (int other = (own + 1) % NODES; other != own; other = (other + 1) % NODES) {
			follow(other);
			send_next(own, life, other);
		}
		while (completions_kept())
			take(own, await_any());
		sched_yield();
	}
	_exit(0);
}

static pid_t start(int own)
{
	const pid_t pid = fork();

	if (!pid)
		live(own);
	return pid;
}

/* Until each of the living has checked new data from each of the others. */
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
		shared->nodes[i].life = 1;
	for (int i = 0; i < NODES; i++)
		pids[i] = start(i);
	for (int kills = 0; kills < KILLS; kills++) {
		const int victim = (int)((chance = sim_mix(chance)) % NODES);

		/* One in four comes at once, and may strike a process that is still starting. */
		if (chance >> 8 & 3)
			await_traffic();
		usleep((useconds_t)(chance >> 16) % 2000);
		shared->nodes[victim].life++;
		kill(pids[victim], SIGKILL);
		assert_true(waitpid(pids[victim], &status, 0) > 0 && WIFSIGNALED(status) &&
			    WTERMSIG(status) == SIGKILL);
		pids[victim] = start(victim);
	}
	await_traffic();
	for (int i = 0; i < NODES; i++)
		shared->nodes[i].life++;
	shared->finished = true;
	for (int i = 0; i < NODES; i++)
		assert_true(wait(&status) > 0 && !status);
}

/* Two endpoints of its own, on two NICs, with GPU memory at one end. */
static void *exchange(void *argument)
{
	struct node *ends = argument;
	uint8_t *gpu = gpu_allocate(LARGEST), *host = malloc(LARGEST);
	struct fi_cq_tagged_entry entry;
	struct fid_mr *mr;

	OK(try_register(&ends[0], gpu, LARGEST, FI_HMEM_CUDA, &mr));
	for (uint64_t round = 0; round < 24; round++) {
		const int fault = efasim_fault_add("late-completion:us=20,p=0.1");
		const size_t size = size_of(round);

		fill_pattern(host, size, round);
		CU(cuMemcpy((uintptr_t)gpu, (uintptr_t)host, size));
		memset(host, 0, size);
		OK(fi_trecv(ends[1].ep, host, size, NULL, FI_ADDR_UNSPEC, 0, 0, NULL));
		OK(fi_tsend(ends[0].ep, gpu, size, fi_mr_desc(mr), ends[0].peer, 0, NULL));
		for (int done = 0, turn = 0; done < 2; turn ^= 1) {
			const ssize_t count = fi_cq_read(ends[turn].cq, &entry, 1);

			assert_true(count == 1 || count == -FI_EAGAIN);
			done += count == 1;
		}
		assert_pattern(host, size, round);
		OK(efasim_fault_remove(fault));
	}
	OK(fi_close(&mr->fid));
	CU(cuMemFree_v2((uintptr_t)gpu));
	free(host);
	return NULL;
}

static void threads_use_the_same_nics_and_gpu_under_faults_with_everything_watching(void)
{
	static struct node ends[3][2];
	pthread_t threads[COUNT_OF(ends)];
	char path[256];

	snprintf(path, sizeof(path), "%s/trace.json", getenv("EFASIM_CLUSTER"));
	setenv("EFASIM_TRACE", path, 1);
	for (size_t i = 0; i < 2 * COUNT_OF(ends); i++) {
		ends[i / 2][i % 2] = (struct node){ .caps = FI_TAGGED | FI_HMEM,
						    .nic = (int)i % 2,
						    .threading = FI_THREAD_DOMAIN };
		node_open(&ends[i / 2][i % 2]);
	}
	for (size_t i = 0; i < COUNT_OF(ends); i++) {
		ends[i][0].peer = node_insert(&ends[i][0], ends[i][1].name);
		node_insert(&ends[i][1], ends[i][0].name);
		OK(pthread_create(&threads[i], NULL, exchange, ends[i]));
	}
	assert_runs("efasim fault add delay:us=30,p=0.1 && efasim status && efasim fault clear 4");
	for (size_t i = 0; i < COUNT_OF(ends); i++)
		OK(pthread_join(threads[i], NULL));
	for (size_t i = 0; i < 2 * COUNT_OF(ends); i++)
		node_close(&ends[i / 2][i % 2]);
}

static const struct scenario scenarios[] = {
	ALONE(processes_are_killed_200_times_and_the_others_carry_on, .profile = "hpc6a"),
	ALONE(threads_use_the_same_nics_and_gpu_under_faults_with_everything_watching,
	      .fault = "reorder:depth=4;rnr:p=0.1;link:p=0.1", .environment = "EFASIM_CHECK=yes"),
	ALONE(threads_use_the_same_nics_and_gpu_under_faults_with_everything_watching,
	      .fault = "reorder:depth=4;rnr:p=0.1;no-p2p"),
};

RUN_SCENARIOS(scenarios)
