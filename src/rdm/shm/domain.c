// SPDX-License-Identifier: BSD-2-Clause
#include "rdm/shm/domain.h"

#include "base/newer.h"
#include "base/params.h"
#include "base/process.h"
#include "compat/peer.h"
#include "mem/accelerator.h"

#include <link.h>

DEFINE_FORK_LOCK(control_lock);
static atomic_bool is_exiting;

bool shm_control_begin(void)
{
	pthread_mutex_lock(&control_lock);
	return !is_exiting;
}

void shm_control_end(void)
{
	pthread_mutex_unlock(&control_lock);
}

bool shm_has_stopped(void)
{
	return is_exiting;
}

/* This runs before libfabric's own destructor, since the provider depends on libfabric. */
__attribute__((destructor)) static void shm_stop_control(void)
{
	const bool is_locked = process_lock_await(&control_lock);

	is_exiting = true;
	if (is_locked)
		shm_control_end();
}

static void shm_close_provider(struct shm_domain *shm)
{
	if (shm->domain)
		fi_close(&shm->domain->fid);
	if (shm->fabric)
		fi_close(&shm->fabric->fid);
	fi_freeinfo(shm->info);
	shm->domain = NULL;
	shm->fabric = NULL;
	shm->info = NULL;
}

static void shm_region_open(const struct shm_domain *shm, struct region *region, uint64_t access,
			    uint64_t key)
{
	const struct iovec buffer = { .iov_base = region->start, .iov_len = region->length };
	union peer_mr_attr request;
	uint64_t flags = region->is_shareable ? MR_FLAG_DEVICE_ONLY : 0;

	if (!shm->domain || region_is_opaque(region) ||
	    (region->accelerator ? !shm->has_gpus : !(access & (FI_REMOTE_READ | FI_REMOTE_WRITE))))
		return;
	memset(&request, 0, sizeof(request));
	request.attr.mr_iov = &buffer;
	request.attr.iov_count = 1;
	request.attr.access = access;
	request.attr.requested_key = key;
	request.attr.iface = region->accelerator ? region->accelerator->iface : FI_HMEM_SYSTEM;
	request.attr.device.cuda = region->device;
	if (region->gdr_mapping && shm->takes_gdr_mappings) {
		request.hmem_data = region->gdr_mapping;
		flags |= MR_FLAG_GDRCOPY_HANDLE;
	}
	if (fi_mr_regattr(shm->domain, &request.attr, flags, &region->shm))
		region->shm = NULL;
}

static void shm_region_close(struct region *region)
{
	if (region->shm)
		fi_close(&region->shm->fid);
	region->shm = NULL;
}

static int shm_open_provider(struct shm_domain *shm, bool threaded, bool with_gpus)
{
	struct fi_info *hints = fi_allocinfo();
	int status = -FI_ENOMEM;

	if (hints && (hints->fabric_attr->prov_name = strdup("shm"))) {
		hints->caps = PEER_CAPS | (with_gpus ? FI_HMEM : 0);
		hints->ep_attr->type = FI_EP_RDM;
		hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
		hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | (with_gpus ? FI_MR_HMEM : 0);
		/* Each shm endpoint is used only under the lock of our endpoint that owns it. */
		hints->domain_attr->threading = threaded ? FI_THREAD_COMPLETION : FI_THREAD_DOMAIN;
		hints->domain_attr->av_type = FI_AV_TABLE;
		status = fi_getinfo(PEER_API, NULL, NULL, GETINFO_HIDDEN, hints, &shm->info);
	}
	fi_freeinfo(hints);
	if (!status)
		status = fi_fabric(shm->info->fabric_attr, &shm->fabric, NULL);
	if (!status)
		status = fi_domain(shm->fabric, shm->info, &shm->domain, NULL);
	if (status)
		shm_close_provider(shm);
	return status;
}

/*
 * shm grants FI_HMEM even if it was built without CUDA. A trial registration tells the truth, and
 * touches no memory.
 */
static bool shm_accepts_gpu_memory(const struct shm_domain *shm)
{
	static char stand_in;
	const struct accelerator *accelerator = accelerator_present();
	struct region region = { .start = (uint8_t *)&stand_in,
				 .length = 1,
				 .accelerator = accelerator };
	const struct shm_domain trial = { .domain = shm->domain, .has_gpus = true };

	if (accelerator)
		shm_region_open(&trial, &region, FI_SEND, 0);
	if (!region.shm)
		return false;
	shm_region_close(&region);
	return true;
}

