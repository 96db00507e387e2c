// SPDX-License-Identifier: BSD-2-Clause
/*
 * An MPI program that hangs, for docs/tutorial.md. Each rank sends to the next, and receives from
 * the one before.
 *
 *	hang tag     Rank 0 sends with the wrong tag.
 *	hang large   Each rank sends before it receives, which works only while messages are small.
 *	hang sync    The same with a small message and MPI_Ssend().
 *	hang late    Each rank receives before it sends.
 */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define TAG 7
#define LARGE (1 << 20)

static char sent[LARGE], received[LARGE];

int main(int argc, char **argv)
{
	const char *bug = argc > 1 ? argv[1] : "";
	const int size = strcmp(bug, "large") ? 8 : LARGE, is_late = !strcmp(bug, "late");
	int rank, ranks, next, before, tag;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	next = (rank + 1) % ranks;
	before = (rank + ranks - 1) % ranks;
	tag = !rank && !strcmp(bug, "tag") ? TAG + 1 : TAG;

	if (is_late)
		MPI_Recv(received, size, MPI_BYTE, before, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	if (!strcmp(bug, "sync"))
		MPI_Ssend(sent, size, MPI_BYTE, next, tag, MPI_COMM_WORLD);
	else
		MPI_Send(sent, size, MPI_BYTE, next, tag, MPI_COMM_WORLD);
	if (!is_late)
		MPI_Recv(received, size, MPI_BYTE, before, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

	printf("rank %d is done\n", rank);
	MPI_Finalize();
	return 0;
}
