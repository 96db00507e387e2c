// SPDX-License-Identifier: BSD-2-Clause
/*
 * A Promela model of long_read.c and long_cts.c, which checks delivery rules 1, 2 and 4.
 * tests/checks/spin runs it, and lists the switches that take out one fix each.
 *
 * A sender makes SENDS sends, one after another and by either protocol, from one buffer. Send n
 * fills the buffer with n and is matched by receive n, at any time. Up to FAULTS things go wrong.
 * Both ends are efakit, unless STOCK_RECEIVER or STOCK_SENDER is 1.
 *
 * The model leaves out runts, READ_NACK, delivery complete, RMA, shm, later CTS windows, the wrap
 * of message ids, and stock's own faults: a stock sender never gives up, and a stock receiver is
 * as careful with its ids as efakit is. A packet's CQE comes as soon as the packet is posted.
 */
#define BOTH_EFAKIT (!STOCK_RECEIVER && !STOCK_SENDER)
#define NONE 255

/*
 * A packet is its type, the id that it is looked up by, and the number of the send that it stems
 * from. The network delays and reorders without limit. A packet that nothing takes stays in it.
 * MESSAGE_ERROR stands for a PEER_ERROR with SUBJECT_MESSAGE.
 */
mtype = { RTM, FILLER, CTS, CTSDATA, EOR, PEER_ERROR, MESSAGE_ERROR };
#define CAPACITY (4 * SENDS + FAULTS)
chan network = [CAPACITY] of { mtype, byte, byte };
byte faults;
#define FAULT faults > 0 -> faults--

mtype = { LONG_READ, LONG_CTS, PENDING, SUCCEEDED, FAILED };
typedef message {
	mtype protocol, send, receive;
	byte send_id, receive_id, seen;
	bit connid, may_have_arrived, is_acknowledged
};
message messages[SENDS];
#define this messages[n]
#define SEEN(type) (1 << (type == FILLER -> RTM : type))
byte buffer = NONE, guard = NONE;
bit connid, receiver_is_gone, endpoint_error;
byte next_rx_id[2]; /* The receiver has a peer for each connid. Send n has message id n. */
byte doubted = NONE; /* This is the newest message id that a stock receiver may have missed. */

/* The assertions have names, so that spin's report says which of them failed. */
hidden byte rule1_right_bytes, rule2_no_silent_loss, rule4_id_is_unique, rule4_stock_can_take_it;
hidden byte nothing_is_stuck, network_has_room;
#define PROMISE(name, condition) name = (condition); assert(name)

/* One clock counts all timers down. It may tick between any two steps, or not for a long time. */
#define LEASE 2
byte timers[4]; /* So SENDS is at most 3. */
#define lease_left timers[3] /* The sender starts this timer when it clears the guard. */
#define read_left timers[n] /* A receive starts this timer when it posts its reads. */
#define TICK(i) timers[i] = (timers[i] > 0 -> timers[i] - 1 : 0)

active proctype clock()
{
	do
	:: d_step { timers[0] + timers[1] + timers[2] + timers[3] > 0 ->
		TICK(0); TICK(1); TICK(2); TICK(3) }
	od
}

/*
 * Each end has SENDS transfer ids for each connid. transfer_create() is taken at its worst: its
 * counter has always just come round, so it gives the lowest id that is neither live nor a
 * tombstone.
 */
bit id_is_taken[4 * SENDS];
#define SENDER_IDS(connid) (connid * SENDS)
#define RECEIVER_IDS(connid) ((2 + connid) * SENDS)

inline transfer_create(id, first)
{
	id = first;
	do
	:: id_is_taken[id] -> id++
	:: else -> break
	od;
	id_is_taken[id] = true
}

inline transfer_free(id, peer_may_hold_it, is_stock)
{
	id_is_taken[id] = (peer_may_hold_it) && (is_stock || !NO_TOMBSTONES)
}

