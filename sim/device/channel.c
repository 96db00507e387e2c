// SPDX-License-Identifier: BSD-2-Clause
#include "device/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int channel_reopen(int fd, int flags)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return sim_opened(openat(AT_FDCWD, path, O_RDWR | O_CLOEXEC | flags));
}

int sim_channel_open(void)
{
	int ends[2], channel, error;

	if (sim_opened(pipe2(ends, O_CLOEXEC)))
		return -1;
	close(ends[1]);
	channel = channel_reopen(ends[0], 0);
	error = errno;
	close(ends[0]);
	errno = error;
	return channel;
}

int channel_attach(int channel)
{
	return channel_reopen(channel, O_NONBLOCK);
}

bool channel_write(int attached, uint64_t event_name)
{
	static atomic_flag said = ATOMIC_FLAG_INIT;

	/* write() is a cancellation point, and this thread holds the device's lock. */
	if (syscall(SYS_write, attached, &event_name, sizeof(event_name)) == sizeof(event_name))
		return true;
	if (!atomic_flag_test_and_set(&said))
		efasim_say("a completion event is lost, as nobody reads its channel: %s",
			   strerror(errno));
	return false;
}

uint32_t channel_detach(int attached, uint64_t event_name, bool withdraw)
{
	uint32_t withdrawn = 0;
	uint64_t event;
	int waiting = 0;

	if (withdraw)
		syscall(SYS_ioctl, attached, FIONREAD, &waiting);
	for (; waiting > 0 && read(attached, &event, sizeof(event)) > 0;
	     waiting -= (int)sizeof(event)) {
		if (event == event_name)
			withdrawn++;
		else
			channel_write(attached, event);
	}
	close(attached);
	return withdrawn;
}
