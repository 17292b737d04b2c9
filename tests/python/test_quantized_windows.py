"""Integer convolutions, matrix products, pools and resizing: bit for bit as LiteRT's reference kernels."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from harness import FULL, assert_matches_litert, run
from quantized_layers import (
    WINDOWS,
    Scheme,
    add_batch_matmuls,
    add_convs,
    add_depthwise_convs,
    add_fully_connected,
    add_layer,
    add_transpose_convs,
    random_zero_point,
    window_options,
)
from tflite_builder import SAME, VALID, ModelBuilder, options

INT8 = Scheme("int8", "int8")
INT8_CHANNELS = Scheme("int8", "int8", per_channel=True)
UINT8 = Scheme("uint8", "uint8")
INT4 = Scheme("int8", "int4", per_channel=True)
INT16 = Scheme("int16", "int8", "int64", per_channel=True)
INT16_NARROW = Scheme("int16", "int8", "int32", per_channel=True)
INT16_BOTH = Scheme("int16", "int16", "int64")
TYPES = ["int8", "uint8", "int16"]


@pytest.fixture(params=range(4 if FULL else 1))
def m(request):
    return ModelBuilder(request.param)


@pytest.mark.parametrize("scheme", [INT8, INT8_CHANNELS, UINT8, INT4, INT16, INT16_NARROW], ids=str)
def test_conv(m, scheme):
    assert_matches_litert(m, *add_convs(m, scheme))


@pytest.mark.parametrize("scheme", [INT8_CHANNELS, UINT8, INT4, INT16], ids=str)
def test_depthwise_conv(m, scheme):
    assert_matches_litert(m, *add_depthwise_convs(m, scheme))


@pytest.mark.parametrize("scheme", [INT8_CHANNELS, UINT8, INT16, INT16_NARROW], ids=str)
def test_transpose_conv(m, scheme):
    assert_matches_litert(m, *add_transpose_convs(m, scheme))


@pytest.mark.parametrize(
    "scheme",
    [
        *(INT8, INT8_CHANNELS, UINT8, INT4, INT16, INT16_NARROW, INT16_BOTH),
        Scheme("int8", "int2"),
        Scheme("int16", "int4", "int64"),
        Scheme("uint8", "uint8", output="int16"),
    ],
    ids=str,
)
def test_fully_connected(m, scheme):
    assert_matches_litert(m, *add_fully_connected(m, scheme))


@pytest.mark.parametrize("scheme", [INT8, Scheme("int16", "int8"), INT16_BOTH], ids=str)
def test_batch_matmul(m, scheme):
    assert_matches_litert(m, *add_batch_matmuls(m, scheme))


def test_a_computed_factor_need_not_declare_its_shape(m):
    x = m.quantize(m.input(m.integers("int8", 6, 6)), 0.1, 3)
    square = m.quantize(m.op("BATCH_MATMUL", [x, x], options("BatchMatMul"), dtype="int8"), 2.0, -5)
    assert_matches_litert(m, m.quantize(m.op("BATCH_MATMUL", [x, square], options("BatchMatMul"), dtype="int8"), 40.0))


def test_batch_matmul_to_int32_ignores_the_zero_points(m):
    x = m.quantize(m.input(m.integers("int8", 2, 5, 7)), 0.5, 3)
    y = m.quantize(m.input(m.integers("int8", 7, 4)), 0.5, -9)
    m.op("BATCH_MATMUL", [x, y], options("BatchMatMul"), dtype="int32")
    assert_matches_litert(m)


@pytest.mark.parametrize("scheme", [INT8_CHANNELS, UINT8, INT16], ids=str)
def test_weights_may_come_at_run_time(m, scheme):
    conv = window_options("Conv2D", SAME, (1, 1))
    depthwise = window_options("DepthwiseConv2D", SAME, (1, 1), depthMultiplier=1)
    assert_matches_litert(
        m,
        add_layer(m, scheme, "CONV_2D", conv, (1, 5, 5, 6), (7, 3, 3, 6), fed_weights=True),
        add_layer(m, scheme, "DEPTHWISE_CONV_2D", depthwise, (1, 5, 5, 6), (1, 3, 3, 6), axis=3, fed_weights=True),
        add_layer(m, scheme, "FULLY_CONNECTED", options("FullyConnected"), (2, 600), (5, 600), fed_weights=True),
    )


def add_adder(m, name, x, bias, scales):
    """A layer whose sums are each of `x` plus each of `bias`, with the scales of its input, weights and output."""
    count, centre = len(bias), 128 * (x.dtype == np.uint8)
    table, weight_shape = {
        "CONV_2D": (window_options("Conv2D", VALID, (1, 1)), (count, 1, 1, 1)),
        "DEPTHWISE_CONV_2D": (
            window_options("DepthwiseConv2D", VALID, (1, 1), depthMultiplier=count),
            (1, 1, 1, count),
        ),
        "TRANSPOSE_CONV": (window_options("TransposeConv", VALID, (1, 1)), (count, 1, 1, 1)),
        "FULLY_CONNECTED": (options("FullyConnected"), (count, 1)),
    }[name]
    weights = np.full(weight_shape, centre + 1, "int8" if x.dtype == np.int16 else x.dtype)
    inputs = [
        m.quantize(m.input(x.reshape(1, 1, -1, 1)), scales[0], centre),
        m.quantize(m.constant(weights), scales[1], centre),
    ]
    if name == "TRANSPOSE_CONV":
        inputs = [[1, 1, len(x), count], *reversed(inputs)]
    inputs.append(m.quantize(m.constant(bias), scales[0] * scales[1]))
    return m.quantize(m.op(name, inputs, table, dtype=x.dtype), scales[2], centre)


def random_scales(m, factor):
    scales = m.random.uniform(0.01, 0.1, 2).astype(np.float32)
    return np.append(scales, np.float32(scales.prod() / factor))


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"])
@pytest.mark.parametrize("dtype", TYPES)
def test_sums_around_ties(m, name, dtype):
    """Tiny factors show the multiplier's last bits, powers of two the ties, and large ones the left shift."""
    x = (np.arange(-128, 128) + 128 * (dtype == "uint8")).astype(dtype)
    exact = [np.float32([0.5, factor, 0.5]) for factor in (0.25, 0.5, 1.5)]
    results = []
    for scales in exact + [random_scales(m, factor) for factor in (1e-7, 2e-7, 3e-3, 37)]:
        ties = (np.arange(-120, 120, 7) + 0.5) * scales[2] / scales[0] / scales[1]
        results.append(add_adder(m, name, x, ties.astype("int64" if dtype == "int16" else "int32"), scales))
    assert_matches_litert(m, *results)


