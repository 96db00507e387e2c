// SPDX-License-Identifier: BSD-2-Clause
#include "fabric/eq.h"

#include "fabric/domain.h"
#include "fabric/ops.h"
#include "nic/status.h"

#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define MAX_ERRORS 1024

struct error {
	struct list link;
	struct fid *source;
	void *context;
	int status;
	char text[];
};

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
	int not_empty; /* an eventfd that is readable while there is an event or an error */
	atomic_uint references; /* from bindings, and from the application until it closes the EQ */

	pthread_mutex_t lock;
	bool is_closed;
	struct list events, errors;
	size_t error_count;
	struct error *last_error; /* its text is the application's until the next fi_eq_readerr() */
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

static void eq_reset_if_empty(const struct eq *eq)
{
	eventfd_t count;

	if (list_is_empty(&eq->events) && list_is_empty(&eq->errors))
		eventfd_read(eq->not_empty, &count);
}

static ssize_t eq_take(struct eq *eq, uint32_t *type, void *data, size_t size, uint64_t flags)
{
	struct event *event = list_first(&eq->events, struct event, link);

	if (!list_is_empty(&eq->errors))
		return -FI_EAVAIL;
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
	eq_reset_if_empty(eq);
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

bool eq_write_error(struct eq *eq, struct fid *source, int status, const char *text)
{
	const size_t size = strlen(text) + 1;
	struct error *error = eq ? malloc(sizeof(*error) + size) : NULL;
	bool has_room;

	if (!error)
		return false;
	*error = (struct error){ .source = source, .context = source->context, .status = status };
	memcpy(error->text, text, size);
	pthread_mutex_lock(&eq->lock);
	has_room = !eq->is_closed && eq->error_count < MAX_ERRORS;
	if (has_room) {
		list_append(&eq->errors, &error->link);
		eq->error_count++;
		eventfd_write(eq->not_empty, 1);
	} else {
		free(error);
	}
	pthread_mutex_unlock(&eq->lock);
	return has_room;
}

void eq_forget_source(struct eq *eq, const struct fid *source)
{
	if (!eq)
		return;
	pthread_mutex_lock(&eq->lock);
	list_for_each(error, &eq->errors, struct error, link)
		if (error->source == source)
			error->source = NULL;
	pthread_mutex_unlock(&eq->lock);
}

static void eq_copy_out_error(const struct eq *eq, struct error *error,
			      struct fi_eq_err_entry *entry)
{
	const bool has_size = FI_VERSION_GE(eq->fabric->fid.api_version, FI_VERSION(1, 5));

	entry->fid = error->source;
	entry->context = error->context;
	entry->data = 0;
	entry->err = status_error(error->status);
	entry->prov_errno = error->status;
	if (has_size && entry->err_data_size && entry->err_data)
		snprintf(entry->err_data, entry->err_data_size, "%s", error->text);
	else
		entry->err_data = error->text;
	if (has_size)
		entry->err_data_size = strlen(entry->err_data) + 1;
}

static ssize_t eq_readerr(struct fid_eq *fid, struct fi_eq_err_entry *entry, uint64_t flags)
{
	struct eq *eq = eq_of(&fid->fid);
	struct error *error;

	pthread_mutex_lock(&eq->lock);
	error = eq->error_count ? list_first(&eq->errors, struct error, link) : NULL;
	if (error)
		eq_copy_out_error(eq, error, entry);
	if (error && !(flags & FI_PEEK)) {
		list_unlink(&error->link);
		eq->error_count--;
		free(eq->last_error);
		eq->last_error = error;
		eq_reset_if_empty(eq);
	}
	pthread_mutex_unlock(&eq->lock);
	return error ? (ssize_t)sizeof(*entry) : -FI_EAGAIN;
}

static const char *eq_strerror(struct fid_eq *fid, int status, const void *explanation, char *text,
			       size_t size)
{
	const char *of_status =
		status >= STATUS_TRUNCATED ? status_text(status) : fi_strerror(status);
	const char *whole = explanation ? explanation : of_status;

	if (!text || !size || text == whole)
		return whole;
	snprintf(text, size, "%s", whole);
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

void eq_bind(struct eq *_Atomic *binding, struct fid *fid)
{
	struct eq *none = NULL;

	if (atomic_compare_exchange_strong(binding, &none, eq_of(fid)))
		atomic_fetch_add(&eq_of(fid)->references, 1);
}

void eq_unbind(struct eq *eq)
{
	if (eq && atomic_fetch_sub(&eq->references, 1) == 1)
		free(eq);
}

static int eq_close(struct fid *fid)
{
	struct eq *eq = eq_of(fid);

	pthread_mutex_lock(&eq->lock);
	eq->is_closed = true;
	if (eq->error_count)
		tell_user("an event queue was closed with %zu errors unread, the first of them: %s",
			  eq->error_count, list_first(&eq->errors, struct error, link)->text);
	list_for_each(error, &eq->errors, struct error, link)
		free(error);
	list_init(&eq->errors);
	pthread_mutex_unlock(&eq->lock);
	list_for_each(event, &eq->events, struct event, link)
		free(event);
	free(eq->last_error);
	close(eq->not_empty);
	reference_put(&eq->fabric->users);
	eq_unbind(eq);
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
	list_init(&eq->errors);
	eq->references = 1;
	atomic_fetch_add(&eq->fabric->users, 1);
	*fid = &eq->fid;
	return 0;
}
