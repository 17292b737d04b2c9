"""ONNX's quantised operators, bit for bit, and those that ONNX Runtime adds."""

import numpy as np
import pytest
from onnx import TensorProto

import tensorkiln as tk
from harness import assert_close
from onnx_builder import (
    GraphBuilder,
    assert_gives,
    assert_matches_onnxruntime,
    assert_matches_reference,
    run,
    run_onnxruntime,
    run_reference,
    single_node,
)
from onnx_quantized import INTEGER_TARGETS, assert_within_one_step, integers, reals, scales

MICROSOFT = "com.microsoft"
f32, i8, u8 = np.float32, np.int8, np.uint8


def assert_exact_everywhere(model, feeds, expected=None):
    expected = expected or run_reference(model, feeds)
    for target in INTEGER_TARGETS:
        assert_close(run(model, feeds, target=target), expected, 0)


def operand_maker(g, at_run_time):
    return g.input if at_run_time else g.constant


@pytest.mark.parametrize("at_run_time", [False, True])
def test_quantize_divides_and_rounds_ties_to_even(at_run_time):
    g = GraphBuilder()
    given = operand_maker(g, at_run_time)
    scale = f32(0.0411)
    ties = (np.arange(-300, 300, dtype=f32) + f32(0.5)) * scale
    x = g.input(np.concatenate([ties, np.nextafter(ties, f32(0)), f32([1e4, -1e4, 0])]))
    zero_points = [u8(3), i8(-127), np.int16(-5), np.uint16(40001)]
    stored = [g.node("QuantizeLinear", x, given(scale), given(zero_point)) for zero_point in zero_points]
    back = [g.node("DequantizeLinear", q, given(scale), given(z)) for q, z in zip(stored, zero_points, strict=True)]
    assert_exact_everywhere(g.model(*stored, *back), g.feeds)


@pytest.mark.parametrize("constants", [(), (1, 2)])
def test_quantize_saturates(constants):
    x = np.tile(f32([np.inf, -np.inf, 3e38, -3e38, 2.0**31, np.nan, 1]), 7)
    model, feeds = single_node("QuantizeLinear", [x, f32(1), i8(5)], constants=constants)
    assert_exact_everywhere(model, feeds, [np.tile(i8([127, -128, 127, -128, 127, 5, 6]), 7)])


@pytest.mark.parametrize("at_run_time", [False, True])
def test_axes_and_blocks(at_run_time):
    g = GraphBuilder()
    given = operand_maker(g, at_run_time)
    x = g.input(reals((3, 10, 4)), open_axes=at_run_time)
    outputs = []
    for shape, attributes in [
        ((10,), {}),
        ((4,), {"axis": -1}),
        ((3, 5, 4), {"block_size": 2}),
        ((3, 3, 4), {"block_size": 4}),
        ((3, 10, 1), {"block_size": 64, "axis": 2}),
    ]:
        parameters = given(scales(shape)), given(integers(i8, shape))
        outputs.append(g.node("QuantizeLinear", x, *parameters, **attributes))
        outputs.append(g.node("DequantizeLinear", outputs[-1], *parameters, **attributes))
    assert_matches_reference(g.model(*outputs), g.feeds, 0)


def test_types_and_precision():
    g = GraphBuilder(23)
    x, half = g.input(reals(500) * 30), g.input(reals(500).astype(np.float16) * 30)
    wide = {"output_dtype": TensorProto.INT16}
    outputs = [
        g.node("QuantizeLinear", x, f32(0.3)),
        g.node("QuantizeLinear", x, f32(0.013), precision=TensorProto.FLOAT16, **wide),
        g.node("QuantizeLinear", half, np.float16(0.013), **wide),
        g.node("QuantizeLinear", g.input(np.arange(-50, 50, dtype=np.int32)), np.int32(4), i8(1)),
        g.node("DequantizeLinear", g.input(integers(np.int32, 50)), f32(0.3)),
        g.node("DequantizeLinear", g.input(integers(u8, 50)), np.float16(0.3), u8(9)),
        g.node("DequantizeLinear", g.input(integers(i8, 50)), f32(0.3), output_dtype=TensorProto.FLOAT16),
    ]
    assert_matches_reference(g.model(*outputs), g.feeds, 0)


