// SPDX-License-Identifier: BSD-2-Clause
/*
 * Stream capture. These scenarios use only what any CUDA driver has, so they also run on a GPU:
 *
 *	EFASIM_REAL_GPU=yes LD_PRELOAD=/path/to/NVIDIA's/libcuda.so.1 test_capture
 */
#include "support/gpu.h"

#include <pthread.h>

#define GLOBAL CU_STREAM_CAPTURE_MODE_GLOBAL
#define THREAD_LOCAL CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
#define RELAXED CU_STREAM_CAPTURE_MODE_RELAXED
#define UNSUPPORTED CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED

/* What a call under test may use. Each is made before the capture begins. */
static struct {
	CUstream captured, other;
	CUevent event, captured_event;
	CUdeviceptr gpu;
	void *pinned;
	_Alignas(4096) uint8_t registered[4096], pageable[4096];
} with;

/* Each entry has a name and a call. */
#define UNSAFE_CALLS(X)                                                   \
	X(allocate, cuMemAlloc_v2(&(CUdeviceptr){ 0 }, 8))                \
	X(allocate_managed, cuMemAllocManaged(&(CUdeviceptr){ 0 }, 8, 1)) \
	X(allocate_pinned, cuMemHostAlloc(&(void *){ NULL }, 8, 0))       \
	X(free_gpu, cuMemFree_v2(with.gpu))                               \
	X(free_pinned, cuMemFreeHost(with.pinned))                        \
	X(register_host, cuMemHostRegister_v2(with.pageable, 4096, 0))    \
	X(unregister_host, cuMemHostUnregister(with.registered))          \
	X(query_other_stream, cuStreamQuery(with.other))                  \
	X(wait_for_other_stream, cuStreamSynchronize(with.other))         \
	X(query_event, cuEventQuery(with.event))                          \
	X(wait_for_event, cuEventSynchronize(with.event))
#define SAFE_CALLS(X)                                                                           \
	X(copy_on_other_stream, cuMemcpyAsync(with.gpu, (uintptr_t)with.pinned, 8, with.other)) \
	X(record_on_other_stream, cuEventRecord(with.event, with.other))                        \
	X(create_stream, cuStreamCreate(&(CUstream){ NULL }, CU_STREAM_NON_BLOCKING))           \
	X(create_event, cuEventCreate(&(CUevent){ NULL }, 0))                                   \
	X(fill_on_default_stream, cuMemsetD8Async(with.gpu, 1, 8, NULL))
#define CONFLICTING_CALLS(X)                                            \
	X(query_captured_stream, cuStreamQuery(with.captured))          \
	X(wait_for_captured_stream, cuStreamSynchronize(with.captured)) \
	X(wait_for_context, cuCtxSynchronize())                         \
	X(query_captured_event, cuEventQuery(with.captured_event))      \
	X(wait_for_uncaptured_event, cuStreamWaitEvent(with.captured, with.event, 0))

#define DEFINE_CALL(name, call)    \
	static CUresult name(void) \
	{                          \
		return call;       \
	}
UNSAFE_CALLS(DEFINE_CALL)
SAFE_CALLS(DEFINE_CALL)
CONFLICTING_CALLS(DEFINE_CALL)

struct situation {
	CUstreamCaptureMode capture_mode, thread_mode;
	bool in_other_thread, is_blocking;
};

struct attempt {
	CUresult (*call)(void);
	CUstreamCaptureMode mode;
	CUresult result;
};

static void prepare(unsigned int stream_flags)
{
	with.gpu = (uintptr_t)gpu_allocate(8);
	CU(cuMemHostAlloc(&with.pinned, 8, 0));
	cuMemHostUnregister(with.pageable);
	cuMemHostRegister_v2(with.registered, sizeof(with.registered), 0);
	CU(cuStreamCreate(&with.captured, stream_flags));
	CU(cuStreamCreate(&with.other, CU_STREAM_NON_BLOCKING));
	CU(cuEventCreate(&with.event, 0));
	CU(cuEventCreate(&with.captured_event, 0));
	CU(cuEventRecord(with.event, with.other));
	CU(cuCtxSynchronize());
}

