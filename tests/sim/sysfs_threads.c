// SPDX-License-Identifier: BSD-2-Clause
/* A user's program, to be built with a sanitizer: threads that first reach the node all at once. */
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

#define THREADS 3

static void *find_nic(void *found)
{
	char path[PATH_MAX];

	return realpath("/sys/class/infiniband/rdmap16s0/device", path) ? found : NULL;
}

int main(void)
{
	pthread_t threads[THREADS];
	int failures = 0;

	for (int i = 0; i < THREADS; i++)
		if (pthread_create(&threads[i], NULL, find_nic, threads))
			return 1;
	for (int i = 0; i < THREADS; i++) {
		void *found;

		failures += pthread_join(threads[i], &found) || !found;
	}
	return failures;
}
