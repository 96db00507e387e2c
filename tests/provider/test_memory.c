// SPDX-License-Identifier: BSD-2-Clause
/* Host memory that the application did not register, the cache for it, limits, and fork(). */
#include "support/traffic.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#ifdef __SANITIZE_ADDRESS__
#include <pthread.h>
#include <sanitizer/lsan_interface.h>
#endif

#define SIZE (2 * MIB)
#define WHOLE (SIZE + 64 * KIB)
#define RIGHTS (PROT_READ | PROT_WRITE)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)

/* Passes a message that is read by RDMA. Returns how many registrations that took at this end. */
static int64_t registrations_for(uint8_t *bytes)
{
	const int64_t before = efasim_counter("mr.host_registered"),
		      reads = efasim_counter("nic.reads");

	pass_message(&(struct buffer){ .bytes = bytes }, SIZE, true, 0, false);
	assert_one_long_read(efasim_counter("nic.reads") - reads);
	return efasim_counter("mr.host_registered") - before;
}

static void begin(void)
{
	connect_nodes();
	complete_handshake();
}

static void pass_one_buffer_twice(bool caches)
{
	uint8_t *bytes = mmap(NULL, 2 * WHOLE, RIGHTS, PRIVATE, -1, 0);

	begin();
	assert_int_equal(registrations_for(bytes), 1);
	assert_int_equal(registrations_for(bytes), !caches);
	disconnect_nodes();
	assert_int_equal(efasim_counter("mr.bytes"), 0);
}

static void a_buffer_is_registered_once(void)
{
	pass_one_buffer_twice(true);
}

static void without_the_cache_a_buffer_is_registered_each_time(void)
{
	pass_one_buffer_twice(false);
}

static uint8_t *replace_pages(uint8_t *bytes, int way)
{
	switch (way) {
	case 0:
		munmap(bytes, WHOLE);
		return mmap(bytes, WHOLE, RIGHTS, PRIVATE | MAP_FIXED_NOREPLACE, -1, 0);
	case 1:
		return mmap(bytes + MIB, 64 * KIB, RIGHTS, PRIVATE | MAP_FIXED, -1, 0) ==
				       bytes + MIB ?
			       bytes :
			       NULL;
	case 2:
		return madvise(bytes, SIZE, MADV_DONTNEED) ? NULL : bytes;
	default:
		return mremap(mmap(NULL, WHOLE, RIGHTS, PRIVATE, -1, 0), WHOLE, WHOLE,
			      MREMAP_MAYMOVE | MREMAP_FIXED, bytes);
	}
}

/* The simulated NIC keeps to the pages that it pinned, so a stale registration gives wrong data. */
static void new_pages_at_an_old_address_are_never_served_stale(void)
{
	uint8_t *bytes = mmap(NULL, WHOLE, RIGHTS, PRIVATE, -1, 0);

	begin();
	for (int round = 0; round < 8; round++) {
		assert_int_equal(registrations_for(bytes), 1);
		assert_ptr_equal(replace_pages(bytes, round % 4), bytes);
	}
	for (int round = 0; round < 4; round++) {
		bytes = malloc(40 * MIB);
		assert_int_equal(registrations_for(bytes), 1);
		free(bytes);
	}
	disconnect_nodes();
}

static void where_monitoring_is_forbidden_a_buffer_is_copied_or_else_not_cached(void)
{
	const size_t huge = 9 * MIB;
	uint8_t *bytes = mmap(NULL, huge + GUARD, RIGHTS, PRIVATE, -1, 0);
	int64_t before = 0;

	forbid_system_call(SYS_userfaultfd);
	begin();
	for (int round = 0; round < 6; round++) {
		pass_message(&(struct buffer){ .bytes = bytes }, SIZE, true, 0, false);
		assert_ptr_equal(replace_pages(bytes, round % 4), bytes);
		if (!round)
			before = efasim_counter("mr.host_registered");
	}
	assert_int_equal(efasim_counter("mr.host_registered"), before);
	for (int round = 1; round <= 2; round++) {
		pass_message(&(struct buffer){ .bytes = bytes }, huge, true, 0, false);
		assert_int_equal(efasim_counter("mr.host_registered"), before + round);
	}
	disconnect_nodes();
	assert_int_equal(efasim_counter("mr.bytes"), 0);
}

