// SPDX-License-Identifier: BSD-2-Clause
#include "bench/endpoint.h"

#include "bench/buffer.h"
#include "bench/settings.h"

#include <stdio.h>
#include <string.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>

static struct fi_info *make_hints(bool is_efa)
{
	struct fi_info *hints = fi_allocinfo();

	REQUIRE(hints);
	hints->caps = settings.tagged ? FI_TAGGED : FI_MSG;
	if (settings.is_directed)
		hints->caps |= FI_DIRECTED_RECV;
	if (settings.gpu >= 0)
		hints->caps |= FI_HMEM;
	if (strcmp(settings.operation, "send") != 0)
		hints->caps |= FI_RMA;
	if (!strcmp(settings.operation, "all") && settings.tagged)
		hints->caps |= FI_MSG | FI_ATOMIC;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading =
		strcmp(settings.threading, "safe") != 0 ? FI_THREAD_DOMAIN : FI_THREAD_SAFE;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_HMEM;
	hints->fabric_attr->prov_name = strdup(is_efa ? "efa" : settings.fabric);
	/* The stock provider of libfabric 1.x has one fabric, which is not always named "efa". */
	if (is_efa && (!settings.tagged || fi_version() >= FI_VERSION(2, 0)))
		hints->fabric_attr->name = strdup(settings.fabric);
	if (settings.domain)
		REQUIRE(asprintf(&hints->domain_attr->name, "%s-rdm", settings.domain) > 0);
	return hints;
}

struct fi_info *endpoint_getinfo(bool next_nic)
{
	const bool is_efa = !strncmp(settings.fabric, "efa", 3);
	const bool is_tcp = !strcmp(settings.fabric, "tcp");
	struct fi_info *hints = make_hints(is_efa), *list, *info = NULL;
	const int result = fi_getinfo(fi_version(), is_tcp ? "127.0.0.1" : NULL, NULL,
				      is_tcp ? FI_SOURCE : 0, hints, &list);

	fi_freeinfo(hints);
	if (result == -FI_ENODATA)
		return NULL;
	check_fi_result(result, "fi_getinfo");
	/*
	 * The stock provider of libfabric 1.x answers a request for efa-direct with its one fabric.
	 */
	if (settings.tagged || !strcmp(list->fabric_attr->name, settings.fabric))
		info = fi_dupinfo(next_nic && list->next ? list->next : list);
	fi_freeinfo(list);
	return info;
}

static void register_buffers(struct endpoint *endpoint)
{
	const size_t size = (settings.max_size + 4095) / 4096 * 4096;
	const bool by_address = endpoint->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
	const uint64_t rma_access = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
	const struct iovec both = { buffer_allocate(2 * size), 2 * size };
	const struct {
		struct fi_mr_attr attr;
		uint64_t newer_fields[8]; /* a libfabric newer than its headers reads these */
	} request = { .attr = {
			      .mr_iov = &both,
			      .iov_count = 1,
			      .access = FI_SEND | FI_RECV |
					(endpoint->info->caps & FI_RMA ? rma_access : 0),
			      .iface = settings.gpu < 0 ? FI_HMEM_SYSTEM : FI_HMEM_CUDA,
			      .device.cuda = settings.gpu < 0 ? 0 : (int)settings.gpu,
		      } };

	endpoint->tx_buffer = both.iov_base;
	endpoint->rx_buffer = endpoint->tx_buffer + size;
	FI_CHECK(fi_mr_regattr(endpoint->domain, &request.attr, 0, &endpoint->mr));
	endpoint->desc = fi_mr_desc(endpoint->mr);
	endpoint->local.key = fi_mr_key(endpoint->mr);
	endpoint->local.tx_buffer = by_address ? (uintptr_t)endpoint->tx_buffer : 0;
	endpoint->local.rx_buffer = endpoint->local.tx_buffer + size;
	buffer_fill(endpoint->tx_buffer, settings.max_size, SENT_PATTERN);
}

struct fid_ep *endpoint_add_ep(const struct endpoint *endpoint)
{
	struct fid_ep *ep;

	FI_CHECK(fi_endpoint(endpoint->domain, endpoint->info, &ep, NULL));
	FI_CHECK(fi_ep_bind(ep, &endpoint->av->fid, 0));
	FI_CHECK(fi_ep_bind(ep, &endpoint->cq->fid, FI_TRANSMIT | FI_RECV));
	FI_CHECK(fi_enable(ep));
	return ep;
}

void endpoint_open(struct endpoint *endpoint, struct fi_info *info)
{
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };
	struct fi_cq_attr cq_attr = { .format = settings.tagged ? FI_CQ_FORMAT_TAGGED :
								  FI_CQ_FORMAT_DATA };
	size_t name_size = sizeof(endpoint->local.name);
	struct fid_fabric *fabric;

	if (!info)
		fail_not_offered("fi_getinfo");
	endpoint->info = info;
	FI_CHECK(fi_fabric(info->fabric_attr, &fabric, NULL));
	FI_CHECK(fi_domain(fabric, info, &endpoint->domain, NULL));
	FI_CHECK(fi_av_open(endpoint->domain, &av_attr, &endpoint->av, NULL));
	FI_CHECK(fi_cq_open(endpoint->domain, &cq_attr, &endpoint->cq, NULL));
	endpoint->ep = endpoint_add_ep(endpoint);
	FI_CHECK(fi_getname(&endpoint->ep->fid, endpoint->local.name, &name_size));
	register_buffers(endpoint);
}

void endpoint_set_peer(struct endpoint *endpoint, const struct endpoint_address *address)
{
	endpoint->remote = *address;
	REQUIRE(fi_av_insert(endpoint->av, address->name, 1, &endpoint->peer, 0, NULL) == 1);
}

void endpoint_close(struct endpoint *endpoint)
{
	FI_CHECK(fi_close(&endpoint->ep->fid));
}

void fail_with_cq_error(struct endpoint *endpoint, ssize_t result)
{
	struct {
		struct fi_cq_err_entry entry;
		uint64_t newer_fields[2]; /* a libfabric newer than its headers writes these */
	} error = { 0 };

	if (result != -FI_EAVAIL || fi_cq_readerr(endpoint->cq, &error.entry, 0) != 1)
		fail("fi_cq_read: %s", fi_strerror((int)-result));
	fail("an operation failed: %s",
	     fi_cq_strerror(endpoint->cq, error.entry.prov_errno, error.entry.err_data, NULL, 0));
}

void post_rma(struct endpoint *endpoint, bool write, size_t size, int slot, uint64_t flags)
{
	const struct iovec local = { write ? endpoint->tx_buffer : endpoint->rx_buffer, size };
	const struct fi_rma_iov remote = {
		.addr = write ? endpoint->remote.rx_buffer : endpoint->remote.tx_buffer,
		.len = size,
		.key = endpoint->remote.key,
	};
	const struct fi_msg_rma message = {
		.msg_iov = &local,
		.desc = &endpoint->desc,
		.iov_count = 1,
		.addr = endpoint->peer,
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.context = &endpoint->tx_contexts[slot],
	};

	if (write)
		POST(endpoint, fi_writemsg(endpoint->ep, &message,
					   flags | FI_COMPLETION | FI_DELIVERY_COMPLETE));
	else
		POST(endpoint, fi_readmsg(endpoint->ep, &message, FI_COMPLETION));
}
