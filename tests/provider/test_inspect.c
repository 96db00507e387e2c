// SPDX-License-Identifier: BSD-2-Clause
/* What `efasim inspect` and `efasim status` say of a job that hangs. */
#include "provider/inspect/subject.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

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

static void connect_pair(void)
{
	connect_nodes();
	complete_handshake();
	learn_pids();
}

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
	ALONE(a_provider_from_efasim_env_is_inspected, .stock = { true }),
};

RUN_SCENARIOS(scenarios)
