/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Two endpoints on two NICs of one process, so that a scenario decides exactly which makes
 * progress. The global node sends from the first half of the memory, and the target receives in
 * the second.
 */
#ifndef TESTS_LOOP_H
#define TESTS_LOOP_H

#include "support/traffic.h"

#define ANY FI_ADDR_UNSPEC
#define MEMORY_SIZE (256 * KIB)
#define RECEIVED 1000 /* the first of the contexts and words that receives use */

#define VERBS "FI_EFA_USE_DATA_PATH_DIRECT=0"
#define CHECKED "EFASIM_CHECK=yes"

extern struct node target;
extern uint8_t *memory, *target_memory;
extern struct fid_mr *source_mr, *target_mr;
extern void *source_desc, *target_desc;

bool has_setting(const char *setting);
bool is_on_verbs(void);
uint64_t *word_at(size_t index);
ssize_t try_send(struct fid_ep *from, fi_addr_t to, size_t index, uint64_t value, uint64_t flags);
void send_word(size_t index, uint64_t value, uint64_t flags);

/* With @split, the word is received in two halves, which take two descriptors. */
void receive_on(struct fid_ep *endpoint, void *desc, size_t index, bool split, uint64_t flags);

void receive_word(size_t index, uint64_t flags);
void await_word(size_t index, uint64_t value);
void pass_word(uint64_t value);
ssize_t try_write(const void *bytes, size_t size, void *desc, uint64_t key, uint64_t data,
		  uint64_t flags);
void write_with_data(size_t size, uint64_t data);

/* The target gets the settings that the scenario has given the global node. */
void loop_open(void);

void loop_close(void);

/* Reads one CQ and no other, until it has given @count entries or @seconds have passed. */
size_t read_one_cq(const struct node *from, size_t count, double seconds);

#define ON_BOTH_BACK_ENDS(function, ...)                      \
	ALONE(function, .environment = CHECKED, __VA_ARGS__), \
		ALONE(function, .environment = CHECKED " " VERBS, __VA_ARGS__)
#define EVERYWHERE(function, ...)                 \
	ON_BOTH_BACK_ENDS(function, __VA_ARGS__), \
		ON_BOTH_BACK_ENDS(function, .direct = true, __VA_ARGS__)

/* Each scenario chooses its own back end, whichever the other tests are being run on. */
int run_on_chosen_back_ends(int argc, char **argv, const struct scenario *scenarios, size_t count);

#define RUN_ON_CHOSEN_BACK_ENDS(scenarios)                                                  \
	int main(int argc, char **argv)                                                     \
	{                                                                                   \
		return run_on_chosen_back_ends(argc, argv, scenarios, COUNT_OF(scenarios)); \
	}

#endif