static void *make_attempt(void *argument)
{
	struct attempt *attempt = argument;

	use_gpu(0);
	CU(cuThreadExchangeStreamCaptureMode(&attempt->mode));
	attempt->result = attempt->call();
	CU(cuThreadExchangeStreamCaptureMode(&attempt->mode));
	return NULL;
}

static CUstreamCaptureStatus status_of(CUstream stream)
{
	CUstreamCaptureStatus status;

	CU(cuStreamIsCapturing(stream, &status));
	return status;
}

/* A call that fails must also invalidate the capture, and one that succeeds must not. */
static void assert_call(const char *name, CUresult (*call)(void), struct situation situation,
			CUresult expected)
{
	struct attempt attempt = { .call = call, .mode = situation.thread_mode };
	pthread_t thread;
	CUgraph graph;

	prepare(situation.is_blocking ? 0 : CU_STREAM_NON_BLOCKING);
	CU(cuStreamBeginCapture_v2(with.captured, situation.capture_mode));
	CU(cuEventRecord(with.captured_event, with.captured));
	if (situation.in_other_thread) {
		assert_int_equal(pthread_create(&thread, NULL, make_attempt, &attempt), 0);
		pthread_join(thread, NULL);
	} else {
		make_attempt(&attempt);
	}
	if (attempt.result != expected)
		fail_msg(
			"%s gave %d and not %d, in capture mode %d and thread mode %d of %s thread",
			name, attempt.result, expected, situation.capture_mode,
			situation.thread_mode, situation.in_other_thread ? "another" : "the same");
	assert_int_equal(status_of(with.captured), expected ? CU_STREAM_CAPTURE_STATUS_INVALIDATED :
							      CU_STREAM_CAPTURE_STATUS_ACTIVE);
	assert_int_equal(cuStreamEndCapture(with.captured, &graph),
			 expected ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS);
	assert_int_equal(status_of(with.captured), CU_STREAM_CAPTURE_STATUS_NONE);
}

#define ASSERT_CALL(name, situation, expected) assert_call(#name, name, situation, expected)

static void the_two_modes_decide_whether_an_unsafe_call_fails(void)
{
	static const struct {
		struct situation situation;
		CUresult expected;
	} rows[] = {
		{ { GLOBAL, GLOBAL, .in_other_thread = false }, UNSUPPORTED },
		{ { GLOBAL, THREAD_LOCAL, .in_other_thread = false }, UNSUPPORTED },
		{ { GLOBAL, RELAXED, .in_other_thread = false }, CUDA_SUCCESS },
		{ { THREAD_LOCAL, GLOBAL, .in_other_thread = false }, UNSUPPORTED },
		{ { RELAXED, GLOBAL, .in_other_thread = false }, CUDA_SUCCESS },
		{ { GLOBAL, GLOBAL, .in_other_thread = true }, UNSUPPORTED },
		{ { GLOBAL, THREAD_LOCAL, .in_other_thread = true }, CUDA_SUCCESS },
		{ { THREAD_LOCAL, GLOBAL, .in_other_thread = true }, CUDA_SUCCESS },
	};

#define ASSERT_UNSAFE(name, call) ASSERT_CALL(name, rows[i].situation, rows[i].expected);
	for (size_t i = 0; i < COUNT_OF(rows); i++) {
		UNSAFE_CALLS(ASSERT_UNSAFE)
	}
}

static void work_on_other_streams_goes_on(void)
{
#define ASSERT_SAFE(name, call) \
	ASSERT_CALL(name, (struct situation){ .capture_mode = GLOBAL }, CUDA_SUCCESS);
	SAFE_CALLS(ASSERT_SAFE)
}

