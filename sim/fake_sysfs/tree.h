/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a node adds to /sys, as a tree in memory. The functions that add an entry return NULL when
 * memory runs out, and accept NULL for any entry, so that a builder need check only once.
 */
#ifndef SIM_SYSFS_TREE_H
#define SIM_SYSFS_TREE_H

#include "base/paths.h"

enum entry_kind {
	ENTRY_FOLDER,
	ENTRY_FILE,
	ENTRY_LINK,
	ENTRY_COUNTER, /* its content is the path of the device's file, from the cluster's sysfs */
};

struct tree;

struct entry {
	enum entry_kind kind;
	struct tree *tree;
	struct entry *parent, *children, *next;

	/* A merged folder also has the host's entries, except those for which @hides is true. */
	bool is_merged;
	bool (*hides)(const struct tree *tree, const char *name);

	size_t size;
	char *content; /* follows the name in memory, and ends in a NUL that @size leaves out */
	char name[];
};

struct tree {
	struct entry *top; /* /sys */
	bool is_incomplete;

	/* The node's PCI buses, which are hidden from the host. */
	uint32_t first_bus, last_bus; /* each as domain << 8 | bus */
	bool shows_host_gpus;
};

void tree_init(struct tree *tree);
void tree_free(struct tree *tree);

struct entry *entry_find(const struct entry *folder, const char *name);

/* Returns the folder at a path from @parent, after making what is missing of that path. */
SIM_PRINTF(2) struct entry *entry_folder(struct entry *parent, const char *format, ...);

/* Like entry_folder(), but each folder on the path is merged with the host's. */
SIM_PRINTF(2) struct entry *entry_merged(struct entry *parent, const char *format, ...);

void entry_hide(struct entry *folder, bool (*hides)(const struct tree *tree, const char *name));

struct entry *entry_add(struct entry *folder, enum entry_kind kind, const char *name,
			const void *content, size_t size);

/* Adds a file of text, and its final newline. */
SIM_PRINTF(3) void entry_text(struct entry *folder, const char *name, const char *format, ...);

/* Adds a relative link to @target. With no @name, the link has its target's. */
void entry_link(struct entry *folder, const char *name, const struct entry *target);

#endif
