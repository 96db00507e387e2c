// SPDX-License-Identifier: BSD-2-Clause
/* What `efasim inspect` and `efasim status` say of a job, and the provider's counts. */
#include "include/efakit.h"
#include "include/inspect_layout.h"
#include "support/traffic.h"

#include <fcntl.h>
#include <glob.h>
#include <jansson.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define INSPECT "efasim inspect --interval 0.01"
#define LONG_CTS_SIZE (256 * KIB)
#define BURST 20000
#define NOBODY 65534

static const char secret[] = "a payload that nobody may see";
static pid_t pids[2];

#define assert_says_that(...)                                \
	do {                                                 \
		char text_[512];                             \
		snprintf(text_, sizeof(text_), __VA_ARGS__); \
		assert_says(text_);                          \
	} while (0)

/* Repeats a command while this rank makes progress, until it prints @text. */
static void await_text(const char *command, const char *text)
{
	const double deadline = seconds_now() + time_limit() / 2.0;

	do {
		progress();
		shell("%s %d %d", command, pids[0], pids[1]);
	} while (!strstr(command_output, text) && seconds_now() < deadline);
	assert_says(text);
}

/* The same, but this rank also calls while_waiting() all through the command. */
static void await_text_while_waiting(const char *text)
{
	const double deadline = seconds_now() + time_limit() / 2.0;
	char command[128];

	snprintf(command, sizeof(command), INSPECT " %d %d 2>&1", pids[0], pids[1]);
	do {
		// NOLINTNEXTLINE(cert-env33-c): the shell is what is being asked for
		FILE *output = popen(command, "r");

		assert_non_null(output);
		while (!poll(&(struct pollfd){ .fd = fileno(output), .events = POLLIN }, 1, 0))
			while_waiting();
		command_output[fread(command_output, 1, COMMAND_OUTPUT_SIZE - 1, output)] = '\0';
		pclose(output);
	} while (!strstr(command_output, text) && seconds_now() < deadline);
	assert_says(text);
}

static void await_status(const char *text)
{
	await_text("efasim status; :", text);
}

static const struct efakit_domain_ops *efakit_ops(void)
{
	struct efakit_domain_ops *ops;

	OK(fi_open_ops(&node.domain->fid, EFAKIT_DOMAIN_OPS, 0, (void **)&ops, NULL));
	return ops;
}

static int64_t provider_count(const char *name)
{
	return efakit_ops()->count(node.ep, name);
}

static void await_count(const char *name, int64_t count)
{
	while (provider_count(name) < count)
		progress();
}

static void progress_and_nap(void)
{
	progress();
	usleep(1000);
}

static void learn_pids(void)
{
	while_waiting = progress_and_nap;
	pids[rank] = pids[!rank] = getpid();
	exchange_with_peer(&pids[!rank], sizeof(pid_t));
}

static void connect_pair(void)
{
	connect_nodes();
	complete_handshake();
	learn_pids();
}

static void open_alone(void)
{
	node_open(&node);
	node.peer = node_insert(&node, node.name);
	pids[0] = pids[1] = getpid();
}

static void post_receive(uint64_t tag, uint64_t ignore, fi_addr_t from, size_t context)
{
	static char room[100];

	POST(fi_trecv(node.ep, room, sizeof(room), NULL, from, tag, ignore, context_for(context)));
}

/* Returns the path of this process's file, or NULL. */
static const char *file_path(void)
{
	static char path[64];
	char target[128];
	glob_t found;

	*path = '\0';
	OK(glob("/proc/self/fd/*", 0, NULL, &found));
	for (size_t i = 0; i < found.gl_pathc; i++) {
		memset(target, 0, sizeof(target));
		if (readlink(found.gl_pathv[i], target, sizeof(target) - 1) > 0 &&
		    strstr(target, INSPECT_FILE_NAME))
			snprintf(path, sizeof(path), "/proc/%d/fd%s", getpid(),
				 strrchr(found.gl_pathv[i], '/'));
	}
	globfree(&found);
	return *path ? path : NULL;
}

static size_t file_bytes(void)
{
	struct stat status;

	OK(stat(file_path(), &status));
	return (size_t)status.st_blocks * 512;
}

static json_t *printed_json(void)
{
	json_t *report = json_loads(command_output, 0, NULL);

	if (!report)
		fail_msg("this is not JSON:\n%s", command_output);
	return report;
}

