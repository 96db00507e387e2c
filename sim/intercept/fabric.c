// SPDX-License-Identifier: BSD-2-Clause
#include "intercept/fabric.h"

#include "intercept/wrapped.h"

#include <dlfcn.h>
#include <stdlib.h>

#define LIBFABRIC "libfabric.so.1"

struct wrapped_fabric {
	struct wrapped_fid fid;
	WRAPPED_TABLE(struct fi_ops_fabric) ops;
};

int sim_check_ring_caller(const struct sim_cq *cq, const void *caller)
{
	Dl_info library;

	if (cq->domain || !dladdr(caller, &library))
		return 0;
	return strstr(library.dli_fname, "/libfabric.so") || strstr(library.dli_fname, "-fi.so") ?
		       EOPNOTSUPP :
		       0;
}

/* Wraps a new domain, and takes ownership of @wrapper. */
static int wrap_domain(int status, struct wrapped_domain *wrapper, const struct fi_info *info,
		       struct fid_domain **domain)
{
	if (status) {
		free(wrapper);
		return status;
	}
	wrapper->is_serialized =
		info->domain_attr && info->domain_attr->threading == FI_THREAD_DOMAIN;
	wrap_fid(&wrapper->fid, &(*domain)->fid, wrapper, close_wrapped);
	WRAP(wrapper->fid.ops, ops_open, open_domain_ops);
	if (WRAP_TABLE((*domain)->ops, wrapper->ops)) {
		WRAP(wrapper->ops, av_open, open_av);
		WRAP(wrapper->ops, cq_open, open_cq);
		WRAP(wrapper->ops, cntr_open, open_counter);
		WRAP(wrapper->ops, endpoint, open_endpoint);
		WRAP(wrapper->ops, endpoint2, open_endpoint2);
	}
	return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		       void *context)
{
	const struct wrapped_fabric *parent = WRAPPER_OF(&fabric->fid, struct wrapped_fabric);
	struct wrapped_domain *wrapper = calloc(1, sizeof(*wrapper));
	const struct fabric_call outer = call_begin_waiting(wrapper, NULL);
	const int status =
		wrapper ? parent->ops.real->domain(fabric, info, domain, context) : -FI_ENOMEM;

	call_end(outer, "fi_domain");
	return wrap_domain(status, wrapper, info, domain);
}

static int open_domain2(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
			uint64_t flags, void *context)
{
	const struct wrapped_fabric *parent = WRAPPER_OF(&fabric->fid, struct wrapped_fabric);
	struct wrapped_domain *wrapper = calloc(1, sizeof(*wrapper));
	const struct fabric_call outer = call_begin_waiting(wrapper, NULL);
	const int status = wrapper ?
				   parent->ops.real->domain2(fabric, info, domain, flags, context) :
				   -FI_ENOMEM;

	call_end(outer, "fi_domain2");
	return wrap_domain(status, wrapper, info, domain);
}

/* The objects may be of any domains, so this is taken to poll and arm all CQs. */
static int try_wait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	const struct wrapped_fabric *wrapper = WRAPPER_OF(&fabric->fid, struct wrapped_fabric);
	struct fabric_call outer;
	int status;

	sim_before_poll(NULL, "fi_trywait");
	outer = call_begin_waiting(wrapper, NULL);
	status = wrapper->ops.real->trywait(fabric, fids, count);
	call_end(outer, "fi_trywait");
	if (status)
		sim_after_poll(false);
	else
		sim_before_sleep(NULL, "fi_trywait");
	return status;
}

/* A plugin that was loaded with RTLD_LOCAL has its libfabric where RTLD_NEXT does not look. */
static int open_real_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	void *library = dlopen(LIBFABRIC, RTLD_LAZY | RTLD_NOLOAD);
	__typeof__(fi_fabric) *real =
		(__typeof__(fi_fabric) *)dlsym(library ? library : RTLD_NEXT, "fi_fabric");
	const int status = real ? real(attr, fabric, context) : -FI_ENOSYS;

	if (!real)
		efasim_say("fi_fabric() was called, but there is no " LIBFABRIC
			   " to pass that on to");
	if (library)
		dlclose(library);
	return status;
}

static bool is_efa(const struct fi_fabric_attr *attr)
{
	return attr && attr->prov_name && !strncasecmp(attr->prov_name, "efa", 3) &&
	       !strchr(attr->prov_name, ';');
}

SIM_EXPORT int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	const int status = open_real_fabric(attr, fabric, context);
	struct wrapped_fabric *wrapper =
		!status && is_efa(attr) ? calloc(1, sizeof(*wrapper)) : NULL;

	if (!wrapper)
		return status;
	wrap_fid(&wrapper->fid, &(*fabric)->fid, NULL, close_wrapped);
	if (WRAP_TABLE((*fabric)->ops, wrapper->ops)) {
		WRAP(wrapper->ops, domain, open_domain);
		WRAP(wrapper->ops, domain2, open_domain2);
		WRAP(wrapper->ops, trywait, try_wait);
	}
	return 0;
}
