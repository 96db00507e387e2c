/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A node is an endpoint with its domain, AV and CQ. It uses only libfabric's interface, so it works
 * on any provider.
 */
#ifndef TESTS_NODE_H
#define TESTS_NODE_H

#include "compat/fabric.h"
#include "gpu.h"

#include <rdma/fi_errno.h>

#define OK(call) assert_int_equal(call, 0)

/* Repeats a call, with progress in between, while it returns -FI_EAGAIN. */
#define POST(call)                                       \
	do {                                             \
		ssize_t posted_;                         \
		while ((posted_ = (call)) == -FI_EAGAIN) \
			progress();                      \
		assert_int_equal(posted_, 0);            \
	} while (0)

#define ALL_CAPS \
	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_MULTI_RECV | FI_DIRECTED_RECV | FI_SOURCE)

struct node {
	/* The caller sets these fields, or leaves them zero. */
	uint64_t caps;
	const char *fabric_name;
	uint32_t api;
	int nic;
	bool datagram, selective, with_counter;
	enum fi_threading threading;
	enum fi_wait_obj wait;
	enum fi_cq_wait_cond condition;
	enum fi_cq_format format;
	size_t cq_size;
	void (*change_hints)(struct fi_info *hints);
	void (*before_enabling)(struct fid_ep *endpoint);

	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_cntr *counter;
	struct fid_ep *ep;
	uint8_t name[32];
	fi_addr_t peer;
};

/* Most scenarios use this global node. */
extern struct node node;

struct fi_info *node_hints(const struct node *wanted);

/* Opens a node, and checks that its provider is the one that the scenario names. */
void node_open(struct node *opened);
/* Opens a node as far as fi_enable(), and returns the result of that call. */
int node_try_open(struct node *opened);
void node_close(struct node *opened);
fi_addr_t node_insert(const struct node *into, const void *name);

/* Opens another endpoint on a node's domain and address vector, and gives its name. */
struct fid_ep *open_sibling_endpoint(const struct node *first, struct fid_cq *cq, uint8_t *name);

/* Opens the global node and inserts the other rank's address. */
void connect_nodes(void);

/* Opens the global node with FI_HMEM on the scenario's fabric, and inserts any other rank. */
void open_with_hmem(void);

/* Checks that no completion is left over, and closes the global node. */
void disconnect_nodes(void);

/* Both ranks send and receive once, so that each has the other's handshake. */
void complete_handshake(void);

struct completion {
	struct fi_cq_err_entry entry; /* err is 0 for a success */
	fi_addr_t source;
	char text[256];
};

/* Reads the CQ of every open node, and keeps the completions for the await functions. */
void progress(void);
void progress_for(double seconds);

/* Waits for the oldest completion with that context. await() also requires success. */
struct completion await_completion(const void *context);
struct fi_cq_err_entry await(const void *context);
struct completion await_any(void);
size_t completions_pending(void);

enum memory {
	UNREGISTERED,
	HOST,
	GPU,
	GPU_MAPPED,
	GPU_UNREACHABLE, /* mapped, and not capable of RDMA */
	GPU_MANAGED,
	FOREIGN, /* a dma-buf of simulated GPU memory, registered as FI_HMEM_NEURON */
};

struct buffer {
	uint8_t *bytes;
	size_t size;
	enum memory memory;
	struct fid_mr *mr;
	void *desc;
};

struct remote {
	uint64_t address, key;
};

int try_register(const struct node *owner, void *bytes, size_t size, enum fi_hmem_iface iface,
		 struct fid_mr **mr);
int try_register_dmabuf(const struct node *owner, struct mr_dmabuf dmabuf, enum fi_hmem_iface iface,
			struct fid_mr **mr);

/* Exports the pages of a GPU buffer that starts at a page. The caller closes the descriptor. */
struct mr_dmabuf export_dmabuf(void *bytes, size_t size);

struct buffer buffer_open(enum memory memory, size_t size);
void buffer_close(struct buffer *buffer);
void buffer_fill(const struct buffer *buffer, size_t offset, size_t size, uint64_t seed);
void buffer_check(const struct buffer *buffer, size_t offset, size_t size, uint64_t seed);

/* Tells the other rank where this buffer is, and learns where that rank's is. */
struct remote buffer_share(const struct buffer *buffer);

/* Returns an operation context that is distinct for each number below 65,536. */
void *context_for(size_t number);

#endif
