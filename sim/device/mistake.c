// SPDX-License-Identifier: BSD-2-Clause
#include "device/mistake.h"

#include "observe/check.h"

#include <stdarg.h>
#include <stdio.h>

#define MOST_MESSAGES 8

void ring_mistake(const char *call, const char *format, ...)
{
	static unsigned int messages;
	va_list arguments;
	char text[320];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (sim_checking(SIM_CHECK_RING))
		efasim_finding(SIM_CHECK_RING, call, NULL, "%s", text);
	else if (messages++ < MOST_MESSAGES)
		efasim_say("%s", text);
}
