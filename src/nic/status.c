// SPDX-License-Identifier: BSD-2-Clause
/* The libfabric error and the text of each status. */
#include "nic/status.h"

#include "base/base.h"
#include "compat/fabric.h"

struct meaning {
	enum status status;
	int error;
	const char *text;
};

static const struct meaning meanings[] = {
	{ STATUS_OK, 0, "success" },
	{ STATUS_FLUSHED, FI_ECANCELED,
	  "flushed, as its queue pair or its address handle was closed" },
	{ STATUS_INTERNAL, FI_EINVAL, "the NIC had an internal error" },
	{ STATUS_UNSUPPORTED, FI_EINVAL, "the NIC does not support this operation" },
	{ STATUS_BAD_AH, FI_EINVAL, "the NIC does not know the address handle" },
	{ STATUS_BAD_LOCAL_KEY, FI_EINVAL,
	  "the local buffer is not registered for this; was its region closed, or its memory freed?" },
	{ STATUS_TOO_LONG, FI_EMSGSIZE, "the message is longer than the NIC or the buffer allows" },
	{ STATUS_BAD_REMOTE_KEY, FI_EINVAL,
	  "the peer refused the key, the range or the kind of access; check its registration" },
	{ STATUS_RESET_BY_PEER, FI_ECONNABORTED, "the peer reset the connection" },
	{ STATUS_NO_SUCH_QP, FI_ENOTCONN,
	  "the peer's endpoint is gone; its process has probably exited or been killed" },
	{ STATUS_RNR, ERROR_NO_RECEIVE,
	  "the peer had no receive posted, and the retries ran out; see FI_OPT_EFA_RNR_RETRY" },
	{ STATUS_RECEIVE_TOO_SHORT, FI_EMSGSIZE, "the peer's receive buffer is too short" },
	{ STATUS_BAD_RESPONSE, FI_EREMOTEIO, "the peer's NIC gave an unexpected response" },
	{ STATUS_UNRESPONSIVE_REMOTE, FI_ECONNABORTED,
	  "the peer's NIC stopped answering; its instance or the network has gone down" },
	{ STATUS_UNKNOWN_TO_PEER, FI_ENOTCONN,
	  "the target of an RDMA does not know this endpoint; it must call fi_av_insert first" },
	{ STATUS_UNREACHABLE_REMOTE, FI_EHOSTUNREACH,
	  "the peer's NIC has never answered; the security group must allow all traffic to and from itself" },
	{ STATUS_FEATURE_MISMATCH, FI_EINVAL,
	  "the two NICs disagree about a feature, such as unsolicited write receive" },
	{ STATUS_TRUNCATED, FI_ETRUNC, "the message is longer than the receive buffer" },
	{ STATUS_CANCELLED, FI_ECANCELED, "cancelled" },
	{ STATUS_NO_MESSAGE, FI_ENOMSG, "no message matches" },
	{ STATUS_ADDRESS_REMOVED, FI_ECANCELED, "the peer was removed from the address vector" },
	{ STATUS_REGION_CLOSED, FI_ECANCELED, "the buffer's memory region was closed" },
	{ STATUS_COPY_FAILED, FI_EIO,
	  "a copy to or from the GPU failed; FI_LOG_LEVEL=warn says why" },
	{ STATUS_POST_FAILED, FI_EIO,
	  "the NIC would not take the request; FI_LOG_LEVEL=warn says why" },
	{ STATUS_PEER_GAVE_UP, FI_EREMOTEIO, "the operation failed at the peer" },
	{ STATUS_PEER_ABORTED, FI_ECANCELED,
	  "the peer aborted the message, as when its memory region is closed during it" },
	{ STATUS_SHM_FAILED, FI_EIO,
	  "the shm provider could not carry it; FI_LOG_LEVEL=warn says why" },
	{ STATUS_DEVICE_OVERRUN, FI_EOVERRUN,
	  "the NIC's completion queue was full, so it may have dropped some; read yours more often, or turn FI_OPT_EFA_USE_UNSOLICITED_WRITE_RECV off" },
	{ STATUS_OVERRUN, FI_EOVERRUN,
	  "completions were lost, as there was no memory to keep them" },
	{ STATUS_NO_AH, FI_EADDRNOTAVAIL,
	  "a sender cannot be answered, as the NIC gives no address handle for it; remove addresses that are not in use" },
	{ STATUS_OUT_OF_STEP, FI_ECONNRESET,
	  "the peer lacks a message that cannot be sent again, and holds back all later ones; only a new endpoint at the peer can be sent more" },
	{ STATUS_PEER_FORGOT, FI_ECONNRESET,
	  "the peer removed this endpoint from its address vector, and forgot what was under way" },
	{ STATUS_NO_MEMORY, FI_ENOMEM,
	  "there was no memory to give the multi-receive its next message" },
	{ STATUS_CANNOT_KEEP_ORDER, FI_EOPNOTSUPP,
	  "the write would have to be emulated, which FI_OPT_EFA_WRITE_IN_ORDER_ALIGNED_128_BYTES forbids; the NIC must reach its target, and with CQ data it must be one registered buffer" },
	{ STATUS_POLL_FAILED, FI_EIO,
	  "the NIC's completion queue could not be polled; FI_LOG_LEVEL=warn says why" },
	{ STATUS_BAD_PACKET, FI_EIO,
	  "a malformed packet was dropped; FI_LOG_LEVEL=warn says what was wrong" },
	{ STATUS_UNKNOWN_SENDER, FI_EADDRNOTAVAIL,
	  "a packet was dropped, as its sender is not in the address vector and gave no address" },
	{ STATUS_REQUEST_REFUSED, FI_EINVAL,
	  "a peer's RMA or atomic was not carried out, and the peer cannot be told; FI_LOG_LEVEL=warn says why" },
	{ STATUS_SEND_IS_KEPT, FI_ECONNABORTED,
	  "a stock peer has stopped answering, and the large sends that it may still fetch stay pending" },
	{ STATUS_UNSENT_AT_CLOSE, FI_ETIMEDOUT,
	  "the endpoint was closed before all that it had accepted could be sent; see FI_EFA_CLOSE_TIMEOUT" },
};

static const struct meaning *status_meaning(int status)
{
	static const struct meaning unknown = { STATUS_INTERNAL, FI_EOTHER,
						"an error that is not known here" };
	static const struct meaning newer = {
		STATUS_INTERNAL, FI_EIO,
		"the NIC could not carry out the request, and gave a status that is not known here"
	};

	for (size_t i = 0; i < ARRAY_SIZE(meanings); i++)
		if ((int)meanings[i].status == status)
			return &meanings[i];
	return status > STATUS_FEATURE_MISMATCH && status < STATUS_NOT_POSTED ? &newer : &unknown;
}

int status_error(int status)
{
	return status_meaning(status)->error;
}

const char *status_text(int status)
{
	return status_meaning(status)->text;
}
