// SPDX-License-Identifier: BSD-2-Clause
/*
 * The providers that are built into libfabric leak as they start, even the hidden stock provider.
 * The tests' calls of fi_getinfo() come here (ld's --wrap), so that the leak checker overlooks only
 * that start, and still sees what is allocated under any later call.
 */
#include <pthread.h>
#include <rdma/fabric.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

__typeof__(fi_getinfo) __real_fi_getinfo, __wrap_fi_getinfo;

static void start_libfabric_unchecked(void)
{
#ifdef __SANITIZE_ADDRESS__
	struct fi_param *variables;
	int count;

	__lsan_disable();
	if (!fi_getparams(&variables, &count))
		fi_freeparams(variables);
	__lsan_enable();
#endif
}

int __wrap_fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		      const struct fi_info *hints, struct fi_info **info)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start_libfabric_unchecked);
	return __real_fi_getinfo(version, node, service, flags, hints, info);
}
