"""Adds convolutions and matrix products to a model, with random quantisation of a given scheme."""

from dataclasses import dataclass

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from harness import FULL
from tflite_builder import SAME, VALID, options

WINDOWS = [
    # padding, (height, width), strides, dilations
    (SAME, (3, 3), (1, 1), (1, 1)),
    (SAME, (3, 3), (2, 2), (1, 1)),
    (SAME, (2, 4), (1, 3), (1, 1)),
    (SAME, (3, 3), (1, 1), (2, 3)),
    (VALID, (3, 2), (2, 1), (2, 1)),
    (VALID, (1, 1), (2, 2), (1, 1)),
    (SAME, (1, 15), (1, 1), (1, 1)),
]
NUMBERED_WINDOWS = [(i, window) for i, window in enumerate(WINDOWS) if FULL or i in (1, 4, 6)]
BITS = {"int2": 2, "int4": 4, "int8": 8, "uint8": 8, "int16": 16}


def window_options(kind, padding, strides, dilations=None, **more):
    if dilations:
        more |= {"dilationHFactor": dilations[0], "dilationWFactor": dilations[1]}
    return options(kind, padding=padding, strideH=strides[0], strideW=strides[1], **more)


@dataclass
class Scheme:
    input: str
    weights: str
    bias: str = "int32"
    per_channel: bool = False
    output: str | None = None

    def __str__(self):
        return f"{self.input}-{self.weights}-{self.bias}{'-channels' * self.per_channel}-{self.output or self.input}"


def packed_constant(m, values, dtype):
    """A constant of a type that may have several values in each byte."""
    bits = BITS[dtype]
    if bits >= 8:
        return m.constant(values.astype(dtype))
    fields = np.unpackbits(values.astype(np.uint8).reshape(-1, 1), axis=1, count=bits, bitorder="little")
    index = m.constant(np.packbits(fields, bitorder="little"), values.shape)
    m.graph.tensors[index].type = getattr(schema.TensorType, dtype.upper())
    return index


def random_zero_point(m, dtype):
    return 0 if dtype == "int16" else m.integers(dtype)


def add_layer(m, scheme, name, table, shape, weight_shape, *, axis=0, result=None, fed_weights=False):
    """The scales spread the results over the output's range. Returns the output."""
    channels = weight_shape[axis]
    depth = weight_shape[-1 if axis == len(weight_shape) - 2 else -2] if name == "BATCH_MATMUL" else None
    depth = depth or np.prod(weight_shape) // channels
    hybrid = scheme.input == "float32"

    input_scale = np.float32(m.random.uniform(0.01, 0.1))
    if hybrid:
        x = m.input(m.floats(*shape, low=-0.3, high=1.0))
    else:
        x = m.quantize(m.input(m.integers(scheme.input, *shape)), input_scale, random_zero_point(m, scheme.input))

    # LiteRT's hybrid kernels for x86 get -128 times a negative number wrong, and no converter writes that weight.
    half = 2 ** (BITS[scheme.weights] - 1)
    values = m.random.integers(-half + (hybrid and half == 128), half, weight_shape)
    weight_zero_point = 0
    if scheme.weights == "uint8" and not hybrid:
        values, weight_zero_point = values + half, m.random.integers(100, 156)
    elif scheme == Scheme("int8", "int8") and len(weight_shape) != 4:
        weight_zero_point = m.random.integers(-20, 20)
    scales = m.random.uniform(0.5, 2, channels if scheme.per_channel else 1).astype(np.float32) / half
    weights = m.input(values.astype(scheme.weights)) if fed_weights else packed_constant(m, values, scheme.weights)
    inputs = [x, m.quantize(weights, scales, weight_zero_point, axis)]

    output_type = scheme.output or scheme.input
    output = m.tensor((), output_type)
    if hybrid:
        bias = m.floats(channels)
    else:
        spread = np.sqrt(depth) * 2.0 ** (BITS[scheme.input] - 1) * half
        bias = m.constant(m.random.uniform(-spread / 2, spread / 2, channels).astype(scheme.bias))
        m.quantize(bias, input_scale * scales)
        output_scale = input_scale * spread / half / 2.0 ** (BITS[output_type] - 1)
        m.quantize(output, output_scale, random_zero_point(m, output_type))

    if scheme.input == "int16" and hasattr(table, "quantizedBiasType"):
        table.quantizedBiasType = getattr(schema.TensorType, scheme.bias.upper())
    if name == "TRANSPOSE_CONV":
        inputs = [list(result), *reversed(inputs)]
    m.operator(name, inputs if name == "BATCH_MATMUL" else [*inputs, bias], [output], table)
    return output


def add_convs(m, scheme):
    results = []
    for i, (padding, size, strides, dilations) in NUMBERED_WINDOWS:
        table = window_options("Conv2D", padding, strides, dilations, fusedActivationFunction=i % 4)
        groups = 3 if i in (2, 4) else 1
        depth, filters = m.random.integers(1, 20, 2)
        shape = (1 + i % 2, 9, 22, depth * groups)
        results.append(add_layer(m, scheme, "CONV_2D", table, shape, (filters * groups, *size, depth)))
    return results


def add_depthwise_convs(m, scheme):
    results = []
    for i, (padding, size, strides, dilations) in NUMBERED_WINDOWS:
        channels, multiplier = m.random.integers(2, 40), 3 if i in (2, 4) else 1
        table = window_options("DepthwiseConv2D", padding, strides, dilations, fusedActivationFunction=i % 4)
        table.depthMultiplier = multiplier
        shape, filters = (1 + i % 2, 9, 22, channels), (1, *size, channels * multiplier)
        results.append(add_layer(m, scheme, "DEPTHWISE_CONV_2D", table, shape, filters, axis=3))
    return results


def add_transpose_convs(m, scheme):
    cases = [(SAME, (3, 3), (2, 2), (7, 10)), (SAME, (1, 2), (2, 3), (8, 15)), (VALID, (3, 3), (2, 2), (10, 11))]
    results = []
    for i, (padding, size, strides, result) in enumerate(cases):
        table = window_options("TransposeConv", padding, strides, fusedActivationFunction=i % 2)
        results.append(
            add_layer(m, scheme, "TRANSPOSE_CONV", table, (2, 4, 5, 6), (7, *size, 6), result=(2, *result, 7))
        )
    return results


def add_fully_connected(m, scheme, **fields):
    cases = [((1, 130), 130, False), ((2, 3, 13), 13, True), ((5, 3, 4), 6, False), ((12,), 12, True)]
    results = []
    for i, (shape, depth, keep) in enumerate(cases):
        table = options("FullyConnected", keepNumDims=keep, fusedActivationFunction=i, **fields)
        results.append(add_layer(m, scheme, "FULLY_CONNECTED", table, shape, (m.random.integers(2, 70), depth)))
    return results


def add_batch_matmuls(m, scheme, batches=((2, 1), (3,)), **fields):
    results = []
    for i, (adjoint_x, adjoint_y) in enumerate(np.ndindex(2, 2)):
        table = options("BatchMatMul", adjX=adjoint_x, adjY=adjoint_y, **fields)
        shape = (*batches[0], *((21, 5) if adjoint_x else (5, 21)))
        factor = (*batches[1], *((9, 21) if adjoint_y else (21, 9)))
        axis = len(factor) - 1 - adjoint_y
        results.append(add_layer(m, scheme, "BATCH_MATMUL", table, shape, factor, axis=axis, fed_weights=i in (1, 2)))
    return results
