// SPDX-License-Identifier: BSD-2-Clause
/*
 * The provider's entry point. Loading touches no device; the first fi_getinfo() does. Nothing is
 * freed when the process exits, as other threads may still be at work.
 */
#include "base/params.h"
#include "direct/direct.h"
#include "fabric/domain.h"
#include "mem/foreign.h"
#include "fabric/gda.h"
#include "nic/hide.h"
#include "rdm/api/rdm.h"
#include "rdm/shm/domain.h"

static void provider_register_hooks(void)
{
	fabric_hooks[INFO_DIRECT] =
		(struct fabric_hooks){ .open_endpoint = direct_open, .gda_ops = &gda_ops };
	fabric_hooks[INFO_RDM] = (struct fabric_hooks){
		.open_endpoint = rdm_open,
		.query_atomic = rdm_query_atomic,
		.open_domain = shm_domain_open,
		.close_domain = shm_domain_close,
		.open_mr = shm_mr_open,
		.close_mr = shm_mr_close,
	};
	/* A datagram domain belongs to the efa fabric, so it may be asked for an RDM endpoint. */
	fabric_hooks[INFO_DGRAM] = (struct fabric_hooks){
		.open_endpoint = direct_open,
		.open_domain = shm_domain_open,
		.close_domain = shm_domain_close,
	};
}

/*
 * Of two providers with one name, libfabric uses that of the higher version. So with the lowest,
 * this provider serves only where there is no stock one, or where FI_PROVIDER_PATH insists on it.
 */
static void provider_yield_to_stock(const char *accelerator)
{
	provider.version = FI_VERSION(0, 1);
	tell_user(
		"this machine has %s devices, whose memory efakit can register only as a dma-buf. "
		"So efakit leaves the job to libfabric's own efa provider, if there is one; set "
		"FI_EFA_YIELD_TO_STOCK=0 to use efakit all the same",
		accelerator);
}

FI_EXT_INI
{
	provider.name = PROVIDER_NAME;
	provider.version = PROVIDER_VERSION;
	provider.fi_version = NEWEST_TESTED_API;
	provider.getinfo = info_get;
	provider.fabric = fabric_open;

	/*
	 * libfabric shows an application that asks for a newer API neither this provider nor the
	 * stock one that it hides.
	 */
	if (fi_version() > NEWEST_TESTED_API)
		tell_user(
			"efakit knows libfabric up to %u.%u, and this is %u.%u. If fi_getinfo finds no efa "
			"provider, update efakit or take it out of FI_PROVIDER_PATH",
			FI_MAJOR(NEWEST_TESTED_API), FI_MINOR(NEWEST_TESTED_API),
			FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
	params_load();
	if (params.yield_to_stock && foreign_accelerator())
		provider_yield_to_stock(foreign_accelerator());
	else
		nics_hide_from_stock(__builtin_return_address(0));
	provider_register_hooks();
	return &provider;
}
