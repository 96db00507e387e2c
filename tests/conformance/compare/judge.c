// SPDX-License-Identifier: BSD-2-Clause
#include "judge.h"

#include <execinfo.h>
#include <signal.h>

#define MOST_REPORTS 10
#define DIFFERENCE_NAME(constant, name) [constant] = (name),

static const char *const names[] = { DIFFERENCES(DIFFERENCE_NAME)
					     GPU_DIFFERENCES(DIFFERENCE_NAME) };

static uint64_t seed_in_use, random_state;
static unsigned int uses[DIFFERENCE_COUNT], failed_seeds;
static size_t comparisons, history_length;
static char history[16 * KIB];
static bool has_failed;

/* The call that crashed is the one after the last in the history. */
static void print_history_at_crash(int signal_number)
{
	void *frames[32];

	backtrace_symbols_fd(frames, backtrace(frames, COUNT_OF(frames)), STDOUT_FILENO);
	if (write(STDOUT_FILENO, history, history_length) >= 0)
		raise(signal_number);
}

void begin_seed(uint64_t seed, uint64_t part)
{
	sigaction(SIGSEGV,
		  &(struct sigaction){ .sa_handler = print_history_at_crash,
				       .sa_flags = SA_RESETHAND },
		  NULL);
	seed_in_use = seed;
	random_state = (seed << 8 | part) * 0x9e3779b97f4a7c15 | 1;
	history_length = 0;
	note("seed %llu, part %llu\n", (unsigned long long)seed, (unsigned long long)part);
	has_failed = false;
}

uint64_t random_below(uint64_t bound)
{
	random_state = random_state * 6364136223846793005 + 1442695040888963407;
	return (random_state >> 33) % bound;
}

static void append(const char *format, va_list arguments)
{
	const size_t room = sizeof(history) - history_length;
	const size_t length = (size_t)vsnprintf(history + history_length, room, format, arguments);

	history_length += length < room ? length : room - 1;
}

void note(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	append(format, arguments);
	va_end(arguments);
}

struct answers trade(long long own, const char *format, ...)
{
	struct answers answers;
	long long other = own;
	va_list arguments;

	exchange_with_peer(&other, sizeof(other));
	answers = rank ? (struct answers){ other, own } : (struct answers){ own, other };
	note("  ");
	va_start(arguments, format);
	append(format, arguments);
	va_end(arguments);
	note(": %lld, %lld\n", answers.ours, answers.stock);
	return answers;
}

bool judge(const char *subject, struct answers answers, enum difference excuse)
{
	comparisons++;
	if (answers.ours == answers.stock)
		return true;
	uses[excuse]++;
	if (excuse || has_failed)
		return false;
	has_failed = true;
	if (++failed_seeds <= MOST_REPORTS && !rank)
		printf("%.*sseed %llu: %s: ours gives %lld (%#llx), and stock %lld (%#llx)\n\n",
		       (int)history_length, history, (unsigned long long)seed_in_use, subject,
		       answers.ours, answers.ours, answers.stock, answers.stock);
	return false;
}

bool seed_has_failed(void)
{
	return has_failed;
}

void give_verdict(enum difference needed)
{
	unsigned int unused = 0;

	/* The harness ends both ranks as soon as one fails, so only the one that prints does. */
	if (rank)
		return;
	printf("%zu answers were compared\n", comparisons);
	for (enum difference difference = 1; difference < DIFFERENCE_COUNT; difference++) {
		printf("  %-20s %u\n", names[difference], uses[difference]);
		unused += difference < needed && !uses[difference];
	}
	if (failed_seeds)
		fail_msg("%u seeds met a difference that is not allowed", failed_seeds);
	if (unused)
		fail_msg("no seed met %u of the allowed differences", unused);
}
