// SPDX-License-Identifier: BSD-2-Clause
/* fi_getinfo() and its hints, endpoint options, and the stock provider's variables. */
#include "compat/efadv.h"
#include "support/traffic.h"

#include <dlfcn.h>

#define SET(name, type, value) \
	fi_setopt(&node.ep->fid, FI_OPT_ENDPOINT, name, &(type){ value }, sizeof(type))
#define GET(name, type)                                                     \
	({                                                                  \
		type value_;                                                \
		OK(fi_getopt(&node.ep->fid, FI_OPT_ENDPOINT, name, &value_, \
			     &(size_t){ sizeof(type) }));                   \
		value_;                                                     \
	})

/* Evaluates to the first info for the usual hints with @change made to them, or to NULL. */
#define INFO_IF(change)                                    \
	({                                                 \
		struct fi_info *hints = node_hints(&node); \
		change;                                    \
		first_for(hints);                          \
	})

static struct fi_info *first_for(struct fi_info *hints)
{
	static struct fi_info *list;
	int status;

	fi_freeinfo(list);
	list = NULL;
	status = fi_getinfo(fi_version(), NULL, NULL, 0, hints, &list);
	assert_true(!status || status == -FI_ENODATA);
	fi_freeinfo(hints);
	return list;
}

static void fabrics_are_listed_in_the_order_of_the_stock_provider(void)
{
	struct fi_info *hints = fi_allocinfo();
	char order[256] = "";

	hints->mode = ~0ULL;
	hints->domain_attr->mr_mode = ~3;
	hints->fabric_attr->prov_name = strdup("efa");
	for (const struct fi_info *info = first_for(hints); info; info = info->next) {
		snprintf(order + strlen(order), sizeof(order) - strlen(order), "%s %s;",
			 info->fabric_attr->name, info->domain_attr->name);
		assert_int_equal(info->nic->link_attr->speed, 100000000000);
		assert_int_equal(info->nic->bus_attr->attr.pci.bus_id, 16);
	}
	assert_string_equal(order,
			    "efa-direct rdmap16s0-rdm;efa rdmap16s0-rdm;efa rdmap16s0-dgrm;" +
				    (fi_version() < FI_VERSION(2, 1) ? 25 : 0));
}

static void hints_narrow_what_is_offered(void)
{
	assert_int_equal(INFO_IF(hints->caps = FI_TAGGED)->caps &
				 (FI_MSG | FI_TAGGED | FI_RMA | FI_DIRECTED_RECV | FI_HMEM),
			 FI_TAGGED);
	assert_false(INFO_IF(hints->caps = FI_MSG | FI_SEND)->caps & FI_RECV);
	assert_int_equal(
		INFO_IF(hints->domain_attr->threading = FI_THREAD_DOMAIN)->domain_attr->threading,
		FI_THREAD_DOMAIN);
	assert_int_equal(INFO_IF(hints->domain_attr->av_type = FI_AV_MAP)->domain_attr->av_type,
			 FI_AV_MAP);
	assert_int_equal(
		INFO_IF(hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE)->tx_attr->op_flags,
		FI_DELIVERY_COMPLETE);
	assert_string_equal(
		INFO_IF(hints->domain_attr->name = strdup("rdmap18s0-rdm"))->nic->device_attr->name,
		"rdmap18s0");
	assert_false(INFO_IF(hints->mode = 0)->domain_attr->mr_mode & FI_MR_LOCAL);
	assert_true(INFO_IF(hints->caps |= FI_HMEM)->domain_attr->mr_mode & FI_MR_HMEM);
	assert_null(INFO_IF(hints->caps |= FI_HMEM; hints->domain_attr->mr_mode &= ~FI_MR_HMEM));
	assert_null(INFO_IF(hints->domain_attr->mr_mode &= ~FI_MR_PROV_KEY));
	assert_null(INFO_IF(hints->caps |= FI_RMA_EVENT));
	assert_null(INFO_IF(hints->ep_attr->type = FI_EP_MSG));
	assert_null(INFO_IF(hints->tx_attr->msg_order |= FI_ORDER_WAW));
	assert_null(INFO_IF(hints->tx_attr->inject_size = 4097));
	assert_null(INFO_IF(hints->domain_attr->cq_data_size = 8));
	assert_null(INFO_IF(hints->domain_attr->data_progress = FI_PROGRESS_AUTO));
}

static void a_node_without_gpus_offers_no_device_memory(void)
{
	assert_non_null(INFO_IF(hints->caps = FI_MSG));
	assert_null(INFO_IF(hints->caps = FI_MSG | FI_HMEM));
}

