// SPDX-License-Identifier: BSD-2-Clause
/* A session's fabric and domain, and the order of its calls. */
#include "session.h"

#define CALLS 60

struct session session;

void *keep_if_both(struct answers answers, enum difference excuse, void *fid)
{
	judge("opening", answers, excuse);
	if (both_succeed(answers))
		return fid;
	if (!(rank ? answers.stock : answers.ours))
		OK(fi_close(fid));
	return NULL;
}

static bool find_info(void)
{
	struct fi_info *hints = plain_hints(session.kind);
	struct answers answers;

	if (session.kind == KIND_DIRECT && one_in(2))
		hints->caps |= FI_RMA | FI_MSG;
	if (session.kind == KIND_DIRECT && one_in(2))
		hints->mode |= FI_RX_CQ_DATA;
	if (hints->caps && one_in(4))
		hints->caps |= PICK(FI_SEND, FI_RECV,
				    FI_RECV | FI_REMOTE_WRITE * !!(hints->caps & FI_RMA));
	/* Stock takes long to open shm. */
	session.has_shm = session.kind == KIND_RDM && (!hints->caps || one_in(4));
	hints->caps |= hints->caps && !session.has_shm ? FI_REMOTE_COMM : 0;
	hints->domain_attr->threading =
		session.kind == KIND_DGRAM || one_in(2) ? FI_THREAD_DOMAIN : FI_THREAD_SAFE;
	hints->tx_attr->op_flags = one_in(2) ? FI_TRANSMIT_COMPLETE : 0;
	hints->tx_attr->size = hints->rx_attr->size = 64;
	answers = trade(fi_getinfo(session.api, NULL, NULL, 0, hints, &session.info),
			"a session of kind %d, API %#x, caps %#llx, mode %#llx", session.kind,
			session.api, (unsigned long long)hints->caps,
			(unsigned long long)hints->mode);
	fi_freeinfo(hints);
	return judge("fi_getinfo", answers, NO_DIFFERENCE) && !answers.ours;
}

static void open_odd_domain(void)
{
	struct fi_info *info = fi_dupinfo(session.info);
	const uint64_t oddity = random_below(3);
	struct fid_domain *domain = NULL;
	struct answers answers;

	if (oddity == 0)
		info->domain_attr->name[0] = 'x';
	else if (oddity == 1)
		info->ep_attr->type = FI_EP_UNSPEC;
	else
		info->domain_attr->mr_mode &= ~FI_MR_LOCAL;
	answers = trade(fi_domain(session.open.fabric, info, &domain, NULL), "fi_domain, oddity %d",
			(int)oddity);
	domain = keep_if_both(answers, IF(oddity && only_ours_succeeds(answers), LOOSE_INFO),
			      domain);
	CLOSE(domain);
	fi_freeinfo(info);
}

static void compare_extension(void)
{
	static const char *const names[] = { EFA_DOMAIN_OPS, EFA_GDA_OPS, EFA_FEATURE_OPS, "none" };
	const char *name = names[random_below(COUNT_OF(names))];
	const bool of_fabric = one_in(2);
	void *ops;

	judge("fi_open_ops",
	      trade(fi_open_ops(of_fabric ? &session.open.fabric->fid : &session.open.domain->fid,
				name, 0, &ops, NULL),
		    "fi_open_ops '%s' of the %s", name, of_fabric ? "fabric" : "domain"),
	      NO_DIFFERENCE);
}

/* Neither provider has any of these. */
static int call_for_what_is_missing(uint64_t which)
{
	struct fid_domain *domain = session.open.domain;
	struct fi_collective_attr collective = { 0 };
	void *made;

	switch (which) {
	case 0:
		return fi_scalable_ep(domain, session.info, (void *)&made, NULL);
	case 1:
		return fi_passive_ep(session.open.fabric, session.info, (void *)&made, NULL);
	case 2:
		return fi_stx_context(domain, session.info->tx_attr, (void *)&made, NULL);
	case 3:
		return fi_srx_context(domain, session.info->rx_attr, (void *)&made, NULL);
	case 4:
		return fi_set_ops(&domain->fid, FI_SET_OPS_HMEM_OVERRIDE, 0, &collective, NULL);
	case 5:
		return fi_domain2(session.open.fabric, session.info, (void *)&made, FI_PEER, NULL);
	case 6:
		return fi_endpoint2(domain, session.info, (void *)&made, FI_PEER, NULL);
	case 7:
		return fi_query_collective(domain, FI_BARRIER, &collective, 0);
	default:
		return fi_control(&domain->fid, FI_ENABLE, NULL);
	}
}

static void compare_domain_call(void)
{
	const uint64_t which = random_below(9);

	switch (random_below(5)) {
	case 0:
		open_odd_domain();
		break;
	case 1:
		compare_extension();
		break;
	case 2:
		judge("a missing call",
		      trade(call_for_what_is_missing(which), "call %d", (int)which), NO_DIFFERENCE);
		break;
	case 3:
		compare_getinfo(&session.open);
		break;
	default:
		judge("closing a fabric in use",
		      trade(fi_close(&session.open.fabric->fid), "close the fabric"),
		      NO_DIFFERENCE);
	}
}

void compare_session(void)
{
	static void (*const calls[])(void) = {
		compare_domain_call,   compare_av_call,	      compare_av_call,
		compare_mr_call,       compare_queue_call,    compare_queue_call,
		compare_endpoint_call, compare_endpoint_call, compare_endpoint_call,
		compare_option_call,   compare_option_call,
	};

	session = (struct session){ .kind = (enum kind)PICK(KIND_DIRECT, KIND_DIRECT, KIND_RDM,
							    KIND_RDM, KIND_DGRAM) };
	session.api =
		(uint32_t)PICK(FI_VERSION(1, 17), FI_VERSION(1, 22), fi_version(), fi_version());
	if (find_info()) {
		OK(fi_fabric(session.info->fabric_attr, &session.open.fabric, NULL));
		OK(fi_domain(session.open.fabric, session.info, &session.open.domain, NULL));
		for (int i = 0; i < CALLS && !seed_has_failed(); i++)
			calls[random_below(COUNT_OF(calls))]();
	}
	CLOSE(session.ep);
	CLOSE(session.mr);
	CLOSE(session.av);
	for (int i = 0; i < CQS; i++)
		CLOSE(session.cqs[i]);
	CLOSE(session.counter);
	CLOSE(session.open.domain);
	CLOSE(session.eq);
	CLOSE(session.open.fabric);
	fi_freeinfo(session.info);
}
