// SPDX-License-Identifier: BSD-2-Clause
#include "tools/inspector/words.h"

#include "tools/inspector/mpi.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include <rdma/fabric.h>

/* A larger tag is most likely made of fields, and is shown in hexadecimal. */
#define LARGEST_DECIMAL_TAG 99999

struct phrase phrase_of(const char *format, ...)
{
	struct phrase phrase;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(phrase.text, sizeof(phrase.text), format, arguments);
	va_end(arguments);
	return phrase;
}

struct phrase address_phrase(const struct inspect_address *address)
{
	char gid[INET6_ADDRSTRLEN] = "";

	inet_ntop(AF_INET6, address->gid, gid, sizeof(gid));
	return phrase_of("fi_addr_efa://[%s]:%u:%u", gid, address->qp, address->qkey);
}

struct phrase process_phrase(const struct process *process)
{
	if (process->rank == NO_RANK)
		return phrase_of("process %d", process->pid);
	return process->shares_rank ?
		       phrase_of("rank %d (process %d)", process->rank, process->pid) :
		       phrase_of("rank %d", process->rank);
}

struct phrase endpoint_phrase(const struct endpoint *endpoint)
{
	const struct process *process = endpoint->process;

	if (process->rank == NO_RANK && process->endpoint_count > 1)
		return phrase_of("endpoint %u of process %d", endpoint->shown.head.endpoint,
				 process->pid);
	return process_phrase(process);
}

struct phrase peer_phrase(const struct endpoint *endpoint, uint64_t key)
{
	const struct peer *peer = endpoint_find_peer(endpoint, key);

	if (!key)
		return phrase_of("any %s", mpi_owns(endpoint) ? "rank" : "peer");
	if (!peer)
		return phrase_of("an unknown peer");
	if (peer->endpoint)
		return endpoint_phrase(peer->endpoint);
	return peer->rank == NO_RANK ? address_phrase(&peer->state.address) :
				       phrase_of("rank %d", peer->rank);
}

static struct phrase mpi_tag_phrase(struct mpi_tag decoded)
{
	struct phrase tag = phrase_of("tag %d", decoded.tag);

	if (decoded.is_collective)
		tag = phrase_of("a message of a collective operation");
	else if (decoded.is_any_tag)
		tag = phrase_of("any tag");
	return decoded.communicator ?
		       phrase_of("%s on communicator %u", tag.text, decoded.communicator) :
		       tag;
}

struct phrase tag_phrase(const struct endpoint *endpoint, uint64_t flags, uint64_t tag,
			 uint64_t ignore)
{
	if (!(flags & FI_TAGGED))
		return phrase_of("an untagged message");
	if (mpi_owns(endpoint))
		return mpi_tag_phrase(mpi_decode(endpoint, tag, ignore));
	if (ignore == UINT64_MAX)
		return phrase_of("any tag");
	if (ignore)
		return phrase_of("tag 0x%" PRIx64 " (ignoring 0x%" PRIx64 ")", tag, ignore);
	return tag > LARGEST_DECIMAL_TAG ? phrase_of("tag 0x%" PRIx64, tag) :
					   phrase_of("tag %" PRIu64, tag);
}

struct phrase other_tag_phrase(const struct endpoint *endpoint,
			       const struct inspect_receive *receive,
			       const struct inspect_message *message)
{
	struct mpi_tag wanted, sent;

	if (!mpi_owns(endpoint) || !(receive->flags & message->flags & FI_TAGGED))
		return tag_phrase(endpoint, message->flags, message->tag, 0);
	wanted = mpi_decode(endpoint, receive->tag, receive->ignore);
	sent = mpi_decode(endpoint, message->tag, 0);
	if (wanted.communicator != sent.communicator && !sent.communicator)
		return phrase_of("%s on MPI_COMM_WORLD", mpi_tag_phrase(sent).text);
	if (wanted.communicator == sent.communicator && wanted.is_collective &&
	    sent.is_collective && wanted.tag != sent.tag)
		return phrase_of("a message of a different one");
	return mpi_tag_phrase(sent);
}

struct phrase bytes_phrase(double bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	size_t unit = 0;

	for (; bytes >= 1024 && unit < sizeof(units) / sizeof(units[0]) - 1; unit++)
		bytes /= 1024;
	return phrase_of("%.*f %s", unit ? 1 : 0, bytes, units[unit]);
}

const char *transfer_operation(const struct inspect_transfer *transfer)
{
	const bool is_target = transfer->role == INSPECT_TARGET;

	if (transfer->role == INSPECT_RECEIVER)
		return "receive";
	if (transfer->flags & FI_ATOMIC)
		return is_target ? "remote atomic" : "atomic";
	if (transfer->flags & (FI_READ | FI_REMOTE_READ))
		return is_target ? "remote read" : "read";
	if (transfer->flags & (FI_WRITE | FI_REMOTE_WRITE))
		return is_target ? "remote write" : "write";
	return "send";
}

bool transfer_awaits_receive(const struct inspect_transfer *transfer)
{
	if (transfer->role != INSPECT_INITIATOR || transfer->flags & (FI_RMA | FI_ATOMIC))
		return false;
	if (transfer->protocol == INSPECT_SHM)
		return transfer->in_flight;
	return !transfer->in_flight && !(transfer->needs & INSPECT_NEEDS_TO_SEND) &&
	       transfer->needs & (INSPECT_NEEDS_CTS | INSPECT_NEEDS_EOR | INSPECT_NEEDS_RECEIPT);
}

const char *transfer_wait(const struct inspect_transfer *transfer)
{
	static const struct {
		enum inspect_need need;
		const char *text;
	} waits[] = {
		{ INSPECT_NEEDS_LEASE_END, "the receiver to learn that it has failed" },
		{ INSPECT_NEEDS_FENCE, "earlier operations to complete (FI_FENCE)" },
		{ INSPECT_NEEDS_TURN, "the peer to say which messages it has" },
		{ INSPECT_NEEDS_HANDSHAKE, "the peer's handshake" },
		{ INSPECT_NEEDS_TO_SEND, "room to send" },
		{ INSPECT_NEEDS_FRAGMENTS, "the rest of the message" },
		{ INSPECT_NEEDS_CTSDATA, "the peer's data (CTSDATA)" },
		{ INSPECT_NEEDS_LONGCTS_RTM, "the peer to send what could not be read" },
		{ INSPECT_NEEDS_READRSP, "the peer's data (READRSP)" },
		{ INSPECT_NEEDS_ATOMRSP, "the peer's result (ATOMRSP)" },
		{ INSPECT_NEEDS_CTS, "the peer to ask for the data (CTS)" },
		{ INSPECT_NEEDS_EOR, "the peer to read the data (EOR)" },
		{ INSPECT_NEEDS_RECEIPT, "the peer to take delivery (RECEIPT)" },
	};
	const bool is_with_nic = transfer->in_flight && transfer->protocol != INSPECT_SHM;

	for (size_t i = 0; !is_with_nic && i < sizeof(waits) / sizeof(waits[0]); i++)
		if (transfer->needs & waits[i].need)
			return waits[i].text;
	if (!transfer->in_flight)
		return "its turn";
	if (!is_with_nic)
		return "the peer to take it from shm";
	return transfer->on_gpu ? "completions of the NIC or of GPU copies" :
				  "completions of the NIC";
}

#define PROTOCOL_NAME(constant, prefix, name) name,

const char *protocol_name(unsigned int protocol)
{
	static const char *const names[] = { INSPECT_PROTOCOLS(PROTOCOL_NAME) };

	return protocol < INSPECT_NO_PROTOCOL ? names[protocol] : NULL;
}
