// SPDX-License-Identifier: BSD-2-Clause
/* Random calls of fi_av(3). */
#include "session.h"

#include <arpa/inet.h>

#define NAME_SIZE 32
#define BATCH 3

static void open_av(void)
{
	struct fi_av_attr attr = { .type = (enum fi_av_type)random_below(4) };
	struct answers answers;

	attr.rx_ctx_bits = (int)PICK(0, 0, 8);
	attr.count = PICK(0, 1, 100);
	attr.ep_per_node = PICK(0, 4);
	attr.name = one_in(10) ? "shared" : NULL;
	attr.flags = one_in(3) ? PICK(FI_COMPLETION, FI_READ, FI_SYMMETRIC, FI_AV_USER_ID) : 0;
	answers =
		trade(fi_av_open(session.open.domain, one_in(20) ? NULL : &attr, &session.av, NULL),
		      "fi_av_open, flags %#llx", (unsigned long long)attr.flags);
	session.av = keep_if_both(
		answers,
		!only_ours_succeeds(answers) ? NO_DIFFERENCE :
		attr.flags == FI_AV_USER_ID  ? USER_IDS :
					       IF(attr.flags == FI_SYMMETRIC, MORE_AV_CALLS),
		session.av);
	if (session.av)
		judge("the type", trade(attr.type, "the AV's type"), NO_DIFFERENCE);
}

/* There are few addresses, so that some are inserted twice. One with no GID is not valid. */
static bool draw_name(uint8_t name[NAME_SIZE])
{
	memset(name, 0, NAME_SIZE);
	if (one_in(10))
		return false;
	memcpy(name, session.info->src_addr, 16);
	name[14] ^= (uint8_t)random_below(3);
	name[16] = (uint8_t)(100 + random_below(4));
	name[20] = session.kind == KIND_DGRAM ? 0 : name[16];
	return true;
}

static void compare_insert(void)
{
	const uint64_t flags =
		one_in(3) ? PICK(FI_MORE, FI_SYNC_ERR, FI_AV_USER_ID, INSERT_FIREWALL_ADDR) : 0;
	const size_t count = random_below(BATCH + 1);
	uint8_t names[BATCH][NAME_SIZE];
	fi_addr_t indexes[BATCH] = { 0 };
	bool has_gap = false, is_valid = true;
	struct answers answers;
	int errors[BATCH];

	for (size_t i = 0; i < count; i++) {
		has_gap |= !is_valid;
		is_valid = draw_name(names[i]);
	}
	answers = trade(
		fi_av_insert(session.av, names, count, indexes, flags, one_in(5) ? NULL : errors),
		"fi_av_insert of %zu, flags %#llx", count, (unsigned long long)flags);
	if (judge("fi_av_insert", answers,
		  answers.ours < 0	 ? NO_DIFFERENCE :
		  flags == FI_AV_USER_ID ? USER_IDS :
		  flags == FI_SYNC_ERR	 ? MORE_AV_CALLS :
					   IF(has_gap && answers.ours > answers.stock,
					      INSERT_GOES_ON))) {
		for (size_t i = 0; i < count; i++)
			judge("an index", trade((long long)indexes[i], "index"), NO_DIFFERENCE);
		return;
	}
	/* Stock catches up, so that the tables stay alike. */
	for (size_t i = 0; rank && answers.ours > 0 && i < count; i++)
		fi_av_insert(session.av, names[i], 1, NULL, 0, NULL);
}

static fi_addr_t draw_index(void)
{
	return one_in(8) ? PICK(FI_ADDR_NOTAVAIL, 1000) : random_below(5);
}

static void compare_remove(void)
{
	fi_addr_t indexes[2] = { draw_index() };
	const size_t count = random_below(3);

	indexes[1] = draw_index();
	judge("fi_av_remove",
	      trade(fi_av_remove(session.av, indexes, count, 0), "fi_av_remove of %zu: %lld, %lld",
		    count, (long long)indexes[0], (long long)indexes[1]),
	      NO_DIFFERENCE);
}

static long long sum_of(const void *bytes, size_t size)
{
	uint32_t sum = 0;

	for (size_t i = 0; i < size; i++)
		sum = sum * 31 + ((const uint8_t *)bytes)[i];
	return sum;
}

static void compare_lookup(void)
{
	const size_t room = PICK(0, 17, NAME_SIZE, 64);
	const fi_addr_t index = draw_index();
	uint8_t name[64] = { 0 };
	size_t size = room;
	struct answers sizes;

	judge("fi_av_lookup",
	      trade(fi_av_lookup(session.av, index, name, &size), "fi_av_lookup of %lld into %zu",
		    (long long)index, room),
	      NO_DIFFERENCE);
	judge("the address", trade(sum_of(name, sizeof(name)), "address"), NO_DIFFERENCE);
	sizes = trade((long long)size, "size");
	judge("the size", sizes, IF(room < NAME_SIZE && sizes.ours == NAME_SIZE, LOOKUP_SIZE));
}

static void compare_text(void)
{
	size_t size = PICK(1, 20, 128);
	uint8_t name[NAME_SIZE];
	char text[128] = "";

	draw_name(name);
	assert_ptr_equal(fi_av_straddr(session.av, name, text, &size), text);
	judge("fi_av_straddr", trade(sum_of(text, strlen(text)), "the text %s", text),
	      NO_DIFFERENCE);
	judge("its size", trade((long long)size, "size"), NO_DIFFERENCE);
}

static void compare_rare_call(void)
{
	fi_addr_t index = FI_ADDR_NOTAVAIL;
	char gid[INET6_ADDRSTRLEN];
	struct answers answers;

	inet_ntop(AF_INET6, session.info->src_addr, gid, sizeof(gid));
	if (one_in(3)) {
		answers = trade(fi_av_insertsvc(session.av, gid, "7", &index, 0, NULL),
				"fi_av_insertsvc");
		judge("fi_av_insertsvc", answers, IF(answers.ours == 1, MORE_AV_CALLS));
		if (index != FI_ADDR_NOTAVAIL)
			OK(fi_av_remove(session.av, &index, 1, 0));
	} else if (one_in(2)) {
		answers = trade(fi_av_insertsym(session.av, gid, 1, "7", 1, &index, 0, NULL),
				"fi_av_insertsym");
		judge("fi_av_insertsym", answers, NO_DIFFERENCE);
	} else {
		answers = trade(set_user_id(session.av, draw_index(), 7, 0), "fi_av_set_user_id");
		judge("fi_av_set_user_id", answers, IF(answers.stock == -FI_ENOSYS, USER_IDS));
	}
}

void compare_av_call(void)
{
	static void (*const calls[])(void) = { compare_insert, compare_insert,	 compare_insert,
					       compare_remove, compare_remove,	 compare_lookup,
					       compare_text,   compare_rare_call };

	/* Stock's shm crashes if the AV changes while an endpoint is bound and not enabled. */
	if (session.has_shm && session.bound.av && !session.bound.enabled)
		return;
	if (!session.av)
		open_av();
	else if (!session.bound.av && one_in(12))
		CLOSE(session.av);
	else
		calls[random_below(COUNT_OF(calls))]();
}
