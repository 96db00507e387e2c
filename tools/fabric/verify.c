// SPDX-License-Identifier: BSD-2-Clause
/* What `efasim selftest` and `efasim doctor` ask of a device, through libfabric alone. */
#include "efakit.h"
#include "bench/measure.h"

#include <rdma/fi_atomic.h>

#define GUARD 64
#define ATOMICS 100

/* On both sides of each size at which either provider changes protocol, or a packet ends. */
static const size_t sizes[] = { 0,     1,     8,      32,     33,      4096,	4097,
				8800,  8856,  8857,   8928,   8929,    32768,	32769,
				65536, 65537, 307200, 307201, 1048575, 1048576, 16777217 };

enum kind {
	UNTAGGED,
	TAGGED_LATE,
	INJECTED,
	WRITE,
	WRITE_WITH_DATA,
	READ,
	KINDS
};

static void post(struct end *end, enum kind kind, size_t size, unsigned int seed)
{
	if (kind >= WRITE) {
		post_rma(end, kind != READ, size, 0,
			 kind == WRITE_WITH_DATA ? FI_REMOTE_CQ_DATA : 0);
	} else if (kind == INJECTED) {
		POST(end, fi_inject(end->endpoint, end->out, size, end->peer));
		data_fill(end->out, size, seed + 1);
	} else {
		post_send(end, size, 0, kind == TAGGED_LATE);
	}
}

/* Data is checked as soon as a completion has promised it. */
static void pass(struct end *end, enum kind kind, size_t size, unsigned int seed)
{
	static const char *const names[] = { "an untagged message",
					     "an unexpected tagged message",
					     "an inject",
					     "a write",
					     "a write with CQ data",
					     "a read" };
	const bool gets_data = end->first == (kind == READ);

	data_fill(gets_data ? end->in : end->out, size, seed + gets_data);
	data_fill(end->in + size, GUARD, 0);
	if (gets_data && (kind == UNTAGGED || kind == INJECTED))
		post_receive(end, size, 0, false, 0);
	pair_meet(end);
	if (end->first)
		post(end, kind, size, seed);
	if (kind == TAGGED_LATE)
		pair_meet(end);
	if (gets_data && kind == TAGGED_LATE)
		post_receive(end, size, 0, true, 0);
	await(end, end->first ? kind != INJECTED : kind != WRITE && kind != READ);
	if (kind == WRITE)
		pair_meet(end);
	if (gets_data &&
	    (!data_is_right(end->in, size, seed) || !data_is_right(end->in + size, GUARD, 0))) {
		fprintf(stderr, "measure: %s of %zu bytes has wrong data\n", names[kind], size);
		exit(1);
	}
	pair_meet(end);
}

static bool applies(enum kind kind, size_t size, bool has_rma)
{
	if (kind >= WRITE)
		return has_rma;
	/* An inject has no descriptor to say that it is from a GPU. The size is what stock takes
	 * too. */
	if (kind == INJECTED)
		return settings.gpu < 0 && size <= (settings.tagged ? 4096 : 32);
	return settings.tagged || (kind == UNTAGGED && size <= 8800);
}

/* Swaps one pattern after another into the peer's memory, and gets each back with the next. */
static void pass_atomics(struct end *end)
{
	data_fill(end->in, 64, 0);
	pair_meet(end);
	for (unsigned int i = 0; end->first && i < ATOMICS; i++) {
		data_fill(end->out, 64, i + 1);
		POST(end, fi_fetch_atomic(end->endpoint, end->out, 8, end->descriptor, end->in,
					  end->descriptor, end->peer, end->other.in, end->other.key,
					  FI_UINT64, FI_ATOMIC_WRITE, &end->sends[0]));
		await(end, 1);
		MUST(!data_is_right(end->in, 64, i));
	}
	pair_meet(end);
	MUST(!end->first && !data_is_right(end->in, 64, ATOMICS));
}

/* Of the end's NIC and the chosen GPU, as far as the provider tells. */
static const char *path_of(const struct end *end)
{
	struct efakit_domain_ops *ops;

	if (settings.gpu < 0)
		return "host memory";
	if (fi_open_ops(&end->domain->fid, EFAKIT_DOMAIN_OPS, 0, (void **)&ops, NULL))
		return "GPU memory";
	return ops->is_reachable(end->mr) ? "GPUDirect" : "bounce buffers";
}

void verify(void)
{
	const size_t count = sizeof(sizes) / sizeof(*sizes);
	const bool has_rma = strcmp(settings.operation, "send") != 0;
	static struct end end;
	unsigned int checked = 0;

	settings.largest = sizes[count - 1] + GUARD;
	pair_start(&end);
	pair_connect(&end);
	for (size_t i = 0; i < count * KINDS; i++)
		if (applies((enum kind)(i % KINDS), sizes[i / KINDS], has_rma))
			pass(&end, (enum kind)(i % KINDS), sizes[i / KINDS], 2 * ++checked);
	if (end.info->caps & FI_ATOMIC && has_rma) {
		pass_atomics(&end);
		checked += ATOMICS;
	}
	printf(end.first || settings.meet ? "%u operations checked, %s\n" : "", checked,
	       path_of(&end));
	pair_finish(&end);
}

void probe(void)
{
	static struct end end;
	struct efakit_domain_ops *ops;
	const char *reason = "";
	uint32_t version;

	end_open(&end, 0);
	version = end.info->fabric_attr->prov_version;
	printf("%s %u.%u on libfabric %u.%u", FI_MAJOR(version) >= 1000 ? "efakit" : "stock",
	       FI_MAJOR(version), FI_MINOR(version), FI_MAJOR(fi_version()),
	       FI_MINOR(fi_version()));
	if (settings.gpu >= 0 &&
	    !fi_open_ops(&end.domain->fid, EFAKIT_DOMAIN_OPS, 0, (void **)&ops, NULL))
		ops->p2p_verdict(end.domain, FI_HMEM_CUDA, (int)settings.gpu, &reason);
	printf(", %s%s%s\n", path_of(&end), reason && *reason ? ": " : "", reason ? reason : "");
	end_close(&end);
}
