/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A session opens a domain, and makes random control calls on it and on the objects in it. An
 * object is kept only if both providers opened it. No call is made that would crash stock.
 */
#ifndef TESTS_COMPARE_SESSION_H
#define TESTS_COMPARE_SESSION_H

#include "infos.h"

#define CQS 2

struct bindings {
	bool av, transmit, receive, counter, enabled;
};

struct session {
	enum kind kind;
	uint32_t api;
	bool has_shm;
	struct fi_info *info;
	struct open_objects open;

	struct fid_av *av;
	struct fid_cq *cqs[CQS];
	struct fid_cntr *counter;
	struct fid_eq *eq;
	struct fid_mr *mr;
	struct fid_ep *ep;
	struct bindings bound;
};

extern struct session session;

/*
 * Judges the answers to a call that opens @fid. Closes it, and returns NULL, unless both did open.
 */
void *keep_if_both(struct answers answers, enum difference excuse, void *fid);

#define CLOSE(object)                                                                        \
	do {                                                                                 \
		if (object)                                                                  \
			judge("fi_close", trade(fi_close(&(object)->fid), "close " #object), \
			      NO_DIFFERENCE);                                                \
		(object) = NULL;                                                             \
	} while (0)

/* Each of these makes one random call, or opens its object if that is not open yet. */
void compare_av_call(void);
void compare_mr_call(void);
void compare_queue_call(void);
void compare_endpoint_call(void);
void compare_option_call(void);

void compare_session(void);

#endif
