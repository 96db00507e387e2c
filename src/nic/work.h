/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Work requests, WQEs and CQEs. The layouts are the device's, from rdma-core's
 * providers/efa/efa_io_defs.h, and both back ends use them.
 */
#ifndef NIC_WORK_H
#define NIC_WORK_H

#include "base/base.h"

#define LKEY_MASK 0xffffff
#define UNKNOWN_AH 0xffff
#define MAX_SEND_SGES 2
#define MAX_RECEIVE_SGES 4

enum opcode {
	OPCODE_SEND,
	OPCODE_READ,
	OPCODE_WRITE,
};

struct sge {
	uint32_t length, lkey;
	uint64_t address;
};

static inline struct sge sge_at(const void *address, size_t length, uint32_t lkey)
{
	return (struct sge){ .length = (uint32_t)length,
			     .lkey = lkey,
			     .address = (uintptr_t)address };
}

/* The destination of a work request: a QP number, an AH number and a qkey. */
struct destination {
	uint16_t qp, ah;
	uint32_t qkey;
};

/* Packs the sender's AH number and QP number as a receive CQE has them. */
static inline uint32_t source_of(uint16_t ah, uint16_t qp)
{
	return (uint32_t)qp << 16 | ah;
}

/*
 * Verbs treats immediate data as big-endian, so libefa swaps it on its way to and from the device.
 * The stock provider passes CQ data to verbs unchanged, and swaps it too when it drives the rings.
 */
static inline uint32_t immediate_swap(uint32_t immediate)
{
	return __builtin_bswap32(immediate);
}

/* A send, a read or a write. A send has up to two SGEs and an RDMA has one, unless it is inline. */
struct send_wr {
	uint16_t id; /* the request id, which its CQE repeats */
	enum opcode opcode;
	const struct destination *to;
	bool has_immediate, is_inline;
	uint32_t immediate;

	uint64_t remote_address;
	uint32_t rkey;

	const struct sge *sges;
	size_t sge_count;
	const void *inline_data;
	size_t inline_length;
	bool is_padded; /* zeros follow the inline data, up to INLINE_SIZE */

	bool on_rings; /* the caller knows that the QP is on the rings, which saves a test */
};

#define WQE_SIZE 64
#define WIDE_WQE_SIZE 128
#define INLINE_SIZE 32
#define WIDE_INLINE_SIZE 80

enum {
	WQE_OPCODE = 0xf,
	WQE_HAS_IMMEDIATE = 1 << 4,
	WQE_IS_INLINE = 1 << 5,
	WQE_PHASE = 1 << 8,
	/* Every WQE is a meta descriptor, is first and last in its request, and asks for a CQE. */
	WQE_ALWAYS = 1 << 7 | 1 << 10 | 1 << 11 | 1 << 12,
};

/* An entry of the send ring. Only a wide WQE has more than the first 32 bytes of the union. */
struct wqe {
	uint16_t id, control, qp;
	uint16_t length; /* in SGEs, or in inline bytes */
	uint32_t immediate;
	uint16_t ah, hints;
	uint32_t qkey, reserved[3];
	union {
		struct sge sges[MAX_SEND_SGES];
		uint8_t data[WIDE_INLINE_SIZE];
		struct {
			struct sge remote; /* its lkey field holds the rkey */
			union {
				struct sge local;
				uint8_t data[WIDE_INLINE_SIZE];
			};
		} rdma;
	};
};

#define DESCRIPTOR_FIRST (1U << 30)
#define DESCRIPTOR_LAST (1U << 31)

/* An entry of the receive ring. A receive WR has one descriptor for each SGE. */
struct recv_descriptor {
	uint64_t address;
	uint16_t id, length;
	uint32_t control; /* the lkey, DESCRIPTOR_FIRST and DESCRIPTOR_LAST */
};

/* The length is cut to a descriptor's 16 bits, which is still more than any packet has. */
static ALWAYS_INLINE struct recv_descriptor recv_descriptor_of(uint16_t id, struct sge sge,
							       bool first, bool last)
{
	return (struct recv_descriptor){
		.address = sge.address,
		.id = id,
		.length = (uint16_t)smaller(sge.length, UINT16_MAX),
		.control = sge.lkey | (first ? DESCRIPTOR_FIRST : 0) | (last ? DESCRIPTOR_LAST : 0),
	};
}

enum {
	CQE_PHASE = 1 << 0,
	CQE_OF_SQ = 1 << 1,
	CQE_OF_RQ = 1 << 2,
	CQE_HAS_IMMEDIATE = 1 << 3,
	CQE_OF_WRITE = OPCODE_WRITE << 4,
	CQE_UNSOLICITED = 1 << 7, /* a write that consumed no receive, and has no id */
};

struct cqe {
	uint16_t id;
	uint8_t status; /* enum status */
	uint8_t flags;
	uint16_t qp;

	/* The remaining fields are valid only in a receive CQE. */
	uint16_t length;
	uint32_t source;
	uint32_t immediate;
	union {
		uint16_t length_high; /* of a write */
		uint8_t gid[16];      /* of a send's sender, if the source has UNKNOWN_AH */
	};
};

_Static_assert(sizeof(struct wqe) == WIDE_WQE_SIZE && offsetof(struct wqe, rdma.data) == 48 &&
		       sizeof(struct recv_descriptor) == 16 && sizeof(struct cqe) == 32 &&
		       offsetof(struct cqe, source) == 8,
	       "the device's layouts");

static inline bool cqe_is_arrival(const struct cqe *cqe)
{
	return cqe->flags & CQE_OF_RQ;
}

/* The functions from here on are for receive CQEs only. */
static inline bool cqe_is_write(const struct cqe *cqe)
{
	return cqe->flags & CQE_OF_WRITE;
}

static inline bool cqe_is_unsolicited(const struct cqe *cqe)
{
	return cqe->flags & CQE_UNSOLICITED;
}

static inline bool cqe_has_immediate(const struct cqe *cqe)
{
	return cqe->flags & CQE_HAS_IMMEDIATE;
}

static inline uint32_t cqe_immediate(const struct cqe *cqe)
{
	return immediate_swap(cqe->immediate);
}

static inline uint32_t cqe_write_length(const struct cqe *cqe)
{
	return (uint32_t)cqe->length_high << 16 | cqe->length;
}

#endif
