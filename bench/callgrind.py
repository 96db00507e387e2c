# SPDX-License-Identifier: BSD-2-Clause
"""Counts the instructions of the communication stack in a profile from callgrind.

The count has all that runs in the provider, libfabric and rdma-core, and all that those call of the
C library. It leaves out the benchmark's own loop and the simulator, and what they call of the C
library.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

_C_LIBRARY = re.compile(r"/(libc|libm|libpthread|libdl|librt|libatomic|libgcc_s|ld-linux[^/]*)\.so")
_BENCHMARK_OR_SIMULATOR = re.compile(r"/measure$|/efakit/sim/|/libefasim")
_COST_LINE = re.compile(r"[-+*0-9]")

# Callgrind counts each byte of a `rep movsb`, which glibc would use for only the longer packets.
ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.cpu.x86_rep_movsb_threshold=0x40000000"}


def command(profile: Path) -> list[str]:
    """Gives the words that run a program under callgrind, as count_instructions() needs it."""
    return [
        "valgrind",
        "-q",
        "--tool=callgrind",
        "--toggle-collect=counted_*",
        "--compress-strings=no",
        f"--callgrind-out-file={profile}",
    ]


def _cost(line: str) -> int:
    """Reads a cost line, which is a position and then the instructions, unless those are 0."""
    fields = line.split()
    return int(fields[1]) if len(fields) > 1 else 0


def count_instructions(profile: Iterable[str]) -> int:
    lines = iter(profile)
    total = 0
    is_counted = calls_c_library = False
    for line in lines:
        if line.startswith("ob="):
            is_counted = not (_C_LIBRARY.search(line) or _BENCHMARK_OR_SIMULATOR.search(line))
        elif line.startswith("cob="):
            calls_c_library = bool(_C_LIBRARY.search(line))
        elif line.startswith("calls="):
            # The next line is the inclusive cost of the call. A "cob=" holds for one call only.
            inclusive = _cost(next(lines))
            if is_counted and calls_c_library:
                total += inclusive
            calls_c_library = False
        elif is_counted and _COST_LINE.match(line):
            total += _cost(line)
    return total
