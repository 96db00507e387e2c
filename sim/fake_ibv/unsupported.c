// SPDX-License-Identifier: BSD-2-Clause
/*
 * The rest of the ABI, which programs need in order to load. None of these reads its arguments, so
 * one function serves for each way of failing.
 */
#include "base/common.h"

#include <errno.h>

#define ALIAS(type, name, target) SIM_EXPORT type name(void) __attribute__((alias(#target)));

static void *no_object(void)
{
	errno = EOPNOTSUPP;
	return NULL;
}

static int no_support(void)
{
	return errno = EOPNOTSUPP;
}

static int no_descriptor(void)
{
	errno = EOPNOTSUPP;
	return -1;
}

static int no_reregistration(void)
{
	enum {
		OLD_REGION_UNUSABLE = -4
	};

	errno = EOPNOTSUPP;
	return OLD_REGION_UNUSABLE;
}

static int nothing_to_do(void)
{
	return 0;
}

static long no_kernel(void)
{
	efasim_say("a library tried to talk to an RDMA driver directly; only EFA is simulated");
	errno = EOPNOTSUPP;
	return 0;
}

#define NO_OBJECT(name) ALIAS(void *, name, no_object)
#define NO_SUPPORT(name) ALIAS(int, name, no_support)
#define NO_DESCRIPTOR(name) ALIAS(int, name, no_descriptor)
#define NOTHING_TO_DO(name) ALIAS(int, name, nothing_to_do)
#define SYMBOL(name) ALIAS(long, name, no_kernel)

/* The device lacks the features that the next functions are for. */
NO_OBJECT(ibv_alloc_buf)
NO_OBJECT(ibv_alloc_dmah)
NO_OBJECT(ibv_create_srq)
NO_OBJECT(ibv_import_device)
NO_OBJECT(ibv_import_dm)
NO_OBJECT(ibv_import_mr)
NO_OBJECT(ibv_import_pd)
NO_OBJECT(ibv_reg_buf_mr)
NO_SUPPORT(ibv_attach_mcast)
NO_SUPPORT(ibv_dealloc_dmah)
NO_SUPPORT(ibv_destroy_srq)
NO_SUPPORT(ibv_detach_mcast)
NO_SUPPORT(ibv_modify_srq)
NO_SUPPORT(ibv_query_ece)
NO_SUPPORT(ibv_query_srq)
NO_SUPPORT(ibv_resize_cq)
NO_SUPPORT(ibv_resolve_eth_l2_from_gid)
NO_SUPPORT(ibv_set_ece)
NO_DESCRIPTOR(ibv_dm_export_dmabuf_fd)
NO_DESCRIPTOR(ibv_export_buf_dmabuf_fd)
ALIAS(int, ibv_rereg_mr, no_reregistration)

/* Other drivers, such as libmlx5, register themselves as they load. They get no devices. */
NOTHING_TO_DO(verbs_register_driver_34)
NOTHING_TO_DO(verbs_register_driver_57)
NOTHING_TO_DO(verbs_register_driver_59)
NOTHING_TO_DO(verbs_register_driver_64)
NOTHING_TO_DO(verbs_register_driver_65)

NOTHING_TO_DO(ibv_dofork_range)
NOTHING_TO_DO(ibv_dontfork_range)
NOTHING_TO_DO(ibv_free_buf)
NOTHING_TO_DO(ibv_unimport_dm)
NOTHING_TO_DO(ibv_unimport_mr)
NOTHING_TO_DO(ibv_unimport_pd)

SIM_EXPORT bool verbs_allow_disassociate_destroy;

/*
 * Only other drivers and the connection manager call the next functions, once they have a device.
 */
#include "fake_ibv/private.inc"
