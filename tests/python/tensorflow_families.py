"""The cases for TensorFlow's plain operators. Each family's shapes follow from `n`, which may be 0."""

import numpy as np
import tensorflow as tf

from tensorflow_cases import Fixed, Size, booleans, case, complexes, floats, integers, raw

f32 = np.float32
SPECIAL = f32([0, -0.0, 1, -1, 0.5, -2.5, 1.5, np.inf, -np.inf, np.nan])


def each(names, *operands, **attributes):
    return [case(name, *operands, **attributes) for name in names.split()]


def arithmetic(n):
    x, y, positive = floats(n, 5), floats(1, 5), floats(n, 5, low=0.1, high=9)
    whole, divisor = integers(n, 5), np.int32([3, -2, 1, 7, -4])
    zeros = f32([0, 1, 0, -2, 3])
    return [
        *each("Abs Ceil Floor Neg Rint Round Sign Square Reciprocal Inv IsFinite IsInf IsNan", SPECIAL),
        *each("Asin Acos Atanh", floats(n, 5, low=-1, high=1)),
        *each("Asinh Atan Cos Cosh Erf Erfc Exp Expm1 Sin Sinh Tan Tanh", x),
        *each("Log Log1p Rsqrt Sqrt", positive),
        case("Acosh", positive + 1),
        *each("Add AddV2 Atan2 Div FloorDiv FloorMod Maximum Minimum Mod Mul RealDiv SquaredDifference Sub", x, y),
        *each("TruncateDiv TruncateMod", x, y),
        *each("Div FloorDiv FloorMod Mod TruncateDiv TruncateMod", whole, divisor),
        *each("DivNoNan MulNoNan", np.full((n, 5), np.inf, f32), zeros),
        *each("Xdivy Xlogy Xlog1py", zeros, f32([0, 2, -1, 3, 4])),
        case("Pow", positive, y),
        case("Pow", whole, np.int32([0, 1, 2, 3, 5])),
        case("AddN", [x, x * 2, positive]),
        case("AccumulateNV2", [x, positive], shape=[None, 5], like=tf.add_n),
        case("ClipByValue", x, f32(-1), f32(0.5)),
        *each("Round Sign Abs", whole),
    ]


def logic(n):
    whole, other = integers(n, 4, low=-3, high=3), integers(4, low=-3, high=3)
    x, flags = floats(n, 4), booleans(n, 4)
    return [
        *each("Equal NotEqual Greater GreaterEqual Less LessEqual BitwiseAnd BitwiseOr BitwiseXor", whole, other),
        *each("Equal NotEqual Greater GreaterEqual", SPECIAL, SPECIAL[::-1].copy()),
        *each("LeftShift RightShift", whole, np.int32([0, 1, 5, 40])),
        *each("LogicalAnd LogicalOr Equal", flags, booleans(4)),
        case("Equal", Fixed(floats(2)), Fixed(floats(3)), incompatible_shape_error=False),
        case("ApproximateEqual", x, x + f32([0, 1, 2e-6, -2e-5])),
        case("LogicalNot", flags),
        case("PopulationCount", whole),
        *[case("ToBool", operand) for operand in (x, f32(0), f32(-2))],
        case("Invert", whole),
        case("Invert", whole.astype(np.uint8)),
        *each("CheckNumerics CheckNumericsV2", x, message="x"),
        *[case("Select", condition, x, -x) for condition in (flags, booleans(n), booleans())],
        case("SelectV2", booleans(n, 1), x, floats(4)),
        *[case("Cast", x * 3, DstT=dtype) for dtype in (tf.int32, tf.bool, tf.float16, tf.bfloat16, tf.float64)],
        *[case("Cast", whole, DstT=dtype) for dtype in (tf.uint8, tf.int64, tf.float32)],
        case("Bitcast", x, type=tf.int32),
        case("Bitcast", x, type=tf.uint8),
        case("Bitcast", Fixed(integers(3, 2, dtype=np.int16)), type=tf.int32),
    ]


