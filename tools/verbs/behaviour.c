// SPDX-License-Identifier: BSD-2-Clause
#include "tools/verbs/behaviour.h"

#include "tools/record.h"

#include <sys/mman.h>
#include <unistd.h>

#define QKEY 0x1234
#define QUEUE_DEPTH 5
#define CQ_DEPTH 256
#define MEMORY_SIZE (128 << 10)
#define WRONG_KEY_BITS (1U << 20)
#define UNKNOWN_AH 0xffff /* in a receive's slid */
#define SENDER_WAIT_MS 15000
#define RECEIVER_WAIT_MS 20

enum request {
	REQUEST_SEND,
	REQUEST_READ,
	REQUEST_WRITE_WITH_IMM,
};

/* A test says how it differs from one valid SRD send of 8 bytes, with a receive posted. */
struct test {
	const char *name;
	enum request request;
	uint32_t length, receive_length, remote_qpn;
	uint32_t lkey_xor, rkey_xor, qkey_xor;
	bool ud, no_receive, receiver_has_no_ah, is_inline, unsignaled;
	int repeats;
};

/* Each test has two new QPs on the one NIC. */
struct test_qp {
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct ibv_ah *ah;
};

/* The sender uses the first half, and the receiver the second. */
static uint8_t memory[MEMORY_SIZE] __attribute__((aligned(4096)));
#define RECEIVER_MEMORY ((uintptr_t)memory + MEMORY_SIZE / 2)

static void modify_qp(struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
	struct ibv_qp_attr attr = { .qp_state = state, .qkey = QKEY, .port_num = 1 };

	errno = ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask);
	if (errno)
		fail_with_errno("cannot bring a QP to RTS");
}

static struct ibv_qp *create_qp(const struct device *device, const struct test_qp *owner, bool ud)
{
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = owner->cq,
		.recv_cq = owner->cq,
		.pd = owner->pd,
		.cap = { .max_send_wr = QUEUE_DEPTH,
			 .max_recv_wr = QUEUE_DEPTH,
			 .max_send_sge = 1,
			 .max_recv_sge = 1,
			 .max_inline_data = device->efa_attr.inline_buf_size },
		.qp_type = ud ? IBV_QPT_UD : IBV_QPT_DRIVER,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
	};
	struct efadv_qp_init_attr srd_attr = { 0 };

	if (ud)
		return ibv_create_qp_ex(device->context, &attr);
	if (device_has(device, DEVICE_HAS_READ))
		attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_READ;
	if (device_has(device, DEVICE_HAS_WRITE))
		attr.send_ops_flags |=
			IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
	return efadv_create_qp_ex(device->context, &attr, &srd_attr, sizeof(srd_attr));
}

static struct test_qp test_qp_open(const struct device *device, bool ud, bool with_ah)
{
	const bool has_rnr_retry = !ud && device_has(device, DEVICE_HAS_RNR_RETRY);
	struct test_qp side = { .pd = ibv_alloc_pd(device->context),
				.cq = ibv_create_cq(device->context, CQ_DEPTH, NULL, NULL, 0) };
	struct ibv_ah_attr ah_attr = { .is_global = 1, .port_num = 1 };
	int access = IBV_ACCESS_LOCAL_WRITE;

	if (!side.pd || !side.cq || ibv_query_gid(device->context, 1, 0, &ah_attr.grh.dgid))
		fail_with_errno("cannot create a PD and a CQ");
	if (!ud && device_has(device, DEVICE_HAS_READ))
		access |= IBV_ACCESS_REMOTE_READ;
	if (!ud && device_has(device, DEVICE_HAS_WRITE))
		access |= IBV_ACCESS_REMOTE_WRITE;
	side.qp = create_qp(device, &side, ud);
	side.mr = ibv_reg_mr(side.pd, memory, MEMORY_SIZE, access);
	side.ah = with_ah ? ibv_create_ah(side.pd, &ah_attr) : NULL;
	if (!side.qp || !side.mr || (with_ah && !side.ah))
		fail_with_errno("cannot create a QP with an MR and an AH");
	modify_qp(side.qp, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
	modify_qp(side.qp, IBV_QPS_RTR, 0);
	/* The RNR retry count is 0, so that a missing receive fails the send at once. */
	modify_qp(side.qp, IBV_QPS_RTS, IBV_QP_SQ_PSN | (has_rnr_retry ? IBV_QP_RNR_RETRY : 0));
	return side;
}

static void test_qp_close(const struct test_qp *side)
{
	ibv_destroy_qp(side->qp);
	if (side->ah)
		ibv_destroy_ah(side->ah);
	ibv_dereg_mr(side->mr);
	ibv_destroy_cq(side->cq);
	ibv_dealloc_pd(side->pd);
}

static int post_receive_wr(const struct test *test, const struct test_qp *receiver)
{
	struct ibv_sge sge = { .addr = RECEIVER_MEMORY,
			       .length = test->receive_length ? test->receive_length : 32768,
			       .lkey = receiver->mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad_wr;

	return ibv_post_recv(receiver->qp, &wr, &bad_wr);
}

static int post_send_wr(const struct test *test, const struct test_qp *sender,
			const struct test_qp *receiver)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(sender->qp);
	const uint32_t length = test->length ? test->length : 8;
	const uint32_t rkey = receiver->mr->rkey ^ test->rkey_xor;

	ibv_wr_start(qp);
	qp->wr_flags = test->unsignaled ? 0 : IBV_SEND_SIGNALED;
	if (test->request == REQUEST_READ)
		ibv_wr_rdma_read(qp, rkey, RECEIVER_MEMORY);
	else if (test->request == REQUEST_WRITE_WITH_IMM)
		ibv_wr_rdma_write_imm(qp, rkey, RECEIVER_MEMORY, 7);
	else
		ibv_wr_send(qp);
	if (test->is_inline)
		ibv_wr_set_inline_data(qp, memory, length);
	else
		ibv_wr_set_sge(qp, sender->mr->lkey ^ test->lkey_xor, (uintptr_t)memory, length);
	ibv_wr_set_ud_addr(qp, sender->ah,
			   test->remote_qpn ? test->remote_qpn : receiver->qp->qp_num,
			   QKEY ^ test->qkey_xor);
	return ibv_wr_complete(qp);
}

static json_t *await_cqe(struct ibv_cq *cq, int milliseconds)
{
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(cq, 1, &wc)) && milliseconds--)
		usleep(1000);
	if (count <= 0)
		return json_null();
	if (wc.status)
		return json_pack("{si si}", "status", (int)wc.status, "vendor_err",
				 (int)wc.vendor_err);
	if (wc.opcode & IBV_WC_RECV)
		return json_pack("{si si sb}", "opcode", (int)wc.opcode, "bytes", (int)wc.byte_len,
				 "knows_sender", wc.slid != UNKNOWN_AH);
	return json_pack("{si}", "opcode", (int)wc.opcode);
}

