// SPDX-License-Identifier: BSD-2-Clause
/* FI_EFA_GDA_OPS: what is refused, and with which error. */
#include "provider/gda/setup.h"

#include <dlfcn.h>

static void open_direct(void)
{
	node = (struct node){ .fabric_name = "efa-direct", .caps = FI_MSG };
	node_open(&node);
	open_gda_ops();
}

/*
 * Opens only a domain, and returns its max_cntr_value. The entry points of the headers that the
 * tests are built with may drop that field, so the library's newest are looked up.
 */
static uint64_t open_domain_for_count(uint32_t api, uint64_t largest)
{
	__typeof__(fi_getinfo) *get_info = dlsym(RTLD_DEFAULT, "fi_getinfo");
	__typeof__(fi_dupinfo) *duplicate = dlsym(RTLD_DEFAULT, "fi_dupinfo");
	struct fi_info *older =
		node_hints(&(struct node){ .fabric_name = "efa-direct", .caps = FI_MSG });
	struct fi_info *hints = duplicate(older);

	/* This call finds nothing, but starts libfabric as the leak checker expects. */
	fi_getinfo(api, "no address", NULL, 0, older, &node.info);
	domain_attr_tail(hints->domain_attr)->max_cntr_value = largest;
	OK(get_info(api, NULL, NULL, 0, hints, &node.info));
	fi_freeinfo(hints);
	fi_freeinfo(older);
	OK(fi_fabric(node.info->fabric_attr, &node.fabric, NULL));
	OK(fi_domain(node.fabric, node.info, &node.domain, NULL));
	open_gda_ops();
	return domain_attr_tail(node.info->domain_attr)->max_cntr_value;
}

static void close_domain(void)
{
	OK(fi_close(&node.domain->fid) || fi_close(&node.fabric->fid));
	fi_freeinfo(node.info);
}

static int try_counter(struct fi_cntr_attr attr, struct gda_counter_init_attr memory)
{
	struct fid_cntr *counter;
	const int status = gda->cntr_open_ext(node.domain, &attr, &counter, NULL, &memory);

	return status ? status : fi_close(&counter->fid);
}

#define TRY_COUNTER(...) \
	try_counter((struct fi_cntr_attr){ 0 }, (struct gda_counter_init_attr){ __VA_ARGS__ })

static void a_hardware_counter_is_refused_as_stock_refuses_it(void)
{
	struct fid_cntr *counter;

	assert_int_equal(open_domain_for_count(fi_version(), 1000), INT32_MAX);
	assert_int_equal(node.info->domain_attr->cntr_cnt, 512);
	OK(TRY_COUNTER(0));
	assert_int_equal(TRY_COUNTER(.comp_mask = 1), -FI_EINVAL);
	assert_int_equal(TRY_COUNTER(.flags = 1), -FI_EINVAL);
	assert_int_equal(TRY_COUNTER(.flags = 2, .words[1].type = 9), -FI_EINVAL);
	assert_int_equal(
		TRY_COUNTER(.flags = 1, .words[0] = { .fd = -1, .type = GDA_LOCATION_DMABUF }),
		-FI_EBADF);
	assert_int_equal(try_counter((struct fi_cntr_attr){ .wait_obj = FI_WAIT_FD },
				     (struct gda_counter_init_attr){ 0 }),
			 -FI_EOPNOTSUPP);
	OK(efasim_fault("exhaust:resource=counter"));
	assert_int_equal(TRY_COUNTER(0), -FI_ENOMEM);
	OK(fi_cntr_open(node.domain, &(struct fi_cntr_attr){ 0 }, &counter, NULL) ||
	   fi_close(&counter->fid));
	efasim_fault_clear();
	close_domain();
	open_domain_for_count(FI_VERSION(1, 18), 0);
	assert_int_equal(TRY_COUNTER(0), -FI_EOPNOTSUPP);
	close_domain();
	assert_true(open_domain_for_count(fi_version(), 1ULL << 40) == UINT64_MAX);
	assert_int_equal(TRY_COUNTER(0), -FI_EOPNOTSUPP);
	close_domain();
}

static void there_are_no_hardware_counters(void)
{
	assert_true(open_domain_for_count(fi_version(), 0) == UINT64_MAX);
	assert_int_equal(node.info->domain_attr->cntr_cnt, scenario->environment ? 512 : 0);
	assert_int_equal(TRY_COUNTER(0), -FI_EOPNOTSUPP);
	close_domain();
}

static void a_counter_that_cannot_be_attached_fails_the_endpoint(void)
{
	node = (struct node){ .fabric_name = "efa-direct",
			      .caps = FI_MSG | FI_RMA,
			      .with_counter = true };
	OK(efasim_fault("fail:call=ibv_qp_attach_comp_cntr,errno=EIO,after=1"));
	assert_int_equal(node_try_open(&node), -FI_EIO);
	node_close(&node);
}

static int try_cq(enum fi_wait_obj wait, struct gda_cq_init_attr memory)
{
	struct fi_cq_attr attr = { .size = 4 * KIB, .format = FI_CQ_FORMAT_DATA, .wait_obj = wait };
	struct fid_cq *cq;
	const int status = gda->cq_open_ext(node.domain, &attr, &memory, &cq, NULL);

	return status ? status : fi_close(&cq->fid);
}

