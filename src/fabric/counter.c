// SPDX-License-Identifier: BSD-2-Clause
#include "fabric/counter.h"

#include "base/params.h"
#include "fabric/ops.h"

/*
 * No CQ event announces a peer's RDMA, so a thread that waits for a hardware counter wakes to look.
 */
#define HARDWARE_NAP_MS 1

#define COUNTER_EVENTS_BYTES 1 /* FI_CNTR_EVENTS_BYTES, which older headers lack */

struct wait {
	struct counter *counter;
	uint64_t threshold, errors;
};

static struct counter *counter_of(const struct fid_cntr *fid)
{
	return container_of(fid, struct counter, fid);
}

static int counter_load(const struct counter *counter, enum counter_value which, uint64_t *value)
{
	if (counter->hardware)
		return hw_counter_read(counter->hardware, which, value);
	*value = atomic_load(&counter->values[which]);
	return 0;
}

static uint64_t counter_value(const struct counter *counter, enum counter_value which)
{
	uint64_t value = 0;

	if (counter_load(counter, which, &value))
		log_sparsely("a counter that the CPU cannot reach reads as 0");
	return value;
}

static uint64_t counter_read(struct fid_cntr *fid)
{
	waiter_progress(&counter_of(fid)->waiter);
	return counter_value(counter_of(fid), COUNT_OF_SUCCESSES);
}

static uint64_t counter_readerr(struct fid_cntr *fid)
{
	waiter_progress(&counter_of(fid)->waiter);
	return counter_value(counter_of(fid), COUNT_OF_ERRORS);
}

static int counter_change(struct counter *counter, enum counter_value which, bool adds,
			  uint64_t value)
{
	int status = 0;

	if (counter->hardware)
		status = hw_counter_change(counter->hardware, which, adds, value);
	else if (adds)
		atomic_fetch_add(&counter->values[which], value);
	else
		atomic_store(&counter->values[which], value);
	waiter_signal(&counter->waiter);
	return status;
}

#define CHANGER(name, which, adds)                                          \
	static int name(struct fid_cntr *fid, uint64_t value)               \
	{                                                                   \
		return counter_change(counter_of(fid), which, adds, value); \
	}

CHANGER(counter_add, COUNT_OF_SUCCESSES, true)
CHANGER(counter_adderr, COUNT_OF_ERRORS, true)
CHANGER(counter_set, COUNT_OF_SUCCESSES, false)
CHANGER(counter_seterr, COUNT_OF_ERRORS, false)

static bool counter_wait_is_over(void *argument)
{
	const struct wait *wait = argument;

	return counter_value(wait->counter, COUNT_OF_SUCCESSES) >= wait->threshold ||
	       counter_value(wait->counter, COUNT_OF_ERRORS) != wait->errors;
}

/* Unlike a wait on a queue, this goes on after a signal handler has run. */
static bool counter_wait_until(struct wait *wait, uint64_t deadline)
{
	do {
		const uint64_t nap_end =
			wait->counter->hardware ? wait_deadline(HARDWARE_NAP_MS) : NEVER;

		if (waiter_wait(&wait->counter->waiter, smaller(deadline, nap_end),
				counter_wait_is_over, wait) == WAIT_IS_OVER)
			return true;
	} while (time_now() < deadline);
	return false;
}

static int counter_wait(struct fid_cntr *fid, uint64_t threshold, int timeout_ms)
{
	struct counter *counter = counter_of(fid);
	struct wait wait = { .counter = counter, .threshold = threshold };

	if (counter_load(counter, COUNT_OF_ERRORS, &wait.errors) ||
	    counter_load(counter, COUNT_OF_SUCCESSES, &(uint64_t){ 0 }))
		return log_error(FI_EOPNOTSUPP,
				 "the CPU cannot wait for a counter that it cannot reach");
	if (!counter_wait_until(&wait, wait_deadline(timeout_ms)))
		return -FI_ETIMEDOUT;
	return counter_value(counter, COUNT_OF_SUCCESSES) >= threshold ? 0 : -FI_EAVAIL;
}

int counter_try_wait(struct fid *fid)
{
	struct counter *counter = container_of(fid, struct counter, fid.fid);
	const uint64_t before = counter->seen;

	if (!waiter_can_sleep(&counter->waiter) || counter->hardware)
		return log_error(FI_EINVAL, "this counter has no descriptor to wait on");
	waiter_arm(&counter->waiter);
	counter->seen = counter_value(counter, COUNT_OF_SUCCESSES) +
			counter_value(counter, COUNT_OF_ERRORS);
	return counter->seen != before ? -FI_EAGAIN : 0;
}

static int counter_control(struct fid *fid, int command, void *argument)
{
	const struct counter *counter = container_of(fid, struct counter, fid.fid);
	uint64_t *flags = argument;

	if (command == FI_GETOPSFLAG && flags) {
		*flags = 0;
		return 0;
	}
	if (command == FI_SETOPSFLAG)
		return flags && !*flags ? 0 : log_error(FI_EINVAL, "a counter has no flags");
	return counter->hardware ? -FI_ENOSYS : waiter_control(&counter->waiter, command, argument);
}

static int counter_close(struct fid *fid)
{
	struct counter *counter = container_of(fid, struct counter, fid.fid);

	if (domain_is_inherited(counter->domain))
		return 0;
	if (atomic_load(&counter->waiter.bindings))
		return log_error(FI_EBUSY, "the counter is still bound to an endpoint");
	if (counter->hardware)
		hw_counter_close(counter->domain->pd.nic, counter->hardware);
	waiter_close(&counter->waiter);
	reference_put(&counter->domain->users);
	free(counter);
	return 0;
}

