"""Quantised operators that work by element or by row, bit for bit against LiteRT's reference kernels."""

import numpy as np
import pytest

import tensorkiln as tk
from harness import FULL, assert_matches_litert, litert
from quantized_layers import packed_constant
from tflite_builder import Activation, ModelBuilder, options

BYTES = ["int8", "uint8"]
TYPES = [*BYTES, "int16"]
DRAWS = 24 if FULL else 1


def every(dtype):
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)


def draw(m, dtype, low=2.0, high=30.0):
    """A scale that spreads the type over a width between `low` and `high`, and a zero point."""
    width = np.exp(m.random.uniform(np.log(low), np.log(high)))
    return width / 2 ** np.iinfo(dtype).bits, 0 if dtype == "int16" else int(m.integers(dtype))


def source(m, array, *quantization):
    return m.quantize(m.input(array), *(quantization or draw(m, array.dtype)))


def result(m, name, inputs, dtype, table=None, quantization=None):
    return m.quantize(m.op(name, inputs, table, dtype=dtype), *(quantization or draw(m, dtype)))


def pairs(m, dtype):
    """Two arrays that broadcast to all pairs of bytes, or to as many pairs of int16."""
    if dtype in BYTES:
        return every(dtype)[:, None], every(dtype)
    return (np.append(m.integers(dtype, 253), np.int16([-32768, 0, 32767])).reshape(s) for s in [(256, 1), (256,)])


UNARY = [
    ("ABS", None, ["int8", "int16"]),
    ("ELU", None, ["int8"]),
    ("GELU", options("Gelu", approximate=False), TYPES),
    ("GELU", options("Gelu", approximate=True), TYPES),
    ("HARD_SWISH", None, BYTES),
    ("LEAKY_RELU", options("LeakyRelu", alpha=0.2), TYPES),
    ("LEAKY_RELU", options("LeakyRelu", alpha=-1.5), TYPES),
    ("LOG", None, ["int8", "int16"]),
    ("NEG", None, ["int8", "int16"]),
    ("RELU", None, TYPES),
    ("RELU6", None, TYPES),
    ("RELU_0_TO_1", None, BYTES),
    ("RELU_N1_TO_1", None, BYTES),
]


@pytest.mark.parametrize(("name", "table", "types"), UNARY)
def test_unary(m, name, table, types):
    results = [result(m, name, [source(m, every(t))], t, table) for t in types for _ in range(DRAWS)]
    assert_matches_litert(m, *results)


def test_exp(m):
    inputs = [(source(m, every(t), *draw(m, t, 1, 12)), t) for t in ("int8", "int16") for _ in range(DRAWS)]
    assert_matches_litert(m, *(result(m, "EXP", [x], t) for x, t in inputs))


def test_hard_swish_over_wide_and_narrow_ranges(m):
    cases = [((0.133083075, 105), (0.075572938, 5)), ((1e-4, 128), (1e-4, 128)), ((2.5, 100), (1.5, 3))]
    results = [result(m, "HARD_SWISH", [source(m, every("uint8"), *x)], "uint8", None, y) for x, y in cases]
    assert_matches_litert(m, *results)


@pytest.mark.parametrize("name", ["SQRT", "RSQRT"])
def test_roots(m, name):
    results = []
    for dtype in ["int8", "int16"] * DRAWS:
        scale, zero_point = draw(m, dtype)
        zero_point = -128 if not results else zero_point
        results.append(result(m, name, [source(m, np.maximum(every(dtype), zero_point), scale, zero_point)], dtype))
    assert_matches_litert(m, *results)


@pytest.mark.parametrize("name", ["LOGISTIC", "TANH"])
def test_logistic_and_tanh(m, name):
    results = []
    for dtype in BYTES * DRAWS:
        output = (1 / 256, np.iinfo(dtype).min) if name == "LOGISTIC" else None
        results.append(result(m, name, [source(m, every(dtype))], dtype, None, output))
    for scale in [2**-13, 2**-12, 2**-11, 2**-12 * 1.0003, 1e-7, 0.01, *(draw(m, "int16")[0] for _ in range(DRAWS))]:
        results.append(result(m, name, [source(m, every("int16"), scale)], "int16", None, (2**-15, 0)))
    assert_matches_litert(m, *results)


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL"])
@pytest.mark.parametrize("dtype", TYPES)
def test_arithmetic_on_all_pairs(m, name, dtype):
    results = []
    for i in range(DRAWS + 1):
        x, y = pairs(m, dtype)
        left = draw(m, dtype)
        inputs = [source(m, x, *left), source(m, y, *(left if i == 0 else ()))]
        table = options(name.title(), fusedActivationFunction=[Activation.RELU6, 0, 0, Activation.RELU_N1_TO_1][i % 4])
        results.append(result(m, name, inputs, dtype, table))
    assert_matches_litert(m, *results)


