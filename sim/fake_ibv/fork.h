/* SPDX-License-Identifier: BSD-2-Clause */
/* What fork() does to registered host memory. */
#ifndef SIM_FORK_H
#define SIM_FORK_H

#include "fake_ibv/nic.h"

/* For each host registration, as it begins and as it ends. */
void fork_note_pinned(void *address, size_t length, bool pinned);

#endif
