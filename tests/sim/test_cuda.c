// SPDX-License-Identifier: BSD-2-Clause
/* The simulated GPU, and how the NIC and gdrcopy reach it. */
#include "support/gpu.h"
#include "support/nic.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/wait.h>

static struct port a, b;
static uint8_t host[MIB];

static void assert_on_gpu(const void *gpu, uint64_t seed)
{
	copy_bytes(host, gpu, MIB);
	assert_pattern(host, MIB, seed);
}

static void *gpu_with_pattern(uint64_t seed)
{
	void *gpu = gpu_allocate(MIB);

	fill_pattern(host, MIB, seed);
	copy_bytes(gpu, host, MIB);
	return gpu;
}

static void the_cpu_faults_on_gpu_memory_and_the_buffer_is_named(void)
{
	volatile uint8_t *gpu;

	signal(SIGSEGV, SIG_DFL);
	gpu_allocate(100);
	gpu = gpu_allocate(5000);
	gpu[42] = 1;
}

static void thousands_of_small_buffers_take_few_descriptors(void)
{
	void *last = NULL;

	for (int i = 0; i < 3000; i++)
		last = gpu_allocate(1000);
	assert_int_not_equal((uintptr_t)last % (64 * KIB), 0);
	assert_in_range(dup(0), 3, 30);
	assert_int_equal(efasim_counter("cuda.allocs"), 3000);
	assert_int_equal(cuMemcpy((uintptr_t)host, (uintptr_t)last, 1001),
			 CUDA_ERROR_INVALID_VALUE);
	CU(cuMemFree_v2((uintptr_t)last));
	assert_ptr_equal(gpu_allocate(900), last);
}

static void the_driver_needs_a_context_and_the_runtime_makes_one_unasked(void)
{
	const char *const names[] = { "libcudart.so", "libcudart.so.12", "libcudart.so.13" };
	CUdeviceptr address;

	assert_int_equal(cuMemAlloc_v2(&address, 8), CUDA_ERROR_NOT_INITIALIZED);
	CU(cuInit(0));
	assert_int_equal(cuMemAlloc_v2(&address, 8), CUDA_ERROR_INVALID_CONTEXT);
	assert_int_equal(efasim_counter("cuda.contexts"), 0);
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		int (*allocate)(CUdeviceptr *, size_t) =
			dlsym(dlopen(names[i], RTLD_NOW), "cudaMalloc");

		CU(allocate(&address, 8));
		assert_int_equal(efasim_counter("cuda.contexts"), 1);
	}
}

static void kernels_fail_loudly(void)
{
	void *runtime = dlopen("libcudart.so.13", RTLD_NOW);
	int (*launch)(void) = dlsym(runtime, "cudaLaunchKernel_ptsz"),
	    (*last_error)(void) = dlsym(runtime, "cudaGetLastError");

	assert_int_equal(launch(), CUDA_ERROR_NOT_SUPPORTED);
	assert_int_equal(last_error(), CUDA_ERROR_NOT_SUPPORTED);
}

static void functions_are_found_by_name_and_version(void)
{
	void *function;

	CU(cuGetProcAddress_v2("cuMemAlloc", &function, 12000, 0, NULL));
	assert_ptr_equal(function, dlsym(RTLD_DEFAULT, "cuMemAlloc_v2"));
	CU(cuGetProcAddress_v2("cuCtxGetDevice", &function, 12000, 0, NULL));
	assert_ptr_equal(function, dlsym(RTLD_DEFAULT, "cuCtxGetDevice"));
}

static void nvml_counts_the_profiles_gpus(void)
{
	void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
	int (*start)(void) = dlsym(nvml, "nvmlInit_v2"),
	    (*count)(unsigned int *) = dlsym(nvml, "nvmlDeviceGetCount_v2");
	unsigned int gpus;

	assert_int_equal(start(), 0);
	assert_int_equal(count(&gpus), 0);
	assert_int_equal(gpus, 1);
}

static void a_forked_child_cannot_use_its_parents_cuda(void)
{
	int status;

	use_gpu(0);
	if (!fork_or_fail())
		_exit((int)cuInit(0));
	wait(&status);
	assert_int_equal(WEXITSTATUS(status), CUDA_ERROR_NOT_INITIALIZED);
}

