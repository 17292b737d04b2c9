"""Float operators between DequantizeLinear and QuantizeLinear become integer ones, within a step of the reference."""

import re

import numpy as np
import pytest

from harness import assert_close, kiln
from onnx_builder import GraphBuilder, assert_matches_reference, run, run_reference
from onnx_quantized import INTEGER_TARGETS, assert_within_one_step, integers, reals, scales

f32, i8, u8 = np.float32, np.int8, np.uint8
INPUT_SCALE = f32(0.02)


class QdqBuilder(GraphBuilder):
    def __init__(self, dtype):
        super().__init__()
        self.dtype = dtype

    def zero_point(self, above_lowest):
        return self.dtype(np.iinfo(self.dtype).min + above_lowest)

    def activation(self, shape, scale=INPUT_SCALE, **options):
        stored = self.input(integers(self.dtype, shape), **options)
        return self.node("DequantizeLinear", stored, scale, self.zero_point(117))

    def quantized(self, x, scale=0.11, zero_point=101):
        return self.node("QuantizeLinear", x, f32(scale), self.zero_point(zero_point))

    def rounded(self, x, scale=0.11):
        return self.node("DequantizeLinear", self.quantized(x, scale), f32(scale), self.zero_point(101))

    def parameters(self, shape, axis=0, input_scale=INPUT_SCALE):
        """Weights with a scale for each output channel, and their int32 bias."""
        factors = scales(shape[axis]) / 2
        weights = self.node("DequantizeLinear", integers(i8, shape), factors, np.zeros(shape[axis], i8), axis=axis)
        bias = integers(np.int16, shape[axis]).astype(np.int32)
        return weights, self.node("DequantizeLinear", bias, factors * input_scale, axis=0)


def convolutions(g):
    x, same = g.activation((1, 8, 6, 7)), {"pads": [1, 1, 1, 1]}
    unsigned = g.node("DequantizeLinear", integers(u8, (5, 8, 1, 1)), f32(0.01), u8(140))
    uneven = g.node("DequantizeLinear", integers(i8, (5, 8, 1, 1)), scales(5), integers(i8, 5), axis=0)
    trained = g.node("QuantizeLinear", reals((5, 8, 1, 1)) / 3, scales(5), np.zeros(5, i8), axis=0)
    return [
        g.node("Relu", g.node("Conv", x, *g.parameters((70, 8, 3, 3)), **same)),
        g.node("Clip", g.node("Conv", x, *g.parameters((8, 1, 3, 3)), group=8, **same), f32(0), f32(6)),
        g.node("Conv", x, *g.parameters((8, 4, 3, 3)), group=2, strides=[2, 2], **same),
        g.node("Conv", g.activation((1, 3, 9, 9)), *g.parameters((16, 3, 3, 3)), strides=[2, 2], **same),
        g.node("Conv", g.activation((2, 8, 9), open_axes=(0, 2)), *g.parameters((6, 8, 3)), pads=[1, 1]),
        g.node("Conv", x, unsigned, reals(5)),
        g.node("Conv", x, uneven),
        g.node("Conv", x, g.node("DequantizeLinear", trained, f32(0.01))),
        g.node("ConvTranspose", x, *g.parameters((8, 5, 2, 2), axis=1), strides=[2, 2]),
    ]


def products(g):
    x = g.activation((5, 40))
    weights, bias = g.parameters((40, 19), axis=1)
    keys = g.node("Transpose", g.activation((2, 6, 16)), perm=[0, 2, 1])
    return [
        g.node("Gemm", x, *g.parameters((33, 40)), transB=1),
        g.node("Gemm", x, weights, reals(19), alpha=0.5, beta=2.0),
        g.node("Relu", g.node("Add", g.node("MatMul", g.activation((2, 3, 40), open_axes=(0, 1)), weights), bias)),
        g.node("MatMul", g.activation((2, 6, 16)), keys),
    ]


def other_operators(g):
    x, y = g.activation((1, 8, 6, 7)), g.activation((1, 8, 6, 7), f32(0.07))
    return [
        g.node("Relu", g.node("Add", x, y)),
        g.node("Sub", x, y),
        g.node("Mul", x, y),
        g.node("Concat", x, y, axis=1),
        g.node("MaxPool", y, kernel_shape=[2, 2]),
        g.node("AveragePool", y, kernel_shape=[2, 2]),
        g.node("Pad", y, np.int64([0, 0, 1, 0, 0, 0, 0, 2])),
        g.node("Tanh", x),
    ]