def test_multipliers_above_one_and_constant_operands(m):
    x, y = source(m, every("int8"), 0.5, 3), m.quantize(m.constant(m.integers("int8", 9, 1)), 0.7, -2)
    results = [result(m, name, [x, y], "int8", options(name.title()), (0.11, 5)) for name in ("ADD", "SUB", "MUL")]
    assert_matches_litert(m, *results)


@pytest.mark.parametrize("name", ["ADD", "SUB"])
def test_int16_scales_that_are_powers_of_two(m, name):
    x, y = (source(m, m.integers("int16", 999), scale) for scale in (2**-12, 2**-15))
    tables = [None, options(name.title(), potScaleInt16=True), options(name.title(), potScaleInt16=False)]
    results = [result(m, name, pair, "int16", table, (2**-12, 0)) for pair in ([x, y], [y, x]) for table in tables]
    assert_matches_litert(m, *results)


@pytest.mark.parametrize("dtype", TYPES)
def test_div(m, dtype):
    results = []
    for _ in range(DRAWS):
        (x, y), left, right = pairs(m, dtype), draw(m, dtype), draw(m, dtype)
        x = x[np.abs(x.astype(int) - left[1]) >= 16].reshape(-1, 1)
        output = draw(m, dtype, 2, 8)
        # Beyond 2^28 steps, LiteRT shifts by a negative count.
        largest = np.abs(x.astype(int) - left[1]).max() * left[0] / (right[0] * output[0])
        inputs = [source(m, x, *left), source(m, y[np.abs(y.astype(int) - right[1]) > largest / 2**28], *right)]
        results.append(result(m, "DIV", inputs, dtype, options("Div"), output))
    assert_matches_litert(m, *results)


def test_huge_quotients_saturate(m):
    x = np.int16([[0], [20001], [-32768], [32767], [-12345]])
    inputs = [source(m, x, 1.0), source(m, np.int16([1, -1, 3]), 1e-4)]
    result(m, "DIV", inputs, "int16", options("Div"), (1e-3, 0))
    assert_matches_litert(m, expected=[np.clip(x / np.array([1e-7, -1e-7, 3e-7]), -32768, 32767).astype(np.int16)])


def test_div_of_small_dividends(m):
    """LiteRT shifts these by more than 31 bits, and gives garbage."""
    x, y = np.int8([[-1], [0], [1]]), np.int8([-127, -3, 1, 3, 100])
    result(m, "DIV", [source(m, x, 0.1), source(m, y, 0.1)], "int8", options("Div"), (0.125, 0))
    assert_matches_litert(m, expected=[np.round(8 * x / y).astype(np.int8)])


def test_squared_difference(m):
    inputs = [[source(m, array) for array in pairs(m, "int8")] for _ in range(DRAWS)]
    assert_matches_litert(m, *(result(m, "SQUARED_DIFFERENCE", pair, "int8") for pair in inputs))


@pytest.mark.parametrize("dtype", TYPES)
def test_prelu(m, dtype):
    results = []
    for _ in range(DRAWS):
        kind = "int8" if dtype == "int16" else dtype
        slopes = m.quantize(m.constant(m.integers(kind, 1, 19)), *draw(m, kind, 0.5, 4))
        results.append(result(m, "PRELU", [source(m, m.integers(dtype, 2, 99, 19)), slopes], dtype))
    assert_matches_litert(m, *results)


