// SPDX-License-Identifier: BSD-2-Clause
/* The ways that verbs has of registering memory. */
#include "fake_ibv/pd.h"

#include <stdlib.h>

#define TYPE_DMABUF 3

struct ibv_mr *register_extended(struct ibv_pd *pd, const struct verbs_mr_attr *attr)
	EXPORT_AS(ibv_reg_mr_ex);

static struct ibv_mr *register_region(struct ibv_pd *pd, struct sim_mr_request request)
{
	struct standin_mr *mr = calloc(1, sizeof(*mr));

	if (!mr)
		return NULL;
	mr->mr = sim_mr_create(pd_of(pd)->pd, request);
	if (!mr->mr) {
		free(mr);
		return NULL;
	}
	mr->verbs = (struct ibv_mr){ pd->context,    pd,	   request.address, request.length,
				     mr->mr->number, mr->mr->lkey, mr->mr->rkey };
	mr->mr->front = mr;
	mr->type = request.dmabuf >= 0 ? TYPE_DMABUF : 0;
	mr->access = (int)request.access;
	if (mr->mr->view.gpu == SIM_ANY)
		fork_guard_range(request.address, request.length, true);
	pd_hold(pd);
	return &mr->verbs;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
	return register_region(pd,
			       (struct sim_mr_request){ __func__, address, -1, 0, length,
							(uintptr_t)address, (unsigned int)access });
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
			       int access)
{
	return register_region(pd, (struct sim_mr_request){ __func__, address, -1, 0, length, iova,
							    (unsigned int)access });
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
				unsigned int access)
{
	return register_region(
		pd, (struct sim_mr_request){ __func__, address, -1, 0, length, iova, access });
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access)
{
	/* The real library, too, leaves the offset where the address would be. */
	void *address = (void *)(uintptr_t)offset; // NOLINT(performance-no-int-to-ptr)

	if (fd < 0)
		return fail_with(EBADF);
	return register_region(pd, (struct sim_mr_request){ __func__, address, fd, offset, length,
							    iova, (unsigned int)access });
}

struct ibv_mr *register_extended(struct ibv_pd *pd, const struct verbs_mr_attr *attr)
{
	const uint64_t by_dmabuf = VERBS_MR_FD | VERBS_MR_FD_OFFSET | VERBS_MR_IOVA;

	if (attr->comp_mask == by_dmabuf)
		return ibv_reg_dmabuf_mr(pd, attr->fd_offset, attr->length, attr->iova, attr->fd,
					 attr->access);
	if (attr->comp_mask == VERBS_MR_ADDRESS)
		return ibv_reg_mr(pd, attr->address, attr->length, attr->access);
	if (attr->comp_mask == (VERBS_MR_ADDRESS | VERBS_MR_IOVA))
		return ibv_reg_mr_iova(pd, attr->address, attr->length, attr->iova, attr->access);
	return fail_with(attr->comp_mask & ~(by_dmabuf | VERBS_MR_ADDRESS) ? EOPNOTSUPP : EINVAL);
}

int ibv_dereg_mr(struct ibv_mr *verbs)
{
	struct standin_mr *mr = mr_of(verbs);
	const int error = injected(verbs->context, __func__);

	if (error)
		return error;
	if (mr->mr->view.gpu == SIM_ANY &&
	    !sim_device_inherited(context_of(verbs->context)->device))
		fork_guard_range(verbs->addr, verbs->length, false);
	sim_mr_destroy(mr->mr, __func__);
	pd_drop(verbs->pd);
	free(mr);
	return 0;
}
