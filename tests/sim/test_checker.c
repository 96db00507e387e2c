// SPDX-License-Identifier: BSD-2-Clause
/* Each mistake that the checker knows is found, with the call that made it; right programs pass. */
#include "support/nic.h"
#include "support/traffic.h"

#include <sys/mman.h>
#include <sys/syscall.h>

static struct port a, b;
static void *volatile left[2]; /* reachable, so that only the checker reports these */

static void assert_findings(int64_t count)
{
	assert_int_equal(efasim_counter("check.findings"), count);
}

static void a_buffer_changed_before_its_completion_is_found(void)
{
	port_open_pair(&a, &b);
	OK(port_run(&a, WRITE(.length = 101)));
	a.memory[100]++;
	OK(port_post(&a, WRITE(.length = 101)));
	a.memory[101]++;
	port_await(&a);
	assert_findings(0);
	OK(port_post(&a, WRITE(.length = 101)));
	a.memory[100]++;
	port_await(&a);
	assert_findings(1);
}

static void a_buffer_unmapped_before_its_completion_is_found(void)
{
	port_open_pair(&a, &b);
	OK(port_post(&a, READ(.length = 8)));
	munmap(a.memory + MIB, MIB);
	assert_findings(0);
	munmap(a.memory, MIB);
	assert_findings(1);
}

__attribute__((unused)) static void a_small_block_freed_before_its_completion_is_found(void)
{
	void *block = calloc(1, 100), *volatile adjacent = malloc(100);
	const struct ibv_mr *mr;

	port_open_pair(&a, &b);
	mr = (ibv_reg_mr)(a.pd, block, 100, 0);
	OK(port_post(&a, WRITE(.local = block, .lkey = mr->lkey, .length = 100)));
	free(adjacent);
	assert_findings(0);
	free(block);
}

static void a_region_closed_under_a_request_is_found(void)
{
	port_open_pair(&a, &b);
	OK(port_post(&a, WRITE(.length = 8)));
	OK(ibv_dereg_mr(a.mr));
	assert_findings(1);
}

static void a_region_closed_under_a_receive_that_gets_a_packet_is_found(void)
{
	port_open_pair(&a, &b);
	port_receive(&b, 0, 8);
	OK(ibv_dereg_mr(b.mr));
	assert_findings(0);
	assert_int_equal(port_run(&a, SEND(.length = 8)), 12);
	assert_int_equal(port_await(&b).status, IBV_WC_LOC_PROT_ERR);
	assert_findings(1);
}

static void a_registration_used_after_its_pages_were_remapped_is_found(void)
{
	port_open_to_peer(&a);
	if (rank)
		assert_true(mmap(a.memory, MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
				 -1, 0) == a.memory);
	barrier();
	OK(port_run(&a, READ(.length = 8, .offset = MIB, .remote_offset = MIB)));
	assert_findings(0);
	/* The remapped pages are rank 1's: its local buffer, and rank 0's remote one. */
	OK(port_run(&a, READ(.length = 8)));
	assert_findings(1);
	barrier();
}

static void gpu_memory_freed_while_registered_is_found(void)
{
	void *pinned = gpu_allocate(4096), *other = gpu_allocate(4096),
	     *exported = gpu_allocate(2 * MIB);

	port_open_pair(&a, &b);
	left[0] = (ibv_reg_mr)(a.pd, pinned, 4096, ALL_ACCESS);
	left[1] = register_by_dmabuf(a.pd, exported, 2 * MIB);
	CU(cuMemFree_v2((uintptr_t)other));
	assert_findings(0);
	CU(cuMemFree_v2((uintptr_t)pinned));
	CU(cuMemFree_v2((uintptr_t)exported));
	assert_findings(2);
}

