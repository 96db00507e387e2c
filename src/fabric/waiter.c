// SPDX-License-Identifier: BSD-2-Clause
#include "fabric/waiter.h"

#include "fabric/endpoint.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* Waking a thread takes longer than a round trip, so a wait first polls for a few round trips. */
#define SPIN_TIME (50 * MICROSECOND)

/* With this many members or fewer, none becomes dormant. */
#define FEW_MEMBERS 4

/* A review makes idle members dormant, and makes progress on one that is dormant. */
#define READS_PER_REVIEW 32

/* If more descriptors than this are readable, every member is armed again. */
#define READY_BATCH 16

static const uint8_t never_changes;
static const struct member no_member = { .watched = &never_changes };

/* @endpoint is the one whose completion channel @fd is, or NULL. */
static int waiter_watch_fd(const struct waiter *waiter, int fd, struct endpoint *endpoint)
{
	if (fd < 0 || epoll_ctl(waiter->epoll_fd, EPOLL_CTL_ADD, fd,
				&(struct epoll_event){ .events = EPOLLIN, .data.ptr = endpoint }))
		return log_error(errno, "a wait object cannot be set up: %s", strerror(errno));
	return 0;
}

int waiter_open(struct waiter *waiter, const struct domain *domain, enum fi_wait_obj kind)
{
	int status;

	*waiter = (struct waiter){ .lock.needed = domain->needs_locks,
				   .countdown = 1,
				   .kind = kind,
				   .epoll_fd = -1,
				   .event_fd = -1,
				   .timer_fd = -1 };
	if (kind == FI_WAIT_NONE || kind == FI_WAIT_YIELD)
		return 0;
	status = wait_object_check(kind);
	if (status)
		return status;
	waiter->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	waiter->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	waiter->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	status = waiter_watch_fd(waiter, waiter->event_fd, NULL);
	if (!status)
		status = waiter_watch_fd(waiter, waiter->timer_fd, NULL);
	if (status)
		waiter_close(waiter);
	return status;
}

void waiter_close(struct waiter *waiter)
{
	const int descriptors[] = { waiter->epoll_fd, waiter->event_fd, waiter->timer_fd };

	ASSERT(!waiter->member_count && !atomic_load(&waiter->bindings));
	wait_set_leave(&waiter->in_set);
	for (size_t i = 0; i < ARRAY_SIZE(descriptors); i++)
		if (descriptors[i] >= 0)
			close(descriptors[i]);
	free(waiter->members);
}

static size_t waiter_find_member(const struct waiter *waiter, const struct endpoint *endpoint)
{
	size_t position = 0;

	while (position < waiter->member_count && waiter->members[position].endpoint != endpoint)
		position++;
	return position;
}

/* Makes every member active, after a change that has moved their positions. */
static void waiter_reset_members(struct waiter *waiter)
{
	waiter->active_count = waiter->next_scan = waiter->member_count;
	for (size_t i = 0; waiter->members && i < SCAN_BATCH; i++)
		waiter->members[waiter->member_count + i] = no_member;
	if (!waiter->lock.needed)
		waiter->only = NULL;
}

/* An endpoint that has no completion channel is polled at short intervals; see arm_member(). */
static bool waiter_watches_channel(const struct waiter *waiter, const struct endpoint *endpoint)
{
	return waiter_can_sleep(waiter) && qp_descriptor(&endpoint->qp) >= 0;
}

static int waiter_append_member(struct waiter *waiter, struct endpoint *endpoint)
{
	struct member *members = realloc(waiter->members, (waiter->member_count + 1 + SCAN_BATCH) *
								  sizeof(*members));
	int status;

	if (!members)
		return -FI_ENOMEM;
	waiter->members = members;
	status = waiter_watches_channel(waiter, endpoint) ?
			 waiter_watch_fd(waiter, qp_descriptor(&endpoint->qp), endpoint) :
			 0;
	if (!status)
		members[waiter->member_count++] = (struct member){ .endpoint = endpoint };
	return status;
}

int waiter_add(struct waiter *waiter, struct endpoint *endpoint)
{
	int status = 0;

	lock_take(&waiter->lock);
	if (waiter_find_member(waiter, endpoint) == waiter->member_count)
		status = waiter_append_member(waiter, endpoint);
	waiter_reset_members(waiter);
	lock_drop(&waiter->lock);
	/* A thread that is already asleep has not armed the new member's CQ. */
	waiter_signal(waiter);
	return status;
}

