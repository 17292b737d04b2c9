"""TFLite operators whose results' shapes depend on the values of their inputs, against LiteRT."""

import numpy as np
import pytest

import tensorkiln as tk
from harness import assert_close
from litert_runs import assert_series_matches, litert_series
from tflite_builder import options


class Cases:
    """Collects operators in one model. An operand that differs from run to run is an input."""

    def __init__(self, m, runs):
        self.m, self.outputs, self.series = m, [], [[] for _ in range(runs)]

    def varying(self, *values, dtype=np.int32):
        for feeds, value in zip(self.series, values, strict=True):
            feeds.append(np.array(value, dtype))
        return self.m.input(self.series[0][-1])

    def add(self, name, inputs, table=None, dtypes=("float32",)):
        results = [self.m.tensor((), dtype) for dtype in dtypes]
        self.m.operator(name, inputs, results, table)
        self.outputs += results

    def check(self):
        return assert_series_matches(self.m.build(*self.outputs), self.series)


def test_shapes_and_movement(m):
    cases = Cases(m, 3)
    add, varying = cases.add, cases.varying
    x = m.input(m.floats(4, 6))
    for feeds in cases.series:
        feeds.append(m.floats(4, 6))
    add("RESHAPE", [x, varying([2, -1, 3], [24, 1, 1], [-1, 2, 2])])
    add("FILL", [varying([2, 3], [0, 4], [5, 1]), np.float32(1.5)])
    add("BROADCAST_TO", [x, varying([2, 4, 6], [1, 4, 6], [3, 4, 6])])
    add("BROADCAST_ARGS", [varying([2, 1], [1, 1], [3, 4]), varying([5], [1], [4])], dtypes=["int32"])
    add("TILE", [x, varying([1, 2], [3, 1], [0, 1])])
    add("PAD", [x, varying([[1, 0], [2, 3]], [[0, 0], [0, 0]], [[0, 5], [1, 0]])])
    add("PADV2", [x, varying(*[[[n, 1], [0, n]] for n in range(3)]), varying(1, 2, 3, dtype=np.float32)])
    add("MIRROR_PAD", [x, varying(*[[[n, 1], [3, n]] for n in range(3)])], options("MirrorPad", mode=1))
    add("SLICE", [x, varying([1, 2], [0, 0], [3, 5]), varying([2, -1], [-1, 3], [0, 1])])
    add("SPLIT_V", [x, varying([1, 5], [-1, 2], [6, -1]), np.int32(1)], options("SplitV", numSplits=2), ["float32"] * 2)
    add("DILATE", [x, varying([1, 2], [3, 1], [2, 2]), np.float32(7)])
    add("ONE_HOT", [[0, 3, 1], varying(2, 5, 1), np.float32(1), np.float32(0)], options("OneHot", axis=-1))
    begin, end = varying([1, -2], [-9, 0], [3, 5]), varying([3, 9], [-1, -1], [0, 1])
    add("STRIDED_SLICE", [x, begin, end, [1, 2]], options("StridedSlice"))
    add("STRIDED_SLICE", [x, end, begin, [-1, -2]], options("StridedSlice"))
    add("STRIDED_SLICE", [x, begin, end, varying([1, 2], [2, 1], [-2, -1])], options("StridedSlice"))
    add("STRIDED_SLICE", [x, varying([0], [-1], [2]), [0], [1]], options("StridedSlice", shrinkAxisMask=1))
    image = m.op("RESHAPE", [x, [1, 4, 6, 1]])
    margins = varying([[0, 0], [0, 0]], [[1, 1], [2, 0]], [[0, 0], [1, 2]])
    add("SPACE_TO_BATCH_ND", [image, varying([2, 3], [3, 4], [1, 3]), margins])
    crops = varying([[0, 1], [0, 0]], [[1, 1], [2, 0]], [[0, 0], [1, 2]])
    add("BATCH_TO_SPACE_ND", [m.op("RESHAPE", [x, [4, 2, 3, 1]]), varying([2, 2], [4, 1], [1, 2]), crops])
    add("RESIZE_BILINEAR", [image, varying([8, 3], [1, 1], [5, 13])], options("ResizeBilinear", halfPixelCenters=True))
    add("DYNAMIC_UPDATE_SLICE", [x, m.floats(2, 6), varying([1, 0], [9, 3], [-1, 0])])
    cases.check()