/* This runs on the virtual clock, so the copy does not land however slow the machine is. */
static void a_copy_that_the_nic_reads_before_it_has_landed_is_found(void)
{
	void *gpu = gpu_allocate(MIB);
	const struct ibv_mr *mr;

	port_open_pair(&a, &b);
	mr = (ibv_reg_mr)(a.pd, gpu, MIB, ALL_ACCESS);
	b.peer.memory = (uintptr_t)gpu;
	for (int waits = 1; waits >= 0; waits--) {
		CU(cuMemcpyAsync((uintptr_t)gpu, (uintptr_t)a.memory, 4096, NULL));
		CU(waits ? cuStreamSynchronize(NULL) : 0);
		OK(waits ? 0 : syscall(SYS_nanosleep, &(struct timespec){ 0, 150000000 }, NULL));
		OK(port_run(&a, WRITE(.local = gpu, .lkey = mr->lkey, .length = 8)));
		OK(port_run(&b, READ(.rkey = mr->rkey, .length = 8)));
		OK(port_run(&b, READ(.rkey = mr->rkey, .length = 8, .remote_offset = 4096)));
		assert_findings(waits ? 0 : 2);
	}
}

static void a_resource_left_at_exit_is_found(void)
{
	port_open_pair(&a, &b);
	left[0] = ibv_create_cq(b.context, 1, NULL, NULL, 0);
	port_close(&a);
	port_close(&b);
}

static void the_providers_traffic_has_no_findings(void)
{
	node.caps = ALL_CAPS | FI_HMEM;
	connect_nodes();
	for (enum memory memory = UNREGISTERED; memory <= GPU; memory++)
		pass_a_flood(memory, 24);
	disconnect_nodes();
}

#define ALL "EFASIM_CHECK=yes"
#define FINDS(text) .environment = "EFASIM_CHECK=-leak", .exits_with = 3, .says = (text)

static const struct scenario scenarios[] = {
	ALONE(a_buffer_changed_before_its_completion_is_found,
	      FINDS("changed while the NIC owned them; wait for the completion first\n    after ibv_wr_complete, called from\n")),
	ALONE(a_buffer_changed_before_its_completion_is_found,
	      FINDS("a_buffer_changed_before_its_completion_is_found at test_checker.c:")),
	ALONE(a_buffer_unmapped_before_its_completion_is_found,
	      FINDS("freed while the NIC owns them\n    in munmap")),
#if !defined(__SANITIZE_ADDRESS__) && \
	!defined(__SANITIZE_THREAD__) /* the sanitizers have their own free() */
	ALONE(a_small_block_freed_before_its_completion_is_found,
	      FINDS("freed while the NIC owns them\n    in free")),
#endif
	ALONE(a_region_closed_under_a_request_is_found,
	      FINDS("a work request uses them\n    in ibv_dereg_mr")),
	ALONE(a_region_closed_under_a_receive_that_gets_a_packet_is_found,
	      FINDS("has been closed\n    after ibv_post_recv")),
	SCENARIO(a_registration_used_after_its_pages_were_remapped_is_found,
		 FINDS("the peer's 8 bytes at")),
	ALONE(gpu_memory_freed_while_registered_is_found,
	      FINDS("while they are registered\n    in cuMemFree_v2")),
	ALONE(a_copy_that_the_nic_reads_before_it_has_landed_is_found,
	      .environment = "EFASIM_CHECK=-leak EFASIM_IN_PROCESS=1", .exits_with = 3,
	      .says = "a CUDA copy has yet to land"),
	ALONE(a_resource_left_at_exit_is_found, .environment = ALL, .exits_with = 3,
	      .says = "a completion queue is still there at exit\n    after ibv_create_cq"),
	ALONE(a_resource_left_at_exit_is_found, .environment = "EFASIM_CHECK=changed,stale"),
	SCENARIO(the_providers_traffic_has_no_findings, .environment = ALL),
	SCENARIO(the_providers_traffic_has_no_findings, .environment = ALL,
		 .fault = "no-p2p;delay:us=50,p=0.2;late-completion:us=50,p=0.2"),
};

RUN_SCENARIOS(scenarios)
