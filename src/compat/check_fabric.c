// SPDX-License-Identifier: BSD-2-Clause
/*
 * Compares fabric.h, gda.h and peer.h with libfabric's own. It is compiled by the script `check`,
 * and never linked.
 */
#include "compat/check.h"
#include "compat/gda.h"
#include "compat/peer.h"

#include <rdma/fi_errno.h>
#include <rdma/fi_ext.h>

/* Checks the offset at which domain_attr_tail() expects a field. */
#define TAIL_FIELD(field)                                                     \
	SAME_VALUE(offsetof(struct fi_domain_attr, tclass) + sizeof(size_t) + \
			   offsetof(struct domain_attr_tail, field),          \
		   offsetof(struct fi_domain_attr, field))

/* Before libfabric 2.3, an entry has two list links ahead of these fields. */
#define ENTRY_FIELD(ours, real)                                                                 \
	SAME_VALUE(offsetof(struct peer_entry, ours) +                                          \
			   (FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION) < FI_VERSION(2, 3) ? \
				    2 * sizeof(void *) :                                        \
				    0),                                                         \
		   offsetof(struct fi_peer_rx_entry, real))

SAME_VALUE(OPTION_EFA_RNR_RETRY, FI_OPT_EFA_RNR_RETRY);

#ifdef HAS_FI_OPT_EFA_USE_DEVICE_RDMA
SAME_VALUE(OPTION_CUDA_API_PERMITTED, FI_OPT_CUDA_API_PERMITTED);
SAME_VALUE(OPTION_EFA_EMULATED_READ, FI_OPT_EFA_EMULATED_READ);
SAME_VALUE(OPTION_EFA_EMULATED_WRITE, FI_OPT_EFA_EMULATED_WRITE);
SAME_VALUE(OPTION_EFA_EMULATED_ATOMICS, FI_OPT_EFA_EMULATED_ATOMICS);
SAME_VALUE(OPTION_EFA_USE_DEVICE_RDMA, FI_OPT_EFA_USE_DEVICE_RDMA);
#endif

#ifdef HAS_FI_OPT_EFA_WRITE_IN_ORDER_ALIGNED_128_BYTES
SAME_VALUE(OPTION_EFA_SENDRECV_IN_ORDER, FI_OPT_EFA_SENDRECV_IN_ORDER_ALIGNED_128_BYTES);
SAME_VALUE(OPTION_EFA_WRITE_IN_ORDER, FI_OPT_EFA_WRITE_IN_ORDER_ALIGNED_128_BYTES);
#endif

#ifdef HAS_fi_mr_dmabuf
SAME_VALUE(MR_FLAG_DMABUF, FI_MR_DMABUF);
SAME_VALUE(MR_FLAG_HOST_ALLOCATION, FI_HMEM_HOST_ALLOC);
SAME_VALUE(MR_FLAG_DEVICE_ONLY, FI_HMEM_DEVICE_ONLY);
SAME_FIELD(struct mr_dmabuf, fd, struct fi_mr_dmabuf, fd);
SAME_FIELD(struct mr_dmabuf, offset, struct fi_mr_dmabuf, offset);
SAME_FIELD(struct mr_dmabuf, length, struct fi_mr_dmabuf, len);
SAME_FIELD(struct mr_dmabuf, base, struct fi_mr_dmabuf, base_addr);
SAME_FIELD(union peer_mr_attr, hmem_data, struct fi_mr_attr, hmem_data);
_Static_assert(sizeof(struct fi_mr_attr) <= offsetof(union peer_mr_attr, later[4]), "fi_mr_attr");
#endif

#ifdef HAS_max_ep_auth_key
TAIL_FIELD(max_ep_auth_key);
SAME_VALUE(offsetof(struct fi_cq_err_entry, err_data_size) + sizeof(size_t),
	   offsetof(struct fi_cq_err_entry, src_addr));
#endif

#ifdef HAS_FI_OPT_INJECT_ATOMIC_SIZE
#include <rdma/providers/fi_peer.h>

