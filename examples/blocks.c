// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sends four blocks from one NIC to another through efa-direct, and checks them. The program has
 * two bugs, which docs/tutorial.md finds. Define KEEP and NUMBER to mend them.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>

#define BLOCKS 4
#define MUST(call) ((call) ? (fprintf(stderr, "%s failed\n", #call), exit(2)) : (void)0)

struct endpoint {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fid_mr *mr;
	char blocks[BLOCKS][1024];
	struct fi_context2 contexts[BLOCKS];
};

static void open_endpoint(struct endpoint *endpoint, struct fi_info *info)
{
	MUST(fi_fabric(info->fabric_attr, &endpoint->fabric, NULL));
	MUST(fi_domain(endpoint->fabric, info, &endpoint->domain, NULL));
	MUST(fi_av_open(endpoint->domain, &(struct fi_av_attr){ 0 }, &endpoint->av, NULL));
	MUST(fi_cq_open(endpoint->domain, &(struct fi_cq_attr){ 0 }, &endpoint->cq, NULL));
	MUST(fi_endpoint(endpoint->domain, info, &endpoint->ep, NULL));
	MUST(fi_ep_bind(endpoint->ep, &endpoint->av->fid, 0));
	MUST(fi_ep_bind(endpoint->ep, &endpoint->cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(endpoint->ep));
	MUST(fi_mr_reg(endpoint->domain, endpoint->blocks, sizeof(endpoint->blocks),
		       FI_SEND | FI_RECV, 0, 0, 0, &endpoint->mr, NULL));
}

static void close_endpoint(struct endpoint *endpoint)
{
	MUST(fi_close(&endpoint->ep->fid) || fi_close(&endpoint->mr->fid) ||
	     fi_close(&endpoint->cq->fid));
	MUST(fi_close(&endpoint->av->fid) || fi_close(&endpoint->domain->fid) ||
	     fi_close(&endpoint->fabric->fid));
}

static void await_completions(struct endpoint *endpoint, int completions)
{
	struct fi_cq_entry entry;

	while (completions) {
		const ssize_t count = fi_cq_read(endpoint->cq, &entry, 1);

		MUST(count < 0 && count != -FI_EAGAIN);
		completions -= count > 0;
	}
}

static void send_blocks(struct endpoint *endpoint, fi_addr_t peer)
{
	for (int i = 0; i < BLOCKS; i++) {
#ifdef KEEP
		char *block = endpoint->blocks[i]; /* each send has a buffer of its own */
#else
		char *block = endpoint->blocks[0];
#endif
		memset(block, 'a' + i, sizeof(endpoint->blocks[0]));
		MUST(fi_send(endpoint->ep, block, sizeof(endpoint->blocks[0]),
			     fi_mr_desc(endpoint->mr), peer, &endpoint->contexts[i]));
	}
	await_completions(endpoint, BLOCKS);
}

static int check_blocks(const struct endpoint *endpoint)
{
	char text[BLOCKS + 1] = "....";

	for (int i = 0; i < BLOCKS; i++) {
#ifdef NUMBER
		const int place =
			endpoint->blocks[i][0] - 'a'; /* the block says where it belongs */
#else
		const int place = i;
#endif
		text[place] = endpoint->blocks[i][1023];
	}
	printf("received %s\n", text);
	return strcmp(text, "abcd") != 0;
}

int main(void)
{
	static struct endpoint sender, receiver;
	struct fi_info *hints = fi_allocinfo(), *nics;
	char name[64];
	fi_addr_t peer;

	hints->mode = FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->name = strdup("efa-direct");
	MUST(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &nics) || !nics->next);
	open_endpoint(&sender, nics);
	open_endpoint(&receiver, nics->next);
	MUST(fi_getname(&receiver.ep->fid, name, &(size_t){ sizeof(name) }));
	MUST(fi_av_insert(sender.av, name, 1, &peer, 0, NULL) != 1);
	for (int i = 0; i < BLOCKS; i++)
		MUST(fi_recv(receiver.ep, receiver.blocks[i], sizeof(receiver.blocks[i]),
			     fi_mr_desc(receiver.mr), FI_ADDR_UNSPEC, &receiver.contexts[i]));
	send_blocks(&sender, peer);
	await_completions(&receiver, BLOCKS);
	close_endpoint(&sender);
	close_endpoint(&receiver);
	fi_freeinfo(nics);
	fi_freeinfo(hints);
	return check_blocks(&receiver);
}