/*
 * Hangs
 */

static void check_json_of_mismatch(void)
{
	const char *state, *tag, *ignore, *sent, *protocol, *peer_state, *kind;
	int format, size, sent_size, peer_pid, blamed;
	json_t *report;

	assert_runs(INSPECT " --json %d %d", pids[0], pids[1]);
	report = printed_json();
	OK(json_unpack(report, "{si s[{ss si}]}", "format", &format, "conclusions", "kind", &kind,
		       "peer_pid", &blamed));
	OK(json_unpack(json_array_get(json_object_get(report, "processes"), pids[1] > pids[0]),
		       "{ss s[{s[{ss ss si}!] s[{ss ss si}!] s[{ss si}!]}]}", "state", &state,
		       "endpoints", "receives", "tag", &tag, "ignore", &ignore, "size", &size,
		       "unexpected", "tag", &sent, "protocol", &protocol, "size", &sent_size,
		       "peers", "state", &peer_state, "pid", &peer_pid));
	assert_true(format == 1 && blamed == pids[0] && peer_pid == pids[0]);
	assert_true(size == 100 && sent_size == sizeof(secret));
	assert_string_equal(kind, "mismatch");
	assert_string_equal(state, "stopped");
	assert_string_equal(tag, "0x7");
	assert_string_equal(ignore, "0x0");
	assert_string_equal(sent, "0x8");
	assert_string_equal(protocol, scenario->one_node ? "shm" : "eager");
	assert_string_equal(peer_state, "ok");
	json_decref(report);
}

/* Rank 1 is stopped, and the reader may not use ptrace, as in a container. */
static void a_mismatched_tag_is_named(void)
{
	char sentence[128];

	connect_pair();
	snprintf(sentence, sizeof(sentence),
		 "process %d waits for tag 7 from process %d, which sent it tag 8\n", pids[1],
		 pids[0]);
	if (rank) {
		post_receive(7, 0, node.peer, 0);
		barrier();
		await_text(INSPECT, sentence);
		assert_int_equal(shell("grep -q '%s' %s", secret, file_path()), 1);
		raise(SIGSTOP);
		barrier();
		return;
	}
	barrier();
	POST(fi_tsend(node.ep, secret, sizeof(secret), NULL, node.peer, 8, context_for(0)));
	await(context_for(0));
#ifndef __SANITIZE_ADDRESS__ /* whose leak check uses ptrace */
	forbid_system_call(SYS_ptrace);
#endif
	forbid_system_call(SYS_process_vm_readv);
	await_text(INSPECT, ", stopped, moving no data");
	assert_says_that("receive     tag 7 from process %d, room for 100 B\n", pids[0]);
	assert_says_that("unexpected  tag 8 from process %d, %zu B by ", pids[0], sizeof(secret));
	check_json_of_mismatch();
	assert_runs("efasim status");
	assert_says(sentence);
	assert_says(
		"endpoint 0 (efa): 1 receives posted, 1 unexpected messages, 0 transfers, 1 peers");
	OK(kill(pids[1], SIGCONT));
	barrier();
}

static void compute(void)
{
}

static void talk_to_self(void)
{
	static fi_addr_t self = FI_ADDR_NOTAVAIL;

	if (self == FI_ADDR_NOTAVAIL)
		self = node_insert(&node, node.name);
	post_receive(2, 0, self, 3);
	POST(fi_tinject(node.ep, secret, 8, self, 2));
	await(context_for(3));
}

/* Rank 1 does @activity until rank 0 has been told @text of process @pid, and of no deadlock. */
static void check_no_deadlock(void (*activity)(void), pid_t pid, const char *text)
{
	char sentence[128];

	while_waiting = rank ? activity : progress_and_nap;
	if (!rank) {
		snprintf(sentence, sizeof(sentence), "process %d %s", pid, text);
		await_text_while_waiting(sentence);
		assert_null(strstr(command_output, "each wait"));
		snprintf(sentence, sizeof(sentence), "process %d waits for", pid);
		assert_true(activity != compute || !strstr(command_output, sentence));
	}
	barrier();
	while_waiting = progress_and_nap;
}

