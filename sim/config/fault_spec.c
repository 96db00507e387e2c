// SPDX-License-Identifier: BSD-2-Clause
#include "config/fault_spec.h"

#include "base/text.h"
#include "config/call.h"
#include "config/packet.h"
#include "config/settings.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#define HOUR_US 3600000000ULL

enum key {
	NODE,
	NIC,
	GPU,
	AFTER,
	COUNT,
	PROBABILITY,
	FADE,
	CALL,
	MEMORY,
	ERRNO,
	CODE,
	US,
	DEPTH,
	BYTES,
	PEER,
	OPERATION,
	SIZE,
	PACKET,
	ONE_WAY,
	RETRIED,
	RESOURCE,
	LIMIT,
};

#define BIT(key) (1U << (key))
#define COMMON_KEYS (BIT(CALL) - 1)
#define WORK_KEYS (BIT(PEER) | BIT(OPERATION) | BIT(SIZE) | BIT(PACKET))
#define LAST_DEVICE_STATUS 18

const struct sim_fault_key efasim_fault_keys[] = {
	[NODE] = { "node", "only on this node; for a work request, the node that posts it" },
	[NIC] = { "nic", "only on the NIC with this index" },
	[GPU] = { "gpu", "only where memory of the GPU with this index is involved" },
	[AFTER] = { "after", "skip this many matches first" },
	[COUNT] = { "count", "fire at most this often" },
	[PROBABILITY] = { "p", "fire with this probability, drawn from the seed" },
	[FADE] = { "fade", "after N matches p falls: to a half at 4N, and to a tenth at 100N" },
	[CALL] = { "call",
		   "fail: a verbs, CUDA, NVML or gdrcopy function, a family such as reg_mr, or any" },
	[MEMORY] = { "memory", "fail: only registrations of host or of gpu memory" },
	[ERRNO] = { "errno",
		    "fail: a name or a number (default EIO); CUDA gives its nearest code" },
	[CODE] = { "code", "fail: what a CUDA or NVML function returns; otherwise the vendor_err" },
	[US] = { "us", "microseconds of a delay; or until a partition, outage or pause ends" },
	[DEPTH] = { "depth", "reorder: how many later packets may pass one" },
	[BYTES] = { "bytes", "memlock, bar1: the limit; takes K, M and G" },
	[PEER] = { "peer", "only work requests to this node" },
	[OPERATION] = { "op", "only a send, a read or a write" },
	[SIZE] = { "size", "only work requests of N bytes, or in a range such as 4K-1M or 4K-" },
	[PACKET] = { "packet",
		     "only protocol v4 packets of this type, such as CTS or EAGER_TAGRTM" },
	[ONE_WAY] = { "one-way", "partition: yes if packets from the peer still arrive" },
	[RETRIED] = { "retried", "rnr: yes to match only attempts that the NIC will retry" },
	[RESOURCE] = { "resource",
		       "exhaust: qp, cq, pd, ah, mr, counter, or the pages that regions pin" },
	[LIMIT] = { "limit", "exhaust, cq-overrun: how many there is room for" },
};

const char *const efasim_operation_names[] = {
	[SIM_SEND] = "send", [SIM_READ] = "read", [SIM_WRITE] = "write"
};

const size_t efasim_fault_key_count = ARRAY_SIZE(efasim_fault_keys);

