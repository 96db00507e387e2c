// SPDX-License-Identifier: BSD-2-Clause
#include "tools/verbs/profile.h"

#include "base/base.h"
#include "config/profile_limits.h"
#include "tools/verbs/gpu.h"
#include "tools/verbs/shape.h"

#include <dlfcn.h>

#define MAX_QUEUE_DEPTH 32768
#define MAX_SEND_SGES 2

/* What only a CQ or a QP shows. An older libefa hides its rings, and leaves some of it unknown. */
struct queue_attr {
	bool ordered_128;
	bool knows_cq_doorbell, cq_doorbell;
	bool knows_min_send_queue, knows_send_batch;
	uint32_t min_send_queue, send_batch;
};

static const char *yes_or_no(bool condition)
{
	return condition ? "yes" : "no";
}

static unsigned int port_gbps(const struct ibv_port_attr *port)
{
	/* Verbs gives the width and the speed as one bit each. */
	static const uint8_t lanes[8] = { 1, 4, 8, 12, 2 };
	static const uint8_t lane_gbps[8] = { 2, 5, 10, 10, 14, 25, 50, 100 };

	if (!port->active_width || !port->active_speed)
		return 1;
	return (unsigned int)larger(lanes[__builtin_ctz(port->active_width)] *
					    lane_gbps[__builtin_ctz(port->active_speed)],
				    1);
}

static struct ibv_qp *create_ud_qp(struct ibv_pd *pd, struct ibv_cq *cq, uint32_t depth)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = depth,
			 .max_recv_wr = 1,
			 .max_send_sge = 1,
			 .max_recv_sge = 1 },
		.qp_type = IBV_QPT_UD,
	};
	struct ibv_qp *qp = ibv_create_qp(pd, &attr);

	if (!qp)
		fail_with_errno("cannot create a QP");
	return qp;
}

static void query_smallest_qp(struct ibv_pd *pd, struct ibv_cq *cq, struct queue_attr *attr)
{
	struct ibv_qp *qp = create_ud_qp(pd, cq, 1);
	struct ibv_qp_init_attr created;

	/* Off x86 the second flag is needed, and a libibverbs before 60 refuses it. */
	attr->ordered_128 =
		(ibv_query_qp_data_in_order(qp, IBV_WR_SEND, IN_ORDER_RETURN_CAPS) |
		 ibv_query_qp_data_in_order(qp, IBV_WR_SEND,
					    IN_ORDER_RETURN_CAPS | IN_ORDER_DEVICE_ONLY)) &
		IN_ORDER_128_BYTES;
	attr->knows_min_send_queue =
		!ibv_query_qp(qp, &(struct ibv_qp_attr){ 0 }, IBV_QP_CAP, &created);
	if (attr->knows_min_send_queue && created.cap.max_send_wr > 1)
		attr->min_send_queue = created.cap.max_send_wr;
	ibv_destroy_qp(qp);
}

static void query_largest_qp(const struct device *device, struct ibv_pd *pd, struct ibv_cq *cq,
			     struct queue_attr *attr)
{
	__typeof__(efadv_query_qp_wqs) *query_wqs = dlsym(RTLD_DEFAULT, "efadv_query_qp_wqs");
	struct ibv_qp *qp = create_ud_qp(pd, cq, (uint32_t)device->attr.max_qp_wr);
	struct efadv_wq_attr sq = { 0 }, rq = { 0 };

	attr->knows_send_batch = query_wqs && !query_wqs(qp, &sq, &rq, sizeof(sq));
	if (attr->knows_send_batch && sq.max_batch + 1 < sq.num_entries)
		attr->send_batch = sq.max_batch;
	ibv_destroy_qp(qp);
}

static struct queue_attr query_queues(const struct device *device)
{
	__typeof__(efadv_query_cq) *query_cq = dlsym(RTLD_DEFAULT, "efadv_query_cq");
	struct ibv_pd *pd = ibv_alloc_pd(device->context);
	struct ibv_cq *cq = ibv_create_cq(device->context, 1, NULL, NULL, 0);
	struct efadv_cq_attr ring = { 0 };
	struct queue_attr attr = { 0 };

	if (!pd || !cq)
		fail_with_errno("cannot create a PD and a CQ");
	attr.knows_cq_doorbell = query_cq && !query_cq(cq, &ring, sizeof(ring));
	attr.cq_doorbell = ring.doorbell != NULL;
	query_smallest_qp(pd, cq, &attr);
	query_largest_qp(device, pd, cq, &attr);
	ibv_destroy_cq(cq);
	ibv_dealloc_pd(pd);
	return attr;
}

static void write_nic_section(FILE *out, const struct device *device, int nic_count,
			      const struct queue_attr *queues)
{
	fprintf(out, "\n[nic]\ncount = %d\npart = %#x\ngbps = %u\n", nic_count,
		device->attr.vendor_part_id, port_gbps(&device->port_attr));
	shape_write_nic(out, device);
	fprintf(out, "rdma_read = %s\nrdma_write = %s\nunsolicited_write = %s\nordered_128 = %s\n",
		yes_or_no(device_has(device, DEVICE_HAS_READ)),
		yes_or_no(device_has(device, DEVICE_HAS_WRITE)),
		yes_or_no(device_has(device, DEVICE_HAS_UNSOLICITED_WRITE)),
		yes_or_no(queues->ordered_128));
	if (queues->knows_cq_doorbell)
		fprintf(out, "cq_doorbell = %s\n", yes_or_no(queues->cq_doorbell));
}

