// SPDX-License-Identifier: BSD-2-Clause
#include "tools/inspector/job.h"

#include "tools/inspector/mpi.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static void job_add(struct job *job, pid_t pid)
{
	struct process *process;

	for (size_t i = 0; i < job->count; i++)
		if (job->processes[i].pid == pid)
			return;
	process = ARRAY_ADD(job->processes, job->count);
	process_read(process, pid);
	mpi_identify(process);
}

static void job_add_all(struct job *job)
{
	DIR *folder = opendir("/proc");

	if (!folder)
		return;
	for (const struct dirent *item; (item = readdir(folder));) {
		const pid_t pid = (pid_t)strtol(item->d_name, NULL, 10);
		struct stat status;

		if (pid > 0 && !fstatat(dirfd(folder), item->d_name, &status, 0) &&
		    status.st_uid == geteuid() && process_has_file(pid))
			job_add(job, pid);
	}
	closedir(folder);
}

static int compare_processes(const void *first, const void *second)
{
	const struct process *a = first, *b = second;

	if (a->rank != b->rank)
		return a->rank < b->rank ? -1 : 1;
	return (a->pid > b->pid) - (a->pid < b->pid);
}

struct endpoint *job_find_address(const struct job *job, const struct inspect_address *address)
{
	for (size_t i = 0; i < job->endpoint_count; i++) {
		struct endpoint *endpoint = job->endpoints[i];
		const struct inspect_address *own = &endpoint->shown.address;

		if (own->qkey == address->qkey && own->qp == address->qp &&
		    !memcmp(own->gid, address->gid, sizeof(own->gid)))
			return endpoint;
	}
	return NULL;
}

static void endpoint_identify_peers(struct endpoint *endpoint, const struct job *job)
{
	for (size_t i = 0; i < endpoint->peer_count; i++)
		endpoint->peers[i].endpoint =
			job_find_address(job, &endpoint->peers[i].state.address);
	for (size_t i = 0; i < endpoint->messages.count; i++) {
		const struct inspect_entry *entry = &endpoint->messages.items[i];
		struct peer *peer = endpoint_find_peer(endpoint, entry->peer);

		if (peer && peer->rank == NO_RANK)
			peer->rank = mpi_source_rank(endpoint, &entry->message);
	}
}

void job_read(struct job *job, const pid_t *pids, size_t pid_count)
{
	struct timespec now;

	*job = (struct job){ 0 };
	for (size_t i = 0; i < pid_count; i++)
		job_add(job, pids[i]);
	if (!pid_count)
		job_add_all(job);
	clock_gettime(CLOCK_MONOTONIC, &now);
	job->time = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
	if (job->count)
		qsort(job->processes, job->count, sizeof(*job->processes), compare_processes);
	for (size_t i = 0; i < job->count; i++) {
		struct process *process = &job->processes[i];

		if (i && process->rank == process[-1].rank)
			process->shares_rank = process[-1].shares_rank = true;
		for (size_t j = 0; j < process->endpoint_count; j++) {
			process->endpoints[j].process = process;
			*ARRAY_ADD(job->endpoints, job->endpoint_count) = &process->endpoints[j];
		}
	}
	for (size_t i = 0; i < job->endpoint_count; i++)
		endpoint_identify_peers(job->endpoints[i], job);
}

void job_free(struct job *job)
{
	for (size_t i = 0; i < job->count; i++)
		process_free(&job->processes[i]);
	free(job->processes);
	free(job->endpoints);
}

const struct endpoint *job_find_again(const struct job *job, const struct endpoint *endpoint)
{
	for (size_t i = 0; i < job->endpoint_count; i++) {
		const struct endpoint *other = job->endpoints[i];

		if (other->process->pid == endpoint->process->pid &&
		    other->shown.head.endpoint == endpoint->shown.head.endpoint)
			return other;
	}
	return NULL;
}

/* Returns a number that changes when an operation begins, moves on or ends. Retries leave it. */
static uint64_t endpoint_progress(const struct endpoint *endpoint)
{
	uint64_t sum = endpoint->receives.count + endpoint->messages.count;

	for (size_t i = 0; i <= INSPECT_LAST_TRAFFIC; i++)
		sum += endpoint->shown.counts[i];
	for (size_t i = 0; i < endpoint->transfers.count; i++)
		sum += endpoint->transfers.items[i].transfer.steps + 1ULL;
	return sum;
}

static enum polling endpoint_polling(const struct endpoint *now, const struct endpoint *earlier)
{
	if (!earlier || now->shown.fabric != INSPECT_EFA)
		return POLLING_UNKNOWN;
	if (process_is_stopped(now->process))
		return NOT_POLLING;
	return now->shown.empty_polls != earlier->shown.empty_polls || now->is_peeking ||
			       now->shown.has_slept ?
		       POLLING :
		       NOT_POLLING;
}

/* An idle endpoint among many is seldom polled, so any one endpoint speaks for its process. */
void job_note_activity(struct job *job, const struct job *before)
{
	for (size_t i = 0; i < job->endpoint_count; i++) {
		struct endpoint *endpoint = job->endpoints[i];
		const struct endpoint *earlier = job_find_again(before, endpoint);
		enum polling polling;

		if (!earlier || endpoint_progress(earlier) != endpoint_progress(endpoint))
			endpoint->process->is_active = true;
		endpoint->is_peeking =
			earlier && earlier->shown.counts[INSPECT_EMPTY_PEEKS] !=
					   endpoint->shown.counts[INSPECT_EMPTY_PEEKS];
		polling = endpoint_polling(endpoint, earlier);
		if (polling > endpoint->process->polling)
			endpoint->process->polling = polling;
		if (polling == POLLING && earlier->shown.packets_in_flight)
			endpoint->stuck_packets = endpoint->shown.packets_in_flight;
	}
}
