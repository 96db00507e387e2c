// SPDX-License-Identifier: BSD-2-Clause
/*
 * The event queues of fi_eq(3). Every control call of this provider is synchronous, and every error
 * goes to a completion queue, so an event queue holds only what the application writes to it.
 */
#include "fabric/domain.h"
#include "fabric/ops.h"

#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct event {
	struct list link;
	uint32_t type;
	size_t size;
	uint8_t data[];
};

struct eq {
	struct fid_eq fid;
	struct fabric *fabric;
	enum fi_wait_obj kind;
	int not_empty; /* an eventfd that is readable while there is an event */
	pthread_mutex_t lock;
	struct list events;
};

static struct eq *eq_of(const struct fid *fid)
{
	return container_of(fid, struct eq, fid.fid);
}

static ssize_t eq_write(struct fid_eq *fid, uint32_t type, const void *data, size_t size,
			uint64_t flags)
{
	struct event *event = malloc(sizeof(*event) + size);
	struct eq *eq = eq_of(&fid->fid);

	if (!event)
		return -FI_ENOMEM;
	event->type = type;
	event->size = size;
	if (size)
		memcpy(event->data, data, size);
	pthread_mutex_lock(&eq->lock);
	list_append(&eq->events, &event->link);
	eventfd_write(eq->not_empty, 1);
	pthread_mutex_unlock(&eq->lock);
	return (ssize_t)size;
}

static ssize_t eq_take(struct eq *eq, uint32_t *type, void *data, size_t size, uint64_t flags)
{
	struct event *event = list_first(&eq->events, struct event, link);
	eventfd_t count;

	if (list_is_empty(&eq->events))
		return -FI_EAGAIN;
	if (size < event->size)
		return -FI_ETOOSMALL;
	size = event->size;
	if (type)
		*type = event->type;
	if (size)
		memcpy(data, event->data, size);
	if (!(flags & FI_PEEK)) {
		list_unlink(&event->link);
		free(event);
	}
	if (list_is_empty(&eq->events))
		eventfd_read(eq->not_empty, &count);
	return (ssize_t)size;
}

static ssize_t eq_read(struct fid_eq *fid, uint32_t *type, void *data, size_t size, uint64_t flags)
{
	struct eq *eq = eq_of(&fid->fid);
	ssize_t result;

	pthread_mutex_lock(&eq->lock);
	result = eq_take(eq, type, data, size, flags);
	pthread_mutex_unlock(&eq->lock);
	return result;
}

static ssize_t eq_sread(struct fid_eq *fid, uint32_t *type, void *data, size_t size, int timeout_ms,
			uint64_t flags)
{
	const uint64_t deadline =
		timeout_ms < 0 ? NEVER : time_now() + (uint64_t)timeout_ms * MILLISECOND;
	struct pollfd not_empty = { .fd = eq_of(&fid->fid)->not_empty, .events = POLLIN };
	ssize_t result;
	uint64_t now;

	if (eq_of(&fid->fid)->kind == FI_WAIT_NONE)
		return log_error(FI_ENOSYS, "this event queue was opened without a wait object");
	while ((result = eq_read(fid, type, data, size, flags)) == -FI_EAGAIN &&
	       (now = time_now()) < deadline)
		if (poll(&not_empty, 1,
			 (int)smaller((deadline - now - 1) / MILLISECOND + 1, INT_MAX)) < 0)
			break;
	return result;
}

static ssize_t eq_readerr(struct fid_eq *fid, struct fi_eq_err_entry *entry, uint64_t flags)
{
	return -FI_EAGAIN;
}

static const char *eq_strerror(struct fid_eq *fid, int error, const void *data, char *text,
			       size_t size)
{
	if (!text || !size)
		return fi_strerror(error);
	snprintf(text, size, "%s", fi_strerror(error));
	return text;
}

int eq_try_wait(struct fid *fid)
{
	struct pollfd not_empty = { .fd = eq_of(fid)->not_empty, .events = POLLIN };

	return poll(&not_empty, 1, 0) ? -FI_EAGAIN : 0;
}

static int eq_control(struct fid *fid, int command, void *argument)
{
	const struct eq *eq = eq_of(fid);

	if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)argument =
			eq->kind == FI_WAIT_NONE ? FI_WAIT_NONE : FI_WAIT_FD;
	else if (command == FI_GETWAIT && eq->kind != FI_WAIT_NONE)
		*(int *)argument = eq->not_empty;
	else
		return command == FI_GETWAIT ? -FI_ENODATA : -FI_ENOSYS;
	return 0;
}

static int eq_close(struct fid *fid)
{
	struct eq *eq = eq_of(fid);

	list_for_each(event, &eq->events, struct event, link)
		free(event);
	close(eq->not_empty);
	reference_put(&eq->fabric->users);
	free(eq);
	return 0;
}

static DEFINE_OPS(fi_ops, fid_ops, .close = eq_close, .control = eq_control);
static DEFINE_OPS(fi_ops_eq, eq_ops, .read = eq_read, .readerr = eq_readerr, .write = eq_write,
		  .sread = eq_sread, .strerror = eq_strerror);

int eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **fid, void *context)
{
	struct eq *eq;

	if (!attr || attr->flags & ~(FI_WRITE | FI_AFFINITY))
		return log_error(FI_EINVAL, "an event queue takes only FI_WRITE and FI_AFFINITY");
	if (attr->wait_obj == FI_WAIT_SET || attr->wait_obj == FI_WAIT_MUTEX_COND ||
	    attr->wait_obj > FI_WAIT_YIELD)
		return log_error(
			FI_ENOSYS,
			"a wait object must be FI_WAIT_UNSPEC, FI_WAIT_FD or FI_WAIT_YIELD");
	eq = calloc(1, sizeof(*eq));
	if (!eq)
		return -FI_ENOMEM;
	eq->not_empty = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (eq->not_empty < 0) {
		free(eq);
		return -FI_EMFILE;
	}
	eq->fid =
		(struct fid_eq){ .fid = FID_INIT(FI_CLASS_EQ, context, &fid_ops), .ops = &eq_ops };
	eq->fabric = container_of(fabric, struct fabric, fid);
	eq->kind = attr->wait_obj;
	pthread_mutex_init(&eq->lock, NULL);
	list_init(&eq->events);
	atomic_fetch_add(&eq->fabric->users, 1);
	*fid = &eq->fid;
	return 0;
}
