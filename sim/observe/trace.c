// SPDX-License-Identifier: BSD-2-Clause
/*
 * Viewers reserve pid 0, so node N is pid N + 1. A process is the thread with its id as a member.
 */
#include "observe/trace.h"

#include "base/clock.h"
#include "base/text.h"
#include "config/packet.h"
#include "config/settings.h"
#include "observe/trace_file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define ROOM_FOR_THE_END 512

_Atomic int efasim_trace_fd = -1;

static int open_fd = -1;
static uint64_t limit;
static uint32_t first_node, own_member;
static _Atomic uint32_t arrows;

/*
 * An entry holds events that reach the file in one write, so that other processes' do not mix in.
 */
struct entry {
	FILE *out;
	char text[4096];
};

static bool entry_open(struct entry *entry)
{
	entry->out = fmemopen(entry->text, sizeof(entry->text), "w");
	return entry->out;
}

static void entry_write(struct entry *entry)
{
	const size_t length = (size_t)ftell(entry->out);
	const int saved_errno = errno, fd = efasim_trace_fd;
	const off_t end = lseek(fd, 0, SEEK_END);
	const uint64_t size = end < 0 ? 0 : (uint64_t)end;

	fclose(entry->out);
	if (fd < 0)
		return;
	if (size + length + ROOM_FOR_THE_END > limit) {
		/*
		 * Every process reaches the limit, and the file has room for the first few to
		 * record that.
		 */
		if (atomic_exchange(&efasim_trace_fd, -1) >= 0 &&
		    size + ROOM_FOR_THE_END / 2 <= limit) {
			dprintf(fd, "{\"name\":\"" SIM_TRACE_FULL
				    "\",\"ph\":\"M\",\"pid\":0,\"args\":{}},\n");
			efasim_say("the trace has reached %" PRIu64
				   " bytes and ends here; see --trace-limit",
				   limit);
		}
	} else if (write(fd, entry->text, length) != (ssize_t)length &&
		   atomic_exchange(&efasim_trace_fd, -1) >= 0) {
		efasim_say("the trace ends here, as it cannot be written: %s", strerror(errno));
	}
	errno = saved_errno;
}

