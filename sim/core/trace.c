// SPDX-License-Identifier: BSD-2-Clause
#include "core/trace.h"

#include "core/packet.h"
#include "core/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

int efasim_trace_fd = -1;

/* @details is the inside of a JSON object. */
static void write_event(const char *category, const char *name, uint32_t node, const char *details)
{
	const uint64_t now = efasim_now();

	dprintf(efasim_trace_fd,
		"{\"cat\":\"%s\",\"name\":\"%s\",\"ph\":\"i\",\"ts\":%" PRIu64 ".%03" PRIu64
		",\"pid\":%u,\"tid\":%d,\"args\":{%s}},\n",
		category, name, now / MICROSECOND, now % MICROSECOND, node + 1, getpid(), details);
}

int efasim_trace_open(uint32_t node, struct sim_error *error)
{
	const char *path = efasim_setting("EFASIM_TRACE");
	int fd;

	if (efasim_trace_fd >= 0)
		close(efasim_trace_fd);
	efasim_trace_fd = -1;
	if (!path)
		return 0;
	fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
	if (fd < 0)
		return efasim_refuse(error, "cannot write the trace '%.300s': %s", path,
				     strerror(errno));
	flock(fd, LOCK_EX);
	if (lseek(fd, 0, SEEK_END) <= 0)
		dprintf(fd,
			"[\n{\"name\":\"efasim_trace\",\"ph\":\"M\",\"pid\":0,"
			"\"args\":{\"format\":%d}},\n",
			SIM_TRACE_FORMAT);
	flock(fd, LOCK_UN);
	/* Viewers reserve pid 0, so node N is pid N + 1. */
	dprintf(fd,
		"{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":%u,"
		"\"args\":{\"name\":\"node %u\"}},\n",
		node + 1, node);
	efasim_trace_fd = fd;
	return 0;
}

void efasim_trace_work(const struct sim_traced_work *work)
{
	const char *packet = efasim_packet_names[work->packet];
	char details[256];

	snprintf(details, sizeof(details),
		 "\"id\":%" PRIu64 ",\"nic\":%u,\"qp\":%u,\"peer_node\":%u,\"peer_nic\":%u,"
		 "\"peer_qp\":%u,\"bytes\":%u,\"status\":%d",
		 work->id, work->nic, work->qp, work->peer_node, work->peer_nic, work->peer_qp,
		 work->length, work->status);
	write_event(work->operation, packet ? packet : work->operation, work->node, details);
}

void efasim_trace_fault(int32_t node, const char *name)
{
	if (sim_tracing())
		write_event("fault", name, (uint32_t)node, "");
}
