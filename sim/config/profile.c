// SPDX-License-Identifier: BSD-2-Clause
#include "config/profile.h"

#include "base/text.h"
#include "config/ini_file.h"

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
	KEY("profile.description", TEXT, description, 0, 0, "one line for `efasim profiles`"),
	KEY("nic.count", NUMBER, nics, 0, SIM_MAX_NICS, "NICs on the node"),
	KEY("nic.part", HEXADECIMAL, part, 0, 0xffff, "PCI device id"),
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
	KEY("timing.latency_us", NUMBER, latency_us, 0, 1000000, "one way, under the fault 'link'"),
	KEY("timing.rnr_delay_us", NUMBER, rnr_delay_us, 1, 1000000,
	    "wait before retrying a receiver that was not ready"),
	KEY("timing.timeout_ms", NUMBER, timeout_ms, 0, 600000,
	    "wait before giving up on a NIC that never answers"),
	KEY("gpu.count", NUMBER, gpus, 0, SIM_MAX_GPUS, "GPUs on the node"),
	KEY("gpu.model", TEXT, gpu_model, 0, 0, "reported name"),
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

bool efasim_profile_is_path(const char *name)
{
	return strchr(name, '/') || strchr(name, '.');
}

static int parse_profile_value(const struct sim_profile_key *key, const char *text,
			       struct sim_profile *profile, struct sim_error *error)
{
	void *field = (char *)profile + key->offset;

	switch (key->type) {
	case SIM_VALUE_TEXT:
		if (snprintf(field, SIM_PROFILE_TEXT, "%s", text) < SIM_PROFILE_TEXT)
			return 0;
		return efasim_refuse(error, "longer than %d bytes", SIM_PROFILE_TEXT - 1);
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
	const struct sim_profile heading = *reader->profile;
	char path[PATH_MAX];

	if (reader->has_base || reader->given >> 2)
		return efasim_refuse(reader->error, "'base' must come once, before any section "
						    "other than [profile]");
	if (reader->depth == MOST_BASES)
		return efasim_refuse(reader->error, "'base' leads in a circle");
	if (efasim_profile_is_path(base))
		base = efasim_ini_resolve(reader->path, base, path);
	if (profile_load(base, reader->depth + 1, reader->profile, reader->error))
		return -EINVAL;
	reader->has_base = true;
	memcpy(reader->profile->description, heading.description, sizeof(heading.description));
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
					 "; begin the file with [profile] and 'format = 1'");
	}
	if (reader->profile->gpus && !reader->profile->gpu_memory)
		return efasim_refuse(reader->error,
				     "%s: there are GPUs, but 'gpu.memory' is not set",
				     reader->path);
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
	return efasim_ini_read(&ini, error) ? -EINVAL : check_complete(&reader);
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
	struct search search = { .guess.typed = name };
	char folder[PATH_MAX], path[PATH_MAX];
	/* "p5.48xlarge" has a dot, but deserves a guess rather than "no such file". */
	const bool path_like = strchr(name, '/') || strstr(name, SUFFIX);
	int status = path_like ? 0 : efasim_profile_list(consider_profile, &search, error);

	if (status)
		return status;
	if (path_like || (!search.found && !access(name, F_OK))) {
		status = profile_read_file(name, depth, profile, error);
		profile->from_file = true;
		return status;
	}
	if (!search.found)
		return efasim_guess_refuse(&search.guess, "profile", error);
	if (efasim_installed_path(folder, PROFILEDIR) ||
	    efasim_path(path, "%s/%s" SUFFIX, folder, search.guess.nearest))
		return efasim_refuse(error, "the path of profile '%s' is too long", name);
	return profile_read_file(path, depth, profile, error);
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
		count = scandir(folder, &entries, is_profile_file, versionsort);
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