static void put_string(FILE *out, const char *text)
{
	char copy[512];

	snprintf(copy, sizeof(copy), "%s", text);
	fputc('"', out);
	for (const char *at = efasim_printable(copy); *at; at++)
		fprintf(out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
	fputc('"', out);
}

/* Writes the start of an event: the JSON members that all events have. */
static void begin_event(FILE *out, const char *phase, const char *category, const char *name,
			uint64_t time, uint32_t node, uint32_t member)
{
	time -= efasim_clock_origin();
	fprintf(out,
		"{\"cat\":\"%s\",\"name\":\"%s\",\"ph\":\"%s\",\"ts\":%" PRIu64 ".%03" PRIu64
		",\"pid\":%u,\"tid\":%u",
		category, name, phase, time / MICROSECOND, time % MICROSECOND, node + 1, member);
}

int efasim_trace_start(const struct sim_node *nodes, uint32_t member, struct sim_error *error)
{
	const char *path = efasim_setting("EFASIM_TRACE");
	struct entry entry;

	efasim_trace_forget();
	if (!path)
		return 0;
	if (efasim_setting_trace_limit(&limit, error) ||
	    (open_fd = efasim_trace_file_open(path, false, error)) < 0)
		return -EINVAL;
	first_node = nodes->number;
	own_member = member;
	efasim_trace_fd = open_fd;
	for (const struct sim_node *node = nodes; node < nodes + nodes->count && entry_open(&entry);
	     node++) {
		fprintf(entry.out,
			"{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":%u,\"args\":{\"name\":\"node %u\"}},\n",
			node->number + 1, node->number);
		fprintf(entry.out,
			"{\"name\":\"thread_name\",\"ph\":\"M\",\"pid\":%u,\"tid\":%u,\"args\":{\"name\":",
			node->number + 1, member);
		put_string(entry.out, program_invocation_short_name);
		fputs("}},\n", entry.out);
		entry_write(&entry);
	}
	return 0;
}

void efasim_trace_finish(void)
{
	const int fd = open_fd;

	efasim_trace_fd = open_fd = -1;
	/*
	 * A duplicate descriptor is closed, so a thread that is still writing cannot hit another
	 * file.
	 */
	if (fd >= 0)
		efasim_trace_file_close(dup(fd));
}

void efasim_trace_forget(void)
{
	if (open_fd >= 0)
		close(open_fd);
	efasim_trace_fd = open_fd = -1;
}

/* An arrow needs a slice at each of its ends. */
static void put_arrow(FILE *out, const struct sim_traced_work *work, const char *name, uint64_t now)
{
	const uint64_t id = (uint64_t)own_member << 32 | atomic_fetch_add(&arrows, 1);

	begin_event(out, "s", "arrow", name, work->posted_at, work->from.node, own_member);
	fprintf(out, ",\"id\":%" PRIu64 "},\n", id);
	begin_event(out, "X", "arrival", name, now, work->to.node, work->to.member);
	fprintf(out, ",\"dur\":0.01,\"args\":{\"from_node\":%u}},\n", work->from.node);
	begin_event(out, "f", "arrow", name, now, work->to.node, work->to.member);
	fprintf(out, ",\"bp\":\"e\",\"id\":%" PRIu64 "},\n", id);
}

void efasim_trace_work(const struct sim_traced_work *work)
{
	const char *operation = efasim_operation_names[work->operation];
	const char *packet =
		work->payload ? efasim_packets[sim_packet_type(work->payload)].name : NULL;
	const uint64_t now = sim_clock_peek();
	struct entry entry;

	if (!entry_open(&entry))
		return;
	begin_event(entry.out, "X", operation, packet ? packet : operation, work->posted_at,
		    work->from.node, own_member);
	fprintf(entry.out,
		",\"dur\":0.01,\"args\":{\"id\":%" PRIu64
		",\"nic\":%u,\"qp\":%u,\"peer_node\":%u,\"peer_nic\":%u,"
		"\"peer_qp\":%u,\"bytes\":%u,\"took_ns\":%" PRIu64 ",\"status\":%d",
		work->id, work->from.nic, work->from.qp, work->to.node, work->to.nic, work->to.qp,
		work->length, now - work->posted_at, work->status);
	if (work->status)
		fprintf(entry.out, ",\"error\":\"%s\"",
			efasim_status_text((unsigned int)work->status));
	if (packet)
		efasim_packet_describe(work->payload, work->payload_size, entry.out);
	fputs("}},\n", entry.out);
	if (!work->status && work->to.member)
		put_arrow(entry.out, work, packet ? packet : operation, now);
	entry_write(&entry);
}

static bool open_instant(struct entry *entry, const char *category, const char *name, int32_t node)
{
	if (!sim_tracing() || !entry_open(entry))
		return false;
	begin_event(entry->out, "i", category, name, sim_clock_peek(),
		    node == SIM_ANY ? first_node : (uint32_t)node, own_member);
	return true;
}

void efasim_trace_note(const char *category, const char *name, int32_t node, const char *detail)
{
	struct entry entry;

	if (!open_instant(&entry, category, name, node))
		return;
	fputs(",\"args\":{\"detail\":", entry.out);
	put_string(entry.out, detail);
	fputs("}},\n", entry.out);
	entry_write(&entry);
}

void efasim_trace_memory(const char *category, const char *call, int32_t node, int32_t gpu,
			 uint64_t bytes, int error)
{
	struct entry entry;

	if (!open_instant(&entry, category, call, node))
		return;
	fprintf(entry.out, ",\"args\":{\"bytes\":%" PRIu64, bytes);
	if (gpu != SIM_ANY)
		fprintf(entry.out, ",\"gpu\":%d", gpu);
	if (error) {
		fputs(",\"error\":", entry.out);
		put_string(entry.out, strerror(error));
	}
	fputs("}},\n", entry.out);
	entry_write(&entry);
}
