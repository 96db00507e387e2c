/* SPDX-License-Identifier: BSD-2-Clause */
/* Macros for the files that the script `check` compiles. Our declaration is always first. */
#ifndef COMPAT_CHECK_H
#define COMPAT_CHECK_H

#include <stddef.h>

#define SAME_VALUE(ours, real) _Static_assert((long long)(ours) == (long long)(real), #real)

#define FIELD_SIZE(type, field) sizeof(__typeof__(((type *)0)->field))

#define SAME_FIELD(our_type, ours, real_type, real)                                       \
	_Static_assert(offsetof(our_type, ours) == offsetof(real_type, real) &&           \
			       FIELD_SIZE(our_type, ours) == FIELD_SIZE(real_type, real), \
		       #real_type "." #real)

#endif
