// SPDX-License-Identifier: BSD-2-Clause
#include "bench/pair.h"

#include "bench/settings.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define CONNECT_TRIES 6000
#define CONNECT_PAUSE_US 10000

/* Returns a connected socket, or -1. */
static int try_tcp_connection(const struct addrinfo *address, bool is_client)
{
	int fd = socket(address->ai_family, SOCK_STREAM, 0), accepted = -1;

	REQUIRE(fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)));
	if (is_client && !connect(fd, address->ai_addr, address->ai_addrlen))
		return fd;
	if (!is_client && !bind(fd, address->ai_addr, address->ai_addrlen) && !listen(fd, 1))
		accepted = accept(fd, NULL, NULL);
	close(fd);
	return accepted;
}

/* @where is [HOST:]PORT. */
static int open_tcp_connection(const char *where, bool is_client)
{
	const struct addrinfo hints = { .ai_flags = AI_PASSIVE,
					.ai_family = AF_INET,
					.ai_socktype = SOCK_STREAM };
	const char *colon = strrchr(where, ':');
	char *host = colon ? strndup(where, (size_t)(colon - where)) : NULL;
	struct addrinfo *address;
	const int error = getaddrinfo(host, colon ? colon + 1 : where, &hints, &address);
	int fd;

	free(host);
	if (error)
		fail("cannot resolve %s: %s", where, gai_strerror(error));
	for (int tries = 0; (fd = try_tcp_connection(address, is_client)) < 0; tries++) {
		if (tries == CONNECT_TRIES)
			fail("cannot %s %s: %s", is_client ? "connect to" : "listen on", where,
			     strerror(errno));
		usleep(CONNECT_PAUSE_US);
	}
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	freeaddrinfo(address);
	return fd;
}

static pid_t forked_server;

/* A client would poll in vain for a server that has failed, so it ends as the server did. */
static void end_with_server(int number, siginfo_t *child, void *context)
{
	if (child->si_pid != forked_server || !child->si_status)
		return;
	if (child->si_code == CLD_EXITED)
		_exit(child->si_status);
	signal(child->si_status, SIG_DFL);
	raise(child->si_status);
}

static void fork_server(struct pair *pair)
{
	const struct sigaction on_child = { .sa_sigaction = end_with_server,
					    .sa_flags = SA_SIGINFO | SA_NOCLDSTOP | SA_RESTART };
	int sockets[2];

	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	REQUIRE(!sigaction(SIGCHLD, &on_child, NULL));
	pair->server = forked_server = fork();
	REQUIRE(pair->server >= 0);
	pair->is_client = pair->server != 0;
	pair->socket = sockets[pair->is_client];
	close(sockets[!pair->is_client]);
	if (!pair->is_client)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* Under the simulator, each process gets a node of its own. */
	setenv("EFASIM_NODE", pair->is_client ? "0" : "1", 1);
}

void pair_start(struct pair *pair)
{
	if (settings.connect || settings.listen) {
		pair->is_client = settings.connect != NULL;
		pair->socket = open_tcp_connection(
			pair->is_client ? settings.connect : settings.listen, pair->is_client);
	} else {
		fork_server(pair);
	}
	alarm(WATCHDOG_SECONDS);
	if (!pair->is_client && settings.peer && !strcmp(settings.peer, "stock"))
		unsetenv("FI_PROVIDER_PATH");
}

/* Waits for a forked server. If the server fails, end_with_server() ends this process. */
static void reap_server(const struct pair *pair)
{
	int status;

	if (pair->server)
		REQUIRE(waitpid(pair->server, &status, 0) == pair->server && !status);
}

static __attribute__((noreturn)) void fail_on_disconnect(const struct pair *pair)
{
	reap_server(pair);
	fail("the other process has gone");
}

static void exchange(const struct pair *pair, const void *local, void *remote, size_t size)
{
	if (send(pair->socket, local, size, MSG_NOSIGNAL) != (ssize_t)size ||
	    recv(pair->socket, remote, size, MSG_WAITALL) != (ssize_t)size)
		fail_on_disconnect(pair);
}

void pair_connect(struct pair *pair)
{
	struct endpoint *endpoint = &pair->endpoint;
	struct endpoint_address remote;
	uint8_t offered, offered_to_peer;

	/* If either provider does not offer the settings, both processes end as "not offered". */
	endpoint->info = endpoint_getinfo(false);
	offered = endpoint->info != NULL;
	exchange(pair, &offered, &offered_to_peer, sizeof(offered));
	if (!offered_to_peer)
		fail_not_offered("the other process's fi_getinfo");
	endpoint_open(endpoint, endpoint->info);
	exchange(pair, &endpoint->local, &remote, sizeof(remote));
	endpoint_set_peer(endpoint, &remote);
	pair_barrier(pair);
}

void pair_barrier(struct pair *pair)
{
	ssize_t received;
	char byte;

	if (send(pair->socket, "", 1, MSG_NOSIGNAL) != 1)
		fail_on_disconnect(pair);
	while ((received = recv(pair->socket, &byte, 1, MSG_DONTWAIT)) < 0 && errno == EAGAIN)
		for (int i = 0; i < 16; i++)
			poll_cq(&pair->endpoint);
	if (received != 1)
		fail_on_disconnect(pair);
}

void pair_finish(struct pair *pair)
{
	pair_barrier(pair);
	endpoint_close(&pair->endpoint);
	reap_server(pair);
}
