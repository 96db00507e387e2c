// SPDX-License-Identifier: BSD-2-Clause
/*
 * try-libfabric LIBRARY with-shm|without-shm
 *
 * The provider runs this program when it is loaded into a libfabric that is newer than any it was
 * tested with. The program tries what the provider assumes beyond the public API, which may crash
 * it. It prints TRIAL_PASSED, or else a reason that can follow "as".
 */
#include "compat/peer.h"
#include "compat/trial.h"

#include <dlfcn.h>
#include <malloc.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define TIME_LIMIT 30 /* seconds */
#define LARGEST 70000
#define SENDER 0x5e4de4
#define TAG 0x1122334455667788
#define DATA 0x0a0b0c0d
#define PEER_OPS_WORDS 5 /* of struct fi_ops_srx_peer */

#define KNOWN_CAPS                                                                          \
	(FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND | FI_RECV | FI_READ | FI_WRITE | \
	 FI_REMOTE_READ | FI_REMOTE_WRITE | FI_MULTI_RECV | FI_DIRECTED_RECV | FI_SOURCE |  \
	 FI_LOCAL_COMM | FI_REMOTE_COMM | FI_HMEM | FI_AV_USER_ID)

/* One message from the shm endpoint to itself. */
struct message {
	bool tagged, is_unexpected;
	size_t length;
	bool is_queued, has_landed, is_freed, is_sent;
	struct iovec buffer;
	void *descriptor;

	/* The words around the entry stay zero, unless shm takes the entry to be larger. */
	uint64_t before[8];
	struct peer_entry entry;
	uint64_t after[8];
};

static struct message message;
static struct peer_receiver receiver = { .fid.fid.fclass = FI_CLASS_SRX_CTX };
static uint8_t sent[LARGEST], received[LARGEST];
static bool was_asked_to_identify;

static void require(bool condition, const char *reason)
{
	if (condition)
		return;
	dprintf(STDOUT_FILENO, "%s", reason);
	_exit(EXIT_FAILURE);
}

static void require_of_shm(bool condition)
{
	require(condition, "its shm provider cannot be shared as before");
}

static void try_infos(void)
{
	struct fi_info *info = fi_allocinfo(), *list = NULL;

	require(info && (char *)info->domain_attr + malloc_usable_size(info->domain_attr) >=
				(char *)(domain_attr_tail(info->domain_attr) + 1),
		"its fi_info lacks fields that efakit fills in");
	fi_freeinfo(info);
	/* Only stock answers here, and only on a machine with an EFA. */
	if (fi_getinfo(fi_version(), NULL, NULL, 0, NULL, &list))
		return;
	for (info = list; info; info = info->next) {
		require(!(info->caps & ~KNOWN_CAPS),
			"its efa provider has a capability that efakit lacks");
		require(!strcmp(info->fabric_attr->name, "efa") ||
				!strcmp(info->fabric_attr->name, "efa-direct"),
			"its efa provider has a fabric that efakit lacks");
		require(info->ep_attr->protocol_version <= 4,
			"its efa provider speaks a newer protocol");
	}
	fi_freeinfo(list);
}

static void message_give_buffer(void)
{
	message.buffer = (struct iovec){ .iov_base = received, .iov_len = message.length };
	message.entry.count = 1;
}

static int on_get(const struct peer_match *match, bool tagged, void **entry)
{
	require_of_shm(tagged == message.tagged && match->source == SENDER &&
		       match->length == message.length && (!tagged || match->tag == TAG));
	message.entry = (struct peer_entry){ .receiver = &receiver,
					     .source = SENDER,
					     .length = message.length,
					     .tag = tagged ? TAG : 0,
					     .flags = FI_COMPLETION | FI_RECV |
						      (tagged ? FI_TAGGED : FI_MSG),
					     .context = received,
					     .descriptors = &message.descriptor,
					     .buffers = &message.buffer };
	*entry = &message.entry;
	if (message.is_unexpected)
		return -FI_ENOENT;
	message_give_buffer();
	return 0;
}

static int on_get_msg(struct peer_receiver *unused, const struct peer_match *match, void **entry)
{
	return on_get(match, false, entry);
}

static int on_get_tag(struct peer_receiver *unused, const struct peer_match *match, void **entry)
{
	return on_get(match, true, entry);
}

static int on_queue(void *entry)
{
	require_of_shm(entry == &message.entry && message.is_unexpected &&
		       message.entry.length == message.length && message.entry.data == DATA &&
		       message.entry.flags & FI_REMOTE_CQ_DATA && message.entry.peer_context &&
		       !message.entry.owner_context && !message.entry.count);
	message.is_queued = true;
	return 0;
}

static void on_identify(struct peer_receiver *caller, fi_addr_t (*source_of)(void *entry))
{
	was_asked_to_identify = caller == &receiver;
}

static void on_free(void *entry)
{
	message.is_freed = entry == &message.entry;
}

static ssize_t on_completion(struct peer_cq *cq, void *context, uint64_t flags, size_t length,
			     void *buffer, uint64_t data, uint64_t tag, fi_addr_t source)
{
	require_of_shm(context == sent || (context == received && length == message.length &&
					   flags & FI_REMOTE_CQ_DATA && data == DATA));
	*(context == sent ? &message.is_sent : &message.has_landed) = true;
	return 0;
}

static ssize_t on_error(struct peer_cq *cq, const struct fi_cq_err_entry *error)
{
	require_of_shm(false);
	return 0;
}

