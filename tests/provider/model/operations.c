// SPDX-License-Identifier: BSD-2-Clause
#include "operations.h"

#include "buffers.h"
#include "ends.h"
#include "hosts.h"
#include "oracle.h"

struct post {
	struct operation *operation;
	uint64_t key;
	ssize_t status;
};

/* The arguments that all calls take, in one form or another. */
struct arguments {
	struct fid_ep *ep;
	struct iovec iov[2];
	void *descs[2];
	size_t count;
	fi_addr_t address;
	struct fi_rma_iov range;
};

bool operations_have_room(int count)
{
	return world->operation_count + count <= MAX_OPERATIONS / 3;
}

const char *operation_describe(const struct operation *operation)
{
	static const char *const kinds[] = { "send", "receive", "multi-receive", "write",
					     "read", "add",	"fetch-add" };
	static char text[256];

	snprintf(text, sizeof(text),
		 "%s%s %d (end %d, peer %d, %zu bytes in memory %d, tag %lld/%llx%s%s%s%s)",
		 operation->is_silent ? "injected " : "", kinds[operation->kind],
		 NUMBER(operations, operation), NUMBER(ends, operation->end),
		 operation->peer ? NUMBER(ends, operation->peer) : -1, operation->size,
		 operation->memory, operation->is_tagged ? (long long)operation->tag : -1,
		 (unsigned long long)operation->ignore,
		 operation->flags & FI_DELIVERY_COMPLETE ? ", FI_DELIVERY_COMPLETE" : "",
		 operation->flags & FI_INJECT ? ", FI_INJECT" : "",
		 operation->flags & FI_MORE ? ", FI_MORE" : "",
		 operation->flags & FI_REMOTE_CQ_DATA ? ", CQ data" : "");
	return text;
}

struct operation *operation_add(struct operation wanted)
{
	struct operation *operation = &world->operations[world->operation_count];
	const uint64_t number = (uint64_t)world->operation_count++;
	struct host *host = wanted.end->host;

	assert_true(world->operation_count <= MAX_OPERATIONS);
	*operation = wanted;
	model_buffer_open(host, &operation->local, wanted.memory, wanted.size);
	if (wanted.kind == SEND || wanted.kind == WRITE)
		model_buffer_mark(host, &operation->local, number);
	/* An add has a word of its own, in which it leaves its number as a write would. */
	if (wanted.kind == ADD || wanted.kind == FETCH_ADD)
		model_buffer_mark(host, &operation->local,
				  wanted.kind == ADD ? number - NO_MARK : 1);
	if (wanted.kind == ADD)
		wanted.remote.memory = wanted.peer->sum.memory;
	if (wanted.kind == WRITE || wanted.kind == READ || wanted.kind == ADD) {
		model_buffer_open(wanted.peer->host, &operation->remote, wanted.remote.memory,
				  wanted.size);
		model_buffer_mark(wanted.peer->host, &operation->remote,
				  wanted.kind == READ ? number : NO_MARK);
	}
	return operation;
}

struct operation receive_for(const struct operation *send)
{
	return (struct operation){ .kind = RECEIVE,
				   .end = send->peer,
				   .is_tagged = send->is_tagged,
				   .tag = send->tag,
				   .size = send->is_tagged ? send->size :
							     size_of_class(world->untagged_class) };
}

/* For a neighbour, stock reads uninitialised memory in place of a descriptor that is NULL. */
static void **descs_of(struct arguments *with)
{
	return with->descs[0] ? with->descs : NULL;
}

static ssize_t post_message(struct operation *operation, struct arguments *with)
{
	const struct fi_msg plain = { with->iov,     descs_of(with), with->count,
				      with->address, operation,	     0 };
	const struct fi_msg_tagged tagged = { with->iov,      descs_of(with),
					      with->count,    with->address,
					      operation->tag, operation->ignore,
					      operation,      0 };
	const void *bytes = operation->local.bytes;

	if (operation->kind == MULTI_RECEIVE)
		return fi_recvmsg(with->ep, &plain, FI_MULTI_RECV | FI_COMPLETION);
	if (operation->kind == RECEIVE)
		return operation->is_tagged ? fi_trecvmsg(with->ep, &tagged, FI_COMPLETION) :
					      fi_recvmsg(with->ep, &plain, FI_COMPLETION);
	if (!operation->is_silent)
		return operation->is_tagged ?
			       fi_tsendmsg(with->ep, &tagged, operation->flags | FI_COMPLETION) :
			       fi_sendmsg(with->ep, &plain, operation->flags | FI_COMPLETION);
	return operation->is_tagged ?
		       fi_tinject(with->ep, bytes, operation->size, with->address, operation->tag) :
		       fi_inject(with->ep, bytes, operation->size, with->address);
}

