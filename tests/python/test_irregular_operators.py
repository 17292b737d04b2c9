"""Ranking, running sums, scatters, spectra and box suppression, against LiteRT."""

import subprocess

import numpy as np
import pytest

import tensorkiln as tk
from harness import assert_close, assert_matches_litert, litert, run
from tflite_builder import options


def numbers(m, dtype, *shape):
    """From a small range, so that many are equal."""
    return m.random.integers(0 if dtype == "uint8" else -6, 7, shape).astype(dtype)


def results(m, name, inputs, *dtypes):
    outputs = [m.tensor((), dtype) for dtype in dtypes]
    m.operator(name, inputs, outputs)
    return outputs


def test_top_k(m):
    outputs = []
    for dtype in ["float32", "int8", "uint8", "int16", "int32", "int64"]:
        for shape, k in [((3, 40), 5), ((17,), 17), ((2, 2, 9), 1)]:
            outputs += results(m, "TOPK_V2", [m.input(numbers(m, dtype, *shape)), np.int32(k)], dtype, "int32")
    turned = m.op("TRANSPOSE", [m.input(m.floats(30, 4)), [1, 0]])
    outputs += results(m, "TOPK_V2", [turned, np.int32(3)], "float32", "int16")
    scores = m.quantize(m.input(m.integers("int8", 1, 1000)), 1 / 256, -128)
    values, indices = results(m, "TOPK_V2", [scores, np.int32(10)], "int8", "int32")
    assert_matches_litert(m, *outputs, m.quantize(values, 1 / 256, -128), indices, tolerance=0)


def test_top_k_ranks_nan_highest_and_may_take_nothing(m):
    x = m.input(np.float32([1, np.nan, np.inf, np.nan, -np.inf]))
    outputs = [item for k in (4, 0) for item in results(m, "TOPK_V2", [x, np.int32(k)], "float32", "int32")]
    expected = [np.float32([np.nan, np.nan, np.inf, 1]), np.int32([1, 3, 2, 0]), np.float32([]), np.int32([])]
    assert_matches_litert(m, *outputs, expected=expected)


def test_cumulative_sums(m):
    outputs = []
    for array in [m.floats(3, 5, 4), m.integers("int32", 3, 5, 4), m.integers("int64", 3, 5, 4)]:
        x = m.input(array)
        for axis, exclusive, reverse in [(0, False, False), (1, True, False), (-1, False, True), (1, True, True)]:
            table = options("Cumsum", exclusive=exclusive, reverse=reverse)
            outputs.append(m.op("CUMSUM", [x, np.int32(axis)], table, dtype=array.dtype))
    # Each half of the whole is strided, so neither sum can be written in place.
    halves = [m.op("CUMSUM", [m.graph.inputs[0], np.int32(axis)], options("Cumsum")) for axis in (0, 2)]
    assert_matches_litert(m, *outputs, m.op("CONCATENATION", halves, options("Concatenation", axis=1)))


def test_scatter_nd(m):
    outputs = []
    for dtype in ["float32", "int8", "uint8", "int32", "int64", "bool"]:
        for leading, depth in [((9,), 1), ((2, 4), 2), ((30,), 3)]:
            shape = [4, 3, 2]
            indices = m.random.integers(0, shape[:depth], (*leading, depth)).astype(np.int32)
            updates = m.input(numbers(m, dtype, *leading, *shape[depth:]))
            where = m.input(indices) if depth > 1 else indices
            outputs.append(m.op("SCATTER_ND", [where, updates, shape], dtype=dtype))
    quantised = m.quantize(m.input(np.int8([100, 100, -7])), 0.1, 5)
    outputs.append(m.quantize(m.op("SCATTER_ND", [np.int32([[1], [1], [3]]), quantised, [5]], dtype="int8"), 0.1, 5))
    assert_matches_litert(m, *outputs)


