// SPDX-License-Identifier: BSD-2-Clause
/* What loading the provider does to its process, and fork() and exit() beside running threads. */
#include "compat/peer.h"
#include "support/node.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define DESCRIPTORS 256
#define LARGE (MIB + 64)

/*
 * The thread sanitizer lets the child of a threaded process start no thread. The address sanitizer
 * may leave its allocator locked there, if another thread is at work during fork().
 */
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
#define CHILD_IS_LIMITED true
#else
#define CHILD_IS_LIMITED false
#endif

/* What a thread or a child could see of a change to the process. */
struct surroundings {
	char **environment;
	size_t variables;
	void (*handlers[32])(int);
	struct rlimit limits[RLIM_NLIMITS];
	bool survives_exec[DESCRIPTORS];
};

static void look_around(struct surroundings *seen)
{
	memset(seen, 0, sizeof(*seen));
	seen->environment = environ;
	while (environ[seen->variables])
		seen->variables++;
	for (size_t i = 1; i < COUNT_OF(seen->handlers); i++) {
		struct sigaction action;

		OK(sigaction((int)i, NULL, &action));
		seen->handlers[i] = action.sa_handler;
	}
	for (int i = 0; i < RLIM_NLIMITS; i++)
		OK(getrlimit(i, &seen->limits[i]));
	for (int fd = 0; fd < DESCRIPTORS; fd++)
		seen->survives_exec[fd] = !fcntl(fd, F_GETFD);
}

static void loading_changes_nothing_and_stock_gets_no_nic(void)
{
	struct fi_info *hints = fi_allocinfo(), *list;
	struct surroundings before, after;

	look_around(&before);
	hints->fabric_attr->prov_name = strdup("another");
	assert_int_equal(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &list), -FI_ENODATA);
	look_around(&after);
	assert_null(getenv("FI_EFA_IFACE"));
	assert_memory_equal(&before, &after, sizeof(before));

	free(hints->fabric_attr->prov_name);
	hints->fabric_attr->prov_name = strdup("efa");
	OK(fi_getinfo(fi_version(), NULL, NULL, GETINFO_HIDDEN, hints, &list));
	for (const struct fi_info *info = list; info; info = info->next)
		assert_int_equal(FI_MAJOR(info->fabric_attr->prov_version), 1000);
	fi_freeinfo(list);
	fi_freeinfo(hints);

	node = (struct node){ .wait = FI_WAIT_FD, .with_counter = true };
	node_open(&node);
	look_around(&after);
	assert_memory_equal(before.survives_exec, after.survives_exec, DESCRIPTORS);
	assert_memory_equal(before.limits, after.limits, sizeof(before.limits));
	node_close(&node);
}

static void send_to_self(struct node *self)
{
	struct fi_cq_tagged_entry entry;
	int got = 0;
	ssize_t status;

	OK(fi_recv(self->ep, &got, sizeof(got), NULL, FI_ADDR_UNSPEC, NULL));
	while ((status = fi_inject(self->ep, &(int){ 7 }, sizeof(got), self->peer)) == -FI_EAGAIN)
		fi_cq_read(self->cq, NULL, 0);
	OK(status);
	while ((status = fi_cq_read(self->cq, &entry, 1)) == -FI_EAGAIN)
		;
	assert_int_equal(status, 1);
	assert_int_equal(got, 7);
}

/* The next call of this kind stalls, with all the locks that its callers hold. */
static _Atomic enum stall {
	NOWHERE,
	IN_REGISTRATION,
	IN_DISCOVERY,
	IN_SHM
} next_stall;
static atomic_bool is_stalled, has_forked;

/* fork() may wait for the stalled thread, so that gives up before long. */
static void stall_if(enum stall here)
{
	if (!atomic_compare_exchange_strong(&next_stall, &here, NOWHERE))
		return;
	is_stalled = true;
	for (int i = 0; i < 100 && !has_forked; i++)
		usleep(1000);
}

/* The provider's and libfabric's calls come to these three first. */
struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	if (length == LARGE)
		stall_if(IN_REGISTRATION);
	return ((__typeof__(&ibv_reg_mr))dlsym(RTLD_NEXT, "ibv_reg_mr"))(pd, addr, length, access);
}

struct ibv_device **(ibv_get_device_list)(int *num_devices)
{
	stall_if(IN_DISCOVERY);
	return ((__typeof__(&ibv_get_device_list))dlsym(RTLD_NEXT, "ibv_get_device_list"))(
		num_devices);
}

/* shm sizes an endpoint's memory under a lock of the whole process. */
int ftruncate(int fd, off_t length)
{
	char link[64], target[128] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, target, sizeof(target) - 1) > 0 && strstr(target, "/dev/shm/fe80:"))
		stall_if(IN_SHM);
	return (int)syscall(SYS_ftruncate, fd, length);
}