const struct sim_fault_type efasim_fault_types[SIM_FAULT_KINDS] = {
	[SIM_FAULT_NO_P2P] = { "no-p2p", 0, 0, "no-p2p",
			       "both ways of registering GPU memory are refused" },
	[SIM_FAULT_NO_DMABUF] = { "no-dmabuf", 0, 0, "no-dmabuf",
				  "ibv_reg_dmabuf_mr is refused, as by an old kernel" },
	[SIM_FAULT_NO_PEERMEM] = { "no-peermem", 0, 0, "no-peermem",
				   "ibv_reg_mr is refused for GPU memory" },
	[SIM_FAULT_NO_GDRCOPY] = { "no-gdrcopy", 0, 0, "no-gdrcopy",
				   "gdrcopy can neither open its driver nor pin" },
	[SIM_FAULT_FAIL] = { "fail", BIT(CALL), BIT(MEMORY) | BIT(ERRNO) | BIT(CODE),
			     "fail:call=reg_mr,memory=gpu,errno=ENOMEM", "that call fails" },
	[SIM_FAULT_DELAY] = { "delay", BIT(US), WORK_KEYS, "delay:us=500",
			      "a work request runs that much later, and reads its buffer only then" },
	[SIM_FAULT_LATE_COMPLETION] = { "late-completion", BIT(US), WORK_KEYS,
					"late-completion:us=500",
					"the packet arrives at once, its sender's completion later" },
	[SIM_FAULT_REORDER] = { "reorder", BIT(DEPTH), WORK_KEYS, "reorder:depth=8",
				"a packet may be overtaken by up to that many later ones" },
	[SIM_FAULT_RNR] = { "rnr", 0, WORK_KEYS | BIT(RETRIED), "rnr:p=0.2",
			    "an attempt finds the receiver not ready; the retry count applies" },
	[SIM_FAULT_MEMLOCK] = { "memlock", BIT(BYTES), 0, "memlock:bytes=8M",
				"registered host memory is limited, as by ulimit -l" },
	[SIM_FAULT_BAR1] = { "bar1", BIT(BYTES), 0, "bar1:bytes=256M",
			     "the NIC and gdrcopy together can map only so much of each GPU" },
	[SIM_FAULT_NO_COPY_ON_FORK] = { "no-copy-on-fork", 0, 0, "no-copy-on-fork",
					"as before Linux 5.12, a fork without ibv_fork_init takes pinned pages away" },
	[SIM_FAULT_PARTITION] = { "partition", 0, WORK_KEYS | BIT(US) | BIT(ONE_WAY),
				  "partition:node=0,peer=1,after=100,us=5000000",
				  "packets between the two nodes are lost, and the NIC gives up after its time-out" },
	[SIM_FAULT_NIC_DOWN] = { "nic-down", 0, BIT(US), "nic-down:node=1,nic=2,us=5000000",
				 "packets to and from that NIC are lost" },
	[SIM_FAULT_STATUS] = { "status", BIT(CODE), WORK_KEYS, "status:code=7,op=write,count=1",
			       "a work request does nothing, and completes with that vendor_err" },
	[SIM_FAULT_DROP] = { "drop", 0, WORK_KEYS, "drop:p=0.1", "a datagram is lost" },
	[SIM_FAULT_HOLD] = { "hold", 0, WORK_KEYS, "hold:packet=CTS",
			     "a work request waits until the fault is removed" },
	[SIM_FAULT_KILL] = { "kill", 0, WORK_KEYS, "kill:node=1,after=100",
			     "the process gets SIGKILL as it posts a work request" },
	[SIM_FAULT_PAUSE] = { "pause", 0, WORK_KEYS | BIT(US), "pause:node=1,count=1,us=3000000",
			      "the process is stopped as it posts a work request, for so long or until SIGCONT" },
	[SIM_FAULT_EXHAUST] = { "exhaust", BIT(RESOURCE), BIT(LIMIT), "exhaust:resource=qp,limit=4",
				"the NIC has only so many of those (default 0), for all processes together" },
	[SIM_FAULT_CQ_OVERRUN] = { "cq-overrun", BIT(LIMIT), 0, "cq-overrun:limit=16",
				   "a new completion queue has only so many entries, and loses those beyond" },
	[SIM_FAULT_QP_REUSE] = { "qp-reuse", 0, 0, "qp-reuse",
				 "what a destroyed queue pair had under way turns up once its number is reused" },
	[SIM_FAULT_LINK] = { "link", 0, WORK_KEYS, "link",
			     "a work request takes the profile's latency, and its share of the NIC's rate" },
	[SIM_FAULT_UNKNOWN_SENDER] = { "unknown-sender", 0, WORK_KEYS & ~BIT(OPERATION),
				       "unknown-sender:node=1,count=1",
				       "a receive reports no address handle, though its node has one for the sender" },
	[SIM_FAULT_FAILED_WRITE] = { "failed-write", BIT(CODE), BIT(PEER) | BIT(SIZE),
				     "failed-write:node=1,code=7,count=1",
				     "a write that takes no receive completes at its target with that vendor_err" },
};

