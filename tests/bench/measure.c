// SPDX-License-Identifier: BSD-2-Clause
/*
 * One measurement of one provider, printed as a number. tests/bench/run makes ratios of them.
 *
 *	measure time|work|memory efa|efa-direct|shm|tcp BYTES MESSAGES [STANDING]
 *
 * "time" is a ping-pong between two nodes, in microseconds one way. "work" passes messages between
 * two NICs of one process, for callgrind to count. "memory" is the bytes registered after that.
 * STANDING receives and as many unexpected messages, all of other tags, are there throughout.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#define NAME_SIZE 256
#define MUST(call) must(call, #call)

struct end {
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *endpoint;
	void *descriptor;
	uint8_t *out, *in;
	char name[NAME_SIZE];
	fi_addr_t peer;
	struct fi_context2 contexts[2];
	long completions;
};

static const char *kind;
static bool tagged;
static size_t size;
static uint64_t ignore;

static void must(long result, const char *what)
{
	if (!result)
		return;
	fprintf(stderr, "measure: %s: %s\n", what, fi_strerror((int)labs(result)));
	exit(1);
}

static struct fi_info *find_info(int nic)
{
	const bool is_efa = !strncmp(kind, "efa", 3), is_tcp = !strcmp(kind, "tcp");
	struct fi_info *hints = fi_allocinfo(), *info;

	hints->caps = tagged ? FI_TAGGED : FI_MSG;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup(is_efa ? "efa" : kind);
	hints->fabric_attr->name = is_efa ? strdup(kind) : NULL;
	MUST(fi_getinfo(fi_version(), is_tcp ? "127.0.0.1" : NULL, NULL, is_tcp ? FI_SOURCE : 0,
			hints, &info));
	fi_freeinfo(hints);
	return nic ? info->next : info;
}

static void open_end(struct end *end, int nic)
{
	struct fi_info *info = find_info(nic);
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_mr *mr;

	MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
	MUST(fi_domain(fabric, info, &domain, NULL));
	MUST(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &end->av, NULL));
	MUST(fi_cq_open(
		domain,
		&(struct fi_cq_attr){ .format = tagged ? FI_CQ_FORMAT_TAGGED : FI_CQ_FORMAT_DATA },
		&end->cq, NULL));
	MUST(fi_endpoint(domain, info, &end->endpoint, NULL));
	MUST(fi_ep_bind(end->endpoint, &end->av->fid, 0));
	MUST(fi_ep_bind(end->endpoint, &end->cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(end->endpoint));
	MUST(fi_getname(&end->endpoint->fid, end->name, &(size_t){ NAME_SIZE }));
	MUST(posix_memalign((void **)&end->out, 4096, 2 * size));
	end->in = end->out + size;
	for (size_t i = 0; i < 2 * size; i++)
		end->out[i] = i < size ? (uint8_t)(i % 251 + 1) : 0;
	MUST(fi_mr_reg(domain, end->out, 2 * size, FI_SEND | FI_RECV, 0, 0, 0, &mr, NULL));
	end->descriptor = fi_mr_desc(mr);
}

static void insert(struct end *end, const char *name)
{
	MUST(fi_av_insert(end->av, name, 1, &end->peer, 0, NULL) != 1);
}

static inline void poll_once(struct end *end)
{
	struct fi_cq_tagged_entry entries[2];
	const ssize_t count = fi_cq_read(end->cq, entries, 2);

	if (count > 0)
		end->completions += count;
	else if (count != -FI_EAGAIN)
		must(count, "fi_cq_read");
}

static inline void await(struct end *end, long count)
{
	while (end->completions < count)
		poll_once(end);
	end->completions -= count;
}

static inline void post_receive(struct end *end)
{
	MUST(tagged ? fi_trecv(end->endpoint, end->in, size, end->descriptor, FI_ADDR_UNSPEC, 1,
			       ignore, &end->contexts[0]) :
		      fi_recv(end->endpoint, end->in, size, end->descriptor, FI_ADDR_UNSPEC,
			      &end->contexts[0]));
}

static inline void post_send(struct end *end)
{
	ssize_t status;

	while ((status = tagged ? fi_tsend(end->endpoint, end->out, size, end->descriptor,
					   end->peer, 1, &end->contexts[1]) :
				  fi_send(end->endpoint, end->out, size, end->descriptor, end->peer,
					  &end->contexts[1])) == -FI_EAGAIN)
		poll_once(end);
	must(status, "a send");
}

static void check_and_close(struct end *end)
{
	must(memcmp(end->in, end->out, size) ? FI_EIO : 0, "what arrived");
	MUST(fi_close(&end->endpoint->fid));
}

/* The first end sends first. Each has its next receive posted before it answers. */
static void bounce(struct end *end, bool first, long rounds)
{
	for (long i = 0; i < rounds; i++) {
		if (!first) {
			await(end, 1);
			post_receive(end);
		}
		post_send(end);
		await(end, 1 + first);
		if (first)
			post_receive(end);
	}
}

