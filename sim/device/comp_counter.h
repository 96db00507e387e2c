/* SPDX-License-Identifier: BSD-2-Clause */
/* The commands about completion counters. counting.h has the device's side of one. */
#ifndef SIM_COMP_COUNTER_H
#define SIM_COMP_COUNTER_H

#include "device/qp.h"

/* The place of one 64-bit word: an address of host memory, or an offset in a dma-buf. */
struct sim_word_place {
	bool in_dmabuf;
	int dmabuf;
	uint64_t address;
};

struct sim_comp_counter *
sim_comp_counter_create(struct sim_device *device,
			const struct sim_word_place places[SIM_COUNT_KINDS], const char *call);
int sim_comp_counter_destroy(struct sim_comp_counter *counter);

/* Sets one of the two counts to @value, or with @adds, adds @value to it. */
int sim_comp_counter_change(struct sim_comp_counter *counter, enum sim_count_kind kind, bool adds,
			    uint64_t value);

/* @operations has a bit for each enum sim_counted. The counter stays until @qp is destroyed. */
int sim_comp_counter_attach(struct sim_comp_counter *counter, struct sim_qp *qp,
			    uint32_t operations);

/* Runs the device before @call loads one of the counter's words, as it does around a poll. */
void sim_comp_counter_poll(struct sim_comp_counter *counter, const char *call);

#endif
