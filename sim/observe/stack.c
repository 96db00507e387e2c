// SPDX-License-Identifier: BSD-2-Clause
#include "observe/stack.h"

#include "base/paths.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void efasim_stack_take(struct sim_stack *stack, const char *call)
{
	stack->call = call;
	stack->depth = backtrace(stack->frames, ARRAY_SIZE(stack->frames));
}

uint64_t efasim_stack_hash(const struct sim_stack *stack)
{
	uint64_t hash = 0;

	for (int i = 0; i < stack->depth; i++)
		hash = sim_mix(hash + (uintptr_t)stack->frames[i]);
	return hash;
}

/* Whether a file is the simulator's, rdma-core's, a sanitizer's or the C library's. */
static bool is_machinery(const char *path)
{
	static const char *const names[] = { "/libefasim", "/efakit/sim/", "/libc.so",
					     "/ld-linux",  "san.so",	   "/libibverbs.so",
					     "/libefa.so" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strstr(path, names[i]))
			return true;
	return false;
}

/* Writes what addr2line says of @offset in @path to @answer, which is empty on failure. */
static void run_addr2line(const char *path, uintptr_t offset, char *answer, size_t size)
{
	char place[24], *const bare_environment[] = { NULL };
	const char *const words[] = { "addr2line", "-Cfips", "-e", path, place, NULL };
	posix_spawn_file_actions_t actions;
	size_t length = 0;
	int ends[2];
	pid_t pid;

	snprintf(place, sizeof(place), "%#lx", (unsigned long)offset);
	if (!pipe2(ends, O_CLOEXEC)) {
		posix_spawn_file_actions_init(&actions);
		posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
		posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
		if (posix_spawnp(&pid, words[0], &actions, NULL, (char *const *)words,
				 bare_environment))
			pid = 0;
		posix_spawn_file_actions_destroy(&actions);
		close(ends[1]);
		for (ssize_t got; (got = read(ends[0], answer + length, size - 1 - length)) > 0;)
			length += (size_t)got;
		close(ends[0]);
		if (pid)
			waitpid(pid, NULL, 0);
	}
	answer[length] = '\0';
}

static void print_frame(void *frame, FILE *out)
{
	char program[PATH_MAX], answer[1024], *rest = answer;
	struct link_map *object;
	const char *path;
	uintptr_t offset;
	Dl_info info;

	if (!dladdr1(frame, &info, (void **)&object, RTLD_DL_LINKMAP))
		return;
	path = object->l_name[0] ? object->l_name : realpath("/proc/self/exe", program);
	if (!path || is_machinery(path))
		return;
	/* A frame holds a return address, which may be on the line after the call. */
	offset = (uintptr_t)frame - object->l_addr - 1;
	run_addr2line(path, offset, answer, sizeof(answer));
	if (!strncmp(answer, "_start ", 7))
		return;
	if (!answer[0] || strstr(answer, "??")) {
		fprintf(out, "        %s%s%s+%#lx\n", info.dli_sname ? info.dli_sname : "",
			info.dli_sname ? " in " : "", path, (unsigned long)offset);
		return;
	}
	for (const char *line; (line = strsep(&rest, "\n")) && *line;)
		fprintf(out, "        %s\n",
			strstr(line, "by) ") ? strstr(line, "by) ") + 4 : line);
}

void efasim_stack_print(const struct sim_stack *stack, FILE *out)
{
	for (int i = 0; i < stack->depth; i++)
		print_frame(stack->frames[i], out);
}