SAME_VALUE(OPTION_SHARED_MEMORY_PERMITTED, FI_OPT_SHARED_MEMORY_PERMITTED);
SAME_VALUE(OPTION_MAX_MSG_SIZE, FI_OPT_MAX_MSG_SIZE);
SAME_VALUE(OPTION_MAX_TAGGED_SIZE, FI_OPT_MAX_TAGGED_SIZE);
SAME_VALUE(OPTION_MAX_RMA_SIZE, FI_OPT_MAX_RMA_SIZE);
SAME_VALUE(OPTION_MAX_ATOMIC_SIZE, FI_OPT_MAX_ATOMIC_SIZE);
SAME_VALUE(OPTION_INJECT_MSG_SIZE, FI_OPT_INJECT_MSG_SIZE);
SAME_VALUE(OPTION_INJECT_TAGGED_SIZE, FI_OPT_INJECT_TAGGED_SIZE);
SAME_VALUE(OPTION_INJECT_RMA_SIZE, FI_OPT_INJECT_RMA_SIZE);
SAME_VALUE(OPTION_INJECT_ATOMIC_SIZE, FI_OPT_INJECT_ATOMIC_SIZE);
SAME_VALUE(ERROR_NO_RECEIVE, FI_ENORX);
SAME_FIELD(struct peer_cq, ops, struct fid_peer_cq, owner_ops);
SAME_FIELD(struct peer_cq_ops, write, struct fi_ops_cq_owner, write);
SAME_FIELD(struct peer_cq_ops, write_error, struct fi_ops_cq_owner, writeerr);
SAME_FIELD(struct peer_context, object, struct fi_peer_cq_context, cq);
SAME_FIELD(struct peer_context, object, struct fi_peer_srx_context, srx);
SAME_FIELD(struct peer_receiver, owner_ops, struct fid_peer_srx, owner_ops);
SAME_FIELD(struct peer_receiver, peer_ops, struct fid_peer_srx, peer_ops);
SAME_FIELD(struct peer_owner_ops, get[0], struct fi_ops_srx_owner, get_msg);
SAME_FIELD(struct peer_owner_ops, get[1], struct fi_ops_srx_owner, get_tag);
SAME_FIELD(struct peer_owner_ops, queue[0], struct fi_ops_srx_owner, queue_msg);
SAME_FIELD(struct peer_owner_ops, queue[1], struct fi_ops_srx_owner, queue_tag);
SAME_FIELD(struct peer_owner_ops, identify, struct fi_ops_srx_owner, foreach_unspec_addr);
SAME_FIELD(struct peer_owner_ops, free, struct fi_ops_srx_owner, free_entry);
SAME_FIELD(__typeof__(*((struct peer_receiver *)0)->peer_ops), start[0], struct fi_ops_srx_peer,
	   start_msg);
SAME_FIELD(__typeof__(*((struct peer_receiver *)0)->peer_ops), start[1], struct fi_ops_srx_peer,
	   start_tag);
ENTRY_FIELD(receiver, srx);
ENTRY_FIELD(source, addr);
ENTRY_FIELD(tag, tag);
ENTRY_FIELD(data, cq_data);
ENTRY_FIELD(flags, flags);
ENTRY_FIELD(context, context);
ENTRY_FIELD(count, count);
ENTRY_FIELD(descriptors, desc);
ENTRY_FIELD(peer_context, peer_context);
ENTRY_FIELD(owner_context, owner_context);
ENTRY_FIELD(buffers, iov);
#endif

#ifdef HAS_FI_PROGRESS_CONTROL_UNIFIED
SAME_VALUE(PROGRESS_CONTROL_UNIFIED, FI_PROGRESS_CONTROL_UNIFIED);
#endif

#ifdef HAS_fi_peer_match_attr
ENTRY_FIELD(length, msg_size);
SAME_FIELD(struct peer_match, source, struct fi_peer_match_attr, addr);
SAME_FIELD(struct peer_match, length, struct fi_peer_match_attr, msg_size);
SAME_FIELD(struct peer_match, tag, struct fi_peer_match_attr, tag);
#endif

#ifdef HAS_set_user_id
SAME_VALUE(AV_OPS_SET_USER_ID * sizeof(void *), offsetof(struct fi_ops_av, set_user_id));
#endif

#ifdef HAS_sub_mr_cnt
SAME_VALUE(offsetof(struct fi_mr_attr, device) + sizeof(uint64_t) +
		   offsetof(struct mr_attr_tail, base_mr),
	   offsetof(struct fi_mr_attr, base_mr));
#endif

#ifdef HAS_max_group_id
TAIL_FIELD(max_group_id);
#endif

#ifdef HAS_max_cntr_value
TAIL_FIELD(max_cntr_value);
TAIL_FIELD(max_err_cntr_value);
#endif

#ifdef HAS_FI_MR_SINGLE_USE
SAME_VALUE(MR_FLAG_SINGLE_USE, FI_MR_SINGLE_USE);
#endif

#ifdef HAS_FI_OPT_EFA_USE_UNSOLICITED_WRITE_RECV
SAME_VALUE(OPTION_EFA_HOMOGENEOUS_PEERS, FI_OPT_EFA_HOMOGENEOUS_PEERS);
SAME_VALUE(OPTION_EFA_USE_UNSOLICITED_WRITE_RECV, FI_OPT_EFA_USE_UNSOLICITED_WRITE_RECV);
#endif

