// SPDX-License-Identifier: BSD-2-Clause
/*
 * The device-behaviour tests. Each is between two new queue pairs of one NIC, and prints what
 * happened without judging it: `efasim capture` compares a real device's lines with the
 * simulator's.
 */
#include "tools/examine.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define QKEY 0x1234
#define DEPTH 5
#define MEMORY (128 * KIB)
#define PATIENCE 15000 /* milliseconds */

/* What is not set is as for a right send of 8 bytes, with a receive posted. */
struct trial {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t length, room, lkey, rkey, qp, qkey, flags;
	bool datagram, no_receive, no_route_back, inlined;
	int repeats;
};

struct side {
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct ibv_ah *ah;
};

static const struct examined *nic;
static uint8_t memory[MEMORY] __attribute__((aligned(4096)));

static bool has(unsigned int capability)
{
	return nic->efa.capabilities & capability;
}

static void start(struct ibv_qp *qp, bool datagram)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .qkey = QKEY, .port_num = 1 };

	errno = ibv_modify_qp(qp, &attr,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	attr.qp_state = IBV_QPS_RTR;
	errno = errno ? errno : ibv_modify_qp(qp, &attr, IBV_QP_STATE);
	attr.qp_state = IBV_QPS_RTS;
	errno = errno ? errno :
			ibv_modify_qp(
				qp, &attr,
				IBV_QP_STATE | IBV_QP_SQ_PSN |
					(!datagram && has(EFA_CAN_RETRY) ? IBV_QP_RNR_RETRY : 0));
	if (errno)
		give_up("cannot start a queue pair");
}

static struct side open_side(bool datagram, bool with_route)
{
	const bool reads = !datagram && has(EFA_CAN_READ), writes = !datagram && has(EFA_CAN_WRITE);
	struct side side = { .pd = ibv_alloc_pd(nic->context),
			     .cq = ibv_create_cq(nic->context, 256, NULL, NULL, 0) };
	struct ibv_ah_attr route = { .is_global = 1, .port_num = 1 };
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = side.cq,
		.recv_cq = side.cq,
		.pd = side.pd,
		.cap = { DEPTH, DEPTH, 1, 1, nic->efa.inline_size },
		.qp_type = datagram ? IBV_QPT_UD : IBV_QPT_DRIVER,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.send_ops_flags =
			IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM |
			(reads ? IBV_QP_EX_WITH_RDMA_READ : 0) |
			(writes ? IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM :
				  0),
	};

	if (!side.pd || !side.cq || ibv_query_gid(nic->context, 1, 0, &route.grh.dgid))
		give_up("cannot make a domain and a completion queue");
	side.qp = datagram ? ibv_create_qp_ex(nic->context, &attr) :
			     efadv_create_qp_ex(nic->context, &attr, &(struct efa_qp_attr){ 0 },
						offsetof(struct efa_qp_attr, wr_flags));
	side.mr = ibv_reg_mr(side.pd, memory, MEMORY,
			     IBV_ACCESS_LOCAL_WRITE | (reads ? IBV_ACCESS_REMOTE_READ : 0) |
				     (writes ? IBV_ACCESS_REMOTE_WRITE : 0));
	side.ah = with_route ? ibv_create_ah(side.pd, &route) : NULL;
	if (!side.qp || !side.mr || (with_route && !side.ah))
		give_up("cannot make a queue pair with a region and an address handle");
	start(side.qp, datagram);
	return side;
}

static void close_side(const struct side *side)
{
	ibv_destroy_qp(side->qp);
	if (side->ah)
		ibv_destroy_ah(side->ah);
	ibv_dereg_mr(side->mr);
	ibv_destroy_cq(side->cq);
	ibv_dealloc_pd(side->pd);
}

static int post(const struct trial *trial, const struct side *from, const struct side *to)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(from->qp);
	const uint32_t length = trial->length ? trial->length : 8,
		       rkey = to->mr->rkey ^ trial->rkey;
	const uint64_t far = (uintptr_t)memory + MEMORY / 2;

	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED ^ trial->flags;
	if (trial->opcode == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(qp, rkey, far);
	else if (trial->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		ibv_wr_rdma_write_imm(qp, rkey, far, 7);
	else
		ibv_wr_send(qp);
	if (trial->inlined)
		ibv_wr_set_inline_data(qp, memory, length);
	else
		ibv_wr_set_sge(qp, from->mr->lkey ^ trial->lkey, (uintptr_t)memory, length);
	ibv_wr_set_ud_addr(qp, from->ah, trial->qp ? trial->qp : to->qp->qp_num,
			   QKEY ^ trial->qkey);
	return ibv_wr_complete(qp);
}

static void print_completion(const char *whose, const struct side *side, int milliseconds)
{
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(side->cq, 1, &wc)) && milliseconds--)
		usleep(1000);
	printf(" %s", whose);
	if (count <= 0)
		printf(" nothing;");
	else if (wc.status)
		printf(" status %d, vendor_err %u;", wc.status, wc.vendor_err);
	else if (wc.opcode & IBV_WC_RECV)
		printf(" opcode %d, %u bytes, %s sender;", wc.opcode, wc.byte_len,
		       wc.slid == EFA_NO_AH ? "unknown" : "known");
	else
		printf(" opcode %d;", wc.opcode);
}

