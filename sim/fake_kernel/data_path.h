/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Posting, polling and arming never reach a kernel. They go through tables in the library's public
 * structs, so those are pointed at functions that call the library's and run the device.
 * Each function here may be called again for the same object.
 */
#ifndef KERNEL_DATA_PATH_H
#define KERNEL_DATA_PATH_H

#include "fake_kernel/objects.h"

void wrap_data_path(struct ibv_context *context);
void wrap_cq(struct ibv_cq *verbs);

/* Wraps the operations of @qp, and those of its CQs and its context. */
void wrap_qp(struct kernel_qp *qp);

/* Returns the errno that a `fail` fault injects into @call, or 0. @context may be NULL. */
static inline int injected(const struct ibv_context *context, const char *call)
{
	return sim_faults_set(1U << SIM_FAULT_FAIL) && context ?
		       device_call_fails(file_device(context->cmd_fd), call, NULL) :
		       0;
}

#endif
