// SPDX-License-Identifier: BSD-2-Clause
#include "ends.h"

#include "buffers.h"
#include "faults.h"
#include "hosts.h"
#include "oracle.h"

#define LONGEST_TICK MILLISECONDS(40)

/* Enough to take all the packets that a stock end has buffers for. */
#define DRAINING_POLLS 32

struct address_call {
	struct end *end, *peer;
};

struct batch {
	struct end *end;
	size_t wanted, count;
	int endpoint_error;
	char text[256];
	struct fi_cq_tagged_entry entries[MAX_BATCH];
	/* Newer releases write a field past the end of the oldest headers' error entry. */
	struct fi_cq_err_entry error;
	uint64_t newer[2];
};

static void open_there(void *argument)
{
	struct end *end = *(struct end **)argument;
	const struct node *objects = &end->host->objects;
	struct fi_info *info = fi_dupinfo(objects->info);
	const size_t min_multi_receive = size_of_class(world->untagged_class);

	if (end->tx_size > info->tx_attr->size)
		end->tx_size = info->tx_attr->size;
	if (end->rx_size > info->rx_attr->size)
		end->rx_size = info->rx_attr->size;
	info->tx_attr->size = end->tx_size;
	info->rx_attr->size = end->rx_size;
	info->tx_attr->op_flags |= end->counts_deliveries ? FI_DELIVERY_COMPLETE : 0;
	OK(fi_av_open(objects->domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &end->av,
		      NULL));
	OK(fi_cq_open(objects->domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_TAGGED },
		      &end->cq, NULL));
	OK(fi_eq_open(objects->fabric, &(struct fi_eq_attr){ .size = 1024 }, &end->eq, NULL));
	OK(fi_endpoint(objects->domain, info, &end->ep, NULL));
	OK(fi_ep_bind(end->ep, &end->av->fid, 0));
	OK(fi_ep_bind(end->ep, &end->cq->fid, FI_TRANSMIT | FI_RECV));
	OK(fi_ep_bind(end->ep, &end->eq->fid, 0));
	if (end->counts_deliveries) {
		OK(fi_cntr_open(objects->domain, &(struct fi_cntr_attr){ 0 }, &end->counter, NULL));
		OK(fi_ep_bind(end->ep, &end->counter->fid, FI_WRITE));
	}
	OK(fi_setopt(&end->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &min_multi_receive,
		     sizeof(min_multi_receive)));
	OK(fi_enable(end->ep));
	OK(fi_getname(&end->ep->fid, end->name, &(size_t){ sizeof(end->name) }));
	fi_freeinfo(info);
}

struct end *end_open(struct host *host)
{
	static const size_t tx_sizes[] = { 16, 64, 256 }, rx_sizes[] = { 16, 32, 64, 128, 320 };
	struct end *end = &world->ends[world->end_count++];

	assert_true(world->end_count <= MAX_ENDS);
	*end = (struct end){ .host = host,
			     .tx_size = host->is_stock ? 256 : PICK(tx_sizes),
			     .rx_size = host->is_stock ? 256 : PICK(rx_sizes),
			     .counts_deliveries = !host->is_stock && one_in(3) };
	for (size_t i = 0; i < MAX_ENDS; i++)
		end->addresses[i] = FI_ADDR_NOTAVAIL;
	faults_spare_setup(true);
	CALL(host, open_there, &end);
	model_buffer_open(host, &end->sum, world->with_gpus && one_in(2) ? GPU : HOST, 8);
	model_buffer_mark(host, &end->sum, 0);
	faults_spare_setup(false);
	note("end %d opens on host %d, with sizes %zu and %zu%s", NUMBER(ends, end),
	     NUMBER(hosts, host), end->tx_size, end->rx_size,
	     end->counts_deliveries ? " and FI_DELIVERY_COMPLETE" : "");
	oracle_end_opened(end);
	faults_cover_new_end();
	return end;
}

static void close_endpoint_there(void *argument)
{
	struct end *end = *(struct end **)argument;

	OK(fi_close(&end->ep->fid));
	end->ep = NULL;
}

static void close_rest_there(void *argument)
{
	const struct end *end = *(struct end **)argument;

	if (end->counter)
		OK(fi_close(&end->counter->fid));
	OK(fi_close(&end->eq->fid));
	OK(fi_close(&end->cq->fid));
	OK(fi_close(&end->av->fid));
}

void end_close(struct end *end)
{
	note("end %d closes", NUMBER(ends, end));
	oracle_end_closing(end);
	CALL(end->host, close_endpoint_there, &end);
	while (!end->host->is_stock && end_poll(end, MAX_BATCH))
		;
	oracle_end_closed(end);
	CALL(end->host, close_rest_there, &end);
}

void ends_kill(struct host *host)
{
	note("host %d is killed", NUMBER(hosts, host));
	host_kill(host);
	FOR_EACH_END(end) {
		if (end->host != host || end->is_closed)
			continue;
		oracle_end_closing(end);
		oracle_end_closed(end);
	}
}

static void insert_there(void *argument)
{
	const struct address_call *call = argument;
	fi_addr_t address;

	if (fi_av_insert(call->end->av, call->peer->name, 1, &address, 0, NULL) == 1)
		call->end->addresses[NUMBER(ends, call->peer)] = address;
}

