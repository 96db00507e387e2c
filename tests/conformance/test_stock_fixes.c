// SPDX-License-Identifier: BSD-2-Clause
/*
 * Faults that stock has had since libfabric 1.22, and that no man page names. Each check cites the
 * commits of libfabric that mended one. Rank 0 is the initiator, and rank 1 the target.
 */
#include "link.h"

#include <dirent.h>

static struct buffer open_with_access(uint64_t access)
{
	struct buffer buffer = buffer_open(UNREGISTERED, 2 * MIB);

	OK(fi_mr_reg(node.domain, buffer.bytes, buffer.size, access, 0, 0, 0, &buffer.mr, NULL));
	buffer.desc = fi_mr_desc(buffer.mr);
	return buffer;
}

static void move_with_least_access(uint64_t kind)
{
	const uint64_t at_target = kind == FI_SEND  ? FI_RECV :
				   kind == FI_WRITE ? FI_REMOTE_WRITE :
						      FI_REMOTE_READ;
	struct buffer buffer = open_with_access(rank ? at_target : kind);
	const struct remote target = buffer_share(&buffer);

	for_each_size(size)
	{
		const struct fi_msg_rma rma = { &(struct iovec){ buffer.bytes, size },
						&buffer.desc,
						1,
						node.peer,
						&(struct fi_rma_iov){ target.address, size,
								      target.key },
						1,
						context_for(0),
						0 };

		fill_pattern(buffer.bytes, size, (uint64_t)rank);
		barrier();
		if (kind == FI_SEND)
			POST(rank ? fi_recv(node.ep, buffer.bytes, size + 1, buffer.desc, ANY,
					    context_for(0)) :
				    fi_send(node.ep, buffer.bytes, size, buffer.desc, node.peer,
					    context_for(0)));
		else if (!rank)
			POST((kind == FI_WRITE ? fi_writemsg : fi_readmsg)(node.ep, &rma,
									   FI_DELIVERY_COMPLETE));
		if (kind == FI_SEND || !rank)
			await(context_for(0));
		barrier();
		assert_pattern(buffer.bytes, size, kind == FI_READ);
	}
	buffer_close(&buffer);
}

/* fe1eb0ad3, becbc86b3 and 5136f433b: a protocol needed more access than its operation. */
static void a_region_needs_only_the_access_of_its_operation(void)
{
	link_open();
	move_with_least_access(FI_SEND);
	move_with_least_access(FI_WRITE);
	move_with_least_access(FI_READ);
	link_end();
}

/* 3b01e1417: the flag stayed on a write that waited for the handshake, and no doorbell rang. */
static void a_batch_that_waits_for_the_handshake_leaves(void)
{
	link_open_anew();
	for (size_t i = 0; !rank && i < 2; i++) {
		const struct fi_msg_rma rma = { &(struct iovec){ memory.bytes, 64 },
						&memory.desc,
						1,
						node.peer,
						&(struct fi_rma_iov){ remote.address, 64,
								      remote.key },
						1,
						context_for(i),
						0 };

		POST(fi_writemsg(node.ep, &rma, FI_MORE));
	}
	for (size_t i = 0; !rank && i < 2; i++)
		await(context_for(i));
	link_end();
}

/* a2267bf52, 0e9b87394 and 3238a5169: an RMA whose second part failed ended twice. */
static void an_rma_of_several_requests_fails_once(void)
{
	struct iovec buffers[4];

	/* Only the NIC of the default profile has a request for each buffer of a write. */
	if (through_shm() || scenario->profile)
		return;
	node.with_counter = true;
	link_open();
	pass_word();
	for (size_t i = 0; i < 4; i++)
		buffers[i] = (struct iovec){ memory.bytes + 2000 * i, 1000 };
	for (uint64_t round = 0; !rank && round < 2; round++) {
		OK(efasim_fault("status:code=6,size=1000,after=1,count=2"));
		POST((round ? fi_writev : fi_readv)(
			node.ep, buffers,
			(void *[]){ memory.desc, memory.desc, memory.desc, memory.desc }, 4,
			node.peer, remote.address, remote.key, context_for(0)));
		EXPECT(await_completion(context_for(0)).entry.err);
		efasim_fault_clear();
		progress_for(0.005);
		EXPECT_EQUAL(fi_cntr_readerr(node.counter), round + 1);
	}
	pass_word();
	link_end();
}

