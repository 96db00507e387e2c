/* SPDX-License-Identifier: BSD-2-Clause */
/* The checks of `efasim doctor`. Each returns its result, and prints nothing. */
#ifndef TOOLS_DOCTOR_CHECKS_H
#define TOOLS_DOCTOR_CHECKS_H

#include "tools/check.h"
#include "tools/survey.h"

struct check check_nic(const struct nic_summary *nic);
struct check check_down_port(const struct nic_summary *nic);

/* Says why the list of NICs is empty. */
struct check check_missing_nics(const struct nic_list *list);

struct check check_libfabric(void);

/* Whether efakit's provider works. With @simulated, the machine has no EFA to try it on. */
struct check check_provider(bool simulated);

/* Whether a program that starts in this environment loads efakit's provider. */
struct check check_selection(void);

struct check check_memlock(bool simulated);
struct check check_ptrace(void);
struct check check_dev_shm(void);
struct check check_p2p(bool simulated, int gpu);

#endif