def test_batch_matmul_around_ties(m):
    """Long rows that end in every int8 value take the place of a bias."""
    depth, results = 4000, []
    x = np.full((256, depth), 127, np.int8)
    x[:, -1] = np.arange(-128, 128)
    y = np.full((depth, 1), 127, np.int8)
    y[-1] = 1
    lhs = m.quantize(m.input(x), 0.0437)
    for _ in range(4):
        scale = m.random.uniform(0.01, 0.1)
        inputs = [lhs, m.quantize(m.constant(y), scale)]
        output_scale = 0.0437 * scale * 127 * 127 * (depth - 1) / 100.5
        results.append(m.quantize(m.op("BATCH_MATMUL", inputs, options("BatchMatMul"), dtype="int8"), output_scale))
    assert_matches_litert(m, *results)


@pytest.mark.parametrize("channels", [1, 8])
def test_sparse_fully_connected_rounds_in_fixed_point(m, channels):
    """Each row of the weights stores one block of 16, out of two."""
    weights = m.constant(np.eye(8, 16, dtype=np.int8), (8, 32))
    levels = [schema.DimensionMetadataT() for _ in range(3)]
    levels[0].denseSize, levels[2].denseSize = 8, 16
    levels[1].format = schema.DimensionType.SPARSE_CSR
    levels[1].arraySegmentsType = levels[1].arrayIndicesType = schema.SparseIndexVector.Int32Vector
    levels[1].arraySegments, levels[1].arrayIndices = schema.Int32VectorT(), schema.Int32VectorT()
    levels[1].arraySegments.values, levels[1].arrayIndices.values = list(range(9)), [0, 1] * 4
    sparsity = m.graph.tensors[weights].sparsity = schema.SparsityParametersT()
    sparsity.traversalOrder, sparsity.blockMap, sparsity.dimMetadata = [0, 1, 2], [1], levels

    x = m.quantize(m.input(m.integers("int8", 300, 32)), 0.0437, 3)
    m.quantize(weights, [0.0713] * channels)
    bias = m.quantize(m.constant(np.int32((np.arange(8) * 25 - 99.5) / 1e-7)), 0.0437 * 0.0713)
    fine = m.op("FULLY_CONNECTED", [x, weights, bias], options("FullyConnected"), dtype="int8")
    coarse = m.op("FULLY_CONNECTED", [x, weights, -1], options("FullyConnected"), dtype="int8")
    assert_matches_litert(m, m.quantize(fine, 0.0437 * 0.0713 / 1e-7), m.quantize(coarse, 0.0437 * 0.0713 / 0.3))


