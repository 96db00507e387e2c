// SPDX-License-Identifier: BSD-2-Clause
/* The atomic calls. Operands are copied at once, and the transfer's buffer is for the result. */
#include "rdm/proto/arithmetic.h"
#include "rdm/dispatch.h"
#include "rdm/proto/protocols.h"
#include "rdm/api/rdm.h"

#define LONGEST_ATOMIC_HEADER                                                                     \
	(sizeof(struct wire_atomic) + VECTOR_LIMIT * sizeof(struct fi_rma_iov) + ADDRESS_HEADER + \
	 sizeof(uint64_t))

/* Buffers that are counted in elements. */
struct elements {
	const struct fi_ioc *buffers;
	void **descriptors;
	size_t count;
};

struct atomic_call {
	enum atomic_form form;
	const struct fi_msg_atomic *message;
	struct elements compare, result;
	uint64_t flags;
};

static size_t most_elements(const struct nic *nic, enum atomic_form form, size_t size)
{
	return (nic->mtu - LONGEST_ATOMIC_HEADER) / (form == ATOMIC_COMPARE ? 2 : 1) / size;
}

int rdm_query_atomic(const struct nic *nic, enum fi_datatype datatype, enum fi_op op,
		     struct fi_atomic_attr *attr, uint64_t flags)
{
	const enum atomic_form form = flags & FI_COMPARE_ATOMIC ? ATOMIC_COMPARE :
				      flags			? ATOMIC_FETCH :
								  ATOMIC_PLAIN;
	const size_t size = arithmetic_size(form, datatype, op);

	if (flags && flags != FI_COMPARE_ATOMIC && flags != FI_FETCH_ATOMIC)
		return flags & FI_TAGGED ? -FI_EINVAL : -FI_EBADFLAGS;
	if (size && attr)
		*attr = (struct fi_atomic_attr){ most_elements(nic, form, size), size };
	return size ? 0 : -FI_EOPNOTSUPP;
}

static int to_vector(const struct rdm *rdm, struct elements elements, size_t size,
		     struct vector *vector)
{
	struct iovec buffers[VECTOR_LIMIT];

	for (size_t i = 0; i < smaller(elements.count, VECTOR_LIMIT); i++)
		buffers[i] =
			(struct iovec){ elements.buffers[i].addr,
					smaller(elements.buffers[i].count, UINT32_MAX) * size };
	return vector_of_call(rdm,
			      &(struct call){ .buffers = buffers,
					      .descriptors = elements.descriptors,
					      .count = elements.count },
			      vector);
}

static int copy_operand(struct transfer *transfer, struct elements elements, size_t size,
			uint8_t *place)
{
	struct rdm *rdm = transfer->peer->rdm;
	struct vector vector;
	const int status = to_vector(rdm, elements, size, &vector);

	if (status)
		return status;
	if (vector.length != transfer->length)
		return log_error(FI_EINVAL,
				 "an atomic's buffers and remote ranges differ in length");
	return copier_copy(&rdm->copier, &vector, 0, place, vector.length, FROM_BUFFER, NULL);
}

static int take_ranges(struct transfer *transfer, const struct atomic_call *call, size_t size)
{
	const struct fi_msg_atomic *message = call->message;
	const struct endpoint *endpoint = &transfer->peer->rdm->base;
	const size_t limit = smaller(
		most_elements(endpoint_nic(endpoint), call->form, size) * size,
		endpoint->options
			.limits[call->flags & FI_INJECT ? LIMIT_INJECT_ATOMIC : LIMIT_ATOMIC]);

	if (!message->rma_iov_count || message->rma_iov_count > VECTOR_LIMIT)
		return log_error(FI_EINVAL, "an atomic has from 1 to %d remote ranges",
				 VECTOR_LIMIT);
	for (size_t i = 0; i < message->rma_iov_count; i++) {
		const struct fi_rma_ioc *range = &message->rma_iov[i];

		transfer->remote[transfer->remote_count++] =
			(struct fi_rma_iov){ range->addr, smaller(range->count, UINT32_MAX) * size,
					     range->key };
		transfer->length += transfer->remote[i].len;
	}
	if (transfer->length > limit)
		return log_error(FI_EMSGSIZE, "an atomic of %zu bytes is beyond the limit of %zu",
				 (size_t)transfer->length, limit);
	return 0;
}

