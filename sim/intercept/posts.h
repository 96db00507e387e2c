/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The calls that post to an endpoint, by table. Each is given as its table, its field there, the
 * function that a program calls, its arguments, and their declarations.
 */
#ifndef SIM_POSTS_H
#define SIM_POSTS_H

#define MSG_POSTS(X)                                                                             \
	X(msg, recv, fi_recv, (ep, buffer, length, desc, peer, context), void *buffer,           \
	  size_t length, void *desc, fi_addr_t peer, void *context)                              \
	X(msg, recvv, fi_recvv, (ep, iov, desc, count, peer, context), const struct iovec *iov,  \
	  void **desc, size_t count, fi_addr_t peer, void *context)                              \
	X(msg, recvmsg, fi_recvmsg, (ep, message, flags), const struct fi_msg *message,          \
	  uint64_t flags)                                                                        \
	X(msg, send, fi_send, (ep, buffer, length, desc, peer, context), const void *buffer,     \
	  size_t length, void *desc, fi_addr_t peer, void *context)                              \
	X(msg, sendv, fi_sendv, (ep, iov, desc, count, peer, context), const struct iovec *iov,  \
	  void **desc, size_t count, fi_addr_t peer, void *context)                              \
	X(msg, sendmsg, fi_sendmsg, (ep, message, flags), const struct fi_msg *message,          \
	  uint64_t flags)                                                                        \
	X(msg, inject, fi_inject, (ep, buffer, length, peer), const void *buffer, size_t length, \
	  fi_addr_t peer)                                                                        \
	X(msg, senddata, fi_senddata, (ep, buffer, length, desc, data, peer, context),           \
	  const void *buffer, size_t length, void *desc, uint64_t data, fi_addr_t peer,          \
	  void *context)                                                                         \
	X(msg, injectdata, fi_injectdata, (ep, buffer, length, data, peer), const void *buffer,  \
	  size_t length, uint64_t data, fi_addr_t peer)

#define TAGGED_POSTS(X)                                                                            \
	X(tagged, recv, fi_trecv, (ep, buffer, length, desc, peer, tag, ignore, context),          \
	  void *buffer, size_t length, void *desc, fi_addr_t peer, uint64_t tag, uint64_t ignore,  \
	  void *context)                                                                           \
	X(tagged, recvv, fi_trecvv, (ep, iov, desc, count, peer, tag, ignore, context),            \
	  const struct iovec *iov, void **desc, size_t count, fi_addr_t peer, uint64_t tag,        \
	  uint64_t ignore, void *context)                                                          \
	X(tagged, recvmsg, fi_trecvmsg, (ep, message, flags), const struct fi_msg_tagged *message, \
	  uint64_t flags)                                                                          \
	X(tagged, send, fi_tsend, (ep, buffer, length, desc, peer, tag, context),                  \
	  const void *buffer, size_t length, void *desc, fi_addr_t peer, uint64_t tag,             \
	  void *context)                                                                           \
	X(tagged, sendv, fi_tsendv, (ep, iov, desc, count, peer, tag, context),                    \
	  const struct iovec *iov, void **desc, size_t count, fi_addr_t peer, uint64_t tag,        \
	  void *context)                                                                           \
	X(tagged, sendmsg, fi_tsendmsg, (ep, message, flags), const struct fi_msg_tagged *message, \
	  uint64_t flags)                                                                          \
	X(tagged, inject, fi_tinject, (ep, buffer, length, peer, tag), const void *buffer,         \
	  size_t length, fi_addr_t peer, uint64_t tag)                                             \
	X(tagged, senddata, fi_tsenddata, (ep, buffer, length, desc, data, peer, tag, context),    \
	  const void *buffer, size_t length, void *desc, uint64_t data, fi_addr_t peer,            \
	  uint64_t tag, void *context)                                                             \
	X(tagged, injectdata, fi_tinjectdata, (ep, buffer, length, data, peer, tag),               \
	  const void *buffer, size_t length, uint64_t data, fi_addr_t peer, uint64_t tag)

