// SPDX-License-Identifier: BSD-2-Clause
#include "fake_ibv/pd.h"

#include "core/check.h"

#include <stdlib.h>

/* A thread domain only lets the real library skip its locks, so it is just counted here. */
struct sim_td {
	struct ibv_td verbs;
	atomic_uint users;
};

static struct sim_td *td_of(const struct ibv_td *verbs)
{
	return OWNER_OF(verbs, struct sim_td, verbs);
}

struct ibv_td *td_create(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct sim_td *td;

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
	struct sim_pd *pd = injected(context, __func__) ? NULL : calloc(1, sizeof(*pd));
	int number;

	if (!pd)
		return NULL;
	number = context_claim(context_of(context), SIM_PD);
	if (number < 0) {
		free(pd);
		return fail_with(-number);
	}
	pd->verbs = (struct ibv_pd){ .context = context, .handle = (uint32_t)number };
	pd->real = pd;
	pd->number = (uint16_t)number;
	pthread_mutex_init(&pd->lock, NULL);
	efasim_check_made(pd, "a protection domain", __func__);
	return &pd->verbs;
}

struct ibv_pd *pd_create_parent(struct ibv_context *context,
				struct ibv_parent_domain_init_attr *attr)
{
	struct sim_pd *pd;

	if (injected(context, "ibv_alloc_parent_domain"))
		return NULL;
	if (!attr->pd || pd_of(attr->pd)->real != pd_of(attr->pd))
		return fail_with(EINVAL);
	if (attr->comp_mask & ~IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT)
		return fail_with(EOPNOTSUPP);
	pd = calloc(1, sizeof(*pd));
	if (!pd)
		return NULL;
	pd->verbs = *attr->pd;
	pd->real = pd_of(attr->pd);
	pd->number = pd->real->number;
	pd->td = attr->td;
	pd_hold(attr->pd);
	if (pd->td)
		atomic_fetch_add(&td_of(pd->td)->users, 1);
	return &pd->verbs;
}

int ibv_dealloc_pd(struct ibv_pd *verbs)
{
	struct sim_pd *pd = pd_of(verbs);
	const int error = injected(verbs->context, __func__);

	if (error || atomic_load(&pd->users))
		return error ? error : EBUSY;
	if (pd->td)
		atomic_fetch_sub(&td_of(pd->td)->users, 1);
	if (pd->real == pd)
		context_release(context_of(verbs->context), SIM_PD, pd->number);
	else
		pd_drop(&pd->real->verbs);
	efasim_check_destroyed(pd);
	free(pd);
	return 0;
}

static struct sim_route *add_route(struct sim_pd *pd, uint32_t destination)
{
	struct sim_context *context = context_of(pd->verbs.context);
	struct sim_route *route = malloc(sizeof(*route));
	struct sim_slot *slot;
	int number;

	if (!route)
		return NULL;
	number = context_claim(context, SIM_AH);
	if (number < 0) {
		free(route);
		return fail_with(-number);
	}
	slot = nic_table(context_nic(context), SIM_AH) + number;
	slot->pd = pd->number;
	slot->destination = destination;
	*route = (struct sim_route){
		.destination = destination,
		.key = nic_publish(context_nic(context), SIM_AH, (uint32_t)number),
		.number = (uint16_t)number,
		.next = pd->routes,
	};
	pd->routes = route;
	return route;
}

static struct sim_route *hold_route(struct sim_pd *pd, uint32_t destination)
{
	struct sim_route *route;

	pthread_mutex_lock(&pd->lock);
	for (route = pd->routes; route && route->destination != destination;)
		route = route->next;
	if (!route)
		route = add_route(pd, destination);
	if (route)
		route->users++;
	pthread_mutex_unlock(&pd->lock);
	return route;
}

static void drop_route(struct sim_pd *pd, struct sim_route *route)
{
	pthread_mutex_lock(&pd->lock);
	if (!--route->users) {
		struct sim_route **link = &pd->routes;

		while (*link != route)
			link = &(*link)->next;
		*link = route->next;
		context_release(context_of(pd->verbs.context), SIM_AH, route->number);
		free(route);
	}
	pthread_mutex_unlock(&pd->lock);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	uint32_t destination;
	struct sim_ah *ah;

	if (injected(pd->context, __func__))
		return NULL;
	/* Only with is_global does the kernel pass the GID on to the device. */
	if (!attr->is_global)
		efasim_say("an address handle needs a GID, as EFA has no LIDs; give perftest -x 0");
	if (attr->port_num != 1 || !attr->is_global || attr->grh.sgid_index ||
	    !nic_from_gid(&attr->grh.dgid, &destination))
		return fail_with(EINVAL);
	ah = malloc(sizeof(*ah));
	if (!ah)
		return NULL;
	ah->route = hold_route(pd_of(pd)->real, destination);
	if (!ah->route) {
		free(ah);
		return NULL;
	}
	ah->verbs =
		(struct ibv_ah){ .context = pd->context, .pd = pd, .handle = ah->route->number };
	pd_hold(pd);
	efasim_check_made(ah, "an address handle", __func__);
	return &ah->verbs;
}

int ibv_destroy_ah(struct ibv_ah *verbs)
{
	struct sim_ah *ah = OWNER_OF(verbs, struct sim_ah, verbs);
	const int error = injected(verbs->context, __func__);

	if (error)
		return error;
	drop_route(pd_of(verbs->pd)->real, ah->route);
	pd_drop(verbs->pd);
	efasim_check_destroyed(ah);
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