/* Each rank has a receive from the other, which is a deadlock only if nothing else can end it. */
static void check_a_receive_deadlock(void)
{
	char text[96];

	post_receive(1, 0, node.peer, 2);
	barrier();
	check_no_deadlock(compute, pids[1], "is not polling for completions; it is running");
	check_no_deadlock(NULL, pids[1], "is not polling for completions; it is asleep");
	if (!rank) {
		await_text_while_waiting(" each wait for the other to send\n");
		assert_runs("efasim fault add hold");
		POST(fi_tinject(node.ep, secret, 8, node.peer, 1));
	}
	check_no_deadlock(progress_and_nap, pids[0],
			  "has packets that its NIC has yet to deliver (1)\n");
	if (rank)
		await(context_for(2));
	else
		assert_runs("efasim fault clear");
	barrier();
	/* Another tag is no mismatch while its sender goes on working. */
	if (rank)
		POST(fi_tinject(node.ep, secret, 8, node.peer, 8));
	else
		await_text(INSPECT, "unexpected  tag 8 from ");
	snprintf(text, sizeof(text),
		 "waits for tag 1 from process %d; that process is moving data\n", pids[1]);
	check_no_deadlock(talk_to_self, pids[0], text);
}

static void a_send_send_deadlock_is_named(void)
{
	struct buffer buffer, room;
	const char *const sentence = " each wait for the other to receive\n";
	char command[64];

	connect_pair();
	buffer = buffer_open(UNREGISTERED, LONG_CTS_SIZE);
	room = buffer_open(UNREGISTERED, LONG_CTS_SIZE);
	POST(fi_tsend(node.ep, buffer.bytes, buffer.size, NULL, node.peer, 9, context_for(0)));
	if (!rank) {
		/* One end shows it all, as it must when the other is on another instance. */
		snprintf(command, sizeof(command), INSPECT " %d; :", pids[0]);
		await_text(command, sentence);
		assert_says("transfer    send of tag 9 to fi_addr_efa://[");
		assert_says(scenario->one_node ? "262144 B by shm, " : "262144 B by long-CTS, ");
		assert_says(scenario->one_node ?
				    " s old; waits for the peer to take it from shm\n" :
				    " s old; waits for the peer to ask for the data (CTS)\n");
		assert_says("; its sender waits\n");
		await_status(sentence);
		assert_null(strstr(command_output, "fi_addr_efa"));
	}
	barrier();
	POST(fi_trecv(node.ep, room.bytes, room.size, NULL, node.peer, 9, 0, context_for(1)));
	await(context_for(0));
	await(context_for(1));
	assert_runs(INSPECT " %d", pids[rank]);
	assert_null(strstr(command_output, "conclusions"));
	assert_null(strstr(command_output, "tag 9"));
	barrier();
	if (!scenario->one_node)
		check_a_receive_deadlock();
	buffer_close(&buffer);
	buffer_close(&room);
}

static void a_dead_peer_is_named(void)
{
	struct buffer buffer;

	if (scenario->direct)
		node = (struct node){ .fabric_name = "efa-direct", .caps = FI_MSG };
	connect_nodes();
	learn_pids();
	if (rank)
		raise(SIGKILL);
	while_waiting = NULL;
	buffer = buffer_open(HOST, 8);
	if (!scenario->direct) {
		post_receive(7, 0, node.peer, 1);
		await_status("; that peer, on node 1, has ended or closed its endpoint\n");
		assert_says_that("process %d waits for tag 7 from fi_addr_efa://[", pids[0]);
	}
	do
		POST(fi_send(node.ep, buffer.bytes, 8, buffer.desc, node.peer, context_for(0)));
	while (await_completion(context_for(0)).entry.err != FI_ENOTCONN);
	await_status(
		", whose endpoint is gone; its process has probably exited or been killed (it was on node 1)\n");
	assert_runs(INSPECT " %d", pids[0]);
	assert_says("last error  the peer's endpoint is gone");
	if (!scenario->direct)
		assert_says("(fi_addr 0): gone, through the NIC");
	assert_true(provider_count("errors") > 0);
	buffer_close(&buffer);
}