def test_sparse_to_dense(m):
    outputs = []
    for dtype in ["float32", "int8", "uint8", "int32", "int64"]:
        for indices, shape, values in [
            (np.array(2, np.int32), [5], ()),
            (np.int64([4, 0, 4]), [6], (3,)),
            (np.int32([[0, 1, 2], [1, 0, 0]]), [2, 2, 3], ()),
        ]:
            inputs = [m.input(indices), shape, m.input(numbers(m, dtype, *values)), np.array(9, dtype)]
            outputs.append(m.op("SPARSE_TO_DENSE", inputs, options("SparseToDense", validateIndices=True), dtype=dtype))
    assert_matches_litert(m, *outputs)


def test_segments(m):
    outputs = []
    for dtype in ["float32", "int32"]:
        data = m.input(numbers(m, dtype, 6, 2, 3))
        outputs.append(m.op("SEGMENT_SUM", [data, [0, 0, 1, 2, 2, 2]], dtype=dtype))
        for name in ["UNSORTED_SEGMENT_SUM", "UNSORTED_SEGMENT_PROD", "UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_MIN"]:
            for ids in [m.input(np.int32([3, -1, 0, 3, -(2**31), 1])), m.random.integers(-1, 4, (6, 2), np.int32)]:
                outputs.append(m.op(name, [data, ids, np.int32(5)], dtype=dtype))
    assert_matches_litert(m, *outputs, tolerance=0)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("SCATTER_ND", np.int32([[0, 1], [2, 3]]), [[[0, 4], [0, 0]], [[1, -1], [0, 0]], [[0, 0], [2**30, 0]]]),
        ("SPARSE_TO_DENSE", np.int64([[0, 1], [2, 3]]), [[[3, 0], [0, 0]], [[0, 2**32], [0, 0]]]),
        ("UNSORTED_SEGMENT_SUM", np.int32([0, 2]), [[3, 0], [0, 2**31 - 1]]),
    ],
)
def test_a_bad_index_is_an_error(m, name, good, bad):
    indices, values = m.input(good), np.float32([1, 2])
    inputs = {
        "SCATTER_ND": [indices, values, [3, 4]],
        "SPARSE_TO_DENSE": [indices, [3, 4], values, np.float32(0)],
        "UNSORTED_SEGMENT_SUM": [values, indices, np.int32(3)],
    }
    m.op(name, inputs[name], result="dense")
    session = tk.Session(tk.compile(m.build()))
    for wrong in bad:
        with pytest.raises(tk.Error, match=rf"node 0 \({name} 'dense'\): an index is out of range"):
            session.run([np.array(wrong, good.dtype)])
    assert_close(session.run([good]).values(), litert(m.build(), [good]))


def test_spectra(m):
    outputs = []
    for shape, lengths in [((3, 1, 512), [1, 512]), ((2, 5, 9), [8, 16]), ((9, 12), [4, 8]), ((1, 2, 2, 2), [2, 2])]:
        spectrum = m.op("RFFT2D", [m.input(m.floats(*shape)), lengths], dtype="complex64")
        flat = m.op("RESHAPE", [spectrum, [-1]], dtype="complex64")
        outputs += [m.op("REAL", [spectrum]), m.op("IMAG", [spectrum]), m.op("COMPLEX_ABS", [flat])]
    extremes = m.constant(np.complex64([3e30 + 4e30j, 0, -5e29j]))
    assert_matches_litert(m, *outputs, m.op("COMPLEX_ABS", [extremes]), tolerance=1e-6)


def random_boxes(m, count):
    """Some have their corners the other way round."""
    centres, sizes = m.floats(count, 2, low=0), m.floats(count, 2, low=0.1, high=0.3)
    sizes[::5] *= -1
    return np.hstack([centres - sizes, centres + sizes])