def test_convolution_rounds_twice_and_fully_connected_once(m):
    sums, bias, scales = np.int8([1, 2, -2]), np.int32([0]), [0.5, 0.5, 1.0]
    results = [add_adder(m, name, sums, bias, scales) for name in ("CONV_2D", "FULLY_CONNECTED")]
    assert [result.ravel().tolist() for result in run(m.build(*results), m.feeds)] == [[1, 1, -1], [0, 1, -1]]


@pytest.mark.parametrize("name", ["CONV_2D", "FULLY_CONNECTED"])
def test_int16_sums_beyond_int32(m, name):
    shape = (3, 1, 1, 2000) if name == "CONV_2D" else (3, 2000)
    x = m.random.integers(20000, 32768, shape).astype(np.int16)
    x[1] = -x[1] - 1
    weights = m.random.integers(90, 128, shape).astype(np.int8)
    bias = m.quantize(m.constant(np.int64([2**32, 0, -(2**33)])), 1e-6)
    inputs = [m.quantize(m.input(x), 1e-3), m.quantize(m.constant(weights), 1e-3), bias]
    table = window_options("Conv2D", VALID, (1, 1)) if name == "CONV_2D" else options("FullyConnected")
    assert_matches_litert(m, m.quantize(m.op(name, inputs, table, dtype="int16"), 0.47))


@pytest.mark.parametrize("name", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
@pytest.mark.parametrize("dtype", TYPES)
def test_pool(m, name, dtype):
    affine = (0.03 if dtype != "int16" else 3e-4, random_zero_point(m, dtype))
    image = m.quantize(m.input(m.integers(dtype, 2, 9, 22, 19)), *affine)
    results = []
    for i, (padding, size, strides, _) in enumerate(
        [*WINDOWS, (VALID, (9, 22), (1, 1), ()), (SAME, (8, 8), (2, 2), ())]
    ):
        table = window_options("Pool2D", padding, strides, filterHeight=size[0], filterWidth=size[1])
        table.fusedActivationFunction = i if i < 4 else 0
        results.append(m.quantize(m.op(name, [image], table, dtype=dtype), *affine))
    assert_matches_litert(m, *results)


@pytest.mark.parametrize("dtype", TYPES)
def test_average_of_large_windows_at_and_beside_ties(m, dtype):
    results = []
    for side in (4, 5, 64, 90, 181):
        # Each channel's cells are two neighbouring values, about half of them the higher.
        lows = np.minimum(m.integers(dtype, 24), np.iinfo(dtype).max - 1)
        higher = np.arange(side * side)[:, None] < side * side // 2 + np.arange(24) % 3 - 1
        image = m.quantize(m.input((lows + higher).astype(dtype).reshape(1, side, side, 24)), 0.1)
        table = window_options("Pool2D", VALID, (1, 1), filterHeight=side, filterWidth=side)
        results.append(m.quantize(m.op("AVERAGE_POOL_2D", [image], table, dtype=dtype), 0.1))
    assert_matches_litert(m, *results)


@pytest.mark.parametrize(
    ("name", "kind"), [("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")]
)
@pytest.mark.parametrize("dtype", TYPES)
def test_resize(m, name, kind, dtype):
    affine = (0.1, random_zero_point(m, dtype))
    image = m.quantize(m.input(m.integers(dtype, 2, 3, 20, 5)), *affine)
    results = [
        m.quantize(m.op(name, [image, size], options(kind, **flags), dtype=dtype), *affine)
        for flags in ({}, {"alignCorners": True}, {"halfPixelCenters": True})
        for size in [[1, 6], [11, 39], *[[6, 40], [3, 20]] * FULL]
    ]
    assert_matches_litert(m, *results)
