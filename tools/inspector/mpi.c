// SPDX-License-Identifier: BSD-2-Clause
/*
 * The layouts are those of ompi/mca/mtl/ofi/mtl_ofi_types.h in Open MPI 4.1 and 5.0, and of
 * src/mpid/ch4/netmod/ofi/ofi_types.h in MPICH 4.0 to 5.0. With CQ data, which efa has, both
 * libraries put the source rank there.
 */
#include "tools/inspector/mpi.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fabric.h>

#define BIT(n) (1ULL << (n))
#define MPICH_SOURCE_BITS 30

/* In MPICH's context id, bit 0 marks a collective, and bits 1 to 3 a part of a communicator. */
#define MPICH_CONTEXT_PART_BITS 4

struct field {
	unsigned int shift, bits;
};

struct tag_layout {
	const char *library;
	bool is_mpich;
	struct field tag, context;
	uint64_t ack, sync, internal;
};

static const struct tag_layout open_mpi = {
	.library = "Open MPI",
	.tag = { 0, 32 },
	.context = { 34, 30 },
	.sync = BIT(32),
	.ack = BIT(33),
};

/* Releases differ in what each of the @internal bits means. */
static const struct tag_layout mpich = {
	.library = "MPICH",
	.is_mpich = true,
	.tag = { 0, 31 },
	.context = { 31, 20 },
	.ack = BIT(51),
	.sync = BIT(54) | BIT(55),
	.internal = BIT(52) | BIT(53) | BIT(56),
};

static FILE *proc_open(pid_t pid, const char *name)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return fopen(path, "re");
}

/*
 * Returns the value of @name in the process's first environment, for the caller to free, or NULL.
 */
static char *variable_of(pid_t pid, const char *name)
{
	FILE *file = proc_open(pid, "environ");
	const size_t length = strlen(name);
	char *line = NULL, *value = NULL;
	size_t size = 0;

	while (file && !value && getdelim(&line, &size, '\0', file) > 0)
		if (!strncmp(line, name, length) && line[length] == '=')
			value = strdup(line + length + 1);
	free(line);
	if (file)
		fclose(file);
	return value;
}

static bool variable_is(pid_t pid, const char *name, const char *wanted)
{
	char *value = variable_of(pid, name);
	const bool result = value && (!wanted || !strcmp(value, wanted));

	free(value);
	return result;
}

static int rank_of(pid_t pid)
{
	static const char *const names[] = { "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
					     "SLURM_PROCID" };
	int rank = NO_RANK;

	for (size_t i = 0; i < sizeof(names) / sizeof(names[0]) && rank == NO_RANK; i++) {
		char *value = variable_of(pid, names[i]), *end = value;
		const long number = value ? strtol(value, &end, 10) : NO_RANK;

		if (end != value && !*end && number >= 0 && number <= INT_MAX)
			rank = (int)number;
		free(value);
	}
	return rank;
}

/* These two modes put the source in the tag, and direct no receive. */
static const struct tag_layout *open_mpi_layout(pid_t pid)
{
	const char *const mode = "OMPI_MCA_mtl_ofi_tag_mode";

	return variable_is(pid, mode, "ofi_tag_1") || variable_is(pid, mode, "ofi_tag_2") ?
		       NULL :
		       &open_mpi;
}

/* Intel MPI has MPICH's soname, and each of the other variables moves MPICH's fields. */
static const struct tag_layout *mpich_layout(pid_t pid)
{
	static const char *const names[] = {
		"I_MPI_ROOT",
		"MPIR_CVAR_CH4_OFI_ENABLE_DATA",
		"MPIR_CVAR_CH4_OFI_CONTEXT_ID_BITS",
		"MPIR_CVAR_CH4_OFI_RANK_BITS",
		"MPIR_CVAR_CH4_OFI_TAG_BITS",
	};

	for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++)
		if (variable_is(pid, names[i], NULL))
			return NULL;
	return &mpich;
}

void mpi_identify(struct process *process)
{
	FILE *maps = proc_open(process->pid, "maps");
	char *line = NULL;
	size_t size = 0;

	process->rank = rank_of(process->pid);
	while (maps && getline(&line, &size, maps) > 0) {
		if (strstr(line, "/libopen-pal"))
			process->layout = open_mpi_layout(process->pid);
		else if (strstr(line, "/libmpich") || strstr(line, "/libmpi.so.12"))
			process->layout = mpich_layout(process->pid);
		else
			continue;
		break;
	}
	free(line);
	if (maps)
		fclose(maps);
}

const char *mpi_library_name(const struct process *process)
{
	return process->layout ? process->layout->library : NULL;
}

bool mpi_owns(const struct endpoint *endpoint)
{
	return endpoint->process->layout && endpoint->shown.has_directed_receives;
}

static uint32_t field_of(uint64_t word, struct field field)
{
	return (uint32_t)(word >> field.shift & (BIT(field.bits) - 1));
}

/* Open MPI's collectives have negative tags. */
struct mpi_tag mpi_decode(const struct endpoint *endpoint, uint64_t tag, uint64_t ignore)
{
	const struct tag_layout *layout = endpoint->process->layout;
	const uint32_t context = field_of(tag, layout->context);
	const bool is_negative = !layout->is_mpich && tag & BIT(layout->tag.bits - 1);

	return (struct mpi_tag){
		.tag = (int32_t)((int64_t)field_of(tag, layout->tag) -
				 (is_negative ? (int64_t)BIT(layout->tag.bits) : 0)),
		.communicator = layout->is_mpich ? context >> MPICH_CONTEXT_PART_BITS : context,
		.is_any_tag = field_of(ignore, layout->tag),
		.is_collective = layout->is_mpich ? context & 1 : is_negative,
		.is_ack = tag & layout->ack,
		.wants_ack = tag & layout->sync,
		.is_internal = tag & layout->internal,
	};
}

int mpi_source_rank(const struct endpoint *endpoint, const struct inspect_message *message)
{
	const struct tag_layout *layout = endpoint->process->layout;

	if (!mpi_owns(endpoint) || !(message->flags & FI_TAGGED) ||
	    !(message->flags & FI_REMOTE_CQ_DATA) ||
	    field_of(message->tag, layout->context) > (layout->is_mpich ? 1U : 0U))
		return NO_RANK;
	return (int)(message->data & (layout->is_mpich ? BIT(MPICH_SOURCE_BITS) - 1 : INT_MAX));
}
