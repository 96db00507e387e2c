# SPDX-License-Identifier: BSD-2-Clause
"""The samples of a benchmark run, their file samples.tsv, and their statistics.

A series is one measurement, such as "efa latency". Its contenders are ours and the baselines, which
take turns in each round. A lower value is better in every unit.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

OURS = "ours"
STOCK = "stock"
USUAL = "a tenth as many"


class FormatError(Exception):
    """A line of samples.tsv is not a sample."""


@dataclass(frozen=True)
class Sample:
    """One line of samples.tsv. The size is None in a series that does not vary the message size."""

    series: str
    unit: str
    contender: str
    round: int
    size: int | None
    value: float

    def to_line(self) -> str:
        size = "" if self.size is None else self.size
        return (
            f"{self.series}\t{self.unit}\t{self.contender}\t{self.round}\t{size}\t{self.value:.15g}"
        )

    @staticmethod
    def from_line(line: str) -> Sample:
        try:
            series, unit, contender, round_number, size, value = line.split("\t")
            return Sample(
                series,
                unit,
                contender,
                int(round_number),
                int(size) if size else None,
                float(value),
            )
        except ValueError:
            raise FormatError(f"this line is not a sample: {line!r}") from None


@dataclass(frozen=True)
class Quartiles:
    lower: float
    median: float
    upper: float


def quartiles(values: Iterable[float]) -> Quartiles:
    """Takes quartiles by nearest rank, so each one is a value that was measured.

    The upper quartile is as far from the top as the lower is from the bottom. The median of an even
    number of values is the lower of the middle two.
    """
    ordered = sorted(values)
    last = len(ordered) - 1
    return Quartiles(ordered[last // 4], ordered[last // 2], ordered[last - last // 4])


@dataclass
class Series:
    """The samples of one series. Contenders and sizes keep the order in which they were taken."""

    name: str
    unit: str
    contenders: list[str] = field(default_factory=list)
    sizes: list[int | None] = field(default_factory=list)
    round_count: int = 0
    _values: dict[tuple[str, int | None, int], float] = field(default_factory=dict)

    def add(self, sample: Sample) -> None:
        if sample.contender not in self.contenders:
            self.contenders.append(sample.contender)
        if sample.size not in self.sizes:
            self.sizes.append(sample.size)
        self.round_count = max(self.round_count, sample.round)
        self._values[sample.contender, sample.size, sample.round] = sample.value

    @property
    def message_sizes(self) -> list[int]:
        """Is empty for a series that has a single value in each round."""
        return [size for size in self.sizes if size is not None]

    @property
    def baselines(self) -> list[str]:
        return [contender for contender in self.contenders if contender != OURS]

    def _by_round(self, contender: str, size: int | None) -> list[float]:
        try:
            return [self._values[contender, size, 1 + i] for i in range(self.round_count)]
        except KeyError:
            raise FormatError(f"'{self.name}' lacks a sample of {contender}") from None

    def values(self, contender: str, size: int | None) -> Quartiles:
        return quartiles(self._by_round(contender, size))

    def ratios(self, baseline: str, size: int | None) -> Quartiles:
        """Divides ours by the baseline within each round, which cancels the machine's slow drift.

        The ratio to a baseline of 0 counts as 0.
        """
        pairs = zip(self._by_round(OURS, size), self._by_round(baseline, size))
        return quartiles(ours / theirs if theirs > 0 else 0.0 for ours, theirs in pairs)


def parse(text: str) -> list[Series]:
    """Groups the lines of samples.tsv into series, in the order in which they were taken."""
    by_name: dict[str, Series] = {}
    for sample in map(Sample.from_line, text.splitlines()):
        by_name.setdefault(sample.series, Series(sample.series, sample.unit)).add(sample)
    return list(by_name.values())


def format_size(size: int) -> str:
    for unit, scale in ("MiB", 1 << 20), ("KiB", 1 << 10):
        if size >= scale:
            return f"{size / scale:g} {unit}"
    return f"{size} B"
