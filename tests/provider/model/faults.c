// SPDX-License-Identifier: BSD-2-Clause
#include "faults.h"

#include "ends.h"
#include "hosts.h"
#include "oracle.h"

#define MAX_FAULTS 12

/* Longer than any delay, the NIC's time-out and a guard's lease together. */
#define AFTERMATH MILLISECONDS(100)

struct fault {
	char spec[128];
	bool is_set;
	bool is_for_stock; /* the stock provider is tried only by what the network does */
	int ids[MAX_HOSTS];
};

struct fault_call {
	char spec[sizeof(((struct fault *)NULL)->spec)];
	int id;
};

static struct fault faults[MAX_FAULTS];
static bool harmed[MAX_HOSTS][MAX_HOSTS];
static bool was_any_set, may_refuse_ah;

static void toggle_there(void *argument)
{
	struct fault_call *call = argument;

	if (call->id)
		OK(efasim_fault_remove(call->id));
	else
		assert_true((call->id = efasim_fault_add(call->spec)) > 0);
}

/* A fault acts only on what its own process does, so each process gets it. */
static void fault_switch(struct fault *fault, bool on)
{
	FOR_EACH_HOST(host) {
		int *id = &fault->ids[NUMBER(hosts, host)];
		struct fault_call call = { .id = *id };

		if (host->is_dead || (!host->pid && host != world->hosts) ||
		    (host->is_stock && !fault->is_for_stock))
			continue;
		memcpy(call.spec, fault->spec, sizeof(call.spec));
		CALL(host, toggle_there, &call);
		*id = on ? call.id : 0;
	}
}

__attribute__((format(printf, 2, 3))) static void fault_add(bool is_for_stock, const char *format,
							    ...)
{
	struct fault *fault = faults;
	va_list arguments;

	while (fault->is_set)
		if (++fault == faults + MAX_FAULTS)
			return;
	*fault = (struct fault){ .is_set = true, .is_for_stock = is_for_stock };
	va_start(arguments, format);
	vsnprintf(fault->spec, sizeof(fault->spec), format, arguments);
	va_end(arguments);
	note("fault %s", fault->spec);
	fault_switch(fault, true);
	was_any_set = true;
	faults_cover_new_end();
}

static void fault_lift(struct fault *fault)
{
	if (!fault->is_set)
		return;
	note("fault %s is lifted", fault->spec);
	fault_switch(fault, false);
	fault->is_set = false;
}

void faults_add_timing(void)
{
	const int amount = 100 + (int)draw(400);

	switch (draw(6)) {
	case 0:
		fault_add(true, "delay:us=%d,p=0.2", amount);
		break;
	case 1:
		fault_add(true, "late-completion:us=%d,p=0.3", amount);
		break;
	case 2:
		fault_add(true, "reorder:depth=%d", amount);
		break;
	case 3:
		fault_add(true, "link:after=%d", amount / 10);
		break;
	case 4:
		/* The data of a long-read is fetched long after its guard. */
		fault_add(true, "delay:op=read,size=1K-,us=%d", amount * 100);
		break;
	default:
		fault_add(true, "delay:us=%d,p=0.1", amount * 100);
	}
}

void faults_add_harmless(void)
{
	const int chance = 100 + (int)draw(400);

	switch (draw(12)) {
	case 0:
	case 1:
		fault_add(true, "rnr:p=0.%d", chance);
		break;
	case 2:
		fault_add(false, "exhaust:resource=pages,p=0.%d", chance);
		break;
	case 3:
		fault_add(false, "fail:call=reg_mr,errno=ENOMEM,p=0.%d", chance);
		break;
	case 4:
		fault_add(false, "fail:call=post_recv,errno=ENOMEM,p=0.%d", chance);
		break;
	case 5:
		fault_add(false, "fail:call=post_send,errno=ENOMEM,p=0.0%d", chance);
		break;
	case 6:
		fault_add(false, "unknown-sender:p=0.%d", chance);
		break;
	case 7:
		fault_add(false, "fail:call=ibv_create_ah,errno=ENOMEM,after=%d,count=%d",
			  (int)draw(3), chance / 100);
		may_refuse_ah = true;
		oracle_ahs_may_be_refused();
		break;
	default:
		faults_add_timing();
	}
}

static bool may_refuse_mr(void)
{
	for (const struct fault *fault = faults; fault < faults + MAX_FAULTS; fault++)
		if (fault->is_set &&
		    (strstr(fault->spec, "reg_mr") || strstr(fault->spec, "exhaust")))
			return true;
	return false;
}

void faults_cover_new_end(void)
{
	FOR_EACH_END(end)
		end->may_be_shallow |= !end->has_peers && may_refuse_mr();
	FOR_EACH_END(a)
		FOR_EACH_END(b)
			if (harmed[a->host->node][b->host->node])
				oracle_disturb(a, b, DISTURBED);
}

