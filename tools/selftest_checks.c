// SPDX-License-Identifier: BSD-2-Clause
#include "tools/selftest_checks.h"

#include <stdio.h>

const char *target_fabric(const struct selftest_target *target)
{
	return target->direct ? "efa-direct" : "efa";
}

static struct check new_target_check(const char *name, const struct selftest_target *target)
{
	return check_new(
		name,
		json_pack("{ss ss so}", "nic", target->nic->name, "fabric", target_fabric(target),
			  "gpu", target->gpu == NO_GPU ? json_null() : json_integer(target->gpu)));
}

/* Adds the target and the settings to @call, which has the mode's own arguments, and runs it. */
static void run_on_target(struct helper_call call, const struct selftest_settings *settings,
			  const struct selftest_target *target, struct helper_result *result)
{
	char domain[80], fabric[32], gpu[32];
	const char **next = call.arguments;

	snprintf(domain, sizeof(domain), "domain=%s", target->nic->name);
	snprintf(fabric, sizeof(fabric), "fabric=%s", target_fabric(target));
	snprintf(gpu, sizeof(gpu), "gpu=%d", target->gpu);
	while (*next)
		next++;
	*next++ = domain;
	*next++ = fabric;
	*next++ = gpu;
	if (settings->rendezvous[0])
		*next = settings->rendezvous;
	call.program = HELPER_FABRIC;
	call.seconds = settings->seconds;
	helper_run(&call, result);
}

static void conclude_checked_data(struct check *check, const struct selftest_settings *settings,
				  int operations, enum data_path path)
{
	check_add_fact(check, "operations", json_integer(operations));
	check_add_fact(check, "path", json_string(data_paths[path].name));
	if (path == DATA_PATH_BOUNCE && settings->expects_gpudirect)
		check_conclude(
			check, CHECK_PROBLEM,
			"update the EFA and NVIDIA drivers; `efasim doctor` gives the reason",
			"this should be GPUDirect, and has %d operations checked, %s", operations,
			data_paths[path].text);
	else
		check_conclude(check, CHECK_OK, NULL, "%d operations checked, %s", operations,
			       data_paths[path].text);
}

struct check check_data(const struct selftest_settings *settings,
			const struct selftest_target *target, enum helper_provider peer)
{
	const bool with_stock = peer == PROVIDER_STOCK;
	/* The efa fabric emulates RMA on a NIC that lacks it, and efa-direct does not. */
	const bool has_rma = !target->direct || target->nic->rdma_write;
	const struct helper_call call = {
		.provider = PROVIDER_EFAKIT,
		.arguments = { "verify", has_rma ? "operation=all" : "operation=send",
			       with_stock ? "peer=stock" : "peer=efakit" },
	};
	struct check check = new_target_check("data", target);
	struct helper_result result;
	const char *path;
	int operations;

	check_add_fact(&check, "peer", json_string(with_stock ? "stock" : "efakit"));
	run_on_target(call, settings, target, &result);
	if (helper_unpack(&result, "{si ss}", "operations", &operations, "path", &path))
		conclude_checked_data(&check, settings, operations, data_path_from_name(path));
	else if (result.outcome == HELPER_NOT_OFFERED && (with_stock || target->direct))
		check_conclude(&check, CHECK_NOTE, NULL, "not offered");
	else if (result.outcome == HELPER_NOT_OFFERED)
		check_conclude(&check, CHECK_PROBLEM, "run `efasim doctor`", "not offered");
	else
		check_conclude(
			&check, CHECK_PROBLEM,
			"run `efasim doctor`, and check that the security group allows all traffic to and from itself",
			"%s", result.error);
	check_add_outcome(&check, "outcome", result.outcome);
	helper_result_free(&result);
	return check;
}

struct bandwidth {
	enum helper_outcome outcome;
	json_t *gigabytes_per_second; /* a number, or null */
	char text[560];
};

static struct bandwidth measure_bandwidth(const struct selftest_settings *settings,
					  const struct selftest_target *target,
					  enum helper_provider provider)
{
	const struct helper_call call = {
		.provider = provider,
		.arguments = { "bandwidth", "sizes=1048576", "count=256" },
	};
	struct bandwidth bandwidth = { .gigabytes_per_second = json_null(), .text = "no figure" };
	struct helper_result result;
	double rate;

	run_on_target(call, settings, target, &result);
	/* Only the client has a figure, so a listening instance gets no record. */
	if (json_array_size(result.records) &&
	    helper_unpack(&result, "{sF}", "gigabytes_per_second", &rate)) {
		bandwidth.gigabytes_per_second = json_real(rate);
		snprintf(bandwidth.text, sizeof(bandwidth.text), "%.1f GB/s", rate);
	} else if (result.outcome != HELPER_SUCCEEDED && result.outcome != HELPER_NOT_OFFERED) {
		snprintf(bandwidth.text, sizeof(bandwidth.text), "no figure (%s)", result.error);
	}
	bandwidth.outcome = result.outcome;
	helper_result_free(&result);
	return bandwidth;
}

static json_t *bandwidth_to_json(const struct bandwidth *bandwidth)
{
	return json_pack("{ss so}", "outcome", helper_outcome_name(bandwidth->outcome),
			 "gigabytes_per_second", bandwidth->gigabytes_per_second);
}

struct check check_bandwidth(const struct selftest_settings *settings,
			     const struct selftest_target *target)
{
	const struct bandwidth ours = measure_bandwidth(settings, target, PROVIDER_EFAKIT);
	const struct bandwidth stock = measure_bandwidth(settings, target, PROVIDER_STOCK);
	const bool both_ran = ours.outcome == HELPER_SUCCEEDED && stock.outcome == HELPER_SUCCEEDED;
	struct check check = new_target_check("bandwidth", target);

	check_add_fact(&check, "efakit", bandwidth_to_json(&ours));
	check_add_fact(&check, "stock", bandwidth_to_json(&stock));
	check_conclude(&check, both_ran ? CHECK_OK : CHECK_NOTE, NULL, "ours %s, stock %s",
		       ours.text, stock.text);
	return check;
}
