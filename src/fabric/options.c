// SPDX-License-Identifier: BSD-2-Clause
/* fi_getopt() and fi_setopt(). Setting an option fails if the endpoint cannot honour it. */
#include "base/params.h"
#include "fabric/endpoint.h"
#include "mem/accelerator.h"
#include "mem/foreign.h"
#include "mem/p2p.h"

/* After this many retries by the device, the efa fabric backs off and frees the send queue. */
#define RDM_RNR_RETRY 3
#define MIN_MULTI_RECEIVE (16 * KIB)

union value {
	size_t size;
	int number;
	bool flag;
};

static bool is_rdm(const struct endpoint *endpoint)
{
	return endpoint->info_type == INFO_RDM;
}

static bool rdma_by_default(const struct endpoint *endpoint)
{
	const struct nic *nic = endpoint_nic(endpoint);

	if (params.use_device_rdma == 1 && !nic->can_read && is_rdm(endpoint))
		tell_user("FI_EFA_USE_DEVICE_RDMA is set, but %s has no RDMA; it will be emulated",
			  nic->name);
	return nic->can_read && (params.use_device_rdma || !is_rdm(endpoint));
}

/*
 * In the mode FI_RX_CQ_DATA, a write with CQ data must consume one of the application's receives.
 */
static bool may_write_unsolicited(const struct endpoint *endpoint)
{
	return endpoint_nic(endpoint)->can_write_unsolicited &&
	       (is_rdm(endpoint) ||
		(endpoint->info_type == INFO_DIRECT && !(endpoint->mode & FI_RX_CQ_DATA)));
}

static void options_update_lowest_limit(struct options *options)
{
	const size_t *limits = options->limits;

	options->lowest_message_limit =
		smaller(smaller(limits[LIMIT_MSG], limits[LIMIT_TAGGED]),
			smaller(limits[LIMIT_INJECT_MSG], limits[LIMIT_INJECT_TAGGED]));
}

void options_init(struct endpoint *endpoint)
{
	const struct nic *nic = endpoint_nic(endpoint);
	const size_t inject = endpoint->wide_inject ? nic->wide_inline_size :
						      info_inject_size(nic, endpoint->info_type);
	struct options *options = &endpoint->options;

	*options = (struct options){
		.min_multi_receive = MIN_MULTI_RECEIVE,
		.rnr_retry = is_rdm(endpoint) ? RDM_RNR_RETRY : RNR_RETRY_INFINITE,
		.p2p = is_rdm(endpoint) ? FI_HMEM_P2P_PREFERRED : FI_HMEM_P2P_REQUIRED,
		.cuda_permitted = true,
		.shared_memory = true,
		.rdma = rdma_by_default(endpoint),
		.unsolicited_write = may_write_unsolicited(endpoint) &&
				     (params.use_unsolicited_write_recv || !is_rdm(endpoint)),
	};
	for (int i = 0; is_rdm(endpoint) && i < LIMITS; i++)
		options->limits[i] = i < LIMIT_INJECT_MSG ? SIZE_MAX : inject;
	if (!is_rdm(endpoint)) {
		options->limits[LIMIT_MSG] = nic->mtu;
		options->limits[LIMIT_INJECT_MSG] = inject;
		options->limits[LIMIT_RMA] = endpoint->caps & FI_RMA ? nic->rdma_size : 0;
		options->limits[LIMIT_INJECT_RMA] =
			endpoint->wide_inject && endpoint->caps & FI_RMA ? inject : 0;
	}
	options->stated_max_msg_size = options->limits[LIMIT_MSG];
	memcpy(options->highest_limits, options->limits, sizeof(options->limits));
	/* Stock lets a program set this limit on an endpoint that has no RMA. */
	if (!is_rdm(endpoint))
		options->highest_limits[LIMIT_RMA] = nic->rdma_size;
	options_update_lowest_limit(options);
}

/* Returns the size of an option's value, or 0 if this endpoint has no such option. */
static size_t option_size(const struct endpoint *endpoint, int name)
{
	switch (name) {
	case FI_OPT_MIN_MULTI_RECV:
		return is_rdm(endpoint) ? sizeof(size_t) : 0;
	case OPTION_MAX_MSG_SIZE ... OPTION_INJECT_ATOMIC_SIZE:
		/* The limits at odd positions are for tags and atomics, which only RDM has. */
		return is_rdm(endpoint) || (name - OPTION_MAX_MSG_SIZE) % 2 == 0 ? sizeof(size_t) :
										   0;
	case OPTION_EFA_RNR_RETRY:
		return sizeof(size_t);
	case FI_OPT_FI_HMEM_P2P:
		return sizeof(int);
	case OPTION_CUDA_API_PERMITTED:
	case OPTION_SHARED_MEMORY_PERMITTED:
	case OPTION_EFA_EMULATED_READ ... OPTION_EFA_USE_UNSOLICITED_WRITE_RECV:
		return sizeof(bool);
	default:
		return 0;
	}
}

