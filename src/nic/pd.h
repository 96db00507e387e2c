/* SPDX-License-Identifier: BSD-2-Clause */
/* A protection domain (PD) on one NIC, with its AHs and registrations. It is thread-safe. */
#ifndef NIC_PD_H
#define NIC_PD_H

#include "base/index.h"
#include "nic/nic.h"

#include <pthread.h>

struct pd {
	const struct nic *nic;
	struct ibv_pd *ibv;
	pthread_mutex_t lock;
	struct index ahs;
	/* The AHs by number. The verbs back end reads this array without the lock. */
	struct ibv_ah *_Atomic *by_number;
	atomic_size_t host_bytes; /* registered at present, for error messages */
};

/* The address handle (AH) of a remote NIC, shared by all users of the PD. */
struct ah {
	struct ibv_ah *ibv;
	uint16_t number; /* the AHN, which is in the CQE of each packet from that NIC */
	unsigned int users;
	struct node by_gid;
};

/* A verbs MR. All zeros means that there is none. */
struct registration {
	struct ibv_mr *mr;
	uint32_t lkey, rkey;
	unsigned int access;
	bool is_host;
};

enum {
	ACCESS_LOCAL_WRITE = 1 << 0,
	ACCESS_REMOTE_WRITE = 1 << 1,
	ACCESS_REMOTE_READ = 1 << 2,
};

/* Functions here return 0 or a negative errno; libfabric's error numbers are errnos too. */
int pd_open(struct pd *pd, const struct nic *nic);
void pd_close(struct pd *pd);

/* Takes a reference to the AH for @gid, which is created if there is none. */
int ah_get(struct pd *pd, const uint8_t gid[16], struct ah **ah);

/* Drops a reference. Returns whether it was the last, so that the AH has been destroyed. */
bool ah_put(struct pd *pd, struct ah *ah);

/* Returns the number of the AH for @gid, or UNKNOWN_AH if there is none. */
uint16_t ah_number_of(struct pd *pd, const uint8_t gid[16]);

/*
 * Access flags that the NIC does not support are dropped. If @dmabuf is -1, the memory is
 * registered by its address.
 */
struct registration_request {
	void *address;
	size_t length;
	unsigned int access;
	bool is_host;
	int dmabuf;
	uint64_t dmabuf_offset;
};

int registration_open(struct pd *pd, const struct registration_request *request,
		      struct registration *registration);
void registration_close(struct pd *pd, struct registration *registration);

/* Tells the user why @needed bytes of host memory could not be registered, and what to do. */
void registration_explain(const struct pd *pd, int error, size_t needed);

/* Fills @interconnects as efadv_query_mr() does. */
int registration_query(const struct registration *registration, uint16_t interconnects[4]);

#endif
