// SPDX-License-Identifier: BSD-2-Clause
#include "raw_peer.h"

#include "nic.h"
#include "node.h"

#define ROOM (96 * KIB)
#define FENCE (4 * KIB)
#define OUTGOING (3 * MIB) /* in the rogue's memory, after its receives */
#define RECEIVES 256
#define MOST_RECORDS 48

static struct port rogue = { .nic = 1, .unsolicited = true, .finite_retries = true };

/*
 * Peers may use the window, and the application lends the rest. A fence is on both sides of each.
 */
static struct buffer window, lent, gpu;
static uint8_t *arena;

static struct buffer carve(size_t index, bool registered)
{
	struct buffer buffer = { .bytes = arena + FENCE + index * (ROOM + FENCE), .size = ROOM };

	if (registered) {
		OK(try_register(&node, buffer.bytes, ROOM, FI_HMEM_SYSTEM, &buffer.mr));
		buffer.desc = fi_mr_desc(buffer.mr);
	}
	return buffer;
}

void rogue_open(void)
{
	uint8_t name[sizeof(node.name)] = { 0 };

	setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 1);
	setenv("FI_EFA_INTER_MIN_READ_MESSAGE_SIZE", "80000", 1);
	node.caps = EVERYTHING | FI_HMEM;
	node_open(&node);
	arena = malloc(3 * FENCE + 2 * ROOM);
	fill_pattern(arena, 3 * FENCE + 2 * ROOM, 0);
	for (size_t i = 0; i < 3; i++)
		fill_pattern(arena + i * (ROOM + FENCE), FENCE, 1);
	window = carve(0, true);
	lent = carve(1, false);
	gpu = buffer_open(GPU, ROOM);
	port_open(&rogue);
	for (size_t i = 0; i < RECEIVES; i++)
		port_receive(&rogue, i * MTU, MTU);
	memcpy(name, &rogue.name.gid, 16);
	memcpy(name + 16, &rogue.name.qp, 2);
	memcpy(name + 20, &rogue.name.qkey, 4);
	node.peer = node_insert(&node, name);
	memcpy(&rogue.peer.gid, node.name, 16);
	port_connect(&rogue, &rogue.peer);
}

void rogue_close(void)
{
	OK(fi_close(&window.mr->fid));
	buffer_close(&gpu);
	node_close(&node);
	free(arena);
}

/*
 * A mark is four equal letters in the upper half of a word, whose lower half is added to its value.
 */
static void fill_in_marks(uint8_t *packet, size_t size)
{
	const struct {
		char mark[5];
		uint64_t value;
	} marks[] = { { "AAAA", (uintptr_t)window.bytes }, { "KKKK", fi_mr_key(window.mr) },
		      { "GGGG", (uintptr_t)gpu.bytes },	   { "HHHH", fi_mr_key(gpu.mr) },
		      { "RRRR", rogue.name.memory },	   { "QQQQ", rogue.name.rkey } };

	for (size_t at = 0; at + 8 <= size; at += 4) {
		for (size_t i = 0; i < COUNT_OF(marks); i++) {
			int32_t added;

			if (memcmp(packet + at + 4, marks[i].mark, 4) != 0)
				continue;
			memcpy(&added, packet + at, 4);
			memcpy(packet + at, &(uint64_t){ marks[i].value + (uint64_t)added }, 8);
		}
	}
}

/* Whether a call is accepted does not matter. */
static void act(uint8_t choice)
{
	static const size_t sizes[] = { 16, 9000, 70000, ROOM };
	const struct buffer *buffer = choice & 0x80 ? &gpu : choice & 0x40 ? &window : &lent;
	const size_t size = sizes[choice >> 4 & 3];
	const struct iovec bytes = { buffer->bytes + ROOM - size, size };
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

static size_t settle(void)
{
	size_t completions = 0;
	struct ibv_wc event;

	for (bool busy = true; busy;) {
		progress();
		for (busy = false; ibv_poll_cq(rogue.cq, 1, &event); busy = true)
			if (event.opcode == IBV_WC_RECV)
				port_receive(&rogue, event.wr_id, MTU);
	}
	for (; completions_kept(); completions++)
		await_any();
	return completions;
}

size_t rogue_play(const uint8_t *script, size_t size)
{
	struct fid_ep *idle = node.ep;
	uint8_t name[sizeof(node.name)];
	size_t completions = 0;

	node.ep = endpoint_beside(&node, node.cq, name);
	rogue.peer.qp = name[16] | name[17] << 8;
	memcpy(&rogue.peer.qkey, name + 20, 4);
	for (int records = 0; size >= 3 && records < MOST_RECORDS; records++) {
		const size_t length = smaller(script[1] | script[2] << 8, MTU),
			     given = smaller(length, size - 3);

		act(script[0]);
		completions += settle();
		/*
		 * A packet that is longer than the script is padded, so that scripts can be short.
		 */
		memset(rogue.memory + OUTGOING, 0, length);
		fill_in_marks(memcpy(rogue.memory + OUTGOING, script + 3, given), given);
		OK(port_post(&rogue, SEND(.offset = OUTGOING, .length = length)));
		completions += settle();
		script += 3 + given;
		size -= 3 + given;
	}
	OK(fi_close(&node.ep->fid));
	node.ep = idle;
	settle();
	for (size_t i = 0; i < 3; i++)
		assert_pattern(arena + i * (ROOM + FENCE), FENCE, 1);
	return completions;
}
