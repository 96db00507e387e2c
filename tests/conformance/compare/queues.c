// SPDX-License-Identifier: BSD-2-Clause
/* Opens and closes completion queues, counters and event queues with random attributes. */
#include "session.h"

/* These are the numbers of enum fi_wait_obj, some of whose names libfabric 2 deprecates. */
enum wait {
	WAIT_NONE,
	WAIT_UNSPEC,
	WAIT_SET,
	WAIT_FD,
	WAIT_MUTEX_COND,
	WAIT_YIELD,
	WAIT_POLLFD,
	WAIT_UNKNOWN = 20
};

static enum fi_wait_obj draw_wait(void)
{
	return (enum fi_wait_obj)(one_in(2) ? PICK(WAIT_NONE, WAIT_UNSPEC) :
					      PICK(WAIT_SET, WAIT_FD, WAIT_MUTEX_COND, WAIT_YIELD,
						   WAIT_POLLFD, WAIT_UNKNOWN));
}

static enum difference why_wait_differs(int wait, struct answers answers)
{
	if (wait == WAIT_YIELD)
		return IF(only_ours_succeeds(answers), MORE_QUEUES);
	return IF(answers.ours < 0 && answers.stock < 0, WAIT_OBJECTS);
}

static void open_cq(struct fid_cq **cq)
{
	struct fi_cq_attr attr = { .size = PICK(0, 1, 100, 4096) };
	struct answers answers;
	enum difference excuse;
	bool is_more;

	attr.format = (enum fi_cq_format)(one_in(10) ? 9 : random_below(FI_CQ_FORMAT_TAGGED + 1));
	if (attr.format <= FI_CQ_FORMAT_TAGGED)
		attr.wait_obj = draw_wait();
	if (attr.wait_obj == FI_WAIT_NONE || attr.wait_obj == FI_WAIT_UNSPEC) {
		attr.flags = one_in(6) ? PICK(FI_AFFINITY, FI_WRITE) : 0;
		attr.wait_cond = (enum fi_cq_wait_cond)PICK(0, 0, 0, FI_CQ_COND_THRESHOLD, 5);
	}
	answers = trade(fi_cq_open(session.open.domain, &attr, cq, NULL),
			"fi_cq_open, format %d, wait %d, condition %d, flags %#llx", attr.format,
			attr.wait_obj, attr.wait_cond, (unsigned long long)attr.flags);
	is_more = (attr.format == FI_CQ_FORMAT_TAGGED && session.kind != KIND_RDM) ||
		  (attr.wait_obj == FI_WAIT_FD && session.has_shm) ||
		  attr.wait_obj == FI_WAIT_YIELD || attr.wait_obj == FI_WAIT_POLLFD ||
		  (attr.wait_cond > FI_CQ_COND_THRESHOLD && attr.wait_obj == FI_WAIT_NONE);
	if (attr.wait_cond > FI_CQ_COND_THRESHOLD && only_stock_succeeds(answers))
		excuse = IF(session.kind != KIND_RDM, FALSE_GRANTS);
	else if (is_more && answers.stock < 0)
		excuse = MORE_QUEUES;
	else
		excuse = IF(attr.wait_obj > FI_WAIT_UNSPEC && answers.ours && answers.stock,
			    WAIT_OBJECTS);
	*cq = keep_if_both(answers, excuse, *cq);
}

static void open_counter(void)
{
	struct fi_cntr_attr attr = { .wait_obj = draw_wait() };
	struct answers answers;

	/* If shm refuses a counter, stock leaks its wait object, and can never close the fabric. */
	if (session.has_shm) {
		attr.wait_obj = (enum fi_wait_obj)PICK(WAIT_NONE, WAIT_UNSPEC);
	} else if (attr.wait_obj == FI_WAIT_NONE) {
		attr.flags = one_in(6) ? FI_WRITE : 0;
		attr.events = (enum fi_cntr_events)PICK(0, 0, 1, 2);
	}
	answers = trade(fi_cntr_open(session.open.domain, &attr, &session.counter, NULL),
			"fi_cntr_open, events %d, wait %d, flags %#llx", attr.events, attr.wait_obj,
			(unsigned long long)attr.flags);
	session.counter =
		keep_if_both(answers,
			     attr.events > 1 ? IF(only_stock_succeeds(answers), FALSE_GRANTS) :
					       why_wait_differs(attr.wait_obj, answers),
			     session.counter);
}

static void open_eq(void)
{
	struct fi_eq_attr attr = { .size = PICK(0, 16) };
	struct answers answers;

	attr.wait_obj = draw_wait();
	if (attr.wait_obj == FI_WAIT_NONE)
		attr.flags = PICK(0, FI_WRITE, FI_AFFINITY, FI_READ);
	answers = trade(fi_eq_open(session.open.fabric, &attr, &session.eq, NULL),
			"fi_eq_open, wait %d, flags %#llx", attr.wait_obj,
			(unsigned long long)attr.flags);
	session.eq = keep_if_both(answers, why_wait_differs(attr.wait_obj, answers), session.eq);
}

static void open_set(void)
{
	struct fid_fabric *fabric = session.open.fabric;
	struct fid_domain *domain = session.open.domain;
	struct answers answers;
	struct fid *set = NULL;

	if (one_in(2))
		answers = trade(fabric->ops->wait_open(fabric,
						       &(struct fi_wait_attr){ FI_WAIT_FD, 0 },
						       (void *)&set),
				"fi_wait_open");
	else
		answers = trade(
			domain->ops->poll_open(domain, &(struct fi_poll_attr){ 0 }, (void *)&set),
			"fi_poll_open");
	set = keep_if_both(answers,
			   IF(only_ours_succeeds(answers) && session.kind != KIND_RDM, MORE_QUEUES),
			   set);
	if (set)
		OK(fi_close(set));
}

void compare_queue_call(void)
{
	struct fid_cq **cq = &session.cqs[random_below(CQS)];
	const uint64_t which = random_below(9);

	/* Only an endpoint that is open can hold one of these. */
	if (which < 4 && !*cq)
		open_cq(cq);
	else if (which < 4 && !session.ep)
		CLOSE(*cq);
	else if (which >= 4 && which < 6 && !session.counter)
		open_counter();
	else if (which >= 4 && which < 6 && !session.ep)
		CLOSE(session.counter);
	else if (which >= 6 && which < 8 && !session.eq)
		open_eq();
	else if (which == 8)
		open_set();
}
