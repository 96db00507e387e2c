/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the efa kernel driver adds to the commands of uverbs, as of rdma-core 65's rdma/efa-abi.h.
 * The installed header may be of any age, so the layouts are declared here under names of our own.
 * An older library sends, and has room for, only the start of each.
 */
#ifndef KERNEL_ABI_H
#define KERNEL_ABI_H

#include "base/common.h"

#define DRIVER_ABI 1

enum {
	LIBRARY_KNOWS_BATCH = 1 << 0,
	LIBRARY_KNOWS_MIN_DEPTH = 1 << 1,
};

/*
 * This mask says that the driver adds its own answers to querying the device and to creating an AH.
 */
#define DRIVER_ANSWERS_ALL 3

struct context_answer {
	uint32_t comp_mask, answers;
	uint16_t sub_cqs, inline_size;
	uint32_t send_ring_bytes;
	uint16_t send_batch, min_send_queue, wide_inline_size;
};

enum {
	CAN_READ = 1 << 0,
	CAN_RETRY = 1 << 1,
	CAN_NOTIFY = 1 << 2,
	CAN_REPORT_GID = 1 << 3,
	CAN_ORDER_128 = 1 << 4,
	CAN_WRITE = 1 << 5,
	CAN_WRITE_UNSOLICITED = 1 << 6,
	CAN_PUT_CQ_IN_DMABUF = 1 << 7,
	CAN_COUNT = 1 << 8,
};

struct device_answer {
	uint32_t comp_mask, send_queue, receive_queue;
	uint16_t send_sges, receive_sges;
	uint32_t rdma_size, capabilities;
};

/* The driver gives this answer when a PD or an AH is created. */
struct number_answer {
	uint32_t comp_mask;
	uint16_t number, reserved;
};

enum {
	CQ_HAS_CHANNEL = 1 << 0,
	CQ_REPORTS_GID = 1 << 1,
};

struct cq_question {
	uint32_t comp_mask, entry_size;
	uint16_t sub_cqs;
	uint8_t flags;
};

#define CQ_HAS_DOORBELL (1 << 0)

/* A key is the offset in the device file at which to map. */
struct cq_answer {
	uint32_t comp_mask, reserved;
	uint64_t ring_key, ring_size;
	uint16_t number, reserved_too;
	uint32_t doorbell_offset;
	uint64_t doorbell_key;
};

#define QP_UNSOLICITED_WRITE (1 << 0)

struct qp_question {
	uint32_t comp_mask, receive_ring_bytes, send_ring_bytes, driver_type;
	uint16_t flags;
};

struct qp_answer {
	uint32_t comp_mask, receive_doorbell_offset, send_doorbell_offset, send_ring_offset;
	uint64_t receive_ring_key, receive_ring_size;
	uint64_t receive_doorbell_key, send_doorbell_key, send_ring_key;
	uint16_t send_sub_cq, receive_sub_cq;
};

/* A method of the device that is newer than some headers, and its attributes. */
#define METHOD_QUERY_PORT_SPEED 7
enum {
	SPEED_PORT,
	SPEED_ANSWER
};

/* The driver's own method of a region, and its attributes. */
#define METHOD_QUERY_MR 0x1000
enum {
	QUERY_MR_HANDLE = 0x1000,
	QUERY_MR_VALID,
	QUERY_MR_FIRST_INTERCONNECT,
	QUERY_MR_END = QUERY_MR_FIRST_INTERCONNECT + 3,
};

/* The attributes with which a CQ is put in a dma-buf, which are newer than some headers. */
enum {
	CREATE_CQ_ADDRESS = 8,
	CREATE_CQ_LENGTH,
	CREATE_CQ_DMABUF,
	CREATE_CQ_OFFSET,
};

/* Completion counters came with rdma-core 65. */
#define METHOD_QUERY_COUNTER_CAPS 8
enum {
	CAPS_COUNTERS,
	CAPS_LARGEST,
	CAPS_OPERATIONS,
};

#define METHOD_ATTACH_COUNTER 2
enum {
	ATTACH_QP,
	ATTACH_COUNTER,
	ATTACH_OPERATIONS,
};

#define OBJECT_ID_COUNTER 19
enum {
	METHOD_CREATE_COUNTER,
	METHOD_DESTROY_COUNTER,
	METHOD_MODIFY_COUNTER,
};

/* Each method of a counter has its handle as attribute 0. */
enum {
	COUNTER_HANDLE,
	MODIFY_COUNTER_KIND,
	MODIFY_COUNTER_ADDS,
	MODIFY_COUNTER_VALUE,
	CREATE_COUNTER_FIRST_WORD = 0x1000,
};

enum {
	BUFFER_IN_DMABUF,
	BUFFER_AT_ADDRESS,
};

struct buffer_description {
	uint32_t type;
	int32_t dmabuf;
	uint32_t flags, optional_flags;
	uint64_t address, length;
};

#endif
