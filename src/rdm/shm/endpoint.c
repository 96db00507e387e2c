// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/shm/endpoint.h"

#include "base/signals.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define ARRIVAL_MARK 1 /* set in a context that points to an arrival */
#define MAX_PEERS 256

/* shm_control_begin() guards this list. */
static struct list open_endpoints = { &open_endpoints, &open_endpoints };

static struct shm_endpoint *endpoint_of_receiver(const struct peer_receiver *receiver)
{
	return receiver->fid.fid.context;
}

static void *entry_of(struct shm_arrival *arrival)
{
	return (char *)&arrival->entry - arrival->endpoint->lead;
}

static struct shm_arrival *arrival_of(void *entry)
{
	return container_of((char *)entry + peer_entry_lead(), struct shm_arrival, entry);
}

static void *sender_of(fi_addr_t source)
{
	return source == FI_ADDR_NOTAVAIL ? NULL : as_pointer(source);
}

static int shm_srx_get(struct peer_receiver *receiver, const struct peer_match *match, bool tagged,
		       bool sized, void **entry)
{
	struct shm_endpoint *endpoint = endpoint_of_receiver(receiver);
	struct shm_arrival *arrival = endpoint->owner->allocate(endpoint);

	if (!arrival)
		return log_error(FI_ENOMEM, "there is no memory for a message from shm");
	arrival->endpoint = endpoint;
	arrival->references = 1;
	arrival->tagged = tagged;
	arrival->sender = sender_of(match->source);
	arrival->length = match->length;
	arrival->tag = tagged ? match->tag : 0;
	arrival->data = 0;
	arrival->has_data = false;
	arrival->entry = (struct peer_entry){ .receiver = receiver,
					      .source = match->source,
					      .length = match->length,
					      .tag = arrival->tag,
					      .flags = FI_COMPLETION | FI_RECV |
						       (tagged ? FI_TAGGED : FI_MSG),
					      .context = (char *)arrival + ARRIVAL_MARK,
					      .descriptors = arrival->descriptors,
					      .buffers = arrival->buffers };
	list_append(&endpoint->arrivals, &arrival->in_endpoint);
	*entry = entry_of(arrival);
	arrival->starts_late = !sized || (!arrival->sender && arrival->length > SHM_MAX_BUFFERED);
	arrival->is_too_long = false;
	arrival->is_matched = !arrival->starts_late && endpoint->owner->match(arrival);
	if (!arrival->is_matched || arrival->is_too_long)
		return -FI_ENOENT;
	arrival->entry.count = arrival->count;
	return 0;
}

static int shm_srx_get_msg(struct peer_receiver *receiver, const struct peer_match *match,
			   void **entry)
{
	return shm_srx_get(receiver, match, false, true, entry);
}

static int shm_srx_get_tag(struct peer_receiver *receiver, const struct peer_match *match,
			   void **entry)
{
	return shm_srx_get(receiver, match, true, true, entry);
}

static int shm_srx_get_msg_v1(struct peer_receiver *receiver, fi_addr_t source, uint64_t length,
			      void **entry)
{
	return shm_srx_get(receiver, &(struct peer_match){ .source = source, .length = length },
			   false, true, entry);
}

/* shm 1.22 tells a tagged message's size only when it queues it, so all count as unexpected. */
static int shm_srx_get_tag_v1(struct peer_receiver *receiver, fi_addr_t source, uint64_t tag,
			      void **entry)
{
	return shm_srx_get(receiver, &(struct peer_match){ .source = source, .tag = tag }, true,
			   false, entry);
}

static int shm_srx_queue(void *entry)
{
	struct shm_arrival *arrival = arrival_of(entry);
	struct shm_endpoint *endpoint = arrival->endpoint;

	arrival->length = arrival->entry.length;
	arrival->has_data = arrival->entry.flags & FI_REMOTE_CQ_DATA;
	arrival->data = arrival->has_data ? arrival->entry.data : 0;
	if (arrival->starts_late)
		arrival->is_matched = endpoint->owner->match(arrival);
	if (!arrival->is_matched) {
		endpoint->owner->keep(arrival);
		return 0;
	}
	/* shm still uses the entry until this call returns, so shm_progress() starts it. */
	list_unlink(&arrival->in_endpoint);
	list_append(&endpoint->startable, &arrival->in_endpoint);
	return 0;
}

