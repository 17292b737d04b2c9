"""`strict` and `precision`."""

import ml_dtypes
import numpy as np
import pytest

import tensorkiln as tk
from harness import kiln
from onnx_builder import assert_gives, run_onnxruntime, single_node

RANDOM = np.random.default_rng(0)
CPU_FLAGS = tk.compile(single_node("Relu", [np.float32([1])])[0]).summary["target"]["features"]


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def rounded(array):
    return array.astype(ml_dtypes.bfloat16).astype(np.float32)


def test_strict_keeps_a_nan_to_its_own_windows():
    image = floats(1, 64, 16, 16)
    image[0, 0, 5, 5] = np.nan
    model, feeds = single_node("Conv", [image, floats(64, 64, 3, 3)], constants=[1], pads=[1] * 4)
    assert_gives(model, feeds, run_onnxruntime(model, feeds), strict=True)
    assert tk.compile(model, strict=True).summary["weight_bytes"] < 64 * 64 * 10 * 4


@pytest.mark.skipif("avx512bf16" not in CPU_FLAGS, reason="needs a CPU with bfloat16 products")
@pytest.mark.parametrize("target", ["host", "host-amx-tile"])
@pytest.mark.parametrize(
    ("op", "shapes", "keywords"),
    [
        ("MatMul", [(37, 96), (96, 50)], {"constants": [1]}),
        ("MatMul", [(37, 64), (64, 33)], {"constants": [1], "open_axes": [0]}),
        ("MatMul", [(1, 130), (130, 7)], {"constants": [1]}),
        ("MatMul", [(2, 20, 32), (2, 32, 17)], {}),
        ("Conv", [(2, 32, 9, 19), (40, 32, 3, 3)], {"constants": [1], "pads": [1] * 4}),
    ],
)
def test_bfloat16_rounds_the_factors_and_nothing_else(target, op, shapes, keywords):
    factors = [floats(*shape) for shape in shapes]
    model, feeds = single_node(op, factors, **keywords)
    (expected,) = run_onnxruntime(*single_node(op, list(map(rounded, factors)), **keywords))
    (got,) = tk.Session(tk.compile(model, target=target, precision="bfloat16")).run(feeds).values()
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--precision", "half"], "no precision 'half'"),
        (["--precision", "bfloat16", "--strict"], "choose one"),
        (["--precision", "bfloat16", "--target", "x86-64-v3"], "no bfloat16 products"),
    ],
)
def test_bad_choices(tmp_path, flags, message):
    assert message in kiln("compile", "zoo:squeezenet_v1.1", "-o", tmp_path / "m.so", *flags, status=2)
