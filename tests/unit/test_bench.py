# SPDX-License-Identifier: BSD-2-Clause
"""The benchmark's statistics, limits and reports, on samples whose results are known.

Run with: PYTHONPATH=bench python3 -B tests/unit/test_bench.py
"""

from __future__ import annotations

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

import callgrind
import limits
import plot
import report
import samples
import suite
from samples import Quartiles


def tsv(name: str, size: int | None, unit: str = "us", **contenders: list[float]) -> str:
    """Gives the lines of samples.tsv for each contender's values, one for each round."""
    return "".join(
        samples.Sample(name, unit, contender, 1 + index, size, value).to_line() + "\n"
        for contender, values in contenders.items()
        for index, value in enumerate(values)
    )


def verdicts_of(text: str) -> dict[str, tuple[float, bool]]:
    return {each.title: (each.figure, each.is_met) for each in limits.judge(samples.parse(text))}


WRITES = tsv("efa write", 2048, ours=[1, 2, 4], stock=[4, 4, 4])
COUNT = tsv("efa, 8-byte message", None, "instructions", ours=[600], stock=[4800])


class Statistics(unittest.TestCase):
    def test_quartiles_are_values_of_the_nearest_rank(self) -> None:
        self.assertEqual(samples.quartiles([5]), Quartiles(5, 5, 5))
        self.assertEqual(samples.quartiles([2, 1]), Quartiles(1, 1, 2))
        self.assertEqual(samples.quartiles([4, 1, 3, 2]), Quartiles(1, 2, 4))
        self.assertEqual(samples.quartiles([5, 4, 3, 2, 1]), Quartiles(2, 3, 4))
        self.assertEqual(samples.quartiles([70, 9, 100, 30, 50, 20, 60]), Quartiles(20, 50, 70))

    def test_ratios_are_taken_within_each_round(self) -> None:
        (series,) = samples.parse(tsv("s", 8, ours=[1, 6, 8], stock=[4, 2, 16]))
        # The ratio of the two medians would be 1.5.
        self.assertEqual(series.ratios("stock", 8), Quartiles(0.25, 0.5, 3))

    def test_a_missing_or_damaged_sample_is_refused(self) -> None:
        (series,) = samples.parse(tsv("s", 8, ours=[1, 2], stock=[1]))
        self.assertRaises(samples.FormatError, series.ratios, "stock", 8)
        self.assertRaises(samples.FormatError, samples.parse, "s\tus\tours\t1\t8\tfast\n")


class Limits(unittest.TestCase):
    def test_a_figure_may_equal_its_limit_but_not_exceed_it(self) -> None:
        name = "registered by an endpoint in use"
        self.assertEqual(
            verdicts_of(tsv(name, None, "KiB", ours=[6000], stock=[8000])),
            {f"{name}, against stock": (0.75, True)},
        )
        name = "registered by an idle endpoint"
        self.assertEqual(
            verdicts_of(tsv(name, None, "KiB", ours=[1025], stock=[8000])),
            {f"{name}, KiB": (1025, False)},
        )

    def test_a_size_is_slower_only_if_its_lower_quartile_is(self) -> None:
        title = "s, at its worst ({}), lower quartile against stock"
        noisy = tsv("s", 8, ours=[1, 1, 3, 3, 3, 3, 3], stock=[1] * 7)
        slower = tsv("s", 1024, ours=[1, 2, 2, 2, 2, 2, 2], stock=[1] * 7)
        self.assertEqual(verdicts_of(noisy), {title.format("8 B"): (1, True)})
        self.assertEqual(verdicts_of(noisy + slower), {title.format("1 KiB"): (2, False)})

    def test_every_limit_is_on_something_that_is_measured(self) -> None:
        plans = suite.counts() + suite.times(1, with_gpu=True, on_hardware=False)
        measured = {(plan.name, each.name) for plan in plans for each in plan.contenders}
        for limit in limits.LIMITS:
            self.assertIn((limit.series, limit.baseline or "ours"), measured)


