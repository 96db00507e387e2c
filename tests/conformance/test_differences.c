// SPDX-License-Identifier: BSD-2-Clause
/*
 * Makes the same random control calls to ours and to stock 2.6, and compares the answers. Only the
 * differences of compare/differences.h are allowed, and each of those must turn up.
 */
#include "compare/session.h"

#define REQUESTS_FOR_A_SEED 25

static void run_seeds(uint64_t last, enum difference needed)
{
	const char *range = getenv("EFAKIT_CONTROL_SEEDS");
	uint64_t first = 1;
	char *rest;

	if (range) {
		first = strtoull(range, &rest, 10);
		last = *rest == '-' ? strtoull(rest + 1, NULL, 10) : first;
	}
	infos_start();
	for (uint64_t seed = first; seed <= last; seed++) {
		for (uint64_t i = 0; i < REQUESTS_FOR_A_SEED; i++) {
			begin_seed(seed, i + 1);
			compare_getinfo(&(struct open_objects){ 0 });
		}
		begin_seed(seed, 0);
		compare_session();
	}
	infos_stop();
	give_verdict(range ? NO_DIFFERENCE : needed);
}

static void the_answers_differ_in_exactly_the_listed_ways(void)
{
	run_seeds(200, has_cuda() ? DIFFERENCE_COUNT : FIRST_GPU_DIFFERENCE);
}

static void the_answers_differ_only_in_listed_ways(void)
{
	run_seeds(50, NO_DIFFERENCE);
}

/* Both ranks are on one node, so that they see the same NICs. */
#define BESIDE_STOCK(function, release, ...) \
	SCENARIO(function, BOTH(release), .stock = { false, true }, .one_node = true, __VA_ARGS__)
#define TWO_NICS "\n[nic]\ncount = 2"
#define NO_GPU "\n[gpu]\ncount = 0"

static const struct scenario scenarios[] = {
	BESIDE_STOCK(the_answers_differ_in_exactly_the_listed_ways, LIBFABRIC_2_6,
		     .profile = "p5" TWO_NICS NO_GPU),
	BESIDE_STOCK(the_answers_differ_only_in_listed_ways, LIBFABRIC_2_6,
		     .profile = "p4d" TWO_NICS NO_GPU),
	BESIDE_STOCK(the_answers_differ_only_in_listed_ways, LIBFABRIC_2_6, .profile = "c5n"),
	BESIDE_STOCK(the_answers_differ_in_exactly_the_listed_ways, LIBFABRIC_CUDA,
		     .profile = "p5" TWO_NICS),
};

RUN_SCENARIOS(scenarios)
