"""TensorFlow's plain operators, against TensorFlow."""

import platform
import re

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

import tensorkiln as tk
from harness import FULL, ROOT
from tensorflow_cases import Fixed, Graph, Size, assert_match_tensorflow, case, expected_results, floats, raw, run
from tensorflow_families import FAMILIES

f32 = np.float32
PAGE = (ROOT / "docs" / "operators.md").read_text()


@pytest.mark.parametrize("mode", ["constant", "weights", "static"] if FULL else ["constant", "weights"])
@pytest.mark.parametrize("family", FAMILIES)
def test_with_static_shapes(family, mode):
    assert_match_tensorflow(mode, family(3))


@pytest.mark.skipif(not FULL, reason="the run-time shapes include empty ones")
@pytest.mark.parametrize("family", FAMILIES)
def test_with_empty_tensors(family):
    assert_match_tensorflow("static", family(0))


@pytest.mark.parametrize("family", FAMILIES)
def test_with_run_time_shapes(family):
    assert_match_tensorflow("dynamic", family(3), family(0), *([family(1), family(2)] if FULL else []))


def section(heading):
    return PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]


def test_every_operator_of_the_table_has_a_case():
    tested = {getattr(each.operator, "__name__", each.operator) for family in FAMILIES for each in family(1)}
    listed = set(re.findall(r"`(\w+)`", section("TensorFlow's plain operators").split("\n|", 1)[1]))
    assert len(listed) > 250
    assert listed - tested == set()


def test_a_refusal_gives_the_page_s_reason_and_remedy():
    rows = [line.strip("| ").split(" | ") for line in section("Refused TensorFlow operators").splitlines()]
    for names, reason, remedy in [row for row in rows if row[0].startswith("`")]:
        for name in re.findall(r"`(\w+)`", names):
            assert op_def_registry.get(name) is not None, name
        graph = tf.compat.v1.GraphDef(node=[{"name": "refused", "op": name}])
        with pytest.raises(tk.UnsupportedError, match="(?i)" + re.escape(f"{reason}; {remedy}, or cut the graph")):
            tk.compile(graph.SerializeToString(), outputs=["refused"])


def test_elementary_functions_keep_their_relative_accuracy():
    sizes = f32(np.concatenate([np.logspace(-30, 30, 200), np.linspace(0, 9, 400), [0.9999, 1, 1.0001, 89, np.inf]]))
    x = np.concatenate([sizes, -sizes, f32([np.nan])])
    names = ["Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cosh", "Erfc", "Expm1", "Log1p", "Sinh", "Softplus"]
    cases = [case(name, x) for name in names]
    graph = Graph(cases, "static")
    exact = expected_results([case(name, x.astype(np.float64)) for name in names])
    for name, ours, theirs in zip(names, run(tk.Session(graph.compile()), graph, cases), exact, strict=True):
        with np.errstate(over="ignore"):
            np.testing.assert_allclose(ours, f32(theirs), rtol=1e-5, atol=1e-37, err_msg=name)


def test_float64_functions_keep_their_relative_accuracy():
    sizes = np.concatenate([np.logspace(-200, 7, 200), np.linspace(0, 9, 400), [0.9999, 1.0001, 700, 709.7, np.inf]])
    x = np.concatenate([sizes, -sizes[sizes != 709.7], [np.nan]])
    cases = [case(name, x) for name in ("Exp", "Log", "Sin", "Cos", "Tanh", "Sigmoid")]
    cases += [case("Erf", x.clip(-9, 9)), case("Pow", x, np.resize([-1, 0, 0.5, 1.25], x.shape))]
    graph = Graph(cases, "static")
    results = run(tk.Session(graph.compile()), graph, cases)
    for each, ours, theirs in zip(cases, results, expected_results(cases), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-13 if each.operator == "Pow" else 2e-14, err_msg=each.operator)


@pytest.mark.parametrize("target", ["host", platform.machine().replace("_", "-")])
def test_float64_products_and_empty_segments(target):
    x = floats(7, 5, dtype=np.float64)
    cases = [case("MatMul", x, floats(5, 19, dtype=np.float64)), case("UnsortedSegmentMax", x, np.int32([0] * 7), 2)]
    graph = Graph(cases, "static")
    results = run(tk.Session(graph.compile(target=target)), graph, cases)
    for ours, theirs in zip(results, expected_results(cases), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-13)


@pytest.mark.parametrize("length", [1, 6, 400, 1024, 4001])
def test_transforms_of_any_length(length):
    def round_trip(x):
        spectrum = tf.signal.rfft(x, [length])
        return spectrum, tf.signal.irfft(spectrum, [length])

    assert_match_tensorflow("static", [case(round_trip, floats(2, length))])


