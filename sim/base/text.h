/* SPDX-License-Identifier: BSD-2-Clause */
/* Reading what people type: numbers, sizes, yes and no, and names that are nearly right. */
#ifndef SIM_TEXT_H
#define SIM_TEXT_H

#include "base/common.h"

/* Cuts white space from both ends, in place. */
char *efasim_trim(char *text);

/* Makes @text safe to show, in place: what is not UTF-8, or is a control character, becomes '?'. */
char *efasim_printable(char *text);

/* Names are equal whatever their letter case, and '-' equals '_'. */
bool efasim_same_name(const char *a, const char *b);

/* Parses a whole number in [low, high], decimal or 0x hexadecimal. */
int efasim_parse_number(const char *text, uint64_t low, uint64_t high, uint64_t *value,
			struct sim_error *error);

/*
 * Parses a size: a whole number that may end in K, M, G or T (powers of 1024), with or without "B"
 * or "iB".
 */
int efasim_parse_size(const char *text, uint64_t low, uint64_t high, uint64_t *value,
		      struct sim_error *error);

int efasim_parse_probability(const char *text, double *value, struct sim_error *error);
int efasim_parse_flag(const char *text, bool *value, struct sim_error *error);

/* Finds the valid name nearest to a mistyped one. Set @typed, offer every name, then refuse. */
struct sim_guess {
	const char *typed;
	char nearest[96];
	size_t distance;
	bool is_near;
	char known[200]; /* all the names, unless @known_length shows that they did not fit */
	size_t known_length;
};

void efasim_guess_offer(struct sim_guess *guess, const char *name);

/*
 * Says "unknown <what> 'typed'; did you mean 'nearest'?", or lists the names if they are few and
 * none is near. Returns -EINVAL.
 */
int efasim_guess_refuse(const struct sim_guess *guess, const char *what, struct sim_error *error);

/*
 * Looks @name up in an array of structs that each begin with a name; entries without one are
 * skipped. Returns its index, or -EINVAL with the nearest name in @error.
 */
int efasim_find_name(const char *name, const void *table, size_t count, size_t stride,
		     const char *what, struct sim_error *error);

#define SIM_FIND_NAME(name, table, what, error) \
	efasim_find_name(name, table, ARRAY_SIZE(table), sizeof((table)[0]), what, error)

#endif
