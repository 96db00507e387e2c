/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A NIC as every member of the cluster sees it: one file with a table for each kind of resource.
 *
 * A slot belongs to the member whose id is in it, and only that member writes the rest. It becomes
 * visible to others when its key is stored, so a member that is killed half-way leaves nothing that
 * anyone acts on. Slots of the dead are taken back when a member attaches, and when a table is
 * full.
 */
#ifndef SIM_NIC_H
#define SIM_NIC_H

#include "cluster/process.h"
#include "device/format.h"

#include <errno.h>
#include <string.h>

#define SIM_KEY_INDEX_BITS 18
#define SIM_ACCESSORS 16

struct sim_slot {
	_Atomic uint32_t owner;
	_Atomic uint32_t key; /* nonzero while the slot is live, and different each time */
	uint16_t generation;
	uint16_t pd;
	uint16_t access;   /* of a region */
	int8_t gpu;	   /* of a region, or SIM_ANY */
	_Atomic bool open; /* set while a QP takes packets */
	union {
		struct {
			uint64_t iova, length;
			uint8_t *bytes; /* in the owner's address space */
			/*
			 * The stale range is the pinned pages that the owner has since given up;
			 * see pages.h.
			 */
			_Atomic uint64_t stale_start, stale_end; /* offsets in the region */
			uint8_t *stale_bytes; /* replaces @bytes within the stale range */
		} region;
		struct {
			_Atomic uint32_t qkey;
			uint32_t descriptors; /* entries in the QP's receive ring */
			uint16_t part;
			uint16_t index; /* among the QPs of its owner */
			bool datagram, unsolicited_write;
			bool has_channel; /* the QP's receive CQ has a completion channel */
			uint8_t counted;  /* a bit for each enum sim_counted that has a counter */
		} qp;
		uint32_t destination; /* of an address handle */
	};
	/* The members that are copying to or from a region now. */
	_Alignas(64) _Atomic uint32_t accessors[SIM_ACCESSORS];
};

_Static_assert(sizeof(struct sim_slot) == 128, "the file format");

struct sim_nic_file {
	_Atomic uint32_t usable[SIM_RESOURCES]; /* later slots are holes, not to be read */
	_Atomic uint32_t hint[SIM_RESOURCES];	/* no slot below this is likely to be free */
	_Atomic uint32_t qp_serial;
	_Atomic uint32_t ah_changes;
	_Atomic uint64_t busy_until; /* when the NIC's link is free, under the `link` fault */
	_Alignas(4096) struct sim_slot slots[];
};

/* A sim_nic is this process's mapping of a NIC's file, which is never unmapped. */
struct sim_nic {
	uint32_t id;
	struct sim_nic_file *file;
	struct sim_nic *next;
};

/* A NIC's id is its node's number and its index there. Its GID encodes the same. */
static inline uint32_t nic_id(uint32_t node, uint32_t index)
{
	return node << 8 | index;
}

static inline uint32_t nic_node(uint32_t id)
{
	return id >> 8;
}

static inline uint32_t nic_index(uint32_t id)
{
	return id & 0xff;
}

/* Returns a NIC's GID: a link-local address, such as the device derives from its MAC address. */
static inline struct efa_gid nic_gid(uint32_t id)
{
	return (struct efa_gid){ .raw = { 0xfe, 0x80, [8] = 0x0e, 0xfa, (uint8_t)nic_index(id),
					  0xff, 0xfe, 0, (uint8_t)(nic_node(id) >> 8),
					  (uint8_t)nic_node(id) } };
}

/* Returns false for a GID that no NIC of a cluster could have. */
static inline bool nic_from_gid(const struct efa_gid *gid, uint32_t *id)
{
	struct efa_gid expected;

	*id = nic_id((uint32_t)gid->raw[14] << 8 | gid->raw[15], gid->raw[10]);
	expected = nic_gid(*id);
	return !memcmp(gid->raw, expected.raw, sizeof(expected.raw));
}

/* Maps a NIC of this node, making its file if need be. Returns NULL with errno set. */
struct sim_nic *nic_attach(uint32_t id);

/* Maps any NIC, or returns NULL if nobody has used it. */
struct sim_nic *nic_find(uint32_t id);

static inline struct sim_slot *nic_table(const struct sim_nic *nic, enum sim_resource resource)
{
	return &nic->file->slots[(size_t)resource * (SIM_MAX_HANDLES + 1)];
}

/* Returns NULL for an index that was never used. */
static inline struct sim_slot *nic_slot(const struct sim_nic *nic, enum sim_resource resource,
					uint32_t index)
{
	if (index >= atomic_load_explicit(&nic->file->usable[resource], memory_order_acquire))
		return NULL;
	return nic_table(nic, resource) + index;
}

static inline uint32_t slot_key(const struct sim_slot *slot)
{
	return atomic_load_explicit(&slot->key, memory_order_acquire);
}

/* Takes a free slot below @limit for this process. Returns its index, or a negative errno. */
int nic_claim(struct sim_nic *nic, enum sim_resource resource, uint64_t limit);

/* Makes a claimed slot visible. Returns its key: its index, and above that a generation. */
uint32_t nic_publish(struct sim_nic *nic, enum sim_resource resource, uint32_t index);

void nic_release(struct sim_nic *nic, enum sim_resource resource, uint32_t index);

/* Returns how many slots of @resource are in use, or for SIM_PAGES, how many pages are pinned. */
uint64_t nic_usage(struct sim_nic *nic, enum sim_resource resource);

static inline uint64_t pages_of_region(uint64_t address, uint64_t length, bool on_gpu)
{
	const uint64_t page = on_gpu ? 2 * MIB : efasim_page_size();

	return (round_up(address + length, page) - round_down(address, page)) / page;
}

/* Returns the number of the AH that @pd has for the NIC @destination, or EFA_NO_AH. */
uint16_t nic_find_ah(const struct sim_nic *nic, uint16_t pd, uint32_t destination);

#endif
