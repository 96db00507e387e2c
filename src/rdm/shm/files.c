// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/shm/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FOLDER "/dev/shm"
#define PATH_SIZE (SHM_NAME_SIZE + 16)
#define HEX "0123456789abcdef"

/* This bit of a file's mode says that the file's owner holds a lock on it. Stock never sets it. */
#define MODE_IS_LOCKED S_IXUSR

/* This file bears the lock until shm has created the memory. It also shows that shm can. */
#define OPENING ".trial"

/* The file with the lock goes last, so that a removal which is cut short is finished by another. */
static const char *const suffixes[] = {
	[MARKER_NO_RMA] = ".no-rma", [MARKER_NO_ROOM] = ".no-room", "", OPENING
};

/* A signal handler walks these without a lock, so they are reused and never freed. */
struct shm_files {
	struct shm_files *next;
	_Atomic pid_t owner; /* 0 while unused */
	int locked;	     /* a descriptor, or -1 */
	char name[SHM_NAME_SIZE];
};

static struct shm_files *_Atomic all_files;

static const char *path_of(const char *name, const char *suffix, char path[PATH_SIZE])
{
	const size_t length = strnlen(name, SHM_NAME_SIZE);

	memcpy(path, name, length);
	memcpy(path + length, suffix, strlen(suffix) + 1);
	return path;
}

static bool marker_open(const char *name, enum shm_marker marker, int flags)
{
	char path[PATH_SIZE];
	const int fd = shm_open(path_of(name, suffixes[marker], path), O_RDONLY | flags, 0600);

	return fd >= 0 && !close(fd);
}

bool shm_marker_create(const char *name, enum shm_marker marker)
{
	return marker_open(name, marker, O_CREAT);
}

bool shm_marker_exists(const char *name, enum shm_marker marker)
{
	return marker_open(name, marker, 0);
}

static void unlink_endpoint(const char *name)
{
	char path[PATH_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
		shm_unlink(path_of(name, suffixes[i], path));
}

/* Returns the length of the endpoint's name in GID_QP_QKEY_UID[.trial], or 0 for any other file. */
static size_t endpoint_name_length(const char *file)
{
	size_t length = strspn(file, HEX ":.");

	if (!memchr(file, ':', length))
		return 0;
	for (int field = 0; field < 3; field++) {
		if (file[length] != '_' || strspn(file + length + 1, HEX) < 4)
			return 0;
		length += 1 + strspn(file + length + 1, HEX);
	}
	return length < SHM_NAME_SIZE && (!file[length] || !strcmp(file + length, OPENING)) ?
		       length :
		       0;
}

static void remove_if_abandoned(int folder, const char *file)
{
	const size_t length = endpoint_name_length(file);
	const int fd =
		length ? openat(folder, file, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK) : -1;
	char name[SHM_NAME_SIZE] = "";
	struct stat status;

	if (fd < 0)
		return;
	/* An owner that lives unlinks a file before it gives up the lock. */
	if (!fstat(fd, &status) && status.st_uid == geteuid() && status.st_mode & MODE_IS_LOCKED &&
	    !flock(fd, LOCK_SH | LOCK_NB) && !fstat(fd, &status) && status.st_nlink) {
		memcpy(name, file, length);
		unlink_endpoint(name);
	}
	close(fd);
}

/* opendir() would allocate, which a signal handler must not. */
static void remove_abandoned(void)
{
	const int folder = open(FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct dirent64 entries[4];
	long size;

	if (folder < 0)
		return;
	while ((size = syscall(SYS_getdents64, folder, entries, sizeof(entries))) > 0) {
		for (const char *at = (char *)entries; at < (char *)entries + size;
		     at += ((const struct dirent64 *)at)->d_reclen)
			remove_if_abandoned(folder, at + offsetof(struct dirent64, d_name));
	}
	close(folder);
}

static struct shm_files *shm_files_get(void)
{
	struct shm_files *files = all_files;

	while (files && files->owner)
		files = files->next;
	if (!files && (files = calloc(1, sizeof(*files)))) {
		files->next = all_files;
		all_files = files;
	}
	return files;
}

/* If shm cannot create its memory, it crashes in fi_enable() or in the fi_close() after it. */
struct shm_files *shm_files_adopt(const char *name)
{
	char path[PATH_SIZE];
	struct shm_files *files;

	if (!all_files)
		remove_abandoned();
	files = shm_files_get();
	if (!files)
		return NULL;
	path_of(name, "", path);
	memcpy(files->name, path, sizeof(files->name) - 1);
	files->owner = getpid();
	files->locked =
		shm_open(path_of(name, OPENING, path), O_RDONLY | O_CREAT, 0600 | MODE_IS_LOCKED);
	if (files->locked < 0) {
		files->owner = 0;
		return NULL;
	}
	/* If another process has just taken the file for abandoned, this waits until it is done. */
	while (flock(files->locked, LOCK_EX) && errno == EINTR)
		;
	return files;
}

int shm_files_lock(struct shm_files *files)
{
	const int memory = shm_open(files->name, O_RDONLY, 0);
	char path[PATH_SIZE];

	if (memory >= 0 && !flock(memory, LOCK_EX | LOCK_NB))
		fchmod(memory, 0600 | MODE_IS_LOCKED);
	shm_unlink(path_of(files->name, OPENING, path));
	close(files->locked);
	files->locked = memory;
	return memory;
}

static void shm_files_forget(struct shm_files *files)
{
	if (files->locked >= 0)
		close(files->locked);
	files->owner = 0;
}

void shm_files_remove(struct shm_files *files)
{
	unlink_endpoint(files->name);
	shm_files_forget(files);
}

void shm_files_remove_all(void)
{
	for (const struct shm_files *files = all_files; files; files = files->next)
		if (files->owner == getpid())
			unlink_endpoint(files->name);
	if (all_files)
		remove_abandoned();
}

enum shm_presence shm_presence_of(const char *name)
{
	const int file = shm_open(name, O_RDONLY, 0);
	enum shm_presence presence = SHM_MAY_BE_OPEN;
	struct stat status;

	if (file < 0)
		return errno == ENOENT ? SHM_HAS_ENDED : SHM_MAY_BE_OPEN;
	if (!fstat(file, &status) && status.st_mode & MODE_IS_LOCKED)
		presence = flock(file, LOCK_SH | LOCK_NB) ? SHM_IS_OPEN : SHM_HAS_ENDED;
	close(file);
	return presence;
}

/* A child's copy of a descriptor would keep the lock after the parent had died. */
static void shm_files_forget_in_child(void)
{
	for (struct shm_files *files = all_files; files; files = files->next)
		if (files->owner)
			shm_files_forget(files);
}

__attribute__((constructor)) static void shm_files_register_fork_handler(void)
{
	pthread_atfork(NULL, NULL, shm_files_forget_in_child);
}