@pytest.mark.parametrize("dtype", TYPES)
def test_comparisons_and_choices(m, dtype):
    results = []
    for low, high in [(0.1, 0.5), (2, 30)]:
        x, y = (source(m, array, *draw(m, dtype, low, high)) for array in pairs(m, dtype))
        names = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
        results += [m.op(name, [x, y], dtype="bool") for name in names]
    mask = results[-1]
    results += [result(m, name, [x, y], dtype) for name in ("MAXIMUM", "MINIMUM")]
    results += [result(m, "SELECT_V2", [mask, x, y], dtype), result(m, "SELECT", [mask, *results[-2:]], dtype)]
    assert_matches_litert(m, *results, m.op("CAST", [x]))


def test_comparison_with_scales_above_one(m):
    """LiteRT shifts these by a negative count, and gives garbage."""
    x, y = pairs(m, "int8")
    m.op("LESS", [source(m, x, 1.0, 3), source(m, y, 2.5, -7)], dtype="bool")
    assert_matches_litert(m, expected=[x - 3.0 < 2.5 * (y + 7.0)])


@pytest.mark.parametrize("dtype", TYPES)
def test_quantize_and_dequantize(m, dtype):
    results = []
    for _ in range(DRAWS):
        scale, zero_point = draw(m, dtype)
        ties = np.float32(scale) * (np.arange(-300, 300, dtype=np.float32) + 0.5)
        x = m.input(np.concatenate([ties, np.nextafter(ties, 0), m.floats(99, low=-40, high=40)]))
        results.append(result(m, "QUANTIZE", [x], dtype, None, (scale, zero_point)))
        results.append(m.op("DEQUANTIZE", [source(m, every(dtype))]))
    assert_matches_litert(m, *results, tolerance=0)


def test_quantize_saturates(m):
    """LiteRT leaves these to the CPU's conversion."""
    x = m.input(np.float32([1e30, -1e30, np.inf, -np.inf, np.nan]))
    result(m, "QUANTIZE", [x], "int8", None, (0.1, 5))
    assert_matches_litert(m, expected=[np.int8([127, -128, 127, -128, 5])])


@pytest.mark.parametrize("dtype", BYTES)
def test_quantize_and_dequantize_per_channel(m, dtype):
    results, shape = [], (3, 5, 19)
    for axis, extent in enumerate(shape):
        quantization = m.floats(extent, low=0.002, high=0.02), m.integers(dtype, extent), axis
        quantized = m.op("QUANTIZE", [m.input(m.floats(*shape))], dtype=dtype, shape=shape)
        weights = m.quantize(m.constant(m.integers(dtype, *shape)), *quantization)
        results += [m.quantize(quantized, *quantization), *(m.op("DEQUANTIZE", [x]) for x in (quantized, weights))]
    assert_matches_litert(m, *results, tolerance=0)


def test_dequantize_int4(m):
    results = []
    for quantization in [(0.3, 0), (m.floats(3, low=0.1), 0, 0)]:
        weights = packed_constant(m, m.random.integers(-8, 8, (3, 7)), "int4")
        results.append(m.op("DEQUANTIZE", [m.quantize(weights, *quantization)]))
    assert_matches_litert(m, *results, tolerance=0)


def test_requantize(m):
    routes = [*((a, b) for a in BYTES for b in BYTES), ("int16", "int8"), ("int16", "int16")]
    results = [result(m, "QUANTIZE", [source(m, every(a))], b) for a, b in routes for _ in range(DRAWS)]
    results.append(result(m, "QUANTIZE", [source(m, every("uint8"), 0.1, 130)], "int8", None, (0.1, 2)))
    results.append(result(m, "QUANTIZE", [source(m, every("int16"), 0.1)], "int32", None, (0.003, 0)))
    results.append(result(m, "QUANTIZE", [source(m, m.integers("int32", 999), 3e-9)], "int8"))
    assert_matches_litert(m, *results)


def test_fake_quant(m):
    x = m.input(m.floats(999, low=-8, high=8))
    ranges = [(-3.1, 5.0, 8), (0.5, 6.0, 4), (-7.0, -1.0, 16)]
    tables = [options("FakeQuant", min=low, max=high, numBits=bits) for low, high, bits in ranges]
    assert_matches_litert(m, *(m.op("FAKE_QUANT", [x], table) for table in tables), tolerance=0)


ROWS = [(2, 30, 19), (50, 3), (9, 300), (40, 1)]