def test_dynamic_quantize():
    model, feeds = single_node("DynamicQuantizeLinear", [reals((3, 5))], outputs=3, open_axes=True)
    session = tk.Session(tk.compile(model.SerializeToString()))
    for x in [reals((7, 45)), reals((2, 3)) + 9, reals((1, 70)) - 9, np.zeros((2, 2), f32)]:
        feeds = dict.fromkeys(feeds, x)
        assert_close(list(session.run(feeds).values()), run_reference(model, feeds), 0)


def test_byte_products_do_not_saturate():
    model, feeds = single_node("MatMulInteger", [u8([[255, 255]]), i8([[127], [127]])], constants=[1])
    assert_exact_everywhere(model, feeds, [np.int32([[64770]])])


@pytest.mark.parametrize(("left", "right", "at_run_time"), [(u8, i8, True), (i8, u8, False), (u8, u8, True)])
def test_matmul_integer_zero_points(left, right, at_run_time):
    g = GraphBuilder()
    given = operand_maker(g, at_run_time)
    a, b = g.input(integers(left, (2, 5, 19)), open_axes=at_run_time and (0, 1)), integers(right, (19, 21))
    outputs = [
        g.node("MatMulInteger", a, b, given(left(7)), right(100)),
        g.node("MatMulInteger", a, given(b), given(integers(left, (2, 5, 1))), given(integers(right, 21))),
        g.node("MatMulInteger", a, b[:, 0], None, given(right(3))),
        g.node("MatMulInteger", g.input(integers(left, 19)), b, given(left(1))),
    ]
    assert_exact_everywhere(g.model(*outputs), g.feeds)


def test_a_vector_of_left_zero_points_goes_by_rows():
    a, b, rows = integers(u8, (4, 4)), integers(i8, (4, 3)), integers(u8, 4)
    model, feeds = single_node("MatMulInteger", [a, b, rows])
    assert_gives(model, feeds, [(a.astype(np.int32) - rows[:, None]) @ b.astype(np.int32)])


@pytest.mark.parametrize(("dtype", "at_run_time"), [(u8, False), (i8, True)])
def test_integer_convolutions(dtype, at_run_time):
    g = GraphBuilder()
    given = operand_maker(g, at_run_time)
    x, zero_point = g.input(integers(dtype, (1, 4, 5, 6))), given(dtype(101))
    outputs = []
    for filter_shape, zero_points, attributes in [
        ((6, 4, 3, 3), dtype(9), {"pads": [1, 1, 1, 1]}),
        ((4, 1, 3, 3), integers(dtype, 4), {"pads": [0, 1, 2, 1], "group": 4, "strides": [2, 1]}),
    ]:
        w, w_zero, count = integers(dtype, filter_shape), given(zero_points), filter_shape[0]
        outputs.append(g.node("ConvInteger", x, w, zero_point, w_zero, **attributes))
        operands = x, given(f32(0.02)), zero_point, w, scales(count), w_zero, f32(0.2), given(dtype(77))
        outputs.append(g.node("QLinearConv", *operands, integers(np.int16, count).astype(np.int32), **attributes))
    assert_exact_everywhere(g.model(*outputs), g.feeds)


def test_qlinear_ties_with_an_odd_zero_point():
    g = GraphBuilder()
    x, half, one = np.arange(40, dtype=u8), f32(0.5), f32(1)
    outputs = [
        g.node(op, g.input(x.reshape(shape)), half, u8(0), np.ones([1] * len(shape), u8), one, u8(0), one, u8(1))
        for op, shape in [("QLinearMatMul", (40, 1)), ("QLinearConv", (1, 1, 40))]
    ]
    assert_exact_everywhere(g.model(*outputs), g.feeds)


