// SPDX-License-Identifier: BSD-2-Clause
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LONGEST_COMPARED 95

char *efasim_trim(char *text)
{
	size_t length;

	while (isspace((unsigned char)*text))
		text++;
	length = strlen(text);
	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	return text;
}

/* The length of the character at @at, or 0 if it is not one that XML and a terminal both take. */
static size_t printable_length(const unsigned char *at)
{
	static const uint32_t lowest[] = { 0, 0, 0xa0, 0x800, 0x10000 };
	const size_t length = (size_t)__builtin_clz(~((uint32_t)*at << 24));
	uint32_t code = *at & 0x7f >> smaller(length, 7);

	if (length < 2 || length > 4)
		return *at >= ' ' && *at < 0x7f;
	for (size_t i = 1; i < length; i++) {
		if (at[i] >> 6 != 2)
			return 0;
		code = code << 6 | (at[i] & 0x3f);
	}
	if (code < lowest[length] || code > 0x10ffff || code >> 11 == 0x1b || (code | 1) == 0xffff)
		return 0;
	return length;
}

char *efasim_printable(char *text)
{
	for (char *at = text; *at;) {
		const size_t length = printable_length((const unsigned char *)at);

		if (!length)
			*at = '?';
		at += larger(length, 1);
	}
	return text;
}

static int fold(char letter)
{
	return letter == '_' ? '-' : tolower((unsigned char)letter);
}

bool efasim_same_name(const char *a, const char *b)
{
	for (; *a && fold(*a) == fold(*b); a++, b++)
		;
	return !*a && !*b;
}

/* Reads the digits at the start of @text. Returns what follows them, or NULL if there are none. */
static const char *read_digits(const char *text, uint64_t *value)
{
	const bool hexadecimal = text[0] == '0' && (text[1] == 'x' || text[1] == 'X');
	char *rest;

	if (!isdigit((unsigned char)text[0]))
		return NULL;
	/* An overflow gives UINT64_MAX, which is outside every range that callers accept. */
	*value = strtoull(text, &rest, hexadecimal ? 16 : 10);
	return rest;
}

static int check_range(const char *text, uint64_t value, uint64_t low, uint64_t high,
		       struct sim_error *error)
{
	if (value >= low && value <= high)
		return 0;
	return efasim_refuse(error, "'%.40s' is out of range (%" PRIu64 " to %" PRIu64 ")", text,
			     low, high);
}

int efasim_parse_number(const char *text, uint64_t low, uint64_t high, uint64_t *value,
			struct sim_error *error)
{
	const char *rest = read_digits(text, value);

	if (!rest || *rest)
		return efasim_refuse(error,
				     "'%.40s' is not a whole number from %" PRIu64 " to %" PRIu64,
				     text, low, high);
	return check_range(text, *value, low, high, error);
}

/* Returns the power of two that a unit such as "MiB" stands for, or -1. */
static int unit_shift(const char *unit)
{
	static const char prefixes[] = "kmgt";
	const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;

	if (!prefix)
		return !*unit || !strcasecmp(unit, "b") ? 0 : -1;
	if (unit[1] && strcasecmp(unit + 1, "b") != 0 && strcasecmp(unit + 1, "ib") != 0)
		return -1;
	return 10 * (int)(prefix - prefixes + 1);
}

int efasim_parse_size(const char *text, uint64_t low, uint64_t high, uint64_t *value,
		      struct sim_error *error)
{
	const char *unit = read_digits(text, value);
	const int shift = unit ? unit_shift(unit + strspn(unit, " \t")) : -1;

	if (shift < 0)
		return efasim_refuse(error, "'%.40s' is not a size such as 4096, 64K, 8M or 1G",
				     text);
	*value = *value > UINT64_MAX >> shift ? UINT64_MAX : *value << shift;
	return check_range(text, *value, low, high, error);
}

/* By hand, because strtod() follows the locale of the program that the simulator is loaded into. */
int efasim_parse_probability(const char *text, double *value, struct sim_error *error)
{
	const char *next = text;
	double place = 1;
	bool digits = false;

	for (*value = 0; isdigit((unsigned char)*next); next++, digits = true)
		*value = *value * 10 + (*next - '0');
	if (*next == '.') {
		for (next++; isdigit((unsigned char)*next); next++, digits = true) {
			place /= 10;
			*value += place * (*next - '0');
		}
	}
	if (!strcmp(next + strspn(next, " "), "%")) {
		*value /= 100;
		next = "";
	}
	if (!digits || *next || *value > 1)
		return efasim_refuse(error, "'%.40s' is not a probability from 0 to 1, such as 0.2",
				     text);
	return 0;
}

int efasim_parse_flag(const char *text, bool *value, struct sim_error *error)
{
	static const char *const words[] = { "no", "yes", "false", "true", "off", "on", "0", "1" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (!strcasecmp(text, words[i])) {
			*value = i % 2;
			return 0;
		}
	}
	return efasim_refuse(error, "'%.40s' is neither yes nor no", text);
}

/* Edits needed to turn @a into @b; swapping two neighbours is one edit. */
static size_t edit_distance(const char *a, const char *b)
{
	const size_t rows = strnlen(a, LONGEST_COMPARED), columns = strnlen(b, LONGEST_COMPARED);
	uint8_t cost[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1] = { 0 };

	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			uint64_t best = i + j;

			if (i && j) {
				best = cost[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1]));
				best = smaller(best, smaller(cost[i - 1][j], cost[i][j - 1]) + 1);
			}
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = smaller(best, cost[i - 2][j - 2] + 1U);
			cost[i][j] = (uint8_t)best;
		}
	}
	return cost[rows][columns];
}

void efasim_guess_offer(struct sim_guess *guess, const char *name)
{
	const size_t typed_length = strlen(guess->typed);
	size_t distance = edit_distance(guess->typed, name);

	/* Someone who typed the start of a name most likely means that name. */
	if (typed_length >= 3 && !strncasecmp(guess->typed, name, typed_length))
		distance = smaller(distance, 1);
	if (guess->nearest[0] && distance >= guess->distance)
		return;
	guess->distance = distance;
	snprintf(guess->nearest, sizeof(guess->nearest), "%s", name);
}

int efasim_guess_refuse(const struct sim_guess *guess, const char *what, struct sim_error *error)
{
	if (!guess->nearest[0])
		return efasim_refuse(error, "unknown %s '%.80s'", what, guess->typed);
	return efasim_refuse(error, "unknown %s '%.80s'; did you mean '%s'?", what, guess->typed,
			     guess->nearest);
}

int efasim_find_name(const char *name, const void *table, size_t count, size_t stride,
		     const char *what, struct sim_error *error)
{
	struct sim_guess guess = { .typed = name };

	for (int guessing = 0; guessing <= 1; guessing++) {
		for (size_t i = 0; i < count; i++) {
			const char *entry =
				*(const char *const *)((const char *)table + i * stride);

			if (entry && guessing)
				efasim_guess_offer(&guess, entry);
			else if (entry && efasim_same_name(name, entry))
				return (int)i;
		}
	}
	return efasim_guess_refuse(&guess, what, error);
}
