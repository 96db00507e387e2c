// SPDX-License-Identifier: BSD-2-Clause
#include "fake_kernel/method.h"

struct ib_uverbs_attr *find_attribute(const struct method_call *call, uint16_t id)
{
	for (uint16_t i = 0; i < call->header->num_attrs; i++)
		if (call->header->attrs[i].attr_id == id)
			return &call->header->attrs[i];
	return NULL;
}

static void *pointer_in(const struct ib_uverbs_attr *attribute)
{
	return (void *)(uintptr_t)attribute->data; // NOLINT(performance-no-int-to-ptr)
}

/* An input of up to 8 bytes is in the attribute itself. */
void attribute_get(const struct method_call *call, uint16_t id, void *to, size_t size)
{
	const struct ib_uverbs_attr *attribute = find_attribute(call, id);

	if (attribute)
		memcpy(to,
		       attribute->len > sizeof(attribute->data) ? pointer_in(attribute) :
								  &attribute->data,
		       smaller(attribute->len, size));
}

/* A handle has no length. */
uint64_t get_number(const struct method_call *call, uint16_t id)
{
	const struct ib_uverbs_attr *attribute = find_attribute(call, id);
	uint64_t number = attribute && !attribute->len ? attribute->data : 0;

	attribute_get(call, id, &number, sizeof(number));
	return number;
}

void attribute_put(const struct method_call *call, uint16_t id, const void *from, size_t size)
{
	struct ib_uverbs_attr *attribute = find_attribute(call, id);

	if (!attribute)
		return;
	memcpy(pointer_in(attribute), from, smaller(attribute->len, size));
	attribute->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
}
