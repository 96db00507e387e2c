// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/proto/arithmetic.h"

#include "base/process.h"

#include <complex.h>
#include <pthread.h>

/* The stock provider has no wider type, and as a target it crashes on one. */
#define LARGEST_ELEMENT sizeof(uint64_t)

enum nature {
	COMPLEX,
	REAL,	 /* has an order too */
	INTEGER, /* and bits */
};

/*
 * In these cases `t` is the target and gets the result, `o` is the operand, and `c` the comparand.
 */
// clang-format off
#define FOR_ALL(sum) \
	case FI_SUM: t = (sum)t + (sum)o; break; \
	case FI_PROD: t = (sum)t * (sum)o; break; \
	case FI_LOR: t = t || o; break; \
	case FI_LAND: t = t && o; break; \
	case FI_LXOR: t = !t != !o; break; \
	case FI_ATOMIC_WRITE: t = o; break; \
	case FI_CSWAP: t = c == t ? o : t; break; \
	case FI_CSWAP_NE: t = c != t ? o : t; break;
#define FOR_ORDERED \
	case FI_MIN: t = o < t ? o : t; break; \
	case FI_MAX: t = o > t ? o : t; break; \
	case FI_CSWAP_LE: t = c <= t ? o : t; break; \
	case FI_CSWAP_LT: t = c < t ? o : t; break; \
	case FI_CSWAP_GE: t = c >= t ? o : t; break; \
	case FI_CSWAP_GT: t = c > t ? o : t; break;
#define FOR_BITS \
	case FI_BOR: t |= o; break; \
	case FI_BAND: t &= o; break; \
	case FI_BXOR: t ^= o; break; \
	case FI_MSWAP: t = (o & c) | (t & ~c); break;

/* Integers add and multiply without a sign, so that they wrap. */
#define CASES_INTEGER(type) FOR_ALL(uint64_t) FOR_ORDERED FOR_BITS
#define CASES_REAL(type) FOR_ALL(type) FOR_ORDERED
#define CASES_COMPLEX(type) FOR_ALL(type)

#define DATATYPES(X) \
	X(FI_INT8, int8_t, INTEGER) X(FI_UINT8, uint8_t, INTEGER) \
	X(FI_INT16, int16_t, INTEGER) X(FI_UINT16, uint16_t, INTEGER) \
	X(FI_INT32, int32_t, INTEGER) X(FI_UINT32, uint32_t, INTEGER) \
	X(FI_INT64, int64_t, INTEGER) X(FI_UINT64, uint64_t, INTEGER) \
	X(FI_FLOAT, float, REAL) X(FI_FLOAT_COMPLEX, float complex, COMPLEX) \
	X(FI_DOUBLE, double, REAL)

#define COMBINER(name, type, nature) \
static void combine_##name(uint32_t operation, void *target, const void *operand, const void *compare) \
{ \
	type t, o, c; \
	memcpy(&t, target, sizeof(t)); \
	memcpy(&o, operand, sizeof(o)); \
	memcpy(&c, compare, sizeof(c)); \
	switch (operation) { CASES_##nature(type) default: break; } \
	memcpy(target, &t, sizeof(t)); \
}
// clang-format on

// NOLINTNEXTLINE(bugprone-narrowing-conversions,bugprone-signed-char-misuse)
DATATYPES(COMBINER)

#define DESCRIPTION(name, type, nature) [name] = { sizeof(type), nature, combine_##name },

static const struct datatype {
	size_t size;
	enum nature nature;
	void (*combine)(uint32_t operation, void *target, const void *operand, const void *compare);
} datatypes[] = { DATATYPES(DESCRIPTION) };

static enum nature nature_needed(uint32_t operation)
{
	switch (operation) {
	case FI_BOR:
	case FI_BAND:
	case FI_BXOR:
	case FI_MSWAP:
		return INTEGER;
	case FI_MIN:
	case FI_MAX:
	case FI_CSWAP_LE ... FI_CSWAP_GT:
		return REAL;
	default:
		return COMPLEX;
	}
}

size_t arithmetic_size(enum atomic_form form, uint32_t datatype, uint32_t operation)
{
	if (datatype >= ARRAY_SIZE(datatypes) || operation > FI_MSWAP ||
	    (form == ATOMIC_COMPARE) != (operation >= FI_CSWAP) ||
	    (form == ATOMIC_PLAIN && operation == FI_ATOMIC_READ) ||
	    datatypes[datatype].nature < nature_needed(operation))
		return 0;
	return datatypes[datatype].size;
}

#define SWAP_AS(type)                                                                       \
	__atomic_compare_exchange((type *)target, (type *)expected, (type *)desired, false, \
				  __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)

DEFINE_PROCESS_LOCK(unaligned_lock);

/* Stores @desired if @target is still @expected. Otherwise loads @target into @expected. */
static bool compare_and_swap(void *target, void *expected, void *desired, size_t size)
{
	bool same;

	if ((uintptr_t)target % size == 0)
		return size == 8 ? SWAP_AS(uint64_t) :
		       size == 4 ? SWAP_AS(uint32_t) :
		       size == 2 ? SWAP_AS(uint16_t) :
				   SWAP_AS(uint8_t);
	pthread_mutex_lock(&unaligned_lock);
	same = !memcmp(target, expected, size);
	memcpy(same ? target : expected, same ? desired : target, size);
	pthread_mutex_unlock(&unaligned_lock);
	return same;
}

void arithmetic_apply(uint32_t datatype, uint32_t operation, uint8_t *target,
		      const uint8_t *operand, const uint8_t *compare, uint8_t *before, size_t size)
{
	const struct datatype *type = &datatypes[datatype];

	for (size_t at = 0; at < size; at += type->size) {
		_Alignas(LARGEST_ELEMENT) uint8_t old[LARGEST_ELEMENT], new[LARGEST_ELEMENT];

		memcpy(old, target + at, type->size);
		/* A read must not store, as its region may be read-only. */
		while (operation != FI_ATOMIC_READ) {
			memcpy(new, old, type->size);
			type->combine(operation, new, operand + at, compare ? compare + at : old);
			if (compare_and_swap(target + at, old, new, type->size))
				break;
		}
		if (before)
			memcpy(before + at, old, type->size);
	}
}
