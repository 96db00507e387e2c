# SPDX-License-Identifier: BSD-2-Clause
"""The limits that the benchmark enforces. docs/speed.md lists them beside the measured figures."""

from __future__ import annotations

from dataclasses import dataclass

from samples import OURS, STOCK, USUAL, Series, format_size

# A size is slower than stock if it takes over a tenth longer in three rounds of four.
SLOWER_THAN_STOCK = 1.1


@dataclass(frozen=True)
class Limit:
    """Bounds the median ratio of ours to a baseline, or with no baseline our own median."""

    series: str
    at_most: float
    baseline: str | None = None
    size: int | None = None


LIMITS = [
    Limit("efa, 8-byte message", 0.17, STOCK),
    Limit("efa-direct, 8-byte message", 0.35, STOCK),
    Limit("efa, write with CQ data in a batch of 16", 0.35, STOCK),
    Limit("efa-direct, write with CQ data in a batch of 16", 0.35, STOCK),
    Limit("efa, empty read of a CQ with 32 idle endpoints", 1, STOCK),
    Limit("efa-direct, empty read of a CQ with 32 idle endpoints", 1, STOCK),
    Limit("efa, 64 KiB message", 1, STOCK),
    Limit("efa, among 10,000 addresses", 1.1, "2 addresses"),
    Limit("efa, past 50,000 other tags", 1.1, "50 tags"),
    Limit("registered by an idle endpoint", 1024),
    Limit("registered by an endpoint in use", 0.75, STOCK),
    Limit("an address that is never used", 256),
    Limit("growth, 20,000 unexpected messages", 1.25, USUAL),
    Limit("growth, 200 masks on unexpected messages", 1.25, USUAL),
    Limit("growth, 20,000 posted receives", 1.25, USUAL),
    Limit("growth, 200 masks on posted receives", 1.25, USUAL),
    Limit("growth, cancelling among 20,000 receives", 1.1, USUAL),
    Limit("growth, 10,000 claimed messages", 1.1, USUAL),
    Limit("growth, removing among 5,000 peers", 1.1, USUAL),
    Limit("growth, replacing 40 of 20,000 addresses", 1.1, USUAL),
    Limit("growth, 4,000 packets that wait for memory", 1.1, USUAL),
    Limit("growth, 250 idle endpoints", 1.1, USUAL),
    Limit("growth, each of 50,000 messages", 1.1, USUAL),
    Limit("growth, each of 50,000 messages", 1500),
    Limit("growth, after 50,000 messages", 1.25, USUAL),
    Limit("growth, after 500 clients", 2, USUAL),
    Limit("growth, 8,000 cached buffers", 1.01),
    Limit("efa latency", 0.6, STOCK, size=8),
    Limit("efa-direct latency", 2, "shm", size=8),
    Limit("efa latency", 1.3, "shm", size=1 << 20),
    Limit("efa latency", 1, "tcp", size=1 << 20),
    Limit("efa stream", 0.5, STOCK, size=8),
    Limit("efa stream, FI_THREAD_SAFE", 0.5, STOCK, size=8),
    Limit("efa-direct stream", 0.434, size=8),  # The device takes 2.3 million messages a second.
    Limit("64 senders flood one receiver", 1, STOCK),
    Limit("CPU time in an idle second", 1),
]


@dataclass(frozen=True)
class Verdict:
    title: str
    figure: float
    at_most: float

    @property
    def is_met(self) -> bool:
        return self.figure <= self.at_most


def _judge_limit(limit: Limit, series: Series) -> Verdict:
    title = series.name if limit.size is None else f"{series.name}, {format_size(limit.size)}"
    if limit.baseline is None:
        median = series.values(OURS, limit.size).median
        return Verdict(f"{title}, {series.unit}", median, limit.at_most)
    median = series.ratios(limit.baseline, limit.size).median
    return Verdict(f"{title}, against {limit.baseline}", median, limit.at_most)


def _judge_slowest_size(series: Series) -> Verdict:
    size = max(series.message_sizes, key=lambda size: series.ratios(STOCK, size).lower)
    return Verdict(
        f"{series.name}, at its worst ({format_size(size)}), lower quartile against stock",
        series.ratios(STOCK, size).lower,
        SLOWER_THAN_STOCK,
    )


def judge(all_series: list[Series]) -> list[Verdict]:
    """Gives a verdict for each limit whose series was measured."""
    by_name = {series.name: series for series in all_series}
    return [
        *(_judge_limit(each, by_name[each.series]) for each in LIMITS if each.series in by_name),
        *(_judge_slowest_size(series) for series in all_series if series.message_sizes),
    ]
