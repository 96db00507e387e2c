// SPDX-License-Identifier: BSD-2-Clause
/*
 * The library's functions, for what a kernel cannot see: which of them the program called, so that
 * a `fail` fault and the checker can name it; and whether the program has taken the rings.
 */
#include "device/comp_counter.h"
#include "device/fork.h"
#include "device/sysfs.h"
#include "device/watcher.h"
#include "fake_kernel/commands.h"
#include "fake_kernel/data_path.h"
#include "intercept/fabric.h"
#include "intercept/waits.h"

#include <dlfcn.h>
#include <search.h>
#include <stdlib.h>

#define VERBS "libibverbs.so.1"
#define EFA "libefa.so.1"
#define ORDERED_128 (1 << 1)

/* A plugin that was loaded with RTLD_LOCAL has the library where RTLD_NEXT does not look. */
static void *find_real(const char *soname, const char *name)
{
	void *library = dlopen(soname, RTLD_LAZY | RTLD_NOLOAD);

	return library ? dlsym(library, name) : NULL;
}

static void *cached_real(void *_Atomic *cache, const char *soname, const char *name)
{
	if (!*cache)
		*cache = find_real(soname, name);
	return *cache;
}

/* Exports shim_<name> as <name>, which the installed header may declare otherwise or not at all. */
#define SHIM(type, name, ...)                                    \
	type shim_##name(__VA_ARGS__) __asm__(#name) SIM_EXPORT; \
	type shim_##name(__VA_ARGS__)

