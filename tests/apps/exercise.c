// SPDX-License-Identifier: BSD-2-Clause
/*
 * Point-to-point, probes, collectives and one-sided operations, with every byte checked. With the
 * argument `gpu`, it is the first two, on GPU buffers. With `finalize`, `burst` or `first`, it
 * checks that messages arrive while one of their two ranks stays outside MPI. With `nodes` and the
 * number of ranks on a node, it checks that MPI sees those nodes. With `spawn`, it starts more
 * ranks.
 */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <mpi.h>

#define LARGEST (4 << 20)
#define BURST 1000
#define CHECK(condition)                                                        \
	((condition) ? (void)0 :                                                \
		       (fprintf(stderr, "rank %d: not %s\n", rank, #condition), \
			(void)MPI_Abort(MPI_COMM_WORLD, 1)))
#define CUDA(name, types, ...) CHECK(!((int(*) types)dlsym(cuda, #name))(__VA_ARGS__))

static const int sizes[] = { 0, 1, 64, 4000, 8900, 40000, 70000, 400000, LARGEST };
static int rank, ranks, left, right;
static uint8_t host[2][LARGEST], *out = host[0], *in = host[1];
static void *cuda;

static uint8_t byte_of(int sender, int size, int position)
{
	return (uint8_t)(sender * 31 + size + position % 251);
}

static void copy(void *to, const void *from, int size)
{
	if (!cuda)
		return;
	CUDA(cuMemcpy, (void *, const void *, size_t), to, from, (size_t)size);
	CUDA(cuStreamSynchronize, (void *), NULL);
}

static void fill(int size)
{
	for (int i = 0; i < size; i++)
		host[0][i] = byte_of(rank, size, i);
	copy(out, host[0], size);
}

static void check(int sender, int size)
{
	copy(host[1], in, size);
	for (int i = 0; i < size; i++)
		CHECK(host[1][i] == byte_of(sender, size, i));
}

/*
 * Passes messages round the ring: expected, then synchronous and found by a probe, then found by a
 * matched probe.
 */
static void pass_around(int size)
{
	MPI_Request request;
	MPI_Message message;
	MPI_Status status;
	int count;

	fill(size);
	MPI_Sendrecv(out, size, MPI_BYTE, right, 1, in, size, MPI_BYTE, left, 1, MPI_COMM_WORLD,
		     &status);
	check(left, size);
	MPI_Issend(out, size, MPI_BYTE, left, 2, MPI_COMM_WORLD, &request);
	MPI_Probe(MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, &status);
	MPI_Get_count(&status, MPI_BYTE, &count);
	CHECK(count == size && status.MPI_SOURCE == right);
	MPI_Recv(in, LARGEST, MPI_BYTE, right, 2, MPI_COMM_WORLD, &status);
	MPI_Wait(&request, &status);
	check(right, size);
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Isend(out, size, MPI_BYTE, right, 3, MPI_COMM_WORLD, &request);
	MPI_Mprobe(left, MPI_ANY_TAG, MPI_COMM_WORLD, &message, &status);
	MPI_Mrecv(in, size, MPI_BYTE, &message, &status);
	MPI_Wait(&request, &status);
	check(left, size);
}

static void collectives(int size)
{
	const int each = size / ranks, words = size / 4;
	int32_t *mine = (int32_t *)out, *sums = (int32_t *)in;

	fill(size);
	MPI_Alltoall(out, each, MPI_BYTE, in, each, MPI_BYTE, MPI_COMM_WORLD);
	for (int i = 0; i < each * ranks; i++)
		CHECK(in[i] == byte_of(i / each, size, rank * each + i % each));
	memcpy(in, out, (size_t)size);
	MPI_Bcast(in, size, MPI_BYTE, 1, MPI_COMM_WORLD);
	check(1, size);
	for (int i = 0; i < words; i++)
		mine[i] = i + rank;
	MPI_Allreduce(mine, sums, words, MPI_INT32_T, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < words; i++)
		CHECK(sums[i] == ranks * i + ranks * (ranks - 1) / 2);
}

static void put_and_get(void)
{
	static uint8_t exposed[LARGEST];
	MPI_Win window;

	MPI_Win_create(exposed, LARGEST, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	for (size_t i = 1; i < sizeof(sizes) / sizeof(*sizes); i++) {
		fill(sizes[i]);
		MPI_Win_fence(0, window);
		MPI_Put(out, sizes[i], MPI_BYTE, right, 0, sizes[i], MPI_BYTE, window);
		MPI_Win_fence(0, window);
		MPI_Get(in, sizes[i], MPI_BYTE, left, 0, sizes[i], MPI_BYTE, window);
		MPI_Win_fence(0, window);
		check((left + ranks - 1) % ranks, sizes[i]);
	}
	MPI_Win_free(&window);
}

/* All ranks add to one word, draw tickets from another, and race to swap a third. */
static void atomics(void)
{
	static int64_t words[3];
	const int64_t one = 1, nobody = 0, me = rank + 1, total = 50L * ranks;
	int64_t ticket, results[2] = { 0 };
	MPI_Win window;

	MPI_Win_create(words, sizeof(words), sizeof(*words), MPI_INFO_NULL, MPI_COMM_WORLD,
		       &window);
	MPI_Win_lock_all(0, window);
	for (int i = 0; i < 50; i++) {
		MPI_Accumulate(&one, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, MPI_SUM, window);
		MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, 1, MPI_SUM, window);
		MPI_Win_flush(0, window);
		results[0] += ticket;
	}
	/* Open MPI 4.1 crashes, on any provider, if a rank swaps with itself. */
	ticket = me;
	if (rank)
		MPI_Compare_and_swap(&me, &nobody, &ticket, MPI_INT64_T, 0, 2, window);
	MPI_Win_unlock_all(window);
	results[1] = ticket == nobody;
	// NOLINTNEXTLINE(performance-no-int-to-ptr)
	MPI_Allreduce(MPI_IN_PLACE, results, 2, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
	MPI_Win_free(&window);
	CHECK(results[0] == total * (total - 1) / 2 && results[1] == 1 &&
	      (rank || words[0] == total));
}

static void use_gpu(void)
{
	void *context;

	CHECK((cuda = dlopen("libcuda.so.1", RTLD_NOW)));
	CUDA(cuInit, (unsigned int), 0);
	CUDA(cuDevicePrimaryCtxRetain, (void **, int), &context, 0);
	CUDA(cuCtxSetCurrent, (void *), context);
	CUDA(cuMemAlloc_v2, (uint8_t **, size_t), &out, LARGEST);
	CUDA(cuMemAlloc_v2, (uint8_t **, size_t), &in, LARGEST);
}

static void exercise_everything(void)
{
	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
		pass_around(sizes[i]);
		if (!cuda)
			collectives(sizes[i]);
	}
	if (!cuda) {
		put_and_get();
		atomics();
	}
}

/* An even rank and the next one signal to each other through files, which takes no MPI call. */
static const char *file_of(const char *event)
{
	static char name[64];

	snprintf(name, sizeof(name), "%s-%d.signal", event, rank / 2);
	return name;
}

static void announce(const char *event)
{
	FILE *file = fopen(file_of(event), "w");

	CHECK(file && !fclose(file));
}

static void compute_until(const char *event)
{
	for (int waits = 0; access(file_of(event), F_OK); waits++) {
		CHECK(waits < 3000);
		usleep(10000);
	}
}

static void pass_numbers(long count)
{
	for (long i = 0, number = -1; i < count; i++) {
		if (rank % 2) {
			MPI_Recv(&number, 1, MPI_LONG, left, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
			CHECK(number == i);
		} else {
			MPI_Send(&i, 1, MPI_LONG, right, 4, MPI_COMM_WORLD);
		}
	}
}

/* The sender's sends all return while their receiver computes. */
static void send_to_a_busy_rank(void)
{
	for (int i = 0; i < 5; i++)
		MPI_Barrier(MPI_COMM_WORLD);
	if (rank % 2) {
		announce("busy");
		compute_until("sent");
	} else {
		compute_until("busy");
		pass_numbers(BURST);
		announce("sent");
	}
}

/* The sender is long in MPI_Finalize() when its receiver comes back. */
static void finalize_early(void)
{
	send_to_a_busy_rank();
	if (rank % 2) {
		sleep(2);
		pass_numbers(BURST);
	}
}

/* The sender makes no MPI call until its receiver has everything. */
static void compute_after_a_burst(void)
{
	send_to_a_busy_rank();
	if (rank % 2) {
		pass_numbers(BURST);
		announce("received");
	}
	compute_until("received");
}

static void compute_after_the_first_send(void)
{
	pass_numbers(1);
	if (rank % 2)
		announce("received");
	compute_until("received");
}

static void share_a_window(MPI_Comm node, int local_rank, int sharing)
{
	MPI_Win window;
	MPI_Aint size;
	int *mine, *theirs, unit;

	MPI_Win_allocate_shared(sizeof(int), 1, MPI_INFO_NULL, node, &mine, &window);
	MPI_Win_fence(0, window);
	*mine = rank;
	MPI_Win_fence(0, window);
	for (int other = 0; other < sharing; other++) {
		MPI_Win_shared_query(window, other, &size, &unit, &theirs);
		CHECK(*theirs == rank - local_rank + other);
	}
	MPI_Win_free(&window);
}

static void see_nodes(int sharing)
{
	const char *told = getenv("OMPI_COMM_WORLD_LOCAL_RANK");
	char name[MPI_MAX_PROCESSOR_NAME], expected[32];
	int local_rank, size;
	MPI_Comm node;

	MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
	MPI_Comm_size(node, &size);
	MPI_Comm_rank(node, &local_rank);
	CHECK(size == sharing && local_rank == rank % sharing);
	told = told ? told : getenv("MPI_LOCALRANKID");
	CHECK(told && strtol(told, NULL, 10) == local_rank);
	snprintf(expected, sizeof(expected), "efasim-%d", rank / sharing);
	CHECK(!MPI_Get_processor_name(name, &size) && !strcmp(name, expected));
	CHECK(!gethostname(name, sizeof(name)) && !strcmp(name, expected));
	share_a_window(node, local_rank, sharing);
	MPI_Comm_free(&node);
	exercise_everything();
}

/* Rank 0 tells two spawned ranks a number. They say nothing, and end here. */
static void spawn(char **words)
{
	MPI_Comm parent, children;
	int number = 0;

	MPI_Comm_get_parent(&parent);
	if (parent != MPI_COMM_NULL) {
		MPI_Bcast(&number, 1, MPI_INT, 0, parent);
		CHECK(number == 7);
		exit(MPI_Finalize());
	}
	number = 7;
	MPI_Comm_spawn(words[0], words + 1, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children,
		       MPI_ERRCODES_IGNORE);
	MPI_Bcast(&number, 1, MPI_INT, rank ? MPI_PROC_NULL : MPI_ROOT, children);
}

int main(int count, char **words)
{
	const char *mode = count > 1 ? words[1] : "";

	if (!strcmp(mode, "gpu"))
		use_gpu();
	MPI_Init(&count, &words);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	left = (rank + ranks - 1) % ranks;
	right = (rank + 1) % ranks;
	if (!strcmp(mode, "finalize"))
		finalize_early();
	else if (!strcmp(mode, "burst"))
		compute_after_a_burst();
	else if (!strcmp(mode, "first"))
		compute_after_the_first_send();
	else if (!strcmp(mode, "spawn"))
		spawn(words);
	else if (!strcmp(mode, "nodes") && count > 2)
		see_nodes((int)strtol(words[2], NULL, 10));
	else
		exercise_everything();
	if (strcmp(mode, "finalize") != 0)
		MPI_Barrier(MPI_COMM_WORLD);
	if (rank == 1)
		printf("%d ranks checked everything\n", ranks);
	return MPI_Finalize();
}