static void another_node_reaches_gpu_memory_by_either_registration(void)
{
	uint8_t *gpu = gpu_with_pattern((uint64_t)rank);
	struct port_name place;
	struct ibv_mr *mr;

	port_open_to_peer(&a);
	place = a.name;
	place.memory = (uintptr_t)gpu;
	mr = rank ? register_by_dmabuf(a.pd, gpu, MIB) : (ibv_reg_mr)(a.pd, gpu, MIB, ALL_ACCESS);
	place.rkey = mr->rkey;
	exchange_with_peer(&place, sizeof(place));
	a.peer = place;
	assert_int_equal(port_run(&a, READ(.length = MIB)), 0);
	assert_pattern(a.memory, MIB, (uint64_t)!rank);
	fill_pattern(a.memory, MIB, 10 + (uint64_t)rank);
	assert_int_equal(port_run(&a, WRITE(.length = MIB)), 0);
	barrier();
	assert_on_gpu(gpu, 10 + (uint64_t)!rank);
	assert_int_equal(efasim_counter("mr.gpu_registered"), 1);
	ibv_dereg_mr(mr);
}

static void freeing_revokes_a_pin_but_not_a_dmabuf(void)
{
	uint8_t *gpu = gpu_with_pattern(3);
	void *gdr = gdr_open();
	struct ibv_mr *pinned, *attached;
	struct gdr_handle handle;
	int revoked;

	port_open_pair(&a, &b);
	pinned = (ibv_reg_mr)(b.pd, gpu, MIB, ALL_ACCESS);
	attached = register_by_dmabuf(b.pd, gpu, MIB);
	assert_int_equal(gdr_pin_buffer(gdr, (uintptr_t)gpu, MIB, 0, 0, &handle), 0);
	CU(cuMemFree_v2((uintptr_t)gpu));
	a.peer.memory = (uintptr_t)gpu;
	assert_int_equal(port_run(&a, READ(.length = MIB, .rkey = pinned->rkey)), 7);
	assert_int_equal(port_run(&a, READ(.length = MIB, .rkey = attached->rkey)), 0);
	assert_pattern(a.memory, MIB, 3);
	assert_int_equal(gdr_get_callback_flag(gdr, handle, &revoked), 0);
	assert_true(revoked);
	gdr_close(gdr);
	ibv_dereg_mr(pinned);
	ibv_dereg_mr(attached);
}

static void gdrcopy_and_the_nic_share_one_aperture(void)
{
	uint8_t *gpu = gpu_allocate(4 * MIB);
	void *gdr = gdr_open(), *mapping;
	struct gdr_handle handle;

	port_open(&a);
	assert_int_equal(gdr_pin_buffer(gdr, (uintptr_t)gpu, MIB, 0, 0, &handle), 0);
	assert_int_equal(gdr_map(gdr, handle, &mapping, MIB), 0);
	fill_pattern(a.memory, MIB, 4);
	assert_int_equal(gdr_copy_to_mapping(handle, mapping, a.memory, MIB), 0);
	assert_on_gpu(gpu, 4);
	assert_int_equal(efasim_counter("gdr.copies"), 1);
	assert_null((ibv_reg_mr)(a.pd, gpu, 2 * MIB, 0));
	assert_int_equal(errno, EFAULT);
	assert_null(register_by_dmabuf(a.pd, gpu, 2 * MIB));
	assert_int_equal(errno, ENOMEM);
	gdr_close(gdr);
	assert_int_equal(ibv_dereg_mr((ibv_reg_mr)(a.pd, gpu, 2 * MIB, 0)), 0);
}

static void ipc_shares_a_buffer_within_a_node_only(void)
{
	uint8_t *gpu;
	CUipcMemHandle handle;
	CUdeviceptr opened;

	gpu_allocate(100);
	gpu = gpu_with_pattern((uint64_t)rank);
	CU(cuIpcGetMemHandle(&handle, (uintptr_t)gpu));
	exchange_with_peer(&handle, sizeof(handle));
	assert_int_equal(cuIpcOpenMemHandle_v2(&opened, handle, 1),
			 scenario->one_node ? 0 : CUDA_ERROR_INVALID_HANDLE);
	if (scenario->one_node) {
		assert_on_gpu(as_pointer(opened), (uint64_t)!rank);
		barrier();
		CU(cuMemsetD8_v2(opened, 9, 1));
		CU(cuIpcCloseMemHandle(opened));
		barrier();
		copy_bytes(host, gpu, 1);
		assert_int_equal(host[0], 9);
	}
	barrier();
}

