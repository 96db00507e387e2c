// SPDX-License-Identifier: BSD-2-Clause
#include "fabric/wait_set.h"

#include "fabric/domain.h"
#include "fabric/ops.h"

#include <sys/epoll.h>
#include <unistd.h>

struct wait_set {
	struct fid_wait fid;
	struct fabric *fabric;
	enum fi_wait_obj kind;
	int epoll_fd;
	pid_t owner;	      /* a forked child shares the epoll set, and must not change it */
	pthread_mutex_t lock; /* taken before any other */
	struct list members;
};

static struct wait_set *wait_set_of(const struct fid *fid)
{
	return container_of(fid, struct wait_set, fid.fid);
}

int wait_set_join(struct fid_wait *set_fid, struct wait_set_member *member, struct fid *fid, int fd,
		  int (*try_wait)(struct fid *fid))
{
	struct wait_set *set;

	if (!set_fid || set_fid->fid.fclass != FI_CLASS_WAIT)
		return log_error(FI_EINVAL, "FI_WAIT_SET needs a wait set");
	set = wait_set_of(&set_fid->fid);
	if (epoll_ctl(set->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ .events = EPOLLIN }))
		return log_error(errno, "a wait set cannot take a member: %s", strerror(errno));
	*member =
		(struct wait_set_member){ .set = set, .fid = fid, .fd = fd, .try_wait = try_wait };
	pthread_mutex_lock(&set->lock);
	list_append(&set->members, &member->link);
	pthread_mutex_unlock(&set->lock);
	return 0;
}

void wait_set_leave(struct wait_set_member *member)
{
	struct wait_set *set = member->set;

	if (!set)
		return;
	if (set->owner != getpid()) {
		list_unlink(&member->link);
		return;
	}
	epoll_ctl(set->epoll_fd, EPOLL_CTL_DEL, member->fd, NULL);
	pthread_mutex_lock(&set->lock);
	list_unlink(&member->link);
	pthread_mutex_unlock(&set->lock);
}

/* Every member is tried, since that is what makes progress on it. */
int wait_set_try_wait(struct fid *fid)
{
	struct wait_set *set = wait_set_of(fid);
	int status = 0;

	pthread_mutex_lock(&set->lock);
	list_for_each(member, &set->members, struct wait_set_member, link) {
		const int found = member->try_wait(member->fid);

		status = status ? status : found;
	}
	pthread_mutex_unlock(&set->lock);
	return status;
}

/* A descriptor also becomes readable when an endpoint only needs progress, so the wait goes on. */
static int wait_set_wait(struct fid_wait *fid, int timeout_ms)
{
	const uint64_t deadline = wait_deadline(timeout_ms);
	int status;

	while (!(status = wait_set_try_wait(&fid->fid))) {
		if (time_now() >= deadline)
			return -FI_ETIMEDOUT;
		if (!wait_object_sleep(wait_set_of(&fid->fid)->epoll_fd, deadline))
			return -FI_EINTR;
	}
	return status == -FI_EAGAIN ? 0 : status;
}

static int wait_set_control(struct fid *fid, int command, void *argument)
{
	return wait_object_control(wait_set_of(fid)->kind, wait_set_of(fid)->epoll_fd, command,
				   argument);
}

static int wait_set_close(struct fid *fid)
{
	struct wait_set *set = wait_set_of(fid);

	if (set->owner != getpid())
		return 0;
	if (!list_is_empty(&set->members))
		return log_error(FI_EBUSY, "the wait set still has a queue or a counter");
	close(set->epoll_fd);
	reference_put(&set->fabric->users);
	free(set);
	return 0;
}

static DEFINE_OPS(fi_ops, fid_ops, .close = wait_set_close, .control = wait_set_control);
static DEFINE_OPS(fi_ops_wait, wait_set_ops, .wait = wait_set_wait);

int wait_set_open(struct fid_fabric *fabric, struct fi_wait_attr *attr, struct fid_wait **fid)
{
	struct wait_set *set;
	int epoll_fd;

	if (!attr || attr->flags || attr->wait_obj == FI_WAIT_NONE ||
	    attr->wait_obj == FI_WAIT_SET || wait_object_check(attr->wait_obj))
		return log_error(FI_EINVAL,
				 "a wait set needs a wait object of its own, and no flags");
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_fd < 0)
		return log_error(errno, "a wait set cannot be opened: %s", strerror(errno));
	set = malloc(sizeof(*set));
	if (!set) {
		close(epoll_fd);
		return -FI_ENOMEM;
	}
	*set = (struct wait_set){
		.fid = { .fid = FID_INIT(FI_CLASS_WAIT, NULL, &fid_ops), .ops = &wait_set_ops },
		.fabric = container_of(fabric, struct fabric, fid),
		.kind = attr->wait_obj,
		.epoll_fd = epoll_fd,
		.owner = getpid(),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	list_init(&set->members);
	atomic_fetch_add(&set->fabric->users, 1);
	*fid = &set->fid;
	return 0;
}
