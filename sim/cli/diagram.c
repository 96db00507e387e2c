// SPDX-License-Identifier: BSD-2-Clause
/*
 * A sequence diagram. Rows are in order of time but not to scale, so an arrow slants exactly if
 * something else happened while its work request was under way.
 */
#include "cli/timeline.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define MARGIN 100 /* on the left, for the times */
#define COLUMN 440
#define TOP 56
#define ROW 20
#define LAST_COLUMN 360
#define LONGEST_LABEL 54

/* The start or the end of a moment. */
struct point {
	double time;
	size_t moment;
	bool is_end;
};

struct layout {
	int32_t *nodes; /* in order */
	size_t node_count;
	int (*rows)[2]; /* of each moment's start and end */
	int row_count;
};

static int by_time(const void *a, const void *b)
{
	const struct point *first = a, *second = b;

	if (first->time != second->time)
		return first->time < second->time ? -1 : 1;
	return 2 * first->moment + first->is_end < 2 * second->moment + second->is_end ? -1 : 1;
}

static int by_number(const void *a, const void *b)
{
	return *(const int32_t *)a - *(const int32_t *)b;
}

static void lay_out(const struct moment *moments, size_t count, struct point *points,
		    struct layout *layout)
{
	for (size_t i = 0; i < count; i++) {
		points[2 * i] = (struct point){ moments[i].start, i, false };
		points[2 * i + 1] = (struct point){ moments[i].end, i, true };
		layout->nodes[2 * i] = moments[i].node;
		layout->nodes[2 * i + 1] = moments[i].peer < 0 ? moments[i].node : moments[i].peer;
	}
	qsort(points, 2 * count, sizeof(*points), by_time);
	qsort(layout->nodes, 2 * count, sizeof(*layout->nodes), by_number);
	for (size_t i = 0; i < 2 * count; i++) {
		layout->row_count += !i || points[i].moment != points[i - 1].moment;
		layout->rows[points[i].moment][points[i].is_end] = layout->row_count;
		if (!i || layout->nodes[i] != layout->nodes[layout->node_count - 1])
			layout->nodes[layout->node_count++] = layout->nodes[i];
	}
}

static int x_of(const struct layout *layout, int32_t node)
{
	const int32_t *found =
		bsearch(&node, layout->nodes, layout->node_count, sizeof(node), by_number);

	return MARGIN + COLUMN * (int)(found - layout->nodes);
}

/* Writes @text as XML, and stops after about @most characters. */
static void put_text(const char *text, size_t most, FILE *out)
{
	for (; *text && (most || (*text & 0xc0) == 0x80); text++) {
		most -= (*text & 0xc0) != 0x80;
		if (strchr("&<>\"'", *text))
			fprintf(out, "&#%d;", *text);
		else
			fputc(*text, out);
	}
	fputs(*text ? "\xe2\x80\xa6" : "", out);
}

static const char *style_of(const struct moment *moment)
{
	if (moment->failed || !strcmp(moment->kind, "finding"))
		return "bad";
	if (moment->peer >= 0)
		return strcmp(moment->kind, "send") != 0 ? "rdma" : "send";
	return strcmp(moment->kind, "fault") != 0 ? "note" : "fault";
}

