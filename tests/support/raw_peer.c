// SPDX-License-Identifier: BSD-2-Clause
#include "raw_peer.h"

#include "nic.h"
#include "node.h"

#define BUFFER_SIZE (96 * KIB)
#define GUARD_SIZE (4 * KIB)
#define OUTGOING (3 * MIB) /* an offset in the peer's memory, after its receive buffers */
#define RECEIVES 256
#define MOST_RECORDS 48
#define SILENT_POLLS 8

static struct port raw_peer = { .nic = 1, .unsolicited = true, .finite_retries = true };

/* A guard lies on both sides of each host buffer. Peers may reach only the registered one. */
static struct buffer rma_target, unregistered, gpu;
static uint8_t *arena;

static struct buffer buffer_in_arena(size_t index, bool registered)
{
	struct buffer buffer = { .bytes = arena + GUARD_SIZE + index * (BUFFER_SIZE + GUARD_SIZE),
				 .size = BUFFER_SIZE };

	if (registered) {
		OK(try_register(&node, buffer.bytes, BUFFER_SIZE, FI_HMEM_SYSTEM, &buffer.mr));
		buffer.desc = fi_mr_desc(buffer.mr);
	}
	return buffer;
}

void raw_peer_open(void)
{
	uint8_t name[sizeof(node.name)] = { 0 };

	setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 1);
	setenv("FI_EFA_INTER_MIN_READ_MESSAGE_SIZE", "80000", 1);
	node.caps = ALL_CAPS | FI_HMEM;
	node_open(&node);
	arena = malloc(3 * GUARD_SIZE + 2 * BUFFER_SIZE);
	fill_pattern(arena, 3 * GUARD_SIZE + 2 * BUFFER_SIZE, 0);
	for (size_t i = 0; i < 3; i++)
		fill_pattern(arena + i * (BUFFER_SIZE + GUARD_SIZE), GUARD_SIZE, 1);
	rma_target = buffer_in_arena(0, true);
	unregistered = buffer_in_arena(1, false);
	gpu = buffer_open(GPU, BUFFER_SIZE);
	port_open(&raw_peer);
	for (size_t i = 0; i < RECEIVES; i++)
		port_receive(&raw_peer, i * MTU, MTU);
	memcpy(name, &raw_peer.name.gid, 16);
	memcpy(name + 16, &raw_peer.name.qp, 2);
	memcpy(name + 20, &raw_peer.name.qkey, 4);
	node.peer = node_insert(&node, name);
	memcpy(&raw_peer.peer.gid, node.name, 16);
	raw_peer.peer.qp = node.name[16] | node.name[17] << 8;
	memcpy(&raw_peer.peer.qkey, node.name + 20, 4);
	port_connect(&raw_peer, &raw_peer.peer);
}

void raw_peer_close(void)
{
	OK(fi_close(&rma_target.mr->fid));
	buffer_close(&gpu);
	node_close(&node);
	free(arena);
}

/*
 * A placeholder is four equal letters in the upper half of a 64-bit word. The lower half is added
 * to the placeholder's value.
 */
static void fill_in_placeholders(uint8_t *packet, size_t size)
{
	const struct {
		char letters[5];
		uint64_t value;
	} placeholders[] = {
		{ "AAAA", (uintptr_t)rma_target.bytes }, { "KKKK", fi_mr_key(rma_target.mr) },
		{ "GGGG", (uintptr_t)gpu.bytes },	 { "HHHH", fi_mr_key(gpu.mr) },
		{ "RRRR", raw_peer.name.memory },	 { "QQQQ", raw_peer.name.rkey }
	};

	for (size_t at = 0; at + 8 <= size; at += 4) {
		for (size_t i = 0; i < COUNT_OF(placeholders); i++) {
			int32_t added;

			if (memcmp(packet + at + 4, placeholders[i].letters, 4) != 0)
				continue;
			memcpy(&added, packet + at, 4);
			memcpy(packet + at, &(uint64_t){ placeholders[i].value + (uint64_t)added },
			       8);
		}
	}
}

