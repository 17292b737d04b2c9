"""Arithmetic, activations and reductions, against LiteRT's reference kernels."""

import numpy as np
import pytest

from harness import assert_matches_litert, litert, run
from tflite_builder import Activation, options

ANY_ARGUMENT = (
    "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN SIN SQUARE TANH"
)
BROADCASTS = [((2, 3, 19), (2, 3, 19)), ((2, 3, 19), (19,)), ((2, 1, 19), (3, 1)), ((), (4, 5))]


@pytest.mark.parametrize(
    ("name", "table"),
    [
        *((name, None) for name in ANY_ARGUMENT.split()),
        ("GELU", options("Gelu", approximate=False)),
        ("GELU", options("Gelu", approximate=True)),
        ("LEAKY_RELU", options("LeakyRelu", alpha=0.2)),
        ("LEAKY_RELU", options("LeakyRelu", alpha=3.0)),
        ("SOFTMAX", options("Softmax", beta=1.0)),
        ("SOFTMAX", options("Softmax", beta=0.3)),
        ("LOG_SOFTMAX", None),
        ("L2_NORMALIZATION", options("L2Norm")),
    ],
)
def test_unary(m, name, table):
    x = m.floats(2, 3, 2, 19, low=-8, high=8)
    x[0, 0, 0] = 0
    x[0, 1, 0, :4] = [0.5, 1.5, -2.5, 6]
    m.op(name, [m.input(x)], table)
    assert_matches_litert(m)


@pytest.mark.parametrize("name", ["LOG", "SQRT", "RSQRT"])
def test_unary_of_positive_numbers(m, name):
    m.op(name, [m.input(m.floats(3, 19, low=0.01, high=50))])
    assert_matches_litert(m)


