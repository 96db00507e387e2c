// SPDX-License-Identifier: BSD-2-Clause
/* The provider's table of imports is rewritten, which also works beside a sanitizer's malloc(). */
#include "provider/sweep/alloc_faults.h"

#include "support/harness.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <rdma/fabric.h>
#include <sys/mman.h>

static _Atomic long made;
static long first_failed = LONG_MAX, failed_count;

static bool next_allocation_fails(void)
{
	const long number = made++;

	if (number < first_failed || number - first_failed >= failed_count)
		return false;
	errno = ENOMEM;
	return true;
}

static void *failing_malloc(size_t size)
{
	return next_allocation_fails() ? NULL : malloc(size);
}

static void *failing_calloc(size_t count, size_t size)
{
	return next_allocation_fails() ? NULL : calloc(count, size);
}

static void *failing_realloc(void *block, size_t size)
{
	return next_allocation_fails() ? NULL : realloc(block, size);
}

static void *failing_aligned_alloc(size_t alignment, size_t size)
{
	return next_allocation_fails() ? NULL : aligned_alloc(alignment, size);
}

static char *failing_strdup(const char *text)
{
	return next_allocation_fails() ? NULL : strdup(text);
}

__attribute__((format(printf, 2, 3))) static int failing_asprintf(char **text, const char *format,
								  ...)
{
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = next_allocation_fails() ? -1 : vasprintf(text, format, arguments);
	va_end(arguments);
	return length;
}

static void *failing_mmap(void *address, size_t length, int protection, int flags, int fd,
			  off_t offset)
{
	return next_allocation_fails() ? MAP_FAILED :
					 mmap(address, length, protection, flags, fd, offset);
}

static struct fi_info *failing_fi_dupinfo(const struct fi_info *info)
{
	return next_allocation_fails() ? NULL : fi_dupinfo(info);
}

static void *replacement_for(const char *name)
{
#define OURS(function)                \
	if (!strcmp(name, #function)) \
	return (void *)failing_##function

	OURS(malloc);
	OURS(calloc);
	OURS(realloc);
	OURS(aligned_alloc);
	OURS(strdup);
	OURS(asprintf);
	OURS(mmap);
	OURS(fi_dupinfo);
	return NULL;
}

static uintptr_t dynamic_entry(const struct link_map *object, long tag)
{
	const ElfW(Dyn) *entry = object->l_ld;

	while (entry->d_tag && entry->d_tag != tag)
		entry++;
	return entry->d_un.d_ptr;
}

// NOLINTBEGIN(performance-no-int-to-ptr)
void alloc_faults_install(void)
{
	const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
	const struct link_map *provider;
	const ElfW(Rela) * imports;
	const ElfW(Sym) * symbols;
	char path[PATH_MAX];
	void *handle;

	snprintf(path, sizeof(path), "%s/libefa-fi.so", getenv("FI_PROVIDER_PATH"));
	handle = dlopen(path, RTLD_NOW);
	assert_non_null(handle);
	assert_int_equal(dlinfo(handle, RTLD_DI_LINKMAP, &provider), 0);
	imports = (const void *)dynamic_entry(provider, DT_JMPREL);
	symbols = (const void *)dynamic_entry(provider, DT_SYMTAB);
	for (size_t i = 0; i < dynamic_entry(provider, DT_PLTRELSZ) / sizeof(*imports); i++) {
		const uintptr_t slot = provider->l_addr + imports[i].r_offset;
		void *ours = replacement_for((const char *)dynamic_entry(provider, DT_STRTAB) +
					     symbols[ELF64_R_SYM(imports[i].r_info)].st_name);

		if (ours && !mprotect((void *)(slot / page * page), page, PROT_READ | PROT_WRITE))
			*(void **)slot = ours;
	}
}
// NOLINTEND(performance-no-int-to-ptr)

void alloc_faults_arm(long after, long count)
{
	first_failed = made + after;
	failed_count = count;
}

bool alloc_faults_have_fired(void)
{
	return made > first_failed;
}

long alloc_faults_count(void)
{
	return made;
}