static int describe(struct transfer *transfer, const struct atomic_call *call)
{
	const struct fi_msg_atomic *message = call->message;
	const size_t size = arithmetic_size(call->form, message->datatype, message->op);
	struct held *operands;
	int status = size ? take_ranges(transfer, call, size) :
			    log_error(FI_EOPNOTSUPP,
				      "there is no such atomic operation on that datatype");

	if (status)
		return status;
	transfer->datatype = message->datatype;
	transfer->operation = message->op;
	operands = held_get(transfer->peer->rdm,
			    transfer->length * (call->form == ATOMIC_COMPARE ? 2 : 1));
	if (!operands)
		return -FI_EAGAIN;
	transfer->private_copy = operands;
	if (message->op == FI_ATOMIC_READ)
		memset(operands->bytes, 0, operands->size);
	else
		status = copy_operand(
			transfer,
			(struct elements){ message->msg_iov, message->desc, message->iov_count },
			size, operands->bytes);
	if (!status && call->form == ATOMIC_COMPARE)
		status = copy_operand(transfer, call->compare, size,
				      operands->bytes + transfer->length);
	if (!status && call->form != ATOMIC_PLAIN)
		status = to_vector(transfer->peer->rdm, call->result, size, &transfer->buffer);
	if (!status && call->form != ATOMIC_PLAIN && transfer->buffer.length < transfer->length)
		return log_error(FI_EINVAL, "an atomic's result buffers are too short");
	return status;
}

static const struct protocol *always_atomic(struct transfer *transfer)
{
	return &atomic_protocol;
}

static ssize_t post(struct fid_ep *fid, const struct atomic_call *call)
{
	struct endpoint *endpoint = endpoint_of(&fid->fid);
	const struct call common = { .peer = call->message->addr,
				     .context = call->message->context,
				     .data = call->message->data,
				     .flags = call->flags | FI_ATOMIC |
					      (call->form == ATOMIC_PLAIN ? FI_WRITE : FI_READ) };
	struct transfer *transfer;
	int status;

	endpoint_lock_to_post(endpoint);
	status = transfer_prepare(rdm_of(endpoint), &common, true, &transfer);
	if (!status) {
		status = describe(transfer, call);
		if (status)
			transfer_free(transfer);
		else
			transfer_launch(transfer, always_atomic);
	}
	lock_drop(&endpoint->lock);
	return status;
}

static size_t total_count(const struct fi_ioc *buffers, size_t count)
{
	size_t total = 0;

	for (size_t i = 0; i < count; i++)
		total += buffers[i].count;
	return total;
}

/* The calls differ only in how they pass their arguments. */
#define OPERATION TARGET, enum fi_datatype datatype, enum fi_op op
#define MESSAGE(buffers, descriptors, count, elements, context)                                    \
	&(struct fi_msg_atomic)                                                                    \
	{                                                                                          \
		buffers, descriptors, count, peer, &(struct fi_rma_ioc){ address, elements, key }, \
			1, datatype, op, context, 0                                                \
	}
#define ONE(pointer)                     \
	&(struct fi_ioc)                 \
	{                                \
		(void *)(pointer), count \
	}
#define SCALAR MESSAGE(ONE(buffer), &descriptor, 1, count, context)
#define POST(...) return post(fid, &(struct atomic_call){ __VA_ARGS__ })

static ssize_t plain(struct fid_ep *fid, const void *buffer, size_t count, void *descriptor,
		     OPERATION, void *context)
{
	POST(ATOMIC_PLAIN, SCALAR, .flags = DEFAULT_FLAGS(transmit));
}

static ssize_t plain_vector(struct fid_ep *fid, const struct fi_ioc *buffers, void **descriptors,
			    size_t count, OPERATION, void *context)
{
	POST(ATOMIC_PLAIN,
	     MESSAGE(buffers, descriptors, count, total_count(buffers, count), context),
	     .flags = DEFAULT_FLAGS(transmit));
}

static ssize_t plain_message(struct fid_ep *fid, const struct fi_msg_atomic *message,
			     uint64_t flags)
{
	POST(ATOMIC_PLAIN, message, .flags = GIVEN_FLAGS(transmit));
}

