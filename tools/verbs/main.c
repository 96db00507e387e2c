// SPDX-License-Identifier: BSD-2-Clause
/* examine nics|profile|behaviour, for the scripts beside it. */
#include "tools/examine.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MOST_NICS 256
#define SAMPLE (2 * MIB)
#define NO_DEVICE 3

enum {
	CAPABILITY_MAJOR = 75,
	CAPABILITY_MINOR = 76,
	HAS_DMABUF = 124,
};

/* Returns a CUDA error, also if there is no driver. */
#define CUDA(name, types, ...) \
	(cuda_function(#name) ? ((int(*) types)cuda_function(#name))(__VA_ARGS__) : -1)

static struct examined nics[MOST_NICS];
static int nic_count;

void give_up(const char *what)
{
	fprintf(stderr, "efasim: %s: %s\n", what, strerror(errno));
	exit(1);
}

static void *cuda_function(const char *name)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);

	return driver ? dlsym(driver, name) : NULL;
}

static int count_gpus(void)
{
	int count = 0;

	return CUDA(cuInit, (unsigned int), 0) || CUDA(cuDeviceGetCount, (int *), &count) ? 0 :
											    count;
}

static void open_nics(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);

	for (struct ibv_device **device = list; list && *device && nic_count < MOST_NICS;
	     device++) {
		struct examined *nic = &nics[nic_count];

		nic->context = ibv_open_device(*device);
		if (nic->context &&
		    !efadv_query_device(nic->context, &nic->efa, sizeof(nic->efa)) &&
		    !ibv_query_device(nic->context, &nic->device) &&
		    !ibv_query_port(nic->context, 1, (struct _compat_ibv_port_attr *)&nic->port))
			nic_count++;
		else if (nic->context)
			ibv_close_device(nic->context);
	}
	if (list)
		ibv_free_device_list(list);
}

/* The more of their paths in sysfs two devices share, the nearer. Bus numbers break a tie. */
static long nearness(const char *nic_path, int gpu)
{
	char address[32] = "", link[PATH_MAX], path[PATH_MAX];
	const char *nic_address = strrchr(nic_path, '/') + 1;
	long shared = 0, gap;

	CUDA(cuDeviceGetPCIBusId, (char *, int, int), address, sizeof(address), gpu);
	for (char *at = address; *at; at++)
		*at = (char)(*at >= 'A' && *at <= 'F' ? *at - 'A' + 'a' : *at);
	snprintf(link, sizeof(link), "/sys/bus/pci/devices/%s", address);
	for (size_t i = 0; realpath(link, path) && path[i] && path[i] == nic_path[i]; i++)
		shared += path[i] == '/';
	if (!strchr(address, ':') || !strchr(nic_address, ':'))
		return 0;
	gap = strtol(strchr(nic_address, ':') + 1, NULL, 16) + 1 -
	      strtol(strchr(address, ':') + 1, NULL, 16);
	return shared * 1024 - (gap < 0 ? 256 - gap : gap);
}

/* Each NIC's name, its nearest GPU or -1, and what it can do. */
static void print_nics(void)
{
	const int gpus = count_gpus();

	for (const struct examined *nic = nics; nic < nics + nic_count; nic++) {
		char link[PATH_MAX], path[PATH_MAX];
		int nearest = gpus ? 0 : -1;

		snprintf(link, sizeof(link), "%s/device", nic->context->device->ibdev_path);
		for (int gpu = 1; gpu < gpus && realpath(link, path); gpu++)
			nearest = nearness(path, gpu) > nearness(path, nearest) ? gpu : nearest;
		printf("%s %d part %#x, port %s%s%s\n", ibv_get_device_name(nic->context->device),
		       nearest, nic->device.vendor_part_id,
		       nic->port.state == IBV_PORT_ACTIVE ? "up" : "down",
		       nic->efa.capabilities & EFA_CAN_READ ? ", RDMA read" : "",
		       nic->efa.capabilities & EFA_CAN_WRITE ? ", RDMA write" : "");
	}
}

static const char *yes_if(bool condition)
{
	return condition ? "yes" : "no";
}

