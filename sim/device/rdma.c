// SPDX-License-Identifier: BSD-2-Clause
#include "device/rdma.h"

#include "base/thread.h"
#include "cluster/cluster.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>

#define WINDOW (256 * KIB)
#define PATIENCE (20 * MILLISECOND) /* then the target may be stopped, so the NIC retries later */

enum relay_state {
	RELAY_IDLE,
	RELAY_ASKED,
	RELAY_SERVING,
};

/*
 * Each target process has one relay. Initiators take turns, and only the target leaves
 * RELAY_SERVING.
 */
struct sim_relay {
	_Atomic uint32_t claim;
	_Atomic uint32_t state;
	uint32_t nic_id;
	struct sim_reach reach;
	enum efa_status status;
	_Alignas(64) uint8_t window[WINDOW];
};

static struct sim_relay *own_relay;

static struct sim_relay *relay_map(uint32_t member)
{
	char name[40];

	snprintf(name, sizeof(name), "process-%u.relay", member);
	return efasim_shared_create(name, sizeof(struct sim_relay), sizeof(struct sim_relay));
}

void relay_unmap(struct sim_relay *relay)
{
	munmap(relay, sizeof(*relay));
}

static bool is_write(const struct sim_reach *reach)
{
	return reach->access != SIM_ACCESS_REMOTE_READ;
}

void copy_in_order(uint8_t *to, const uint8_t *from, size_t length)
{
	for (size_t at = 0; at < length;) {
		uint64_t word;

		if ((uintptr_t)(to + at) % sizeof(word) || length - at < sizeof(word)) {
			__atomic_store_n(to + at, from[at], __ATOMIC_RELEASE);
			at++;
			continue;
		}
		memcpy(&word, from + at, sizeof(word));
		__atomic_store_n((uint64_t *)(to + at), word, __ATOMIC_RELEASE);
		at += sizeof(word);
	}
}

/* Copies to or from a region of process @pid, or with 0, of this process. Returns 0 or an errno. */
static int rdma_copy(pid_t pid, uint8_t *region, uint8_t *local, uint32_t length, bool write)
{
	if (!pid) {
		copy_to_memory(write ? region : local, write ? local : region, length);
		return 0;
	}
	for (uint32_t done = 0; done < length;) {
		const struct iovec near = { local + done, length - done };
		const struct iovec far = { region + done, length - done };
		const ssize_t moved = write ? process_vm_writev(pid, &near, 1, &far, 1, 0) :
					      process_vm_readv(pid, &near, 1, &far, 1, 0);

		if (moved <= 0)
			return moved ? errno : EFAULT;
		done += (uint32_t)moved;
	}
	return 0;
}

/*
 * Copies to or from a region by key. Returns 0, EAGAIN while too many members hold the region,
 * EFAULT if the access is refused, or the kernel's errno.
 */
static int access_region(const struct sim_nic *nic, pid_t pid, const struct sim_reach *reach,
			 uint8_t *local)
{
	struct sim_slot *slot = nic ? region_slot(nic, reach->key) : NULL;
	_Atomic uint32_t *hold = slot ? region_hold(slot) : NULL;
	int error = EFAULT;
	uint8_t *bytes;

	if (!hold)
		return slot ? EAGAIN : EFAULT;
	bytes = region_resolve(slot, reach);
	if (bytes)
		error = rdma_copy(pid, bytes, local, reach->length, is_write(reach));
	region_release(hold);
	return error;
}

static enum efa_status rdma_status_of(int error)
{
	return !error ? EFA_OK : error == EFAULT ? EFA_REMOTE_BAD_ADDRESS : SIM_BUSY;
}

static void relay_serve(void)
{
	uint32_t asked = RELAY_ASKED;

	if (!own_relay)
		own_relay = relay_map(sim_self()->id);
	if (!own_relay || !atomic_compare_exchange_strong(&own_relay->state, &asked, RELAY_SERVING))
		return;
	own_relay->status = rdma_status_of(access_region(nic_find(own_relay->nic_id), 0,
							 &own_relay->reach, own_relay->window));
	atomic_store(&own_relay->state, RELAY_IDLE);
	efasim_wake(&own_relay->state);
}

