#!/usr/bin/env python3
"""Checks that calls and includes go one way. Run `make` first, and then:

    tests/checks/layering.py BUILD_FOLDER [src|sim|tools|bench]...

A module is one object file, and it uses each module that defines a symbol which it leaves
undefined. No library or program may have a cycle of modules, and no module may use or include a
higher folder. TOP/layers lists the folders of TOP, lowest first, with `.` for TOP itself; without
that file, TOP may have no subfolders.
"""

from __future__ import annotations

import argparse
import ctypes
import os
import re
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

# Each top folder, and the others whose code it may include or link statically.
TOPS: dict[str, list[str]] = {
    "src": [],
    "sim": [],
    "bench": ["src", "sim"],
    "tools": ["src", "sim", "bench"],
}

VERBS_HEADER = r'^\s*#\s*include [<"](infiniband/|compat/efadv|nic/backend)'
VERBS_NAME = r"\b(ibv|efadv)_[a-z_]+\(|\b(struct|union|enum) +(ibv|efadv)_|\b(IBV|EFADV)_"
CUDA_CALL = r"\b(cuda\.|gdr\.|cu[A-Z][A-Za-z]+\()"

# What no line of src may match: a pattern, the paths under src that own it, and the rule in words.
CONFINED = [
    (r"(?i)efasim", None, "src must not name the simulator"),
    (VERBS_NAME, r"nic/|compat/", "verbs must stay in src/nic"),
    (VERBS_HEADER, r"nic/.*\.c$|nic/backend\.h$|compat/", "verbs headers must stay in src/nic"),
    (CUDA_CALL, r"mem/", "CUDA must stay in src/mem"),
]

# For each module, the modules that it uses, with one symbol of each.
Graph = dict[Path, dict[Path, str]]


class CannotCheck(Exception):
    """The build or the list of layers is not in a state that can be checked."""


@dataclass(frozen=True)
class Module:
    source: Path
    strong: frozenset[str]
    weak: frozenset[str]
    undefined: frozenset[str]


def output_of(*command: str | Path) -> str:
    # A parent make's flags would apply to the make that is run here.
    environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    result = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=300, check=False
    )
    if result.returncode:
        raise CannotCheck(f"{command[0]} failed: {result.stderr.strip()}")
    return result.stdout


def canonical(target: str) -> str:
    """Returns the prefix of automake's variables for a library or program."""
    return re.sub(r"[^A-Za-z0-9_@]", "_", target)


class Build:
    """The libraries and programs that the Makefile describes. Stale objects are not among them."""

    def __init__(self, folder: Path) -> None:
        wanted = "abs_top_srcdir noinst_LTLIBRARIES %_SOURCES %_OBJECTS %ADD %_DEPENDENCIES"
        rule = f"variables: ; @: $(foreach v,$(filter {wanted},$(.VARIABLES)),$(info $v=$($v)))"
        lines = output_of("make", "-s", "-C", folder, f"--eval={rule}", "variables").splitlines()
        self.folder = folder
        self.variables = {name: value for name, _, value in (line.partition("=") for line in lines)}
        self.root = Path(self.variables["abs_top_srcdir"]).resolve()
        self.modules: dict[str, list[Module]] = {}
        for name in self.variables:
            target = name.removesuffix("_SOURCES")
            if target != name and f"{target}_OBJECTS" in self.variables:
                self.modules[target] = [
                    read_module(source, self.object_of(target, source))
                    for source in map(Path, self.words(name))
                    if source.suffix == ".c" and source.parts[0] in TOPS
                ]

    def words(self, variable: str) -> list[str]:
        return self.variables.get(variable, "").split()

    def object_of(self, target: str, source: Path) -> Path:
        for path in map(Path, self.words(f"{target}_OBJECTS")):
            if path.parent != source.parent or not f"-{path.stem}".endswith(f"-{source.stem}"):
                continue
            plain = self.folder / path.with_suffix(".o")
            for candidate in (plain.parent / ".libs" / plain.name, plain):
                if candidate.exists():
                    return candidate
        raise CannotCheck(f"{source} has no object in {self.folder}: run make first")

    def is_static(self, target: str) -> bool:
        return target.endswith("_a") or target in map(canonical, self.words("noinst_LTLIBRARIES"))

    def libraries_of(self, target: str) -> list[str]:
        words = [
            word
            for kind in ("LDADD", "LIBADD", "DEPENDENCIES")
            for word in self.words(f"{target}_{kind}")
        ]
        return [name for name in dict.fromkeys(map(canonical, words)) if name in self.modules]

    def linked_into(self, target: str) -> list[Module]:
        """Returns the target's own modules and those of its static libraries."""
        static = filter(self.is_static, self.libraries_of(target))
        return self.modules[target] + [each for name in static for each in self.linked_into(name)]

    def loaded_with(self, target: str) -> list[Module]:
        """Returns the modules of all libraries that the target needs, nearest first."""
        return [
            module
            for name in self.libraries_of(target)
            for module in self.linked_into(name) + self.loaded_with(name)
        ]


