/* SPDX-License-Identifier: BSD-2-Clause */
/* A peer's entry for the inspector. */
#ifndef RDM_PEER_SHOW_H
#define RDM_PEER_SHOW_H

#include "rdm/peer/peer.h"

void peer_show_new(struct peer *peer);

/* Must be called when any state that the entry has may have changed. */
void peer_show(const struct peer *peer);

void peer_hide(const struct peer *peer);

#endif
