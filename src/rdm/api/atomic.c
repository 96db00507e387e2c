// SPDX-License-Identifier: BSD-2-Clause
/* The atomic calls. Operands are copied at once, and the transfer's buffer is for the result. */
#include "rdm/api/rdm.h"
#include "rdm/eager.h"
#include "rdm/proto/arithmetic.h"
#include "rdm/proto/protocols.h"
#include "rdm/submit.h"
#include "rdm/xfer/run.h"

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

static size_t atomic_max_count(const struct nic *nic, enum atomic_form form, size_t size)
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
		*attr = (struct fi_atomic_attr){ .count = atomic_max_count(nic, form, size),
						 .size = size };
	return size ? 0 : -FI_EOPNOTSUPP;
}

static int vector_of_elements(const struct endpoint *endpoint, struct elements elements,
			      size_t size, struct vector *vector)
{
	struct iovec buffers[VECTOR_LIMIT];

	for (size_t i = 0; i < smaller(elements.count, VECTOR_LIMIT); i++)
		buffers[i] =
			(struct iovec){ elements.buffers[i].addr,
					smaller(elements.buffers[i].count, UINT32_MAX) * size };
	return vector_of_call(endpoint,
			      &(struct call){ .buffers = buffers,
					      .descriptors = elements.descriptors,
					      .count = elements.count },
			      vector);
}

static int atomic_copy_operand(struct transfer *transfer, struct elements elements, size_t size,
			       uint8_t *place)
{
	struct vector vector;
	const int error = vector_of_elements(transfer_endpoint(transfer), elements, size, &vector);

	if (error)
		return error;
	if (vector.length != transfer->length)
		return log_error(FI_EINVAL,
				 "an atomic's buffers and remote ranges differ in length");
	return copier_copy(&transfer->transfers->copier, &vector, 0, place, vector.length,
			   FROM_BUFFER, NULL);
}

