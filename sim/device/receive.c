// SPDX-License-Identifier: BSD-2-Clause
#include "device/receive.h"

#include "cluster/cluster.h"
#include "config/packet.h"
#include "device/cq_ring.h"
#include "device/inflight.h"
#include "device/rdma.h"
#include "device/rings.h"

#include <stdlib.h>
#include <string.h>

#define ARRIVAL_FAULTS (1U << SIM_FAULT_UNKNOWN_SENDER | 1U << SIM_FAULT_FAILED_WRITE)

const void *likely_receive;

static struct sim_published published_by(const struct sim_qp *qp)
{
	return (struct sim_published){ qp->file->descriptors, qp->made.descriptors, qp->device->nic,
				       qp->pd };
}

static uint32_t index_of(const struct sim_qp *qp, uint16_t position)
{
	return position & (qp->made.descriptors - 1);
}

enum efa_status receive_plan(const struct sim_published *published, uint16_t position,
			     uint32_t length, struct sim_scatter *scatter)
{
	const struct efa_descriptor *descriptor;
	bool reachable = true;

	scatter->count = 0;
	scatter->gpu_bytes = 0;
	do {
		struct sim_reach *reach = &scatter->reaches[scatter->count];
		const struct sim_slot *slot;

		descriptor = &published->descriptors[position++ & (published->count - 1)];
		if (!length || !descriptor->length)
			continue;
		*reach = (struct sim_reach){ descriptor->address,
					     (uint32_t)smaller(length, descriptor->length),
					     descriptor->key_and_flags & EFA_KEY_MASK,
					     published->pd, SIM_ACCESS_LOCAL_WRITE };
		slot = region_slot(published->nic, reach->key);
		scatter->bytes[scatter->count] = region_resolve(slot, reach);
		if (!scatter->bytes[scatter->count++])
			reachable = false;
		else if (slot->gpu != SIM_ANY)
			scatter->gpu_bytes += reach->length;
		length -= reach->length;
	} while (!(descriptor->key_and_flags & EFA_RECEIVE_LAST));
	scatter->next_receive = position;
	return length ? EFA_BAD_LENGTH : reachable ? EFA_OK : EFA_BAD_LKEY;
}

void receive_scatter(const struct sim_scatter *scatter, const uint8_t *payload)
{
	for (uint32_t i = 0; i < scatter->count; payload += scatter->reaches[i++].length)
		copy_to_memory(scatter->bytes[i], payload, scatter->reaches[i].length);
}

void receive_open(struct sim_qp *qp)
{
	atomic_store(&own_inbox->next_receive[qp->index], 0);
	if (sim_checking_any())
		qp->receive.inflight = calloc(qp->made.descriptors, sizeof(struct sim_inflight *));
	cq_set_alarms(qp->made.receive_cq);
}

static void watch_buffers(struct sim_qp *qp, const struct efa_descriptor *descriptors,
			  uint32_t count, const char *call)
{
	struct efa_sge sges[SIM_MAX_SGES];

	for (uint32_t i = 0; i < count; i++)
		sges[i] = (struct efa_sge){ descriptors[i].length,
					    descriptors[i].key_and_flags & EFA_KEY_MASK,
					    descriptors[i].address };
	qp->receive.inflight[index_of(qp, qp->receive.published)] =
		inflight_begin(qp, sges, count, INFLIGHT_RECEIVE, call);
}

/* Senders check only a receive's first descriptor for its phase, so that one is written last. */
void receive_publish(struct sim_qp *qp, const struct efa_descriptor *descriptors, uint32_t count,
		     const char *call)
{
	if (unlikely(qp->receive.inflight))
		watch_buffers(qp, descriptors, count, call);
	for (uint32_t i = count; i--;) {
		const uint16_t position = (uint16_t)(qp->receive.published + i);
		struct efa_descriptor *published = &qp->file->descriptors[index_of(qp, position)];

		memcpy(published, &descriptors[i], offsetof(struct efa_descriptor, key_and_flags));
		__atomic_store_n(&published->key_and_flags,
				 descriptors[i].key_and_flags |
					 (position & qp->made.descriptors ? 0 : PUBLISHED_PHASE),
				 __ATOMIC_RELEASE);
	}
	qp->receive.published += count;
	sim_bump(&qp->file->state.receives_posted);
}

