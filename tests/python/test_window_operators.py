"""Convolutions, matrix products, pools and resizing, against LiteRT's reference kernels."""

import numpy as np
import pytest

import tensorkiln as tk
from harness import assert_matches_litert, run
from quantized_layers import WINDOWS, window_options
from tflite_builder import SAME, VALID, Activation, options


@pytest.mark.parametrize(("padding", "size", "strides", "dilations"), WINDOWS)
@pytest.mark.parametrize("groups", [1, 3])
def test_conv(m, padding, size, strides, dilations, groups):
    table = window_options("Conv2D", padding, strides, dilations, fusedActivationFunction=Activation.RELU6)
    m.op("CONV_2D", [m.input(m.floats(2, 9, 22, 6)), m.floats(15, *size, 6 // groups), m.floats(15)], table)
    assert_matches_litert(m)


@pytest.mark.parametrize(("padding", "size", "strides", "dilations"), WINDOWS)
@pytest.mark.parametrize(("channels", "multiplier"), [(11, 1), (5, 2), (1, 8)])
def test_depthwise_conv(m, padding, size, strides, dilations, channels, multiplier):
    table = window_options("DepthwiseConv2D", padding, strides, dilations, depthMultiplier=multiplier)
    filters = channels * multiplier
    m.op(
        "DEPTHWISE_CONV_2D",
        [m.input(m.floats(1, 9, 22, channels)), m.floats(1, *size, filters), m.floats(filters)],
        table,
    )
    assert_matches_litert(m)


def test_weights_and_bias_may_come_at_run_time(m):
    image = m.input(m.floats(1, 5, 5, 4))
    filters, depthwise, bias = m.input(m.floats(4, 3, 3, 4)), m.input(m.floats(1, 3, 3, 4)), m.input(m.floats(4))
    x = m.op("CONV_2D", [image, filters, bias], window_options("Conv2D", SAME, (1, 1)))
    x = m.op(
        "DEPTHWISE_CONV_2D", [x, depthwise, bias], window_options("DepthwiseConv2D", SAME, (1, 1), depthMultiplier=1)
    )
    m.op("FULLY_CONNECTED", [x, m.input(m.floats(4, 20)), bias], options("FullyConnected"))
    assert_matches_litert(m)


def test_same_padding_puts_the_odd_cell_at_the_end(m):
    row = m.input(np.float32([1, 2, 3, 4]).reshape(1, 1, 4, 1))
    m.op("CONV_2D", [row, np.ones((1, 1, 3, 1), np.float32), -1], window_options("Conv2D", SAME, (1, 2)))
    assert run(m.build(), m.feeds)[0].ravel().tolist() == [6, 7]


@pytest.mark.parametrize(
    ("padding", "size", "strides", "result"),
    [
        (SAME, (3, 3), (2, 2), (8, 10)),
        (SAME, (3, 3), (2, 2), (7, 9)),
        (SAME, (4, 2), (2, 2), (8, 10)),
        (SAME, (1, 2), (2, 3), (8, 15)),
        (SAME, (3, 3), (1, 1), (4, 5)),
        (VALID, (3, 3), (2, 2), (9, 11)),
        (VALID, (3, 3), (2, 2), (10, 12)),
    ],
)
def test_transpose_conv(m, padding, size, strides, result):
    table = window_options("TransposeConv", padding, strides, fusedActivationFunction=Activation.RELU)
    m.op("TRANSPOSE_CONV", [[2, *result, 7], m.floats(7, *size, 3), m.input(m.floats(2, 4, 5, 3)), m.floats(7)], table)
    assert_matches_litert(m)


@pytest.mark.parametrize(
    ("shape", "keep"), [((1, 12), False), ((2, 3, 12), False), ((2, 3, 12), True), ((2, 3, 4), False), ((12,), True)]
)
def test_fully_connected(m, shape, keep):
    table = options("FullyConnected", keepNumDims=keep, fusedActivationFunction=Activation.RELU_N1_TO_1)
    m.op("FULLY_CONNECTED", [m.input(m.floats(*shape)), m.floats(19, 12), m.floats(19)], table)
    assert_matches_litert(m)


@pytest.mark.parametrize("adjoint_x", [False, True])
@pytest.mark.parametrize("adjoint_y", [False, True])
def test_batch_matmul(m, adjoint_x, adjoint_y):
    x = m.floats(2, 1, *((7, 5) if adjoint_x else (5, 7)))
    y = m.floats(3, *((9, 7) if adjoint_y else (7, 9)))
    table = options("BatchMatMul", adjX=adjoint_x, adjY=adjoint_y)
    assert_matches_litert(m, *(m.op("BATCH_MATMUL", [m.input(x), factor], table) for factor in (y, m.input(y))))


@pytest.mark.parametrize("name", ["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"])
def test_pool(m, name):
    image = m.input(m.floats(2, 9, 22, 5))
    results = []
    for padding, size, strides in [*(window[:3] for window in WINDOWS), (VALID, (9, 22), (1, 1))]:
        table = window_options("Pool2D", padding, strides, filterHeight=size[0], filterWidth=size[1])
        table.fusedActivationFunction = len(results) % 2
        results.append(m.op(name, [image], table))
    assert_matches_litert(m, *results)


@pytest.mark.parametrize(
    ("name", "kind"), [("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")]
)
@pytest.mark.parametrize("flags", [{}, {"alignCorners": True}, {"halfPixelCenters": True}])
def test_resize(m, name, kind, flags):
    image = m.input(m.floats(2, 2, 20, 3))
    sizes = [[4, 40], [3, 6], [1, 1], [2, 20], [7, 33], [5, 39]]
    assert_matches_litert(m, *(m.op(name, [image, size], options(kind, **flags)) for size in sizes))


VOLUME_WINDOWS = [
    # padding, (depth, height, width), strides, dilations
    (SAME, (3, 3, 3), (1, 1, 1), (1, 1, 1)),
    (SAME, (2, 3, 1), (3, 2, 1), (1, 1, 1)),
    (SAME, (4, 2, 3), (2, 1, 2), (2, 3, 1)),
    (VALID, (2, 1, 3), (2, 3, 1), (2, 1, 2)),
]


def volume_options(padding, strides, dilations):
    table = window_options("Conv3D", padding, strides[1:], dilations[1:], fusedActivationFunction=Activation.RELU)
    table.strideD, table.dilationDFactor = strides[0], dilations[0]
    return table


@pytest.mark.parametrize(("padding", "size", "strides", "dilations"), VOLUME_WINDOWS)
def test_conv_3d_and_its_transpose(m, padding, size, strides, dilations):
    shape, filters, table = (2, 8, 5, 7, 3), m.floats(*size, 3, 5), volume_options(padding, strides, dilations)
    forward = m.op("CONV_3D", [m.input(m.floats(*shape)), filters, m.floats(5)], table)
    assert_matches_litert(m, forward, m.op("CONV_3D_TRANSPOSE", [list(shape), filters, forward, m.floats(3)], table))


@pytest.mark.parametrize(
    ("result", "strides", "text"),
    [
        ([1, 9, 4, 4, 1], (1, 1, 1), r"an output of \[9, 4, 4\] cannot come from the input \[1, 4, 4, 4, 1\]"),
        ([1, 4, 4, 4, 1], (0, 1, 1), "strides and dilations must be positive"),
        ([1, 4, 4, 4, 1], (2**31 - 1, 1, 1), "along the depth is over 256; slice the volume instead"),
    ],
)
def test_bad_conv_3d_transpose(m, result, strides, text):
    inputs = [result, m.floats(2, 2, 2, 1, 1), m.input(m.floats(1, 4, 4, 4, 1))]
    m.op("CONV_3D_TRANSPOSE", inputs, volume_options(SAME, strides, (1, 1, 1)))
    with pytest.raises(tk.Error, match=text):
        tk.compile(m.build())


def test_reduce_window(m):
    window = [np.int64([2, 1, 3]), np.int64([2, 3, 1]), np.int64([3, 1, 2])]
    floats, integers = m.input(m.floats(9, 5, 11)), m.input(m.random.integers(-9, 9, (9, 5, 11), np.int32))
    results = [
        m.op("REDUCE_WINDOW", [x, start, *window], options("ReduceWindow", reduceFunction=function), dtype=start.dtype)
        for x, start in ((floats, np.float32(0.5)), (integers, np.int32(2)))
        for function in (1, 2, 3, 4)
    ]
    assert_matches_litert(m, *results)
