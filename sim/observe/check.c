// SPDX-License-Identifier: BSD-2-Clause
#include "observe/check.h"

#include "observe/trace.h"

#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#define MOST_PRINTED 32
#define GPU_PAGE (64 * KIB)

struct resource {
	const void *address;
	const char *what;
	uint64_t gpu_address, gpu_length;
	struct sim_stack origin;
};

/* GPU memory that is being freed. */
struct freeing {
	uint64_t address, length;
	const char *call;
};

_Atomic uint32_t efasim_checks;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t printed[MOST_PRINTED];
static size_t printed_count;
static void *resources; /* a tree of <search.h> */

int efasim_check_start(struct sim_error *error)
{
	uint32_t checks;

	if (efasim_setting_checks(&checks, error))
		return -EINVAL;
	/* The first backtrace loads a library, which is not safe just anywhere. */
	if (checks)
		efasim_stack_take(&(struct sim_stack){ 0 }, NULL);
	efasim_checks = checks;
	return 0;
}

static bool finding_is_new(uint64_t identity)
{
	static struct sim_lock printed_lock;
	size_t i = 0;
	bool fresh;

	sim_lock(&printed_lock);
	while (i < printed_count && printed[i] != identity)
		i++;
	fresh = i == printed_count && i < MOST_PRINTED;
	if (fresh)
		printed[printed_count++] = identity;
	sim_unlock(&printed_lock);
	return fresh;
}

static void print_finding(enum sim_check check, const char *text, const struct sim_stack *now,
			  const struct sim_stack *earlier)
{
	char report[8192];
	FILE *out = fmemopen(report, sizeof(report), "w");

	if (!out)
		return;
	fprintf(out, "efasim: check '%s' on node %u: %s\n", efasim_check_names[check],
		sim_self()->node, text);
	if (now->call) {
		fprintf(out, "    in %s, called from\n", now->call);
		efasim_stack_print(now, out);
	}
	if (earlier) {
		fprintf(out, "    after %s, called from\n", earlier->call);
		efasim_stack_print(earlier, out);
	}
	fclose(out);
	report[sizeof(report) - 1] = '\0';
	dprintf(STDERR_FILENO, "%s", report);
}

void efasim_finding(enum sim_check check, const char *call, const struct sim_stack *earlier,
		    const char *format, ...)
{
	const int saved_errno = errno;
	struct sim_stack now = { 0 };
	va_list arguments;
	char text[400];

	if (!sim_checking(check))
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	efasim_trace_note("finding", efasim_check_names[check], SIM_ANY, text);
	if (call)
		efasim_stack_take(&now, call);
	if (finding_is_new(check + efasim_stack_hash(&now) +
			   (earlier ? efasim_stack_hash(earlier) : 0)))
		print_finding(check, text, &now, earlier);
	/* The count comes last, as another thread may exit as soon as it sees that. */
	sim_count(SIM_COUNT_FINDINGS, 1);
	errno = saved_errno;
}

static int compare_resources(const void *a, const void *b)
{
	const uintptr_t first = (uintptr_t)((const struct resource *)a)->address;
	const uintptr_t second = (uintptr_t)((const struct resource *)b)->address;

	return (first > second) - (first < second);
}

void efasim_check_made(const void *address, const char *what, const char *call)
{
	struct resource *resource = sim_checking_any() ? calloc(1, sizeof(*resource)) : NULL;
	struct resource **entry;

	if (!resource)
		return;
	resource->address = address;
	resource->what = what;
	efasim_stack_take(&resource->origin, call);
	pthread_mutex_lock(&lock);
	entry = tsearch(resource, &resources, compare_resources);
	if (!entry || *entry != resource)
		free(resource);
	pthread_mutex_unlock(&lock);
}

void efasim_check_destroyed(const void *address)
{
	struct resource **entry, *resource;

	if (!sim_checking_any())
		return;
	pthread_mutex_lock(&lock);
	entry = tfind(&(struct resource){ .address = address }, &resources, compare_resources);
	resource = entry ? *entry : NULL;
	if (resource)
		tdelete(resource, &resources, compare_resources);
	pthread_mutex_unlock(&lock);
	free(resource);
}

