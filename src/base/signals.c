// SPDX-License-Identifier: BSD-2-Clause
#include "base/signals.h"

#include "base/base.h"

#include <unistd.h>

static const int fatal_signals[FATAL_SIGNALS] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGABRT,
						  SIGBUS, SIGFPE, SIGILL,  SIGSEGV };

static void (*_Atomic last_call)(void);

/* The instruction that caused such a signal runs again when its handler returns. */
static bool is_fault(int number)
{
	return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL;
}

static void on_fatal_signal(int number)
{
	const int saved_errno = errno;
	struct sigaction now;

	/* A later handler may call the one that it replaced. Only a fault must then be fatal. */
	if (is_fault(number) ||
	    (!sigaction(number, NULL, &now) && now.sa_handler == on_fatal_signal)) {
		last_call();
		signal(number, SIG_DFL);
		raise(number);
	}
	errno = saved_errno;
}

void signals_save(struct signal_actions *saved)
{
	for (size_t i = 0; i < FATAL_SIGNALS; i++)
		sigaction(fatal_signals[i], NULL, &saved->of[i]);
}

void signals_restore_and_watch(const struct signal_actions *saved, void (*before_death)(void))
{
	struct sigaction ours = { .sa_handler = on_fatal_signal, .sa_flags = SA_ONSTACK };
	/* The first process of a container survives a signal that it raises and does not handle. */
	const bool can_die = getpid() != 1;
	struct signal_actions now;

	last_call = before_death;
	sigfillset(&ours.sa_mask);
	signals_save(&now);
	for (size_t i = 0; i < FATAL_SIGNALS; i++) {
		if (saved->of[i].sa_handler == SIG_DFL && can_die)
			sigaction(fatal_signals[i], &ours, NULL);
		else if (saved->of[i].sa_handler != now.of[i].sa_handler)
			sigaction(fatal_signals[i], &saved->of[i], NULL);
	}
}
