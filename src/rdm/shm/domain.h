/* SPDX-License-Identifier: BSD-2-Clause */
/* libfabric's shm provider, opened beside one of our domains, and our regions as it knows them. */
#ifndef SHM_DOMAIN_H
#define SHM_DOMAIN_H

#include "mem/region.h"

/* All zeros is none. */
struct shm_domain {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	bool has_gpus;		 /* it can copy to and from them */
	bool takes_gdr_mappings; /* and may be given gdrcopy's */
};

/* Where shm cannot serve, this says why in the log and leaves none. */
void shm_domain_open(struct shm_domain *shm, bool threaded, bool wants_gpus);
void shm_domain_close(struct shm_domain *shm);

/* Sets the region's `shm`, if shm needs to know of it and can. Peers then reach it by @key. */
void shm_region_open(const struct shm_domain *shm, struct region *region, uint64_t access,
		     uint64_t key);
void shm_region_close(struct region *region);

#endif
