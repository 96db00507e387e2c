// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/shm/endpoint.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define ARRIVAL_MARK 1 /* in a context */
#define MOST_PEERS 256
#define NO_RMA ".no-rma"
#define NO_ROOM ".no-room"
#define TRIAL ".trial"
#define NOTICE_SIZE (SHM_NAME_SIZE + sizeof(NO_ROOM))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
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

static int get(struct peer_receiver *receiver, const struct peer_match *match, bool tagged,
	       bool sized, void **entry)
{
	struct shm_endpoint *endpoint = endpoint_of_receiver(receiver);
	struct shm_arrival *arrival = endpoint->owner->allocate(endpoint);

	if (!arrival)
		return refuse(FI_ENOMEM, "there is no memory for a message from shm");
	arrival->endpoint = endpoint;
	arrival->tagged = tagged;
	arrival->sized = sized;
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
	if (!sized || !endpoint->owner->match(arrival))
		return -FI_ENOENT;
	arrival->entry.count = arrival->count;
	return 0;
}

static int get_untagged(struct peer_receiver *receiver, const struct peer_match *match,
			void **entry)
{
	return get(receiver, match, false, true, entry);
}

static int get_tagged(struct peer_receiver *receiver, const struct peer_match *match, void **entry)
{
	return get(receiver, match, true, true, entry);
}

static int first_get_untagged(struct peer_receiver *receiver, fi_addr_t source, uint64_t length,
			      void **entry)
{
	return get(receiver, &(struct peer_match){ source, length, 0 }, false, true, entry);
}

/* It is called unexpected, since only then does shm tell its size. */
static int first_get_tagged(struct peer_receiver *receiver, fi_addr_t source, uint64_t tag,
			    void **entry)
{
	return get(receiver, &(struct peer_match){ source, 0, tag }, true, false, entry);
}

static int queue(void *entry)
{
	struct shm_arrival *arrival = arrival_of(entry);
	struct shm_endpoint *endpoint = arrival->endpoint;

	arrival->length = arrival->entry.length;
	arrival->has_data = arrival->entry.flags & FI_REMOTE_CQ_DATA;
	arrival->data = arrival->has_data ? arrival->entry.data : 0;
	if (arrival->sized || !endpoint->owner->match(arrival)) {
		endpoint->owner->keep(arrival);
		return 0;
	}
	/* shm is not done with it until this has returned. */
	list_unlink(&arrival->in_endpoint);
	list_append(&endpoint->startable, &arrival->in_endpoint);
	return 0;
}

void shm_start(struct shm_arrival *arrival)
{
	arrival->entry.count = arrival->count;
	arrival->entry.receiver->peer_ops->start[arrival->tagged](entry_of(arrival));
}

static void identify(struct peer_receiver *receiver, fi_addr_t (*source_of)(void *entry))
{
	struct shm_endpoint *endpoint = endpoint_of_receiver(receiver);

	list_for_each(arrival, &endpoint->arrivals, struct shm_arrival, in_endpoint) {
		/* One that has buffers is under way, and no longer shm's to be asked about. */
		if (arrival->sender || arrival->entry.count)
			continue;
		arrival->sender = sender_of(source_of(entry_of(arrival)));
		if (arrival->sender)
			endpoint->owner->identified(arrival);
	}
}

static void release(struct shm_arrival *arrival)
{
	list_unlink(&arrival->in_endpoint);
	arrival->endpoint->owner->release(arrival);
}

static void free_entry(void *entry)
{
	release(arrival_of(entry));
}

static struct shm_arrival *arrival_of_context(void *context)
{
	return (uintptr_t)context & ARRIVAL_MARK ? (void *)((char *)context - ARRIVAL_MARK) : NULL;
}

