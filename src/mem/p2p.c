// SPDX-License-Identifier: BSD-2-Clause
/*
 * No errno is a verdict by itself. Registration gives EFAULT for a missing peer-memory driver, a
 * full BAR1 aperture and a bad pointer alike, and ENOMEM or EPERM for limits that do not concern
 * the GPU. So the accelerator checks the pointer first, a second try with one page tells a shortage
 * from a refusal, and only a refusal of both dma-buf and address is remembered. An export that
 * fails says something of its buffer alone.
 */
#include "mem/p2p.h"

#include "base/inspect.h"
#include "base/params.h"
#include "base/process.h"
#include "mem/accelerator.h"
#include "mem/foreign.h"

#include <unistd.h>

#define KERNEL_ENOTSUPP 524

struct pair {
	const struct nic *nic;
	enum fi_hmem_iface iface;
	int device;

	/* While the verdict is unknown, each registration holds this, so one thread probes. */
	pthread_mutex_t probing;
	_Atomic enum efakit_p2p_verdict verdict;
	const char *_Atomic reason;
	atomic_bool dmabuf_refused, dmabuf_has_worked;
	struct inspect_block *shown; /* or NULL */
	struct pair *next;
};

DEFINE_PROCESS_LOCK(pairs_lock);
DEFINE_PROCESS_LOCK(demand_lock);
static struct pair *pairs;

static void p2p_show_pair(struct pair *pair)
{
	struct inspect_p2p *shown;

	pair->shown = inspect_block_get();
	if (!pair->shown)
		return;
	shown = pair->shown->bytes;
	shown->gpu = pair->device;
	inspect_copy_text(shown->nic, sizeof(shown->nic), pair->nic->name);
	inspect_block_show(pair->shown, INSPECT_P2P_BLOCK, 0);
}

/* Two threads may overturn a verdict at once, each with a dma-buf of the application's. */
static void p2p_show_verdict(const struct pair *pair)
{
	struct inspect_p2p *shown = pair->shown->bytes;

	pthread_mutex_lock(&pairs_lock);
	inspect_copy_text(shown->reason, sizeof(shown->reason), pair->reason);
	shown->verdict = pair->verdict;
	pthread_mutex_unlock(&pairs_lock);
}

static struct pair *p2p_find_pair(const struct nic *nic, enum fi_hmem_iface iface, int device,
				  bool add)
{
	struct pair *pair;

	pthread_mutex_lock(&pairs_lock);
	for (pair = pairs; pair; pair = pair->next)
		if (pair->nic == nic && pair->iface == iface && pair->device == device)
			break;
	if (!pair && add && (pair = calloc(1, sizeof(*pair)))) {
		pair->nic = nic;
		pair->iface = iface;
		pair->device = device;
		pthread_mutex_init(&pair->probing, NULL);
		p2p_show_pair(pair);
		pair->next = pairs;
		pairs = pair;
	}
	pthread_mutex_unlock(&pairs_lock);
	return pair;
}

static void p2p_set_verdict(struct pair *pair, enum efakit_p2p_verdict verdict, const char *reason)
{
	ASSERT(verdict != EFAKIT_P2P_UNKNOWN);
	/* Only a dma-buf of the application's own can overturn a verdict. */
	if (pair->verdict == verdict || pair->verdict == EFAKIT_P2P_SUPPORTED)
		return;
	pair->reason = reason;
	pair->verdict = verdict;
	if (pair->shown)
		p2p_show_verdict(pair);
	log_at(verdict == EFAKIT_P2P_SUPPORTED ? FI_LOG_INFO : FI_LOG_WARN,
	       "P2P between %s and GPU %d is %s: %s\n", pair->nic->name, pair->device,
	       verdict == EFAKIT_P2P_SUPPORTED ? "supported" :
						 "unsupported, so bounce buffers take over",
	       reason);
}

bool p2p_is_refusal(int status)
{
	return status == -EOPNOTSUPP || status == -EPROTONOSUPPORT || status == -KERNEL_ENOTSUPP;
}

/* A dma-buf that the application gives is always tried. */
static int p2p_try_dmabuf(struct pair *pair, struct region *region, struct pd *pd,
			  struct registration_request request)
{
	const bool exported_here = request.dmabuf < 0;
	int status;

