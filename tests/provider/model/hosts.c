// SPDX-License-Identifier: BSD-2-Clause
/*
 * shm and the stock provider need processes of their own. Each such process has a virtual clock,
 * and runs only while the model waits for it, so that a seed repeats its run there too.
 */
#include "hosts.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#define MAX_ARGUMENT 8192
#define FEW_AHS 4

struct call {
	void (*function)(void *);
	_Alignas(16) char argument[MAX_ARGUMENT];
};

static bool is_host_process;
static uint64_t clock_origin;

/*
 * On the virtual clock, the simulator keeps each process's shm to itself. Hosts must see each
 * other's, so this function takes the place of the simulator's.
 */
int shm_open(const char *name, int flags, mode_t mode)
{
	char path[sizeof(world->shm_names[0])];

	if (!is_host_process)
		return ((__typeof__(&shm_open))dlsym(RTLD_NEXT, "shm_open"))(name, flags, mode);
	snprintf(path, sizeof(path), "/dev/shm/%s", name + strspn(name, "/"));
	if (flags & O_CREAT && world->shm_name_count < MAX_SHM_NAMES)
		memcpy(world->shm_names[world->shm_name_count++], path, sizeof(path));
	return open(path, flags | O_CLOEXEC | O_NOFOLLOW, mode);
}

int shm_unlink(const char *name)
{
	char path[sizeof(world->shm_names[0])];

	if (!is_host_process)
		return ((__typeof__(&shm_unlink))dlsym(RTLD_NEXT, "shm_unlink"))(name);
	snprintf(path, sizeof(path), "/dev/shm/%s", name + strspn(name, "/"));
	return unlink(path);
}

/* shm's names hold the qkey. Real chance keeps them apart when one seed runs twice at once. */
ssize_t getrandom(void *bytes, size_t size, unsigned int flags)
{
	if (!is_host_process)
		return ((__typeof__(&getrandom))dlsym(RTLD_NEXT, "getrandom"))(bytes, size, flags);
	return syscall(SYS_getrandom, bytes, size, flags);
}

void hosts_remove_leftovers(void)
{
	for (int i = 0; i < world->shm_name_count; i++)
		unlink(world->shm_names[i]);
}

static uint64_t clock_microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * SECONDS(1) + (uint64_t)now.tv_nsec / 1000;
}

static void call_in_time(void (*function)(void *), void *argument)
{
	const uint64_t now = clock_origin ? clock_microseconds() - clock_origin : world->now;

	if (now < world->now)
		usleep((useconds_t)(world->now - now));
	function(argument);
	/* The first call uses a device, which starts the virtual clock. */
	if (!clock_origin)
		clock_origin = clock_microseconds() - world->now;
	world->now = clock_microseconds() - clock_origin;
}

void host_call(struct host *host, void (*function)(void *), void *argument, size_t size)
{
	const size_t length = offsetof(struct call, argument) + size;
	static struct call call;

	assert_false(host->is_dead);
	if (!host->pid) {
		call_in_time(function, argument);
		return;
	}
	assert_true(size <= MAX_ARGUMENT);
	call.function = function;
	memcpy(call.argument, argument, size);
	if (send(host->socket, &call, length, MSG_NOSIGNAL) < 0 ||
	    recv(host->socket, &call, length, 0) != (ssize_t)length)
		fail_msg("the process of host %d%s has died", NUMBER(hosts, host),
			 host->is_stock ? ", which runs the stock provider," : "");
	memcpy(argument, call.argument, size);
}

static void serve_calls(int socket)
{
	static struct call call;

	for (ssize_t length; (length = recv(socket, &call, sizeof(call), 0)) > 0;) {
		call_in_time(call.function, call.argument);
		assert_int_equal(send(socket, &call, (size_t)length, 0), length);
	}
}

static void do_nothing(void *unused)
{
}

void host_idle(struct host *host)
{
	if (!host->is_dead)
		CALL(host, do_nothing, &(char){ 0 });
}

static void set_number(const char *variable, uint64_t number)
{
	char text[24];

	snprintf(text, sizeof(text), "%llu", (unsigned long long)number);
	setenv(variable, text, 1);
}

/* A crash in shm or in stock may be its own fault or ours, and its stack tells which. */
static void print_stack(int number)
{
	void *frames[32];

	// NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): the process is lost already
	backtrace_symbols_fd(frames, backtrace(frames, COUNT_OF(frames)), STDERR_FILENO);
	_exit(128 + number);
}

static void fork_host(struct host *host)
{
	int sockets[2];
	pid_t pid;

	OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
	pid = fork_or_fail();
	if (pid) {
		close(sockets[1]);
		host->pid = pid;
		host->socket = sockets[0];
		return;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* shm copies between the hosts, which Yama allows only by consent. */
	prctl(PR_SET_PTRACER, getppid());
	close(sockets[0]);
	for (const struct host *earlier = world->hosts; earlier < host; earlier++)
		close(earlier->socket);
	is_host_process = true;
	set_number("EFASIM_NODE", (uint64_t)host->node);
	set_number("EFASIM_SEED", world->seed * MAX_HOSTS + (uint64_t)NUMBER(hosts, host));
	if (host->is_stock) {
		unsetenv("FI_PROVIDER_PATH");
		unsetenv("EFASIM_CHECK");
	}
#ifndef __SANITIZE_ADDRESS__ /* whose own report says more */
	signal(SIGSEGV, print_stack);
#endif
	signal(SIGABRT, print_stack);
	serve_calls(sockets[1]);
	/* What the stock provider leaks is not ours to find. */
	if (host->is_stock)
		_exit(0);
	exit(efasim_counter("check.findings") != 0);
}

static void open_domain(void *argument)
{
	struct host *host = *(struct host **)argument;
	struct node *objects = &host->objects;
	struct fi_info *hints, *list, *info;

	objects->caps = ALL_CAPS | (world->with_gpus ? FI_HMEM : 0);
	objects->threading = host->threading;
	hints = node_hints(objects);
	OK(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &list));
	info = list;
	for (int i = 0; !host->pid && i < host->node; i++)
		info = info->next;
	objects->info = fi_dupinfo(info);
	fi_freeinfo(list);
	fi_freeinfo(hints);
	assert_int_equal(FI_MAJOR(objects->info->fabric_attr->prov_version) < 1000, host->is_stock);
	OK(fi_fabric(objects->info->fabric_attr, &objects->fabric, NULL));
	OK(fi_domain(objects->fabric, objects->info, &objects->domain, NULL));
}

