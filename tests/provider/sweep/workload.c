// SPDX-License-Identifier: BSD-2-Clause
/*
 * A tour of the provider, between two nodes of one process, that expects any call to fail. It goes
 * on after an operation has failed, and aborts on wrong data, on an operation that ends twice or
 * never, or if operations keep failing. It exits with 1 if it saw an error.
 *
 * `workload allocations` repeats the tour, failing each of the provider's allocations in turn,
 * or only every EFAKIT_SWEEP_STRIDE-th.
 * `workload host` leaves out GPU memory, which no packaged stock provider takes.
 */
#include "support/node.h"
#include "provider/sweep/alloc_faults.h"

#include <sys/wait.h>

#define LARGEST (MIB + 8)
#define TIME_OUT 20 /* virtual seconds */
#define NO_FAULT_FIRED 9
#define LONGEST_FAULT 4 /* so many calls in a row may fail, and each may cost one operation */

enum kind {
	MESSAGE,
	UNEXPECTED,
	WRITE,
	READ,
	FETCH_ADD,
	KINDS
};

struct operation {
	struct fi_context2 context;
	int ended, error;
};

static struct end {
	struct node node;
	struct buffer buffers[GPU + 1];
} ends[2];

static uint8_t scratch[LARGEST];
static bool saw_error, host_only, on_direct;
static int failed_operations;
static uint64_t seed; /* of the current operation's data, and also its tag */

static bool succeeded(ssize_t status)
{
	saw_error |= status != 0;
	return !status;
}

static bool open_buffer(struct end *end, enum memory memory)
{
	struct buffer *buffer = &end->buffers[memory];
	CUdeviceptr address = 0;

	*buffer = (struct buffer){ .memory = memory };
	if (memory == GPU && !succeeded(cuMemAlloc_v2(&address, LARGEST)))
		return false;
	buffer->bytes = memory == GPU ? as_pointer(address) : calloc(1, LARGEST);
	if (memory == UNREGISTERED)
		return true;
	if (!succeeded(try_register(&end->node, buffer->bytes, LARGEST,
				    memory == GPU ? FI_HMEM_CUDA : FI_HMEM_SYSTEM, &buffer->mr)))
		return false;
	buffer->desc = fi_mr_desc(buffer->mr);
	return true;
}

static bool open_end(struct end *end, struct fi_info *info, bool with_gpu)
{
	struct node *own = &end->node;

	return succeeded(fi_fabric(info->fabric_attr, &own->fabric, NULL)) &&
	       succeeded(fi_domain(own->fabric, own->info = info, &own->domain, NULL)) &&
	       succeeded(fi_av_open(own->domain, &(struct fi_av_attr){ .type = FI_AV_TABLE },
				    &own->av, NULL)) &&
	       succeeded(fi_cq_open(own->domain,
				    &(struct fi_cq_attr){ .size = 1, .wait_obj = FI_WAIT_UNSPEC },
				    &own->cq, NULL)) &&
	       succeeded(fi_cntr_open(own->domain, &(struct fi_cntr_attr){ 0 }, &own->counter,
				      NULL)) &&
	       succeeded(fi_endpoint(own->domain, info, &own->ep, NULL)) &&
	       succeeded(fi_ep_bind(own->ep, &own->av->fid, 0)) &&
	       succeeded(fi_ep_bind(own->ep, &own->cq->fid, FI_TRANSMIT | FI_RECV)) &&
	       succeeded(fi_ep_bind(own->ep, &own->counter->fid, FI_SEND)) &&
	       succeeded(fi_enable(own->ep)) &&
	       succeeded(fi_getname(&own->ep->fid, own->name, &(size_t){ sizeof(own->name) })) &&
	       open_buffer(end, UNREGISTERED) && open_buffer(end, HOST) &&
	       (!with_gpu || open_buffer(end, GPU));
}

static void close_object(void *object)
{
	if (object)
		OK(fi_close(object));
}

static void close_end(struct end *end)
{
	close_object(end->node.ep);
	for (struct buffer *buffer = end->buffers; buffer <= &end->buffers[GPU]; buffer++) {
		close_object(buffer->mr);
		if (buffer->memory != GPU)
			free(buffer->bytes);
		else if (buffer->bytes && !succeeded(cuMemFree_v2((uintptr_t)buffer->bytes)))
			CU(cuMemFree_v2((uintptr_t)buffer->bytes));
	}
	close_object(end->node.counter);
	close_object(end->node.cq);
	close_object(end->node.av);
	close_object(end->node.domain);
	close_object(end->node.fabric);
	*end = (struct end){ 0 };
}

