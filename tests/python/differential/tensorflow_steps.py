"""Steps that add TensorFlow's operators."""

import numpy as np

from differential.draft import MOST_ELEMENTS, MOST_PRODUCTS, Rounding, Steps, is_full, is_open, need
from differential.windows import random_filters, random_groups, random_window

step = Steps()

FLOATS = ["float32", "float64", "float16"]
# TensorFlow sums float16 in float16, and the contract asks for better.
WIDE_FLOATS = ["float32", "float64"]
NUMBERS = [*FLOATS, "int32", "int64", "uint8", "int16"]
TENSORS = range(1, 6)
SUMS = Rounding.LARGEST


class Image:
    """A value of four axes, read in either layout."""

    def __init__(self, g, dtypes=WIDE_FLOATS):
        self.value = g.pick(dtypes, [4], is_full)
        self.layout = g.choice(["NHWC", "NCHW"])

    @property
    def channels(self):
        return self.value.fixed(self.layout.index("C"))

    def per_axis(self, spatial, others=1):
        return [others, *spatial, others] if self.layout == "NHWC" else [others, others, *spatial]

    def window_attributes(self, g, window, explicit=False):
        attributes = {"strides": self.per_axis(window.strides), "data_format": self.layout}
        extents = [self.value.least_shape[self.layout.index(letter)] for letter in "HW"]
        if explicit and g.chance(0.3):
            pads = [[g.integer(0, span - 1) for _ in range(2)] for span in window.spans]
            need(window.fits(extents + np.sum(pads, 1)))
            return attributes | {
                "padding": "EXPLICIT",
                "explicit_paddings": np.ravel(self.per_axis(pads, [0, 0])).tolist(),
            }
        return attributes | {"padding": "VALID" if window.fits(extents) and g.chance(0.4) else "SAME"}


@step(6)
def exact_function(g):
    g.op(g.choice("Relu Relu Relu Relu6 Abs Neg Sign Floor Ceil Rint".split()), g.pick(NUMBERS))


@step(4)
def smooth_function(g):
    names = "Sigmoid Tanh Erf Exp Expm1 Elu Selu Softplus Softsign LeakyRelu Sin Cos Atan Square".split()
    g.op(g.choice(names), g.pick(FLOATS), rounding=Rounding.UNIT)


@step(12)
def arithmetic(g):
    x = g.pick(NUMBERS, range(5))
    name = g.choice("AddV2 AddV2 Sub Mul Mul Maximum Minimum SquaredDifference".split())
    g.op(name, *[x, g.partner(x)][:: g.choice([1, -1])], rounding=Rounding.ELEMENT)


@step(2)
def division(g):
    def away_from_zero(dtype, shape):
        return np.asarray(g.random.uniform(2, 9, shape) * g.random.choice([-1, 1], shape), dtype)

    x = g.pick([*WIDE_FLOATS, "int32", "int64"], range(5))
    divisor = g.operand(x.dtype, g.broadcastable_shape(x.shape), away_from_zero, fed=0.4)
    g.op(g.choice(["Div", "RealDiv", "FloorDiv", "FloorMod", "TruncateMod"]), x, divisor, rounding=Rounding.ELEMENT)


@step(2)
def selection(g):
    x = g.pick(NUMBERS, range(5))
    mask = g.op(g.choice(["Less", "GreaterEqual", "NotEqual"]), x, g.partner(x))
    g.op("SelectV2", mask, *[x, g.partner(x)][:: g.choice([1, -1])])


@step(2)
def conversion(g):
    x, dtype = g.pick(), g.choice(["float32", "float32", "float64", "int32", "int64", "bool"])
    g.op("Cast", x, DstT=dtype, rounding=Rounding.ELEMENT if dtype == "float32" else Rounding.NONE)


