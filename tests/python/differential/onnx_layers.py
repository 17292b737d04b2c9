"""Steps that add ONNX's windows, products, reductions and norms."""

from fractions import Fraction

import numpy as np

from differential.draft import MOST_ELEMENTS, MOST_PRODUCTS, Rounding, Steps, is_full, need
from differential.onnx_elementwise import FLOATS, NUMBERS, is_small, rounding_of
from differential.windows import random_filters, random_groups, random_window

step = Steps()

IMAGES = [3, 4, 5]
SUMS = Rounding.LARGEST


def window_attributes(g, x, window, most_padding):
    """`most_padding` is for each axis. The window fits the padded image."""
    attributes = {"strides": window.strides, "kernel_shape": window.sizes}
    if max(window.dilations) > 1:
        attributes["dilations"] = window.dilations
    elif g.chance(0.2) and all(size >= stride for size, stride in zip(window.sizes, window.strides, strict=True)):
        return attributes | {"auto_pad": g.choice(["SAME_UPPER", "SAME_LOWER"])}
    if g.chance(0.5):
        pads = [min(span // 2, most) for span, most in zip(window.spans, most_padding, strict=True)] * 2
    else:
        pads = [g.integer(0, most) for most in most_padding * 2]
    need(window.fits(np.array(x.least_shape[2:]) + np.reshape(pads, (2, -1)).sum(0)))
    return attributes | {"pads": pads}


def convolution_form(g, x):
    """The shape of the weights, and the attributes."""
    channels, window = x.fixed(1), random_window(g, x.rank - 2)
    groups = random_groups(g, channels)
    shape = [groups * random_filters(g, x, channels, window, groups), channels // groups, *window.sizes]
    need(x.size * shape[0] // groups * window.cells <= MOST_PRODUCTS and channels)
    return shape, window_attributes(g, x, window, window.spans) | {"group": groups}


def convolve(g, x):
    shape, attributes = convolution_form(g, x)
    bias = g.operand(x.dtype, shape[:1]) if g.chance(0.7) else None
    return g.op("Conv", x, g.weights(x.dtype, shape, np.prod(shape[1:])), bias, rounding=SUMS, **attributes)


@step(9)
def convolution(g):
    convolve(g, g.pick(FLOATS, IMAGES))


@step(1.5)
def padded_convolution(g):
    x = g.pick(FLOATS, IMAGES)
    pads = [g.integer(0, 2) * (axis > 1) for _ in range(2) for axis in range(x.rank)]
    convolve(g, g.op("Pad", x, pads, np.array(g.choice([0, 0, 0, 1]), x.dtype)))


@step(0.7)
def wide_convolution(g):
    """Enough pixels and channels for Winograd's method to pay."""
    channels, filters = g.choice([16, 17, 24, 32, 33]), g.choice([16, 17, 24, 32, 40])
    sizes = g.choice([[3, 3], [3, 3], [3, 3], [5, 5], [1, 7], [3, 1], [2, 2]])
    x = g.input("float32", [1, channels, g.integer(6, 13), g.integer(6, 13)])
    weights = g.weights(x.dtype, [filters, channels, *sizes], channels * np.prod(sizes))
    pads = [g.integer(0, size - 1) for size in sizes * 2]
    g.op("Conv", x, weights, g.operand(x.dtype, [filters]), pads=pads, rounding=SUMS)


@step(2)
def transposed_convolution(g):
    x = g.pick(FLOATS, IMAGES)
    channels, window = x.fixed(1), random_window(g, x.rank - 2)
    need(channels and x.size * np.prod(window.strides) * window.cells <= MOST_PRODUCTS)
    groups = random_groups(g, channels)
    filters = min(random_filters(g, x, channels, window, groups), 17)
    g.op(
        "ConvTranspose",
        x,
        g.weights(x.dtype, [channels, filters, *window.sizes], channels // groups * window.cells),
        g.operand(x.dtype, [filters * groups]) if g.chance(0.6) else None,
        group=groups,
        strides=window.strides,
        dilations=window.dilations,
        pads=[g.integer(0, span // 2) for span in window.spans * 2],
        output_padding=[g.integer(0, stride - 1) for stride in window.strides],
        rounding=SUMS,
    )


@step(5)
def pool(g):
    name = g.choice(["MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool"])
    x = g.pick([*FLOATS, "int8", "uint8"], IMAGES)
    window = random_window(g, x.rank - 2, dilates=name == "MaxPool" or g.opset >= 19)
    attributes = window_attributes(g, x, window, [size - 1 for size in window.sizes])
    # A window whose cells all miss the image has no defined result.
    need(all(dilation <= extent for dilation, extent in zip(window.dilations, x.least_shape[2:], strict=True)))
    if name != "LpPool" and "pads" in attributes and max(window.dilations) == 1:
        attributes["ceil_mode"] = int(g.chance(0.3))
    if name == "AveragePool":
        attributes["count_include_pad"] = g.integer(0, 1)
    g.op(name, x, rounding=Rounding.NONE if name == "MaxPool" else SUMS, **attributes)


@step(1)
def global_pool(g):
    g.op(g.choice(["GlobalAveragePool", "GlobalMaxPool"]), g.pick(FLOATS, IMAGES, is_full), rounding=SUMS)


def other_factor(g, x, depth, shape_for):
    """`shape_for` takes the extent that the product brings in."""
    count = g.extent(min(MOST_PRODUCTS // (x.size + 1), MOST_ELEMENTS * int(np.min(depth)) // (x.size + 1)))
    return g.weights(x.dtype, shape_for(count), max(np.max(depth), 1))


@step(6)
def matrix_product(g):
    x = g.pick([*FLOATS, "int32", "int64"], range(1, 7), is_small)
    batch = g.broadcastable_shape(x.shape[:-2]) if g.chance(0.4) else []
    form = g.choice(["right", "right", "right", "left", "vector", "computed"])
    if form == "computed":
        need(x.rank > 1)
        y = g.choice(y for y in g.pool if y.dtype == x.dtype and y.rank > 1 and x.shape[-1] in y.shape[-2:])
        need(x.size * np.max(y.least_shape[-2:]) <= MOST_PRODUCTS and is_small(y))
        operands = [x, y if y.shape[-2] == x.shape[-1] else swap_last_axes(g, y)]
    elif form == "left":
        depth = x.shape[-min(x.rank, 2)]
        operands = [other_factor(g, x, depth, lambda count: [*batch, count, depth]), x]
    else:
        depth = x.shape[-1]
        operands = [x, other_factor(g, x, depth, lambda count: [depth] if form == "vector" else [*batch, depth, count])]
    g.op("MatMul", *operands, rounding=rounding_of(x, SUMS))


def swap_last_axes(g, x):
    return g.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


@step(3)
def gemm(g):
    x, flip_x, flip_y = g.pick(FLOATS, [2]), int(g.chance(0.3)), g.integer(0, 1)
    depth = x.shape[1 - flip_x]
    y = other_factor(g, x, depth, lambda count: [count, depth] if flip_y else [depth, count])
    addend = g.operand(x.dtype, g.broadcastable_shape([x.shape[flip_x], y.shape[1 - flip_y]]))
    alpha, beta = (g.choice([None, None, 0.5, -1.25]) for _ in range(2))
    operands = [x, y, addend][: g.choice([2, 3, 3])]
    g.op("Gemm", *operands, transA=flip_x, transB=flip_y, alpha=alpha, beta=beta, rounding=SUMS)


@step(1.5)
def einsum(g):
    x = g.pick(["float32", "float64"], range(1, 6), is_full)
    extents = dict(zip("abcde", x.shape, strict=False))
    left = "".join(extents)
    extents["z"] = g.extent(9)
    right = "".join(letter for letter in g.random.permutation(list(extents)) if g.chance(0.5))
    result = "".join(letter for letter in g.random.permutation(sorted(set(left + right))) if g.chance(0.7))
    y = g.operand(x.dtype, [extents[letter] for letter in right], fed=0.5)
    g.op("Einsum", x, y, equation=f"{left},{right}->{result}", rounding=SUMS)


@step(1)
def attention(g):
    query = g.pick(FLOATS, [2, 3, 4])
    *batch, queries, depth = query.shape
    keys = queries if g.chance(0.5) else g.extent(49)
    need(query.size * np.max(keys) <= MOST_PRODUCTS)
    key = g.input(query.dtype, [*batch, keys, depth])
    scores = g.op("MatMul", query, swap_last_axes(g, key), rounding=SUMS)
    scale = np.array(0.7 / max(scores.largest, 1) ** 0.7, query.dtype)
    scores = g.op("Mul", scores, scale, rounding=Rounding.ELEMENT)
    if g.chance(0.5):
        scores = g.op("Add", scores, g.partner(scores, may_grow=False), rounding=Rounding.ELEMENT)
    values = g.input(query.dtype, [*batch, keys, g.extent(33)])
    g.op("MatMul", g.op("Softmax", scores, rounding=SUMS), values, rounding=SUMS)


def reduce(g, name, x, axes, keep):
    rounding = Rounding.NONE if name in ("ReduceMax", "ReduceMin") else rounding_of(x, SUMS)
    if g.opset >= 18 or name == "ReduceSum":
        return g.op(name, x, axes, keepdims=keep, rounding=rounding)
    return g.op(name, x, axes=axes, keepdims=keep, rounding=rounding)


@step(6)
def reduction(g):
    x = g.pick(NUMBERS, range(1, 7), lambda x: is_small(x) and is_full(x))
    kinds = ["Sum", "Sum", "Max", "Min", "L1"]
    if x.dtype in FLOATS:
        kinds += ["Mean", "Mean", "L2", "SumSquare", "LogSumExp", "Prod"]
    reduce(g, "Reduce" + g.choice(kinds), x, g.axes(x) if g.chance(0.95) else None, g.integer(0, 1))


@step(1.2)
def position_of_extreme(g):
    x, name = g.pick(NUMBERS, range(1, 7), is_full), g.choice(["ArgMax", "ArgMin"])
    g.op(name, x, axis=g.axis(x), keepdims=g.integer(0, 1), select_last_index=int(g.chance(0.3)))


@step(0.7)
def top_k(g):
    x = g.pick(NUMBERS, range(1, 7))
    axis = g.axis(x)
    g.op("TopK", x, [g.integer(1, x.least_shape[axis])], axis=axis, largest=g.integer(0, 1), outputs=2)


@step(0.7)
def running_sum(g):
    x = g.pick(NUMBERS, range(1, 7))
    flags = {"exclusive": g.integer(0, 1), "reverse": g.integer(0, 1)}
    g.op("CumSum", x, np.int64(g.axis(x)), rounding=rounding_of(x, SUMS), **flags)


@step(3)
def softmax(g):
    x, name = g.pick(FLOATS, range(1, 7)), g.choice(["Softmax", "Softmax", "LogSoftmax"])
    g.op(name, x, axis=g.choice([-1, g.axis(x)]), rounding=SUMS)


@step(2.5)
def batch_norm(g):
    x = g.pick(FLOATS, range(2, 6))
    shape = [x.fixed(1)]
    statistics = [g.operand(x.dtype, shape, draw, fed=0.05) for draw in (g.data, g.data, g.data, g.positive)]
    g.op("BatchNormalization", x, *statistics, epsilon=g.choice([None, 1e-3]), rounding=SUMS)


@step(1.5)
def channel_norm(g):
    x = g.pick(FLOATS, IMAGES, is_full)
    channels = x.fixed(1)
    affine = [g.operand(x.dtype, [channels]) for _ in range(2)]
    if g.chance(0.2):
        g.op("LRN", x, size=g.choice([1, 3, 5]), alpha=0.3, beta=g.choice([0.5, 0.75]), rounding=SUMS)
    elif g.opset >= 21 and g.chance(0.6):
        g.op("GroupNormalization", x, *affine, num_groups=random_groups(g, channels), epsilon=1e-2, rounding=SUMS)
    else:
        g.op("InstanceNormalization", x, *affine, epsilon=1e-2, rounding=SUMS)


@step(2)
def layer_norm(g):
    x = g.pick(FLOATS, range(1, 7), is_full)
    axis, name = g.choice([-1, -1, g.axis(x)]), g.choice(["LayerNormalization"] * 3 + ["RMSNormalization"])
    affine = [g.operand(x.dtype, x.shape[axis:]) for _ in range(g.integer(1, 2))]
    g.op(name, x, *affine, axis=axis, epsilon=g.choice([None, 1e-2]), rounding=SUMS)


@step(1)
def spelled_out_norm(g):
    x = g.pick(FLOATS, range(1, 7), is_full)
    axes = g.choice([[-1], [-1], g.axes(x)])
    if g.chance(0.7):
        x = g.op("Sub", x, reduce(g, "ReduceMean", x, axes, 1), rounding=Rounding.ELEMENT)
    variance = reduce(g, "ReduceMean", g.op("Mul", x, x, rounding=Rounding.ELEMENT), axes, 1)
    variance = g.op("Add", variance, np.array(1e-2, x.dtype), rounding=Rounding.ELEMENT)
    g.op("Div", x, g.op("Sqrt", variance, rounding=Rounding.ELEMENT), rounding=Rounding.ELEMENT)


@step(0.7)
def recurrence(g):
    x, name = g.pick(["float32"], [3], is_full), g.choice(["LSTM", "GRU", "RNN"])
    direction, depth, width = g.choice(["forward", "reverse", "bidirectional"]), x.fixed(2), g.extent(17)
    sides, rows = 1 + (direction == "bidirectional"), width * {"LSTM": 4, "GRU": 3, "RNN": 1}[name]
    need(x.size * rows <= MOST_PRODUCTS)
    weights = [g.weights(x.dtype, [sides, rows, columns], 4 * columns) for columns in (depth, width)]
    start = g.operand(x.dtype, [sides, x.shape[1], width], fed=0.5) if g.chance(0.5) else None
    operands = [x, *weights, g.operand(x.dtype, [sides, 2 * rows]), None, start]
    extra = {"linear_before_reset": g.integer(0, 1)} if name == "GRU" else {}
    g.op(name, *operands, direction=direction, hidden_size=width, outputs=2, rounding=SUMS, **extra)


def has_inexact_tie(old, new, transform, nearest_mode):
    """ONNX Runtime divides by a float32 scale, and so may round a position that lies on a boundary the wrong way.

    Tensorkiln gives what the specification and onnx.reference give.
    """
    scale, centre = Fraction(new, old), Fraction(transform != "asymmetric", 2)
    boundary = Fraction(nearest_mode.startswith("round"), 2)
    positions = [(index + centre) / scale - centre for index in range(new)]
    return scale.denominator.bit_count() > 1 and any(position % 1 == boundary for position in positions if position)


@step(2.5)
def resize(g):
    x = g.pick(["float32", "uint8", "int8"], IMAGES, is_full)
    mode = g.choice(["nearest", "linear", "linear", "cubic"]) if x.dtype == "float32" else "nearest"
    attributes = {"mode": mode}
    transform = g.choice(["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"])
    if mode == "nearest":
        attributes["nearest_mode"] = g.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
    if g.chance(0.5):
        operands = [np.float32([1, 1, *(g.choice([0.5, 1, 1.5, 2, 2, 2, 3]) for _ in x.shape[2:])])]
    else:
        operands = [None, [x.fixed(0), x.fixed(1), *(g.integer(1, 2 * extent + 1) for extent in x.least_shape[2:])]]
        if mode == "nearest" and transform != "align_corners":
            for array in x.arrays:
                pairs = zip(array.shape[2:], operands[1][2:], strict=True)
                need(not any(has_inexact_tie(old, new, transform, attributes["nearest_mode"]) for old, new in pairs))
    rounding = Rounding.NONE if mode == "nearest" else SUMS
    g.op("Resize", x, None, *operands, coordinate_transformation_mode=transform, rounding=rounding, **attributes)
