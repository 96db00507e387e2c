/* SPDX-License-Identifier: BSD-2-Clause */
/* Keeps the NICs from the stock provider, while this one takes its place. */
#ifndef NIC_HIDE_H
#define NIC_HIDE_H

/*
 * libfabric starts its built-in efa provider right after this one, although it is hidden. It would
 * hold every NIC open and probe every GPU. After this call it finds no EFA, as on any other
 * machine. @libfabric is an address in libfabric's code.
 */
void nics_hide_from_stock(const void *libfabric);

#endif
