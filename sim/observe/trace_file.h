/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The file of a trace: a JSON array with one event on a line. Trace Event JSON may lack its closing
 * bracket, so a crash leaves it readable. Each writer holds a shared lock, and the last to leave
 * adds the bracket.
 */
#ifndef SIM_TRACE_FILE_H
#define SIM_TRACE_FILE_H

#include "base/common.h"

#define SIM_TRACE_FORMAT 1

/* Names of the events that are about the file itself. */
#define SIM_TRACE_START "efasim_trace"
#define SIM_TRACE_FULL "efasim_trace_full"

/*
 * Returns a descriptor to append to, or -EINVAL. With @anew, a file that nobody has open is
 * emptied.
 */
int efasim_trace_file_open(const char *path, bool anew, struct sim_error *error);
void efasim_trace_file_close(int fd);

#endif