@pytest.mark.parametrize(("dtype", "output"), [*((t, t) for t in TYPES), ("int8", "int16"), ("uint8", "int16")])
def test_softmax(m, dtype, output):
    steps = 2 ** np.iinfo(output).bits
    quantization = (2**-15, 0) if dtype == "int16" else (1 / steps, np.iinfo(output).min)
    results = []
    for shape, width in zip(ROWS * DRAWS, [9, 9999, *m.random.uniform(1, 90, DRAWS)], strict=False):
        x = source(m, m.integers(dtype, *shape), *draw(m, dtype, width, width + 1))
        table = options("Softmax", beta=m.random.choice([1.0, 0.6, 2.5]))
        results.append(result(m, "SOFTMAX", [x], output, table, quantization))
    assert_matches_litert(m, *results)


@pytest.mark.parametrize("length", [600, 8192])
def test_softmax_of_a_long_flat_row(m, length):
    """Each share is under half a step. LiteRT aborts here."""
    x = source(m, np.zeros((1, length), np.int8))
    result(m, "SOFTMAX", [x], "int8", options("Softmax", beta=1.0), (1 / 256, -128))
    assert_matches_litert(m, expected=[np.full((1, length), -128, np.int8)])


@pytest.mark.parametrize("dtype", BYTES)
def test_log_softmax(m, dtype):
    results = []
    for shape, width in zip(ROWS * DRAWS, [16.1, 9999, *m.random.uniform(1, 90, DRAWS)], strict=False):
        x = source(m, m.integers(dtype, *shape), *draw(m, dtype, width, width + 0.1))
        results.append(result(m, "LOG_SOFTMAX", [x], dtype, None, (1 / 16, np.iinfo(dtype).max)))
    assert_matches_litert(m, *results)


@pytest.mark.parametrize("dtype", BYTES)
def test_l2_normalization(m, dtype):
    middle = 128 if dtype == "uint8" else 0
    inputs = [source(m, m.integers(dtype, *shape)) for shape in [*ROWS[:DRAWS], (2, 40000)]]
    inputs.append(source(m, (m.random.integers(-2, 3, (200, 3)) + middle).astype(dtype), 0.1, middle))
    results = [result(m, "L2_NORMALIZATION", [x], dtype, options("L2Norm"), (1 / 128, middle)) for x in inputs]
    assert_matches_litert(m, *results)


REDUCTIONS = [([1, 2], False), ([3, 0, 0], True), ([1, 2], True), ([-1], False), ([0, 1, 2, 3], False)]


@pytest.mark.parametrize("dtype", TYPES)
def test_reductions(m, dtype):
    results = []
    for axes, keep in REDUCTIONS[: DRAWS + 1]:
        same = draw(m, dtype)
        x, table = source(m, m.integers(dtype, 2, 7, 7, 35), *same), options("Reducer", keepDims=keep)
        results += [result(m, name, [x, axes], dtype, table, same) for name in ("MEAN", "REDUCE_MAX", "REDUCE_MIN")]
        results += [result(m, "MEAN", [x, axes], dtype, table)]
    assert_matches_litert(m, *results)


def test_sum(m):
    """LiteRT's reference kernel reads every type as uint8, so the others are checked by way of that type."""

    def sums(builder, dtype, offset):
        x = (ModelBuilder().integers("uint8", 2, 7, 7, 35).astype(int) - offset).astype(dtype)
        x, table = source(builder, x, 0.1, 127 - offset), options("Reducer")
        cases = [([1, 2], 1.77), ([-1], 0.1), ([0], 0.031)]
        return [result(builder, "SUM", [x, axes], dtype, table, (scale, 127 - offset)) for axes, scale in cases]

    oracle = ModelBuilder()
    unsigned = litert(oracle.build(*sums(oracle, "uint8", 0)), oracle.feeds)
    expected = [*unsigned, *((array ^ 128).view(np.int8) for array in unsigned), unsigned[0].astype(np.int16) - 127]
    results = [*sums(m, "uint8", 0), *sums(m, "int8", 128), sums(m, "int16", 127)[0]]
    assert_matches_litert(m, *results, expected=expected)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_reduce_prod(m, dtype):
    x = source(m, m.integers(dtype, 2, 3, 19, 2), 4 / 2 ** np.iinfo(dtype).bits, 0 if dtype == "int16" else 9)
    table = options("Reducer")
    assert_matches_litert(m, *(result(m, "REDUCE_PROD", [x, axes], dtype, table) for axes in ([1], [3, 0], [1, 3])))