def test_sizes_that_follow_from_the_data(m):
    cases = Cases(m, 3)
    add, varying = cases.add, cases.varying

    def floats(*shapes):
        return varying(*(m.floats(*shape) for shape in shapes), dtype=np.float32)

    add("WHERE", [varying([[1, 0, 1], [0, 1, 0]], [[0] * 3] * 2, [[1] * 3], dtype=bool)], dtypes=["int64"])
    add("WHERE", [varying([0, 0.5, -2], [0, 0], [3], dtype=np.float32)], dtypes=["int64"])
    for dtype, index, code in [("int32", "int32", 2), ("float32", "int64", 4), ("int8", "int32", 2)]:
        values = varying([3, 1, 3, -2, 1, 3], [5], [2, 1, 0], dtype=dtype)
        add("UNIQUE", [values], options("Unique", idxOutType=code), [dtype, index])
    for dtype in ("int32", "float32", "int64"):
        ends = [varying(*numbers, dtype=dtype) for numbers in [(0, 9, 3), (7, -4, 3), (2.5, -3, 1)]]
        add("RANGE", ends, dtypes=[dtype])
    add("TOPK_V2", [floats((2, 7), (1, 3), (3, 9)), varying(3, 1, 9)], dtypes=["float32", "int32"])
    data = floats((4, 2), (1, 2), (3, 2))
    add("SEGMENT_SUM", [data, varying([0, 0, 1, 2], [0], [0, 1, 1])])
    ids, count = varying([2, 0, -1, 2], [0], [1, 4, 1]), varying([3], [2], [6])
    for name in ("UNSORTED_SEGMENT_SUM", "UNSORTED_SEGMENT_MAX"):
        add(name, [data, ids, count])
    places = varying([[0], [4], [2], [1]], [[1]], [[0], [1], [2]])
    add("SCATTER_ND", [places, data, varying([5, 2], [2, 2], [7, 2])])
    add("SPARSE_TO_DENSE", [places, varying([5], [2], [7]), np.float32(2), np.float32(-1)], options("SparseToDense"))
    boxes, scores = floats((9, 4), (2, 4), (20, 4)), floats((9,), (2,), (20,))
    limits = [varying(4, 5, 12), np.float32(0.3), np.float32(-0.5)]
    add("NON_MAX_SUPPRESSION_V4", [boxes, scores, *limits], dtypes=["int32", "int32"])
    cases.check()


@pytest.mark.parametrize("combiner", range(3))
def test_sparse_embeddings(m, combiner):
    cases = Cases(m, 2)
    places = cases.varying([[0, 0], [0, 1], [1, 0], [3, 3]], [[1, 0]])
    weights = cases.varying([2, 0.5, 1, 3], [4], dtype=np.float32)
    inputs = [cases.varying([1, 3, 0, 1], [2]), places, cases.varying([4, 4], [2, 1]), weights, m.floats(4, 3, 2)]
    cases.add("EMBEDDING_LOOKUP_SPARSE", inputs, options("EmbeddingLookupSparse", combiner=combiner))
    cases.check()


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("RESHAPE", [-1, 2], [[5, 1], [-1, -1], [-2, -3], [-1, 4]]),
        ("TILE", [2], [[-1]]),
        ("TOPK_V2", [2], [[7], [-1]]),
        ("SEGMENT_SUM", [0, 0, 1, 1, 2, 2], [[0, 1, 0, 1, 2, 2], [-1, 0, 0, 0, 0, 0]]),
        ("BROADCAST_TO", [2, 6], [[2, 5]]),
    ],
)
def test_a_bad_size_leaves_the_session_usable(m, name, good, bad):
    outputs = [m.tensor(), m.tensor((), "int32")][: 2 if name == "TOPK_V2" else 1]
    m.operator(name, [m.input(m.floats(6)), m.input(np.int32(good))], outputs)
    session = tk.Session(tk.compile(m.build()))
    for sizes in bad:
        with pytest.raises(tk.Error, match=name):
            session.run([m.feeds[0], np.int32(sizes)])
        assert_close(session.run(m.feeds).values(), next(litert_series(m.build(), [m.feeds])))