static void only_the_named_nics_are_offered_and_the_variable_stays(void)
{
	const struct fi_info *info = INFO_IF(hints->caps = FI_TAGGED);

	assert_string_equal(info->domain_attr->name, "rdmap18s0-rdm");
	assert_null(info->next);
	assert_string_equal(getenv("FI_EFA_IFACE"), "rdmap18s0");
}

static void set_before_enabling(struct fid_ep *endpoint)
{
	OK(SET(OPTION_EFA_RNR_RETRY, size_t, 5));
	assert_int_equal(SET(OPTION_EFA_RNR_RETRY, size_t, 8), -FI_EINVAL);
	assert_int_equal(SET(OPTION_EFA_RNR_RETRY, int, 5), -FI_EINVAL);
	assert_false(GET(OPTION_EFA_EMULATED_WRITE, bool));
	OK(SET(OPTION_EFA_USE_DEVICE_RDMA, bool, false));
	OK(SET(OPTION_MAX_MSG_SIZE, size_t, 1000));
	OK(SET(OPTION_MAX_RMA_SIZE, size_t, 1000));
	OK(SET(OPTION_INJECT_TAGGED_SIZE, size_t, 16));
	assert_int_equal(SET(OPTION_INJECT_MSG_SIZE, size_t, MIB), -FI_EINVAL);
	assert_int_equal(SET(OPTION_EFA_WRITE_IN_ORDER, bool, true), -FI_EOPNOTSUPP);
	assert_int_equal(SET(OPTION_EFA_EMULATED_READ, bool, true), -FI_ENOPROTOOPT);
	assert_int_equal(SET(12345, bool, true), -FI_ENOPROTOOPT);
}

static void options_take_effect_or_are_refused(void)
{
	struct buffer buffer;

	node.before_enabling = set_before_enabling;
	connect_nodes();
	complete_handshake();
	buffer = buffer_open(HOST, 2 * MIB + GUARD);
	assert_int_equal(GET(OPTION_EFA_RNR_RETRY, size_t), 5);
	assert_int_equal(SET(OPTION_EFA_RNR_RETRY, size_t, 1), -FI_EINVAL);
	assert_true(GET(OPTION_EFA_EMULATED_WRITE, bool) && GET(OPTION_EFA_EMULATED_READ, bool));
	assert_int_equal(GET(OPTION_MAX_MSG_SIZE, size_t), 1000);
	assert_int_equal(fi_write(node.ep, buffer.bytes, 1001, NULL, node.peer, 0, 0, NULL),
			 -FI_EMSGSIZE);
	assert_int_equal(fi_tinject(node.ep, buffer.bytes, 17, node.peer, 0), -FI_EMSGSIZE);
	pass_message(&buffer, 2 * MIB, true, 0, false);
	assert_int_equal(efasim_counter("nic.reads"), 0);
	buffer_close(&buffer);
	disconnect_nodes();
}

static void manage_resources_here(struct fi_info *hints)
{
	hints->domain_attr->resource_mgmt = FI_RM_DISABLED;
}

static void without_resource_management_rnr_is_an_error(void)
{
	node.change_hints = manage_resources_here;
	connect_nodes();
	/* Without a handshake, even the smallest message takes the slow path. */
	if (!scenario->profile)
		complete_handshake();
	OK(efasim_fault("rnr"));
	/* The test sends more messages than there are ids, and each must still complete. */
	for (int i = 0; !rank && i < 10000; i++)
		POST(fi_send(node.ep, NULL, 0, NULL, node.peer, context_for(0)));
	for (int i = 0; !rank && i < 10000; i++)
		assert_int_equal(await_completion(context_for(0)).entry.err, ERROR_NO_RECEIVE);
	efasim_fault_clear();
	progress_for(0.1);
	complete_handshake();
	disconnect_nodes();
}

static void thresholds_move_with_their_variables(void)
{
	struct buffer buffer;

	connect_nodes();
	complete_handshake();
	buffer = buffer_open(HOST, MIB);
	pass_message(&buffer, 99, true, 0, false);
	assert_int_equal(efasim_counter("nic.reads"), 0);
	pass_message(&buffer, 100, true, 0, false);
	assert_one_long_read(efasim_counter("nic.reads"));
	buffer_close(&buffer);
	disconnect_nodes();
}

static void a_variable_of_stock_that_has_no_meaning_is_logged(void)
{
	node_open(&node);
	node_close(&node);
}

