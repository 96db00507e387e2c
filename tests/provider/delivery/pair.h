/* SPDX-License-Identifier: BSD-2-Clause */
/* The two ranks of a delivery test: how they meet, wait, part, and hear of endpoint errors. */
#ifndef TESTS_PAIR_H
#define TESTS_PAIR_H

#include "support/node.h"

#include <signal.h>

#define A_WHILE 0.1 /* in seconds; longer than the guard's lease and the short time-out */

#define SHORT_TIMEOUT(base) base "\n[timing]\ntimeout_ms = 20"
#define STOCK_AT(end, release) .stock[end] = true, BOTH(release)
#define SHM(release) .one_node = true, BOTH(release)
#define KILLED(victim) .ends_by_signal[victim] = SIGKILL
#define AGAINST_STOCK(function, ...)                                  \
	SCENARIO(function, STOCK_AT(1, LIBFABRIC_1_22), __VA_ARGS__), \
		SCENARIO(function, STOCK_AT(1, LIBFABRIC_2_6), __VA_ARGS__)

/*
 * A scenario's variant is a list of words with commas between them, which may be followed by a
 * space and more variables. The word "gpu" adds GPU memory to each batch, and "killed" makes
 * leave() a death. "domain-eq" binds the event queue to the domain, and "no-eq" opens none.
 */
#define VARIANT(words) .environment = "VARIANT=" words
bool variant_has(const char *word);

bool has_stock_rank(void);

/* Before 2.5, shm takes nothing more once a small delivery-complete send is behind a large one. */
bool shm_completes_in_order(void);

extern uint8_t peer_name[sizeof(node.name)];

/* Opens the global node with an event queue, and learns the other rank's name. */
void open_and_learn_name(void);

/* Opens the global node and inserts the other rank. Neither rank has polled on return. */
void open_and_insert(void);
void connect_and_shake_hands(void);

void remove_peer(void);
void insert_peer(void);

/* Inserts a second address on the peer's NIC, so that its address handle outlives a removal. */
void keep_the_address_handle(void);

/* In these exchanges, this rank makes no call into libfabric. */
void exchange_without_polling(void *data, size_t size);
void barrier_without_polling(void);

/* One rank closes its endpoint or dies in leave(), while the other is in await_departure(). */
void leave(void);
void await_departure(void);

/* Repeats @step until @condition holds, and fails the test long before its time limit. */
#define UNTIL(condition, step)                                          \
	for (const double start_ = seconds_now(); !(condition); (step)) \
	check_patience(start_, #condition)

void check_patience(double start, const char *condition);

/* UNTIL() calls this function before it fails the test. */
extern void (*on_impatience)(void);

/* Counts this rank's endpoint errors so far: in its event queue, or else on standard error. */
size_t endpoint_errors(void);

/* The text of the last error that endpoint_errors() has counted. */
extern char last_endpoint_error[512];

/* Counts the lines that the provider of either rank has printed and that contain @text. */
size_t lines_printed(const char *text);

/* Each numbered message is a word that holds its number. They go from rank 0 to rank 1. */
#define MOST_NUMBERS 16384
void send_numbers(size_t first, size_t count);
void inject_numbers(size_t first, size_t count);
void post_receives_for_numbers(size_t first, size_t count);

/* Waits for the completions of that many numbers, and checks each number that was received. */
void await_numbers(size_t count);

#endif