/* A packet finds its transfer by id. A reply from an efakit peer must match the message id too. */
#define CHECKS_MSG_ID(type) (BOTH_EFAKIT && type != CTSDATA && !NO_MSG_ID_CHECK)
#define HAS_COME(type, id) \
	(CHECKS_MSG_ID(type) -> network??[type, eval(id), eval(n)] : network??[type, eval(id), _])

inline transfers_find(type, id)
{
	if
	:: CHECKS_MSG_ID(type) -> network??type, eval(id), eval(n)
	:: else ->
		network??type, eval(id), origin;
		PROMISE(rule4_id_is_unique, origin == n);
		origin = 0
	fi
}

inline arrive(type, id)
{
	PROMISE(network_has_room, len(network) < CAPACITY);
	/* Stock cannot take a PEER_ERROR, a second packet with one message id, or a second reply. */
	PROMISE(rule4_stock_can_take_it, BOTH_EFAKIT ||
		(type != PEER_ERROR && type != MESSAGE_ERROR && !(this.seen & SEEN(type))));
	this.seen = this.seen | (BOTH_EFAKIT -> 0 : SEEN(type));
	network!!type, id, n
}

/* A packet that times out may have arrived, because only its acknowledgement may be lost. */
mtype = { ACKNOWLEDGED, TIMED_OUT, NOT_SENT };
inline post(type, id, may_fail)
{
	if
	:: arrive(type, id); outcome = ACKNOWLEDGED
	:: may_fail && FAULT; outcome = TIMED_OUT
	:: may_fail && FAULT; arrive(type, id); outcome = TIMED_OUT
	fi
}

/*
 * This is control_send() with control_resend_parked(). An efakit peer is sent a packet again until
 * it is acknowledged, so a loss is only a delay, and a lost acknowledgement makes a repeat.
 */
inline control_send(type, id)
{
	if
	:: BOTH_EFAKIT || REPEATS_TO_STOCK ->
		arrive(type, id);
		if
		:: FAULT; arrive(type, id)
		:: skip
		fi
	:: else -> post(type, id, true)
	fi
}

/* This is order_note_gap() with order_fill_gaps(), for an RTM that was not acknowledged. */
inline order_note_gap()
{
	if
	:: !NO_FILLERS && (BOTH_EFAKIT || outcome == NOT_SENT || FILLER_AFTER_TIMEOUT) ->
		control_send(FILLER, n)
	:: else
	fi;
	doubted = (STOCK_RECEIVER && outcome == TIMED_OUT && !NO_RECEIPT_REQUEST -> n : doubted)
}

/* The sender asks a stock receiver for the receipt of a later id, and may tire of waiting. */
active proctype resync_try_ask()
{
	do
	:: d_step { doubted != NONE && next_rx_id[connid] > doubted -> doubted = NONE }
	:: d_step { doubted != NONE -> doubted = NONE; endpoint_error = true }
	od
}

#define STAYS_PENDING (STOCK_RECEIVER && !NO_STAYING_PENDING)

