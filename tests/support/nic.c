// SPDX-License-Identifier: BSD-2-Clause
#include "nic.h"

#include <sys/mman.h>

struct ibv_context *open_nic(int index)
{
	int count;
	struct ibv_device **devices = ibv_get_device_list(&count);
	struct ibv_context *context;

	assert_true(index < count);
	context = ibv_open_device(devices[index]);
	ibv_free_device_list(devices);
	assert_non_null(context);
	return context;
}

static void move_qp_to_rts(struct port *port)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .qkey = QKEY, .port_num = 1, .rnr_retry = port->retries
	};

	assert_int_equal(
		ibv_modify_qp(port->qp, &attr,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY),
		0);
	attr.qp_state = IBV_QPS_RTR;
	assert_int_equal(ibv_modify_qp(port->qp, &attr, IBV_QP_STATE), 0);
	attr.qp_state = IBV_QPS_RTS;
	assert_int_equal(ibv_modify_qp(port->qp, &attr,
				       IBV_QP_STATE | IBV_QP_SQ_PSN |
					       (port->finite_retries ? IBV_QP_RNR_RETRY : 0)),
			 0);
}

static uint32_t capabilities_of(const struct port *port)
{
	struct efadv_device_attr device;

	assert_int_equal(efadv_query_device(port->context, &device, sizeof(device)), 0);
	return device.device_caps;
}

static void create_cq(struct port *port)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = port->completions ? port->completions : 32768,
					    .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD };

	if (!port->one_thread) {
		port->cq = ibv_create_cq(port->context, (int)attr.cqe, port, port->channel, 0);
		return;
	}
	attr.parent_domain = port->pd = ibv_alloc_parent_domain(
		port->context,
		&(struct ibv_parent_domain_init_attr){
			.pd = port->pd,
			.td = ibv_alloc_td(port->context, &(struct ibv_td_init_attr){ 0 }) });
	port->cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(port->context, &attr));
}

void port_add_qp(struct port *port)
{
	const uint32_t capabilities = capabilities_of(port);
	struct efadv_qp_init_attr efa = { .flags = port->unsolicited ? QP_UNSOLICITED_WRITE : 0 };
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = port->cq,
		.recv_cq = port->cq,
		.cap = { port->sends ? port->sends : 256, port->receives ? port->receives : 256, 2,
			 1, port->inline_size ? port->inline_size : 32 },
		.qp_type = port->datagram ? IBV_QPT_UD : IBV_QPT_DRIVER,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = port->pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
	};

	if (!port->datagram && capabilities & DEVICE_HAS_READ)
		attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_READ;
	if (!port->datagram && capabilities & DEVICE_HAS_WRITE)
		attr.send_ops_flags |=
			IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	port->qp = port->datagram ? ibv_create_qp_ex(port->context, &attr) :
				    efadv_create_qp_ex(port->context, &attr, &efa, sizeof(efa));
	assert_non_null(port->qp);
	port->builder = ibv_qp_to_qp_ex(port->qp);
	move_qp_to_rts(port);
}

void port_open(struct port *port)
{
	int access = IBV_ACCESS_LOCAL_WRITE;

	port->context = open_nic(port->nic);
	access |= capabilities_of(port) & DEVICE_HAS_READ ? IBV_ACCESS_REMOTE_READ : 0;
	access |= capabilities_of(port) & DEVICE_HAS_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0;
	port->pd = ibv_alloc_pd(port->context);
	port->channel = port->with_channel ? ibv_create_comp_channel(port->context) : NULL;
	create_cq(port);
	assert_true(port->pd && port->cq);
	port_add_qp(port);
	port->memory =
		mmap(NULL, PORT_MEMORY, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	port->mr = (ibv_reg_mr)(port->pd, port->memory, PORT_MEMORY, access);
	assert_non_null(port->mr);
	port->name = (struct port_name){ .qp = port->qp->qp_num,
					 .qkey = QKEY,
					 .rkey = port->mr->rkey,
					 .memory = (uintptr_t)port->memory };
	assert_int_equal(ibv_query_gid(port->context, 1, 0, &port->name.gid), 0);
}

void port_restart(struct port *port)
{
	assert_int_equal(ibv_destroy_qp(port->qp), 0);
	port_add_qp(port);
}

void port_close(struct port *port)
{
	assert_int_equal(ibv_destroy_qp(port->qp) || ibv_destroy_cq(port->cq) ||
				 ibv_destroy_ah(port->ah) || ibv_dereg_mr(port->mr) ||
				 ibv_dealloc_pd(port->pd) || ibv_close_device(port->context),
			 0);
}

void port_connect(struct port *port, const struct port_name *peer)
{
	port->peer = *peer;
	port->ah = ibv_create_ah(
		port->pd,
		&(struct ibv_ah_attr){ .grh.dgid = peer->gid, .is_global = 1, .port_num = 1 });
	assert_non_null(port->ah);
}

void port_open_to_peer(struct port *port)
{
	struct port_name name;

	port_open(port);
	name = port->name;
	exchange_with_peer(&name, sizeof(name));
	port_connect(port, &name);
	barrier();
}

void port_open_pair(struct port *first, struct port *second)
{
	second->nic = 1;
	port_open(first);
	port_open(second);
	port_connect(first, &second->name);
	port_connect(second, &first->name);
}

int port_post(struct port *port, struct request request)
{
	const uint64_t remote = port->peer.memory + request.remote_offset;
	const uint32_t rkey = request.rkey ? request.rkey : port->peer.rkey;
	struct ibv_qp_ex *qp = port->builder;

	ibv_wr_start(qp);
	qp->wr_id = request.id;
	qp->wr_flags = IBV_SEND_SIGNALED;
	if (request.opcode == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(qp, rkey, remote);
	else if (request.opcode == IBV_WR_RDMA_WRITE && request.immediate)
		ibv_wr_rdma_write_imm(qp, rkey, remote, request.immediate);
	else if (request.opcode == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(qp, rkey, remote);
	else if (request.immediate)
		ibv_wr_send_imm(qp, request.immediate);
	else
		ibv_wr_send(qp);
	ibv_wr_set_sge(qp, request.lkey ? request.lkey : port->mr->lkey,
		       (uintptr_t)(request.local ? request.local : port->memory + request.offset),
		       (uint32_t)request.length);
	ibv_wr_set_ud_addr(qp, port->ah, port->peer.qp, port->peer.qkey);
	return ibv_wr_complete(qp);
}

void port_receive(struct port *port, size_t offset, size_t length)
{
	struct ibv_sge sge = { (uintptr_t)port->memory + offset, (uint32_t)length, port->mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = offset, .sg_list = &sge, .num_sge = 1 }, *bad;

	assert_int_equal(ibv_post_recv(port->qp, &wr, &bad), 0);
}

struct ibv_wc port_await(struct port *port)
{
	struct ibv_wc completion;
	int count;

	while (!(count = ibv_poll_cq(port->cq, 1, &completion)))
		;
	assert_int_equal(count, 1);
	return completion;
}

uint32_t port_run(struct port *port, struct request request)
{
	assert_int_equal(port_post(port, request), 0);
	return port_await(port).vendor_err;
}
