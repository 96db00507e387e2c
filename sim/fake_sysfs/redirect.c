// SPDX-License-Identifier: BSD-2-Clause
/*
 * A path that may meet the node's part of /sys is walked here one name at a time, as the kernel
 * would walk it, since links and ".." lead back and forth between the node's entries and the
 * host's. The kernel is asked where a relative path starts, so no table of descriptors is kept.
 */
#include "fake_sysfs/redirect.h"

#include "base/stack_room.h"
#include "config/settings.h"
#include "fake_sysfs/copy.h"
#include "node/node.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_LINKS 40
#define NUMA_NODES "/sys/devices/system/node/online"

/* Set while this library's own calls go to the host. */
static __thread bool is_busy __attribute__((tls_model("initial-exec")));

static atomic_bool has_opened_in_sys;

/*
 * All that a view has is at or below one of these, where each name stands for any that begins with
 * it. Other paths go to the host without a view being made.
 */
static const char *const territories[] = {
	"sys/bus/node",
	"sys/bus/pci",
	"sys/class/dmi",
	"sys/class/infiniband",
	"sys/class/pci_bus",
	"sys/devices/pci",
	"sys/devices/system/node",
	"sys/devices/system/cpu/cpu/node",
	"sys/devices/virtual/dmi",
};

struct walk {
	const struct view *view;
	const struct entry *entry; /* the deepest entry of the view on @path; NULL outside /sys */
	int host_depth;		   /* how many names of the host's follow @entry */
	int links;
	char path[PATH_MAX]; /* what has been walked, without links; empty at the root */
	char rest[PATH_MAX];
};

/* Skips slashes, and names that are ".". */
EARLY static const char *skip_separators(const char *path)
{
	while (path[0] == '/' || (path[0] == '.' && (path[1] == '/' || !path[1])))
		path++;
	return path;
}

EARLY static bool begins_with_sys(const char *path)
{
	path = skip_separators(path);
	return path[0] == 's' && path[1] == 'y' && path[2] == 's' && (!path[3] || path[3] == '/');
}

/* Whether @path is above, at or below @territory. */
static bool meets(const char *path, const char *territory)
{
	for (path = skip_separators(path); *path && *territory;) {
		const size_t length = strcspn(territory, "/");

		if (strncmp(path, territory, length) != 0)
			return false;
		path = skip_separators(strchrnul(path, '/'));
		territory = skip_separators(territory + length);
	}
	return true;
}

static bool may_meet_view(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(territories); i++)
		if (meets(path, territories[i]))
			return true;
	return strstr(path, "/..");
}

/* hwloc drops the NUMA nodes that the process's cgroup does not list. */
static bool lists_allowed_numa_nodes(const char *path)
{
	const char *name = strrchr(path, '/') + 1;

	return (!strcmp(name, "cpuset.mems.effective") || !strcmp(name, "cpuset.effective_mems") ||
		!strcmp(name, "cpuset.mems")) &&
	       !syscall(SYS_faccessat, AT_FDCWD, path, F_OK);
}

static void walk_up(struct walk *walk)
{
	char *slash = strrchr(walk->path, '/');

	if (slash)
		*slash = '\0';
	if (walk->host_depth)
		walk->host_depth--;
	else if (walk->entry)
		walk->entry = walk->entry->parent;
}

/* Replaces the link that was just entered with @target, in front of @rest. */
static int walk_link(struct walk *walk, const char *target, const char *rest)
{
	const size_t length = strlen(target), rest_size = strlen(rest) + 1;

	if (++walk->links > MOST_LINKS)
		return -ELOOP;
	if (length + rest_size > PATH_MAX)
		return -ENAMETOOLONG;
	memmove(walk->rest + length, rest, rest_size);
	memcpy(walk->rest, target, length);
	do
		walk_up(walk);
	while (*target == '/' && *walk->path);
	return 0;
}