static void shm_arrival_release(struct shm_arrival *arrival)
{
	list_unlink(&arrival->in_endpoint);
	arrival->endpoint->owner->release(arrival);
}

static void shm_arrival_put(struct shm_arrival *arrival)
{
	ASSERT(arrival->references);
	if (!--arrival->references)
		shm_arrival_release(arrival);
}

/* shm writes to an entry that it starts even after it has freed it, so the call holds on to it. */
void shm_start(struct shm_arrival *arrival)
{
	SPARE_CAPTURES(arrival->endpoint->runtime);

	arrival->endpoint->owner->starting(arrival);
	ASSERT(arrival->count > 0 && arrival->count <= VECTOR_LIMIT);
	arrival->entry.count = arrival->count;
	arrival->references++;
	arrival->entry.receiver->peer_ops->start[arrival->tagged](entry_of(arrival));
	shm_arrival_put(arrival);
}

static void identify_arrivals(struct shm_endpoint *endpoint, struct list *arrivals,
			      fi_addr_t (*source_of)(void *entry))
{
	list_for_each(arrival, arrivals, struct shm_arrival, in_endpoint) {
		/* shm can no longer be asked about an arrival that is under way. */
		if (arrival->sender || arrival->entry.count)
			continue;
		arrival->sender = sender_of(source_of(entry_of(arrival)));
		if (arrival->sender)
			endpoint->owner->identified(arrival);
	}
}

static void shm_srx_foreach_unspec_addr(struct peer_receiver *receiver,
					fi_addr_t (*source_of)(void *entry))
{
	struct shm_endpoint *endpoint = endpoint_of_receiver(receiver);

	identify_arrivals(endpoint, &endpoint->arrivals, source_of);
	identify_arrivals(endpoint, &endpoint->startable, source_of);
}

void shm_identify_again(struct shm_endpoint *endpoint, const void *sender)
{
	list_for_each(arrival, &endpoint->arrivals, struct shm_arrival, in_endpoint)
		if (arrival->sender == sender)
			endpoint->owner->identified(arrival);
}

static void shm_srx_free_entry(void *entry)
{
	shm_arrival_put(arrival_of(entry));
}

static struct shm_arrival *arrival_of_context(void *context)
{
	return (uintptr_t)context & ARRIVAL_MARK ? (void *)((char *)context - ARRIVAL_MARK) : NULL;
}

static ssize_t shm_cq_write(struct peer_cq *cq, void *context, uint64_t flags, size_t length,
			    void *buffer, uint64_t data, uint64_t tag, fi_addr_t source)
{
	struct shm_endpoint *endpoint = container_of(cq, struct shm_endpoint, peer_cq);
	struct shm_arrival *arrival = arrival_of_context(context);

	if (arrival) {
		arrival->has_data = flags & FI_REMOTE_CQ_DATA;
		arrival->data = arrival->has_data ? data : 0;
		endpoint->owner->landed(arrival, 0);
		/* shm reads its queue until that is empty, or until a completion is refused. */
		if (unlikely(endpoint->must_yield)) {
			endpoint->must_yield = false;
			return -FI_EAGAIN;
		}
	} else if (context == endpoint) {
		endpoint->is_barrier_posted = false;
	} else if (context) {
		endpoint->owner->done(context, 0);
	} else if (flags & FI_REMOTE_CQ_DATA) {
		/* Before libfabric 2.4, shm leaves out the other flags. */
		const uint64_t kind = flags & FI_ATOMIC ? FI_ATOMIC : FI_RMA;
		endpoint->owner->written(endpoint, sender_of(source),
					 &(struct fi_cq_tagged_entry){ .flags = kind |
										FI_REMOTE_WRITE |
										FI_REMOTE_CQ_DATA,
								       .len = length,
								       .data = data });
	}
	return 0;
}