static DEFINE_OPS(fi_ops, fid_ops, .close = counter_close, .control = counter_control);
static DEFINE_OPS(fi_ops_cntr, counter_ops, .read = counter_read, .readerr = counter_readerr,
		  .add = counter_add, .set = counter_set, .wait = counter_wait,
		  .adderr = counter_adderr, .seterr = counter_seterr);

static int counter_open_software(struct domain *domain, const struct fi_cntr_attr *attr,
				 struct fid_cntr **fid, void *context)
{
	struct counter *counter;
	int status;

	if (attr && ((unsigned int)attr->events > COUNTER_EVENTS_BYTES || attr->flags))
		return log_error(FI_EINVAL,
				 "a counter counts completions or bytes, and has no flags");
	counter = calloc(1, sizeof(*counter));
	if (!counter)
		return -FI_ENOMEM;
	counter->domain = domain;
	status = waiter_open(&counter->waiter, domain, attr ? attr->wait_obj : FI_WAIT_NONE);
	if (status) {
		free(counter);
		return status;
	}
	counter->fid = (struct fid_cntr){ .fid = FID_INIT(FI_CLASS_CNTR, context, &fid_ops),
					  .ops = &counter_ops };
	counter->counts_bytes = attr && attr->events != FI_CNTR_EVENTS_COMP;
	atomic_fetch_add(&domain->users, 1);
	if (attr && attr->wait_obj == FI_WAIT_SET)
		status = wait_set_join(attr->wait_set, &counter->waiter.in_set, &counter->fid.fid,
				       counter->waiter.epoll_fd, counter_try_wait);
	if (status)
		counter_close(&counter->fid.fid);
	else
		*fid = &counter->fid;
	return status;
}

/* Returns why the NIC, though it has counters, cannot count for such a counter; or NULL. */
static const char *why_not_in_hardware(const struct domain *domain, const struct fi_cntr_attr *attr)
{
	if (!params.use_hw_cntr)
		return "FI_EFA_USE_HW_CNTR is off";
	if (domain->largest_count > domain->pd.nic->largest_count)
		return "the domain's max_cntr_value is beyond the NIC's; ask fi_getinfo for API 2.5 or later";
	if (attr && attr->wait_obj != FI_WAIT_NONE && attr->wait_obj != FI_WAIT_UNSPEC)
		return "its wait object must be FI_WAIT_NONE or FI_WAIT_UNSPEC";
	if (attr && (attr->events != FI_CNTR_EVENTS_COMP || attr->flags))
		return "it must have FI_CNTR_EVENTS_COMP and no flags";
	return NULL;
}

/* The NIC counts if it can, as only the NIC sees a peer's RDMA and the work that a GPU posts. */
int counter_open(struct fid_domain *domain_fid, struct fi_cntr_attr *attr, struct fid_cntr **fid,
		 void *context)
{
	struct domain *domain = domain_of(&domain_fid->fid);
	const struct nic *nic = domain->pd.nic;
	int status = counter_open_software(domain, attr, fid, context);

	if (status || domain->info_type != INFO_DIRECT || !nic->counters ||
	    why_not_in_hardware(domain, attr))
		return status;
	status = hw_counter_open(nic, &(struct gda_counter_init_attr){ 0 },
				 &counter_of(*fid)->hardware);
	if (status)
		log_warning(
			"%s gives no hardware counter (%s), so this one counts only what has a completion",
			nic->name, strerror(-status));
	return 0;
}

static int check_counter_memory(const struct gda_counter_init_attr *memory)
{
	if (!memory || memory->comp_mask || memory->flags >= 1U << COUNTER_VALUES)
		return log_error(
			FI_EINVAL,
			"cntr_open_ext needs attributes with no comp_mask and no unknown flags");
	for (int i = 0; i < COUNTER_VALUES; i++) {
		const struct gda_memory_location *word = &memory->words[i];

		if (memory->flags & 1U << i && word->type != GDA_LOCATION_DMABUF &&
		    (word->type != GDA_LOCATION_ADDRESS || !word->ptr))
			return log_error(FI_EINVAL,
					 "a counter's memory must be an address or a dma-buf");
	}
	return 0;
}

int counter_open_hardware(struct fid_domain *domain_fid, struct fi_cntr_attr *attr,
			  struct fid_cntr **fid, void *context,
			  struct gda_counter_init_attr *memory)
{
	struct domain *domain = domain_of(&domain_fid->fid);
	const char *obstacle = why_not_in_hardware(domain, attr);
	const struct nic *nic = domain->pd.nic;
	int status = hw_counter_check_support(nic);
	struct fid_cntr *opened;

	if (!status)
		status = check_counter_memory(memory);
	if (!status && (obstacle || domain->info_type != INFO_DIRECT))
		status = log_error(FI_EOPNOTSUPP, "a hardware counter cannot be opened: %s",
				   obstacle ? obstacle : "it needs efa-direct");
	if (!status)
		status = counter_open_software(domain, attr, &opened, context);
	if (status)
		return status;
	status = hw_counter_open(nic, memory, &counter_of(opened)->hardware);
	if (!status) {
		*fid = opened;
		return 0;
	}
	counter_close(&opened->fid);
	if (status == -ENOMEM)
		tell_user("%s is out of hardware counters. It has %u for all processes together",
			  nic->name, nic->counters);
	else
		log_warning("%s cannot keep a counter in that memory: %s", nic->name,
			    strerror(-status));
	return status;
}
