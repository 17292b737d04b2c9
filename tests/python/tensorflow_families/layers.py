import numpy as np
import tensorflow as tf

from tensorflow_cases import Fixed, Size, booleans, case, floats, integers
from tensorflow_families.common import channels_first, each, f32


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


FAMILIES = [convolutions, pools, normalizations, matrices, reductions, recurrent, library_functions]
