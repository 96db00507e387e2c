// SPDX-License-Identifier: BSD-2-Clause
/*
 * The shortest program that sends a cudaMalloc() buffer from one node to another.
 *
 *	nvcc -cudart shared cuda_send.cu -lfabric -o cuda_send
 *	efasim run -- ./cuda_send
 */
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#define MUST(call) ((call) ? (fprintf(stderr, "%s failed\n", #call), exit(1)) : (void)0)

int main()
{
	std::vector<int> expected(1 << 20), found(1 << 20);
	struct iovec buffer = { nullptr, expected.size() * sizeof(int) };
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fi_av_attr av_attr = {};
	struct fi_cq_attr cq_attr = {};
	struct fi_mr_attr mr_attr = {};
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_ep *endpoint;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_mr *mr;
	struct fi_cq_entry entry;
	char name[64];
	size_t name_size = sizeof(name);
	int sockets[2], status = 0;
	fi_addr_t peer;
	ssize_t result;

	/* A process chooses its node before it first uses a device. */
	MUST(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
	const bool sends = fork();
	close(sockets[!sends]);
	setenv("EFASIM_NODE", sends ? "0" : "1", 1);

	for (size_t i = 0; i < expected.size(); i++)
		expected[i] = (int)i;
	MUST(cudaMalloc(&buffer.iov_base, buffer.iov_len));
	if (sends)
		MUST(cudaMemcpy(buffer.iov_base, expected.data(), buffer.iov_len, cudaMemcpyHostToDevice));
	MUST(cudaDeviceSynchronize());

	hints->caps = FI_MSG | FI_HMEM;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode = FI_MR_HMEM | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("efa");
	MUST(fi_getinfo(FI_VERSION(1, 17), nullptr, nullptr, 0, hints, &info));
	MUST(fi_fabric(info->fabric_attr, &fabric, nullptr));
	MUST(fi_domain(fabric, info, &domain, nullptr));
	MUST(fi_av_open(domain, &av_attr, &av, nullptr));
	MUST(fi_cq_open(domain, &cq_attr, &cq, nullptr));
	MUST(fi_endpoint(domain, info, &endpoint, nullptr));
	MUST(fi_ep_bind(endpoint, &av->fid, 0));
	MUST(fi_ep_bind(endpoint, &cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(endpoint));

	mr_attr.mr_iov = &buffer;
	mr_attr.iov_count = 1;
	mr_attr.access = FI_SEND | FI_RECV;
	mr_attr.iface = FI_HMEM_CUDA;
	MUST(fi_mr_regattr(domain, &mr_attr, 0, &mr));

	MUST(fi_getname(&endpoint->fid, name, &name_size));
	MUST(write(sockets[sends], name, name_size) <= 0 || read(sockets[sends], name, name_size) <= 0);
	MUST(fi_av_insert(av, name, 1, &peer, 0, nullptr) != 1);

	MUST(sends ? fi_send(endpoint, buffer.iov_base, buffer.iov_len, fi_mr_desc(mr), peer, nullptr) :
		     fi_recv(endpoint, buffer.iov_base, buffer.iov_len, fi_mr_desc(mr), peer, nullptr));
	while ((result = fi_cq_read(cq, &entry, 1)) == -FI_EAGAIN)
		;
	MUST(result != 1);
	MUST(fi_close(&endpoint->fid));

	MUST(cudaMemcpy(found.data(), buffer.iov_base, buffer.iov_len, cudaMemcpyDeviceToHost));
	MUST(found != expected);
	if (sends)
		wait(&status);
	else
		printf("%zu bytes arrived intact\n", buffer.iov_len);
	return status != 0;
}
