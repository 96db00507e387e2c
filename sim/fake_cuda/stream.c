// SPDX-License-Identifier: BSD-2-Clause
/*
 * All unfinished work is one list, in the order in which it was given. Nothing runs by itself at
 * once: it runs when the program asks how far it is, or when a timer finds that nobody has asked.
 */
#include "fake_cuda/stream.h"

#include "base/event.h"
#include "fake_cuda/capture.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LEAST_DELAY (2 * MICROSECOND)
/* The checker must catch a missing wait every time, so it slows a copy that nobody waits for. */
#define UNASKED_DELAY (sim_checking(SIM_CHECK_UNLANDED) ? 100 * MILLISECOND : 200 * MICROSECOND)
#define PER_THREAD_STREAM 2 /* the highest of the handles that stand for a default stream */

static struct sim_task *tasks, **tasks_end = &tasks;
static CUstream streams;
static uint64_t pass;

static void run_unasked(struct sim_event *event, uint64_t now);
static struct sim_event timer = { .run = run_unasked };
static bool timer_set;

CUstream stream_resolve(CUstream given)
{
	if ((uintptr_t)given <= PER_THREAD_STREAM)
		return context_current() && context_current()->alive ?
			       &context_current()->default_stream :
			       NULL;
	for (CUstream stream = streams; stream; stream = stream->next)
		if (stream == given && !stream->destroyed)
			return stream;
	return NULL;
}

static void stream_free_if_done(CUstream stream)
{
	CUstream *link = &streams;

	if (!stream->destroyed || stream->pending)
		return;
	while (*link != stream)
		link = &(*link)->next;
	*link = stream->next;
	free(stream);
}

/* The default stream waits for every blocking stream of its context, and they all wait for it. */
static bool is_held_up(CUstream stream)
{
	CUcontext context = stream->context;

	if (stream == &context->default_stream)
		return context->blocked_in == pass;
	return stream->stuck_in == pass ||
	       (stream->blocking && context->default_stream.stuck_in == pass);
}

void streams_advance(bool hurry)
{
	const uint64_t now = tasks ? efasim_now() : 0;
	struct sim_task **link = &tasks, *task;

	for (pass++; (task = *link);) {
		CUstream stream = task->stream;
		const bool due = task->due <= now || (hurry && !driver_node()->gpu_costs);

		if (!due || is_held_up(stream) || !task->run(task)) {
			stream->stuck_in = pass;
			if (stream->blocking)
				stream->context->blocked_in = pass;
			link = &task->next;
			continue;
		}
		*link = task->next;
		efasim_check_copy_landed(task->copy_id);
		free(task);
		stream->pending--;
		stream_free_if_done(stream);
	}
	tasks_end = link;
}

static void set_timer(void)
{
	if (tasks && !timer_set)
		efasim_event_schedule(&timer, efasim_now() + UNASKED_DELAY);
	timer_set |= tasks != NULL;
}

static void run_unasked(struct sim_event *event, uint64_t now)
{
	driver_lock();
	timer_set = false;
	streams_advance(false);
	set_timer();
	driver_leave(CUDA_SUCCESS);
}

static void pause_briefly(unsigned int attempt)
{
	driver_leave(CUDA_SUCCESS);
	if (attempt < 10000)
		efasim_yield();
	else
		usleep(50);
	driver_lock();
}

void streams_wait(const unsigned int *pending)
{
	for (unsigned int attempt = 0; streams_advance(true), *pending; attempt++)
		pause_briefly(attempt);
}

static bool has_work(CUcontext context)
{
	for (const struct sim_task *task = tasks; task; task = task->next)
		if (task->stream->context == context)
			return true;
	return false;
}

void streams_finish(CUcontext context)
{
	for (unsigned int attempt = 0; streams_advance(true), has_work(context); attempt++)
		pause_briefly(attempt);
}

void streams_settle(void)
{
	for (struct sim_task *task = tasks; task; task = task->next)
		if (task->early)
			task->due = 0;
	streams_advance(false);
}

void streams_destroy(CUcontext context)
{
	streams_finish(context);
	for (CUstream stream = streams, next; stream; stream = next) {
		next = stream->next;
		if (stream->context != context)
			continue;
		capture_leave(stream);
		stream->destroyed = true;
		stream_free_if_done(stream);
	}
}

static CUresult stream_queue(CUstream stream, const struct sim_task *given, const void *staged)
{
	struct sim_task *task = malloc(sizeof(*task) + (staged ? given->size : 0));
	const uint64_t now = efasim_now();

	if (!task)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*task = *given;
	if (staged)
		task->source = (uintptr_t)memcpy(task->staged, staged, task->size);
	task->stream = stream;
	task->next = NULL;
	task->copy_id = task->size ? efasim_check_copy_started(task->destination, task->size) : 0;
	stream->busy_until = larger(stream->busy_until, now) + task->cost;
	task->due = larger(stream->busy_until, now + (task->early ? UNASKED_DELAY : LEAST_DELAY));
	*tasks_end = task;
	tasks_end = &task->next;
	stream->pending++;
	set_timer();
	return CUDA_SUCCESS;
}

CUresult stream_add(CUstream stream, const struct sim_task *task, const void *staged)
{
	if (stream->capture)
		return capture_add(stream, task);
	return capture_check_work(stream) ?: stream_queue(stream, task, staged);
}

static CUresult stream_create(CUstream *made, unsigned int flags)
{
	CUstream stream;

	if (!made || flags > CU_STREAM_NON_BLOCKING)
		return CUDA_ERROR_INVALID_VALUE;
	stream = malloc(sizeof(*stream));
	if (!stream)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*stream = (struct CUstream_st){ .context = context_current(),
					.blocking = !flags,
					.next = streams };
	*made = streams = stream;
	return CUDA_SUCCESS;
}

/* Destroys a stream. The work that is queued on it still runs. */
static CUresult stream_destroy(CUstream stream)
{
	if (!stream || stream == &stream->context->default_stream)
		return CUDA_ERROR_INVALID_HANDLE;
	capture_leave(stream);
	stream->destroyed = true;
	stream_free_if_done(stream);
	return CUDA_SUCCESS;
}

static CUresult stream_query(CUstream stream, bool wait)
{
	const CUresult refusal = stream ? capture_check_stream_wait(stream) : stream_refusal();

	if (refusal)
		return refusal;
	if (wait)
		streams_wait(&stream->pending);
	else
		streams_advance(false);
	return stream->pending ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

#pragma GCC visibility push(default)

CUresult cuStreamCreate(CUstream *stream, unsigned int flags)
{
	DRIVER_CALL(NEEDS_CONTEXT, stream_create(stream, flags));
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned int flags, int priority)
{
	DRIVER_CALL(NEEDS_CONTEXT, stream_create(stream, flags));
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
	DRIVER_CALL(NEEDS_INIT, stream_destroy(stream_resolve(stream)));
}

CUresult cuStreamDestroy(CUstream stream)
{
	return cuStreamDestroy_v2(stream);
}

CUresult cuStreamQuery(CUstream stream)
{
	DRIVER_CALL(NEEDS_INIT, stream_query(stream_resolve(stream), false));
}

CUresult cuStreamSynchronize(CUstream stream)
{
	DRIVER_CALL(NEEDS_INIT, stream_query(stream_resolve(stream), true));
}

#pragma GCC visibility pop
