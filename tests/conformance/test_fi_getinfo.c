// SPDX-License-Identifier: BSD-2-Clause
/* The promises of fi_getinfo(3). test_differences compares every field with stock's. */
#include "control.h"

#include <arpa/inet.h>
#include <pthread.h>

#define PRIMARY                                                                               \
	(FI_MSG | FI_RMA | FI_TAGGED | FI_ATOMIC | FI_MULTICAST | FI_NAMED_RX_CTX | FI_HMEM | \
	 FI_DIRECTED_RECV | FI_COLLECTIVE | FI_AV_USER_ID | FI_PEER)
#define RMA_MODIFIERS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)

static const struct fi_info *first_without_hints(void)
{
	const struct fi_info *info = infos_for(NULL, NULL, NULL, 0);

	while (strcmp(info->fabric_attr->prov_name, "efa") != 0 ||
	       strcmp(info->fabric_attr->name, fabric_name()) != 0)
		info = info->next;
	return info;
}

static void no_hints_give_every_capability_and_mode(void)
{
	const struct fi_info *info = first_without_hints();

	EXPECT_EQUAL(info->caps & node.caps, node.caps);
	EXPECT_EQUAL(info->mode, scenario->direct ? FI_CONTEXT2 | FI_RX_CQ_DATA : 0);
	EXPECT_EQUAL(info->ep_attr->max_msg_size, scenario->direct ? 1024 * MIB : SIZE_MAX);
}

static void hints_without_capabilities_give_those_that_the_modes_allow(void)
{
	EXPECT_EQUAL(INFOS_IF(hints->caps = 0)->caps & node.caps, node.caps);
	EXPECT_EQUAL(
		INFOS_IF(hints->caps = 0; hints->domain_attr->mr_mode &= ~FI_MR_PROV_KEY)->caps &
			(FI_REMOTE_READ | FI_REMOTE_WRITE),
		0);
}

static void only_the_primary_capabilities_that_were_asked_for_are_granted(void)
{
	for (uint64_t cap = 1; cap; cap <<= 1)
		if (cap & node.caps & PRIMARY)
			EXPECT_EQUAL(INFOS_IF(hints->caps = cap)->caps & PRIMARY, cap);
	EXPECT_EQUAL(INFOS_IF(hints->caps = FI_REMOTE_COMM)->caps & PRIMARY, 0);
}

static void modifiers_restrict_and_none_means_all(void)
{
	EXPECT_EQUAL(INFOS_IF(hints->caps = FI_MSG)->caps & (FI_SEND | FI_RECV), FI_SEND | FI_RECV);
	EXPECT_EQUAL(INFOS_IF(hints->caps = FI_MSG | FI_RECV)->caps & (FI_SEND | FI_RECV), FI_RECV);
	EXPECT_EQUAL(INFOS_IF(hints->caps = FI_RMA)->caps & RMA_MODIFIERS, RMA_MODIFIERS);
	EXPECT_EQUAL(INFOS_IF(hints->caps = FI_RMA | FI_READ)->caps & RMA_MODIFIERS, FI_READ);
}

static void a_capability_that_is_asked_for_is_granted_or_nothing_is_found(void)
{
	for (uint64_t cap = 1; cap; cap <<= 1) {
		const struct fi_info *info = INFOS_IF(hints->caps |= cap);

		EXPECT(!info || info->caps & cap);
	}
	EXPECT(!INFOS_IF(hints->caps |= FI_RMA_EVENT));
	EXPECT(!INFOS_IF(hints->caps |= FI_HMEM));
	EXPECT_EQUAL(INFOS_IF(hints->caps = FI_MSG)->caps & REACH, REACH);
}

static void modes_that_are_not_needed_are_cleared(void)
{
	const uint64_t needed = scenario->direct ? FI_CONTEXT2 : 0;

	EXPECT_EQUAL(INFOS_IF(hints->mode |= FI_ASYNC_IOV)->mode, needed);
	EXPECT_EQUAL(!INFOS_IF(hints->mode = 0), scenario->direct);
	EXPECT_EQUAL(!INFOS_IF(hints->tx_attr->mode = FI_CONTEXT), scenario->direct);
	EXPECT_EQUAL(INFOS_IF(hints->mode |= OLD_MODE_LOCAL_MR)->mode, needed);
}

#define EXPECT_AT_LEAST(field, value) EXPECT(INFOS_IF(hints->field = (value))->field >= (value))

