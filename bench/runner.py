# SPDX-License-Identifier: BSD-2-Clause
"""Takes samples by running the program `measure` with each contender's provider and libraries."""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import callgrind
from samples import Sample
from suite import Contender, Plan

BENCH_FOLDER = Path(__file__).resolve().parent
MEASURE = BENCH_FOLDER / "measure"
PROVIDER_FOLDER = BENCH_FOLDER.parent / "provider"


class MeasurementError(Exception):
    """A run of `measure` failed, or gave no value."""


@dataclass(frozen=True)
class Runner:
    on_hardware: bool
    libfabric: str  # the prefix of the libfabric to run on, or "" for the system's
    cuda_libfabric: str  # the same, for the series in GPU memory

    def take_samples(self, plan: Plan) -> Iterator[Sample]:
        for round_number in range(1, plan.rounds + 1):
            for contender in plan.contenders:
                measure = self._count if plan.counted_operations else self._read_values
                for size, value in measure(plan, contender):
                    yield Sample(plan.name, plan.unit, contender.name, round_number, size, value)

    def _read_values(self, plan: Plan, contender: Contender) -> list[tuple[int | None, float]]:
        output = self._run(plan, contender, [str(MEASURE), *contender.arguments.split()])
        lines = [line.split() for line in output.splitlines()]
        if not lines:
            raise MeasurementError(f"'{plan.name}' gave no value for {contender.name}")
        return [(int(line[0]) if len(line) > 1 else None, float(line[-1])) for line in lines]

    def _count(self, plan: Plan, contender: Contender) -> list[tuple[int | None, float]]:
        arguments = [*contender.arguments.split(), f"count={plan.counted_operations}"]
        with tempfile.TemporaryDirectory() as folder:
            profile = Path(folder, "callgrind.out")
            self._run(plan, contender, [*callgrind.command(profile), str(MEASURE), *arguments])
            with profile.open(errors="replace") as lines:
                total = callgrind.count_instructions(lines)
        if not total:
            raise MeasurementError(f"callgrind counted nothing in '{plan.name}'")
        return [(None, round(total / plan.counted_operations))]

    def _environment(self, plan: Plan, contender: Contender) -> dict[str, str]:
        environment = {**os.environ, **plan.environment, "LD_PRELOAD": ""}
        environment.pop("FI_PROVIDER_PATH", None)
        if self.on_hardware and contender.provider == "efakit":
            environment["FI_PROVIDER_PATH"] = str(PROVIDER_FOLDER)
        if plan.on_gpu:
            folders = [f"{self.cuda_libfabric}/lib", environment.get("LD_LIBRARY_PATH", "")]
            environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        elif self.libfabric:
            environment["LD_PRELOAD"] = f"{self.libfabric}/lib/libfabric.so.1"
        if plan.counted_operations:
            # The count includes rdma-core, so it too comes from that prefix.
            environment.update(callgrind.ENVIRONMENT, LD_LIBRARY_PATH=f"{self.libfabric}/lib")
        return environment

    def _run(self, plan: Plan, contender: Contender, command: list[str]) -> str:
        """Returns the command's standard output. Its standard error is shown only if it fails."""
        if not self.on_hardware:
            launcher = f"efasim run --nodes 1 --provider {contender.provider}"
            command = [*launcher.split(), *plan.simulator_options.split(), "--", *command]
        result = subprocess.run(
            command,
            env=self._environment(plan, contender),
            capture_output=True,
            errors="replace",
            check=False,
        )
        if result.returncode:
            raise MeasurementError(f"this failed: {shlex.join(command)}\n{result.stderr.rstrip()}")
        return result.stdout