@cache
def read_module(source: Path, path: Path) -> Module:
    lines = output_of("nm", "--extern-only", "--format=posix", path).splitlines()
    kinds = {name: kind for name, kind, *_ in map(str.split, lines)}
    undefined = frozenset(name for name, kind in kinds.items() if kind in "Uwv")
    weak = frozenset(name for name, kind in kinds.items() if kind in "WV")
    return Module(source, frozenset(kinds) - undefined - weak, weak, undefined)


@cache
def is_in_libc(symbol: str) -> bool:
    return hasattr(ctypes.CDLL("libc.so.6"), symbol)


def definitions(modules: list[Module]) -> dict[str, Path]:
    """Resolves symbols as a linker does: the first strong definition, or else a weak one."""
    weak = {name: module.source for module in reversed(modules) for name in module.weak}
    strong = {name: module.source for module in reversed(modules) for name in module.strong}
    return weak | strong


def graph_of(build: Build, target: str) -> Graph:
    modules = build.linked_into(target)
    # A shared library of another top folder is a stand-in for a system library.
    tops = {module.source.parts[0] for module in build.modules[target]}
    shared = [module for module in build.loaded_with(target) if module.source.parts[0] in tops]
    defined = definitions(shared) | definitions(modules)
    graph: Graph = {}
    for module in modules:
        uses = graph.setdefault(module.source, {})
        for symbol in sorted(module.undefined & defined.keys()):
            # A module that calls open() depends on libc, even where the simulator interposes it.
            if not is_in_libc(symbol):
                uses.setdefault(defined[symbol], symbol)
    return graph


def shortest_cycle(graph: Graph, start: Path) -> list[Path]:
    """Returns a path from `start` back to itself, or an empty list."""
    paths = deque([[start]])
    seen = set()
    while paths:
        path = paths.popleft()
        for used in graph.get(path[-1], {}):
            if used == start:
                return [*path, start]
            if used not in seen:
                seen.add(used)
                paths.append([*path, used])
    return []


def check_cycles(graph: Graph) -> Iterator[str]:
    """Reports enough cycles to name each module that is in one."""
    reported: set[Path] = set()
    for start in sorted(graph):
        cycle = [] if start in reported else shortest_cycle(graph, start)
        reported.update(cycle)
        if cycle:
            edges = (f"\n    {a} uses {graph[a][b]} of {b}" for a, b in zip(cycle, cycle[1:]))
            yield "these modules form a cycle:" + "".join(edges)