static void measure_time(long rounds)
{
	static struct end end;
	struct timespec start, stop;
	char other[NAME_SIZE];
	int sockets[2], status;
	bool first;

	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	first = fork();
	close(sockets[!first]);
	setenv("EFASIM_NODE", first ? "0" : "1", 1);
	open_end(&end, 0);
	post_receive(&end);
	MUST(write(sockets[first], end.name, NAME_SIZE) != NAME_SIZE);
	MUST(recv(sockets[first], other, NAME_SIZE, MSG_WAITALL) != NAME_SIZE);
	insert(&end, other);
	bounce(&end, first, rounds / 4 + 1);
	clock_gettime(CLOCK_MONOTONIC, &start);
	bounce(&end, first, rounds);
	clock_gettime(CLOCK_MONOTONIC, &stop);
	/* The other end may still need this one's acknowledgement. */
	MUST(write(sockets[first], "", 1) != 1);
	while (recv(sockets[first], other, 1, MSG_DONTWAIT) < 0)
		poll_once(&end);
	check_and_close(&end);
	if (!first)
		return;
	MUST(wait(&status) < 0 || status);
	printf("%.4f\n", ((double)(stop.tv_sec - start.tv_sec) * 1e6 +
			  (double)(stop.tv_nsec - start.tv_nsec) / 1e3) /
				 2 / (double)rounds);
}

static inline void pass_one(struct end *from, struct end *to)
{
	post_receive(to);
	post_send(from);
	do {
		poll_once(to);
		poll_once(from);
	} while (!to->completions || !from->completions);
	to->completions = from->completions = 0;
}

/* Callgrind collects only inside this. */
static __attribute__((noinline)) void counted_messages(struct end ends[2], long count)
{
	for (long i = 0; i < count; i++)
		pass_one(&ends[0], &ends[1]);
}

static void leave_standing(struct end ends[2], uint64_t count)
{
	ignore = count ? 0xff00 : 0;
	for (uint64_t i = 1; i <= count; i++) {
		MUST(fi_trecv(ends[1].endpoint, NULL, 0, NULL, FI_ADDR_UNSPEC, i << 16, ignore,
			      NULL));
		MUST(fi_tinject(ends[0].endpoint, NULL, 0, ends[0].peer, i << 16 | 2));
		pass_one(&ends[0], &ends[1]);
	}
}

static void measure_work(long count, uint64_t standing, bool print_memory)
{
	int64_t (*counter)(const char *name) =
		(int64_t(*)(const char *))dlsym(RTLD_DEFAULT, "efasim_counter");
	static struct end ends[2];

	setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 1);
	for (int i = 0; i < 2; i++)
		open_end(&ends[i], i);
	for (int i = 0; i < 2; i++)
		insert(&ends[i], ends[!i].name);
	for (int i = 0; i < 64; i++)
		pass_one(&ends[i % 2], &ends[!(i % 2)]);
	leave_standing(ends, standing);
	counted_messages(ends, count);
	if (print_memory && counter)
		printf("%lld\n", (long long)counter("mr.bytes") / 2);
	for (int i = 0; i < 2; i++)
		check_and_close(&ends[i]);
}

int main(int count, char **words)
{
	if (count != 5 && count != 6) {
		fprintf(stderr,
			"usage: measure time|work|memory efa|efa-direct|shm|tcp BYTES MESSAGES [STANDING]\n");
		return 2;
	}
	alarm(120);
	kind = words[2];
	tagged = strcmp(kind, "efa-direct") != 0;
	size = strtoul(words[3], NULL, 10);
	if (!strcmp(words[1], "time"))
		measure_time(strtol(words[4], NULL, 10));
	else
		measure_work(strtol(words[4], NULL, 10),
			     count == 6 ? strtoul(words[5], NULL, 10) : 0,
			     !strcmp(words[1], "memory"));
	return 0;
}
