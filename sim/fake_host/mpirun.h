/* SPDX-License-Identifier: BSD-2-Clause */
/* What the command line of an MPI launcher says about where its ranks go. */
#ifndef SIM_MPIRUN_H
#define SIM_MPIRUN_H

#include "base/common.h"

/* The remote shell's own name, which no other program on PATH has. */
#define REMOTE_SHELL "efasim-ssh"

struct mpirun_request {
	unsigned int programs;
	uint64_t ranks;	       /* of all the job's programs; 0 if any of them has no count */
	bool names_hosts;      /* or a file of hosts */
	bool names_nodes;      /* simulated ones, among those hosts */
	bool names_machines;   /* real ones other than localhost, among those hosts */
	bool chooses_launcher; /* the means by which daemons are started */
	bool maps_by_hardware; /* Open MPI's --map-by names a core, a package or the like */
	bool oversubscribes;
};

/* Reads a launcher's arguments, as Open MPI and Hydra (MPICH, Intel MPI) spell them. */
struct mpirun_request mpirun_parse(char **words);

/* Adds what a file of hosts says. */
void mpirun_note_host_file(const char *path, struct mpirun_request *request);

#endif
