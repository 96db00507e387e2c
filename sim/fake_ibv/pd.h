/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection domains, and the address handles that belong to them. */
#ifndef SIM_PD_H
#define SIM_PD_H

#include "fake_ibv/device.h"

/* The device's handle for one destination. Every ibv_ah that a domain has for it shares it. */
struct sim_route {
	uint32_t destination;
	uint32_t key;
	uint16_t number;
	unsigned int users;
	struct sim_route *next;
};

struct sim_pd {
	struct ibv_pd verbs;
	struct sim_pd *real; /* itself, unless it is a parent domain */
	struct ibv_td *td;
	uint16_t number;
	atomic_uint users;

	pthread_mutex_t lock;
	struct sim_route *routes;
};

struct sim_ah {
	struct ibv_ah verbs;
	struct sim_route *route;
};

static inline struct sim_pd *pd_of(const struct ibv_pd *verbs)
{
	return OWNER_OF(verbs, struct sim_pd, verbs);
}

static inline const struct sim_route *route_of(const struct ibv_ah *verbs)
{
	return OWNER_OF(verbs, const struct sim_ah, verbs)->route;
}

static inline void pd_hold(struct ibv_pd *verbs)
{
	atomic_fetch_add(&pd_of(verbs)->users, 1);
}

static inline void pd_drop(struct ibv_pd *verbs)
{
	atomic_fetch_sub(&pd_of(verbs)->users, 1);
}

struct ibv_pd *pd_create_parent(struct ibv_context *context,
				struct ibv_parent_domain_init_attr *attr);
struct ibv_td *td_create(struct ibv_context *context, struct ibv_td_init_attr *attr);
int td_destroy(struct ibv_td *verbs);

#endif
