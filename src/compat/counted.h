/* SPDX-License-Identifier: BSD-2-Clause */
/* What a counter counts, in the numbering of rdma-core 65. check_efadv.c compares the two. */
#ifndef COMPAT_COUNTED_H
#define COMPAT_COUNTED_H

/* The operations of an endpoint, each of which may have a counter. */
enum count {
	COUNT_SEND,
	COUNT_RECEIVE,
	COUNT_READ,
	COUNT_REMOTE_READ,
	COUNT_WRITE,
	COUNT_REMOTE_WRITE,
	COUNTS
};

/* The two values of a counter. */
enum counter_value {
	COUNT_OF_SUCCESSES,
	COUNT_OF_ERRORS,
	COUNTER_VALUES
};

#endif
