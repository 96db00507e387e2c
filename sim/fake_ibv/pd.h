/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection domains, and the address handles and regions that belong to them. */
#ifndef STANDIN_PD_H
#define STANDIN_PD_H

#include "device/mr.h"
#include "fake_ibv/device.h"

struct standin_pd {
	struct ibv_pd verbs;
	struct sim_pd *pd;
	struct ibv_pd *original; /* of a parent domain */
	struct ibv_td *td;
	atomic_uint users;
};

struct standin_ah {
	struct ibv_ah verbs;
	struct sim_ah *ah;
	uint16_t number;
};

struct standin_mr {
	struct ibv_mr verbs;
	int type, access; /* as in rdma-core's own struct, which libfabric's unit tests read */
	struct sim_mr *mr;
};

static inline struct standin_pd *pd_of(const struct ibv_pd *verbs)
{
	return OWNER_OF(verbs, struct standin_pd, verbs);
}

static inline struct standin_ah *ah_of(const struct ibv_ah *verbs)
{
	return OWNER_OF(verbs, struct standin_ah, verbs);
}

static inline struct standin_mr *mr_of(const struct ibv_mr *verbs)
{
	return OWNER_OF(verbs, struct standin_mr, verbs);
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
