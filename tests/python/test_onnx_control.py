"""If, Loop, Scan, sequences and functions, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import tensorkiln as tk
from harness import assert_close
from onnx_builder import GraphBuilder, assert_matches_onnxruntime, declare, run, run_onnxruntime

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def assert_one_library_matches(model, all_feeds, **options):
    session = tk.Session(tk.compile(model.SerializeToString(), **options))
    for feeds in all_feeds:
        assert_close(list(session.run(feeds).values()), run_onnxruntime(model, feeds))


def branch(g, condition, if_true, if_false):
    graphs = [(inner := g.subgraph()).graph(build(inner)) for build in (if_true, if_false)]
    return g.node("If", condition, then_branch=graphs[0], else_branch=graphs[1])


def loop_body(g):
    body = g.subgraph()
    return body, body.input(np.int64(0)), body.input(np.bool_(True))


def test_branches_read_outer_values_and_differ_in_shape():
    g = GraphBuilder()
    x, flag = g.input(floats(2, 3), "x"), g.input(np.bool_(True), "flag")
    doubled = g.node("Add", x, x)
    y = branch(g, flag, lambda b: b.node("Concat", x, doubled, axis=0), lambda b: b.node("Mul", doubled, floats(3)))
    assert_one_library_matches(g.model(y), [g.feeds | {"flag": np.array(value)} for value in (True, False)])


def squeeze_if_single(shape):
    g = GraphBuilder()
    x = g.input(floats(1, 4), "x", shape)
    is_single = g.node("Equal", g.node("Gather", g.node("Shape", x), np.int64(0)), np.int64(1))
    y = branch(g, is_single, lambda b: b.node("Squeeze", x, np.array([0])), lambda b: b.node("Identity", x))
    return g.model(y), g.feeds


def test_a_branch_that_shapes_decide_may_change_the_rank():
    assert_matches_onnxruntime(*squeeze_if_single([1, 4]), executor="static")
    model, feeds = squeeze_if_single(["batch", 4])
    assert_matches_onnxruntime(model, feeds, dims={"batch": 1})
    with pytest.raises(tk.Error, match=r"\(If.*depends on the branch.*--dim"):
        run(model, feeds)


def test_a_branch_that_is_invalid_for_the_shapes_fails_only_when_it_is_taken():
    g = GraphBuilder()
    x, flag = g.input(floats(2, 3), "x"), g.input(np.bool_(False), "flag")
    y = branch(g, flag, lambda b: b.node("MatMul", x, floats(5, 2)), lambda b: b.node("Neg", x))
    session = tk.Session(tk.compile(g.model(y).SerializeToString()))
    np.testing.assert_array_equal(session.run(g.feeds)[y], -g.feeds["x"])
    with pytest.raises(tk.Error, match=r"invalid for the shapes.*MatMul"):
        session.run(g.feeds | {"flag": np.array(True)})


def test_blockers_in_both_branches_are_reported():
    g = GraphBuilder()
    x, flag = g.input(floats(2)), g.input(np.bool_(False))
    y = branch(g, flag, lambda b: b.node("RandomUniformLike", x), lambda b: b.node("Bernoulli", x))
    report = tk.check(g.model(y).SerializeToString())
    assert {op["op"] for op in report["operators"] if not op["compiles"]} == {"RandomUniformLike", "Bernoulli"}


@pytest.mark.parametrize("breaks", [False, True])
def test_loop_with_a_count_from_the_run(breaks):
    g = GraphBuilder()
    x, count = g.input(floats(3), "x"), g.input(np.int64(4), "count")
    body, index, condition = loop_body(g)
    total = body.node("Add", body.input(floats(3)), body.node("Mul", x, body.node("Cast", index, to=TensorProto.FLOAT)))
    goes_on = body.node("Less", index, np.int64(2)) if breaks else body.node("Identity", condition)
    graph = body.graph(goes_on, total, declare(body.node("Tanh", total), np.float32, [3]))
    outputs = g.node("Loop", count, np.bool_(True), x, body=graph, outputs=2)
    assert_one_library_matches(g.model(*outputs), [g.feeds | {"count": np.array(n)} for n in (0, 1, 2, 7)])


def test_while_loop_whose_value_grows():
    g = GraphBuilder()
    x, limit = g.input(floats(1), "x"), g.input(np.int64(9), "limit")
    body, _, _ = loop_body(g)
    value = body.input(floats(1), open_axes=True)
    longer = body.node("Concat", value, body.node("Neg", value), axis=0)
    graph = body.graph(body.node("Less", body.node("Size", longer), limit), longer, body.node("Size", value))
    outputs = g.node("Loop", None, np.bool_(True), x, body=graph, outputs=2)
    assert_one_library_matches(g.model(*outputs), [g.feeds | {"limit": np.array(n)} for n in (0, 9)])


@pytest.mark.parametrize("executor", ["static", "dynamic"])
def test_a_constant_count_suits_either_executor(executor):
    g = GraphBuilder()
    x = g.input(floats(2, 2))
    body, _, condition = loop_body(g)
    product = body.node("MatMul", body.input(floats(2, 2)), x)
    graph = body.graph(body.node("Identity", condition), product, body.node("Abs", product))
    outputs = g.node("Loop", np.int64(3), None, x, body=graph, outputs=2)
    assert_matches_onnxruntime(g.model(*outputs), g.feeds, executor=executor)


def test_a_loop_that_changes_a_rank_is_unrolled():
    g = GraphBuilder()
    x = g.input(floats(2))
    body, _, condition = loop_body(g)
    body.inputs.append(declare("value", np.float32))
    graph = body.graph(body.node("Identity", condition), body.node("Unsqueeze", "value", np.array([0])))
    (result,) = run(g.model(g.node("Loop", np.int64(3), None, x, body=graph)), g.feeds)
    np.testing.assert_array_equal(result, g.feeds[x].reshape(1, 1, 1, 2), strict=True)


@pytest.mark.parametrize("direction", [0, 1])
@pytest.mark.parametrize("axis", [0, -1])
def test_scan_of_any_length(direction, axis):
    g = GraphBuilder()
    x = g.input(floats(3, 3), "x", ["n", 3] if axis == 0 else [3, "n"])
    body = g.subgraph()
    state = body.node("Tanh", body.node("Add", body.input(floats(3)), body.input(floats(3))))
    attributes = {"scan_input_axes": [axis], "scan_input_directions": [direction], "scan_output_axes": [axis]}
    attributes |= {"scan_output_directions": [1 - direction], "body": body.graph(state, body.node("Neg", state))}
    outputs = g.node("Scan", floats(3), x, num_scan_inputs=1, outputs=2, **attributes)
    assert_one_library_matches(g.model(*outputs), [{"x": floats(*((n, 3) if axis == 0 else (3, n)))} for n in (1, 6)])


@pytest.mark.parametrize(("axis", "new_axis"), [(0, 0), (1, 0), (-1, 1)])
def test_a_sequence_that_a_loop_fills(axis, new_axis):
    g = GraphBuilder()
    x, count = g.input(floats(2, 3), "x"), g.input(np.int64(1), "count")
    body, index, condition = loop_body(g)
    body.inputs.append(helper.make_tensor_sequence_value_info("list", TensorProto.FLOAT, None))
    element = body.node("Add", x, body.node("Cast", index, to=TensorProto.FLOAT))
    graph = body.graph(body.node("Identity", condition), body.node("SequenceInsert", "list", element, np.int64(0)))
    filled = g.node("Loop", count, None, g.node("SequenceEmpty"), body=graph)
    outputs = [g.node("ConcatFromSequence", filled, axis=axis, new_axis=new_axis), g.node("SequenceLength", filled)]
    outputs.append(g.node("SequenceAt", filled, np.int64(-1)))
    assert_one_library_matches(g.model(*outputs), [g.feeds | {"count": np.array(n)} for n in (1, 4)])


def test_positions_that_the_run_gives():
    g = GraphBuilder()
    x, place = g.input(floats(6, 2), "x"), g.input(np.int64(0), "place")
    pieces = g.node("SplitToSequence", x, np.array([1, 2, 3]))
    changed = [g.node("SequenceErase", pieces, place), g.node("SequenceInsert", pieces, floats(4, 2), place)]
    model = g.model(g.node("SequenceAt", pieces, place), *(g.node("ConcatFromSequence", s, axis=0) for s in changed))
    assert_one_library_matches(model, [g.feeds | {"place": np.array(n)} for n in (-3, -1, 0, 1, 2)])
    with pytest.raises(tk.Error, match="SequenceAt"):
        run(g.model(g.node("SequenceAt", pieces, place)), g.feeds | {"place": np.array(3)})


def test_sequence_map_over_an_open_axis():
    g = GraphBuilder()
    x = g.input(floats(3, 2), "x", ["n", 2])
    body = g.subgraph()
    graph = body.graph(declare(body.node("Exp", body.input(floats(2))), np.float32))
    mapped = g.node("SequenceMap", g.node("SplitToSequence", x, keepdims=0), body=graph)
    model = g.model(g.node("ConcatFromSequence", mapped, axis=1, new_axis=1))
    assert_one_library_matches(model, [{"x": floats(n, 2)} for n in (1, 5)])


def function(name, nodes, **keywords):
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, ["in"], ["out"], nodes, opsets, **keywords)


def refer(node, name, to):
    node.attribute.append(helper.make_attribute_ref(name, helper.AttributeProto.FLOAT))
    node.attribute[-1].ref_attr_name = to
    return node


def test_functions_hand_on_attributes_and_have_defaults():
    leaky = refer(helper.make_node("LeakyRelu", ["in"], ["out"]), "alpha", "slope")
    inner = function("Inner", [leaky], attribute_protos=[helper.make_attribute("slope", 0.5)])
    calls = [refer(helper.make_node("Inner", ["in"], ["t"], domain="local"), "slope", "first")]
    outer = function("Outer", [*calls, helper.make_node("Inner", ["t"], ["out"], domain="local")], attributes=["first"])
    g = GraphBuilder()
    x = g.input(floats(8))
    (result,) = run(g.model(g.node("Outer", x, domain="local", first=0.25), functions=[inner, outer]), g.feeds)
    np.testing.assert_array_equal(result, np.where(g.feeds[x] < 0, g.feeds[x] / 8, g.feeds[x]))


def test_a_function_that_calls_itself():
    g = GraphBuilder()
    endless = function("F", [helper.make_node("F", ["in"], ["out"], domain="local")])
    with pytest.raises(tk.Error, match="calls itself"):
        run(g.model(g.node("F", g.input(floats(2)), domain="local"), functions=[endless]), g.feeds)
