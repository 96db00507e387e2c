// SPDX-License-Identifier: BSD-2-Clause
/*
 * Two processes on two simulated nodes exchange GPU buffers, and check every byte. The demo is an
 * ordinary libfabric program, except that it asks the simulator's counters which way the data went.
 *
 *	efasim run -- efakit-demo
 *	efasim run --fault no-p2p -- efakit-demo
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <efakit.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#define LARGEST ((size_t)64 << 20)
#define NAME_SIZE 64

/* CUDA's driver API, found at run time so that no toolkit is needed. */
static struct {
	int (*init)(unsigned int flags);
	int (*retain_context)(void **context, int gpu);
	int (*set_context)(void *context);
	int (*allocate)(void **address, size_t size);
	int (*release)(void *address);
	int (*copy)(void *to, const void *from, size_t size);
} cuda;

static int64_t (*counter)(const char *name);

struct node {
	int number, socket;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *endpoint;
	struct fid_mr *mr;
	struct efakit_domain_ops *efakit;
	fi_addr_t peer;
	uint8_t *gpu;  /* sends leave from the first half, and receives land in the second */
	uint8_t *host; /* where the pattern is made and checked */
};

static void must(long result, const char *what)
{
	if (!result)
		return;
	fprintf(stderr, "demo: %s failed: %s (%ld)\n", what,
		result < 0 ? fi_strerror((int)-result) : "error", result);
	exit(1);
}

#define MUST(call) must(call, #call)

static void *find_function(void *library, const char *name)
{
	void *function = dlsym(library, name);

	if (!function) {
		fprintf(stderr, "demo: there is no %s; start this with `efasim run --`\n", name);
		exit(1);
	}
	return function;
}

static void exchange_with_peer(const struct node *node, void *data, size_t size)
{
	MUST(write(node->socket, data, size) != (ssize_t)size);
	MUST(recv(node->socket, data, size, MSG_WAITALL) != (ssize_t)size);
}

