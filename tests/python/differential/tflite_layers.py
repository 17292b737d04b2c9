"""Steps that add TFLite's windows, products, reductions and norms."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from differential.draft import MOST_ELEMENTS, MOST_PRODUCTS, Rounding, Steps, is_full, need
from differential.tflite_elementwise import BYTES, NUMBERS, REALS, activation, reach, real, requantized
from differential.windows import random_filters, random_groups, random_window
from quantized_layers import window_options
from tflite_builder import SAME, VALID, options

step = Steps()

SUMS = Rounding.LARGEST


def parameters(g, x, shape, axis=0, may_be_hybrid=True):
    """Weights and a bias as converters make them for the type of `x`, and a quantisation that suits the sums."""
    channels = shape[axis]
    depth = np.prod(shape) // channels
    if x.dtype == "float32" and may_be_hybrid and g.chance(0.15):
        scales = np.float32(g.random.uniform(0.7, 1.4, channels if axis or g.chance(0.5) else 1) / (80 * depth**0.5))
        # LiteRT's hybrid kernels get weights of -128 wrong.
        weights = g.constant(g.random.integers(-127, 128, shape, np.int8), (scales, 0, axis))
        return weights, g.operand(x.dtype, [channels], fed=0), None
    if x.dtype == "float32":
        return g.weights(x.dtype, shape, depth), g.operand(x.dtype, [channels], fed=0.05), None
    spread = 3 * np.sqrt(np.mean(real(x) ** 2))
    scales = np.float32(g.random.uniform(0.7, 1.4, channels if x.dtype != "uint8" and g.chance(0.7) else 1))
    scales /= np.float32(80 * depth**0.5)
    if x.dtype == "uint8":
        weights = g.operand("uint8", shape, quantization=(scales, g.integer(100, 156)), fed=0.05)
    else:
        weights = g.operand("int8", shape, quantization=(scales, 0, axis), fed=0.05)
    bias_scales = np.float32(x.quantization[0]) * scales
    bias = g.random.uniform(-0.3, 0.3, channels) * spread / bias_scales
    bias = g.constant(bias.astype("int64" if x.dtype == "int16" else "int32"), (bias_scales, 0))
    return weights, bias, requantized(g, x, spread)


def padding_for(g, x, window):
    return VALID if window.fits(x.least_shape[1:3]) and g.chance(0.4) else SAME


def convolve(g, x):
    channels, window = x.fixed(3), random_window(g, 2)
    fields = (padding_for(g, x, window), window.strides, window.dilations)
    groups = random_groups(g, channels)
    filters = groups * random_filters(g, x, channels, window, groups)
    need(x.size * filters // groups * window.cells <= MOST_PRODUCTS)
    if groups == channels and g.chance(0.95):
        name, shape, axis = "DEPTHWISE_CONV_2D", [1, *window.sizes, filters], 3
        table = window_options("DepthwiseConv2D", *fields, depthMultiplier=filters // groups)
    else:
        name, shape, axis = "CONV_2D", [filters, *window.sizes, channels // groups], 0
        table = window_options("Conv2D", *fields)
    table.fusedActivationFunction = activation(g)
    weights, bias, quantization = parameters(g, x, shape, axis)
    g.op(name, [x, weights, bias], table, quantization=quantization, rounding=SUMS)


@step(16)
def convolution(g):
    convolve(g, g.pick(REALS, [4], is_full))


@step(2)
def padded_convolution(g):
    x = g.pick(REALS, [4], is_full)
    convolve(g, g.op("PAD", [x, [[0, 0], *([g.integer(0, 2), g.integer(0, 2)] for _ in range(2)), [0, 0]]]))


@step(2)
def transposed_convolution(g):
    x, window = g.pick(REALS, [4], lambda x: x.is_static and is_full(x)), random_window(g, 2, dilates=False)
    need(x.size * np.prod(window.strides) * window.cells <= MOST_PRODUCTS)
    padding, filters = g.choice([SAME, VALID]), min(random_filters(g, x, x.shape[3], window, 1), 17)
    extents = [
        (extent - 1) * stride + (size if padding == VALID else 1) + g.integer(0, stride - 1)
        for extent, size, stride in zip(x.shape[1:3], window.sizes, window.strides, strict=True)
    ]
    weights, bias, quantization = parameters(g, x, [filters, *window.sizes, x.shape[3]], may_be_hybrid=False)
    table = window_options("TransposeConv", padding, window.strides, fusedActivationFunction=activation(g))
    operands = [[x.shape[0], *extents, filters], weights, x, bias]
    g.op("TRANSPOSE_CONV", operands, table, dtype=x.dtype, quantization=quantization, rounding=SUMS)


@step(5)
def pool(g):
    x, window = g.pick(REALS, [4], is_full), random_window(g, 2, dilates=False)
    name = g.choice(["MAX_POOL_2D", "AVERAGE_POOL_2D"] * 3 + ["L2_POOL_2D"] * (x.dtype == "float32"))
    table = window_options("Pool2D", padding_for(g, x, window), window.strides, fusedActivationFunction=activation(g))
    table.filterHeight, table.filterWidth = window.sizes
    g.op(name, [x], table, rounding=Rounding.NONE if name == "MAX_POOL_2D" else SUMS)


def columns_for(g, x, depth):
    return g.extent(min(MOST_PRODUCTS // x.size, MOST_ELEMENTS * int(np.min(depth)) // x.size))


@step(5)
def fully_connected(g):
    x, keep = g.pick(REALS, range(1, 6), is_full), g.chance(0.6)
    depth = x.fixed(-1) * (x.fixed(-2) if x.rank > 1 and not keep and g.chance(0.5) else 1)
    weights, bias, quantization = parameters(g, x, [columns_for(g, x, depth), depth])
    table = options("FullyConnected", keepNumDims=keep, fusedActivationFunction=activation(g))
    if x.dtype == "int16":
        table.quantizedBiasType = schema.TensorType.INT64
    operands = [x, weights, bias if g.chance(0.8) else None]
    g.op("FULLY_CONNECTED", operands, table, quantization=quantization, rounding=SUMS)


@step(3)
def batch_matmul(g):
    x, flip_x, flip_y = g.pick(["float32", "int8", "int16"], range(2, 6), is_full), g.chance(0.3), g.chance(0.5)
    depth = x.shape[-1 - flip_x]
    alike = [y for y in g.pool if y.dtype == x.dtype and y.rank > 1 and y.shape[:-2] == x.shape[:-2] and is_full(y)]
    alike = [y for y in alike if y.shape[-2 + flip_y] == depth and x.size * y.least_shape[-1 - flip_y] < MOST_PRODUCTS]
    if alike and g.chance(0.6):
        y = g.choice(alike)
    else:
        matrix = [depth, columns_for(g, x, depth)][:: -1 if flip_y else 1]
        y = g.operand(x.dtype, g.broadcastable_shape(x.shape[:-2]) + matrix, fed=0.4)
    quantization = requantized(g, x, reach(x) * reach(y) * np.max(depth) ** 0.5)
    table = options("BatchMatMul", adjX=flip_x, adjY=flip_y)
    g.op("BATCH_MATMUL", [x, y], table, quantization=quantization, rounding=SUMS)


@step(5)
def reduction(g):
    x = g.pick(NUMBERS, range(1, 6), is_full)
    # LiteRT's SUM reads every quantised type as uint8.
    names = ["MEAN", "MEAN", "REDUCE_MAX", "REDUCE_MIN"] + ["SUM"] * (x.dtype not in ("int8", "int16"))
    name, axes = g.choice(names), [1, 2] if x.rank == 4 and g.chance(0.3) else g.axes(x)
    table = options("Reducer", keepDims=g.chance(0.6))
    if name.startswith("REDUCE"):
        g.op(name, [x, axes], table)
    else:
        growth = np.prod([x.least_shape[axis] for axis in axes]) ** 0.7 if name == "SUM" else 0.6
        quantization = x.quantization if g.chance(0.3) else requantized(g, x, reach(x) * growth)
        g.op(name, [x, axes], table, quantization=quantization, rounding=SUMS)


@step(1)
def position_of_extreme(g):
    x, kind = g.pick(["float32", "int32", *BYTES], range(1, 6), is_full), g.choice(["Max", "Min"])
    dtype = g.choice(["int32", "int64"])
    table = options(f"Arg{kind}", outputType=getattr(schema.TensorType, dtype.upper()))
    g.op(f"ARG_{kind.upper()}", [x, np.int32(g.axis(x))], table, dtype=dtype)


@step(0.5)
def running_sum(g):
    x = g.pick(["float32", "int32", "int64"], range(1, 6), is_full)
    table = options("Cumsum", exclusive=g.chance(0.5), reverse=g.chance(0.5))
    g.op("CUMSUM", [x, np.int32(g.axis(x))], table, rounding=SUMS)


@step(3)
def softmax(g):
    # LiteRT stops the process where a row's exponentials sum to 512.
    x = g.pick(REALS, range(1, 5), lambda x: is_full(x) and np.max(x.shape[-1]) < 512)
    if x.dtype == "int16" or g.chance(0.7):
        fixed = {"int8": (1 / 256, -128), "uint8": (1 / 256, 0), "int16": (2**-15, 0)}
        table = options("Softmax", beta=g.choice([1.0, 1.0, 0.6, 2.5]))
        g.op("SOFTMAX", [x], table, quantization=fixed.get(x.dtype), rounding=SUMS)
    else:
        fixed = {"int8": (1 / 16, 127), "uint8": (1 / 16, 255)}
        g.op("LOG_SOFTMAX", [x], quantization=fixed.get(x.dtype), rounding=Rounding.UNIT)


@step(1)
def l2_norm(g):
    x = g.pick(["float32", *BYTES], range(1, 5), is_full)
    fixed = {"int8": (1 / 128, 0), "uint8": (1 / 128, 128)}
    g.op("L2_NORMALIZATION", [x], options("L2Norm"), quantization=fixed.get(x.dtype), rounding=SUMS)


@step(2.5)
def resize(g):
    x, kind = g.pick(REALS, [4], is_full), g.choice(["Bilinear", "NearestNeighbor"])
    size = [g.choice([2 * extent, g.integer(1, 2 * extent + 1)]) for extent in x.least_shape[1:3]]
    corners, centres = g.choice([(False, False), (True, False), (False, True)])
    table = options(f"Resize{kind}", alignCorners=corners, halfPixelCenters=centres)
    if kind == "Bilinear":
        g.op("RESIZE_BILINEAR", [x, size], table, rounding=SUMS)
    else:
        g.op("RESIZE_NEAREST_NEIGHBOR", [x, size], table)