static void poll_both(double deadline)
{
	struct {
		struct fi_cq_err_entry entry;
		uint64_t newer[2];
	} found;

	assert_true(seconds_now() < deadline);
	for (int i = 0; i < 2; i++) {
		ssize_t count = fi_cq_read(ends[i].node.cq, memset(&found, 0, sizeof(found)), 1);
		struct operation *operation;

		if (count == -FI_EAVAIL)
			count = fi_cq_readerr(ends[i].node.cq, &found.entry, 0);
		if (count == -FI_EAGAIN)
			continue;
		assert_int_equal(count, 1);
		operation = found.entry.op_context;
		assert_non_null(operation);
		assert_int_equal(operation->ended++, 0);
		operation->error = found.entry.err;
	}
}

/* Copies between the scratch buffer and a buffer of any kind. */
static bool move(const struct buffer *buffer, size_t size, bool inwards)
{
	uint8_t *to = inwards ? buffer->bytes : scratch, *from = inwards ? scratch : buffer->bytes;

	if (buffer->memory == GPU)
		return succeeded(cuMemcpy((uintptr_t)to, (uintptr_t)from, size)) &&
		       succeeded(cuStreamSynchronize(NULL));
	return memcpy(to, from, size);
}

static ssize_t try_post(enum kind kind, int side, const struct buffer *near,
			const struct buffer *far, size_t size, void *context)
{
	struct fid_ep *ep = ends[side].node.ep;
	const uint64_t address = (uintptr_t)far->bytes, key = far->mr ? fi_mr_key(far->mr) : 0;

	if (side && on_direct)
		return fi_recv(ep, far->bytes, size, far->desc, FI_ADDR_UNSPEC, context);
	if (side)
		return fi_trecv(ep, far->bytes, size, far->desc, FI_ADDR_UNSPEC, seed, 0, context);
	if (kind <= UNEXPECTED && on_direct)
		return fi_send(ep, near->bytes, size, near->desc, 0, context);
	if (kind <= UNEXPECTED)
		return fi_tsend(ep, near->bytes, size, near->desc, 0, seed, context);
	if (kind == READ)
		return fi_read(ep, near->bytes, size, near->desc, 0, address, key, context);
	if (kind == FETCH_ADD)
		return fi_fetch_atomic(ep, near->bytes, 1, near->desc, near->bytes, near->desc, 0,
				       address, key, FI_UINT64, FI_SUM, context);
	return fi_writemsg(ep,
			   &(struct fi_msg_rma){ &(struct iovec){ near->bytes, size },
						 (void *[]){ near->desc }, 1, 0,
						 &(struct fi_rma_iov){ address, size, key }, 1,
						 context, 0 },
			   FI_DELIVERY_COMPLETE);
}

/* One passing failure must not make later operations fail. */
static void count_failure(void)
{
	saw_error = true;
	assert_in_range(++failed_operations, 1, LONGEST_FAULT);
}

/* Repeats a call that is refused, so that a send always has its receive. */
static void post(enum kind kind, int side, const struct buffer *near, const struct buffer *far,
		 size_t size, struct operation *operation)
{
	const double deadline = seconds_now() + TIME_OUT;
	ssize_t status;

	*operation = (struct operation){ 0 };
	while ((status = try_post(kind, side, near, far, size, operation))) {
		if (status != -FI_EAGAIN)
			count_failure();
		poll_both(deadline);
	}
	for (int i = 0; i < 3; i++)
		poll_both(deadline);
}

/* Runs an operation until it has ended at both sides. Returns whether the data must be there. */
static bool run(enum kind kind, const struct buffer *near, const struct buffer *far, size_t size)
{
	static struct operation operations[2];
	const double deadline = seconds_now() + TIME_OUT;
	const int sides = kind <= UNEXPECTED ? 2 : 1;
	bool is_cancelled = false;

	for (int step = 0; step < sides; step++) {
		const int side = kind == MESSAGE ? !step : step;

		post(kind, side, near, far, size, &operations[side]);
	}
	for (;; poll_both(deadline)) {
		/* efa-direct can cancel nothing, so the side that failed is posted again. */
		for (int side = 0; side < sides && on_direct; side++) {
			if (!operations[side].error)
				continue;
			count_failure();
			post(kind, side, near, far, size, &operations[side]);
		}
		if (on_direct && (operations[0].error || operations[sides - 1].error))
			continue;
		if (operations[0].ended && operations[sides - 1].ended)
			break;
		if (operations[0].error && !is_cancelled)
			fi_cancel(&ends[1].node.ep->fid, &operations[1]);
		is_cancelled = operations[0].error;
	}
	if (operations[0].error || operations[sides - 1].error)
		count_failure();
	return !operations[sides - 1].error;
}

static void operate(enum kind kind, const struct buffer *near, const struct buffer *far,
		    size_t size)
{
	const bool fetches = kind >= READ;

	fill_pattern(scratch, size, ++seed);
	if (move(fetches ? far : near, size, true) && run(kind, near, far, size) &&
	    move(fetches ? near : far, size, false))
		assert_pattern(scratch, size, seed);
}

