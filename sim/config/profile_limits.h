/* SPDX-License-Identifier: BSD-2-Clause */
/* The format of a profile and its greatest values, which `efasim capture` must keep to as well. */
#ifndef SIM_PROFILE_LIMITS_H
#define SIM_PROFILE_LIMITS_H

#define SIM_PROFILE_FORMAT 2

#define SIM_MAX_NICS 64
#define SIM_MAX_GPUS 16
#define SIM_MAX_NUMA_NODES 16
#define SIM_MAX_PCI_ROOTS (SIM_MAX_NICS + SIM_MAX_GPUS)
#define SIM_MAX_BRIDGES 8 /* above one device */
#define SIM_MAX_MTU 32768
#define SIM_MAX_INLINE 32
#define SIM_MAX_WIDE_INLINE 80
#define SIM_MAX_SGES 4
#define SIM_MAX_MRS 262144    /* what fits a 24-bit key beside its generation */
#define SIM_MAX_HANDLES 65535 /* QP numbers and address handles have 16 bits */

#endif
