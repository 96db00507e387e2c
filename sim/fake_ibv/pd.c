// SPDX-License-Identifier: BSD-2-Clause
#include "fake_ibv/pd.h"

#include <stdlib.h>

/* A thread domain only lets queues go without locks. */
struct standin_td {
	struct ibv_td verbs;
	atomic_uint users;
};

static struct standin_td *td_of(const struct ibv_td *verbs)
{
	return OWNER_OF(verbs, struct standin_td, verbs);
}

struct ibv_td *td_create(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct standin_td *td;

	if (injected(context, "ibv_alloc_td"))
		return NULL;
	if (attr->comp_mask)
		return fail_with(EOPNOTSUPP);
	td = calloc(1, sizeof(*td));
	if (!td)
		return NULL;
	td->verbs.context = context;
	return &td->verbs;
}

int td_destroy(struct ibv_td *verbs)
{
	if (atomic_load(&td_of(verbs)->users))
		return EBUSY;
	free(td_of(verbs));
	return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct standin_pd *pd = injected(context, __func__) ? NULL : calloc(1, sizeof(*pd));

	if (!pd)
		return NULL;
	pd->pd = sim_pd_create(context_of(context)->device, __func__);
	if (!pd->pd) {
		free(pd);
		return NULL;
	}
	pd->verbs = (struct ibv_pd){ .context = context, .handle = pd->pd->number };
	return &pd->verbs;
}

struct ibv_pd *pd_create_parent(struct ibv_context *context,
				struct ibv_parent_domain_init_attr *attr)
{
	struct standin_pd *pd;

	if (injected(context, "ibv_alloc_parent_domain"))
		return NULL;
	if (!attr->pd || pd_of(attr->pd)->original)
		return fail_with(EINVAL);
	if (attr->comp_mask & ~IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)
		return fail_with(EOPNOTSUPP);
	pd = calloc(1, sizeof(*pd));
	if (!pd)
		return NULL;
	pd->verbs = *attr->pd;
	pd->original = attr->pd;
	pd->pd = pd_of(attr->pd)->pd;
	pd->td = attr->td;
	pd_hold(attr->pd);
	if (pd->td)
		atomic_fetch_add(&td_of(pd->td)->users, 1);
	return &pd->verbs;
}

int ibv_dealloc_pd(struct ibv_pd *verbs)
{
	struct standin_pd *pd = pd_of(verbs);
	int error = injected(verbs->context, __func__);

	if (!error && atomic_load(&pd->users))
		error = EBUSY;
	if (!error && !pd->original)
		error = sim_pd_destroy(pd->pd);
	if (error)
		return error;
	if (pd->td)
		atomic_fetch_sub(&td_of(pd->td)->users, 1);
	if (pd->original)
		pd_drop(pd->original);
	free(pd);
	return 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct sim_ah_request request = { .has_gid = attr->is_global,
					  .port = attr->port_num,
					  .source_index = attr->grh.sgid_index };
	struct standin_ah *ah = injected(pd->context, __func__) ? NULL : malloc(sizeof(*ah));

	if (!ah)
		return NULL;
	memcpy(request.gid.raw, attr->grh.dgid.raw, sizeof(request.gid.raw));
	ah->ah = sim_ah_create(pd_of(pd)->pd, &request, ah, __func__);
	if (!ah->ah) {
		free(ah);
		return NULL;
	}
	ah->number = ah->ah->number;
	ah->verbs = (struct ibv_ah){ .context = pd->context, .pd = pd, .handle = ah->number };
	pd_hold(pd);
	return &ah->verbs;
}

int ibv_destroy_ah(struct ibv_ah *verbs)
{
	struct standin_ah *ah = ah_of(verbs);
	const int error = injected(verbs->context, __func__);

	if (error)
		return error;
	sim_ah_destroy(ah->ah, ah);
	pd_drop(verbs->pd);
	free(ah);
	return 0;
}

/* The device never flags a completion as having a routing header, so this learns no GID. */
int ibv_init_ah_from_wc(struct ibv_context *context, uint8_t port, struct ibv_wc *wc,
			struct ibv_grh *header, struct ibv_ah_attr *attr)
{
	*attr = (struct ibv_ah_attr){ .dlid = wc->slid, .sl = wc->sl, .port_num = port };
	if (wc->wc_flags & IBV_WC_GRH) {
		attr->is_global = 1;
		attr->grh.dgid = header->sgid;
	}
	return 0;
}

struct ibv_ah *ibv_create_ah_from_wc(struct ibv_pd *pd, struct ibv_wc *wc, struct ibv_grh *header,
				     uint8_t port)
{
	struct ibv_ah_attr attr;

	ibv_init_ah_from_wc(pd->context, port, wc, header, &attr);
	return ibv_create_ah(pd, &attr);
}
