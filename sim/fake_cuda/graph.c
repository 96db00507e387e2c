// SPDX-License-Identifier: BSD-2-Clause
/* The entry points of stream capture, and the graphs that it makes. They hold copies and waits. */
#include "fake_cuda/capture.h"
#include "fake_cuda/stream.h"

#include <stdlib.h>

/* A CUgraph and a CUgraphExec are both one of these. */
struct graph_handle {
	struct sim_graph graph;
	bool is_executable;
	struct graph_handle *next;
};

static struct graph_handle *handles;

static struct graph_handle **graph_find(const void *given, bool is_executable)
{
	for (struct graph_handle **link = &handles; *link; link = &(*link)->next)
		if (*link == given && (*link)->is_executable == is_executable)
			return link;
	return NULL;
}

/* Takes over the tasks of @graph. Returns NULL, having freed them, for want of memory. */
static void *graph_create(struct sim_graph graph, bool is_executable)
{
	struct graph_handle *handle = malloc(sizeof(*handle));

	if (!handle) {
		graph_free_tasks(&graph);
		return NULL;
	}
	*handle = (struct graph_handle){ graph, is_executable, handles };
	handles = handle;
	return handle;
}

static CUresult graph_destroy(const void *given, bool is_executable)
{
	struct graph_handle **link = graph_find(given, is_executable), *handle;

	if (!link)
		return CUDA_ERROR_INVALID_VALUE;
	handle = *link;
	*link = handle->next;
	graph_free_tasks(&handle->graph);
	free(handle);
	return CUDA_SUCCESS;
}

static CUresult graph_from_capture(CUstream stream, CUgraph *made)
{
	struct sim_graph graph = { 0 };
	const CUresult result = stream ? capture_end(stream, &graph) : CUDA_ERROR_INVALID_HANDLE;

	if (!made)
		graph_free_tasks(&graph);
	else if (!(*made = result ? NULL : graph_create(graph, false)))
		return result ?: CUDA_ERROR_OUT_OF_MEMORY;
	return result;
}

static CUresult graph_instantiate(CUgraphExec *made, CUgraph given)
{
	struct graph_handle **link = graph_find(given, false);
	struct sim_graph copy = { 0 };
	struct sim_task **end = &copy.tasks;

	if (!made || !link)
		return CUDA_ERROR_INVALID_VALUE;
	for (const struct sim_task *task = (*link)->graph.tasks; task; task = task->next) {
		*end = malloc(sizeof(*task));
		if (!*end) {
			graph_free_tasks(&copy);
			return CUDA_ERROR_OUT_OF_MEMORY;
		}
		**end = *task;
		end = &(*end)->next;
		*end = NULL;
	}
	*made = graph_create(copy, true);
	return *made ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult graph_launch(CUgraphExec given, CUstream stream)
{
	struct graph_handle **link = graph_find(given, true);
	CUresult result = CUDA_SUCCESS;

	if (!link || !stream)
		return link ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;
	if (stream->capture)
		return capture_check_stream_wait(stream);
	for (const struct sim_task *task = (*link)->graph.tasks; task && !result; task = task->next)
		result = stream_add(stream, task, NULL);
	return result;
}

#pragma GCC visibility push(default)

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	DRIVER_CALL(NEEDS_INIT, capture_exchange_mode(mode));
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode)
{
	DRIVER_CALL(NEEDS_INIT, stream_resolve(stream) ?
					capture_begin(stream_resolve(stream), mode) :
					stream_refusal());
}

CUresult cuStreamBeginCapture(CUstream stream)
{
	return cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
	DRIVER_CALL(NEEDS_INIT, stream_resolve(stream) ?
					capture_status(stream_resolve(stream), status) :
					stream_refusal());
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
	DRIVER_CALL(NEEDS_INIT, graph_from_capture(stream_resolve(stream), graph));
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
				     unsigned long long flags)
{
	DRIVER_CALL(NEEDS_CONTEXT, graph_instantiate(executable, graph));
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream)
{
	DRIVER_CALL(NEEDS_INIT, graph_launch(executable, stream_resolve(stream)));
}

CUresult cuGraphDestroy(CUgraph graph)
{
	DRIVER_CALL(NEEDS_INIT, graph_destroy(graph, false));
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
	DRIVER_CALL(NEEDS_INIT, graph_destroy(executable, true));
}

#pragma GCC visibility pop
