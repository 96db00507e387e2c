/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A hardware counter: two words, of successes and of errors, that the NIC itself adds to. The
 * functions here are thread-safe, and return 0 or a negative error.
 */
#ifndef NIC_HW_COUNTER_H
#define NIC_HW_COUNTER_H

#include "compat/gda.h"
#include "nic/nic.h"

/* The type is never defined: the pointer is libibverbs' own. */
struct hw_counter;

/* Fails unless the NIC and rdma-core have counters. */
int hw_counter_check_support(const struct nic *nic);

/* libefa supplies each word that @memory does not give. */
int hw_counter_open(const struct nic *nic, const struct gda_counter_init_attr *memory,
		    struct hw_counter **counter);

/* The counter's QPs must have been closed. */
void hw_counter_close(const struct nic *nic, struct hw_counter *counter);

/* Fails for a word that the CPU has no pointer to. */
int hw_counter_read(struct hw_counter *counter, enum counter_value which, uint64_t *value);

/* Sets one word to @value, or with @adds, adds @value to it. */
int hw_counter_change(struct hw_counter *counter, enum counter_value which, bool adds,
		      uint64_t value);

#endif