/* This avoids memmem(), for which the address sanitizer reports reads across variables. */
__attribute__((no_sanitize("address"))) static bool segment_names_gdrcopy(const char *segment,
									  size_t size)
{
	static const char name[] = "gdr_copy_to_mapping";
	size_t matched = 0;

	for (size_t i = 0; i < size && matched < sizeof(name); i++)
		matched = segment[i] == name[matched] ? matched + 1 : segment[i] == name[0];
	return matched == sizeof(name);
}

/*
 * A callback of dl_iterate_phdr(). For the object that holds the code at @argument, it returns 1 if
 * that names a gdrcopy function, and otherwise -1.
 */
static int object_names_gdrcopy(struct dl_phdr_info *object, size_t size, void *argument)
{
	const ElfW(Phdr) *const end = object->dlpi_phdr + object->dlpi_phnum;
	bool holds_code = false;

	for (const ElfW(Phdr) *part = object->dlpi_phdr; part < end; part++)
		holds_code |= part->p_type == PT_LOAD &&
			      range_within((uintptr_t)argument, 1,
					   object->dlpi_addr + part->p_vaddr, part->p_memsz);
	if (!holds_code)
		return 0;
	for (const ElfW(Phdr) *part = object->dlpi_phdr; part < end; part++)
		if (part->p_type == PT_LOAD && (part->p_flags & (PF_R | PF_W)) == PF_R &&
		    segment_names_gdrcopy(as_pointer(object->dlpi_addr + part->p_vaddr),
					  part->p_filesz))
			return 1;
	return -1;
}

/*
 * Given a gdrcopy mapping, a libfabric with CUDA but without gdrcopy silently copies nothing. No
 * call tells which build is loaded, but only a build with gdrcopy contains its functions' names. A
 * libfabric that was told not to use gdrcopy would crash, but then no region has a mapping. The
 * mapping's layout is private and no trial can check it, so an untested release gets none.
 */
static bool shm_has_gdrcopy(const struct shm_domain *shm)
{
	return fi_version() <= NEWEST_TESTED_API &&
	       dl_iterate_phdr(object_names_gdrcopy, (void *)shm->domain->mr->regattr) > 0;
}

static void shm_domain_start(struct shm_domain *shm, bool threaded, bool wants_gpus)
{
	int status;

	if (!params.enable_shm_transfer || !peer_interface_is_known()) {
		log_info("traffic within the node will use the NIC, as %s",
			 params.enable_shm_transfer ? "the shm of this libfabric cannot be shared" :
						      "FI_EFA_ENABLE_SHM_TRANSFER is off");
		return;
	}

	if (wants_gpus && !shm_open_provider(shm, threaded, true) && shm_accepts_gpu_memory(shm)) {
		shm->has_gpus = true;
		shm->runtime = accelerator_present();
		shm->takes_gdr_mappings = shm_has_gdrcopy(shm);
		return;
	}
	/* With FI_HMEM, shm gives up its single-copy path, so it is opened again without. */
	shm_close_provider(shm);
	status = shm_open_provider(shm, threaded, false);
	if (status)
		log_warning("traffic within the node will use the NIC, as shm cannot be opened: %s",
			    fi_strerror(-status));
}

int shm_domain_open(struct domain *domain, const struct fi_info *info)
{
	const bool is_remote_only =
		(info->caps & (FI_LOCAL_COMM | FI_REMOTE_COMM)) == FI_REMOTE_COMM;

	domain->shm = calloc(1, sizeof(*domain->shm));
	if (!domain->shm)
		return -FI_ENOMEM;
	if (domain->info_type == INFO_RDM && !is_remote_only) {
		if (shm_control_begin())
			shm_domain_start(domain->shm, domain->needs_locks, info->caps & FI_HMEM);
		shm_control_end();
	}
	/* If shm has no GPUs, an endpoint with FI_HMEM takes no RMA through it at all. */
	if (domain->shm->has_gpus)
		domain->opaque_key_mark = KEY_AVOIDS_SHM;
	return 0;
}

void shm_domain_close(struct domain *domain)
{
	if (shm_control_begin()) {
		SPARE_CAPTURES(domain->shm->runtime);

		shm_close_provider(domain->shm);
	}
	shm_control_end();
	free(domain->shm);
}

void shm_mr_open(struct mr *mr)
{
	shm_region_open(mr->domain->shm, &mr->region, mr->access, mr->fid.key);
}

void shm_mr_close(struct mr *mr)
{
	shm_region_close(&mr->region);
}