/* The copy lands by itself soon after, so it takes one attempt of many to be seen too early. */
static void a_copy_from_pageable_memory_lands_late_without_sync_memops(void)
{
	uint32_t *gpu = gpu_allocate(MIB), late = 0;
	struct ibv_mr *mr;

	port_open_pair(&a, &b);
	mr = (ibv_reg_mr)(b.pd, gpu, MIB, ALL_ACCESS);
	a.peer.memory = (uintptr_t)gpu;
	for (uint32_t value = 1; value <= 400; value++) {
		if (value == 201) {
			assert_true(late > 0);
			late = 0;
			CU(cuPointerSetAttribute(&(int){ 1 }, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
						 (uintptr_t)gpu));
		}
		CU(cuMemcpy((uintptr_t)gpu, (uintptr_t)&value, sizeof(value)));
		assert_int_equal(port_run(&a, READ(.length = sizeof(value), .rkey = mr->rkey)), 0);
		late += memcmp(a.memory, &value, sizeof(value)) != 0;
	}
	assert_int_equal(late, 0);
	assert_int_equal(cuPointerSetAttribute(&(int){ 1 }, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
					       (uintptr_t)gpu_allocate_mapped(MIB, true)),
			 CUDA_ERROR_NOT_SUPPORTED);
	ibv_dereg_mr(mr);
}

static void the_default_stream_waits_behind_a_blocked_one(void)
{
	const CUdeviceptr gpu = (uintptr_t)gpu_allocate(MIB);
	CUstream blocked, own;
	uint32_t *flag;

	CU(cuMemHostAlloc((void **)&flag, 8, 0));
	CU(cuStreamCreate(&blocked, 0));
	CU(cuStreamCreate(&own, CU_STREAM_NON_BLOCKING));
	CU(cuStreamWaitValue32_v2(blocked, (uintptr_t)flag, 1, CU_STREAM_WAIT_VALUE_EQ));
	CU(cuMemsetD8Async(gpu, 1, 8, NULL));
	CU(cuMemsetD8Async(gpu + 8, 1, 8, own));
	CU(cuStreamSynchronize(own));
	assert_int_equal(cuStreamQuery(NULL), CUDA_ERROR_NOT_READY);
	__atomic_store_n(flag, 1, __ATOMIC_RELEASE);
	CU(cuStreamSynchronize(NULL));
}

static void with_costs_a_context_and_a_copy_take_their_time(void)
{
	const double start = seconds_now();
	void *gpu = gpu_allocate(MIB);
	const double allocated = seconds_now();

	for (int i = 0; i < 1000; i++)
		copy_bytes(host, gpu, 8);
	assert_true(allocated - start >= 0.1);
	assert_true(seconds_now() - allocated >= 0.0065);
}

static const struct scenario scenarios[] = {
	ALONE(the_cpu_faults_on_gpu_memory_and_the_buffer_is_named, .ends_by_signal[0] = SIGSEGV,
	      .says = "byte 42 of buffer 2 (5000 bytes at"),
	ALONE(thousands_of_small_buffers_take_few_descriptors),
	ALONE(the_driver_needs_a_context_and_the_runtime_makes_one_unasked),
	ALONE(kernels_fail_loudly, .says = "cudaLaunchKernel is not simulated"),
	ALONE(functions_are_found_by_name_and_version),
	ALONE(nvml_counts_the_profiles_gpus, .profile = "g4dn"),
	ALONE(a_forked_child_cannot_use_its_parents_cuda),
	SCENARIO(another_node_reaches_gpu_memory_by_either_registration),
	ALONE(freeing_revokes_a_pin_but_not_a_dmabuf),
	ALONE(gdrcopy_and_the_nic_share_one_aperture, .fault = "bar1:bytes=2M"),
	SCENARIO(ipc_shares_a_buffer_within_a_node_only, .one_node = true),
	SCENARIO(ipc_shares_a_buffer_within_a_node_only),
	ALONE(a_copy_from_pageable_memory_lands_late_without_sync_memops),
	ALONE(the_default_stream_waits_behind_a_blocked_one),
	ALONE(with_costs_a_context_and_a_copy_take_their_time,
	      .environment = "EFASIM_GPU_COSTS=yes"),
};

RUN_SCENARIOS(scenarios)
