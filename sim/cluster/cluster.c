// SPDX-License-Identifier: BSD-2-Clause
/*
 * Membership rests on POSIX record locks. Unlike flock(), they do not pass to a forked child, and
 * the kernel names their holder in the asker's own PID namespace. Their catch is that closing any
 * descriptor of the file drops them all, so a member opens efasim.cluster exactly once.
 */
#include "cluster/cluster.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CLUSTER_FILE "efasim.cluster"
#define MEMBER_PREFIX "process-"
#define SHM_NOTE_PREFIX "shm-"
#define GATE 0 /* the byte that is locked while a process joins, leaves or sweeps */
#define CLAIM_SPINS 2000

struct header {
	uint32_t format;
	uint32_t last_id;
};

struct cluster {
	int fd;
	uint32_t self;
	char state[PATH_MAX];
};

static struct cluster joined = { .fd = -1 };

static int set_lock(const struct cluster *cluster, short type, uint32_t byte)
{
	struct flock lock = { .l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1 };

	while (fcntl(cluster->fd, F_SETLKW, &lock))
		if (errno != EINTR)
			return -errno;
	return 0;
}

/* Whether another process locks any of @length bytes (0: all) from @first. */
static bool find_holder(const struct cluster *cluster, uint32_t first, off_t length, pid_t *pid)
{
	struct flock lock = {
		.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = first, .l_len = length
	};

	/* If fcntl() fails, the safe assumption is that the member lives. */
	if (fcntl(cluster->fd, F_GETLK, &lock))
		lock.l_pid = 0;
	*pid = lock.l_type == F_UNLCK || lock.l_pid < 0 ? 0 : lock.l_pid;
	return lock.l_type != F_UNLCK;
}

/* Opens the cluster and passes its gate. */
static int cluster_enter(struct cluster *cluster, const char *folder, int flags)
{
	char path[PATH_MAX];
	int status;

	if (efasim_path(path, "%s/" CLUSTER_FILE, folder) ||
	    efasim_path(cluster->state, "%s/" SIM_STATE_FOLDER, folder))
		return -ENAMETOOLONG;
	cluster->fd = sim_opened(open(path, flags | O_RDWR | O_CLOEXEC | O_NOFOLLOW, 0600));
	if (cluster->fd < 0)
		return -errno;
	status = set_lock(cluster, F_WRLCK, GATE);
	if (status) {
		close(cluster->fd);
		cluster->fd = -1;
	}
	return status;
}

static void cluster_unlink_noted_shm(const struct cluster *cluster)
{
	DIR *folder = opendir(cluster->state);
	const struct dirent *entry;
	char path[PATH_MAX];

	while (folder && (entry = readdir(folder)))
		if (!fnmatch(SHM_NOTE_PREFIX SIM_SHM_PREFIX "*", entry->d_name, 0) &&
		    !efasim_path(path, "/dev/shm/%s", entry->d_name + strlen(SHM_NOTE_PREFIX)))
			unlink(path);
	if (folder)
		closedir(folder);
}

/* Removes the files of all but the other living members. Returns whether there are none. */
static bool cluster_sweep_dead(const struct cluster *cluster)
{
	const struct dirent *entry;
	char path[PATH_MAX];
	DIR *folder;
	pid_t pid;

	if (!find_holder(cluster, GATE + 1, 0, &pid)) {
		cluster_unlink_noted_shm(cluster);
		efasim_remove_tree(cluster->state);
		return true;
	}
	folder = opendir(cluster->state);
	if (!folder)
		return false;
	while ((entry = readdir(folder))) {
		const size_t prefix = strlen(MEMBER_PREFIX);

		if (!strncmp(entry->d_name, MEMBER_PREFIX, prefix) &&
		    !find_holder(cluster, (uint32_t)strtoul(entry->d_name + prefix, NULL, 10), 1,
				 &pid) &&
		    !efasim_path(path, "%s/%s", cluster->state, entry->d_name))
			efasim_remove_tree(path);
	}
	closedir(folder);
	return false;
}

/* Takes the next id, inside the gate. */
static int cluster_enrol(struct cluster *cluster)
{
	struct header header = { .format = SIM_CLUSTER_FORMAT };
	int status;

	if (!cluster_sweep_dead(cluster) &&
	    (pread(cluster->fd, &header, sizeof(header), 0) != sizeof(header) ||
	     header.format != SIM_CLUSTER_FORMAT))
		return -EPROTO;
	header.last_id++;
	if (pwrite(cluster->fd, &header, sizeof(header), 0) < 0)
		return -errno;
	status = efasim_make_folders(cluster->state);
	if (status)
		return status;
	cluster->self = header.last_id;
	return set_lock(cluster, F_WRLCK, cluster->self);
}

int64_t efasim_cluster_join(const char *folder, struct sim_error *error)
{
	int status = cluster_enter(&joined, folder, O_CREAT);

	if (!status) {
		status = cluster_enrol(&joined);
		set_lock(&joined, F_UNLCK, GATE);
	}
	if (!status)
		return joined.self;
	efasim_cluster_forget();
	return efasim_refuse(error, "cannot join the cluster in %.300s: %s", folder,
			     status == -EPROTO ? "another version of efasim is using it" :
						 strerror(-status));
}

void efasim_cluster_leave(void)
{
	/* The descriptor stays open for threads that are still running. */
	if (joined.fd < 0 || set_lock(&joined, F_WRLCK, GATE))
		return;
	set_lock(&joined, F_UNLCK, joined.self);
	cluster_sweep_dead(&joined);
	set_lock(&joined, F_UNLCK, GATE);
}

void efasim_cluster_forget(void)
{
	if (joined.fd >= 0)
		close(joined.fd);
	joined.fd = -1;
	joined.self = 0;
}

