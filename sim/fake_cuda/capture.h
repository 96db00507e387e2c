/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Stream capture. Work on a capturing stream goes into a graph and does not run. A call that the
 * graph could not repeat fails, and invalidates the capture.
 */
#ifndef SIM_CUDA_CAPTURE_H
#define SIM_CUDA_CAPTURE_H

#include "fake_cuda/task.h"

/* The tasks of a graph, in the order of their capture, which agrees with all their dependencies. */
struct sim_graph {
	struct sim_task *tasks;
};

#define MAX_CAPTURE_STREAMS 32

/* A point in a capture, as the number of each member stream's tasks that come before it. */
struct sim_capture_point {
	uint64_t capture; /* the capture's id, or 0 outside any capture */
	uint32_t tasks[MAX_CAPTURE_STREAMS];
};

CUresult capture_begin(CUstream stream, CUstreamCaptureMode mode);

/* Ends the capture that @stream began. On success, the caller owns the tasks of @graph. */
CUresult capture_end(CUstream stream, struct sim_graph *graph);

/* Drops the capture that a stream is in, as that stream is being destroyed. */
void capture_leave(CUstream stream);

CUresult capture_status(CUstream stream, CUstreamCaptureStatus *status);
CUresult capture_exchange_mode(CUstreamCaptureMode *mode);

/* Adds a copy of @task to the capture that @stream is in. */
CUresult capture_add(CUstream stream, const struct sim_task *task);

/* Gives the point that a capturing stream has reached, for an event to hold. */
CUresult capture_mark(CUstream stream, struct sim_capture_point *point);

/* Orders @stream after @point. A stream that was not capturing joins that point's capture. */
CUresult capture_wait(CUstream stream, const struct sim_capture_point *point);

/*
 * Each check below returns the error that a call must give, and then has invalidated the captures
 * that the call disturbs. It returns CUDA_SUCCESS if the call may go on.
 */

/* For a call that the thread's mode may forbid, such as an allocation. */
CUresult capture_check_unsafe(void);

/* For work on @stream. The default stream would wait for a blocking stream that is capturing. */
CUresult capture_check_work(CUstream stream);

/* For a query of, or a wait for, a stream, a context or an event that holds @point. */
CUresult capture_check_stream_wait(CUstream stream);
CUresult capture_check_context_wait(CUcontext context);
CUresult capture_check_event_wait(const struct sim_capture_point *point);

/* Like DRIVER_CALL(), for a call that the thread's capture mode may forbid. */
#define UNSAFE_CALL(need, result) DRIVER_CALL(need, capture_check_unsafe() ?: (result))

void graph_free_tasks(struct sim_graph *graph);

#endif