/* The kernel raises no event for the mapping that shmat() replaces. */
static void pages_that_shmat_replaces_are_never_served_stale(void)
{
	uint8_t *bytes = mmap(NULL, 2 * WHOLE, RIGHTS, PRIVATE, -1, 0);
	const int segment = shmget(IPC_PRIVATE, WHOLE, 0600);

	assert_true(shmat(segment, NULL, 0) != MAP_FAILED);
	OK(shmctl(segment, IPC_RMID, NULL));
	begin();
	assert_int_equal(registrations_for(bytes), 1);
	assert_ptr_equal(shmat(segment, bytes, SHM_REMAP), bytes);
	assert_int_equal(registrations_for(bytes), 1);

	/* Two other buffers that are watched later cover the one that was replaced. */
	assert_ptr_equal(mmap(bytes, 2 * WHOLE, RIGHTS, PRIVATE | MAP_FIXED, -1, 0), bytes);
	assert_int_equal(registrations_for(bytes + 64 * KIB), 1);
	assert_ptr_equal(shmat(segment, bytes, SHM_REMAP), bytes);
	assert_ptr_equal(mmap(bytes, WHOLE, RIGHTS, PRIVATE | MAP_FIXED, -1, 0), bytes);
	assert_int_equal(registrations_for(bytes), 1);
	assert_int_equal(registrations_for(bytes + MIB), 1);
	assert_int_equal(registrations_for(bytes + 64 * KIB), 1);
	disconnect_nodes();
}

/* Another process could take the pages away, and userfaultfd would not report it. */
static void shared_memory_is_not_cached(void)
{
	uint8_t *bytes = mmap(NULL, WHOLE, RIGHTS, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	begin();
	for (int round = 0; round < 2; round++)
		assert_int_equal(registrations_for(bytes), 1);
	disconnect_nodes();
}

static void a_message_arrives_when_no_more_can_be_registered(void)
{
	struct buffer buffer;

	begin();
	buffer = buffer_open(UNREGISTERED, WHOLE);
	pass_message(&buffer, 64 * KIB, true, 0, false);
	/*
	 * Registration fails first at the receiver, where stock answers with READ_NACK, and then at
	 * the sender too.
	 */
	for (int from = 1; from >= scenario->stock[0]; from--) {
		if (rank == from)
			OK(efasim_fault("fail:call=reg_mr,errno=ENOMEM"));
		pass_message(&buffer, SIZE + (size_t)!from * 8192, true, 0, false);
		assert_int_equal(efasim_counter("faults.fired") > 0, rank >= from);
	}
	efasim_fault_clear();
	buffer_close(&buffer);
	disconnect_nodes();
}

static bool refusal_is_slow;
static int slow_refusals;

/* The provider's calls come here first, since the program precedes libibverbs in the search. */
struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	struct ibv_mr *(*next)(struct ibv_pd *, void *, size_t, int) =
		dlsym(RTLD_NEXT, "ibv_reg_mr");

	if (!refusal_is_slow)
		return next(pd, addr, length, access);
	slow_refusals++;
	usleep(15000);
	errno = ENOMEM;
	return NULL;
}

/* The message comes in over 200 reads, each of which would like a larger pool. */
static void a_refusal_that_is_slow_is_not_repeated_for_each_packet(void)
{
	struct buffer buffer;

	begin();
	buffer = buffer_open(UNREGISTERED, WHOLE);
	refusal_is_slow = rank;
	pass_message(&buffer, SIZE, true, 0, false);
	refusal_is_slow = false;
	if (rank)
		assert_in_range(slow_refusals, 1, 50);
	buffer_close(&buffer);
	disconnect_nodes();
}

static void a_child_leaves_its_parents_endpoint_alone(void)
{
	uint8_t *bytes = mmap(NULL, WHOLE, RIGHTS, PRIVATE, -1, 0);
	struct fid_mr *mr;
	int status;

	begin();
	registrations_for(bytes);
	if (!fork_or_fail()) {
		memset(bytes, 0, WHOLE);
		assert_int_equal(try_register(&node, &status, 4, FI_HMEM_SYSTEM, &mr),
				 -FI_EOPBADSTATE);
		node_close(&node);
		node_open(&node);
		node.peer = node_insert(&node, node.name);
		POST(fi_recv(node.ep, &status, 4, NULL, FI_ADDR_UNSPEC, context_for(0)));
		POST(fi_inject(node.ep, &(int){ 7 }, 4, node.peer));
		await(context_for(0));
		node_close(&node);
		_exit(status);
	}
	wait(&status);
	assert_int_equal(WEXITSTATUS(status), 7);
	registrations_for(bytes);
	pass_a_flood(UNREGISTERED, 12);
	assert_int_equal(ibv_is_fork_initialized(),
			 scenario->fault ? IBV_FORK_ENABLED : IBV_FORK_UNNEEDED);
	disconnect_nodes();
}