static ssize_t write_completion(struct peer_cq *cq, void *context, uint64_t flags, size_t length,
				void *buffer, uint64_t data, uint64_t tag, fi_addr_t source)
{
	struct shm_endpoint *endpoint = container_of(cq, struct shm_endpoint, peer_cq);
	struct shm_arrival *arrival = arrival_of_context(context);

	if (arrival) {
		arrival->has_data = flags & FI_REMOTE_CQ_DATA;
		arrival->data = arrival->has_data ? data : 0;
		endpoint->owner->landed(arrival, 0);
	} else if (context) {
		endpoint->owner->done(context, 0);
	} else if (flags & FI_REMOTE_CQ_DATA) {
		/* Before 2.4, shm leaves the other flags out. */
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

static ssize_t write_error(struct peer_cq *cq, const struct fi_cq_err_entry *entry)
{
	struct shm_endpoint *endpoint = container_of(cq, struct shm_endpoint, peer_cq);
	void *context = entry->op_context ? entry->op_context : endpoint->wr;
	const int error = entry->err ? abs(entry->err) : FI_EIO;

	log_sparsely("an operation in shm failed: %s", fi_strerror(error));
	if (arrival_of_context(context))
		endpoint->owner->landed(arrival_of_context(context), error);
	else if (context)
		endpoint->owner->done(context, error);
	return 0;
}

static int bind_receiver(struct shm_endpoint *endpoint, struct shm_domain *domain)
{
	static const struct peer_owner_ops first = { sizeof(first),
						     { { .first = first_get_untagged },
						       { .first = first_get_tagged } },
						     { queue, queue },
						     identify,
						     free_entry };
	static const struct peer_owner_ops later = { sizeof(later),
						     { { .later = get_untagged },
						       { .later = get_tagged } },
						     { queue, queue },
						     identify,
						     free_entry };
	struct peer_context context = { sizeof(context), &endpoint->receiver };
	int status;

	endpoint->receiver.fid.fid =
		(struct fid){ .fclass = FI_CLASS_SRX_CTX, .context = endpoint };
	endpoint->receiver.owner_ops = peer_interface_is_first() ? &first : &later;
	status = fi_srx_context(domain->domain, &(struct fi_rx_attr){ .op_flags = FI_PEER },
				&endpoint->receive_context, &context);
	if (status)
		return status;
	return fi_ep_bind(endpoint->fid,
			  peer_interface_is_first() ? &endpoint->receiver.fid.fid :
						      &endpoint->receive_context->fid,
			  0);
}

/* An endpoint tells its neighbours what to keep from shm by empty objects beside shm's own. */
static const char *notice_of(const char *name, const char *notice, char path[NOTICE_SIZE])
{
	snprintf(path, NOTICE_SIZE, "%s%s", name, notice);
	return path;
}

/* With O_CREAT it is put up. */
static bool has_notice(const char *name, const char *notice, int flags)
{
	char path[NOTICE_SIZE];
	const int fd = shm_open(notice_of(name, notice, path), O_RDONLY | flags, 0600);

	return fd >= 0 && !close(fd);
}

/* An shm that cannot make its memory crashes, in fi_enable() or in the fi_close() after it. */
static int try_making_memory(const char *name)
{
	char path[NOTICE_SIZE];

	if (!has_notice(name, TRIAL, O_CREAT))
		return -errno;
	shm_unlink(notice_of(name, TRIAL, path));
	return 0;
}

static int start(struct shm_endpoint *endpoint, struct shm_domain *domain)
{
	static const struct peer_cq_ops cq_ops = { sizeof(cq_ops), write_completion, write_error };
	struct peer_context context = { sizeof(context), &endpoint->peer_cq };
	int status = try_making_memory(endpoint->name);

	if (status)
		return status;
	endpoint->peer_cq = (struct peer_cq){ { .fclass = FI_CLASS_PEER_CQ }, &cq_ops };
	status = fi_cq_open(domain->domain,
			    &(struct fi_cq_attr){ .flags = FI_PEER, .format = FI_CQ_FORMAT_TAGGED },
			    &endpoint->cq, &context);
	if (!status)
		status =
			fi_av_open(domain->domain,
				   &(struct fi_av_attr){ .type = FI_AV_TABLE, .count = MOST_PEERS },
				   &endpoint->av, NULL);
	if (!status)
		status = fi_endpoint(domain->domain, domain->info, &endpoint->fid, NULL);
	if (!status)
		status =
			fi_setname(&endpoint->fid->fid, endpoint->name, strlen(endpoint->name) + 1);
	if (!status)
		status = fi_ep_bind(endpoint->fid, &endpoint->av->fid, 0);
	if (!status)
		status = fi_ep_bind(endpoint->fid, &endpoint->cq->fid,
				    FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION);
	if (!status)
		status = bind_receiver(endpoint, domain);
	return status ? status : fi_enable(endpoint->fid);
}

int shm_endpoint_open(struct shm_endpoint *endpoint, struct shm_domain *domain,
		      const struct shm_owner *owner, const char *name, bool refuses_rma)
{
	int status;

	*endpoint = (struct shm_endpoint){ .owner = owner,
					   .lead = peer_entry_lead(),
					   .forks = fork_count() };
	list_init(&endpoint->arrivals);
	list_init(&endpoint->startable);
	snprintf(endpoint->name, sizeof(endpoint->name), "%s", name);
	/* The receive context passes through the domain, so one endpoint starts at a time. */
	pthread_mutex_lock(&lock);
	list_append(&open_endpoints, &endpoint->in_process);
	status = refuses_rma && !has_notice(name, NO_RMA, O_CREAT) ? -errno :
								     start(endpoint, domain);
	pthread_mutex_unlock(&lock);
	if (status)
		shm_endpoint_close(endpoint, false);
	return status;
}

void shm_endpoint_close(struct shm_endpoint *endpoint, bool inherited)
{
	struct fid *const objects[] = { (struct fid *)endpoint->fid,
					(struct fid *)endpoint->receive_context,
					(struct fid *)endpoint->av, (struct fid *)endpoint->cq };
	char path[NOTICE_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(objects) && !inherited; i++)
		if (objects[i])
			fi_close(objects[i]);
	if (!inherited) {
		shm_unlink(notice_of(endpoint->name, NO_RMA, path));
		shm_unlink(notice_of(endpoint->name, NO_ROOM, path));
	}
	list_for_each(arrival, &endpoint->arrivals, struct shm_arrival, in_endpoint)
		release(arrival);
	pthread_mutex_lock(&lock);
	list_unlink(&endpoint->in_process);
	pthread_mutex_unlock(&lock);
	endpoint->fid = NULL;
}

void shm_progress(struct shm_endpoint *endpoint)
{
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
	fi_addr_t address = (uintptr_t)sender;

	if (endpoint->peers == MOST_PEERS ||
	    fi_av_insert(endpoint->av, name, 1, &address, FI_AV_USER_ID, NULL) != 1)
		return FI_ADDR_NOTAVAIL;
	/* Early enough for those that have chosen shm and are not inserted yet. */
	if (++endpoint->peers == MOST_PEERS - MOST_PEERS / 16)
		has_notice(endpoint->name, NO_ROOM, O_CREAT);
	return address;
}

/* The first byte of an endpoint's memory, or -1 if it has none. */
static int layout_version(const char *name)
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
	return layout_version(name) >= 0;
}

bool shm_is_sibling(const struct shm_endpoint *endpoint, const char *name)
{
	bool found = false;

	pthread_mutex_lock(&lock);
	list_for_each(other, &open_endpoints, struct shm_endpoint, in_process)
		found |= other != endpoint && other->forks == fork_count() &&
			 !strcmp(other->name, name);
	pthread_mutex_unlock(&lock);
	return found;
}

enum shm_reach shm_look_for(const struct shm_endpoint *endpoint, const char *name)
{
	const int version = layout_version(name);

	if (version < 0 || version != layout_version(endpoint->name) ||
	    has_notice(name, NO_ROOM, 0))
		return SHM_ABSENT;
	return has_notice(name, NO_RMA, 0) ? SHM_FOR_MESSAGES : SHM_FOR_ALL;
}
