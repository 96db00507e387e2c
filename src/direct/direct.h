/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * efa-direct and datagram endpoints. One call posts one work request, on the application's own
 * registered buffer. Nothing is staged, ordered or matched, and a call fails if the device cannot
 * do what it asks.
 */
#ifndef DIRECT_DIRECT_H
#define DIRECT_DIRECT_H

#include "fabric/domain.h"

int direct_open(struct domain *domain, const struct fi_info *info, enum info_type info_type,
		struct fid_ep **fid);

#endif