def other_types(n):
    half, wide = floats(n, 6, dtype=np.float16), floats(n, 6, dtype=np.float64)
    image, channels = floats(n, 4, 4, 2, dtype=np.float16), floats(2, low=0.5)

    def in_bfloat16(x):
        return tf.nn.softmax(tf.cast(x, tf.bfloat16) * 2)

    return [
        *[case(name, half, tolerance=2e-3) for name in ("Tanh", "Relu", "Softmax")],
        case("Mean", half, 1, tolerance=2e-3),
        case("Less", half, -half),
        case("MatMul", half, half, transpose_b=True, tolerance=2e-3),
        case("ResizeBilinear", image, Size([3, 5])),
        case("FusedBatchNormV3", image, *[channels] * 4, is_training=False, results=slice(1), tolerance=2e-3),
        case(in_bfloat16, floats(n, 6), tolerance=2e-2),
        *each("AddV2 Mul RealDiv FloorDiv Maximum Atan2", wide, wide[:, ::-1].copy()),
        case("Sum", wide, [1]),
        case("MatMul", wide, wide, transpose_b=True),
        *[case(name, wide, 1, tolerance=1e-13) for name in ("Mean", "Prod", "Min", "Cumsum", "ArgMax")],
        case("Softmax", wide, tolerance=1e-13),
        case("TopKV2", wide, 2, tolerance=0),
        case("MatMul", wide, floats(6, 19, dtype=np.float64), tolerance=1e-13),
        case("MatMul", integers(n, 3), integers(4, 3), transpose_b=True),
        case("BatchMatMulV3", integers(n, 2, 3, dtype=np.int8), integers(3, 2, dtype=np.int8), Tout=tf.int32),
        case("Mul", integers(n, 3, dtype=np.int64) << 33, integers(3, dtype=np.int64)),
    ]


def activations(n):
    x = floats(n, 7, low=-8, high=8)
    return [
        *each("Elu LeakyRelu LogSoftmax Relu Relu6 Selu Sigmoid Softmax Softplus Softsign L2Loss", x),
        case("LeakyRelu", x, alpha=1.5),
        case("Softmax", floats(n, 2, 3)),
        case("Relu", integers(n, 3)),
        case("SoftmaxCrossEntropyWithLogits", x, floats(n, 7, low=0, high=1)),
        case("SparseSoftmaxCrossEntropyWithLogits", x, integers(n, low=0, high=7)),
    ]


def channels_first(operator, image, *operands, position=0, **attributes):
    """The case with the channels first. The answer comes from the other layout, which has kernels on every CPU."""
    rank = image.ndim
    forward, back = [0, rank - 1, *range(1, rank - 1)], [0, *range(2, rank), 1]

    def like(*given):
        given = list(given)
        given[position] = tf.transpose(given[position], back)
        if position:
            given[0] = tf.gather(given[0], back)
        result = raw(operator, *given, **attributes)
        return tf.transpose(tf.nest.flatten(result)[0], forward)

    moved = {
        name: np.reshape(value, (rank, -1))[forward].ravel().tolist() if isinstance(value, list) else value
        for name, value in attributes.items()
    }
    operands = [*operands[:position], image.transpose(forward).copy(), *operands[position:]]
    layout = "NCDHW" if rank == 5 else "NCHW"
    return case(operator, *operands, like=like, results=slice(1), data_format=layout, **moved)


