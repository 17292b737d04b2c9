"""Steps that add ONNX's integer operators."""

import numpy as np

from differential.draft import MOST_PRODUCTS, Rounding, Steps, is_full, need
from differential.onnx_layers import convolution_form

step = Steps()

BYTES = ["int8", "uint8"]


def scales(g, shape=(), around=0.02):
    return np.asarray(around * g.random.uniform(0.5, 2, shape), np.float32)


def central_zero_point(g, dtype, shape=()):
    return np.asarray(g.random.integers(-20, 20, shape) * g.chance(0.7) + 128 * (dtype == "uint8"), dtype)


@step(1.5)
def quantize(g):
    x, dtype = g.pick(["float32"], range(1, 7)), g.choice(BYTES)
    axis = g.axis(x) if g.chance(0.3) else None
    shape = () if axis is None else [x.fixed(axis)]
    g.op("QuantizeLinear", x, scales(g, shape, x.largest / 100), central_zero_point(g, dtype, shape), axis=axis)


@step(4)
def dequantize(g):
    x = g.pick(BYTES, range(1, 7))
    axis = g.axis(x) if g.chance(0.3) else None
    shape = () if axis is None else [x.fixed(axis)]
    g.op("DequantizeLinear", x, scales(g, shape), g.data(x.dtype, shape), axis=axis, rounding=Rounding.ELEMENT)


def quantized_operands(g, x, weights, depth, channels=()):
    """Those of a QLinear operator, with a scale that spreads the results over their type."""
    first, second = scales(g), scales(g, channels)
    result = scales(g, (), first * second.mean() * 100 * depth**0.5)
    return [
        *(x, first, g.data(x.dtype, ())),
        *(weights, second, central_zero_point(g, weights.dtype, channels)),
        *(result, central_zero_point(g, x.dtype)),
    ]


@step(10)
def integer_convolution(g):
    x = g.pick(BYTES, [3, 4], is_full)
    shape, attributes = convolution_form(g, x)
    need("pads" in attributes)
    weights = g.operand(g.choice(BYTES), shape, fed=0.1)
    if g.chance(0.3):
        g.op("ConvInteger", x, weights, g.data(x.dtype, ()), central_zero_point(g, weights.dtype), **attributes)
    else:
        operands = quantized_operands(
            g, x, weights, np.prod(shape[1:]), shape[:1] if x.rank == 4 and g.chance(0.5) else ()
        )
        bias = g.random.integers(-9999, 9999, shape[0], np.int32) if g.chance(0.7) else None
        g.op("QLinearConv", *operands, bias, **attributes)


@step(5)
def integer_product(g):
    x = g.pick(BYTES, range(2, 6), is_full)
    depth, count = x.shape[-1], g.extent(min(MOST_PRODUCTS // x.size, 65))
    batch = g.broadcastable_shape(x.shape[:-2]) if g.chance(0.3) else []
    weights = g.operand(g.choice(BYTES), [*batch, depth, count], fed=0.25)
    if g.chance(0.5):
        zero_points = central_zero_point(g, weights.dtype, [count] if not batch and g.chance(0.3) else ())
        g.op("MatMulInteger", x, weights, g.data(x.dtype, ()), zero_points)
    else:
        g.op("QLinearMatMul", *quantized_operands(g, x, weights, np.max(depth)))


@step(8)
def dequantized_layer(g):
    """A float operator between DequantizeLinear and QuantizeLinear, which the compiler runs in integers."""

    def dequantized(x, scale, zero_point, axis=None):
        return g.op("DequantizeLinear", x, scale, zero_point, axis=axis, rounding=Rounding.ELEMENT)

    stored, scale = g.pick(BYTES, [2, 3, 4], is_full), scales(g)
    x = dequantized(stored, scale, central_zero_point(g, stored.dtype))
    name = g.choice(["Conv", "Conv", "MatMul", "Add", "Mul", "Sigmoid", "GlobalAveragePool"])
    operands, attributes = [], {}
    if name == "Conv":
        need(x.rank > 2)
        shape, attributes = convolution_form(g, x)
        factors = scales(g, shape[:1] if g.chance(0.5) else (), 0.01 / np.prod(shape[1:]) ** 0.5)
        weights = g.constant(g.data("int8", shape))
        bias = g.constant(g.random.integers(-9999, 9999, shape[0], np.int32))
        operands = [
            dequantized(weights, factors, np.zeros(factors.shape, np.int8), 0),
            dequantized(bias, np.asarray(scale * factors), None, 0),
        ]
    elif name == "MatMul":
        weights = g.constant(g.data(g.choice(BYTES), [x.fixed(-1), g.extent(min(MOST_PRODUCTS // x.size, 65))]))
        operands = [dequantized(weights, scales(g, (), 0.002), central_zero_point(g, weights.dtype))]
    elif name in ("Add", "Mul"):
        operands = [dequantized(g.partner(stored), scales(g), central_zero_point(g, stored.dtype))]
    y = g.op(name, x, *operands, rounding=Rounding.LARGEST, **attributes)
    y = g.op("Relu", y) if g.chance(0.3) else y
    g.op("QuantizeLinear", y, scales(g, (), y.largest / 60), central_zero_point(g, stored.dtype))
