// SPDX-License-Identifier: BSD-2-Clause
#include "intercept/wrapped.h"

#include <stdlib.h>

static ssize_t call_is_unknown(void)
{
	return -FI_ENOSYS;
}

void copy_table(void **room, size_t room_size, const void *real, size_t size)
{
	for (size_t i = 0; i < room_size / sizeof(*room); i++)
		room[i] = (void *)call_is_unknown;
	memcpy(room, real, smaller(size, room_size));
}

void wrap_fid(struct wrapped_fid *wrapper, struct fid *fid, struct wrapped_domain *domain,
	      int (*close)(struct fid *fid))
{
	wrapper->domain = domain;
	COPY_TABLE(fid->ops, wrapper->ops);
	wrapper->ops.ours.close = close;
}

int close_wrapped(struct fid *fid)
{
	struct wrapped_fid *wrapper = OWNER_OF(fid->ops, struct wrapped_fid, ops.ours);
	const struct fabric_call outer = call_begin_waiting(wrapper->domain, "fi_close");
	const int status = wrapper->ops.real->close(fid);

	call_end(outer, "fi_close");
	if (!status)
		free(wrapper);
	return status;
}
