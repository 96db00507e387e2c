// SPDX-License-Identifier: BSD-2-Clause
/* nvidia-smi, as far as scripts use it to count the node's GPUs and to find where they are. */
#include "base/text.h"
#include "config/settings.h"
#include "fake_cuda/identity.h"

#include <getopt.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define MOST_FIELDS 32

/* The exit statuses of NVIDIA's program, and of a shell that finds none. */
enum {
	EXIT_BAD_ARGUMENT = 2,
	EXIT_NO_SUCH_GPU = 6,
	EXIT_NO_DRIVER = 9,
	EXIT_NO_PROGRAM = 127,
};

enum field {
	INDEX,
	COUNT,
	NAME,
	UUID,
	BUS_ID,
	MEMORY,
	CAPABILITY,
};

static const struct field_name {
	const char *name;
	enum field field;
} field_names[] = {
	{ "index", INDEX },	    { "count", COUNT },
	{ "name", NAME },	    { "gpu_name", NAME },
	{ "uuid", UUID },	    { "gpu_uuid", UUID },
	{ "pci.bus_id", BUS_ID },   { "gpu_bus_id", BUS_ID },
	{ "memory.total", MEMORY }, { "compute_cap", CAPABILITY },
};

struct request {
	char *ids, *query, *format;
	bool no_header, no_units;
	const struct field_name *fields[MOST_FIELDS];
	int field_count;
};

static const char usage[] =
	"the simulated nvidia-smi takes -L, or --query-gpu=FIELD,... --format=csv[,noheader][,nounits], "
	"and -i ID,...";

/* Runs the first nvidia-smi on PATH that is not beside a simulator. */
static int run_real_program(char **words)
{
	const char *list = getenv("PATH");
	char path[PATH_MAX], simulator[PATH_MAX];

	for (int length; list; list = list[length] ? list + length + 1 : NULL) {
		length = (int)strcspn(list, ":");
		if (length && !efasim_path(path, "%.*s/nvidia-smi", length, list) &&
		    !efasim_path(simulator, "%.*s/../libefasim-sysfs.so", length, list) &&
		    access(simulator, F_OK))
			execv(path, words);
	}
	efasim_say("--real-gpu leaves nvidia-smi to NVIDIA, and PATH has none");
	return EXIT_NO_PROGRAM;
}

static int parse_query(struct request *request, struct sim_error *error)
{
	static const char *const formats[] = { "csv", "noheader", "nounits" };

	while (request->query) {
		const int index = SIM_FIND_NAME(efasim_trim(strsep(&request->query, ",")),
						field_names, "field", error);

		if (index < 0)
			return efasim_refuse_within(error, "the simulated nvidia-smi");
		if (request->field_count == MOST_FIELDS)
			return efasim_refuse(error, "there are more than %d fields", MOST_FIELDS);
		request->fields[request->field_count++] = &field_names[index];
	}
	while (request->format) {
		const int index = SIM_FIND_NAME(efasim_trim(strsep(&request->format, ",")), formats,
						"format", error);

		if (index < 0)
			return index;
		request->no_header |= index == 1;
		request->no_units |= index == 2;
	}
	return 0;
}

static int parse_request(int count, char **words, struct request *request, struct sim_error *error)
{
	static const struct option options[] = { { "list-gpus", no_argument, NULL, 'L' },
						 { "id", required_argument, NULL, 'i' },
						 { "query-gpu", required_argument, NULL, 'Q' },
						 { "format", required_argument, NULL, 'F' },
						 { 0 } };

	opterr = 0;
	for (int option; (option = getopt_long(count, words, "Li:", options, NULL)) != -1;) {
		if (option == 'i')
			request->ids = optarg;
		else if (option == 'Q')
			request->query = optarg;
		else if (option == 'F')
			request->format = optarg;
		else if (option != 'L')
			return efasim_refuse(error, "%s", usage);
	}
	if (optind < count || !request->query != !request->format)
		return efasim_refuse(error, "%s", usage);
	return parse_query(request, error);
}

static void print_field(const struct sim_node *node, int gpu, enum field field, bool no_units)
{
	const struct sim_profile *profile = &node->profile;

	switch (field) {
	case INDEX:
		printf("%d", gpu);
		break;
	case COUNT:
		printf("%" PRIu64, profile->gpus);
		break;
	case NAME:
		fputs(profile->gpu_model, stdout);
		break;
	case UUID:
		printf("%s", gpu_uuid_text(node, gpu).text);
		break;
	case BUS_ID:
		printf("%s", gpu_bus_id(node, gpu, 8).text);
		break;
	case MEMORY:
		printf("%" PRIu64 "%s", profile->gpu_memory / MIB, no_units ? "" : " MiB");
		break;
	case CAPABILITY:
		printf("%" PRIu64 ".%" PRIu64, profile->gpu_capability / 10,
		       profile->gpu_capability % 10);
		break;
	}
}

static void print_gpu(const struct sim_node *node, int gpu, const struct request *request)
{
	if (!request->field_count)
		printf("GPU %d: %s (UUID: %s)", gpu, node->profile.gpu_model,
		       gpu_uuid_text(node, gpu).text);
	for (int i = 0; i < request->field_count; i++) {
		fputs(i ? ", " : "", stdout);
		print_field(node, gpu, request->fields[i]->field, request->no_units);
	}
	putchar('\n');
}

/* Returns the GPU that has @id as its index, UUID or bus id, or -1. */
static int find_gpu(const struct sim_node *node, const char *id)
{
	struct sim_error error;
	uint64_t index;

	if (!efasim_parse_number(id, 0, node->profile.gpus - 1, &index, &error))
		return (int)index;
	for (int gpu = 0; gpu < (int)node->profile.gpus; gpu++)
		if (!strcmp(id, gpu_uuid_text(node, gpu).text))
			return gpu;
	return gpu_at_bus_id(node, id);
}

static int answer(const struct sim_node *node, struct request *request)
{
	uint32_t chosen = request->ids ? 0 : UINT32_MAX;

	if (!node->profile.gpus) {
		efasim_say("nvidia-smi finds no driver, as profile %s has no GPU",
			   node->profile.name);
		return EXIT_NO_DRIVER;
	}
	while (request->ids) {
		const int gpu = find_gpu(node, strsep(&request->ids, ","));

		if (gpu < 0) {
			puts("No devices were found");
			return EXIT_NO_SUCH_GPU;
		}
		chosen |= 1U << gpu;
	}
	for (int i = 0; i < request->field_count && !request->no_header; i++)
		printf("%s%s%s", request->fields[i]->name,
		       request->fields[i]->field == MEMORY ? " [MiB]" : "",
		       i + 1 < request->field_count ? ", " : "\n");
	for (int gpu = 0; gpu < (int)node->profile.gpus; gpu++)
		if (chosen & 1U << gpu)
			print_gpu(node, gpu, request);
	return 0;
}

int main(int count, char **words)
{
	struct sim_error error = { "out of memory" };
	struct sim_node *node = efasim_describe_nodes(&error);
	struct request request = { 0 };
	int status = EXIT_BAD_ARGUMENT;

	if (node && node->profile.real_gpu)
		status = run_real_program(words);
	else if (node && !parse_request(count, words, &request, &error))
		status = answer(node, &request);
	else
		efasim_say("%s", error.text);
	free(node);
	return status;
}