void waiter_remove(struct waiter *waiter, struct endpoint *endpoint)
{
	size_t position;

	lock_take(&waiter->lock);
	position = waiter_find_member(waiter, endpoint);
	if (position < waiter->member_count) {
		waiter->members[position] = waiter->members[--waiter->member_count];
		waiter_reset_members(waiter);
		if (waiter_watches_channel(waiter, endpoint))
			epoll_ctl(waiter->epoll_fd, EPOLL_CTL_DEL, qp_descriptor(&endpoint->qp),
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

static void activate_member(struct waiter *waiter, size_t position)
{
	ASSERT(lock_is_held(&waiter->lock));
	ASSERT(position >= waiter->active_count && position < waiter->member_count);
	waiter->members[position].watched = NULL;
	swap_members(waiter, position, waiter->active_count++);
}

/* Activates the dormant members from @first to @end that have a CQE or called endpoint_wake(). */
static void activate_ready_members(struct waiter *waiter, size_t first, size_t end)
{
	for (size_t i = first; i < end; i++)
		if (member_has_cqe(&waiter->members[i]) ||
		    !endpoint_is_dormant(waiter->members[i].endpoint))
			activate_member(waiter, i);
}

static void scan_dormant(struct waiter *waiter, bool scan_all)
{
	size_t first = larger(waiter->next_scan, waiter->active_count), end = waiter->member_count;

	if (atomic_load_explicit(&waiter->has_wakeup, memory_order_relaxed))
		scan_all |= atomic_exchange(&waiter->has_wakeup, false);
	if (scan_all || first >= end || end - waiter->active_count <= SCAN_BATCH)
		first = waiter->active_count;
	if (!scan_all)
		end = smaller(first + SCAN_BATCH, end);
	waiter->next_scan = end < waiter->member_count ? end : 0;
	activate_ready_members(waiter, first, end);
}

/* Returns whether a member may be dormant: it is idle, and has had no CQE since its last review. */
static bool review_member(struct member *member, bool with_progress)
{
	struct endpoint *endpoint = member->endpoint;
	const uint8_t *before = member->watched;
	bool is_idle;

	lock_take(&endpoint->lock);
	if (with_progress)
		endpoint->kind->progress(endpoint);
	member->watched = qp_watch(&endpoint->qp, &member->value);
	is_idle = before && member->watched == before && endpoint->kind->is_idle(endpoint);
	if (!with_progress)
		member->armed_until = 0;
	if (is_idle)
		atomic_fetch_or(&endpoint->slow_path_flags, SLOW_PATH_DORMANT);
	lock_drop(&endpoint->lock);
	return is_idle;
}

/*
 * Each dormant member gets progress in turn, for events that neither change its byte nor wake it: a
 * message through shm from a sender that is not in the AV, or an overrun of its CQ.
 */
static void waiter_review(struct waiter *waiter)
{
	size_t turn = larger(waiter->next_turn, waiter->active_count);

	waiter->countdown = waiter->members ? READS_PER_REVIEW : 1;
	if (!waiter->members || waiter->member_count <= FEW_MEMBERS)
		return;
	if (turn >= waiter->member_count)
		turn = waiter->active_count;
	waiter->next_turn = turn + 1;
	if (turn < waiter->member_count && !review_member(&waiter->members[turn], true))
		activate_member(waiter, turn);
	for (size_t i = waiter->active_count; i--;)
		if (review_member(&waiter->members[i], false))
			swap_members(waiter, i, --waiter->active_count);
}

static void waiter_progress_members(struct waiter *waiter, bool scan_all)
{
	lock_take(&waiter->lock);
	ASSERT(waiter->active_count <= waiter->member_count);
	if (waiter->active_count < waiter->member_count)
		scan_dormant(waiter, scan_all);
	for (size_t i = 0; i < waiter->active_count; i++) {
		struct endpoint *endpoint = waiter->members[i].endpoint;

		lock_take(&endpoint->lock);
		endpoint->kind->progress(endpoint);
		lock_drop(&endpoint->lock);
	}
	if (unlikely(!--waiter->countdown))
		waiter_review(waiter);
	lock_drop(&waiter->lock);
}

void waiter_progress(struct waiter *waiter)
{
	waiter_progress_members(waiter, false);
}

/* Arms the endpoint's CQ. Returns the time at which it needs progress even without a CQE. */
static uint64_t arm_member(struct endpoint *endpoint)
{
	uint64_t deadline;
	bool armed;

	lock_take(&endpoint->lock);
	armed = qp_arm(&endpoint->qp);
	/* CQEs from before the arming raise no event, and one pass may not read them all. */
	deadline = endpoint->kind->progress(endpoint) ? 0 : endpoint->kind->deadline(endpoint);
	/* That pass may have left requests for which libibverbs had no room. */
	armed &= !qp_has_deferred(&endpoint->qp);
	lock_drop(&endpoint->lock);
	return armed ? deadline : smaller(deadline, time_now() + MILLISECOND);
}

/* A CQ stays armed until its event comes, and that may be some time after its CQE was read. */
static void waiter_note_events(struct waiter *waiter)
{
	struct epoll_event ready[READY_BATCH];
	const int count = epoll_wait(waiter->epoll_fd, ready, READY_BATCH, 0);

	if (count < 0 || count == READY_BATCH) {
		for (size_t i = 0; i < waiter->member_count; i++)
			waiter->members[i].armed_until = 0;
		return;
	}
	for (int i = 0; i < count; i++)
		if (ready[i].data.ptr)
			waiter->members[waiter_find_member(waiter, ready[i].data.ptr)].armed_until =
				0;
}

/* Arming takes a system call, which a dormant member is spared. Returns the earliest deadline. */
static uint64_t arm_members(struct waiter *waiter)
{
	const uint64_t now = time_now();
	uint64_t deadline = NEVER;

	if (waiter->active_count < waiter->member_count)
		waiter_note_events(waiter);
	for (size_t i = 0; i < waiter->member_count; i++) {
		struct member *member = &waiter->members[i];

		if (i < waiter->active_count || member->armed_until <= now ||
		    member_has_cqe(member) || !endpoint_is_dormant(member->endpoint))
			member->armed_until = arm_member(member->endpoint);
		deadline = smaller(deadline, member->armed_until);
	}
	return deadline;
}

void waiter_arm(struct waiter *waiter)
{
	struct itimerspec alarm = { 0 };
	uint64_t deadline;
	eventfd_t signals;

	lock_take(&waiter->lock);
	/* The eventfd is not reset while a sleeper may still have to see the last signal. */
	if (!atomic_load(&waiter->sleepers))
		eventfd_read(waiter->event_fd, &signals);
	atomic_store(&waiter->armed, true);
	atomic_thread_fence(memory_order_seq_cst);
	deadline = arm_members(waiter);
	if (deadline != NEVER) {
		const uint64_t now = time_now(), delay = deadline > now ? deadline - now : 1;

		alarm.it_value = (struct timespec){ .tv_sec = (time_t)(delay / SECOND),
						    .tv_nsec = (long)(delay % SECOND) };
	}
	timerfd_settime(waiter->timer_fd, 0, &alarm, NULL);
	lock_drop(&waiter->lock);
}

void waiter_signal_slow(struct waiter *waiter)
{
	/* This pairs with the fence in waiter_arm(): we see it armed, or it sees our new event. */
	atomic_thread_fence(memory_order_seq_cst);
	if (atomic_load(&waiter->armed) && atomic_exchange(&waiter->armed, false))
		eventfd_write(waiter->event_fd, 1);
}

/* Returns false if a signal handler ended the sleep. */
static bool waiter_sleep(struct waiter *waiter, uint64_t deadline, bool (*is_over)(void *argument),
			 void *argument)
{
	bool is_undisturbed = true;

	waiter_arm(waiter);
	atomic_fetch_add(&waiter->sleepers, 1);
	if (atomic_load(&waiter->armed) && !is_over(argument))
		is_undisturbed = wait_object_sleep(waiter->epoll_fd, deadline);
	atomic_fetch_sub(&waiter->sleepers, 1);
	return is_undisturbed;
}

enum wait_result waiter_wait(struct waiter *waiter, uint64_t deadline,
			     bool (*is_over)(void *argument), void *argument)
{
	const uint64_t start = time_now();

	for (;;) {
		uint64_t now;

		waiter_progress_members(waiter, true);
		if (is_over(argument))
			return WAIT_IS_OVER;
		now = time_now();
		if (now >= deadline)
			return WAIT_TIMED_OUT;
		if (now - start < SPIN_TIME)
			continue;
		if (!waiter_can_sleep(waiter))
			sched_yield();
		else if (!waiter_sleep(waiter, deadline, is_over, argument))
			return WAIT_INTERRUPTED;
	}
}
