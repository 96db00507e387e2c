// SPDX-License-Identifier: BSD-2-Clause
/* The built-in scenario `rough`: it shows a wrong program's bugs, and spares a right one. */
#include "support/nic.h"
#include "support/traffic.h"

#define SENDS 200

static struct port a, b;

/* Sends in a burst, and returns how many sends were overtaken. Each must succeed, and arrive. */
static int send_a_burst(void)
{
	const size_t header = a.datagram ? 40 : 0;
	int overtaken = 0;

	port_open_pair(&a, &b);
	for (size_t i = 0; i < SENDS; i++) {
		a.memory[i] = (uint8_t)i;
		port_receive(&b, 64 * i, 64);
	}
	for (size_t i = 0; i < SENDS; i++)
		OK(port_post(&a, SEND(.offset = i, .length = 1)));
	for (size_t i = 0; i < SENDS; i++)
		OK(port_await(&a).vendor_err || port_await(&b).vendor_err);
	for (size_t i = 1; i < SENDS; i++)
		overtaken += b.memory[64 * i + header] < b.memory[64 * (i - 1) + header];
	port_close(&a);
	port_close(&b);
	return overtaken;
}

static void rough_breaks_the_order_and_fails_no_request(void)
{
	a = (struct port){ .finite_retries = true };
	assert_true(send_a_burst() > 0);
	a = b = (struct port){ .datagram = true };
	assert_true(send_a_burst() > 0);
}

static void rnr_can_be_kept_to_attempts_that_are_retried(void)
{
	a = (struct port){ .finite_retries = true, .retries = 2 };
	send_a_burst();
	assert_int_equal(efasim_counter("nic.rnr"), 2 * SENDS);
	a = b = (struct port){ .datagram = true };
	send_a_burst();
	assert_int_equal(efasim_counter("nic.rnr"), 2 * SENDS);
}

/* Of N matches, about 2 * sqrt(fade * N) - fade fire. */
static void a_probability_fades_with_the_square_root_of_the_matches(void)
{
	const int fault = efasim_fault_add("late-completion:us=0,after=10,fade=25");

	port_open_pair(&a, &b);
	for (int i = 1; i <= 10010; i++) {
		OK(port_run(&a, WRITE(.length = 1)));
		if (i == 35)
			assert_int_equal(efasim_fault_count(fault), 25);
	}
	assert_in_range(efasim_fault_count(fault), 875, 1075);
}

static void a_provider_delivers_everything(void)
{
	connect_nodes();
	pass_a_flood(HOST, 48);
	assert_true(efasim_counter("faults.fired") > 0);
	disconnect_nodes();
}

#define BLOCKS "--in-process 2 --profile hpc6a -- ./blocks"

static void build_blocks(const char *mended)
{
	assert_runs("cc %s '%s/blocks.c' -o blocks $(pkg-config --cflags --libs libfabric)", mended,
		    tests_folder());
}

static void rough_shows_a_bug_that_the_plain_simulator_hides(void)
{
	leave_the_run();
	build_blocks("-DKEEP");
	assert_runs("efasim run " BLOCKS);
	assert_int_equal(shell("efasim run --scenario rough " BLOCKS), 1);
	assert_says("efasim: scenario rough fired: reorder ");
	assert_says("repeat it with: efasim run --profile hpc6a --scenario rough --seed 0 ");
	/* Four sends leave some of its faults unfired, which is no failure. */
	build_blocks("-DKEEP -DNUMBER");
	assert_runs("efasim run --strict --check --fault delay:us=1 --scenario Rough " BLOCKS);
	assert_says("fault delay:us=1 fired 4 times");
	assert_null(strstr(command_output, "never fired"));
	assert_int_equal(shell("efasim run --scenario ruogh -- true"), 2);
	assert_says("only 'rough' is built in");
}

#define ROUGH .environment = "EFASIM_SCENARIO=rough"

static const struct scenario scenarios[] = {
	ALONE(rough_breaks_the_order_and_fails_no_request, ROUGH),
	ALONE(rnr_can_be_kept_to_attempts_that_are_retried, .fault = "rnr:retried=yes"),
	ALONE(a_probability_fades_with_the_square_root_of_the_matches),
	SCENARIO(a_provider_delivers_everything, ROUGH),
	SCENARIO(a_provider_delivers_everything, ROUGH, .profile = "hpc6a",
		 .stock = { true, true }),
	SCENARIO(a_provider_delivers_everything, ROUGH, .profile = "hpc6a", .stock = { true, true },
		 BOTH(LIBFABRIC_1_22)),
	SCENARIO(a_provider_delivers_everything, ROUGH, .profile = "hpc6a", .stock = { true, true },
		 BOTH(LIBFABRIC_2_6)),
	SCENARIO(a_provider_delivers_everything, ROUGH, .profile = "hpc6a",
		 .stock = { false, true }, BOTH(LIBFABRIC_2_6)),
	ALONE(rough_shows_a_bug_that_the_plain_simulator_hides),
};

RUN_SCENARIOS(scenarios)
