"""Compiled libraries as a C programmer meets them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorkiln as tk
from harness import ROOT, kiln
from tflite_builder import SAME, ModelBuilder, options

STRICT_C99 = ["gcc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-I."]
EXAMPLES = ROOT / "examples"
on_x86 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs an x86-64 C library")


def output_of(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("kind", ["so", "a", "o"])
def test_the_example_links_two_models(network, kind):
    kiln("compile", EXAMPLES / "digits" / "digits.tflite", "-o", f"digits.{kind}")
    kiln("compile", EXAMPLES / "two_models" / "thicken.kir", "-o", f"thicken.{kind}")
    output_of(
        *STRICT_C99, EXAMPLES / "two_models" / "main.c", f"digits.{kind}", f"thicken.{kind}", "-Wl,-rpath,$ORIGIN"
    )
    assert re.fullmatch(r"as drawn: 7 \(.*\)\nthickened: 7 \(.*\)\n", output_of("./a.out"))


@pytest.mark.parametrize("target", ["x86-64-v4", "aarch64"])
def test_a_library_needs_only_the_c_library(network, target):
    kiln("compile", "model.tflite", "--target", target)
    dynamic = output_of("readelf", "-d", "model.so")
    assert set(re.findall(r"NEEDED.*\[(.*)\]", dynamic)) <= {"libc.so.6", "libpthread.so.0"}
    assert "VERNEED" not in dynamic
    assert "TEXTREL" not in dynamic
    segments = [line.split() for line in output_of("readelf", "-lW", "model.so").splitlines() if line.strip()]
    assert [words[6] for words in segments if words[0] == "GNU_STACK"] == ["RW"]
    assert min(int(words[-1], 16) for words in segments if words[0] == "LOAD") >= 16384
    assert not re.search(r"\.(bss|data|tdata|tbss|init_array) ", output_of("readelf", "-SW", "model.so"))
    exported = re.findall(r"GLOBAL DEFAULT +\d+ (\w+)", output_of("readelf", "--dyn-syms", "-W", "model.so"))
    functions = ("create", "run", "reset", "destroy", "status_text", "model")
    assert set(exported) == {"kiln_model_descriptor", *(f"model_{name}" for name in functions)}


@pytest.fixture
def contract(network):
    """Builds contract.c, which checks the promises of the C interface, and a model for it."""
    m = ModelBuilder()
    table = options("Conv2D", padding=SAME, strideH=1, strideW=1)
    x = m.op("CONV_2D", [m.input(m.floats(1, 32, 32, 16)), m.floats(16, 3, 3, 16), m.floats(16)], table)
    m.op("CONV_2D", [x, m.floats(16, 3, 3, 16), m.floats(16)], table)
    Path("model.tflite").write_bytes(m.build())
    # Then each layer is one launch, and the header's scratch suits every target.
    kiln("compile", "model.tflite", "--strict")
    output_of(
        *STRICT_C99, f"-I{ROOT}/include", Path(__file__).with_name("contract.c"), "model.so", "-Wl,-rpath,$ORIGIN"
    )


def test_the_contract(contract):
    assert output_of("./a.out") == "ok\n"


@on_x86
@pytest.mark.parametrize(
    ("cpu", "target", "answer"),
    [
        ("Nehalem", "x86-64-v3", "this CPU lacks avx2, which the library needs (it was compiled for x86-64-v3)"),
        ("Haswell", "x86-64-v4", "this CPU lacks avx512f"),
        ("qemu64", "x86-64", "ok"),
        ("SandyBridge", "sandybridge", "ok"),
    ],
)
def test_an_older_cpu_gets_the_answer_or_the_missing_feature(contract, cpu, target, answer):
    kiln("compile", "model.tflite", "--strict", "--target", target)
    assert output_of("qemu-x86_64", "-cpu", cpu, "./a.out", "emulated").startswith(answer)


def test_names_stay_text_in_the_header(network, m):
    name = '*/ #error "x" \\\n??/ é\0'
    m.op("NEG", [m.input(np.float32([1]), name)], result="/*")
    library = tk.compile(m.build())
    library.save("2 odd-name.so")
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "2 odd-name.h"\n'
        "int main(void) { return puts(MODEL_2_ODD_NAME_INPUT0_NAME) < 0; }\n"
    )
    output_of(*STRICT_C99, "main.c")
    assert output_of("./a.out") == library.inputs[0].name + "\n"
    output_of("g++", "-Wall", "-Werror", "-fsyntax-only", "-x", "c++", "main.c")


def test_the_demo_runs():
    printed = output_of(sys.executable, EXAMPLES / "digits" / "demo.py")
    assert re.search(r"Tensorkiln says three \((.*)\) in .* us\nLiteRT +says three \(\1\)", printed)


def test_signatures_with_one_c_name_are_refused(tmp_path):
    function = 'function "{}"\n input {{name="x"}}\n output {{name="y"}}\ngraph (%x: float32[2]) {{\n return (%x)\n}}\n'
    (tmp_path / "m.kir").write_text("kiln_ir 1\n" + "".join(map(function.format, ["main", "a-b", "a.b"])))
    assert "'a-b' and 'a.b' would have the same name in C" in kiln("compile", "m.kir", cwd=tmp_path, status=2)