static json_t *post_and_observe(const struct test *test, const struct test_qp *sender,
				const struct test_qp *receiver)
{
	static const struct test valid_send;
	int error = test->no_receive ? 0 : post_receive_wr(test, receiver), posted = 0;
	json_t *sender_cqe, *receiver_cqe;

	while (!error && posted <= test->repeats) {
		error = post_send_wr(test, sender, receiver);
		posted += !error;
	}
	if (error)
		return json_pack("{si si}", "request", posted + 1, "errno", error);
	sender_cqe = await_cqe(sender->cq, SENDER_WAIT_MS);
	receiver_cqe = await_cqe(receiver->cq, RECEIVER_WAIT_MS);
	return json_pack("{so so sb}", "sender", sender_cqe, "receiver", receiver_cqe, "usable",
			 !post_send_wr(&valid_send, sender, receiver));
}

static void write_outcome(const char *behaviour, json_t *outcome)
{
	record_write(json_pack("{ss so}", "behaviour", behaviour, "outcome", outcome));
}

static void run_request_test(const struct device *device, const struct test *test)
{
	struct test_qp sender, receiver;

	if ((test->request == REQUEST_READ && !device_has(device, DEVICE_HAS_READ)) ||
	    (test->request == REQUEST_WRITE_WITH_IMM && !device_has(device, DEVICE_HAS_WRITE)))
		return;
	sender = test_qp_open(device, test->ud, true);
	receiver = test_qp_open(device, test->ud, !test->receiver_has_no_ah);
	write_outcome(test->name, post_and_observe(test, &sender, &receiver));
	test_qp_close(&sender);
	test_qp_close(&receiver);
}

static void run_request_tests(const struct device *device)
{
	const struct test tests[] = {
		{ .name = "a send" },
		{ "a send from a NIC that the receiver has no handle for",
		  .receiver_has_no_ah = true },
		{ "a send with a bad key", .lkey_xor = WRONG_KEY_BITS },
		{ "a send beyond the MTU", .length = device->port_attr.max_msg_sz + 1 },
		{ "a send beyond its receive", .length = 100, .receive_length = 50 },
		{ "a send with no receive and no retries", .no_receive = true },
		{ "a send to no queue pair", .remote_qpn = (uint32_t)device->attr.max_qp - 1 },
		{ "a send with a wrong qkey", .qkey_xor = 1 },
		{ "an unsignaled send", .unsignaled = true },
		{ "too much inline", .length = device->efa_attr.inline_buf_size + 1U,
		  .is_inline = true },
		{ "more sends than a queue of 5 holds", .repeats = 100 },
		{ "a datagram", .ud = true },
		{ "a datagram with no receive", .ud = true, .no_receive = true },
		{ "a read", .request = REQUEST_READ },
		{ "a read with a bad key", .request = REQUEST_READ, .rkey_xor = WRONG_KEY_BITS },
		{ "a read from a target that has no handle", .request = REQUEST_READ,
		  .receiver_has_no_ah = true },
		{ "a write with immediate", .request = REQUEST_WRITE_WITH_IMM },
		{ "a write with immediate and no receive", .request = REQUEST_WRITE_WITH_IMM,
		  .no_receive = true },
		{ 0 },
	};

	for (const struct test *test = tests; test->name; test++)
		run_request_test(device, test);
}

static void run_registration_test(const struct device *device, const char *name, void *address,
				  size_t length, int access)
{
	struct ibv_pd *pd = ibv_alloc_pd(device->context);
	struct ibv_mr *mr = pd ? ibv_reg_mr(pd, address, length, access) : NULL;

	write_outcome(name, json_pack("{si}", "errno", mr ? 0 : errno));
	if (mr)
		ibv_dereg_mr(mr);
	if (pd)
		ibv_dealloc_pd(pd);
}

void behaviour_run_tests(const struct device *device)
{
	void *read_only = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	run_request_tests(device);
	run_registration_test(device, "registering no bytes", memory, 0, 0);
	run_registration_test(device, "registering read-only memory to write to", read_only, 4096,
			      IBV_ACCESS_LOCAL_WRITE);
	run_registration_test(device, "registering for remote reads", memory, 8,
			      IBV_ACCESS_REMOTE_READ);
	run_registration_test(device, "registering for remote writes alone", memory, 8,
			      IBV_ACCESS_REMOTE_WRITE);
	run_registration_test(device, "registering for atomics", memory, 8,
			      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
}