def test_non_max_suppression(m):
    boxes, scores = m.input(random_boxes(m, 200)), m.input(m.floats(200, low=0))
    outputs = []
    for count, overlap, score in [(10, 0.5, 0.1), (300, 0.3, 0.5), (4, 0, 0), (5, 0.5, 2), (250, 1, 0.2)]:
        inputs = [boxes, scores, np.int32(count), m.input(np.array(overlap, np.float32)), np.float32(score)]
        outputs += results(m, "NON_MAX_SUPPRESSION_V4", inputs, "int32", "int32")
        for sigma in (0, 0.02, 0.5):
            outputs += results(m, "NON_MAX_SUPPRESSION_V5", [*inputs, np.float32(sigma)], "int32", "float32", "int32")
    # An overlap and a score that equal their thresholds.
    inputs = [np.float32([[0, 0, 1, 1], [0, 0, 1, 0.5], [2, 2, 3, 3]]), m.input(np.float32([3, 2, 1])), np.int32(3)]
    outputs += results(m, "NON_MAX_SUPPRESSION_V4", [*inputs, np.float32(0.5), np.float32(1)], "int32", "int32")
    assert_matches_litert(m, *outputs)


def test_suppression_survives_any_values(m):
    feeds = [m.input(m.floats(*shape)) for shape in [(50, 4), (50,), (), (), ()]]
    results(m, "NON_MAX_SUPPRESSION_V5", [*feeds[:2], np.int32(60), *feeds[2:]], "int32", "float32", "int32")
    session = tk.Session(tk.compile(m.build()))
    odd = np.float32([np.nan, np.inf, -np.inf, 0, 1e-40, 3e38, -3e38, 0.5, 1, -1])
    for _ in range(500):
        indices, _, count = session.run([np.asarray(m.random.choice(odd, x.shape)) for x in m.feeds]).values()
        assert len(set(indices[:count]) & set(range(50))) == count
        assert not indices[count:].any()


def test_threads_share_the_rows(m):
    x = m.input(m.floats(64, 1, 512))
    spectrum = m.op("COMPLEX_ABS", [m.op("RFFT2D", [x, [1, 512]], dtype="complex64")])
    sums = m.op("CUMSUM", [x, np.int32(2)], options("Cumsum"))
    content = m.build(spectrum, sums, *results(m, "TOPK_V2", [x, np.int32(7)], "float32", "int32"))
    assert_close(tk.Session(tk.compile(content), threads=3).run(m.feeds).values(), run(content, m.feeds), tolerance=0)


@pytest.mark.parametrize("target", ["x86-64", "aarch64"])
def test_a_library_holds_only_the_routines_that_it_uses(m, tmp_path, target):
    results(m, "TOPK_V2", [m.input(m.floats(9)), np.int32(2)], "float32", "int32")
    tk.compile(m.build(), target=target).save(tmp_path / "model.o")
    symbols = subprocess.check_output(["readelf", "-sW", tmp_path / "model.o"], text=True).splitlines()
    routines = [(line.split()[4], line.split()[-1]) for line in symbols if " kiln_routine_" in line]
    assert routines == [("LOCAL", "kiln_routine_top_k_float32")]


@pytest.mark.parametrize(
    ("name", "inputs", "dtypes", "error", "message"),
    [
        (
            "TOPK_V2",
            [np.int32(7)],
            ["float32", "int32"],
            tk.Error,
            r"the largest 7 along the last axis of float32\[4, 6",
        ),
        ("CUMSUM", [np.int32(2)], ["float32"], tk.Error, "axis 2"),
        ("SEGMENT_SUM", [[0, 2, 1, 3]], ["float32"], tk.Error, "must be a vector that ascends"),
        ("UNSORTED_SEGMENT_MAX", [[0, 1], np.int32(2)], ["float32"], tk.Error, "not the start of the data's"),
        ("SCATTER_ND", [np.float32([1]), [3]], ["float32"], tk.Error, "its indices must be int32 or int64"),
        ("RFFT2D", [[1, 2**24]], ["complex64"], tk.UnsupportedError, "up to 1048576"),
        ("RFFT2D", [[0, 4]], ["complex64"], tk.Error, "its lengths must be positive"),
        ("REAL", [], ["complex64"], tk.Error, "tensor 't0' must be complex"),
    ],
)
def test_refusals(m, name, inputs, dtypes, error, message):
    inputs = [m.input(np.int32([1])) if item is None else item for item in inputs]
    results(m, name, [m.input(m.floats(4, 6)), *inputs], *dtypes)
    with pytest.raises(error, match=message) as raised:
        tk.compile(m.build())
    assert raised.type is error
