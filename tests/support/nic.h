/* SPDX-License-Identifier: BSD-2-Clause */
/* A port is a QP with its PD, CQ and memory, driven through verbs without libfabric. */
#ifndef TESTS_NIC_H
#define TESTS_NIC_H

#include "compat/efadv.h"
#include "harness.h"

#define QKEY 0x1234
#define MTU 8928
#define PORT_MEMORY (4 * MIB)
#define ALL_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

struct port_name {
	union ibv_gid gid;
	uint32_t qp, qkey, rkey;
	uint64_t memory;
};

struct port {
	/* The caller sets these fields, or leaves them zero. */
	int nic;
	bool datagram, unsolicited, with_channel, finite_retries;
	bool one_thread; /* the QP and CQ are in a thread domain */
	uint8_t retries;
	uint32_t sends, receives, completions, inline_size;

	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_qp_ex *builder;
	uint8_t *memory;
	struct ibv_mr *mr;
	struct port_name name, peer;
	struct ibv_ah *ah;
};

struct ibv_context *open_nic(int index);
void port_open(struct port *port);
void port_close(struct port *port);

/* Creates a QP for the port, which may be a copy of an open port. */
void port_add_qp(struct port *port);

/* Destroys the port's QP and creates another. */
void port_restart(struct port *port);
void port_connect(struct port *port, const struct port_name *peer);

/* Opens a port and connects it to the other rank's. */
void port_open_to_peer(struct port *port);

/* Opens two ports on the first two NICs of this node, and connects them. */
void port_open_pair(struct port *first, struct port *second);

struct request {
	enum ibv_wr_opcode opcode;
	size_t offset, length, remote_offset;
	uint32_t lkey, rkey; /* 0 means the port's lkey and its peer's rkey */
	void *local;	     /* a local address to use instead of the offset */
	uint32_t immediate;
	uint64_t id;
};

int port_post(struct port *port, struct request request);
void port_receive(struct port *port, size_t offset, size_t length);
struct ibv_wc port_await(struct port *port);

/* Posts a request, waits for it, and returns its vendor_err. */
uint32_t port_run(struct port *port, struct request request);

#define SEND(...) ((struct request){ .opcode = IBV_WR_SEND, __VA_ARGS__ })
#define READ(...) ((struct request){ .opcode = IBV_WR_RDMA_READ, __VA_ARGS__ })
#define WRITE(...) ((struct request){ .opcode = IBV_WR_RDMA_WRITE, __VA_ARGS__ })

#endif
