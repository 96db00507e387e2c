// SPDX-License-Identifier: BSD-2-Clause
/* The promises of fi_efa(7). The test_gda programs have those on FI_EFA_GDA_OPS. */
#include "control.h"

#define MTU 8928
#define WRITE_HIGH_PPS (1ULL << 60) /* FI_EFA_WR_HIGH_PPS */

static void each_fabric_has_its_capabilities_modes_and_progress(void)
{
	const bool direct = scenario->direct;
	const struct fi_info *info = INFOS_IF(hints->caps |= FI_SOURCE);

	EXPECT_EQUAL(info->mode, direct ? FI_CONTEXT2 : 0);
	EXPECT_EQUAL(info->domain_attr->data_progress,
		     direct ? FI_PROGRESS_AUTO : FI_PROGRESS_MANUAL);
	EXPECT_EQUAL(info->ep_attr->max_msg_size, direct ? 1024 * MIB : SIZE_MAX);
	EXPECT_EQUAL(!INFOS_IF(hints->tx_attr->msg_order = FI_ORDER_SAS), direct);
	EXPECT_EQUAL(!INFOS_IF(hints->domain_attr->mr_mode &= ~FI_MR_LOCAL), direct);
	EXPECT(INFOS_IF(hints->domain_attr->mr_mode |= FI_MR_LOCAL)->domain_attr->mr_mode &
	       FI_MR_LOCAL);
}

static void the_datagram_endpoint_has_messages_of_one_mtu_and_a_prefix(void)
{
	const struct fi_info *info;

	node = (struct node){ .datagram = true, .caps = FI_MSG };
	info = INFOS_IF((void)hints);
	EXPECT_EQUAL(info->mode, FI_CONTEXT2 | FI_MSG_PREFIX);
	EXPECT_EQUAL(info->ep_attr->max_msg_size, MTU);
	EXPECT(info->ep_attr->msg_prefix_size && info->ep_attr->msg_prefix_size % 8 == 0);
	EXPECT(!INFOS_IF(hints->caps |= FI_RMA));
	EXPECT(!INFOS_IF(hints->mode &= ~FI_MSG_PREFIX));
	EXPECT(!INFOS_IF(hints->domain_attr->mr_mode &= ~FI_MR_LOCAL));
	EXPECT_BUT_STOCK(!INFOS_IF(hints->domain_attr->threading = FI_THREAD_SAFE), false, true);
}

static int try_cq(enum fi_cq_format format, enum fi_wait_obj wait)
{
	const int status =
		fi_cq_open(node.domain, &(struct fi_cq_attr){ .format = format, .wait_obj = wait },
			   &node.cq, NULL);

	return status ? status : fi_close(&node.cq->fid);
}

static void the_listed_formats_and_wait_objects_open(void)
{
	node.caps |= FI_REMOTE_COMM;
	open_domain();
	for (enum fi_cq_format format = FI_CQ_FORMAT_CONTEXT;
	     format <= (scenario->direct ? FI_CQ_FORMAT_DATA : FI_CQ_FORMAT_TAGGED); format++) {
		EXPECT_EQUAL(try_cq(format, FI_WAIT_UNSPEC), 0);
		EXPECT_EQUAL(try_cq(format, FI_WAIT_FD), 0);
	}
	close_domain();
}

static void efa_direct_gives_each_limit_and_cannot_cancel(void)
{
	node_open(&node);
	EXPECT_EQUAL(GET_OPTION(node.ep, OPTION_MAX_MSG_SIZE, size_t), MTU);
	EXPECT_EQUAL(GET_OPTION(node.ep, OPTION_MAX_RMA_SIZE, size_t), 1024 * MIB);
	EXPECT_EQUAL(fi_cancel(&node.ep->fid, context_for(0)), -FI_ENOSYS);
	node_close(&node);
}

static void set_options(struct fid_ep *endpoint)
{
	const int unless_direct = scenario->direct ? 0 : -FI_EOPNOTSUPP;
	const int if_direct = scenario->direct ? -FI_EOPNOTSUPP : 0;

	EXPECT_EQUAL(SET_OPTION(endpoint, OPTION_EFA_RNR_RETRY, size_t, 2), 0);
	EXPECT_EQUAL(SET_OPTION(endpoint, OPTION_EFA_HOMOGENEOUS_PEERS, bool, true), 0);
	EXPECT_EQUAL(SET_OPTION(endpoint, OPTION_EFA_SENDRECV_IN_ORDER, bool, true), unless_direct);
	EXPECT_EQUAL(SET_OPTION(endpoint, OPTION_EFA_USE_UNSOLICITED_WRITE_RECV, bool, false),
		     if_direct);
	EXPECT_EQUAL(SET_OPTION(endpoint, OPTION_EFA_EMULATED_READ, bool, true), -FI_ENOPROTOOPT);
	EXPECT(!GET_OPTION(endpoint, OPTION_EFA_EMULATED_READ, bool));
	EXPECT(!GET_OPTION(endpoint, OPTION_EFA_EMULATED_WRITE, bool));
	EXPECT_EQUAL(SET_OPTION(endpoint, OPTION_EFA_USE_DEVICE_RDMA, bool, false), if_direct);
	EXPECT_EQUAL(GET_OPTION(endpoint, OPTION_EFA_EMULATED_READ, bool), !scenario->direct);
	EXPECT(scenario->direct || GET_OPTION(endpoint, OPTION_EFA_EMULATED_ATOMICS, bool));
}

static void the_options_of_the_provider_answer(void)
{
	node.before_enabling = set_options;
	node_open(&node);
	EXPECT_EQUAL(SET_OPTION(node.ep, OPTION_EFA_RNR_RETRY, size_t, 3), -FI_EINVAL);
	EXPECT_EQUAL(GET_OPTION(node.ep, OPTION_EFA_RNR_RETRY, size_t), 2);
	node_close(&node);
}