static void operate_all(enum memory memory)
{
	static const size_t sizes[] = { 8, 4000, 30000, 100000, LARGEST };

	for (size_t i = 0; i < KINDS * COUNT_OF(sizes); i++) {
		const enum kind kind = (enum kind)(i % KINDS);
		const size_t size = sizes[i / KINDS];

		if (kind == FETCH_ADD ? on_direct || size != 8 :
					on_direct && kind <= UNEXPECTED && size > 4000)
			continue;
		operate(kind, &ends[0].buffers[memory],
			&ends[1].buffers[kind > UNEXPECTED && !memory ? HOST : memory], size);
	}
}

static void insert_other_end(int side)
{
	fi_addr_t address;

	while (fi_av_insert(ends[side].node.av, ends[!side].node.name, 1, &address, 0, NULL) != 1)
		count_failure();
	assert_int_equal(address, 0);
}

/* On the efa fabric, the sender is at first unknown to its target, and later removes it once. */
static void pass_traffic(void)
{
	insert_other_end(0);
	if (!on_direct) {
		operate(MESSAGE, &ends[0].buffers[HOST], &ends[1].buffers[HOST], 8);
		operate(UNEXPECTED, &ends[0].buffers[HOST], &ends[1].buffers[HOST], 100000);
	}
	insert_other_end(1);
	operate_all(HOST);
	if (on_direct)
		return;
	/* A stock target would not forget the sender's message ids. */
	if (FI_MAJOR(ends[0].node.info->fabric_attr->prov_version) >= 1000) {
		OK(fi_av_remove(ends[0].node.av, &(fi_addr_t){ 0 }, 1, 0));
		insert_other_end(0);
	}
	if (!host_only)
		operate_all(GPU);
	operate_all(UNREGISTERED);
}

/* Runs every operation between the first NICs of the two nodes. */
static void tour(bool direct)
{
	const uint64_t extra = FI_TAGGED | FI_ATOMIC | (host_only ? 0 : FI_HMEM);
	struct fi_info *hints =
		node_hints(&(struct node){ .fabric_name = direct ? "efa-direct" : NULL,
					   .caps = FI_MSG | FI_RMA | (direct ? 0 : extra) });
	struct fi_info *list = NULL, *second;
	int status;

	on_direct = direct;
	hints->rx_attr->size = 256;
	status = fi_getinfo(fi_version(), NULL, NULL, 0, hints, &list);
	fi_freeinfo(hints);
	/* Not every profile has efa-direct with RMA. */
	if (status ? direct || !succeeded(status) : false)
		return;
	for (second = list; second && !strstr(second->domain_attr->name, "s1-");)
		second = second->next;
	if (succeeded(!second || second == list) &&
	    open_end(&ends[0], list, !direct && !host_only) &&
	    open_end(&ends[1], second, !direct && !host_only))
		pass_traffic();
	close_end(&ends[0]);
	close_end(&ends[1]);
	fi_freeinfo(list);
}

static void tour_both(void)
{
	CUcontext context;

	if (succeeded(cuInit(0)) && succeeded(cuDevicePrimaryCtxRetain(&context, 0)) &&
	    succeeded(cuCtxSetCurrent(context)))
		tour(false);
	tour(true);
}

/* Fails each allocation in turn: first alone, and then with the three that follow it. */
static int fail_allocations(void)
{
	const long stride = strtol(getenv("EFAKIT_SWEEP_STRIDE") ?: "1", NULL, 10);
	long runs = 0;
	int status = 0;

	assert_true(stride > 0);
	alloc_faults_install();
	for (long after = 0; !WIFEXITED(status) || WEXITSTATUS(status) != NO_FAULT_FIRED;
	     after += stride) {
		for (long count = 1; count <= LONGEST_FAULT; count += LONGEST_FAULT - 1, runs++) {
			if (!fork_or_fail()) {
				alarm(time_limit());
				alloc_faults_arm(after, count);
				tour_both();
				exit(alloc_faults_have_fired() ? 0 : NO_FAULT_FIRED);
			}
			wait(&status);
			if (status && (!WIFEXITED(status) || WEXITSTATUS(status) != NO_FAULT_FIRED))
				fail_msg(
					"the workload broke with %ld allocations failing after %ld",
					count, after);
		}
	}
	printf("%ld runs with failing allocations\n", runs);
	return 0;
}

int main(int count, char **words)
{
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	if (count > 1 && !strcmp(words[1], "allocations"))
		return fail_allocations();
	host_only = count > 1 && !strcmp(words[1], "host");
	tour_both();
	return saw_error;
}
