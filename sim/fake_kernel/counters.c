// SPDX-License-Identifier: BSD-2-Clause
/* The methods of completion counters. The library reads a counter without the kernel. */
#include "device/comp_counter.h"
#include "fake_kernel/commands.h"

static struct kernel_object *find_counter(const struct method_call *call, uint16_t id)
{
	return object_find(get_number(call, id), OBJECT_COUNTER, call->device);
}

int query_counter_caps(const struct method_call *call)
{
	const uint32_t counters = (uint32_t)call->device->profile->comp_counters;

	if (!counters)
		return EOPNOTSUPP;
	attribute_put(call, CAPS_COUNTERS, &counters, sizeof(counters));
	attribute_put(call, CAPS_LARGEST, &(uint64_t){ SIM_LARGEST_COUNT }, sizeof(uint64_t));
	attribute_put(call, CAPS_OPERATIONS, &(uint32_t){ SIM_COUNTS_ALL }, sizeof(uint32_t));
	return 0;
}

int create_counter(const struct method_call *call)
{
	struct ib_uverbs_attr *handle = find_attribute(call, COUNTER_HANDLE);
	struct sim_word_place places[SIM_COUNT_KINDS];
	struct kernel_object *object;

	for (int kind = 0; kind < SIM_COUNT_KINDS; kind++) {
		struct buffer_description word = { 0 };

		attribute_get(call, (uint16_t)(CREATE_COUNTER_FIRST_WORD + kind), &word,
			      sizeof(word));
		if (word.type > BUFFER_AT_ADDRESS || word.flags || word.length < sizeof(uint64_t))
			return EINVAL;
		places[kind] = (struct sim_word_place){ word.type == BUFFER_IN_DMABUF, word.dmabuf,
							word.address };
	}
	object = handle ? object_create(OBJECT_COUNTER, call->device) : fail_with(EINVAL);
	if (!object)
		return errno;
	object->counter = sim_comp_counter_create(
		call->device, places, call->function ? call->function : "ibv_create_comp_cntr");
	if (!object->counter) {
		object_destroy(object);
		return errno;
	}
	handle->data = object->handle;
	return 0;
}

int destroy_counter(const struct method_call *call)
{
	struct kernel_object *object = find_counter(call, COUNTER_HANDLE);
	const int error = object ? sim_comp_counter_destroy(object->counter) : ENOENT;

	if (!error)
		object_destroy(object);
	return error;
}

int modify_counter(const struct method_call *call)
{
	const struct kernel_object *object = find_counter(call, COUNTER_HANDLE);

	if (!object)
		return ENOENT;
	return sim_comp_counter_change(
		object->counter, (enum sim_count_kind)get_number(call, MODIFY_COUNTER_KIND),
		get_number(call, MODIFY_COUNTER_ADDS), get_number(call, MODIFY_COUNTER_VALUE));
}

int attach_counter(const struct method_call *call)
{
	const struct kernel_object *counter = find_counter(call, ATTACH_COUNTER);
	const struct kernel_object *qp =
		object_find(get_number(call, ATTACH_QP), OBJECT_QP, call->device);

	if (!counter || !qp)
		return ENOENT;
	return sim_comp_counter_attach(counter->counter, qp->qp.qp,
				       (uint32_t)get_number(call, ATTACH_OPERATIONS));
}
