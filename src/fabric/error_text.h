/* SPDX-License-Identifier: BSD-2-Clause */
/* The err_data of an error entry of a CQ or an EQ, which is the error's text. */
#ifndef FABRIC_ERROR_TEXT_H
#define FABRIC_ERROR_TEXT_H

#include "base/base.h"

#include <stdio.h>

#define MAX_ERROR_TEXT 512 /* the domain's max_err_data */

/*
 * A queue lends this buffer to an application that brings none. It lasts as long as the queue,
 * since an entry that is used again without being cleared passes it back in.
 */
struct error_text {
	char bytes[MAX_ERROR_TEXT];
};

/* Sets an entry's err_data to @text, which may be NULL. @size is NULL before API 1.5. */
static inline void error_text_give(struct error_text *own, const char *text, void **data,
				   size_t *size)
{
	const bool is_callers = size && *size && *data && *data != own->bytes;

	/* After a peek that found nothing, some programs pass an uninitialised entry. */
	if (!text)
		*data = NULL;
	else if (is_callers)
		snprintf(*data, *size, "%s", text);
	else
		snprintf(*data = own->bytes, sizeof(own->bytes), "%s", text);
	if (size)
		*size = text ? strlen(*data) + 1 : 0;
}

/* Returns @whole for fi_cq_strerror() or fi_eq_strerror(), in @buffer if the caller gave one. */
static inline const char *error_text_copy(const char *whole, char *buffer, size_t size)
{
	if (!buffer || !size || buffer == whole)
		return whole;
	snprintf(buffer, size, "%s", whole);
	return buffer;
}

#endif
