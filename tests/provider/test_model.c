// SPDX-License-Identifier: BSD-2-Clause
/*
 * Random operations, kinds of memory, profiles and faults on 2 to 8 nodes, against a plain model.
 * The nodes share one process and a virtual clock, so a seed repeats its run exactly.
 *
 * Every operation ends in exactly one completion, and success means right data. Messages of one
 * sender and tag arrive in order, at most once, and at least once if their send succeeded. Nothing
 * fails unless a fault can make it, and once the faults are gone everything works again.
 *
 * EFAKIT_SEEDS=FIRST-LAST chooses the seeds.
 */
#include "support/node.h"

#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define MOST_ENDS 8
#define OPERATIONS 60
#define VIRTUAL_SECONDS 30
#define MOST_RECORDS (2 * OPERATIONS + 2 * MOST_ENDS * MOST_ENDS)

enum kind {
	SEND,
	RECEIVE,
	WRITE,
	READ,
	FETCH_ADD,
	KINDS
};

static const size_t sizes[] = { 8, 40, 4000, 8900, 30000, 70000, 330000, MIB + 8 };

static struct record {
	struct fi_context2 context;
	enum kind kind;
	int from, to; /* sender and receiver, or initiator and target */
	uint64_t tag; /* the tag is the index in sizes[] */
	size_t size;
	struct buffer local, remote;

	int completions, error;
} records[MOST_RECORDS], *next_record;

static struct node ends[MOST_ENDS];
static struct buffer sums[MOST_ENDS];
static int end_count;
static bool may_fail;
static uint64_t state;
static double deadline;

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is being declared
#define FOR_EACH_RECORD(name) for (struct record *name = records; name < next_record; name++)

static uint64_t draw(uint64_t below)
{
	state = state * 6364136223846793005 + 1442695040888963407;
	return (state >> 33) % below;
}

static uint64_t number_of(const struct record *record)
{
	return (uint64_t)(record - records);
}

static uint64_t first_word(const struct buffer *buffer)
{
	uint64_t word;

	copy_bytes(&word, buffer->bytes, sizeof(word));
	return word;
}

static struct buffer buffer_at(int end, enum memory least, size_t size)
{
	static const enum memory memories[] = { UNREGISTERED, HOST, HOST, GPU, GPU, GPU_MANAGED };

	node = ends[end];
	use_gpu((int)draw(2));
	return buffer_open(memories[least + draw(COUNT_OF(memories) - least)], size);
}

/* A buffer holds the number of its record, and then a pattern. */
static void fill(const struct buffer *buffer, uint64_t number)
{
	copy_bytes(buffer->bytes, &number, 8);
	buffer_fill(buffer, 8, buffer->size - 8, number);
}

static void check(const struct buffer *buffer, uint64_t number)
{
	assert_int_equal(first_word(buffer), number);
	buffer_check(buffer, 8, buffer->size - 8, number);
}

static struct record *add(enum kind kind, int from, int to, uint64_t tag)
{
	struct record *record = next_record++;

	*record = (struct record){ .kind = kind,
				   .from = from,
				   .to = to,
				   .tag = tag,
				   .size = kind == FETCH_ADD ? 8 : sizes[tag] };
	record->local = buffer_at(kind == RECEIVE ? to : from, UNREGISTERED, record->size);
	fill(&record->local, kind == SEND || kind == WRITE ? number_of(record) :
			     kind == FETCH_ADD		   ? 1 :
							     UINT32_MAX);
	if (kind == WRITE || kind == READ) {
		record->remote = buffer_at(to, HOST, record->size);
		fill(&record->remote, kind == READ ? number_of(record) : UINT32_MAX);
	}
	return record;
}

static void collect(void)
{
	while (completions_pending()) {
		const struct completion outcome = await_any();
		struct record *record = outcome.entry.op_context;

		assert_int_equal(record->completions++, 0);
		record->error = outcome.entry.err;
		if (record->error && record->error != FI_ECANCELED && !may_fail)
			fail_msg("record %d of kind %d failed: %s", (int)number_of(record),
				 record->kind, outcome.text);
		if (record->kind == RECEIVE && !record->error)
			assert_int_equal(outcome.entry.len, record->size);
		/* The operation has completed, so its data must have arrived. */
		if (record->kind == WRITE && !record->error)
			check(&record->remote, number_of(record));
		if (record->kind == READ && !record->error)
			check(&record->local, number_of(record));
	}
}

