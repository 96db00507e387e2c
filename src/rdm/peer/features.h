/* SPDX-License-Identifier: BSD-2-Clause */
/* What an endpoint and a peer can do together, as far as their handshakes have shown. */
#ifndef RDM_PEER_FEATURES_H
#define RDM_PEER_FEATURES_H

#include "rdm/peer/peer.h"

/* A handshake may leave before P2P has been probed, so its RDMA bits describe only the NIC. */
static inline uint64_t endpoint_features(const struct endpoint *endpoint)
{
	const struct options *options = &endpoint->options;

	return FEATURE_DELIVERY_COMPLETE | WANTS_CONNID | FEATURE_RUNT | FEATURE_READ_NACK |
	       FEATURE_PEER_ERROR | FEATURE_EFAKIT | FEATURE_PAUSE |
	       (options->rdma ? FEATURE_READ : 0) |
	       (options->rdma && endpoint_nic(endpoint)->can_write ? FEATURE_WRITE : 0) |
	       (options->unsolicited_write ? FEATURE_UNSOLICITED_WRITE : 0);
}

/* With FI_OPT_EFA_HOMOGENEOUS_PEERS, a peer is taken to be like us until its handshake arrives. */
static inline bool peer_features_are_known(const struct peer *peer)
{
	return peer->handshake == HANDSHAKE_DONE || peer_endpoint(peer)->options.homogeneous_peers;
}

/* Returns 0 while the peer's features are not known. */
static inline uint64_t peer_features(const struct peer *peer)
{
	if (peer->handshake == HANDSHAKE_DONE)
		return peer->features;
	return peer_features_are_known(peer) ? endpoint_features(peer_endpoint(peer)) : 0;
}

static inline uint64_t peer_shared_features(const struct peer *peer)
{
	return endpoint_features(peer_endpoint(peer)) & peer_features(peer);
}

/* The first generation of the device cannot read from later ones, nor they from it. */
static inline bool peer_allows_reads(const struct peer *peer)
{
	const bool we_are_first = endpoint_nic(peer_endpoint(peer))->part == FIRST_GENERATION_PART;

	return peer_shared_features(peer) & FEATURE_READ &&
	       (!peer->device_version ||
		(peer->device_version == FIRST_GENERATION_PART) == we_are_first);
}

/* Returns those of FI_READ, FI_WRITE and FI_REMOTE_CQ_DATA that the two NICs can do by RDMA. */
static inline uint64_t peer_rdma_flags(const struct peer *peer)
{
	const uint64_t ours = endpoint_features(peer_endpoint(peer)), theirs = peer_features(peer);
	uint64_t flags = peer_allows_reads(peer) ? FI_READ : 0;

	if (peer->lacks_p2p)
		return 0;
	if (ours & theirs & FEATURE_WRITE)
		flags |= FI_WRITE |
			 ((ours ^ theirs) & FEATURE_UNSOLICITED_WRITE ? 0 : FI_REMOTE_CQ_DATA);
	return flags;
}

#endif