static void efa_direct_states_its_limits_truly(void)
{
	const size_t mtu = 8928, largest_rdma = 1024 * MIB;

	for (int with_rma = 0; with_rma <= 1; with_rma++) {
		struct buffer buffer;

		node = (struct node){ .fabric_name = "efa-direct",
				      .caps = FI_MSG | (with_rma ? FI_RMA : 0) };
		assert_null(INFO_IF(hints->caps |= FI_TAGGED));
		assert_null(INFO_IF(hints->caps |= FI_ATOMIC));
		assert_null(INFO_IF(hints->mode = FI_CONTEXT));
		assert_int_equal(INFO_IF(hints->ep_attr->max_msg_size = mtu + 1) != NULL, with_rma);
		node_open(&node);
		node.peer = node_insert(&node, node.name);
		buffer = buffer_open(HOST, MIB);
		assert_int_equal(node.info->ep_attr->max_msg_size, with_rma ? largest_rdma : mtu);
		assert_int_equal(GET(OPTION_MAX_MSG_SIZE, size_t), mtu);
		assert_int_equal(GET(OPTION_MAX_RMA_SIZE, size_t), with_rma ? largest_rdma : 0);
		assert_int_equal(GET(OPTION_INJECT_MSG_SIZE, size_t), 32);
		assert_int_equal(fi_send(node.ep, buffer.bytes, mtu + 1, buffer.desc, node.peer,
					 context_for(0)),
				 -FI_EMSGSIZE);
		assert_int_equal(fi_inject(node.ep, buffer.bytes, 33, node.peer), -FI_EMSGSIZE);
		assert_int_equal(fi_write(node.ep, buffer.bytes, largest_rdma + 1, buffer.desc,
					  node.peer, 0, 0, context_for(0)),
				 with_rma ? -FI_EMSGSIZE : -FI_ENOSYS);
		buffer_close(&buffer);
		node_close(&node);
	}
}

static void efa_direct_offers_no_rma_on_a_nic_without_it(void)
{
	node = (struct node){ .fabric_name = "efa-direct", .caps = FI_MSG };
	assert_non_null(INFO_IF(hints->mode |= FI_RX_CQ_DATA));
	assert_null(INFO_IF(hints->caps |= FI_RMA; hints->mode |= FI_RX_CQ_DATA));
}

static uint32_t order_flags_needed, order_flags_unknown;

/* Stands in front of libibverbs, to answer as another release or another CPU's build would. */
int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
	__typeof__(ibv_query_qp_data_in_order) *real = dlsym(RTLD_NEXT, __func__);

	if (order_flags_needed & ~flags || order_flags_unknown & flags)
		return 0;
	return real(qp, op, flags | IN_ORDER_DEVICE_ONLY);
}

static void ask_for_ordered_writes(struct fid_ep *endpoint)
{
	OK(SET(OPTION_EFA_WRITE_IN_ORDER, bool, true));
	assert_int_equal(SET(OPTION_EFA_SENDRECV_IN_ORDER, bool, true),
			 scenario->direct ? 0 : -FI_EOPNOTSUPP);
}

static void open_and_close_with_ordered_writes(void)
{
	node = (struct node){ .fabric_name = scenario->direct ? "efa-direct" : "efa",
			      .caps = FI_MSG | FI_RMA,
			      .before_enabling = ask_for_ordered_writes };
	node_open(&node);
	node_close(&node);
}

static void order_is_granted_with_the_verbs_of_aarch64(void)
{
	order_flags_needed = IN_ORDER_DEVICE_ONLY;
	open_and_close_with_ordered_writes();
}

static void order_is_granted_with_verbs_that_lack_the_newest_flag(void)
{
	order_flags_unknown = IN_ORDER_DEVICE_ONLY;
	open_and_close_with_ordered_writes();
}

static void expect_no_order(struct fid_ep *endpoint)
{
	assert_int_equal(SET(OPTION_EFA_WRITE_IN_ORDER, bool, true), -FI_EOPNOTSUPP);
}

static void order_is_refused_if_the_nic_has_none(void)
{
	node.before_enabling = expect_no_order;
	node_open(&node);
	node_close(&node);
}

/* Writes @first bytes from the start of @buffer, and then @second bytes from a second SGE. */
static void write_two_parts(const struct buffer *buffer, struct remote remote, size_t first,
			    size_t second, uint64_t flags)
{
	const struct iovec parts[] = { { buffer->bytes, first },
				       { buffer->bytes + first, second } };

	POST(fi_writemsg(
		node.ep,
		&(struct fi_msg_rma){ .msg_iov = parts,
				      .desc = (void *[]){ buffer->desc, buffer->desc },
				      .iov_count = 2,
				      .addr = node.peer,
				      .rma_iov = &(struct fi_rma_iov){ remote.address,
								       first + second, remote.key },
				      .rma_iov_count = 1,
				      .context = context_for(0) },
		flags | FI_COMPLETION));
}

