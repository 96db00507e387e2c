// SPDX-License-Identifier: BSD-2-Clause
#include "cli/traffic.h"

#include <inttypes.h>
#include <stdlib.h>

#define MARGIN 64	/* above and left of the cells, for the nodes' numbers */
#define LARGEST_CELL 64 /* only a cell of this size has room for its figure */
#define MAP_SIZE 1024
#define LABEL_SPACE 32
#define LEAST_WIDTH 500 /* holds the caption */

struct flow {
	uint32_t from, to;
	uint64_t bytes;
};

static struct flow *flows;
static size_t flow_count, room;
static uint64_t unlisted; /* bytes of the pairs that found no room */

/* The nodes of all flows, in order. */
struct axis {
	uint32_t *nodes;
	size_t count;
};

static int by_node(const void *a, const void *b)
{
	return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

static int by_pair(const void *a, const void *b)
{
	const struct flow *one = a, *other = b;

	return by_node(&one->from, &other->from) ?: by_node(&one->to, &other->to);
}

/* Sorts the flows, and joins those of one pair. */
static void merge_flows(void)
{
	size_t kept = 0;

	if (flow_count)
		qsort(flows, flow_count, sizeof(*flows), by_pair);
	for (size_t i = 0; i < flow_count; i++) {
		if (kept && !by_pair(&flows[kept - 1], &flows[i]))
			flows[kept - 1].bytes += flows[i].bytes;
		else
			flows[kept++] = flows[i];
	}
	flow_count = kept;
}

static bool make_room(void)
{
	const size_t wanted = larger(2 * room, 64);
	struct flow *longer;

	merge_flows();
	longer = 2 * flow_count >= room ? reallocarray(flows, wanted, sizeof(*flows)) : NULL;
	if (longer) {
		flows = longer;
		room = wanted;
	}
	return flow_count < room;
}

static void add_flow(struct flow flow)
{
	if (!flow.bytes)
		return;
	if (flow_count < room || make_room())
		flows[flow_count++] = flow;
	else
		unlisted += flow.bytes;
}

void traffic_add(const struct sim_process *process)
{
	const struct sim_node_pair *others = &process->pairs[SIM_NODE_PAIRS];

	for (uint32_t i = 0; i < smaller(process->pair_count, SIM_NODE_PAIRS); i++) {
		const struct sim_node_pair *pair = &process->pairs[i];

		add_flow((struct flow){ pair->node, pair->peer, pair->bytes[SIM_TO_PEER] });
		add_flow((struct flow){ pair->peer, pair->node, pair->bytes[SIM_FROM_PEER] });
	}
	unlisted += others->bytes[SIM_TO_PEER] + others->bytes[SIM_FROM_PEER];
}

/* Merges the flows. The caller frees the axis's nodes. */
static struct axis make_axis(void)
{
	struct axis axis = { 0 };

	merge_flows();
	axis.nodes = calloc(2 * flow_count + 1, sizeof(*axis.nodes));
	if (!axis.nodes)
		return axis;
	for (size_t i = 0; i < flow_count; i++) {
		axis.nodes[2 * i] = flows[i].from;
		axis.nodes[2 * i + 1] = flows[i].to;
	}
	qsort(axis.nodes, 2 * flow_count, sizeof(*axis.nodes), by_node);
	for (size_t i = 0; i < 2 * flow_count; i++)
		if (!axis.count || axis.nodes[i] != axis.nodes[axis.count - 1])
			axis.nodes[axis.count++] = axis.nodes[i];
	return axis;
}

static void print_matrix(const struct axis *axis)
{
	const struct flow *next = flows;

	printf("%-22s", "BYTES FROM \\ TO");
	for (size_t i = 0; i < axis->count; i++)
		printf(" %*s%u", 12 - snprintf(NULL, 0, "%u", axis->nodes[i]), "NODE ",
		       axis->nodes[i]);
	for (size_t row = 0; row < axis->count; row++) {
		printf("\nNODE %-17u", axis->nodes[row]);
		for (size_t column = 0; column < axis->count; column++) {
			const bool flowed = next < flows + flow_count &&
					    next->from == axis->nodes[row] &&
					    next->to == axis->nodes[column];

			printf(" %12" PRIu64, flowed ? next++->bytes : 0);
		}
	}
	putchar('\n');
}

void traffic_print(size_t most_columns)
{
	const struct axis axis = make_axis();

	if (axis.count && axis.count <= most_columns) {
		print_matrix(&axis);
	} else {
		printf("%9s %9s %16s\n", "FROM NODE", "TO NODE", "BYTES");
		for (const struct flow *flow = flows; flow < flows + flow_count; flow++)
			printf("%9u %9u %16" PRIu64 "\n", flow->from, flow->to, flow->bytes);
	}
	if (unlisted)
		printf("%" PRIu64 " more bytes are left out: a process lists %d pairs at most\n",
		       unlisted, SIM_NODE_PAIRS);
	free(axis.nodes);
}

json_t *traffic_as_json(void)
{
	json_t *list = json_array();

	merge_flows();
	for (size_t i = 0; i < flow_count; i++)
		json_array_append_new(list,
				      json_pack("{si si sI}", "from", flows[i].from, "to",
						flows[i].to, "bytes", (json_int_t)flows[i].bytes));
	if (unlisted)
		json_array_append_new(
			list, json_pack("{sn sn sI}", "from", "to", "bytes", (json_int_t)unlisted));
	return list;
}

static void put_size(uint64_t bytes, FILE *out)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	double size = (double)bytes;
	size_t unit = 0;

	for (; size >= 1024 && unit + 1 < ARRAY_SIZE(units); unit++)
		size /= 1024;
	fprintf(out, "%.*f %s", unit && size < 100, size, units[unit]);
}