/* The child closes what it has inherited, if anything, and uses an endpoint of its own. */
static void fork_during(enum stall stall, void *(*work)(void *), struct buffer *inherited)
{
	pthread_t thread;
	int status;
	pid_t child;

	next_stall = stall;
	OK(pthread_create(&thread, NULL, work, NULL));
	while (!is_stalled)
		usleep(200);
	child = fork_or_fail();
	if (!child) {
		alarm(time_limit() / 2);
		if (inherited) {
			buffer_close(inherited);
			node_close(&node);
		}
		if (CHILD_IS_LIMITED)
			_exit(0);
		node_open(&node);
		node.peer = node_insert(&node, node.name);
		send_to_self(&node);
		node_close(&node);
		_exit(0);
	}
	has_forked = true;
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	OK(pthread_join(thread, NULL));
	is_stalled = has_forked = false;
}

static void *find_the_nics(void *unused)
{
	struct fi_info *hints = node_hints(&node), *list;

	OK(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &list));
	fi_freeinfo(list);
	fi_freeinfo(hints);
	return NULL;
}

static void *send_from_unregistered_memory(void *unused)
{
	static uint8_t out[LARGE], in[LARGE];

	fill_pattern(out, LARGE, 3);
	POST(fi_recv(node.ep, in, LARGE, NULL, FI_ADDR_UNSPEC, in));
	POST(fi_send(node.ep, out, LARGE, NULL, node.peer, out));
	await(in);
	await(out);
	assert_pattern(in, LARGE, 3);
	return NULL;
}

static void *open_a_sibling(void *unused)
{
	uint8_t name[sizeof(node.name)];

	OK(fi_close(&open_sibling_endpoint(&node, node.cq, name)->fid));
	return NULL;
}

static void a_child_needs_no_lock_of_its_parents_threads(void)
{
	struct fi_param *variables;
	struct buffer buffer;
	int count;

	/* This starts libfabric, under a lock of its own that no provider can renew. */
	OK(fi_getparams(&variables, &count));
	fi_freeparams(variables);
	node = (struct node){ .threading = FI_THREAD_SAFE, .with_counter = true };
	fork_during(IN_DISCOVERY, find_the_nics, NULL);
	node_open(&node);
	node.peer = node_insert(&node, node.name);
	buffer = buffer_open(HOST, 64);
	send_to_self(&node);
	if (scenario->library[0])
		fork_during(IN_SHM, open_a_sibling, &buffer);
	else
		fork_during(IN_REGISTRATION, send_from_unregistered_memory, &buffer);
	send_to_self(&node);
	buffer_close(&buffer);
	node_close(&node);
}

static atomic_uint rounds;

static void *work_for_ever(void *unused)
{
	for (struct fid_mr *mr;; rounds++) {
		send_to_self(&node);
		OK(try_register(&node, &mr, sizeof(void *), FI_HMEM_SYSTEM, &mr));
		OK(fi_close(&mr->fid));
	}
	return NULL;
}

static void await_rounds(void)
{
	for (const unsigned int start = rounds; rounds < start + 50;)
		usleep(200);
}

/* exit() flushes the streams after every destructor, libfabric's too. */
static ssize_t outlive_libfabric(void *cookie, const char *text, size_t size)
{
	await_rounds();
	return write(STDOUT_FILENO, text, size);
}

static void a_thread_works_on_while_another_exits(void)
{
	FILE *last = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = outlive_libfabric });
	pthread_t thread;

	node_open(&node);
	node.peer = node_insert(&node, node.name);
	OK(pthread_create(&thread, NULL, work_for_ever, NULL));
	OK(pthread_detach(thread));
	await_rounds();
	fputs("the thread has outlived libfabric\n", last);
}

#define OUTLIVES .environment = "MALLOC_PERTURB_=165", .says = "the thread has outlived libfabric"

static const struct scenario scenarios[] = {
	ALONE(loading_changes_nothing_and_stock_gets_no_nic),
	ALONE(loading_changes_nothing_and_stock_gets_no_nic, BOTH(LIBFABRIC_1_22)),
	ALONE(loading_changes_nothing_and_stock_gets_no_nic, BOTH(LIBFABRIC_2_6)),
	ALONE(a_child_needs_no_lock_of_its_parents_threads,
	      .environment = "FI_EFA_ENABLE_SHM_TRANSFER=0"),
	ALONE(a_child_needs_no_lock_of_its_parents_threads, BOTH(LIBFABRIC_2_6)),
	ALONE(a_thread_works_on_while_another_exits, OUTLIVES),
	ALONE(a_thread_works_on_while_another_exits, OUTLIVES, BOTH(LIBFABRIC_2_6)),
};

RUN_SCENARIOS(scenarios)