static void close_domain(void *argument)
{
	const struct host *host = *(struct host **)argument;

	OK(fi_close(&host->objects.domain->fid));
	OK(fi_close(&host->objects.fabric->fid));
	fi_freeinfo(host->objects.info);
	if (host->pid || NUMBER(hosts, host) == world->host_count - 1)
		assert_int_equal(efasim_counter("mr.bytes"), 0);
}

/* Nodes may differ in what their NICs can do, though not in their limits. */
static void choose_profiles(const char *folder)
{
	static const char *const nics[] = {
		"",
		"",
		"rdma_write = no\nunsolicited_write = no",
		"rdma_read = no\nrdma_write = no\nunsolicited_write = no",
		"part = 0xefa0\nrdma_write = no\nunsolicited_write = no",
	};
	static const char *const limits[] = { "", "", "send_queue = 8\nreceive_queue = 16",
					      "send_queue = 64", "rdma_size = 64K\nmtu = 4608" };
	const bool has_stock = world->family == STOCK_PEERS, is_mixed = !has_stock && one_in(3);
	const char *limit = has_stock ? "" : PICK(limits), *nic = PICK(nics);
	char list[MAX_HOSTS * PATH_MAX], *next = list;

	note("limits: %s", limit);
	for (int i = 0; i < world->host_count; i++) {
		const char *path = next + (i > 0);
		FILE *profile;

		next += sprintf(next, "%s%s/%d.ini", i ? "," : "", folder, i);
		profile = fopen(path, "w");
		assert_non_null(profile);
		nic = is_mixed ? PICK(nics) : nic;
		note("node %d: %s", i, nic);
		fprintf(profile,
			"[profile]\nformat = 1\nbase = p5\n[timing]\ntimeout_ms = 2\n"
			"[nic]\ncount = 1\n%s\n[limits]\n%s\n",
			nic, limit);
		if (world->hosts[i].has_few_ahs)
			fprintf(profile, "ahs = %d\n", FEW_AHS);
		fclose(profile);
	}
	setenv("EFASIM_PROFILE", list, 1);
}

static void choose_hosts(void)
{
	const bool is_one_process = world->family <= SHRUNK;
	const bool on_one_node = world->family == NEIGHBOURS || (!is_one_process && one_in(5));

	world->host_count = 2 + (int)draw(is_one_process && one_in(2) ? MAX_HOSTS - 1 : 2);
	world->with_gpus = is_one_process ? !one_in(3) : world->family == NEIGHBOURS && one_in(3);
	FOR_EACH_HOST(host) {
		const int number = NUMBER(hosts, host);

		host->node = on_one_node && (number < 2 || one_in(2)) ? 0 : number;
		host->is_stock = world->family == STOCK_PEERS && number == 1;
		host->has_few_ahs = !number && world->host_count > FEW_AHS && one_in(2);
		host->threading = one_in(2) ? FI_THREAD_DOMAIN : FI_THREAD_SAFE;
		note("host %d is on node %d%s%s", number, host->node,
		     host->is_stock ? ", and is stock" : "",
		     host->has_few_ahs ? ", and has few AHs" : "");
	}
}

void hosts_start(const char *folder)
{
	static const char *const gpus[] = { "",
					    "no-p2p:gpu=1",
					    "no-p2p:gpu=1;no-gdrcopy",
					    "no-gdrcopy",
					    "no-p2p:node=0;no-dmabuf",
					    "bar1:bytes=3M" };
	const bool is_one_process = world->family <= SHRUNK;

	choose_hosts();
	choose_profiles(folder);
	setenv("EFASIM_CLUSTER", folder, 1);
	setenv("EFASIM_FAULT", PICK(gpus), 1);
	note("GPUs: %s", world->with_gpus ? getenv("EFASIM_FAULT") : "unused");
	set_number("EFASIM_IN_PROCESS", is_one_process ? (uint64_t)world->host_count : 1);
	set_number("EFASIM_SEED", world->seed);
	FOR_EACH_HOST(host) {
		if (!is_one_process)
			fork_host(host);
		CALL(host, open_domain, &host);
	}
}

static int reap_host(struct host *host)
{
	int status;

	close(host->socket);
	assert_int_equal(waitpid(host->pid, &status, 0), host->pid);
	host->is_dead = true;
	return status;
}

void host_kill(struct host *host)
{
	assert_true(host->pid > 0);
	OK(kill(host->pid, SIGKILL));
	reap_host(host);
}

void hosts_stop(void)
{
	FOR_EACH_HOST(host) {
		if (host->is_dead)
			continue;
		/* The stock provider may keep its domain busy after an operation has failed. */
		if (!host->is_stock)
			CALL(host, close_domain, &host);
		if (host->pid)
			OK(reap_host(host));
	}
}
