// SPDX-License-Identifier: BSD-2-Clause
/*
 * Loads an NCCL net plugin on two nodes, drives it as NCCL's proxy thread does, and checks each
 * byte that reaches a GPU. Both nodes send and receive at once. NCCL itself is not needed.
 *
 *	cc nccl_proxy.c -o nccl_proxy -ldl
 *	efasim run -- ./nccl_proxy PLUGIN/lib/libnccl-net.so
 */
#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define USAGE                                                                            \
	"usage: nccl_proxy [OPTION]... PLUGIN\n"                                         \
	"  -a VERSION  the version of NCCL's interface, 6 to 12 (default: the newest)\n" \
	"  -d DEVICE   the plugin's device (default: 0)\n"                               \
	"  -g GPU      the GPU that holds the buffers (default: 0)\n"                    \
	"  -n STEPS    the number of grouped receives at each node (default: 64)\n"      \
	"  -t SECONDS  how long to wait for progress (default: 60)\n"                    \
	"  -r          use regMr even if the plugin takes a dma-buf\n"                   \
	"  -v          print the plugin's log, and not only its warnings\n"

#define OLDEST_VERSION 6
#define NEWEST_VERSION 12
#define HANDLE_SIZE 128
#define DEPTH 8 /* steps in flight, as NCCL_STEPS */
#define MAX_GROUP 8
#define GUARD_SIZE 4096 /* the bytes after a message, which must stay as they were */
#define SLOT_SIZE (512 * 1024 + GUARD_SIZE)
#define BUFFER_SIZE ((size_t)DEPTH * MAX_GROUP * SLOT_SIZE)
#define UNTOUCHED 0xee

enum {
	PTR_HOST = 1,
	PTR_CUDA = 2,
	PTR_DMABUF = 4
};
enum {
	LOG_WARN = 2,
	LOG_INFO = 3
};

typedef void (*function)(void);

/* Each version of ncclNet_t has these entries in this order. Only their parameters differ. */
static const struct net {
	const char *name;
	function init, devices, getProperties, listen, connect, accept, regMr, regMrDmaBuf, deregMr;
	function isend, irecv, iflush, test, closeSend, closeRecv, closeListen;
	function getDeviceMr, irecvConsumed, makeVDevice, finalize; /* from versions 7, 7, 9, 11 */
} * net;

/* One direction of the connection, with a slot for each message that may be in flight. */
struct direction {
	void *comm, *mhandle;
	char *buffer;
	int posted, done; /* steps */
};

static int version, device, gpu, steps = 64, patience = 60, max_group, memory_type, node, peer_fd;
static bool use_dmabuf = true, verbose;
static void *cuda, *context;
static struct direction sender, receiver;
static double last_progress;
static size_t bytes_checked;

