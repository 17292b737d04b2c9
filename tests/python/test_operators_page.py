"""docs/operators.md must be fresh, complete and true."""

import re
import subprocess

import pytest
from ai_edge_litert import schema_py_generated as schema

import tensorkiln as tk
from harness import KILN, ROOT
from tflite_builder import ModelBuilder

PAGE = (ROOT / "docs" / "operators.md").read_text()
GENERATOR = KILN.parents[2] / "operators_page"


def rows(heading):
    """The operators and the other cells of each row of the table under a heading."""
    section = PAGE.split(f"## {heading}\n")[1].split("\n#")[0]
    cells = [line.strip("| ").split(" | ") for line in section.splitlines() if line.startswith("| `")]
    return [(re.findall(r"`(\w+)`", names), rest) for names, *rest in cells]


def operators(heading):
    return [name for names, _ in rows(heading) for name in names]


@pytest.mark.skipif(not (GENERATOR.parent / "CMakeCache.txt").exists(), reason="needs a build folder")
def test_the_page_is_fresh():
    assert subprocess.check_output([GENERATOR], text=True) == PAGE, "run ./dev docs"


def test_every_builtin_of_litert_is_listed_once():
    builtins = [name for name in vars(schema.BuiltinOperator) if name.isupper()]
    assert sorted([*operators("Supported builtins"), *operators("Refused builtins"), "CUSTOM"]) == sorted(builtins)


def test_every_supported_operator_is_named_in_a_test():
    tests = "".join(path.read_text() for path in (ROOT / "tests" / "python").glob("test_*.py"))
    named = {word for text in re.findall(r'"([\w ]+)"', tests) for word in text.split()}
    assert {*operators("Supported builtins"), *operators("Custom operators")} - named == set()


def test_a_refusal_gives_the_page_s_reason_and_remedy():
    for names, (reason, remedy) in rows("Refused builtins"):
        for name in names:
            m = ModelBuilder()
            m.op(name, [m.input(m.floats(2))])
            with pytest.raises(tk.UnsupportedError, match="(?i)" + re.escape(f"{reason}; {remedy}, or cut the graph")):
                tk.compile(m.build())
