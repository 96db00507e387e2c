// SPDX-License-Identifier: BSD-2-Clause
/*
 * Moves a KV cache as an inference server does: thousands of writes with CQ data, scattered over a
 * large GPU pool that is registered on four NICs. A write that fails is retried on another NIC.
 * The first receiver is killed just before it is done, and its successor gets every block again.
 *
 *	cc kv_cache.c -o kv_cache $(pkg-config --cflags --libs libfabric) -ldl
 *	efasim run --fault nic-down:node=0,nic=2,after=300 -- ./kv_cache
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#define RAILS 4
#define BLOCKS 4096
#define BLOCK_SIZE 16384
#define POOL_SIZE ((size_t)16 << 30)
#define DEPTH 16 /* writes in flight on each rail */

#define MUST(call) ((call) ? (fprintf(stderr, "kv_cache: %s failed\n", #call), exit(1)) : (void)0)
#define CUDA(name, types, ...) MUST(((int(*) types)dlsym(cuda, #name))(__VA_ARGS__))

/* The receiver's addresses and keys. A real server would send them out of band. */
static struct directory {
	atomic_int generation; /* which receiver the other fields describe, from 1 */
	atomic_bool complete;
	uint64_t pool, keys[RAILS];
	char names[RAILS][64];
} * directory;

struct write {
	struct fi_context2 context;
	int block;
	int generation; /* of the write's receiver; 0 while the slot is free */
};

static struct rail {
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fid_mr *mr;
	fi_addr_t peer;
	bool lost;
	struct write writes[DEPTH];
} rails[RAILS];

static void *cuda;
static char *pool;
static int queue[BLOCKS], queued; /* blocks that still have to be written */

/* An odd factor puts each block in a slot of its own. */
static size_t offset_of(uint64_t block, uint64_t factor)
{
	return block * factor % (POOL_SIZE / BLOCK_SIZE) * BLOCK_SIZE;
}

#define AT_SENDER(block) offset_of(block, 40503)
#define AT_RECEIVER(block) offset_of(block, 2654435761)

static const uint32_t *contents_of(uint32_t block)
{
	static uint32_t words[BLOCK_SIZE / 4];

	for (uint32_t i = 0; i < BLOCK_SIZE / 4; i++)
		words[i] = block << 16 | i;
	return words;
}

static void open_rail(struct rail *rail, struct fi_info *info)
{
	const struct {
		struct fi_mr_attr attr;
		uint64_t newer[8]; /* a libfabric that is newer than its headers reads these */
	} request = { { .mr_iov = &(struct iovec){ pool, POOL_SIZE },
			.iov_count = 1,
			.access = FI_WRITE | FI_REMOTE_WRITE,
			.iface = FI_HMEM_CUDA },
		      { 0 } };
	struct fid_fabric *fabric;
	struct fid_domain *domain;

	MUST(fi_fabric(info->fabric_attr, &fabric, NULL) || fi_domain(fabric, info, &domain, NULL));
	MUST(fi_av_open(domain, &(struct fi_av_attr){ 0 }, &rail->av, NULL));
	MUST(fi_cq_open(domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_DATA }, &rail->cq,
			NULL));
	MUST(fi_endpoint(domain, info, &rail->ep, NULL) || fi_ep_bind(rail->ep, &rail->av->fid, 0));
	MUST(fi_ep_bind(rail->ep, &rail->cq->fid, FI_TRANSMIT | FI_RECV) || fi_enable(rail->ep));
	MUST(fi_mr_regattr(domain, &request.attr, 0, &rail->mr));
}

static void open_node(const char *node)
{
	struct fi_info *hints = fi_allocinfo(), *list, *info;
	void *context;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setenv("EFASIM_NODE", node, 1);
	MUST(!(cuda = dlopen("libcuda.so.1", RTLD_NOW)));
	CUDA(cuInit, (unsigned int), 0);
	CUDA(cuDevicePrimaryCtxRetain, (void **, int), &context, 0);
	CUDA(cuCtxSetCurrent, (void *), context);
	CUDA(cuMemAlloc_v2, (char **, size_t), &pool, POOL_SIZE);
	hints->caps = FI_MSG | FI_RMA | FI_HMEM | FI_REMOTE_COMM;
	hints->mode = FI_CONTEXT;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode = ~3;
	hints->fabric_attr->prov_name = strdup("efa");
	MUST(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &list));
	info = list;
	for (int i = 0; i < RAILS; i++, info = info->next) {
		MUST(!info);
		open_rail(&rails[i], info);
	}
}

