// SPDX-License-Identifier: BSD-2-Clause
#include "tools/record.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static FILE *record_stream;

void record_stream_open(void)
{
	record_stream = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3), "a");
	if (!record_stream || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) {
		perror("efasim: cannot open the stream of results");
		exit(EXIT_FAILURE);
	}
}

/* Each record is flushed at once, so that it survives a later crash and is not copied by a fork. */
void record_write(json_t *record)
{
	if (json_dumpf(record, record_stream, 0) || fputc('\n', record_stream) == EOF ||
	    fflush(record_stream)) {
		perror("efasim: cannot write a result");
		exit(EXIT_FAILURE);
	}
	json_decref(record);
}

void record_write_error(const char *message)
{
	record_write(json_pack("{so}", "error", text_to_json(message)));
}

json_t *text_to_json(const char *text)
{
	json_t *string = text ? json_string(text) : json_null();
	char *ascii = string || !text ? NULL : strdup(text);

	if (!ascii)
		return string;
	for (char *at = ascii; *at; at++)
		if (*at & 0x80)
			*at = '?';
	string = json_string(ascii);
	free(ascii);
	return string;
}
