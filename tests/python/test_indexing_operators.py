"""Operators that compute positions or read through them, against LiteRT."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import tensorkiln as tk
from harness import assert_matches_litert, run
from tflite_builder import ModelBuilder, options


def values(m, dtype, *shape):
    """A new input with many ties. Those of 8 and 16 bits are quantised."""
    if dtype == "float32":
        return m.input(np.round(m.floats(*shape) * 4))
    if dtype in ("int8", "uint8", "int16"):
        return m.quantize(m.input(m.integers(dtype, *shape) // 16 * 16), 0.5, 0 if dtype == "int16" else 3)
    return m.input(m.random.integers(0, 3, shape).astype(dtype))


def moved(m, name, inputs, table=None, like=0):
    """An operator whose result has the type and scale of one of its inputs."""
    source = m.graph.tensors[inputs[like]]
    result = m.op(name, inputs, table)
    m.graph.tensors[result].type, m.graph.tensors[result].quantization = source.type, source.quantization
    return result


def arg(m, name, x, axis, dtype="int32"):
    table = options(name.title().replace("_", ""), outputType=getattr(schema.TensorType, dtype.upper()))
    return m.op(name, [x, np.array(axis, dtype)], table, dtype=dtype)


@pytest.mark.parametrize("name", ["ARG_MAX", "ARG_MIN"])
def test_the_first_extreme(m, name):
    results = []
    for dtype in ("float32", "int8", "uint8", "int32", "bool"):
        x = values(m, dtype, 3, 19, 37)
        results += [arg(m, name, x, 1), arg(m, name, x, -1, "int64")]
    results += [arg(m, name, values(m, "float32", 5), 0), arg(m, name, values(m, "float32", 1, 5), 0)]
    special = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1])
    triples = np.stack(np.meshgrid(special, special, special)).reshape(3, -1)
    assert_matches_litert(m, *results, arg(m, name, m.input(triples), 0), arg(m, name, m.input(triples.T.copy()), 1))


def test_gather_nd(m):
    results = []
    for dtype, index_type, depth in [
        ("float32", "int32", 1),
        ("float32", "int64", 2),
        ("int8", "int32", 3),
        ("uint8", "int16", 2),
        ("int64", "int32", 3),
        ("bool", "int32", 2),
    ]:
        x = values(m, dtype, 4, 5, 19)
        indices = m.random.integers(0, [4, 5, 19][:depth], (2, 9, depth)).astype(index_type)
        results += [moved(m, "GATHER_ND", [x, given]) for given in (m.input(indices), indices, indices[0, 0])]
    assert_matches_litert(m, *results)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_gather_nd_checks_every_coordinate(m, dtype):
    data = m.floats(3, 4)
    m.op("GATHER_ND", [m.input(data), m.input(np.zeros((1, 2), dtype))])
    session = tk.Session(tk.compile(m.build()))
    for bad in ([0, 4], [1, -1], [3, 0], [-1, 4], [np.iinfo(dtype).min, 0]):
        with pytest.raises(tk.Error, match="index"):
            session.run([data, np.array([bad], dtype)])
    assert list(session.run([data, np.array([[2, 3]], dtype)]).values()) == [data[2, 3]]


def test_one_hot(m):
    indices = m.input(np.int32([[0, 2, -1], [18, 19, 5]]))
    results = []
    for axis, dtype in [(-1, "float32"), (0, "int32"), (1, "uint8"), (2, "bool"), (-1, "int8"), (1, "int64")]:
        inputs = [indices, np.int32(19), m.input(np.array(5).astype(dtype)), np.array(0, dtype)]
        results.append(m.op("ONE_HOT", inputs, options("OneHot", axis=axis), dtype=dtype))
    for wide in (np.int64([1, 2**32 + 2, -1]), np.array(2, np.int64)):
        inputs = [m.input(wide), [4], np.float32([1.5]), np.float32([-1])]
        results.append(m.op("ONE_HOT", inputs, options("OneHot", axis=-1)))
    assert_matches_litert(m, *results)


def test_embedding_lookup(m):
    rows = m.input(np.int32([6, 0, 3, 3]))
    results = [
        moved(m, "EMBEDDING_LOOKUP", [rows, values(m, dtype, 7, 2, 9)], like=1)
        for dtype in ("float32", "int8", "int32")
    ]
    for dtype, scale in [("int8", 0.03), ("uint8", 0.7), ("int8", m.floats(7, low=0.01))]:
        table = m.quantize(m.constant(m.integers(dtype, 7, 2, 9)), scale)
        results.append(m.op("EMBEDDING_LOOKUP", [rows, table]))
    packed = m.quantize(m.constant(m.integers("int8", 7, 3), shape=(7, 6)), m.floats(7, low=0.01))
    m.graph.tensors[packed].type = schema.TensorType.INT4
    assert_matches_litert(m, *results, m.op("EMBEDDING_LOOKUP", [rows, packed]), tolerance=0)


def test_a_hybrid_embedding_table_stays_narrow(m):
    table = m.quantize(m.constant(m.integers("int8", 1000, 64)), 0.1)
    m.op("EMBEDDING_LOOKUP", [m.input(np.int32([1000])), table])
    assert tk.compile(m.build()).summary["weight_bytes"] < 65_000
    with pytest.raises(tk.Error, match="index"):
        run(m.build(), m.feeds)


def test_a_computed_embedding_table_need_not_state_its_shape(m):
    codes = m.integers("int8", 4, 3)
    table = m.quantize(m.op("RESHAPE", [m.quantize(m.input(codes), 0.5), [3, 4]], dtype="int8"), 0.5)
    m.op("EMBEDDING_LOOKUP", [m.input(np.int32([2, 0])), table])
    np.testing.assert_array_equal(run(m.build(), m.feeds)[0], codes.reshape(3, 4)[[2, 0]] * 0.5)


def test_hashtable_lookup(m):
    wanted = m.input(np.arange(-9, 12, dtype=np.int32))
    results = []
    for keys, dtype, row in [([-7, -1, 0, 4, 5, 9], "float32", (2, 3)), ([3], "int32", ())]:
        results += [m.tensor(dtype=dtype), m.tensor(dtype="uint8")]
        m.operator("HASHTABLE_LOOKUP", [wanted, keys, values(m, dtype, len(keys), *row)], results[-2:])
    assert_matches_litert(m, *results)


def test_reverse_sequence(m):
    results = []
    for dtype, batch, step in [("float32", 0, 1), ("uint8", 2, 0), ("int16", 1, 2), ("int64", 2, 1)]:
        shape = (4, 5, 6)
        lengths = np.resize([shape[step], 0, 1, 3], shape[batch])
        table = options("ReverseSequence", seqDim=step, batchDim=batch)
        x = values(m, dtype, *shape)
        results += [moved(m, "REVERSE_SEQUENCE", [x, n], table) for n in (m.input(np.int32(lengths)), lengths)]
    assert_matches_litert(m, *results)


@pytest.mark.parametrize("length", [-1, 4])
def test_reverse_sequence_checks_its_lengths(m, length):
    inputs = [m.input(m.floats(2, 3)), m.input(np.int32([length, 1]))]
    m.op("REVERSE_SEQUENCE", inputs, options("ReverseSequence", seqDim=1))
    with pytest.raises(tk.Error, match="index"):
        run(m.build(), m.feeds)


def test_diagonals(m):
    results = []
    for dtype, rows, columns in [("float32", 3, 19), ("int8", 5, 2), ("uint8", 4, 4), ("int32", 1, 3)]:
        diagonal = values(m, dtype, 2, min(rows, columns))
        results.append(moved(m, "MATRIX_DIAG", [diagonal]))
        results.append(moved(m, "MATRIX_SET_DIAG", [values(m, dtype, 2, rows, columns), diagonal]))
    assert_matches_litert(m, *results, moved(m, "MATRIX_DIAG", [m.input(np.float32([np.inf, np.nan, 1]))]))


def test_bucketize(m):
    x = m.input(np.float32([*np.arange(-2, 14, 0.5), np.nan, np.inf, -np.inf]))
    cases = [(x, np.arange(count)) for count in (1, 2, 3, 6, 7, 8, 13)]
    cases += [(x, [1, 1, 1, 4, 4]), (m.input(np.float64([0.1, np.float32(0.1), 3])), [0.1])]
    cases += [(m.input(np.array([-3, 0, 1, 2**25 - 1], dtype)), [0.5, 2**25]) for dtype in ("int32", "int64")]
    results = [
        m.op("BUCKETIZE", [x], options("Bucketize", boundaries=np.float32(at)), dtype="int32") for x, at in cases
    ]
    assert_matches_litert(m, *results)


def test_dynamic_update_slice(m):
    results = []
    for dtype, part, starts in [
        ("float32", (2, 3, 5), np.int32([1, 2, 9])),
        ("float32", (4, 1, 19), np.int32([7, 4, -7])),
        ("int8", (3, 2, 18), np.int64([-(2**40), 2**40, 1])),
        ("bool", (1, 1, 1), np.int32([3, 0, 11])),
        ("int64", (4, 6, 19), np.int32([1, 1, 1])),
    ]:
        x, update = values(m, dtype, 4, 6, 19), values(m, dtype, *part)
        results += [moved(m, "DYNAMIC_UPDATE_SLICE", [x, update, given]) for given in (m.input(starts), starts)]
    assert_matches_litert(m, *results)


def zeros(*shape):
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize(
    ("name", "inputs", "table", "message"),
    [
        ("ARG_MAX", [zeros(2, 0), [1]], options("ArgMax", outputType=2), r"axis 1 of \[2, 0\] is empty"),
        ("ARG_MIN", [zeros(2), [0]], options("ArgMin"), "its output type must be int32 or int64"),
        ("GATHER_ND", [zeros(2), [[0, 0]]], None, r"its indices \[1, 2\] do not hold coordinates in \[2\]"),
        ("GATHER_ND", [zeros(2, 3), [[0, 3]]], None, "the index 3 is outside an axis of 3"),
        ("ONE_HOT", [np.int32([1]), [-2], zeros(), zeros()], None, "its depth -2 is negative"),
        ("ONE_HOT", [np.int32([1]), [2**31 - 1], zeros(), zeros()], None, "an axis of 2147483647, and the limit is"),
        ("EMBEDDING_LOOKUP", [np.int32([0]), np.int8([[1]])], None, "must have one scale here"),
        ("REVERSE_SEQUENCE", [zeros(2, 3), [1, 1]], None, "axis 0 is both its batch and its sequence"),
        ("MATRIX_SET_DIAG", [zeros(2, 3), zeros(3)], None, r"\[3\] is not the diagonal of \[2, 3\]"),
        ("BUCKETIZE", [zeros(2)], options("Bucketize", boundaries=[2.0, 1.0]), "its boundaries do not ascend"),
        ("DYNAMIC_UPDATE_SLICE", [zeros(2), zeros(3), [0]], None, r"its update \[3\] does not fit in \[2\]"),
        ("DYNAMIC_UPDATE_SLICE", [zeros(2), zeros(1), [0, 0]], None, r"it needs 1 start, not \[2\]"),
    ],
)
def test_bad_operands(name, inputs, table, message):
    m = ModelBuilder()
    m.op(name, [m.input(inputs[0]), *inputs[1:]], table)
    with pytest.raises(tk.Error, match=message):
        tk.compile(m.build())
