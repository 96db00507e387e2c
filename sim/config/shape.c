// SPDX-License-Identifier: BSD-2-Clause
#include "config/shape.h"

#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LONGEST_TEXT 4096
#define BLANKS " \t"
#define SWITCH_BRIDGES 3 /* a root port, and a switch's upstream and downstream ports */

/* The rate of a lane in each generation of PCIe, as people write it. */
static const char *const rates[] = { "0", "2.5", "5", "8", "16", "32", "64" };

int efasim_link_parse(const char *text, struct sim_pcie_link *link, struct sim_error *error)
{
	char typed[32] = "", known[32];
	size_t length = 0;

	*link = (struct sim_pcie_link){ 0 };
	if (efasim_same_name(text, "unknown"))
		return 0;
	/* Blanks do not count, and nor does the ".0" of sysfs. */
	for (const char *at = text; *at && length + 1 < sizeof(typed); at++) {
		if (at[0] == '.' && at[1] == '0')
			at++;
		else if (!strchr(BLANKS ",", *at))
			typed[length++] = *at;
	}
	for (size_t generation = 1; generation < ARRAY_SIZE(rates); generation++) {
		for (int lanes = 1; lanes <= 32; lanes *= 2) {
			snprintf(known, sizeof(known), "%sGT/sx%d", rates[generation], lanes);
			if (!efasim_same_name(typed, known))
				continue;
			*link = (struct sim_pcie_link){ (uint8_t)generation, (uint8_t)lanes };
			return 0;
		}
	}
	return efasim_refuse(
		error,
		"'%.40s' is not a PCIe link; write one such as '16 GT/s x8', with 2.5, "
		"5, 8, 16, 32 or 64 GT/s, or 'unknown'",
		text);
}

void efasim_link_format(struct sim_pcie_link link, char *text, size_t size)
{
	if (link.generation)
		snprintf(text, size, "%s GT/s x%u", rates[link.generation], link.lanes);
	else
		snprintf(text, size, "unknown");
}

uint32_t efasim_link_rate(struct sim_pcie_link link)
{
	static const uint32_t values[ARRAY_SIZE(rates)] = {
		0, 2500, 5000, 8000, 16000, 32000, 64000
	};

	return values[link.generation];
}

/* Cuts the next word off @rest. An '=' ends a word, and is skipped. */
static char *next_word(char **rest)
{
	char *word = *rest + strspn(*rest, BLANKS), *end = word + strcspn(word, BLANKS "=");

	*rest = end + strspn(end, BLANKS "=");
	*end = '\0';
	return word;
}

static int parse_root(char *text, struct sim_pci_root *root, struct sim_error *error)
{
	static const struct {
		const char *name;
		uint64_t high;
	} fields[] = { { "numa", SIM_MAX_NUMA_NODES - 1 },
		       { "bridges", SIM_MAX_BRIDGES },
		       { "gpus", SIM_MAX_GPUS },
		       { "nics", SIM_MAX_NICS } };
	uint64_t values[ARRAY_SIZE(fields)] = { UINT64_MAX };
	uint32_t given = 0;

	while (*text) {
		const char *name = next_word(&text), *value = next_word(&text);
		const int field = SIM_FIND_NAME(name, fields, "property of a root", error);

		if (field < 0)
			return field;
		if (given & 1U << field)
			return efasim_refuse(error,
					     "a root has '%s' twice; put a comma between two roots",
					     fields[field].name);
		given |= 1U << field;
		if ((field || !efasim_same_name(value, "none")) &&
		    efasim_parse_number(value, 0, fields[field].high, &values[field], error))
			return efasim_refuse_within(error, "%s", fields[field].name);
	}
	*root = (struct sim_pci_root){
		.numa_node = (int8_t)(values[0] == UINT64_MAX ? SIM_NO_NUMA_NODE : (int)values[0]),
		.bridges = (uint8_t)values[1],
		.gpus = (uint8_t)values[2],
		.nics = (uint8_t)values[3]
	};
	return root->gpus || root->nics ? 0 :
					  efasim_refuse(error, "a root has neither NICs nor GPUs");
}

/* Cuts "4 x" off the front of @entry, and returns that count, or 1. */
static unsigned long take_repeats(char **entry)
{
	unsigned long repeats;

	if (!isdigit((unsigned char)**entry))
		return 1;
	repeats = strtoul(*entry, entry, 10);
	*entry += strspn(*entry, BLANKS);
	if (!strncmp(*entry, "×", strlen("×")))
		*entry += strlen("×");
	else if (**entry && strchr("xX*", **entry))
		++*entry;
	return repeats;
}

