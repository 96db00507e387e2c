// SPDX-License-Identifier: BSD-2-Clause
#include "device/comp_counter.h"

#include "device/cq_ring.h"
#include "device/engine.h"
#include "device/mr.h"

#include <stdlib.h>

static int map_word(const struct sim_device *device, const struct sim_word_place *place,
		    struct sim_gpu_view *word)
{
	if (place->address % sizeof(uint64_t))
		return EINVAL;
	if (place->in_dmabuf)
		return dmabuf_map(device, place->dmabuf, place->address, sizeof(uint64_t), word);
	word->bytes = (void *)(uintptr_t)place->address; // NOLINT(performance-no-int-to-ptr)
	return pages_fault_in(word->bytes, sizeof(uint64_t), true);
}

static void counter_free(struct sim_comp_counter *counter)
{
	for (int kind = 0; kind < SIM_COUNT_KINDS; kind++)
		efasim_gpu_view_close(&counter->words[kind]);
	free(counter);
}

static int counter_init(struct sim_comp_counter *counter, const struct sim_word_place *places)
{
	int error = 0, number;

	for (int kind = 0; kind < SIM_COUNT_KINDS && !error; kind++)
		error = map_word(counter->device, &places[kind], &counter->words[kind]);
	if (error)
		return error;
	engine_begin_command();
	number = device_claim(counter->device, SIM_COMP_COUNTER);
	engine_unlock();
	if (number < 0)
		return -number;
	counter->number = (uint32_t)number;
	count_set(counter, SIM_SUCCESSES, 0);
	count_set(counter, SIM_ERRORS, 0);
	return 0;
}

struct sim_comp_counter *
sim_comp_counter_create(struct sim_device *device,
			const struct sim_word_place places[SIM_COUNT_KINDS], const char *call)
{
	struct sim_comp_counter *counter = device->profile->comp_counters ?
						   calloc(1, sizeof(*counter)) :
						   fail_with(EOPNOTSUPP);
	int error;

	if (!counter)
		return NULL;
	counter->device = device;
	error = counter_init(counter, places);
	if (error) {
		counter_free(counter);
		return fail_with(error);
	}
	efasim_check_made(counter, "a completion counter", call);
	return counter;
}

int sim_comp_counter_destroy(struct sim_comp_counter *counter)
{
	engine_begin_command();
	if (counter->users) {
		engine_unlock();
		return EBUSY;
	}
	device_release(counter->device, SIM_COMP_COUNTER, counter->number);
	engine_unlock();
	efasim_check_destroyed(counter);
	counter_free(counter);
	return 0;
}

int sim_comp_counter_change(struct sim_comp_counter *counter, enum sim_count_kind kind, bool adds,
			    uint64_t value)
{
	if (sim_device_inherited(counter->device))
		return EACCES;
	if (kind >= SIM_COUNT_KINDS || value > SIM_LARGEST_COUNT)
		return EINVAL;
	engine_begin_command();
	count_set(counter, kind, adds ? counter->counts[kind] + value : value);
	engine_unlock();
	return 0;
}

static int check_attachment(const struct sim_comp_counter *counter, const struct sim_qp *qp,
			    uint32_t operations)
{
	if (sim_device_inherited(qp->device))
		return EACCES;
	if (operations & ~SIM_COUNTS_ALL)
		return EOPNOTSUPP;
	if (!operations || counter->device != qp->device || qp->attributes.state > SIM_QP_INIT)
		return EINVAL;
	return operations & qp->slot->qp.counted ? EBUSY : 0;
}

/* The QP takes no packets yet, so no sender is reading its slot. */
int sim_comp_counter_attach(struct sim_comp_counter *counter, struct sim_qp *qp,
			    uint32_t operations)
{
	int error;

	engine_begin_command();
	error = check_attachment(counter, qp, operations);
	for (int kind = 0; !error && kind < SIM_COUNTED_KINDS; kind++) {
		if (!(operations & 1U << kind))
			continue;
		qp->counters[kind] = counter;
		qp->slot->qp.counted |= 1U << kind;
		qp->has_counters = true;
		counter->users++;
	}
	if (!error)
		cq_set_alarms(qp->made.receive_cq);
	engine_unlock();
	return error;
}

void sim_comp_counter_poll(struct sim_comp_counter *counter, const char *call)
{
	uint64_t sum = 0;

	if (sim_device_inherited(counter->device))
		return;
	sim_before_poll(counter, call);
	for (int kind = 0; kind < SIM_COUNT_KINDS; kind++)
		sum += __atomic_load_n((const uint64_t *)counter->words[kind].bytes,
				       __ATOMIC_RELAXED);
	sim_after_verbs_poll(atomic_exchange(&counter->last_polled, sum) != sum);
}