static void write_error(struct sim_qp *qp, uint16_t request_id, enum efa_status status)
{
	cq_write_counted(qp->made.receive_cq,
			 &(struct efa_cqe){ .request_id = request_id,
					    .status = (uint8_t)status,
					    .flags = EFA_CQE_RECEIVE_QUEUE,
					    .qp = qp->number },
			 NULL, qp->counters[SIM_COUNTED_RECEIVE]);
}

void receive_refuse(struct sim_qp *qp, uint16_t request_id, enum efa_status status)
{
	sim_bump(&qp->file->state.receives_posted);
	write_error(qp, request_id, status);
}

static void stop_watching(struct sim_qp *qp, uint16_t position, const struct sim_arrival *arrival)
{
	struct sim_inflight **inflight = &qp->receive.inflight[index_of(qp, position)];

	if (*inflight && arrival)
		inflight_check_landing(*inflight,
				       arrival->flags & ARRIVAL_IS_WRITE ? 0 : arrival->length);
	if (*inflight)
		inflight_end(*inflight);
	*inflight = NULL;
}

/* Applies the faults that fire at the receiver. @scatter is where a send has landed. */
static __attribute__((noinline)) void apply_arrival_faults(const struct sim_qp *qp,
							   const struct sim_arrival *arrival,
							   const struct sim_scatter *scatter,
							   struct efa_cqe *cqe)
{
	struct sim_site site = device_site(qp->device, NULL);
	struct sim_effect effect;

	site.peer = (int32_t)nic_node(arrival->source_nic);
	site.peer_nic = (int32_t)nic_index(arrival->source_nic);
	site.operation = (int32_t)efa_cqe_operation(cqe);
	site.size = arrival->length;
	if (scatter->count && !cqe->status && scatter->reaches[0].length >= SIM_SHORTEST_PACKET)
		site.packet = sim_packet_type(scatter->bytes[0]);
	if (cqe->flags & EFA_CQE_UNSOLICITED) {
		if (sim_fault_fires(SIM_FAULT_FAILED_WRITE, &site, &effect))
			cqe->status = (uint8_t)effect.code;
	} else if (site.operation == SIM_SEND && cqe->ah != EFA_NO_AH &&
		   sim_fault_fires(SIM_FAULT_UNKNOWN_SENDER, &site, &effect)) {
		cqe->ah = EFA_NO_AH;
	}
}

/*
 * Lands the packet, unless its sender has. The receive's region may have been closed since the
 * packet was accepted.
 */
static void take_receive(struct sim_qp *qp, const struct sim_arrival *arrival,
			 struct sim_scatter *scatter, struct efa_cqe *cqe)
{
	const struct sim_published published = published_by(qp);

	cqe->request_id = published.descriptors[index_of(qp, arrival->receive)].request_id;
	qp->receive.completed = arrival->next_receive;
	if (unlikely(qp->receive.inflight))
		stop_watching(qp, arrival->receive, arrival);
	if (unlikely(cqe->status || arrival->flags & ARRIVAL_IS_WRITE))
		return;
	if (unlikely(receive_plan(&published, arrival->receive, arrival->length, scatter))) {
		scatter->count = 0;
		cqe->status = arrival->flags & ARRIVAL_HAS_PAYLOAD ? EFA_BAD_LKEY : EFA_OK;
		return;
	}
	if (arrival->flags & ARRIVAL_HAS_PAYLOAD)
		receive_scatter(scatter, (const uint8_t *)(arrival + 1));
	if (unlikely(scatter->gpu_bytes))
		sim_count(SIM_COUNT_GPU_BYTES, (int64_t)scatter->gpu_bytes);
}

/*
 * On x86-64, __builtin_prefetch() prefetches only for reading unless the compiler is told the CPU.
 * Older CPUs ignore prefetchw.
 */
static inline void prefetch_to_write(const void *line)
{
#ifdef __x86_64__
	__asm__("prefetchw %0" : : "m"(*(const char *)line));
#else
	__builtin_prefetch(line, 1);
#endif
}

