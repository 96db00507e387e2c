/* SPDX-License-Identifier: BSD-2-Clause */
/* The text of `efasim inspect`, which is made from its JSON. */
#ifndef TOOLS_INSPECTOR_PRINT_H
#define TOOLS_INSPECTOR_PRINT_H

#include <jansson.h>

void print_report(const json_t *report);

/* Prints one screen of `--watch`: each count with its rate. */
void print_rates(const json_t *report);

#endif