static void a_receiver_that_does_not_poll_is_named(void)
{
	const int sends = 40;

	connect_pair();
	while_waiting = rank ? NULL : while_waiting;
	barrier();
	if (!rank) {
		for (int i = 0; i < sends; i++)
			POST(fi_tinject(node.ep, secret, 8, node.peer, 3));
		await_count("rnrs", 1);
		await_status("is not reading its completion queue, where arrivals wait");
		await_text(INSPECT, " has no room (RNR)\n");
		assert_says("(fi_addr 0): not ready, through the NIC");
		assert_true(provider_count("deepest.backlog") > 0);
	}
	barrier();
	while_waiting = progress_and_nap;
	if (rank)
		await_count("deepest.unexpected", sends);
	barrier();
	if (!rank)
		await_text(INSPECT, "(fi_addr 0): ok, through the NIC, runs efakit\n    counts");
	barrier();
}

/* Rank 1 peeks for a tag that never comes, while rank 0 floods it with another. */
static void a_probe_and_a_paused_sender_are_named(void)
{
	static char bytes[4 * KIB];
	struct fi_msg_tagged peek = { .tag = 7, .context = context_for(0) };
	char sentence[128];

	connect_pair();
	peek.addr = node.peer;
	while (rank && !peer_is_at_barrier()) {
		POST(fi_trecvmsg(node.ep, &peek, FI_PEEK));
		assert_int_equal(await_completion(context_for(0)).entry.err, FI_ENOMSG);
		usleep(1000);
	}
	if (!rank) {
		for (int i = 0; i < 40; i++)
			fi_tsend(node.ep, bytes, sizeof(bytes), NULL, node.peer, 8, context_for(1));
		snprintf(sentence, sizeof(sentence),
			 "process %d probes for tag 7 from process %d, which sent it tag 8\n",
			 pids[1], pids[0]);
		await_text(INSPECT, sentence);
		assert_says_that("    peek        tag 7 from process %d\n", pids[0]);
		await_text(INSPECT, ", which holds too many unexpected messages\n");
		assert_says("(fi_addr 0): full, ");
		assert_says("(fi_addr 0): paused, ");
	}
	barrier();
}

static void check_mpi_mismatch(uint64_t wanted, uint64_t sent, const char *text)
{
	post_receive(wanted, 0, node.peer, 0);
	POST(fi_tinject(node.ep, secret, 8, node.peer, sent));
	await_text(INSPECT, text);
	OK(fi_cancel(&node.ep->fid, context_for(0)));
	assert_int_equal(await_completion(context_for(0)).entry.err, FI_ECANCELED);
	post_receive(sent, 0, node.peer, 1);
	await(context_for(1));
}

/* A mapping's name makes this a process of Open MPI, whose collectives have negative tags. */
static void an_mpi_mismatch_says_what_differs(void)
{
	const int fd = memfd_create("/libopen-pal", MFD_CLOEXEC);
	static struct node third;

	assert_ptr_not_equal(mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0), MAP_FAILED);
	open_alone();
	check_mpi_mismatch((uint32_t)-12, (uint32_t)-16,
			   ", which sent it a message of a different one\n");
	check_mpi_mismatch(3ULL << 34 | 7, 7, ", which sent it tag 7 on MPI_COMM_WORLD\n");
	assert_says(" waits for tag 7 on communicator 3 from ");
	/* A third rank is in a later round of the same collective. */
	node_open(&third);
	post_receive((uint32_t)-16, 0, node.peer, 0);
	third.peer = node_insert(&third, node.name);
	POST(fi_tinject(third.ep, secret, 8, third.peer, (uint32_t)-16));
	await_text(INSPECT, "    unexpected  a message of a collective operation [");
	await_text(INSPECT, " waits for a message of a collective operation from ");
	assert_null(strstr(command_output, " sent it "));
}

/*
 * Counts
 */

static void a_bouncing_gpu_buffer_is_named(void)
{
	const bool bounces = scenario->fault;
	struct buffer buffer;

	open_with_hmem();
	learn_pids();
	buffer = buffer_open(GPU, MIB + GUARD);
	pass_message(&buffer, MIB, true, 0, false);
	assert_int_equal(provider_count("gpu.bounced_bytes"), bounces ? MIB : 0);
	barrier();
	if (!rank) {
		assert_runs(INSPECT " %d", pids[1]);
		assert_says(bounces ? " and GPU 0 is unsupported: the NIC refused both" :
				      " and GPU 0 is supported: ");
		assert_int_equal(!!strstr(command_output, "has bounced"), bounces);
	}
	if (!rank && bounces) {
		assert_runs("efasim status");
		assert_says_that(
			"process %d has bounced 1.0 MiB of GPU memory through the host, as the NIC refused both",
			pids[1]);
	}
	barrier();
	buffer_close(&buffer);
}