/* See awsome-distributed-ai issue 647: `ulimit -l` is 64 KiB. */
static void a_tiny_memlock_limit_is_named_with_its_cure(void)
{
	OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 64 * KIB, 64 * KIB }));
	assert_int_equal(node_try_open(&node), -FI_ENOMEM);
	node_close(&node);
}

/* See libfabric issue 9739: the NIC is out of pages. */
static void a_nic_that_is_out_of_pages_is_named(void)
{
	static uint8_t bytes[4096];
	struct fid_mr *mr;

	node_open(&node);
	OK(efasim_fault("fail:call=reg_mr,errno=ENOMEM"));
	assert_int_equal(try_register(&node, bytes, sizeof(bytes), FI_HMEM_SYSTEM, &mr),
			 -FI_ENOMEM);
	node_close(&node);
}

#ifdef __SANITIZE_ADDRESS__
/* The pointer is inverted, and the thread's stack ends with it, so nothing points to the info. */
static void *lose_an_info(void *inverted)
{
	struct fi_info *hints = node_hints(&node), *info;

	OK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));
	fi_freeinfo(hints);
	*(uintptr_t *)inverted = ~(uintptr_t)info;
	return NULL;
}

static void the_leak_checker_sees_what_fi_getinfo_allocates(void)
{
	uintptr_t inverted;
	pthread_t thread;

	OK(pthread_create(&thread, NULL, lose_an_info, &inverted));
	OK(pthread_join(thread, NULL));
	assert_true(__lsan_do_recoverable_leak_check());
	fi_freeinfo((struct fi_info *)~inverted);
}
#endif

static const struct scenario scenarios[] = {
#ifdef __SANITIZE_ADDRESS__
	ALONE(the_leak_checker_sees_what_fi_getinfo_allocates),
#endif
	SCENARIO(a_buffer_is_registered_once, .needs_userfaultfd = true),
	SCENARIO(without_the_cache_a_buffer_is_registered_each_time,
		 .environment = "FI_EFA_MR_CACHE_ENABLE=0"),
	SCENARIO(new_pages_at_an_old_address_are_never_served_stale, .needs_userfaultfd = true),
	SCENARIO(without_the_cache_a_buffer_is_registered_each_time,
		 .environment = "FI_MR_CACHE_MONITOR=disabled"),
	SCENARIO(without_the_cache_a_buffer_is_registered_each_time,
		 .environment = "FI_MR_CACHE_MAX_COUNT=0"),
	SCENARIO(without_the_cache_a_buffer_is_registered_each_time,
		 .environment = "FI_MR_CACHE_MAX_SIZE=1048576", .needs_userfaultfd = true),
	SCENARIO(where_monitoring_is_forbidden_a_buffer_is_copied_or_else_not_cached,
		 .environment = "FI_LOG_LEVEL=warn", .says = "userfaultfd cannot be used"),
	SCENARIO(pages_that_shmat_replaces_are_never_served_stale, .needs_userfaultfd = true),
	SCENARIO(shared_memory_is_not_cached, .needs_userfaultfd = true),
	SCENARIO(a_message_arrives_when_no_more_can_be_registered),
	SCENARIO(a_message_arrives_when_no_more_can_be_registered, .stock[0] = true,
		 BOTH(LIBFABRIC_2_6)),
	SCENARIO(a_message_arrives_when_no_more_can_be_registered, .stock[1] = true,
		 BOTH(LIBFABRIC_2_6)),
	SCENARIO(a_refusal_that_is_slow_is_not_repeated_for_each_packet),
	SCENARIO(a_child_leaves_its_parents_endpoint_alone),
	SCENARIO(a_child_leaves_its_parents_endpoint_alone, BOTH(LIBFABRIC_2_6)),
	SCENARIO(a_child_leaves_its_parents_endpoint_alone, .fault = "no-copy-on-fork"),
	ALONE(a_tiny_memlock_limit_is_named_with_its_cure, .fault = "memlock:bytes=64K",
	      .says = "the memlock limit is 64 KiB: raise it with `ulimit -l unlimited`"),
	ALONE(a_nic_that_is_out_of_pages_is_named, .says = "the NIC is out of pages"),
};

RUN_SCENARIOS(scenarios)
