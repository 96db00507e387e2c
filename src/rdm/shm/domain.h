/* SPDX-License-Identifier: BSD-2-Clause */
/* A domain of libfabric's shm provider beside each of ours, and our MRs as shm knows them. */
#ifndef RDM_SHM_DOMAIN_H
#define RDM_SHM_DOMAIN_H

#include "fabric/domain.h"

struct shm_domain {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;	   /* NULL if shm is not used */
	bool has_gpus;			   /* shm can copy to and from GPU memory */
	const struct accelerator *runtime; /* that shm calls if it has GPUs, or else NULL */
	bool takes_gdr_mappings;	   /* shm was built with gdrcopy */
};

/*
 * Opening and closing shm's objects takes locks and lists that libfabric has for the whole process.
 * So fork() and exit() wait for the calls between these two. shm_control_begin() returns false once
 * the process is exiting, and shm's objects must then be left alone. The second is called either
 * way.
 */
bool shm_control_begin(void);
void shm_control_end(void);

/* Whether the process is exiting, so that shm may have freed its list of endpoints. */
bool shm_has_stopped(void);

/*
 * These four are hooks of struct fabric_hooks. Opening sets domain->shm, and fails only for lack of
 * memory: where shm cannot be used, the log says why and the NIC carries same-node traffic.
 */
int shm_domain_open(struct domain *domain, const struct fi_info *info);
void shm_domain_close(struct domain *domain);

/* Registers an MR with shm under the same key, if shm needs it. The result is in region.shm. */
void shm_mr_open(struct mr *mr);
void shm_mr_close(struct mr *mr);

#endif
