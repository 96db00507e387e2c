// SPDX-License-Identifier: BSD-2-Clause
/* The promises of fi_av(3). */
#include "control.h"

#include <arpa/inet.h>

#define MANY 200

static uint8_t names[MANY][NAME_SIZE];

static void open_av(enum fi_av_type type)
{
	struct fi_av_attr attr = { .type = type, .count = 4, .ep_per_node = 2 };

	open_domain();
	OK(fi_av_open(node.domain, &attr, &node.av, &attr));
	EXPECT(attr.type == FI_AV_TABLE && node.av->fid.context == &attr);
	for (size_t i = 0; i < MANY; i++) {
		memcpy(names[i], node.info->src_addr, NAME_SIZE);
		names[i][14] ^= 0x55;
		names[i][16] = names[i][20] = (uint8_t)i;
	}
}

static void close_av(void)
{
	EXPECT_EQUAL(fi_close(&node.av->fid), 0);
	close_domain();
}

static bool holds(fi_addr_t index, const uint8_t *name)
{
	uint8_t found[NAME_SIZE];

	return !fi_av_lookup(node.av, index, found, &(size_t){ NAME_SIZE }) &&
	       !memcmp(found, name, NAME_SIZE);
}

/* The count is only a hint, and a map behaves as a table. */
static void indexes_are_sequential_across_calls(void)
{
	for (enum fi_av_type type = FI_AV_UNSPEC; type <= FI_AV_TABLE; type++) {
		fi_addr_t indexes[3];

		open_av(type);
		EXPECT_EQUAL(fi_av_insert(node.av, names, 0, NULL, 0, NULL), 0);
		EXPECT_EQUAL(fi_av_insert(node.av, names, 3, indexes, FI_MORE, NULL), 3);
		EXPECT(indexes[0] == 0 && indexes[1] == 1 && indexes[2] == 2);
		EXPECT_EQUAL(fi_av_insert(node.av, names[3], MANY - 3, NULL, 0, NULL), MANY - 3);
		for (fi_addr_t i = 0; i < MANY; i++)
			EXPECT(holds(i, names[i]));
		close_av();
	}
}

/* See libfabric issue 5048: a program passes no array, and works out each index by itself. */
static void an_address_takes_the_lowest_unused_index(void)
{
	bool is_free[MANY / 2] = { false };
	size_t next = MANY / 2;

	open_av(FI_AV_TABLE);
	EXPECT_EQUAL(fi_av_insert(node.av, names, MANY / 2, NULL, 0, NULL), MANY / 2);
	for (fi_addr_t i = 0; i < 60; i++) {
		OK(fi_av_remove(node.av, &(fi_addr_t){ i * 37 % (MANY / 2) }, 1, 0));
		is_free[i * 37 % (MANY / 2)] = true;
	}
	for (fi_addr_t index = 0; index < MANY / 2; index++)
		if (is_free[index])
			EXPECT_EQUAL(node_insert(&node, names[next++]), index);
	EXPECT_EQUAL(node_insert(&node, names[next]), MANY / 2);
	close_av();
}

static void a_failed_insertion_is_counted_out_and_marked(void)
{
	fi_addr_t indexes[2];
	int errors[2] = { -1, -1 };

	open_av(FI_AV_TABLE);
	memset(names[1], 0, NAME_SIZE);
	EXPECT_EQUAL(fi_av_insert(node.av, names, 2, indexes, 0, NULL), 1);
	EXPECT(indexes[0] == 0 && indexes[1] == FI_ADDR_NOTAVAIL);
	EXPECT_BUT_STOCK(fi_av_insert(node.av, names[1], 2, indexes, FI_SYNC_ERR, errors), 1,
			 -FI_ENOSYS);
	EXPECT(on_stock() || (errors[0] == FI_EADDRNOTAVAIL && !errors[1]));
	close_av();
}

