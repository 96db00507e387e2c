// SPDX-License-Identifier: BSD-2-Clause
/* Endpoints, their buffers, and pairs of processes that have one each. */
#include "measure.h"

#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <rdma/fi_cm.h>

#define CUDA(name, types, ...) MUST(((int(*) types)cuda_function(#name))(__VA_ARGS__))
#define CONNECT_TRIES 6000 /* 10 ms apart */

static pid_t child;

void fail(const char *what)
{
	fprintf(stderr, "measure: this went wrong: %s\n", what);
	exit(1);
}

void check_call(long result, const char *call)
{
	if (!result)
		return;
	fprintf(stderr, "measure: %.*s: %s\n", (int)strcspn(call, "("), call,
		fi_strerror((int)labs(result)));
	exit(result == -FI_ENODATA ? FI_ENODATA : 1);
}

void fail_completion(struct end *end, ssize_t status)
{
	struct {
		struct fi_cq_err_entry entry;
		uint64_t newer[2];
	} error = { 0 };

	if (status != -FI_EAVAIL || fi_cq_readerr(end->cq, &error.entry, 0) != 1)
		fail("fi_cq_read");
	fail(fi_cq_strerror(end->cq, error.entry.prov_errno, error.entry.err_data, NULL, 0));
}

double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void *cuda_function(const char *name)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW),
	     *function = driver ? dlsym(driver, name) : NULL;

	if (!function)
		fail("there is no CUDA driver");
	return function;
}

static uint8_t *allocate(size_t size)
{
	void *context, *bytes;

	if (settings.gpu < 0) {
		bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
		MUST(bytes == MAP_FAILED);
		return bytes;
	}
	CUDA(cuInit, (unsigned int), 0);
	CUDA(cuDevicePrimaryCtxRetain, (void **, int), &context, (int)settings.gpu);
	CUDA(cuCtxSetCurrent, (void *), context);
	CUDA(cuMemAlloc_v2, (void **, size_t), &bytes, size);
	return bytes;
}

static void gpu_copy(void *to, const void *from, size_t size)
{
	CUDA(cuMemcpy, (void *, const void *, size_t), to, from, size);
	CUDA(cuStreamSynchronize, (void *), NULL);
}

/* A prime number of bytes, so that data at the wrong offset shows. */
#define PERIOD 4093

static const uint8_t *period_of(unsigned int seed)
{
	static uint8_t bytes[PERIOD];

	for (unsigned int i = 0; i < PERIOD; i++)
		bytes[i] = (uint8_t)((i * 0x9e3779b1U >> 24) + seed * 37);
	return bytes;
}

void data_fill(uint8_t *buffer, size_t size, unsigned int seed)
{
	uint8_t *host = settings.gpu < 0 ? buffer : malloc(size + 1);
	const uint8_t *period = period_of(seed);

	MUST(!host);
	for (size_t at = 0; at < size; at += PERIOD)
		memcpy(host + at, period, size - at < PERIOD ? size - at : PERIOD);
	if (host != buffer) {
		gpu_copy(buffer, host, size);
		free(host);
	}
}

bool data_is_right(const uint8_t *buffer, size_t size, unsigned int seed)
{
	uint8_t *copy = settings.gpu < 0 ? NULL : malloc(size + 1);
	const uint8_t *period = period_of(seed), *host = settings.gpu < 0 ? buffer : copy;
	bool right = true;

	MUST(!host);
	if (copy)
		gpu_copy(copy, buffer, size);
	for (size_t at = 0; at < size && right; at += PERIOD)
		right = !memcmp(host + at, period, size - at < PERIOD ? size - at : PERIOD);
	free(copy);
	return right;
}

/* Returns NULL if the provider does not offer what the settings ask for. */
static struct fi_info *find_info(int nic)
{
	const bool is_efa = !strncmp(settings.fabric, "efa", 3),
		   is_tcp = !strcmp(settings.fabric, "tcp");
	const bool verifies = !strcmp(settings.operation, "all");
	struct fi_info *hints = fi_allocinfo(), *info;
	int status;

