// SPDX-License-Identifier: BSD-2-Clause
/* Completion counters and CQs in GPU memory, through verbs. Each test runs on both fronts. */
#include "support/gpu.h"
#include "support/nic.h"

#include <errno.h>
#include <sys/mman.h>

#define OK(call) assert_int_equal(call, 0)
#define LARGEST_COUNT INT32_MAX

static struct port port;

static struct ibv_comp_cntr *create_counter(struct efadv_memory_location *successes)
{
	struct efadv_comp_cntr_init_attr efa = { .flags = successes != NULL };

	if (successes)
		efa.words[0] = *successes;
	return efadv_create_comp_cntr(port.context, (void *)&(struct comp_cntr_init_attr){ 0 },
				      &efa, sizeof(efa));
}

static int attach(struct ibv_comp_cntr *counter, uint32_t operations)
{
	return ibv_qp_attach_comp_cntr(
		port.qp, counter, (void *)&(struct comp_cntr_attach_attr){ .op_mask = operations });
}

static int export_gpu_memory(size_t size)
{
	int dmabuf;

	CU(cuMemGetHandleForAddressRange(&dmabuf, (uintptr_t)gpu_allocate_mapped(size, true), size,
					 CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));
	return dmabuf;
}

#define assert_refused(call, error)             \
	do {                                    \
		assert_null(call);              \
		assert_int_equal(errno, error); \
	} while (0)

static void a_counter_is_attached_early_and_once_for_each_operation(void)
{
	struct ibv_comp_cntr *first, *second;

	port_open(&port);
	first = create_counter(NULL);
	second = create_counter(NULL);
	assert_int_equal(attach(first, 1), EINVAL);
	OK(ibv_modify_qp(port.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
			 IBV_QP_STATE));
	assert_int_equal(attach(first, 0), EINVAL);
	OK(attach(first, 3));
	assert_int_equal(attach(second, 6), EBUSY);
	OK(ibv_destroy_comp_cntr(second));
	assert_int_equal(ibv_destroy_comp_cntr(first), EBUSY);
	OK(ibv_destroy_qp(port.qp));
	OK(ibv_destroy_comp_cntr(first));
}

static void a_count_wraps_and_is_never_read_back_from_memory(void)
{
	struct comp_cntr_caps caps;
	struct ibv_comp_cntr *counter;
	uint64_t word = 99, value;

	port_open(&port);
	OK(_ibv_query_comp_cntr_caps(port.context, (void *)&caps, sizeof(caps)));
	assert_int_equal(caps.max_value, LARGEST_COUNT);
	assert_int_equal(caps.max_counters, 512);
	counter = create_counter(&(struct efadv_memory_location){ .ptr = (uint8_t *)&word });
	assert_int_equal(word, 0);
	OK(ibv_set_comp_cntr(counter, LARGEST_COUNT));
	word = 1000;
	OK(ibv_inc_comp_cntr(counter, 3));
	OK(ibv_read_comp_cntr(counter, &value));
	assert_int_equal(value, 2);
	assert_int_equal(ibv_set_comp_cntr(counter, LARGEST_COUNT + 1ULL), EINVAL);
	OK(ibv_set_err_comp_cntr(counter, 5));
	OK(ibv_inc_err_comp_cntr(counter, 1));
	OK(ibv_read_err_comp_cntr(counter, &value));
	assert_int_equal(value, 6);
	OK(ibv_destroy_comp_cntr(counter));
}

