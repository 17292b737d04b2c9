"""Operators that move elements or change shapes, against LiteRT's reference kernels and NumPy."""

import numpy as np
import pytest

import tensorkiln as tk
from harness import assert_matches_litert, litert, run
from tflite_builder import options


@pytest.fixture(params=["float32", "int32"])
def dtype(request):
    return request.param


def counting(m, dtype, *shape):
    return m.input(np.arange(1, np.prod(shape) + 1).reshape(shape).astype(dtype))


def test_pad(m, dtype):
    x, filler = counting(m, dtype, 2, 3, 4, 5), np.array(-7, dtype)
    margins = [[0, 1], [2, 0], [1, 3], [0, 2]]
    results = [m.op("PAD", [x, margins], dtype=dtype)]
    results += [m.op("PADV2", [x, margins, value], dtype=dtype) for value in (filler, m.input(filler))]
    results += [m.op("MIRROR_PAD", [x, margins], options("MirrorPad", mode=mode), dtype=dtype) for mode in (0, 1)]
    assert_matches_litert(m, *results)


def test_concatenation_and_pack(m, dtype):
    x, y = counting(m, dtype, 2, 3, 4), counting(m, dtype, 2, 3, 4)
    negated = m.op("NEG", [y], dtype=dtype)
    results = [
        m.op("CONCATENATION", [x, negated, x], options("Concatenation", axis=a), dtype=dtype) for a in (0, 1, -1)
    ]
    results += [m.op("PACK", [negated, x], options("Pack", valuesCount=2, axis=a), dtype=dtype) for a in (0, 2, -1)]
    assert_matches_litert(m, *results)


def test_split_and_unpack(m, dtype):
    x = counting(m, dtype, 2, 1, 6)
    parts = [m.tensor(dtype=dtype) for _ in range(8)]
    m.operator("SPLIT", [np.int32(-1), x], parts[:3], options("Split", numSplits=3))
    m.operator("SPLIT_V", [x, [1, -1, 2], np.int32(2)], parts[3:6], options("SplitV", numSplits=3))
    m.operator("UNPACK", [x], parts[6:], options("Unpack", num=2, axis=0))
    assert_matches_litert(m, *parts)


def test_slice_transpose_reverse_and_tile(m, dtype):
    x = counting(m, dtype, 2, 3, 4, 5)
    operators = [
        ("SLICE", [x, [1, 0, 1, 2], [1, -1, 2, 3]]),
        ("TRANSPOSE", [x, [3, 0, 2, 1]]),
        ("TRANSPOSE", [x, [0, -1, 1, 2]]),
        ("REVERSE_V2", [x, [1, 2]]),
        ("TILE", [x, [1, 2, 1, 3]]),
        ("BROADCAST_TO", [counting(m, dtype, 3, 1), [2, 3, 4]]),
    ]
    assert_matches_litert(m, *(m.op(name, inputs, dtype=dtype) for name, inputs in operators))


@pytest.mark.parametrize(
    ("begin", "end", "strides", "masks", "index"),
    [
        ([1, 0, 1], [3, 4, 5], [1, 2, 3], {}, np.s_[1:3, 0:4:2, 1:5:3]),
        ([-1], [0], [1], {"shrinkAxisMask": 1}, np.s_[-1]),
        ([0, 0], [0, 0], [-1, -2], {"beginMask": 3, "endMask": 3}, np.s_[::-1, ::-2]),
        ([0, 0, 1], [0, 0, 3], [1, 1, 1], {"newAxisMask": 1, "ellipsisMask": 2}, np.s_[None, ..., 1:3]),
        ([1, 0, 2], [2, 0, 0], [1, 1, -1], {"shrinkAxisMask": 1, "newAxisMask": 2}, np.s_[1, None, 2:0:-1]),
        ([-99, 99], [99, -99], [1, -1], {}, np.s_[-99:99, 99:-99:-1]),
        ([2], [1], [1], {}, np.s_[2:1]),
        ([1, 1, 2], [2, 2, 1], [1, 1, 1], {"offset": True}, np.s_[1:3, 1:3, 2:3]),
    ],
)
def test_strided_slice(m, begin, end, strides, masks, index):
    m.op("STRIDED_SLICE", [counting(m, "float32", 3, 4, 5), begin, end, strides], options("StridedSlice", **masks))
    assert_matches_litert(m, expected=[m.feeds[0][index]])
    assert_matches_litert(m)


