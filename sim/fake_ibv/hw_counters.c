// SPDX-License-Identifier: BSD-2-Clause
#include "fake_ibv/hw_counters.h"

#include "core/cluster.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

/* The kernel driver's names. Those of packets on the wire are left out, as there is no wire. */
static const struct {
	const char *name;
	enum sim_operation operation;
	bool at_target, of_bytes;
} counters[] = {
	{ "send_wrs", SIM_SEND, false, false },
	{ "send_bytes", SIM_SEND, false, true },
	{ "recv_wrs", SIM_SEND, true, false },
	{ "recv_bytes", SIM_SEND, true, true },
	{ "rdma_read_wrs", SIM_READ, false, false },
	{ "rdma_read_bytes", SIM_READ, false, true },
	{ "rdma_read_resp_bytes", SIM_READ, true, true },
	{ "rdma_write_wrs", SIM_WRITE, false, false },
	{ "rdma_write_bytes", SIM_WRITE, false, true },
	{ "rdma_write_recv_bytes", SIM_WRITE, true, true },
};

/* A file only ever grows, so a reader that takes no lock never finds it empty. */
static void add(uint32_t nic, const char *name, uint64_t amount)
{
	char folder[PATH_MAX], path[PATH_MAX], text[32] = "";
	int fd;

	if (sysfs_counters_folder(folder, nic) || efasim_path(path, "%s/%s", folder, name))
		return;
	fd = open(path, O_RDWR | O_CLOEXEC | (amount ? 0 : O_CREAT | O_EXCL), 0600);
	if (fd < 0)
		return;
	if (!flock(fd, LOCK_EX) && pread(fd, text, sizeof(text) - 1, 0) >= 0)
		dprintf(fd, "%" PRIu64 "\n", (uint64_t)strtoull(text, NULL, 10) + amount);
	/* A child that was forked meanwhile would otherwise keep the lock. */
	flock(fd, LOCK_UN);
	close(fd);
}

static void count_link(uint32_t own_nic, struct sim_link *link)
{
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
		const struct sim_traffic *traffic = &link->uncounted[counters[i].operation];
		const uint64_t amount = counters[i].of_bytes ? traffic->bytes : traffic->requests;

		if (amount)
			add(counters[i].at_target ? link->nic_id : own_nic, counters[i].name,
			    amount);
	}
	memset(link->uncounted, 0, sizeof(link->uncounted));
}

static void count_links(struct sim_send_queue *send)
{
	for (uint32_t i = 0; i < send->links.buckets; i++)
		for (struct sim_link *link = send->links.table[i]; link; link = link->next)
			count_link(send->links.own_nic, link);
	send->has_uncounted = false;
}

static void count_when_due(struct sim_event *event, uint64_t now)
{
	struct sim_send_queue *send = OWNER_OF(event, struct sim_send_queue, counting);

	if (!sim_try_lock(&send->lock)) {
		efasim_event_schedule(event, now + MILLISECOND);
		return;
	}
	count_links(send);
	sim_unlock(&send->lock);
}

void hw_counters_init(struct sim_qp *qp)
{
	char folder[PATH_MAX];

	qp->send.counting.run = count_when_due;
	if (sysfs_counters_folder(folder, qp->context->nic_id) || efasim_make_folders(folder))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
		if (counters[i].operation != SIM_WRITE || qp->context->profile->rdma_write)
			add(qp->context->nic_id, counters[i].name, 0);
}

void hw_counters_finish(struct sim_qp *qp)
{
	efasim_event_cancel(&qp->send.counting);
	count_links(&qp->send);
}
