// SPDX-License-Identifier: BSD-2-Clause
/*
 * An NCCL net plugin on libfabric's tagged messages, which tests examples/nccl_proxy.c. It is built
 * with -DVERSION=N, for one version of the interface. It takes each liberty that the interface
 * gives: connect, accept, isend and irecv often ask to be called again, and a message's last byte
 * is wrong until it has been flushed. PLUGIN_QUIRK names one more way to behave.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>

#define GROUP 3
#define PTR_HOST 1
#define PTR_CUDA 2
#define PTR_DMABUF 4
#define INTERNAL_ERROR 3
#define LOG_WARN 2

/* Each of these keeps its arguments only in the versions that have them. */
#if VERSION >= 7
#define FROM_7(...) __VA_ARGS__
#else
#define FROM_7(...)
#endif
#if VERSION >= 10
#define FROM_10(...) __VA_ARGS__
#else
#define FROM_10(...)
#endif
#if VERSION == 10
#define ONLY_10(...) __VA_ARGS__
#else
#define ONLY_10(...)
#endif
#if VERSION >= 11
#define FROM_11(...) __VA_ARGS__
#else
#define FROM_11(...)
#endif
#if VERSION >= 8
typedef size_t region_size;
#else
typedef int region_size;
#endif
#if VERSION >= 9
typedef size_t message_size;
#else
typedef int message_size;
#endif

#define REQUIRE(condition)                                                                 \
	do {                                                                               \
		if (!(condition)) {                                                        \
			logger(LOG_WARN, 0, __func__, __LINE__, "untrue: %s", #condition); \
			return INTERNAL_ERROR;                                             \
		}                                                                          \
	} while (0)

typedef void (*log_function)(int level, unsigned long flags, const char *file, int line,
			     const char *format, ...);

struct properties {
	const char *name, *pci_path;
	uint64_t guid;
	int pointer_support;
#if VERSION >= 8
	int registration_is_global;
#endif
#if VERSION >= 9
	int force_flush;
#endif
	int speed, port;
	float latency;
	int max_comms, max_receives;
};

struct request {
	enum {
		SEND,
		RECEIVE,
		FLUSH
	} kind;
	int count, pending;
	struct part {
		struct fi_context context;
		struct request *request;
		char *data;
		int size;
	} parts[GROUP];
};

static log_function logger;
static struct fid_domain *domain;
static struct fid_av *av;
static struct fid_cq *cq;
static struct fid_ep *endpoint;
static fi_addr_t peer;
static int regions;

/* Only the addresses of these matter. */
static char listener, send_comm, receive_comm FROM_11(, the_context);

static bool has_quirk(const char *name)
{
	const char *quirk = getenv("PLUGIN_QUIRK");

	return quirk && !strcmp(quirk, name);
}

static int flip_byte(char *byte)
{
	int (*copy)(void *, const void *, size_t) =
		dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemcpy");
	char value;

	REQUIRE(!copy(&value, byte, 1));
	value ^= 1;
	REQUIRE(!copy(byte, &value, 1));
	return 0;
}

static int net_init(FROM_11(void **context, uint64_t id, const int *traffic_class, )
			    log_function log FROM_10(, void *profiler))
{
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;

	logger = log;
	FROM_11(REQUIRE(*traffic_class == -1); *context = &the_context;)
	hints->caps = FI_TAGGED | FI_HMEM;
	hints->mode = FI_CONTEXT;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->mr_mode = ~3;
	hints->fabric_attr->prov_name = strdup("efa");
	REQUIRE(!fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info));
	REQUIRE(!fi_fabric(info->fabric_attr, &fabric, NULL));
	REQUIRE(!fi_domain(fabric, info, &domain, NULL));
	REQUIRE(!fi_av_open(domain, &(struct fi_av_attr){ 0 }, &av, NULL));
	REQUIRE(!fi_cq_open(domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_MSG }, &cq, NULL));
	REQUIRE(!fi_endpoint(domain, info, &endpoint, NULL) && !fi_ep_bind(endpoint, &av->fid, 0));
	REQUIRE(!fi_ep_bind(endpoint, &cq->fid, FI_TRANSMIT | FI_RECV) && !fi_enable(endpoint));
	fi_freeinfo(info);
	fi_freeinfo(hints);
	return 0;
}

static int net_devices(int *count)
{
	*count = 1;
	return 0;
}

static int net_get_properties(int device, struct properties *properties)
{
	*properties = (struct properties){
		.name = "nic",
		.pointer_support = PTR_HOST | (has_quirk("host") ? 0 : PTR_CUDA | PTR_DMABUF),
		.speed = 100000,
		.max_comms = 1,
		.max_receives = GROUP,
	};
	return 0;
}

static int net_listen(FROM_11(void *context, ) int device, void *handle, void **comm)
{
	FROM_11(REQUIRE(context == &the_context);)
	REQUIRE(!device && !fi_getname(&endpoint->fid, handle, &(size_t){ 128 }));
	*comm = &listener;
	return 0;
}

static int net_connect(FROM_11(void *context, ) int device,
		       ONLY_10(const int *traffic_class, ) void *handle,
		       void **comm FROM_7(, void **offload))
{
	static int calls;

	FROM_11(REQUIRE(context == &the_context);)
	ONLY_10(REQUIRE(*traffic_class == -1);)
	FROM_7(REQUIRE(!*offload);)
	REQUIRE(!device && (calls || fi_av_insert(av, handle, 1, &peer, 0, NULL) == 1));
	*comm = ++calls > 2 ? &send_comm : NULL;
	return 0;
}

static int net_accept(void *listen_comm, void **comm FROM_7(, void **offload))
{
	static int calls;

	FROM_7(REQUIRE(!*offload);)
	REQUIRE(listen_comm == &listener);
	*comm = ++calls > 4 ? &receive_comm : NULL;
	return 0;
}