class Reports(unittest.TestCase):
    def test_markdown_has_medians_rates_ratios_and_verdicts(self) -> None:
        all_series = samples.parse(COUNT + WRITES)
        lines = report.to_markdown(all_series, limits.judge(all_series)).splitlines()
        self.assertIn(
            "| efa, 8-byte message | 600 instructions | 4800 instructions (stock) | 0.12 |", lines
        )
        self.assertIn("| 2 KiB | 2 | 0.5 | 1.02 | 4 | 0.50 (0.25-1.00) |", lines)
        self.assertIn("| efa, 8-byte message, against stock | 0.125 | 0.17 | met |", lines)

    def test_json_has_a_format_and_each_contenders_quartiles(self) -> None:
        result = {
            "series": "efa write",
            "unit": "us",
            "bytes": 2048,
            "ours": {"median": 2, "spread": [1, 4]},
            "stock": {"median": 4, "spread": [4, 4], "ratio": 0.5, "ratio_spread": [0.25, 1]},
        }
        self.assertEqual(
            json.loads(report.to_json(samples.parse(WRITES))), {"format": 1, "results": [result]}
        )

    def test_the_exit_status_says_whether_a_limit_is_missed_even_without_matplotlib(self) -> None:
        missed = tsv("efa, 8-byte message", None, "instructions", ours=[900], stock=[4800])
        run = Path(samples.__file__).with_name("run")
        for text, status, has_plot in (COUNT, 0, True), (missed, 1, True), (WRITES, 0, False):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "samples.tsv").write_text(text)
                # With -S, Python finds no installed package.
                command = [sys.executable, "-BS", str(run), "report", folder]
                result = subprocess.run(command, capture_output=True, text=True, check=False)
                self.assertEqual(result.returncode, status, result.stderr)
                self.assertEqual(result.stdout, Path(folder, "results.md").read_text())
                self.assertEqual(Path(folder, "plot.svg").exists(), has_plot)
                self.assertEqual("install python3-matplotlib" in result.stderr, not has_plot)

    def test_the_plot_keeps_text_as_text_and_is_reproducible(self) -> None:
        if not importlib.util.find_spec("matplotlib") and not os.getenv("EFAKIT_TEST_NO_SKIP"):
            self.skipTest("matplotlib is not installed")
        all_series = samples.parse(WRITES + tsv("efa write", 4096, ours=[3] * 3, stock=[9] * 3))
        svg = plot.to_svg(all_series)
        texts = {each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")}
        self.assertLessEqual({"efa write", "ours", "stock", "1 KiB"}, texts)
        self.assertEqual(plot.to_svg(all_series), svg)


class Callgrind(unittest.TestCase):
    def test_only_the_stack_and_its_calls_into_the_c_library_are_counted(self) -> None:
        # Each cost is a power of two, so the total shows which ones were added.
        profile = """
            events: Ir
            ob=/p/lib/efakit/bench/measure
            10 1024
            cob=/lib/libc.so.6
            calls=1 0
            11 2048
            ob=/p/lib/efakit/provider/libefa-fi.so
            20 1
            +1 2
            -1
            cob=/lib/libc.so.6
            calls=3 0
            * 4
            calls=1 30
            * 4096
            cob=/p/lib/efakit/sim/libefasim-kernel.so
            calls=1 0
            * 8192
            ob=/lib/libefa.so.1
            0 8
            ob=/p/lib/efakit/sim/libefasim-kernel.so
            5 16384
            ob=/p/lib/libefasim.so.1
            5 32768
            ob=/lib/libc.so.6
            0 65536
        """
        lines = [line.strip() + "\n" for line in profile.splitlines()]
        self.assertEqual(callgrind.count_instructions(lines), 1 + 2 + 4 + 8)


if __name__ == "__main__":
    unittest.main()