class Layers:
    """The order of the folders in each top folder."""

    def __init__(self, root: Path) -> None:
        self.height: dict[Path, int] = {}
        for top in TOPS:
            listing = root / top / "layers"
            text = listing.read_text(encoding="utf-8") if listing.exists() else "."
            for height, name in enumerate(re.sub("#.*", "", text).split()):
                if self.height.setdefault(Path(top, name), height) != height:
                    raise CannotCheck(f"{top}/layers lists {name} twice")

    def forbids(self, user: Path, used: Path) -> str:
        """Returns why one file must not depend on another, or an empty string if it may."""
        top, other = user.parts[0], used.parts[0]
        if top != other:
            return "" if other in TOPS[top] else f"{top} must not depend on {other}"
        # A folder that is not listed is reported once, by check_listed().
        own, others = self.height.get(user.parent), self.height.get(used.parent)
        if own is None or others is None or others <= own:
            return ""
        return f"{used.parent} is above {user.parent}"


def check_calls(graph: Graph, layers: Layers) -> Iterator[str]:
    for user, uses in graph.items():
        for used, symbol in uses.items():
            if reason := layers.forbids(user, used):
                yield f"{user} uses {symbol} of {used}, but {reason}"


def check_listed(sources: list[Path], layers: Layers) -> Iterator[str]:
    for folder in sorted({source.parent for source in sources} - layers.height.keys()):
        yield f"{folder} has sources, but {folder.parts[0]}/layers does not list it"


def find_header(root: Path, source: Path, name: str, layers: Layers) -> Path | None:
    folders = [source.parent, Path(source.parts[0]), Path(), *map(Path, TOPS), Path("tests")]
    for folder in folders:
        path = Path(os.path.normpath(folder / name))
        if not path.is_absolute() and (root / path).is_file():
            return path
    # A generated header counts as part of the nearest listed folder around it.
    generated = Path(source.parts[0], name)
    if generated.suffix == ".inc":
        return next((up / generated.name for up in generated.parents if up in layers.height), None)
    return None


def check_lines(root: Path, source: Path, layers: Layers) -> Iterator[str]:
    top, inside = source.parts[0], "/".join(source.parts[1:])
    for number, line in enumerate((root / source).read_text(encoding="utf-8").splitlines(), 1):
        include = re.match(r'\s*#\s*include\s*(?:"([^"]+)"|<([^>]+/[^>]+)>)', line)
        header = include and find_header(root, source, include[1] or include[2], layers)
        if header and (reason := layers.forbids(source, header)):
            yield f"{source}:{number} includes {header}, but {reason}"
        for pattern, owners, rule in CONFINED if top == "src" else []:
            if re.search(pattern, line) and not (owners and re.match(owners, inside)):
                yield f"{source}:{number}: {rule}: {line.strip()}"


def check(build: Build, top: str) -> Iterator[str]:
    layers = Layers(build.root)
    targets = [
        target
        for target, modules in build.modules.items()
        if any(module.source.parts[0] == top for module in modules)
    ]
    if not targets:
        yield f"found no objects of {top} in {build.folder}"
    for target in targets:
        graph = graph_of(build, target)
        yield from check_cycles(graph)
        yield from check_calls(graph, layers)
    sources = sorted(path.relative_to(build.root) for path in (build.root / top).rglob("*.[ch]"))
    yield from check_listed(sources, layers)
    for source in sources:
        yield from check_lines(build.root, source, layers)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=Path, help="the folder that configure was run in")
    parser.add_argument("tops", nargs="*", default=list(TOPS), help="default: all four")
    arguments = parser.parse_args()
    if unknown := set(arguments.tops) - TOPS.keys():
        parser.error(f"{unknown.pop()} is not one of {', '.join(TOPS)}")
    try:
        build = Build(arguments.build)
        problems = dict.fromkeys(each for top in arguments.tops for each in check(build, top))
    except CannotCheck as error:
        print(f"layering: {error}", file=sys.stderr)
        return 2
    for problem in problems:
        print(f"layering: {problem}", file=sys.stderr)
    sources = {module.source for modules in build.modules.values() for module in modules}
    count = sum(source.parts[0] in arguments.tops for source in sources)
    print(f"layering: {count} modules, {len(problems)} problems")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