static void a_removed_address_is_invalid_and_can_return(void)
{
	open_av(FI_AV_TABLE);
	EXPECT_EQUAL(fi_av_insert(node.av, names, 3, NULL, 0, NULL), 3);
	EXPECT_EQUAL(fi_av_remove(node.av, (fi_addr_t[]){ 2, 0 }, 2, 0), 0);
	for (const fi_addr_t *bad = (fi_addr_t[]){ 2, 3, MIB, FI_ADDR_NOTAVAIL, 0 }; *bad; bad++) {
		EXPECT_EQUAL(fi_av_remove(node.av, (fi_addr_t[]){ *bad, 1 }, 2, 0), -FI_EINVAL);
		EXPECT_EQUAL(fi_av_lookup(node.av, *bad, names[9], &(size_t){ NAME_SIZE }),
			     -FI_EINVAL);
	}
	EXPECT(holds(1, names[1]));
	EXPECT(node_insert(&node, names[2]) == 0 && holds(0, names[2]));
	close_av();
}

static void a_lookup_truncates_and_gives_the_whole_size(void)
{
	uint8_t found[2 * NAME_SIZE] = { 0 };
	size_t size = 16;

	open_av(FI_AV_TABLE);
	node_insert(&node, names[7]);
	EXPECT_EQUAL(fi_av_lookup(node.av, 0, found, &size), 0);
	EXPECT(!memcmp(found, names[7], 16) && !found[16]);
	EXPECT_BUT_STOCK(size, NAME_SIZE, 16);
	size = sizeof(found);
	EXPECT(!fi_av_lookup(node.av, 0, found, &size) && size == NAME_SIZE);
	close_av();
}

static void any_address_can_be_printed_and_the_text_inserted(void)
{
	char text[128], start[8];
	size_t size = sizeof(text);
	fi_addr_t index;

	open_av(FI_AV_TABLE);
	EXPECT(fi_av_straddr(node.av, names[7], text, &size) == text && size == strlen(text) + 1);
	size = sizeof(start);
	EXPECT(fi_av_straddr(node.av, names[7], start, &size) == start &&
	       !strcmp(start, "fi_addr"));
	EXPECT_EQUAL(size, strlen(text) + 1);
	EXPECT_BUT_STOCK(fi_av_insertsvc(node.av, text, NULL, &index, 0, NULL), 1, -FI_ENOSYS);
	EXPECT(on_stock() || holds(index, names[7]));
	inet_ntop(AF_INET6, names[6], text, sizeof(text));
	names[6][20] = 0;
	EXPECT_BUT_STOCK(fi_av_insertsvc(node.av, text, "6", &index, 0, NULL), 1, -FI_ENOSYS);
	EXPECT(on_stock() || holds(index, names[6]));
	close_av();
}

static int try_av(struct fi_av_attr attr)
{
	struct fid_av *av;
	const int status = fi_av_open(node.domain, &attr, &av, NULL);

	return status ? status : fi_close(&av->fid);
}

static void attributes_are_taken_or_refused(void)
{
	open_domain();
	EXPECT_EQUAL(try_av((struct fi_av_attr){ .rx_ctx_bits = 8, .map_addr = names }), 0);
	EXPECT_EQUAL(try_av((struct fi_av_attr){ .name = "shared" }), -FI_ENOSYS);
	EXPECT_EQUAL(try_av((struct fi_av_attr){ .flags = FI_READ }), -FI_ENOSYS);
	EXPECT_EQUAL(try_av((struct fi_av_attr){ .flags = FI_EVENT }), -FI_ENOSYS);
	EXPECT_BUT_STOCK(try_av((struct fi_av_attr){ .flags = FI_SYMMETRIC }), 0, -FI_ENOSYS);
	close_domain();
}

static void an_av_with_an_endpoint_is_busy(void)
{
	node_open(&node);
	EXPECT_EQUAL(fi_close(&node.av->fid), -FI_EBUSY);
	node_close(&node);
}