/* The provider may accept or refuse any of these calls. */
static void post_chosen_operation(uint8_t choice)
{
	static const size_t sizes[] = { 16, 9000, 70000, BUFFER_SIZE };
	const struct buffer *buffer = choice & 0x80 ? &gpu :
				      choice & 0x40 ? &rma_target :
						      &unregistered;
	const size_t size = sizes[choice >> 4 & 3];
	const struct iovec bytes = { buffer->bytes + BUFFER_SIZE - size, size };
	void *desc = buffer->desc, *context = context_for(0), *start = bytes.iov_base;
	const struct fi_msg plain = { &bytes, &desc, 1, node.peer, context, 0 };
	const struct fi_msg_tagged tagged = { &bytes, &desc, 1, node.peer, 0, ~0ULL, context, 0 };

	switch (choice & 15) {
	case 1:
	case 2:
		fi_recvmsg(node.ep, &plain, choice & 2 ? FI_MULTI_RECV : 0);
		break;
	case 3:
	case 4:
		fi_trecvmsg(node.ep, &tagged, choice & 4 ? FI_PEEK | FI_DISCARD : 0);
		break;
	case 5:
	case 6:
		fi_sendmsg(node.ep, &plain, choice & 2 ? FI_DELIVERY_COMPLETE : 0);
		break;
	case 7:
		fi_read(node.ep, start, size, desc, node.peer, 0, 1ULL << 32, context);
		break;
	case 8:
		fi_write(node.ep, start, size, desc, node.peer, 0, 1ULL << 32, context);
		break;
	case 9:
		fi_fetch_atomic(node.ep, start, 2, desc, start, desc, node.peer, 0, 1, FI_UINT64,
				FI_SUM, context);
		break;
	default:
		break;
	}
}

static size_t drain_completions(void)
{
	size_t completions = 0;
	struct ibv_wc cqe;

	for (bool busy = true; busy;) {
		progress();
		for (busy = false; ibv_poll_cq(raw_peer.cq, 1, &cqe); busy = true)
			if (cqe.opcode == IBV_WC_RECV)
				port_receive(&raw_peer, cqe.wr_id, MTU);
	}
	for (; completions_pending(); completions++)
		await_any();
	return completions;
}

void raw_peer_send(const void *packet, size_t size)
{
	fill_in_placeholders(memcpy(raw_peer.memory + OUTGOING, packet, size), size);
	OK(port_post(&raw_peer, SEND(.offset = OUTGOING, .length = size)));
	progress();
}

size_t raw_peer_take(uint8_t type, void *packet, size_t room)
{
	struct ibv_wc cqe;
	size_t size = 0;

	for (int silent = 0; silent < SILENT_POLLS; silent++) {
		progress();
		for (; ibv_poll_cq(raw_peer.cq, 1, &cqe); silent = 0) {
			if (cqe.opcode != IBV_WC_RECV)
				continue;
			if (raw_peer.memory[cqe.wr_id] == type) {
				size = cqe.byte_len;
				memcpy(packet, raw_peer.memory + cqe.wr_id, smaller(size, room));
			}
			port_receive(&raw_peer, cqe.wr_id, MTU);
		}
	}
	return size;
}

size_t raw_peer_play(const uint8_t *script, size_t size)
{
	struct fid_ep *idle = node.ep;
	uint8_t name[sizeof(node.name)];
	size_t completions = 0;

	node.ep = open_sibling_endpoint(&node, node.cq, name);
	raw_peer.peer.qp = name[16] | name[17] << 8;
	memcpy(&raw_peer.peer.qkey, name + 20, 4);
	for (int records = 0; size >= 3 && records < MOST_RECORDS; records++) {
		const size_t length = smaller(script[1] | script[2] << 8, MTU),
			     given = smaller(length, size - 3);

		post_chosen_operation(script[0]);
		completions += drain_completions();
		/*
		 * A packet that is longer than the script is padded, so that scripts can be short.
		 */
		memset(raw_peer.memory + OUTGOING, 0, length);
		fill_in_placeholders(memcpy(raw_peer.memory + OUTGOING, script + 3, given), given);
		OK(port_post(&raw_peer, SEND(.offset = OUTGOING, .length = length)));
		completions += drain_completions();
		script += 3 + given;
		size -= 3 + given;
	}
	OK(fi_close(&node.ep->fid));
	node.ep = idle;
	drain_completions();
	for (size_t i = 0; i < 3; i++)
		assert_pattern(arena + i * (BUFFER_SIZE + GUARD_SIZE), GUARD_SIZE, 1);
	return completions;
}
