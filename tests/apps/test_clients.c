// SPDX-License-Identifier: BSD-2-Clause
/*
 * The calls that aws-ofi-nccl and NIXL make at start-up and for a transfer, as their sources had
 * them in August 2026. Neither is run here. Stock takes the same calls on host memory, which shows
 * that they are fair.
 */
#include "support/node.h"

#include <dlfcn.h>

#define EAGER_SIZE 8192
#define BUFFER_SIZE (4 * MIB)
#define RECEIVES 16

static bool has_gpu(void)
{
	return !scenario->stock[rank];
}

static int set_flag(struct fid_ep *endpoint, int name, bool value)
{
	return fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, name, &value, sizeof(value));
}

static int set_size(struct fid_ep *endpoint, int name, size_t value)
{
	return fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, name, &value, sizeof(value));
}

static void post_receives(const struct buffer *room)
{
	void *desc = room->desc;

	for (size_t i = 0; i < RECEIVES; i++)
		POST(fi_recvmsg(node.ep,
				&(struct fi_msg){
					&(struct iovec){ room->bytes + i * EAGER_SIZE, EAGER_SIZE },
					&desc, 1, FI_ADDR_UNSPEC, context_for(100 + i), 0 },
				i < RECEIVES - 1 ? FI_MORE : 0));
}

static void post_write(const struct buffer *from, size_t offset, size_t size, struct remote to,
		       uint64_t flags)
{
	void *desc = from->desc;

	POST(fi_writemsg(node.ep,
			 &(struct fi_msg_rma){
				 &(struct iovec){ from->bytes + offset, size }, &desc, 1, node.peer,
				 &(struct fi_rma_iov){ to.address + offset, size, to.key }, 1,
				 context_for(offset / EAGER_SIZE), offset },
			 flags));
}

/* Both clients split a transfer into writes, and count them at the target by their CQ data. */
static void pass_in_stripes(const struct buffer *buffer, struct remote remote)
{
	const size_t stripe = BUFFER_SIZE / 8;
	uint64_t sum = 0;

	buffer_fill(buffer, 0, BUFFER_SIZE, (uint64_t)rank);
	barrier();
	for (size_t at = 0; !rank && at < BUFFER_SIZE; at += stripe)
		post_write(buffer, at, stripe, remote,
			   FI_REMOTE_CQ_DATA | (at + stripe < BUFFER_SIZE ? FI_MORE : 0));
	for (size_t at = 0; at < BUFFER_SIZE; at += stripe) {
		const struct fi_cq_err_entry entry = await_any().entry;

		assert_int_equal(entry.err, 0);
		assert_true(entry.flags & (rank ? FI_REMOTE_CQ_DATA : FI_WRITE));
		sum += rank ? entry.data - at : 0;
	}
	assert_int_equal(sum, 0);
	buffer_check(buffer, 0, BUFFER_SIZE, 0);
}

static void nccl_hints(struct fi_info *hints)
{
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = 0;
	hints->tx_attr->tclass = FI_TC_LOW_LATENCY;
	hints->domain_attr->mr_mode |= FI_MR_LOCAL | FI_MR_ENDPOINT;
	hints->domain_attr->mr_key_size = 2;
	hints->domain_attr->cq_data_size = 4;
}

static void nccl_options(struct fid_ep *endpoint)
{
	const int ordered = set_flag(endpoint, OPTION_EFA_WRITE_IN_ORDER, true);
	bool emulated = true;

	assert_true(!ordered || ordered == -FI_EOPNOTSUPP);
	OK(set_flag(endpoint, OPTION_SHARED_MEMORY_PERMITTED, false));
	/* aws-ofi-nccl takes success to mean GPUDirect, and a refusal to mean its absence. */
	if (has_gpu())
		assert_int_equal(set_flag(endpoint, OPTION_CUDA_API_PERMITTED, false),
				 scenario->fault ? -FI_EOPNOTSUPP : 0);
	OK(fi_getopt(&endpoint->fid, FI_OPT_ENDPOINT, OPTION_EFA_EMULATED_WRITE, &emulated,
		     &(size_t){ sizeof(emulated) }));
	assert_false(emulated);
	/* With OFI_NCCL_EAGER_MAX_SIZE=-1, the plugin sets less than its first message takes. */
	OK(set_size(endpoint, OPTION_MAX_MSG_SIZE, EAGER_SIZE - 64));
}