#ifdef HAS_fi_efa_ops_domain
#include <rdma/fi_ext_efa.h>

SAME_FIELD(struct efa_domain_ops, query_mr, struct fi_efa_ops_domain, query_mr);
SAME_FIELD(struct efa_mr_interconnects, valid, struct fi_efa_mr_attr, ic_id_validity);
SAME_FIELD(struct efa_mr_interconnects, receive, struct fi_efa_mr_attr, recv_ic_id);
SAME_FIELD(struct efa_mr_interconnects, rdma_read, struct fi_efa_mr_attr, rdma_read_ic_id);
SAME_FIELD(struct efa_mr_interconnects, rdma_receive, struct fi_efa_mr_attr, rdma_recv_ic_id);
#endif

#ifdef HAS_fi_efa_feature_ops
SAME_FIELD(struct efa_feature_ops, query, struct fi_efa_feature_ops, query);
#endif

#define GDA_FIELD(type, field) SAME_FIELD(struct gda_##type, field, struct fi_efa_##type, field)
#define GDA_OP(name) SAME_FIELD(struct gda_ops, name, struct fi_efa_ops_gda, name)

#ifdef HAS_get_mr_lkey
SAME_VALUE(sizeof(struct gda_wq_attr), sizeof(struct fi_efa_wq_attr));
SAME_VALUE(sizeof(struct gda_cq_attr), sizeof(struct fi_efa_cq_attr));
SAME_VALUE(GDA_CQ_IN_DMABUF, FI_EFA_CQ_INIT_FLAGS_EXT_MEM_DMABUF);
GDA_FIELD(wq_attr, entry_size);
GDA_FIELD(wq_attr, num_entries);
GDA_FIELD(wq_attr, doorbell);
GDA_FIELD(wq_attr, max_batch);
GDA_FIELD(cq_attr, entry_size);
GDA_FIELD(cq_attr, num_entries);
SAME_FIELD(struct gda_cq_init_attr, buffer, struct fi_efa_cq_init_attr, ext_mem_dmabuf.buffer);
SAME_FIELD(struct gda_cq_init_attr, length, struct fi_efa_cq_init_attr, ext_mem_dmabuf.length);
SAME_FIELD(struct gda_cq_init_attr, offset, struct fi_efa_cq_init_attr, ext_mem_dmabuf.offset);
SAME_FIELD(struct gda_cq_init_attr, fd, struct fi_efa_cq_init_attr, ext_mem_dmabuf.fd);
GDA_OP(query_addr);
GDA_OP(query_qp_wqs);
GDA_OP(query_cq);
GDA_OP(cq_open_ext);
GDA_OP(get_mr_lkey);
#endif

#ifdef HAS_cntr_open_ext
SAME_VALUE(sizeof(struct gda_ops), sizeof(struct fi_efa_ops_gda));
SAME_VALUE(GDA_LOCATION_ADDRESS, FI_EFA_MEMORY_LOCATION_VA);
SAME_VALUE(GDA_LOCATION_DMABUF, FI_EFA_MEMORY_LOCATION_DMABUF);
SAME_VALUE(1 << COUNT_OF_SUCCESSES, FI_EFA_COMP_CNTR_INIT_WITH_COMP_EXTERNAL_MEM);
SAME_VALUE(1 << COUNT_OF_ERRORS, FI_EFA_COMP_CNTR_INIT_WITH_ERR_EXTERNAL_MEM);
GDA_FIELD(memory_location, type);
SAME_FIELD(struct gda_memory_location, offset, struct fi_efa_memory_location, dmabuf.offset);
SAME_FIELD(struct gda_memory_location, fd, struct fi_efa_memory_location, dmabuf.fd);
SAME_FIELD(struct gda_counter_init_attr, flags, struct fi_efa_comp_cntr_init_attr, flags);
SAME_FIELD(struct gda_counter_init_attr, words[COUNT_OF_SUCCESSES],
	   struct fi_efa_comp_cntr_init_attr, comp_cntr_ext_mem);
SAME_FIELD(struct gda_counter_init_attr, words[COUNT_OF_ERRORS], struct fi_efa_comp_cntr_init_attr,
	   err_cntr_ext_mem);
GDA_OP(cntr_open_ext);
#endif

#ifdef HAS_FI_EFA_WQ_CAPS_64_BIT_REQ_ID
SAME_VALUE(GDA_WQ_HAS_64_BIT_IDS, FI_EFA_WQ_CAPS_64_BIT_REQ_ID);
GDA_FIELD(wq_attr, caps);
#endif
