// SPDX-License-Identifier: BSD-2-Clause
#include "link.h"

struct buffer memory;
struct remote remote;

/* run_checks() resets the global node, so the open one is kept here between checks. */
static struct node kept;

static void link_close(void)
{
	const struct node wanted = node;

	if (!kept.ep)
		return;
	node = kept;
	buffer_close(&memory);
	node_close(&node);
	kept.ep = NULL;
	node = wanted;
}

void link_open_anew(void)
{
	link_close();
	if (scenario->alone) {
		node_open(&node);
		node.peer = node_insert(&node, node.name);
	} else {
		connect_nodes();
	}
	memory = buffer_open(HOST, MEMORY_SIZE);
	remote = scenario->alone ?
			 (struct remote){ (uintptr_t)memory.bytes, fi_mr_key(memory.mr) } :
			 buffer_share(&memory);
	kept = node;
}

static bool wants_the_kept_link(void)
{
	return kept.ep && node.caps == kept.caps && node.api == kept.api &&
	       node.datagram == kept.datagram && node.selective == kept.selective &&
	       node.with_counter == kept.with_counter && node.threading == kept.threading &&
	       node.wait == kept.wait && node.condition == kept.condition &&
	       node.format == kept.format && node.change_hints == kept.change_hints &&
	       node.before_enabling == kept.before_enabling && !node.before_enabling;
}

void link_open(void)
{
	if (wants_the_kept_link()) {
		node = kept;
		return;
	}
	link_open_anew();
}

void link_end(void)
{
	if (!scenario->alone)
		barrier();
	while (!EXPECT_EQUAL(completions_pending(), 0))
		printf("left over: flags %#llx\n", (unsigned long long)await_any().entry.flags);
	if (!scenario->alone)
		barrier();
}

void run_link_checks(const struct check *checks, size_t count)
{
	/* Small queues make stock quicker to open. */
	setenv("FI_EFA_RX_SIZE", "128", 1);
	setenv("FI_EFA_TX_SIZE", "128", 1);
	setenv("FI_EFA_CQ_SIZE", "512", 1);
	if (scenario->alone && !through_shm())
		setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 1);
	run_checks(checks, count);
	link_close();
}

bool through_shm(void)
{
	return scenario->one_node;
}

size_t size_at(size_t index)
{
	static const size_t sizes[] = { 0, 1, 32, 33, 8000, 20000, 100000, MIB + 1 };

	return index < (scenario->direct ? 5 : COUNT_OF(sizes)) ? sizes[index] : SIZE_MAX;
}

void barrier_without_progress(void)
{
	while_waiting = NULL;
	barrier();
	while_waiting = progress;
}

void pass_word(void)
{
	const bool receives = rank || scenario->alone;
	void *desc = memory.desc;
	struct fi_msg message = { &(struct iovec){ memory.bytes + MEMORY_SIZE - 8, 8 },
				  &desc,
				  1,
				  ANY,
				  context_for(900),
				  0 };

	if (receives)
		POST(fi_recvmsg(node.ep, &message, FI_COMPLETION));
	message.msg_iov = &(struct iovec){ memory.bytes + MEMORY_SIZE - 16, 8 };
	message.addr = node.peer;
	message.context = context_for(901);
	if (!rank) {
		POST(fi_sendmsg(node.ep, &message, FI_COMPLETION));
		await(context_for(901));
	}
	if (receives)
		await(context_for(900));
}

/* shm does not report every bad key, so there a message is truncated instead. */
int provoke_error(void *context)
{
	if (!through_shm()) {
		POST(fi_read(node.ep, memory.bytes, 64, memory.desc, node.peer, remote.address,
			     remote.key ^ 0x5555, context));
		return FI_EINVAL;
	}
	POST(fi_recv(node.ep, memory.bytes, 4, memory.desc, ANY, context));
	POST(fi_inject(node.ep, "too long", 8, node.peer));
	return FI_ETRUNC;
}