static void no_mode_allows_a_call_that_conflicts_with_the_capture(void)
{
	struct situation relaxed = { RELAXED, RELAXED, .in_other_thread = true };

	ASSERT_CALL(query_captured_stream, relaxed, UNSUPPORTED);
	ASSERT_CALL(wait_for_captured_stream, relaxed, UNSUPPORTED);
	ASSERT_CALL(wait_for_context, relaxed, UNSUPPORTED);
	ASSERT_CALL(query_captured_event, relaxed, CUDA_ERROR_CAPTURED_EVENT);
	ASSERT_CALL(wait_for_uncaptured_event, relaxed, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
	relaxed.is_blocking = true;
	ASSERT_CALL(fill_on_default_stream, relaxed, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
}

static void fork_capture(void)
{
	prepare(CU_STREAM_NON_BLOCKING);
	CU(cuMemsetD8_v2(with.gpu, 0, 8));
	CU(cuCtxSynchronize());
	CU(cuStreamBeginCapture_v2(with.captured, GLOBAL));
	CU(cuEventRecord(with.captured_event, with.captured));
	CU(cuStreamWaitEvent(with.other, with.captured_event, 0));
	assert_int_equal(status_of(with.other), CU_STREAM_CAPTURE_STATUS_ACTIVE);
	CU(cuMemcpyAsync(with.gpu, (uintptr_t)with.pinned, 1, with.other));
}

static void captured_work_runs_each_time_that_its_graph_is_launched(void)
{
	CUgraphExec executable;
	CUgraph graph;
	uint8_t byte;

	fork_capture();
	CU(cuEventRecord(with.event, with.other));
	CU(cuStreamWaitEvent(with.captured, with.event, 0));
	CU(cuStreamEndCapture(with.captured, &graph));
	assert_int_equal(status_of(with.other), CU_STREAM_CAPTURE_STATUS_NONE);
	CU(cuGraphInstantiateWithFlags(&executable, graph, 0));
	CU(cuGraphDestroy(graph));
	for (uint8_t value = 0; value < 3; value++) {
		copy_bytes(&byte, as_pointer(with.gpu), 1);
		assert_int_equal(byte, value);
		*(uint8_t *)with.pinned = value + 1;
		CU(cuGraphLaunch(executable, with.captured));
		CU(cuStreamSynchronize(with.captured));
	}
	CU(cuGraphExecDestroy(executable));
}

static void *end_capture(void *result)
{
	CUgraph graph;

	use_gpu(0);
	*(CUresult *)result = cuStreamEndCapture(with.captured, &graph);
	return NULL;
}

static void a_capture_ends_joined_and_in_its_own_thread(void)
{
	pthread_t thread;
	CUresult result;

	fork_capture();
	assert_int_equal(cuStreamBeginCapture_v2(with.captured, GLOBAL), CUDA_ERROR_ILLEGAL_STATE);
	end_capture(&result);
	assert_int_equal(result, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
	prepare(CU_STREAM_NON_BLOCKING);
	end_capture(&result);
	assert_int_equal(result, CUDA_ERROR_ILLEGAL_STATE);
	assert_int_equal(cuStreamBeginCapture_v2(NULL, GLOBAL), UNSUPPORTED);
	CU(cuStreamBeginCapture_v2(with.captured, GLOBAL));
	assert_int_equal(pthread_create(&thread, NULL, end_capture, &result), 0);
	pthread_join(thread, NULL);
	assert_int_equal(result, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
}

static const struct scenario scenarios[] = {
	ALONE(the_two_modes_decide_whether_an_unsafe_call_fails),
	ALONE(work_on_other_streams_goes_on),
	ALONE(no_mode_allows_a_call_that_conflicts_with_the_capture),
	ALONE(captured_work_runs_each_time_that_its_graph_is_launched),
	ALONE(a_capture_ends_joined_and_in_its_own_thread),
};

RUN_SCENARIOS(scenarios)
