// SPDX-License-Identifier: BSD-2-Clause
/*
 * libfabric loads each file whose name ends in "fi.so" from each folder of the path. An entry that
 * starts with '+' is one file, and a path that starts with '@' ranks providers by their order.
 * Intel MPI's libfabric reads only the first folder, and has no providers built in.
 */
#include "config/provider_path.h"

#include "config/settings.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define VARIABLE "FI_PROVIDER_PATH"
#define MODULE "libefa-fi.so"

/* Every release of the provider has this name of its domain operations, and stock does not. */
#define SIGNATURE "efakit domain ops"

struct choice {
	bool stock;
	bool one_folder;      /* Intel's libfabric will read the path */
	char links[PATH_MAX]; /* the folder of links, once it is made */
	unsigned int link_count;
};

static bool is_efakit(const char *folder, const char *name)
{
	char path[PATH_MAX];
	const int fd = efasim_path(path, "%s/%s", folder, name) ?
			       -1 :
			       open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	void *bytes = MAP_FAILED;
	struct stat file;
	bool found;

	if (fd < 0)
		return false;
	if (!fstat(fd, &file))
		bytes = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	close(fd);
	if (bytes == MAP_FAILED)
		return false;
	found = memmem(bytes, (size_t)file.st_size, SIGNATURE, sizeof(SIGNATURE));
	munmap(bytes, (size_t)file.st_size);
	return found;
}

static const char *next_provider(DIR *listing)
{
	const struct dirent *entry;

	while (listing && (entry = readdir(listing)))
		if (!fnmatch("*fi.so", entry->d_name, 0))
			return entry->d_name;
	return NULL;
}

static bool holds_efakit(const char *folder)
{
	DIR *listing = opendir(folder);
	const char *name;

	while ((name = next_provider(listing)) && !is_efakit(folder, name))
		;
	if (listing)
		closedir(listing);
	return name != NULL;
}

/* No other libfabric has the mlx provider. */
bool efasim_provider_folder_is_intels(const char *folder)
{
	DIR *listing = opendir(folder);
	const char *name;

	while ((name = next_provider(listing)) && !strstr(name, "libmlx-fi.so"))
		;
	if (listing)
		closedir(listing);
	return name != NULL;
}

static bool holds_efakit_module(const char *folder)
{
	return is_efakit(folder, MODULE);
}

static bool any_entry(const char *list, bool (*test)(const char *folder))
{
	char folder[PATH_MAX];

	while (list && *list) {
		const int length = (int)strcspn(list, ":");

		if (length && !efasim_path(folder, "%.*s", length, list) && test(folder))
			return true;
		list += length + (list[length] == ':');
	}
	return false;
}

static bool is_own_entry(const char *entry)
{
	char own[PATH_MAX];

	entry += strspn(entry, "@+");
	return !efasim_installed_path(own, PROVIDERDIR) && !strncmp(entry, own, strlen(own)) &&
	       (!entry[strlen(own)] || entry[strlen(own)] == '/');
}

bool efasim_provider_path_has_own(void)
{
	return any_entry(getenv(VARIABLE), is_own_entry);
}

/* A provider that libfabric loads twice is also cleaned up once, while it is in use. */
static bool is_linked(const struct choice *choice, const char *target)
{
	DIR *listing = choice->link_count ? opendir(choice->links) : NULL;
	char path[PATH_MAX], linked[PATH_MAX];
	const char *name;

	while ((name = next_provider(listing)) &&
	       (efasim_path(path, "%s/%s", choice->links, name) || !realpath(path, linked) ||
		strcmp(linked, target) != 0))
		;
	if (listing)
		closedir(listing);
	return name != NULL;
}

/* Two folders may have providers of one name, so each link's name starts with a number. */
static int link_provider(struct choice *choice, const char *folder, const char *name,
			 struct sim_error *error)
{
	char path[PATH_MAX], target[PATH_MAX];

	if (efasim_path(path, "%s/%s", folder, name) || !realpath(path, target) ||
	    is_linked(choice, target))
		return 0;
	if (!choice->link_count) {
		if (!efasim_setting_launcher(0, path) ||
		    efasim_path(choice->links, "%s/providers-XXXXXX", path))
			return 0;
		if (!mkdtemp(choice->links) || strchr(choice->links, ':'))
			return efasim_refuse(
				error, "cannot use %.300s for libfabric's providers: %s", path,
				strchr(path, ':') ? "it has ':' in it" : strerror(errno));
		if (efasim_setting_add(VARIABLE, choice->links, ':', false, error))
			return -EINVAL;
	}
	/* libfabric reads a folder in reverse order of names. */
	if (efasim_path(path, "%s/%u-%s", choice->links, 9999 - choice->link_count++, name) ||
	    symlink(target, path))
		return efasim_refuse(error, "cannot make %.300s: %s", path, strerror(errno));
	return 0;
}

static int link_other_providers(struct choice *choice, const char *folder, struct sim_error *error)
{
	DIR *listing = opendir(folder);
	const char *name;
	int status = 0;

	while (!status && (name = next_provider(listing)))
		if (!is_efakit(folder, name))
			status = link_provider(choice, folder, name, error);
	if (listing)
		closedir(listing);
	return status;
}

static int keep_entry(struct choice *choice, const char *entry, struct sim_error *error)
{
	if (*entry == '+' && choice->stock && is_efakit("", entry + 1))
		return 0;
	if (*entry != '+' && (choice->one_folder || (choice->stock && holds_efakit(entry))))
		return link_other_providers(choice, entry, error);
	return efasim_setting_add(VARIABLE, entry, ':', false, error);
}

static int rebuild_path(struct choice *choice, char *list, struct sim_error *error)
{
	char own[PATH_MAX];
	int status = 0;

	if (efasim_installed_path(own, PROVIDERDIR))
		return efasim_refuse(error, "the path of the installation is too long");
	unsetenv(VARIABLE);
	if (!choice->stock)
		status = choice->one_folder ? link_provider(choice, own, MODULE, error) :
					      efasim_setting_set(VARIABLE, own, error);
	for (const char *entry; !status && (entry = strsep(&list, ":"));)
		if (*entry && strcmp(entry, own) != 0)
			status = keep_entry(choice, entry, error);
	return status;
}

int efasim_provider_path_choose(bool stock, struct sim_error *error)
{
	const char *given = efasim_setting(VARIABLE);
	bool by_order = given && *given == '@';
	char *list = strdup(given ? given + by_order : "");
	struct choice choice = { .stock = stock };
	char marked[4 * PATH_MAX];
	int status;

	if (!list)
		return efasim_refuse(error, "out of memory");
	choice.one_folder = efasim_setting("EFASIM_LAUNCHERS") &&
			    any_entry(list, efasim_provider_folder_is_intels);
	status = rebuild_path(&choice, list, error);
	free(list);
	given = efasim_setting(VARIABLE);
	/* With no path libfabric asks the loader for each provider; "@" alone stops that. */
	by_order |= !given && any_entry(getenv("LD_LIBRARY_PATH"), holds_efakit_module);
	if (status || !by_order)
		return status;
	if (snprintf(marked, sizeof(marked), "@%s", given ? given : "") >= (int)sizeof(marked))
		return efasim_refuse(error, VARIABLE " is too long");
	return efasim_setting_set(VARIABLE, marked, error);
}
