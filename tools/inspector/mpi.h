/* SPDX-License-Identifier: BSD-2-Clause */
/* A process's MPI rank, and what its MPI library packs into libfabric's tag and CQ data. */
#ifndef TOOLS_INSPECTOR_MPI_H
#define TOOLS_INSPECTOR_MPI_H

#include "tools/inspector/process.h"

struct mpi_tag {
	int32_t tag;
	uint32_t communicator; /* 0 is MPI_COMM_WORLD */
	bool is_any_tag;
	bool is_collective;
	bool is_ack;	  /* the answer that a synchronous send waits for */
	bool wants_ack;	  /* its send is synchronous */
	bool is_internal; /* the library's own traffic, which the program does not wait for */
};

/* Sets the process's rank and layout, from its environment and the libraries that it has loaded. */
void mpi_identify(struct process *process);

const char *mpi_library_name(const struct process *process);

/* Whether the endpoint's tags are MPI's. A process may have other endpoints too, as NCCL's. */
bool mpi_owns(const struct endpoint *endpoint);

/* The endpoint must be MPI's. */
struct mpi_tag mpi_decode(const struct endpoint *endpoint, uint64_t tag, uint64_t ignore);

/* Returns the rank in MPI_COMM_WORLD that an unexpected message says it is from, or NO_RANK. */
int mpi_source_rank(const struct endpoint *endpoint, const struct inspect_message *message);

#endif