def test_depth_space_and_batch_moves(m):
    x = counting(m, "float32", 6, 4, 6, 8)
    operators = [
        ("DEPTH_TO_SPACE", [x], options("DepthToSpace", blockSize=2)),
        ("SPACE_TO_DEPTH", [x], options("SpaceToDepth", blockSize=2)),
        ("SPACE_TO_BATCH_ND", [x, [2, 3], [[1, 1], [0, 3]]]),
        ("SPACE_TO_BATCH_ND", [counting(m, "float32", 2, 5, 3), [3], [[1, 0]]]),
        ("BATCH_TO_SPACE_ND", [x, [3, 2], [[1, 2], [0, 1]]]),
    ]
    assert_matches_litert(m, *(m.op(*operator) for operator in operators))


def test_reshapes(m):
    x = counting(m, "float32", 2, 1, 6, 1)
    operators = [
        ("RESHAPE", [x, [3, -1]]),
        ("RESHAPE", [x], options("Reshape", newShape=[4, 3])),
        ("SQUEEZE", [x], options("Squeeze")),
        ("SQUEEZE", [x], options("Squeeze", squeezeDims=[-1])),
        ("EXPAND_DIMS", [x, np.int32(-2)]),
        ("ZEROS_LIKE", [x]),
    ]
    assert_matches_litert(m, *(m.op(*operator) for operator in operators))


def test_empty_tensors(m):
    empty = m.op("SLICE", [counting(m, "float32", 4, 10), [4, 0], [0, 10]])
    rows = m.op("RESHAPE", [empty, [-1, 10]])
    joined = m.op("CONCATENATION", [rows, 0], options("Concatenation", axis=0))
    assert_matches_litert(m, rows, joined, expected=[np.zeros((0, 10), np.float32), m.feeds[0]])


def test_shape_arithmetic_folds(m):
    x = counting(m, "float32", 2, 3, 4)
    shape = m.op("SHAPE", [x], options("Shape", outType=2), dtype="int32", shape=[3])
    first = m.op("STRIDED_SLICE", [shape, [0], [1], [1]], options("StridedSlice", shrinkAxisMask=1), dtype="int32")
    flat = m.op("PACK", [first, np.int32(-1)], options("Pack", valuesCount=2), dtype="int32", shape=[2])
    results = [
        m.op("RESHAPE", [x, flat]),
        m.op("FILL", [shape, m.input(np.array(2.5, np.float32))]),
        m.op("RANGE", [np.int32(0), m.op("RANK", [x], dtype="int32"), np.int32(2)], dtype="int32"),
        m.op("RANGE", [np.float32(1), np.float32(0), np.float32(-0.1)]),
        m.op("BROADCAST_ARGS", [shape, [5, 1, 1, 1]], dtype="int32"),
    ]
    assert_matches_litert(m, *results)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather(m, axis):
    x, indices = counting(m, "float32", 3, 4, 5), np.int32([[2, 0, 0], [1, 2, 1]])
    table = options("Gather", axis=axis)
    assert_matches_litert(m, *(m.op("GATHER", [x, i], table) for i in (indices, m.input(indices), np.int64(1))))


def test_gather_with_batches(m):
    x, indices = counting(m, "float32", 2, 3, 4, 5), m.random.integers(0, 3, (2, 3, 6)).astype(np.int32)
    tables = [options("Gather", axis=axis, batchDims=batches) for axis, batches in [(1, 1), (2, 1), (2, 2), (-1, -1)]]
    assert_matches_litert(m, *(m.op("GATHER", [x, i], t) for t in tables for i in (indices, m.input(indices))))


@pytest.mark.parametrize("indices", [[[3], [0]], [[0], [-1]]])
def test_a_bad_index_does_not_reach_the_next_batch(m, indices):
    m.op("GATHER", [counting(m, "float32", 2, 3), m.input(np.int32(indices))], options("Gather", axis=1, batchDims=1))
    with pytest.raises(tk.Error, match="index"):
        run(m.build(), m.feeds)


def test_dilate(m, dtype):
    x, filler = counting(m, dtype, 3, 1, 4, 2), np.array(-7, dtype)
    fillers = (filler, m.input(filler))
    assert_matches_litert(m, *(m.op("DILATE", [x, [2, 5, 3, 1], value], dtype=dtype) for value in fillers))


def test_reshapes_of_complex_numbers(m):
    x = m.constant((m.floats(2, 1, 6) + 1j * m.floats(2, 1, 6)).astype(np.complex64))
    operators = [("RESHAPE", [x, [3, -1]]), ("SQUEEZE", [x], options("Squeeze")), ("EXPAND_DIMS", [x, np.int32(-1)])]
    content = m.build(*(m.op(*operator, dtype="complex64") for operator in operators))
    for ours, theirs in zip(run(content, []), litert(content, []), strict=True):
        np.testing.assert_array_equal(ours, np.stack([theirs.real, theirs.imag], -1))
