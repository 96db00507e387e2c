/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether the provider can serve on a libfabric that is newer than any it was tested with. */
#ifndef BASE_NEWER_H
#define BASE_NEWER_H

#include "base/base.h"

/*
 * Returns NULL if the running libfabric is a tested release or passes a trial, and otherwise a
 * reason that can follow "as". @libfabric is an address in its code.
 */
const char *library_examine(const void *libfabric);

/* Whether libfabric's shm provider has the peer interface that compat/peer.h declares. */
bool peer_interface_is_known(void);

#endif