static void open_fabric(struct node *node)
{
	struct fi_info *hints = fi_allocinfo();
	char name[NAME_SIZE] = "";

	hints->caps = FI_TAGGED | FI_HMEM;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode =
		FI_MR_HMEM | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("efa");
	MUST(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &node->info));
	fi_freeinfo(hints);
	MUST(fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
	MUST(fi_domain(node->fabric, node->info, &node->domain, NULL));
	MUST(fi_open_ops(&node->domain->fid, EFAKIT_DOMAIN_OPS, 0, (void **)&node->efakit, NULL));
	MUST(fi_av_open(node->domain, &(struct fi_av_attr){ 0 }, &node->av, NULL));
	MUST(fi_cq_open(node->domain, &(struct fi_cq_attr){ 0 }, &node->cq, NULL));
	MUST(fi_endpoint(node->domain, node->info, &node->endpoint, NULL));
	MUST(fi_ep_bind(node->endpoint, &node->av->fid, 0));
	MUST(fi_ep_bind(node->endpoint, &node->cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(node->endpoint));
	MUST(fi_getname(&node->endpoint->fid, name, &(size_t){ sizeof(name) }));
	exchange_with_peer(node, name, sizeof(name));
	MUST(fi_av_insert(node->av, name, 1, &node->peer, 0, NULL) != 1);
}

static void open_gpu(struct node *node)
{
	void *library = dlopen("libcuda.so.1", RTLD_NOW), *context;

	cuda.init = find_function(library, "cuInit");
	cuda.retain_context = find_function(library, "cuDevicePrimaryCtxRetain");
	cuda.set_context = find_function(library, "cuCtxSetCurrent");
	cuda.allocate = find_function(library, "cuMemAlloc_v2");
	cuda.release = find_function(library, "cuMemFree_v2");
	cuda.copy = find_function(library, "cuMemcpy");
	MUST(cuda.init(0));
	MUST(cuda.retain_context(&context, 0));
	MUST(cuda.set_context(context));
	MUST(cuda.allocate((void **)&node->gpu, 2 * LARGEST));
	MUST(!(node->host = malloc(LARGEST)));
	MUST(fi_mr_regattr(
		node->domain,
		&(struct fi_mr_attr){ .mr_iov = &(struct iovec){ node->gpu, 2 * LARGEST },
				      .iov_count = 1,
				      .access = FI_SEND | FI_RECV,
				      .iface = FI_HMEM_CUDA },
		0, &node->mr));
}

static void show_verdict(const struct node *node, const char *when)
{
	static const char *const verdicts[] = { "unknown", "supported", "unsupported" };
	const char *reason;
	const enum efakit_p2p_verdict verdict =
		node->efakit->p2p_verdict(node->domain, FI_HMEM_CUDA, 0, &reason);

	if (node->number == 0)
		printf("  %s: P2P is %s (%s)\n    CUDA contexts: %ld, GPU registration calls: %ld\n",
		       when, verdicts[verdict], reason, (long)counter("cuda.contexts"),
		       (long)counter("mr.gpu_attempts"));
}

static void await_completions(const struct node *node, int count)
{
	struct fi_cq_err_entry error = { 0 };
	struct fi_cq_entry entry;

	while (count) {
		const ssize_t result = fi_cq_read(node->cq, &entry, 1);

		if (result == -FI_EAVAIL && fi_cq_readerr(node->cq, &error, 0) == 1)
			must(-error.err,
			     fi_cq_strerror(node->cq, error.prov_errno, error.err_data, NULL, 0));
		count -= result == 1;
	}
}

/* Node 0 sends, and node 1 sends back. Returns the seconds that each way took. */
static double round_trips(const struct node *node, size_t size, int count)
{
	void *descriptor = fi_mr_desc(node->mr);
	struct timespec start, end;

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (int i = 0; i < count; i++) {
		MUST(fi_trecv(node->endpoint, node->gpu + LARGEST, size, descriptor, FI_ADDR_UNSPEC,
			      size, 0, NULL));
		await_completions(node, node->number);
		MUST(fi_tsend(node->endpoint, node->gpu, size, descriptor, node->peer, size, NULL));
		await_completions(node, 2 - node->number);
	}
	clock_gettime(CLOCK_MONOTONIC, &end);
	return ((double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) / 1e9) /
	       count / 2;
}

static uint8_t pattern(size_t at, size_t size, int sender)
{
	return (uint8_t)(at * 131 + (at >> 12) + size % 251 + (size_t)sender * 77);
}

static void transfer_and_report(const struct node *node, size_t size)
{
	static const char *const names[] = { "nic.gpu_bytes", "nic.reads", "nic.sends",
					     "gdr.copies", "cuda.copies" };
	const int count = size > (1 << 20) ? 3 : 100;
	int64_t each[sizeof(names) / sizeof(names[0])];
	double seconds;

	for (size_t at = 0; at < size; at++)
		node->host[at] = pattern(at, size, node->number);
	MUST(cuda.copy(node->gpu, node->host, size));
	round_trips(node, size, 1);
	for (size_t i = 0; i < sizeof(each) / sizeof(each[0]); i++)
		each[i] = counter(names[i]);
	seconds = round_trips(node, size, count);
	for (size_t i = 0; i < sizeof(each) / sizeof(each[0]); i++)
		each[i] = (counter(names[i]) - each[i] + count / 2) / count;
	MUST(cuda.copy(node->host, node->gpu + LARGEST, size));
	for (size_t at = 0; at < size; at++)
		must(node->host[at] != pattern(at, size, !node->number), "the check of the data");
	if (node->number == 0)
		printf("  %10zu %11.1f  %-26s %6ld %6ld %8ld %6ld\n", size, seconds * 1e6,
		       !each[0] ? "bounce buffers" :
		       each[1]	? "GPUDirect, RDMA read" :
				  "GPUDirect, sends",
		       (long)each[2], (long)each[1], (long)each[3], (long)each[4]);
}

static void run_node(struct node *node)
{
	static const size_t sizes[] = { 8, 4096, 65536, 1 << 20, LARGEST };
	char done = 0;

	open_fabric(node);
	show_verdict(node, "With the endpoint open");
	open_gpu(node);
	show_verdict(node, "With a GPU buffer registered");
	if (node->number == 0)
		printf("\n  %10s %11s  %-26s %6s %6s %8s %6s\n", "bytes", "one way, us", "path",
		       "sends", "reads", "gdrcopy", "CUDA");
	for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++)
		transfer_and_report(node, sizes[i]);
	if (node->number == 0)
		printf("\n  Requests posted through verbs (verbs.posts): %ld%s\n",
		       (long)counter("verbs.posts"),
		       counter("verbs.posts") ? "" :
						", so the provider drove the NIC's rings itself");
	MUST(fi_close(&node->endpoint->fid));
	exchange_with_peer(node, &done, 1);
	MUST(fi_close(&node->mr->fid));
	MUST(fi_close(&node->cq->fid));
	MUST(fi_close(&node->av->fid));
	MUST(fi_close(&node->domain->fid));
	MUST(fi_close(&node->fabric->fid));
	fi_freeinfo(node->info);
	MUST(cuda.release(node->gpu));
	free(node->host);
}

int main(void)
{
	struct node node = { 0 };
	int sockets[2], status = 0;
	pid_t other;

	counter = find_function(RTLD_DEFAULT, "efasim_counter");
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	other = fork();
	MUST(other < 0);
	/* If node 0 fails, node 1 would go on polling for its messages. */
	if (!other)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	node.number = !other;
	node.socket = sockets[node.number];
	close(sockets[!node.number]);
	/* The simulator reads EFASIM_NODE when the process first uses a device. */
	MUST(setenv("EFASIM_NODE", node.number ? "1" : "0", 1));
	alarm(120);
	run_node(&node);
	if (!other)
		return 0;
	MUST(waitpid(other, &status, 0) != other || status);
	printf("\n  Every byte arrived intact, both ways. The counts are node 0's, for one round trip.\n");
	return 0;
}
