// SPDX-License-Identifier: BSD-2-Clause
/* Wrappers of libfabric's endpoints. */
#include "intercept/posts.h"
#include "intercept/wrapped.h"

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>

struct wrapped_ep {
	struct wrapped_fid fid;
	WRAPPED_TABLE(struct fi_ops_msg) msg;
	WRAPPED_TABLE(struct fi_ops_tagged) tagged;
	WRAPPED_TABLE(struct fi_ops_rma) rma;
	WRAPPED_TABLE(struct fi_ops_atomic) atomic;
};

/*
 * Runs the device after a refused post. The program may do nothing but retry, and the provider may
 * read its rings meanwhile.
 */
static __attribute__((noinline)) void after_refusal(const struct wrapped_ep *wrapper,
						    const char *call)
{
	sim_before_poll(wrapper->fid.domain, call);
	sim_after_poll(false);
}

#define DEFINE_POST(table, name, call, arguments, ...)                                      \
	static ssize_t wrapped_##call(struct fid_ep *ep, __VA_ARGS__)                       \
	{                                                                                   \
		const struct wrapped_ep *wrapper = WRAPPER_OF(&ep->fid, struct wrapped_ep); \
		const struct fabric_call outer = call_begin(wrapper->fid.domain, #call);    \
		const ssize_t status = wrapper->table.real->name arguments;                 \
                                                                                            \
		call_end(outer, #call);                                                     \
		if (unlikely(status == -FI_EAGAIN))                                         \
			after_refusal(wrapper, #call);                                      \
		return status;                                                              \
	}

MSG_POSTS(DEFINE_POST)
TAGGED_POSTS(DEFINE_POST)
RMA_POSTS(DEFINE_POST)
ATOMIC_POSTS(DEFINE_POST)

#define WRAP_POST(table, name, call, ...) WRAP(wrapper->table, name, wrapped_##call);

#define DEFINE_WRAPPING(table, posts)                                           \
	static void wrap_##table(struct wrapped_ep *wrapper, struct fid_ep *ep) \
	{                                                                       \
		if (!WRAP_TABLE(ep->table, wrapper->table))                     \
			return;                                                 \
		posts(WRAP_POST)                                                \
	}

DEFINE_WRAPPING(msg, MSG_POSTS)
DEFINE_WRAPPING(tagged, TAGGED_POSTS)
DEFINE_WRAPPING(rma, RMA_POSTS)
DEFINE_WRAPPING(atomic, ATOMIC_POSTS)

/* A provider may choose its tables as late as fi_enable(). */
static void wrap_posts(struct wrapped_ep *wrapper, struct fid_ep *ep)
{
	wrap_msg(wrapper, ep);
	wrap_tagged(wrapper, ep);
	wrap_rma(wrapper, ep);
	wrap_atomic(wrapper, ep);
	rewrap_cqs(wrapper->fid.domain);
}

static int bind_endpoint(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct wrapped_ep *wrapper = WRAPPER_OF(fid, struct wrapped_ep);
	const struct fabric_call outer = call_begin_waiting(wrapper->fid.domain, NULL);
	const int status = wrapper->fid.ops.real->bind(fid, other, flags);

	call_end(outer, "fi_ep_bind");
	wrap_posts(wrapper, OWNER_OF(fid, struct fid_ep, fid));
	return status;
}

static int control_endpoint(struct fid *fid, int command, void *argument)
{
	struct wrapped_ep *wrapper = WRAPPER_OF(fid, struct wrapped_ep);
	const struct fabric_call outer = call_begin_waiting(wrapper->fid.domain, NULL);
	const int status = wrapper->fid.ops.real->control(fid, command, argument);

	call_end(outer, command == FI_ENABLE ? "fi_enable" : "fi_control");
	wrap_posts(wrapper, OWNER_OF(fid, struct fid_ep, fid));
	return status;
}

static int close_endpoint(struct fid *fid)
{
	int status;

	sim_begin_closing("fi_close");
	status = close_wrapped(fid);
	sim_end_closing();
	return status;
}

/* Wraps a new endpoint, and takes ownership of @wrapper. */
static int wrap_endpoint(int status, struct wrapped_ep *wrapper, struct wrapped_domain *domain,
			 struct fid_ep **ep)
{
	if (status) {
		free(wrapper);
		return status;
	}
	wrap_fid(&wrapper->fid, &(*ep)->fid, domain, close_endpoint);
	WRAP(wrapper->fid.ops, bind, bind_endpoint);
	WRAP(wrapper->fid.ops, control, control_endpoint);
	wrap_posts(wrapper, *ep);
	return 0;
}

int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		  void *context)
{
	struct wrapped_domain *parent = WRAPPER_OF(&domain->fid, struct wrapped_domain);
	struct wrapped_ep *wrapper = calloc(1, sizeof(*wrapper));
	const struct fabric_call outer = call_begin_waiting(parent, NULL);
	const int status =
		wrapper ? parent->ops.real->endpoint(domain, info, ep, context) : -FI_ENOMEM;

	call_end(outer, "fi_endpoint");
	return wrap_endpoint(status, wrapper, parent, ep);
}

int open_endpoint2(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
		   uint64_t flags, void *context)
{
	struct wrapped_domain *parent = WRAPPER_OF(&domain->fid, struct wrapped_domain);
	struct wrapped_ep *wrapper = calloc(1, sizeof(*wrapper));
	const struct fabric_call outer = call_begin_waiting(parent, NULL);
	const int status = wrapper ? parent->ops.real->endpoint2(domain, info, ep, flags, context) :
				     -FI_ENOMEM;

	call_end(outer, "fi_endpoint2");
	return wrap_endpoint(status, wrapper, parent, ep);
}
