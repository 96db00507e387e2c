// SPDX-License-Identifier: BSD-2-Clause
/*
 * The baseline of the public ABI: libefasim with efasim.h, and efakit.h. A change of a type fails
 * the compilation of this file, and a change of a symbol or a string fails its tests.
 *
 * Programs that were built against these declarations must keep working, so add to this file when
 * the ABI grows, and never change what is in it.
 */
#include "include/efakit.h"
#include "support/harness.h"

#include <dlfcn.h>

/* The symbols of version EFASIM_1.0, and their types. */
#define EFASIM_1_0(X)                            \
	X(efasim_counter, int64_t(const char *)) \
	X(efasim_fault, int(const char *))       \
	X(efasim_fault_add, int(const char *))   \
	X(efasim_fault_clear, void(void))        \
	X(efasim_fault_count, int64_t(int))      \
	X(efasim_fault_remove, int(int))         \
	X(efasim_fault_wait, int(int, int64_t, int))

/* Members may be added after these. */
struct first_domain_ops {
	size_t size;
	enum efakit_p2p_verdict (*p2p_verdict)(struct fid_domain *, enum fi_hmem_iface, int,
					       const char **);
	bool (*is_reachable)(struct fid_mr *);
};

struct second_domain_ops {
	struct first_domain_ops first;
	int64_t (*count)(struct fid_ep *, const char *);
	const char *(*count_name)(size_t);
};

#define SAME_TYPE(name, type) \
	_Static_assert(__builtin_types_compatible_p(__typeof__(name), type), #name " changed type");
#define SAME_MEMBER(now, first, member)                                       \
	SAME_TYPE(((now *)NULL)->member, __typeof__(((first *)NULL)->member)) \
	_Static_assert(offsetof(now, member) == offsetof(first, member), #member " moved")
#define SAME_VALUE(name, value) _Static_assert((name) == (value), #name " changed value")

EFASIM_1_0(SAME_TYPE)

SAME_MEMBER(struct efakit_domain_ops, struct first_domain_ops, size);
SAME_MEMBER(struct efakit_domain_ops, struct first_domain_ops, p2p_verdict);
SAME_MEMBER(struct efakit_domain_ops, struct first_domain_ops, is_reachable);
SAME_MEMBER(struct efakit_domain_ops, struct second_domain_ops, count);
SAME_MEMBER(struct efakit_domain_ops, struct second_domain_ops, count_name);
SAME_VALUE(_Alignof(struct efakit_domain_ops), _Alignof(struct first_domain_ops));

SAME_VALUE(EFAKIT_P2P_UNKNOWN, 0);
SAME_VALUE(EFAKIT_P2P_SUPPORTED, 1);
SAME_VALUE(EFAKIT_P2P_UNSUPPORTED, 2);
SAME_VALUE(sizeof(enum efakit_p2p_verdict), 4);

#define NAME_OF(name, type) #name,

static void libefasim_keeps_its_soname_and_each_versioned_symbol(void **state)
{
	static const char *const names[] = { EFASIM_1_0(NAME_OF) };
	void *library;

	/* This call makes the linker record the soname, which RTLD_NOLOAD then has to match. */
	efasim_fault_clear();
	library = dlopen("libefasim.so.1", RTLD_NOW | RTLD_NOLOAD);
	assert_non_null(library);
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		const void *symbol = dlvsym(library, names[i], "EFASIM_1.0");

		/* dlvsym() also finds an unversioned symbol, but then under any version. */
		if (!symbol || dlvsym(library, names[i], "NO_SUCH_VERSION"))
			fail_msg("libefasim does not export %s@EFASIM_1.0", names[i]);
	}
	dlclose(library);
}

static void the_domain_ops_keep_their_name(void **state)
{
	assert_string_equal(EFAKIT_DOMAIN_OPS, "efakit domain ops");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(libefasim_keeps_its_soname_and_each_versioned_symbol),
		cmocka_unit_test(the_domain_ops_keep_their_name),
	};

	return RUN_TESTS(argc, argv, tests, NULL, NULL);
}