static void assert_traffic(const char *protocol, int64_t operations, int64_t bytes)
{
	char name[64];

	snprintf(name, sizeof(name), "%s.%s", protocol, rank ? "received" : "sent");
	assert_int_equal(provider_count(name), operations);
	snprintf(name, sizeof(name), "%s.%s_bytes", protocol, rank ? "received" : "sent");
	assert_int_equal(provider_count(name), bytes);
}

static void each_protocol_is_counted(void)
{
	struct buffer buffer, registered;
	struct remote remote;
	size_t names = 0;

	connect_nodes();
	learn_pids();
	buffer = buffer_open(UNREGISTERED, 2 * MIB + GUARD);
	registered = buffer_open(HOST, 4 * KIB + GUARD);
	remote = buffer_share(&registered);
	pass_message(&buffer, 8, true, 0, true);
	pass_message(&buffer, 8, true, 0, false);
	pass_message(&buffer, 1000, false, 0, false);
	pass_message(&buffer, 100, true, FI_DELIVERY_COMPLETE, false);
	assert_traffic("eager", 4, 1116);
	pass_message(&buffer, 20000, true, 0, true);
	assert_traffic("medium", 1, 20000);
	pass_message(&buffer, LONG_CTS_SIZE, true, 0, false);
	assert_traffic("long_cts", 1, LONG_CTS_SIZE);
	pass_message(&buffer, 2 * MIB, true, 0, false);
	assert_traffic("long_read", 1, 2 * MIB);
	assert_true(provider_count("mr_cache.misses") > 0);
	pass_message(&buffer, 2 * MIB, true, 0, false);
	assert_true(provider_count("mr_cache.hits") > 0 || !kernel_allows_userfaultfd());
	pass_write(&registered, remote, 4 * KIB, 0);
	assert_traffic("rdma", !rank, rank ? 0 : 4 * KIB);
	assert_int_equal(provider_count("deepest.unexpected"), rank);
	assert_int_equal(provider_count("deepest.receives"), rank);
	assert_int_equal(provider_count("deepest.transfers"), 1);
	assert_int_equal(provider_count("errors"), 0);
	assert_int_equal(provider_count("no such count"), -FI_ENOENT);
	assert_runs(
		"efasim inspect --watch --count 2 --interval 0.01 %d | grep -c ' long_cts.*262144'",
		pids[rank]);
	assert_says("2\n");
	assert_runs("efasim inspect --watch --count 1 --interval 0.01 --json %d", pids[rank]);
	for (const char *name; (name = efakit_ops()->count_name(names)); names++)
		assert_says_that("\"%s\": %lld", name, (long long)provider_count(name));
	assert_int_equal(names, INSPECT_COUNTS);
	barrier();
	buffer_close(&buffer);
	buffer_close(&registered);
	disconnect_nodes();
	assert_null(file_path());
}

/* The status is taken before the device has had an idle moment in which to catch up. */
static void check_queues_after_traffic(const struct buffer *buffer)
{
	for (int i = 0; i < 1000; i++) {
		POST(fi_recv(node.ep, buffer->bytes, KIB, buffer->desc, FI_ADDR_UNSPEC,
			     context_for(2)));
		POST(fi_send(node.ep, buffer->bytes + 4 * KIB, 8, buffer->desc, node.peer,
			     context_for(9)));
		await(context_for(9));
		await(context_for(2));
	}
	assert_runs("efasim status");
	assert_non_null(strstr(command_output, "unpolled: "));
	assert_in_range(strtol(strstr(command_output, "unpolled: ") + 10, NULL, 10), 0, 64);
}

