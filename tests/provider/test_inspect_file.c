// SPDX-License-Identifier: BSD-2-Clause
/* The file that `efasim inspect` reads: who may read it, its size, and damage to it. */
#include "provider/inspect/subject.h"

#include "include/inspect_layout.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define BURST 20000
#define NOBODY 65534

static size_t file_bytes(void)
{
	struct stat status;

	OK(stat(file_path(), &status));
	return (size_t)status.st_blocks * 512;
}

static void check_a_forked_child(void)
{
	const pid_t child = fork_or_fail();
	int status;

	if (!child) {
		const bool had_file = file_path();

		fi_cancel(&node.ep->fid, context_for(0));
		fi_close(&node.ep->fid);
		_exit(had_file);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_runs(INSPECT " %d", pids[0]);
	assert_says("receive     tag 0x700 (ignoring 0xff) from any peer, room for 100 B\n");
}

/* Only root can become another user. It runs the tool by descriptor, as its path may be closed. */
static void check_another_user(void)
{
	char tool[4096], pid[16], text[256] = "";
	int ends[2], status;
	pid_t child;

	snprintf(tool, sizeof(tool), "%s/../tools/inspect", tests_folder());
	snprintf(pid, sizeof(pid), "%d", getpid());
	OK(pipe(ends));
	child = fork_or_fail();
	if (!child) {
		const int fd = open(tool, O_RDONLY);

		dup2(ends[1], STDERR_FILENO);
		if (setuid(NOBODY))
			_exit(0);
		fexecve(fd, (char *[]){ tool, pid, NULL }, (char *[]){ NULL });
		_exit(127);
	}
	close(ends[1]);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(read(ends[0], text, sizeof(text) - 1) >= 0);
	close(ends[0]);
	if (status)
		assert_non_null(strstr(text, "you may not read it"));
	assert_true(status || geteuid() || shell("setpriv --reuid %d true", NOBODY));
}

static void check_a_burst(void)
{
	const size_t before = file_bytes();

	for (int i = 0; i < BURST; i++)
		POST(fi_tinject(node.ep, secret, 8, node.peer, 5));
	await_count("deepest.unexpected", BURST);
	assert_true(file_bytes() > BURST * sizeof(struct inspect_entry));
	assert_runs(INSPECT " %d", pids[0]);
	assert_says_that("and %d more\n", BURST - 10);
	for (int i = 0; i < BURST; i++) {
		post_receive(5, 0, node.peer, 1);
		await(context_for(1));
	}
	assert_true(file_bytes() <= before + 256 * KIB + 4 * (size_t)getpagesize());
}

static void the_file_is_private_and_shrinks(void)
{
	open_alone();
	post_receive(0x700, 0xff, FI_ADDR_UNSPEC, 0);
	assert_runs("efasim inspect --interval 0.01 --limit 0 | grep '^process %d '", pids[0]);
	check_a_forked_child();
	check_another_user();
	check_a_burst();
}

/* A limit on file sizes leaves room for only the first chunk of the file. */
static void traffic_needs_no_file(void)
{
	struct rlimit limit;

	open_alone();
	OK(getrlimit(RLIMIT_FSIZE, &limit));
	post_receive(4, 0, node.peer, 0);
	POST(fi_tinject(node.ep, secret, 8, node.peer, 4));
	await(context_for(0));
	OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 64 * KIB, limit.rlim_max }));
	for (size_t i = 0; i < 1000; i++)
		post_receive(5, 0, node.peer, i);
	OK(setrlimit(RLIMIT_FSIZE, &limit));
	assert_runs(INSPECT " %d", pids[0]);
	assert_says("The process had no memory to show all of the following.\n");
	for (size_t i = 0; i < 1000; i++) {
		POST(fi_tinject(node.ep, secret, 8, node.peer, 5));
		await(context_for(i));
	}
	assert_int_equal(provider_count("eager.received"), 1001);
	assert_int_equal(provider_count("deepest.receives"), 1000);
}

/* Each word is often small, so that kinds, numbers and keys agree by chance. */
static void fill_with_nonsense(uint64_t *words, size_t count, unsigned int seed)
{
	for (size_t i = 0; i < count; i++) {
		const uint64_t wild = (uint64_t)rand_r(&seed) << 33 ^ (uint64_t)rand_r(&seed) * 5;

		words[i] = rand_r(&seed) % 4 ?
				   (wild & 0x0101010101010101 & (wild >> 1)) | wild % 5 :
				   wild;
		if (i % 8 < 2 && rand_r(&seed) % 8)
			words[i] = wild % 5;
	}
}

static void the_reader_trusts_nothing(void)
{
	const size_t size = 64 * INSPECT_BLOCK_SIZE;
	const int fd = memfd_create(INSPECT_FILE_NAME, MFD_CLOEXEC);
	struct inspect_header *header;

	assert_int_equal(shell(INSPECT " 2147483647"), 1);
	assert_says("process 2147483647: there is no such process");
	assert_int_equal(shell(INSPECT " $$"), 1);
	assert_says("it has no endpoint of efakit's provider");
	assert_int_equal(shell(INSPECT " 12x"), 2);
	assert_says("a process is named by its id, not '12x'");
	assert_int_equal(shell(INSPECT " --count 2 $$"), 2);
	assert_says("--count needs --watch");
	assert_int_equal(shell(INSPECT " %d", getpid()), 1);
	assert_says("is damaged");
	OK(ftruncate(fd, (off_t)size));
	header = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	for (unsigned int seed = 0; seed < 4; seed++) {
		fill_with_nonsense((uint64_t *)header, size / sizeof(uint64_t), seed);
		*header = (struct inspect_header){ INSPECT_MAGIC, INSPECT_VERSION };
		assert_runs(INSPECT " %d | tr -d '\\n -~' | wc -c", getpid());
		assert_string_equal(command_output, "0\n");
		assert_runs(INSPECT " --json --limit 1 %d", getpid());
		assert_says("\"receives\": [\n");
		json_decref(printed_json());
	}
	header->version++;
	assert_int_equal(shell(INSPECT " %d", getpid()), 1);
	assert_says("another release of efakit");
}

static const struct scenario scenarios[] = {
	ALONE(the_file_is_private_and_shrinks),
	ALONE(traffic_needs_no_file),
	ALONE(the_reader_trusts_nothing),
};

RUN_SCENARIOS(scenarios)
