// SPDX-License-Identifier: BSD-2-Clause
#include "device/hw_counters.h"

#include "base/clock.h"
#include "cluster/cluster.h"
#include "device/hw_counter_table.h"
#include "device/lock.h"
#include "device/sysfs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#define LIFESPAN SECOND

static struct sim_ah *uncounted;

/*
 * Adds @amount to a counter's file, which only grows, so a reader without the lock never finds it
 * empty.
 */
static void hw_counter_add(uint32_t nic, const char *name, uint64_t amount)
{
	char folder[PATH_MAX], path[PATH_MAX], text[32] = "";
	int fd;

	if (sysfs_counters_folder(folder, nic) || efasim_path(path, "%s/%s", folder, name))
		return;
	fd = openat(AT_FDCWD, path, O_RDWR | O_CLOEXEC | (amount ? 0 : O_CREAT | O_EXCL), 0600);
	if (fd < 0)
		return;
	if (!flock(fd, LOCK_EX) && pread(fd, text, sizeof(text) - 1, 0) >= 0)
		dprintf(fd, "%" PRIu64 "\n", (uint64_t)strtoull(text, NULL, 10) + amount);
	/* A child that was forked meanwhile would otherwise keep the lock. */
	flock(fd, LOCK_UN);
	close(fd);
}

static void hw_counters_flush_ah(struct sim_ah *ah)
{
	for (size_t i = 0; i < ARRAY_SIZE(hw_counters); i++) {
		const struct sim_traffic *traffic = &ah->uncounted[hw_counters[i].operation];
		const uint64_t amount =
			hw_counters[i].of_bytes ? traffic->bytes : traffic->requests;

		if (amount)
			hw_counter_add(hw_counters[i].at_target ? ah->destination :
								  ah->pd->device->nic_id,
				       hw_counters[i].name, amount);
	}
	memset(ah->uncounted, 0, sizeof(ah->uncounted));
	ah->has_uncounted = false;
}

void hw_counters_flush(void)
{
	for (; uncounted; uncounted = uncounted->next_uncounted)
		hw_counters_flush_ah(uncounted);
}

static void flush_when_due(struct sim_event *event, uint64_t now)
{
	if (!engine_try_lock()) {
		efasim_event_schedule(event, now + MILLISECOND);
		return;
	}
	hw_counters_flush();
	engine_unlock();
}

void hw_counters_enlist(struct sim_ah *ah)
{
	static struct sim_event flush = { .run = flush_when_due };

	if (!uncounted)
		efasim_event_schedule(&flush, sim_clock_peek() + LIFESPAN);
	ah->has_uncounted = true;
	ah->next_uncounted = uncounted;
	uncounted = ah;
}

void hw_counters_create(const struct sim_device *device)
{
	char folder[PATH_MAX];

	if (sysfs_counters_folder(folder, device->nic_id) || efasim_make_folders(folder))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(hw_counters); i++)
		if (hw_counter_exists(&hw_counters[i], device->profile))
			hw_counter_add(device->nic_id, hw_counters[i].name, 0);
}

static void hw_counters_after_fork_in_child(void)
{
	uncounted = NULL;
}

__attribute__((constructor)) static void hw_counters_on_load(void)
{
	pthread_atfork(NULL, NULL, hw_counters_after_fork_in_child);
}
