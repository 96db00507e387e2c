// SPDX-License-Identifier: BSD-2-Clause
#include "fabric/instances.h"

#include "base/process.h"

#include <strings.h>

/* The lock guards both lists, which are in the order of opening. */
DEFINE_PROCESS_LOCK(lock);
static struct list fabrics = { &fabrics, &fabrics }, domains = { &domains, &domains };

/* A child cannot use what it has inherited. */
static void instances_forget(void)
{
	list_init(&fabrics);
	list_init(&domains);
}

__attribute__((constructor)) static void instances_watch_forks(void)
{
	pthread_atfork(NULL, NULL, instances_forget);
}

static void instances_add(struct list *list, struct list *link)
{
	pthread_mutex_lock(&lock);
	list_append(list, link);
	pthread_mutex_unlock(&lock);
}

void instances_add_fabric(struct fabric *fabric)
{
	instances_add(&fabrics, &fabric->in_process);
}

void instances_add_domain(struct domain *domain)
{
	instances_add(&domains, &domain->in_process);
}

static bool list_holds(const struct list *list, const struct list *link)
{
	for (const struct list *at = list->next; at != list; at = at->next)
		if (at == link)
			return true;
	return false;
}

/* An object that a child has inherited is on neither list, and its link is stale. */
void instances_remove(struct list *link)
{
	pthread_mutex_lock(&lock);
	if (list_holds(&fabrics, link) || list_holds(&domains, link))
		list_remove(link);
	pthread_mutex_unlock(&lock);
}

/* An object in the hints may be another provider's, so only its address is looked at. */
static struct fabric *instances_find_fabric(enum info_type info_type,
					    const struct fid_fabric *wanted)
{
	list_for_each(fabric, &fabrics, struct fabric, in_process)
		if (fabric->direct == (info_type == INFO_DIRECT) &&
		    (!wanted || wanted == &fabric->fid))
			return fabric;
	return NULL;
}

/*
 * Another part of the program may have opened the domain for its own ends. So, as in stock, hints
 * that do not name it get it only if it has all of their capabilities and no other modes.
 */
static bool domain_suits(const struct domain *domain, const struct fi_info *info)
{
	return !(info->caps & ~domain->caps) && !(domain->mode & ~info->mode) &&
	       !(domain->mr_mode & ~info->domain_attr->mr_mode);
}

/*
 * An earlier info may serve as hints after its objects were closed, or in a forked child. If it
 * names this provider, an object that is not on the lists cannot be another provider's.
 */
static void instances_drop_stale(struct fi_fabric_attr *of_fabric, struct fi_domain_attr *of_domain)
{
	bool has_fabric = false, has_domain = false;

	if (!of_fabric->prov_name || strcasecmp(of_fabric->prov_name, PROVIDER_NAME) != 0)
		return;
	list_for_each(fabric, &fabrics, struct fabric, in_process)
		has_fabric |= of_fabric->fabric == &fabric->fid;
	list_for_each(domain, &domains, struct domain, in_process)
		has_domain |= of_domain->domain == &domain->fid;
	if (!has_fabric)
		of_fabric->fabric = NULL;
	if (!has_domain)
		of_domain->domain = NULL;
}

static const char *instances_find(struct fi_info *info, enum info_type info_type,
				  const struct nic *nic, const struct fi_fabric_attr *of_fabric,
				  const struct fi_domain_attr *of_domain)
{
	struct fabric *fabric = instances_find_fabric(info_type, of_fabric->fabric);

	if (of_fabric->fabric && !fabric)
		return "the open fabric";
	info->fabric_attr->fabric = fabric ? &fabric->fid : NULL;
	list_for_each(domain, &domains, struct domain, in_process) {
		if (domain->pd.nic != nic || domain->info_type != info_type ||
		    (of_fabric->fabric && domain->fabric != fabric))
			continue;
		if (of_domain->domain ? of_domain->domain != &domain->fid :
					!of_domain->name && !domain_suits(domain, info))
			continue;
		/* The program will use the domain as if it had opened it with this info. */
		domain->caps |= info->caps;
		info->fabric_attr->fabric = &domain->fabric->fid;
		info->domain_attr->domain = &domain->fid;
		return NULL;
	}
	return of_domain->domain ? "the open domain" : NULL;
}

const char *instances_apply(struct fi_info *info, enum info_type info_type, const struct nic *nic,
			    const struct fi_info *hints)
{
	struct fi_fabric_attr of_fabric = { 0 };
	struct fi_domain_attr of_domain = { 0 };
	const char *mismatch;

	if (hints && hints->fabric_attr) {
		of_fabric.fabric = hints->fabric_attr->fabric;
		of_fabric.prov_name = hints->fabric_attr->prov_name;
	}
	if (hints && hints->domain_attr) {
		of_domain.domain = hints->domain_attr->domain;
		of_domain.name = hints->domain_attr->name;
	}
	pthread_mutex_lock(&lock);
	instances_drop_stale(&of_fabric, &of_domain);
	mismatch = instances_find(info, info_type, nic, &of_fabric, &of_domain);
	pthread_mutex_unlock(&lock);
	return mismatch;
}