static ssize_t shm_cq_writeerr(struct peer_cq *cq, const struct fi_cq_err_entry *entry)
{
	struct shm_endpoint *endpoint = container_of(cq, struct shm_endpoint, peer_cq);
	void *context = entry->op_context ? entry->op_context : endpoint->posting_context;
	const int error = entry->err ? abs(entry->err) : FI_EIO;

	log_sparsely("an operation in shm failed: %s", fi_strerror(error));
	if (arrival_of_context(context))
		endpoint->owner->landed(arrival_of_context(context), error);
	else if (context == endpoint)
		endpoint->is_barrier_posted = false;
	else if (context)
		endpoint->owner->done(context, error);
	return 0;
}

static int shm_bind_srx(struct shm_endpoint *endpoint, struct shm_domain *domain)
{
	static const struct peer_owner_ops v1 = {
		.size = sizeof(v1),
		.get = { { .v1 = shm_srx_get_msg_v1 }, { .v1 = shm_srx_get_tag_v1 } },
		.queue = { shm_srx_queue, shm_srx_queue },
		.identify = shm_srx_foreach_unspec_addr,
		.free = shm_srx_free_entry,
	};
	static const struct peer_owner_ops v2 = {
		.size = sizeof(v2),
		.get = { { .v2 = shm_srx_get_msg }, { .v2 = shm_srx_get_tag } },
		.queue = { shm_srx_queue, shm_srx_queue },
		.identify = shm_srx_foreach_unspec_addr,
		.free = shm_srx_free_entry,
	};
	struct peer_context context = { .size = sizeof(context), .object = &endpoint->receiver };
	int status;

	endpoint->receiver.fid.fid =
		(struct fid){ .fclass = FI_CLASS_SRX_CTX, .context = endpoint };
	endpoint->receiver.owner_ops = peer_interface_is_v1() ? &v1 : &v2;
	status = fi_srx_context(domain->domain, &(struct fi_rx_attr){ .op_flags = FI_PEER },
				&endpoint->receive_context, &context);
	if (status)
		return status;
	return fi_ep_bind(endpoint->fid,
			  peer_interface_is_v1() ? &endpoint->receiver.fid.fid :
						   &endpoint->receive_context->fid,
			  0);
}

/*
 * With its first endpoint, shm installs signal handlers that remove the files. They do so even if
 * the process survives the signal, and even in a forked child, so ours take their place.
 */
static int shm_create_endpoint(struct shm_endpoint *endpoint, const struct shm_domain *domain)
{
	static bool is_watching;
	struct signal_actions before;
	int status;

	if (!is_watching)
		signals_save(&before);
	status = fi_endpoint(domain->domain, domain->info, &endpoint->fid, NULL);
	if (!is_watching)
		signals_restore_and_watch(&before, shm_files_remove_all);
	is_watching = true;
	return status;
}

static int shm_endpoint_enable(struct shm_endpoint *endpoint, struct shm_domain *domain)
{
	static const struct peer_cq_ops cq_ops = {
		.size = sizeof(cq_ops),
		.write = shm_cq_write,
		.write_error = shm_cq_writeerr,
	};
	struct peer_context context = { .size = sizeof(context), .object = &endpoint->peer_cq };
	int status;

	endpoint->peer_cq = (struct peer_cq){ .fid.fclass = FI_CLASS_PEER_CQ, .ops = &cq_ops };
	status = fi_cq_open(domain->domain,
			    &(struct fi_cq_attr){ .flags = FI_PEER, .format = FI_CQ_FORMAT_TAGGED },
			    &endpoint->cq, &context);
	if (!status)
		status = fi_av_open(domain->domain,
				    &(struct fi_av_attr){ .type = FI_AV_TABLE, .count = MAX_PEERS },
				    &endpoint->av, NULL);
	if (!status)
		status = shm_create_endpoint(endpoint, domain);
	if (!status)
		status =
			fi_setname(&endpoint->fid->fid, endpoint->name, strlen(endpoint->name) + 1);
	if (!status)
		status = fi_ep_bind(endpoint->fid, &endpoint->av->fid, 0);
	if (!status)
		status = fi_ep_bind(endpoint->fid, &endpoint->cq->fid,
				    FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION);
	if (!status)
		status = shm_bind_srx(endpoint, domain);
	return status ? status : fi_enable(endpoint->fid);
}

