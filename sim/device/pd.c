// SPDX-License-Identifier: BSD-2-Clause
#include "device/pd.h"

#include "device/engine.h"
#include "device/hw_counters.h"

#include <stdlib.h>

struct sim_pd *sim_pd_create(struct sim_device *device, const char *call)
{
	struct sim_pd *pd = malloc(sizeof(*pd));
	int number;

	if (!pd)
		return NULL;
	engine_begin_command();
	number = device_claim(device, SIM_PD);
	engine_unlock();
	if (number < 0) {
		free(pd);
		return fail_with(-number);
	}
	*pd = (struct sim_pd){ .device = device, .number = (uint16_t)number };
	efasim_check_made(pd, "a protection domain", call);
	return pd;
}

int sim_pd_destroy(struct sim_pd *pd)
{
	bool is_used;

	engine_begin_command();
	is_used = pd->users;
	if (!is_used)
		device_release(pd->device, SIM_PD, pd->number);
	engine_unlock();
	if (is_used)
		return EBUSY;
	efasim_check_destroyed(pd);
	free(pd);
	return 0;
}

static struct sim_ah *add_ah(struct sim_pd *pd, uint32_t destination)
{
	struct sim_device *device = pd->device;
	struct sim_slot *slot;
	struct sim_ah *ah;
	int number;

	if (!device->ahs)
		device->ahs = calloc(device->profile->ahs, sizeof(struct sim_ah *));
	ah = device->ahs ? malloc(sizeof(*ah)) : NULL;
	if (!ah)
		return NULL;
	number = device_claim(device, SIM_AH);
	if (number < 0) {
		free(ah);
		return fail_with(-number);
	}
	slot = nic_table(device->nic, SIM_AH) + number;
	slot->pd = pd->number;
	slot->destination = destination;
	*ah = (struct sim_ah){ .pd = pd,
			       .destination = destination,
			       .key = nic_publish(device->nic, SIM_AH, (uint32_t)number),
			       .number = (uint16_t)number,
			       .pair = efasim_process_find_pair(nic_node(device->nic_id),
								nic_node(destination)),
			       .next = pd->ahs };
	pd->ahs = device->ahs[number] = ah;
	pd->users++;
	return ah;
}

struct sim_ah *sim_ah_create(struct sim_pd *pd, const struct sim_ah_request *request,
			     const void *handle, const char *call)
{
	uint32_t destination;
	struct sim_ah *ah;

	if (!request->has_gid)
		efasim_say("an address handle needs a GID, as EFA has no LIDs; give perftest -x 0");
	if (request->port != 1 || !request->has_gid || request->source_index ||
	    !nic_from_gid(&request->gid, &destination))
		return fail_with(EINVAL);
	engine_begin_command();
	for (ah = pd->ahs; ah && ah->destination != destination;)
		ah = ah->next;
	if (!ah)
		ah = add_ah(pd, destination);
	if (ah)
		ah->users++;
	engine_unlock();
	if (ah)
		efasim_check_made(handle, "an address handle", call);
	return ah;
}

static void remove_ah(struct sim_ah *ah)
{
	struct sim_pd *pd = ah->pd;
	struct sim_ah **link = &pd->ahs;

	while (*link != ah)
		link = &(*link)->next;
	*link = ah->next;
	if (ah->has_uncounted)
		hw_counters_flush();
	pd->device->ahs[ah->number] = NULL;
	device_release(pd->device, SIM_AH, ah->number);
	pd->users--;
	free(ah);
}

void sim_ah_destroy(struct sim_ah *ah, const void *handle)
{
	efasim_check_destroyed(handle);
	engine_begin_command();
	if (!--ah->users)
		remove_ah(ah);
	engine_unlock();
}