def convolutions(n):
    image, weights = floats(n, 7 + n, 8, 4), Fixed(floats(3, 2, 4, 6))
    ones, twos = [1, 1, 1, 1], [1, 2, 2, 1]
    listed = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 2, 3, 0, 0, 0]}
    unstrided = {"strides": ones, "padding": "SAME"}
    some, margins = floats(1, 4 + n, 5, 4), Size([[0, 0], [1, 2], [2, 0], [0, 0]])
    half = floats(n, (8 + n) // 2, 4, 6)
    volume, cube = floats(n, 4 + n, 5, 4, 2), Fixed(floats(2, 3, 2, 2, 3))
    steps = [1, 2, 1, 2, 1]

    def volume_groups(x, w):
        return tf.concat([tf.nn.conv3d(x[..., 2 * g :][..., :2], w[..., g : g + 1], steps, "SAME") for g in (0, 1)], -1)

    def transposed_groups(_, w, x):
        parts = zip(tf.split(x, 2, -1), tf.split(w, 2, -1), strict=True)
        return tf.concat([tf.nn.conv2d_transpose(x, w, [1, 7, 8, 4], 2) for x, w in parts], -1)

    return [
        case(
            "Conv3D",
            *(Fixed(floats(1, 3, 4, 4, 4)), Fixed(floats(2, 2, 2, 2, 2))),
            strides=steps,
            padding="SAME",
            like=volume_groups,
        ),
        case(
            "Conv2DBackpropInput",
            *([1, 7, 8, 8], weights, floats(1, 4, 4, 6)),
            strides=twos,
            padding="SAME",
            like=transposed_groups,
        ),
        case("Conv2D", image, weights, strides=[1, 2, 3, 1], padding="SAME"),
        case("Conv2D", image, weights, strides=ones, padding="VALID", dilations=[1, 2, 3, 1]),
        case("Conv2D", image, weights, strides=twos, **listed),
        case("FusedPadConv2D", some, margins, weights, mode="REFLECT", strides=twos, padding="VALID"),
        case("FusedResizeAndPadConv2D", some, Size([5, 6]), margins, weights, mode="SYMMETRIC", **unstrided),
        case("Conv2D", Fixed(floats(2, 5, 5, 8)), weights, strides=ones, padding="SAME"),
        channels_first("Conv2D", image, weights, strides=[1, 2, 1, 1], **listed),
        case("DepthwiseConv2dNative", image, Fixed(floats(3, 3, 4, 2)), strides=twos, padding="SAME"),
        channels_first("DepthwiseConv2dNative", image, Fixed(floats(3, 3, 4, 1)), strides=ones, padding="VALID"),
        case("Conv2DBackpropInput", Size(image.shape), weights, half, strides=twos, padding="SAME"),
        case("Conv2DBackpropInput", Size([8, 9]), weights, floats(n, 3, 4, 6), strides=twos, padding="VALID"),
        case("Conv2DBackpropInput", Size([n, 6, 6, 4]), weights, floats(n, 4, 4, 6), strides=twos, **listed),
        channels_first(
            "Conv2DBackpropInput", half, Size([n, 4, 7 + n, 8]), weights, position=2, strides=twos, padding="SAME"
        ),
        case(
            "DepthwiseConv2dNativeBackpropInput",
            *(Size([n, 7 + n, 8, 3]), Fixed(floats(3, 2, 3, 2)), half),
            strides=twos,
            padding="SAME",
        ),
        case("Conv3D", volume, cube, strides=steps, padding="SAME"),
        channels_first("Conv3D", volume, cube, strides=steps, padding="VALID"),
        case(
            "Conv3DBackpropInputV2",
            *(Size(volume.shape), cube, floats(n, (5 + n) // 2, 5, 2, 3)),
            strides=steps,
            padding="SAME",
        ),
    ]


def pools(n):
    image, volume = floats(n, 6 + n, 7, 3), floats(n, 4 + n, 5, 4, 2)
    window = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 3, 1]}
    cube = {"ksize": [1, 3, 2, 2, 1], "strides": [1, 2, 1, 2, 1]}
    spaced = {"strides": [1, 2, 1, 1], "rates": [1, 1, 2, 1]}
    cases = [
        case("MaxPool", image, **window, padding="EXPLICIT", explicit_paddings=[0, 0, 2, 1, 0, 1, 0, 0]),
        case("MaxPoolV2", image, *window.values(), padding="SAME"),
        case("MaxPool", floats(n + 1, 2, 2, 6), ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="VALID"),
        case("MaxPoolWithArgmax", floats(n + 1, 5, 7, 3), **window, padding="SAME"),
        case("MaxPoolWithArgmax", floats(n + 1, 5, 7, 3), **window, padding="VALID", include_batch_in_index=True),
        channels_first("AvgPool", image, **window, padding="SAME"),
        channels_first("MaxPool3D", volume, **cube, padding="SAME"),
    ]
    for padding in ("SAME", "VALID"):
        cases += [
            *each("AvgPool MaxPool", image, **window, padding=padding),
            *each("AvgPool3D MaxPool3D", volume, **cube, padding=padding),
            case("Dilation2D", image, Fixed(floats(2, 3, 3)), **spaced, padding=padding),
            case("ExtractImagePatches", image, ksizes=[1, 2, 3, 1], **spaced, padding=padding),
        ]
    return cases


def normalizations(n):
    image, batch = floats(n, 3, 4, 5), floats(n + 1, 3, 4, 5)
    scale, offset, mean, variance = floats(5), floats(5), floats(5), floats(5, low=0.1)
    statistics = (scale, offset, mean, variance)

    def old_batch_norm(scaled):
        return case(
            "BatchNormWithGlobalNormalization",
            *(image, mean, variance, offset, scale),
            variance_epsilon=0.01,
            scale_after_normalization=scaled,
            like=lambda x, m, v, o, s: tf.nn.batch_normalization(x, m, v, o, s if scaled else None, 0.01),
        )

    return [
        *each("BiasAdd BiasAddV1", image, offset),
        channels_first("BiasAdd", image, offset),
        *each("FusedBatchNorm FusedBatchNormV2", image, *statistics, is_training=False, results=slice(1)),
        channels_first("FusedBatchNormV3", image, *statistics, is_training=False, epsilon=0.01),
        case("FusedBatchNormV3", batch, scale, offset, [], [], results=slice(3)),
        case("FusedBatchNormV3", batch, *statistics, exponential_avg_factor=0.25, results=slice(3)),
        old_batch_norm(True),
        old_batch_norm(False),
        case("LRN", image),
        case("LRN", image, depth_radius=1, bias=2.0, alpha=0.5, beta=0.75),
    ]


def matrices(n):
    x, batch, wide = floats(n, 4), floats(2, n, 4), floats(n, 3, 4 + n)
    equations = {
        "abc,cd->abd": [batch, floats(4, 3)],
        "bqhd,bkhd->bhqk": [floats(2, n, 2, 3), floats(2, 4, 2, 3)],
        "...ij,...jk->...ik": [floats(2, 1, n, 4), floats(3, 4, 2)],
        "i,j->ji": [floats(n), floats(3)],
        "ij,jk->": [x, floats(4, 2)],
        "iji->ji": [floats(n, 2, n)],
        "ab->b": [x],
    }
    cases = [
        case("MatMul", x, floats(4, 5)),
        case("MatMul", x, floats(5, n), transpose_a=True, transpose_b=True),
        case("BatchMatMul", batch, floats(2, 3, 4), adj_y=True),
        case("BatchMatMulV2", floats(3, 1, 4, n), floats(2, 4, 5), adj_x=True),
        case("BatchMatMulV3", batch, floats(4, 2), Tout=tf.float32),
        *[case("Einsum", operands, equation=equation) for equation, operands in equations.items()],
        *[case("MatrixBandPart", wide, np.int64(lower), np.int64(upper)) for lower, upper in [(-1, 0), (1, 2)]],
        case("MatrixDiag", x),
        case("MatrixDiagPart", wide),
        case("MatrixSetDiag", wide, floats(n, 3)),
        case("MatrixDiagV2", x, 1, Size(-1), Size(-1), f32(7)),
        case("MatrixDiagV3", x, -1, Size(-1), Size(6), f32(7)),
        case("MatrixDiagPartV2", wide, [-1, 2], f32(7)),
        case("MatrixSetDiagV2", wide, floats(n, 2), -1),
        case("Cross", floats(n, 3), floats(n, 3)),
        case("Diag", floats(n + 1, 2)),
        case("DiagPart", floats(n + 1, 2, n + 1, 2)),
    ]
    for align in ("RIGHT_LEFT", "LEFT_RIGHT"):
        cases += [
            case("MatrixDiagV3", Fixed(floats(2, 4, 3)), [-1, 2], Size(3), Size(4), f32(7), align=align),
            case("MatrixDiagPartV3", wide, [-2, 3], f32(7), align=align),
            case("MatrixSetDiagV3", Fixed(floats(2, 3, 5)), Fixed(floats(2, 4, 3)), [-1, 2], align=align),
        ]
    return cases


def reductions(n):
    x, whole, flags = floats(n, 3, 5), integers(n + 1, 6), booleans(n, 3)
    long = floats(2, 4 * n, low=0.5)
    return [
        *each("EuclideanNorm Max Mean Min Prod Sum", x, [0, -1]),
        case("Sum", x, 1, keep_dims=True),
        case(tf.reduce_mean, x, axis=[]),
        *each("EuclideanNorm Max Mean Prod Sum", whole, 1),
        *each("All Any", flags, 0),
        *each("ArgMax ArgMin", x, -1),
        case("ArgMax", whole, 0, output_type=tf.int32),
        *each("Cumsum Cumprod CumulativeLogsumexp", long, 1),
        *each("Cumsum Cumprod", long, -1, exclusive=True, reverse=True),
    ]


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


def images(n):
    image, size = floats(n + 1, 5 + n, 6, 2), Size([8, 4 + n])
    boxes = f32([[0, 0, 1, 1], [0.8, 0.1, 0.2, 0.7], [-0.2, 0.3, 0.6, 1.3]])[:n]
    owners = integers(n, low=0, high=n + 1)
    kernels = ["lanczos1", "lanczos3", "lanczos5", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"]
    cases = [
        *[case("ResizeArea", image, size, align_corners=corners) for corners in (False, True)],
        case("ResizeBilinear", integers(1, 3, 3, 1, low=0, high=255, dtype=np.uint8), size),
        case("ResizeNearestNeighbor", integers(1, 3, 3, 1), size),
        case("CropAndResize", image, boxes, owners, Size([4, 7]), extrapolation_value=3.0),
        case("CropAndResize", image, boxes, owners, Size([1, 3]), method="nearest"),
        case("AdjustContrastv2", image, f32(1.5)),
        *each("HSVToRGB RGBToHSV", integers(20 * n, 3, low=0, high=4, dtype=f32) / 3),
        *[
            case("ScaleAndTranslate", image, size, f32([1.3, 0.6]), f32([0.4, 0]), kernel_type=kernel, antialias=i != 2)
            for i, kernel in enumerate(kernels)
        ],
    ]
    for flags in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
        cases += each("ResizeBilinear ResizeNearestNeighbor ResizeBicubic", image, size, **flags)
    return cases


def detection(n):
    def boxes(*shape):
        corner = floats(*shape, 2, low=-0.1, high=0.6)
        return np.concatenate([corner, corner + floats(*shape, 2, low=0.3, high=0.6)], -1)

    found = (boxes(6 * n), floats(6 * n, low=0, high=1))
    limits = (f32(0.3), f32(0.2))
    batch = floats(2, 4 * n + 1, 3, low=0, high=1)
    return [
        case("NonMaxSuppression", *found, Size(5)),
        case("NonMaxSuppressionV2", *found, Size(100), f32(0)),
        case("NonMaxSuppressionV2", f32([[0, 0, 1, 2], [0, 0, 1, 1]]), f32([2, 1]), Size(2), f32(0.5)),
        case("NonMaxSuppressionV3", *found, Size(4), *limits),
        *[case("NonMaxSuppressionV4", *found, Size(20), *limits, pad_to_max_output_size=pad) for pad in (False, True)],
        *[case("NonMaxSuppressionV5", *found, Size(9), *limits, f32(sigma)) for sigma in (0, 0.5)],
        case("CombinedNonMaxSuppression", boxes(2, 4 * n + 1, 1), batch, Size(3), Size(7), *limits),
        case(
            "CombinedNonMaxSuppression",
            *(boxes(2, 4 * n + 1, 3), batch, Size(2), Size(40), *limits),
            pad_per_class=True,
            clip_boxes=False,
        ),
    ]


def fake_quantization(n):
    x = floats(n + 1, 9, 3, low=-7, high=7)
    ends, channel_ends = (f32(-1.3), f32(4.1)), (f32([-3, 0, -0.5]), f32([1, 5, 0.4]))

    def by_channel(given):
        def like(x, low, high):
            channels = [raw("QuantizeAndDequantizeV4", x[..., i], low[i], high[i], range_given=given) for i in range(3)]
            return tf.stack(channels, -1)

        return like

    def Dequantize(stored, low, high, **attributes):
        quantized = tf.bitcast(stored, tf.qint8 if stored.dtype == tf.int8 else tf.quint8)
        return raw("Dequantize", quantized, low, high, **attributes)

    stored = integers(n + 1, 3, low=-128, high=128, dtype=np.int8)
    return [
        *[
            case(Dequantize, stored.view(dtype), *ends, mode=mode)
            for dtype in (np.int8, np.uint8)
            for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED")
        ],
        case(Dequantize, stored, *channel_ends, mode="SCALED", axis=1, narrow_range=True),
        case("FakeQuantWithMinMaxArgs", x),
        case("FakeQuantWithMinMaxArgs", x, min=0.3, max=5.0, num_bits=4, narrow_range=True),
        case("FakeQuantWithMinMaxVars", x, *ends),
        case("FakeQuantWithMinMaxVars", x, f32(0), f32(0)),
        case("FakeQuantWithMinMaxVarsPerChannel", x, *channel_ends, num_bits=5),
        case(
            "QuantizeAndDequantize",
            x,
            range_given=True,
            input_min=-1.0,
            input_max=3.0,
            like=lambda x: tf.quantization.quantize_and_dequantize_v2(x, -1, 3, range_given=True),
        ),
        case("QuantizeAndDequantizeV2", x, *ends),
        case("QuantizeAndDequantizeV2", x, *ends, range_given=True, signed_input=False, round_mode="HALF_UP"),
        case("QuantizeAndDequantizeV3", x, *ends, np.int32(4), narrow_range=True),
        case("QuantizeAndDequantizeV4", x, *ends, range_given=True, narrow_range=True),
        *[
            case("QuantizeAndDequantizeV4", x, *channel_ends, axis=2, range_given=given, like=by_channel(given))
            for given in (False, True)
        ],
    ]


def complex_numbers(n):
    z, w = complexes(n, 4), complexes(4)
    zeros = np.complex64([0, 1j, -2, 0])
    return [
        *each("Angle ComplexAbs Conj Exp Imag Log Neg Real Reciprocal Rsqrt Sqrt Square OnesLike Shape", z),
        *each("Add AddV2 Div Mul Pow RealDiv Sub", z, w),
        *each("DivNoNan Equal NotEqual", zeros[::-1].copy(), zeros),
        case("Sign", zeros),
        case("Complex", floats(n, 1), floats(4)),
        *[case("Cast", zeros, DstT=dtype) for dtype in (tf.float32, tf.complex128)],
        case("Cast", floats(n), DstT=tf.complex64),
        case("AddN", [z, -2 * z]),
        *each("Sum Cumsum", z, -1),
        case("Mean", z, 1),
        case("MatMul", z, z, transpose_a=True),
        *each("BatchMatMul BatchMatMulV2", z, z, adj_y=True),
        case("SelectV2", booleans(4), z, w),
        case("ConjugateTranspose", z, [1, 0]),
        case("ConcatV2", [z, z], -1),
        case("Pack", [z, z], axis=-1),
        case("PadV2", z, Size([[0, 1], [2, 0]]), np.complex64(1 - 2j)),
        case("Reshape", z, Size([-1, 2])),
        case("GatherV2", z, np.int32([3, 0]), -1),
        case(lambda z: z[..., 1::2], z),
    ]


def transforms(n):
    # With only one axis open, a dynamic graph keeps the other lengths static.
    def batched(name, *operands):
        def transform(x, *lengths):
            return raw(name, tf.ensure_shape(x, [None, *operands[0].shape[1:]]), *lengths)

        transform.__name__ = name
        return case(transform, *operands)

    z, x = complexes(n, 2, 3, 4), floats(n, 2, 3, 8)
    return [
        *[batched(name, z) for name in ("FFT", "IFFT", "FFT2D", "IFFT2D", "FFT3D", "IFFT3D")],
        batched("RFFT", x, [8]),
        batched("RFFT2D", x, [2, 7]),
        batched("RFFT3D", x, [2, 2, 4]),
        batched("IRFFT", z, [7]),
        batched("IRFFT2D", z, [2, 4]),
        batched("IRFFT3D", z, [2, 2, 4]),
        case("FFT", complexes(2, 33 * n + 1)),
        case("RFFT", floats(2, 20), Size([5 * n + 2])),
        case("IRFFT", complexes(2, 10), Size([3 * n + 2])),
    ]


def audio(n):
    return [
        case("AudioSpectrogram", floats(40 * n + 30, 2), window_size=30, stride=16),
        case("AudioSpectrogram", floats(50, 1), window_size=16, stride=9, magnitude_squared=True),
        case("Mfcc", floats(1, n + 1, 257, low=0), np.int32(16000), tolerance=1e-4),
        case(
            "Mfcc",
            *(floats(2, 2, 129, low=0), 8000),
            lower_frequency_limit=100.0,
            upper_frequency_limit=3000.0,
            filterbank_channel_count=12,
            dct_coefficient_count=5,
            tolerance=1e-4,
        ),
    ]


def recurrent(n):
    n += 1
    x, sequence, state = floats(n, 3), floats(n + 2, n, 3), (floats(n, 4) * 3, floats(n, 4))
    weights = (floats(7, 16), floats(4), floats(4), floats(4), floats(16))
    cell_and_hidden = slice(1, None, 5)  # TensorFlow leaves the others unset beyond the length.
    return [
        case("LSTMBlockCell", x, *state, *weights),
        case("LSTMBlockCell", x, *state, *weights, use_peephole=True, cell_clip=-1.0, forget_bias=0.5),
        case("BlockLSTM", np.int64(n + 1), sequence, *state, *weights, use_peephole=True, results=cell_and_hidden),
        case("BlockLSTMV2", np.int64(n + 2), sequence, *state, *weights),
        case("GRUBlockCell", x, state[1], floats(7, 8), floats(7, 4), floats(8), floats(4)),
    ]


def library_functions(n):
    """These expand to many operators, and most compute shapes."""
    n += 1
    x, sound, image = floats(n, 4, 6), floats(2, 64 + 50 * n), floats(n, 6 + n, 9, 3, low=0, high=1)
    counts, table = integers(n, low=1, high=4), floats(7, 2)

    def spectra(sound):
        spectrum = tf.signal.stft(sound, 48, 16)
        mel = tf.tensordot(tf.abs(spectrum), tf.signal.linear_to_mel_weight_matrix(8, 33), 1)
        return tf.signal.mfccs_from_log_mel_spectrograms(tf.math.log(mel + 1)), tf.signal.inverse_stft(spectrum, 48, 16)

    def sparse_lookup(table, ids):
        return tf.nn.safe_embedding_lookup_sparse(table, tf.sparse.from_dense(ids))

    def attention(x):
        scores = tf.einsum("btd,bsd->bts", x, x) - 1e9 * (1 - tf.linalg.band_part(tf.ones_like(x[..., :4]), -1, 0))
        mixed = tf.nn.gelu(tf.nn.softmax(scores) @ x)
        return tf.nn.batch_normalization(mixed, *tf.nn.moments(mixed, -1, keepdims=True), None, None, 1e-3)

    return [
        case(spectra, sound, tolerance=1e-4),
        case(sparse_lookup, table, integers(n, 3, low=0, high=3, dtype=np.int64)),
        case(attention, x),
        case(tf.tensordot, x, floats(6, 4, 2), axes=[[1, 2], [1, 0]]),
        case(tf.argsort, x, axis=1),
        case(tf.sort, integers(n, 5)),
        case(tf.boolean_mask, Fixed(floats(5, 2)), Fixed(booleans(5))),
        case(tf.repeat, floats(n, 2), counts, axis=0),
        case(tf.sequence_mask, counts),
        case(tf.meshgrid, floats(n), floats(3)),
        case(tf.linspace, f32(0), f32(1), Size(n + 1)),
        case(tf.reduce_logsumexp, x, axis=1),
        case(tf.eye, Size(n)),
        case(tf.math.bincount, counts, floats(n)),
        case(tf.image.resize_with_pad, image, 8, 8),
        case(tf.image.resize, image, [3, 4], antialias=True),
        case(tf.image.central_crop, image, 0.5),
        case(tf.image.per_image_standardization, image),
        case(tf.image.convert_image_dtype, image, dtype=tf.uint8),
    ]


FAMILIES = [
    *(arithmetic, logic, other_types, activations, convolutions, pools, normalizations, matrices, reductions, shapes),
    *(movement, indexing, selection, scatters, sparse, images, detection, fake_quantization, complex_numbers),
    *(transforms, audio, recurrent, library_functions),
]
