/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the provider shows to the inspector, in tools/inspector. This header is not installed.
 *
 * A process keeps a memfd of blocks, which the reader opens through /proc/PID/fd. The first block
 * is a header. Each other block is free, or holds one endpoint, one P2P verdict, or the entries of
 * one endpoint's peers, receives, messages and transfers. All of it is a copy: the provider takes
 * no decision from it, and the reader trusts none of it.
 *
 * Any change to this file but a new count at the end of the list needs a new INSPECT_VERSION.
 */
#ifndef INSPECT_LAYOUT_H
#define INSPECT_LAYOUT_H

#include <stdint.h>

#define INSPECT_FILE_NAME "efakit-inspect"
#define INSPECT_MAGIC 0x74696b616665 /* "efakit" */
#define INSPECT_VERSION 2
#define INSPECT_BLOCK_SIZE 4096
#define INSPECT_ENTRIES 64 /* in a block; the place of the first holds the block's kind */
#define INSPECT_TEXT 160

/* Each entry has a constant, the prefix of the protocol's counts, and its name for people. */
#define INSPECT_PROTOCOLS(X)                               \
	X(EAGER, "eager", "eager")                         \
	X(MEDIUM, "medium", "medium")                      \
	X(LONG_CTS, "long_cts", "long-CTS")                \
	X(LONG_READ, "long_read", "long-read")             \
	X(RDMA, "rdma", "RDMA")                            \
	X(EMULATED_READ, "emulated_read", "emulated read") \
	X(ATOMIC, "atomic", "atomic")                      \
	X(SHM, "shm", "shm")                               \
	X(BARE, "bare", "bare send")

/* The counts that belong to no protocol. */
#define INSPECT_TALLIES(X)                          \
	X(RNRS, "rnrs")                             \
	X(EMPTY_PEEKS, "empty_peeks")               \
	X(ERRORS, "errors")                         \
	X(GPU_COPIED_BYTES, "gpu.copied_bytes")     \
	X(GPU_BOUNCED_BYTES, "gpu.bounced_bytes")   \
	X(CACHE_HITS, "mr_cache.hits")              \
	X(CACHE_MISSES, "mr_cache.misses")          \
	X(DEEPEST_RECEIVES, "deepest.receives")     \
	X(DEEPEST_UNEXPECTED, "deepest.unexpected") \
	X(DEEPEST_TRANSFERS, "deepest.transfers")   \
	X(DEEPEST_BACKLOG, "deepest.backlog")

#define INSPECT_PROTOCOL_CONSTANT(constant, prefix, name) INSPECT_##constant,
#define INSPECT_TALLY_CONSTANT(constant, name) INSPECT_##constant,
#define INSPECT_PROTOCOL_COUNT_NAMES(constant, prefix, name) \
	prefix ".sent", prefix ".sent_bytes", prefix ".received", prefix ".received_bytes",
#define INSPECT_TALLY_NAME(constant, name) name,

enum inspect_protocol {
	INSPECT_PROTOCOLS(INSPECT_PROTOCOL_CONSTANT) INSPECT_NO_PROTOCOL
};

/* The offsets of a protocol's four counts. */
enum inspect_traffic {
	INSPECT_SENT,
	INSPECT_SENT_BYTES,
	INSPECT_RECEIVED,
	INSPECT_RECEIVED_BYTES,
	INSPECT_TRAFFIC_COUNTS,
};

enum inspect_count {
	INSPECT_LAST_TRAFFIC = INSPECT_NO_PROTOCOL * INSPECT_TRAFFIC_COUNTS - 1,
	INSPECT_TALLIES(INSPECT_TALLY_CONSTANT) INSPECT_COUNTS
};

/* @index must be below INSPECT_COUNTS. */
static inline const char *inspect_count_name(unsigned int index)
{
	static const char *const names[] = { INSPECT_PROTOCOLS(INSPECT_PROTOCOL_COUNT_NAMES)
						     INSPECT_TALLIES(INSPECT_TALLY_NAME) };

	return names[index];
}

struct inspect_header {
	uint64_t magic;
	uint32_t version;
};

enum inspect_block_kind {
	INSPECT_FREE_BLOCK,
	INSPECT_ENDPOINT_BLOCK,
	INSPECT_ENTRY_BLOCK,
	INSPECT_P2P_BLOCK,
};

/* Each block but the header begins with this. */
struct inspect_block_head {
	uint32_t kind;
	uint32_t endpoint; /* the endpoint's number in its process */
};

/* The first 24 bytes of a raw address. */
struct inspect_address {
	uint8_t gid[16];
	uint16_t qp, padding;
	uint32_t qkey;
};

enum inspect_fabric {
	INSPECT_EFA,
	INSPECT_EFA_DIRECT,
	INSPECT_DATAGRAM,
};

/* What is known of whether a peer can be reached. */
enum inspect_reach {
	INSPECT_REACHABLE,
	INSPECT_GONE,
	INSPECT_UNRESPONSIVE,
	INSPECT_UNREACHABLE,
	INSPECT_NO_AH,
};

