// SPDX-License-Identifier: BSD-2-Clause
/*
 * A provider that takes shm's place and prints what it is given. It goes as far as registration.
 * Built with HAS_GDRCOPY it looks like an shm that has gdrcopy, and otherwise like one without.
 */
#include "compat/peer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/providers/fi_prov.h>

static uint32_t api;

static int close_object(struct fid *fid)
{
	free(fid);
	return 0;
}

static struct fi_ops object_ops = { .size = sizeof(object_ops), .close = close_object };

static int register_region(struct fid *domain, const struct fi_mr_attr *attr, uint64_t flags,
			   struct fid_mr **mr)
{
	const struct {
		unsigned long handle;
		char *device, *mapped;
		size_t length;
	} *mapping = ((const union peer_mr_attr *)attr)->hmem_data;
	const size_t within =
		mapping ? (size_t)((char *)attr->mr_iov->iov_base - mapping->device) : 0;

	/* The test has put a word at the buffer's start, which is read through the mapping. */
	printf("recorded: API %u.%u, %zu bytes of kind %d, flags %#llx, mapping %s\n",
	       FI_MAJOR(api), FI_MINOR(api), attr->mr_iov->iov_len, attr->iface,
	       (unsigned long long)flags,
	       !mapping ? "none" :
	       mapping->handle && mapping->length >= within + attr->mr_iov->iov_len ?
			  mapping->mapped + within :
			  "wrong");
	*mr = calloc(1, sizeof(**mr));
	(*mr)->fid.ops = &object_ops;
	return 0;
}

static int open_no_queue(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq,
			 void *context)
{
#ifdef HAS_GDRCOPY
	puts("this would call gdr_copy_to_mapping");
#endif
	return -FI_ENOSYS;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		       void *context)
{
	static struct fi_ops_domain ops = { .size = sizeof(ops), .cq_open = open_no_queue };
	static struct fi_ops_mr mr_ops = { .size = sizeof(mr_ops), .regattr = register_region };

	api = fabric->api_version;
	*domain = malloc(sizeof(**domain));
	**domain = (struct fid_domain){ { .ops = &object_ops }, &ops, &mr_ops };
	return 0;
}

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	static struct fi_ops_fabric ops = { .size = sizeof(ops), .domain = open_domain };

	*fabric = malloc(sizeof(**fabric));
	**fabric = (struct fid_fabric){ { .ops = &object_ops }, &ops, 0 };
	return 0;
}

static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
		    const struct fi_info *hints, struct fi_info **info)
{
	*info = fi_allocinfo();
	(*info)->fabric_attr->name = strdup("shm");
	return 0;
}

FI_EXT_INI
{
	static struct fi_provider provider = { .version = FI_VERSION(1000, 0),
					       .fi_version = NEWEST_TESTED_API,
					       .name = "shm",
					       .getinfo = get_info,
					       .fabric = open_fabric };

	return &provider;
}