static void receive_cache(int generation)
{
	static uint32_t block[BLOCK_SIZE / 4];
	static bool seen[BLOCKS];
	struct fi_cq_data_entry entry;

	open_node("1");
	directory->pool = (uintptr_t)pool;
	for (int i = 0; i < RAILS; i++) {
		directory->keys[i] = fi_mr_key(rails[i].mr);
		MUST(fi_getname(&rails[i].ep->fid, directory->names[i],
				&(size_t){ sizeof(directory->names[i]) }));
	}
	directory->generation = generation;
	for (int count = 0, turn = 0; count < BLOCKS; turn = (turn + 1) % RAILS) {
		if (fi_cq_read(rails[turn].cq, &entry, 1) != 1)
			continue;
		MUST(entry.data >= BLOCKS);
		CUDA(cuMemcpy, (void *, const void *, size_t), block,
		     pool + AT_RECEIVER(entry.data), BLOCK_SIZE);
		MUST(memcmp(block, contents_of((uint32_t)entry.data), BLOCK_SIZE));
		/* A write that timed out may have arrived all the same. */
		count += !seen[entry.data];
		seen[entry.data] = true;
		if (generation == 1 && count == BLOCKS - DEPTH / 2)
			raise(SIGKILL);
	}
	printf("receiver %d has checked all %d blocks\n", generation, BLOCKS);
	directory->complete = true;
}

static void insert_receiver(int generation)
{
	for (int i = 0; i < RAILS; i++) {
		MUST(generation > 1 && fi_av_remove(rails[i].av, &rails[i].peer, 1, 0));
		MUST(fi_av_insert(rails[i].av, directory->names[i], 1, &rails[i].peer, 0, NULL) !=
		     1);
	}
	for (queued = 0; queued < BLOCKS; queued++)
		queue[queued] = queued;
}

/* Blocks are striped over the rails, and a lost rail's go to the next. */
static const struct rail *rail_of(int block)
{
	for (int i = 0; i < RAILS; i++)
		if (!rails[(block + i) % RAILS].lost)
			return &rails[(block + i) % RAILS];
	fputs("kv_cache: every NIC is lost\n", stderr);
	exit(1);
}

static void post_writes(struct rail *rail, int generation)
{
	for (struct write *write = rail->writes;
	     write < rail->writes + DEPTH && queued && rail_of(queue[queued - 1]) == rail;
	     write++) {
		const uint64_t block = (uint64_t)queue[queued - 1];
		const ssize_t status =
			write->generation ?
				-FI_EAGAIN :
				fi_writedata(rail->ep, pool + AT_SENDER(block), BLOCK_SIZE,
					     fi_mr_desc(rail->mr), block, rail->peer,
					     directory->pool + AT_RECEIVER(block),
					     directory->keys[rail - rails], write);

		MUST(status && status != -FI_EAGAIN);
		if (!status) {
			write->block = queue[--queued];
			write->generation = generation;
		}
	}
}

static void reap_write(struct rail *rail, int generation)
{
	struct {
		struct fi_cq_err_entry entry;
		uint64_t newer[2];
	} found = { 0 };
	const ssize_t count = fi_cq_read(rail->cq, &found.entry, 1);
	struct write *write;

	if (count != 1 && (count != -FI_EAVAIL || fi_cq_readerr(rail->cq, &found.entry, 0) != 1))
		return;
	write = found.entry.op_context;
	if ((found.entry.err == FI_ECONNABORTED || found.entry.err == FI_EHOSTUNREACH) &&
	    !rail->lost) {
		printf("NIC %d is lost: %s\n", (int)(rail - rails),
		       fi_cq_strerror(rail->cq, found.entry.prov_errno, found.entry.err_data, NULL,
				      0));
		rail->lost = true;
	}
	/* Any other error says that the receiver is gone, and the next one starts over. */
	if (found.entry.err && rail->lost && write->generation == generation)
		queue[queued++] = write->block;
	write->generation = 0;
}

static void send_cache(void)
{
	open_node("0");
	for (uint32_t block = 0; block < BLOCKS; block++)
		CUDA(cuMemcpy, (void *, const void *, size_t), pool + AT_SENDER(block),
		     contents_of(block), BLOCK_SIZE);
	CUDA(cuStreamSynchronize, (void *), NULL);
	for (int generation = 0, turn = 0; !directory->complete; turn = (turn + 1) % RAILS) {
		if (generation < directory->generation)
			insert_receiver(++generation);
		post_writes(&rails[turn], generation);
		reap_write(&rails[turn], generation);
	}
}

int main(void)
{
	int status, generation = 0;
	pid_t receiver = 0, ended = 0;

	setvbuf(stdout, NULL, _IOLBF, 0);
	directory = mmap(NULL, sizeof(*directory), PROT_READ | PROT_WRITE,
			 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (!fork()) {
		send_cache();
		return 0;
	}
	for (; ended >= 0; ended = wait(&status)) {
		const bool was_killed =
			ended && ended == receiver && generation == 1 && WIFSIGNALED(status);

		MUST(ended && status && !was_killed);
		if (was_killed)
			puts("receiver 1 was killed");
		if ((!ended || was_killed) && (generation++, !(receiver = fork()))) {
			receive_cache(generation);
			return 0;
		}
	}
	return 0;
}
