# SPDX-License-Identifier: BSD-2-Clause
"""What the benchmark measures. A plan's name is its series in the reports and in limits.py."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from samples import OURS, STOCK, USUAL

SMALL_SIZES = "sizes=1,8,64,512,4096,8192"
ALL_SIZES = SMALL_SIZES + ",16384,65536,131072,524288,1048576,4194304,16777216,67108864"


@dataclass(frozen=True)
class Contender:
    name: str
    provider: str  # "efakit" or "stock", as in `efasim run --provider`
    arguments: str  # of the program `measure`


@dataclass(frozen=True)
class Plan:
    """How to take the samples of one series."""

    name: str
    unit: str
    contenders: list[Contender]
    rounds: int = 1
    counted_operations: int = 0  # if not 0, the sample is callgrind's count for one operation
    simulator_options: str = ""  # of `efasim run`
    on_gpu: bool = False
    environment: dict[str, str] = field(default_factory=dict)


def _ours_and_stock(arguments: str, *other_fabrics: str) -> list[Contender]:
    return [
        Contender(OURS, "efakit", arguments),
        Contender(STOCK, "stock", arguments),
        *(Contender(fabric, "stock", f"{arguments} fabric={fabric}") for fabric in other_fabrics),
    ]


def _instructions(name: str, contenders: list[Contender], operations: int = 16384) -> Plan:
    return Plan(
        name,
        "instructions",
        contenders,
        counted_operations=operations,
        simulator_options="--verbs real",
    )


def _scaling(name: str, arguments: str, baseline: str, baseline_arguments: str) -> Plan:
    """Compares ours in a large case with ours in a small one."""
    large = Contender(OURS, "efakit", arguments)
    return _instructions(name, [large, Contender(baseline, "efakit", baseline_arguments)])


def _batched_writes(fabric: str) -> Plan:
    return _instructions(
        f"{fabric}, write with CQ data in a batch of 16",
        _ours_and_stock(f"work fabric={fabric} operation=write sizes=4096"),
    )


def _empty_reads(fabric: str) -> Plan:
    plan = _instructions(
        f"{fabric}, empty read of a CQ with 32 idle endpoints",
        _ours_and_stock(f"empty fabric={fabric}"),
    )
    # Shorter queues change nothing in a read, and keep stock from registering 3 GiB.
    return _with_short_queues(plan)


def _tenfold(name: str, arguments: str, usual: int, unit: str = "") -> Plan:
    """Compares ten times the usual number with that number. Without a unit, counts instructions."""
    contenders = [
        Contender(OURS, "efakit", arguments.format(10 * usual)),
        Contender(USUAL, "efakit", arguments.format(usual)),
    ]
    name = name.format(f"{10 * usual:,}")
    return Plan(name, unit, contenders) if unit else _instructions(name, contenders, 1024)


def _with_short_queues(plan: Plan) -> Plan:
    return replace(plan, environment={"FI_EFA_RX_SIZE": "64", "FI_EFA_TX_SIZE": "64"})


def growth() -> list[Plan]:
    # A simulated NIC has room for 256 endpoints.
    idle = _tenfold("growth, {} idle endpoints", "empty endpoints={}", 25)
    batch = _tenfold("growth, replacing 40 of {} addresses", "batch scale={}", 2000)
    return [
        _tenfold("growth, {} unexpected messages", "unexpected masks=5 scale={}", 2000),
        _tenfold("growth, {} masks on unexpected messages", "unexpected scale=2000 masks={}", 20),
        _tenfold("growth, {} posted receives", "posted masks=5 scale={}", 2000),
        _tenfold("growth, {} masks on posted receives", "posted scale=2000 masks={}", 20),
        _tenfold("growth, cancelling among {} receives", "cancel scale={}", 2000),
        _tenfold("growth, {} claimed messages", "claim scale={}", 1000),
        _tenfold("growth, removing among {} peers", "removal scale={}", 500),
        _tenfold("growth, {} packets that wait for memory", "stalled scale={}", 400),
        replace(batch, counted_operations=16),
        _with_short_queues(idle),
        _tenfold("growth, each of {} messages", "held sizes=1100 scale={}", 5000, "bytes"),
        _tenfold("growth, after {} messages", "burst sizes=1100 scale={}", 5000, "KiB"),
        _with_short_queues(_tenfold("growth, after {} clients", "churn scale={}", 50, "KiB")),
        _tenfold(
            "growth, {} cached buffers",
            "cached operation=write sizes=65536 scale={}",
            800,
            "registrations",
        ),
    ]


def counts() -> list[Plan]:
    return [
        _instructions("efa, 8-byte message", _ours_and_stock("work")),
        _instructions(
            "efa, 8-byte message, FI_THREAD_SAFE", _ours_and_stock("work threading=safe")
        ),
        _instructions("efa-direct, 8-byte message", _ours_and_stock("work fabric=efa-direct")),
        _batched_writes("efa"),
        _batched_writes("efa-direct"),
        _scaling("efa, among 10,000 addresses", "work addresses=10000", "2 addresses", "work"),
        _scaling(
            "efa, past 50,000 other tags", "work other_tags=50000", "50 tags", "work other_tags=50"
        ),
        _empty_reads("efa"),
        _empty_reads("efa-direct"),
        _instructions("efa, 64 KiB message", _ours_and_stock("work sizes=65536"), operations=512),
        Plan("registered by an idle endpoint", "KiB", _ours_and_stock("unused")),
        Plan("registered by an endpoint in use", "KiB", _ours_and_stock("memory")),
        Plan("an address that is never used", "bytes", _ours_and_stock("address addresses=10000")),
        *growth(),
    ]


def _gpu_times(rounds: int, path: str, simulator_options: str) -> list[Plan]:
    return [
        Plan(
            f"GPU {mode} {path}",
            "us",
            _ours_and_stock(f"{mode} gpu=0 {ALL_SIZES}"),
            rounds,
            simulator_options=simulator_options,
            on_gpu=True,
        )
        for mode in ("latency", "stream")
    ]


def times(rounds: int, *, with_gpu: bool, on_hardware: bool) -> list[Plan]:
    def by_size(name: str, arguments: str, *other_fabrics: str) -> Plan:
        return Plan(name, "us", _ours_and_stock(arguments, *other_fabrics), rounds)

    def on_hpc6a(name: str, arguments: str, rounds: int) -> Plan:
        contenders = _ours_and_stock(arguments)
        return Plan(name, "ms", contenders, rounds, simulator_options="--profile hpc6a")

    plans = [
        by_size("efa latency", f"latency {ALL_SIZES}", "shm", "tcp"),
        by_size("efa stream", f"stream {ALL_SIZES}", "shm", "tcp"),
        by_size("efa stream, FI_THREAD_SAFE", f"stream threading=safe {SMALL_SIZES}"),
        by_size("efa write", f"stream operation=write {ALL_SIZES}"),
        by_size("efa read", f"stream operation=read {ALL_SIZES}"),
        by_size("efa-direct latency", f"latency fabric=efa-direct {SMALL_SIZES}", "shm"),
        by_size("efa-direct stream", f"stream fabric=efa-direct {SMALL_SIZES}"),
        by_size("efa-direct write", f"stream fabric=efa-direct operation=write {ALL_SIZES}"),
        Plan("first message", "ms", _ours_and_stock("start"), rounds),
        on_hpc6a("64 senders flood one receiver", "flood sizes=256", rounds),
        on_hpc6a("CPU time in an idle second", "idle", 1),
    ]
    if with_gpu:
        plans += _gpu_times(rounds, "with P2P", "--gpu-costs")
    if with_gpu and not on_hardware:
        plans += _gpu_times(rounds, "without P2P", "--gpu-costs --fault no-p2p")
    return plans
