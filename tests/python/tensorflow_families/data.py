import numpy as np
import tensorflow as tf

from tensorflow_cases import Fixed, Size, booleans, case, floats, integers
from tensorflow_families.common import channels_first, each, f32


def shapes(n):
    x = floats(n, 1, 6)

    def flatten(x):
        return tf.reshape(x, [tf.shape(x)[0], tf.reduce_prod(tf.shape(x)[1:])])

    return [
        *each("Shape Size Rank ZerosLike OnesLike", x),
        case("ShapeN", [x, floats(2)], out_type=tf.int64),
        case("Reshape", x, Size([-1, 3])),
        case(flatten, x),
        case("ExpandDims", x, -1),
        case("Squeeze", x, axis=[-2]),
        case("Squeeze", Fixed(floats(1, 3, 1))),
        case("EnsureShape", x, shape=[None, 1, 6]),
        case("BroadcastTo", x, Size([2, n, 3, 6])),
        case("BroadcastArgs", Size([n, 1]), Size([2, 1, 5])),
        case("Fill", Size([n, 2]), f32(3)),
        case("Empty", Size([n, 2]), dtype=tf.int32, init=True),
        case("Range", Size(2), Size(2 + 4 * n), Size(3)),
        case("Range", Size(n, np.int64), Size(-4, np.int64), Size(-2, np.int64)),
        case("Range", Size(0.5, f32), Size(0.5 + n, f32), Size(0.3, f32)),
        case("LinSpace", f32(1), f32(-2), Size(n + 1)),
        case("InvertPermutation", np.argsort(floats(n + 2)).astype(np.int32)),
        case("UnravelIndex", integers(n + 1, low=0, high=24), Size([2, 3, 4])),
        case("UnravelIndex", np.int32(7), Size([4, 3])),
    ]


def movement(n):
    x, image = floats(n, 4, 6), floats(n, 4, 6, 8)
    margins = Size([[0, 0], [1, 2], [3, 0]])

    def python_slices(x):
        return x[..., -1], x[:, ::-1], x[None, 1:, 1, -4:-1:2], x[:, 3:0:-2, tf.newaxis]

    return [
        case("Concat", 1, [x, floats(n, 2, 6)]),
        case("ConcatV2", [x, floats(2, 4, 6), floats(0, 4, 6)], -3),
        case("Pack", [x, -x], axis=-2),
        case("Unpack", floats(2, 1, n), num=2),
        case("Split", -1, x, num_split=3),
        case("SplitV", x, Size([1, -1, 2]), 2, num_split=3),
        case("Slice", x, Size([0, 1, 2]), Size([n, -1, 3])),
        case(python_slices, x),
        case("StridedSlice", x, Size([0, -1, 1]), Size([9, 0, -1]), Size([1, -2, 3])),
        case(
            "StridedSlice", x, Size([0, -2]), Size([0, 0]), Size([1, 1]), begin_mask=3, shrink_axis_mask=2, end_mask=1
        ),
        case("TensorStridedSliceUpdate", x, Size([0, 1]), Size([9, 4]), Size([1, 2]), floats(n, 2, 6)),
        *each("Transpose ConjugateTranspose", x, [2, 0, 1]),
        case("Reverse", floats(n + 1, 2, 3), [True, False, True]),
        case("ReverseV2", x, [-1, 0]),
        case("Roll", x, Size([1, -8]), [0, 2]),
        case("Tile", x, Size([2, 1, n])),
        case("Pad", x, margins),
        case("PadV2", x, margins, f32(5)),
        *[case("MirrorPad", floats(n + 1, 4, 6), margins, mode=mode) for mode in ("REFLECT", "SYMMETRIC")],
        *each("DepthToSpace SpaceToDepth", image, block_size=2),
        channels_first("DepthToSpace", image, block_size=2),
        channels_first("SpaceToDepth", image, block_size=2),
        case("SpaceToBatch", image, Size([[1, 1], [0, 2]]), block_size=2),
        case("SpaceToBatchND", image, Size([3, 2]), Size([[1, 1], [0, 2]])),
        case("BatchToSpace", floats(4 * n, 2, 3, 2), Size([[1, 0], [0, 2]]), block_size=2),
        case("BatchToSpaceND", floats(3 * n, 2, 3), Size([3]), Size([[1, 2]])),
    ]