/* The NIC fails the third request, which leaves a hole that shows where the write was cut. */
static void an_ordered_write_is_cut_only_between_blocks(void)
{
	struct buffer buffer;
	struct remote remote;

	node.before_enabling = ask_for_ordered_writes;
	connect_nodes();
	complete_handshake();
	buffer = buffer_open(HOST, 4 * KIB);
	remote = buffer_share(&buffer);
	if (!rank) {
		buffer_fill(&buffer, 0, 4 * KIB, 1);
		OK(efasim_fault("status:code=7,op=write,size=1600-"));
		write_two_parts(&buffer, remote, 200, 2000, 0);
		assert_int_equal(await_completion(context_for(0)).entry.err, FI_EINVAL);
		efasim_fault_clear();
	}
	barrier();
	buffer_check(&buffer, 0, 256, 1);
	assert_true(!rank || !memcmp(buffer.bytes + 256, (uint8_t[128]){ 0 }, 128));
	barrier();
	if (!rank) {
		write_two_parts(&buffer, remote, 200, 2000, 0);
		await(context_for(0));
		/* With CQ data, two buffers would need the target's CPU to copy them. */
		write_two_parts(&buffer, remote, 200, 2000, FI_REMOTE_CQ_DATA);
		assert_int_equal(await_completion(context_for(0)).entry.err, FI_EOPNOTSUPP);
	}
	barrier();
	buffer_check(&buffer, 0, 2200, 1);
	buffer_close(&buffer);
	disconnect_nodes();
}

#define ORDERED .profile = "p5\n[nic]\nordered_128 = yes"
#define ON_STOCK BOTH(LIBFABRIC_2_6), .stock = { true, true }
#define ON_EACH_RELEASE(function, ...)                                                    \
	ALONE(function, __VA_ARGS__), ALONE(function, BOTH(LIBFABRIC_1_22), __VA_ARGS__), \
		ALONE(function, BOTH(LIBFABRIC_2_6), __VA_ARGS__)

static const struct scenario scenarios[] = {
	ON_EACH_RELEASE(fabrics_are_listed_in_the_order_of_the_stock_provider, .profile = "hpc6a"),
	ON_EACH_RELEASE(hints_narrow_what_is_offered),
	ALONE(a_node_without_gpus_offers_no_device_memory, .profile = "c5n"),
	ON_EACH_RELEASE(only_the_named_nics_are_offered_and_the_variable_stays,
			.environment = "FI_EFA_IFACE=rdmap18s0"),
	SCENARIO(options_take_effect_or_are_refused, BOTH(LIBFABRIC_2_6)),
	SCENARIO(without_resource_management_rnr_is_an_error),
	SCENARIO(without_resource_management_rnr_is_an_error, .profile = "c5n"),
	SCENARIO(thresholds_move_with_their_variables,
		 .environment = "FI_EFA_INTER_MIN_READ_MESSAGE_SIZE=100 FI_EFA_TX_SIZE=-4",
		 .says = "FI_EFA_TX_SIZE='-4' is not a whole number"),
	ALONE(a_variable_of_stock_that_has_no_meaning_is_logged,
	      .environment = "FI_EFA_USE_SM2=1 FI_LOG_LEVEL=info FI_LOG_PROV=efa",
	      .says = "FI_EFA_USE_SM2 has no meaning"),
	ON_EACH_RELEASE(efa_direct_states_its_limits_truly),
	ALONE(order_is_granted_with_the_verbs_of_aarch64, ORDERED),
	ALONE(order_is_granted_with_the_verbs_of_aarch64, ORDERED, .direct = true),
	ALONE(order_is_granted_with_the_verbs_of_aarch64, ORDERED, ON_STOCK),
	ALONE(order_is_granted_with_verbs_that_lack_the_newest_flag, ORDERED),
	ALONE(order_is_refused_if_the_nic_has_none, .profile = "p5\n[nic]\nordered_128 = no"),
	SCENARIO(an_ordered_write_is_cut_only_between_blocks, ORDERED),
	SCENARIO(an_ordered_write_is_cut_only_between_blocks, ORDERED, .one_node = true,
		 BOTH(LIBFABRIC_2_6)),
	ALONE(efa_direct_offers_no_rma_on_a_nic_without_it, .profile = "p4d"),
};

RUN_SCENARIOS(scenarios)
