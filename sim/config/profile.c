// SPDX-License-Identifier: BSD-2-Clause
#include "config/profile.h"

#include "base/text.h"
#include "config/ini_file.h"
#include "config/pci.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define SUFFIX ".ini"
#define MOST_BASES 8
#define ROOTS "node.pci_roots"
#define ASSUMED "(assumed)"

#define OPTIONAL_KEY(name, type, field, low, high, fallback, help)                            \
	{                                                                                     \
		name, SIM_VALUE_##type, offsetof(struct sim_profile, field), low, high, help, \
			fallback                                                              \
	}
#define KEY(name, type, field, low, high, help) \
	OPTIONAL_KEY(name, type, field, low, high, NULL, help)

const struct sim_profile_key efasim_profile_keys[] = {
	KEY("profile.format", NUMBER, format, 1, UINT32_MAX, "version of this file format"),
	KEY("profile.description", TEXT, description, 0, SIM_PROFILE_TEXT,
	    "one line for `efasim profiles`"),
	OPTIONAL_KEY("node.instance_type", TEXT, instance_type, 0, SIM_PROFILE_NAME, "simulated",
		     "the product name in sysfs"),
	OPTIONAL_KEY("node.numa_nodes", NUMBER, numa_nodes, 1, SIM_MAX_NUMA_NODES, "1",
		     "NUMA nodes"),
	OPTIONAL_KEY(ROOTS, SHAPE, shape, 0, 0, "even", "what is below each root bus"),
	OPTIONAL_KEY("node.bridge_link", LINK, bridge_link, 0, 0, "16 GT/s x16",
		     "PCIe link of a bridge that devices share"),
	KEY("nic.count", NUMBER, nics, 0, SIM_MAX_NICS, "NICs on the node"),
	KEY("nic.part", HEXADECIMAL, part, 0, 0xffff, "PCI device id"),
	OPTIONAL_KEY("nic.link", LINK, nic_link, 0, 0, "16 GT/s x16", "PCIe link of each NIC"),
	KEY("nic.gbps", NUMBER, gbps, 1, 3200, "reported link rate of each NIC"),
	KEY("nic.rdma_read", FLAG, rdma_read, 0, 0, "RDMA read"),
	KEY("nic.rdma_write", FLAG, rdma_write, 0, 0, "RDMA write"),
	KEY("nic.unsolicited_write", FLAG, unsolicited_write, 0, 0,
	    "a write with immediate data need not consume a receive"),
	OPTIONAL_KEY("nic.ordered_128", FLAG, ordered_128, 0, 0, "no",
		     "each aligned 128 bytes land in order"),
	OPTIONAL_KEY("nic.cq_doorbell", FLAG, cq_doorbell, 0, 0, "yes",
		     "a completion queue has a doorbell even without a channel"),
	KEY("limits.mtu", SIZE, mtu, 1024, SIM_MAX_MTU, "largest send"),
	KEY("limits.inline", SIZE, inline_size, 0, SIM_MAX_INLINE, "largest inline send"),
	OPTIONAL_KEY("limits.wide_inline", SIZE, wide_inline_size, 0, SIM_MAX_WIDE_INLINE, "0",
		     "the same in a send entry of 128 bytes; 0 if there are none"),
	KEY("limits.rdma_size", SIZE, max_rdma_size, 4096, 2 * GIB, "largest RDMA read or write"),
	KEY("limits.send_queue", SIZE, send_queue, 2, 32768, "deepest send queue"),
	OPTIONAL_KEY("limits.min_send_queue", SIZE, min_send_queue, 0, 1024, "0",
		     "shallowest send queue"),
	OPTIONAL_KEY("limits.send_batch", SIZE, send_batch, 0, 32768, "16",
		     "send entries of 64 bytes to one doorbell; 0 for any number"),
	KEY("limits.receive_queue", SIZE, receive_queue, 4, 32768,
	    "deepest receive queue, in SGEs"),
	KEY("limits.send_sges", NUMBER, send_sges, 1, 2, "SGEs in a send"),
	KEY("limits.receive_sges", NUMBER, receive_sges, 1, SIM_MAX_SGES, "SGEs in a receive"),
	KEY("limits.qps", SIZE, qps, 1, SIM_MAX_HANDLES, "queue pairs on a NIC"),
	KEY("limits.cqs", SIZE, cqs, 1, SIM_MAX_HANDLES, "completion queues on a NIC"),
	KEY("limits.cq_entries", SIZE, cq_entries, 1, MIB, "entries in a completion queue"),
	KEY("limits.pds", SIZE, pds, 1, SIM_MAX_HANDLES, "protection domains on a NIC"),
	KEY("limits.mrs", SIZE, mrs, 1, SIM_MAX_MRS, "registrations on a NIC"),
	KEY("limits.mr_size", SIZE, mr_size, 4096, 4096 * GIB, "largest registration"),
	KEY("limits.ahs", SIZE, ahs, 1, SIM_MAX_HANDLES, "address handles on a NIC"),
	OPTIONAL_KEY("limits.comp_counters", SIZE, comp_counters, 0, SIM_MAX_HANDLES, "0",
		     "completion counters on a NIC; 0 if it has none"),
	KEY("timing.latency_us", NUMBER, latency_us, 0, 1000000, "one way, under the fault 'link'"),
	KEY("timing.rnr_delay_us", NUMBER, rnr_delay_us, 1, 1000000,
	    "wait before retrying a receiver that was not ready"),
	KEY("timing.timeout_ms", NUMBER, timeout_ms, 0, 600000,
	    "wait before giving up on a NIC that never answers"),
	KEY("gpu.count", NUMBER, gpus, 0, SIM_MAX_GPUS, "GPUs on the node"),
	KEY("gpu.model", TEXT, gpu_model, 0, SIM_PROFILE_NAME, "reported name"),
	OPTIONAL_KEY("gpu.part", HEXADECIMAL, gpu_part, 0, 0xffff, "0", "PCI device id"),
	OPTIONAL_KEY("gpu.subsystem", HEXADECIMAL, gpu_subsystem, 0, 0xffff, "0",
		     "PCI subsystem id"),
	OPTIONAL_KEY("gpu.link", LINK, gpu_link, 0, 0, "16 GT/s x16", "PCIe link of each GPU"),
	KEY("gpu.memory", SIZE, gpu_memory, 0, 4096 * GIB, "memory of each GPU"),
	KEY("gpu.capability", NUMBER, gpu_capability, 0, 999, "compute capability times ten"),
	KEY("gpu.gpudirect", FLAG, gpudirect, 0, 0, "NICs can register GPU memory"),
	KEY("gpu.dmabuf", FLAG, dmabuf, 0, 0, "GPU memory can be exported as a dma-buf"),
};

