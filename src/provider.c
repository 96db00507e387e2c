// SPDX-License-Identifier: BSD-2-Clause
/*
 * The provider's entry point. Loading touches no device; the first fi_getinfo() does. Nothing is
 * freed when the process exits, as other threads may still be at work.
 */
#include "base/newer.h"
#include "base/params.h"
#include "compat/trial.h"
#include "direct/direct.h"
#include "fabric/domain.h"
#include "mem/foreign.h"
#include "fabric/gda.h"
#include "nic/hide.h"
#include "rdm/api/rdm.h"
#include "rdm/shm/domain.h"
#include "rdm/shm/files.h"

#include <stdio.h>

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
static void provider_yield_to_stock(const char *reason)
{
	provider.version = FI_VERSION(0, 1);
	tell_user(
		"%s. So efakit leaves the job to libfabric's own efa provider, if there is one; set "
		"FI_EFA_YIELD_TO_STOCK=0 to use efakit all the same",
		reason);
}

/* @libfabric is an address in the code of the libfabric that is loading the provider. */
static void provider_take_place_or_yield(const void *libfabric)
{
	const char *doubt = library_examine(libfabric);
	char reason[320];

	/* libfabric hides this provider, and stock with it, from a program that asks for more. */
	provider.fi_version = (uint32_t)larger(NEWEST_TESTED_API, fi_version());
	if (doubt)
		snprintf(
			reason, sizeof(reason),
			"efakit knows libfabric up to %u.%u, and cannot vouch for %u.%u, as %.200s",
			FI_MAJOR(NEWEST_TESTED_API), FI_MINOR(NEWEST_TESTED_API),
			FI_MAJOR(fi_version()), FI_MINOR(fi_version()), doubt);
	else if (params.yield_to_stock && foreign_accelerator())
		snprintf(
			reason, sizeof(reason),
			"this machine has %s devices, whose memory efakit can register only as a dma-buf",
			foreign_accelerator());
	else
		reason[0] = '\0';
	if (reason[0] && params.yield_to_stock) {
		provider_yield_to_stock(reason);
		return;
	}
	if (reason[0])
		log_warning("%s", reason);
	nics_hide_from_stock(libfabric);
}

FI_EXT_INI
{
	if (getenv(TRIAL_VARIABLE))
		return NULL;
	provider.name = PROVIDER_NAME;
	provider.version = PROVIDER_VERSION;
	provider.getinfo = info_get;
	provider.fabric = fabric_open;
	provider.cleanup = shm_files_remove_all;
	params_load();
	provider_take_place_or_yield(__builtin_return_address(0));
	provider_register_hooks();
	return &provider;
}
