// SPDX-License-Identifier: BSD-2-Clause
#include "fabric/eq.h"

#include "fabric/domain.h"
#include "fabric/error_text.h"
#include "fabric/ops.h"
#include "fabric/wait_set.h"
#include "nic/status.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define LEAST_ROOM 1024 /* for errors; the application's own events have no limit */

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
	unsigned int forks; /* fork_count() when it was opened */
	enum fi_wait_obj kind;
	int not_empty; /* an eventfd that is readable while there is an event or an error */
	atomic_uint bindings;
	struct wait_set_member in_set;

	pthread_mutex_t lock;
	struct list events, errors;
	size_t error_count, max_errors;
	struct error_text error_text;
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
	size = data ? smaller(size, event->size) : 0;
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
	const uint64_t deadline = wait_deadline(timeout_ms);
	const struct eq *eq = eq_of(&fid->fid);
	ssize_t result;

	if (eq->kind == FI_WAIT_NONE)
		return log_error(FI_ENOSYS, "this event queue was opened without a wait object");
	do
		result = eq_read(fid, type, data, size, flags);
	while (result == -FI_EAGAIN && time_now() < deadline &&
	       wait_object_sleep(eq->not_empty, deadline));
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
	has_room = eq->error_count < eq->max_errors;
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

static void eq_copy_out_error(struct eq *eq, const struct error *error,
			      struct fi_eq_err_entry *entry)
{
	const bool has_size = FI_VERSION_GE(eq->fabric->fid.api_version, FI_VERSION(1, 5));

	entry->fid = error->source;
	entry->context = error->context;
	entry->data = 0;
	entry->err = status_error(error->status);
	entry->prov_errno = error->status;
	error_text_give(&eq->error_text, error->text, &entry->err_data,
			has_size ? &entry->err_data_size : NULL);
}

static ssize_t eq_readerr(struct fid_eq *fid, struct fi_eq_err_entry *entry, uint64_t flags)
{
	struct eq *eq = eq_of(&fid->fid);
	struct error *error;
	ssize_t result;

	pthread_mutex_lock(&eq->lock);
	error = eq->error_count ? list_first(&eq->errors, struct error, link) : NULL;
	result = error ? (ssize_t)sizeof(*entry) : -FI_EAGAIN;
	if (error)
		eq_copy_out_error(eq, error, entry);
	if (error && !(flags & FI_PEEK)) {
		list_unlink(&error->link);
		eq->error_count--;
		free(error);
		eq_reset_if_empty(eq);
	}
	pthread_mutex_unlock(&eq->lock);
	return result;
}

static const char *eq_strerror(struct fid_eq *fid, int status, const void *explanation, char *text,
			       size_t size)
{
	const char *of_status =
		status >= STATUS_TRUNCATED ? status_text(status) : fi_strerror(status);

	return error_text_copy(explanation ? explanation : of_status, text, size);
}

int eq_try_wait(struct fid *fid)
{
	struct pollfd not_empty = { .fd = eq_of(fid)->not_empty, .events = POLLIN };

	return poll(&not_empty, 1, 0) ? -FI_EAGAIN : 0;
}

static int eq_control(struct fid *fid, int command, void *argument)
{
	const struct eq *eq = eq_of(fid);

	return wait_object_control(eq->kind, eq->kind == FI_WAIT_NONE ? -1 : eq->not_empty, command,
				   argument);
}

void eq_bind(struct eq *_Atomic *binding, struct fid *fid)
{
	struct eq *none = NULL;

	if (atomic_compare_exchange_strong(binding, &none, eq_of(fid)))
		atomic_fetch_add(&eq_of(fid)->bindings, 1);
}

void eq_unbind(struct eq *eq)
{
	if (eq)
		reference_put(&eq->bindings);
}

static int eq_close(struct fid *fid)
{
	struct eq *eq = eq_of(fid);

	if (eq->forks != fork_count())
		return 0;
	if (atomic_load(&eq->bindings))
		return log_error(FI_EBUSY,
				 "the event queue is still bound to an endpoint or a domain");
	wait_set_leave(&eq->in_set);
	if (eq->error_count)
		tell_user("an event queue was closed with %zu errors unread, the first of them: %s",
			  eq->error_count, list_first(&eq->errors, struct error, link)->text);
	list_for_each(error, &eq->errors, struct error, link)
		free(error);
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
	int status;

	if (!attr || attr->flags & ~(FI_WRITE | FI_AFFINITY))
		return log_error(FI_EINVAL, "an event queue takes only FI_WRITE and FI_AFFINITY");
	status = wait_object_check(attr->wait_obj);
	if (status)
		return status;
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
	eq->forks = fork_count();
	eq->fabric = container_of(fabric, struct fabric, fid);
	eq->kind = attr->wait_obj;
	pthread_mutex_init(&eq->lock, NULL);
	list_init(&eq->events);
	list_init(&eq->errors);
	eq->max_errors = larger(attr->size, LEAST_ROOM);
	atomic_fetch_add(&eq->fabric->users, 1);
	if (eq->kind == FI_WAIT_SET)
		status = wait_set_join(attr->wait_set, &eq->in_set, &eq->fid.fid, eq->not_empty,
				       eq_try_wait);
	if (status)
		eq_close(&eq->fid.fid);
	else
		*fid = &eq->fid;
	return status;
}
