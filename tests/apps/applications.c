// SPDX-License-Identifier: BSD-2-Clause
/*
 * Programs that nobody here wrote, unmodified. They need three builds of MPI, so they are
 * not among the tests that run by default. Each job has a network namespace of its own.
 */
#include "support/harness.h"

/* The namespace has only loopback, as a laptop has that is offline. */
#define ISOLATED                                                                               \
	"unshare --map-root-user --net sh -c 'ip link set lo up && exec \"$@\"' sh "           \
	"env HOME=$PWD TMPDIR=$PWD OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 " \
	"FI_LOG_LEVEL=info FI_LOG_PROV=efa "

#define RANKS 4
#define MISMATCH "    rank 1 waits for tag 7 from rank 0, which sent it tag 8"

static const char *prefix_in(const char *variable)
{
	if (!getenv(variable))
		skip_without(variable);
	return getenv(variable);
}

/* Returns the run's counter on that node, or the total for node -1. */
static long counter(const char *name, int node)
{
	assert_runs("awk '$1 == \"%s\" { print $%d }' job.log", name, node + 3);
	assert_true(*command_output);
	return strtol(command_output, NULL, 10);
}

/* What the job prints is left in job.log, and all but the provider's log in command_output. */
static void run_job(const char *options, const char *command)
{
	assert_runs(ISOLATED
		    "efasim run --cluster cluster --stats --strict %s -- %s >job.log 2>&1; "
		    "status=$?; grep -v '^libfabric:' job.log | tail -100; exit $status",
		    options, command);
}

static void assert_each_node_sent(int nodes)
{
	for (int node = 0; node < nodes; node++)
		assert_true(counter("nic.sends", node) > 10);
}

static void assert_our_provider_carried_it(int nodes)
{
	assert_runs("grep -q 'efakit .* opened fabric efa' job.log");
	assert_each_node_sent(nodes);
}

static void build_exercise(const char *prefix)
{
	assert_runs(
		"OMPI_CC=cc MPICH_CC=cc %s/bin/mpicc -O2 '%s/exercise.c' -Wl,-rpath,%s/lib -o exercise",
		prefix, tests_folder(), prefix);
}

static void run_exercise(const char *prefix, const char *options, const char *settings,
			 const char *placement, const char *argument)
{
	char command[1024];

	snprintf(command, sizeof(command), "env %s %s/bin/mpirun %s -n %d ./exercise %s", settings,
		 prefix, placement, RANKS, argument);
	run_job(options, command);
	assert_says("4 ranks checked everything");
}

static void exercise(const char *prefix, const char *options, const char *settings,
		     const char *argument)
{
	build_exercise(prefix);
	run_exercise(prefix, options, settings, "", argument);
}

/* @two_hosts and @this_host are the launcher's words for those hosts, with room for all ranks. */
static void see_nodes(const char *prefix, const char *two_hosts, const char *this_host)
{
	exercise(prefix, "--ranks-per-node 2", "", "nodes 2");
	assert_says("NODE 1\n");
	assert_our_provider_carried_it(2);
	/* The launcher's own node must not pass to the ranks on the other one. */
	run_exercise(prefix, "--node 0", "", two_hosts, "nodes 2");
	assert_our_provider_carried_it(2);
	/*
	 * A launcher that is kept to one host knows nothing of the nodes, yet they use their NICs.
	 */
	run_exercise(prefix, "", "", this_host, "");
	assert_our_provider_carried_it(RANKS);
}

static void open_mpi_4(void **state)
{
	need_program("/usr/bin/mpicc", "Open MPI");
	exercise("/usr", "", "", "nodes 1");
	assert_our_provider_carried_it(RANKS);
}

static void open_mpi_5(void **state)
{
	exercise(prefix_in("EFAKIT_OPENMPI"), "", "", "nodes 1");
	assert_our_provider_carried_it(RANKS);
}

static void open_mpi_4_sees_the_nodes(void **state)
{
	need_program("/usr/bin/mpicc", "Open MPI");
	see_nodes("/usr", "--host efasim-0:2,efasim-1:2", "--host localhost:4");
}

static void open_mpi_4_spawns_a_job(void **state)
{
	need_program("/usr/bin/mpicc", "Open MPI");
	exercise("/usr", "", "", "spawn");
}

static void open_mpi_5_sees_the_nodes(void **state)
{
	const char *prefix = prefix_in("EFAKIT_OPENMPI");

	see_nodes(prefix, "--host efasim-0:2,efasim-1:2", "--host localhost:4");
	run_exercise(prefix, "--ranks-per-node 2", "", "--map-by core", "nodes 2");
	run_job("", "$EFAKIT_OPENMPI/bin/mpirun -n 1 ./exercise nodes 1 : -n 3 ./exercise nodes 1");
	assert_says("4 ranks checked everything");
}

static void mpich_5_sees_the_nodes(void **state)
{
	const char *prefix = prefix_in("EFAKIT_MPICH"), *two_hosts = "-hosts efasim-0:2,efasim-1:2";

	see_nodes(prefix, two_hosts, "-hosts localhost");
	run_exercise(prefix, "--node 1", "", two_hosts, "nodes 2");
}

