/* SPDX-License-Identifier: BSD-2-Clause */
/* The command line of a measurement: MODE [NAME=VALUE]... */
#ifndef BENCH_SETTINGS_H
#define BENCH_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define MAX_SIZES 64

/* The table in settings.c describes each setting. */
struct settings {
	const char *fabric, *operation, *threading, *peer, *domain, *listen, *connect;
	long count, gpu, addresses, other_tags, senders, endpoints, scale, masks;
	size_t sizes[MAX_SIZES], size_count, max_size;
	bool tagged;	  /* the fabric has tagged messages */
	bool is_directed; /* the mode needs FI_DIRECTED_RECV */
};

extern struct settings settings;

struct mode {
	const char *name;
	void (*run)(void);
	const char *help;
};

/*
 * Fills in the settings, and runs the mode that the first argument names. Returns the exit status.
 */
int run_mode(int argc, char **argv, const struct mode *modes, size_t mode_count);

#endif