@pytest.mark.parametrize(
    ("name", "table"),
    [
        *(
            (name.upper(), options(name, fusedActivationFunction=Activation.RELU6))
            for name in ("Add", "Sub", "Mul", "Div")
        ),
        *((name, None) for name in ("MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "FLOOR_DIV", "FLOOR_MOD")),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_binary(m, name, table, dtype):
    results = []
    for left, right in BROADCASTS:
        x = m.floats(*left, low=-20, high=20).astype(dtype)
        y = np.asarray(m.floats(*right, low=1, high=9) * m.random.choice([-1, 1], right)).astype(dtype)
        results += [m.op(name, [m.input(x), second], table, dtype=dtype) for second in (y, m.input(y))]
    assert_matches_litert(m, *results)


def test_pow_prelu_and_add_n(m):
    x, y = m.input(m.floats(2, 3, 4, 9, low=0.1, high=4)), m.input(m.floats(2, 3, 4, 9))
    results = [m.op("POW", [x, y]), m.op("POW", [y, np.float32(3)]), m.op("ADD_N", [x, y, x])]
    assert_matches_litert(m, *results, m.op("PRELU", [y, m.floats(1, 1, 9)]), m.op("PRELU", [y, m.floats(3, 4, 9)]))


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_comparisons_and_select(m, dtype):
    x, y = (m.input(m.random.integers(-2, 3, shape).astype(dtype)) for shape in [(3, 19), (19,)])
    names = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
    masks = [m.op(name, [x, y], dtype="bool") for name in names]
    logic = [m.op(name, masks[1:3], dtype="bool") for name in ("LOGICAL_AND", "LOGICAL_OR")]
    logic.append(m.op("LOGICAL_NOT", masks[:1], dtype="bool"))
    by_row = m.op("SELECT", [m.input(np.array([True, False, True])), x, m.op("NEG", [x], dtype=dtype)], dtype=dtype)
    assert_matches_litert(m, *masks, *logic, by_row, m.op("SELECT_V2", [masks[2], x, y], dtype=dtype))


def test_cast(m):
    types = ["float32", "int32", "int64", "uint8", "int16", "bool"]
    sources = [m.input(m.floats(19, low=0, high=5).astype(dtype)) for dtype in types]
    assert_matches_litert(m, *(m.op("CAST", [source], dtype=dtype) for source in sources for dtype in types))


@pytest.mark.parametrize("name", ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ANY", "REDUCE_ALL"])
def test_reduce(m, name):
    x = m.floats(2, 3, 4, 19, low=0.5, high=1.5)
    x = x > 0.6 if name in ("REDUCE_ANY", "REDUCE_ALL") else x
    source = m.input(x)
    cases = [([1, 2], False), ([1, 2], True), ([-1], False), ([3, 0, 0], True), ([0, 1, 2, 3], False)]
    results = [m.op(name, [source, axes], options("Reducer", keepDims=keep), dtype=x.dtype) for axes, keep in cases]
    assert_matches_litert(m, *results)


def test_local_response_normalization(m):
    """LiteRT's reference kernel leaves out each window's last channel. Its ordinary kernel agrees with TensorFlow."""
    table = options("LocalResponseNormalization", radius=2, bias=1.5, alpha=0.1, beta=0.75)
    m.op("LOCAL_RESPONSE_NORMALIZATION", [m.input(m.floats(2, 3, 2, 19, low=-8, high=8))], table)
    assert_matches_litert(m, expected=litert(m.build(), m.feeds, reference=False))


def test_relu_keeps_nan(m):
    m.op("RELU", [m.input(np.float32([np.nan, 1, -2]))])
    np.testing.assert_array_equal(run(m.build(), m.feeds)[0], [np.nan, 1, 0])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_atan2(m, dtype):
    values = np.concatenate([m.floats(40, low=-9, high=9), [0, -0.0, 1, -1, np.inf, -np.inf, np.nan]]).astype(dtype)
    m.op("ATAN2", [m.input(grid) for grid in np.meshgrid(values, values)], dtype=dtype)
    assert_matches_litert(m, tolerance=1e-6 if dtype == "float32" else 1e-14)


def test_floor_mod_is_exact(m):
    values = m.floats(60) * np.float32(10) ** m.random.integers(-30, 38, 60).astype(np.float32)
    values = np.append(values, np.float32([1, -1, 0.1, 6, np.inf]))
    m.op("FLOOR_MOD", [m.input(values[:, None]), m.input(values)])
    # Without float64, TOSA is exact only for small quotients, and the report says so.
    assert_matches_litert(m, tolerance=0, as_tosa=False)


def test_integer_mean_and_pow(m):
    x, table = m.input(m.integers("int32", 3, 5, 19)), options("Reducer")
    results = [m.op("MEAN", [x, axes], table, dtype="int32") for axes in ([0], [1, 2])]
    for bases, exponents in [(range(-7, 8), range(11)), (range(-1, 2), [0, 32, 33, 2**31 - 1])]:
        results.append(m.op("POW", [m.input(np.int32(bases)[:, None]), m.input(np.int32(exponents))], dtype="int32"))
    assert_matches_litert(m, *results)


def test_bit_operators(m):
    results = []
    for dtype in ["int8", "uint8", "int16", "uint16", "int32", "uint32"]:
        x, counts = m.input(m.integers(dtype, 9, 1)), m.input(np.arange(-3, 40).astype(dtype))
        results += [m.op(name, [x, counts], dtype=dtype) for name in ("BITWISE_XOR", "RIGHT_SHIFT")]
    assert_matches_litert(m, *results)


def test_bitcast(m):
    routes = [("float32", (3, 5), "int32"), ("float32", (19,), "uint8"), ("int64", (), "int16")]
    routes += [("int8", (19, 4), "int32"), ("int16", (3, 4), "int64"), ("uint8", (7,), "int8")]
    inputs = [m.floats(*shape) if a == "float32" else np.asarray(m.integers(a, *shape)) for a, shape, _ in routes]
    assert_matches_litert(m, *(m.op("BITCAST", [m.input(x)], dtype=r[2]) for x, r in zip(inputs, routes, strict=True)))


def test_quotients_land_on_the_right_side_of_whole_numbers(m):
    counts = m.input(np.arange(2000, dtype=np.float32))
    results = [m.op("FLOOR", [m.op("DIV", [counts, np.float32(41)], options("Div"))])]
    results.append(m.op("FLOOR_DIV", [counts, np.float32(41)]))
    results.append(m.op("FLOOR_DIV", [m.input(np.float32([1, 6, 0.5, 2])), m.input(np.float32([0.1, 0.2, 0.1, 0.4]))]))
    assert_matches_litert(m, *results, tolerance=0, as_tosa=False)


def test_elu_of_tiny_numbers(m):
    m.op("ELU", [m.input(m.floats(19, low=-1e-6, high=0))])
    assert_matches_litert(m, expected=[np.expm1(m.feeds[0])])
