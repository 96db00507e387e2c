// SPDX-License-Identifier: BSD-2-Clause
#include "fake_cuda/capture.h"

#include <pthread.h>
#include <stdlib.h>

struct sim_capture {
	uint64_t id;
	CUstreamCaptureMode mode;
	pthread_t thread;
	bool is_invalid;
	struct sim_graph graph;
	struct sim_task **graph_end;

	/* The first member is the stream that began the capture. */
	struct member {
		CUstream stream;
		struct sim_capture_point point;
	} members[MAX_CAPTURE_STREAMS];
	unsigned int member_count;
	struct sim_capture *next;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is being declared
#define for_each_capture(name) for (struct sim_capture *name = captures; name; name = name->next)
#define for_each_member(name, capture)                 \
	for (struct member *name = (capture)->members; \
	     name < (capture)->members + (capture)->member_count; name++)
// NOLINTEND(bugprone-macro-parentheses)

static struct sim_capture *captures;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

/* The real driver names no culprit, and the failure shows only later, perhaps in another thread. */
static CUresult capture_invalidate(struct sim_capture *capture, CUresult result, const char *reason)
{
	if (!capture->is_invalid)
		efasim_say("%s has invalidated a stream capture: %s", driver_call(), reason);
	capture->is_invalid = true;
	return result;
}

static struct member *member_of(CUstream stream)
{
	struct member *member = stream->capture->members;

	while (member->stream != stream)
		member++;
	return member;
}

static CUresult capture_join(struct sim_capture *capture, CUstream stream)
{
	if (capture->member_count == MAX_CAPTURE_STREAMS)
		return capture_invalidate(capture, CUDA_ERROR_NOT_SUPPORTED,
					  "a simulated capture has at most 32 streams");
	capture->members[capture->member_count++] =
		(struct member){ .stream = stream, .point.capture = capture->id };
	stream->capture = capture;
	return CUDA_SUCCESS;
}

static bool is_default(CUstream stream)
{
	return stream == &stream->context->default_stream;
}

CUresult capture_begin(CUstream stream, CUstreamCaptureMode mode)
{
	static uint64_t last_id;
	struct sim_capture *capture;

	if (mode > CU_STREAM_CAPTURE_MODE_RELAXED)
		return CUDA_ERROR_INVALID_VALUE;
	if (is_default(stream))
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
	if (stream->capture)
		return CUDA_ERROR_ILLEGAL_STATE;
	capture = malloc(sizeof(*capture));
	if (!capture)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*capture = (struct sim_capture){ .id = ++last_id,
					 .mode = mode,
					 .thread = pthread_self(),
					 .graph_end = &capture->graph.tasks,
					 .next = captures };
	captures = capture;
	return capture_join(capture, stream);
}

void graph_free_tasks(struct sim_graph *graph)
{
	for (struct sim_task *task; (task = graph->tasks); free(task))
		graph->tasks = task->next;
}

static void capture_free(struct sim_capture *capture)
{
	struct sim_capture **link = &captures;

	while (*link != capture)
		link = &(*link)->next;
	*link = capture->next;
	for_each_member(member, capture)
		if (member->stream)
			member->stream->capture = NULL;
	graph_free_tasks(&capture->graph);
	free(capture);
}

static bool capture_is_joined(const struct sim_capture *capture)
{
	for (unsigned int i = 1; i < capture->member_count; i++)
		if (capture->members[0].point.tasks[i] != capture->members[i].point.tasks[i])
			return false;
	return true;
}

static bool is_own(const struct sim_capture *capture)
{
	return pthread_equal(capture->thread, pthread_self());
}

CUresult capture_end(CUstream stream, struct sim_graph *graph)
{
	struct sim_capture *capture = stream->capture;
	CUresult result = CUDA_SUCCESS;

	if (!capture)
		return CUDA_ERROR_ILLEGAL_STATE;
	if (stream != capture->members[0].stream)
		return capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
					  "the capture began on another stream");
	if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && !is_own(capture))
		result = CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
	else if (capture->is_invalid)
		result = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
	else if (!capture_is_joined(capture))
		result = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
	if (!result) {
		*graph = capture->graph;
		capture->graph.tasks = NULL;
	}
	capture_free(capture);
	return result;
}

void capture_leave(CUstream stream)
{
	if (!stream->capture)
		return;
	if (member_of(stream) == stream->capture->members) {
		capture_free(stream->capture);
		return;
	}
	member_of(stream)->stream = NULL;
	stream->capture = NULL;
}

