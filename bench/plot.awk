# Draws medians (series, who, size, microseconds) as SVG: a panel for each series, on log scales.
BEGIN {
	FS = "\t"; WIDTH = 320; HEIGHT = 220; ACROSS = 3
	colour["ours"] = "#1f5fa8"; colour["stock"] = "#c4262e"; colour["shm"] = "#1a7f4b"; colour["tcp"] = "#888"
	split("1 B,1 KiB,1 MiB,64 MiB", size_labels, ","); split("0,10,20,26", size_powers, ",")
}

function left(panel) { return 50 + panel % ACROSS * WIDTH }
function bottom(panel) { return 220 + int(panel / ACROSS) * HEIGHT }
function x_of(panel, bytes) { return left(panel) + log(bytes) / log(2) / 26 * (WIDTH - 70) }
function y_of(panel, us) { return bottom(panel) - (log(us) / log(10) + 1.5) / 7 * (HEIGHT - 55) }

{
	if (!($1 in number)) { number[$1] = panels + 0; titles[panels++] = $1 }
	lines[number[$1], $2] = lines[number[$1], $2] sprintf(" %.1f,%.1f", x_of(number[$1], $3), y_of(number[$1], $4))
}

END {
	width = ACROSS * WIDTH; height = bottom(panels ? panels - 1 : 0) + 30
	printf "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %d\" font-family=\"sans-serif\" font-size=\"11\">\n", width, height
	printf "<rect width=\"%d\" height=\"%d\" fill=\"#fff\"/>\n", width, height
	print "<text x=\"50\" y=\"20\" font-size=\"13\">Microseconds per operation, over its size. Lower is better."
	for (i = split("tcp shm stock ours", order, " "); i; i--)
		printf "<tspan dx=\"14\" font-weight=\"bold\" fill=\"%s\">%s</tspan>\n", colour[order[i]], order[i]
	print "</text>"
	for (p = 0; p < panels; p++) {
		printf "<text x=\"%d\" y=\"%d\" font-weight=\"bold\">%s</text>\n", left(p), bottom(p) - HEIGHT + 50, titles[p]
		for (us = 0.1; us < 200000; us *= 10)
			printf "<path d=\"M%d %.1fh%d\" stroke=\"#e4e4e4\"/><text x=\"%d\" y=\"%.1f\" text-anchor=\"end\" fill=\"#666\">%g</text>\n",
				left(p), y_of(p, us), WIDTH - 70, left(p) - 4, y_of(p, us) + 4, us
		for (i = 1; i <= 4; i++)
			printf "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\" fill=\"#666\">%s</text>\n", x_of(p, 2 ^ size_powers[i]), bottom(p) + 12, size_labels[i]
		for (i = 1; i <= 4; i++)
			if ((p, order[i]) in lines)
				printf "<polyline points=\"%s\" fill=\"none\" stroke=\"%s\" stroke-width=\"1.6\"/>\n", lines[p, order[i]], colour[order[i]]
	}
	print "</svg>"
}
