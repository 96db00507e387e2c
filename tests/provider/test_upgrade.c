// SPDX-License-Identifier: BSD-2-Clause
/* A libfabric that is newer than any the provider was tested with, and programs built for it. */
#include "support/node.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>

#define MOCK "libnewer.so"
#define STEPS_ASIDE "leaves the job to libfabric's own efa provider"
#define OLD_API FI_VERSION(1, 17)

/* Starts this rank again, with the mock in front of libfabric. */
static void restart_with_mock(void)
{
	const char *list = getenv("LD_PRELOAD") ?: "", *place = strstr(list, "/libfabric.so");
	static char line[2 * PATH_MAX], preloaded[8 * PATH_MAX];
	char *words[8] = { 0 };
	ssize_t size;
	int fd;

	if (strstr(list, MOCK))
		return;
	place = place ? memrchr(list, ':', (size_t)(place - list)) : list + strlen(list);
	snprintf(preloaded, sizeof(preloaded), "%.*s:%s/" MOCK "%s", (int)(place - list), list,
		 tests_folder(), place);
	setenv("LD_PRELOAD", preloaded, 1);
	fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
	size = read(fd, line, sizeof(line) - 1);
	for (ssize_t at = 0, count = 0; at < size && count < 7;
	     at += (ssize_t)strlen(line + at) + 1)
		words[count++] = line + at;
	execv(line, words);
	fail_msg("cannot restart %s", line);
}

/* Returns how many packets an exchange of messages with a neighbour takes through the NIC. */
static int64_t packets_to_neighbour(uint32_t api)
{
	int64_t before;

	restart_with_mock();
	assert_true(fi_version() > NEWEST_TESTED_API);
	node.api = api;
	connect_nodes();
	complete_handshake();
	before = efasim_counter("nic.sends");
	for (int i = 0; i < 10; i++)
		complete_handshake();
	before = efasim_counter("nic.sends") - before;
	disconnect_nodes();
	return before;
}

static void the_next_release_is_served_with_its_own_api_and_shm(void)
{
	assert_in_range(packets_to_neighbour(rank ? OLD_API : FI_VERSION(2, 7)), 0, 9);
}

static void a_user_may_insist_on_ours_which_then_keeps_to_the_nic(void)
{
	assert_true(packets_to_neighbour(OLD_API) >= 20);
}

static void stock_serves_where_ours_cannot_be_shown_safe(void)
{
	char path[PATH_MAX];
	struct fi_info *hints, *list;
	const int output = dup(STDERR_FILENO);

	restart_with_mock();
	snprintf(path, sizeof(path), "%s/said", getenv("EFASIM_CLUSTER"));
	dup2(open(path, O_WRONLY | O_CREAT, 0600), STDERR_FILENO);
	hints = fi_allocinfo();
	hints->fabric_attr->prov_name = strdup("efa");
	for (int i = 0; i < 2; i++) {
		OK(fi_getinfo(OLD_API, NULL, NULL, 0, hints, &list));
		assert_in_range(FI_MAJOR(list->fabric_attr->prov_version), 100, 999);
		fi_freeinfo(list);
	}
	fi_freeinfo(hints);
	dup2(output, STDERR_FILENO);
	assert_runs("cat %s >&2; test $(wc -l <%s) = 1", path, path);
	assert_says(STEPS_ASIDE);
	fputs(command_output, stdout);
}

/* Calls the entries after the end of @table, as an inline function of newer headers would. */
static void assert_newer_calls_fail(const void *table, void *object)
{
	int (*const *entries)(void *object, uint64_t flags, void *result) = table;
	const size_t known = *(const size_t *)table / sizeof(void *);

	for (size_t i = known; i < known + 6; i++)
		assert_int_equal(entries[i](object, 0, NULL), -FI_ENOSYS);
}

static void assert_every_table_is_padded(struct fid_fabric *fabric)
{
	struct fid_domain *domain;
	struct fid_cntr *counter;
	struct fid_ep *ep;
	struct fid_av *av;
	struct fid_cq *cq;

	OK(fi_domain(fabric, node.info, &domain, NULL));
	OK(fi_av_open(domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &av, NULL));
	OK(fi_cq_open(domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_DATA }, &cq, NULL));
	OK(fi_cntr_open(domain, &(struct fi_cntr_attr){ 0 }, &counter, NULL));
	OK(fi_endpoint(domain, node.info, &ep, NULL));

	const void *const tables[] = { ep->ops, ep->cm,	    ep->msg,	    ep->tagged,
				       ep->rma, ep->atomic, ep->collective, ep->fid.ops };
	struct fid *const objects[] = { &ep->fid, &counter->fid, &cq->fid, &av->fid, &domain->fid };

	for (size_t i = 0; i < COUNT_OF(tables); i++)
		assert_newer_calls_fail(tables[i], ep);
	assert_newer_calls_fail(counter->ops, counter);
	assert_newer_calls_fail(cq->ops, cq);
	assert_newer_calls_fail(av->ops, av);
	assert_newer_calls_fail(domain->ops, domain);
	assert_newer_calls_fail(domain->mr, domain);
	assert_newer_calls_fail(fabric->ops, fabric);
	for (size_t i = 0; i < COUNT_OF(objects); i++)
		OK(fi_close(objects[i]));
}

/* libfabric's main branch calls fi_ep_export_xpu() and others without checking the table's size. */
static void calls_that_are_newer_than_the_tables_return_enosys(void)
{
	void *library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD);
	/* The simulator stands in front of fi_fabric(), and has copies of the tables. */
	__typeof__(fi_fabric) *open_unwrapped =
		(__typeof__(fi_fabric) *)dlsym(library, "fi_fabric");
	struct fid_fabric *fabric;

	for (int direct = 0; direct <= 1; direct++) {
		node = (struct node){ .caps = FI_MSG,
				      .fabric_name = direct ? "efa-direct" : "efa" };
		node_open(&node);
		assert_every_table_is_padded(node.fabric);
		OK(open_unwrapped(node.info->fabric_attr, &fabric, NULL));
		assert_every_table_is_padded(fabric);
		OK(fi_close(&fabric->fid));
		node_close(&node);
	}
}

/*
 * libfabric 2.2 stands for a release whose shm has changed: its receive entries are laid out
 * otherwise.
 */
static const struct scenario scenarios[] = {
	SCENARIO(the_next_release_is_served_with_its_own_api_and_shm, BOTH(LIBFABRIC_2_6),
		 .one_node = true, .environment = "MOCK_LIBFABRIC=2.7"),
	ALONE(stock_serves_where_ours_cannot_be_shown_safe, .environment = "MOCK_LIBFABRIC=3.0",
	      .says = "a new major version"),
	ALONE(stock_serves_where_ours_cannot_be_shown_safe, BOTH(LIBFABRIC_2_2),
	      .environment = "MOCK_LIBFABRIC=2.7"),
	SCENARIO(a_user_may_insist_on_ours_which_then_keeps_to_the_nic, BOTH(LIBFABRIC_2_6),
		 .one_node = true, .environment = "MOCK_LIBFABRIC=3.0 FI_EFA_YIELD_TO_STOCK=0"),
	ALONE(calls_that_are_newer_than_the_tables_return_enosys),
};

RUN_SCENARIOS(scenarios)