def test_concatenation_rescales_uint8(m):
    same = draw(m, "uint8")
    parts = [source(m, every("uint8"), *same), *(source(m, every("uint8")) for _ in range(3 * DRAWS))]
    result(m, "CONCATENATION", parts, "uint8", options("Concatenation"), same)
    assert_matches_litert(m)


@pytest.mark.parametrize("dtype", TYPES)
def test_movement(m, dtype):
    same = draw(m, dtype)
    x, filler = source(m, m.integers(dtype, 4, 2, 6, 4), *same), m.quantize(m.constant(m.integers(dtype, 1)), *same)
    margins = [[0, 1], [1, 0], [1, 3], [0, 2]]
    operators = [
        ("PAD", [x, margins], None),
        ("PADV2", [x, margins, filler], None),
        ("MIRROR_PAD", [x, margins], options("MirrorPad")),
        ("SPACE_TO_BATCH_ND", [x, [2, 3], [[1, 1], [0, 3]]], None),
        ("BATCH_TO_SPACE_ND", [x, [2, 2], [[1, 0], [0, 1]]], None),
        ("CONCATENATION", [x, x], options("Concatenation", axis=3)),
        ("PACK", [x, x], options("Pack", valuesCount=2, axis=1)),
        ("RESHAPE", [x, [3, -1]], None),
        ("EXPAND_DIMS", [x, np.int32(1)], None),
        ("SQUEEZE", [x], options("Squeeze")),
        ("TRANSPOSE", [x, [3, 0, 2, 1]], None),
        ("SLICE", [x, [1, 0, 1, 2], [1, -1, 2, 2]], None),
        ("STRIDED_SLICE", [x, [0, 1], [4, 2], [2, 1]], options("StridedSlice")),
        ("REVERSE_V2", [x, [2]], None),
        ("TILE", [x, [1, 2, 1, 3]], None),
        ("GATHER", [x, [3, 0]], options("Gather", axis=2)),
        ("BROADCAST_TO", [filler, [2, 3]], None),
    ]
    results = [result(m, name, inputs, dtype, table, same) for name, inputs, table in operators]
    halves = [m.quantize(m.tensor(dtype=dtype), *same) for _ in range(2)]
    m.operator("SPLIT", [np.int32(-1), x], halves, options("Split", numSplits=2))
    assert_matches_litert(m, *results, *halves, m.op("SHAPE", [x], options("Shape", outType=2), dtype="int32"))


@pytest.mark.parametrize(
    ("name", "table", "inputs", "output", "message"),
    [
        ("ADD", None, ["int8", "uint8"], "int8", "its inputs are int8 and uint8, but must have one type"),
        ("ADD", None, ["int32", "int32"], "int32", "quantised to int32; quantise the model to int8, uint8 or int16"),
        ("MUL", None, ["int16", "int16"], "int8", "it takes int16 to int8; quantise its inputs and its output to one"),
        ("TANH", None, ["int8"], "uint8", "it takes int8 to uint8, but must keep the type"),
        ("HARD_SWISH", None, ["int16"], "int16", "not defined on quantised int16; quantise it to int8"),
        ("LOG_SOFTMAX", None, ["int8"], "int8", "must have the scale 0.0625 and the zero point 127, not 0.5 and 0"),
        ("SOFTMAX", options("Softmax", beta=-1.0), ["uint8"], "uint8", "its beta of -1 is too small"),
        ("CONCATENATION", None, ["int8", "int8"], "int8", "is not quantised as the result is, which only uint8"),
        ("SIN", None, ["int8"], "int8", "not supported on quantised tensors"),
    ],
)
def test_refusals(m, name, table, inputs, output, message):
    result(m, name, [source(m, np.zeros(4, dtype), 0.25) for dtype in inputs], output, table, (0.5, 0))
    with pytest.raises(tk.Error, match=message):
        tk.compile(m.build())