static bool has_stock(int number)
{
	FOR_EACH_HOST(host)
		if (host->node == number && host->is_stock)
			return true;
	return false;
}

/* Cuts the network between two nodes, perhaps in one direction or for one type of packet. */
static void add_partition(int from, int to)
{
	static const char *const filters[] = {
		"",
		"",
		"",
		"",
		"",
		"",
		",op=read",
		",packet=EOR",
		",packet=RECEIPT",
		",packet=CTS",
		",packet=CTSDATA",
		",packet=HANDSHAKE",
		",size=4K-",
		",packet=EAGER_TAGRTM",
	};
	const char *filter = PICK(filters), *way = one_in(2) ? ",one-way=yes" : "";
	const int after = one_in(2) ? 0 : (int)draw(12);

	/*
	 * If only the ack of stock's CTS is lost, the transfer ends before the CTS fails. Stock
	 * then fails whatever operation has that entry by now.
	 */
	if (!strcmp(filter, ",packet=CTS") && has_stock(to))
		way = "";
	fault_add(true, "partition:node=%d,peer=%d,after=%d%s%s%s", from, to, after, way, filter,
		  one_in(3) ? ",us=5000" : "");
	harmed[from][to] = true;
}

static void add_node_fault(int from)
{
	const int after = (int)draw(30), chance = 100 + (int)draw(900);

	switch (draw(world->with_gpus ? 8 : 5)) {
	case 0:
		fault_add(true, "nic-down:node=%d,after=%d,us=6000", from, after);
		break;
	case 1:
		fault_add(false, "status:node=%d,code=13,after=%d,count=3", from, after);
		break;
	case 2:
		fault_add(false, "status:node=%d,code=2,after=%d,count=1", from, after);
		break;
	case 3:
		fault_add(false, "status:node=%d,code=12,op=read,after=%d,count=2", from,
			  after / 8);
		break;
	case 4:
		fault_add(false, "fail:node=%d,call=post_send,after=%d,count=2", from, after);
		break;
	default:
		/* The nodes of one process share their GPUs. */
		fault_add(false, "fail:call=%s,p=0.0%d",
			  (const char *[]){ "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync",
					    "cuEventQuery" }[draw(3)],
			  chance);
		memset(harmed, true, sizeof(harmed));
	}
	memset(harmed[from], true, sizeof(harmed[from]));
}

void faults_add_harmful(struct host *host, struct host *peer)
{
	if (host->node != peer->node && !one_in(3))
		add_partition(host->node, peer->node);
	else
		add_node_fault(host->node);
	faults_cover_new_end();
}

void faults_cut(const struct host *host, const struct host *peer)
{
	fault_add(true, "partition:node=%d,peer=%d,after=%d,us=%d", host->node, peer->node,
		  one_in(2) ? 0 : (int)draw(4), 1000 + (int)draw(9000));
	if (one_in(2))
		fault_add(true, "partition:node=%d,peer=%d,packet=%s", host->node, peer->node,
			  one_in(3) ? "RECEIPT" : "HANDSHAKE");
	harmed[host->node][peer->node] = true;
	faults_cover_new_end();
}

void faults_silence(const struct host *host, const struct host *peer)
{
	fault_add(true, "partition:node=%d,peer=%d,op=send", host->node, peer->node);
	harmed[host->node][peer->node] = true;
	faults_cover_new_end();
}

void faults_delay_data(uint64_t delay)
{
	fault_add(true, "delay:size=1K-,us=%llu", (unsigned long long)delay);
}

void faults_hold(const struct host *host, const struct host *peer)
{
	fault_add(false, "hold:node=%d,peer=%d", host->node, peer->node);
}

void faults_lift_one(void)
{
	const uint64_t first = draw(MAX_FAULTS);

	for (uint64_t i = first; i < first + MAX_FAULTS; i++) {
		if (faults[i % MAX_FAULTS].is_set) {
			fault_lift(&faults[i % MAX_FAULTS]);
			return;
		}
	}
}

void faults_lift_all(void)
{
	for (size_t i = 0; i < MAX_FAULTS; i++)
		fault_lift(&faults[i]);
	FOR_EACH_END(end)
		end->is_stalled = false;
	note("all faults are gone, and all ends poll");
	ends_run_for(was_any_set ? AFTERMATH : MILLISECONDS(1));
	was_any_set = may_refuse_ah = false;
	memset(harmed, false, sizeof(harmed));
	oracle_calm();
}

void faults_spare_setup(bool spare)
{
	for (struct fault *fault = faults; fault < faults + MAX_FAULTS; fault++)
		if (fault->is_set &&
		    (strstr(fault->spec, "ENOMEM") || strstr(fault->spec, "exhaust")))
			fault_switch(fault, !spare);
}

bool faults_may_refuse_ah(const struct host *host)
{
	return may_refuse_ah || host->has_few_ahs;
}