void relay_listen(void)
{
	efasim_process_on_doorbell(SIM_BELL_RELAY, relay_serve);
}

/* Takes back a request that the target has not begun. Returns whether the window is free. */
static bool relay_withdraw(struct sim_relay *relay)
{
	uint32_t state = RELAY_ASKED;

	return atomic_compare_exchange_strong(&relay->state, &state, RELAY_IDLE) ||
	       state == RELAY_IDLE;
}

static enum efa_status relay_chunk(struct sim_link *link, const struct sim_reach *chunk,
				   uint8_t *local)
{
	const uint64_t deadline = efasim_now() + PATIENCE;
	struct sim_relay *relay = link->peer->relay;
	uint32_t state;

	relay->nic_id = link->nic_id;
	relay->reach = *chunk;
	if (is_write(chunk))
		memcpy(relay->window, local, chunk->length);
	atomic_store(&relay->state, RELAY_ASKED);
	efasim_process_ring(link->peer->process, SIM_BELL_RELAY);
	while ((state = atomic_load(&relay->state)) != RELAY_IDLE) {
		if (efasim_now() >= deadline) {
			relay_withdraw(relay);
			return SIM_BUSY;
		}
		efasim_sleep_while(&relay->state, state, deadline);
	}
	if (!relay->status && !is_write(chunk))
		copy_to_memory(local, relay->window, chunk->length);
	return relay->status;
}

static enum efa_status move_by_relay(struct sim_link *link, const struct sim_reach *remote,
				     uint8_t *local, uint32_t *moved)
{
	struct sim_peer *peer = link->peer;
	enum efa_status status;

	/* The whole range is checked first, or the first chunks of a bad one would get through. */
	if (!region_resolve(region_slot(link->nic, remote->key), remote))
		return EFA_REMOTE_BAD_ADDRESS;
	if (!peer->relay)
		peer->relay = relay_map(peer->member);
	if (!peer->relay || sim_claim(&peer->relay->claim, sim_self()->id) == SIM_CLAIM_BUSY)
		return SIM_BUSY;
	status = relay_withdraw(peer->relay) ? EFA_OK : SIM_BUSY;
	while (!status && *moved < remote->length) {
		struct sim_reach chunk = *remote;

		chunk.address += *moved;
		chunk.length = (uint32_t)smaller(remote->length - *moved, WINDOW);
		status = relay_chunk(link, &chunk, local + *moved);
		if (!status)
			*moved += chunk.length;
	}
	sim_release(&peer->relay->claim);
	sim_count(SIM_COUNT_RELAYED, !status);
	return status;
}

/*
 * Copies with process_vm_*(). Returns EPERM, and remembers it, if the kernel will not copy to the
 * peer.
 */
static int access_directly(const struct sim_link *link, const struct sim_reach *reach,
			   uint8_t *local)
{
	const int error = access_region(link->nic, link->peer->pid, reach, local);

	if (error != EPERM && error != EACCES && error != ENOSYS && error != ESRCH)
		return error;
	link->peer->pid = 0;
	return EPERM;
}

bool rdma_write_directly(const struct sim_link *link, const struct sim_reach *reach,
			 const uint8_t *payload)
{
	return !access_directly(link, reach, (uint8_t *)payload);
}

enum efa_status rdma_move(struct sim_link *link, const struct sim_reach *remote, uint8_t *local,
			  uint32_t *moved)
{
	const int error = link->peer->is_self	     ? access_region(link->nic, 0, remote, local) :
			  rdma_is_direct(link->peer) ? access_directly(link, remote, local) :
						       EPERM;
	const enum efa_status status =
		error == EPERM ? move_by_relay(link, remote, local, moved) : rdma_status_of(error);

	if (status && !efasim_member_alive(link->peer->member))
		return EFA_REMOTE_BAD_QP;
	if (!status)
		*moved = remote->length;
	return status;
}

static void rdma_after_fork_in_child(void)
{
	if (own_relay)
		relay_unmap(own_relay);
	own_relay = NULL;
}

__attribute__((constructor)) static void rdma_on_load(void)
{
	pthread_atfork(NULL, NULL, rdma_after_fork_in_child);
}