	hints->caps = (settings.tagged ? FI_TAGGED : FI_MSG) | (settings.gpu < 0 ? 0 : FI_HMEM) |
		      (strcmp(settings.operation, "send") != 0 ? FI_RMA : 0) |
		      (verifies && settings.tagged ? FI_MSG | FI_ATOMIC : 0);
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading =
		strcmp(settings.threading, "safe") != 0 ? FI_THREAD_DOMAIN : FI_THREAD_SAFE;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_HMEM;
	hints->fabric_attr->prov_name = strdup(is_efa ? "efa" : settings.fabric);
	/* The stock provider of 1.x has one fabric, under other names. */
	if (is_efa && (!settings.tagged || fi_version() >= FI_VERSION(2, 0)))
		hints->fabric_attr->name = strdup(settings.fabric);
	if (settings.domain)
		MUST(asprintf(&hints->domain_attr->name, "%s-rdm", settings.domain) < 0);
	status = fi_getinfo(fi_version(), is_tcp ? "127.0.0.1" : NULL, NULL, is_tcp ? FI_SOURCE : 0,
			    hints, &info);
	fi_freeinfo(hints);
	if (status == -FI_ENODATA)
		return NULL;
	check_call(status, "fi_getinfo");
	/* It also answers to any name. */
	hints = is_efa && !settings.tagged &&
				strcmp(info->fabric_attr->name, settings.fabric) != 0 ?
			NULL :
			fi_dupinfo(nic && info->next ? info->next : info);
	fi_freeinfo(info);
	return hints;
}

static void register_buffers(struct end *end)
{
	const size_t size = (settings.largest + 4095) / 4096 * 4096;
	const bool by_address = end->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
	struct iovec both = { allocate(2 * size), 2 * size };
	/* Newer releases read past the end of this. */
	const struct {
		struct fi_mr_attr attr;
		uint64_t newer[8];
	} request = { { .mr_iov = &both,
			.iov_count = 1,
			.access = FI_SEND | FI_RECV |
				  (end->info->caps & FI_RMA ?
					   FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE :
					   0),
			.iface = settings.gpu < 0 ? FI_HMEM_SYSTEM : FI_HMEM_CUDA,
			.device.cuda = settings.gpu < 0 ? 0 : (int)settings.gpu },
		      { 0 } };

	end->out = both.iov_base;
	end->in = end->out + size;
	TRY(fi_mr_regattr(end->domain, &request.attr, 0, &end->mr));
	end->descriptor = fi_mr_desc(end->mr);
	end->own.key = fi_mr_key(end->mr);
	end->own.out = by_address ? (uintptr_t)end->out : 0;
	end->own.in = end->own.out + size;
	data_fill(end->out, settings.largest, 1);
}

struct fid_ep *end_add_endpoint(const struct end *end)
{
	struct fid_ep *endpoint;

	TRY(fi_endpoint(end->domain, end->info, &endpoint, NULL));
	TRY(fi_ep_bind(endpoint, &end->av->fid, 0));
	TRY(fi_ep_bind(endpoint, &end->cq->fid, FI_TRANSMIT | FI_RECV));
	TRY(fi_enable(endpoint));
	return endpoint;
}

void end_open(struct end *end, int nic)
{
	struct fi_info *info = end->info = end->info ? end->info : find_info(nic);
	struct fid_fabric *fabric;

	check_call(info ? 0 : -FI_ENODATA, "fi_getinfo");
	TRY(fi_fabric(info->fabric_attr, &fabric, NULL));
	TRY(fi_domain(fabric, info, &end->domain, NULL));
	TRY(fi_av_open(end->domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &end->av, NULL));
	TRY(fi_cq_open(end->domain,
		       &(struct fi_cq_attr){ .format = settings.tagged ? FI_CQ_FORMAT_TAGGED :
									 FI_CQ_FORMAT_DATA },
		       &end->cq, NULL));
	end->endpoint = end_add_endpoint(end);
	TRY(fi_getname(&end->endpoint->fid, end->own.name, &(size_t){ NAME_SIZE }));
	register_buffers(end);
}