@pytest.fixture
def optimised(tmp_path):
    """Gives a model's IR after the passes, once `kiln verify` has accepted it."""

    def ir_of(model):
        path, ir = tmp_path / "model.onnx", tmp_path / "model.kir"
        path.write_bytes(model.SerializeToString())
        kiln("verify", path)
        kiln("compile", path, "--emit", "ir", "-o", ir)
        return ir.read_text()

    return ir_of


def result_types(ir, ops):
    return re.findall(rf": (\w+)\[.*= (?:{ops})\b", ir)


@pytest.mark.parametrize(("family", "dtype"), [(convolutions, i8), (products, u8), (other_operators, u8)])
def test_each_operator_is_within_one_step(family, dtype, optimised):
    g = QdqBuilder(dtype)
    model = g.model(*map(g.quantized, family(g)))
    expected = run_reference(model, g.feeds)
    for target in INTEGER_TARGETS:
        got = run(model, g.feeds, target=target)
        assert_within_one_step(got, expected)
        assert all(np.mean(ours != theirs) < 0.05 for ours, theirs in zip(got, expected, strict=True))
    types = result_types(optimised(model), "conv|conv_transpose|matmul|max_pool")
    assert types
    assert "float32" not in types


def test_a_residual_sum_is_part_of_its_convolution(optimised):
    g = QdqBuilder(u8)
    x = g.activation((1, 32, 5, 5))
    branch = g.rounded(g.node("Conv", x, *g.parameters((32, 32, 1, 1))), 0.05)
    model = g.model(g.quantized(g.node("Relu", g.node("Add", branch, x))))
    for target in INTEGER_TARGETS:
        assert_within_one_step(run(model, g.feeds, target=target), run_reference(model, g.feeds))
    assert not result_types(optimised(model), "div")


def test_movement_between_equal_quantisations_stays_in_bytes(optimised):
    g = QdqBuilder(i8)
    x = g.node("DequantizeLinear", g.input(integers(i8, (1, 4, 6, 6))), f32(0.11), g.zero_point(101))
    x = g.rounded(g.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]))
    x = g.rounded(g.node("Concat", x, g.rounded(g.node("Transpose", x, perm=[0, 1, 3, 2])), axis=1))
    x = g.rounded(g.node("Reshape", g.node("Relu", x), np.int64([8, 9])))
    model = g.model(g.quantized(g.node("Gather", x, np.int64([7, 0]))))
    assert_matches_reference(model, g.feeds)
    assert "float32" not in optimised(model)


def test_what_integers_cannot_express_stays_float():
    g = QdqBuilder(u8)
    by_depth = g.node("DequantizeLinear", integers(i8, (6, 6)), scales(6), axis=0)
    by_channel = g.node("DequantizeLinear", g.input(integers(u8, (1, 4, 3, 3))), scales(4))
    words = g.node("DequantizeLinear", g.input(integers(np.int16, (2, 6))), f32(0.001))
    negated = g.node("DequantizeLinear", g.input(integers(i8, (1, 1, 4, 4))), f32(-0.5))
    huge_bias = g.node("DequantizeLinear", np.full(3, 2**31 - 1, np.int32), INPUT_SCALE)
    ones = g.node("DequantizeLinear", np.ones((6, 3), i8), f32(1))
    long_row = g.node("DequantizeLinear", g.input(np.full((1, 40000), 255, u8)), f32(1))
    outputs = [
        g.node("MatMul", g.activation((2, 6)), by_depth),
        g.node("Conv", by_channel, *g.parameters((2, 4, 1, 1))),
        g.node("MatMul", words, g.parameters((6, 3), axis=1)[0]),
        g.node("MatMul", g.input(reals((2, 6))), g.parameters((6, 3), axis=1)[0]),
        g.node("MaxPool", negated, kernel_shape=[2, 2]),
        g.node("Gemm", g.activation((4, 6)), ones, huge_bias),
        g.node("Gemm", long_row, long_row, transB=1),
    ]
    model = g.model(*outputs)
    assert_close(run(model, g.feeds), run_reference(model, g.feeds), 1e-3)