static void run(const struct trial *trial)
{
	const struct side from = open_side(trial->datagram, true),
			  to = open_side(trial->datagram, !trial->no_route_back);
	struct ibv_sge room = { (uintptr_t)memory + MEMORY / 2, trial->room ? trial->room : 32768,
				to.mr->lkey };
	struct ibv_recv_wr receive = { .sg_list = &room, .num_sge = 1 }, *bad;
	int error = trial->no_receive ? 0 : ibv_post_recv(to.qp, &receive, &bad), posted = 0;

	printf("%s:", trial->name);
	while (!error && posted <= trial->repeats)
		posted += !(error = post(trial, &from, &to));
	if (error) {
		printf(" request %d is refused with errno %d\n", posted + 1, error);
	} else {
		print_completion("sender gets", &from, PATIENCE);
		print_completion("receiver", &to, 20);
		printf(" then %s\n",
		       post(&(struct trial){ 0 }, &from, &to) ? "unusable" : "usable");
	}
	close_side(&from);
	close_side(&to);
}

static void try_registration(const char *name, void *address, size_t length, int access)
{
	struct ibv_pd *pd = ibv_alloc_pd(nic->context);
	struct ibv_mr *mr = pd ? ibv_reg_mr(pd, address, length, access) : NULL;

	printf(mr ? "registering %s: accepted\n" : "registering %s: errno %d\n", name, errno);
	if (mr)
		ibv_dereg_mr(mr);
	if (pd)
		ibv_dealloc_pd(pd);
}

void print_behaviour(const struct examined *examined)
{
	const uint32_t too_long = examined->port.max_msg_sz + 1, wrong_key = 1U << 20;
	const struct trial trials[] = {
		{ .name = "a send" },
		{ "a send from a NIC that the receiver has no handle for", .no_route_back = true },
		{ "a send with a bad key", .lkey = wrong_key },
		{ "a send beyond the MTU", .length = too_long },
		{ "a send beyond its receive", .length = 100, .room = 50 },
		{ "a send with no receive and no retries", .no_receive = true },
		{ "a send to no queue pair", .qp = (uint32_t)examined->device.max_qp - 1 },
		{ "a send with a wrong qkey", .qkey = 1 },
		{ "an unsignaled send", .flags = IBV_SEND_SIGNALED },
		{ "too much inline", .length = examined->efa.inline_size + 1U, .inlined = true },
		{ "more sends than a queue of 5 holds", .repeats = 100 },
		{ "a datagram", .datagram = true },
		{ "a datagram with no receive", .datagram = true, .no_receive = true },
		{ "a read", IBV_WR_RDMA_READ, .length = 8 },
		{ "a read with a bad key", IBV_WR_RDMA_READ, .rkey = wrong_key },
		{ "a read from a target that has no handle", IBV_WR_RDMA_READ,
		  .no_route_back = true },
		{ "a write with immediate", IBV_WR_RDMA_WRITE_WITH_IMM, .length = 8 },
		{ "a write with immediate and no receive", IBV_WR_RDMA_WRITE_WITH_IMM,
		  .no_receive = true },
	};
	void *read_only = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	nic = examined;
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (const struct trial *trial = trials; trial < trials + ARRAY_SIZE(trials); trial++)
		if (trial->opcode == IBV_WR_RDMA_READ ?
			    has(EFA_CAN_READ) :
			    trial->opcode != IBV_WR_RDMA_WRITE_WITH_IMM || has(EFA_CAN_WRITE))
			run(trial);
	try_registration("no bytes", memory, 0, 0);
	try_registration("read-only memory to write to", read_only, 4096, IBV_ACCESS_LOCAL_WRITE);
	try_registration("for remote reads", memory, 8, IBV_ACCESS_REMOTE_READ);
	try_registration("for remote writes alone", memory, 8, IBV_ACCESS_REMOTE_WRITE);
	try_registration("for atomics", memory, 8,
			 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
}
