/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The ways in which an answer of ours may differ from stock's. docs/provider.md explains each under
 * the same name, and tests/checks/documented checks that the two lists are equal.
 */
#ifndef TESTS_COMPARE_DIFFERENCES_H
#define TESTS_COMPARE_DIFFERENCES_H

#define DIFFERENCES(X)                        \
	X(MORE_HINTS, "more-hints")           \
	X(NODE_NAMES, "node-names")           \
	X(FALSE_GRANTS, "false-grants")       \
	X(LARGER_LIMITS, "larger-limits")     \
	X(CONTEXT_CAPS, "context-caps")       \
	X(DEFAULT_FLAGS, "default-flags")     \
	X(KEPT_HINTS, "kept-hints")           \
	X(NO_PREFIX, "no-prefix")             \
	X(DATAGRAMS, "datagrams")             \
	X(OPEN_OBJECTS, "open-objects")       \
	X(LOOSE_INFO, "loose-info")           \
	X(USER_IDS, "user-ids")               \
	X(MORE_AV_CALLS, "more-av-calls")     \
	X(INSERT_GOES_ON, "insert-goes-on")   \
	X(LOOKUP_SIZE, "lookup-size")         \
	X(SHORT_NAME, "short-name")           \
	X(MORE_MR_CALLS, "more-mr-calls")     \
	X(MORE_QUEUES, "more-queues")         \
	X(WAIT_OBJECTS, "wait-objects")       \
	X(MORE_BINDINGS, "more-bindings")     \
	X(BAD_BINDINGS, "bad-bindings")       \
	X(OPERATION_FLAGS, "operation-flags") \
	X(MORE_OPTIONS, "more-options")       \
	X(OPTION_VALUES, "option-values")     \
	X(REFUSED_OPTIONS, "refused-options")

/* These arise only beside a stock provider that was built with CUDA. */
#define GPU_DIFFERENCES(X)              \
	X(HMEM_OFFERED, "hmem-offered") \
	X(WIDE_KEYS, "wide-keys")

#define DIFFERENCE_CONSTANT(constant, name) constant,

enum difference {
	NO_DIFFERENCE,
	DIFFERENCES(DIFFERENCE_CONSTANT) GPU_DIFFERENCES(DIFFERENCE_CONSTANT) DIFFERENCE_COUNT
};

#define FIRST_GPU_DIFFERENCE HMEM_OFFERED

#endif
