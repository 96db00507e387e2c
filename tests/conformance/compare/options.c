// SPDX-License-Identifier: BSD-2-Clause
/* Random calls of fi_getopt() and fi_setopt(). */
#include "session.h"

static int draw_option(void)
{
	if (one_in(2))
		return OPTION_EFA_RNR_RETRY + (int)random_below(10);
	return one_in(5) ? (int)random_below(OPTION_CUDA_API_PERMITTED) :
			   OPTION_CUDA_API_PERMITTED + (int)random_below(11);
}

static bool is_limit(int option)
{
	return option >= OPTION_MAX_MSG_SIZE && option <= OPTION_INJECT_ATOMIC_SIZE;
}

static size_t size_of_option(int option)
{
	if (is_limit(option) || option == FI_OPT_MIN_MULTI_RECV || option == OPTION_EFA_RNR_RETRY)
		return sizeof(size_t);
	return option == FI_OPT_FI_HMEM_P2P ? sizeof(int) : sizeof(bool);
}

static void compare_get(int level, int option)
{
	size_t size = one_in(6) ? PICK(0, 1, 16) : size_of_option(option);
	uint64_t value[2] = { 0 };
	struct answers answers;

	answers = trade(fi_getopt(&session.ep->fid, level, option, value, &size),
			"fi_getopt %d at level %d", option, level);
	judge("fi_getopt", answers, IF(answers.stock == -FI_ENOPROTOOPT, MORE_OPTIONS));
	judge("the size", trade(both_succeed(answers) ? (long long)size : 0, "size"),
	      NO_DIFFERENCE);
	if (!both_succeed(answers))
		return;
	answers = trade((long long)value[0], "value");
	judge("the value", answers,
	      IF(option == FI_OPT_FI_HMEM_P2P ||
			 (option == FI_OPT_MIN_MULTI_RECV && answers.ours == 16 * KIB) ||
			 (option == OPTION_MAX_RMA_SIZE && !(session.info->caps & FI_RMA) &&
			  session.kind != KIND_RDM) ||
			 (session.api < FI_VERSION(1, 18) && !answers.ours &&
			  (option == OPTION_EFA_EMULATED_READ ||
			   option == OPTION_EFA_EMULATED_WRITE)),
		 OPTION_VALUES));
}

static uint64_t draw_value(int option)
{
	if (option == FI_OPT_FI_HMEM_P2P)
		return random_below(5);
	if (option == OPTION_EFA_RNR_RETRY)
		return PICK(0, 3, 7, 8);
	if (size_of_option(option) == sizeof(size_t))
		return PICK(0, 16, 32, 33, 4096, 4097, 8928, 8929, 1024 * MIB, SIZE_MAX);
	/* Stock then closes shm for the whole domain, and crashes in later calls. */
	if (option == OPTION_SHARED_MEMORY_PERMITTED && session.has_shm)
		return true;
	return random_below(2);
}

static enum difference why_set_differs(int option, uint64_t value, struct answers answers)
{
	const bool is_about_gpus =
		option == FI_OPT_FI_HMEM_P2P || option == OPTION_CUDA_API_PERMITTED;

	if (!answers.ours)
		return IF((is_about_gpus && session.kind == KIND_RDM) ||
				  (option == OPTION_EFA_SENDRECV_IN_ORDER && !value),
			  MORE_OPTIONS);
	if (option == OPTION_EFA_RNR_RETRY)
		return IF(value > 7, REFUSED_OPTIONS);
	if (option == FI_OPT_FI_HMEM_P2P)
		return IF(value > FI_HMEM_P2P_DISABLED, REFUSED_OPTIONS);
	if (option == OPTION_EFA_USE_DEVICE_RDMA)
		return IF(session.kind != KIND_RDM || answers.ours == -FI_EOPNOTSUPP,
			  REFUSED_OPTIONS);
	return IF(answers.ours == -FI_EOPNOTSUPP && session.kind == KIND_RDM &&
			  (is_about_gpus || option == OPTION_EFA_WRITE_IN_ORDER),
		  REFUSED_OPTIONS);
}

static void compare_set(int level, int option)
{
	const size_t size = one_in(8) ? 2 : size_of_option(option);
	const uint64_t value = draw_value(option);
	const struct answers answers =
		trade(fi_setopt(&session.ep->fid, level, option, &value, size),
		      "fi_setopt %d at level %d to %llu in %zu bytes", option, level,
		      (unsigned long long)value, size);

	if (judge("fi_setopt", answers, why_set_differs(option, value, answers)))
		return;
	CLOSE(session.ep);
	session.bound = (struct bindings){ 0 };
}

void compare_option_call(void)
{
	const int level = one_in(30) ? 5 : FI_OPT_ENDPOINT, option = draw_option();

	if (session.ep)
		(one_in(2) ? compare_get : compare_set)(level, option);
}
