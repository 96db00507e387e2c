// SPDX-License-Identifier: BSD-2-Clause
/* Compares the stand-ins' abi.h with rdma-core's headers. src/compat/check compiles it. */
#include "compat/check.h"
#include "fake_ibv/abi.h"

#include <infiniband/efadv.h>

#define FIELD(our_type, ours, real_type, real) \
	SAME_FIELD(struct efa_##our_type, ours, struct efadv_##real_type, real)

SAME_VALUE(EFA_CAN_READ, EFADV_DEVICE_ATTR_CAPS_RDMA_READ);
SAME_VALUE(EFA_CAN_RETRY, EFADV_DEVICE_ATTR_CAPS_RNR_RETRY);
SAME_VALUE(EFA_DRIVER_QP_SRD, EFADV_QP_DRIVER_TYPE_SRD);
FIELD(device_attr, send_queue, device_attr, max_sq_wr);
FIELD(device_attr, receive_queue, device_attr, max_rq_wr);
FIELD(device_attr, send_sges, device_attr, max_sq_sge);
FIELD(device_attr, receive_sges, device_attr, max_rq_sge);
FIELD(device_attr, inline_size, device_attr, inline_buf_size);
FIELD(device_attr, capabilities, device_attr, device_caps);
FIELD(device_attr, rdma_size, device_attr, max_rdma_size);
FIELD(ah_attr, number, ah_attr, ahn);
FIELD(qp_attr, driver_type, qp_init_attr, driver_qp_type);

#ifdef HAS_wc_read_sgid
SAME_VALUE(EFA_CAN_REPORT_GID, EFADV_DEVICE_ATTR_CAPS_CQ_WITH_SGID);
SAME_VALUE(EFA_WC_GID, EFADV_WC_EX_WITH_SGID);
FIELD(cq_attr, wc_flags, cq_init_attr, wc_flags);
FIELD(cq_extension, read_gid, cq, wc_read_sgid);
#endif

#ifdef HAS_efadv_query_qp_wqs
SAME_VALUE(EFA_CAN_WRITE, EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE);
SAME_VALUE(EFA_CAN_WRITE_UNSOLICITED, EFADV_DEVICE_ATTR_CAPS_UNSOLICITED_WRITE_RECV);
SAME_VALUE(EFA_QP_UNSOLICITED_WRITE, EFADV_QP_FLAGS_UNSOLICITED_WRITE_RECV);
SAME_VALUE(EFA_WC_UNSOLICITED, EFADV_WC_EX_WITH_IS_UNSOLICITED);
SAME_VALUE(VERBS_ORDER_AS_BITS, IBV_QUERY_QP_DATA_IN_ORDER_RETURN_CAPS);
SAME_VALUE(VERBS_ORDER_128_BYTES, IBV_QUERY_QP_DATA_IN_ORDER_ALIGNED_128_BYTES);
SAME_VALUE(sizeof(struct efa_mr_attr), sizeof(struct efadv_mr_attr));
SAME_VALUE(sizeof(struct efa_cq_attr), sizeof(struct efadv_cq_init_attr));
FIELD(cq_extension, is_unsolicited, cq, wc_is_unsolicited);
SAME_VALUE(EFA_CAN_PUT_CQ_IN_DMABUF, EFADV_DEVICE_ATTR_CAPS_CQ_WITH_EXT_MEM_DMABUF);
SAME_VALUE(EFA_CQ_IN_DMABUF, EFADV_CQ_INIT_FLAGS_EXT_MEM_DMABUF);
FIELD(cq_attr, flags, cq_init_attr, flags);
FIELD(cq_attr, mapping, cq_init_attr, ext_mem_dmabuf.buffer);
FIELD(cq_attr, length, cq_init_attr, ext_mem_dmabuf.length);
FIELD(cq_attr, offset, cq_init_attr, ext_mem_dmabuf.offset);
FIELD(cq_attr, dmabuf, cq_init_attr, ext_mem_dmabuf.fd);
FIELD(qp_attr, flags, qp_init_attr, flags);
FIELD(qp_attr, service_level, qp_init_attr, sl);
FIELD(wq_attr, entries, wq_attr, buffer);
FIELD(wq_attr, entry_size, wq_attr, entry_size);
FIELD(wq_attr, depth, wq_attr, num_entries);
FIELD(wq_attr, doorbell, wq_attr, doorbell);
FIELD(wq_attr, max_batch, wq_attr, max_batch);
FIELD(cq_ring_attr, entries, cq_attr, buffer);
FIELD(cq_ring_attr, entry_size, cq_attr, entry_size);
FIELD(cq_ring_attr, depth, cq_attr, num_entries);
#endif

#ifdef HAS_efadv_get_max_sq_depth
SAME_VALUE(EFA_QP_INLINE_WRITE, EFADV_QP_FLAGS_INLINE_WRITE);
SAME_VALUE(EFA_DEPTH_INLINE_WRITE, EFADV_SQ_DEPTH_ATTR_INLINE_WRITE);
FIELD(device_attr, wide_inline_size, device_attr, inline_buf_size_ex);
FIELD(cq_ring_attr, doorbell, cq_attr, doorbell);
FIELD(send_depth_attr, flags, sq_depth_attr, flags);
FIELD(send_depth_attr, send_sges, sq_depth_attr, max_send_sge);
FIELD(send_depth_attr, rdma_sges, sq_depth_attr, max_rdma_sge);
FIELD(send_depth_attr, inline_size, sq_depth_attr, max_inline_data);
FIELD(receive_depth_attr, sges, rq_depth_attr, max_recv_sge);
#endif

#ifdef HAS_EFADV_WQ_CAPS_64_BIT_REQ_ID
SAME_VALUE(EFA_WR_HINTS, EFADV_WR_EX_WITH_PROCESSING_HINTS);
FIELD(wq_attr, capabilities, wq_attr, caps);
FIELD(qp_attr, wr_flags, qp_init_attr, wr_flags);
FIELD(qp_extension, set_hints, qp, wr_set_processing_hints);
#endif

#ifdef HAS_efadv_create_comp_cntr
SAME_VALUE(EFA_CAN_COUNT, EFADV_DEVICE_ATTR_CAPS_COMP_CNTR);
SAME_VALUE(EFA_IN_DMABUF, EFADV_MEMORY_LOCATION_DMABUF);
SAME_VALUE(sizeof(struct efa_counter_attr), sizeof(struct efadv_comp_cntr_init_attr));
FIELD(counter_attr, flags, comp_cntr_init_attr, flags);
FIELD(counter_attr, words[0], comp_cntr_init_attr, comp_cntr_ext_mem);
FIELD(counter_attr, words[1], comp_cntr_init_attr, err_cntr_ext_mem);
FIELD(memory_location, offset, memory_location, dmabuf.offset);
FIELD(memory_location, dmabuf, memory_location, dmabuf.fd);
FIELD(memory_location, type, memory_location, type);
SAME_FIELD(struct verbs_counter, handle, struct ibv_comp_cntr, handle);
SAME_FIELD(struct verbs_counter_caps, largest, struct ibv_comp_cntr_caps, max_value);
SAME_FIELD(struct verbs_counter_caps, counters, struct ibv_comp_cntr_caps, max_counters);
SAME_FIELD(struct verbs_counter_caps, operations, struct ibv_comp_cntr_caps,
	   supported_qp_attach_ops);
SAME_FIELD(struct verbs_counter_attr, type, struct ibv_comp_cntr_init_attr, type);
SAME_FIELD(struct verbs_counter_attr, flags, struct ibv_comp_cntr_init_attr, flags);
SAME_FIELD(struct verbs_attach_attr, operations, struct ibv_qp_attach_comp_cntr_attr, op_mask);
#endif