static void an_attribute_is_at_least_its_hint(void)
{
	EXPECT_AT_LEAST(tx_attr->size, 100);
	EXPECT_AT_LEAST(tx_attr->inject_size, 20);
	EXPECT_AT_LEAST(tx_attr->iov_limit, 2);
	EXPECT_AT_LEAST(tx_attr->rma_iov_limit, 1);
	EXPECT_AT_LEAST(rx_attr->size, 100);
	EXPECT_AT_LEAST(rx_attr->iov_limit, 2);
	EXPECT_AT_LEAST(ep_attr->max_msg_size, MIB);
	EXPECT_AT_LEAST(domain_attr->cq_data_size, 4);
	EXPECT_AT_LEAST(domain_attr->mr_cnt, 1000);
	if (!scenario->direct)
		EXPECT_AT_LEAST(ep_attr->max_order_raw_size, 8776);
}

static void a_hint_that_cannot_be_met_finds_nothing(void)
{
	EXPECT(!INFOS_IF(hints->tx_attr->inject_size = MIB));
	EXPECT(!INFOS_IF(hints->rx_attr->iov_limit = 100));
	EXPECT(!INFOS_IF(hints->addr_format = FI_SOCKADDR_IN));
	EXPECT(!INFOS_IF(hints->ep_attr->protocol = FI_PROTO_UDP));
	EXPECT(!INFOS_IF(hints->fabric_attr->prov_version = FI_VERSION(2000, 0)));
}

/* The page would have these find nothing. Stock is more lenient, and programs may rest on that. */
static void counts_of_objects_in_the_hints_are_ignored(void)
{
	EXPECT(INFOS_IF(hints->domain_attr->cq_cnt = hints->domain_attr->ep_cnt = MIB));
	EXPECT(INFOS_IF(hints->domain_attr->tx_ctx_cnt = hints->domain_attr->max_ep_rx_ctx = MIB));
}

static void an_info_fits_itself_as_hints(void)
{
	struct fi_info *info = fi_dupinfo(INFOS_IF(hints->caps |= FI_SOURCE));
	const struct fi_info *again = infos_for(fi_dupinfo(info), NULL, NULL, 0);

	if (EXPECT_EQUAL(count_infos(again), 1)) {
		EXPECT_EQUAL(again->caps, info->caps);
		EXPECT_EQUAL(again->domain_attr->mr_mode, info->domain_attr->mr_mode);
		EXPECT(!strcmp(again->nic->link_attr->address, info->nic->link_attr->address));
	}
	fi_freeinfo(info);
}

static void the_handle_is_copied(void)
{
	static struct fid_pep passive = { .fid.fclass = FI_CLASS_PEP };

	EXPECT(INFOS_IF(hints->handle = &passive.fid)->handle == &passive.fid);
}

static struct fi_info *hints_with_addresses(const void *address, size_t source_size,
					    size_t destination_size)
{
	struct fi_info *hints = node_hints(&node);

	hints->src_addr = source_size ? memcpy(malloc(NAME_SIZE), address, NAME_SIZE) : NULL;
	hints->dest_addr = destination_size ? memcpy(malloc(NAME_SIZE), address, NAME_SIZE) : NULL;
	hints->src_addrlen = source_size;
	hints->dest_addrlen = destination_size;
	return hints;
}

static void the_source_chooses_the_nic(void)
{
	const struct fi_info *info = INFOS_IF((void)hints);
	uint8_t first[NAME_SIZE], second[NAME_SIZE];
	char host[INET6_ADDRSTRLEN];

	EXPECT(info->addr_format == FI_ADDR_EFA && info->src_addrlen == NAME_SIZE);
	memcpy(first, info->src_addr, NAME_SIZE);
	memcpy(second, info->next->src_addr, NAME_SIZE);
	inet_ntop(AF_INET6, second, host, sizeof(host));
	info = infos_for(hints_with_addresses(second, NAME_SIZE, 0), NULL, NULL, 0);
	EXPECT(count_infos(info) == 1 && !memcmp(info->src_addr, second, NAME_SIZE));
	/* With FI_SOURCE the hints' source is ignored, and so is its length. */
	info = infos_for(hints_with_addresses(first, 5, 0), host, NULL, FI_SOURCE | FI_NUMERICHOST);
	EXPECT(count_infos(info) == 1 && !memcmp(info->src_addr, second, NAME_SIZE));
	EXPECT_EQUAL(count_infos(infos_for(hints_with_addresses(first, NAME_SIZE, 0), NULL, "1",
					   FI_SOURCE)),
		     2);
}

