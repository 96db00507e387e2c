// SPDX-License-Identifier: BSD-2-Clause
/* A provider may post its receives when it gets its first address. */
#include "intercept/wrapped.h"

#include <stdlib.h>

struct wrapped_av {
	struct wrapped_fid fid;
	WRAPPED_TABLE(struct fi_ops_av) ops;
};

static int insert(struct fid_av *av, const void *addresses, size_t count, fi_addr_t *indexes,
		  uint64_t flags, void *context)
{
	const struct wrapped_av *wrapper = WRAPPER_OF(&av->fid, struct wrapped_av);
	const struct fabric_call outer = call_begin_waiting(wrapper->fid.domain, NULL);
	const int result = wrapper->ops.real->insert(av, addresses, count, indexes, flags, context);

	call_end(outer, "fi_av_insert");
	return result;
}

static int insert_service(struct fid_av *av, const char *node, const char *service,
			  fi_addr_t *index, uint64_t flags, void *context)
{
	const struct wrapped_av *wrapper = WRAPPER_OF(&av->fid, struct wrapped_av);
	const struct fabric_call outer = call_begin_waiting(wrapper->fid.domain, NULL);
	const int result = wrapper->ops.real->insertsvc(av, node, service, index, flags, context);

	call_end(outer, "fi_av_insertsvc");
	return result;
}

int open_av(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av, void *context)
{
	struct wrapped_domain *parent = WRAPPER_OF(&domain->fid, struct wrapped_domain);
	struct wrapped_av *wrapper = calloc(1, sizeof(*wrapper));
	const int status =
		wrapper ? parent->ops.real->av_open(domain, attr, av, context) : -FI_ENOMEM;

	if (status) {
		free(wrapper);
		return status;
	}
	wrap_fid(&wrapper->fid, &(*av)->fid, parent, close_wrapped);
	if (WRAP_TABLE((*av)->ops, wrapper->ops)) {
		WRAP(wrapper->ops, insert, insert);
		WRAP(wrapper->ops, insertsvc, insert_service);
	}
	return 0;
}
