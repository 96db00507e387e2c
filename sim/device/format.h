/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The entries of the NIC's rings, its doorbells and its statuses. The layouts are those of
 * rdma-core's providers/efa/efa_io_defs.h and efa_io_regs_defs.h. Fields are in host order.
 */
#ifndef SIM_FORMAT_H
#define SIM_FORMAT_H

#include "base/common.h"

#define EFA_VENDOR 0x1d0f
#define EFA_FIRST_PART 0xefa0
#define EFA_NO_AH 0xffff
#define EFA_RETRY_FOR_EVER 7
#define EFA_UD_HEADER 40
#define EFA_KEY_MASK 0xffffffU

/* What the device writes into a CQE, and verbs hands on as vendor_err. */
enum efa_status {
	EFA_OK = 0,
	EFA_FLUSHED = 1,
	EFA_INTERNAL_ERROR = 2,
	EFA_UNSUPPORTED_OPERATION = 3,
	EFA_BAD_AH = 4,
	EFA_BAD_LKEY = 5,
	EFA_BAD_LENGTH = 6,
	EFA_REMOTE_BAD_ADDRESS = 7,
	EFA_REMOTE_ABORT = 8,
	EFA_REMOTE_BAD_QP = 9,
	EFA_REMOTE_RNR = 10,
	EFA_REMOTE_BAD_LENGTH = 11,
	EFA_REMOTE_BAD_STATUS = 12,
	EFA_UNRESPONSIVE = 13,
	EFA_REMOTE_UNKNOWN_PEER = 14,
	EFA_UNREACHABLE = 15,
	EFA_REMOTE_FEATURE_MISMATCH = 18,

	/*
	 * These two statuses never reach a CQE. The answer to an attempt, or the attempt itself,
	 * was lost.
	 */
	SIM_UNANSWERED = 253,
	SIM_LOST = 254,
	/* The simulator could not finish the attempt yet, and will try again. */
	SIM_BUSY = 255,
};

struct efa_gid {
	uint8_t raw[16];
};

/* One buffer of a WQE, local or remote. */
struct efa_sge {
	uint32_t length, key;
	uint64_t address;
};

#define EFA_WQE_SIZE 64
#define EFA_WIDE_WQE_SIZE 128
#define EFA_WQE_INLINE 32

enum {
	/* These bits are in ctrl1. The operation is numbered as enum sim_operation is. */
	EFA_WQE_OPERATION = 0x0f,
	EFA_WQE_HAS_IMMEDIATE = 1 << 4,
	EFA_WQE_IS_INLINE = 1 << 5,
	EFA_WQE_EXTENSION = 1 << 6, /* always clear */
	EFA_WQE_META = 1 << 7,	    /* always set */

	/* These bits are in ctrl2. */
	EFA_WQE_PHASE = 1 << 0,
	EFA_WQE_FIRST_LAST_SIGNALED = 7 << 2, /* always set */

	/* These bits are in ctrl3. */
	EFA_WQE_HINTS = 3,
};

/* An entry of the send ring. Its body runs on for 64 more bytes if the entry is wide. */
struct efa_wqe {
	uint16_t request_id;
	uint8_t ctrl1, ctrl2;
	uint16_t dest_qp;
	uint16_t count; /* of SGEs, or of inline bytes */
	uint32_t immediate;
	uint16_t ah;
	uint8_t ctrl3, reserved;
	uint32_t qkey;
	uint32_t reserved_words[3];
	struct efa_sge body[2]; /* for an RDMA, the remote buffer and then the local one */
};

#define EFA_RECEIVE_RESERVED (0x3fU << 24)
#define EFA_RECEIVE_FIRST (1U << 30)
#define EFA_RECEIVE_LAST (1U << 31)

/* An entry of the receive ring. A receive takes one for each of its SGEs. */
struct efa_descriptor {
	uint64_t address;
	uint16_t request_id, length;
	uint32_t key_and_flags;
};

enum {
	EFA_CQE_PHASE = 1 << 0,
	EFA_CQE_SEND_QUEUE = 1 << 1,
	EFA_CQE_RECEIVE_QUEUE = 2 << 1,
	EFA_CQE_HAS_IMMEDIATE = 1 << 3,
	EFA_CQE_OPERATION_SHIFT = 4,
	EFA_CQE_UNSOLICITED = 1 << 7,
};

#define EFA_SHORT_CQE_SIZE 16

/* An entry of a completion ring. A short one ends before the union. */
struct efa_cqe {
	uint16_t request_id;
	uint8_t status, flags;
	uint16_t qp;

	/* Only the CQE of an arrival has the fields below. */
	uint16_t length, ah, source_qp;
	uint32_t immediate;
	union {
		uint16_t length_high;	   /* of a write */
		struct efa_gid source_gid; /* if @ah is EFA_NO_AH, and the CQ reports GIDs */
	};
};

static inline unsigned int efa_cqe_operation(const struct efa_cqe *cqe)
{
	return cqe->flags >> EFA_CQE_OPERATION_SHIFT & 7;
}

/* A CQ's doorbell has the count of consumed entries in its low half. */
#define EFA_CQ_DOORBELL_RESERVED (0x1fffU << 16)
#define EFA_CQ_DOORBELL_EVENTS_SHIFT 29
#define EFA_CQ_DOORBELL_ARM (1U << 31)

_Static_assert(sizeof(struct efa_wqe) == EFA_WQE_SIZE && sizeof(struct efa_descriptor) == 16 &&
		       sizeof(struct efa_cqe) == 32,
	       "the device's layouts");

#endif