static struct buffer open_by_dmabuf(void)
{
	struct buffer buffer = { gpu_allocate(BUFFER_SIZE), BUFFER_SIZE, GPU, NULL, NULL };
	struct mr_dmabuf dmabuf = { .length = BUFFER_SIZE, .base = buffer.bytes };
	const struct {
		struct fi_mr_attr attr;
		uint64_t newer[8];
	} request = { { .mr_iov = (const struct iovec *)&dmabuf,
			.iov_count = 1,
			.access = FI_SEND | FI_RECV | FI_WRITE | FI_REMOTE_WRITE | FI_READ |
				  FI_REMOTE_READ,
			.iface = FI_HMEM_CUDA },
		      { 0 } };

	CU(cuMemGetHandleForAddressRange(&dmabuf.fd, (uintptr_t)buffer.bytes, BUFFER_SIZE,
					 CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));
	OK(fi_mr_regattr(node.domain, &request.attr, MR_FLAG_DMABUF, &buffer.mr));
	close(dmabuf.fd);
	buffer.desc = fi_mr_desc(buffer.mr);
	return buffer;
}

/* A small message lands in host memory, and the receiver's NIC reads it from there into the GPU. */
static void nccl_eager_message(const struct buffer *buffer, const struct buffer *room)
{
	const fi_addr_t self = node_insert(&node, node.name);
	void *desc = buffer->desc;

	buffer_fill(buffer, 0, EAGER_SIZE, 5 + (uint64_t)rank);
	if (rank) {
		const struct completion outcome = await_completion(context_for(100));

		assert_true(!outcome.entry.err && outcome.entry.data == 77);
		assert_int_equal(outcome.source, node.peer);
		POST(fi_read(node.ep, buffer->bytes, EAGER_SIZE, desc, self, (uintptr_t)room->bytes,
			     fi_mr_key(room->mr), context_for(0)));
	} else {
		POST(fi_sendmsg(node.ep,
				&(struct fi_msg){ &(struct iovec){ buffer->bytes, EAGER_SIZE },
						  &desc, 1, node.peer, context_for(0), 77 },
				FI_REMOTE_CQ_DATA));
	}
	await(context_for(0));
	buffer_check(buffer, 0, EAGER_SIZE, 5);
}

static void the_calls_of_aws_ofi_nccl(void)
{
	const bool gpudirect = has_gpu() && !scenario->fault;
	struct efa_feature_ops *features;
	struct buffer buffer, room;
	struct remote remote;
	size_t inject_size = SIZE_MAX;
	int64_t copies;

	node = (struct node){ .fabric_name = scenario->direct ? "efa-direct" : "efa",
			      .caps = FI_MSG | FI_RMA | FI_SOURCE | FI_LOCAL_COMM | FI_REMOTE_COMM |
				      (has_gpu() ? FI_HMEM : 0),
			      .api = FI_VERSION(1, 20),
			      .threading = FI_THREAD_COMPLETION,
			      .format = FI_CQ_FORMAT_DATA,
			      .cq_size = 12288,
			      .change_hints = nccl_hints,
			      .before_enabling = nccl_options };
	connect_nodes();
	OK(fi_open_ops(&node.fabric->fid, EFA_FEATURE_OPS, 0, (void **)&features, NULL));
	/* The plugin sends eagerly if it gets a yes, which corrupts data under manual progress. */
	assert_int_equal(features->query("mixed_hmem_iov"), scenario->direct);
	OK(fi_getopt(&node.ep->fid, FI_OPT_ENDPOINT, OPTION_INJECT_RMA_SIZE, &inject_size,
		     &(size_t){ sizeof(inject_size) }));
	assert_true(inject_size <= node.info->tx_attr->inject_size);
	/* Up to release 1.16 the size of a key sets the layout of the plugin's control messages. */
	if (scenario->direct)
		assert_int_equal(node.info->domain_attr->mr_key_size, 4);

	room = buffer_open(HOST, (size_t)RECEIVES * EAGER_SIZE);
	buffer = gpudirect ? open_by_dmabuf() : buffer_open(HOST, BUFFER_SIZE);
	post_receives(&room);
	remote = buffer_share(&buffer);
	copies = efasim_counter("cuda.copies") - copies_by_the_test;
	pass_in_stripes(&buffer, remote);
	barrier();
	nccl_eager_message(&buffer, &room);
	assert_int_equal(efasim_counter("cuda.copies") - copies_by_the_test, copies);

	remote.key ^= 1 << 20;
	if (!rank) {
		struct completion outcome;

		post_write(&buffer, 0, 64, remote, 0);
		outcome = await_completion(context_for(0));
		assert_true(outcome.entry.err && outcome.entry.prov_errno && *outcome.text);
	}
	barrier();
}

