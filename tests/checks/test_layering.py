#!/usr/bin/env python3
"""Plants each kind of mistake in a small tree, and checks that layering.py names it."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

LAYERING = Path(__file__).with_name("layering.py")


def module(name: str, *calls: str) -> str:
    """Returns the source of a function that calls others."""
    declarations = "".join(f"void {call}(void);\n" for call in calls)
    return f"{declarations}void {name}(void) {{ {' '.join(f'{call}();' for call in calls)} }}\n"


class LayeringTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name)
        self.files = {
            "src/layers": "# Lowest first.\nlow\nhigh  # a comment\n.\n",
            "src/low/a.c": module("a", "b"),
            "src/low/b.c": module("b", "c"),
            "src/low/c.c": module("c"),
            "src/high/d.c": module("d", "a"),
            "src/high/d.h": "",
            "src/high/e.c": module("e"),
            "src/main.c": '#include "high/d.h"\n' + module("top", "d", "e"),
            "sim/s.c": module("s"),
            "sim/s.h": "",
        }
        self.targets = {
            "lib_a": ["src/low/a.c", "src/low/b.c", "src/low/c.c"],
            "program": ["src/high/d.c", "src/high/e.c", "src/main.c"],
        }

    def build(self) -> None:
        for name, text in self.files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text, encoding="utf-8")
        makefile = f"abs_top_srcdir = {self.root}\nprogram_LDADD = lib.a\n"
        for target, sources in self.targets.items():
            makefile += f"{target}_SOURCES = {' '.join(sources)}\n"
            makefile += f"{target}_OBJECTS = $({target}_SOURCES:.c=.o)\n"
            for source in sources:
                command = ["cc", "-fno-builtin", "-Isrc", "-c", source, "-o", f"{source[:-2]}.o"]
                subprocess.run(command, cwd=self.root, check=True, timeout=60)
        (self.root / "Makefile").write_text(makefile, encoding="utf-8")

    def check(self, top: str = "src") -> subprocess.CompletedProcess[str]:
        command = [sys.executable, str(LAYERING), str(self.root), top]
        return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)

    def assert_passes(self) -> None:
        self.build()
        result = self.check()
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertEqual(result.stdout, "layering: 6 modules, 0 problems\n")

    def assert_reports(self, *problems: str) -> None:
        self.build()
        result = self.check()
        self.assertEqual(result.stderr, "".join(f"layering: {each}\n" for each in problems))
        self.assertEqual(result.returncode, 1)

    def test_a_layered_tree_passes(self) -> None:
        self.assert_passes()

    def test_a_cycle_is_printed_with_a_symbol_for_each_edge(self) -> None:
        self.files["src/low/c.c"] = module("c", "a")
        self.assert_reports(
            "these modules form a cycle:\n"
            "    src/low/a.c uses b of src/low/b.c\n"
            "    src/low/b.c uses c of src/low/c.c\n"
            "    src/low/c.c uses a of src/low/a.c"
        )

    def test_an_upward_call_from_a_static_library_is_found_without_an_include(self) -> None:
        self.files["src/low/c.c"] = module("c", "e")
        self.assert_reports("src/low/c.c uses e of src/high/e.c, but src/high is above src/low")

    def test_an_upward_call_into_a_shared_library_is_found(self) -> None:
        self.files["src/low/c.c"] = module("c", "e")
        self.targets["program"].remove("src/high/e.c")
        self.targets["lib_so"] = ["src/high/e.c"]
        self.build()
        with (self.root / "Makefile").open("a", encoding="utf-8") as makefile:
            makefile.write("program_DEPENDENCIES = lib.so\n")
        self.assertIn("src/low/c.c uses e of src/high/e.c", self.check().stderr)

    def test_a_call_of_libc_is_no_call_of_its_interposer(self) -> None:
        self.files["src/low/c.c"] = module("c", "sync")
        self.files["src/high/e.c"] += module("sync")
        self.assert_passes()

    def test_an_upward_include_is_found(self) -> None:
        self.files["src/low/c.h"] = '#include "high/d.h"\n#include "../high/d.h"\n'
        self.assert_reports(
            "src/low/c.h:1 includes src/high/d.h, but src/high is above src/low",
            "src/low/c.h:2 includes src/high/d.h, but src/high is above src/low",
        )

    def test_a_folder_that_is_not_listed_is_an_error(self) -> None:
        self.files["src/low/new/f.h"] = ""
        self.assert_reports("src/low/new has sources, but src/layers does not list it")

    def test_src_and_sim_include_nothing_of_each_other(self) -> None:
        self.files["src/f.h"] = '#include "s.h"\n'
        self.files["sim/t.h"] = '#include "high/d.h"\n'
        self.assert_reports("src/f.h:1 includes sim/s.h, but src must not depend on sim")
        self.assertIn("but sim must not depend on src", self.check("sim").stderr)

    def test_the_simulator_verbs_and_cuda_are_confined(self) -> None:
        self.files["src/layers"] += "nic\nmem\n"
        self.files["src/f.h"] = "EFASIM_X\nstruct ibv_qp;\ncuInit(0);\n"
        self.files["src/mem/f.h"] = "cuInit(0);\n"
        self.files["src/nic/f.h"] = "struct ibv_qp;\n#include <infiniband/verbs.h>\n"
        self.assert_reports(
            "src/f.h:1: src must not name the simulator: EFASIM_X",
            "src/f.h:2: verbs must stay in src/nic: struct ibv_qp;",
            "src/f.h:3: CUDA must stay in src/mem: cuInit(0);",
            "src/nic/f.h:2: verbs headers must stay in src/nic: #include <infiniband/verbs.h>",
        )

    def test_a_tree_without_objects_fails(self) -> None:
        self.build()
        result = self.check("sim")
        self.assertEqual(result.returncode, 1)
        self.assertIn("found no objects of sim", result.stderr)
        (self.root / "src/low/b.o").unlink()
        result = self.check()
        self.assertEqual(result.returncode, 2)
        self.assertIn("src/low/b.c has no object", result.stderr)


if __name__ == "__main__":
    unittest.main()
