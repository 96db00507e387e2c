/* SPDX-License-Identifier: BSD-2-Clause */
/* The files in a NIC's ports/1/hw_counters, and what each counts. */
#ifndef SIM_HW_COUNTER_TABLE_H
#define SIM_HW_COUNTER_TABLE_H

#include "config/profile.h"
#include "device/work.h"

struct hw_counter {
	const char *name;
	enum sim_operation operation;
	bool at_target, of_bytes;
};

/*
 * The counters have the kernel driver's names. A counter with several rows is their sum. Packets
 * and their headers are not modelled, so tx_bytes and rx_bytes count only payloads.
 */
static const struct hw_counter hw_counters[] = {
	{ "send_wrs", SIM_SEND, false, false },
	{ "send_bytes", SIM_SEND, false, true },
	{ "recv_wrs", SIM_SEND, true, false },
	{ "recv_bytes", SIM_SEND, true, true },
	{ "rdma_read_wrs", SIM_READ, false, false },
	{ "rdma_read_bytes", SIM_READ, false, true },
	{ "rdma_read_resp_bytes", SIM_READ, true, true },
	{ "rdma_write_wrs", SIM_WRITE, false, false },
	{ "rdma_write_bytes", SIM_WRITE, false, true },
	{ "rdma_write_recv_bytes", SIM_WRITE, true, true },
	{ "tx_bytes", SIM_SEND, false, true },
	{ "tx_bytes", SIM_READ, true, true },
	{ "tx_bytes", SIM_WRITE, false, true },
	{ "rx_bytes", SIM_SEND, true, true },
	{ "rx_bytes", SIM_READ, false, true },
	{ "rx_bytes", SIM_WRITE, true, true },
};

static inline bool hw_counter_exists(const struct hw_counter *counter,
				     const struct sim_profile *profile)
{
	return counter->operation != SIM_WRITE || profile->rdma_write;
}

#endif
