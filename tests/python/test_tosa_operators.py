"""Graphs from Arm's test generator give the reference model's answers when they are imported."""

import re

import numpy as np
import pytest

import tosa_tools
from harness import FULL, assert_close, run

pytestmark = tosa_tools.needs_tosa_tools

# It makes no Fourier transforms or variables: test_tosa_import.py has those.
FAMILIES = {
    "convolutions": "conv2d conv3d depthwise_conv2d transpose_conv2d",
    "windows": "avg_pool2d max_pool2d matmul resize",
    "activations": "clamp erf sigmoid tanh table",
    "binary": "add sub mul intdiv pow maximum minimum equal greater greater_equal select",
    "bits": "arithmetic_right_shift bitwise_and bitwise_or bitwise_xor bitwise_not clz logical_and logical_or "
    "logical_xor logical_not logical_left_shift logical_right_shift",
    "unary": "abs ceil cos exp floor log negate reciprocal rsqrt sin",
    "reductions": "argmax reduce_all reduce_any reduce_max reduce_min reduce_product reduce_sum",
    "movement": "concat pad reshape reverse slice tile transpose gather scatter const identity",
    "conversions": "cast rescale",
    "control": "cond_if while_loop",
}
QUICK_RANKS = {"convolutions": [4, 5], "windows": [3, 4]}
EXTENSIONS = "bf16 controlflow doubleround dynamic fft inexactround int16 int4".split()
# The generator makes these whatever the version that it is asked for.
LATER_TYPES = re.compile(r"i64|^(gather|scatter)_.*_b_")
# The reference model rounds each partial sum of a narrow float.
TOLERANCES = {"bf16": 3e-2, "f16": 5e-3}


def comparable(ours, theirs):
    """TOSA's integers have no sign, and bfloat16 comes back as its bits."""
    if theirs.dtype.name == "bfloat16":
        return ours.view(theirs.dtype).astype(np.float32), theirs.astype(np.float32)
    return ours.view(ours.dtype.name.removeprefix("u")), theirs


def check(name, content, feeds):
    expected = tosa_tools.run_reference(content, feeds)
    if "_iu1" in name:
        feeds[0] = feeds[0].view("u" + feeds[0].dtype.name.removeprefix("u"))
    tolerance = next((value for kind, value in TOLERANCES.items() if kind in name), 1e-5)
    for got, wanted in zip(run(content, feeds), expected, strict=True):
        ours, theirs = comparable(got, wanted)
        assert_close([ours], [theirs], tolerance)


@pytest.mark.parametrize("family", FAMILIES)
def test_generated_graphs(family):
    operators = FAMILIES[family].split()
    options = ["--tensor-dim-range", "2,9", "--max-resize-output-dim", 40, "--no-special-tests"]
    options += ["--extension", *(f"tosa-ext-{name}" for name in EXTENSIONS)]
    if not FULL:
        options += ["--target-dtype", "bool", "int8", "int32", "fp32", "--target-rank", *QUICK_RANKS.get(family, [3])]
        options += ["--max-conv-dilation", 2, "--max-conv-padding", 1, "--conv-kernel", "3,2", "2,3,2"]
    cases = tosa_tools.generate_tests(operators, 6 if FULL else 1, *options)
    cases = {name: case for name, case in cases.items() if not LATER_TYPES.search(name)}
    failures = []
    for operator in operators:
        names = [name for name in cases if re.match(rf"{operator}_(\d|binary|const)", name)]
        assert names, operator
        for name in names if FULL else dict.fromkeys([names[0], names[-1]]):
            try:
                check(name, *cases[name])
            except Exception as error:
                failures.append(f"{name}: {error}")
    assert not failures, "\n".join(failures)
