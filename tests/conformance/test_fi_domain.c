// SPDX-License-Identifier: BSD-2-Clause
/* The promises of fi_domain(3). */
#include "control.h"

#include <sys/wait.h>

/* See libfabric commits 1a0459c74 and 45df2d232. */
static void an_open_domain_in_the_hints_narrows_the_answer_to_it(void)
{
	struct fid_domain *second;
	struct fi_info *other;
	const struct fi_info *info;

	open_domain();
	other = fi_dupinfo(INFOS_IF((void)hints)->next);
	OK(fi_domain(node.fabric, other, &second, NULL));
	info = INFOS_IF(hints->domain_attr->domain = second; free(hints->fabric_attr->name);
			hints->fabric_attr->name = NULL);
	EXPECT(count_infos(info) == 1 && info->domain_attr->domain == second);
	EXPECT(!strcmp(info->domain_attr->name, other->domain_attr->name));
	info = INFOS_IF(hints->fabric_attr->fabric = node.fabric; free(hints->fabric_attr->name);
			hints->fabric_attr->name = NULL);
	EXPECT(count_infos(info) == 2 && info->fabric_attr->fabric == node.fabric);
	OK(fi_close(&second->fid));
	fi_freeinfo(other);
	close_domain();
}

static void an_info_refers_to_the_first_open_instance_of_its_domain(void)
{
	struct fid_domain *later;
	const struct fi_info *info;

	EXPECT(!INFOS_IF((void)hints)->domain_attr->domain);
	open_domain();
	OK(fi_domain(node.fabric, node.info, &later, NULL));
	info = INFOS_IF((void)hints);
	EXPECT(info->domain_attr->domain == node.domain &&
	       info->fabric_attr->fabric == node.fabric);
	EXPECT(!info->next->domain_attr->domain);
	info = INFOS_IF(hints->caps = 0;
			hints->domain_attr->name = strdup(node.info->domain_attr->name));
	EXPECT(info->domain_attr->domain == node.domain);
	OK(fi_close(&node.domain->fid));
	node.domain = later;
	EXPECT(INFOS_IF((void)hints)->domain_attr->domain == later);
	close_domain();
	info = INFOS_IF((void)hints);
	EXPECT(!info->domain_attr->domain && !info->fabric_attr->fabric);
}