def indexing(n):
    x, table = floats(n, 6), floats(5, 4, 3)
    picks, targets = integers(n, 2, low=0, high=4), integers(n, low=0, high=6)
    return [
        case("Gather", table, picks),
        case("GatherV2", table, picks.astype(np.int64), -2),
        case("GatherV2", x, picks, 1, batch_dims=1),
        case("GatherNd", table, Fixed(integers(3, 2, low=0, high=4))),
        case("OneHot", integers(n, 2, low=-1, high=6), Size(4), f32(2), f32(-1), axis=1),
        case("OneHot", np.int64([1, 2**32 + 1]), Size(n + 2), True, False),
        case("ReverseSequence", floats(6, n, 2), targets, seq_dim=0, batch_dim=1),
        case("TopKV2", x, Size(3)),
        case("TopKV2", integers(n, 9, low=0, high=3), Size(9), index_type=tf.int64),
        case("TopK", x, k=2, like=lambda x: tf.math.top_k(x, 2)),
        *[case("NthElement", x, Size(2), reverse=reverse) for reverse in (False, True)],
        case("InTopK", x, targets, k=3),
        case("InTopKV2", x, targets + 1, Size(2)),
        case("Bucketize", x, boundaries=[-1.0, 0.0, 1.5]),
        *each("LowerBound UpperBound", np.sort(integers(n, 8, low=0, high=5)), picks),
    ]


def selection(n):
    # These shapes depend on the data even where the inputs' are static.
    few = integers(4 * n, low=0, high=4)
    rows = integers(3 * n + 1, 2, low=0, high=2)
    return [
        case("Where", booleans(n, 3, 2)),
        case("Where", f32([0, 1.5, np.nan, -0.0])),
        *each("Unique UniqueWithCounts", few),
        case("Unique", f32([2, -1, 0, 2, -0.0]), out_idx=tf.int64),
        *each("UniqueV2 UniqueWithCountsV2", rows, [0]),
        case("ListDiff", few, np.int32([1, 3])),
        case("DynamicPartition", floats(4 * n, 2), few, num_partitions=4),
        case("DynamicStitch", [np.int32([[3], [0]]), np.int32([2, 0, 1])], [floats(2, 1, n), floats(3, n)]),
        case("ParallelDynamicStitch", [np.int32(1), np.int32([0, 2])], [floats(n), floats(2, n)]),
    ]


def scatters(n):
    x, data = floats(4, 3, 2), floats(3 * n, 2)
    places, updates = Fixed([[0, 1], [3, 2], [1, 1]], np.int32), floats(3, 2)
    ids, picks = np.sort(integers(3 * n, low=0, high=6)), integers(3 * n, low=0, high=4)
    counted, none = integers(n, 7, low=0, high=7), Fixed([], f32)
    return [
        case("ScatterNd", Fixed([[1], [0], [1]], np.int32), floats(3, n + 1), Size([4, n + 1])),
        *each("TensorScatterAdd TensorScatterMax TensorScatterMin TensorScatterSub", x, places, updates),
        case("TensorScatterUpdate", x, places, updates),
        *each("SegmentSum SegmentMean SegmentMax SegmentMin SegmentProd", data, ids),
        *each("UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd", data, picks - 1, Size(5)),
        *each("SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN", x, picks, ids),
        *each("SparseSegmentSumWithNumSegments SparseSegmentMeanWithNumSegments", x, picks, ids, Size(8)),
        case("SparseSegmentSqrtNWithNumSegments", x, picks, ids, Size(8)),
        *[case("Bincount", counted.ravel(), Size(5), weights) for weights in (none, floats(7 * n))],
        case("HistogramFixedWidth", data, f32([-1, 1.5]), Size(4)),
        case("DenseBincount", counted, Size(5), floats(n, 7)),
        case("DenseBincount", counted.ravel(), Size(9), none, binary_output=True),
    ]


def sparse(n):
    shape = Size([5, 3 + n], np.int64)
    indices = np.argwhere(booleans(5, 3 + n) & np.array([[1], [0], [1], [1], [0]], bool))[: 3 * n]
    values = floats(len(indices))
    return [
        case("SparseToDense", indices, shape, values, f32(9)),
        case("SparseToDense", np.int32([1, 3]), Size([4 + n]), np.int32(5), np.int32(-1)),
        case("SparseTensorDenseAdd", indices, values, shape, floats(5, 3 + n)),
        case("SparseTensorDenseMatMul", indices, values, shape, floats(3 + n, 2)),
        case("SparseTensorDenseMatMul", indices, values, shape, floats(2, 5), adjoint_a=True, adjoint_b=True),
        case("SparseFillEmptyRows", indices, values, shape, f32(9)),
        case("SparseReshape", indices, shape, Size([-1, 1, 5], np.int64)),
    ]


FAMILIES = [shapes, movement, indexing, selection, scatters, sparse]