proctype sender()
{
	byte n, origin;
	mtype outcome;
	bool has_peer_id;

start:	atomic {
		n < SENDS && !endpoint_error && !receiver_is_gone;
		if
		:: this.protocol = LONG_READ; guard = n
		:: this.protocol = LONG_CTS
		fi;
		buffer = n;
		this.send = PENDING;
		this.connid = connid;
		transfer_create(this.send_id, SENDER_IDS(connid));

		/* This is long_read_send_requests() or long_cts_send_request(). */
		if
		:: post(RTM, n, !STOCK_SENDER)
		:: !STOCK_SENDER && FAULT; outcome = NOT_SENT /* Removal finds it held back by RNR. */
		fi;
		this.may_have_arrived = outcome != NOT_SENT;
		if
		:: outcome == ACKNOWLEDGED -> this.is_acknowledged = true
		:: outcome == TIMED_OUT && this.protocol == LONG_READ && STAYS_PENDING ->
			order_note_gap()
		:: else -> order_note_gap(); goto give_up
		fi;
		outcome = 0
	}
	do
	/* These are long_read_on_eor(), flow_on_cts() and flow_send_data(). */
	:: atomic { this.protocol == LONG_READ && HAS_COME(EOR, this.send_id) ->
		transfers_find(EOR, this.send_id); this.send = SUCCEEDED; goto complete }
	:: atomic { this.protocol == LONG_CTS && HAS_COME(CTS, this.send_id) ->
		transfers_find(CTS, this.send_id); has_peer_id = true }
	:: atomic { has_peer_id ->
		post(CTSDATA, this.receive_id, !STOCK_SENDER);
		if
		:: outcome == TIMED_OUT -> goto give_up
		:: else -> this.send = SUCCEEDED; goto complete
		fi }
	/* This is reply_on_peer_error(). */
	:: atomic { HAS_COME(PEER_ERROR, this.send_id) ->
		transfers_find(PEER_ERROR, this.send_id); goto withdraw }
	/* transfers_abort() is called for a probe that times out, and for fi_av_remove(). */
	:: atomic { !STOCK_SENDER && !STAYS_PENDING && FAULT; goto give_up }
	/* The receiver closes, and a probe finds no such QP or a packet shows a new connid. */
	:: atomic { FAULT; receiver_is_gone = true; goto withdraw }
	/* The endpoint closes, which destroys its QP, and another opens with a new connid. */
	:: atomic { connid == 0 && FAULT;
		connid = 1; next_rx_id[1] = n + 1; doubted = NONE; this.send = FAILED; goto complete }
	od;

give_up: atomic {
		/* This is reply_send_failure(). */
		if
		:: BOTH_EFAKIT && has_peer_id -> control_send(PEER_ERROR, this.receive_id)
		:: BOTH_EFAKIT && !has_peer_id && this.is_acknowledged ->
			control_send(MESSAGE_ERROR, n)
		:: else
		fi;
withdraw:	lease_left = (guard == n && BOTH_EFAKIT && !NO_LEASE_WAIT -> LEASE : 0);
		guard = NONE;
		outcome = 0
	}
	atomic {
		lease_left == 0 -> this.send = FAILED;

		/* This is transfer_complete(). The application overwrites its buffer at once. */
complete:	buffer = NONE;
		guard = NONE;
		transfer_free(this.send_id, this.send == FAILED && this.may_have_arrived, STOCK_SENDER);
		has_peer_id = false;
		outcome = 0;
		n++;
		goto start
	}
}

/* An RDMA read names the qkey of the sender's QP, so it fails once that QP has been destroyed. */
#define SENDER_IS_GONE (connid != this.connid)
#define READS_GUARD (BOTH_EFAKIT && !NO_GUARD)

