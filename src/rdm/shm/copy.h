/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * shm keeps a small unexpected message in a buffer of 32 KiB, which it never frees. Where that
 * makes no difference to the sender, such a message is received at once into a copy of its own
 * size.
 */
#ifndef RDM_SHM_COPY_H
#define RDM_SHM_COPY_H

#include "rdm/shm/path.h"

struct shm_copy;

/* Makes sure that shm can hand over one more small message. Returns false if there is no memory. */
bool shm_copy_reserve(struct shm_path *path);

/* Makes a message unexpected, and gives @arrival its buffer. Returns NULL if shm must keep it. */
struct shm_copy *shm_copy_begin(struct shm_path *path, struct shm_arrival *arrival,
				const struct envelope *envelope);
void shm_copy_end(struct shm_copy *copy, const struct envelope *envelope, enum status status);

#endif
