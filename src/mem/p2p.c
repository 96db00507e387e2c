// SPDX-License-Identifier: BSD-2-Clause
/*
 * No errno is a verdict by itself. Registration gives EFAULT for a missing peer-memory driver, a
 * full BAR1 aperture and a bad pointer alike, and ENOMEM or EPERM for limits that do not concern
 * the GPU. So the accelerator checks the pointer first, a second try with one page tells a shortage
 * from a refusal, and only a refusal of both dma-buf and address is remembered. An export that
 * fails says something of its buffer alone.
 */
#include "mem/p2p.h"

#include "base/params.h"
#include "mem/accelerator.h"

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
	struct pair *next;
};

static pthread_mutex_t pairs_lock = PTHREAD_MUTEX_INITIALIZER;
static struct pair *pairs;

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

enum efakit_p2p_verdict p2p_verdict_so_far(const struct nic *nic)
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

struct trial {
	struct pd *pd;
	const struct accelerator *accelerator;
};

static int p2p_probe_test_buffer(void *address, size_t length, void *argument)
{
	const struct trial *trial = argument;
	const struct registration_request request = {
		.address = address, .length = length, .access = ACCESS_LOCAL_WRITE, .dmabuf = -1
	};
	struct region region = { .start = address,
				 .length = length,
				 .accelerator = trial->accelerator };
	const int status = trial->accelerator->attach(&region);

	if (status)
		return status;
	p2p_register(&region, trial->pd, &request);
	registration_close(trial->pd, &region.nic);
	trial->accelerator->detach(&region);
	if (region.why_unreachable)
		return log_error(FI_EOPNOTSUPP, "P2P was demanded, but %s", region.why_unreachable);
	return 0;
}

int p2p_demand(struct pd *pd)
{
	const enum efakit_p2p_verdict known = p2p_verdict_so_far(pd->nic);
	struct trial trial = { .pd = pd, .accelerator = accelerator_present() };

	if (!trial.accelerator)
		return log_error(FI_EINVAL, "P2P was demanded, but this machine has no GPU");
	if (known == EFAKIT_P2P_UNSUPPORTED)
		return log_error(FI_EOPNOTSUPP, "P2P was demanded, but %s cannot use it",
				 pd->nic->name);
	return known == EFAKIT_P2P_SUPPORTED ?
		       0 :
		       trial.accelerator->with_test_buffer(p2p_probe_test_buffer, &trial);
}

void p2p_forget_all(void)
{
	for (struct pair *pair; (pair = pairs); free(pair))
		pairs = pair->next;
}