static ssize_t try_post(struct record *record)
{
	const struct buffer *target =
		record->kind == FETCH_ADD ? &sums[record->to] : &record->remote;
	const struct fi_rma_iov range = { (uintptr_t)target->bytes, record->size,
					  target->mr ? fi_mr_key(target->mr) : 0 };
	const size_t cut = draw(2) ? record->size : draw(record->size);
	const struct iovec iov[] = { { record->local.bytes, cut },
				     { record->local.bytes + cut, record->size - cut } };
	const size_t count = cut < record->size ? 2 : 1;
	void *descs[] = { record->local.desc, record->local.desc };
	struct fid_ep *from = ends[record->from].ep;
	const fi_addr_t to = (fi_addr_t)record->to;

	switch (record->kind) {
	case SEND:
		return fi_tsendmsg(
			from,
			&(struct fi_msg_tagged){ iov, descs, count, to, record->tag, 0, record, 0 },
			(uint64_t[]){ 0, 0, FI_DELIVERY_COMPLETE,
				      record->size <= 4096 ? FI_INJECT : FI_MORE }[draw(4)]);
	case RECEIVE:
		return fi_trecvv(ends[record->to].ep, iov, descs, count, (fi_addr_t)record->from,
				 record->tag, 0, record);
	case WRITE:
		return fi_writemsg(
			from, &(struct fi_msg_rma){ iov, descs, count, to, &range, 1, record, 0 },
			FI_DELIVERY_COMPLETE);
	case READ:
		return fi_readmsg(
			from, &(struct fi_msg_rma){ iov, descs, count, to, &range, 1, record, 0 },
			0);
	default:
		return fi_fetch_atomic(from, record->local.bytes, 1, descs[0], record->local.bytes,
				       descs[0], to, range.addr, range.key, FI_UINT64, FI_SUM,
				       record);
	}
}

static void post(struct record *record)
{
	ssize_t status;

	while ((status = try_post(record)) == -FI_EAGAIN)
		collect();

	/* An inject is refused if its copy fails. */
	if (status) {
		assert_true(may_fail && record->kind != RECEIVE);
		record->completions = 1;
		record->error = (int)-status;
	}
}

static bool same_stream(const struct record *a, const struct record *b)
{
	return a->from == b->from && a->to == b->to && a->tag == b->tag;
}

/* Sends and receives are each posted in the order of their records, but independently. */
static void post_all(struct record *first)
{
	struct record *cursors[2] = { first, first };

	while (cursors[0] < next_record || cursors[1] < next_record) {
		const bool receives = draw(2);
		struct record **cursor = &cursors[receives];

		if (*cursor < next_record && ((*cursor)++->kind == RECEIVE) == receives)
			post(*cursor - 1);
		if (!draw(4))
			collect();
	}
}

/* Whether all but receives have ended, and as many receives as sends have succeeded. */
static bool is_settled(void)
{
	FOR_EACH_RECORD(record) {
		int owed = 0;

		if (record->kind != RECEIVE && !record->completions)
			return false;
		FOR_EACH_RECORD(other)
			if (record->kind == SEND && same_stream(record, other))
				owed += other->kind == SEND ?
						!other->error :
						-(other->kind == RECEIVE && other->completions);
		if (owed > 0)
			return false;
	}
	return true;
}

static void check_messages(void)
{
	FOR_EACH_RECORD(record) {
		uint64_t number;

		if (record->kind != RECEIVE || record->error)
			continue;
		number = first_word(&record->local);
		assert_true(number < number_of(next_record) && records[number].kind == SEND &&
			    same_stream(record, &records[number]));
		check(&record->local, number);
		/* Each receive follows its send, and can get a later one only if some were lost. */
		assert_true(may_fail ? number >= number_of(record) - 1 :
				       number == number_of(record) - 1);
		FOR_EACH_RECORD(later)
			if (later > record && later->kind == RECEIVE && !later->error &&
			    same_stream(record, later))
				assert_true(first_word(&later->local) > number);
	}
}

static void check_sum(int end)
{
	const uint64_t sum = first_word(&sums[end]);
	uint64_t fetched = 0, successes = 0, attempts = 0;

	FOR_EACH_RECORD(record) {
		if (record->kind != FETCH_ADD || record->to != end)
			continue;
		attempts++;
		if (record->error)
			continue;
		successes++;
		assert_true(first_word(&record->local) < sum &&
			    !(fetched >> first_word(&record->local) & 1));
		fetched |= 1ULL << first_word(&record->local);
	}
	assert_in_range(sum, successes, attempts);
}