void efasim_check_covers_gpu(const void *resource, uint64_t address, uint64_t length)
{
	struct resource **entry;

	if (!sim_checking_any())
		return;
	pthread_mutex_lock(&lock);
	entry = tfind(&(struct resource){ .address = resource }, &resources, compare_resources);
	if (entry) {
		(*entry)->gpu_address = address;
		(*entry)->gpu_length = length;
	}
	pthread_mutex_unlock(&lock);
}

/*
 * Programs round a region out to whole pages, so it may cover small buffers that it was not made
 * for. Freeing one of those is no finding.
 */
static void report_if_covering(const void *entry, VISIT visit, void *context)
{
	const struct resource *region = *(const struct resource *const *)entry;
	const struct freeing *freed = context;

	if ((visit == postorder || visit == leaf) && region->gpu_length &&
	    (range_within(region->gpu_address, 1, freed->address, freed->length) ||
	     (freed->length >= GPU_PAGE &&
	      range_within(freed->address, 1, region->gpu_address, region->gpu_length))))
		efasim_finding(
			SIM_CHECK_GPU_FREED, freed->call, &region->origin,
			"%lu bytes of GPU memory at %#lx are freed while they are registered",
			(unsigned long)freed->length, (unsigned long)freed->address);
}

void efasim_check_gpu_freed(uint64_t address, uint64_t length, const char *call)
{
	if (!sim_checking(SIM_CHECK_GPU_FREED))
		return;
	pthread_mutex_lock(&lock);
	twalk_r(resources, report_if_covering, &(struct freeing){ address, length, call });
	pthread_mutex_unlock(&lock);
}

static void report_leak(void *entry)
{
	struct resource *resource = entry;

	efasim_finding(SIM_CHECK_LEAK, NULL, &resource->origin, "%s is still there at exit",
		       resource->what);
	free(resource);
}

void efasim_check_leaks(void)
{
	pthread_mutex_lock(&lock);
	tdestroy(resources, report_leak);
	resources = NULL;
	pthread_mutex_unlock(&lock);
}

/* The CUDA driver's lock serialises the writers of the table of unlanded copies. */
int efasim_check_copy_started(uint64_t address, uint64_t length)
{
	struct sim_process *self = sim_self();

	for (int i = 0; sim_checking(SIM_CHECK_UNLANDED) && i < SIM_UNLANDED_COPIES; i++) {
		if (atomic_load(&self->unlanded[i].end))
			continue;
		atomic_store(&self->unlanded[i].start, address);
		atomic_store(&self->unlanded[i].end, address + length);
		return i + 1;
	}
	return 0;
}

void efasim_check_copy_landed(int copy_id)
{
	if (copy_id)
		atomic_store(&sim_self()->unlanded[copy_id - 1].end, 0);
}

bool efasim_check_is_unlanded(const struct sim_process *owner, uint64_t address, uint64_t length)
{
	for (int i = 0; i < SIM_UNLANDED_COPIES; i++) {
		const uint64_t end = atomic_load(&owner->unlanded[i].end);

		/* Reading the end again shows that the start belongs to the same copy. */
		if (address < end && atomic_load(&owner->unlanded[i].start) < address + length &&
		    atomic_load(&owner->unlanded[i].end) == end)
			return true;
	}
	return false;
}

static void check_take_lock(void)
{
	pthread_mutex_lock(&lock);
}

static void check_drop_lock(void)
{
	pthread_mutex_unlock(&lock);
}

/* The resources that a child inherits are for the parent to destroy. */
static void check_after_fork_in_child(void)
{
	efasim_checks = 0;
	tdestroy(resources, free);
	resources = NULL;
	check_drop_lock();
}

__attribute__((constructor)) static void check_on_load(void)
{
	pthread_atfork(check_take_lock, check_drop_lock, check_after_fork_in_child);
}
