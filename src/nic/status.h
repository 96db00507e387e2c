/* SPDX-License-Identifier: BSD-2-Clause */
/* Why an operation failed: what a completion has as prov_errno. */
#ifndef NIC_STATUS_H
#define NIC_STATUS_H

#include <stdbool.h>

enum status {
	STATUS_OK = 0,

	/* The device's own numbers. */
	STATUS_FLUSHED = 1,
	STATUS_INTERNAL = 2,
	STATUS_UNSUPPORTED = 3,
	STATUS_BAD_AH = 4,
	STATUS_BAD_LOCAL_KEY = 5,
	STATUS_TOO_LONG = 6,
	STATUS_BAD_REMOTE_KEY = 7,
	STATUS_RESET_BY_PEER = 8,
	STATUS_NO_SUCH_QP = 9,
	STATUS_RNR = 10,
	STATUS_RECEIVE_TOO_SHORT = 11,
	STATUS_BAD_RESPONSE = 12,
	STATUS_UNRESPONSIVE_REMOTE = 13,
	STATUS_UNKNOWN_TO_PEER = 14,
	STATUS_UNREACHABLE_REMOTE = 15,
	STATUS_FEATURE_MISMATCH = 18,

	/* In a CQE that the verbs back end makes for a request which libibverbs refused. */
	STATUS_NOT_POSTED = 255,

	/* The provider's, clear of both the device's and the stock provider's. */
	STATUS_TRUNCATED = 8192,
	STATUS_CANCELLED,
	STATUS_NO_MESSAGE,
	STATUS_ADDRESS_REMOVED,
	STATUS_REGION_CLOSED,
	STATUS_COPY_FAILED,
	STATUS_POST_FAILED, /* what the application is told for STATUS_NOT_POSTED */
	STATUS_PEER_GAVE_UP,
	STATUS_OVERRUN,
	STATUS_SHM_FAILED,
	STATUS_DEVICE_OVERRUN,
};

/* Whether anything else that is sent to that peer now would fail too. */
static inline bool status_is_peer_failure(int status)
{
	return status == STATUS_RESET_BY_PEER || status == STATUS_NO_SUCH_QP ||
	       status == STATUS_UNRESPONSIVE_REMOTE || status == STATUS_UNREACHABLE_REMOTE;
}

/* The status that the application is given for a CQE's. */
static inline int status_of_cqe(int status)
{
	return status == STATUS_NOT_POSTED ? STATUS_POST_FAILED : status;
}

/* The positive libfabric error number that goes with @status. */
int status_error(int status);

/* The cause and, where there is one, the cure. */
const char *status_text(int status);

#endif