static void open_mpi_5_on_gpus_with_p2p(void **state)
{
	exercise(prefix_in("EFAKIT_OPENMPI"), "", "OMPI_MCA_opal_cuda_support=1", "gpu");
	assert_our_provider_carried_it(RANKS);
	assert_true(counter("nic.gpu_bytes", -1) > (long)(4 * MIB * RANKS));
}

static void open_mpi_5_on_gpus_without_p2p(void **state)
{
	exercise(prefix_in("EFAKIT_OPENMPI"), "--fault no-p2p", "OMPI_MCA_opal_cuda_support=1",
		 "gpu");
	assert_our_provider_carried_it(RANKS);
	assert_int_equal(counter("nic.gpu_bytes", -1), 0);
}

static void mpich_5(void **state)
{
	exercise(prefix_in("EFAKIT_MPICH"), "", "", "nodes 1");
	assert_our_provider_carried_it(RANKS);
}

/* Messages must arrive while their sender or their receiver stays outside MPI. */
static void overlap(const char *variable, const char *options, const char *mode)
{
	const char *prefix = prefix_in(variable);

	assert_runs("rm -f ./*.signal");
	/* Within a node, MPICH would otherwise use shared memory of its own. */
	exercise(prefix, options, "MPIR_CVAR_NOLOCAL=1", mode);
	assert_runs("grep -q 'efakit .* opened fabric efa' job.log");
}

static void open_mpi_5_finalizes_while_a_receiver_computes(void **state)
{
	overlap("EFAKIT_OPENMPI", "", "finalize");
}

static void open_mpi_5_delivers_a_burst_while_its_sender_computes(void **state)
{
	overlap("EFAKIT_OPENMPI", "", "burst");
}

static void open_mpi_5_delivers_the_first_send_within_a_node(void **state)
{
	overlap("EFAKIT_OPENMPI", "--ranks-per-node 2", "first");
}

static void mpich_5_finalizes_while_a_receiver_computes(void **state)
{
	overlap("EFAKIT_MPICH", "", "finalize");
}

static void mpich_5_delivers_a_burst_while_its_sender_computes(void **state)
{
	overlap("EFAKIT_MPICH", "", "burst");
}

static void mpich_5_delivers_the_first_send_within_a_node(void **state)
{
	overlap("EFAKIT_MPICH", "--ranks-per-node 2", "first");
}

static void run_hpcc(const char *options)
{
	need_program("hpcc", "hpcc");
	/* HPCC runs with a smaller matrix than its example input has. */
	assert_runs(
		"sed 's/^1000 /500 /' /usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt && rm -f hpccoutf.txt");
	run_job(options, "/usr/bin/mpirun -n 4 hpcc");
	assert_our_provider_carried_it(RANKS);
	assert_runs("grep -x Success=1 hpccoutf.txt");
}

static void hpcc_on_a_rough_network(void **state)
{
	run_hpcc("--profile hpc6a --scenario rough");
}

static void hpcc_under_reorder_and_rnr(void **state)
{
	run_hpcc("--profile hpc6a --fault reorder:depth=8,p=0.05 --fault rnr:p=0.01");
}

/* UCX shares no code with libfabric, so it checks the simulator independently. */
static void run_ucx(const char *options)
{
	exercise(
		prefix_in("EFAKIT_OPENMPI"), options,
		"OMPI_MCA_pml=ucx OMPI_MCA_osc=ucx OMPI_MCA_btl=self UCX_TLS=srd,self UCX_LOG_LEVEL=fatal "
		"OMPI_MCA_opal_common_ucx_tls=any OMPI_MCA_opal_common_ucx_devices=any",
		"");
	assert_each_node_sent(RANKS);
	assert_true(counter("nic.reads", -1) && counter("nic.writes", -1));
	assert_runs("! grep 'opened fabric' job.log");
}

static void ucx_over_srd(void **state)
{
	run_ucx("--profile hpc6a");
}

static void ucx_on_a_rough_network(void **state)
{
	run_ucx("--profile hpc6a --scenario rough");
}

static void each_mpi_on_a_rough_network(void **state)
{
	const char *const prefixes[] = { "/usr", prefix_in("EFAKIT_OPENMPI"),
					 prefix_in("EFAKIT_MPICH") };

	need_program("/usr/bin/mpicc", "Open MPI");
	for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
		exercise(prefixes[i], "--profile hpc6a --scenario rough", "", "");
		assert_says("scenario rough fired");
		assert_our_provider_carried_it(RANKS);
	}
	exercise(prefixes[1], "--profile hpc6a --scenario rough --provider stock", "", "");
	assert_each_node_sent(RANKS);
}

static void ucx_on_real_verbs(void **state)
{
	run_ucx("--profile hpc6a --verbs real");
}

static void open_mpi_4_on_real_verbs(void **state)
{
	need_program("/usr/bin/mpicc", "Open MPI");
	exercise("/usr", "--verbs real", "", "");
	assert_our_provider_carried_it(RANKS);
}