@pytest.mark.parametrize("real", [f32, np.float16])
def test_qlinear_matmul(real):
    a, b = integers(u8, (2, 30, 33)), integers(i8, (33, 40))
    inputs = [a, real(0.02), u8(120), b, scales(40).astype(real), integers(i8, 40) // 8, real(0.3), i8(-3)]
    assert_exact_everywhere(*single_node("QLinearMatMul", inputs, constants=range(3, 8)))


@pytest.mark.parametrize("dtype", [u8, i8])
def test_onnxruntimes_qlinear_operators(dtype):
    g = GraphBuilder()
    x = g.input(integers(dtype, (2, 6, 5, 7))), f32(0.03), dtype(90)
    y = g.input(integers(dtype, (2, 6, 5, 7))), f32(0.02), dtype(20)
    out, unit = (f32(0.04), dtype(60)), (f32(1 / 256), dtype(np.iinfo(dtype).min))
    a, b = (
        (g.input(integers(dtype, (9, 5))), f32(0.03), dtype(90)),
        (integers(i8, (7, 9)) // 2, scales(7), np.zeros(7, i8)),
    )
    window = {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1], "strides": [2, 2]}
    nodes = [
        ("QLinearAdd", [*x, *y, *out], {}),
        ("QLinearAdd", [*x, integers(dtype, 7), f32(0.01), dtype(0), *out], {}),
        ("QLinearMul", [*x, *y, *out], {}),
        ("QLinearSigmoid", [*x, *unit], {}),
        ("QLinearLeakyRelu", [*x, *out], {"alpha": 0.2}),
        ("QLinearSoftmax", [*x, *unit], {"axis": 1, "opset": 13}),
        ("QLinearSoftmax", [*x, *unit], {"axis": 2, "opset": 11}),
        ("QLinearAveragePool", [*x, *out], window),
        ("QLinearAveragePool", [*x, *out], {"channels_last": 1, "count_include_pad": 1, **window}),
        ("QLinearGlobalAveragePool", [*x, *out], {}),
        ("QLinearGlobalAveragePool", [*x, *out], {"channels_last": 1}),
        ("QLinearConcat", [*x[1:], *x, *y], {"axis": 1}),
        ("QLinearWhere", [g.input(reals((2, 6, 5, 7)) > 0), *x, *y, *out], {}),
        ("QGemm", [*a, *b, np.arange(7, dtype=np.int32) * 99, *out], {"transA": 1, "transB": 1, "alpha": 0.5}),
    ]
    model = g.model(*[g.node(op, *operands, domain=MICROSOFT, **attributes) for op, operands, attributes in nodes])
    assert_within_one_step(run(model, g.feeds), run_onnxruntime(model, g.feeds))


def test_onnxruntimes_products_with_float_results():
    g = GraphBuilder()
    # Seven bits, so that ONNX Runtime cannot saturate.
    w, bias, a = integers(i8, (24, 20)) // 2, reals(20), g.input(integers(u8, (5, 24)))
    x = g.input(reals((2, 5, 24)), open_axes=(0, 1))
    nodes = [
        ("DynamicQuantizeMatMul", [x, w, scales(20), np.zeros(20, i8), bias]),
        ("DynamicQuantizeMatMul", [x, integers(u8, (24, 20)), f32(0.1), u8(131)]),
        ("MatMulIntegerToFloat", [a, w, g.input(f32(0.1)), scales(20), g.input(u8(7)), None, bias]),
        ("QGemm", [a, f32(0.1), u8(3), w, f32(0.2), i8(0)]),
    ]
    assert_matches_onnxruntime(g.model(*[g.node(op, *inputs, domain=MICROSOFT) for op, inputs in nodes]), g.feeds)


def test_matmul_n_bits():
    g = GraphBuilder()
    x = g.input(reals((2, 3, 40)))
    outputs = [
        g.node(
            "MatMulNBits",
            *[x, integers(u8, (5, 3, 2 * bits)), scales((5, 3)), zero_points, None, reals(5)],
            domain=MICROSOFT,
            K=40,
            N=5,
            bits=bits,
            block_size=16,
        )
        for bits, zero_points in [(4, None), (4, integers(u8, (5, 2))), (4, reals((5, 3))), (8, integers(u8, (5, 3)))]
    ]
    assert_matches_onnxruntime(g.model(*outputs), g.feeds)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "reason"),
    [
        ("QuantizeLinear", [reals((2, 3)), scales(4)], {}, "does not fit axis 1"),
        ("QuantizeLinear", [reals((2, 8)), scales((2, 3))], {"block_size": 4}, "must have the shape"),
        ("QuantizeLinear", [reals(3), f32(1), u8(0)], {"output_dtype": TensorProto.INT8}, "zero point of int8"),
        ("QuantizeLinear", [reals(3), f32(1)], {"output_dtype": TensorProto.INT4}, "(?i)int4"),
        ("DequantizeLinear", [reals(3), f32(1)], {}, "not float32"),
        ("MatMulInteger", [reals((2, 2)), integers(u8, (2, 2))], {}, "must be int8 or uint8"),
        ("MatMulInteger", [integers(u8, (2, 2))] * 3, {}, "does not fit the factor"),
    ],
)
def test_bad_operands_are_refused(op, inputs, attributes, reason):
    model, _ = single_node(op, inputs, **attributes)
    with pytest.raises(tk.Error, match=reason):
        tk.compile(model.SerializeToString())
