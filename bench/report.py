# SPDX-License-Identifier: BSD-2-Clause
"""Formats the statistics of a benchmark run as results.md and results.json."""

from __future__ import annotations

import json

from limits import Verdict
from samples import OURS, Series, format_size

JSON_FORMAT = 1


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 1000 else f"{value:.3g}"


def _table(heading: list[str], rows: list[list[str]]) -> str:
    def line(cells: list[str]) -> str:
        return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells) + "\n"

    return line(heading) + "|" + "---|" * len(heading) + "\n" + "".join(map(line, rows))


def _ratio_cell(series: Series, baseline: str, size: int | None) -> str:
    ratios = series.ratios(baseline, size)
    spread = f" ({ratios.lower:.2f}-{ratios.upper:.2f})" if series.round_count > 1 else ""
    return f"{ratios.median:.2f}{spread}"


def _single_value_row(series: Series) -> list[str]:
    row = [series.name, f"{_figure(series.values(OURS, None).median)} {series.unit}"]
    for baseline in series.baselines:
        row.append(f"{_figure(series.values(baseline, None).median)} {series.unit} ({baseline})")
        row.append(_ratio_cell(series, baseline, None))
    return row


def _size_table(series: Series) -> str:
    has_rates = "latency" not in series.name
    heading = ["Size", f"ours ({series.unit})"] + (["million/s", "GB/s"] if has_rates else [])
    for baseline in series.baselines:
        heading += [baseline, "ratio (spread)"]
    rows = []
    for size in series.message_sizes:
        microseconds = series.values(OURS, size).median
        row = [format_size(size), _figure(microseconds)]
        if has_rates:
            row += [_figure(1 / microseconds), _figure(size / microseconds / 1000)]
        for baseline in series.baselines:
            row.append(_figure(series.values(baseline, size).median))
            row.append(_ratio_cell(series, baseline, size))
        rows.append(row)
    return f"### {series.name}\n\n{_table(heading, rows)}"


def _verdict_row(verdict: Verdict) -> list[str]:
    outcome = "met" if verdict.is_met else "MISSED"
    return [verdict.title, _figure(verdict.figure), f"{verdict.at_most:g}", outcome]


def to_markdown(all_series: list[Series], verdicts: list[Verdict]) -> str:
    single_values = [_single_value_row(each) for each in all_series if not each.message_sizes]
    return "\n".join(
        [
            _table(["Measure", "Ours", "Baseline", "Ratio (spread)"], single_values),
            *(_size_table(series) for series in all_series if series.message_sizes),
            _table(["Limit", "Figure", "At most", ""], list(map(_verdict_row, verdicts))),
        ]
    )


def _json_number(value: float) -> float:
    """Keeps six significant digits, and writes a whole number without a fraction."""
    rounded = float(f"{value:g}")
    return int(rounded) if rounded.is_integer() else rounded


def _json_result(series: Series, size: int | None) -> dict[str, object]:
    result: dict[str, object] = {"series": series.name, "unit": series.unit, "bytes": size}
    for contender in series.contenders:
        values = series.values(contender, size)
        figures = {
            "median": _json_number(values.median),
            "spread": [_json_number(values.lower), _json_number(values.upper)],
        }
        if contender != OURS:
            ratios = series.ratios(contender, size)
            figures["ratio"] = _json_number(ratios.median)
            figures["ratio_spread"] = [_json_number(ratios.lower), _json_number(ratios.upper)]
        result[contender] = figures
    return result


def to_json(all_series: list[Series]) -> str:
    """Puts each result on a line of its own, so that two runs can be compared with diff."""
    ordered = sorted(all_series, key=lambda series: bool(series.message_sizes))
    results = ",".join(
        "\n  " + json.dumps(_json_result(series, size))
        for series in ordered
        for size in series.sizes
    )
    return f'{{"format": {JSON_FORMAT}, "results": [{results}\n]}}\n'