const size_t efasim_profile_key_count = ARRAY_SIZE(efasim_profile_keys);

_Static_assert(ARRAY_SIZE(efasim_profile_keys) <= 64, "a set of keys is one word");

/* One file being read. */
struct reader {
	const char *path;
	int depth;
	bool has_base;
	uint64_t given; /* the keys that this file has set */
	struct sim_profile *profile;
	struct sim_error *error;
};

static int profile_load(const char *name, int depth, struct sim_profile *profile,
			struct sim_error *error);

static bool is_path_like(const char *name)
{
	return strchr(name, '/') || strstr(name, SUFFIX);
}

/* Any other name with a dot is a file if there is one, and otherwise an instance type. */
const char *efasim_profile_locate(const char *file, const char *name, char path[PATH_MAX])
{
	const char *beside = efasim_ini_resolve(file, name, path);

	return is_path_like(name) || (strchr(name, '.') && !access(beside, F_OK)) ? beside : name;
}

static int parse_profile_value(const struct sim_profile_key *key, const char *text,
			       struct sim_profile *profile, struct sim_error *error)
{
	void *field = (char *)profile + key->offset;

	switch (key->type) {
	case SIM_VALUE_TEXT:
		if ((uint64_t)snprintf(field, key->high, "%s", text) < key->high)
			return 0;
		return efasim_refuse(error, "longer than %" PRIu64 " bytes", key->high - 1);
	case SIM_VALUE_LINK:
		return efasim_link_parse(text, field, error);
	case SIM_VALUE_SHAPE:
		return efasim_shape_parse(text, field, error);
	case SIM_VALUE_FLAG:
		return efasim_parse_flag(text, field, error);
	case SIM_VALUE_SIZE:
		return efasim_parse_size(text, key->low, key->high, field, error);
	default:
		return efasim_parse_number(text, key->low, key->high, field, error);
	}
}