/* Steps to the entry whose name is the first @length bytes of @name. */
static int walk_down(struct walk *walk, const char *name, size_t length)
{
	const struct entry *folder = walk->entry, *found;
	char *end = strchr(walk->path, '\0');

	if ((size_t)(end - walk->path) + length + 2 > PATH_MAX)
		return -ENAMETOOLONG;
	*end++ = '/';
	*(char *)mempcpy(end, name, length) = '\0';
	if (walk->host_depth) {
		walk->host_depth++;
		return 0;
	}
	found = folder ? entry_find(folder, end) : walk->view->tree.top;
	if (found)
		walk->entry = found;
	else if (!folder->is_merged || (folder->hides && folder->hides(folder->tree, end)))
		return -ENOENT;
	walk->host_depth = !found;
	return 0;
}

/*
 * Sets *@target if the walk stands on a link, and otherwise leaves it. The target may be kept in
 * @room. With @goes_on, the entry must exist and lead somewhere.
 */
static int walk_examine(const struct walk *walk, bool goes_on, const char **target,
			char room[PATH_MAX])
{
	ssize_t length;

	if (!walk->host_depth) {
		if (walk->entry->kind == ENTRY_LINK)
			*target = walk->entry->content;
		return goes_on && !*target && walk->entry->kind != ENTRY_FOLDER ? -ENOTDIR : 0;
	}
	length = readlink(walk->path, room, PATH_MAX - 1);
	if (length < 0)
		return errno == EINVAL || !goes_on ? 0 : -errno;
	room[length] = '\0';
	*target = room;
	return 0;
}

/* Walks until nothing is left, or until the path leaves /sys, with the remainder in @walk->rest. */
static int walk_all(struct walk *walk, bool follows, char room[PATH_MAX])
{
	const char *name = skip_separators(walk->rest);
	int status = 0;

	while (*name && !status) {
		const char *rest = strchrnul(name, '/'), *target = NULL;

		if (rest - name == 2 && !strncmp(name, "..", 2)) {
			walk_up(walk);
		} else if (!walk->entry && !begins_with_sys(name)) {
			break;
		} else {
			status = walk_down(walk, name, (size_t)(rest - name));
			if (!status && (*rest || follows))
				status = walk_examine(walk, *rest, &target, room);
			if (!status && target)
				status = walk_link(walk, target, rest);
		}
		name = skip_separators(target ? walk->rest : rest);
	}
	memmove(walk->rest, name, strlen(name) + 1);
	return status;
}

static int resolve_in_view(const struct view *view, const char *path, int uses, char room[PATH_MAX])
{
	struct walk walk = { .view = view };
	int status;

	efasim_path(walk.rest, "%s", path);
	status = walk_all(&walk, uses & FOLLOWS, room);
	if (status)
		return status;
	if (!walk.entry)
		return efasim_path(room, "/%s", walk.rest);
	if (walk.host_depth)
		return efasim_path(room, "%s", walk.path);
	if (uses & WRITES && walk.entry->kind != ENTRY_FOLDER)
		return -EACCES;
	status = copy_entry(walk.view, walk.entry, walk.path, uses & OPENS, room);
	/* A process that cannot write to the cluster's folder still reaches the host's entries. */
	return status && walk.entry->is_merged ? efasim_path(room, "%s", walk.path) : status;
}

struct request {
	const char *path; /* NULL asks only for the view */
	int uses, status;
	char *room;
	const struct view *view;
};

/* Making a view and walking it take much stack, so this runs under efasim_call_with_stack(). */
static void serve_request(void *context)
{
	struct request *request = context;

	request->view = view_current();
	if (request->view && request->path)
		request->status =
			resolve_in_view(request->view, request->path, request->uses, request->room);
}

/* Replaces the absolute path in @room with the host's path or the copy's that it leads to. */
static int resolve(int uses, char room[PATH_MAX])
{
	const bool is_numa_list = !(uses & WRITES) && lists_allowed_numa_nodes(room);
	struct request request = { .path = is_numa_list ? NUMA_NODES : room,
				   .uses = uses,
				   .room = room };

	if (is_numa_list || may_meet_view(room))
		efasim_call_with_stack(serve_request, &request);
	return request.status;
}

EARLY static bool find_start(int folder_fd, char start[PATH_MAX])
{
	char link[32];
	long length;

	if (folder_fd == AT_FDCWD)
		return syscall(SYS_getcwd, start, PATH_MAX) > 0 && *start == '/';
	snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", folder_fd);
	length = syscall(SYS_readlinkat, AT_FDCWD, link, start, PATH_MAX - 1);
	start[length > 0 ? length : 0] = '\0';
	return *start == '/';
}