static void add_fault(const char *format, uint64_t number)
{
	char spec[128];

	// NOLINTNEXTLINE(clang-diagnostic-format-nonliteral)
	snprintf(spec, sizeof(spec), format, (int)number);
	printf("fault %s\n", spec);
	OK(efasim_fault(spec));
}

static void add_faults(void)
{
	static const char *const harmless[] = { "delay:us=%d,p=0.2",
						"late-completion:us=%d,p=0.3",
						"reorder:depth=%d",
						"rnr:p=0.%d",
						"link:after=%d",
						"exhaust:resource=pages,p=0.%d",
						"fail:call=reg_mr,errno=ENOMEM,p=0.%d",
						"fail:call=post_recv,errno=ENOMEM,p=0.%d",
						"fail:call=post_send,errno=ENOMEM,p=0.0%d" };
	static const char *const harmful[] = { "nic-down:node=1,after=%d,us=6000",
					       "partition:node=0,peer=1,after=%d,us=9000",
					       "partition:node=1,one-way=yes,after=%d,us=5000",
					       "status:code=13,after=%d,count=3",
					       "status:code=2,after=%d,count=1",
					       "status:code=12,op=read,after=%d,count=2",
					       "fail:call=post_send,after=%d,count=2",
					       "fail:call=cuMemcpyHtoDAsync,p=0.0%d",
					       "fail:call=cuMemcpyDtoHAsync,p=0.0%d",
					       "fail:call=cuEventQuery,after=%d,count=1" };

	for (uint64_t left = draw(4); left; left--)
		add_fault(harmless[draw(COUNT_OF(harmless))], 100 + draw(400));
	may_fail = !draw(3);
	if (may_fail)
		add_fault(harmful[draw(COUNT_OF(harmful))], draw(150));
}

static void open_ends(void)
{
	for (int i = 0; i < end_count; i++) {
		ends[i] = (struct node){ .caps = ALL_CAPS | FI_HMEM,
					 .nic = i,
					 .threading = draw(2) ? FI_THREAD_DOMAIN : FI_THREAD_SAFE };
		node_open(&ends[i]);
		sums[i] = buffer_at(i, HOST, 8);
		fill(&sums[i], 0);
	}
	for (int i = 0; i < end_count * end_count; i++)
		node_insert(&ends[i / end_count], ends[i % end_count].name);
}

static void close_ends(void)
{
	/* The target of an emulated read has no completion that says when its NIC is done. */
	progress_for(0.005);
	for (int i = 0; i < end_count; i++)
		buffer_close(&sums[i]);
	FOR_EACH_RECORD(record) {
		buffer_close(&record->local);
		if (record->remote.bytes)
			buffer_close(&record->remote);
	}
	for (int i = 0; i < end_count; i++)
		node_close(&ends[i]);
	assert_int_equal(efasim_counter("mr.bytes"), 0);
}

static void collect_in_time(void)
{
	collect();
	if (seconds_now() < deadline)
		return;
	FOR_EACH_RECORD(record)
		if (!record->completions || record->error)
			fprintf(stderr,
				"record %d: kind %d, %d to %d, %zu bytes in memory %d: %s\n",
				(int)number_of(record), record->kind, record->from, record->to,
				record->size, record->local.memory,
				record->error ? fi_strerror(record->error) : "waiting");
	fail_msg("some operations never ended");
}

static void settle(void)
{
	while (!is_settled())
		collect_in_time();
}

static void run_seed(void)
{
	struct record *recovery;

	next_record = records;
	open_ends();
	deadline = seconds_now() + VIRTUAL_SECONDS;
	for (int i = 0; i < OPERATIONS; i++) {
		/* A few pairs carry most of the traffic, so their operations overlap. */
		const int from = (int)draw(draw(2) ? 2 : (uint64_t)end_count),
			  to = (int)draw(draw(2) ? 2 : (uint64_t)end_count);
		const enum kind kind = (enum kind)draw(KINDS);
		const uint64_t tag = draw(draw(3) ? 6 : COUNT_OF(sizes));

		add(kind == RECEIVE ? SEND : kind, from, to, tag);
		if (kind <= RECEIVE)
			add(RECEIVE, from, to, tag);
	}
	add_faults();
	post_all(records);
	/* While faults last, a failed message may hold up a later one. */
	for (const double until = seconds_now() + 0.05;
	     !is_settled() && (!may_fail || seconds_now() < until);)
		collect_in_time();
	efasim_fault_clear();
	settle();
	/* A packet that was lost may have yet to time out, which fails all that waits for its peer.
	 */
	progress_for(0.005);
	/* The busiest pairs each pass one more message, with a tag that nothing else has. */
	recovery = next_record;
	for (int i = 0; i < 8; i++) {
		struct record *record = add(i % 2 ? RECEIVE : SEND, i / 4, i / 2 % 2, 0);

		record->tag = COUNT_OF(sizes);
	}
	post_all(recovery);
	settle();
	for (; recovery < next_record; recovery++)
		assert_int_equal(recovery->error, 0);
	FOR_EACH_RECORD(record) {
		if (!record->completions)
			OK(fi_cancel(&ends[record->to].ep->fid, record));
		while (!record->completions)
			collect_in_time();
	}
	check_messages();
	for (int i = 0; i < end_count; i++)
		check_sum(i);
	close_ends();
}

