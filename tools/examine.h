/* SPDX-License-Identifier: BSD-2-Clause */
/* A program that looks at a device through verbs and CUDA, whether that is real or simulated. */
#ifndef SIM_EXAMINE_H
#define SIM_EXAMINE_H

#include "core/profile.h"
#include "fake_ibv/abi.h"

int efadv_query_device(struct ibv_context *context, struct efa_device_attr *attr, uint32_t size);
int efadv_query_ah(struct ibv_ah *ah, struct efa_ah_attr *attr, uint32_t size);
struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				  const struct efa_qp_attr *given, uint32_t size);

struct examined {
	struct ibv_context *context;
	struct efa_device_attr efa;
	struct ibv_device_attr device;
	struct ibv_port_attr port;
};

/* Ends the process, saying what failed and errno's text. */
_Noreturn void give_up(const char *what);

/* behaviour.c: prints a line for each thing that it tries, as "what: outcome". */
void print_behaviour(const struct examined *nic);

#endif