/* Cuts the "(assumed)" mark off the end of @value, and says whether there was one. */
static bool cut_assumed_mark(char *value)
{
	const size_t length = strlen(value), mark = strlen(ASSUMED);

	if (length < mark || strcasecmp(value + length - mark, ASSUMED) != 0)
		return false;
	value[length - mark] = '\0';
	return true;
}

static int load_base(struct reader *reader, const char *base)
{
	char path[PATH_MAX], description[SIM_PROFILE_TEXT];

	if (reader->has_base || reader->given >> 2)
		return efasim_refuse(reader->error, "'base' must come once, before any section "
						    "other than [profile]");
	if (reader->depth == MOST_BASES)
		return efasim_refuse(reader->error, "'base' leads in a circle");
	memcpy(description, reader->profile->description, sizeof(description));
	base = efasim_profile_locate(reader->path, base, path);
	if (profile_load(base, reader->depth + 1, reader->profile, reader->error))
		return -EINVAL;
	reader->has_base = true;
	memcpy(reader->profile->description, description, sizeof(description));
	return 0;
}

static int profile_set_key(void *context, const char *name, char *value, struct sim_error *error)
{
	struct reader *reader = context;
	struct sim_profile *profile = reader->profile;
	uint64_t bit;
	int index;

	if (efasim_same_name(name, "profile.base"))
		return load_base(reader, value);
	index = SIM_FIND_NAME(name, efasim_profile_keys, "key", reader->error);
	if (index < 0)
		return index;
	bit = 1ULL << index;
	if (reader->given & bit)
		return efasim_refuse(reader->error, "'%s' is given twice", name);
	reader->given |= bit;
	profile->assumed =
		cut_assumed_mark(value) ? profile->assumed | bit : profile->assumed & ~bit;
	if (parse_profile_value(&efasim_profile_keys[index], efasim_trim(value), profile,
				reader->error))
		return efasim_refuse_within(reader->error, "%s", name);
	if (profile->format > SIM_PROFILE_FORMAT)
		return efasim_refuse(reader->error,
				     "format %" PRIu64
				     " needs a newer efasim; this one reads format %d",
				     profile->format, SIM_PROFILE_FORMAT);
	return 0;
}

/* Text and everything about GPUs that a node does not have may be left out. */
static int check_complete(const struct reader *reader)
{
	for (size_t i = 0; i < ARRAY_SIZE(efasim_profile_keys); i++) {
		const struct sim_profile_key *key = &efasim_profile_keys[i];
		const bool inherited = reader->has_base && i > 0;
		const bool moot = !strncmp(key->name, "gpu.", 4) && !reader->profile->gpus;

		if (reader->given & 1ULL << i || inherited || moot || key->fallback ||
		    key->type == SIM_VALUE_TEXT)
			continue;
		return efasim_refuse(reader->error, "%s: '%s' is missing%s", reader->path,
				     key->name,
				     i ? "; set it, or start from a profile with 'base = p5'" :
					 "; begin the file with [profile] and 'format = 2'");
	}
	if (reader->profile->gpus && !reader->profile->gpu_memory)
		return efasim_refuse(reader->error,
				     "%s: there are GPUs, but 'gpu.memory' is not set",
				     reader->path);
	return 0;
}

static uint64_t key_bit(const char *name)
{
	size_t index = 0;

	while (strcmp(efasim_profile_keys[index].name, name) != 0)
		index++;
	return 1ULL << index;
}

