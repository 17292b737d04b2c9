"""MediaPipe's custom operators, which LiteRT lacks, against their definitions in NumPy."""

import numpy as np
import pytest

import tensorkiln as tk
from harness import assert_matches_litert, run

SAME, VALID = 1, 2
RELU6 = 3


def custom(m, name, inputs, fields, results=1):
    outputs = [m.tensor() for _ in range(results)]
    m.operator(name, inputs, outputs).customOptions = np.int32(fields).view(np.uint8)
    return outputs


def pool_fields(padding, strides, size, activation=0):
    return [padding, *strides[::-1], *size[::-1], activation, -1, -1]


def transposed_convolution(x, weights, bias, padding, strides):
    extents, size = np.array(x.shape[1:3]), np.array(weights.shape[1:3])
    full = np.zeros((len(x), *((extents - 1) * strides + size), len(weights)), np.float32)
    for row, column in np.ndindex(*extents):
        top, left = row * strides[0], column * strides[1]
        full[:, top : top + size[0], left : left + size[1]] += np.einsum("bi,ohwi->bhwo", x[:, row, column], weights)
    cut = np.maximum(size - 1 - (extents - 1) % strides, 0) if padding == SAME else np.array([0, 0])
    (top, left), (bottom, right) = cut // 2, full.shape[1:3] - (cut - cut // 2)
    return full[:, top:bottom, left:right] + bias


def pooled_with_argmax(x, padding, strides, size):
    extents = np.array(x.shape[1:3])
    added = np.maximum((-(-extents // strides) - 1) * strides + size - extents, 0) * (padding == SAME)
    margins = [(0, 0), *((total // 2, total - total // 2) for total in added), (0, 0)]
    padded = np.pad(np.where(np.isnan(x), -np.inf, x), margins, constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, size, axis=(1, 2))[:, :: strides[0], :: strides[1]]
    cells = windows.reshape(*windows.shape[:4], -1)
    return cells.max(-1), cells.argmax(-1).astype(np.float32) + np.float32(0.1)


def unpooled(values, indices, size):
    batch, height, width, channels = values.shape
    result = np.zeros((batch, height * size[0], width * size[1], channels), np.float32)
    for (image, row, column, channel), value in np.ndenumerate(values):
        down, across = divmod(int(indices[image, row, column, channel]), size[1])
        result[image, row * size[0] + down, column * size[1] + across, channel] = value
    return result


def test_transposed_convolution_with_bias(m):
    results, expected = [], []
    for padding, extents, size, strides in [
        (SAME, (4, 6), (3, 3), (2, 2)),
        (SAME, (4, 4), (2, 2), (2, 2)),
        (SAME, (5, 3), (4, 3), (2, 1)),
        (SAME, (3, 3), (1, 5), (3, 2)),
        (VALID, (3, 4), (3, 2), (2, 3)),
    ]:
        x, weights, bias = m.floats(2, *extents, 5), m.floats(3, *size, 5), m.floats(3)
        results += custom(m, "Convolution2DTransposeBias", [m.input(x), weights, bias], [padding, *strides[::-1]])
        expected.append(transposed_convolution(x, weights, bias, padding, strides))
    assert_matches_litert(m, *results, expected=expected)


def test_max_pooling_with_argmax(m):
    x = np.round(m.floats(2, 7, 8, 19) * 9)
    x[0, 0, 0, :5] = x[1, 3, 3, :5] = np.nan
    image = m.input(x)
    results, expected = [], []
    for window in [(SAME, (2, 2), (2, 2)), (VALID, (2, 1), (2, 3)), (SAME, (1, 3), (3, 4)), (SAME, (4, 4), (8, 8))]:
        results += custom(m, "MaxPoolingWithArgmax2D", [image], pool_fields(*window), results=2)
        expected += pooled_with_argmax(x, *window)
    results += custom(m, "MaxPoolingWithArgmax2D", [image], pool_fields(SAME, (2, 2), (2, 2), RELU6), results=2)
    assert_matches_litert(m, *results, expected=[*expected, expected[0].clip(0, 6), expected[1]], tolerance=0)


@pytest.mark.parametrize("size", [(2, 2), (3, 2)])
def test_unpooling_puts_the_maxima_back(m, size):
    x = m.floats(2, 6, 8, 19)
    pooled = custom(m, "MaxPoolingWithArgmax2D", [m.input(x)], pool_fields(SAME, size, size), results=2)
    custom(m, "MaxUnpooling2D", pooled, pool_fields(VALID, size, size))
    assert_matches_litert(m, expected=[unpooled(*pooled_with_argmax(x, SAME, size, size), size)], tolerance=0)


@pytest.mark.parametrize("index", [-1, 4, 1e30])
def test_unpooling_checks_its_indices(m, index):
    inputs = [m.input(m.floats(1, 1, 1, 1)), m.input(np.full((1, 1, 1, 1), index, np.float32))]
    custom(m, "MaxUnpooling2D", inputs, pool_fields(VALID, (2, 2), (2, 2)))
    with pytest.raises(tk.Error, match="index"):
        run(m.build(), m.feeds)


@pytest.mark.parametrize(
    ("name", "count", "fields", "message"),
    [
        ("Convolution2DTransposeBias", 3, [SAME, 2], "its options must be 12 bytes or more, not 8"),
        ("Convolution2DTransposeBias", 3, [SAME, 2, 2, 1], "it has options beyond the padding and the strides"),
        ("Convolution2DTransposeBias", 3, [0, 2, 2], "its padding 0 is neither SAME nor VALID"),
        ("Convolution2DTransposeBias", 3, [SAME, 2, 2], r"its bias is \[1, 4, 4, 1\], but it has 1 output"),
        ("MaxPoolingWithArgmax2D", 1, pool_fields(SAME, (0, 2), (2, 2)), "its strides and its window must be positive"),
        ("MaxPoolingWithArgmax2D", 1, pool_fields(SAME, (2, 2), (9999, 9999)), "its window has more than 64 cells"),
        ("MaxPoolingWithArgmax2D", 1, pool_fields(VALID, (2, 2), (5, 5)), r"a window of \[5, 5\] does not fit"),
        ("MaxPoolingWithArgmax2D", 1, pool_fields(SAME, (2, 2), (2, 2), 4), "its fused activation 4 is not a kind"),
        ("MaxUnpooling2D", 2, pool_fields(SAME, (1, 1), (2, 2)), "its strides are not its window's size"),
    ],
)
def test_bad_options(m, name, count, fields, message):
    custom(m, name, [m.input(m.floats(1, 4, 4, 1))] * count, fields)
    with pytest.raises(tk.Error, match=message):
        tk.compile(m.build())