static int atomic_take_ranges(struct transfer *transfer, const struct atomic_call *call,
			      size_t size)
{
	const struct fi_msg_atomic *message = call->message;
	const struct endpoint *endpoint = transfer_endpoint(transfer);
	const size_t limit = smaller(
		atomic_max_count(endpoint_nic(endpoint), call->form, size) * size,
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

static int atomic_take_call(struct transfer *transfer, const struct atomic_call *call)
{
	const struct fi_msg_atomic *message = call->message;
	const size_t size = arithmetic_size(call->form, message->datatype, message->op);
	struct packet_copy *operands;
	int error = size ? atomic_take_ranges(transfer, call, size) :
			   log_error(FI_EOPNOTSUPP,
				     "there is no such atomic operation on that datatype");

	if (error)
		return error;
	transfer->datatype = message->datatype;
	transfer->atomic_op = message->op;
	operands = packet_copy_get(&transfer_io(transfer)->copies,
				   transfer->length * (call->form == ATOMIC_COMPARE ? 2 : 1));
	if (!operands)
		return -FI_EAGAIN;
	transfer->private_copy = operands;
	if (message->op == FI_ATOMIC_READ)
		memset(operands->bytes, 0, operands->size);
	else
		error = atomic_copy_operand(
			transfer,
			(struct elements){ message->msg_iov, message->desc, message->iov_count },
			size, operands->bytes);
	if (!error && call->form == ATOMIC_COMPARE)
		error = atomic_copy_operand(transfer, call->compare, size,
					    operands->bytes + transfer->length);
	if (!error && call->form != ATOMIC_PLAIN)
		error = vector_of_elements(transfer_endpoint(transfer), call->result, size,
					   &transfer->buffer);
	if (!error && call->form != ATOMIC_PLAIN && transfer->buffer.length < transfer->length)
		return log_error(FI_EINVAL, "an atomic's result buffers are too short");
	return error;
}

static const struct protocol *atomic_select_protocol(struct transfer *transfer)
{
	return &atomic_protocol;
}

static ssize_t atomic_post(struct fid_ep *fid, const struct atomic_call *call)
{
	struct endpoint *endpoint = endpoint_of(&fid->fid);
	const struct call common = { .peer = call->message->addr,
				     .context = call->message->context,
				     .data = call->message->data,
				     .flags = call->flags | FI_ATOMIC |
					      (call->form == ATOMIC_PLAIN ? FI_WRITE : FI_READ) };
	struct transfer *transfer;
	ssize_t result;
	int error;

	endpoint_lock_to_post(endpoint);
	error = submit_prepare(rdm_of(endpoint), &common, atomic_select_protocol, &transfer);
	if (!error) {
		error = atomic_take_call(transfer, call);
		if (error)
			transfer_free(transfer);
		else
			error = submit_launch(transfer);
	}
	result = rdm_call_result(rdm_of(endpoint), error);
	lock_drop(&endpoint->lock);
	return result;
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
#define POST(...) return atomic_post(fid, &(struct atomic_call){ __VA_ARGS__ })

static ssize_t rdm_atomic_write(struct fid_ep *fid, const void *buffer, size_t count,
				void *descriptor, OPERATION, void *context)
{
	POST(ATOMIC_PLAIN, SCALAR, .flags = DEFAULT_FLAGS(transmit));
}

static ssize_t rdm_atomic_writev(struct fid_ep *fid, const struct fi_ioc *buffers,
				 void **descriptors, size_t count, OPERATION, void *context)
{
	POST(ATOMIC_PLAIN,
	     MESSAGE(buffers, descriptors, count, total_count(buffers, count), context),
	     .flags = DEFAULT_FLAGS(transmit));
}

static ssize_t rdm_atomic_writemsg(struct fid_ep *fid, const struct fi_msg_atomic *message,
				   uint64_t flags)
{
	POST(ATOMIC_PLAIN, message, .flags = GIVEN_FLAGS(transmit));
}

static ssize_t rdm_atomic_inject(struct fid_ep *fid, const void *buffer, size_t count, OPERATION)
{
	POST(ATOMIC_PLAIN, MESSAGE(ONE(buffer), NULL, 1, count, NULL), .flags = INJECT_WRITE_FLAGS);
}

static ssize_t rdm_atomic_readwrite(struct fid_ep *fid, const void *buffer, size_t count,
				    void *descriptor, void *result, void *result_descriptor,
				    OPERATION, void *context)
{
	POST(ATOMIC_FETCH, SCALAR, .result = { ONE(result), &result_descriptor, 1 },
	     .flags = DEFAULT_FLAGS(transmit));
}

static ssize_t rdm_atomic_readwritev(struct fid_ep *fid, const struct fi_ioc *buffers,
				     void **descriptors, size_t count, struct fi_ioc *results,
				     void **result_descriptors, size_t result_count, OPERATION,
				     void *context)
{
	const size_t elements = op == FI_ATOMIC_READ ? total_count(results, result_count) :
						       total_count(buffers, count);

	POST(ATOMIC_FETCH, MESSAGE(buffers, descriptors, count, elements, context),
	     .result = { results, result_descriptors, result_count },
	     .flags = DEFAULT_FLAGS(transmit));
}

static ssize_t rdm_atomic_readwritemsg(struct fid_ep *fid, const struct fi_msg_atomic *message,
				       struct fi_ioc *results, void **result_descriptors,
				       size_t result_count, uint64_t flags)
{
	POST(ATOMIC_FETCH, message, .result = { results, result_descriptors, result_count },
	     .flags = GIVEN_FLAGS(transmit));
}

static ssize_t rdm_atomic_compwrite(struct fid_ep *fid, const void *buffer, size_t count,
				    void *descriptor, const void *compare, void *compare_descriptor,
				    void *result, void *result_descriptor, OPERATION, void *context)
{
	POST(ATOMIC_COMPARE, SCALAR, { ONE(compare), &compare_descriptor, 1 },
	     { ONE(result), &result_descriptor, 1 }, DEFAULT_FLAGS(transmit));
}

static ssize_t rdm_atomic_compwritev(struct fid_ep *fid, const struct fi_ioc *buffers,
				     void **descriptors, size_t count,
				     const struct fi_ioc *compares, void **compare_descriptors,
				     size_t compare_count, struct fi_ioc *results,
				     void **result_descriptors, size_t result_count, OPERATION,
				     void *context)
{
	POST(ATOMIC_COMPARE,
	     MESSAGE(buffers, descriptors, count, total_count(buffers, count), context),
	     { compares, compare_descriptors, compare_count },
	     { results, result_descriptors, result_count }, DEFAULT_FLAGS(transmit));
}

static ssize_t rdm_atomic_compwritemsg(struct fid_ep *fid, const struct fi_msg_atomic *message,
				       const struct fi_ioc *compares, void **compare_descriptors,
				       size_t compare_count, struct fi_ioc *results,
				       void **result_descriptors, size_t result_count,
				       uint64_t flags)
{
	POST(ATOMIC_COMPARE, message, { compares, compare_descriptors, compare_count },
	     { results, result_descriptors, result_count }, GIVEN_FLAGS(transmit));
}

#define VALIDATOR(name, flags)                                                                     \
	static int name(struct fid_ep *fid, enum fi_datatype datatype, enum fi_op op,              \
			size_t *count)                                                             \
	{                                                                                          \
		struct fi_atomic_attr attr = { 0 };                                                \
		const int error = rdm_query_atomic(endpoint_nic(endpoint_of(&fid->fid)), datatype, \
						   op, &attr, flags);                              \
                                                                                                   \
		*count = attr.count;                                                               \
		return error;                                                                      \
	}

VALIDATOR(rdm_atomic_writevalid, 0)
VALIDATOR(rdm_atomic_readwritevalid, FI_FETCH_ATOMIC)
VALIDATOR(rdm_atomic_compwritevalid, FI_COMPARE_ATOMIC)

extern DEFINE_OPS(fi_ops_atomic, rdm_atomic_ops, .write = rdm_atomic_write,
		  .writev = rdm_atomic_writev, .writemsg = rdm_atomic_writemsg,
		  .inject = rdm_atomic_inject, .readwrite = rdm_atomic_readwrite,
		  .readwritev = rdm_atomic_readwritev, .readwritemsg = rdm_atomic_readwritemsg,
		  .compwrite = rdm_atomic_compwrite, .compwritev = rdm_atomic_compwritev,
		  .compwritemsg = rdm_atomic_compwritemsg, .writevalid = rdm_atomic_writevalid,
		  .readwritevalid = rdm_atomic_readwritevalid,
		  .compwritevalid = rdm_atomic_compwritevalid);
