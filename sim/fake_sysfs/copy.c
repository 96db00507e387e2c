// SPDX-License-Identifier: BSD-2-Clause
/*
 * Any number of processes make the same copies at once. A file gets its name by link(), once it is
 * whole, and whoever comes second finds it there.
 */
#include "fake_sysfs/copy.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int unless_it_exists(int result)
{
	return result && errno != EEXIST ? -errno : 0;
}

static int make_parent(const char *path)
{
	char parent[PATH_MAX];

	efasim_path(parent, "%.*s", (int)(strrchr(path, '/') - path), path);
	return efasim_make_folders(parent);
}

static int create_whole(const struct view *view, const char *path, const char *content, size_t size,
			mode_t mode)
{
	char draft[PATH_MAX];
	int fd, status = efasim_path(draft, "%s/draft-XXXXXX", view->store);

	if (status || (status = make_parent(path)))
		return status;
	fd = sim_opened(mkostemp(draft, O_CLOEXEC));
	if (fd < 0)
		return -errno;
	errno = ENOSPC;
	if (write(fd, content, size) != (ssize_t)size || fchmod(fd, mode))
		status = -errno;
	else
		status = unless_it_exists(link(draft, path));
	close(fd);
	unlink(draft);
	return status;
}

/* Makes @copy a hard link to @source, which gets @content if it is missing. */
static int link_file(const struct view *view, const char *source, const char *content, size_t size,
		     mode_t mode, const char *copy)
{
	int status = unless_it_exists(link(source, copy));

	if (status == -EMLINK)
		return create_whole(view, copy, content, size, mode);
	if (status != -ENOENT)
		return status;
	status = create_whole(view, source, content, size, mode);
	return status ? status : unless_it_exists(link(source, copy));
}

/* A node has thousands of files but few contents, and each file of its own would take a page. */
static int copy_file(const struct view *view, const char *content, size_t size, const char *copy)
{
	char source[PATH_MAX];
	const int status = efasim_path(source, "%s/contents/%016" PRIx64, view->store,
				       view_hash(0, content, size));

	return status ? status : link_file(view, source, content, size, 0444, copy);
}

static int copy_alone(const struct view *view, const struct entry *entry, const char *copy)
{
	char source[PATH_MAX];

	switch (entry->kind) {
	case ENTRY_FOLDER:
		return unless_it_exists(mkdir(copy, 0755));
	case ENTRY_LINK:
		return unless_it_exists(symlink(entry->content, copy));
	case ENTRY_COUNTER:
		if (efasim_path(source, "%s/%s", view->store, entry->content))
			return -ENAMETOOLONG;
		return link_file(view, source, "0\n", 2, 0644, copy);
	default:
		return copy_file(view, entry->content, entry->size, copy);
	}
}

/*
 * The host's entries get empty placeholders of their own type, which only a listing ever sees: a
 * path that names one is led to the host.
 */
static int copy_host_entries(const struct view *view, const struct entry *folder, const char *path,
			     const char *copy)
{
	DIR *listing = opendir(path);
	const struct dirent *found;
	char child[PATH_MAX];
	int status = 0;

	while (!status && listing && (found = readdir(listing))) {
		if (entry_find(folder, found->d_name) ||
		    efasim_path(child, "%s/%s", copy, found->d_name) ||
		    !faccessat(AT_FDCWD, child, F_OK, AT_SYMLINK_NOFOLLOW) ||
		    (folder->hides && folder->hides(folder->tree, found->d_name)))
			continue;
		if (found->d_type == DT_DIR)
			status = unless_it_exists(mkdir(child, 0755));
		else if (found->d_type == DT_LNK)
			status = unless_it_exists(symlink(".", child));
		else
			status = copy_file(view, "", 0, child);
	}
	if (listing)
		closedir(listing);
	return status;
}

static int copy_children(const struct view *view, const struct entry *folder, const char *path,
			 const char *copy)
{
	char child[PATH_MAX];
	int status = 0;

	for (const struct entry *entry = folder->children; entry && !status; entry = entry->next) {
		status = efasim_path(child, "%s/%s", copy, entry->name);
		if (!status)
			status = copy_alone(view, entry, child);
	}
	return status || !folder->is_merged ? status : copy_host_entries(view, folder, path, copy);
}

int copy_entry(const struct view *view, const struct entry *entry, const char *path, bool listed,
	       char copy[PATH_MAX])
{
	static atomic_flag said = ATOMIC_FLAG_INIT;
	int status = efasim_path(copy, "%s/" VIEW_PREFIX "%016" PRIx64 "%s", view->store,
				 view->hash, path);

	if (!status)
		status = make_parent(copy);
	if (!status)
		status = copy_alone(view, entry, copy);
	if (!status && listed && entry->kind == ENTRY_FOLDER)
		status = copy_children(view, entry, path, copy);
	if (status && !atomic_flag_test_and_set(&said))
		efasim_say("cannot show %.200s, which needs a file under %.300s: %s", path,
			   view->store, strerror(-status));
	return status;
}

const char *copy_original(const char *path)
{
	const char *mark = strstr(path, VIEW_MARK);

	return mark ? strchr(mark + strlen(VIEW_MARK), '/') : NULL;
}
