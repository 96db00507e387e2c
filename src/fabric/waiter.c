// SPDX-License-Identifier: BSD-2-Clause
#include "fabric/waiter.h"

#include "fabric/endpoint.h"

#include <limits.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* Waking takes longer than a round trip, so a wait begins by spinning for a few of those. */
#define SPIN_TIME (50 * MICROSECOND)

/* So few members are all driven by each read. */
#define FEW_MEMBERS 4

/* A review lets idle members doze, and drives one that dozes. */
#define READS_PER_REVIEW 32

static const uint8_t never_changes;
static const struct member no_member = { .watched = &never_changes };

static int watch(const struct waiter *waiter, int fd)
{
	if (fd < 0 || epoll_ctl(waiter->poller, EPOLL_CTL_ADD, fd,
				&(struct epoll_event){ .events = EPOLLIN }))
		return refuse(errno, "cannot set up a wait object: %s", strerror(errno));
	return 0;
}

int waiter_open(struct waiter *waiter, const struct domain *domain, enum fi_wait_obj kind)
{
	int status;

	*waiter = (struct waiter){ .lock.needed = domain->needs_locks,
				   .countdown = 1,
				   .kind = kind,
				   .poller = -1,
				   .bell = -1,
				   .timer = -1 };
	if (kind == FI_WAIT_NONE || kind == FI_WAIT_YIELD)
		return 0;
	if (kind != FI_WAIT_UNSPEC && kind != FI_WAIT_FD)
		return refuse(FI_ENOSYS,
			      "a wait object must be FI_WAIT_UNSPEC, FI_WAIT_FD or FI_WAIT_YIELD");
	waiter->poller = epoll_create1(EPOLL_CLOEXEC);
	waiter->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	waiter->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	status = watch(waiter, waiter->bell);
	if (!status)
		status = watch(waiter, waiter->timer);
	if (status)
		waiter_close(waiter);
	return status;
}

void waiter_close(struct waiter *waiter)
{
	const int descriptors[] = { waiter->poller, waiter->bell, waiter->timer };

	for (size_t i = 0; i < ARRAY_SIZE(descriptors); i++)
		if (descriptors[i] >= 0)
			close(descriptors[i]);
	free(waiter->members);
}

static size_t position_of(const struct waiter *waiter, const struct endpoint *endpoint)
{
	size_t position = 0;

	while (position < waiter->member_count && waiter->members[position].endpoint != endpoint)
		position++;
	return position;
}

/* Wakes every member, as their positions have changed. */
static void note_membership(struct waiter *waiter)
{
	waiter->awake_count = waiter->next_glance = waiter->member_count;
	for (size_t i = 0; waiter->members && i < GLANCES; i++)
		waiter->members[waiter->member_count + i] = no_member;
	if (!waiter->lock.needed)
		waiter->only = NULL;
}

static int add_member(struct waiter *waiter, struct endpoint *endpoint)
{
	struct member *members =
		realloc(waiter->members, (waiter->member_count + 1 + GLANCES) * sizeof(*members));
	int status;

	if (!members)
		return -FI_ENOMEM;
	waiter->members = members;
	status = waiter_can_sleep(waiter) ? watch(waiter, qp_descriptor(&endpoint->qp)) : 0;
	if (!status)
		members[waiter->member_count++] = (struct member){ .endpoint = endpoint };
	return status;
}

int waiter_add(struct waiter *waiter, struct endpoint *endpoint)
{
	int status = 0;

	lock_take(&waiter->lock);
	if (position_of(waiter, endpoint) == waiter->member_count)
		status = add_member(waiter, endpoint);
	note_membership(waiter);
	lock_drop(&waiter->lock);
	/* Whoever is asleep has not armed this one. */
	waiter_ring(waiter);
	return status;
}

