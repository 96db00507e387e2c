/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A peer on bare verbs that sends one of our endpoints whatever a script says.
 *
 * A script is a run of records: a byte that picks what the endpoint's application does first, two
 * bytes of length, and a packet. Marks in a packet stand for what a script cannot know; see
 * rogue.c.
 */
#ifndef TESTS_RAW_PEER_H
#define TESTS_RAW_PEER_H

#include <stddef.h>
#include <stdint.h>

void raw_peer_open(void);
void raw_peer_close(void);

/*
 * Plays a script to a fresh endpoint, and checks that it kept within its buffers. Returns
 * completions.
 */
size_t raw_peer_play(const uint8_t *script, size_t size);

#endif
