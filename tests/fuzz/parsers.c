// SPDX-License-Identifier: BSD-2-Clause
/*
 * libFuzzer's entry to what efasim reads. The first byte says whether the rest is faults, a
 * scenario, a profile or a trace.
 */
#include "fuzz/parsers.h"

#include "cli/timeline.h"
#include "config/fault_spec.h"
#include "config/profile.h"
#include "config/scenario.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* An accepted fault means the same when its stored text is parsed again. */
static int read_faults(const char *text, struct sim_error *error)
{
	static struct sim_fault faults[SIM_MAX_FAULTS], again;
	const int count = efasim_fault_parse_list(text, faults, error);

	for (int i = 0; i < count; i++) {
		const int status = efasim_fault_parse(faults[i].text, &again, error);

		assert(!status && again.kind == faults[i].kind &&
		       again.amount == faults[i].amount && again.node == faults[i].node);
		assert(again.probability >= 0 && again.probability <= 1 &&
		       again.smallest <= again.largest);
	}
	return count < 0;
}

static int read_scenario(const char *path, struct sim_error *error)
{
	int status;

	unsetenv("EFASIM_FAULT");
	setenv("EFASIM_SCENARIO", path, 1);
	status = efasim_scenario_apply(error);
	/* A refused scenario sets no fault, and an accepted one sets only valid faults. */
	if (status ? getenv("EFASIM_FAULT") != NULL : read_faults(getenv("EFASIM_FAULT"), error))
		abort();
	return status;
}

static int read_trace(const char *path, struct sim_error *error)
{
	FILE *in = fopen(path, "r"), *out;
	struct timeline timeline;
	const int status = timeline_read(in, path, &timeline, error);
	char *picture;
	size_t size;

	out = open_memstream(&picture, &size);
	if (!status)
		diagram_draw(timeline.moments, timeline.count, out);
	fclose(out);
	assert(!strstr(picture, "<script") && !strchr(picture, '\033'));
	free(picture);
	timeline_free(&timeline);
	fclose(in);
	return status;
}

int parse_anything(const uint8_t *bytes, size_t size)
{
	const int fd = memfd_create("input", 0);
	char path[32], *text = strndup((const char *)bytes + 1, size - 1);
	struct sim_error error = { "" };
	struct sim_profile profile;
	int status;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (write(fd, bytes + 1, size - 1) != (ssize_t)size - 1)
		abort();
	switch (bytes[0] % 4) {
	case 0:
		status = read_faults(text, &error);
		break;
	case 1:
		status = read_scenario(path, &error);
		break;
	case 2:
		status = efasim_profile_load(path, &profile, &error);
		break;
	default:
		status = read_trace(path, &error);
	}
	assert(!status || error.text[0]);
	free(text);
	close(fd);
	return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	if (size)
		parse_anything(bytes, size);
	return 0;
}