/* A limit above what a profile allows is lowered, and the device's value stays as a comment. */
static void write_limit(FILE *out, const char *key, uint64_t value, uint64_t max)
{
	fprintf(out, "%s = %llu", key, (unsigned long long)smaller(value, max));
	if (value > max)
		fprintf(out, " # the device has %llu", (unsigned long long)value);
	fputc('\n', out);
}

/* A libibverbs before 65 cannot tell whether the NIC has completion counters. */
static void write_counter_limit(FILE *out, const struct device *device)
{
	__typeof__(_ibv_query_comp_cntr_caps) *query =
		dlsym(RTLD_DEFAULT, "_ibv_query_comp_cntr_caps");
	struct comp_cntr_caps caps = { 0 };

	if (query)
		write_limit(out, "comp_counters",
			    query(device->context, (void *)&caps, sizeof(caps)) ? 0 :
										  caps.max_counters,
			    SIM_MAX_HANDLES);
}

static void write_limits_section(FILE *out, const struct device *device,
				 const struct queue_attr *queues)
{
	const struct efadv_device_attr *efa = &device->efa_attr;
	const struct ibv_device_attr *attr = &device->attr;

	fputs("\n[limits]\n", out);
	if (queues->knows_min_send_queue)
		fprintf(out, "min_send_queue = %u\n", queues->min_send_queue);
	if (queues->knows_send_batch)
		fprintf(out, "send_batch = %u\n", queues->send_batch);
	write_limit(out, "mtu", device->port_attr.max_msg_sz, SIM_MAX_MTU);
	write_limit(out, "inline", efa->inline_buf_size, SIM_MAX_INLINE);
	write_limit(out, "wide_inline",
		    efa->inline_buf_size_ex > efa->inline_buf_size ? efa->inline_buf_size_ex : 0,
		    SIM_MAX_WIDE_INLINE);
	write_limit(out, "send_queue", efa->max_sq_wr, MAX_QUEUE_DEPTH);
	write_limit(out, "receive_queue", efa->max_rq_wr, MAX_QUEUE_DEPTH);
	write_limit(out, "send_sges", efa->max_sq_sge, MAX_SEND_SGES);
	write_limit(out, "receive_sges", efa->max_rq_sge, SIM_MAX_SGES);
	write_limit(out, "qps", (uint64_t)attr->max_qp, SIM_MAX_HANDLES);
	write_limit(out, "cqs", (uint64_t)attr->max_cq, SIM_MAX_HANDLES);
	write_limit(out, "cq_entries", (uint64_t)attr->max_cqe, MIB);
	write_limit(out, "pds", (uint64_t)attr->max_pd, SIM_MAX_HANDLES);
	write_limit(out, "mrs", (uint64_t)attr->max_mr, SIM_MAX_MRS);
	write_limit(out, "mr_size", attr->max_mr_size, 4 * MIB * MIB);
	write_limit(out, "ahs", (uint64_t)attr->max_ah, SIM_MAX_HANDLES);
	write_counter_limit(out, device);
	if (efa->max_rdma_size)
		fprintf(out, "rdma_size = %u\n", efa->max_rdma_size);
	else
		fputs("rdma_size = 1G (assumed)\n", out);
}

static void write_gpu_section(FILE *out, const struct device *device, int count)
{
	struct gpu_attr gpu;

	fprintf(out, "\n[gpu]\ncount = %d\n", count);
	if (!count)
		return;
	gpu = gpu_query(0);
	fprintf(out, "model = %s\nmemory = %zu\ncapability = %d\ngpudirect = %s\ndmabuf = %s\n",
		gpu.model, gpu.memory, gpu.capability, yes_or_no(gpu_has_p2p(0, device)),
		yes_or_no(gpu.dmabuf));
	shape_write_gpu(out, 0);
}

void profile_write(FILE *out, const struct device *devices, int nic_count)
{
	const struct device *device = &devices[0];
	const int nics = (int)smaller((uint64_t)nic_count, SIM_MAX_NICS);
	const int gpus = (int)smaller((uint64_t)gpu_count(), SIM_MAX_GPUS);
	const struct queue_attr queues = query_queues(device);

	fprintf(out, "[profile]\nformat = %d\ndescription = captured, with firmware %.20s\n",
		SIM_PROFILE_FORMAT, device->attr.fw_ver);
	shape_write_node(out, devices, nics, gpus);
	write_nic_section(out, device, nics, &queues);
	write_limits_section(out, device, &queues);
	fputs("\n[timing]\nlatency_us = 16 (assumed)\nrnr_delay_us = 50 (assumed)\ntimeout_ms = 1000 (assumed)\n",
	      out);
	write_gpu_section(out, device, gpus);
}