static int offset_of(const struct axis *axis, uint32_t node, int cell)
{
	const uint32_t *found = bsearch(&node, axis->nodes, axis->count, sizeof(node), by_node);

	return MARGIN + cell * (int)(found - axis->nodes);
}

/* Even the least flow shows against a pair that had none. */
static void draw_flow(const struct flow *flow, const struct axis *axis, int cell, uint64_t most,
		      FILE *out)
{
	const int x = offset_of(axis, flow->to, cell), y = offset_of(axis, flow->from, cell);
	const double shade = 0.12 + 0.88 * (double)flow->bytes / (double)most;

	fprintf(out,
		"<g><title>node %u to node %u: %" PRIu64
		" bytes</title><rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"#1f5fa8\" fill-opacity=\"%.2f\"/>",
		flow->from, flow->to, flow->bytes, x, y, cell, cell, shade);
	if (cell == LARGEST_CELL) {
		fprintf(out, "<text x=\"%d\" y=\"%d\" fill=\"%s\">", x + cell / 2, y + cell / 2 + 4,
			shade > 0.65 ? "#fff" : "#000");
		put_size(flow->bytes, out);
		fputs("</text>", out);
	}
	fputs("</g>\n", out);
}

void traffic_draw(FILE *out)
{
	const struct axis axis = make_axis();
	const int cell = (int)larger(smaller(MAP_SIZE / larger(axis.count, 1), LARGEST_CELL), 1);
	const int side = cell * (int)axis.count, height = MARGIN + side + 40,
		  width = (int)larger((uint64_t)MARGIN + side + 24, LEAST_WIDTH);
	uint64_t most = 0;

	for (size_t i = 0; i < flow_count; i++)
		most = larger(most, flows[i].bytes);
	fprintf(out,
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" font-family=\"sans-serif\" font-size=\"12\" text-anchor=\"middle\">\n"
		"<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/><rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"none\" stroke=\"#bbb\"/>\n"
		"<g font-weight=\"bold\"><text x=\"%d\" y=\"28\">to node</text><text transform=\"translate(20 %d) rotate(-90)\">from node</text></g>\n",
		width, height, width, height, MARGIN, MARGIN, side, side, MARGIN + side / 2,
		MARGIN + side / 2);
	for (size_t i = 0; i < axis.count; i += (LABEL_SPACE + (size_t)cell - 1) / (size_t)cell) {
		const int middle = MARGIN + cell * (int)i + cell / 2;

		fprintf(out, "<text x=\"%d\" y=\"%d\">%u</text><text x=\"%d\" y=\"%d\">%u</text>\n",
			middle, MARGIN - 10, axis.nodes[i], MARGIN - 20, middle + 4, axis.nodes[i]);
	}
	for (size_t i = 0; axis.count && i < flow_count; i++)
		draw_flow(&flows[i], &axis, cell, most, out);
	fprintf(out,
		"<text x=\"%d\" y=\"%d\" text-anchor=\"start\" fill=\"#666\">Bytes through the NICs. The most between a pair is ",
		MARGIN, height - 14);
	put_size(most, out);
	fputs(".</text>\n</svg>\n", out);
	free(axis.nodes);
}