static int shm_endpoint_start(struct shm_endpoint *endpoint, struct shm_domain *domain,
			      bool refuses_rma)
{
	struct stat file;
	int status;

	endpoint->files = shm_files_adopt(endpoint->name);
	if (!endpoint->files || (refuses_rma && !shm_marker_create(endpoint->name, MARKER_NO_RMA)))
		return -errno;
	status = shm_endpoint_enable(endpoint, domain);
	if (status)
		return status;
	endpoint->file = shm_files_lock(endpoint->files);
	if (endpoint->file >= 0 && !fstat(endpoint->file, &file))
		endpoint->file_size = file.st_size;
	return 0;
}

/* A warning is appended to the endpoint's shared memory, beyond the part that shm maps. */
void shm_warn(const char *name, const struct shm_warning *warning)
{
	const int file = shm_open(name, O_WRONLY | O_APPEND, 0);

	if (file < 0)
		return;
	if (write(file, warning, sizeof(*warning)) < 0)
		log_warning("a neighbour cannot be told that its messages are withdrawn: %s",
			    strerror(errno));
	close(file);
}

bool shm_read_warning(const struct shm_endpoint *endpoint, uint32_t index,
		      struct shm_warning *warning)
{
	const off_t offset = endpoint->file_size + (off_t)(index * sizeof(*warning));

	return endpoint->file_size &&
	       pread(endpoint->file, warning, sizeof(*warning), offset) == sizeof(*warning);
}

int shm_endpoint_open(struct shm_endpoint *endpoint, struct shm_domain *domain,
		      const struct shm_owner *owner, const char *name, bool refuses_rma)
{
	SPARE_CAPTURES(domain->runtime);
	int status;

	*endpoint = (struct shm_endpoint){ .owner = owner,
					   .runtime = domain->runtime,
					   .lead = peer_entry_lead(),
					   .file = -1,
					   .forks = fork_count() };
	list_init(&endpoint->arrivals);
	list_init(&endpoint->startable);
	snprintf(endpoint->name, sizeof(endpoint->name), "%s", name);
	/*
	 * shm passes the receive context through its domain, so one endpoint is enabled at a time.
	 */
	status = shm_control_begin() ? shm_endpoint_start(endpoint, domain, refuses_rma) :
				       -FI_ECANCELED;
	list_append(&open_endpoints, &endpoint->in_process);
	shm_control_end();
	if (status)
		shm_endpoint_close(endpoint);
	return status;
}

void shm_endpoint_close(struct shm_endpoint *endpoint)
{
	struct fid *const objects[] = { (struct fid *)endpoint->fid,
					(struct fid *)endpoint->receive_context,
					(struct fid *)endpoint->av, (struct fid *)endpoint->cq };
	SPARE_CAPTURES(endpoint->runtime);
	const bool can_close = shm_control_begin();

	for (size_t i = 0; i < ARRAY_SIZE(objects) && can_close; i++)
		if (objects[i])
			fi_close(objects[i]);
	if (endpoint->files)
		shm_files_remove(endpoint->files);
	list_unlink(&endpoint->in_process);
	shm_control_end();
	list_for_each(arrival, &endpoint->arrivals, struct shm_arrival, in_endpoint)
		shm_arrival_release(arrival);
	endpoint->files = NULL;
	endpoint->file = -1;
	endpoint->fid = NULL;
}