#define TRY_CQ(wait, ...) \
	try_cq(wait, (struct gda_cq_init_attr){ .fd = (uint32_t)page.dmabuf, __VA_ARGS__ })

static void a_cq_or_an_address_is_refused_as_stock_refuses_it(void)
{
	const struct gpu_page page = gpu_page_open();

	open_direct();
	OK(TRY_CQ(FI_WAIT_NONE, .flags = GDA_CQ_IN_DMABUF, .length = MIB));
	assert_int_equal(TRY_CQ(FI_WAIT_UNSPEC, .flags = GDA_CQ_IN_DMABUF, .length = MIB),
			 -FI_ENOSYS);
	assert_int_equal(TRY_CQ(FI_WAIT_NONE, .length = MIB), -FI_EINVAL);
	assert_int_equal(TRY_CQ(FI_WAIT_NONE, .flags = GDA_CQ_IN_DMABUF), -FI_EINVAL);
	assert_int_equal(TRY_CQ(FI_WAIT_NONE, .flags = GDA_CQ_IN_DMABUF, .length = 64 * KIB),
			 -FI_EINVAL);
	OK(efasim_fault("no-p2p"));
	assert_int_equal(TRY_CQ(FI_WAIT_NONE, .flags = GDA_CQ_IN_DMABUF, .length = MIB),
			 -FI_EINVAL);
	assert_int_equal(gda->query_addr(node.ep, FI_ADDR_NOTAVAIL, &(uint16_t){ 0 },
					 &(uint16_t){ 0 }, &(uint32_t){ 0 }),
			 -FI_EINVAL);
	node_close(&node);
}

/* Debian 12's rdma-core has no rings, and the first NICs have none that can be given out. */
static void rings_are_refused_where_there_are_none(void)
{
	const bool is_old = !dlsym(RTLD_DEFAULT, "efadv_query_cq");
	const int error = is_old ? -FI_ENOSYS : -FI_EOPNOTSUPP;
	struct gda_wq_attr sq, rq;

	open_direct();
	assert_int_equal(gda->query_qp_wqs(node.ep, &sq, &rq), error);
	assert_int_equal(gda->query_cq(node.cq, &(struct gda_cq_attr){ 0 }), error);
	assert_int_equal(try_cq(FI_WAIT_NONE, (struct gda_cq_init_attr){ .flags = GDA_CQ_IN_DMABUF,
									 .length = MIB }),
			 error);
	assert_int_equal(TRY_COUNTER(0), dlsym(RTLD_DEFAULT, "efadv_create_comp_cntr") ?
						 -FI_EOPNOTSUPP :
						 -FI_ENOSYS);
	node_close(&node);
}

static void rings_that_cannot_be_given_out_any_more_are_refused(void)
{
	struct gda_wq_attr sq, rq;
	struct fid_ep *sibling;

	node = (struct node){ .fabric_name = "efa-direct", .caps = FI_MSG };
	node_open(&node);
	sibling = open_sibling_endpoint(&node, node.cq, (uint8_t[sizeof(node.name)]){ 0 });
	open_gda_ops();
	assert_int_equal(gda->query_cq(node.cq, &(struct gda_cq_attr){ 0 }), -FI_EBUSY);
	OK(fi_recv(sibling, NULL, 0, NULL, FI_ADDR_UNSPEC, context_for(0)));
	assert_int_equal(gda->query_qp_wqs(sibling, &sq, &rq), -FI_EBUSY);
	OK(fi_close(&sibling->fid));
	OK(fi_endpoint(node.domain, node.info, &sibling, NULL));
	assert_int_equal(gda->query_qp_wqs(sibling, &sq, &rq), -FI_EOPBADSTATE);
	OK(fi_close(&sibling->fid));
	node_close(&node);
}

static const struct scenario scenarios[] = {
	ALONE(a_hardware_counter_is_refused_as_stock_refuses_it, COUNTING, BOTH(LIBFABRIC_2_6)),
	ALONE(a_hardware_counter_is_refused_as_stock_refuses_it, COUNTING, BOTH(LIBFABRIC_MAIN),
	      .stock[0] = true),
	ALONE(there_are_no_hardware_counters, .profile = "p5", BOTH(LIBFABRIC_2_6)),
	ALONE(there_are_no_hardware_counters, .profile = "p5", BOTH(LIBFABRIC_MAIN),
	      .stock[0] = true),
	ALONE(there_are_no_hardware_counters, COUNTING, BOTH(LIBFABRIC_2_6),
	      .environment = "FI_EFA_USE_HW_CNTR=0"),
	ALONE(a_counter_that_cannot_be_attached_fails_the_endpoint, COUNTING, BOTH(LIBFABRIC_2_6)),
	ALONE(a_cq_or_an_address_is_refused_as_stock_refuses_it),
	ALONE(a_cq_or_an_address_is_refused_as_stock_refuses_it, BOTH(LIBFABRIC_2_6),
	      .stock[0] = true),
	ALONE(rings_are_refused_where_there_are_none, .profile = "p4d"),
	ALONE(rings_are_refused_where_there_are_none, .profile = "p4d", .verbs = SYSTEM_VERBS),
	ALONE(rings_that_cannot_be_given_out_any_more_are_refused, ON_VERBS),
};

RUN_SCENARIOS(scenarios)