void waiter_remove(struct waiter *waiter, struct endpoint *endpoint)
{
	size_t position;

	lock_take(&waiter->lock);
	position = position_of(waiter, endpoint);
	if (position < waiter->member_count) {
		waiter->members[position] = waiter->members[--waiter->member_count];
		note_membership(waiter);
		/* A forked child shares the set with its parent. */
		if (waiter_can_sleep(waiter) && !nic_is_inherited(endpoint_nic(endpoint)))
			epoll_ctl(waiter->poller, EPOLL_CTL_DEL, qp_descriptor(&endpoint->qp),
				  NULL);
	}
	lock_drop(&waiter->lock);
}

static void swap_members(struct waiter *waiter, size_t first, size_t second)
{
	const struct member member = waiter->members[first];

	waiter->members[first] = waiter->members[second];
	waiter->members[second] = member;
}

static void wake_member(struct waiter *waiter, size_t position)
{
	waiter->members[position].watched = NULL;
	swap_members(waiter, position, waiter->awake_count++);
}

/* Wakes those of the dozing members from @first to @end that have a CQE, or have asked for it. */
static void wake_members(struct waiter *waiter, size_t first, size_t end)
{
	for (size_t i = first; i < end; i++)
		if (member_has_cqe(&waiter->members[i]) ||
		    !endpoint_is_dozing(waiter->members[i].endpoint))
			wake_member(waiter, i);
}

static void glance_at_dozing(struct waiter *waiter, bool at_all)
{
	size_t first = larger(waiter->next_glance, waiter->awake_count), end = waiter->member_count;

	if (atomic_load_explicit(&waiter->has_woken, memory_order_relaxed))
		at_all |= atomic_exchange(&waiter->has_woken, false);
	if (at_all || first >= end || end - waiter->awake_count <= GLANCES)
		first = waiter->awake_count;
	if (!at_all)
		end = smaller(first + GLANCES, end);
	waiter->next_glance = end < waiter->member_count ? end : 0;
	wake_members(waiter, first, end);
}

/* Returns whether a member may doze: it is idle, and has had no CQE since it was last asked. */
static bool review_member(struct member *member, bool drive)
{
	struct endpoint *endpoint = member->endpoint;
	const uint8_t *before = member->watched;
	bool may_doze;

	lock_take(&endpoint->lock);
	if (drive)
		endpoint->kind->progress(endpoint);
	member->watched = qp_watch(&endpoint->qp, &member->value);
	may_doze = before && member->watched == before && endpoint->kind->is_idle(endpoint);
	if (may_doze)
		atomic_fetch_or(&endpoint->hindrances, HINDRANCE_DOZING);
	lock_drop(&endpoint->lock);
	return may_doze;
}

/*
 * Each dozing member is driven in its turn, for what neither changes its byte nor wakes it: a
 * stranger's message through shm, or a CQ that has gone round since the byte was chosen.
 */
static void review(struct waiter *waiter)
{
	size_t turn = larger(waiter->next_turn, waiter->awake_count);

	waiter->countdown = waiter->members ? READS_PER_REVIEW : 1;
	if (!waiter->members || waiter->member_count <= FEW_MEMBERS)
		return;
	if (turn >= waiter->member_count)
		turn = waiter->awake_count;
	waiter->next_turn = turn + 1;
	if (turn < waiter->member_count && !review_member(&waiter->members[turn], true))
		wake_member(waiter, turn);
	for (size_t i = waiter->awake_count; i--;)
		if (review_member(&waiter->members[i], false))
			swap_members(waiter, i, --waiter->awake_count);
}

static void drive_members(struct waiter *waiter, bool glance_at_all)
{
	lock_take(&waiter->lock);
	if (waiter->awake_count < waiter->member_count)
		glance_at_dozing(waiter, glance_at_all);
	for (size_t i = 0; i < waiter->awake_count; i++) {
		struct endpoint *endpoint = waiter->members[i].endpoint;

		lock_take(&endpoint->lock);
		endpoint->kind->progress(endpoint);
		lock_drop(&endpoint->lock);
	}
	if (unlikely(!--waiter->countdown))
		review(waiter);
	lock_drop(&waiter->lock);
}

