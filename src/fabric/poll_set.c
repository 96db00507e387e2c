// SPDX-License-Identifier: BSD-2-Clause
/* A poll set asks its members through their own operations, and they know nothing of it. */
#include "fabric/poll_set.h"

#include "fabric/domain.h"
#include "fabric/ops.h"

struct poll_member {
	struct list link;
	struct fid *fid;
	uint64_t successes, errors; /* of a counter, when fi_poll() last reported it */
};

struct poll_set {
	struct fid_poll fid;
	struct domain *domain;
	pthread_mutex_t lock; /* taken before any other */
	struct list members;
};

static struct poll_set *poll_set_of(const struct fid *fid)
{
	return container_of(fid, struct poll_set, fid.fid);
}

/* Makes progress on a member. A counter's change stays new unless it @is_reported. */
static bool poll_member_has_event(struct poll_member *member, bool is_reported)
{
	struct fid_cntr *counter = container_of(member->fid, struct fid_cntr, fid);
	uint64_t successes, errors;

	if (member->fid->fclass == FI_CLASS_CQ)
		return fi_cq_read(container_of(member->fid, struct fid_cq, fid), NULL, 0) !=
		       -FI_EAGAIN;
	if (member->fid->fclass == FI_CLASS_EQ)
		return fi_eq_read(container_of(member->fid, struct fid_eq, fid), NULL, NULL, 0,
				  FI_PEEK) != -FI_EAGAIN;
	successes = fi_cntr_read(counter);
	errors = fi_cntr_readerr(counter);
	if (!is_reported || (successes == member->successes && errors == member->errors))
		return false;
	member->successes = successes;
	member->errors = errors;
	return true;
}

static int poll_set_poll(struct fid_poll *fid, void **contexts, int room)
{
	struct poll_set *set = poll_set_of(&fid->fid);
	int count = 0;

	pthread_mutex_lock(&set->lock);
	list_for_each(member, &set->members, struct poll_member, link)
		if (poll_member_has_event(member, count < room) && count < room)
			contexts[count++] = member->fid->context;
	pthread_mutex_unlock(&set->lock);
	return count;
}

static struct poll_member *poll_set_find(struct poll_set *set, const struct fid *fid)
{
	list_for_each(member, &set->members, struct poll_member, link)
		if (member->fid == fid)
			return member;
	return NULL;
}

static int poll_set_add(struct fid_poll *fid, struct fid *added, uint64_t flags)
{
	struct poll_set *set = poll_set_of(&fid->fid);
	struct poll_member *member;

	if (!added || (added->fclass != FI_CLASS_CQ && added->fclass != FI_CLASS_CNTR &&
		       added->fclass != FI_CLASS_EQ))
		return log_error(FI_EINVAL, "a poll set takes only queues and counters");
	pthread_mutex_lock(&set->lock);
	member = poll_set_find(set, added);
	if (!member && (member = calloc(1, sizeof(*member)))) {
		member->fid = added;
		list_append(&set->members, &member->link);
	}
	pthread_mutex_unlock(&set->lock);
	return member ? 0 : -FI_ENOMEM;
}

static int poll_set_delete(struct fid_poll *fid, struct fid *deleted, uint64_t flags)
{
	struct poll_set *set = poll_set_of(&fid->fid);
	struct poll_member *member;

	pthread_mutex_lock(&set->lock);
	member = poll_set_find(set, deleted);
	if (member)
		list_unlink(&member->link);
	pthread_mutex_unlock(&set->lock);
	free(member);
	return 0;
}

/* As in stock, the members need not be deleted first, and may have been closed already. */
static int poll_set_close(struct fid *fid)
{
	struct poll_set *set = poll_set_of(fid);

	if (domain_is_inherited(set->domain))
		return 0;
	list_for_each(member, &set->members, struct poll_member, link)
		free(member);
	reference_put(&set->domain->users);
	free(set);
	return 0;
}

static DEFINE_OPS(fi_ops, fid_ops, .close = poll_set_close);
static DEFINE_OPS(fi_ops_poll, poll_set_ops, .poll = poll_set_poll, .poll_add = poll_set_add,
		  .poll_del = poll_set_delete);

int poll_set_open(struct fid_domain *domain, struct fi_poll_attr *attr, struct fid_poll **fid)
{
	struct poll_set *set;

	if (attr && attr->flags)
		return log_error(FI_EINVAL, "a poll set takes no flags");
	set = malloc(sizeof(*set));
	if (!set)
		return -FI_ENOMEM;
	*set = (struct poll_set){
		.fid = { .fid = FID_INIT(FI_CLASS_POLL, NULL, &fid_ops), .ops = &poll_set_ops },
		.domain = domain_of(&domain->fid),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	list_init(&set->members);
	atomic_fetch_add(&set->domain->users, 1);
	*fid = &set->fid;
	return 0;
}
