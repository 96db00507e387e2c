/* SPDX-License-Identifier: BSD-2-Clause */
/* A protection domain on one NIC, with its address handles and registrations. Thread-safe. */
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
	struct ibv_ah *_Atomic
		*by_number;	  /* for the verbs back end, which reads it without the lock */
	atomic_size_t host_bytes; /* registered now, for explaining a failure */
};

/* The one address handle for a remote NIC, shared by all that talk to it. */
struct ah {
	struct ibv_ah *ibv;
	uint16_t number; /* what a packet from there has as its source */
	unsigned int users;
	struct node by_gid;
};

/* All zeros is none. */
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

/* These return 0 or a negative errno, which libfabric's error numbers are. */
int pd_open(struct pd *pd, const struct nic *nic);
void pd_close(struct pd *pd);

int ah_get(struct pd *pd, const uint8_t gid[16], struct ah **ah);
void ah_put(struct pd *pd, struct ah *ah);

/* The number of the AH that is held for @gid, or UNKNOWN_AH. */
uint16_t ah_number_of(struct pd *pd, const uint8_t gid[16]);

/* Access that the NIC lacks is left out. With a @dmabuf of -1, the memory is found by address. */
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
