// SPDX-License-Identifier: BSD-2-Clause
/* Which ranges of GPU memory can be registered, and what a registration leaves alone. */
#include "include/efakit.h"
#include "support/traffic.h"

CUresult cuCtxGetFlags(unsigned int *flags);

static struct efakit_domain_ops *efakit;

static void open_for_gpus(void)
{
	open_with_hmem();
	OK(fi_open_ops(&node.domain->fid, EFAKIT_DOMAIN_OPS, 0, (void **)&efakit, NULL));
}

/* Registers the pages of a buffer, as aws-ofi-nccl does. */
static struct buffer register_pages_of(uint8_t *bytes, size_t size)
{
	const uint64_t page = (uint64_t)getpagesize(), first = round_down((uintptr_t)bytes, page);
	struct buffer buffer = { .bytes = bytes, .size = size, .memory = GPU };

	OK(try_register(&node, as_pointer(first), round_up((uintptr_t)bytes + size, page) - first,
			FI_HMEM_CUDA, &buffer.mr));
	buffer.desc = fi_mr_desc(buffer.mr);
	assert_int_equal(efakit->is_reachable(buffer.mr), !scenario->fault);
	return buffer;
}

/* The pages of these buffers begin or end with a gap, or with another allocation. */
static void a_range_may_be_rounded_out_to_its_pages(void)
{
	static const size_t sizes[] = { 256, 300, 9000, 100, 70000, 256, 2 * MIB + 100 };
	uint8_t *bytes[COUNT_OF(sizes)];

	open_for_gpus();
	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		bytes[i] = gpu_allocate(sizes[i]);
	assert_int_not_equal((uintptr_t)bytes[2] % 4096, 0);
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct buffer buffer = register_pages_of(bytes[i], sizes[i]);

		pass_message(&buffer, smaller(sizes[i] - GUARD, 8000), false, 0, false);
		pass_read(&buffer, buffer_share(&buffer), sizes[i] - GUARD);
		/* The first buffer leaves a gap at the start of the second one's page. */
		if (i)
			OK(fi_close(&buffer.mr->fid));
		else
			buffer_close(&buffer);
	}
	disconnect_nodes();
}

static void a_range_may_not_go_beyond_its_pages(void)
{
	const size_t page = (size_t)getpagesize();
	uint8_t *first = gpu_allocate(2 * page), *second = gpu_allocate(page + 100);
	struct fid_mr *mr;

	open_for_gpus();
	assert_ptr_equal(second, first + 2 * page);
	assert_int_equal(try_register(&node, first, 3 * page, FI_HMEM_CUDA, &mr), -FI_EINVAL);
	assert_int_equal(try_register(&node, second, 2 * page + 1, FI_HMEM_CUDA, &mr), -FI_EINVAL);
	assert_int_equal(try_register(&node, second + 2 * page, page, FI_HMEM_CUDA, &mr),
			 -FI_EINVAL);
	assert_int_equal(try_register(&node, second, SIZE_MAX, FI_HMEM_CUDA, &mr), -FI_EINVAL);
	assert_int_equal(efasim_counter("mr.gpu_attempts"), 0);
	node_close(&node);
}

static bool reaches_new_buffer(void)
{
	struct buffer buffer = buffer_open(GPU, 2 * MIB);
	const bool reachable = efakit->is_reachable(buffer.mr);

	buffer_close(&buffer);
	return reachable;
}

static void a_failed_export_bounces_only_its_buffer(void)
{
	open_for_gpus();
	/* The first failure comes before any verdict, and the second after one. */
	for (int round = 0; round < 2; round++) {
		OK(efasim_fault("fail:call=cuMemGetHandleForAddressRange,code=801,count=2"));
		assert_false(reaches_new_buffer());
		assert_true(reaches_new_buffer());
	}
	node_close(&node);
}

static void a_refusal_does_not_undo_a_method_that_has_worked(void)
{
	open_for_gpus();
	assert_true(reaches_new_buffer());
	OK(efasim_fault("fail:call=reg_mr,memory=gpu,errno=EOPNOTSUPP,count=1"));
	assert_false(reaches_new_buffer());
	assert_true(reaches_new_buffer());
	node_close(&node);
}

static void the_applications_dmabuf_is_tried_whatever_the_verdict(void)
{
	const struct mr_dmabuf dmabuf = export_dmabuf(gpu_allocate(2 * MIB), 2 * MIB);
	struct fid_mr *mr;

	open_for_gpus();
	assert_false(reaches_new_buffer());
	assert_int_equal(efakit->p2p_verdict(node.domain, FI_HMEM_CUDA, 0, NULL),
			 EFAKIT_P2P_UNSUPPORTED);
	OK(try_register_dmabuf(&node, dmabuf, FI_HMEM_CUDA, &mr));
	assert_true(efakit->is_reachable(mr));
	OK(fi_close(&mr->fid));
	close(dmabuf.fd);
	node_close(&node);
}

static void registering_leaves_the_contexts_flags_alone(void)
{
	unsigned int before, after;
	struct buffer buffer;

	use_gpu(0);
	CU(cuCtxGetFlags(&before));
	open_for_gpus();
	buffer = buffer_open(GPU_MAPPED, 2 * MIB);
	CU(cuCtxGetFlags(&after));
	assert_int_equal(after, before);
	buffer_close(&buffer);
	node_close(&node);
}

/* See libfabric commit 00ef0bb43: a pin is slow, and takes room in the GPU's BAR1 aperture. */
static void only_a_fabric_that_copies_pins_with_gdrcopy(void)
{
	open_for_gpus();
	assert_true(reaches_new_buffer());
	assert_int_equal(efasim_counter("gdr.pins"), !scenario->direct);
	node_close(&node);
}

static const struct scenario scenarios[] = {
	SCENARIO(a_range_may_be_rounded_out_to_its_pages),
	SCENARIO(a_range_may_be_rounded_out_to_its_pages, .direct = true),
	SCENARIO(a_range_may_be_rounded_out_to_its_pages, .fault = "no-p2p"),
	SCENARIO(a_range_may_be_rounded_out_to_its_pages, .one_node = true, BOTH(LIBFABRIC_CUDA)),
	ALONE(a_range_may_not_go_beyond_its_pages),
	ALONE(a_failed_export_bounces_only_its_buffer, .fault = "no-peermem"),
	ALONE(a_refusal_does_not_undo_a_method_that_has_worked, .fault = "no-peermem"),
	ALONE(the_applications_dmabuf_is_tried_whatever_the_verdict, .fault = "no-peermem",
	      .environment = "FI_HMEM_CUDA_USE_DMABUF=0"),
	ALONE(registering_leaves_the_contexts_flags_alone),
	ALONE(registering_leaves_the_contexts_flags_alone, .direct = true),
	ALONE(only_a_fabric_that_copies_pins_with_gdrcopy),
	ALONE(only_a_fabric_that_copies_pins_with_gdrcopy, .direct = true),
};

RUN_SCENARIOS(scenarios)