/* Nodes may differ in what their NICs can do, though not in their limits. */
static void choose_profiles(void)
{
	static const char *const nics[] = {
		"",
		"rdma_write = no\nunsolicited_write = no",
		"rdma_read = no\nrdma_write = no\nunsolicited_write = no",
		"part = 0xefa0\nrdma_write = no\nunsolicited_write = no",
	};
	static const char *const limits[] = { "", "", "send_queue = 8\nreceive_queue = 16",
					      "rdma_size = 64K\nmtu = 4608" };
	const char *limit = limits[draw(COUNT_OF(limits))], *nic = nics[draw(COUNT_OF(nics))];
	const bool mixed = !draw(3);
	char list[MOST_ENDS * PATH_MAX], *next = list;

	for (int i = 0; i < end_count; i++) {
		const char *path = next + (i > 0);
		FILE *profile;

		next += sprintf(next, "%s%s/model-%d.ini", i ? "," : "", getenv("EFASIM_CLUSTER"),
				i);
		profile = fopen(path, "w");
		fprintf(profile,
			"[profile]\nformat = 1\nbase = p5\n[timing]\ntimeout_ms = 2\n[nic]\ncount = 1\n%s\n[limits]\n%s\n",
			mixed ? nics[draw(COUNT_OF(nics))] : nic, limit);
		fclose(profile);
	}
	setenv("EFASIM_PROFILE", list, 1);
}

static void set_number(const char *variable, uint64_t number)
{
	char text[24];

	snprintf(text, sizeof(text), "%llu", (unsigned long long)number);
	setenv(variable, text, 1);
}

/* A child has nodes of its own, so it reads its settings afresh. */
static void become_seed(uint64_t seed)
{
	static const char *const gpus[] = { "",
					    "no-p2p:gpu=1",
					    "no-p2p:gpu=1;no-gdrcopy",
					    "no-gdrcopy",
					    "no-p2p:node=0;no-dmabuf",
					    "bar1:bytes=3M" };

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	alarm(time_limit());
	state = seed * 0x9e3779b97f4a7c15;
	end_count = 2 + (int)draw(MOST_ENDS - 1);
	choose_profiles();
	setenv("EFASIM_FAULT", gpus[draw(COUNT_OF(gpus))], 1);
	set_number("EFASIM_IN_PROCESS", (uint64_t)end_count);
	set_number("EFASIM_SEED", seed);
	run_seed();
	exit(efasim_counter("check.findings") != 0);
}

static void random_operations_under_random_faults_match_the_model(void)
{
	const char *range = getenv("EFAKIT_SEEDS");
	char *rest = "-100";
	const uint64_t first = range ? strtoull(range, &rest, 10) : 1,
		       last = *rest ? strtoull(rest + 1, NULL, 10) : first;
	struct fi_info *none;

	if (first > last)
		fail_msg("EFAKIT_SEEDS=%s names no seed", range);
	/* Loading the providers takes longer than a seed does, so the children inherit them. */
	assert_int_equal(fi_getinfo(fi_version(), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &none), 0);
	fi_freeinfo(none);
	if (first != last)
		assert_non_null(freopen("/dev/null", "w", stdout));
	for (uint64_t seed = first; seed <= last; seed++) {
		int status;

		/* Each seed has its own limit. */
		alarm(2 * time_limit());
		if (!fork_or_fail())
			become_seed(seed);
		wait(&status);
		if (status)
			fail_msg("repeat it with: EFAKIT_SEEDS=%llu test_model random",
				 (unsigned long long)seed);
	}
}

static const struct scenario scenarios[] = {
	ALONE(random_operations_under_random_faults_match_the_model,
	      .environment = "EFASIM_IN_PROCESS=1 EFASIM_CHECK=yes"),
};

RUN_SCENARIOS(scenarios)