/* Counts the other hosts that the ends of @host have inserted, leaving out @except. */
static int count_inserted_hosts(const struct host *host, const struct host *except)
{
	unsigned int hosts = 0;

	FOR_EACH_END(end)
		FOR_EACH_END(peer)
			if (end->host == host && !end->is_closed && has_inserted(end, peer) &&
			    peer->host != host && peer->host != except)
				hosts |= 1U << NUMBER(hosts, peer->host);
	return __builtin_popcount(hosts);
}

/* Whether the ends have one GID and QP number, so that an AV can hold only the later one. */
static bool share_qp_number(const struct end *a, const struct end *b)
{
	return a != b && !memcmp(a->name, b->name, 18);
}

bool end_insert(struct end *end, struct end *peer)
{
	struct address_call call = { end, peer };

	if (has_inserted(end, peer))
		return true;
	/* Of a host's few AHs, one is for its own GID, and one stays free for implicit peers. */
	if (end->host->has_few_ahs && count_inserted_hosts(end->host, peer->host) >= 2)
		return false;
	FOR_EACH_END(other) {
		if (other > peer && share_qp_number(other, peer))
			return false;
		if (share_qp_number(other, peer) && has_inserted(end, other))
			end_remove(end, other);
	}
	CALL(end->host, insert_there, &call);
	end->has_peers |= has_inserted(end, peer);
	note("end %d %s end %d", NUMBER(ends, end),
	     has_inserted(end, peer) ? "inserts" : "fails to insert", NUMBER(ends, peer));
	if (!has_inserted(end, peer) && !faults_may_refuse_ah(end->host))
		fail_msg("fi_av_insert failed");
	return has_inserted(end, peer);
}

static void remove_there(void *argument)
{
	const struct address_call *call = argument;

	OK(fi_av_remove(call->end->av, &call->end->addresses[NUMBER(ends, call->peer)], 1, 0));
	call->end->addresses[NUMBER(ends, call->peer)] = FI_ADDR_NOTAVAIL;
}

void end_remove(struct end *end, struct end *peer)
{
	struct address_call call = { end, peer };

	/* Stock must hold back no message of a peer that it drops: see stock_may_mistake(). */
	for (int i = 0; end->host->is_stock && i < DRAINING_POLLS; i++)
		end_poll(end, MAX_BATCH);
	note("end %d removes end %d", NUMBER(ends, end), NUMBER(ends, peer));
	oracle_address_removed(end, peer);
	CALL(end->host, remove_there, &call);
}

static void read_endpoint_error(struct batch *batch)
{
	struct fid_eq *eq = batch->end->eq;
	struct fi_eq_err_entry error = { 0 };
	struct fi_eq_entry entry;
	uint32_t event;

	if (fi_eq_read(eq, &event, &entry, sizeof(entry), 0) != -FI_EAVAIL)
		return;
	assert_true(fi_eq_readerr(eq, &error, 0) > 0);
	assert_int_not_equal(error.err, 0);
	batch->endpoint_error = abs(error.err);
	snprintf(batch->text, sizeof(batch->text), "%s",
		 fi_eq_strerror(eq, error.prov_errno, error.err_data, NULL, 0));
}

static void poll_there(void *argument)
{
	struct batch *batch = argument;
	struct fid_cq *cq = batch->end->cq;
	const ssize_t count = fi_cq_read(cq, batch->entries, batch->wanted);

	if (count == -FI_EAGAIN) {
		read_endpoint_error(batch);
	} else if (count == -FI_EAVAIL) {
		assert_int_equal(fi_cq_readerr(cq, &batch->error, 0), 1);
		assert_int_not_equal(batch->error.err, 0);
		snprintf(batch->text, sizeof(batch->text), "%s",
			 fi_cq_strerror(cq, batch->error.prov_errno, batch->error.err_data, NULL,
					0));
	} else {
		assert_in_range(count, 1, batch->wanted);
		batch->count = (size_t)count;
	}
}

size_t end_poll(struct end *end, size_t count)
{
	struct batch batch = { .end = end, .wanted = count };

	CALL(end->host, poll_there, &batch);
	for (size_t i = 0; i < batch.count; i++)
		oracle_completion(end, &batch.entries[i]);
	if (batch.error.err)
		oracle_error(end, &batch.error, batch.text);
	if (batch.endpoint_error)
		oracle_endpoint_error(end, batch.endpoint_error, batch.text);
	count = batch.count + (batch.error.err || batch.endpoint_error);
	if (count)
		world->busy_at = world->now;
	return count;
}

void ends_tick(void)
{
	bool was_called[MAX_HOSTS] = { false };
	uint64_t step;

	FOR_EACH_END(end) {
		if (end->is_closed || end->is_stalled)
			continue;
		while (end_poll(end, MAX_BATCH))
			;
		was_called[NUMBER(hosts, end->host)] = true;
	}
	FOR_EACH_HOST(host)
		if (!was_called[NUMBER(hosts, host)])
			host_idle(host);
	step = 1 + (world->now - world->busy_at) / 16;
	world->now += step < LONGEST_TICK ? step : LONGEST_TICK;
}

void ends_run_for(uint64_t duration)
{
	world->busy_at = world->now;
	for (const uint64_t until = world->now + duration; world->now < until;)
		ends_tick();
}
