/* SPDX-License-Identifier: BSD-2-Clause */
/* What the provider and its program try-libfabric agree on. */
#ifndef COMPAT_TRIAL_H
#define COMPAT_TRIAL_H

#define TRIAL_PROGRAM "try-libfabric"	 /* installed beside the provider */
#define TRIAL_VARIABLE "EFAKIT_IN_TRIAL" /* keeps the provider out of that program */
#define TRIAL_PASSED "passed"

#endif
