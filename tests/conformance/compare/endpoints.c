// SPDX-License-Identifier: BSD-2-Clause
/* Random calls that open, bind, enable and control an endpoint. */
#include "session.h"

static void close_endpoint(void)
{
	CLOSE(session.ep);
	session.bound = (struct bindings){ 0 };
}

static void make_info_odd(struct fi_info *info, uint64_t oddity)
{
	info->caps |= oddity == 1 ? FI_COLLECTIVE : oddity == 2 ? FI_TAGGED : 0;
	info->mode |= oddity == 3 ? FI_RX_CQ_DATA : 0;
	info->tx_attr->msg_order |= oddity == 4 ? FI_ORDER_WAW : 0;
	info->tx_attr->inject_size += oddity == 5 ? MIB : 0;
	info->tx_attr->iov_limit += oddity == 6 ? 100 : 0;
	info->ep_attr->tx_ctx_cnt += oddity == 7;
	info->tx_attr->size += oddity == 8 ? MIB : 0;
	if (oddity == 9) {
		info->caps &= ~(FI_RMA | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE);
		info->tx_attr->caps &= info->caps;
		info->rx_attr->caps &= info->caps;
	}
}

static void open_endpoint(void)
{
	const uint64_t oddity = one_in(3) ? 1 + random_below(9) : 0;
	struct fi_info *info = fi_dupinfo(session.info);
	struct answers answers;

	make_info_odd(info, oddity);
	answers = trade(fi_endpoint(session.open.domain, info, &session.ep, NULL),
			"fi_endpoint, oddity %d", (int)oddity);
	session.ep = keep_if_both(answers,
				  only_ours_succeeds(answers) ?
					  IF(oddity == 3 || oddity == 8, LOOSE_INFO) :
					  IF(oddity == 2 && session.kind != KIND_RDM, FALSE_GRANTS),
				  session.ep);
	fi_freeinfo(info);
	if (oddity)
		close_endpoint();
}

/* Returns whether both providers made the binding. If only one did, the endpoint is given up. */
static bool compare_bind(struct fid *other, uint64_t flags, enum difference if_only_ours)
{
	const struct answers answers =
		trade(fi_ep_bind(session.ep, other, flags), "fi_ep_bind of class %zu, flags %#llx",
		      other->fclass, (unsigned long long)flags);
	const bool is_bad = (session.bound.enabled && answers.ours == -FI_EOPBADSTATE) ||
			    (other->fclass == FI_CLASS_CQ && !(flags & (FI_TRANSMIT | FI_RECV)));

	if (!judge("fi_ep_bind", answers,
		   answers.ours < 0 ? IF(is_bad, BAD_BINDINGS) : if_only_ours))
		close_endpoint();
	return both_succeed(answers);
}

static void bind_cq(struct fid_cq *cq)
{
	const uint64_t flags =
		one_in(2) ?
			FI_TRANSMIT | FI_RECV :
			PICK(FI_TRANSMIT, FI_RECV, FI_RECV | FI_SELECTIVE_COMPLETION,
			     FI_TRANSMIT | FI_SELECTIVE_COMPLETION, 0, FI_RECV | FI_REMOTE_WRITE);

	if (compare_bind(&cq->fid, flags, NO_DIFFERENCE)) {
		session.bound.transmit |= !!(flags & FI_TRANSMIT);
		session.bound.receive |= !!(flags & FI_RECV);
	}
}

static void bind_something(void)
{
	struct fid_cq *cq = session.cqs[random_below(CQS)];
	const uint64_t which = random_below(10), odd = one_in(8) ? FI_RECV : 0;

	if (which < 3 && session.av) {
		/* Stock finds fault with the flags before it sees that it has an AV. */
		const uint64_t flags = session.bound.av ? 0 : odd;

		if (compare_bind(&session.av->fid, flags, IF(flags, MORE_BINDINGS)))
			session.bound.av = true;
	} else if (which < 7 && cq) {
		bind_cq(cq);
	} else if (which == 7 && session.counter) {
		const uint64_t flags = PICK(FI_SEND, FI_RECV | FI_SEND, FI_READ | FI_WRITE,
					    FI_REMOTE_WRITE, 0, FI_SEND | FI_MSG);

		if (compare_bind(&session.counter->fid, flags, NO_DIFFERENCE))
			session.bound.counter |= flags != 0;
	} else if (which == 8 && session.eq) {
		compare_bind(&session.eq->fid, odd, IF(odd, MORE_BINDINGS));
	} else if (which == 9 && !session.bound.enabled) {
		compare_bind(session.mr ? &session.mr->fid : &session.open.domain->fid, 0,
			     NO_DIFFERENCE);
	}
}