static void a_counter_needs_memory_that_the_nic_can_write(void)
{
	uint8_t *read_only = mmap(NULL, 4 * KIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct efadv_memory_location place = { .dmabuf.fd = export_gpu_memory(2 * MIB),
					       .type = LOCATION_IS_DMABUF };
	struct ibv_comp_cntr *counter;

	port_open(&port);
	assert_refused(create_counter(&(struct efadv_memory_location){ .ptr = read_only }), EFAULT);
	assert_refused(create_counter(&(struct efadv_memory_location){ .ptr = port.memory + 4 }),
		       EINVAL);
	assert_refused(create_counter(&(struct efadv_memory_location){ .ptr = gpu_allocate(8) }),
		       EFAULT);
	assert_refused(create_counter(&(struct efadv_memory_location){ .type = 2 }), EOPNOTSUPP);
	place.dmabuf.offset = 2 * MIB;
	assert_refused(create_counter(&place), EINVAL);
	place.dmabuf.offset = 2 * MIB - 8;
	counter = create_counter(&place);
	assert_int_equal(ibv_read_comp_cntr(counter, &(uint64_t){ 0 }), EOPNOTSUPP);
	OK(ibv_read_err_comp_cntr(counter, &(uint64_t){ 0 }));
	OK(efasim_fault("exhaust:resource=counter,limit=1"));
	assert_refused(create_counter(NULL), ENOMEM);
	OK(ibv_destroy_comp_cntr(counter));
	OK(efasim_fault("no-p2p"));
	assert_null(create_counter(&place));
}

/* The regions outnumber the slots of any other table, and those of the counters on top. */
static void many_regions_leave_room_for_counters(void)
{
	static struct ibv_mr *regions[65536 + 512];
	struct ibv_comp_cntr *counter;

	port_open(&port);
	for (size_t i = 0; i < COUNT_OF(regions); i++) {
		regions[i] = (ibv_reg_mr)(port.pd, port.memory, 1, 0);
		assert_non_null(regions[i]);
	}
	counter = create_counter(NULL);
	assert_non_null(counter);
	OK(ibv_destroy_comp_cntr(counter));
	for (size_t i = 0; i < COUNT_OF(regions); i++)
		OK(ibv_dereg_mr(regions[i]));
}

static void an_older_nic_has_no_counters(void)
{
	struct comp_cntr_caps caps;

	port_open(&port);
	assert_int_equal(_ibv_query_comp_cntr_caps(port.context, (void *)&caps, sizeof(caps)),
			 EOPNOTSUPP);
	assert_refused(create_counter(NULL), EOPNOTSUPP);
}

static struct ibv_cq_ex *create_cq_in(int dmabuf, uint64_t offset, uint64_t length)
{
	struct efadv_cq_init_attr efa = {
		.flags = CQ_IN_DMABUF,
		.ext_mem_dmabuf = { .length = length, .offset = offset, .fd = dmabuf }
	};

	return efadv_create_cq(port.context, &(struct ibv_cq_init_attr_ex){ .cqe = 200 }, &efa,
			       sizeof(efa));
}

static void a_cq_in_a_dmabuf_must_fit_and_has_no_doorbell(void)
{
	const int dmabuf = export_gpu_memory(2 * MIB);
	const size_t size = round_up(8 * KIB, (size_t)getpagesize());
	struct efadv_cq_attr ring = { 0 };
	struct ibv_cq_ex *cq;

	port_open(&port);
	assert_refused(create_cq_in(dmabuf, 0, size - 1), EINVAL);
	assert_refused(create_cq_in(dmabuf, 2 * MIB - size / 2, size), EINVAL);
	assert_refused(create_cq_in(-1, 0, size), EINVAL);
	cq = create_cq_in(dmabuf, MIB, size);
	assert_non_null(cq);
	OK(efadv_query_cq(ibv_cq_ex_to_cq(cq), &ring, sizeof(ring)));
	assert_int_equal(ring.num_entries, 256);
	assert_true(!ring.buffer && !ring.doorbell);
	OK(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)));
}

#define ON_BOTH_FRONTS(function, name)      \
	ALONE(function, .profile = (name)), \
		ALONE(function, .profile = (name), .verbs = NEWEST_VERBS)

static const struct scenario scenarios[] = {
	ON_BOTH_FRONTS(a_counter_is_attached_early_and_once_for_each_operation, "p5en"),
	ON_BOTH_FRONTS(a_count_wraps_and_is_never_read_back_from_memory, "p6-b200"),
	ON_BOTH_FRONTS(a_counter_needs_memory_that_the_nic_can_write, "p5en"),
	ALONE(many_regions_leave_room_for_counters, .profile = "p5en"),
	ON_BOTH_FRONTS(an_older_nic_has_no_counters, "p5"),
	ON_BOTH_FRONTS(a_cq_in_a_dmabuf_must_fit_and_has_no_doorbell, "p5"),
};

RUN_SCENARIOS(scenarios)