proctype receiver(byte n)
{
	byte origin, bytes = NONE;
	mtype outcome;
	bool has_read_data, has_read_guard;

	{
		/* Messages pass in the order of their ids. A filler may overtake its own RTM. */
		atomic {
			this.send && next_rx_id[this.connid] == n &&
				(network??[RTM, eval(n), _] || network??[FILLER, eval(n), _]);
			next_rx_id[this.connid]++;
			if
			:: network??RTM, eval(n), _
			:: network??FILLER, eval(n), _ -> goto done
			fi
		}
		/* This is message_accept(), whenever the application posts a receive that matches. */
		atomic {
			this.receive = PENDING;
			transfer_create(this.receive_id, RECEIVER_IDS(this.connid));
			if
			:: this.protocol == LONG_READ -> read_left = (READS_GUARD -> LEASE : 0)
			:: else -> /* This is flow_send_cts(). */
				post(CTS, this.send_id, true);
				if
				:: outcome == TIMED_OUT -> goto give_up
				:: else -> outcome = 0
				fi
			fi
		}
		do
		/* rdma_move() posts the reads, and the NIC serves them in either order. */
		:: d_step { this.protocol == LONG_READ && !has_read_data && !SENDER_IS_GONE ->
			bytes = buffer; has_read_data = true }
		:: atomic { this.protocol == LONG_READ && READS_GUARD && !has_read_guard &&
			    !SENDER_IS_GONE ->
			if
			:: guard == n -> has_read_guard = true
			:: else -> goto give_up
			fi }
		/* The guard vouches for reads that end within half a lease, or is read once more. */
		:: atomic { has_read_data && (has_read_guard || !READS_GUARD) ->
			if
			:: !READS_GUARD || NO_SECOND_READ || read_left >= LEASE / 2
			:: !SENDER_IS_GONE && guard == n
			:: else -> goto give_up
			fi;
			control_send(EOR, this.send_id); goto succeed }
		/* This is flow_on_ctsdata(). A packet holds what the buffer held when it was posted. */
		:: atomic { this.protocol == LONG_CTS && HAS_COME(CTSDATA, this.receive_id) ->
			network??CTSDATA, eval(this.receive_id), bytes; goto succeed }
		/* These are reply_on_peer_error() and message_resume(). */
		:: atomic { HAS_COME(PEER_ERROR, this.receive_id) ->
			transfers_find(PEER_ERROR, this.receive_id); goto fail }
		:: atomic { network??MESSAGE_ERROR, eval(n), _ -> goto fail }
		:: atomic { BOTH_EFAKIT && network??[FILLER, eval(n), _] ->
			network??FILLER, eval(n), _; goto give_up }
		/* This is reply_no_such_transfer() at the sender. */
		:: atomic { BOTH_EFAKIT && !SENDER_IS_GONE && this.send != PENDING &&
			    network??[CTS, _, eval(n)] ->
			network??CTS, _, eval(n); control_send(PEER_ERROR, this.receive_id) }
		/* A read or a probe times out, or fi_av_remove() is called for the sender. */
		:: atomic { FAULT; goto give_up }
		:: atomic { REMOVAL_FORGETS_IDS && FAULT; next_rx_id[this.connid] = 0; goto give_up }
		/* A read or a probe finds no such QP. */
		:: atomic { SENDER_IS_GONE -> goto fail }
		od;

succeed:	atomic {
			PROMISE(rule1_right_bytes, bytes == n);
			this.receive = SUCCEEDED;
			goto complete;

			/* This is reply_send(). An EOR is all that can release a stock sender. */
give_up:		if
			:: BOTH_EFAKIT -> control_send(PEER_ERROR, this.send_id)
			:: STOCK_SENDER && this.protocol == LONG_READ -> control_send(EOR, this.send_id)
			:: else
			fi;
fail:			this.receive = FAILED;
complete:		transfer_free(this.receive_id, this.receive == FAILED, STOCK_RECEIVER);
			/* Dead variables are cleared, here and elsewhere, to save states. */
			read_left = 0; bytes = 0; outcome = 0; has_read_data = 0; has_read_guard = 0
		}
	} unless { receiver_is_gone };
done:	skip
}

/* This starts both ends, and judges each state in which all is quiet. */
init
{
	byte n;

	atomic {
		select (faults : 0 .. FAULTS);
		run sender();
		for (n : 0 .. SENDS - 1) { run receiver(n) }
	}
	timeout;
	d_step {
		for (n : 0 .. SENDS - 1) {
			PROMISE(rule2_no_silent_loss, !this.is_acknowledged || this.receive == SUCCEEDED ||
				this.receive == FAILED || this.send == FAILED || endpoint_error ||
				receiver_is_gone);
			PROMISE(nothing_is_stuck, !BOTH_EFAKIT ||
				(this.send != PENDING && (this.receive != PENDING || receiver_is_gone)))
		}
		skip
	}
}
