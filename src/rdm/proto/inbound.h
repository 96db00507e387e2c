/* SPDX-License-Identifier: BSD-2-Clause */
/* What a request for a message or an RMA becomes at the end that gets it. */
#ifndef RDM_MESSAGE_H
#define RDM_MESSAGE_H

#include "rdm/endpoint.h"

/* Of the objects in an endpoint's pool for unexpected messages. */
extern const size_t unexpected_size;

/* All three return false, having done nothing, if there is no memory. */

/* The first packet of a message, in its turn. It finds a receive, or waits for one. */
bool message_begin(struct peer *peer, const struct parsed *request);

/* A later packet of a message, wherever that has got to. */
bool message_continue(struct peer *peer, const struct parsed *packet);

/* An emulated write or read. */
bool target_arrive(struct peer *peer, const struct parsed *request);

#endif
