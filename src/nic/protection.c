// SPDX-License-Identifier: BSD-2-Clause
#include "nic/protection.h"

#include "compat/efadv.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <sys/resource.h>

int protection_open(struct protection *protection, const struct nic *nic)
{
	*protection = (struct protection){ .nic = nic, .pd = ibv_alloc_pd(nic->context) };
	if (!protection->pd)
		return refuse(errno, "%s has no protection domain to give: %s", nic->name,
			      strerror(errno));
	pthread_mutex_init(&protection->lock, NULL);
	return 0;
}

void protection_close(struct protection *protection)
{
	if (!nic_is_inherited(protection->nic))
		NIC_RELEASE(protection->nic, ibv_dealloc_pd, protection->pd);
	index_clear(&protection->routes);
}

static int explain_route(const struct nic *nic, const uint8_t gid[16], int error)
{
	char text[INET6_ADDRSTRLEN] = "";

	inet_ntop(AF_INET6, gid, text, sizeof(text));
	if (error == ENOMEM)
		return refuse(error,
			      "no route to %s: %s is out of address handles, of which it has %u",
			      text, nic->name, nic->ahs);
	return refuse(error, "no route to %s from %s (%s); is it an EFA in this availability zone?",
		      text, nic->name, strerror(error));
}

static int add_route(struct protection *protection, const uint8_t gid[16], struct key key,
		     struct route **added)
{
	struct ibv_ah_attr attr = { .is_global = 1, .port_num = 1 };
	struct route *route = calloc(1, sizeof(*route));
	struct efadv_ah_attr found;
	int error;

	if (!route)
		return -FI_ENOMEM;
	memcpy(attr.grh.dgid.raw, gid, sizeof(attr.grh.dgid.raw));
	route->ah = ibv_create_ah(protection->pd, &attr);
	error = route->ah ? efadv_query_ah(route->ah, &found, sizeof(found)) : errno;
	if (!route->ah || error) {
		if (route->ah)
			NIC_RELEASE(protection->nic, ibv_destroy_ah, route->ah);
		free(route);
		return explain_route(protection->nic, gid, error ? error : EIO);
	}
	route->number = found.ahn;
	index_add(&protection->routes, &route->by_gid, key);
	*added = route;
	return 0;
}

int route_hold(struct protection *protection, const uint8_t gid[16], struct route **route)
{
	struct key key = { 0 };
	int status = 0;

	memcpy(&key, gid, 16);
	pthread_mutex_lock(&protection->lock);
	*route = index_get(&protection->routes, key, struct route, by_gid);
	if (!*route)
		status = add_route(protection, gid, key, route);
	if (*route)
		(*route)->users++;
	pthread_mutex_unlock(&protection->lock);
	return status;
}

void route_drop(struct protection *protection, struct route *route)
{
	pthread_mutex_lock(&protection->lock);
	if (!--route->users) {
		index_remove(&protection->routes, &route->by_gid);
		if (!nic_is_inherited(protection->nic))
			NIC_RELEASE(protection->nic, ibv_destroy_ah, route->ah);
		free(route);
	}
	pthread_mutex_unlock(&protection->lock);
}

int registration_open(struct protection *protection, const struct registration_request *request,
		      struct registration *registration)
{
	const struct nic *nic = protection->nic;
	const unsigned int access =
		request->access & (NIC_MAY_FILL | (nic->can_read ? PEER_MAY_READ : 0) |
				   (nic->can_write ? PEER_MAY_WRITE : 0));
	struct ibv_mr *mr;

	if (request->dmabuf >= 0)
		mr = ibv_reg_dmabuf_mr(protection->pd, request->dmabuf_offset, request->length,
				       (uintptr_t)request->address, request->dmabuf, (int)access);
	else
		mr = (ibv_reg_mr)(protection->pd, request->address, request->length, (int)access);
	if (!mr)
		return errno ? -errno : -FI_EIO;
	*registration = (struct registration){ mr, mr->lkey, mr->rkey, access, request->of_host };
	if (request->of_host)
		atomic_fetch_add(&protection->host_bytes, request->length);
	return 0;
}

void registration_close(struct protection *protection, struct registration *registration)
{
	if (registration->mr && !nic_is_inherited(protection->nic)) {
		if (registration->of_host)
			atomic_fetch_sub(&protection->host_bytes, registration->mr->length);
		NIC_RELEASE(protection->nic, ibv_dereg_mr, registration->mr);
	}
	*registration = (struct registration){ 0 };
}

void registration_explain(const struct protection *protection, int error, size_t needed)
{
	const size_t held = atomic_load(&protection->host_bytes);
	const struct nic *nic = protection->nic;
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (error != -ENOMEM && error != -EPERM)
		log_warning("%s cannot register %zu bytes: %s", nic->name, needed,
			    strerror(-error));
	else if (limit.rlim_cur == RLIM_INFINITY)
		tell_user(
			"%s cannot register %zu KiB beside the %zu KiB that this domain has. There is "
			"no memlock limit, so the NIC is out of pages or of its %u registrations: "
			"register less, or use huge pages",
			nic->name, needed / KIB, held / KIB, nic->mrs);
	else
		tell_user(
			"%s cannot register %zu KiB beside the %zu KiB that this domain has, and the "
			"memlock limit is %zu KiB: raise it with `ulimit -l unlimited`. If that is "
			"not the cause, the NIC is out of pages or registrations",
			nic->name, needed / KIB, held / KIB, (size_t)limit.rlim_cur / KIB);
}

int registration_query(const struct registration *registration, uint16_t interconnects[4])
{
	efadv_query_mr_function *query =
		(efadv_query_mr_function *)dlsym(RTLD_DEFAULT, "efadv_query_mr");
	struct efadv_mr_attr attr;
	int error;

	if (!query || !registration->mr)
		return query ? -FI_EINVAL : -FI_ENOSYS;
	error = query(registration->mr, &attr, sizeof(attr));
	if (!error)
		memcpy(interconnects, attr.interconnects, sizeof(attr.interconnects));
	return -error;
}
