/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Foreign accelerators: those that the stock provider can serve, and that have no struct
 * accelerator here. Their memory can be registered only as a dma-buf.
 */
#ifndef MEM_FOREIGN_H
#define MEM_FOREIGN_H

/*
 * Returns the name of a foreign accelerator that this machine has, that FI_HMEM allows, and whose
 * runtime is loaded; or NULL.
 */
const char *foreign_accelerator(void);

#endif