void end_insert(struct end *end, const char *name)
{
	MUST(fi_av_insert(end->av, name, 1, &end->peer, 0, NULL) != 1);
}

void end_close(struct end *end)
{
	TRY(fi_close(&end->endpoint->fid));
}

static int try_meeting(const struct addrinfo *address, bool waits)
{
	int fd = socket(address->ai_family, SOCK_STREAM, 0), met = -1;

	MUST(fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)));
	if (!waits && !connect(fd, address->ai_addr, address->ai_addrlen))
		return fd;
	if (waits && !bind(fd, address->ai_addr, address->ai_addrlen) && !listen(fd, 1))
		met = accept(fd, NULL, NULL);
	close(fd);
	return met;
}

/* "PORT" or "@HOST:PORT" waits there; "HOST:PORT" connects. */
static void meet_over_tcp(struct end *end)
{
	const char *colon = strrchr(settings.meet, ':');
	const bool waits = !colon || settings.meet[0] == '@';
	char *host =
		colon ? strndup(settings.meet + waits, (size_t)(colon - settings.meet) - waits) :
			NULL;
	struct addrinfo *address;

	MUST(getaddrinfo(host, colon ? colon + 1 : settings.meet,
			 &(struct addrinfo){ .ai_flags = AI_PASSIVE,
					     .ai_family = AF_INET,
					     .ai_socktype = SOCK_STREAM },
			 &address));
	for (int tries = 0; (end->socket = try_meeting(address, waits)) < 0; tries++, usleep(10000))
		if (tries == CONNECT_TRIES)
			fail("the other process cannot be met at that address");
	setsockopt(end->socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	end->first = !waits;
	freeaddrinfo(address);
	free(host);
}

void pair_start(struct end *end)
{
	int sockets[2];

	if (settings.meet) {
		meet_over_tcp(end);
	} else {
		MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) || (child = fork()) < 0);
		end->first = child;
		end->socket = sockets[end->first];
		close(sockets[!end->first]);
		if (!child)
			prctl(PR_SET_PDEATHSIG, SIGKILL);
		setenv("EFASIM_NODE", end->first ? "0" : "1", 1);
	}
	alarm(600);
	if (!end->first && settings.peer && !strcmp(settings.peer, "stock"))
		unsetenv("FI_PROVIDER_PATH");
}

/* The other's reason for leaving, if it is a child, is this one's too. */
static _Noreturn void notice_departure(void)
{
	int status;

	if (child && waitpid(child, &status, 0) == child && WIFEXITED(status) &&
	    WEXITSTATUS(status))
		exit(WEXITSTATUS(status));
	fail("the other process has gone");
}

void pair_connect(struct end *end)
{
	bool offered = (end->info = find_info(0));

	/* If either cannot, both end with the status that says so. */
	if (send(end->socket, &offered, 1, MSG_NOSIGNAL) != 1 ||
	    recv(end->socket, &offered, 1, 0) != 1)
		notice_departure();
	check_call(offered ? 0 : -FI_ENODATA, "the other's fi_getinfo");
	end_open(end, 0);
	if (send(end->socket, &end->own, sizeof(end->own), MSG_NOSIGNAL) != sizeof(end->own) ||
	    recv(end->socket, &end->other, sizeof(end->other), MSG_WAITALL) != sizeof(end->other))
		notice_departure();
	end_insert(end, end->other.name);
	pair_meet(end);
}

void pair_meet(struct end *end)
{
	ssize_t got = send(end->socket, "", 1, MSG_NOSIGNAL);
	char byte;

	while (got > 0 && (got = recv(end->socket, &byte, 1, MSG_DONTWAIT)) < 0) {
		got = errno == EAGAIN;
		for (int i = 0; i < 16; i++)
			poll_once(end);
	}
	if (got <= 0)
		notice_departure();
}

void pair_finish(struct end *end)
{
	int status;

	pair_meet(end);
	end_close(end);
	MUST(child && (waitpid(child, &status, 0) < 0 || status));
}
