// SPDX-License-Identifier: BSD-2-Clause
#include "mem/loopback.h"

#include "nic/status.h"

#include <sys/mman.h>

#define BOUNCE_SIZE (128 * KIB)

/* The NIC fails a request that it cannot finish, so only a NIC that has hung takes this long. */
#define TIME_LIMIT (60 * SECOND)

void loopback_close(struct loopback *loopback, struct pd *pd)
{
	qp_close(&loopback->qp);
	if (loopback->ah)
		ah_put(pd, loopback->ah);
	registration_close(pd, &loopback->registration);
	if (loopback->bounce)
		munmap(loopback->bounce, BOUNCE_SIZE);
	*loopback = (struct loopback){ 0 };
}

static int loopback_open(struct loopback *loopback, struct pd *pd)
{
	const struct qp_request queues = {
		.rnr_retry = RNR_RETRY_INFINITE, .sends = 1, .receives = 1, .receive_sges = 1
	};
	const struct registration_request request = {
		.address = mmap(NULL, BOUNCE_SIZE, PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
		.length = BOUNCE_SIZE,
		.access = ACCESS_LOCAL_WRITE | ACCESS_REMOTE_READ,
		.is_host = true,
		.dmabuf = -1,
	};
	int error;

	if (request.address == MAP_FAILED)
		return -FI_ENOMEM;
	loopback->bounce = request.address;
	error = registration_open(pd, &request, &loopback->registration);
	if (error) {
		registration_explain(pd, error, BOUNCE_SIZE);
		return error;
	}
	error = ah_get(pd, pd->nic->gid, &loopback->ah);
	return error ? error : qp_open(&loopback->qp, pd, &queues);
}

static void loopback_on_cqe(struct qp *qp, const struct cqe *cqe)
{
	struct loopback *loopback = container_of(qp, struct loopback, qp);

	loopback->outstanding--;
	if (!loopback->status)
		loopback->status = status_of_cqe(cqe->status);
}

/* Posts @wr, and waits for it and for any receive. Returns an enum status. */
static int loopback_post_and_wait(struct loopback *loopback, const struct send_wr *wr,
				  uint64_t deadline)
{
	loopback->outstanding++;
	loopback->status = STATUS_OK;
	qp_post_send(&loopback->qp, wr, false);
	while (loopback->outstanding && !loopback->status) {
		const int found = qp_poll(&loopback->qp, loopback_on_cqe);

		if (found < 0 || time_now() > deadline)
			return found < 0 ? STATUS_POLL_FAILED : STATUS_UNRESPONSIVE_REMOTE;
		if (!found)
			sched_yield();
	}
	return loopback->status;
}

/* Moves @from to @to by a read with @rkey, or by a send if that is NULL. Returns an enum status. */
static int loopback_move(struct loopback *loopback, struct sge from, struct sge to,
			 const uint32_t *rkey)
{
	struct qp *qp = &loopback->qp;
	const struct destination self = { .qp = qp->number,
					  .ah = loopback->ah->number,
					  .qkey = qp->qkey };
	const struct send_wr wr = { .opcode = rkey ? OPCODE_READ : OPCODE_SEND,
				    .to = &self,
				    .remote_address = from.address,
				    .rkey = rkey ? *rkey : 0,
				    .sges = rkey ? &to : &from,
				    .sge_count = 1 };
	const uint64_t deadline = time_now() + TIME_LIMIT;
	int status;

	if (!rkey) {
		loopback->outstanding++;
		qp_add_descriptor(qp, recv_descriptor_of(0, to, true, true));
		qp_flush_receives(qp);
	}
	do
		status = loopback_post_and_wait(loopback, &wr, deadline);
	while (status == STATUS_RNR);
	return status;
}

/* Copies the first part of @copy, and returns its length in *@size. Returns an enum status. */
static int loopback_copy_part(struct loopback *loopback, const struct nic *nic,
			      const struct loopback_copy *copy, size_t *size)
{
	const bool is_inward = copy->direction == INTO_BUFFER;
	const struct registration *source =
		is_inward ? &loopback->registration : &copy->region->nic;
	const bool reads = copy->may_read && source->access & ACCESS_REMOTE_READ;
	/* SRD keeps no order, so a second send in flight could land in the first one's receive. */
	const size_t length =
		smaller(smaller(copy->length, BOUNCE_SIZE), reads ? nic->rdma_size : nic->mtu);
	const struct sge bounce = sge_at(loopback->bounce, length, loopback->registration.lkey);
	const struct sge device = sge_at(copy->device, length, copy->region->nic.lkey);
	int status;

	if (is_inward)
		memcpy(loopback->bounce, copy->host, length);
	status = loopback_move(loopback, is_inward ? bounce : device, is_inward ? device : bounce,
			       reads ? &source->rkey : NULL);
	if (!is_inward && !status)
		memcpy(copy->host, loopback->bounce, length);
	*size = length;
	return status;
}

int loopback_copy(struct loopback *loopback, struct pd *pd, struct loopback_copy copy)
{
	int error;

	if (copy.direction == INTO_BUFFER && !(copy.region->nic.access & ACCESS_LOCAL_WRITE))
		return log_error(FI_EACCES, "only the NIC can fill this region, and it was not "
					    "registered with FI_RECV, FI_READ or FI_REMOTE_WRITE");
	error = qp_is_open(&loopback->qp) ? 0 : loopback_open(loopback, pd);
	while (!error && copy.length) {
		size_t size;
		const int status = loopback_copy_part(loopback, pd->nic, &copy, &size);

		if (status)
			error = log_error(FI_EIO, "%s could not copy device memory: %s",
					  pd->nic->name, status_text(status));
		copy.device += size;
		copy.host += size;
		copy.length -= size;
	}
	/* Closing the QP takes back any request that could still touch the region. */
	if (error)
		loopback_close(loopback, pd);
	return error;
}