static bool can_register_gpu_memory(struct ibv_context *context)
{
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_mr *mr = NULL;
	void *gpu_context, *memory;
	int fd;

	if (!pd || CUDA(cuDevicePrimaryCtxRetain, (void **, int), &gpu_context, 0) ||
	    CUDA(cuCtxSetCurrent, (void *), gpu_context) ||
	    CUDA(cuMemAlloc_v2, (void **, size_t), &memory, SAMPLE))
		give_up("cannot try a registration of GPU memory");
	if (!CUDA(cuMemGetHandleForAddressRange, (int *, void *, size_t, int, unsigned long long),
		  &fd, memory, SAMPLE, 1, 0)) {
		mr = ibv_reg_dmabuf_mr(pd, 0, SAMPLE, (uintptr_t)memory, fd,
				       IBV_ACCESS_LOCAL_WRITE);
		close(fd);
	}
	if (!mr)
		mr = ibv_reg_mr(pd, memory, SAMPLE, IBV_ACCESS_LOCAL_WRITE);
	if (mr)
		ibv_dereg_mr(mr);
	ibv_dealloc_pd(pd);
	return mr;
}

static void print_gpus(void)
{
	const int count = count_gpus();
	int major = 0, minor = 0, dmabuf = 0;
	char model[80] = "";
	size_t memory = 0;

	printf("\n[gpu]\ncount = %d\n", count);
	if (!count)
		return;
	CUDA(cuDeviceGetName, (char *, int, int), model, sizeof(model) - 1, 0);
	CUDA(cuDeviceTotalMem_v2, (size_t *, int), &memory, 0);
	CUDA(cuDeviceGetAttribute, (int *, int, int), &major, CAPABILITY_MAJOR, 0);
	CUDA(cuDeviceGetAttribute, (int *, int, int), &minor, CAPABILITY_MINOR, 0);
	CUDA(cuDeviceGetAttribute, (int *, int, int), &dmabuf, HAS_DMABUF, 0);
	printf("model = %s\nmemory = %zu\ncapability = %d\ngpudirect = %s\ndmabuf = %s\n", model,
	       memory, 10 * major + minor, yes_if(can_register_gpu_memory(nics->context)),
	       yes_if(dmabuf));
}

static unsigned int gbps_of(const struct ibv_port_attr *port)
{
	static const uint8_t lanes[8] = { 1, 4, 8, 12, 2 },
			     rates[8] = { 2, 5, 10, 10, 14, 25, 50, 100 };

	if (!port->active_width || !port->active_speed)
		return 1;
	return (unsigned int)larger(lanes[__builtin_ctz(port->active_width)] *
					    rates[__builtin_ctz(port->active_speed)],
				    1);
}

static struct ibv_qp *make_qp(struct ibv_pd *pd, struct ibv_cq *cq, uint32_t depth)
{
	struct ibv_qp *qp =
		ibv_create_qp(pd, &(struct ibv_qp_init_attr){ .send_cq = cq,
							      .recv_cq = cq,
							      .cap = { depth, 1, 1, 1, 0 },
							      .qp_type = IBV_QPT_UD });

	if (!qp)
		give_up("cannot make a queue pair");
	return qp;
}

/* What only a queue shows. With a libefa that does not hand out rings, some of it stays assumed. */
static void print_queue_facts(void)
{
	int (*query_cq)(struct ibv_cq *, struct efa_cq_ring_attr *, uint32_t) =
		dlsym(RTLD_DEFAULT, "efadv_query_cq");
	int (*query_wqs)(struct ibv_qp *, struct efa_wq_attr *, struct efa_wq_attr *, uint32_t) =
		dlsym(RTLD_DEFAULT, "efadv_query_qp_wqs");
	struct ibv_pd *pd = ibv_alloc_pd(nics->context);
	struct ibv_cq *cq = ibv_create_cq(nics->context, 1, NULL, NULL, 0);
	struct efa_cq_ring_attr ring = { 0 };
	struct efa_wq_attr sends, receives;
	struct ibv_qp_init_attr made;
	struct ibv_qp *qp;

	if (!pd || !cq)
		give_up("cannot make a domain and a completion queue");
	qp = make_qp(pd, cq, 1);
	printf("ordered_128 = %s\n",
	       yes_if(ibv_query_qp_data_in_order(qp, IBV_WR_SEND, VERBS_ORDER_AS_BITS) &
		      VERBS_ORDER_128_BYTES));
	if (query_cq && !query_cq(cq, &ring, sizeof(ring)))
		printf("cq_doorbell = %s\n", yes_if(ring.doorbell));
	puts("\n[limits]");
	if (!ibv_query_qp(qp, &(struct ibv_qp_attr){ 0 }, IBV_QP_CAP, &made))
		printf("min_send_queue = %u\n",
		       made.cap.max_send_wr > 1 ? made.cap.max_send_wr : 0);
	ibv_destroy_qp(qp);
	qp = make_qp(pd, cq, (uint32_t)nics->device.max_qp_wr);
	if (query_wqs && !query_wqs(qp, &sends, &receives, sizeof(sends)))
		printf("send_batch = %u\n",
		       sends.max_batch + 1 < sends.depth ? sends.max_batch : 0);
	ibv_destroy_qp(qp);
	ibv_destroy_cq(cq);
	ibv_dealloc_pd(pd);
}

