// SPDX-License-Identifier: BSD-2-Clause
#include "fabric/wait_object.h"

#include <limits.h>
#include <poll.h>

int wait_object_check(enum fi_wait_obj kind)
{
	if (kind == FI_WAIT_MUTEX_COND || (unsigned int)kind > FI_WAIT_POLLFD)
		return log_error(FI_ENOSYS, "the wait object is FI_WAIT_MUTEX_COND, or is unknown");
	return 0;
}

/* The list never changes, so its change index is a constant that differs from a zeroed one. */
static int wait_object_list_descriptors(int fd, struct fi_wait_pollfd *list)
{
	const bool has_room = list->nfds;

	list->change_index = list->nfds = 1;
	if (!has_room)
		return -FI_ETOOSMALL;
	*list->fd = (struct pollfd){ .fd = fd, .events = POLLIN };
	return 0;
}

int wait_object_control(enum fi_wait_obj kind, int fd, int command, void *argument)
{
	if (command != FI_GETWAIT && command != FI_GETWAITOBJ)
		return -FI_ENOSYS;
	if (!argument)
		return log_error(FI_EINVAL, "FI_GETWAIT and FI_GETWAITOBJ need an argument");
	if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)argument =
			fd < 0 || kind == FI_WAIT_POLLFD ? kind : FI_WAIT_FD;
	else if (fd < 0)
		return -FI_ENODATA;
	else if (kind == FI_WAIT_POLLFD)
		return wait_object_list_descriptors(fd, argument);
	else
		*(int *)argument = fd;
	return 0;
}

bool wait_object_sleep(int fd, uint64_t deadline)
{
	const uint64_t now = time_now();

	return now >= deadline ||
	       poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1,
		    (int)smaller((deadline - now - 1) / MILLISECOND + 1, INT_MAX)) >= 0 ||
	       errno != EINTR;
}