static void compare_enable(void)
{
	const struct bindings *bound = &session.bound;
	const bool has_cq = bound->transmit || bound->receive;
	struct answers answers;

	/* Stock crashes on a second call, and on the efa fabric without an AV or a receive CQ. */
	if (bound->enabled || (session.kind == KIND_RDM && !(bound->av && bound->receive)))
		return;
	answers = trade(fi_enable(session.ep), "fi_enable");
	judge("fi_enable", answers, IF(!has_cq && bound->counter && !answers.ours, MORE_BINDINGS));
	if (both_succeed(answers))
		session.bound.enabled = true;
	else
		close_endpoint();
}

static void compare_name(void)
{
	const size_t room = PICK(0, 31, 32, 64);
	size_t size = room;
	uint8_t name[64] = { 0 };

	judge("fi_getname", trade(fi_getname(&session.ep->fid, name, &size), "fi_getname"),
	      NO_DIFFERENCE);
	judge("its size", trade((long long)size, "size"), NO_DIFFERENCE);
	judge("its GID", trade(!memcmp(name, session.info->src_addr, 16), "has the NIC's GID"),
	      IF(room == 31, SHORT_NAME));
}

static void compare_flags(void)
{
	const int command = one_in(2) ? FI_GETOPSFLAG : FI_SETOPSFLAG;
	uint64_t flags = PICK(FI_TRANSMIT, FI_RECV, FI_TRANSMIT, FI_RECV, 0, FI_TRANSMIT | FI_RECV);
	struct answers answers;

	flags |= PICK(0, FI_COMPLETION);
	note("  flags %#llx\n", (unsigned long long)flags);
	answers = trade(fi_control(&session.ep->fid, command, &flags), "fi_control %d", command);
	judge("fi_control", answers,
	      IF(session.kind == KIND_RDM && answers.stock == -FI_ENOSYS, OPERATION_FLAGS));
	if (both_succeed(answers))
		judge("the flags", trade((long long)flags, "flags"), NO_DIFFERENCE);
}

static int call_on_endpoint(uint64_t which)
{
	struct fid_ep *other;
	char name[32] = "";
	int fd;

	switch (which) {
	case 0:
		return fi_ep_alias(session.ep, &other, FI_TRANSMIT);
	case 1:
		return fi_control(&session.ep->fid, FI_GETWAIT, &fd);
	case 2:
		return fi_tx_context(session.ep, 0, NULL, &other, NULL);
	case 3:
		return fi_rx_context(session.ep, 0, NULL, &other, NULL);
	case 4:
		return fi_setname(&session.ep->fid, name, sizeof(name));
	case 5:
		return fi_getpeer(session.ep, name, &(size_t){ sizeof(name) });
	case 6:
		return (int)session.ep->ops->tx_size_left(session.ep);
	default:
		/* Stock's efa fabric crashes if the endpoint is not enabled. */
		return session.bound.enabled ? (int)fi_cancel(&session.ep->fid, name) : 0;
	}
}

static void compare_rare_call(void)
{
	const uint64_t which = random_below(10);
	struct answers answers;

	if (which < 9 || !session.eq) {
		judge("a call on an endpoint",
		      trade(call_on_endpoint(which), "call %d", (int)which), NO_DIFFERENCE);
		return;
	}
	answers = trade(fi_domain_bind(session.open.domain, &session.eq->fid, 0), "fi_domain_bind");
	judge("fi_domain_bind", answers, IF(only_ours_succeeds(answers), MORE_BINDINGS));
}

void compare_endpoint_call(void)
{
	static void (*const calls[])(void) = { bind_something, bind_something,	 bind_something,
					       bind_something, bind_something,	 compare_name,
					       compare_flags,  compare_rare_call };
	const bool is_ready = session.bound.av && (session.bound.transmit || session.bound.receive);

	if (!session.ep)
		open_endpoint();
	else if (one_in(30))
		close_endpoint();
	else if (!session.bound.enabled && one_in(is_ready ? 2 : 12))
		compare_enable();
	else
		calls[random_below(COUNT_OF(calls))]();
}
