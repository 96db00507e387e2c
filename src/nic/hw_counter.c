// SPDX-License-Identifier: BSD-2-Clause
#include "nic/hw_counter.h"

#include "nic/backend.h"

int hw_counter_check_support(const struct nic *nic)
{
	if (!libefa.create_comp_cntr)
		return log_error(FI_ENOSYS, "hardware counters need rdma-core 65 or later");
	if (!nic->counters)
		return log_error(FI_EOPNOTSUPP, "%s or its driver has no hardware counters",
				 nic->name);
	return 0;
}

int hw_counter_open(const struct nic *nic, const struct gda_counter_init_attr *memory,
		    struct hw_counter **counter)
{
	struct efadv_comp_cntr_init_attr efa = { .flags = memory->flags };
	struct comp_cntr_init_attr attr = { 0 };

	for (int i = 0; i < COUNTER_VALUES; i++) {
		const struct gda_memory_location *word = &memory->words[i];

		if (memory->flags & 1U << i)
			efa.words[i] = (struct efadv_memory_location){
				.ptr = word->ptr,
				.dmabuf = { .offset = word->offset, .fd = word->fd },
				.type = word->type == GDA_LOCATION_DMABUF ? LOCATION_IS_DMABUF : 0,
			};
	}
	*counter = (struct hw_counter *)libefa.create_comp_cntr(nic->context, (void *)&attr, &efa,
								sizeof(efa));
	if (*counter)
		return 0;
	return errno ? -errno : -FI_EIO;
}

void hw_counter_close(const struct nic *nic, struct hw_counter *counter)
{
	NIC_RELEASE(nic, libefa.destroy_comp_cntr, verbs_counter(counter));
}

int hw_counter_read(struct hw_counter *counter, enum counter_value which, uint64_t *value)
{
	const int error =
		(which == COUNT_OF_ERRORS ? libefa.read_err_comp_cntr :
					    libefa.read_comp_cntr)(verbs_counter(counter), value);

	/* The caller reads the data that was counted next, and libefa has no barrier. */
	barrier_after_phase();
	return -error;
}

int hw_counter_change(struct hw_counter *counter, enum counter_value which, bool adds,
		      uint64_t value)
{
	int error;

	if (which == COUNT_OF_ERRORS)
		error = (adds ? libefa.inc_err_comp_cntr :
				libefa.set_err_comp_cntr)(verbs_counter(counter), value);
	else
		error = (adds ? libefa.inc_comp_cntr : libefa.set_comp_cntr)(verbs_counter(counter),
									     value);
	return error ? log_error(error, "the NIC cannot change a counter: %s", strerror(error)) : 0;
}
