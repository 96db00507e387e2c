/* SPDX-License-Identifier: BSD-2-Clause */
/* Random hints, and the comparison of what fi_getinfo() answers to them. */
#ifndef TESTS_COMPARE_INFOS_H
#define TESTS_COMPARE_INFOS_H

#include "judge.h"

enum kind {
	KIND_DIRECT,
	KIND_RDM,
	KIND_DGRAM,
	KINDS
};

/* What the caller has open, which hints may name and infos may refer to. */
struct open_objects {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	bool was_named; /* by earlier hints */
};

/* The arguments of a call of fi_getinfo(). */
struct request {
	uint32_t api;
	const char *host, *service;
	uint64_t flags;
	struct fi_info *hints; /* or NULL */
	char host_text[96];
	struct fi_info unchanged; /* the hints with all their parts, to be freed */
};

/* Learns the node's NICs. */
void infos_start(void);
void infos_stop(void);

/* The infos of the efa fabric's RDM endpoint, one for each NIC. */
extern struct fi_info *nics;

static inline enum kind kind_of(const struct fi_info *info)
{
	if (info->ep_attr->type == FI_EP_DGRAM)
		return KIND_DGRAM;
	return strcmp(info->fabric_attr->name, "efa") ? KIND_DIRECT : KIND_RDM;
}

/* requests.c. Returns hints that both providers meet, with an info of that kind. */
struct fi_info *plain_hints(enum kind kind);
void request_draw(struct request *request, struct open_objects *open);
void request_free(struct request *request);

/* infos.c. Makes one random call of fi_getinfo(). */
void compare_getinfo(struct open_objects *open);

#endif
