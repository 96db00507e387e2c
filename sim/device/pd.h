/* SPDX-License-Identifier: BSD-2-Clause */
/* Protection domains, and the address handles that belong to them. */
#ifndef SIM_PD_H
#define SIM_PD_H

#include "device/device.h"

struct sim_pd {
	struct sim_device *device;
	uint16_t number;
	unsigned int users;
	struct sim_ah *ahs;
};

struct sim_traffic {
	uint64_t requests, bytes;
};

/* The device has one AH for each destination of a PD, however often the program creates it. */
struct sim_ah {
	struct sim_pd *pd;
	uint32_t destination;
	uint32_t key; /* differs each time that the number is used */
	uint16_t number;
	uint16_t pair; /* where the process's record counts the bytes between the two nodes */
	unsigned int users;
	struct sim_ah *next;

	bool has_answered;
	struct sim_traffic uncounted[SIM_WRITE + 1]; /* by operation; see hw_counters.h */
	struct sim_ah *next_uncounted;
	bool has_uncounted;
};

struct sim_pd *sim_pd_create(struct sim_device *device, const char *call);
int sim_pd_destroy(struct sim_pd *pd);

/* The attributes that a program asks for in an AH. */
struct sim_ah_request {
	struct efa_gid gid;
	bool has_gid;
	uint8_t port, source_index;
};

/* @handle is the front's object, by which the checker follows this use of the AH. */
struct sim_ah *sim_ah_create(struct sim_pd *pd, const struct sim_ah_request *request,
			     const void *handle, const char *call);
void sim_ah_destroy(struct sim_ah *ah, const void *handle);

/* Returns this process's AH with that number, or NULL. */
static inline struct sim_ah *ah_find(const struct sim_device *device, uint16_t number)
{
	return device->ahs && number < device->profile->ahs ? device->ahs[number] : NULL;
}

#endif