static void efa_direct_is_counted(void)
{
	struct buffer buffer;

	node = (struct node){ .fabric_name = "efa-direct", .caps = FI_MSG };
	open_alone();
	buffer = buffer_open(HOST, 8 * KIB);
	for (size_t i = 0; i < 3; i++)
		POST(fi_recv(node.ep, buffer.bytes + i * KIB, KIB, buffer.desc, FI_ADDR_UNSPEC,
			     context_for(i)));
	for (size_t i = 0; i < 2; i++) {
		POST(fi_send(node.ep, buffer.bytes + 4 * KIB, i ? 8 : 500, buffer.desc, node.peer,
			     context_for(9)));
		await(context_for(9));
		await(context_for(i));
	}
	assert_runs(INSPECT " %d", pids[0]);
	assert_says("(efa-direct) on ");
	assert_says("    receives    1\n");
	assert_says(
		" bare.sent=2 bare.sent_bytes=508 bare.received=2 bare.received_bytes=508 deepest.receives=3 deepest.transfers=1\n");
	check_queues_after_traffic(&buffer);
}

/*
 * The file
 */

static void check_a_forked_child(void)
{
	const pid_t child = fork_or_fail();
	int status;

	if (!child) {
		const bool had_file = file_path();

		fi_cancel(&node.ep->fid, context_for(0));
		fi_close(&node.ep->fid);
		_exit(had_file);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_runs(INSPECT " %d", pids[0]);
	assert_says("receive     tag 0x700 (ignoring 0xff) from any peer, room for 100 B\n");
}

/* Only root can become another user. It runs the tool by descriptor, as its path may be closed. */
static void check_another_user(void)
{
	char tool[4096], pid[16], text[256] = "";
	int ends[2], status;
	pid_t child;

	snprintf(tool, sizeof(tool), "%s/../tools/inspect", tests_folder());
	snprintf(pid, sizeof(pid), "%d", getpid());
	OK(pipe(ends));
	child = fork_or_fail();
	if (!child) {
		const int fd = open(tool, O_RDONLY);

		dup2(ends[1], STDERR_FILENO);
		if (setuid(NOBODY))
			_exit(0);
		fexecve(fd, (char *[]){ tool, pid, NULL }, (char *[]){ NULL });
		_exit(127);
	}
	close(ends[1]);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(read(ends[0], text, sizeof(text) - 1) >= 0);
	close(ends[0]);
	if (status)
		assert_non_null(strstr(text, "you may not read it"));
	assert_true(status || geteuid() || shell("setpriv --reuid %d true", NOBODY));
}

static void check_a_burst(void)
{
	const size_t before = file_bytes();

	for (int i = 0; i < BURST; i++)
		POST(fi_tinject(node.ep, secret, 8, node.peer, 5));
	await_count("deepest.unexpected", BURST);
	assert_true(file_bytes() > BURST * sizeof(struct inspect_entry));
	assert_runs(INSPECT " %d", pids[0]);
	assert_says_that("and %d more\n", BURST - 10);
	for (int i = 0; i < BURST; i++) {
		post_receive(5, 0, node.peer, 1);
		await(context_for(1));
	}
	assert_true(file_bytes() <= before + 256 * KIB + 4 * (size_t)getpagesize());
}

static void the_file_is_private_and_shrinks(void)
{
	open_alone();
	post_receive(0x700, 0xff, FI_ADDR_UNSPEC, 0);
	assert_runs("efasim inspect --interval 0.01 --limit 0 | grep '^process %d '", pids[0]);
	check_a_forked_child();
	check_another_user();
	check_a_burst();
}

/* A limit on file sizes leaves room for only the first chunk of the file. */
static void traffic_needs_no_file(void)
{
	struct rlimit limit;

	open_alone();
	OK(getrlimit(RLIMIT_FSIZE, &limit));
	post_receive(4, 0, node.peer, 0);
	POST(fi_tinject(node.ep, secret, 8, node.peer, 4));
	await(context_for(0));
	OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 64 * KIB, limit.rlim_max }));
	for (size_t i = 0; i < 1000; i++)
		post_receive(5, 0, node.peer, i);
	OK(setrlimit(RLIMIT_FSIZE, &limit));
	assert_runs(INSPECT " %d", pids[0]);
	assert_says("The process had no memory to show all of the following.\n");
	for (size_t i = 0; i < 1000; i++) {
		POST(fi_tinject(node.ep, secret, 8, node.peer, 5));
		await(context_for(i));
	}
	assert_int_equal(provider_count("eager.received"), 1001);
	assert_int_equal(provider_count("deepest.receives"), 1000);
}