/* Roots that a file lists must agree with the rest. Those that it inherits are made to. */
static int settle_shape(const struct reader *reader)
{
	struct sim_profile *profile = reader->profile;
	struct sim_shape *shape = &profile->shape;
	const bool is_listed = reader->given & key_bit(ROOTS) && shape->count;
	const uint32_t nics = efasim_shape_nics(shape), gpus = efasim_shape_gpus(shape);

	if (nics != profile->nics || gpus != profile->gpus) {
		if (is_listed)
			return efasim_refuse(
				reader->error,
				"%s: '" ROOTS
				"' has %u NICs and %u GPUs, but 'nic.count' is %" PRIu64
				" and 'gpu.count' is %" PRIu64
				"; make them agree, or write 'pci_roots = even'",
				reader->path, nics, gpus, profile->nics, profile->gpus);
		efasim_shape_fit(shape, (uint32_t)profile->nics, (uint32_t)profile->gpus);
		profile->assumed |= key_bit(ROOTS);
	}
	for (struct sim_pci_root *root = shape->roots; root < shape->roots + shape->count; root++) {
		if (root->numa_node < (int)profile->numa_nodes)
			continue;
		if (is_listed)
			return efasim_refuse(reader->error,
					     "%s: '" ROOTS
					     "' has numa=%d, but 'node.numa_nodes' is %" PRIu64
					     " and they count from 0",
					     reader->path, root->numa_node, profile->numa_nodes);
		root->numa_node = (int8_t)(profile->numa_nodes - 1);
	}
	if (!efasim_pci_fits(profile))
		return efasim_refuse(reader->error,
				     "%s: the node needs more than %d PCI buses; give '" ROOTS
				     "' fewer roots or bridges",
				     reader->path, SIM_PCI_BUSES);
	return 0;
}

static int profile_read_file(const char *path, int depth, struct sim_profile *profile,
			     struct sim_error *error)
{
	struct reader reader = { .path = path, .depth = depth, .profile = profile, .error = error };
	const struct sim_ini ini = { .path = path,
				     .what = "profile",
				     .set = profile_set_key,
				     .context = &reader,
				     .keeps_message = depth > 1 };

	memset(profile, 0, sizeof(*profile));
	for (size_t i = 0; i < ARRAY_SIZE(efasim_profile_keys); i++) {
		const struct sim_profile_key *key = &efasim_profile_keys[i];

		if (key->fallback && !parse_profile_value(key, key->fallback, profile, error))
			profile->assumed |= 1ULL << i;
	}
	return efasim_ini_read(&ini, error) || check_complete(&reader) ? -EINVAL :
									 settle_shape(&reader);
}

struct search {
	struct sim_guess guess;
	bool found;
};

static void consider_profile(const char *name, void *context)
{
	struct search *search = context;

	if (search->found)
		return;
	search->found = efasim_same_name(name, search->guess.typed);
	if (search->found)
		search->guess.nearest[0] = '\0';
	efasim_guess_offer(&search->guess, name);
}

static int profile_load(const char *name, int depth, struct sim_profile *profile,
			struct sim_error *error)
{
	const bool path_like = is_path_like(name), has_size = strchr(name, '.');
	char family[SIM_PROFILE_NAME], folder[PATH_MAX], path[PATH_MAX];
	struct search search = { .guess.typed = family };
	int status;

	/* An installed profile is named after its instance type's family: "p5" of "p5.48xlarge". */
	snprintf(family, sizeof(family), "%.*s", (int)strcspn(name, "."), name);
	status = path_like ? 0 : efasim_profile_list(consider_profile, &search, error);
	if (status)
		return status;
	search.guess.typed = name;
	if (path_like || ((!search.found || has_size) && !access(name, F_OK))) {
		status = profile_read_file(name, depth, profile, error);
		profile->from_file = true;
		return status;
	}
	if (!search.found)
		return efasim_guess_refuse(&search.guess, "profile", error);
	if (efasim_installed_path(folder, PROFILEDIR) ||
	    efasim_path(path, "%s/%s" SUFFIX, folder, search.guess.nearest))
		return efasim_refuse(error, "the path of profile '%s' is too long", name);
	if (profile_read_file(path, depth, profile, error))
		return -EINVAL;
	if (has_size && !efasim_same_name(name, profile->instance_type))
		return efasim_refuse(error, "unknown profile '%.80s'; did you mean '%s'?", name,
				     profile->instance_type);
	return 0;
}

