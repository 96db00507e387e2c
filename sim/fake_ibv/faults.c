// SPDX-License-Identifier: BSD-2-Clause
/* The `fail` fault, as both stand-in libraries ask about it. */
#include "fake_ibv/device.h"

int efasim_call_fails(const struct ibv_context *verbs, const char *call)
{
	return device_call_fails(context_of(verbs)->device, call, NULL);
}
