/* SPDX-License-Identifier: BSD-2-Clause */
/* The checks of `efasim selftest`. Each returns its result, and prints nothing. */
#ifndef TOOLS_SELFTEST_CHECKS_H
#define TOOLS_SELFTEST_CHECKS_H

#include "tools/check.h"
#include "tools/survey.h"

/* What is the same for all checks of a run. */
struct selftest_settings {
	char rendezvous[320]; /* "listen=..." or "connect=..."; "" forks the peer on this machine */
	bool expects_gpudirect;
	int seconds; /* the time limit of each run of a helper */
};

/* What one check runs on. */
struct selftest_target {
	const struct nic_summary *nic;
	bool direct; /* the fabric is efa-direct, and not efa */
	int gpu;     /* or NO_GPU for host memory */
};

const char *target_fabric(const struct selftest_target *target);

/* Checks every byte of each kind of operation, from efakit's provider to the provider @peer. */
struct check check_data(const struct selftest_settings *settings,
			const struct selftest_target *target, enum helper_provider peer);

/* Streams 1 MiB messages with each provider. A missing figure is only a note. */
struct check check_bandwidth(const struct selftest_settings *settings,
			     const struct selftest_target *target);

#endif