int efasim_shape_parse(const char *text, struct sim_shape *shape, struct sim_error *error)
{
	char copy[LONGEST_TEXT], *rest = copy;

	memset(shape, 0, sizeof(*shape));
	if (efasim_same_name(text, "even"))
		return 0;
	snprintf(copy, sizeof(copy), "%s", text);
	do {
		char *entry = efasim_trim(strsep(&rest, ","));
		unsigned long repeats = take_repeats(&entry);
		struct sim_pci_root root;

		if (parse_root(entry, &root, error))
			return -EINVAL;
		if (!repeats)
			return efasim_refuse(error, "a root cannot be there 0 times; leave it out");
		if (repeats > SIM_MAX_PCI_ROOTS - shape->count)
			return efasim_refuse(error, "there are more than %d roots",
					     SIM_MAX_PCI_ROOTS);
		while (repeats--)
			shape->roots[shape->count++] = root;
	} while (rest && *rest);
	return 0;
}

void efasim_shape_format(const struct sim_shape *shape, char *text, size_t size)
{
	size_t length = 0;

	snprintf(text, size, "even");
	for (uint32_t i = 0, repeats; i < shape->count && length < size; i += repeats) {
		const struct sim_pci_root *root = &shape->roots[i];
		char numa[8] = "none";

		for (repeats = 1; i + repeats < shape->count; repeats++)
			if (memcmp(root, root + repeats, sizeof(*root)) != 0)
				break;
		if (root->numa_node != SIM_NO_NUMA_NODE)
			snprintf(numa, sizeof(numa), "%d", root->numa_node);
		length += (size_t)snprintf(
			text + length, size - length, "%s%u x numa=%s bridges=%u gpus=%u nics=%u",
			i ? ", " : "", repeats, numa, root->bridges, root->gpus, root->nics);
	}
}

static uint32_t count_devices(const struct sim_shape *shape, bool of_gpus)
{
	uint32_t total = 0;

	for (uint32_t i = 0; i < shape->count; i++)
		total += of_gpus ? shape->roots[i].gpus : shape->roots[i].nics;
	return total;
}

uint32_t efasim_shape_nics(const struct sim_shape *shape)
{
	return count_devices(shape, false);
}

uint32_t efasim_shape_gpus(const struct sim_shape *shape)
{
	return count_devices(shape, true);
}

static void spread_devices(struct sim_shape *shape, bool of_gpus, uint32_t total)
{
	const uint32_t before = count_devices(shape, of_gpus);
	uint8_t *counts[SIM_MAX_PCI_ROOTS];
	uint32_t holders = 0;

	if (before == total)
		return;
	for (struct sim_pci_root *root = shape->roots; root < shape->roots + shape->count; root++) {
		uint8_t *count = of_gpus ? &root->gpus : &root->nics;

		if (*count || !before)
			counts[holders++] = count;
		*count = 0;
	}
	for (uint32_t device = 0; holders && device < total; device++)
		++*counts[device * holders / total];
}

static void drop_empty_roots(struct sim_shape *shape)
{
	const struct sim_shape before = *shape;

	memset(shape, 0, sizeof(*shape));
	for (uint32_t i = 0; i < before.count; i++)
		if (before.roots[i].gpus || before.roots[i].nics)
			shape->roots[shape->count++] = before.roots[i];
}

void efasim_shape_fit(struct sim_shape *shape, uint32_t nics, uint32_t gpus)
{
	if (!shape->count) {
		shape->count = (uint32_t)larger(smaller(nics, gpus), 1);
		for (uint32_t i = 0; i < shape->count; i++)
			shape->roots[i] = (struct sim_pci_root){ .bridges = SWITCH_BRIDGES };
	}
	spread_devices(shape, false, nics);
	spread_devices(shape, true, gpus);
	drop_empty_roots(shape);
}

void efasim_shape_cut(struct sim_shape *shape, uint32_t gpus)
{
	for (struct sim_pci_root *root = shape->roots; root < shape->roots + shape->count; root++) {
		const uint32_t kept = (uint32_t)smaller(root->gpus, gpus);

		if (root->gpus)
			root->nics = (uint8_t)((root->nics * kept + root->gpus - 1) / root->gpus);
		root->gpus = (uint8_t)kept;
		gpus -= kept;
	}
	drop_empty_roots(shape);
}