@step(10)
def convolution(g):
    image, window = Image(g), random_window(g, 2)
    x, channels = image.value, image.channels
    groups = random_groups(g, channels)
    filters = random_filters(g, x, channels, window, groups)
    need(x.size * filters * window.cells <= MOST_PRODUCTS)
    if groups == channels:
        # TensorFlow's depthwise kernel for CPUs has one stride, and ignores dilations.
        name, shape = "DepthwiseConv2dNative", [*window.sizes, channels, filters]
        window.strides, window.dilations = window.strides[:1] * 2, [1, 1]
    else:
        name, shape = "Conv2D", [*window.sizes, channels // groups, filters * groups]
    attributes = image.window_attributes(g, window, explicit=True) | {"dilations": image.per_axis(window.dilations)}
    x = g.op(name, x, g.weights(x.dtype, shape, window.cells * channels // groups), rounding=SUMS, **attributes)
    if g.chance(0.6):
        bias = g.operand(x.dtype, [filters * groups])
        g.op("BiasAdd", x, bias, data_format=image.layout, rounding=Rounding.ELEMENT)


@step(1.5)
def transposed_convolution(g):
    x, window = g.pick(WIDE_FLOATS, [4], lambda x: x.is_static and is_full(x)), random_window(g, 2, dilates=False)
    need(x.size * np.prod(window.strides) * window.cells <= MOST_PRODUCTS)
    padding, filters = g.choice(["SAME", "VALID"]), min(random_filters(g, x, x.shape[3], window, 1), 17)
    extents = [
        (extent - 1) * stride + (size if padding == "VALID" else 1) + g.integer(0, stride - 1)
        for extent, size, stride in zip(x.shape[1:3], window.sizes, window.strides, strict=True)
    ]
    weights = g.weights(x.dtype, [*window.sizes, filters, x.shape[3]], window.cells * x.shape[3])
    attributes = {"strides": [1, *window.strides, 1], "padding": padding}
    g.op("Conv2DBackpropInput", [x.shape[0], *extents, filters], weights, x, rounding=SUMS, **attributes)


@step(4)
def pool(g):
    image, window, name = Image(g), random_window(g, 2, dilates=False), g.choice(["MaxPool", "AvgPool"])
    attributes = image.window_attributes(g, window, explicit=name == "MaxPool")
    rounding = Rounding.NONE if name == "MaxPool" else SUMS
    g.op(name, image.value, ksize=image.per_axis(window.sizes), rounding=rounding, **attributes)


@step(3)
def batch_norm(g):
    image = Image(g, ["float32"])
    statistics = [g.operand("float32", [image.channels], draw, fed=0.05) for draw in [g.data] * 3 + [g.positive]]
    g.op("FusedBatchNormV3", image.value, *statistics, data_format=image.layout, is_training=False, rounding=SUMS)


@step(5)
def matrix_product(g):
    x, flip_x, flip_y = g.pick(WIDE_FLOATS, range(2, 6), is_full), g.chance(0.3), g.chance(0.5)
    depth = x.shape[-1 - flip_x]
    columns = g.extent(min(MOST_PRODUCTS // x.size, MOST_ELEMENTS * int(np.min(depth)) // x.size))
    shape = g.broadcastable_shape(x.shape[:-2]) + [depth, columns][:: -1 if flip_y else 1]
    y = g.weights(x.dtype, shape, np.max(depth))
    if x.rank == 2:
        g.op("MatMul", x, y, transpose_a=flip_x, transpose_b=flip_y, rounding=SUMS)
    else:
        g.op("BatchMatMulV2", x, y, adj_x=flip_x, adj_y=flip_y, rounding=SUMS)


@step(5)
def reduction(g):
    x = g.pick([*WIDE_FLOATS, "int32", "int64"], TENSORS, lambda x: is_full(x) and x.largest < 2**16)
    name = g.choice(["Sum", "Mean", "Mean", "Max", "Min"])
    g.op(name, x, g.axes(x), keep_dims=g.chance(0.6), rounding=Rounding.NONE if name in ("Max", "Min") else SUMS)


@step(3)
def along_an_axis(g):
    x, name = g.pick(WIDE_FLOATS, TENSORS, is_full), g.choice(["Softmax", "Softmax", "LogSoftmax", "Cumsum", "ArgMax"])
    if name == "Cumsum":
        g.op(name, x, g.axis(x), exclusive=g.chance(0.5), reverse=g.chance(0.5), rounding=SUMS)
    elif name == "ArgMax":
        g.op(name, x, g.axis(x))
    else:
        g.op(name, x, rounding=Rounding.UNIT if name == "LogSoftmax" else SUMS)


@step(2)
def resize(g):
    x, name = g.pick(["float32", "uint8"], [4], is_full), g.choice(["ResizeBilinear", "ResizeNearestNeighbor"])
    size = [g.choice([2 * extent, g.integer(1, 2 * extent + 1)]) for extent in x.least_shape[1:3]]
    corners, centres = g.choice([(False, False), (True, False), (False, True)])
    rounding = SUMS if name == "ResizeBilinear" else Rounding.NONE
    g.op(name, x, size, align_corners=corners, half_pixel_centers=centres, rounding=rounding)


@step(5)
def transpose(g):
    x = g.pick(ranks=range(2, 7))
    usual = [[0, *range(2, x.rank), 1], [0, x.rank - 1, *range(1, x.rank - 1)]]
    g.op("Transpose", x, g.choice(usual) if g.chance(0.5) else g.random.permutation(x.rank).tolist())


@step(4)
def reshape(g):
    x = g.pick(where=is_full)
    shape = g.factors(int(np.prod([extent for extent in x.shape if not is_open(extent)])), g.choice([2, 3, 4, 4]))
    if not x.is_static or g.chance(0.3):
        shape[g.integer(0, len(shape) - 1)] = -1
    g.op("Reshape", x, shape)


@step(4)
def strided_slice(g):
    x = g.pick(ranks=TENSORS, where=is_full)
    count = g.integer(1, x.rank)
    limits = [[g.integer(-extent - 1, extent + 1) for extent in x.least_shape[:count]] for _ in range(2)]
    strides = [g.choice([1, 1, 1, 2, 3, -1, -2]) for _ in range(count)]
    masks = {f"{kind}_mask": g.integer(0, 2**count - 1) | g.integer(0, 2**count - 1) for kind in ("begin", "end")}
    masks[g.choice(["ellipsis_mask", "new_axis_mask", "shrink_axis_mask"])] = g.chance(0.6) << g.integer(0, count - 1)
    need(is_full(g.op("StridedSlice", x, *limits, strides, **masks)) or g.chance(0.1))


@step(4)
def concatenation(g):
    x = g.pick(ranks=TENSORS)
    axis = g.axis(x)
    g.op("ConcatV2", *g.parts_to_join(x, axis), axis)


@step(2)
def split(g):
    x = g.pick(ranks=TENSORS, where=is_full)
    axis = g.axis(x)
    g.op("SplitV", x, [g.integer(1, x.least_shape[axis] - 1), -1], axis, num_split=2, outputs=2)


@step(3)
def pad(g):
    x, mode = g.pick(ranks=TENSORS, where=is_full), g.choice([None, None, "REFLECT", "SYMMETRIC"])
    margins = [[0, 0] for _ in range(x.rank)]
    for axis in g.axes(x):
        margins[axis] = [g.integer(0, min(x.least_shape[axis] - 1, 3) if mode else 3) for _ in range(2)]
    if mode:
        g.op("MirrorPad", x, margins, mode=mode)
    else:
        g.op("PadV2", x, margins, g.operand(x.dtype, []) if g.chance(0.4) else np.zeros((), x.dtype))


@step(2)
def gather(g):
    x = g.pick(ranks=TENSORS, where=is_full)
    axis = g.integer(0, x.rank - 1)
    batch = g.integer(0, axis) * g.chance(0.3)
    shape = x.shape[:batch] + [g.extent(9) for _ in range(g.choice([0, 1, 1, 2]))]
    g.op("GatherV2", x, g.indices("int32", shape, x.least_shape[axis]), axis, batch_dims=batch)


@step(3)
def rearrangement(g):
    x, name = g.pick(ranks=range(1, 5)), g.choice(["Tile", "ReverseV2", "Pack"])
    if name == "Tile":
        g.op(name, x, [g.choice([1, 1, 2, 3]) for _ in range(x.rank)])
    elif name == "ReverseV2":
        g.op(name, x, g.axes(x))
    else:
        g.op(name, x, g.choice(y for y in g.pool if (y.dtype, y.shape) == (x.dtype, x.shape)), axis=g.axis(x))


@step(1.5)
def blocks(g):
    image = Image(g, NUMBERS)
    name = "DepthToSpace" if image.channels % 4 == 0 else "SpaceToDepth"
    g.op(name, image.value, block_size=2, data_format=image.layout)
