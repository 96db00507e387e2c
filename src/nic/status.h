/* SPDX-License-Identifier: BSD-2-Clause */
/* The reasons for which an operation can fail. An error completion has one as prov_errno. */
#ifndef NIC_STATUS_H
#define NIC_STATUS_H

#include <stdbool.h>

enum status {
	STATUS_OK = 0,

	/* The device's completion statuses, with their names in rdma-core's efa_io_defs.h. */
	STATUS_FLUSHED = 1,		 /* FLUSHED */
	STATUS_INTERNAL = 2,		 /* LOCAL_ERROR_QP_INTERNAL_ERROR */
	STATUS_UNSUPPORTED = 3,		 /* LOCAL_ERROR_UNSUPPORTED_OP */
	STATUS_BAD_AH = 4,		 /* LOCAL_ERROR_INVALID_AH */
	STATUS_BAD_LOCAL_KEY = 5,	 /* LOCAL_ERROR_INVALID_LKEY */
	STATUS_TOO_LONG = 6,		 /* LOCAL_ERROR_BAD_LENGTH */
	STATUS_BAD_REMOTE_KEY = 7,	 /* REMOTE_ERROR_BAD_ADDRESS */
	STATUS_RESET_BY_PEER = 8,	 /* REMOTE_ERROR_ABORT */
	STATUS_NO_SUCH_QP = 9,		 /* REMOTE_ERROR_BAD_DEST_QPN */
	STATUS_RNR = 10,		 /* REMOTE_ERROR_RNR */
	STATUS_RECEIVE_TOO_SHORT = 11,	 /* REMOTE_ERROR_BAD_LENGTH */
	STATUS_BAD_RESPONSE = 12,	 /* REMOTE_ERROR_BAD_STATUS */
	STATUS_UNRESPONSIVE_REMOTE = 13, /* LOCAL_ERROR_UNRESP_REMOTE */
	STATUS_UNKNOWN_TO_PEER = 14,	 /* REMOTE_ERROR_UNKNOWN_PEER */
	STATUS_UNREACHABLE_REMOTE = 15,	 /* LOCAL_ERROR_UNREACH_REMOTE */
	STATUS_FEATURE_MISMATCH = 18,	 /* REMOTE_ERROR_FEATURE_MISMATCH */

	/* The verbs back end puts this in the CQE of a request that libibverbs rejected. */
	STATUS_NOT_POSTED = 255,

	/* This provider's statuses. They overlap neither the device's nor the stock provider's. */
	STATUS_TRUNCATED = 8192,
	STATUS_CANCELLED,
	STATUS_NO_MESSAGE,
	STATUS_ADDRESS_REMOVED,
	STATUS_REGION_CLOSED,
	STATUS_COPY_FAILED,
	STATUS_POST_FAILED, /* reported in place of STATUS_NOT_POSTED */
	STATUS_PEER_GAVE_UP,
	STATUS_OVERRUN,
	STATUS_SHM_FAILED,
	STATUS_DEVICE_OVERRUN,
	STATUS_NO_AH,
	STATUS_OUT_OF_STEP,
	STATUS_PEER_FORGOT,
	STATUS_NO_MEMORY,
	STATUS_PEER_ABORTED,

	/* These are only ever endpoint errors. */
	STATUS_POLL_FAILED,
	STATUS_BAD_PACKET,
	STATUS_UNKNOWN_SENDER,
	STATUS_REQUEST_REFUSED,
	STATUS_SEND_IS_KEPT,
	STATUS_UNSENT_AT_CLOSE,

	/* Later statuses go here, so that the earlier ones keep their numbers. */
	STATUS_CANNOT_KEEP_ORDER,
};

/* Whether @status means that any other request to the same peer would fail now too. */
static inline bool status_is_peer_failure(int status)
{
	return status == STATUS_RESET_BY_PEER || status == STATUS_NO_SUCH_QP ||
	       status == STATUS_UNRESPONSIVE_REMOTE || status == STATUS_UNREACHABLE_REMOTE ||
	       status == STATUS_NO_AH;
}

/* Whether a packet that failed with @status may have arrived all the same. */
static inline bool status_may_have_arrived(int status)
{
	return status == STATUS_FLUSHED || status == STATUS_RESET_BY_PEER ||
	       status == STATUS_UNRESPONSIVE_REMOTE || status == STATUS_UNREACHABLE_REMOTE;
}

/* Converts a CQE's status to the one that the application sees. */
static inline int status_of_cqe(int status)
{
	return status == STATUS_NOT_POSTED ? STATUS_POST_FAILED : status;
}

/* Returns the positive libfabric error number for @status. */
int status_error(int status);

/* Returns a text with the cause of @status and, where there is one, the cure. */
const char *status_text(int status);

#endif