static ssize_t post_rma(struct operation *operation, struct arguments *with)
{
	const struct fi_msg_rma message = { with->iov,	  descs_of(with),
					    with->count,  with->address,
					    &with->range, 1,
					    operation,	  (uint64_t)NUMBER(operations, operation) };

	if (operation->is_silent)
		return fi_inject_write(with->ep, operation->local.bytes, operation->size,
				       with->address, with->range.addr, with->range.key);
	return (operation->kind == WRITE ? fi_writemsg : fi_readmsg)(
		with->ep, &message, operation->flags | FI_COMPLETION);
}

static ssize_t post_atomic(struct operation *operation, struct arguments *with)
{
	void *bytes = operation->local.bytes;
	const struct fi_msg_atomic message = {
		.msg_iov = &(struct fi_ioc){ bytes, 1 },
		.desc = descs_of(with),
		.iov_count = 1,
		.addr = with->address,
		.rma_iov = &(struct fi_rma_ioc){ with->range.addr, 1, with->range.key },
		.rma_iov_count = 1,
		.datatype = FI_UINT64,
		.op = FI_SUM,
		.context = operation,
	};

	if (operation->kind == FETCH_ADD)
		return fi_fetch_atomic(with->ep, bytes, 1, with->descs[0], bytes, with->descs[0],
				       with->address, with->range.addr, with->range.key, FI_UINT64,
				       FI_SUM, operation);
	if (operation->is_silent)
		return fi_inject_atomic(with->ep, bytes, 1, with->address, with->range.addr,
					with->range.key, FI_UINT64, FI_SUM);
	return fi_atomicmsg(with->ep, &message, operation->flags | FI_COMPLETION);
}

static const struct buffer *target_of(const struct operation *operation)
{
	return operation->kind == FETCH_ADD ? &operation->peer->sum : &operation->remote;
}

static void post_there(void *argument)
{
	struct post *post = argument;
	struct operation *operation = post->operation;
	const size_t size = operation->size, cut = operation->cut ? operation->cut : size;
	struct arguments with = {
		.ep = operation->end->ep,
		.iov = { { operation->local.bytes, cut },
			 { operation->local.bytes + cut, size - cut } },
		.descs = { operation->local.desc, operation->local.desc },
		.count = cut < size ? 2 : 1,
		.address = operation->peer ?
				   operation->end->addresses[NUMBER(ends, operation->peer)] :
				   FI_ADDR_UNSPEC,
		.range = { (uintptr_t)target_of(operation)->bytes, size, post->key },
	};

	post->status = operation->kind <= MULTI_RECEIVE ? post_message(operation, &with) :
		       operation->kind <= READ		? post_rma(operation, &with) :
							  post_atomic(operation, &with);
}

static void find_key_there(void *argument)
{
	struct post *post = argument;

	post->key = fi_mr_key(target_of(post->operation)->mr);
}

bool operation_post(struct operation *operation, uint64_t patience)
{
	struct post post = { .operation = operation };
	const uint64_t deadline = world->now + patience;

	if (operation->kind >= WRITE)
		CALL(operation->peer->host, find_key_there, &post);
	world->busy_at = world->now;
	for (;; ends_tick()) {
		operation->posted_at = world->now;
		CALL(operation->end->host, post_there, &post);
		if (post.status != -FI_EAGAIN)
			break;
		if (world->now >= deadline) {
			note("%s gets -FI_EAGAIN", operation_describe(operation));
			return false;
		}
	}
	note("%s is posted", operation_describe(operation));
	oracle_posted(operation, (int)-post.status);
	return true;
}

struct operation *operation_start(struct operation wanted)
{
	struct operation *operation = operation_add(wanted);

	if (!operation_post(operation, PATIENCE))
		fail_msg("%s is never accepted", operation_describe(operation));
	return operation;
}

static void cancel_there(void *argument)
{
	struct operation *receive = *(struct operation **)argument;

	OK(fi_cancel(&receive->end->ep->fid, receive));
}

void operation_cancel(struct operation *receive)
{
	note("receive %d is cancelled", NUMBER(operations, receive));
	receive->was_cancelled = true;
	CALL(receive->end->host, cancel_there, &receive);
}

void operations_close_buffers(void)
{
	FOR_EACH_OPERATION(operation) {
		model_buffer_close(operation->end->host, &operation->local);
		if (operation->remote.bytes)
			model_buffer_close(operation->peer->host, &operation->remote);
	}
	FOR_EACH_END(end)
		model_buffer_close(end->host, &end->sum);
}