static void open_mpi_5_on_real_verbs(void **state)
{
	exercise(prefix_in("EFAKIT_OPENMPI"), "--verbs real", "OMPI_MCA_opal_cuda_support=1",
		 "gpu");
	assert_our_provider_carried_it(RANKS);
}

static void mpich_5_on_real_verbs(void **state)
{
	exercise(prefix_in("EFAKIT_MPICH"), "--verbs real", "", "");
	assert_our_provider_carried_it(RANKS);
}

/* Starts examples/hang.c with a @bug, and ends it once `efasim status` has said @sentence. */
static void explain_hang(const char *prefix, const char *options, const char *launch,
			 const char *bug, const char *sentence)
{
	assert_runs(
		ISOLATED
		"efasim run --cluster cluster --timeout 100 %s -- %s/bin/mpirun %s ./hang %s "
		">job.log 2>&1 & "
		"until efasim status --cluster cluster >status 2>&1; grep -q '%s' status; do "
		"grep -q -e '--timeout ends it' job.log && break; kill -0 $! || break; sleep 0.1; "
		"done; kill $!; wait; cat status; grep -v '^libfabric:' job.log | tail",
		options, prefix, launch, bug, sentence);
	assert_says(sentence);
}

static void explain_hangs(const char *prefix, const char *large_or_sync)
{
	assert_runs("OMPI_CC=cc MPICH_CC=cc %s/bin/mpicc '%s/hang.c' -Wl,-rpath,%s/lib -o hang",
		    prefix, tests_folder(), prefix);
	explain_hang(prefix, "", "-n 2", "tag", MISMATCH);
	explain_hang(prefix, "", "-n 2", large_or_sync,
		     "    ranks 0 and 1 each wait for the other to receive");
}

static void open_mpi_4_hangs_are_explained(void **state)
{
	need_program("/usr/bin/mpicc", "Open MPI");
	explain_hangs("/usr", "large");
	explain_hang("/usr", "--provider stock", "$(efasim env mpirun) -n 2", "tag", MISMATCH);
}

static void open_mpi_5_hangs_are_explained(void **state)
{
	const char *prefix = prefix_in("EFAKIT_OPENMPI");

	explain_hangs(prefix, "sync");
	explain_hang(prefix, "", "-n 3", "large",
		     "    ranks 0, 1 and 2 each wait for the next to receive");
}

static void mpich_5_hangs_are_explained(void **state)
{
	explain_hangs(prefix_in("EFAKIT_MPICH"), "sync");
}

/* Debian ships these tests compressed, among the documents of python3-pyverbs. */
static void rdma_cores_own_tests_of_efa(void **state)
{
	const char *tests = prefix_in("EFAKIT_RDMA_CORE_TESTS");

	if (shell("/usr/bin/python3 -c 'import pyverbs'"))
		skip_without("python3-pyverbs");
	assert_runs("cp -r '%s' tests && gunzip tests/*.gz", tests);
	run_job("--verbs real",
		"/usr/bin/python3 tests/run_tests.py --dev rdmap16s0 test_efadv test_efa_srd");
	assert_says("Ran 16 tests");
	assert_says("\nOK\n");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(open_mpi_4),
		cmocka_unit_test(open_mpi_5),
		cmocka_unit_test(open_mpi_4_sees_the_nodes),
		cmocka_unit_test(open_mpi_4_spawns_a_job),
		cmocka_unit_test(open_mpi_5_sees_the_nodes),
		cmocka_unit_test(mpich_5_sees_the_nodes),
		cmocka_unit_test(open_mpi_5_on_gpus_with_p2p),
		cmocka_unit_test(open_mpi_5_on_gpus_without_p2p),
		cmocka_unit_test(mpich_5),
		cmocka_unit_test(open_mpi_5_finalizes_while_a_receiver_computes),
		cmocka_unit_test(open_mpi_5_delivers_a_burst_while_its_sender_computes),
		cmocka_unit_test(open_mpi_5_delivers_the_first_send_within_a_node),
		cmocka_unit_test(mpich_5_finalizes_while_a_receiver_computes),
		cmocka_unit_test(mpich_5_delivers_a_burst_while_its_sender_computes),
		cmocka_unit_test(mpich_5_delivers_the_first_send_within_a_node),
		cmocka_unit_test(open_mpi_4_hangs_are_explained),
		cmocka_unit_test(open_mpi_5_hangs_are_explained),
		cmocka_unit_test(mpich_5_hangs_are_explained),
		cmocka_unit_test(hpcc_on_a_rough_network),
		cmocka_unit_test(hpcc_under_reorder_and_rnr),
		cmocka_unit_test(ucx_over_srd),
		cmocka_unit_test(ucx_on_a_rough_network),
		cmocka_unit_test(each_mpi_on_a_rough_network),
		cmocka_unit_test(ucx_on_real_verbs),
		cmocka_unit_test(open_mpi_4_on_real_verbs),
		cmocka_unit_test(open_mpi_5_on_real_verbs),
		cmocka_unit_test(mpich_5_on_real_verbs),
		cmocka_unit_test(rdma_cores_own_tests_of_efa),
	};

	return RUN_TESTS(argc, argv, tests, enter_folder, remove_folder);
}