static int try_option(int name, bool value)
{
	int status;

	open_domain();
	OK(fi_endpoint(node.domain, node.info, &node.ep, NULL));
	status = SET_OPTION(node.ep, name, bool, value);
	OK(fi_close(&node.ep->fid));
	close_domain();
	return status;
}

static void the_option_for_rdma_needs_api_1_18(void)
{
	node.api = FI_VERSION(1, 17);
	EXPECT_BUT_STOCK(try_option(OPTION_EFA_USE_DEVICE_RDMA, true), -FI_ENOPROTOOPT,
			 scenario->direct ? 0 : -FI_ENOPROTOOPT);
}

static void a_write_takes_the_hint_of_a_high_rate(void)
{
	struct buffer buffer;
	struct remote remote;

	connect_nodes();
	buffer = buffer_open(HOST, 64);
	buffer_fill(&buffer, 0, 64, (uint64_t)rank);
	remote = buffer_share(&buffer);
	if (!rank) {
		POST(fi_writemsg(node.ep,
				 &(struct fi_msg_rma){
					 &(struct iovec){ buffer.bytes, 64 }, &buffer.desc, 1,
					 node.peer,
					 &(struct fi_rma_iov){ remote.address, 64, remote.key }, 1,
					 context_for(0), 0 },
				 WRITE_HIGH_PPS | FI_DELIVERY_COMPLETE | FI_COMPLETION));
		await(context_for(0));
	}
	barrier();
	buffer_check(&buffer, 0, 64, 0);
	buffer_close(&buffer);
	disconnect_nodes();
}

static void the_extensions_answer(void)
{
	struct efa_mr_interconnects interconnects;
	struct efa_feature_ops *features;
	struct efa_domain_ops *ops;
	struct buffer buffer;

	open_domain();
	buffer = buffer_open(HOST, 64);
	OK(fi_open_ops(&node.fabric->fid, EFA_FEATURE_OPS, 0, (void **)&features, NULL));
	EXPECT_EQUAL(features->query("mixed_hmem_iov"), scenario->direct);
	EXPECT(!features->query("other") && !features->query(NULL));
	OK(fi_open_ops(&node.domain->fid, EFA_DOMAIN_OPS, 0, (void **)&ops, NULL));
	EXPECT(!ops->query_mr(buffer.mr, &interconnects) && interconnects.valid <= 7);
	EXPECT(buffer.desc == buffer.mr);
	EXPECT_EQUAL(fi_open_ops(&node.domain->fid, EFA_GDA_OPS, 0, (void **)&ops, NULL),
		     scenario->direct ? 0 : -FI_EOPNOTSUPP);
	buffer_close(&buffer);
	close_domain();
}

static const struct check checks[] = {
	CHECK(each_fabric_has_its_capabilities_modes_and_progress),
	CHECK(the_datagram_endpoint_has_messages_of_one_mtu_and_a_prefix, .fabrics = EFA),
	CHECK(the_listed_formats_and_wait_objects_open),
	CHECK(efa_direct_gives_each_limit_and_cannot_cancel, .fabrics = DIRECT),
	CHECK(the_options_of_the_provider_answer),
	CHECK(the_option_for_rdma_needs_api_1_18),
	CHECK(a_write_takes_the_hint_of_a_high_rate),
	CHECK(the_extensions_answer),
};

static void the_variables_outrank_the_options(void)
{
	const struct fi_info *info = INFOS_IF((void)hints);

	EXPECT(count_infos(info) == 1 && !strcmp(info->domain_attr->name, "rdmap18s0-rdm"));
	EXPECT(info->tx_attr->size == 10000 && info->rx_attr->size == 100);
	EXPECT_EQUAL(try_option(OPTION_SHARED_MEMORY_PERMITTED, true), -FI_EINVAL);
	EXPECT_EQUAL(try_option(OPTION_SHARED_MEMORY_PERMITTED, false), 0);
	EXPECT_EQUAL(try_option(OPTION_EFA_USE_DEVICE_RDMA, true), -FI_EINVAL);
	EXPECT_EQUAL(try_option(OPTION_EFA_USE_DEVICE_RDMA, false), 0);
}

static void variables(void)
{
	run_checks(&(const struct check)CHECK(the_variables_outrank_the_options), 1);
}

static void options_that_need_more_of_the_nic_are_refused(void)
{
	node.caps = FI_MSG;
	EXPECT_BUT_STOCK(try_option(OPTION_EFA_USE_DEVICE_RDMA, true), -FI_EOPNOTSUPP,
			 scenario->direct ? 0 : -FI_EOPNOTSUPP);
	EXPECT_EQUAL(try_option(OPTION_EFA_SENDRECV_IN_ORDER, true), -FI_EOPNOTSUPP);
	EXPECT_EQUAL(try_option(OPTION_EFA_WRITE_IN_ORDER, true), -FI_EOPNOTSUPP);
}

static void an_old_nic(void)
{
	run_checks(&(const struct check)CHECK(options_that_need_more_of_the_nic_are_refused), 1);
}

RUN_PAGE(ON_BOTH_FABRICS(promises, SMALL_NODE),
	 ON_BOTH_FABRICS(an_old_nic, .alone = true, .profile = "c5n"),
	 OURS_AND_STOCK(variables, .alone = true,
			.environment =
				"FI_EFA_IFACE=rdmap18s0 FI_EFA_TX_SIZE=10000 FI_EFA_RX_SIZE=100 "
				"FI_EFA_ENABLE_SHM_TRANSFER=0 FI_EFA_USE_DEVICE_RDMA=0"))