bool efasim_cluster_sweep(const char *folder)
{
	struct cluster cluster;
	const int status = cluster_enter(&cluster, folder, 0);
	bool empty;

	if (status)
		return status == -ENOENT;
	empty = cluster_sweep_dead(&cluster);
	close(cluster.fd);
	return empty;
}

int efasim_cluster_access(const char *folder)
{
	char path[PATH_MAX];

	if (efasim_path(path, "%s/" CLUSTER_FILE, folder))
		return -ENAMETOOLONG;
	return eaccess(path, R_OK | W_OK) ? -errno : 0;
}

void efasim_cluster_note_shm(const char *name, bool exists)
{
	const int saved_errno = errno;
	char path[PATH_MAX];

	name += strspn(name, "/");
	if (joined.fd >= 0 && !strncmp(name, SIM_SHM_PREFIX, strlen(SIM_SHM_PREFIX)) &&
	    !strchr(name, '/') &&
	    !efasim_path(path, "%s/" SHM_NOTE_PREFIX "%s", joined.state, name)) {
		if (exists)
			mknod(path, S_IFREG | 0600, 0);
		else
			unlink(path);
	}
	errno = saved_errno;
}

bool efasim_cluster_is_deserted(void)
{
	pid_t pid;

	return !find_holder(&joined, GATE + 1, 0, &pid);
}

bool efasim_member_alive(uint32_t id)
{
	pid_t pid;

	return id == joined.self || find_holder(&joined, id, 1, &pid);
}

pid_t efasim_member_pid(uint32_t id)
{
	pid_t pid;

	if (id == joined.self)
		return getpid();
	find_holder(&joined, id, 1, &pid);
	return pid;
}

int efasim_shared_path(char path[PATH_MAX], const char *name)
{
	return name[0] == '/' ? efasim_path(path, "%s", name) :
				efasim_path(path, "%s/%s", joined.state, name);
}

static int open_shared(const char *name, int flags)
{
	char path[PATH_MAX];
	int fd;

	if (efasim_shared_path(path, name))
		return -ENAMETOOLONG;
	fd = sim_opened(open(path, flags | O_RDWR | O_CLOEXEC, 0600));
	return fd < 0 ? -errno : fd;
}

int efasim_shared_list(const char *pattern, void (*visit)(const char *name, void *context),
		       void *context)
{
	struct dirent **entries;
	const int count = sim_opened(scandir(joined.state, &entries, NULL, versionsort));
	int found = 0;

	for (int i = 0; i < count; i++) {
		if (!fnmatch(pattern, entries[i]->d_name, FNM_EXTMATCH)) {
			visit(entries[i]->d_name, context);
			found++;
		}
		free(entries[i]);
	}
	if (count >= 0)
		free(entries);
	return found;
}

int efasim_shared_open(const char *name)
{
	return open_shared(name, 0);
}

static int reserve_file_range(int fd, uint64_t offset, uint64_t length)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;
	int status;

	/*
	 * Not posix_fallocate(): where the file system cannot reserve, that writes zeros, which
	 * would race with other members. There the file is used unreserved.
	 */
	do
		status = fallocate(fd, 0, (off_t)offset, (off_t)length) ? errno : 0;
	while (status == EINTR);
	if ((status == ENOSPC || status == EDQUOT) && !atomic_flag_test_and_set(&said))
		efasim_say(
			"no room left for %s; free some, or name a roomier folder with --cluster",
			joined.state);
	return status == EOPNOTSUPP ? 0 : -status;
}

int efasim_shared_reserve(const char *name, uint64_t offset, uint64_t length)
{
	const int fd = efasim_shared_open(name);
	int status;

	if (fd < 0)
		return fd;
	status = reserve_file_range(fd, offset, length);
	close(fd);
	return status;
}

void efasim_shared_remove(const char *name)
{
	char path[PATH_MAX];

	if (!efasim_shared_path(path, name))
		unlink(path);
}

/* Closes @fd, and returns its mapping unless @status or the mapping failed. */
static void *map_and_close(int fd, size_t size, int status)
{
	void *mapping = NULL;

	if (!status) {
		mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		status = mapping == MAP_FAILED ? -errno : 0;
	}
	if (fd >= 0)
		close(fd);
	if (!status)
		return mapping;
	errno = -status;
	return NULL;
}

void *efasim_shared_create(const char *name, size_t size, size_t reserved)
{
	const int fd = open_shared(name, O_CREAT);
	/* In this order, a file that has its full size also has its reservation. */
	int status = fd < 0 ? fd : reserve_file_range(fd, 0, reserved);

	if (!status && ftruncate(fd, (off_t)size))
		status = -errno;
	return map_and_close(fd, size, status);
}

void *efasim_shared_map(const char *name, size_t size)
{
	const int fd = efasim_shared_open(name);
	int status = fd < 0 ? fd : 0;
	struct stat file;

	if (!status && (fstat(fd, &file) || (uint64_t)file.st_size < size))
		status = -ENOENT;
	return map_and_close(fd, size, status);
}

enum sim_claim efasim_claim_contended(_Atomic uint32_t *word, uint32_t self)
{
	uint32_t owner = 0;

	for (int spin = 0; spin < CLAIM_SPINS; spin++) {
		owner = atomic_load_explicit(word, memory_order_relaxed);
		if (!owner && atomic_compare_exchange_strong(word, &owner, self))
			return SIM_CLAIM_TAKEN;
	}
	if (!efasim_member_alive(owner) && atomic_compare_exchange_strong(word, &owner, self))
		return SIM_CLAIM_INHERITED;
	return SIM_CLAIM_BUSY;
}