static int parse_errno(const char *text, int32_t *number, struct sim_error *error)
{
#define NAMED(name)         \
	{                   \
#name, name \
	}
	/* ENOTSUPP is the kernel's own, and leaks out of the dma-buf code. */
	enum {
		ENOTSUPP = 524
	};
	static const struct {
		const char *name;
		int32_t number;
	} names[] = {
		NAMED(EPERM),	   NAMED(ENOENT),    NAMED(EINTR),	  NAMED(EIO),
		NAMED(ENXIO),	   NAMED(E2BIG),     NAMED(EBADF),	  NAMED(EAGAIN),
		NAMED(ENOMEM),	   NAMED(EACCES),    NAMED(EFAULT),	  NAMED(EBUSY),
		NAMED(EEXIST),	   NAMED(ENODEV),    NAMED(EINVAL),	  NAMED(ENFILE),
		NAMED(EMFILE),	   NAMED(ENOSPC),    NAMED(ERANGE),	  NAMED(ENOSYS),
		NAMED(ENODATA),	   NAMED(EOVERFLOW), NAMED(EMSGSIZE),	  NAMED(EPROTONOSUPPORT),
		NAMED(EOPNOTSUPP), NAMED(ENOTSUP),   NAMED(ENOTSUPP),	  NAMED(ENETDOWN),
		NAMED(ENOBUFS),	   NAMED(ETIMEDOUT), NAMED(EHOSTUNREACH),
	};
	uint64_t value;
	int index;

	if (isdigit((unsigned char)*text)) {
		if (efasim_parse_number(text, 1, 4095, &value, error))
			return -EINVAL;
		*number = (int32_t)value;
		return 0;
	}
	index = SIM_FIND_NAME(text, names, "errno", error);
	if (index < 0)
		return index;
	*number = names[index].number;
	return 0;
}

static int parse_index(const char *text, uint64_t low, uint64_t limit, int32_t *index,
		       struct sim_error *error)
{
	uint64_t value;

	if (efasim_parse_number(text, low, limit - 1, &value, error))
		return -EINVAL;
	*index = (int32_t)value;
	return 0;
}

static int parse_memory(const char *text, enum sim_memory *memory, struct sim_error *error)
{
	static const char *const names[] = { [SIM_MEMORY_HOST] = "host", [SIM_MEMORY_GPU] = "gpu" };
	const int index = SIM_FIND_NAME(text, names, "kind of memory", error);

	if (index < 0)
		return index;
	*memory = (enum sim_memory)index;
	return 0;
}

static int parse_range(char *text, struct sim_fault *fault, struct sim_error *error)
{
	const char *first = efasim_trim(strsep(&text, "-")),
		   *last = text ? efasim_trim(text) : first;

	if ((*first || !text) && efasim_parse_size(first, 0, INT64_MAX, &fault->smallest, error))
		return -EINVAL;
	return *last ? efasim_parse_size(last, fault->smallest, INT64_MAX, &fault->largest, error) :
		       0;
}

static int parse_fault_value(enum key key, char *text, struct sim_fault *fault,
			     struct sim_error *error)
{
	static const char *const resources[] = {
		[SIM_PD] = "pd",      [SIM_CQ] = "cq", [SIM_QP] = "qp",
		[SIM_AH] = "ah",      [SIM_MR] = "mr", [SIM_COMP_COUNTER] = "counter",
		[SIM_PAGES] = "pages"
	};

	switch (key) {
	case PEER:
		return parse_index(text, 0, SIM_MAX_NODES, &fault->peer, error);
	case OPERATION:
		fault->operation = SIM_FIND_NAME(text, efasim_operation_names, "operation", error);
		return fault->operation < 0 ? -EINVAL : 0;
	case PACKET:
		fault->packet = SIM_FIND_NAME(text, efasim_packets, "packet", error);
		return fault->packet < 0 ? -EINVAL : 0;
	case RESOURCE:
		fault->resource = SIM_FIND_NAME(text, resources, "resource", error);
		return fault->resource < 0 ? -EINVAL : 0;
	case LIMIT:
		return efasim_parse_size(text, fault->kind == SIM_FAULT_CQ_OVERRUN, INT64_MAX,
					 &fault->amount, error);
	case SIZE:
		return parse_range(text, fault, error);
	case ONE_WAY:
		return efasim_parse_flag(text, &fault->one_way, error);
	case RETRIED:
		return efasim_parse_flag(text, &fault->only_retried, error);
	case NODE:
		return parse_index(text, 0, SIM_MAX_NODES, &fault->node, error);
	case NIC:
		return parse_index(text, 0, SIM_MAX_NICS, &fault->nic, error);
	case GPU:
		return parse_index(text, 0, SIM_MAX_GPUS, &fault->gpu, error);
	case AFTER:
		return efasim_parse_size(text, 0, INT64_MAX, &fault->after, error);
	case COUNT:
		return efasim_parse_size(text, 0, INT64_MAX, &fault->count, error);
	case PROBABILITY:
		return efasim_parse_probability(text, &fault->probability, error);
	case FADE:
		return efasim_parse_size(text, 1, INT64_MAX, &fault->fade, error);
	case CALL:
		return efasim_call_parse(text, fault->call, sizeof(fault->call), error);
	case MEMORY:
		return parse_memory(text, &fault->memory, error);
	case ERRNO:
		return parse_errno(text, &fault->error_number, error);
	case CODE:
		return parse_index(text, 1,
				   fault->kind == SIM_FAULT_FAIL ? 1000 : LAST_DEVICE_STATUS + 1,
				   &fault->code, error);
	case US:
		return efasim_parse_number(text, 0, HOUR_US, &fault->amount, error);
	case DEPTH:
		return efasim_parse_size(text, 1, 32768, &fault->amount, error);
	default:
		return efasim_parse_size(text, 0, INT64_MAX, &fault->amount, error);
	}
}