	if (exported_here && (pair->dmabuf_refused || !params.use_dmabuf))
		return -FI_EOPNOTSUPP;
	if (exported_here)
		request.dmabuf = region->accelerator->export_dmabuf(region, &request.dmabuf_offset);
	status =
		request.dmabuf < 0 ? request.dmabuf : registration_open(pd, &request, &region->nic);
	if (exported_here && request.dmabuf >= 0)
		close(request.dmabuf);
	if (!status)
		pair->dmabuf_has_worked = true;
	if (!status || p2p_is_refusal(status))
		pair->dmabuf_refused = !pair->dmabuf_has_worked;
	return status;
}

/* Registers and deregisters the buffer's first page. Returns 0 or a negative errno. */
static int p2p_try_one_page(struct pd *pd, struct registration_request request)
{
	const size_t rest_of_page = page_size() - (uintptr_t)request.address % page_size();
	struct registration trial;
	int status;

	if (request.length <= rest_of_page)
		return -EFAULT;
	request.length = rest_of_page;
	status = registration_open(pd, &request, &trial);
	if (!status)
		registration_close(pd, &trial);
	return status;
}

/* Returns NULL if the region has been registered, and otherwise the reason why it cannot be. */
static const char *p2p_try_register(struct pair *pair, struct region *region, struct pd *pd,
				    struct registration_request request)
{
	const int by_dmabuf = p2p_try_dmabuf(pair, region, pd, request);
	int by_address;

	if (!by_dmabuf) {
		p2p_set_verdict(pair, EFAKIT_P2P_SUPPORTED, "a dma-buf was registered");
		return NULL;
	}
	if (pair->verdict == EFAKIT_P2P_UNSUPPORTED)
		return pair->reason;
	request.dmabuf = -1;
	by_address = registration_open(pd, &request, &region->nic);
	if (!by_address) {
		p2p_set_verdict(pair, EFAKIT_P2P_SUPPORTED,
				"dma-buf failed, but its address was registered");
		return NULL;
	}
	if (by_address == -EFAULT && pair->verdict == EFAKIT_P2P_UNKNOWN &&
	    p2p_is_refusal(by_dmabuf)) {
		by_address = p2p_try_one_page(pd, request);
		if (!by_address)
			p2p_set_verdict(pair, EFAKIT_P2P_SUPPORTED,
					"one page was registered, though not all of the buffer");
		if (by_address == -EFAULT) {
			p2p_set_verdict(
				pair, EFAKIT_P2P_UNSUPPORTED,
				"the NIC refused both a dma-buf and the address of GPU memory");
			return pair->reason;
		}
	}
	log_warning(
		"%s cannot reach %zu bytes on GPU %d (by dma-buf: %s; by address: %s), so this buffer "
		"is bounced",
		pair->nic->name, region->length, pair->device, strerror(-by_dmabuf),
		strerror(by_address ? -by_address : EFAULT));
	return "the NIC or the GPU's aperture has no room for it now";
}

void p2p_register(struct region *region, struct pd *pd, const struct registration_request *request)
{
	struct pair *pair =
		p2p_find_pair(pd->nic, region->accelerator->iface, region->device, true);
	const bool may_probe = pair && pair->verdict == EFAKIT_P2P_UNKNOWN;

	if (!pair) {
		region->why_unreachable = "the process is out of memory";
		return;
	}
	if (may_probe)
		pthread_mutex_lock(&pair->probing);
	region->why_unreachable = pair->verdict == EFAKIT_P2P_UNSUPPORTED && request->dmabuf < 0 ?
					  pair->reason :
					  p2p_try_register(pair, region, pd, *request);
	if (may_probe)
		pthread_mutex_unlock(&pair->probing);
}

enum efakit_p2p_verdict p2p_verdict(const struct nic *nic, enum fi_hmem_iface iface, int device,
				    const char **reason)
{
	const struct pair *pair = p2p_find_pair(nic, iface, device, false);
	const enum efakit_p2p_verdict verdict = pair ? pair->verdict : EFAKIT_P2P_UNKNOWN;

	if (params.p2p_disabled) {
		*reason = "FI_HMEM_DISABLE_P2P is set";
		return EFAKIT_P2P_UNSUPPORTED;
	}
	*reason = verdict ? pair->reason : "no buffer on that GPU has shown it yet";
	return verdict;
}

/* Sums up all GPUs: supported if any is supported, and otherwise unsupported if any is that. */
static enum efakit_p2p_verdict p2p_verdict_so_far(const struct nic *nic)
{
	enum efakit_p2p_verdict best = EFAKIT_P2P_UNKNOWN;

