# Turns samples (series, unit, who, round, size, value) into tables, JSON and medians for the plot.
# Less is better in every unit. A ratio is ours over a rival's in one round; its spread is from the
# lower to the upper quartile of the rounds. Exits with 1 if a limit is missed.
BEGIN { FS = "\t"; NOISE = 1.1 }

{
	if (!($1 in unit)) { names[++series_count] = $1; unit[$1] = $2 }
	if (!(($1, $3) in has_who)) { has_who[$1, $3]; who[$1, ++who_count[$1]] = $3 }
	if (!(($1, $5) in has_size)) { has_size[$1, $5]; size[$1, ++size_count[$1]] = $5 }
	value[$1, $5, $3, $4] = $6
	rounds[$1] = $4
}

# Sets low, middle and high, of a rival's values or with `relative` of the ratios to them.
function summarise(series, bytes, rival, relative,    n, i, j, x, sorted) {
	n = rounds[series]
	for (i = 1; i <= n; i++) {
		x = value[series, bytes, rival, i]
		if (relative) x = x > 0 ? value[series, bytes, "ours", i] / x : 0
		for (j = i; j > 1 && sorted[j - 1] > x + 0; j--) sorted[j] = sorted[j - 1]
		sorted[j] = x + 0
	}
	low = sorted[int((n + 3) / 4)]; middle = sorted[int((n + 1) / 2)]; high = sorted[n + 1 - int((n + 3) / 4)]
}

function short(x) { return sprintf(x >= 1000 ? "%.0f" : "%.3g", x) }

function in_units(bytes) {
	return bytes >= 1048576 ? bytes / 1048576 " MiB" : bytes >= 1024 ? bytes / 1024 " KiB" : bytes " B"
}

function print_size(series, bytes,    w, rival, cells) {
	printf "%s\n  {\"series\": \"%s\", \"unit\": \"%s\", \"bytes\": %s", entries++ ? "," : "", series, unit[series], bytes == "" ? "null" : bytes >json
	for (w = 1; w <= who_count[series]; w++) {
		rival = who[series, w]
		summarise(series, bytes, rival, 0)
		printf ", \"%s\": {\"median\": %g, \"spread\": [%g, %g]", rival, middle, low, high >json
		if (bytes != "") print series "\t" rival "\t" bytes "\t" middle >medians
		cells = cells " " short(middle) (bytes == "" ? " " unit[series] : "") (bytes == "" && w > 1 ? " (" rival ")" : "") " |"
		if (w == 1 && bytes != "" && series !~ /latency/)
			cells = cells " " short(1 / middle) " | " short(bytes / middle / 1000) " |"
		if (w > 1) {
			summarise(series, bytes, rival, 1)
			printf ", \"ratio\": %g, \"ratio_spread\": [%g, %g]", middle, low, high >json
			cells = cells sprintf(rounds[series] > 1 ? " %.2f (%.2f-%.2f) |" : " %.2f |", middle, low, high)
		}
		printf "}" >json
	}
	printf "}" >json
	print "| " (bytes == "" ? series : in_units(bytes)) " |" cells
}

function print_series(series,    w, s, head, rule) {
	head = "| Size | ours (" unit[series] ") |" (series ~ /latency/ ? "" : " million/s | GB/s |")
	for (w = 2; w <= who_count[series]; w++) head = head " " who[series, w] " | ratio (spread) |"
	rule = head; gsub(/[^|]+/, "---", rule)
	print "\n### " series "\n\n" head "\n" rule
	for (s = 1; s <= size_count[series]; s++) print_size(series, size[series, s])
}

function verdict(what, figure, limit) {
	missed += figure > limit
	printf "| %s | %s | %s | %s |\n", what, short(figure), limit, figure <= limit ? "met" : "MISSED"
}

# With a rival, the limit is on the ratio to it; with "ours", on the value.
function limit(series, bytes, rival, most) {
	if (!((series, rival) in has_who)) return
	summarise(series, bytes, rival, rival != "ours")
	verdict(series (bytes == "" ? "" : ", " in_units(bytes)) (rival == "ours" ? ", " unit[series] : ", against " rival), middle, most)
}

# Slower than stock by more than the noise: by a tenth, in three rounds of four.
function no_size_is_slower(series,    s, worst, at) {
	for (s = 1; s <= size_count[series]; s++) {
		summarise(series, size[series, s], "stock", 1)
		if (low > worst) { worst = low; at = size[series, s] }
	}
	verdict(series ", at its worst (" in_units(at) "), lower quartile against stock", worst, NOISE)
}

END {
	printf "{\"format\": 1, \"results\": [" >json
	printf "" >medians
	print "| Measure | Ours | Baseline | Ratio (spread) |\n|---|---|---|---|"
	for (i = 1; i <= series_count; i++) if ((names[i], "") in has_size) print_size(names[i], "")
	for (i = 1; i <= series_count; i++) if (!((names[i], "") in has_size)) print_series(names[i])
	print "\n]}" >json

	print "\n| Limit | Figure | At most | |\n|---|---|---|---|"
	limit("efa, 8-byte message", "", "stock", 0.17)
	limit("efa-direct, 8-byte message", "", "stock", 0.35)
	limit("efa, write with CQ data in a batch of 16", "", "stock", 0.35)
	limit("efa-direct, write with CQ data in a batch of 16", "", "stock", 0.35)
	limit("efa, empty read of a CQ with 32 idle endpoints", "", "stock", 1)
	limit("efa-direct, empty read of a CQ with 32 idle endpoints", "", "stock", 1)
	limit("efa, 64 KiB message", "", "stock", 1)
	limit("efa, among 10,000 addresses", "", "2 addresses", 1.1)
	limit("efa, past 50,000 other tags", "", "50 tags", 1.1)
	limit("registered by an idle endpoint", "", "ours", 1024)
	limit("registered by an endpoint in use", "", "stock", 0.75)
	limit("registered by an endpoint in use", "", "ours", 4096)
	limit("an address that is never used", "", "ours", 256)
	limit("efa latency", 8, "stock", 0.6)
	limit("efa-direct latency", 8, "shm", 2)
	limit("efa latency", 1048576, "shm", 1.3)
	limit("efa latency", 1048576, "tcp", 1)
	limit("efa stream", 8, "stock", 0.5)
	limit("efa stream, FI_THREAD_SAFE", 8, "stock", 0.5)
	limit("efa-direct stream", 8, "ours", 0.434) # the device's 2.3 million a second
	limit("64 senders flood one receiver", "", "stock", 1)
	limit("CPU time in an idle second", "", "ours", 1)
	for (i = 1; i <= series_count; i++) if (!((names[i], "") in has_size)) no_size_is_slower(names[i])
	exit missed > 0
}