static void the_node_and_service_give_the_destination(void)
{
	const uint8_t named[NAME_SIZE] = { 0xfe, 0x80, [15] = 7, [16] = 9 };
	const uint8_t hinted[NAME_SIZE] = { 0xfe, 0x80, [15] = 8 };
	const struct fi_info *info;

	info = infos_for(hints_with_addresses(hinted, 0, NAME_SIZE), NULL, NULL, GETINFO_RESCAN);
	EXPECT(info->dest_addrlen == NAME_SIZE && !memcmp(info->dest_addr, hinted, NAME_SIZE));
	info = infos_for(hints_with_addresses(hinted, 0, 5), "fe80::7", "9", 0);
	EXPECT(info && !memcmp(info->dest_addr, named, NAME_SIZE));
	info = infos_for(node_hints(&node), "fi_addr_efa://[fe80::7]:9:0", NULL, 0);
	EXPECT_BUT_STOCK(info && !memcmp(info->dest_addr, named, NAME_SIZE), true, false);
}

static void a_pci_address_chooses_the_nic(void)
{
	struct fi_info *second = fi_dupinfo(INFOS_IF((void)hints)->next);
	const uint8_t bus = second->nic->bus_attr->attr.pci.bus_id;
	const struct fi_info *info = INFOS_IF(hints->nic = second->nic);

	EXPECT(count_infos(info) == 1 && info->nic->bus_attr->attr.pci.bus_id == bus);
	second->nic = NULL;
	fi_freeinfo(second);
}

static void *ask_often(void *hints)
{
	for (int i = 0; i < 50; i++) {
		struct fi_info *list;

		OK(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &list));
		assert_int_equal(count_infos(list), 2);
		fi_freeinfo(list);
	}
	return NULL;
}

static void threads_may_ask_at_once(void)
{
	struct fi_info *hints = node_hints(&node);
	pthread_t thread;

	OK(pthread_create(&thread, NULL, ask_often, hints));
	ask_often(hints);
	pthread_join(thread, NULL);
	fi_freeinfo(hints);
}

static const struct check checks[] = {
	CHECK(no_hints_give_every_capability_and_mode),
	CHECK(hints_without_capabilities_give_those_that_the_modes_allow),
	CHECK(only_the_primary_capabilities_that_were_asked_for_are_granted),
	CHECK(modifiers_restrict_and_none_means_all),
	CHECK(a_capability_that_is_asked_for_is_granted_or_nothing_is_found),
	CHECK(modes_that_are_not_needed_are_cleared),
	CHECK(an_attribute_is_at_least_its_hint),
	CHECK(a_hint_that_cannot_be_met_finds_nothing),
	CHECK(counts_of_objects_in_the_hints_are_ignored),
	CHECK(an_info_fits_itself_as_hints),
	CHECK(the_handle_is_copied),
	CHECK(the_source_chooses_the_nic),
	CHECK(the_node_and_service_give_the_destination),
	CHECK(a_pci_address_chooses_the_nic),
	CHECK(threads_may_ask_at_once),
};

/* See libfabric commit b134b1821, which came after 2.6: a plain fi_info must show FI_HMEM. */
static void no_hints_give_device_memory_on_a_node_with_gpus(void)
{
	const struct fi_info *info = first_without_hints();

	assert_int_equal(info->caps & FI_HMEM, on_stock() ? 0 : FI_HMEM);
	assert_true(on_stock() || (info->domain_attr->mr_mode & FI_MR_HMEM &&
				   info->tx_attr->caps & info->rx_attr->caps & FI_HMEM));
	assert_true(on_stock() || !efasim_counter("cuda.contexts"));
}

RUN_PAGE(ON_BOTH_FABRICS(promises, .alone = true, SMALL_NODE),
	 ALONE(no_hints_give_device_memory_on_a_node_with_gpus),
	 ALONE(no_hints_give_device_memory_on_a_node_with_gpus, BOTH(LIBFABRIC_2_6),
	       .direct = true),
	 ALONE(no_hints_give_device_memory_on_a_node_with_gpus, BOTH(LIBFABRIC_CUDA),
	       .stock = { true, true }))
