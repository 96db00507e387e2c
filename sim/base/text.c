// SPDX-License-Identifier: BSD-2-Clause
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LONGEST_COMPARED 95

/*
 * The simulator runs inside programs that may have set any locale, and must read text the same way
 * in all of them. For "C", glibc returns a static object: this cannot fail and allocates nothing.
 */
static locale_t c_locale(void)
{
	return newlocale(LC_ALL_MASK, "C", NULL);
}

char *efasim_trim(char *text)
{
	size_t length;

	while (isspace_l((unsigned char)*text, c_locale()))
		text++;
	length = strlen(text);
	while (length && isspace_l((unsigned char)text[length - 1], c_locale()))
		text[--length] = '\0';
	return text;
}

/*
 * Decodes the UTF-8 character at @at into @code. Returns its length in bytes, or 0 if it is
 * malformed. Unlike mbrtowc(), iconv() needs no locale, and this conversion is built into glibc.
 */
static size_t decode_utf8(char *at, wchar_t *code)
{
	const int saved_errno = errno;
	iconv_t decoder = iconv_open("WCHAR_T", "UTF-8");
	size_t available = strnlen(at, MB_LEN_MAX), room = sizeof(*code);
	char *next = at, *out = (char *)code;

	if ((intptr_t)decoder != -1) {
		iconv(decoder, &next, &available, &out, &room);
		iconv_close(decoder);
	}
	errno = saved_errno;
	return room ? 0 : (size_t)(next - at);
}

/* Returns the length of the character at @at, or 0 if XML or a terminal would not take it. */
static size_t printable_length(char *at)
{
	wchar_t code = 0;
	size_t length;

	if (isascii(*at))
		return isprint_l(*at, c_locale()) != 0;
	length = decode_utf8(at, &code);
	return code >= 0xa0 && code <= 0x10ffff && code != 0xfffe && code != 0xffff ? length : 0;
}

char *efasim_printable(char *text)
{
	for (char *at = text; *at;) {
		const size_t length = printable_length(at);

		if (!length)
			*at = '?';
		at += larger(length, 1);
	}
	return text;
}

static int fold_name_letter(char letter)
{
	return letter == '_' ? '-' : tolower_l((unsigned char)letter, c_locale());
}

bool efasim_same_name(const char *a, const char *b)
{
	for (; *a && fold_name_letter(*a) == fold_name_letter(*b); a++, b++)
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
	const char *prefix =
		*unit ? strchr(prefixes, tolower_l((unsigned char)*unit, c_locale())) : NULL;

	if (!prefix)
		return !*unit || !strcasecmp_l(unit, "b", c_locale()) ? 0 : -1;
	if (unit[1] && strcasecmp_l(unit + 1, "b", c_locale()) != 0 &&
	    strcasecmp_l(unit + 1, "ib", c_locale()) != 0)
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

int efasim_parse_probability(const char *text, double *value, struct sim_error *error)
{
	/* strtod_l() also takes signs, exponents, hexadecimal and "nan", which are refused here. */
	const char *unit = text + strspn(text, "0123456789.");
	const bool is_percent = !strcmp(unit + strspn(unit, " "), "%");
	char *end;

	*value = strtod_l(text, &end, c_locale()) / (is_percent ? 100 : 1);
	if (end == text || end != unit || (*unit && !is_percent) || *value > 1)
		return efasim_refuse(error, "'%.40s' is not a probability from 0 to 1, such as 0.2",
				     text);
	return 0;
}

int efasim_parse_flag(const char *text, bool *value, struct sim_error *error)
{
	static const char *const words[] = { "no", "yes", "false", "true", "off", "on", "0", "1" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (!strcasecmp_l(text, words[i], c_locale())) {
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
				best = cost[i - 1][j - 1] +
				       (fold_name_letter(a[i - 1]) != fold_name_letter(b[j - 1]));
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

	if (guess->known_length < sizeof(guess->known))
		guess->known_length +=
			(size_t)snprintf(guess->known + guess->known_length,
					 sizeof(guess->known) - guess->known_length, "%s%s",
					 guess->known_length ? ", " : "", name);
	/* Someone who typed the start of a name most likely means that name. */
	if (typed_length >= 3 && !strncasecmp_l(guess->typed, name, typed_length, c_locale()))
		distance = smaller(distance, 1);
	if (guess->nearest[0] && distance >= guess->distance)
		return;
	guess->distance = distance;
	guess->is_near = distance <= 1 || 2 * distance < typed_length;
	snprintf(guess->nearest, sizeof(guess->nearest), "%s", name);
}

int efasim_guess_refuse(const struct sim_guess *guess, const char *what, struct sim_error *error)
{
	if (!guess->nearest[0])
		return efasim_refuse(error, "unknown %s '%.80s'", what, guess->typed);
	if (!guess->is_near && guess->known_length < sizeof(guess->known))
		return efasim_refuse(error, "unknown %s '%.80s'; the known ones are %s", what,
				     guess->typed, guess->known);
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
