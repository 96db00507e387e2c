// SPDX-License-Identifier: BSD-2-Clause
#include "fake_sysfs/tree.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_TEXT 4096 /* the kernel's limit for an attribute */
#define LONGEST_PATH 512

static struct entry *entry_new(struct tree *tree, enum entry_kind kind, const char *name,
			       const void *content, size_t size)
{
	const size_t name_size = strlen(name) + 1;
	struct entry *entry = calloc(1, sizeof(*entry) + name_size + size + 1);

	if (!entry) {
		tree->is_incomplete = true;
		return NULL;
	}
	entry->kind = kind;
	entry->tree = tree;
	entry->size = size;
	entry->content = entry->name + name_size;
	memcpy(entry->name, name, name_size);
	memcpy(entry->content, content, size);
	return entry;
}

void tree_init(struct tree *tree)
{
	*tree = (struct tree){ .first_bus = UINT32_MAX };
	tree->top = entry_new(tree, ENTRY_FOLDER, "sys", "", 0);
	if (tree->top)
		tree->top->is_merged = true;
}

static void entry_free(struct entry *entry)
{
	for (struct entry *next; entry; entry = next) {
		next = entry->next;
		entry_free(entry->children);
		free(entry);
	}
}

void tree_free(struct tree *tree)
{
	entry_free(tree->top);
}

struct entry *entry_find(const struct entry *folder, const char *name)
{
	struct entry *entry = folder ? folder->children : NULL;

	while (entry && strcmp(entry->name, name) != 0)
		entry = entry->next;
	return entry;
}

struct entry *entry_add(struct entry *folder, enum entry_kind kind, const char *name,
			const void *content, size_t size)
{
	struct entry *entry = folder ? entry_new(folder->tree, kind, name, content, size) : NULL;

	if (!entry)
		return NULL;
	entry->parent = folder;
	entry->next = folder->children;
	folder->children = entry;
	return entry;
}

static struct entry *make_folders(struct entry *folder, char *path, bool merged)
{
	while (folder && path) {
		const char *name = strsep(&path, "/");
		struct entry *found = entry_find(folder, name);

		folder = found ? found : entry_add(folder, ENTRY_FOLDER, name, "", 0);
		if (folder)
			folder->is_merged |= merged;
	}
	return folder;
}

struct entry *entry_folder(struct entry *parent, const char *format, ...)
{
	char path[LONGEST_PATH];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	return make_folders(parent, path, false);
}

struct entry *entry_merged(struct entry *parent, const char *format, ...)
{
	char path[LONGEST_PATH];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	return make_folders(parent, path, true);
}

void entry_hide(struct entry *folder, bool (*hides)(const struct tree *tree, const char *name))
{
	if (folder)
		folder->hides = hides;
}

void entry_text(struct entry *folder, const char *name, const char *format, ...)
{
	char text[LONGEST_TEXT];
	va_list arguments;
	size_t length;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	length = strlen(text);
	text[length] = '\n';
	entry_add(folder, ENTRY_FILE, name, text, length + 1);
}

static bool is_above(const struct entry *folder, const struct entry *entry)
{
	for (entry = entry->parent; entry; entry = entry->parent)
		if (entry == folder)
			return true;
	return false;
}

/* Appends the path from @folder down to @entry, and returns its end. */
static char *append_descent(char *end, const struct entry *folder, const struct entry *entry)
{
	if (entry->parent != folder)
		end = stpcpy(append_descent(end, folder, entry->parent), "/");
	return stpcpy(end, entry->name);
}

/* As in the kernel, a link always ends in its target's name, which programs read. */
void entry_link(struct entry *folder, const char *name, const struct entry *target)
{
	const struct entry *common = folder;
	char path[PATH_MAX], *end = path;

	if (!folder || !target)
		return;
	for (; !is_above(common, target); common = common->parent)
		end = stpcpy(end, "../");
	end = append_descent(end, common, target);
	entry_add(folder, ENTRY_LINK, name ? name : target->name, path, (size_t)(end - path));
}