static void a_child_is_not_referred_to_its_parents_domain(void)
{
	int status;
	pid_t child;

	open_domain();
	child = fork_or_fail();
	if (!child) {
		const struct fi_info *info = INFOS_IF((void)hints);

		_exit(info->domain_attr->domain || info->fabric_attr->fabric);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	EXPECT_EQUAL(status, 0);
	close_domain();
}

static void an_info_serves_as_hints_after_its_domain_is_closed(void)
{
	struct fi_info *earlier;
	const struct fi_info *info;

	open_domain();
	earlier = fi_dupinfo(INFOS_IF((void)hints));
	EXPECT(earlier->domain_attr->domain && earlier->fabric_attr->fabric);
	close_domain();
	info = infos_for(earlier, NULL, NULL, 0);
	EXPECT(info && !info->domain_attr->domain && !info->fabric_attr->fabric);
}

static void a_domain_has_its_context_and_refuses_what_it_lacks(void)
{
	struct fid_domain *other;
	void *ops;

	open_domain();
	EXPECT(node.domain->fid.context == &node && node.domain->fid.fclass == FI_CLASS_DOMAIN);
	if (EXPECT_EQUAL(fi_domain2(node.fabric, node.info, &other, 0, NULL), 0))
		OK(fi_close(&other->fid));
	EXPECT_EQUAL(fi_set_ops(&node.domain->fid, "none", 0, &ops, NULL), -FI_ENOSYS);
	EXPECT_EQUAL(fi_open_ops(&node.domain->fid, "none", 0, &ops, NULL), -FI_EINVAL);
	EXPECT_EQUAL(fi_close(&node.fabric->fid), -FI_EBUSY);
	node.info->domain_attr->name[0] = 'x';
	EXPECT_EQUAL(fi_domain(node.fabric, node.info, &other, NULL), -FI_ENODEV);
	close_domain();
}

/* The page does not allow this, but stock does. */
static void the_info_and_not_the_fabric_decides_the_kind_of_domain(void)
{
	struct fi_info *info;
	struct fid_domain *domain;
	void *ops;

	open_domain();
	node.fabric_name = scenario->direct ? "efa" : "efa-direct";
	info = INFOS_IF(hints->caps = FI_MSG);
	OK(fi_domain(node.fabric, info, &domain, NULL));
	EXPECT_EQUAL(fi_open_ops(&domain->fid, EFA_GDA_OPS, 0, &ops, NULL),
		     scenario->direct ? -FI_EOPNOTSUPP : 0);
	OK(fi_close(&domain->fid));
	close_domain();
}

static void expect_busy_until_closed(struct fid *object)
{
	EXPECT_EQUAL(fi_close(&node.domain->fid), -FI_EBUSY);
	OK(fi_close(object));
}

static void a_domain_with_any_object_open_is_busy(void)
{
	struct fid_mr *mr;

	open_domain();
	OK(fi_av_open(node.domain, &(struct fi_av_attr){ 0 }, &node.av, NULL));
	expect_busy_until_closed(&node.av->fid);
	OK(fi_cq_open(node.domain, &(struct fi_cq_attr){ 0 }, &node.cq, NULL));
	expect_busy_until_closed(&node.cq->fid);
	OK(fi_cntr_open(node.domain, &(struct fi_cntr_attr){ 0 }, &node.counter, NULL));
	expect_busy_until_closed(&node.counter->fid);
	OK(fi_endpoint(node.domain, node.info, &node.ep, NULL));
	expect_busy_until_closed(&node.ep->fid);
	OK(try_register(&node, &node, sizeof(node), FI_HMEM_SYSTEM, &mr));
	expect_busy_until_closed(&mr->fid);
	close_domain();
}

static void an_event_queue_can_be_bound(void)
{
	struct fid_eq *eq;

	open_domain();
	OK(fi_eq_open(node.fabric, &(struct fi_eq_attr){ 0 }, &eq, NULL));
	EXPECT_BUT_STOCK(fi_domain_bind(node.domain, &eq->fid, 0), 0, -FI_ENOSYS);
	EXPECT(fi_domain_bind(node.domain, &eq->fid, 1ULL << 59 /* FI_REG_MR */) < 0);
	OK(fi_close(&node.domain->fid));
	OK(fi_close(&eq->fid));
	OK(fi_close(&node.fabric->fid));
	fi_freeinfo(node.info);
}

#define EXPECT_KEPT(field, value) \
	EXPECT_EQUAL(INFOS_IF(hints->domain_attr->field = (value))->domain_attr->field, value)

static void the_models_that_are_asked_for_are_given(void)
{
	const struct fi_domain_attr *attr = INFOS_IF((void)hints)->domain_attr;

	EXPECT_EQUAL(attr->threading, FI_THREAD_SAFE);
	EXPECT_EQUAL(attr->resource_mgmt, FI_RM_ENABLED);
	EXPECT_KEPT(threading, FI_THREAD_SAFE);
	EXPECT_KEPT(threading, FI_THREAD_COMPLETION);
	EXPECT_KEPT(threading, FI_THREAD_DOMAIN);
	EXPECT_KEPT(data_progress, FI_PROGRESS_MANUAL);
	EXPECT_KEPT(data_progress, PROGRESS_CONTROL_UNIFIED);
	EXPECT_KEPT(resource_mgmt, FI_RM_ENABLED);
	EXPECT_KEPT(av_type, FI_AV_TABLE);
	EXPECT_KEPT(av_type, FI_AV_MAP);
	EXPECT_BUT_STOCK(
		INFOS_IF(hints->domain_attr->tclass = FI_TC_LOW_LATENCY)->domain_attr->tclass,
		FI_TC_LOW_LATENCY, 0);
}

static void the_attributes_are_within_their_ranges(void)
{
	const struct fi_domain_attr *attr = INFOS_IF((void)hints)->domain_attr;

	EXPECT(attr->cq_data_size >= 4 && attr->mr_key_size <= 8 && attr->mr_iov_limit >= 1);
	EXPECT(attr->cq_cnt && attr->ep_cnt && attr->tx_ctx_cnt && attr->rx_ctx_cnt &&
	       attr->mr_cnt);
	EXPECT_EQUAL(attr->caps, FI_LOCAL_COMM | FI_REMOTE_COMM);
	EXPECT_EQUAL(domain_attr_tail(attr)->max_cntr_value, UINT64_MAX);
	EXPECT_EQUAL(domain_attr_tail(attr)->max_err_cntr_value, UINT64_MAX);
}

static void features_that_the_domain_lacks_find_nothing(void)
{
	EXPECT(!INFOS_IF(hints->domain_attr->caps = FI_SHARED_AV));
	EXPECT(!INFOS_IF(hints->domain_attr->caps = FI_PEER));
	EXPECT(!INFOS_IF(hints->domain_attr->auth_key_size = 8));
	EXPECT(!INFOS_IF(domain_attr_tail(hints->domain_attr)->max_ep_auth_key = 1));
	EXPECT(!INFOS_IF(hints->domain_attr->max_err_data = MIB));
	EXPECT_BUT_STOCK(!INFOS_IF(hints->domain_attr->auth_key_size = AUTH_KEY_OF_AV), true,
			 false);
	/* The page would have this find nothing. Stock answers that there are no groups. */
	EXPECT_EQUAL(
		domain_attr_tail(INFOS_IF(domain_attr_tail(hints->domain_attr)->max_group_id = 1)
					 ->domain_attr)
			->max_group_id,
		0);
	node.api = FI_VERSION(1, 4);
	EXPECT(INFOS_IF(hints->domain_attr->auth_key_size = 8; hints->domain_attr->mr_mode = 0;
			hints->mode |= OLD_MODE_LOCAL_MR));
}

static void two_endpoints_of_a_domain_reach_each_other(void)
{
	uint8_t name[NAME_SIZE];
	struct fid_ep *sibling;
	struct buffer buffer;

	node_open(&node);
	sibling = open_sibling_endpoint(&node, node.cq, name);
	buffer = buffer_open(HOST, 128);
	buffer_fill(&buffer, 0, 64, 1);
	node.peer = node_insert(&node, name);
	POST(fi_recv(sibling, buffer.bytes + 64, 64, buffer.desc, FI_ADDR_UNSPEC, context_for(0)));
	POST(fi_send(node.ep, buffer.bytes, 64, buffer.desc, node.peer, context_for(1)));
	await(context_for(0));
	await(context_for(1));
	buffer_check(&buffer, 64, 64, 1);
	OK(fi_close(&sibling->fid));
	buffer_close(&buffer);
	node_close(&node);
}

static void ask_for_short_queues(struct fi_info *hints)
{
	hints->tx_attr->size = hints->rx_attr->size = 16;
}

/* The CQ is smaller than the traffic, and the receiver has posted nothing when it starts. */
static void resource_management_delays_and_loses_nothing(void)
{
	enum {
		COUNT = 300
	};
	struct buffer buffer;

	/* Stock's efa-direct lets a CQ overrun, though it grants FI_RM_ENABLED. */
	node.cq_size = on_stock() && scenario->direct ? 2 * COUNT : 32;
	node.change_hints = ask_for_short_queues;
	connect_nodes();
	buffer = buffer_open(HOST, 64);
	for (size_t i = 0; !rank && i < 8; i++)
		POST(fi_send(node.ep, buffer.bytes, 64, buffer.desc, node.peer, context_for(i)));
	barrier();
	for (size_t i = rank ? 0 : 8; i < COUNT; i++)
		POST(rank ? fi_recv(node.ep, buffer.bytes, 64, buffer.desc, FI_ADDR_UNSPEC,
				    context_for(i)) :
			    fi_send(node.ep, buffer.bytes, 64, buffer.desc, node.peer,
				    context_for(i)));
	for (size_t i = 0; i < COUNT; i++)
		EXPECT_EQUAL(await_any().entry.err, 0);
	buffer_close(&buffer);
	disconnect_nodes();
}

static int write_to(const struct buffer *buffer, uint64_t address, uint64_t key)
{
	POST(fi_write(node.ep, buffer->bytes, 64, buffer->desc, node.peer, address, key,
		      context_for(0)));
	return await_completion(context_for(0)).entry.err;
}

static void rma_outside_a_region_fails_and_the_endpoint_goes_on(void)
{
	struct buffer buffer;
	struct remote remote;

	connect_nodes();
	buffer = buffer_open(HOST, 4 * KIB);
	remote = buffer_share(&buffer);
	if (!rank) {
		EXPECT(write_to(&buffer, remote.address, remote.key ^ 0x5550));
		EXPECT(write_to(&buffer, remote.address + 4 * KIB - 63, remote.key));
		EXPECT(!write_to(&buffer, remote.address + 4 * KIB - 64, remote.key));
	}
	barrier();
	buffer_close(&buffer);
	disconnect_nodes();
}

static void a_send_to_an_unreachable_endpoint_fails(void)
{
	struct buffer buffer;

	node_open(&node);
	buffer = buffer_open(HOST, 64);
	node.name[15] = 9;
	node.peer = node_insert(&node, node.name);
	POST(fi_send(node.ep, buffer.bytes, 64, buffer.desc, node.peer, context_for(0)));
	EXPECT_EQUAL(await_completion(context_for(0)).entry.err, FI_EHOSTUNREACH);
	buffer_close(&buffer);
	node_close(&node);
}

static const struct check checks[] = {
	CHECK(an_open_domain_in_the_hints_narrows_the_answer_to_it),
	CHECK(an_info_refers_to_the_first_open_instance_of_its_domain),
	CHECK(a_child_is_not_referred_to_its_parents_domain, .not_on_stock = "it refers to that"),
	CHECK(an_info_serves_as_hints_after_its_domain_is_closed,
	      .not_on_stock = "it reads the freed domain"),
	CHECK(a_domain_has_its_context_and_refuses_what_it_lacks),
	CHECK(the_info_and_not_the_fabric_decides_the_kind_of_domain),
	CHECK(a_domain_with_any_object_open_is_busy, .not_on_stock = "it frees the domain"),
	CHECK(an_event_queue_can_be_bound),
	CHECK(the_models_that_are_asked_for_are_given),
	CHECK(the_attributes_are_within_their_ranges),
	CHECK(features_that_the_domain_lacks_find_nothing),
	CHECK(two_endpoints_of_a_domain_reach_each_other),
	CHECK(resource_management_delays_and_loses_nothing),
	CHECK(rma_outside_a_region_fails_and_the_endpoint_goes_on),
	CHECK(a_send_to_an_unreachable_endpoint_fails),
};

RUN_PAGE(ON_BOTH_FABRICS(promises, SMALL_NODE "\n[timing]\ntimeout_ms = 200"))
