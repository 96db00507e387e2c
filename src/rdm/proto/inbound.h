/* SPDX-License-Identifier: BSD-2-Clause */
/* What an RTM, RTW or RTR becomes at the end that gets it: a transfer or an unexpected message. */
#ifndef RDM_PROTO_INBOUND_H
#define RDM_PROTO_INBOUND_H

#include "rdm/xfer/transfer.h"

struct inbound {
	struct transfers *transfers;
	struct index by_msg_id; /* the unexpected messages of which more packets may come */
};

void inbound_init(struct inbound *inbound, struct transfers *transfers);
void inbound_free(struct inbound *inbound);

/* Whether a packet with an id that was used before begins a message, and continues none. */
bool inbound_is_new_message(const struct inbound *inbound, const struct peer *peer,
			    const struct parsed_packet *packet);

/* The next three return false, having done nothing, if there is no memory to use. */

/* Takes the first RTM of a message, in its turn. The message finds a receive, or waits for one. */
bool inbound_begin_message(struct inbound *inbound, struct peer *peer,
			   const struct parsed_packet *request);

/* Takes a later packet that has the id of a message, whether or not the message has matched. */
bool inbound_continue_message(struct inbound *inbound, struct peer *peer,
			      const struct parsed_packet *packet);

/* Takes the RTW or RTR of an emulated write or read. */
bool inbound_begin_rma(struct inbound *inbound, struct peer *peer,
		       const struct parsed_packet *request);

#endif
