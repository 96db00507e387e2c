// SPDX-License-Identifier: BSD-2-Clause
/* The entry point. Loading touches no device: that waits for the first fi_getinfo(). */
#include "base/params.h"
#include "direct/direct.h"
#include "fabric/domain.h"
#include "mem/gdrcopy.h"
#include "mem/monitor.h"
#include "mem/p2p.h"
#include "rdm/api/rdm.h"

static void provider_cleanup(void)
{
	monitor_stop();
	gdrcopy_stop();
	p2p_forget_all();
	nic_close_all();
	params_unload();
}

struct fi_provider provider = {
	.version = PROVIDER_VERSION,
	.fi_version = NEWEST_TESTED_API,
	.name = PROVIDER_NAME,
	.getinfo = info_get,
	.fabric = fabric_open,
	.cleanup = provider_cleanup,
};

FI_EXT_INI
{
	/*
	 * An application that asks for a newer API is not shown this provider, nor the one it
	 * hides.
	 */
	if (fi_version() > NEWEST_TESTED_API)
		tell_user(
			"efakit knows libfabric up to %u.%u, and this is %u.%u. If fi_getinfo finds no efa "
			"provider, update efakit or take it out of FI_PROVIDER_PATH",
			FI_MAJOR(NEWEST_TESTED_API), FI_MINOR(NEWEST_TESTED_API),
			FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
	params_load();
	fabric_hooks[INFO_RDM] = (struct fabric_hooks){ rdm_open, rdm_query_atomic };
	fabric_hooks[INFO_DIRECT] = fabric_hooks[INFO_DGRAM] =
		(struct fabric_hooks){ .open = direct_open };
	return &provider;
}