static int net_register(void *comm, void *data, region_size size, int type, void **mhandle)
{
	const struct {
		struct fi_mr_attr attr;
		uint64_t newer[8]; /* a libfabric that is newer than its headers reads these */
	} request = { { .mr_iov = &(struct iovec){ data, size },
			.iov_count = 1,
			.access = FI_SEND | FI_RECV,
			.iface = type == PTR_CUDA ? FI_HMEM_CUDA : FI_HMEM_SYSTEM },
		      { 0 } };

	REQUIRE(type == (has_quirk("host") ? PTR_HOST : PTR_CUDA));
	REQUIRE(!fi_mr_regattr(domain, &request.attr, 0, (struct fid_mr **)mhandle));
	regions++;
	return 0;
}

static int net_register_dmabuf(void *comm, void *data, size_t size, int type, uint64_t offset,
			       int fd, void **mhandle)
{
	REQUIRE(!offset && fcntl(fd, F_GETFD) >= 0);
	return net_register(comm, data, (region_size)size, type, mhandle);
}

static int net_deregister(void *comm, struct fid_mr *mr)
{
	REQUIRE(!fi_close(&mr->fid));
	regions--;
	return 0;
}

static int progress(void)
{
	struct fi_cq_msg_entry entry;
	ssize_t count;

	while ((count = fi_cq_read(cq, &entry, 1)) == 1) {
		struct part *part = entry.op_context;

		if (part->request->kind == RECEIVE)
			part->size = (int)entry.len;
		part->request->pending--;
	}
	REQUIRE(count == -FI_EAGAIN);
	return 0;
}

static struct request *new_request(int kind, int count, void **data)
{
	struct request *request = malloc(sizeof(*request));

	if (!request)
		abort();
	*request = (struct request){ kind, count, kind == FLUSH ? 0 : count };
	for (int i = 0; i < count; i++)
		request->parts[i] = (struct part){ .request = request, .data = data[i] };
	return request;
}

static int net_send(void *comm, void *data, message_size size, int tag, struct fid_mr *mr,
		    FROM_10(void *profiler, ) struct request **request)
{
	static int calls;
	ssize_t status;

	REQUIRE(comm == &send_comm);
	*request = NULL;
	if (++calls % 3 || has_quirk("stall"))
		return progress();
	*request = new_request(SEND, 1, &data);
	(*request)->parts[0].size = (int)size;
	while ((status = fi_tsend(endpoint, data, size, fi_mr_desc(mr), peer, tag,
				  (*request)->parts)) == -FI_EAGAIN)
		REQUIRE(!progress());
	REQUIRE(!status);
	return 0;
}

static int net_receive(void *comm, int count, void **data, const message_size *sizes,
		       const int *tags, struct fid_mr **mrs,
		       FROM_10(void **profilers, ) struct request **request)
{
	static int calls;

	REQUIRE(comm == &receive_comm && count <= GROUP);
	*request = ++calls % 2 ? NULL : new_request(RECEIVE, count, data);
	for (int i = 0; *request && i < count; i++) {
		REQUIRE(sizes[i] == sizes[0]);
		REQUIRE(!fi_trecv(endpoint, data[i], sizes[i], fi_mr_desc(mrs[i]), FI_ADDR_UNSPEC,
				  tags[i], 0, &(*request)->parts[i]));
	}
	return 0;
}

static int net_flush(void *comm, int count, void **data, const int *sizes, void **mhandles,
		     struct request **request)
{
	REQUIRE(comm == &receive_comm && !has_quirk("host"));
	*request = new_request(FLUSH, count, data);
	for (int i = 0; i < count; i++)
		(*request)->parts[i].size = sizes[i];
	return 0;
}

/* The quirks strike only the messages of one size. */
static int finish_part(struct part *part)
{
	const bool struck = part->size == 8193;

	if (part->request->kind == SEND || !part->size || has_quirk("host"))
		return 0;
	REQUIRE(!flip_byte(part->data + part->size - 1));
	if (part->request->kind == FLUSH)
		return 0;
	part->size += struck && has_quirk("size");
	if (struck && has_quirk("corrupt"))
		return flip_byte(part->data + 5000);
	return struck && has_quirk("overrun") ? flip_byte(part->data + part->size) : 0;
}

static int net_test(struct request *request, int *done, int *sizes)
{
	static int flush_tests;

	REQUIRE(!progress());
	*done = request->kind == FLUSH ? ++flush_tests % 2 == 0 : !request->pending;
	if (!*done)
		return 0;
	for (int i = 0; i < request->count; i++) {
		REQUIRE(!finish_part(&request->parts[i]));
		if (sizes)
			sizes[i] = request->parts[i].size;
	}
	free(request);
	return 0;
}

static int net_close_comm(void *comm)
{
	REQUIRE(!regions);
	return comm == &receive_comm ? fi_close(&endpoint->fid) : 0;
}

#if VERSION >= 11
static int net_finalize(void *context)
{
	REQUIRE(context == &the_context);
	puts("finalized");
	return 0;
}
#endif

#define SYMBOL_OF(version) ncclNetPlugin_v##version
#define SYMBOL(version) SYMBOL_OF(version)

const void *const SYMBOL(VERSION)[] = { "Test",
					net_init,
					net_devices,
					net_get_properties,
					net_listen,
					net_connect,
					net_accept,
					net_register,
					net_register_dmabuf,
					net_deregister,
					net_send,
					net_receive,
					net_flush,
					net_test,
					net_close_comm,
					net_close_comm,
					net_close_comm,
					FROM_11(NULL, NULL, NULL, net_finalize) };
