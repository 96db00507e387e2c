// SPDX-License-Identifier: BSD-2-Clause
/*
 * Stock learns from efadv_query_device() whether a device is an EFA, and no other part of libfabric
 * calls that function. So libfabric's own entry for it, in its global offset table, is pointed at a
 * function that says no. No other library is affected.
 *
 * FI_EFA_IFACE could hide the NICs too. But libfabric gives a provider no call in which to restore
 * the variable, and other threads and children would see it.
 */
#include "nic/hide.h"

#include "base/base.h"

#include <link.h>
#include <sys/mman.h>

#define QUERY "efadv_query_device"

/* The loaded object that holds @code. Its relocations are of the 64-bit RELA form. */
struct library {
	uintptr_t code, base;
	const Elf64_Dyn *dynamic;
	uintptr_t relro_start, relro_end; /* the pages that the loader has made read-only */
	bool is_found;
};

static int deny_being_an_efa(void *context, void *attributes, uint32_t size)
{
	return EOPNOTSUPP;
}

static int library_consider(struct dl_phdr_info *object, size_t size, void *argument)
{
	struct library *library = argument;

	*library = (struct library){ .code = library->code, .base = object->dlpi_addr };
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *part = &object->dlpi_phdr[i];
		const uintptr_t start = library->base + part->p_vaddr;

		if (part->p_type == PT_LOAD) {
			library->is_found |= range_within(library->code, 1, start, part->p_memsz);
		} else if (part->p_type == PT_DYNAMIC) {
			library->dynamic = as_pointer(start);
		} else if (part->p_type == PT_GNU_RELRO) {
			library->relro_start = round_down(start, page_size());
			library->relro_end = round_down(start + part->p_memsz, page_size());
		}
	}
	return library->is_found;
}

static uint64_t library_value(const struct library *library, int tag)
{
	for (const Elf64_Dyn *entry = library->dynamic; entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

/* glibc has added the base to such an address already, and musl has not. */
static const void *library_table(const struct library *library, int tag)
{
	const uint64_t address = library_value(library, tag);

	return as_pointer(address && address < library->base ? library->base + address : address);
}

static bool library_redirect_entry(const struct library *library, uintptr_t entry)
{
	const bool is_read_only = entry >= library->relro_start && entry < library->relro_end;
	void *page = as_pointer(round_down(entry, page_size()));

	if (is_read_only && mprotect(page, page_size(), PROT_READ | PROT_WRITE))
		return false;
	*(void **)as_pointer(entry) = (void *)deny_being_an_efa;
	if (is_read_only)
		mprotect(page, page_size(), PROT_READ);
	return true;
}

/* Returns how many entries it has redirected, of one table of relocations. */
static int library_redirect(const struct library *library, int table_tag, int size_tag)
{
	const Elf64_Rela *relocations = library_table(library, table_tag);
	const Elf64_Sym *symbols = library_table(library, DT_SYMTAB);
	const char *names = library_table(library, DT_STRTAB);
	const size_t count = library_value(library, size_tag) / sizeof(*relocations);
	int redirected = 0;

	for (size_t i = 0; relocations && symbols && names && i < count; i++)
		if (!strcmp(names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name, QUERY))
			redirected += library_redirect_entry(
				library, library->base + relocations[i].r_offset);
	return redirected;
}

void nics_hide_from_stock(const void *libfabric)
{
	struct library library = { .code = (uintptr_t)libfabric };
	int redirected = 0;

	if (dl_iterate_phdr(library_consider, &library) && library.dynamic)
		redirected = library_redirect(&library, DT_RELA, DT_RELASZ) +
			     library_redirect(&library, DT_JMPREL, DT_PLTRELSZ);
	if (!redirected)
		log_info(
			"if libfabric has an efa provider, that will open the NICs and probe the GPUs");
}