static void draw_moment(const struct moment *moment, const struct layout *layout, const int rows[2],
			FILE *out)
{
	const int x = x_of(layout, moment->node),
		  far = moment->peer < 0 ? x : x_of(layout, moment->peer);
	const int y = TOP + ROW * rows[0], end_y = TOP + ROW * rows[1];
	const int tip = moment->failed ? far + (x - far) / 8 : far;
	const char *style = style_of(moment);
	const bool leftwards = far < x;

	fprintf(out, "<g class=\"%s\"><text class=\"time\" x=\"%d\" y=\"%d\">%.1f</text>", style,
		MARGIN - 16, y + 4, moment->start);
	if (moment->peer < 0)
		fprintf(out, "<circle cx=\"%d\" cy=\"%d\" r=\"3\"/>", x, y);
	else if (far == x)
		fprintf(out, "<path d=\"M%d %dh-10V%dh8\" marker-end=\"url(#%s)\"/>", x, y,
			end_y + 6, style);
	else
		fprintf(out, "<path d=\"M%d %dL%d %d\" marker-end=\"url(#%s)\"/>", x, y, tip, end_y,
			style);
	fprintf(out, "<text x=\"%d\" y=\"%d\"%s><tspan font-weight=\"bold\">",
		leftwards ? x - 8 : x + 8, moment->peer < 0 ? y + 4 : y - 4,
		leftwards ? " text-anchor=\"end\"" : "");
	put_text(moment->name, sizeof(moment->name), out);
	fputs("</tspan> ", out);
	put_text(moment->details, LONGEST_LABEL - strlen(moment->name), out);
	fputs("</text><title>", out);
	put_text(moment->details, SIZE_MAX, out);
	fputs("</title></g>\n", out);
}

static void draw_frame(const struct layout *layout, FILE *out)
{
	static const char *const styles[][2] = { { "send", "#1f5fa8" },
						 { "rdma", "#1a7f4b" },
						 { "bad", "#c4262e" },
						 { "fault", "#b35c00" },
						 { "note", "#666" } };
	const int width = MARGIN + LAST_COLUMN + COLUMN * ((int)larger(layout->node_count, 1) - 1),
		  height = TOP + ROW * (layout->row_count + 1);

	fprintf(out,
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" font-family=\"sans-serif\" font-size=\"12\">\n",
		width, height, width, height);
	fputs("<style>g>path{fill:none}text{stroke:#fff;stroke-width:3;paint-order:stroke}.time{text-anchor:end;fill:#888}",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(styles); i++)
		fprintf(out, ".%s{fill:%s}.%s>path{stroke:%s}", styles[i][0], styles[i][1],
			styles[i][0], styles[i][1]);
	fputs("</style>\n<defs>", out);
	for (size_t i = 0; i < ARRAY_SIZE(styles); i++)
		fprintf(out,
			"<marker id=\"%s\" markerWidth=\"10\" markerHeight=\"10\" refX=\"9\" refY=\"5\" orient=\"auto\"><path d=\"%s\" fill=\"%s\" stroke=\"%s\"/></marker>",
			styles[i][0],
			strcmp(styles[i][0], "bad") != 0 ? "M1 2L9 5L1 8z" : "M1 1L9 9M1 9L9 1",
			styles[i][1], styles[i][1]);
	fprintf(out,
		"</defs>\n<rect width=\"%d\" height=\"%d\" fill=\"#fff\"/>\n<text class=\"time\" x=\"%d\" y=\"%d\">\xc2\xb5s</text>\n",
		width, height, MARGIN - 16, TOP - 4);
	for (size_t i = 0; i < layout->node_count; i++) {
		const int x = x_of(layout, layout->nodes[i]);

		fprintf(out,
			"<path d=\"M%d %dV%d\" stroke=\"#bbb\"/><text x=\"%d\" y=\"%d\" text-anchor=\"middle\" font-size=\"14\" font-weight=\"bold\">node %d</text>\n",
			x, TOP - 16, height - 8, x, TOP - 24, layout->nodes[i]);
	}
}

int diagram_draw(const struct moment *moments, size_t count, FILE *out)
{
	struct point *points = calloc(2 * count + 1, sizeof(*points));
	struct layout layout = { .nodes = calloc(2 * count + 1, sizeof(*layout.nodes)),
				 .rows = calloc(count + 1, sizeof(*layout.rows)) };
	const bool has_memory = points && layout.nodes && layout.rows;

	if (has_memory) {
		lay_out(moments, count, points, &layout);
		draw_frame(&layout, out);
		for (size_t i = 0; i < count; i++)
			draw_moment(&moments[i], &layout, layout.rows[i], out);
		fputs("</svg>\n", out);
	}
	free(points);
	free(layout.nodes);
	free(layout.rows);
	return has_memory ? 0 : -ENOMEM;
}
