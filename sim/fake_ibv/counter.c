// SPDX-License-Identifier: BSD-2-Clause
#include "fake_ibv/counter.h"

#include "device/comp_counter.h"
#include "fake_ibv/qp.h"

#include <stdlib.h>

struct standin_counter {
	struct verbs_counter verbs;
	struct sim_comp_counter *counter;
	const uint64_t *words[SIM_COUNT_KINDS]; /* NULL for a word that the CPU has no pointer to */
	uint64_t own_words[SIM_COUNT_KINDS];
};

/* Defines an export that the installed header may declare with other types, or not at all. */
#define VERB(type, name, ...)                          \
	type verb_##name(__VA_ARGS__) EXPORT_AS(name); \
	type verb_##name(__VA_ARGS__)

static struct standin_counter *counter_of(const struct verbs_counter *verbs)
{
	return OWNER_OF(verbs, struct standin_counter, verbs);
}

static bool counter_is_supported(const struct verbs_counter_attr *attr,
				 const struct efa_counter_attr *efa_attr)
{
	return !attr->comp_mask && !attr->type && !attr->flags && !efa_attr->comp_mask &&
	       efa_attr->flags < 1U << SIM_COUNT_KINDS &&
	       efa_attr->words[SIM_SUCCESSES].type <= EFA_IN_DMABUF &&
	       efa_attr->words[SIM_ERRORS].type <= EFA_IN_DMABUF;
}

struct verbs_counter *efasim_create_counter(struct ibv_context *context,
					    const struct verbs_counter_attr *attr,
					    const struct efa_counter_attr *efa_attr,
					    const char *call)
{
	struct sim_word_place places[SIM_COUNT_KINDS];
	int error = injected(context, call);
	struct standin_counter *counter;

	if (!error && !counter_is_supported(attr, efa_attr))
		error = EOPNOTSUPP;
	counter = error ? fail_with(error) : calloc(1, sizeof(*counter));
	if (!counter)
		return NULL;
	for (int kind = 0; kind < SIM_COUNT_KINDS; kind++) {
		const struct efa_memory_location *word = &efa_attr->words[kind];
		const bool is_given = efa_attr->flags & 1U << kind;
		const bool in_dmabuf = is_given && word->type == EFA_IN_DMABUF;

		counter->words[kind] = is_given ? word->pointer : &counter->own_words[kind];
		places[kind] =
			(struct sim_word_place){ in_dmabuf, word->dmabuf,
						 in_dmabuf ? word->offset :
							     (uintptr_t)counter->words[kind] };
	}
	counter->counter = sim_comp_counter_create(context_of(context)->device, places, call);
	if (!counter->counter) {
		free(counter);
		return NULL;
	}
	counter->verbs = (struct verbs_counter){ context, counter->counter->number };
	return &counter->verbs;
}

VERB(struct verbs_counter *, ibv_create_comp_cntr, struct ibv_context *context,
     const struct verbs_counter_attr *attr)
{
	return efasim_create_counter(context, attr, &(struct efa_counter_attr){ 0 },
				     "ibv_create_comp_cntr");
}

VERB(int, ibv_destroy_comp_cntr, struct verbs_counter *verbs)
{
	int error = injected(verbs->context, "ibv_destroy_comp_cntr");

	if (!error)
		error = sim_comp_counter_destroy(counter_of(verbs)->counter);
	if (!error)
		free(counter_of(verbs));
	return error;
}

VERB(int, _ibv_query_comp_cntr_caps, struct ibv_context *context, struct verbs_counter_caps *caps,
     size_t size)
{
	const uint32_t counters = (uint32_t)context_of(context)->profile->comp_counters;

	if (size < sizeof(*caps))
		return EINVAL;
	if (!counters)
		return EOPNOTSUPP;
	*caps = (struct verbs_counter_caps){ SIM_LARGEST_COUNT, counters, SIM_COUNTS_ALL };
	return 0;
}

/* The library ignores the comp_mask, and drops the operations that it does not know. */
VERB(int, ibv_qp_attach_comp_cntr, struct ibv_qp *qp, struct verbs_counter *verbs,
     const struct verbs_attach_attr *attr)
{
	const int error = injected(qp->context, "ibv_qp_attach_comp_cntr");

	if (error)
		return error;
	return sim_comp_counter_attach(counter_of(verbs)->counter, qp_of(qp)->qp,
				       attr->operations & SIM_COUNTS_ALL);
}

#define DEFINE_CHANGE(name, kind, adds)                                                        \
	VERB(int, name, struct verbs_counter *verbs, uint64_t value)                           \
	{                                                                                      \
		const int error = injected(verbs->context, #name);                             \
                                                                                               \
		return error ? error :                                                         \
			       sim_comp_counter_change(counter_of(verbs)->counter, kind, adds, \
						       value);                                 \
	}

DEFINE_CHANGE(ibv_set_comp_cntr, SIM_SUCCESSES, false)
DEFINE_CHANGE(ibv_set_err_comp_cntr, SIM_ERRORS, false)
DEFINE_CHANGE(ibv_inc_comp_cntr, SIM_SUCCESSES, true)
DEFINE_CHANGE(ibv_inc_err_comp_cntr, SIM_ERRORS, true)

static int counter_read(struct standin_counter *counter, enum sim_count_kind kind, uint64_t *value,
			const char *call)
{
	if (!counter->words[kind])
		return EOPNOTSUPP;
	sim_comp_counter_poll(counter->counter, call);
	*value = __atomic_load_n(counter->words[kind], __ATOMIC_ACQUIRE);
	return 0;
}

VERB(int, ibv_read_comp_cntr, struct verbs_counter *verbs, uint64_t *value)
{
	return counter_read(counter_of(verbs), SIM_SUCCESSES, value, "ibv_read_comp_cntr");
}

VERB(int, ibv_read_err_comp_cntr, struct verbs_counter *verbs, uint64_t *value)
{
	return counter_read(counter_of(verbs), SIM_ERRORS, value, "ibv_read_err_comp_cntr");
}