struct inspect_p2p {
	struct inspect_block_head head;
	int32_t gpu;
	uint32_t verdict; /* enum efakit_p2p_verdict */
	char nic[64], reason[INSPECT_TEXT];
};

enum inspect_entry_kind {
	INSPECT_FREE_ENTRY,
	INSPECT_PEER,
	INSPECT_RECEIVE,
	INSPECT_MESSAGE,
	INSPECT_TRANSFER,
};

enum inspect_handshake {
	INSPECT_NO_HANDSHAKE,
	INSPECT_HANDSHAKE_AWAITED,
	INSPECT_WITH_EFAKIT,
	INSPECT_WITH_STOCK,
};

struct inspect_peer {
	struct inspect_address address;
	uint64_t av_index;
	uint32_t backlog;      /* packets that wait for an RNR back-off to end */
	uint32_t out_of_order; /* packets that wait for an earlier one */
	uint8_t reach;	       /* enum inspect_reach */
	uint8_t handshake;     /* enum inspect_handshake */
	uint8_t uses_shm, is_resyncing, is_backing_off;
	uint8_t is_paused, has_paused_us; /* for holding too many unexpected messages */
};

/* A spare receive keeps its entry, with no @flags. */
struct inspect_receive {
	uint64_t flags, tag, ignore, length;
};

/* An unexpected message. */
struct inspect_message {
	uint64_t flags, tag, length;
	uint32_t data;	  /* the CQ data of a tagged message, in which MPI gives the source rank */
	uint32_t serial;  /* in the order of arrival */
	uint8_t protocol; /* enum inspect_protocol */
	uint8_t holds_sender; /* its send cannot complete until it is received */
};

enum inspect_role {
	INSPECT_INITIATOR,
	INSPECT_RECEIVER,
	INSPECT_TARGET,
};

/* The bits of enum need, in rdm/xfer/transfer.h. */
enum inspect_need {
	INSPECT_NEEDS_TO_SEND = 1 << 0,
	INSPECT_NEEDS_HANDSHAKE = 1 << 1,
	INSPECT_NEEDS_FRAGMENTS = 1 << 2,
	INSPECT_NEEDS_CTS = 1 << 3,
	INSPECT_NEEDS_CTSDATA = 1 << 4,
	INSPECT_NEEDS_READRSP = 1 << 5,
	INSPECT_NEEDS_ATOMRSP = 1 << 6,
	INSPECT_NEEDS_EOR = 1 << 7,
	INSPECT_NEEDS_RECEIPT = 1 << 8,
	INSPECT_NEEDS_LONGCTS_RTM = 1 << 9,
	INSPECT_NEEDS_TURN = 1 << 10,
	INSPECT_NEEDS_LEASE_END = 1 << 11,
	INSPECT_NEEDS_FENCE = 1 << 12,
};

struct inspect_transfer {
	uint64_t flags, tag, length;
	uint64_t start; /* in nanoseconds of CLOCK_MONOTONIC, or 0 if it is not yet known */
	uint32_t steps; /* rises with each packet, CQE or copy that moves the transfer on */
	uint32_t needs; /* enum inspect_need */
	uint16_t in_flight;
	uint8_t role;	  /* enum inspect_role */
	uint8_t protocol; /* enum inspect_protocol */
	uint8_t on_gpu;
};

struct inspect_entry {
	uint64_t kind; /* enum inspect_entry_kind */
	uint64_t peer; /* a number that one peer's entries share, or 0 for any peer */
	union {
		struct inspect_peer state;
		struct inspect_receive receive;
		struct inspect_message message;
		struct inspect_transfer transfer;
	};
};

struct inspect_endpoint {
	struct inspect_block_head head;
	uint8_t fabric; /* enum inspect_fabric */
	uint8_t is_enabled, is_closing;
	uint8_t has_directed_receives;
	uint8_t lacks_entries; /* there was no memory for some */
	uint8_t error_reach;   /* enum inspect_reach: what the last error says of @error_peer */
	struct inspect_address address, error_peer;
	char nic[64], last_error[INSPECT_TEXT], why_bounced[INSPECT_TEXT];
	struct inspect_entry last_peek; /* that found nothing, as a receive */

	/*
	 * The receives of efa-direct and of datagrams are in the NIC, and have no entries. Those
	 * that are posted are @receives_begun, less @receives_without_message and "bare.received".
	 */
	uint64_t receives_begun, receives_without_message;

	/* These three are only of the efa fabric. They tell waiting from computing. */
	uint32_t empty_polls;
	uint32_t packets_in_flight; /* at the last empty poll */
	uint8_t has_slept;	    /* on a wait object, so it may be waiting without any poll */

	uint64_t counts[INSPECT_COUNTS];
};

_Static_assert(sizeof(struct inspect_entry) * INSPECT_ENTRIES == INSPECT_BLOCK_SIZE, "64 bytes");
_Static_assert(sizeof(struct inspect_endpoint) <= INSPECT_BLOCK_SIZE, "one block");

#endif
