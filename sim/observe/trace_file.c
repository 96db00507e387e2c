// SPDX-License-Identifier: BSD-2-Clause
#include "observe/trace_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static const char ending[] =
	"{\"name\":\"efasim_trace_end\",\"ph\":\"M\",\"pid\":0,\"args\":{}}\n]\n";

/* Returns the offset at which the events end, which is before the closing text if there is one. */
static off_t end_of_events(int fd)
{
	const off_t length = sizeof(ending) - 1, size = lseek(fd, 0, SEEK_END);
	char last[sizeof(ending)] = "";

	if (size >= length && pread(fd, last, (size_t)length, size - length) == length &&
	    !strcmp(last, ending))
		return size - length;
	return size;
}

int efasim_trace_file_open(const char *path, bool anew, struct sim_error *error)
{
	const int fd = sim_opened(open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
	struct stat file;
	off_t kept;

	if (fd < 0)
		return efasim_refuse(error, "cannot write the trace '%.300s': %s", path,
				     strerror(errno));
	if (!fstat(fd, &file) && S_ISREG(file.st_mode) && !flock(fd, LOCK_EX | LOCK_NB)) {
		kept = anew ? 0 : end_of_events(fd);
		if (!ftruncate(fd, kept) && !kept)
			dprintf(fd,
				"[\n{\"name\":\"" SIM_TRACE_START
				"\",\"ph\":\"M\",\"pid\":0,\"args\":{\"format\":%d}},\n",
				SIM_TRACE_FORMAT);
	}
	flock(fd, LOCK_SH);
	return fd;
}

void efasim_trace_file_close(int fd)
{
	flock(fd, LOCK_UN);
	if (!flock(fd, LOCK_EX | LOCK_NB) && end_of_events(fd) == lseek(fd, 0, SEEK_END))
		dprintf(fd, "%s", ending);
	close(fd);
}
