// SPDX-License-Identifier: BSD-2-Clause
/*
 * The process goes on writing while its file is read, and takes no part in the reading. So each
 * block is read twice, and an entry counts only if both readings agree on what it is.
 */
#include "tools/inspector/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINK_TARGET "/memfd:" INSPECT_FILE_NAME " (deleted)"
#define EXIT_OUT_OF_MEMORY 2

union block {
	struct inspect_header header;
	struct inspect_block_head head;
	struct inspect_endpoint endpoint;
	struct inspect_p2p p2p;
	struct inspect_entry entries[INSPECT_ENTRIES];
};

void *array_make_room(void *array, size_t count, size_t size)
{
	char *grown =
		count & (count - 1) ? array : reallocarray(array, count ? 2 * count : 1, size);

	if (!grown) {
		fputs("efasim: out of memory\n", stderr);
		exit(EXIT_OUT_OF_MEMORY);
	}
	memset(grown + count * size, 0, size);
	return grown;
}

/* Ends the text, and makes it safe for a terminal and for JSON. */
static void text_clean(char *text, size_t size)
{
	text[size - 1] = '\0';
	for (; *text; text++)
		if (*text < ' ' || *text > '~')
			*text = '?';
}

/* Returns a descriptor of the process's file, or a negative errno: -ENODATA if it has none. */
static int file_open(pid_t pid)
{
	char path[32], target[sizeof(LINK_TARGET)];
	int result = -ENODATA;
	DIR *folder;

	snprintf(path, sizeof(path), "/proc/%d/fd", pid);
	folder = opendir(path);
	if (!folder)
		return -errno;
	for (const struct dirent *item; result == -ENODATA && (item = readdir(folder));) {
		const ssize_t length =
			readlinkat(dirfd(folder), item->d_name, target, sizeof(target));

		if (length < 0 && errno == EACCES)
			result = -EACCES;
		if (length != sizeof(target) - 1 ||
		    memcmp(target, LINK_TARGET, (size_t)length) != 0)
			continue;
		result = openat(dirfd(folder), item->d_name,
				O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
		if (result < 0)
			result = errno == ENOENT ? -ENODATA : -errno;
	}
	closedir(folder);
	return result;
}

bool process_has_file(pid_t pid)
{
	const int fd = file_open(pid);

	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

static void process_read_stat(struct process *process)
{
	char path[32], text[256] = "";
	const char *first, *last;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/stat", process->pid);
	file = fopen(path, "re");
	if (file) {
		text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
		fclose(file);
	}
	first = strchr(text, '(');
	last = strrchr(text, ')');
	if (!first || !last || last < first || strlen(last) < 3)
		return;
	snprintf(process->program, sizeof(process->program), "%.*s", (int)(last - first - 1),
		 first + 1);
	text_clean(process->program, sizeof(process->program));
	process->state = last[2] == 'R'			  ? "running" :
			 last[2] == 'T' || last[2] == 't' ? "stopped" :
							    "sleeping";
}

bool process_is_stopped(const struct process *process)
{
	return !strcmp(process->state, "stopped");
}

bool process_is_computing(const struct process *process)
{
	return process->polling == NOT_POLLING && !strcmp(process->state, "running");
}

static void process_add_endpoint(struct process *process, const struct inspect_endpoint *shown)
{
	struct inspect_endpoint *copy;

	if (shown->fabric > INSPECT_DATAGRAM || shown->error_reach > INSPECT_NO_AH)
		return;
	copy = &ARRAY_ADD(process->endpoints, process->endpoint_count)->shown;
	*copy = *shown;
	text_clean(copy->nic, sizeof(copy->nic));
	text_clean(copy->last_error, sizeof(copy->last_error));
	copy->last_peek.kind = INSPECT_RECEIVE;
	text_clean(copy->why_bounced, sizeof(copy->why_bounced));
}

static void process_add_verdict(struct process *process, const struct inspect_p2p *shown)
{
	struct inspect_p2p *copy = ARRAY_ADD(process->verdicts, process->verdict_count);

	*copy = *shown;
	text_clean(copy->nic, sizeof(copy->nic));
	text_clean(copy->reason, sizeof(copy->reason));
}

static void entries_add(struct entries *entries, const struct inspect_entry *entry)
{
	*ARRAY_ADD(entries->items, entries->count) = *entry;
}

/* A peer and a transfer change in place, while a receive or a message that changed is another. */
static void endpoint_add_entry(struct endpoint *endpoint, const struct inspect_entry *entry,
			       const struct inspect_entry *before)
{
	const bool is_same = !memcmp((const char *)entry, (const char *)before, sizeof(*entry));

	if (entry->kind != before->kind || entry->peer != before->peer)
		return;
	if (entry->kind == INSPECT_PEER && entry->state.reach <= INSPECT_NO_AH &&
	    entry->state.handshake <= INSPECT_WITH_STOCK)
		*ARRAY_ADD(endpoint->peers, endpoint->peer_count) =
			(struct peer){ .key = entry->peer, .state = entry->state, .rank = NO_RANK };
	else if (entry->kind == INSPECT_RECEIVE && is_same && entry->receive.flags)
		entries_add(&endpoint->receives, entry);
	else if (entry->kind == INSPECT_MESSAGE && is_same &&
		 entry->message.protocol <= INSPECT_NO_PROTOCOL)
		entries_add(&endpoint->messages, entry);
	else if (entry->kind == INSPECT_TRANSFER && entry->transfer.role <= INSPECT_TARGET &&
		 entry->transfer.protocol <= INSPECT_NO_PROTOCOL)
		entries_add(&endpoint->transfers, entry);
}

static int compare_numbers(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int compare_endpoints(const void *a, const void *b)
{
	return compare_numbers(((const struct endpoint *)a)->shown.head.endpoint,
			       ((const struct endpoint *)b)->shown.head.endpoint);
}

static int compare_peers(const void *a, const void *b)
{
	return compare_numbers(((const struct peer *)a)->key, ((const struct peer *)b)->key);
}

static int compare_messages(const void *a, const void *b)
{
	return compare_numbers(((const struct inspect_entry *)a)->message.serial,
			       ((const struct inspect_entry *)b)->message.serial);
}

/* A transfer whose start is not known is among the newest. */
static int compare_transfers(const void *a, const void *b)
{
	return compare_numbers(((const struct inspect_entry *)a)->transfer.start - 1,
			       ((const struct inspect_entry *)b)->transfer.start - 1);
}

static void sort(void *array, size_t count, size_t size, int (*compare)(const void *, const void *))
{
	if (count)
		qsort(array, count, size, compare);
}

static void process_add_entries(const struct process *process, const union block *block,
				const union block *before)
{
	const struct endpoint wanted = { .shown.head = block->head };
	struct endpoint *endpoint = bsearch(&wanted, process->endpoints, process->endpoint_count,
					    sizeof(wanted), compare_endpoints);

	for (size_t i = 1; endpoint && i < INSPECT_ENTRIES; i++)
		endpoint_add_entry(endpoint, &block->entries[i], &before->entries[i]);
}

static bool block_read(int fd, off_t offset, union block *block)
{
	return pread(fd, block, sizeof(*block), offset) == sizeof(*block);
}

/* Reads either the blocks of entries, or all the others. Holes are free blocks. */
static void process_read_blocks(struct process *process, int fd, off_t size, bool wants_entries)
{
	union block before, block;

	for (off_t at = INSPECT_BLOCK_SIZE; (at = lseek(fd, at, SEEK_DATA)) >= 0 && at < size;
	     at += INSPECT_BLOCK_SIZE) {
		if (!block_read(fd, at, &before) ||
		    (before.head.kind == INSPECT_ENTRY_BLOCK) != wants_entries ||
		    !block_read(fd, at, &block) ||
		    memcmp(&before.head, &block.head, sizeof(block.head)) != 0)
			continue;
		if (block.head.kind == INSPECT_ENDPOINT_BLOCK)
			process_add_endpoint(process, &block.endpoint);
		else if (block.head.kind == INSPECT_P2P_BLOCK)
			process_add_verdict(process, &block.p2p);
		else if (block.head.kind == INSPECT_ENTRY_BLOCK)
			process_add_entries(process, &block, &before);
	}
}

/* Returns NULL, or why the file cannot be read. */
static const char *process_read_file(struct process *process, int fd)
{
	struct stat status;
	union block first;

	if (fstat(fd, &status) || !S_ISREG(status.st_mode) || !block_read(fd, 0, &first) ||
	    first.header.magic != INSPECT_MAGIC)
		return "its provider's file is damaged, or is not ready yet";
	if (first.header.version != INSPECT_VERSION)
		return "it uses another release of efakit; inspect it with that release's efasim";
	process_read_blocks(process, fd, status.st_size, false);
	sort(process->endpoints, process->endpoint_count, sizeof(struct endpoint),
	     compare_endpoints);
	if (process->endpoint_count)
		process_read_blocks(process, fd, status.st_size, true);
	for (size_t i = 0; i < process->endpoint_count; i++) {
		struct endpoint *endpoint = &process->endpoints[i];

		sort(endpoint->peers, endpoint->peer_count, sizeof(struct peer), compare_peers);
		sort(endpoint->messages.items, endpoint->messages.count,
		     sizeof(struct inspect_entry), compare_messages);
		sort(endpoint->transfers.items, endpoint->transfers.count,
		     sizeof(struct inspect_entry), compare_transfers);
	}
	return NULL;
}

static const char *problem_of_errno(int error)
{
	if (error == ENOENT)
		return "there is no such process";
	if (error == ENODATA)
		return "it has no endpoint of efakit's provider; `efasim env` switches that on";
	if (error == EACCES || error == EPERM)
		return "you may not read it; it is another user's, or is not dumpable";
	return strerror(error);
}

void process_read(struct process *process, pid_t pid)
{
	const int fd = file_open(pid);
	const char *problem;

	*process = (struct process){ .pid = pid, .state = "unknown", .rank = NO_RANK };
	process_read_stat(process);
	problem = fd < 0 ? problem_of_errno(-fd) : process_read_file(process, fd);
	if (fd >= 0)
		close(fd);
	if (problem)
		snprintf(process->problem, sizeof(process->problem), "%s", problem);
}

void process_free(struct process *process)
{
	for (size_t i = 0; i < process->endpoint_count; i++) {
		free(process->endpoints[i].receives.items);
		free(process->endpoints[i].messages.items);
		free(process->endpoints[i].transfers.items);
		free(process->endpoints[i].peers);
	}
	free(process->endpoints);
	free(process->verdicts);
}

struct peer *endpoint_find_peer(const struct endpoint *endpoint, uint64_t key)
{
	if (!key || !endpoint->peer_count)
		return NULL;
	return bsearch(&(struct peer){ .key = key }, endpoint->peers, endpoint->peer_count,
		       sizeof(struct peer), compare_peers);
}

uint64_t endpoint_posted_receives(const struct endpoint *endpoint)
{
	const struct inspect_endpoint *shown = &endpoint->shown;
	const uint64_t ended =
		shown->receives_without_message +
		shown->counts[INSPECT_BARE * INSPECT_TRAFFIC_COUNTS + INSPECT_RECEIVED];

	if (shown->fabric == INSPECT_EFA)
		return endpoint->receives.count;
	return shown->receives_begun > ended ? shown->receives_begun - ended : 0;
}
