// SPDX-License-Identifier: BSD-2-Clause
/* Events: marks in a stream that the program, or another stream, can wait for. */
#include "fake_cuda/capture.h"
#include "fake_cuda/stream.h"

#include <stdlib.h>

struct CUevent_st {
	CUcontext context;
	bool timed, destroyed;
	unsigned int pending; /* recordings that their stream has not reached */
	unsigned int waiters;
	uint64_t recordings, reached, time;
	struct sim_capture_point captured; /* where it was last recorded, if in a capture */
	struct CUevent_st *next;
};

static CUevent events;

static bool is_event(CUevent candidate)
{
	for (CUevent event = events; event; event = event->next)
		if (event == candidate)
			return !event->destroyed && event->context->alive;
	return false;
}

static void event_free_if_done(CUevent event)
{
	CUevent *link = &events;

	if (!event->destroyed || event->pending || event->waiters)
		return;
	while (*link != event)
		link = &(*link)->next;
	*link = event->next;
	free(event);
}

static CUresult event_create(CUevent *made, unsigned int flags)
{
	CUevent event = made ? malloc(sizeof(*event)) : NULL;

	if (!event)
		return made ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
	*event = (struct CUevent_st){ .context = context_current(),
				      .timed = !(flags & CU_EVENT_DISABLE_TIMING),
				      .next = events };
	*made = events = event;
	return CUDA_SUCCESS;
}

static CUresult event_destroy(CUevent event)
{
	if (!is_event(event))
		return CUDA_ERROR_INVALID_HANDLE;
	event->destroyed = true;
	event_free_if_done(event);
	return CUDA_SUCCESS;
}

static bool run_event_record(struct sim_task *task)
{
	task->event->reached = larger(task->event->reached, task->size);
	task->event->time = efasim_now();
	task->event->pending--;
	event_free_if_done(task->event);
	return true;
}

static CUresult event_record(CUevent event, CUstream stream)
{
	CUresult result;

	if (!stream || !is_event(event) || event->context != stream->context)
		return CUDA_ERROR_INVALID_HANDLE;
	if (stream->capture)
		return capture_mark(stream, &event->captured);
	event->captured.capture = 0;
	result = stream_add(stream,
			    &(struct sim_task){ .run = run_event_record,
						.event = event,
						.size = event->recordings + 1 },
			    NULL);
	event->recordings += !result;
	event->pending += !result;
	return result;
}

static bool pass_if_reached(struct sim_task *task)
{
	if (task->event->reached < task->size)
		return false;
	task->event->waiters--;
	event_free_if_done(task->event);
	return true;
}

static CUresult event_make_wait(CUstream stream, CUevent event)
{
	CUresult result;

	if (!stream || !is_event(event))
		return CUDA_ERROR_INVALID_HANDLE;
	if (event->captured.capture || (stream->capture && event->recordings))
		return capture_wait(stream, &event->captured);
	if (stream->capture)
		return CUDA_SUCCESS;
	result = stream_add(stream,
			    &(struct sim_task){ .run = pass_if_reached,
						.event = event,
						.size = event->recordings },
			    NULL);
	event->waiters += !result;
	return result;
}

static CUresult event_query(CUevent event, bool wait)
{
	const CUresult refusal = is_event(event) ? capture_check_event_wait(&event->captured) :
						   CUDA_ERROR_INVALID_HANDLE;

	if (refusal)
		return refusal;
	if (wait)
		streams_wait(&event->pending);
	else
		streams_advance(false);
	return event->pending ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

static CUresult event_elapsed(float *milliseconds, CUevent start, CUevent end)
{
	CUresult result;

	if (!is_event(start) || !is_event(end) || !start->timed || !end->timed ||
	    !start->recordings || !end->recordings)
		return CUDA_ERROR_INVALID_HANDLE;
	result = event_query(start, false) ?: event_query(end, false);
	return result ?:
			ANSWER(milliseconds,
			       (float)(int64_t)(end->time - start->time) / MILLISECOND);
}

#pragma GCC visibility push(default)

CUresult cuEventCreate(CUevent *event, unsigned int flags)
{
	DRIVER_CALL(NEEDS_CONTEXT, event_create(event, flags));
}

CUresult cuEventDestroy_v2(CUevent event)
{
	DRIVER_CALL(NEEDS_INIT, event_destroy(event));
}

CUresult cuEventDestroy(CUevent event)
{
	return cuEventDestroy_v2(event);
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
	DRIVER_CALL(NEEDS_INIT, event_record(event, stream_resolve(stream)));
}

CUresult cuEventQuery(CUevent event)
{
	DRIVER_CALL(NEEDS_INIT, event_query(event, false));
}

CUresult cuEventSynchronize(CUevent event)
{
	DRIVER_CALL(NEEDS_INIT, event_query(event, true));
}

CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end)
{
	DRIVER_CALL(NEEDS_INIT, event_elapsed(milliseconds, start, end));
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
	return cuEventElapsedTime_v2(milliseconds, start, end);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned int flags)
{
	DRIVER_CALL(NEEDS_INIT, event_make_wait(stream_resolve(stream), event));
}

#pragma GCC visibility pop