static void nixl_hints(struct fi_info *hints)
{
	hints->mode = FI_CONTEXT;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = 0;
	hints->domain_attr->mr_mode |= FI_MR_LOCAL;
	hints->domain_attr->mr_key_size = 2;
	hints->domain_attr->name = strdup("rdmap18s0-rdm");
	free(hints->fabric_attr->name);
	hints->fabric_attr->name = NULL;
}

static void nixl_options(struct fid_ep *endpoint)
{
	OK(set_flag(endpoint, OPTION_EFA_USE_UNSOLICITED_WRITE_RECV, false));
	OK(set_size(endpoint, OPTION_EFA_RNR_RETRY, 7));
}

/* NIXL places each NIC by its PCI address, and weighs it by its speed. */
static void nixl_discovery(void)
{
	struct fi_info *hints = fi_allocinfo(), *list;
	unsigned int count = 0;
	char path[128];

	hints->caps = FI_MSG | FI_RMA | FI_LOCAL_COMM | FI_REMOTE_COMM;
	hints->mode = FI_CONTEXT;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode = ~3;
	hints->fabric_attr->prov_name = strdup("efa");
	OK(fi_getinfo(FI_VERSION(1, 18), NULL, NULL, 0, hints, &list));
	for (const struct fi_info *info = list; info; info = info->next, count++) {
		assert_string_equal(info->fabric_attr->name, "efa");
		assert_int_equal(info->nic->bus_attr->bus_type, FI_BUS_PCI);
		snprintf(path, sizeof(path),
			 "/sys/bus/pci/devices/0000:%02x:00.0/infiniband/rdmap%us0",
			 info->nic->bus_attr->attr.pci.bus_id, 16 + 2 * count);
		assert_int_equal(access(path, F_OK), 0);
		assert_int_equal(info->nic->link_attr->speed, 100000000000);
	}
	assert_int_equal(count, 32);
	fi_freeinfo(list);
	fi_freeinfo(hints);
}

static void the_calls_of_nixl(void)
{
	struct buffer buffer, room;
	struct remote remote;

	nixl_discovery();
	node = (struct node){ .caps = FI_MSG | FI_RMA | FI_LOCAL_COMM | FI_REMOTE_COMM |
				      (has_gpu() ? FI_HMEM : 0),
			      .api = FI_VERSION(1, 18),
			      .threading = FI_THREAD_COMPLETION,
			      .format = FI_CQ_FORMAT_DATA,
			      .cq_size = 12288,
			      .change_hints = nixl_hints,
			      .before_enabling = nixl_options };
	connect_nodes();
	assert_string_equal(node.info->domain_attr->name, "rdmap18s0-rdm");
	room = buffer_open(HOST, (size_t)(RECEIVES + 1) * EAGER_SIZE);
	buffer = buffer_open(has_gpu() ? GPU : HOST, BUFFER_SIZE);
	post_receives(&room);
	remote = buffer_share(&buffer);
	pass_in_stripes(&buffer, remote);

	/* The other direction is a read, and a notification says that it is done. */
	buffer_fill(&buffer, 0, BUFFER_SIZE, 2 + (uint64_t)rank);
	barrier();
	if (rank) {
		assert_int_equal(await(context_for(100)).data, 9);
	} else {
		POST(fi_read(node.ep, buffer.bytes, BUFFER_SIZE, buffer.desc, node.peer,
			     remote.address, remote.key, context_for(0)));
		await(context_for(0));
		POST(fi_senddata(node.ep, room.bytes + (size_t)RECEIVES * EAGER_SIZE, 200,
				 room.desc, 9, node.peer, context_for(0)));
		await(context_for(0));
	}
	buffer_check(&buffer, 0, BUFFER_SIZE, 3);
	barrier();
	OK(fi_av_remove(node.av, &node.peer, 1, 0));
}

/* NVIDIA's static runtime, which aws-ofi-nccl links by default, starts with this call. */
static void a_static_cuda_runtime_is_refused_with_the_cure(void)
{
	CUresult (*get_table)(const void **, const CUuuid *) =
		dlsym(RTLD_DEFAULT, "cuGetExportTable");
	const void *table;

	assert_int_equal(get_table(&table, &(CUuuid){ 0 }), CUDA_ERROR_NOT_SUPPORTED);
}

#define FIELD(part, name)                                                         \
	{                                                                         \
#part "." #name, offsetof(struct fi_info, part),                  \
			offsetof(__typeof__(*((struct fi_info *)0)->part), name), \
			sizeof(((struct fi_info *)0)->part->name)                 \
	}

