// SPDX-License-Identifier: BSD-2-Clause
#include "sleeper.h"

#include <signal.h>
#include <sys/syscall.h>

static void *sleeper_run(void *argument)
{
	struct sleeper *sleeper = argument;

	sleeper->thread_id = (int)syscall(SYS_gettid);
	sleeper->result = sleeper->call();
	sleeper->has_returned = true;
	return NULL;
}

static bool sleeper_is_asleep(const struct sleeper *sleeper)
{
	char path[64], state = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", sleeper->thread_id);
	file = fopen(path, "r");
	if (!file)
		return false;
	if (fscanf(file, "%*s (%*[^)]) %c", &state) != 1)
		state = 0;
	fclose(file);
	return state == 'S';
}

/* A thread may also sleep briefly on its way into the call, so it must be seen so several times. */
void sleeper_start(struct sleeper *sleeper, long (*call)(void))
{
	*sleeper = (struct sleeper){ .call = call };
	OK(pthread_create(&sleeper->thread, NULL, sleeper_run, sleeper));
	for (int seen = 0; seen < 3 && !sleeper->has_returned; usleep(1000))
		seen += sleeper_is_asleep(sleeper);
}

long sleeper_join(struct sleeper *sleeper)
{
	OK(pthread_join(sleeper->thread, NULL));
	return sleeper->result;
}

static void ignore_signal(int number)
{
}

long sleeper_interrupt(struct sleeper *sleeper)
{
	OK(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore_signal }, NULL));
	for (; !sleeper->has_returned; usleep(1000))
		pthread_kill(sleeper->thread, SIGUSR1);
	return sleeper_join(sleeper);
}
