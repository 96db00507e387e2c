// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sends four blocks from one NIC to another through efa-direct, and checks them. It has two bugs,
 * which docs/tutorial.md finds. Define KEEP and NUMBER to mend them.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>

#define BLOCKS 4
#define MUST(call) ((call) ? (fprintf(stderr, "%s failed\n", #call), exit(2)) : (void)0)

struct end {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fid_mr *mr;
	char blocks[BLOCKS][1024];
	struct fi_context2 contexts[BLOCKS];
};

static void open_end(struct end *end, struct fi_info *info)
{
	MUST(fi_fabric(info->fabric_attr, &end->fabric, NULL));
	MUST(fi_domain(end->fabric, info, &end->domain, NULL));
	MUST(fi_av_open(end->domain, &(struct fi_av_attr){ 0 }, &end->av, NULL));
	MUST(fi_cq_open(end->domain, &(struct fi_cq_attr){ 0 }, &end->cq, NULL));
	MUST(fi_endpoint(end->domain, info, &end->ep, NULL));
	MUST(fi_ep_bind(end->ep, &end->av->fid, 0));
	MUST(fi_ep_bind(end->ep, &end->cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(end->ep));
	MUST(fi_mr_reg(end->domain, end->blocks, sizeof(end->blocks), FI_SEND | FI_RECV, 0, 0, 0,
		       &end->mr, NULL));
}

static void close_end(struct end *end)
{
	MUST(fi_close(&end->ep->fid) || fi_close(&end->mr->fid) || fi_close(&end->cq->fid));
	MUST(fi_close(&end->av->fid) || fi_close(&end->domain->fid) || fi_close(&end->fabric->fid));
}

static void await(struct end *end, int completions)
{
	struct fi_cq_entry entry;

	while (completions) {
		const ssize_t count = fi_cq_read(end->cq, &entry, 1);

		MUST(count < 0 && count != -FI_EAGAIN);
		completions -= count > 0;
	}
}

static void send_blocks(struct end *end, fi_addr_t peer)
{
	for (int i = 0; i < BLOCKS; i++) {
#ifdef KEEP
		char *block = end->blocks[i]; /* left alone until its completion */
#else
		char *block = end->blocks[0];
#endif
		memset(block, 'a' + i, sizeof(end->blocks[0]));
		MUST(fi_send(end->ep, block, sizeof(end->blocks[0]), fi_mr_desc(end->mr), peer,
			     &end->contexts[i]));
	}
	await(end, BLOCKS);
}

static int check_blocks(const struct end *end)
{
	char text[BLOCKS + 1] = "....";

	for (int i = 0; i < BLOCKS; i++) {
#ifdef NUMBER
		const int place = end->blocks[i][0] - 'a'; /* the block says where it belongs */
#else
		const int place = i;
#endif
		text[place] = end->blocks[i][1023];
	}
	printf("received %s\n", text);
	return strcmp(text, "abcd") != 0;
}

int main(void)
{
	static struct end sender, receiver;
	struct fi_info *hints = fi_allocinfo(), *nics;
	char name[64];
	fi_addr_t peer;

	hints->mode = FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->name = strdup("efa-direct");
	MUST(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &nics) || !nics->next);
	open_end(&sender, nics);
	open_end(&receiver, nics->next);
	MUST(fi_getname(&receiver.ep->fid, name, &(size_t){ sizeof(name) }));
	MUST(fi_av_insert(sender.av, name, 1, &peer, 0, NULL) != 1);
	for (int i = 0; i < BLOCKS; i++)
		MUST(fi_recv(receiver.ep, receiver.blocks[i], sizeof(receiver.blocks[i]),
			     fi_mr_desc(receiver.mr), FI_ADDR_UNSPEC, &receiver.contexts[i]));
	send_blocks(&sender, peer);
	await(&receiver, BLOCKS);
	close_end(&sender);
	close_end(&receiver);
	fi_freeinfo(nics);
	fi_freeinfo(hints);
	return check_blocks(&receiver);
}