/* Gives the real function @name, or NULL if the release that is loaded lacks it. */
#define REAL(soname, name)                                                     \
	({                                                                     \
		static void *_Atomic cache;                                    \
		(__typeof__(shim_##name) *)cached_real(&cache, soname, #name); \
	})

/*
 * Calls @function unless a fault fails @name on @context, which gives @failure with errno set.
 * What the library calls of its own accord is not a call of the program's.
 */
#define CALL(name, context, failure, function, ...)                 \
	({                                                          \
		const char *const outer = kernel_call;              \
		const __auto_type real = (function);                \
		__typeof__(real(__VA_ARGS__)) result;               \
                                                                    \
		if (!real)                                          \
			errno = EOPNOTSUPP;                         \
		if (!real || (!outer && injected(context, name))) { \
			result = failure;                           \
		} else {                                            \
			kernel_call = outer ? outer : name;         \
			result = real(__VA_ARGS__);                 \
			kernel_call = outer;                        \
		}                                                   \
		result;                                             \
	})

#define UNWRAP(...) __VA_ARGS__

#define FORWARD(soname, type, name, context, failure, arguments, ...)                       \
	SHIM(type, name, __VA_ARGS__)                                                       \
	{                                                                                   \
		return CALL(#name, context, failure, REAL(soname, name), UNWRAP arguments); \
	}

/* struct ibv_comp_cntr, which the installed header may lack. */
struct verbs_counter {
	struct ibv_context *context;
	uint32_t handle;
};

#define FORWARD_CHANGE(name)                                                 \
	FORWARD(VERBS, int, name, counter->context, errno, (counter, value), \
		struct verbs_counter *counter, uint64_t value)

#define FORWARD_READ(name)                                                         \
	SHIM(int, name, struct verbs_counter *counter, uint64_t *value)            \
	{                                                                          \
		sim_comp_counter_poll(object_at(counter->handle)->counter, #name); \
		return REAL(VERBS, name)(counter, value);                          \
	}

/* A registration meets its faults in the device. */
#define NO_FAULT NULL

/* clang-format off */
FORWARD(VERBS, struct ibv_pd *, ibv_alloc_pd, c, NULL, (c), struct ibv_context *c)
FORWARD(VERBS, struct ibv_ah *, ibv_create_ah, pd->context, NULL, (pd, attr),
	struct ibv_pd *pd, void *attr)
FORWARD(VERBS, int, ibv_destroy_ah, ah->context, errno, (ah), struct ibv_ah *ah)
FORWARD(VERBS, struct ibv_comp_channel *, ibv_create_comp_channel, c, NULL, (c),
	struct ibv_context *c)
FORWARD(VERBS, int, ibv_destroy_comp_channel, channel->context, errno, (channel),
	struct ibv_comp_channel *channel)
FORWARD(VERBS, struct ibv_cq *, ibv_create_cq, c, NULL, (c, size, user_context, channel, vector),
	struct ibv_context *c, int size, void *user_context, void *channel, int vector)
FORWARD(VERBS, int, ibv_destroy_cq, cq->context, errno, (cq), struct ibv_cq *cq)
FORWARD(VERBS, struct ibv_qp *, ibv_create_qp, pd->context, NULL, (pd, attr),
	struct ibv_pd *pd, void *attr)
FORWARD(VERBS, int, ibv_modify_qp, qp->context, errno, (qp, attr, mask),
	struct ibv_qp *qp, void *attr, int mask)
FORWARD(VERBS, int, ibv_query_qp, qp->context, errno, (qp, attr, mask, init_attr),
	struct ibv_qp *qp, void *attr, int mask, void *init_attr)
FORWARD(VERBS, int, ibv_destroy_qp, qp->context, errno, (qp), struct ibv_qp *qp)
FORWARD(VERBS, struct ibv_mr *, ibv_reg_mr, NO_FAULT, NULL, (pd, address, length, access),
	struct ibv_pd *pd, void *address, size_t length, int access)
FORWARD(VERBS, struct ibv_mr *, ibv_reg_mr_iova, NO_FAULT, NULL, (pd, address, length, iova, access),
	struct ibv_pd *pd, void *address, size_t length, uint64_t iova, int access)
FORWARD(VERBS, struct ibv_mr *, ibv_reg_mr_iova2, NO_FAULT, NULL, (pd, address, length, iova, access),
	struct ibv_pd *pd, void *address, size_t length, uint64_t iova, unsigned int access)
FORWARD(VERBS, int, ibv_dereg_mr, mr->context, errno, (mr), struct ibv_mr *mr)
FORWARD(VERBS, int, ibv_query_device, c, errno, (c, attr), struct ibv_context *c, void *attr)
FORWARD(VERBS, int, ibv_query_port, c, errno, (c, port, attr),
	struct ibv_context *c, uint8_t port, void *attr)
FORWARD(VERBS, int, ibv_query_port_speed, c, errno, (c, port, speed),
	struct ibv_context *c, uint32_t port, uint64_t *speed)
FORWARD(VERBS, int, ibv_query_gid, c, -1, (c, port, index, gid),
	struct ibv_context *c, uint8_t port, int index, void *gid)
FORWARD(VERBS, int, ibv_query_pkey, c, -1, (c, port, index, pkey),
	struct ibv_context *c, uint8_t port, int index, void *pkey)
FORWARD(VERBS, int, ibv_get_pkey_index, c, -1, (c, port, pkey),
	struct ibv_context *c, uint8_t port, uint16_t pkey)
FORWARD(EFA, int, efadv_query_device, c, errno, (c, attr, size),
	struct ibv_context *c, void *attr, uint32_t size)
FORWARD(EFA, int, efadv_query_ah, ah->context, errno, (ah, attr, size),
	struct ibv_ah *ah, void *attr, uint32_t size)
FORWARD(EFA, int, efadv_query_mr, mr->context, errno, (mr, attr, size),
	struct ibv_mr *mr, void *attr, uint32_t size)
FORWARD(EFA, struct ibv_qp *, efadv_create_driver_qp, pd->context, NULL, (pd, attr, type),
	struct ibv_pd *pd, void *attr, uint32_t type)
FORWARD(EFA, struct ibv_qp *, efadv_create_qp_ex, c, NULL, (c, attr, efa_attr, size),
	struct ibv_context *c, void *attr, void *efa_attr, uint32_t size)
FORWARD(EFA, struct verbs_counter *, efadv_create_comp_cntr, c, NULL, (c, attr, efa_attr, size),
	struct ibv_context *c, void *attr, void *efa_attr, uint32_t size)
FORWARD(VERBS, struct verbs_counter *, ibv_create_comp_cntr, c, NULL, (c, attr),
	struct ibv_context *c, void *attr)
FORWARD(VERBS, int, ibv_destroy_comp_cntr, counter->context, errno, (counter),
	struct verbs_counter *counter)
FORWARD(VERBS, int, ibv_qp_attach_comp_cntr, qp->context, errno, (qp, counter, attr),
	struct ibv_qp *qp, struct verbs_counter *counter, void *attr)
FORWARD_CHANGE(ibv_set_comp_cntr)
FORWARD_CHANGE(ibv_set_err_comp_cntr)
FORWARD_CHANGE(ibv_inc_comp_cntr)
FORWARD_CHANGE(ibv_inc_err_comp_cntr)
FORWARD_READ(ibv_read_comp_cntr)
FORWARD_READ(ibv_read_err_comp_cntr)
/* clang-format on */

SHIM(int, _ibv_query_gid_ex, struct ibv_context *context, uint32_t port, uint32_t index,
     void *entry, uint32_t flags, size_t size)
{
	return CALL("ibv_query_gid_ex", context, errno, REAL(VERBS, _ibv_query_gid_ex), context,
		    port, index, entry, flags, size);
}

SHIM(int, ibv_get_cq_event, struct ibv_comp_channel *channel, struct ibv_cq **cq,
     void **user_context)
{
	if (injected(channel->context, "ibv_get_cq_event"))
		return -1;
	sim_before_read(channel->fd);
	return REAL(VERBS, ibv_get_cq_event)(channel, cq, user_context);
}

SHIM(int, ibv_query_qp_data_in_order, struct ibv_qp *qp, enum ibv_wr_opcode operation,
     uint32_t flags)
{
	const int order = REAL(VERBS, ibv_query_qp_data_in_order)(qp, operation, flags);

	if (order & ORDERED_128)
		sim_promise_order();
	return order;
}

/* The parent domains that have a thread domain, as a tree of <search.h> under the device's lock. */
static void *threaded_parents;
static struct verbs_context real_operations;

static int compare_addresses(const void *a, const void *b)
{
	return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static struct ibv_pd *create_parent(struct ibv_context *context,
				    struct ibv_parent_domain_init_attr *attr)
{
	struct ibv_pd *pd = CALL("ibv_alloc_parent_domain", context, NULL,
				 real_operations.alloc_parent_domain, context, attr);

	engine_lock();
	if (pd && attr->td)
		tsearch(pd, &threaded_parents, compare_addresses);
	engine_unlock();
	return pd;
}

SHIM(int, ibv_dealloc_pd, struct ibv_pd *pd)
{
	const int error =
		CALL("ibv_dealloc_pd", pd->context, errno, REAL(VERBS, ibv_dealloc_pd), pd);

	engine_lock();
	if (!error)
		tdelete(pd, &threaded_parents, compare_addresses);
	engine_unlock();
	return error;
}

static struct ibv_cq_ex *note_cq(struct ibv_cq_ex *verbs, const struct ibv_cq_init_attr_ex *attr)
{
	struct kernel_cq *cq = verbs ? &object_at(verbs->handle)->cq : NULL;

	if (!cq)
		return NULL;
	engine_lock();
	if (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_PD &&
	    tfind(attr->parent_domain, &threaded_parents, compare_addresses))
		cq->threaded_parent = attr->parent_domain;
	engine_unlock();
	if (cq->threaded_parent || (attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS &&
				    attr->flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED))
		cq->queue.name = "a completion queue";
	wrap_cq(ibv_cq_ex_to_cq(verbs));
	return verbs;
}

static struct ibv_cq_ex *create_extended_cq(struct ibv_context *context,
					    struct ibv_cq_init_attr_ex *attr)
{
	return note_cq(CALL("ibv_create_cq_ex", context, NULL, real_operations.create_cq_ex,
			    context, attr),
		       attr);
}

SHIM(struct ibv_cq_ex *, efadv_create_cq, struct ibv_context *context,
     struct ibv_cq_init_attr_ex *attr, void *efa_attr, uint32_t size)
{
	return note_cq(CALL("efadv_create_cq", context, NULL, REAL(EFA, efadv_create_cq), context,
			    attr, efa_attr, size),
		       attr);
}

static struct ibv_qp *create_extended_qp(struct ibv_context *context,
					 struct ibv_qp_init_attr_ex *attr)
{
	return CALL("ibv_create_qp_ex", context, NULL, real_operations.create_qp_ex, context, attr);
}

static struct ibv_td *create_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	return CALL("ibv_alloc_td", context, NULL, real_operations.alloc_td, context, attr);
}

static int describe_device(struct ibv_context *context,
			   const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t size)
{
	return CALL("ibv_query_device_ex", context, errno, real_operations.query_device_ex, context,
		    input, attr, size);
}

static int describe_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
			 size_t size)
{
	return CALL("ibv_query_port", context, errno, real_operations.query_port, context, port,
		    attr, size);
}

/* Wraps the context's operations, which the inline functions of verbs.h call. */
static void wrap_context(struct ibv_context *context)
{
	struct verbs_context *operations = verbs_get_ctx(context);

#define WRAP(field, wrapper)                                       \
	if (operations->field) {                                   \
		if (!real_operations.field)                        \
			real_operations.field = operations->field; \
		operations->field = wrapper;                       \
	}

	engine_lock();
	WRAP(alloc_parent_domain, create_parent)
	WRAP(alloc_td, create_td)
	WRAP(create_cq_ex, create_extended_cq)
	WRAP(create_qp_ex, create_extended_qp)
	WRAP(query_device_ex, describe_device)
	WRAP(query_port, describe_port)
	engine_unlock();
	wrap_data_path(context);
}

SHIM(struct ibv_context *, ibv_open_device, struct ibv_device *device)
{
	struct ibv_context *context =
		CALL("ibv_open_device", NO_FAULT, NULL, REAL(VERBS, ibv_open_device), device);
	const int error = context ? injected(context, "ibv_open_device") : 0;

	if (error) {
		int (*close_device)(struct ibv_context * context) =
			find_real(VERBS, "ibv_close_device");

		close_device(context);
		return fail_with(error);
	}
	if (context)
		wrap_context(context);
	return context;
}

SHIM(int, efadv_query_cq, struct ibv_cq *cq, void *attr, uint32_t size)
{
	int error =
		sim_check_ring_caller(object_at(cq->handle)->cq.cq, __builtin_return_address(0));

	if (!error)
		error = CALL("efadv_query_cq", cq->context, errno, REAL(EFA, efadv_query_cq), cq,
			     attr, size);
	if (!error)
		sim_cq_expose(object_at(cq->handle)->cq.cq);
	return error;
}

SHIM(int, efadv_query_qp_wqs, struct ibv_qp *qp, void *send, void *receive, uint32_t size)
{
	int error = sim_check_ring_caller(object_at(qp->send_cq->handle)->cq.cq,
					  __builtin_return_address(0));

	if (!error)
		error = CALL("efadv_query_qp_wqs", qp->context, errno,
			     REAL(EFA, efadv_query_qp_wqs), qp, send, receive, size);
	if (!error)
		sim_qp_expose(object_at(qp->handle)->qp.qp);
	return error;
}

static char tree[PATH_MAX] = "/sys";

static bool is_guarded(void)
{
	enum ibv_fork_status (*status)(void) = find_real(VERBS, "ibv_is_fork_initialized");

	return status && status() == IBV_FORK_ENABLED;
}

/* libibverbs reads SYSFS_PATH once, and finds the files of each device below it. */
static void show_tree(void)
{
	const struct sim_device_list *list = sim_devices();
	const char *(*read_variable)(void) = find_real(VERBS, "ibv_get_sysfs_path");

	if (!list || !read_variable || sim_sysfs_list(tree, list) || setenv("SYSFS_PATH", tree, 1))
		return;
	read_variable();
	setenv("SYSFS_PATH", sim_sysfs_root(), 1);
}

SHIM(const char *, ibv_get_sysfs_path, void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, show_tree);
	return tree;
}

SHIM(struct ibv_device **, ibv_get_device_list, int *count)
{
	const struct sim_node *node = efasim_start();

	if (count)
		*count = 0;
	if (!node)
		return fail_with(EINVAL);
	if (sim_injected_on_node(node, "ibv_get_device_list"))
		return NULL;
	shim_ibv_get_sysfs_path();
	return CALL("ibv_get_device_list", NO_FAULT, NULL, REAL(VERBS, ibv_get_device_list), count);
}

__attribute__((constructor)) static void kernel_calls_on_load(void)
{
	sim_fork_ask(is_guarded);
}
