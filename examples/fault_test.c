// SPDX-License-Identifier: BSD-2-Clause
/*
 * A test of your own that injects a fault, and needs no launcher:
 *
 *	cc fault_test.c -o fault_test $(pkg-config --cflags --libs efasim libfabric cmocka)
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#include <efasim.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>

static void a_registration_that_fails_is_reported_and_can_be_tried_again(void **state)
{
	static char buffer[4096];
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_mr *mr;

	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup("efa");
	assert_int_equal(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info), 0);
	assert_int_equal(fi_fabric(info->fabric_attr, &fabric, NULL), 0);
	assert_int_equal(fi_domain(fabric, info, &domain, NULL), 0);

	assert_int_equal(efasim_fault("fail:call=reg_mr,errno=ENOMEM"), 0);
	assert_int_equal(fi_mr_reg(domain, buffer, sizeof(buffer), FI_SEND, 0, 0, 0, &mr, NULL),
			 -FI_ENOMEM);
	assert_int_equal(efasim_counter("mr.bytes"), 0);

	efasim_fault_clear();
	assert_int_equal(fi_mr_reg(domain, buffer, sizeof(buffer), FI_SEND, 0, 0, 0, &mr, NULL), 0);
	assert_int_equal(efasim_counter("mr.bytes"), sizeof(buffer));

	assert_int_equal(fi_close(&mr->fid) || fi_close(&domain->fid) || fi_close(&fabric->fid), 0);
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		a_registration_that_fails_is_reported_and_can_be_tried_again) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