#define RMA_POSTS(X)                                                                               \
	X(rma, read, fi_read, (ep, buffer, length, desc, peer, address, key, context),             \
	  void *buffer, size_t length, void *desc, fi_addr_t peer, uint64_t address, uint64_t key, \
	  void *context)                                                                           \
	X(rma, readv, fi_readv, (ep, iov, desc, count, peer, address, key, context),               \
	  const struct iovec *iov, void **desc, size_t count, fi_addr_t peer, uint64_t address,    \
	  uint64_t key, void *context)                                                             \
	X(rma, readmsg, fi_readmsg, (ep, message, flags), const struct fi_msg_rma *message,        \
	  uint64_t flags)                                                                          \
	X(rma, write, fi_write, (ep, buffer, length, desc, peer, address, key, context),           \
	  const void *buffer, size_t length, void *desc, fi_addr_t peer, uint64_t address,         \
	  uint64_t key, void *context)                                                             \
	X(rma, writev, fi_writev, (ep, iov, desc, count, peer, address, key, context),             \
	  const struct iovec *iov, void **desc, size_t count, fi_addr_t peer, uint64_t address,    \
	  uint64_t key, void *context)                                                             \
	X(rma, writemsg, fi_writemsg, (ep, message, flags), const struct fi_msg_rma *message,      \
	  uint64_t flags)                                                                          \
	X(rma, inject, fi_inject_write, (ep, buffer, length, peer, address, key),                  \
	  const void *buffer, size_t length, fi_addr_t peer, uint64_t address, uint64_t key)       \
	X(rma, writedata, fi_writedata,                                                            \
	  (ep, buffer, length, desc, data, peer, address, key, context), const void *buffer,       \
	  size_t length, void *desc, uint64_t data, fi_addr_t peer, uint64_t address,              \
	  uint64_t key, void *context)                                                             \
	X(rma, injectdata, fi_inject_writedata, (ep, buffer, length, data, peer, address, key),    \
	  const void *buffer, size_t length, uint64_t data, fi_addr_t peer, uint64_t address,      \
	  uint64_t key)

#define ATOMIC_POSTS(X)                                                                            \
	X(atomic, write, fi_atomic,                                                                \
	  (ep, buffer, count, desc, peer, address, key, type, op, context), const void *buffer,    \
	  size_t count, void *desc, fi_addr_t peer, uint64_t address, uint64_t key,                \
	  enum fi_datatype type, enum fi_op op, void *context)                                     \
	X(atomic, writev, fi_atomicv,                                                              \
	  (ep, iov, desc, count, peer, address, key, type, op, context), const struct fi_ioc *iov, \
	  void **desc, size_t count, fi_addr_t peer, uint64_t address, uint64_t key,               \
	  enum fi_datatype type, enum fi_op op, void *context)                                     \
	X(atomic, writemsg, fi_atomicmsg, (ep, message, flags),                                    \
	  const struct fi_msg_atomic *message, uint64_t flags)                                     \
	X(atomic, inject, fi_inject_atomic, (ep, buffer, count, peer, address, key, type, op),     \
	  const void *buffer, size_t count, fi_addr_t peer, uint64_t address, uint64_t key,        \
	  enum fi_datatype type, enum fi_op op)                                                    \
	X(atomic, readwrite, fi_fetch_atomic,                                                      \
	  (ep, buffer, count, desc, result, result_desc, peer, address, key, type, op, context),   \
	  const void *buffer, size_t count, void *desc, void *result, void *result_desc,           \
	  fi_addr_t peer, uint64_t address, uint64_t key, enum fi_datatype type, enum fi_op op,    \
	  void *context)                                                                           \
	X(atomic, readwritev, fi_fetch_atomicv,                                                    \
	  (ep, iov, desc, count, results, result_desc, result_count, peer, address, key, type, op, \
	   context),                                                                               \
	  const struct fi_ioc *iov, void **desc, size_t count, struct fi_ioc *results,             \
	  void **result_desc, size_t result_count, fi_addr_t peer, uint64_t address, uint64_t key, \
	  enum fi_datatype type, enum fi_op op, void *context)                                     \
	X(atomic, readwritemsg, fi_fetch_atomicmsg,                                                \
	  (ep, message, results, result_desc, result_count, flags),                                \
	  const struct fi_msg_atomic *message, struct fi_ioc *results, void **result_desc,         \
	  size_t result_count, uint64_t flags)                                                     \
	X(atomic, compwrite, fi_compare_atomic,                                                    \
	  (ep, buffer, count, desc, compare, compare_desc, result, result_desc, peer, address,     \
	   key, type, op, context),                                                                \
	  const void *buffer, size_t count, void *desc, const void *compare, void *compare_desc,   \
	  void *result, void *result_desc, fi_addr_t peer, uint64_t address, uint64_t key,         \
	  enum fi_datatype type, enum fi_op op, void *context)                                     \
	X(atomic, compwritev, fi_compare_atomicv,                                                  \
	  (ep, iov, desc, count, compares, compare_desc, compare_count, results, result_desc,      \
	   result_count, peer, address, key, type, op, context),                                   \
	  const struct fi_ioc *iov, void **desc, size_t count, const struct fi_ioc *compares,      \
	  void **compare_desc, size_t compare_count, struct fi_ioc *results, void **result_desc,   \
	  size_t result_count, fi_addr_t peer, uint64_t address, uint64_t key,                     \
	  enum fi_datatype type, enum fi_op op, void *context)                                     \
	X(atomic, compwritemsg, fi_compare_atomicmsg,                                              \
	  (ep, message, compares, compare_desc, compare_count, results, result_desc, result_count, \
	   flags),                                                                                 \
	  const struct fi_msg_atomic *message, const struct fi_ioc *compares, void **compare_desc, \
	  size_t compare_count, struct fi_ioc *results, void **result_desc, size_t result_count,   \
	  uint64_t flags)

#endif
