/* SPDX-License-Identifier: BSD-2-Clause */
/* From a transfer to its protocol: gathers what choose.c wants to know, and acts on its answer. */
#ifndef RDM_SELECT_H
#define RDM_SELECT_H

#include "rdm/xfer/transfer.h"

/* Returns NULL until the peer has answered, if that matters. */
const struct protocol *select_protocol(struct transfer *transfer);

void select_log_choice(size_t length, const char *memory, const struct protocol *protocol);

#endif
