"""The arithmetic that exporters do on shapes leaves expressions of the inputs' symbols, and no sizes to bind."""

import numpy as np
from numpy import array as a
from onnx import TensorProto

from harness import kiln
from onnx_builder import GraphBuilder, assert_matches_onnxruntime


def numbers(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def extent(g, x, axis):
    return g.node("Gather", g.node("Shape", x), a(axis))


def vector(g, *sizes):
    parts = [g.node("Unsqueeze", size, a([0])) if isinstance(size, str) else a([size]) for size in sizes]
    return g.node("Concat", *parts, axis=0)


def expand(g, x, shape):
    """As PyTorch writes it, where -1 keeps an extent."""
    ones = g.node("ConstantOfShape", g.node("Shape", shape), value=a([1]))
    return g.node("Expand", x, g.node("Where", g.node("Equal", shape, g.node("Mul", ones, a(-1))), ones, shape))


def check(g, outputs, folder):
    """Gives the optimised IR."""
    model = g.model(*outputs)
    assert_matches_onnxruntime(model, g.feeds)
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    kiln("compile", folder / "m.onnx", "--emit", "ir", "-o", folder / "m.ir")
    text = (folder / "m.ir").read_text()
    assert "bind_extents" not in text
    return text


def test_a_transformer_keeps_its_sequence_length(tmp_path):
    g = GraphBuilder()
    x = g.input(numbers(2, 5, 8), shape=["batch", "n", 8])
    past = g.input(numbers(2, 3, 8), shape=["batch", "p", 8])
    batch, n, p = extent(g, x, 0), extent(g, x, 1), extent(g, past, 1)
    total = g.node("Add", n, p)
    x = g.node("Add", x, g.node("Slice", numbers(1, 16, 8), a([0]), vector(g, n), a([1])))
    x = g.node("Add", x, g.node("Gather", numbers(16, 8), g.node("Range", p, total, a(1))))
    keys = g.node("Transpose", g.node("Concat", past, x, axis=1), perm=[0, 2, 1])
    causal = g.node("Slice", np.tri(16, dtype=bool), vector(g, p, 0), vector(g, total, total))
    scores = g.node("Where", causal, g.node("MatMul", x, keys), np.float32(-9))
    heads = g.node("Reshape", x, vector(g, 0, n, -1, g.node("Div", extent(g, x, 2), a(2))))
    rows = g.node("Reshape", g.node("Reshape", heads, a([-1, 8])), vector(g, batch, -1, 8))
    token = expand(g, numbers(1, 1, 8), vector(g, batch, -1, -1))
    joined = g.node("Slice", g.node("Concat", token, rows, axis=1), a([0]), a([2**63 - 1]), a([1]))
    text = check(g, [scores, joined, g.node("Gather", x, a(-1), axis=1)], tmp_path)
    assert "either" not in text
    assert "float32[batch, n, n + p]" in text
    assert "float32[batch, n + 1, 8]" in text


def test_sizes_stay_known_through_floats_and_remainders(tmp_path):
    g = GraphBuilder()
    x = g.input(numbers(11), shape=["n"])
    n = extent(g, x, 0)
    real = g.node("Cast", n, to=TensorProto.FLOAT)
    sevenths = g.node("Div", real, np.float32(7))
    floats = [sevenths, g.node("Mul", g.node("Ceil", sevenths), np.float32(7)), g.node("Mul", real, np.float32(1.5))]
    sizes = [g.node("Cast", size, to=TensorProto.INT64) for size in floats]
    sizes.append(g.node("Mod", g.node("Sub", a(4), g.node("Mod", n, a(4))), a(4)))
    sizes.append(g.node("Clip", g.node("Div", g.node("Sub", n, a(14)), a(2)), a(0), a(9)))
    outputs = [g.node("ConstantOfShape", vector(g, size)) for size in sizes]
    outputs.append(g.node("Range", np.float32(0), real, np.float32(2)))
    shorter = g.node("Pad", x, a([0, -2]))
    outputs.append(expand(g, np.float32(1), g.node("Shape", shorter)))
    check(g, outputs, tmp_path)


def test_evenly_spaced_indices_are_a_view(tmp_path):
    g = GraphBuilder()
    x = g.input(numbers(7, 3), open_axes=[0])
    outputs = [g.node("Gather", x, a(indices)) for indices in (2, -1, [0, 2, 4], [[-1, -2], [-3, -4]])]
    assert "gather" not in check(g, outputs, tmp_path)
