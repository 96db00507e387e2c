// SPDX-License-Identifier: BSD-2-Clause
#include "harness.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#define TIME_LIMIT 120

char command_output[COMMAND_OUTPUT_SIZE];

double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

unsigned int time_limit(void)
{
	const char *limit = getenv("EFAKIT_TEST_SECONDS");

	return limit ? (unsigned int)strtoul(limit, NULL, 10) : TIME_LIMIT;
}

static uint64_t pattern_word(uint64_t seed, size_t index)
{
	const uint64_t word = (seed * 0x9e3779b97f4a7c15 + index + 1) * 0xbf58476d1ce4e5b9;

	return word ^ word >> 29;
}

void fill_pattern(void *bytes, size_t size, uint64_t seed)
{
	for (size_t at = 0; at + 8 <= size; at += 8)
		memcpy((char *)bytes + at, &(uint64_t){ pattern_word(seed, at / 8) }, 8);
	if (size % 8)
		memcpy((char *)bytes + size / 8 * 8, &(uint64_t){ pattern_word(seed, size / 8) },
		       size % 8);
}

void assert_pattern(const void *bytes, size_t size, uint64_t seed)
{
	for (size_t at = 0; at < size; at += 8) {
		uint64_t expected = pattern_word(seed, at / 8), found = expected;

		if (size - at >= 8)
			memcpy(&found, (const char *)bytes + at, 8);
		else
			memcpy(&found, (const char *)bytes + at, size - at);
		if (found != expected)
			fail_msg("the data is wrong at byte %zu of %zu (seed %llu)", at, size,
				 (unsigned long long)seed);
	}
}

void forbid_system_call(long number)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = { COUNT_OF(rules), rules };

	assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
	assert_int_equal(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}

bool kernel_allows_userfaultfd(void)
{
	const int user_mode_only = 1, fd = (int)syscall(SYS_userfaultfd, user_mode_only);

	return fd >= 0 && !close(fd);
}

int shell(const char *format, ...)
{
	char command[4096];
	va_list arguments;
	FILE *output;
	int status;

	va_start(arguments, format);
	vsnprintf(command, sizeof(command), format, arguments);
	va_end(arguments);
	setenv("EFAKIT_COMMAND", command, 1);
	snprintf(command, sizeof(command), "exec timeout -s KILL %u sh -c \"$EFAKIT_COMMAND\" 2>&1",
		 time_limit());
	// NOLINTNEXTLINE(cert-env33-c): the shell is what is being asked for
	output = popen(command, "r");
	assert_non_null(output);
	command_output[fread(command_output, 1, COMMAND_OUTPUT_SIZE - 1, output)] = '\0';
	status = pclose(output);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int free_port(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	const int fd = socket(AF_INET, SOCK_STREAM, 0);

	assert_int_equal(bind(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	assert_int_equal(
		getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }), 0);
	close(fd);
	return ntohs(address.sin_port);
}

static struct {
	pid_t owner;
	char *folder;
	const pid_t *ranks;
} temporary;

/* The rank has two seconds to end on SIGTERM, on which shm removes its own files. */
static void end_rank(pid_t pid)
{
	for (int i = 0; pid > 0 && !waitpid(pid, NULL, WNOHANG); i++) {
		if (!i || i == 200)
			kill(pid, i ? SIGKILL : SIGTERM);
		usleep(10000);
	}
}

static void clean_up_and_end(int number)
{
	const int error = errno;

	if (getpid() == temporary.owner) {
		pid_t remover;

		for (int i = 0; temporary.ranks && i < 2; i++)
			end_rank(temporary.ranks[i]);
		if (!posix_spawnp(&remover, "rm", NULL, NULL,
				  (char *[]){ "rm", "-rf", temporary.folder, NULL }, environ))
			waitpid(remover, NULL, 0);
	}
	signal(number, SIG_DFL);
	raise(number);
	errno = error;
}

bool make_temporary_folder(char *template, const pid_t ranks[2])
{
	/* A program gets SIGPIPE when the runner that reads its output has been interrupted. */
	static const int signals[] = { SIGHUP, SIGINT, SIGPIPE, SIGTERM };
	struct sigaction action = { .sa_handler = clean_up_and_end }, old;

	temporary.owner = getpid();
	temporary.folder = template;
	temporary.ranks = ranks;
	sigfillset(&action.sa_mask);
	for (size_t i = 0; i < COUNT_OF(signals); i++)
		if (!sigaction(signals[i], NULL, &old) && old.sa_handler != SIG_IGN)
			sigaction(signals[i], &action, NULL);
	return mkdtemp(template);
}

static char own_folder[] = "/tmp/efakit-test-XXXXXX";

int enter_folder(void **state)
{
	/* The commands that these tests run are not checked for leaks. */
	return !make_temporary_folder(own_folder, NULL) || chdir(own_folder) ||
	       setenv("LSAN_OPTIONS", "detect_leaks=0", 1);
}

int remove_folder(void **state)
{
	return shell("cd / && rm -rf %s", own_folder);
}

void need_program(const char *name, const char *package)
{
	if (shell("command -v %s", name))
		skip_without(package);
}

void skip_always_without(const char *what)
{
	print_message("skipped: this needs %s\n", what);
	skip();
}

void skip_without(const char *what)
{
	if (getenv("EFAKIT_TEST_NO_SKIP"))
		fail_msg("%s is missing, and no skip is allowed", what);
	skip_always_without(what);
}

const char *tests_folder(void)
{
	static char folder[PATH_MAX];

	if (!*folder && readlink("/proc/self/exe", folder, sizeof(folder) - 1) > 0)
		*strrchr(folder, '/') = '\0';
	return folder;
}

#ifdef __SANITIZE_ADDRESS__
#define ALLOCATOR_SURVIVES_FORK false
#else
#define ALLOCATOR_SURVIVES_FORK true
#endif

static int running_threads(void)
{
	int count = 0;
	glob_t tasks;

	assert_int_equal(glob("/proc/self/task/*/stat", 0, NULL, &tasks), 0);
	for (size_t i = 0; i < tasks.gl_pathc; i++) {
		FILE *file = fopen(tasks.gl_pathv[i], "re");
		char state = 'S';

		if (file && fscanf(file, "%*[^)]) %c", &state) == 1)
			count += state == 'R' || state == 'D';
		if (file)
			fclose(file);
	}
	globfree(&tasks);
	return count;
}

/*
 * The address sanitizer's allocator stays locked in a child if another thread was inside it, as one
 * that is just starting is. So under it, other threads get up to two seconds to fall asleep.
 */
pid_t fork_or_fail(void)
{
	pid_t pid;

	for (int i = 0; !ALLOCATOR_SURVIVES_FORK && i < 200 && running_threads() > 1; i++)
		usleep(10000);
	pid = fork();
	if (pid < 0)
		fail_msg("fork: %s", strerror(errno));
	return pid;
}
