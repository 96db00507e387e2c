// SPDX-License-Identifier: BSD-2-Clause
#include "node.h"

#include <sys/mman.h>

#define CONTEXTS 65536
#define MOST_NODES 8

struct node node;

static struct node *open_nodes[MOST_NODES];
static struct completion *pending;
static size_t first_pending, end_pending, capacity;

void *context_for(size_t number)
{
	static struct fi_context2 contexts[CONTEXTS];

	return &contexts[number % CONTEXTS];
}

static bool is_direct(const struct node *wanted)
{
	return wanted->datagram ||
	       (wanted->fabric_name && !strcmp(wanted->fabric_name, "efa-direct"));
}

struct fi_info *node_hints(const struct node *wanted)
{
	struct fi_info *hints = fi_allocinfo();

	hints->caps = wanted->caps ? wanted->caps : ALL_CAPS;
	hints->mode = FI_CONTEXT | FI_CONTEXT2 | (wanted->datagram ? FI_MSG_PREFIX : 0);
	hints->ep_attr->type = wanted->datagram ? FI_EP_DGRAM : FI_EP_RDM;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
				      FI_MR_HMEM | (is_direct(wanted) ? FI_MR_LOCAL : 0);
	hints->domain_attr->threading = wanted->threading;
	hints->fabric_attr->prov_name = strdup("efa");
	/* The stock provider of 1.17 names its fabric after the NIC. */
	if (wanted->fabric_name || fi_version() >= FI_VERSION(2, 0))
		hints->fabric_attr->name =
			strdup(wanted->fabric_name ? wanted->fabric_name : "efa");
	if (!is_direct(wanted))
		hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	if (wanted->change_hints)
		wanted->change_hints(hints);
	return hints;
}

static void find_info(struct node *opened)
{
	struct fi_info *hints = node_hints(opened), *list, *info;

	OK(fi_getinfo(opened->api ? opened->api : fi_version(), NULL, NULL, 0, hints, &list));
	info = list;
	for (int i = 0; i < opened->nic; i++)
		info = info->next;
	opened->info = fi_dupinfo(info);
	fi_freeinfo(list);
	fi_freeinfo(hints);
	assert_int_equal(FI_MAJOR(opened->info->fabric_attr->prov_version) >= 1000,
			 !scenario->stock[rank]);
}

int node_try_open(struct node *opened)
{
	struct fi_cq_attr cq = { .size = opened->cq_size,
				 .format = opened->format    ? opened->format :
					   is_direct(opened) ? FI_CQ_FORMAT_DATA :
							       FI_CQ_FORMAT_TAGGED,
				 .wait_obj = opened->wait,
				 .wait_cond = opened->condition };
	find_info(opened);
	OK(fi_fabric(opened->info->fabric_attr, &opened->fabric, NULL));
	OK(fi_domain(opened->fabric, opened->info, &opened->domain, NULL));
	OK(fi_av_open(opened->domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &opened->av,
		      NULL));
	OK(fi_cq_open(opened->domain, &cq, &opened->cq, NULL));
	OK(fi_endpoint(opened->domain, opened->info, &opened->ep, NULL));
	OK(fi_ep_bind(opened->ep, &opened->av->fid, 0));
	OK(fi_ep_bind(opened->ep, &opened->cq->fid,
		      FI_TRANSMIT | FI_RECV | (opened->selective ? FI_SELECTIVE_COMPLETION : 0)));
	if (opened->with_counter) {
		OK(fi_cntr_open(opened->domain,
				&(struct fi_cntr_attr){ .wait_obj = FI_WAIT_UNSPEC },
				&opened->counter, NULL));
		OK(fi_ep_bind(opened->ep, &opened->counter->fid,
			      FI_SEND | FI_RECV | FI_READ | FI_WRITE));
	}
	if (opened->before_enabling)
		opened->before_enabling(opened->ep);
	return fi_enable(opened->ep);
}

void node_open(struct node *opened)
{
	size_t slot = 0;

	OK(node_try_open(opened));
	OK(fi_getname(&opened->ep->fid, opened->name, &(size_t){ sizeof(opened->name) }));
	while (open_nodes[slot])
		slot++;
	open_nodes[slot] = opened;
	while_waiting = progress;
}

void node_close(struct node *opened)
{
	for (size_t i = 0; i < MOST_NODES; i++)
		open_nodes[i] = open_nodes[i] == opened ? NULL : open_nodes[i];
	OK(fi_close(&opened->ep->fid));
	if (opened->counter)
		OK(fi_close(&opened->counter->fid));
	OK(fi_close(&opened->cq->fid));
	OK(fi_close(&opened->av->fid));
	OK(fi_close(&opened->domain->fid));
	OK(fi_close(&opened->fabric->fid));
	fi_freeinfo(opened->info);
}