/* Each word is often small, so that kinds, numbers and keys agree by chance. */
static void fill_with_nonsense(uint64_t *words, size_t count, unsigned int seed)
{
	for (size_t i = 0; i < count; i++) {
		const uint64_t wild = (uint64_t)rand_r(&seed) << 33 ^ (uint64_t)rand_r(&seed) * 5;

		words[i] = rand_r(&seed) % 4 ?
				   (wild & 0x0101010101010101 & (wild >> 1)) | wild % 5 :
				   wild;
		if (i % 8 < 2 && rand_r(&seed) % 8)
			words[i] = wild % 5;
	}
}

static void the_reader_trusts_nothing(void)
{
	const size_t size = 64 * INSPECT_BLOCK_SIZE;
	const int fd = memfd_create(INSPECT_FILE_NAME, MFD_CLOEXEC);
	struct inspect_header *header;

	assert_int_equal(shell(INSPECT " 2147483647"), 1);
	assert_says("process 2147483647: there is no such process");
	assert_int_equal(shell(INSPECT " $$"), 1);
	assert_says("it has no endpoint of efakit's provider");
	assert_int_equal(shell(INSPECT " 12x"), 2);
	assert_says("a process is named by its id, not '12x'");
	assert_int_equal(shell(INSPECT " --count 2 $$"), 2);
	assert_says("--count needs --watch");
	assert_int_equal(shell(INSPECT " %d", getpid()), 1);
	assert_says("is damaged");
	OK(ftruncate(fd, (off_t)size));
	header = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	for (unsigned int seed = 0; seed < 4; seed++) {
		fill_with_nonsense((uint64_t *)header, size / sizeof(uint64_t), seed);
		*header = (struct inspect_header){ INSPECT_MAGIC, INSPECT_VERSION };
		assert_runs(INSPECT " %d | tr -d '\\n -~' | wc -c", getpid());
		assert_string_equal(command_output, "0\n");
		assert_runs(INSPECT " --json --limit 1 %d", getpid());
		assert_says("\"receives\": [\n");
		json_decref(printed_json());
	}
	header->version++;
	assert_int_equal(shell(INSPECT " %d", getpid()), 1);
	assert_says("another release of efakit");
}

/* The launcher gives stock, so only `efasim env` selects the provider. The demo's send is held. */
static void a_provider_from_efasim_env_is_inspected(void)
{
	assert_runs("efasim run --provider stock --fault hold -- sh -c '"
		    "eval \"$(efasim env)\"; PMI_RANK=3 efakit-demo & "
		    "until " INSPECT " $! 2>&1 | grep fi_addr_efa; do :; done; " INSPECT
		    " $!; efasim fault clear; wait $!'");
	assert_says("(efakit-demo), rank 3, ");
	assert_says("(efa) on ");
}

static const struct scenario scenarios[] = {
	SCENARIO(a_mismatched_tag_is_named),
	THROUGH_SHM(a_mismatched_tag_is_named),
	SCENARIO(a_send_send_deadlock_is_named),
	THROUGH_SHM(a_send_send_deadlock_is_named),
	SCENARIO(a_dead_peer_is_named, .ends_by_signal = { 0, SIGKILL }),
	SCENARIO(a_dead_peer_is_named, .direct = true, .ends_by_signal = { 0, SIGKILL }),
	SCENARIO(a_receiver_that_does_not_poll_is_named, .environment = "FI_EFA_RX_SIZE=8"),
	SCENARIO(a_probe_and_a_paused_sender_are_named,
		 .environment = "FI_EFA_UNEXPECTED_LIMIT=32768"),
	ALONE(an_mpi_mismatch_says_what_differs),
	SCENARIO(a_bouncing_gpu_buffer_is_named, .fault = "no-p2p"),
	SCENARIO(a_bouncing_gpu_buffer_is_named),
	SCENARIO(each_protocol_is_counted, .environment = "FI_EFA_PRINT_COUNTS=1",
		 .says = ": eager.sent=4 eager.sent_bytes=1116 medium.sent=1 "),
	ALONE(efa_direct_is_counted, .direct = true),
	ALONE(the_file_is_private_and_shrinks),
	ALONE(traffic_needs_no_file),
	ALONE(the_reader_trusts_nothing),
	ALONE(a_provider_from_efasim_env_is_inspected, .stock = { true }),
};

RUN_SCENARIOS(scenarios)