/* 563a50669: an atomic that its target refused held back all later messages. */
static void messages_pass_after_an_atomic_with_a_bad_key(void)
{
	if (through_shm())
		return;
	link_open();
	if (!rank) {
		POST(fi_atomic(node.ep, memory.bytes, 1, memory.desc, node.peer, remote.address,
			       remote.key ^ 0x5555, FI_UINT64, FI_SUM, context_for(0)));
		await_completion(context_for(0));
	}
	pass_word();
	link_end();
}

/* de4f29d89 and bf64de756: a handshake to a sender that had closed gave an error entry. */
static void a_sender_that_has_closed_leaves_no_error_behind(void)
{
	uint8_t name[sizeof(node.name)];

	link_open();
	barrier_without_progress();
	if (!rank && !through_shm()) {
		struct fid_ep *brief = open_sibling_endpoint(&node, node.cq, name);

		POST(fi_send(brief, memory.bytes, 8, memory.desc, node.peer, context_for(0)));
		await(context_for(0));
		OK(fi_close(&brief->fid));
	}
	barrier_without_progress();
	if (rank && !through_shm()) {
		OK(fi_recv(node.ep, memory.bytes, 8, memory.desc, ANY, context_for(0)));
		await(context_for(0));
		progress_for(0.01);
	}
	link_end();
}

/* 4658d4577: two addresses that differ only in their qkey were removed in the wrong order. */
static void an_address_that_shares_its_qp_number_may_come_and_go(void)
{
	enum {
		QKEY_AT = 20
	};
	uint8_t name[sizeof(node.name)];

	node.caps |= FI_SOURCE;
	link_open();
	OK(fi_av_lookup(node.av, node.peer, name, &(size_t){ sizeof(name) }));
	for (int round = 0; rank && round < 2; round++) {
		fi_addr_t twins[2];

		for (int i = 0; i < 2; i++) {
			name[QKEY_AT]++;
			twins[i] = node_insert(&node, name);
			progress();
		}
		OK(fi_av_remove(node.av, &twins[round], 1, 0));
		OK(fi_av_remove(node.av, &twins[!round], 1, 0));
	}
	barrier();
	if (rank)
		OK(fi_recv(node.ep, memory.bytes, 8, memory.desc, ANY, context_for(0)));
	else
		POST(fi_send(node.ep, memory.bytes, 8, memory.desc, node.peer, context_for(0)));
	EXPECT(await_completion(context_for(0)).source == node.peer || !rank);
	link_end();
}

static void ask_for_queues_of_one(struct fi_info *hints)
{
	hints->tx_attr->size = hints->rx_attr->size = 1;
}

/* 4068abc32 and 96af9aa04: the sizes in the hints were not those of the queues. */
static void queues_of_one_entry_carry_every_size(void)
{
	node.change_hints = ask_for_queues_of_one;
	link_open();
	move_with_least_access(FI_SEND);
	move_with_least_access(FI_WRITE);
	move_with_least_access(FI_READ);
	link_end();
}

static void offer_local_registration_and_a_prefix(struct fi_info *hints)
{
	hints->domain_attr->mr_mode |= FI_MR_LOCAL;
	hints->mode |= FI_MSG_PREFIX;
}

/* 9f0f35587, 6797933c6, a59b298e9 and 8a646339d: modes that were offered, and not used. */
static void descriptors_and_a_prefix_are_not_needed_though_they_were_offered(void)
{
	node.change_hints = offer_local_registration_and_a_prefix;
	link_open();
	EXPECT_EQUAL(node.info->ep_attr->msg_prefix_size, 0);
	for_each_size(size)
	{
		const struct iovec buffer = { memory.bytes, size };

		fill_pattern(memory.bytes, size, (uint64_t)rank);
		POST(rank ? fi_recvv(node.ep, &buffer, NULL, 1, ANY, context_for(0)) :
			    fi_sendv(node.ep, &buffer, NULL, 1, node.peer, context_for(0)));
		await(context_for(0));
		assert_pattern(memory.bytes, size, 0);
	}
	link_end();
}

