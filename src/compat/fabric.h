/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One binary serves libfabric 1.17 to 2.6, and may be built against the headers of any of them.
 * Whatever some of those headers lack is declared here, under a name that no release uses.
 */
#ifndef COMPAT_FABRIC_H
#define COMPAT_FABRIC_H

#include <stdbool.h>
#include <sys/uio.h>

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#define NEWEST_TESTED_API FI_VERSION(2, 6)

/*
 * Tests the running libfabric, which decides the fields of the structs that it allocates. The
 * fields of an application's structs depend on its API version instead.
 */
static inline bool library_is_at_least(uint32_t major, uint32_t minor)
{
	return fi_version() >= FI_VERSION(major, minor);
}

/* libfabric 2.0 deprecates FI_MR_BASIC and FI_LOCAL_MR, and warns where they are used. */
#define OLD_MR_BASIC (1 << 0)
#define OLD_MODE_LOCAL_MR (1ULL << 55)

#define MR_FLAG_DMABUF (1ULL << 40) /* since 1.20 */
#define MR_FLAG_SINGLE_USE (1ULL << 41)
#define MR_FLAG_HOST_ALLOCATION (1ULL << 45)
#define MR_FLAG_DEVICE_ONLY (1ULL << 46)
#define AV_OPS_SET_USER_ID 10 /* the word of struct fi_ops_av, since 1.20 */
#define PROGRESS_CONTROL_UNIFIED 3
#define ERROR_NO_RECEIVE 269 /* FI_ENORX */

/* struct fi_mr_dmabuf, to which fi_mr_attr's mr_iov points under MR_FLAG_DMABUF. */
struct mr_dmabuf {
	int fd;
	uint64_t offset;
	size_t length;
	void *base;
};

enum {
	OPTION_CUDA_API_PERMITTED = FI_OPT_XPU_TRIGGER + 1,
	OPTION_SHARED_MEMORY_PERMITTED,
	OPTION_MAX_MSG_SIZE,
	OPTION_MAX_TAGGED_SIZE,
	OPTION_MAX_RMA_SIZE,
	OPTION_MAX_ATOMIC_SIZE,
	OPTION_INJECT_MSG_SIZE,
	OPTION_INJECT_TAGGED_SIZE,
	OPTION_INJECT_RMA_SIZE,
	OPTION_INJECT_ATOMIC_SIZE,

	OPTION_EFA_RNR_RETRY = -(0xefa << 16),
	OPTION_EFA_EMULATED_READ,
	OPTION_EFA_EMULATED_WRITE,
	OPTION_EFA_EMULATED_ATOMICS,
	OPTION_EFA_USE_DEVICE_RDMA,
	OPTION_EFA_SENDRECV_IN_ORDER,
	OPTION_EFA_WRITE_IN_ORDER,
	OPTION_EFA_HOMOGENEOUS_PEERS,
	OPTION_EFA_USE_UNSOLICITED_WRITE_RECV,
};

/* Finds fi_cq_err_entry's src_addr, which only an application of API 1.20 or later has. */
static inline fi_addr_t *error_entry_source(struct fi_cq_err_entry *entry)
{
	return (fi_addr_t *)((char *)entry + offsetof(struct fi_cq_err_entry, err_data_size) +
			     sizeof(size_t));
}

/* The fields that follow fi_mr_attr's device, with the release that added each. */
struct mr_attr_tail {
	void *hmem_data;	      /* 1.19 */
	size_t page_size;	      /* 1.22 */
	const struct fid_mr *base_mr; /* 2.0 */
};

static inline struct mr_attr_tail *mr_attr_tail(const struct fi_mr_attr *attr)
{
	return (struct mr_attr_tail *)((char *)attr + offsetof(struct fi_mr_attr, device) +
				       sizeof(uint64_t));
}

/* The fields that follow fi_domain_attr's tclass, with the release that added each. */
struct domain_attr_tail {
	size_t max_ep_auth_key;			     /* 1.20 */
	uint32_t max_group_id;			     /* 2.0 */
	uint64_t max_cntr_value, max_err_cntr_value; /* 2.5 */
};

static inline struct domain_attr_tail *domain_attr_tail(const struct fi_domain_attr *attr)
{
	return (struct domain_attr_tail *)((char *)attr + offsetof(struct fi_domain_attr, tclass) +
					   sizeof(size_t));
}

/* The stock provider's extensions, from fi_ext_efa.h. */
#define EFA_DOMAIN_OPS "efa domain ops"
#define EFA_GDA_OPS "efa gda ops"
#define EFA_FEATURE_OPS "efa feature ops"

struct efa_mr_interconnects {
	uint16_t valid, receive, rdma_read, rdma_receive;
};

struct efa_domain_ops {
	int (*query_mr)(struct fid_mr *mr, struct efa_mr_interconnects *interconnects);
};

struct efa_feature_ops {
	bool (*query)(const char *feature);
};

#endif
