// SPDX-License-Identifier: BSD-2-Clause
/* The promises of fi_av(3). */
#include "page.h"

static void the_first_index_of_a_table_is_0(void)
{
	node_open(&node);
	EXPECT_EQUAL(node_insert(&node, node.name), 0);
	node_close(&node);
}

static const struct check checks[] = {
	CHECK(the_first_index_of_a_table_is_0),
};

static void fi_av(void)
{
	run_checks(checks, COUNT_OF(checks));
}

static const struct scenario scenarios[] = {
	ON_BOTH_FABRICS(fi_av, .alone = true),
};

RUN_SCENARIOS(scenarios)
