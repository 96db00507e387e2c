// SPDX-License-Identifier: BSD-2-Clause
/* PDs, AHs and memory registrations, through verbs. */
#include "nic/backend.h"

#include <arpa/inet.h>
#include <sys/resource.h>

_Static_assert(ACCESS_LOCAL_WRITE == (int)IBV_ACCESS_LOCAL_WRITE &&
		       ACCESS_REMOTE_WRITE == (int)IBV_ACCESS_REMOTE_WRITE &&
		       ACCESS_REMOTE_READ == (int)IBV_ACCESS_REMOTE_READ,
	       "access flags are passed to verbs unchanged");

int pd_open(struct pd *pd, const struct nic *nic)
{
	*pd = (struct pd){ .nic = nic, .ibv = ibv_alloc_pd(nic->context) };
	if (!pd->ibv)
		return log_error(errno, "%s cannot allocate a protection domain: %s", nic->name,
				 strerror(errno));
	/* The array is large, but only the pages that hold an AH are ever touched. */
	pd->by_number = calloc(UNKNOWN_AH + 1, sizeof(*pd->by_number));
	if (!pd->by_number) {
		pd_close(pd);
		return -FI_ENOMEM;
	}
	pthread_mutex_init(&pd->lock, NULL);
	return 0;
}

void pd_close(struct pd *pd)
{
	NIC_RELEASE(pd->nic, ibv_dealloc_pd, pd->ibv);
	index_clear(&pd->ahs);
	free(pd->by_number);
}

static int ah_log_failure(const struct nic *nic, const uint8_t gid[16], int error)
{
	char text[INET6_ADDRSTRLEN] = "";

	inet_ntop(AF_INET6, gid, text, sizeof(text));
	if (error == ENOMEM)
		return log_error(error,
				 "no route to %s: %s is out of address handles, of which it has %u",
				 text, nic->name, nic->ahs);
	return log_error(error,
			 "no route to %s from %s (%s); is it an EFA in this availability zone?",
			 text, nic->name, strerror(error));
}

static int ah_create(struct pd *pd, const uint8_t gid[16], struct key key, struct ah **added)
{
	struct ibv_ah_attr attr = { .is_global = 1, .port_num = 1 };
	struct ah *ah = calloc(1, sizeof(*ah));
	struct efadv_ah_attr found;
	int error;

	if (!ah)
		return -FI_ENOMEM;
	memcpy(attr.grh.dgid.raw, gid, sizeof(attr.grh.dgid.raw));
	ah->ibv = ibv_create_ah(pd->ibv, &attr);
	error = ah->ibv ? efadv_query_ah(ah->ibv, &found, sizeof(found)) : errno;
	if (!ah->ibv || error) {
		if (ah->ibv)
			NIC_RELEASE(pd->nic, ibv_destroy_ah, ah->ibv);
		free(ah);
		return ah_log_failure(pd->nic, gid, error ? error : EIO);
	}
	ah->number = found.ahn;
	atomic_store_explicit(&pd->by_number[ah->number], ah->ibv, memory_order_release);
	index_add(&pd->ahs, &ah->by_gid, key);
	*added = ah;
	return 0;
}

static struct key gid_key(const uint8_t gid[16])
{
	struct key key = { 0 };

	memcpy(&key, gid, 16);
	return key;
}

int ah_get(struct pd *pd, const uint8_t gid[16], struct ah **ah)
{
	const struct key key = gid_key(gid);
	int status = 0;

	pthread_mutex_lock(&pd->lock);
	*ah = index_get(&pd->ahs, key, struct ah, by_gid);
	if (!*ah)
		status = ah_create(pd, gid, key, ah);
	if (*ah)
		(*ah)->users++;
	pthread_mutex_unlock(&pd->lock);
	return status;
}

bool ah_put(struct pd *pd, struct ah *ah)
{
	bool is_last;

	pthread_mutex_lock(&pd->lock);
	ASSERT(ah->users > 0);
	is_last = !--ah->users;
	if (is_last) {
		index_remove(&pd->ahs, &ah->by_gid);
		atomic_store_explicit(&pd->by_number[ah->number], NULL, memory_order_relaxed);
		if (!nic_is_inherited(pd->nic))
			NIC_RELEASE(pd->nic, ibv_destroy_ah, ah->ibv);
		free(ah);
	}
	pthread_mutex_unlock(&pd->lock);
	return is_last;
}

uint16_t ah_number_of(struct pd *pd, const uint8_t gid[16])
{
	const struct ah *ah;
	uint16_t number;

	pthread_mutex_lock(&pd->lock);
	ah = index_get(&pd->ahs, gid_key(gid), struct ah, by_gid);
	number = ah ? ah->number : UNKNOWN_AH;
	pthread_mutex_unlock(&pd->lock);
	return number;
}

int registration_open(struct pd *pd, const struct registration_request *request,
		      struct registration *registration)
{
	const struct nic *nic = pd->nic;
	const unsigned int access =
		request->access & (ACCESS_LOCAL_WRITE | (nic->can_read ? ACCESS_REMOTE_READ : 0) |
				   (nic->can_write ? ACCESS_REMOTE_WRITE : 0));
	struct ibv_mr *mr;

	if (request->dmabuf >= 0)
		mr = ibv_reg_dmabuf_mr(pd->ibv, request->dmabuf_offset, request->length,
				       (uintptr_t)request->address, request->dmabuf, (int)access);
	else
		mr = (ibv_reg_mr)(pd->ibv, request->address, request->length, (int)access);
	if (!mr)
		return errno ? -errno : -FI_EIO;
	/* An lkey has 24 bits on the device. A receive descriptor uses the others as flags. */
	*registration = (struct registration){ .mr = mr,
					       .lkey = mr->lkey & LKEY_MASK,
					       .rkey = mr->rkey,
					       .access = access,
					       .is_host = request->is_host };
	if (request->is_host)
		atomic_fetch_add(&pd->host_bytes, request->length);
	return 0;
}

void registration_close(struct pd *pd, struct registration *registration)
{
	if (registration->mr && !nic_is_inherited(pd->nic)) {
		if (registration->is_host)
			atomic_fetch_sub(&pd->host_bytes, registration->mr->length);
		NIC_RELEASE(pd->nic, ibv_dereg_mr, registration->mr);
	}
	*registration = (struct registration){ 0 };
}

void registration_explain(const struct pd *pd, int error, size_t needed)
{
	const size_t held = atomic_load(&pd->host_bytes);
	const struct nic *nic = pd->nic;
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
	struct efadv_mr_attr attr;
	int error;

	if (!libefa.query_mr || !registration->mr)
		return libefa.query_mr ? -FI_EINVAL : -FI_ENOSYS;
	error = libefa.query_mr(registration->mr, &attr, sizeof(attr));
	if (!error)
		memcpy(interconnects, attr.interconnects, sizeof(attr.interconnects));
	return -error;
}
