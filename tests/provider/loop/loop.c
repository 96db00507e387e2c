// SPDX-License-Identifier: BSD-2-Clause
#include "loop.h"

#include <dlfcn.h>

struct node target;
uint8_t *memory, *target_memory;
struct fid_mr *source_mr, *target_mr;
void *source_desc, *target_desc;

bool has_setting(const char *setting)
{
	return scenario->environment && strstr(scenario->environment, setting);
}

static bool is_first_generation(void)
{
	return scenario->profile && !strcmp(scenario->profile, "p4d");
}

bool is_on_verbs(void)
{
	return has_setting(VERBS) || is_first_generation() ||
	       (scenario->verbs == SYSTEM_VERBS &&
		!dlsym(dlopen("libefa.so.1", RTLD_NOW | RTLD_NOLOAD), "efadv_query_qp_wqs"));
}

static void assert_back_end(void)
{
	assert_true(efasim_counter("verbs.posts") >= 0);
	assert_int_equal(efasim_counter("verbs.posts") > 0, is_on_verbs());
}

uint64_t *word_at(size_t index)
{
	return index < RECEIVED ? (uint64_t *)memory + index :
				  (uint64_t *)target_memory + index - RECEIVED;
}

ssize_t try_send(struct fid_ep *from, fi_addr_t to, size_t index, uint64_t value, uint64_t flags)
{
	*word_at(index) = value;
	return fi_sendmsg(from,
			  &(struct fi_msg){ &(struct iovec){ word_at(index), 8 }, &source_desc, 1,
					    to, context_for(index), 0 },
			  flags);
}

void send_word(size_t index, uint64_t value, uint64_t flags)
{
	OK(try_send(node.ep, node.peer, index, value, flags));
}

void receive_on(struct fid_ep *endpoint, void *desc, size_t index, bool split, uint64_t flags)
{
	uint64_t *word = word_at(RECEIVED + index);
	const struct iovec parts[] = { { word, split ? 4 : 8 }, { (char *)word + 4, 4 } };

	*word = UINT64_MAX;
	OK(fi_recvmsg(endpoint,
		      &(struct fi_msg){ parts, (void *[]){ desc, desc }, 1 + split, ANY,
					context_for(RECEIVED + index), 0 },
		      flags));
}

void receive_word(size_t index, uint64_t flags)
{
	receive_on(target.ep, target_desc, index, false, flags);
}

void await_word(size_t index, uint64_t value)
{
	await(context_for(index));
	assert_int_equal(await(context_for(RECEIVED + index)).len, 8);
	assert_int_equal(*word_at(RECEIVED + index), value);
}

void pass_word(uint64_t value)
{
	receive_word(0, 0);
	send_word(0, value, 0);
	await_word(0, value);
}

ssize_t try_write(const void *bytes, size_t size, void *desc, uint64_t key, uint64_t data,
		  uint64_t flags)
{
	return fi_writemsg(
		node.ep,
		&(struct fi_msg_rma){ &(struct iovec){ (void *)bytes, size }, &desc, 1, node.peer,
				      &(struct fi_rma_iov){ (uintptr_t)target_memory, size, key },
				      1, context_for(0), data },
		flags);
}

void write_with_data(size_t size, uint64_t data)
{
	OK(try_write(memory, size, source_desc, fi_mr_key(target_mr), data, FI_REMOTE_CQ_DATA));
}

void loop_open(void)
{
	if (scenario->direct) {
		node.fabric_name = "efa-direct";
		node.caps = FI_MSG | FI_SOURCE | (is_first_generation() ? 0 : FI_RMA);
	}
	target = node;
	target.nic = 1;
	node_open(&node);
	node_open(&target);
	node.peer = node_insert(&node, target.name);
	target.peer = node_insert(&target, node.name);
	memory = aligned_alloc(4096, 2 * MEMORY_SIZE);
	target_memory = memory + MEMORY_SIZE;
	OK(try_register(&node, memory, 2 * MEMORY_SIZE, FI_HMEM_SYSTEM, &source_mr));
	OK(try_register(&target, memory, 2 * MEMORY_SIZE, FI_HMEM_SYSTEM, &target_mr));
	source_desc = fi_mr_desc(source_mr);
	target_desc = fi_mr_desc(target_mr);
	/* These messages complete the efa fabric's handshakes. */
	for (uint64_t i = 0; i < 4; i++)
		pass_word(i);
}

void loop_close(void)
{
	assert_int_equal(completions_pending(), 0);
	assert_back_end();
	OK(fi_close(&source_mr->fid));
	OK(fi_close(&target_mr->fid));
	node_close(&node);
	node_close(&target);
	free(memory);
}

size_t read_one_cq(const struct node *from, size_t count, double seconds)
{
	const double deadline = seconds_now() + seconds;
	struct fi_cq_tagged_entry entry;
	size_t found = 0;

	while (found < count && seconds_now() < deadline) {
		const ssize_t result = fi_cq_read(from->cq, &entry, 1);

		assert_true(result == 1 || result == -FI_EAGAIN);
		found += result == 1;
	}
	return found;
}

int run_on_chosen_back_ends(int argc, char **argv, const struct scenario *scenarios, size_t count)
{
	if (argc < 2 || strcmp(argv[1], "--rank") != 0)
		unsetenv("FI_EFA_USE_DATA_PATH_DIRECT");
	return run_scenarios(argc, argv, scenarios, count);
}
