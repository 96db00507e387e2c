// SPDX-License-Identifier: BSD-2-Clause
/* libFuzzer's entry to the receive path. tests/fuzz/run builds and runs it. */
#include "support/harness.h"
#include "support/raw_peer.h"

int LLVMFuzzerInitialize(int *count, char ***words)
{
	static const struct scenario ours;

	scenario = &ours;
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	raw_peer_open();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *script, size_t size)
{
	raw_peer_play(script, size);
	return 0;
}