/* Returns the field that stores an option, or NULL if the option is not stored. */
static void *option_field(struct options *options, int name)
{
	switch (name) {
	case FI_OPT_MIN_MULTI_RECV:
		return &options->min_multi_receive;
	case OPTION_MAX_MSG_SIZE:
		return &options->stated_max_msg_size;
	case OPTION_MAX_TAGGED_SIZE ... OPTION_INJECT_ATOMIC_SIZE:
		return &options->limits[name - OPTION_MAX_MSG_SIZE];
	case OPTION_EFA_RNR_RETRY:
		return &options->rnr_retry;
	case FI_OPT_FI_HMEM_P2P:
		return &options->p2p;
	case OPTION_CUDA_API_PERMITTED:
		return &options->cuda_permitted;
	case OPTION_SHARED_MEMORY_PERMITTED:
		return &options->shared_memory;
	case OPTION_EFA_USE_DEVICE_RDMA:
		return &options->rdma;
	case OPTION_EFA_HOMOGENEOUS_PEERS:
		return &options->homogeneous_peers;
	case OPTION_EFA_USE_UNSOLICITED_WRITE_RECV:
		return &options->unsolicited_write;
	case OPTION_EFA_WRITE_IN_ORDER:
		return &options->ordered_writes;
	default:
		return NULL;
	}
}

int options_get(struct fid *fid, int level, int name, void *value, size_t *room)
{
	struct endpoint *endpoint = endpoint_of(fid);
	const size_t size = level == FI_OPT_ENDPOINT ? option_size(endpoint, name) : 0;

	if (!size || name == OPTION_EFA_SENDRECV_IN_ORDER || name == OPTION_EFA_WRITE_IN_ORDER)
		return -FI_ENOPROTOOPT;
	if (*room < size)
		return -FI_ETOOSMALL;
	*room = size;
	if (name < OPTION_EFA_EMULATED_READ || name > OPTION_EFA_EMULATED_ATOMICS)
		memcpy(value, option_field(&endpoint->options, name), size);
	else
		*(bool *)value =
			is_rdm(endpoint) &&
			(name == OPTION_EFA_EMULATED_ATOMICS || !endpoint->options.rdma ||
			 (name == OPTION_EFA_EMULATED_WRITE && !endpoint_nic(endpoint)->can_write));
	return 0;
}

/* Stock's efa-direct takes these whatever their value. They matter only to a GPU, or not at all. */
static bool option_is_moot(const struct endpoint *endpoint, int name, size_t size)
{
	if (is_rdm(endpoint))
		return false;
	if (name == OPTION_CUDA_API_PERMITTED)
		return size != sizeof(bool) || !accelerator_present();
	return size != sizeof(bool) &&
	       (name == OPTION_SHARED_MEMORY_PERMITTED || name == OPTION_EFA_HOMOGENEOUS_PEERS);
}

static int option_check_p2p(struct endpoint *endpoint, int mode)
{
	if (mode < FI_HMEM_P2P_ENABLED || mode > FI_HMEM_P2P_DISABLED)
		return log_error(FI_EINVAL, "%d is not a mode of FI_OPT_FI_HMEM_P2P", mode);
	if (mode == FI_HMEM_P2P_DISABLED &&
	    (!is_rdm(endpoint) || !endpoint->options.cuda_permitted))
		return log_error(FI_EOPNOTSUPP, "this endpoint has no way but P2P to reach a GPU");
	if (!is_rdm(endpoint) && !accelerator_present() && !foreign_accelerator())
		return 0;
	return mode == FI_HMEM_P2P_REQUIRED ? p2p_demand(&endpoint->domain->pd) : 0;
}

/* Applications take success as proof that GPUDirect RDMA works, so P2P is probed now. */
static int option_check_no_cuda(struct endpoint *endpoint)
{
	if (endpoint->options.p2p == FI_HMEM_P2P_DISABLED || !endpoint->options.rdma)
		return log_error(accelerator_present() ? FI_EOPNOTSUPP : FI_EINVAL,
				 "without P2P and RDMA read, GPU memory needs CUDA calls");
	return p2p_demand(&endpoint->domain->pd);
}

static int option_check_rdma(const struct endpoint *endpoint, bool wanted)
{
	if (FI_VERSION_LT(domain_api(endpoint->domain), FI_VERSION(1, 18)))
		return log_error(FI_ENOPROTOOPT, "FI_OPT_EFA_USE_DEVICE_RDMA needs API 1.18");
	if (is_rdm(endpoint) && params.use_device_rdma != PARAM_UNSET &&
	    wanted != params.use_device_rdma)
		return log_error(
			FI_EINVAL,
			"FI_OPT_EFA_USE_DEVICE_RDMA conflicts with FI_EFA_USE_DEVICE_RDMA");
	if (wanted && !endpoint_nic(endpoint)->can_read)
		return log_error(FI_EOPNOTSUPP, "%s has no RDMA", endpoint_nic(endpoint)->name);
	if (!wanted && (!endpoint->options.cuda_permitted || endpoint->options.ordered_writes ||
			(!is_rdm(endpoint) && endpoint->caps & FI_RMA)))
		return log_error(FI_EOPNOTSUPP, "this endpoint cannot do without RDMA");
	return 0;
}

