/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A peer, written on verbs, that sends one of our endpoints whatever a script says.
 *
 * A script is a run of records: a byte that picks what the endpoint's application does first, two
 * bytes of length, and a packet. Placeholders in a packet stand for the addresses and keys that a
 * script cannot know; see fill_in_placeholders().
 */
#ifndef TESTS_RAW_PEER_H
#define TESTS_RAW_PEER_H

#include <stddef.h>
#include <stdint.h>

void raw_peer_open(void);
void raw_peer_close(void);

/*
 * Plays a script to a fresh endpoint, and checks that the endpoint wrote only within its buffers.
 * Returns the number of completions.
 */
size_t raw_peer_play(const uint8_t *script, size_t size);

/* The functions below talk to the global node's own endpoint, one packet at a time. */

/* Fills in the packet's placeholders, sends it, and lets the endpoint handle it. */
void raw_peer_send(const void *packet, size_t size);

/*
 * Makes progress until the endpoint is silent, and copies the last packet of that type which it has
 * sent since the previous call. Returns that packet's size, or 0 if there was none.
 */
size_t raw_peer_take(uint8_t type, void *packet, size_t room);

#endif