static void refuse_unsolicited_writes_at_the_target(struct fid_ep *endpoint)
{
	OK(fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, OPTION_EFA_USE_UNSOLICITED_WRITE_RECV,
		     &(bool){ !rank }, sizeof(bool)));
}

/* aeb29125d and ed5560a27: the target crashed. */
static void a_write_with_data_arrives_where_the_ends_disagree_about_unsolicited_writes(void)
{
	node.before_enabling = refuse_unsolicited_writes_at_the_target;
	link_open();
	POST(fi_writedata(node.ep, memory.bytes, 100, memory.desc, CQ_DATA, node.peer,
			  remote.address + MIB, remote.key, context_for(0)));
	await(context_for(0));
	EXPECT_EQUAL(await(NULL).data, CQ_DATA);
	link_end();
}

static void promise_homogeneous_peers(struct fid_ep *endpoint)
{
	OK(fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, OPTION_EFA_HOMOGENEOUS_PEERS, &(bool){ true },
		     sizeof(bool)));
}

/* 2c60df035: the first read was emulated, and so needed its target to make progress. */
static void the_first_read_from_a_homogeneous_peer_is_an_rdma(void)
{
	if (through_shm())
		return;
	node.before_enabling = promise_homogeneous_peers;
	link_open();
	barrier_without_progress();
	if (!rank) {
		POST(fi_read(node.ep, memory.bytes, 100, memory.desc, node.peer, remote.address,
			     remote.key, context_for(0)));
		await(context_for(0));
	}
	barrier_without_progress();
	link_end();
}

static void ask_for_low_latency(struct fi_info *hints)
{
	hints->tx_attr->tclass = FI_TC_LOW_LATENCY;
}

/* 230b840d8: a NIC that had no such service level refused the endpoint. */
static void low_latency_is_given_up_if_the_nic_refuses_it(void)
{
	node.change_hints = ask_for_low_latency;
	OK(efasim_fault("fail:call=efadv_create_qp_ex,errno=EINVAL,count=1"));
	link_open();
	efasim_fault_clear();
	pass_word();
	link_end();
}

/* 47f8e9154 and cc61cd898: each of these crashed. */
static void a_missing_dmabuf_and_a_negative_interface_are_refused(void)
{
	const struct {
		struct fi_mr_attr attr;
		uint64_t newer[8];
	} missing = { { .iov_count = 1, .access = FI_SEND }, { 0 } };
	struct fid_mr *mr;

	node.caps |= on_stock() ? 0 : FI_HMEM;
	link_open();
	EXPECT_EQUAL(fi_mr_regattr(node.domain, &missing.attr, MR_FLAG_DMABUF, &mr), -FI_EINVAL);
	if (!on_stock())
		EXPECT(try_register(&node, memory.bytes, 8, (enum fi_hmem_iface) - 1, &mr) < 0);
	link_end();
}

