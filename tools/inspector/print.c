// SPDX-License-Identifier: BSD-2-Clause
#include "tools/inspector/print.h"

#include "tools/inspector/words.h"

#include <stdio.h>
#include <string.h>

static long long number_in(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static bool flag_in(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static const char *text_in(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "";
}

/* Prints libfabric's own tag and mask too, where they are not what the program wrote. */
static void print_tag(const json_t *item)
{
	const json_t *mpi = json_object_get(item, "mpi");

	printf("%s%s", flag_in(mpi, "acknowledgement") ? "the answer to " : "",
	       text_in(item, "tag_name"));
	if (mpi && *text_in(item, "ignore"))
		printf(" [%s, ignoring %s]", text_in(item, "tag"), text_in(item, "ignore"));
	else if (mpi)
		printf(" [%s]", text_in(item, "tag"));
}

static void print_receive(const json_t *item)
{
	fputs("receive     ", stdout);
	print_tag(item);
	printf(" from %s, room for %lld B%s\n", text_in(item, "peer_name"), number_in(item, "size"),
	       flag_in(item, "multi_receive") ? ", multi-receive" : "");
}

static void print_peek(const json_t *item)
{
	fputs("    peek        ", stdout);
	print_tag(item);
	printf(" from %s\n", text_in(item, "peer_name"));
}

static void print_message(const json_t *item)
{
	fputs("unexpected  ", stdout);
	print_tag(item);
	printf(" from %s, %lld B by %s%s\n", text_in(item, "peer_name"), number_in(item, "size"),
	       text_in(item, "protocol"),
	       flag_in(item, "holds_sender") ? "; its sender waits" : "");
}

static void print_transfer(const json_t *item)
{
	const char *operation = text_in(item, "operation"), *protocol = text_in(item, "protocol");
	const json_t *seconds = json_object_get(item, "seconds");
	const bool is_outward = !strcmp(operation, "send") || !strcmp(operation, "write") ||
				!strcmp(operation, "atomic");

	printf("transfer    %s ", operation);
	if (*text_in(item, "tag_name")) {
		fputs("of ", stdout);
		print_tag(item);
		putchar(' ');
	}
	printf("%s %s, %lld B%s%s%s", is_outward ? "to" : "from", text_in(item, "peer_name"),
	       number_in(item, "size"), flag_in(item, "gpu") ? " of GPU memory" : "",
	       *protocol ? " by " : "", protocol);
	if (json_is_real(seconds))
		printf(", %.1f s old", json_real_value(seconds));
	printf("; waits for %s\n", text_in(item, "waits_for"));
}

static void print_peer(const json_t *item)
{
	printf("peer        %s", text_in(item, "name"));
	if (json_is_integer(json_object_get(item, "fi_addr")))
		printf(" (fi_addr %lld)", number_in(item, "fi_addr"));
	else
		fputs(" (not in the address vector)", stdout);
	printf(": %s, through %s", text_in(item, "state"),
	       strcmp(text_in(item, "path"), "shm") ? "the NIC" : "shm");
	if (*text_in(item, "provider"))
		printf(", runs %s", text_in(item, "provider"));
	if (number_in(item, "backlog"))
		printf(", %lld packets to retry", number_in(item, "backlog"));
	if (number_in(item, "out_of_order"))
		printf(", %lld packets out of order", number_in(item, "out_of_order"));
	putchar('\n');
}

static void print_list(const json_t *endpoint, const char *key, void (*print)(const json_t *item))
{
	const json_t *list = json_object_get(endpoint, key), *item;
	const long long left_out = number_in(json_object_get(endpoint, "totals"), key) -
				   (long long)json_array_size(list);
	size_t i;

	json_array_foreach(list, i, item) {
		fputs("    ", stdout);
		print(item);
	}
	if (left_out && json_array_size(list))
		printf("                and %lld more\n", left_out);
	else if (left_out)
		printf("    %-11s %lld\n", key, left_out);
}

static void print_endpoint_line(const json_t *endpoint)
{
	const char *state = text_in(endpoint, "state"), *address = text_in(endpoint, "address");

	printf("  endpoint %lld (%s) on %s, %s%s\n", number_in(endpoint, "number"),
	       text_in(endpoint, "fabric"), text_in(endpoint, "nic"), *address ? address : state,
	       strcmp(state, "closing") ? "" : ", closing");
}

static void print_endpoint(const json_t *endpoint)
{
	const char *name, *before = "    counts     ";
	const json_t *count;

	print_endpoint_line(endpoint);
	if (!flag_in(endpoint, "complete"))
		puts("    The process had no memory to show all of the following.");
	print_list(endpoint, "receives", print_receive);
	if (json_is_object(json_object_get(endpoint, "peek")))
		print_peek(json_object_get(endpoint, "peek"));
	print_list(endpoint, "unexpected", print_message);
	print_list(endpoint, "transfers", print_transfer);
	print_list(endpoint, "peers", print_peer);
	if (*text_in(endpoint, "last_error"))
		printf("    last error  %s\n", text_in(endpoint, "last_error"));
	json_object_foreach(json_object_get(endpoint, "counts"), name, count) {
		if (!json_integer_value(count))
			continue;
		printf("%s %s=%lld", before, name, json_integer_value(count));
		before = "";
	}
	if (!*before)
		putchar('\n');
}

static void print_endpoint_rates(const json_t *endpoint)
{
	const json_t *totals = json_object_get(endpoint, "totals"), *count;
	const char *name;

	print_endpoint_line(endpoint);
	printf("    now: %lld receives posted, %lld unexpected messages, %lld transfers\n",
	       number_in(totals, "receives"), number_in(totals, "unexpected"),
	       number_in(totals, "transfers"));
	json_object_foreach(json_object_get(endpoint, "counts"), name, count) {
		const json_t *rate = json_object_get(json_object_get(endpoint, "per_second"), name);

		if (!json_integer_value(count))
			continue;
		printf("    %-28s %16lld", name, json_integer_value(count));
		if (rate && strstr(name, "_bytes"))
			printf(" %14s/s", bytes_phrase(json_real_value(rate)).text);
		else if (rate)
			printf(" %14.1f/s", json_real_value(rate));
		putchar('\n');
	}
}

static void print_process(const json_t *process, void (*print)(const json_t *endpoint))
{
	const json_t *item;
	size_t i;

	printf("process %lld (%s)", number_in(process, "pid"), text_in(process, "program"));
	if (json_is_integer(json_object_get(process, "rank")))
		printf(", rank %lld", number_in(process, "rank"));
	if (*text_in(process, "mpi"))
		printf(", %s", text_in(process, "mpi"));
	printf(", %s, %s%s\n", text_in(process, "state"),
	       flag_in(process, "active") ? "moving data" : "moving no data",
	       json_is_false(json_object_get(process, "polling")) ? ", not polling" : "");
	json_array_foreach(json_object_get(process, "endpoints"), i, item)
		print(item);
	json_array_foreach(json_object_get(process, "p2p"), i, item)
		printf("  P2P between %s and GPU %lld is %s%s%s\n", text_in(item, "nic"),
		       number_in(item, "gpu"), text_in(item, "verdict"),
		       *text_in(item, "reason") ? ": " : "", text_in(item, "reason"));
}

static void print_processes(const json_t *report, void (*print)(const json_t *endpoint))
{
	const json_t *item;
	size_t i;

	json_array_foreach(json_object_get(report, "processes"), i, item)
		print_process(item, print);
	json_array_foreach(json_object_get(report, "conclusions"), i, item)
		printf("%s  %s\n", i ? "" : "conclusions\n", text_in(item, "text"));
}

void print_report(const json_t *report)
{
	print_processes(report, print_endpoint);
}

void print_rates(const json_t *report)
{
	print_processes(report, print_endpoint_rates);
}