/* Parses one key=value, and adds the key to @given. */
static int parse_pair(char *pair, struct sim_fault *fault, unsigned int *given,
		      struct sim_error *error)
{
	const struct sim_fault_type *type = &efasim_fault_types[fault->kind];
	const char *allowed[ARRAY_SIZE(efasim_fault_keys)];
	const char *name = efasim_trim(strsep(&pair, "="));
	int key;

	for (size_t i = 0; i < ARRAY_SIZE(allowed); i++)
		allowed[i] = (COMMON_KEYS | type->needs | type->takes) & BIT(i) ?
				     efasim_fault_keys[i].name :
				     NULL;
	key = SIM_FIND_NAME(name, allowed, "key", error);
	if (key < 0)
		return key;
	if (!pair)
		return efasim_refuse(error, "'%s' needs a value: write %s=...", name, name);
	if (*given & BIT(key))
		return efasim_refuse(error, "'%s' is given twice", name);
	*given |= BIT(key);
	if (parse_fault_value((enum key)key, efasim_trim(pair), fault, error))
		return efasim_refuse_within(error, "%s", name);
	return 0;
}

static int parse_spec(char *text, struct sim_fault *fault, struct sim_error *error)
{
	const char *name = efasim_trim(strsep(&text, ":"));
	const int kind = SIM_FIND_NAME(name, efasim_fault_types, "fault", error);
	unsigned int given = 0, missing;

	if (kind < 0)
		return kind;
	*fault = (struct sim_fault){
		.kind = (enum sim_fault_kind)kind,
		.node = SIM_ANY,
		.nic = SIM_ANY,
		.gpu = SIM_ANY,
		.peer = SIM_ANY,
		.operation = SIM_ANY,
		.packet = SIM_ANY,
		.resource = SIM_ANY,
		.largest = UINT64_MAX,
		.count = UINT64_MAX,
		.probability = 1,
		.error_number = EIO,
	};
	while (text) {
		char *pair = efasim_trim(strsep(&text, ","));

		if (*pair && parse_pair(pair, fault, &given, error))
			return -EINVAL;
	}
	missing = efasim_fault_types[kind].needs & ~given;
	if (missing)
		return efasim_refuse(error, "'%s' is missing, as in %s",
				     efasim_fault_keys[__builtin_ctz(missing)].name,
				     efasim_fault_types[kind].example);
	return 0;
}

static int parse_span(const char *spec, size_t length, struct sim_fault *fault,
		      struct sim_error *error)
{
	char text[SIM_LONGEST_SPEC];

	if (length >= sizeof(text))
		return efasim_refuse(error, "fault '%.40s...' is longer than %d bytes", spec,
				     SIM_LONGEST_SPEC - 1);
	memcpy(text, spec, length);
	text[length] = '\0';
	if (parse_spec(text, fault, error))
		return efasim_refuse_within(error, "in fault '%.*s'", (int)length, spec);
	memcpy(text, spec, length);
	snprintf(fault->text, sizeof(fault->text), "%s", efasim_trim(text));
	return 0;
}

int efasim_fault_parse(const char *spec, struct sim_fault *fault, struct sim_error *error)
{
	return parse_span(spec, strlen(spec), fault, error);
}

int efasim_fault_parse_list(const char *list, struct sim_fault faults[SIM_MAX_FAULTS],
			    struct sim_error *error)
{
	int count = 0;

	while (list && *(list += strspn(list, "; \t\r\n"))) {
		const size_t length = strcspn(list, ";");

		if (count == SIM_MAX_FAULTS)
			return efasim_refuse(error, "there are more than %d faults",
					     SIM_MAX_FAULTS);
		if (parse_span(list, length, &faults[count++], error))
			return -EINVAL;
		list += length;
	}
	return count;
}