fi_addr_t node_insert(const struct node *into, const void *name)
{
	fi_addr_t address;

	assert_int_equal(fi_av_insert(into->av, name, 1, &address, 0, NULL), 1);
	return address;
}

struct fid_ep *open_sibling_endpoint(const struct node *first, struct fid_cq *cq, uint8_t *name)
{
	struct fid_ep *endpoint;

	OK(fi_endpoint(first->domain, first->info, &endpoint, NULL));
	OK(fi_ep_bind(endpoint, &first->av->fid, 0));
	OK(fi_ep_bind(endpoint, &cq->fid, FI_TRANSMIT | FI_RECV));
	OK(fi_enable(endpoint));
	OK(fi_getname(&endpoint->fid, name, &(size_t){ sizeof(first->name) }));
	return endpoint;
}

void connect_nodes(void)
{
	uint8_t name[sizeof(node.name)];

	node_open(&node);
	exchange_with_peer(memcpy(name, node.name, sizeof(name)), sizeof(name));
	node.peer = node_insert(&node, name);
	barrier();
}

void disconnect_nodes(void)
{
	barrier();
	assert_int_equal(completions_pending(), 0);
	node_close(&node);
}

void complete_handshake(void)
{
	for (int round = 0; round < 2; round++) {
		POST(fi_trecv(node.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0, 0, context_for(0)));
		POST(fi_tsend(node.ep, NULL, 0, NULL, node.peer, 0, context_for(1)));
		await(context_for(0));
		await(context_for(1));
	}
	barrier();
}

static void add_pending(const struct completion *outcome)
{
	if (first_pending == end_pending)
		first_pending = end_pending = 0;
	if (end_pending == capacity) {
		capacity = 2 * capacity + 64;
		pending = realloc(
			pending,
			capacity * sizeof(*pending)); // NOLINT(bugprone-suspicious-realloc-usage)
		assert_non_null(pending);
	}
	pending[end_pending++] = *outcome;
}

static bool read_one_completion(const struct node *from)
{
	/* Newer releases write a field past the end of the oldest headers' error entry. */
	struct {
		struct fi_cq_err_entry entry;
		uint64_t newer[2];
	} found = { 0 };
	struct completion outcome;
	const ssize_t count = fi_cq_readfrom(from->cq, &found.entry, 1, &outcome.source);

	if (count == -FI_EAGAIN)
		return false;
	outcome.text[0] = '\0';
	if (count == -FI_EAVAIL) {
		assert_int_equal(fi_cq_readerr(from->cq, &found.entry, 0), 1);
		snprintf(outcome.text, sizeof(outcome.text), "%s",
			 fi_cq_strerror(from->cq, found.entry.prov_errno, found.entry.err_data,
					NULL, 0));
	} else {
		assert_int_equal(count, 1);
	}
	outcome.entry = found.entry;
	/* For an emulated write, stock leaves an earlier receive's context in the entry. */
	if (scenario->stock[rank] && !is_direct(from) && found.entry.flags & FI_REMOTE_WRITE)
		outcome.entry.op_context = NULL;
	add_pending(&outcome);
	return true;
}

void progress(void)
{
	for (size_t i = 0; i < MOST_NODES; i++)
		while (open_nodes[i] && read_one_completion(open_nodes[i]))
			;
}

void progress_for(double seconds)
{
	for (const double end = seconds_now() + seconds; seconds_now() < end;)
		progress();
}

struct completion await_completion(const void *context)
{
	for (size_t seen = 0;; progress()) {
		for (; first_pending + seen < end_pending; seen++) {
			const struct completion outcome = pending[first_pending + seen];

			if (outcome.entry.op_context != context)
				continue;
			memmove(&pending[first_pending + 1], &pending[first_pending],
				seen * sizeof(*pending));
			first_pending++;
			return outcome;
		}
	}
}

struct fi_cq_err_entry await(const void *context)
{
	const struct completion outcome = await_completion(context);

	if (outcome.entry.err)
		fail_msg("an operation failed: %s: %s", fi_strerror(outcome.entry.err),
			 outcome.text);
	return outcome.entry;
}

struct completion await_any(void)
{
	while (first_pending == end_pending)
		progress();
	return pending[first_pending++];
}

size_t completions_pending(void)
{
	progress();
	return end_pending - first_pending;
}