__attribute__((noreturn, format(printf, 1, 2))) static void fail(const char *format, ...)
{
	char text[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	fprintf(stderr, "nccl_proxy: node %d: %s\n", node, text);
	fflush(stdout);
	_exit(1); /* a plugin that has failed may not survive its destructors */
}

static void must(int result, const char *call)
{
	if (result)
		fail("%s returned %d", call, result);
}

static void *cuda_function(const char *name)
{
	void *found = dlsym(cuda, name);

	if (!found)
		fail("the CUDA driver has no %s", name);
	return found;
}

#define NET(name, types, ...) must(((int(*) types)net->name)(__VA_ARGS__), #name)
#define TRY_CUDA(name, types, ...) ((int(*) types)cuda_function(#name))(__VA_ARGS__)
#define CUDA(name, types, ...) must(TRY_CUDA(name, types, __VA_ARGS__), #name)

static void print_log(int level, unsigned long flags, const char *file, int line,
		      const char *format, ...)
{
	char text[1024];
	va_list arguments;

	if (level != LOG_WARN && (level != LOG_INFO || !verbose))
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	fprintf(stderr, "node %d: %s\n", node, text);
}

static double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void check_patience(const char *waiting_for)
{
	if (seconds_now() - last_progress > patience)
		fail("%s made no progress for %d s, with %d steps sent and %d received",
		     waiting_for, patience, sender.done, receiver.done);
}

/* Swaps @size bytes with the other node, as NCCL's bootstrap network would. */
static void exchange(void *bytes, size_t size)
{
	if (send(peer_fd, bytes, size, MSG_NOSIGNAL) != (ssize_t)size ||
	    recv(peer_fd, bytes, size, MSG_WAITALL) != (ssize_t)size)
		fail("the other node has ended");
	last_progress = seconds_now();
}

static void load_plugin(const char *path)
{
	const int oldest = version ? version : OLDEST_VERSION;
	const int newest = version ? version : NEWEST_VERSION;
	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	int traffic_class = -1;
	char symbol[32];

	if (!library)
		fail("%s", dlerror());
	for (version = newest;; version--) {
		snprintf(symbol, sizeof(symbol), "ncclNetPlugin_v%d", version);
		if ((net = dlsym(library, symbol)))
			break;
		if (version == oldest)
			fail("%s has no ncclNetPlugin_vN with N from %d to %d", path, oldest,
			     newest);
	}
	if (version >= 11)
		NET(init, (void **, uint64_t, int *, void *, void *), &context, 1, &traffic_class,
		    print_log, NULL);
	else if (version == 10)
		NET(init, (void *, void *), print_log, NULL);
	else
		NET(init, (void *), print_log);
}

static void read_properties(void)
{
	struct {
		char *name, *pci_path;
		uint64_t guid;
		int pointer_support;
		int words[64];
	} properties = { 0 };
	/* Versions 8 and 9 each put a word in front of speed, port, latency, maxComms, maxRecvs. */
	const int *from_speed = properties.words + (version >= 8) + (version >= 9);
	int devices = 0;

	NET(devices, (int *), &devices);
	if (device >= devices)
		fail("there is no device %d: the plugin has %d", device, devices);
	NET(getProperties, (int, void *), device, &properties);
	max_group = from_speed[4] < 1 ? 1 : from_speed[4] < MAX_GROUP ? from_speed[4] : MAX_GROUP;
	memory_type = properties.pointer_support & PTR_CUDA ? PTR_CUDA : PTR_HOST;
	use_dmabuf &= memory_type == PTR_CUDA && properties.pointer_support & PTR_DMABUF &&
		      net->regMrDmaBuf;
	if (!node)
		printf("%s v%d: device %d of %d is %s, %d Mbit/s, with groups of %d\n", net->name,
		       version, device, devices, properties.name, from_speed[0], max_group);
}

static void try_connect(void *handle)
{
	void *offload = NULL;
	int traffic_class = -1;

	if (version >= 11)
		NET(connect, (void *, int, void *, void **, void **), context, device, handle,
		    &sender.comm, &offload);
	else if (version == 10)
		NET(connect, (int, int *, void *, void **, void **), device, &traffic_class, handle,
		    &sender.comm, &offload);
	else if (version >= 7)
		NET(connect, (int, void *, void **, void **), device, handle, &sender.comm,
		    &offload);
	else
		NET(connect, (int, void *, void **), device, handle, &sender.comm);
}

/* Neither connect nor accept may block, so one thread calls both until each has given a comm. */
static void connect_nodes(void)
{
	uint64_t handle[HANDLE_SIZE / 8] = { 0 };
	void *listener = NULL, *offload = NULL;

	if (version >= 11)
		NET(listen, (void *, int, void *, void **), context, device, handle, &listener);
	else
		NET(listen, (int, void *, void **), device, handle, &listener);
	exchange(handle, sizeof(handle));
	while (!sender.comm || !receiver.comm) {
		if (!sender.comm)
			try_connect(handle);
		if (!receiver.comm && version >= 7)
			NET(accept, (void *, void **, void **), listener, &receiver.comm, &offload);
		else if (!receiver.comm)
			NET(accept, (void *, void **), listener, &receiver.comm);
		check_patience(sender.comm ? "accept" : "connect");
	}
	NET(closeListen, (void *), listener);
}

/* As in NCCL, regMr is the way out if CUDA cannot export the buffer as a dma-buf. */
static void register_buffer(struct direction *direction)
{
	int fd = -1;

	if (memory_type == PTR_CUDA)
		CUDA(cuMemAlloc_v2, (char **, size_t), &direction->buffer, BUFFER_SIZE);
	else
		CUDA(cuMemAllocHost_v2, (char **, size_t), &direction->buffer, BUFFER_SIZE);
	use_dmabuf = use_dmabuf && !TRY_CUDA(cuMemGetHandleForAddressRange,
					     (int *, char *, size_t, int, uint64_t), &fd,
					     direction->buffer, BUFFER_SIZE, 1, 0);
	if (use_dmabuf) {
		NET(regMrDmaBuf, (void *, void *, size_t, int, uint64_t, int, void **),
		    direction->comm, direction->buffer, BUFFER_SIZE, memory_type, 0, fd,
		    &direction->mhandle);
		close(fd);
	} else if (version >= 8) {
		NET(regMr, (void *, void *, size_t, int, void **), direction->comm,
		    direction->buffer, BUFFER_SIZE, memory_type, &direction->mhandle);
	} else {
		NET(regMr, (void *, void *, int, int, void **), direction->comm, direction->buffer,
		    (int)BUFFER_SIZE, memory_type, &direction->mhandle);
	}
}

static void release_buffer(struct direction *direction)
{
	NET(deregMr, (void *, void *), direction->comm, direction->mhandle);
	if (memory_type == PTR_CUDA)
		CUDA(cuMemFree_v2, (char *), direction->buffer);
	else
		CUDA(cuMemFreeHost, (char *), direction->buffer);
}

/* A step is one grouped receive, and the sends that fill it. Each of those has a tag of its own. */
static int group_of(int step)
{
	return 1 + step % max_group;
}

static int size_of(int step, int tag)
{
	static const int sizes[] = { 8,	    512 * 1024, 0,    8192,   1,	 8193,
				     65539, 128,	4096, 300001, 128 * 1024 };

	return sizes[(step + 3 * tag) % (sizeof(sizes) / sizeof(sizes[0]))];
}

static char *slot_of(const struct direction *direction, int step, int tag)
{
	return direction->buffer + (size_t)(step % DEPTH * MAX_GROUP + tag) * SLOT_SIZE;
}

/* Returns the message that node @from sends, followed by a guard of @filler bytes. */
static const uint8_t *contents_of(int from, int step, int tag, int filler)
{
	static uint32_t words[SLOT_SIZE / 4];
	const uint32_t seed = (((uint32_t)step * MAX_GROUP + tag) * 2 + from + 1) * 2246822519U;
	const int size = size_of(step, tag);

	for (int i = 0; i < (size + 3) / 4; i++)
		words[i] = seed + i * 2654435761U;
	memset((char *)words + size, filler, GUARD_SIZE);
	return (const uint8_t *)words;
}

/* The copy takes the place of NCCL's kernel, so it has ended before the plugin hears of it. */
static void copy(void *to, const void *from, size_t size)
{
	CUDA(cuMemcpy, (void *, const void *, size_t), to, from, size);
	CUDA(cuStreamSynchronize, (void *), NULL);
}

static bool has_completed(void *request, int *sizes)
{
	int done = 0;

	NET(test, (void *, int *, int *), request, &done, sizes);
	if (done)
		last_progress = seconds_now();
	return done;
}

/* Returns the request, or NULL if the plugin cannot take the send yet. */
static void *post_send(int step, int tag)
{
	char *slot = slot_of(&sender, step, tag);
	void *request = NULL;

	if (version >= 10)
		NET(isend, (void *, void *, size_t, int, void *, void *, void **), sender.comm,
		    slot, size_of(step, tag), tag, sender.mhandle, NULL, &request);
	else if (version == 9)
		NET(isend, (void *, void *, size_t, int, void *, void **), sender.comm, slot,
		    size_of(step, tag), tag, sender.mhandle, &request);
	else
		NET(isend, (void *, void *, int, int, void *, void **), sender.comm, slot,
		    size_of(step, tag), tag, sender.mhandle, &request);
	return request;
}

static void progress_sends(void)
{
	static void *requests[DEPTH][MAX_GROUP];
	static int filled, next_to_post, next_to_test; /* the last two count within a step */
	const int step = sender.posted;
	int size;

	if (filled < steps && filled < sender.done + DEPTH) {
		for (int tag = 0; tag < group_of(filled); tag++)
			copy(slot_of(&sender, filled, tag),
			     contents_of(node, filled, tag, ~UNTOUCHED),
			     size_of(filled, tag) + GUARD_SIZE);
		filled++;
	}
	/* The senders of a group are different ranks in NCCL, so their tags come in any order. */
	if (step < filled &&
	    (requests[step % DEPTH][next_to_post] =
		     post_send(step, (next_to_post + step / 2) % group_of(step))) &&
	    ++next_to_post == group_of(step)) {
		next_to_post = 0;
		sender.posted++;
	}
	if ((sender.done < sender.posted || next_to_test < next_to_post) &&
	    has_completed(requests[sender.done % DEPTH][next_to_test], &size) &&
	    ++next_to_test == group_of(sender.done)) {
		next_to_test = 0;
		sender.done++;
	}
}

/* A grouped receive, which becomes a flush once it has completed. */
struct receive {
	void *request, *slots[MAX_GROUP], *mhandles[MAX_GROUP];
	int tags[MAX_GROUP], sizes[MAX_GROUP];
	bool prepared, flushing;
};

static void prepare_receive(struct receive *receive, int step)
{
	static uint8_t untouched[SLOT_SIZE];

	*receive = (struct receive){ .prepared = true };
	if (!untouched[0])
		memset(untouched, UNTOUCHED, sizeof(untouched));
	for (int tag = 0; tag < group_of(step); tag++) {
		receive->slots[tag] = slot_of(&receiver, step, tag);
		receive->mhandles[tag] = receiver.mhandle;
		receive->tags[tag] = tag;
		receive->sizes[tag] = SLOT_SIZE;
		copy(receive->slots[tag], untouched, size_of(step, tag) + GUARD_SIZE);
	}
}

/* As in NCCL, a receive offers its whole slot, and learns the size from its completion. */
static void post_receive(struct receive *receive, int count)
{
	void *profiler_handles[MAX_GROUP] = { 0 };
	size_t sizes[MAX_GROUP];

	for (int i = 0; i < count; i++)
		sizes[i] = SLOT_SIZE;
	if (version >= 10)
		NET(irecv, (void *, int, void **, size_t *, int *, void **, void **, void **),
		    receiver.comm, count, receive->slots, sizes, receive->tags, receive->mhandles,
		    profiler_handles, &receive->request);
	else
		NET(irecv, (void *, int, void **, void *, int *, void **, void **), receiver.comm,
		    count, receive->slots, version == 9 ? (void *)sizes : receive->sizes,
		    receive->tags, receive->mhandles, &receive->request);
}

static void start_flush(struct receive *receive, int step)
{
	int total = 0;

	for (int tag = 0; tag < group_of(step); tag++) {
		if (receive->sizes[tag] != size_of(step, tag))
			fail("step %d, tag %d: %d bytes were sent, but test reports %d", step, tag,
			     size_of(step, tag), receive->sizes[tag]);
		total += receive->sizes[tag];
	}
	receive->request = NULL;
	receive->flushing = true;
	if (total && memory_type == PTR_CUDA)
		NET(iflush, (void *, int, void **, int *, void **, void **), receiver.comm,
		    group_of(step), receive->slots, receive->sizes, receive->mhandles,
		    &receive->request);
}

static void check_message(int step, int tag)
{
	static uint8_t found[SLOT_SIZE];
	const uint8_t *expected = contents_of(!node, step, tag, UNTOUCHED);
	const int size = size_of(step, tag);
	int at = 0;

	copy(found, slot_of(&receiver, step, tag), size + GUARD_SIZE);
	bytes_checked += size;
	if (!memcmp(found, expected, size + GUARD_SIZE))
		return;
	while (found[at] == expected[at])
		at++;
	fail("step %d, tag %d: byte %d, %s a message of %d, is 0x%02x and not 0x%02x", step, tag,
	     at, at < size ? "within" : "beyond", size, found[at], expected[at]);
}

static void progress_receives(void)
{
	static struct receive receives[DEPTH];
	struct receive *receive = &receives[receiver.posted % DEPTH];

	if (receiver.posted < steps && receiver.posted < receiver.done + DEPTH) {
		if (!receive->prepared)
			prepare_receive(receive, receiver.posted);
		post_receive(receive, group_of(receiver.posted));
		receiver.posted += receive->request != NULL;
	}
	if (receiver.done == receiver.posted)
		return;
	receive = &receives[receiver.done % DEPTH];
	if (!receive->flushing && has_completed(receive->request, receive->sizes))
		start_flush(receive, receiver.done);
	if (!receive->flushing || (receive->request && !has_completed(receive->request, NULL)))
		return;
	for (int tag = 0; tag < group_of(receiver.done); tag++)
		check_message(receiver.done, tag);
	receive->prepared = false;
	receiver.done++;
}

static void run_node(const char *plugin)
{
	void *cuda_context;

	setenv("EFASIM_NODE", node ? "1" : "0", 1);
	if (!(cuda = dlopen("libcuda.so.1", RTLD_NOW)))
		fail("%s", dlerror());
	CUDA(cuInit, (unsigned int), 0);
	CUDA(cuDevicePrimaryCtxRetain, (void **, int), &cuda_context, gpu);
	CUDA(cuCtxSetCurrent, (void *), cuda_context);
	load_plugin(plugin);
	read_properties();
	connect_nodes();
	register_buffer(&sender);
	register_buffer(&receiver);
	last_progress = seconds_now();
	while (sender.done < steps || receiver.done < steps) {
		progress_sends();
		progress_receives();
		check_patience("the transfer");
	}
	exchange(&(char){ 0 }, 1);
	release_buffer(&sender);
	release_buffer(&receiver);
	NET(closeSend, (void *), sender.comm);
	NET(closeRecv, (void *), receiver.comm);
	if (version >= 11)
		NET(finalize, (void *), context);
	printf("node %d: %zu bytes arrived intact in %s memory, registered by %s\n", node,
	       bytes_checked, memory_type == PTR_CUDA ? "GPU" : "host",
	       use_dmabuf ? "regMrDmaBuf" : "regMr");
}

static int number_of(int option, long least, long most)
{
	char *end;
	const long number = strtol(optarg, &end, 10);

	if (end == optarg || *end || number < least || number > most) {
		fprintf(stderr, "nccl_proxy: -%c takes a number from %ld to %ld, not '%s'\n",
			option, least, most, optarg);
		exit(2);
	}
	return (int)number;
}

static bool parse_options(int argc, char **argv)
{
	for (int option; (option = getopt(argc, argv, "a:d:g:n:t:rv")) != -1;) {
		if (option == 'a')
			version = number_of(option, OLDEST_VERSION, NEWEST_VERSION);
		else if (option == 'd' || option == 'g')
			*(option == 'd' ? &device : &gpu) = number_of(option, 0, 1023);
		else if (option == 'n' || option == 't')
			*(option == 'n' ? &steps : &patience) = number_of(option, 1, INT_MAX / 2);
		else if (option == 'r')
			use_dmabuf = false;
		else if (option == 'v')
			verbose = true;
		else
			return false;
	}
	return optind == argc - 1;
}

int main(int argc, char **argv)
{
	int fds[2], status;

	if (!parse_options(argc, argv)) {
		fputs(USAGE, stderr);
		return 2;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);
	must(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), "socketpair");
	for (node = 0; node < 2; node++) {
		const pid_t child = fork();

		if (child < 0)
			fail("fork failed");
		if (child)
			continue;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		peer_fd = fds[node];
		close(fds[!node]);
		run_node(argv[optind]);
		return 0;
	}
	/* When one node fails, leaving ends the other. */
	while (wait(&status) > 0) {
		if (WIFSIGNALED(status))
			fprintf(stderr, "nccl_proxy: a node ended by signal %d\n",
				WTERMSIG(status));
		if (status)
			return 1;
	}
	return 0;
}
