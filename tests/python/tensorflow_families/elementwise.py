import numpy as np
import tensorflow as tf

from tensorflow_cases import Fixed, Size, booleans, case, floats, integers, raw
from tensorflow_families.common import SPECIAL, each, f32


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


FAMILIES = [arithmetic, logic, other_types, activations, fake_quantization]
