/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A cluster is a folder. Its members are processes, and nothing else runs.
 *
 *   efasim.cluster     the format version and the next member's id. A member holds a lock on the
 *                      byte at its id for as long as it lives.
 *   efasim.state/      the files that members map. One whose name starts with "process-<id>" goes
 *                      with that member; the rest go with the last member.
 *
 * A member that is killed cleans up nothing, so whoever joins or leaves does it for the dead.
 * Nothing else in the folder is ever touched.
 */
#ifndef SIM_CLUSTER_H
#define SIM_CLUSTER_H

#include "base/paths.h"

#include <sys/types.h>

/* Covers the layout of every shared file. Members of one cluster must agree on it. */
#define SIM_CLUSTER_FORMAT 5

#define SIM_STATE_FOLDER "efasim.state"

/* An endpoint's files in /dev/shm are named after its GID, and every simulated GID starts so. */
#define SIM_SHM_PREFIX "fe80::efa:"

/* Returns this process's new id, or -EINVAL. */
int64_t efasim_cluster_join(const char *folder, struct sim_error *error);
void efasim_cluster_leave(void);

/* For a forked child, which is not a member. */
void efasim_cluster_forget(void);

/*
 * Removes the files of dead members from a cluster that the caller is not in. Returns whether the
 * cluster is empty.
 */
bool efasim_cluster_sweep(const char *folder);

/* Returns 0 if the caller may open the cluster in @folder, or else a negative errno. */
int efasim_cluster_access(const char *folder);

/*
 * Notes that an endpoint's file in /dev/shm is about to exist, or has gone. One that is left goes
 * with the last member. Any other @name is ignored.
 */
void efasim_cluster_note_shm(const char *name, bool exists);

/* Whether the caller is the only member that is left. */
bool efasim_cluster_is_deserted(void);

/* Returns whether member @id is alive. The answer is exact, but takes a system call. */
bool efasim_member_alive(uint32_t id);

/* The member's process id as this process would write it; 0 if it is dead or out of sight. */
pid_t efasim_member_pid(uint32_t id);

/*
 * Shared files, by name within efasim.state or by absolute path. They are sparse, and touching a
 * hole on a full file system would raise SIGBUS, so each range is reserved before its first use. On
 * failure these return a negative errno, or NULL with errno set; a full file system is also
 * reported to the user.
 */
int efasim_shared_path(char path[PATH_MAX], const char *name);
int efasim_shared_open(const char *name);
int efasim_shared_reserve(const char *name, uint64_t offset, uint64_t length);
void efasim_shared_remove(const char *name);

/* Visits the names that match a shell pattern, in order. Returns how many there were. */
int efasim_shared_list(const char *pattern, void (*visit)(const char *name, void *context),
		       void *context);

/* Maps the first @size bytes of a file, making it if need be, with @reserved of them reserved. */
void *efasim_shared_create(const char *name, size_t size, size_t reserved);

/* Maps a file that another member made. Fails with ENOENT if it is not there yet, or any more. */
void *efasim_shared_map(const char *name, size_t size);

/*
 * A lock between members: a word that holds its owner's id. It is never waited for at length, since
 * the owner may be stopped, and it is taken over from the dead.
 */
enum sim_claim {
	SIM_CLAIM_BUSY,
	SIM_CLAIM_TAKEN,
	SIM_CLAIM_INHERITED, /* from a member that died with it: repair what it guards */
};

enum sim_claim efasim_claim_contended(_Atomic uint32_t *word, uint32_t self);

static inline enum sim_claim sim_claim(_Atomic uint32_t *word, uint32_t self)
{
	uint32_t nobody = 0;

	if (atomic_compare_exchange_strong_explicit(word, &nobody, self, memory_order_acquire,
						    memory_order_relaxed))
		return SIM_CLAIM_TAKEN;
	return efasim_claim_contended(word, self);
}

static inline void sim_release(_Atomic uint32_t *word)
{
	atomic_store_explicit(word, 0, memory_order_release);
}

#endif