/* Only the NIC keeps the order. On the efa fabric, the receiver's CPU may copy any message. */
static int option_check_order(struct endpoint *endpoint, bool of_writes)
{
	const bool is_by_nic = !is_rdm(endpoint) || (of_writes && endpoint->options.rdma &&
						     endpoint_nic(endpoint)->can_write);

	if (is_by_nic && qp_would_keep_order(&endpoint->domain->pd, of_writes))
		return 0;
	return log_error(FI_EOPNOTSUPP, "this endpoint cannot place each 128 bytes in order");
}

static int option_check_rnr_retry(const struct endpoint *endpoint, size_t retries)
{
	const struct nic *nic = endpoint_nic(endpoint);

	if (endpoint->enabled)
		return log_error(FI_EINVAL,
				 "FI_OPT_EFA_RNR_RETRY must be set before the endpoint is enabled");
	if (!nic->can_set_rnr_retry)
		return log_error(FI_ENOSYS, "%s has a fixed RNR retry count", nic->name);
	if (retries > RNR_RETRY_INFINITE)
		return log_error(
			FI_EINVAL,
			"FI_OPT_EFA_RNR_RETRY must be from 0 to 7, where 7 means for ever");
	return 0;
}

static int option_check_unsolicited(const struct endpoint *endpoint, bool *permitted)
{
	if (!*permitted && !is_rdm(endpoint) && !(endpoint->mode & FI_RX_CQ_DATA))
		return log_error(
			FI_EOPNOTSUPP,
			"without unsolicited write receive, efa-direct needs FI_RX_CQ_DATA");
	/* Setting the option permits unsolicited write receive, and does not demand it. */
	*permitted &= may_write_unsolicited(endpoint);
	return 0;
}

static int option_check(struct endpoint *endpoint, int name, union value *value)
{
	switch (name) {
	case OPTION_MAX_MSG_SIZE ... OPTION_INJECT_ATOMIC_SIZE:
		if (value->size <= endpoint->options.highest_limits[name - OPTION_MAX_MSG_SIZE])
			return 0;
		return log_error(FI_EINVAL, "option %d can be %zu bytes at most", name,
				 endpoint->options.highest_limits[name - OPTION_MAX_MSG_SIZE]);
	case FI_OPT_FI_HMEM_P2P:
		return option_check_p2p(endpoint, value->number);
	case OPTION_CUDA_API_PERMITTED:
		return value->flag ? 0 : option_check_no_cuda(endpoint);
	case OPTION_EFA_SENDRECV_IN_ORDER:
	case OPTION_EFA_WRITE_IN_ORDER:
		return value->flag ?
			       option_check_order(endpoint, name == OPTION_EFA_WRITE_IN_ORDER) :
			       0;
	case OPTION_EFA_RNR_RETRY:
		return option_check_rnr_retry(endpoint, value->size);
	case OPTION_EFA_USE_DEVICE_RDMA:
		return option_check_rdma(endpoint, value->flag);
	case OPTION_EFA_USE_UNSOLICITED_WRITE_RECV:
		return option_check_unsolicited(endpoint, &value->flag);
	case OPTION_SHARED_MEMORY_PERMITTED:
		if (value->flag && is_rdm(endpoint) && !params.enable_shm_transfer)
			return log_error(FI_EINVAL,
					 "FI_EFA_ENABLE_SHM_TRANSFER has switched shm off");
		return 0;
	default:
		return 0;
	}
}

/* Stock takes these from an enabled endpoint too, though its QP, shm and handshake are fixed. */
static bool option_comes_too_late(const struct endpoint *endpoint, int name)
{
	if (!endpoint->enabled ||
	    (name != OPTION_EFA_USE_DEVICE_RDMA && name != OPTION_SHARED_MEMORY_PERMITTED &&
	     name != OPTION_EFA_USE_UNSOLICITED_WRITE_RECV))
		return false;
	log_warning("option %d has no effect, as the endpoint is already enabled", name);
	return true;
}

int options_set(struct fid *fid, int level, int name, const void *given, size_t size)
{
	struct endpoint *endpoint = endpoint_of(fid);
	void *place = option_field(&endpoint->options, name);
	union value value = { 0 };
	int status;

	if (level != FI_OPT_ENDPOINT || !option_size(endpoint, name))
		return -FI_ENOPROTOOPT;
	if (name >= OPTION_EFA_EMULATED_READ && name <= OPTION_EFA_EMULATED_ATOMICS)
		return log_error(FI_ENOPROTOOPT,
				 "the FI_OPT_EFA_EMULATED options can only be read");
	if (option_is_moot(endpoint, name, size))
		return 0;
	if (!given || size != option_size(endpoint, name))
		return log_error(FI_EINVAL, "option %d has %zu bytes, not %zu", name,
				 option_size(endpoint, name), size);
	memcpy(&value, given, size);
	status = option_check(endpoint, name, &value);
	if (!status && place && !option_comes_too_late(endpoint, name)) {
		lock_take(&endpoint->lock);
		memcpy(place, &value, size);
		options_update_lowest_limit(&endpoint->options);
		lock_drop(&endpoint->lock);
	}
	return status;
}