static size_t count_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	size_t count = 0;

	assert_non_null(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

/* 83ab8a3fe: each export of a dma-buf left its descriptor open. */
static void gpu_regions_leave_no_descriptor_open(void)
{
	size_t before = 0;

	node.caps |= FI_HMEM;
	link_open();
	for (int i = 0; i < 4; i++) {
		struct buffer buffer = buffer_open(GPU, MIB);

		buffer_close(&buffer);
		before = i ? before : count_descriptors();
	}
	EXPECT_EQUAL(count_descriptors(), before);
	link_end();
}

/* 2f8920bd7: each GPU buffer of a fetch's result got the first part of it. */
static void the_result_of_a_fetch_is_scattered_over_gpu_buffers(void)
{
	struct buffer buffer;

	node.caps |= FI_HMEM;
	link_open();
	buffer = buffer_open(GPU, MIB);
	fill_pattern(memory.bytes, 64, (uint64_t)rank);
	barrier();
	if (!rank) {
		struct fi_ioc results[] = { { buffer.bytes, 3 }, { buffer.bytes + 24, 5 } };

		POST(fi_fetch_atomicv(node.ep, &(struct fi_ioc){ memory.bytes, 8 }, &memory.desc, 1,
				      results, (void *[]){ buffer.desc, buffer.desc }, 2, node.peer,
				      remote.address, remote.key, FI_UINT64, FI_BOR,
				      context_for(0)));
		await(context_for(0));
		buffer_check(&buffer, 0, 64, 1);
	}
	buffer_close(&buffer);
	link_end();
}

/* 2dd33ce29: the offset into a dma-buf was dropped. */
static void a_dmabuf_is_registered_from_its_offset(void)
{
	struct mr_dmabuf dmabuf;
	struct buffer buffer;
	struct fid_mr *mr;

	node.caps |= FI_HMEM;
	link_open();
	buffer = buffer_open(GPU_MAPPED, 2 * MIB);
	buffer_fill(&buffer, MIB + 100, 1000, (uint64_t)rank);
	dmabuf = export_dmabuf(buffer.bytes, buffer.size);
	dmabuf.offset = dmabuf.length = MIB;
	OK(try_register_dmabuf(&node, dmabuf, FI_HMEM_CUDA, &mr));
	close(dmabuf.fd);
	POST(rank ? fi_recv(node.ep, buffer.bytes + MIB + 100, 1000, fi_mr_desc(mr), ANY,
			    context_for(0)) :
		    fi_send(node.ep, buffer.bytes + MIB + 100, 1000, fi_mr_desc(mr), node.peer,
			    context_for(0)));
	await(context_for(0));
	buffer_check(&buffer, MIB + 100, 1000, 0);
	OK(fi_close(&mr->fid));
	buffer_close(&buffer);
	link_end();
}

/*
 * 4730e0049: a write that waited for the handshake was posted from a region that had been closed.
 */
static void a_write_whose_region_closes_while_it_waits_is_cancelled(void)
{
	struct buffer buffer;

	if (through_shm())
		return;
	link_open_anew();
	barrier_without_progress();
	if (!rank) {
		buffer = open_with_access(FI_WRITE);
		OK(fi_write(node.ep, buffer.bytes, 1000, buffer.desc, node.peer, remote.address,
			    remote.key, context_for(0)));
		buffer_close(&buffer);
	}
	barrier_without_progress();
	if (!rank)
		EXPECT_EQUAL(await_completion(context_for(0)).entry.err, FI_ECANCELED);
	pass_word();
	link_end();
}

/* 8818b04d0 and b39465ed7: after a READ_NACK, a send no longer waited for its delivery. */
static void a_message_that_its_receiver_cannot_fetch_is_still_delivery_complete(void)
{
	struct buffer buffer;

	link_open_anew();
	pass_word();
	buffer = buffer_open(UNREGISTERED, 2 * MIB);
	fill_pattern(rank ? buffer.bytes : memory.bytes, buffer.size, (uint64_t)rank);
	if (rank) {
		OK(efasim_fault("fail:call=reg_mr,errno=ENOMEM,count=1"));
		OK(fi_recv(node.ep, buffer.bytes, buffer.size, NULL, ANY, context_for(0)));
	}
	barrier();
	if (!rank) {
		POST(fi_sendmsg(node.ep,
				&(struct fi_msg){ &(struct iovec){ memory.bytes, buffer.size },
						  &memory.desc, 1, node.peer, context_for(0), 0 },
				FI_DELIVERY_COMPLETE));
		await(context_for(0));
	}
	barrier();
	efasim_fault_clear();
	if (rank) {
		assert_pattern(buffer.bytes, buffer.size, 0);
		await(context_for(0));
	}
	link_end();
	buffer_close(&buffer);
}

#define NEEDS_CUDA "the packaged libfabric has no CUDA"
#define MENDED_LATER "libfabric 2.6 does not have the commit"

#define FALLBACK_CHECK \
	CHECK(a_message_that_its_receiver_cannot_fetch_is_still_delivery_complete, .fabrics = EFA)

static const struct check checks[] = {
	FALLBACK_CHECK,
	CHECK(a_write_whose_region_closes_while_it_waits_is_cancelled, .fabrics = EFA,
	      .not_on_stock = MENDED_LATER),
	CHECK(a_batch_that_waits_for_the_handshake_leaves, .not_on_stock = MENDED_LATER),
	CHECK(a_region_needs_only_the_access_of_its_operation),
	CHECK(messages_pass_after_an_atomic_with_a_bad_key, .fabrics = EFA,
	      .not_on_stock = "it aborts without an event queue"),
	CHECK(a_sender_that_has_closed_leaves_no_error_behind, .fabrics = EFA),
	CHECK(an_rma_of_several_requests_fails_once, .fabrics = EFA,
	      .not_on_stock = "it gives an error entry for each request"),
	CHECK(an_address_that_shares_its_qp_number_may_come_and_go,
	      .not_on_stock = "it no longer knows the first address's sender"),
	CHECK(queues_of_one_entry_carry_every_size, .not_on_stock = "it hangs"),
	CHECK(descriptors_and_a_prefix_are_not_needed_though_they_were_offered, .fabrics = EFA,
	      .not_on_stock = "it fails a large receive that has no descriptor"),
	CHECK(a_write_with_data_arrives_where_the_ends_disagree_about_unsolicited_writes,
	      .fabrics = EFA),
	CHECK(the_first_read_from_a_homogeneous_peer_is_an_rdma, .fabrics = EFA,
	      .not_on_stock = MENDED_LATER),
	CHECK(low_latency_is_given_up_if_the_nic_refuses_it, .not_on_stock = MENDED_LATER),
	CHECK(a_missing_dmabuf_and_a_negative_interface_are_refused, .not_on_stock = MENDED_LATER),
	CHECK(a_dmabuf_is_registered_from_its_offset, .not_on_stock = NEEDS_CUDA),
	CHECK(gpu_regions_leave_no_descriptor_open, .not_on_stock = NEEDS_CUDA),
	CHECK(the_result_of_a_fetch_is_scattered_over_gpu_buffers, .fabrics = EFA,
	      .not_on_stock = NEEDS_CUDA),
};

static void stock_fixes(void)
{
	run_link_checks(checks, COUNT_OF(checks));
}

static void fallback_between_the_providers(void)
{
	run_link_checks(&(const struct check)FALLBACK_CHECK, 1);
}

/* b7b9dd697 and b13618030: a machine without a NIC did not list the provider, and then crashed. */
static void the_provider_is_listed_where_there_is_no_nic(void)
{
	struct fi_info *list;
	int count = 0;

	OK(fi_getinfo(fi_version(), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &list));
	for (const struct fi_info *info = list; info; info = info->next)
		count += !strcmp(info->fabric_attr->prov_name, "efa") &&
			 (FI_MAJOR(info->fabric_attr->prov_version) < 1000) == on_stock();
	fi_freeinfo(list);
	assert_int_equal(count, 1);
}

/* Stock loads with rdma-core 35, whose newest symbols have version IBVERBS_1.13. */
static void the_provider_needs_no_symbol_of_rdma_core_36(void)
{
	assert_int_equal(shell("grep -a -o -h 'IBVERBS_1[.][0-9]*' %s/../provider/libefa-fi.so",
			       tests_folder()),
			 0);
	assert_says("IBVERBS_1.13");
	for (const char *at = command_output; (at = strchr(at, '.')); at++)
		assert_in_range(strtol(at + 1, NULL, 10), 0, 13);
}

static const struct scenario scenarios[] = {
	ON_EVERY_PATH(stock_fixes),
	THROUGH_THE_NIC(stock_fixes, .profile = "p4d"),
	SCENARIO(fallback_between_the_providers, BOTH(LIBFABRIC_2_6), .stock = { false, true }),
	SCENARIO(fallback_between_the_providers, BOTH(LIBFABRIC_2_6), .stock = { true, false }),
	ALONE(the_provider_needs_no_symbol_of_rdma_core_36),
	OURS_AND_STOCK(the_provider_is_listed_where_there_is_no_nic, .alone = true,
		       .fault = "fail:call=ibv_get_device_list"),
};

RUN_SCENARIOS(scenarios)
