/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Completion channels. A channel is a pipe, and an event is the 8 bytes that name its CQ. The
 * program's descriptor holds both ends, so closing it leaves nothing behind.
 */
#ifndef SIM_CHANNEL_H
#define SIM_CHANNEL_H

#include "base/common.h"

/* Opens a completion channel. Returns its descriptor, or -1 with errno set. */
int sim_channel_open(void);

/*
 * Reopens @channel for one CQ, so that the device never blocks on it. Returns a descriptor, or -1
 * with errno set.
 */
int channel_attach(int channel);

/* Writes one event to a channel. Returns false if the pipe had no room. */
bool channel_write(int attached, uint64_t event_name);

/* Closes @attached. With @withdraw, takes back the CQ's unread events, and returns how many. */
uint32_t channel_detach(int attached, uint64_t event_name, bool withdraw);

#endif