static struct fid_domain *open_shm_domain(struct fi_info **info)
{
	struct fi_info *hints = fi_allocinfo();
	struct fid_fabric *fabric;
	struct fid_domain *domain;

	require_of_shm(hints && (hints->fabric_attr->prov_name = strdup("shm")));
	hints->caps = PEER_CAPS;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR;
	require(!fi_getinfo(PEER_API, NULL, NULL, GETINFO_HIDDEN, hints, info) &&
			!fi_fabric((*info)->fabric_attr, &fabric, NULL) &&
			!fi_domain(fabric, *info, &domain, NULL),
		"its shm provider cannot be opened");
	fi_freeinfo(hints);
	return domain;
}

/* Opens an endpoint as rdm/shm/endpoint.c does, and inserts its own address at 0. */
static struct fid_ep *open_shm_endpoint(struct fid_cq **cq)
{
	static const struct peer_owner_ops owner_ops = {
		.size = sizeof(owner_ops),
		.get = { { .v2 = on_get_msg }, { .v2 = on_get_tag } },
		.queue = { on_queue, on_queue },
		.identify = on_identify,
		.free = on_free,
	};
	static const struct peer_cq_ops cq_ops = { .size = sizeof(cq_ops),
						   .write = on_completion,
						   .write_error = on_error };
	static struct peer_cq owner_cq = { .fid.fclass = FI_CLASS_PEER_CQ, .ops = &cq_ops };
	struct fi_info *info;
	struct fid_domain *domain = open_shm_domain(&info);
	struct fid_ep *endpoint, *shared;
	fi_addr_t address = SENDER;
	struct fid_av *av;
	char name[64];
	int status;

	snprintf(name, sizeof(name), "efakit-trial-%d-%lx", getpid(), (unsigned long)clock());
	receiver.owner_ops = &owner_ops;
	require_of_shm(
		!fi_cq_open(domain,
			    &(struct fi_cq_attr){ .flags = FI_PEER, .format = FI_CQ_FORMAT_TAGGED },
			    cq, &(struct peer_context){ sizeof(struct peer_context), &owner_cq }) &&
		!fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &av, NULL) &&
		!fi_endpoint(domain, info, &endpoint, NULL) &&
		!fi_setname(&endpoint->fid, name, strlen(name) + 1) &&
		!fi_ep_bind(endpoint, &av->fid, 0) &&
		!fi_ep_bind(endpoint, &(*cq)->fid, FI_TRANSMIT | FI_RECV) &&
		!fi_srx_context(domain, &(struct fi_rx_attr){ .op_flags = FI_PEER }, &shared,
				&(struct peer_context){ sizeof(struct peer_context), &receiver }) &&
		!fi_ep_bind(endpoint, &shared->fid, 0));
	status = fi_enable(endpoint);
	/* The provider finds a neighbour's memory by this name. shm finds its own without it. */
	require_of_shm(!shm_unlink(name) && !status);
	require_of_shm(fi_av_insert(av, name, 1, &address, FI_AV_USER_ID, NULL) == 1 && !address &&
		       was_asked_to_identify && receiver.peer_ops &&
		       receiver.peer_ops->size == PEER_OPS_WORDS * sizeof(void *));
	return endpoint;
}

static void try_message(struct fid_ep *endpoint, struct fid_cq *cq)
{
	static const uint64_t zeros[8];
	ssize_t status;

	memset(received, 0, sizeof(received));
	do {
		fi_cq_read(cq, NULL, 0);
		status = message.tagged ?
				 fi_tsenddata(endpoint, sent, message.length, NULL, DATA, 0, TAG,
					      sent) :
				 fi_senddata(endpoint, sent, message.length, NULL, DATA, 0, sent);
	} while (status == -FI_EAGAIN);
	require_of_shm(!status);
	while (message.is_unexpected && !message.is_queued)
		fi_cq_read(cq, NULL, 0);
	if (message.is_unexpected) {
		message_give_buffer();
		receiver.peer_ops->start[message.tagged](&message.entry);
	}
	while (!message.has_landed || !message.is_sent)
		fi_cq_read(cq, NULL, 0);
	require_of_shm(message.is_freed && !memcmp(received, sent, message.length) &&
		       !memcmp(message.before, zeros, sizeof(zeros)) &&
		       !memcmp(message.after, zeros, sizeof(zeros)));
}

static void try_shm(void)
{
	static const size_t lengths[] = { 24, 3000, LARGEST };
	struct fid_cq *cq;
	struct fid_ep *endpoint = open_shm_endpoint(&cq);

	for (size_t i = 0; i < sizeof(sent); i++)
		sent[i] = (uint8_t)(i % 251 + 1);
	for (size_t i = 0; i < 4 * (sizeof(lengths) / sizeof(lengths[0])); i++) {
		message = (struct message){ .is_unexpected = !(i & 1),
					    .tagged = i & 2,
					    .length = lengths[i / 4] };
		try_message(endpoint, cq);
	}
}

int main(int argc, char **argv)
{
	if (argc != 3) {
		fprintf(stderr, "efakit's provider runs this program, to try a newer libfabric\n");
		return EXIT_FAILURE;
	}
	/* A crash is an answer, and must leave no core file. */
	prctl(PR_SET_DUMPABLE, 0);
	alarm(TIME_LIMIT);
	require(dlopen(argv[1], RTLD_LAZY | RTLD_NOLOAD), "another program cannot load it");
	try_infos();
	if (!strcmp(argv[2], "with-shm"))
		try_shm();
	dprintf(STDOUT_FILENO, TRIAL_PASSED);
	_exit(EXIT_SUCCESS);
}
