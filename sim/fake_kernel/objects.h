/* SPDX-License-Identifier: BSD-2-Clause */
/* What the kernel keeps for a process: its open device files, and its objects by handle. */
#ifndef KERNEL_OBJECTS_H
#define KERNEL_OBJECTS_H

#include "device/engine.h"
#include "device/mr.h"
#include "device/qp.h"

#include <infiniband/verbs.h>

enum object_kind {
	OBJECT_FREE,
	OBJECT_PD,
	OBJECT_MR,
	OBJECT_AH,
	OBJECT_CQ,
	OBJECT_QP,
	OBJECT_COUNTER,
};

/* A queue for which the library takes no lock; see data_path.h. */
struct unlocked_queue {
	const char *name; /* NULL if the library does take a lock */
	struct sim_guard guard;
};

struct kernel_cq {
	struct sim_cq *cq;
	_Atomic uint32_t consumed;
	int batch; /* the entries since start_poll() */

	/* The library's own operations, and what the program made it with. */
	int (*start_poll)(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr);
	int (*next_poll)(struct ibv_cq_ex *cq);
	void (*end_poll)(struct ibv_cq_ex *cq);
	const struct ibv_pd *threaded_parent;
	struct unlocked_queue queue;
};

struct kernel_qp {
	struct sim_qp *qp;
	struct ibv_qp *verbs;
	bool signal_all, is_wrapped;

	void (*wr_start)(struct ibv_qp_ex *qp);
	int (*wr_complete)(struct ibv_qp_ex *qp);
	void (*wr_abort)(struct ibv_qp_ex *qp);
	struct unlocked_queue sends, receives;
};

struct kernel_object {
	enum object_kind kind;
	uint32_t handle;
	const struct sim_device *device;
	union {
		struct sim_pd *pd;
		struct sim_mr *mr;
		struct sim_ah *ah;
		struct kernel_cq cq;
		struct kernel_qp qp;
		struct sim_comp_counter *counter;
		struct kernel_object *next_free;
	};
};

/* Records that @fd is a file of @device. Returns false if there is no memory. */
bool file_opened(int fd, struct sim_device *device);

/* Returns the device that @fd is a file of, or NULL. */
struct sim_device *file_device(int fd);

/* Returns a zeroed object, or NULL with errno set. */
struct kernel_object *object_create(enum object_kind kind, const struct sim_device *device);

/* Frees @object, and keeps errno. */
void object_destroy(struct kernel_object *object);

/* Returns NULL unless there is such an object on that device. */
struct kernel_object *object_find(uint64_t handle, enum object_kind kind,
				  const struct sim_device *device);

#define OBJECTS_PER_BLOCK 1024

extern struct kernel_object *object_blocks[];

/* Returns the object for the handle in one of the library's live objects. Needs no lock. */
static inline struct kernel_object *object_at(uint32_t handle)
{
	return &object_blocks[handle / OBJECTS_PER_BLOCK][handle % OBJECTS_PER_BLOCK];
}

#endif