static bool holds_up(struct sim_capture *capture, CUstream stream)
{
	for_each_member(member, capture)
		if (is_default(stream) && member->stream && member->stream->blocking &&
		    member->stream->context == stream->context)
			return true;
	return false;
}

CUresult capture_status(CUstream stream, CUstreamCaptureStatus *status)
{
	for_each_capture(capture)
		if (holds_up(capture, stream))
			return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
	if (!stream->capture)
		return ANSWER(status, CU_STREAM_CAPTURE_STATUS_NONE);
	return ANSWER(status, stream->capture->is_invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED :
							    CU_STREAM_CAPTURE_STATUS_ACTIVE);
}

CUresult capture_exchange_mode(CUstreamCaptureMode *mode)
{
	const CUstreamCaptureMode previous = thread_mode;

	if (!mode || *mode > CU_STREAM_CAPTURE_MODE_RELAXED)
		return CUDA_ERROR_INVALID_VALUE;
	thread_mode = *mode;
	return ANSWER(mode, previous);
}

CUresult capture_add(CUstream stream, const struct sim_task *given)
{
	struct sim_capture *capture = stream->capture;
	struct member *member = member_of(stream);
	struct sim_task *task;

	if (capture->is_invalid)
		return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
	task = malloc(sizeof(*task));
	if (!task)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*task = *given;
	task->next = NULL;
	*capture->graph_end = task;
	capture->graph_end = &task->next;
	member->point.tasks[member - capture->members]++;
	return CUDA_SUCCESS;
}

CUresult capture_mark(CUstream stream, struct sim_capture_point *point)
{
	if (stream->capture->is_invalid)
		return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
	*point = member_of(stream)->point;
	return CUDA_SUCCESS;
}

static struct sim_capture *capture_at(const struct sim_capture_point *point)
{
	for_each_capture(capture)
		if (capture->id == point->capture)
			return capture;
	return NULL;
}

CUresult capture_wait(CUstream stream, const struct sim_capture_point *point)
{
	struct sim_capture *capture = capture_at(point);
	CUresult result;

	if (!capture && point->capture)
		return CUDA_ERROR_INVALID_VALUE;
	if (!capture)
		return capture_invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
					  "its event was recorded outside the capture");
	if (stream->capture && stream->capture != capture) {
		capture_invalidate(capture, CUDA_SUCCESS, "it would merge two captures");
		stream->capture->is_invalid = true;
		return CUDA_ERROR_STREAM_CAPTURE_MERGE;
	}
	if (is_default(stream))
		return capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
					  "the default stream cannot be captured");
	result = stream->capture ? CUDA_SUCCESS : capture_join(capture, stream);
	for (unsigned int i = 0; !result && i < capture->member_count; i++) {
		uint32_t *known = &member_of(stream)->point.tasks[i];

		*known = (uint32_t)larger(*known, point->tasks[i]);
	}
	return result;
}

static bool forbids_unsafe_calls(const struct sim_capture *capture)
{
	if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
	    capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED)
		return false;
	return is_own(capture) || (thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
				   capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CUresult capture_check_unsafe(void)
{
	CUresult result = CUDA_SUCCESS;

	for_each_capture(capture)
		if (forbids_unsafe_calls(capture))
			result = capture_invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
						    "the thread's capture mode forbids that call");
	return result;
}

CUresult capture_check_work(CUstream stream)
{
	CUresult result = CUDA_SUCCESS;

	for_each_capture(capture)
		if (holds_up(capture, stream))
			result = capture_invalidate(
				capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
				"the default stream would wait for a stream that is capturing");
	return result;
}

CUresult capture_check_stream_wait(CUstream stream)
{
	if (stream->capture)
		return capture_invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
					  "captured work does not run, so it cannot be waited for");
	return capture_check_work(stream) ?: capture_check_unsafe();
}

CUresult capture_check_context_wait(CUcontext context)
{
	CUresult result = CUDA_SUCCESS;

	for_each_capture(capture)
		if (capture->members[0].stream->context == context)
			result = capture_check_stream_wait(capture->members[0].stream);
	return result ?: capture_check_unsafe();
}

CUresult capture_check_event_wait(const struct sim_capture_point *point)
{
	struct sim_capture *capture = capture_at(point);

	if (capture)
		return capture_invalidate(capture, CUDA_ERROR_CAPTURED_EVENT,
					  "its event was recorded inside the capture");
	return point->capture ? CUDA_ERROR_INVALID_VALUE : capture_check_unsafe();
}