int efasim_profile_load(const char *name, struct sim_profile *profile, struct sim_error *error)
{
	const char *slash = strrchr(name, '/');

	if (profile_load(name, 0, profile, error))
		return -EINVAL;
	/*
	 * A file may lower the greatest depth of the send queue below its base profile's least
	 * depth.
	 */
	profile->min_send_queue = smaller(profile->min_send_queue, profile->send_queue / 2);
	snprintf(profile->name, sizeof(profile->name), "%s", slash ? slash + 1 : name);
	profile->format = SIM_PROFILE_FORMAT;
	return 0;
}

int efasim_profile_cut(struct sim_profile *profile, uint64_t gpus, struct sim_error *error)
{
	if (gpus > profile->gpus)
		return efasim_refuse(error,
				     "%" PRIu64 " is more than the %" PRIu64 " that profile %s has",
				     gpus, profile->gpus, profile->name);
	efasim_shape_cut(&profile->shape, (uint32_t)gpus);
	profile->gpus = gpus;
	profile->nics = efasim_shape_nics(&profile->shape);
	return 0;
}

void efasim_profile_format(const struct sim_profile *profile, const struct sim_profile_key *key,
			   char text[SIM_PROFILE_TEXT])
{
	static const char *const units[] = { "", "K", "M", "G" };
	const void *field = (const char *)profile + key->offset;
	size_t unit = 0;
	uint64_t value;

	if (key->type == SIM_VALUE_TEXT) {
		snprintf(text, SIM_PROFILE_TEXT, "%s", (const char *)field);
		return;
	}
	if (key->type == SIM_VALUE_FLAG) {
		snprintf(text, SIM_PROFILE_TEXT, "%s", *(const bool *)field ? "yes" : "no");
		return;
	}
	if (key->type == SIM_VALUE_LINK) {
		efasim_link_format(*(const struct sim_pcie_link *)field, text, SIM_PROFILE_TEXT);
		return;
	}
	if (key->type == SIM_VALUE_SHAPE) {
		efasim_shape_format(field, text, SIM_PROFILE_TEXT);
		return;
	}
	value = *(const uint64_t *)field;
	if (key->type == SIM_VALUE_SIZE && value >= MIB)
		for (; value % 1024 == 0 && unit + 1 < ARRAY_SIZE(units); unit++)
			value /= 1024;
	if (key->type == SIM_VALUE_HEXADECIMAL)
		snprintf(text, SIM_PROFILE_TEXT, "0x%" PRIx64, value);
	else
		snprintf(text, SIM_PROFILE_TEXT, "%" PRIu64 "%s", value, units[unit]);
}

static int is_profile_file(const struct dirent *entry)
{
	const char *suffix = strrchr(entry->d_name, '.');

	return suffix && !strcmp(suffix, SUFFIX);
}

int efasim_profile_list(void (*visit)(const char *name, void *context), void *context,
			struct sim_error *error)
{
	char folder[PATH_MAX];
	struct dirent **entries;
	int count = -1;

	if (!efasim_installed_path(folder, PROFILEDIR))
		count = sim_opened(scandir(folder, &entries, is_profile_file, versionsort));
	if (count < 0)
		return efasim_refuse(error, "cannot read the profiles in %s: %s", folder,
				     strerror(errno));
	for (int i = 0; i < count; i++) {
		*strrchr(entries[i]->d_name, '.') = '\0';
		visit(entries[i]->d_name, context);
		free(entries[i]);
	}
	free(entries);
	return 0;
}