/* Returns the source that rank 1 is told of. Rank 0 gets @expected. */
static fi_addr_t source_of_a_message(fi_addr_t expected)
{
	struct buffer buffer = buffer_open(HOST, 64);
	fi_addr_t source;

	barrier();
	source = pass_bytes(&buffer, 64).source;
	buffer_close(&buffer);
	return rank ? source : expected;
}

static void an_id_given_at_insertion_is_the_source(void)
{
	uint8_t name[NAME_SIZE];
	int inserted;

	node.caps |= FI_SOURCE;
	node_open(&node);
	exchange_with_peer(memcpy(name, node.name, NAME_SIZE), NAME_SIZE);
	node.peer = 4711;
	inserted = fi_av_insert(node.av, name, 1, &node.peer, FI_AV_USER_ID, NULL);
	/* The page lets a provider fail this. */
	EXPECT_EQUAL(inserted, on_stock() ? -FI_ENOSYS : 1);
	if (inserted == 1) {
		EXPECT_EQUAL(node.peer, 0);
		EXPECT_EQUAL(source_of_a_message(4711), 4711);
	}
	disconnect_nodes();
}

static void reopen_endpoint_with_user_ids(void)
{
	OK(fi_close(&node.ep->fid));
	OK(fi_close(&node.av->fid));
	OK(fi_av_open(node.domain, &(struct fi_av_attr){ .flags = FI_AV_USER_ID }, &node.av, NULL));
	node.ep = open_sibling_endpoint(&node, node.cq, node.name);
}

static void an_id_that_is_set_later_is_the_source(void)
{
	const struct fi_info *info = INFOS_IF(hints->domain_attr->caps = FI_AV_USER_ID);
	uint8_t name[NAME_SIZE];

	/* The page lets a provider lack this. */
	if (!EXPECT_EQUAL(info != NULL, !on_stock()) || !info)
		return;
	EXPECT(info->domain_attr->caps & FI_AV_USER_ID);
	node.caps |= FI_SOURCE | FI_AV_USER_ID;
	node_open(&node);
	EXPECT(node.info->caps & node.info->domain_attr->caps & FI_AV_USER_ID);
	EXPECT_EQUAL(set_user_id(node.av, node_insert(&node, node.name), 1, 0), -FI_EINVAL);
	reopen_endpoint_with_user_ids();
	exchange_with_peer(memcpy(name, node.name, NAME_SIZE), NAME_SIZE);
	node.peer = node_insert(&node, name);
	EXPECT_EQUAL(source_of_a_message(FI_ADDR_NOTAVAIL), FI_ADDR_NOTAVAIL);
	for (fi_addr_t id = 70; id < 72; id++) {
		EXPECT_EQUAL(set_user_id(node.av, node.peer, id, 0), 0);
		EXPECT_EQUAL(source_of_a_message(id), id);
	}
	EXPECT_EQUAL(set_user_id(node.av, 1, 70, 0), -FI_EINVAL);
	disconnect_nodes();
}

static const struct check checks[] = {
	CHECK(indexes_are_sequential_across_calls),
	CHECK(an_address_takes_the_lowest_unused_index),
	CHECK(a_failed_insertion_is_counted_out_and_marked),
	CHECK(a_removed_address_is_invalid_and_can_return),
	CHECK(a_lookup_truncates_and_gives_the_whole_size),
	CHECK(any_address_can_be_printed_and_the_text_inserted),
	CHECK(attributes_are_taken_or_refused),
	CHECK(an_av_with_an_endpoint_is_busy, .not_on_stock = "it frees the AV"),
	CHECK(an_id_given_at_insertion_is_the_source),
	CHECK(an_id_that_is_set_later_is_the_source),
};

RUN_PAGE(ON_BOTH_FABRICS(promises, SMALL_NODE),
	 SCENARIO(promises, BOTH(LIBFABRIC_2_6), SMALL_NODE, .one_node = true))