	pthread_mutex_lock(&pairs_lock);
	for (const struct pair *pair = pairs; pair && best != EFAKIT_P2P_SUPPORTED;
	     pair = pair->next)
		if (pair->nic == nic && pair->verdict != EFAKIT_P2P_UNKNOWN)
			best = pair->verdict;
	pthread_mutex_unlock(&pairs_lock);
	return params.p2p_disabled ? EFAKIT_P2P_UNSUPPORTED : best;
}

bool p2p_is_ruled_out(const struct nic *nic)
{
	const struct accelerator *accelerator = accelerator_present();
	const enum efakit_p2p_verdict known = p2p_verdict_so_far(nic);

	if (known != EFAKIT_P2P_UNKNOWN || !accelerator)
		return known == EFAKIT_P2P_UNSUPPORTED;
	return accelerator->rules_out_p2p(nic->lacks_peer_memory);
}

struct trial {
	struct pd *pd; /* of the NIC for which P2P was demanded */
	const struct accelerator *accelerator;
};

/* Returns why the NIC of @pd cannot reach the attached test buffer, or NULL if it can. */
static const char *p2p_probe_nic(struct region region, struct pd *pd)
{
	const struct registration_request request = { .address = region.start,
						      .length = region.length,
						      .access = ACCESS_LOCAL_WRITE,
						      .dmabuf = -1 };

	p2p_register(&region, pd, &request);
	registration_close(pd, &region.nic);
	return region.why_unreachable;
}

/*
 * An application that demands P2P of one NIC will demand it of the others. By then a kernel may be
 * waiting for the network, and freeing a second buffer would wait for that kernel. So all NICs are
 * probed with the one buffer.
 */
static int p2p_probe_all_nics(void *address, size_t length, void *argument)
{
	const struct trial *trial = argument;
	struct region region = { .start = address,
				 .length = length,
				 .accelerator = trial->accelerator };
	const int status = trial->accelerator->attach(&region);
	const char *why_not;

	if (status)
		return status;
	why_not = p2p_probe_nic(region, trial->pd);
	for (const struct nic *nic = nic_list(); nic; nic = nic->next) {
		struct pd pd;

		if (nic == trial->pd->nic || p2p_verdict_so_far(nic) == EFAKIT_P2P_SUPPORTED ||
		    pd_open(&pd, nic))
			continue;
		p2p_probe_nic(region, &pd);
		pd_close(&pd);
	}
	trial->accelerator->detach(&region);
	return why_not ? log_error(FI_EOPNOTSUPP, "P2P was demanded, but %s", why_not) : 0;
}

/* A refusal for one GPU does not answer for a thread that works on another. */
static int p2p_probe_if_unknown(struct trial *trial)
{
	const struct accelerator *accelerator = trial->accelerator;
	const struct nic *nic = trial->pd->nic;
	SPARE_CAPTURES(accelerator);
	const char *reason;

	if (p2p_verdict_so_far(nic) == EFAKIT_P2P_SUPPORTED)
		return 0;
	if (p2p_verdict(nic, accelerator->iface, accelerator->device_in_use(), &reason) ==
	    EFAKIT_P2P_UNSUPPORTED)
		return log_error(FI_EOPNOTSUPP, "P2P was demanded of %s, but %s", nic->name,
				 reason);
	return accelerator->with_test_buffer(p2p_probe_all_nics, trial);
}

int p2p_demand(struct pd *pd)
{
	struct trial trial = { .pd = pd, .accelerator = accelerator_present() };
	int status;

	if (!trial.accelerator && !foreign_accelerator())
		return log_error(FI_EINVAL, "P2P was demanded, but this machine has no GPU");
	if (params.p2p_disabled)
		return log_error(FI_EOPNOTSUPP, "P2P was demanded, but FI_HMEM_DISABLE_P2P is set");
	/*
	 * A foreign accelerator's memory is either reached by P2P, or refused when it is
	 * registered.
	 */
	if (!trial.accelerator || p2p_verdict_so_far(pd->nic) == EFAKIT_P2P_SUPPORTED)
		return 0;
	status = trial.accelerator->start();
	if (status)
		return status;
	pthread_mutex_lock(&demand_lock);
	status = p2p_probe_if_unknown(&trial);
	pthread_mutex_unlock(&demand_lock);
	return status;
}