void shm_progress(struct shm_endpoint *endpoint)
{
	SPARE_CAPTURES(endpoint->runtime);

	fi_cq_read(endpoint->cq, NULL, 0);
	while (!list_is_empty(&endpoint->startable)) {
		struct shm_arrival *arrival =
			list_first(&endpoint->startable, struct shm_arrival, in_endpoint);

		list_unlink(&arrival->in_endpoint);
		list_append(&endpoint->arrivals, &arrival->in_endpoint);
		shm_start(arrival);
	}
}

fi_addr_t shm_insert(struct shm_endpoint *endpoint, const char *name, void *sender)
{
	SPARE_CAPTURES(endpoint->runtime);
	fi_addr_t address = (uintptr_t)sender;

	if (endpoint->peers == MAX_PEERS || shm_has_stopped() ||
	    fi_av_insert(endpoint->av, name, 1, &address, FI_AV_USER_ID, NULL) != 1)
		return FI_ADDR_NOTAVAIL;
	/* The marker leaves some room, for peers that have chosen shm but are not inserted yet. */
	if (++endpoint->peers == MAX_PEERS - MAX_PEERS / 16)
		shm_marker_create(endpoint->name, MARKER_NO_ROOM);
	return address;
}

void shm_remove(struct shm_endpoint *endpoint, fi_addr_t address, void *self)
{
	SPARE_CAPTURES(endpoint->runtime);

	if (shm_has_stopped())
		return;
	fi_av_remove(endpoint->av, &address, 1, 0);
	/*
	 * A removal leaves shm 2.5 and 2.6 with batches that overrun a command. Any insert mends
	 * that.
	 */
	address = (uintptr_t)self;
	fi_av_insert(endpoint->av, endpoint->name, 1, &address, FI_AV_USER_ID, NULL);
}

ssize_t shm_post_barrier(struct shm_endpoint *endpoint, fi_addr_t self)
{
	SPARE_CAPTURES(endpoint->runtime);
	struct fi_ioc nothing = { .addr = endpoint->name };
	const struct fi_msg_atomic fetch = { .msg_iov = &nothing,
					     .desc = &(void *){ NULL },
					     .iov_count = 1,
					     .addr = self,
					     .rma_iov = &(struct fi_rma_ioc){ 0 },
					     .datatype = FI_UINT8,
					     .op = FI_BOR,
					     .context = endpoint };
	const ssize_t error =
		fi_fetch_atomicmsg(endpoint->fid, &fetch, &nothing, fetch.desc, 1, FI_COMPLETION);

	endpoint->is_barrier_posted = !error;
	return error;
}

/* Returns the first byte of an endpoint's shared memory, or -1 if it has no such memory. */
static int shm_layout_version(const char *name)
{
	const int fd = shm_open(name, O_RDWR, 0);
	uint8_t version;
	bool found;

	if (fd < 0)
		return -1;
	found = read(fd, &version, 1) == 1;
	close(fd);
	return found ? version : -1;
}

bool shm_exists(const char *name)
{
	return shm_layout_version(name) >= 0;
}

bool shm_is_in_process(const struct shm_endpoint *endpoint, const char *name)
{
	bool found = false;

	shm_control_begin();
	list_for_each(other, &open_endpoints, struct shm_endpoint, in_process)
		found |= other != endpoint && other->forks == fork_count() &&
			 !strcmp(other->name, name);
	shm_control_end();
	return found;
}

enum shm_reach shm_reach_of(const struct shm_endpoint *endpoint, const char *name)
{
	const int version = shm_layout_version(name);

	if (version < 0 || version != shm_layout_version(endpoint->name) ||
	    shm_marker_exists(name, MARKER_NO_ROOM) || shm_presence_of(name) == SHM_HAS_ENDED)
		return SHM_ABSENT;
	return shm_marker_exists(name, MARKER_NO_RMA) ? SHM_FOR_MESSAGES : SHM_FOR_ALL;
}