def test_rounding_follows_tensorflow_at_ties():
    ties = f32(np.arange(-600, 600) / 2 * 12 / 255)
    edges = f32([[0, 0, 1, 1], [1, 1, 0, 0], [0.1, 0.3, 1, 1]])
    cases = [
        case("FakeQuantWithMinMaxArgs", ties),
        case("QuantizeAndDequantizeV2", ties, f32(-128 * 12 / 255), f32(127 * 12 / 255), range_given=True),
        case("FloorDiv", f32(np.arange(50) / 10), f32(0.1)),
        *[case("CropAndResize", floats(1, 38, 24, 1), edges, np.int32([0, 0, 0]), Size([n, n])) for n in (7, 24, 48)],
    ]
    assert_match_tensorflow("static", cases)


@pytest.mark.parametrize(
    ("bad", "role"),
    [
        (case("Transpose", floats(2, 2), Size([1, 0])), "permutation"),
        (case("Sum", floats(2, 2), Size([1])), "list of axes"),
        (case("ConcatV2", [floats(2), floats(2)], Size(0)), "axis"),
        (case("ExpandDims", floats(2), Size(0)), "axis"),
    ],
)
def test_axes_must_fold_to_constants(bad, role):
    with pytest.raises(tk.UnsupportedError, match=f"{bad.operator}.*its {role} must fold to a constant"):
        Graph([bad], "dynamic").compile()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("sharpness", {"f": 1}, "attribute 'sharpness' is not known"),
        ("padding", {"s": b"CAUSAL"}, "padding is 'CAUSAL'; export the model with one of 'VALID', 'SAME'"),
        ("strides", {"i": 1}, "attribute 'strides' must be a list"),
        ("strides", {"list": {"i": [1, 0, 1, 1]}}, "strides must be positive"),
        ("strides", {"list": {"i": [2, 1, 1, 1]}}, "not 1 for the batch and the channels"),
        ("strides", None, "lacks the attribute 'strides'"),
        ("explicit_paddings", {"list": {"i": [1]}}, "do not fit its padding"),
    ],
)
def test_a_bad_attribute_is_an_error(name, value, message):
    good = case("Conv2D", floats(1, 4, 4, 1), floats(2, 2, 1, 1), strides=[1, 1, 1, 1], padding="SAME")
    definition = Graph([good], "static").definition()
    attributes = next(node.attr for node in definition.node if node.op == "Conv2D")
    if value is None:
        del attributes[name]
    else:
        attributes[name].CopyFrom(tf.compat.v1.AttrValue(**value))
    with pytest.raises(tk.Error, match=f"Conv2D.*{message}"):
        tk.compile(definition.SerializeToString())


def test_bad_values_fail_the_run_and_leave_the_session_usable():
    ids, x = np.int32([0, 1]), floats(2)
    pairs = [
        ("FloorDiv", (ids, ids + 1), (ids, ids)),
        ("Pow", (ids, ids), (ids, -ids)),
        ("GatherV2", (x, ids, 0), (x, ids + 1, 0)),
        ("UnsortedSegmentSum", (x, ids, Size(2)), (x, ids, Size(1))),
        ("Bincount", (ids, Size(2), Fixed([], f32)), (-ids, Size(2), Fixed([], f32))),
        ("InvertPermutation", (ids,), (ids * 0,)),
        ("Range", (Size(0), Size(3), Size(1)), (Size(0), Size(3), Size(0))),
        ("Reshape", (x, Size([2, 1])), (x, Size([3, -1]))),
        ("Slice", (x, Size([1]), Size([1])), (x, Size([1]), Size([2]))),
        ("BiasAdd", (floats(1, 2), x), (floats(1, 2), floats(1))),
        ("AddN", ([x, -x],), ([x, floats(1)],)),
        ("Squeeze", (x,), (floats(1),)),
    ]
    good = [case(name, *operands) for name, operands, _ in pairs]
    graph = Graph(good, "dynamic")
    session = tk.Session(graph.compile())
    for i, (name, _, operands) in enumerate(pairs):
        with pytest.raises(tk.Error, match=name):
            run(session, graph, [*good[:i], case(name, *operands), *good[i + 1 :]])
    for ours, theirs in zip(run(session, graph, good), expected_results(good), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_check_numerics_fails_with_the_model_s_message():
    graph = Graph([case(lambda x: raw("CheckNumerics", x, message="the logits"), floats(2))], "static")
    with pytest.raises(tk.Error, match="the logits: the tensor holds NaN or infinity"):
        tk.Session(graph.compile()).run([f32([1, np.inf])])