static int register_range(const struct node *owner, const void *range, uint64_t flags,
			  enum fi_hmem_iface iface, struct fid_mr **mr)
{
	const uint64_t remote = owner->info->caps & FI_RMA ?
					FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE :
					0;
	/* Newer releases read past the end of the oldest headers' fi_mr_attr. */
	const struct {
		struct fi_mr_attr attr;
		uint64_t newer[8];
	} request = { { .mr_iov = range,
			.iov_count = 1,
			.access = FI_SEND | FI_RECV | remote,
			.iface = iface },
		      { 0 } };

	return fi_mr_regattr(owner->domain, &request.attr, flags, mr);
}

int try_register(const struct node *owner, void *bytes, size_t size, enum fi_hmem_iface iface,
		 struct fid_mr **mr)
{
	return register_range(owner, &(struct iovec){ bytes, size }, 0, iface, mr);
}

int try_register_dmabuf(const struct node *owner, struct mr_dmabuf dmabuf, enum fi_hmem_iface iface,
			struct fid_mr **mr)
{
	return register_range(owner, &dmabuf, MR_FLAG_DMABUF, iface, mr);
}

struct mr_dmabuf export_dmabuf(void *bytes, size_t size)
{
	struct mr_dmabuf dmabuf = { .length = size, .base = bytes };

	CU(cuMemGetHandleForAddressRange(&dmabuf.fd, (uintptr_t)bytes,
					 round_up(size, (size_t)getpagesize()),
					 CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));
	return dmabuf;
}

/* Faulting in the small pages of a very large buffer would take most of its test's time. */
static uint8_t *map_host_memory(size_t size)
{
	void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (size >= 8 * MIB)
		madvise(bytes, size, MADV_HUGEPAGE);
	return bytes;
}

struct buffer buffer_open(enum memory memory, size_t size)
{
	struct buffer buffer = { .size = size, .memory = memory };

	if (memory <= HOST)
		buffer.bytes = map_host_memory(size);
	else if (memory == GPU)
		buffer.bytes = gpu_allocate(size);
	else if (memory == GPU_MANAGED)
		buffer.bytes = gpu_allocate_managed(size);
	else
		buffer.bytes = gpu_allocate_mapped(size, memory != GPU_UNREACHABLE);
	if (memory == FOREIGN) {
		const struct mr_dmabuf dmabuf = export_dmabuf(buffer.bytes, size);

		OK(try_register_dmabuf(&node, dmabuf, FI_HMEM_NEURON, &buffer.mr));
		close(dmabuf.fd);
	} else if (memory != UNREGISTERED) {
		OK(try_register(&node, buffer.bytes, size,
				memory == HOST ? FI_HMEM_SYSTEM : FI_HMEM_CUDA, &buffer.mr));
	}
	buffer.desc = buffer.mr ? fi_mr_desc(buffer.mr) : NULL;
	return buffer;
}

void buffer_close(struct buffer *buffer)
{
	if (buffer->mr)
		OK(fi_close(&buffer->mr->fid));
	if (buffer->memory <= HOST)
		munmap(buffer->bytes, buffer->size);
	else if (buffer->memory == GPU || buffer->memory == GPU_MANAGED)
		CU(cuMemFree_v2((uintptr_t)buffer->bytes));
}

void buffer_fill(const struct buffer *buffer, size_t offset, size_t size, uint64_t seed)
{
	uint8_t *bytes = buffer->memory <= HOST ? buffer->bytes + offset : malloc(size + 1);

	fill_pattern(bytes, size, seed);
	if (buffer->memory > HOST) {
		copy_bytes(buffer->bytes + offset, bytes, size);
		free(bytes);
	}
}

void buffer_check(const struct buffer *buffer, size_t offset, size_t size, uint64_t seed)
{
	uint8_t *bytes = buffer->memory <= HOST ? buffer->bytes + offset : malloc(size + 1);

	if (buffer->memory > HOST)
		copy_bytes(bytes, buffer->bytes + offset, size);
	assert_pattern(bytes, size, seed);
	if (buffer->memory > HOST)
		free(bytes);
}

struct remote buffer_share(const struct buffer *buffer)
{
	struct remote remote = { (uintptr_t)buffer->bytes, fi_mr_key(buffer->mr) };

	exchange_with_peer(&remote, sizeof(remote));
	return remote;
}

void open_with_hmem(void)
{
	node.fabric_name = scenario->direct ? "efa-direct" : NULL;
	node.caps = (scenario->direct ? FI_MSG | FI_RMA : ALL_CAPS) | FI_HMEM;
	if (scenario->alone)
		node_open(&node);
	else
		connect_nodes();
}