static void complete_arrival(const struct sim_arrival *arrival)
{
	struct sim_qp *qp = rings_qp_at(arrival->qp_index);
	const bool is_write = arrival->flags & ARRIVAL_IS_WRITE;
	struct sim_scatter scatter;
	struct efa_cqe cqe = {
		.status = arrival->status,
		.flags = EFA_CQE_RECEIVE_QUEUE |
			 (is_write ? SIM_WRITE << EFA_CQE_OPERATION_SHIFT : 0) |
			 (arrival->flags & ARRIVAL_HAS_IMMEDIATE ? EFA_CQE_HAS_IMMEDIATE : 0),
		.qp = qp->number,
		.length = (uint16_t)arrival->length,
		.ah = arrival->ah,
		.source_qp = arrival->source_qp,
		.immediate = arrival->immediate,
	};

	if (unlikely(arrival->flags & ARRIVAL_ONLY_COUNTS)) {
		sim_bump(&qp->file->state.arrivals_polled);
		count_operation(
			qp->counters[is_write ? SIM_COUNTED_REMOTE_WRITE : SIM_COUNTED_REMOTE_READ],
			EFA_OK);
		return;
	}
	prefetch_to_write(&qp->file->descriptors[index_of(qp, qp->receive.published)]);
	scatter.count = 0;
	if (arrival->flags & ARRIVAL_TAKES_RECEIVE)
		take_receive(qp, arrival, &scatter, &cqe);
	else
		cqe.flags |= EFA_CQE_UNSOLICITED;
	if (sim_faults_set(ARRIVAL_FAULTS))
		apply_arrival_faults(qp, arrival, &scatter, &cqe);
	if (is_write)
		cqe.length_high = (uint16_t)(arrival->length >> 16);
	else if (unlikely(cqe.ah == EFA_NO_AH) && qp->made.receive_cq->reports_gid)
		cqe.source_gid = nic_gid(arrival->source_nic);
	cq_write(qp->made.receive_cq, &cqe, NULL);
	count_operation(qp->counters[is_write ? SIM_COUNTED_REMOTE_WRITE : SIM_COUNTED_RECEIVE],
			cqe.status);
}

static bool try_to_drain(void)
{
	struct sim_inbox *inbox = atomic_load_explicit(&own_inbox, memory_order_relaxed);
	uint32_t head, lines;

	if (!inbox_has_packet())
		return true;
	/* A program is likely to answer, and to post another receive. Each would miss the cache. */
	__builtin_prefetch(likely_receive);
	if (sim_claim(&inbox->landing, sim_self()->id) == SIM_CLAIM_BUSY) {
		inbox_note_blocked(&inbox->landing);
		return false;
	}
	head = atomic_load_explicit(&inbox->own_head, memory_order_relaxed);
	for (; (lines = atomic_load_explicit(&inbox_at(inbox, head)->lines, memory_order_acquire));
	     head += lines)
		complete_arrival(inbox_at(inbox, head));
	atomic_store_explicit(&inbox->own_head, head, memory_order_relaxed);
	atomic_store_explicit(&inbox->head, head, memory_order_release);
	sim_release(&inbox->landing);
	return true;
}

void receive_drain(void)
{
	try_to_drain();
}

void receive_close(struct sim_qp *qp, bool flush)
{
	const struct sim_published published = published_by(qp);
	struct sim_scatter scatter;

	while (!qp_take_turn(qp->file, own_inbox))
		efasim_yield();
	while (!try_to_drain())
		efasim_yield();
	for (uint16_t position = qp->receive.completed; position != qp->receive.published;
	     position = scatter.next_receive) {
		receive_plan(&published, position, 0, &scatter);
		if (qp->receive.inflight)
			stop_watching(qp, position, NULL);
		if (flush)
			write_error(qp, published.descriptors[index_of(qp, position)].request_id,
				    EFA_FLUSHED);
	}
	qp->receive.completed = qp->receive.published;
	atomic_store(&own_inbox->next_receive[qp->index], qp->receive.published);
	sim_release(&qp->file->turn);
}
