/* SPDX-License-Identifier: BSD-2-Clause */
/* Two ranks on efa-direct with short queues, and the settings that the GDA suites run them in. */
#ifndef TESTS_GDA_SETUP_H
#define TESTS_GDA_SETUP_H

#include "provider/gda/kernel.h"

#define DEPTH 32
#define BATCH 8
#define PIECE ((size_t)256)
#define PIECES 200 /* several laps of each ring */
#define SIZE (PIECES * PIECE)
#define SMALL_CQ 128

extern struct buffer buffer;
extern struct remote remote;
extern struct queues queues;

/* Connects the global node, and sets @buffer to SIZE bytes of its own and @remote to the peer's. */
void connect_for_gda(void (*before_enabling)(struct fid_ep *endpoint));

#define ON_VERBS .environment = "FI_EFA_USE_DATA_PATH_DIRECT=0"
#define WITH_STOCK(function, release, ...)                                                         \
	SCENARIO(function, .stock = { true, false }, BOTH(release), __VA_ARGS__),                  \
		SCENARIO(function, .stock = { false, true }, BOTH(release), .verbs = NEWEST_VERBS, \
			 __VA_ARGS__)
#define ON_OURS(function, ...)           \
	SCENARIO(function, __VA_ARGS__), \
		SCENARIO(function, .direct = true, .verbs = NEWEST_VERBS, __VA_ARGS__)
#define COUNTING .profile = "p5en"

#endif