/* Asking where a descriptor points is slow, and `find` would have to ask for each file. */
EARLY static bool is_worth_asking(int folder_fd, const char *path)
{
	return folder_fd == AT_FDCWD ||
	       atomic_load_explicit(&has_opened_in_sys, memory_order_relaxed) ||
	       strstr(path, "sys") || strstr(path, VIEW_PREFIX);
}

/*
 * Writes @path to @room as an absolute path, with a start among the copies put back into /sys.
 * Returns false if it cannot.
 */
EARLY static bool make_absolute(int folder_fd, const char *path, char room[PATH_MAX])
{
	const char *original;
	size_t length = 0;

	if (*path != '/') {
		if (!is_worth_asking(folder_fd, path) || !find_start(folder_fd, room))
			return false;
		original = copy_original(room);
		if (original)
			memmove(room, original, strlen(original) + 1);
		/* The start has no links in it, so ".." just takes a name off. */
		for (; !begins_with_sys(room) && !strncmp(path, "../", 3); path += 3)
			*(strrchr(room, '/') ? strrchr(room, '/') : room) = '\0';
		length = strlen(room);
		room[length++] = '/';
	}
	if (length + strlen(path) >= PATH_MAX)
		return false;
	memcpy(room + length, path, strlen(path) + 1);
	return true;
}

/* Leads hwloc to the file that the launcher wrote for this node's entry in a list of profiles. */
static bool choose_topology(char path[PATH_MAX])
{
	const struct sim_node *joined = efasim_joined_node();
	const char *named = efasim_setting("HWLOC_XMLFILE");
	uint32_t node = joined ? joined->number : 0;
	struct sim_error error;

	return named && !strcmp(path, named) && (joined || !efasim_setting_node(&node, &error)) &&
	       !efasim_path(path, "%s.%u", named,
			    (uint32_t)smaller(node, efasim_setting_profile_count() - 1)) &&
	       !syscall(SYS_faccessat, AT_FDCWD, path, F_OK);
}

EARLY bool redirect(int folder_fd, const char **path, int uses, char room[PATH_MAX])
{
	const int saved_errno = errno;
	int status = 0;

	if (is_busy || !*path || !**path || !make_absolute(folder_fd, *path, room)) {
		/* The C library deals with it. */
	} else if (begins_with_sys(room)) {
		if (uses & OPENS)
			atomic_store_explicit(&has_opened_in_sys, true, memory_order_relaxed);
		is_busy = true;
		status = resolve(uses, room);
		is_busy = false;
		*path = room;
	} else if (uses & OPENS && strstr(room, VIEW_MARK)) {
		/* From a copy, `rm -r` on the cluster's folder would go on into the host's /sys. */
		status = -EACCES;
	} else if (!(uses & WRITES) && strstr(room, "/" SIM_STATE_FOLDER "/") &&
		   strstr(room, "/" SIM_TOPOLOGY_FILE) && choose_topology(room)) {
		*path = room;
	}
	errno = status ? -status : saved_errno;
	return !status;
}

bool redirect_is_in_sys(const char *path)
{
	char room[PATH_MAX];

	return !is_busy && path && make_absolute(AT_FDCWD, path, room) && begins_with_sys(room);
}

EARLY bool redirect_is_copy(int fd)
{
	const int saved_errno = errno;
	char path[PATH_MAX];
	const bool is_copy =
		fd >= 0 && is_worth_asking(fd, "") && find_start(fd, path) && copy_original(path);

	errno = saved_errno;
	return is_copy;
}

static const struct view *ask_for_view(void)
{
	struct request request = { .path = NULL };

	if (is_busy)
		return NULL;
	is_busy = true;
	efasim_call_with_stack(serve_request, &request);
	is_busy = false;
	return request.view;
}

bool redirect_has_node(unsigned long number)
{
	const struct view *view = ask_for_view();

	return view && (number - view->first_node) % SIM_MAX_NODES < view->node_count;
}

uint32_t redirect_numa_nodes(void)
{
	const struct view *view = ask_for_view();

	return view ? view->numa_nodes : 0;
}