/* Of the first NIC. A limit beyond what the simulator can have is cut down to that. */
static void print_profile(void)
{
	const struct efa_device_attr *efa = &nics->efa;
	const struct ibv_device_attr *device = &nics->device;
	const struct {
		const char *key;
		uint64_t value, most;
	} limits[] = {
		{ "mtu", nics->port.max_msg_sz, SIM_MAX_MTU },
		{ "inline", efa->inline_size, SIM_MAX_INLINE },
		{ "wide_inline",
		  efa->wide_inline_size > efa->inline_size ? efa->wide_inline_size : 0,
		  SIM_MAX_WIDE_INLINE },
		{ "send_queue", efa->send_queue, 32768 },
		{ "receive_queue", efa->receive_queue, 32768 },
		{ "send_sges", efa->send_sges, 2 },
		{ "receive_sges", efa->receive_sges, SIM_MAX_SGES },
		{ "qps", (uint64_t)device->max_qp, SIM_MAX_HANDLES },
		{ "cqs", (uint64_t)device->max_cq, SIM_MAX_HANDLES },
		{ "cq_entries", (uint64_t)device->max_cqe, MIB },
		{ "pds", (uint64_t)device->max_pd, SIM_MAX_HANDLES },
		{ "mrs", (uint64_t)device->max_mr, SIM_MAX_MRS },
		{ "mr_size", device->max_mr_size, 4096 * GIB },
		{ "ahs", (uint64_t)device->max_ah, SIM_MAX_HANDLES },
	};

	printf("[profile]\nformat = %d\ndescription = captured, with firmware %.20s\n",
	       SIM_PROFILE_FORMAT, device->fw_ver);
	printf("\n[nic]\ncount = %d\npart = %#x\ngbps = %u\nrdma_read = %s\nrdma_write = %s\nunsolicited_write = %s\n",
	       (int)smaller((uint64_t)nic_count, SIM_MAX_NICS), device->vendor_part_id,
	       gbps_of(&nics->port), yes_if(efa->capabilities & EFA_CAN_READ),
	       yes_if(efa->capabilities & EFA_CAN_WRITE),
	       yes_if(efa->capabilities & EFA_CAN_WRITE_UNSOLICITED));
	print_queue_facts();
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		printf("%s = %llu", limits[i].key,
		       (unsigned long long)smaller(limits[i].value, limits[i].most));
		printf(limits[i].value > limits[i].most ? " # the device has %llu\n" : "\n",
		       (unsigned long long)limits[i].value);
	}
	printf(efa->rdma_size ? "rdma_size = %u\n" : "rdma_size = 1G (assumed)\n", efa->rdma_size);
	puts("\n[timing]\nlatency_us = 16 (assumed)\nrnr_delay_us = 50 (assumed)\ntimeout_ms = 1000 (assumed)");
	print_gpus();
}

int main(int count, char **words)
{
	const char *what = count == 2 ? words[1] : "";

	open_nics();
	if (!nic_count)
		return NO_DEVICE;
	if (!strcmp(what, "nics"))
		print_nics();
	else if (!strcmp(what, "profile"))
		print_profile();
	else if (!strcmp(what, "behaviour"))
		print_behaviour(nics);
	else
		return 2;
	return 0;
}