/* Each of these is tried with every power of two. test_differences draws all fields at random. */
static const struct field {
	const char *name;
	size_t part, offset, size;
} fields[] = {
	FIELD(domain_attr, threading),
	FIELD(domain_attr, control_progress),
	FIELD(domain_attr, data_progress),
	FIELD(domain_attr, resource_mgmt),
	FIELD(domain_attr, mr_key_size),
	FIELD(domain_attr, cq_data_size),
	FIELD(domain_attr, cntr_cnt),
	FIELD(domain_attr, mr_iov_limit),
	FIELD(domain_attr, caps),
	FIELD(domain_attr, max_err_data),
	FIELD(domain_attr, mr_cnt),
	FIELD(ep_attr, protocol_version),
	FIELD(ep_attr, max_msg_size),
	FIELD(ep_attr, msg_prefix_size),
	FIELD(ep_attr, max_order_raw_size),
	FIELD(ep_attr, max_order_war_size),
	FIELD(ep_attr, max_order_waw_size),
	FIELD(ep_attr, tx_ctx_cnt),
	FIELD(ep_attr, rx_ctx_cnt),
	FIELD(tx_attr, op_flags),
	FIELD(tx_attr, msg_order),
	FIELD(tx_attr, inject_size),
	FIELD(tx_attr, size),
	FIELD(tx_attr, iov_limit),
	FIELD(tx_attr, rma_iov_limit),
	FIELD(tx_attr, tclass),
	FIELD(rx_attr, op_flags),
	FIELD(rx_attr, msg_order),
	FIELD(rx_attr, size),
	FIELD(rx_attr, iov_limit),
};

/* Returns a bit for each power of two with which that hint still finds the fabric. */
static uint64_t values_accepted(const struct field *field)
{
	uint64_t accepted = 0;

	for (size_t bit = 0; bit < 8 * field->size; bit++) {
		struct fi_info *hints = node_hints(&node), *list;
		char *part = *(char **)((char *)hints + field->part);

		memcpy(part + field->offset, &(uint64_t){ 1ULL << bit }, field->size);
		if (!fi_getinfo(fi_version(), NULL, NULL, 0, hints, &list)) {
			accepted |= 1ULL << bit;
			fi_freeinfo(list);
		}
		fi_freeinfo(hints);
	}
	return accepted;
}

static void a_hint_that_stock_accepts_is_accepted(void)
{
	node = (struct node){ .fabric_name = scenario->direct ? "efa-direct" : "efa",
			      .caps = scenario->direct ? FI_MSG | FI_RMA : ALL_CAPS };
	for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
		const uint64_t own = values_accepted(field);
		uint64_t stocks = own;

		exchange_with_peer(&stocks, sizeof(stocks));
		if (!rank && stocks & ~own)
			fail_msg("%s: only stock takes %#llx", field->name,
				 (unsigned long long)(stocks & ~own));
	}
}

#define ON_2_6(function, ...) SCENARIO(function, BOTH(LIBFABRIC_2_6), __VA_ARGS__)

static const struct scenario scenarios[] = {
	ON_2_6(the_calls_of_aws_ofi_nccl),
	ON_2_6(the_calls_of_aws_ofi_nccl, .direct = true),
	ON_2_6(the_calls_of_aws_ofi_nccl, .direct = true, .fault = "no-p2p"),
	ON_2_6(the_calls_of_aws_ofi_nccl, .direct = true, .stock = { true, true }),
	ON_2_6(the_calls_of_aws_ofi_nccl, .stock = { true, true }),
	ON_2_6(the_calls_of_nixl),
	ON_2_6(a_hint_that_stock_accepts_is_accepted, .profile = "hpc6a", .stock = { false, true }),
	ON_2_6(a_hint_that_stock_accepts_is_accepted, .profile = "hpc6a", .stock = { false, true },
	       .direct = true),
	ON_2_6(the_calls_of_nixl, .fault = "no-p2p"),
	ON_2_6(the_calls_of_nixl, .stock = { true, true }),
	SCENARIO(the_calls_of_nixl, BOTH(LIBFABRIC_1_22)),
	ON_2_6(the_calls_of_nixl, .environment = "EFASIM_SCENARIO=rough"),
	ON_2_6(the_calls_of_aws_ofi_nccl, .environment = "EFASIM_SCENARIO=rough"),
	ALONE(a_static_cuda_runtime_is_refused_with_the_cure, .says = "--enable-cudart-dynamic"),
};

RUN_SCENARIOS(scenarios)