void waiter_progress(struct waiter *waiter)
{
	drive_members(waiter, false);
}

/* Returns when the endpoint next needs progress, if its device has nothing to say before. */
static uint64_t arm_member(struct endpoint *endpoint)
{
	uint64_t deadline;
	bool armed;

	lock_take(&endpoint->lock);
	armed = qp_arm(&endpoint->qp);
	/* What came before the arming raises no event, and one pass may not get through it all. */
	deadline = endpoint->kind->progress(endpoint) ? 0 : endpoint->kind->deadline(endpoint);
	/* The pass may have left verbs with requests that it had no room for. */
	armed &= !qp_has_deferred(&endpoint->qp);
	lock_drop(&endpoint->lock);
	return armed ? deadline : smaller(deadline, time_now() + MILLISECOND);
}

void waiter_arm(struct waiter *waiter)
{
	struct itimerspec alarm = { 0 };
	uint64_t deadline = NEVER;
	eventfd_t rings;

	lock_take(&waiter->lock);
	/* Another thread may not have woken from the last ring yet. */
	if (!atomic_load(&waiter->sleepers))
		eventfd_read(waiter->bell, &rings);
	atomic_store(&waiter->armed, true);
	atomic_thread_fence(memory_order_seq_cst);
	for (size_t i = 0; i < waiter->member_count; i++)
		deadline = smaller(deadline, arm_member(waiter->members[i].endpoint));
	if (deadline != NEVER) {
		const uint64_t now = time_now(), delay = deadline > now ? deadline - now : 1;

		alarm.it_value =
			(struct timespec){ (time_t)(delay / SECOND), (long)(delay % SECOND) };
	}
	timerfd_settime(waiter->timer, 0, &alarm, NULL);
	lock_drop(&waiter->lock);
}

void waiter_ring_slowly(struct waiter *waiter)
{
	/* Pairs with the fence in waiter_arm(): either we see it armed, or it sees what we did. */
	atomic_thread_fence(memory_order_seq_cst);
	if (atomic_load(&waiter->armed) && atomic_exchange(&waiter->armed, false))
		eventfd_write(waiter->bell, 1);
}

static void sleep_until(struct waiter *waiter, uint64_t deadline, bool (*is_over)(void *argument),
			void *argument)
{
	struct pollfd set = { waiter->poller, POLLIN, 0 };
	uint64_t now;

	waiter_arm(waiter);
	atomic_fetch_add(&waiter->sleepers, 1);
	now = time_now();
	if (now < deadline && atomic_load(&waiter->armed) && !is_over(argument))
		poll(&set, 1, (int)smaller((deadline - now - 1) / MILLISECOND + 1, INT_MAX));
	atomic_fetch_sub(&waiter->sleepers, 1);
}

bool waiter_wait(struct waiter *waiter, int timeout_ms, bool (*is_over)(void *argument),
		 void *argument)
{
	const uint64_t start = time_now();
	const uint64_t deadline =
		timeout_ms < 0 ? NEVER : start + (uint64_t)timeout_ms * MILLISECOND;

	for (;;) {
		uint64_t now;

		drive_members(waiter, true);
		if (is_over(argument))
			return true;
		now = time_now();
		if (now >= deadline)
			return false;
		if (now - start < SPIN_TIME)
			continue;
		if (waiter_can_sleep(waiter))
			sleep_until(waiter, deadline, is_over, argument);
		else
			sched_yield();
	}
}

int waiter_control(const struct waiter *waiter, int command, void *argument)
{
	if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)argument =
			waiter_can_sleep(waiter) ? FI_WAIT_FD : waiter->kind;
	else if (command == FI_GETWAIT && waiter_can_sleep(waiter))
		*(int *)argument = waiter->poller;
	else
		return command == FI_GETWAIT ? -FI_ENODATA : -FI_ENOSYS;
	return 0;
}