static ssize_t inject(struct fid_ep *fid, const void *buffer, size_t count, OPERATION)
{
	POST(ATOMIC_PLAIN, MESSAGE(ONE(buffer), NULL, 1, count, NULL), .flags = INJECT_FLAGS);
}

static ssize_t fetch(struct fid_ep *fid, const void *buffer, size_t count, void *descriptor,
		     void *result, void *result_descriptor, OPERATION, void *context)
{
	POST(ATOMIC_FETCH, SCALAR, .result = { ONE(result), &result_descriptor, 1 },
	     .flags = DEFAULT_FLAGS(transmit));
}

static ssize_t fetch_vector(struct fid_ep *fid, const struct fi_ioc *buffers, void **descriptors,
			    size_t count, struct fi_ioc *results, void **result_descriptors,
			    size_t result_count, OPERATION, void *context)
{
	const size_t elements = op == FI_ATOMIC_READ ? total_count(results, result_count) :
						       total_count(buffers, count);

	POST(ATOMIC_FETCH, MESSAGE(buffers, descriptors, count, elements, context),
	     .result = { results, result_descriptors, result_count },
	     .flags = DEFAULT_FLAGS(transmit));
}

static ssize_t fetch_message(struct fid_ep *fid, const struct fi_msg_atomic *message,
			     struct fi_ioc *results, void **result_descriptors, size_t result_count,
			     uint64_t flags)
{
	POST(ATOMIC_FETCH, message, .result = { results, result_descriptors, result_count },
	     .flags = GIVEN_FLAGS(transmit));
}

static ssize_t swap(struct fid_ep *fid, const void *buffer, size_t count, void *descriptor,
		    const void *compare, void *compare_descriptor, void *result,
		    void *result_descriptor, OPERATION, void *context)
{
	POST(ATOMIC_COMPARE, SCALAR, { ONE(compare), &compare_descriptor, 1 },
	     { ONE(result), &result_descriptor, 1 }, DEFAULT_FLAGS(transmit));
}

static ssize_t swap_vector(struct fid_ep *fid, const struct fi_ioc *buffers, void **descriptors,
			   size_t count, const struct fi_ioc *compares, void **compare_descriptors,
			   size_t compare_count, struct fi_ioc *results, void **result_descriptors,
			   size_t result_count, OPERATION, void *context)
{
	POST(ATOMIC_COMPARE,
	     MESSAGE(buffers, descriptors, count, total_count(buffers, count), context),
	     { compares, compare_descriptors, compare_count },
	     { results, result_descriptors, result_count }, DEFAULT_FLAGS(transmit));
}

static ssize_t swap_message(struct fid_ep *fid, const struct fi_msg_atomic *message,
			    const struct fi_ioc *compares, void **compare_descriptors,
			    size_t compare_count, struct fi_ioc *results, void **result_descriptors,
			    size_t result_count, uint64_t flags)
{
	POST(ATOMIC_COMPARE, message, { compares, compare_descriptors, compare_count },
	     { results, result_descriptors, result_count }, GIVEN_FLAGS(transmit));
}

#define VALIDATOR(name, flags)                                                            \
	static int name(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op,     \
			size_t *count)                                                    \
	{                                                                                 \
		struct fi_atomic_attr attr = { 0 };                                       \
		const int status = rdm_query_atomic(endpoint_nic(endpoint_of(&fid->fid)), \
						    datatype, op, &attr, flags);          \
                                                                                          \
		*count = attr.count;                                                      \
		return status;                                                            \
	}

VALIDATOR(plain_is_valid, 0)
VALIDATOR(fetch_is_valid, FI_FETCH_ATOMIC)
VALIDATOR(swap_is_valid, FI_COMPARE_ATOMIC)

struct fi_ops_atomic rdm_atomic_ops = {
	.size = sizeof(struct fi_ops_atomic),
	.write = plain,
	.writev = plain_vector,
	.writemsg = plain_message,
	.inject = inject,
	.readwrite = fetch,
	.readwritev = fetch_vector,
	.readwritemsg = fetch_message,
	.compwrite = swap,
	.compwritev = swap_vector,
	.compwritemsg = swap_message,
	.writevalid = plain_is_valid,
	.readwritevalid = fetch_is_valid,
	.compwritevalid = swap_is_valid,
};
