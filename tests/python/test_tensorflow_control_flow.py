import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import control_flow_ops

import tensorkiln as tk
from tensorflow_graphs import (
    Graph1,
    assert_runs_like,
    check,
    floats,
    graph_def_of,
    ints,
    placeholder,
    save,
    session_of,
    spec,
    trace,
    v1,
)

COUNT = spec(dtype=tf.int32)


def branches(x, y):
    inner = tf.cond(
        tf.reduce_sum(x) > 0,
        lambda: tf.cond(y > 0, lambda: (x * y, x[:1]), lambda: (x - y, x)),
        lambda: (tf.exp(x), tf.concat([x, x], 0)),
    )
    is_large = y > 0.5
    once = tf.cond(is_large, lambda: x + 1, lambda: x)
    return inner, tf.cond(is_large, lambda: once * 2, lambda: tf.ones_like(once))


BRANCH_FEEDS = [[np.abs(floats(3)) * sign, np.float32(y)] for sign in (1, -1) for y in (0.7, -0.3)]


def test_branches_that_depend_on_data():
    check(branches, [spec(None), spec()], *BRANCH_FEEDS)


def test_branches_of_tensorflow_1():
    graph = Graph1(lambda: branches(placeholder("x", None), placeholder("y")))
    graph.check(*[{"x": x, "y": y} for x, y in BRANCH_FEEDS])


def test_case_takes_the_last_branch_for_any_other_index():
    def function(x, index):
        return tf.switch_case(index, [lambda: x + 1, lambda: x * 2, lambda: x[:1], lambda: -x, lambda: x * x])

    check(function, [spec(3), COUNT], *[[floats(3), ints(index)] for index in range(-1, 7)])


def nested_loops(x, count):
    def outer(i, total):
        def inner(j, value):
            return j + 1, tf.cond(tf.equal(j % 2, 0), lambda: value * x, lambda: value + 1)

        def run_inner():
            return tf.while_loop(lambda j, _: j < i, inner, (0, total))[1]

        return i + 1, tf.cond(i > 1, run_inner, lambda: total - x)

    return tf.while_loop(lambda i, _: i < count, outer, (0, tf.ones_like(x)))


def test_loops_and_branches_nest():
    check(nested_loops, [spec(2), COUNT], *[[floats(2), ints(count)] for count in (0, 1, 5)])


def test_loops_and_branches_of_tensorflow_1_nest():
    graph = Graph1(lambda: nested_loops(placeholder("x", 2), placeholder("count", dtype=tf.int32)))
    graph.check(*[{"x": floats(2), "count": ints(count)} for count in (0, 1, 5)])


def test_loop_value_that_grows():
    def function(x, count):
        shapes = (tf.TensorShape([]), tf.TensorShape([None]))
        return tf.while_loop(
            lambda i, _: i < count, lambda i, v: (i + 1, tf.concat([v, v[-2:] * 2], 0)), (0, x), shapes
        )

    check(function, [spec(2), COUNT], *[[floats(2), ints(count)] for count in (3, 0, 1)])


def test_merge_tells_which_input_it_took():
    def build():
        if_false, if_true = control_flow_ops.switch(placeholder("x", 2), placeholder("flag", dtype=tf.bool))
        return control_flow_ops.merge([if_true * 2, if_false - 1])

    Graph1(build).check(*[{"x": floats(2), "flag": np.array(flag)} for flag in (True, False)])


def test_calls_nest_and_may_be_spelled_as_operators():
    inner = tf.function(lambda a, b: (a * b, a - b))
    outer = tf.function(lambda a: inner(*inner(a, a + 1))[1])
    concrete = trace(lambda x: outer(x) + outer(2 * x), spec(3))
    graph = graph_def_of(concrete)
    for node in graph.node:
        if node.op == "PartitionedCall":
            node.op = node.attr["f"].func.name
            node.attr.clear()
    for model in (graph, graph_def_of(concrete)):
        assert_runs_like(tk.Session(tk.compile(model)), concrete, [floats(3)])


def test_what_a_loop_keeps_for_gradients_is_dropped():
    def function(x, count):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = nested_loops(x, count)[1]
        tape.gradient(y, x)
        return y

    concrete = trace(function, spec(2), COUNT)
    operators = {node.op for function in graph_def_of(concrete).library.function for node in function.node_def}
    assert {"TensorListPushBack", "OptionalFromValue"} <= operators
    assert_runs_like(session_of(concrete), concrete, [floats(2), ints(4)])


def test_training_branch_folds_away_with_its_unsupported_operators(tmp_path):
    def dropout(x, training):
        noise = tf.random.uniform([3])
        return tf.cond(training, lambda: tf.nn.dropout(x, 0.5) + noise, lambda: x * 2)

    def build():
        x, training = placeholder("x", 3), v1.placeholder_with_default(False, (), "training")
        average = v1.Variable(floats(3), use_resource=False)
        return dropout(x, training) + tf.cond(training, lambda: v1.assign_sub(average, x) + 0, lambda: average + 0)

    graph = Graph1(build)
    graph.check({"x": floats(3)}, executor="static")
    with pytest.raises(tk.UnsupportedError, match="RandomUniform"):
        graph.compile(inputs=["x", "training"])
    inner = tf.function(dropout)
    save(tmp_path, lambda x: inner(x, tf.constant(False)), spec(3))
    assert_runs_like(tk.Session(tk.compile(tmp_path, executor="static")), lambda x: x * 2, [floats(3)])


def guarded(x):
    with tf.control_dependencies([tf.debugging.assert_positive(x, name="positive")]):
        return tf.sqrt(x)


def test_assertions_fail_the_run_and_leave_the_session_usable():
    graph = Graph1(lambda: guarded(placeholder("x", 2)))
    for session in (session_of(trace(guarded, spec(2))), tk.Session(graph.compile())):
        with pytest.raises(tk.Error, match=r"the assertion '.*Assert' does not hold"):
            session.run([np.float32([1, -1])])
        assert_runs_like(session, tf.sqrt, [floats(2) + 2])


def test_shapes_that_disagree_in_a_loop_leave_the_session_usable():
    def function(x, y):
        return tf.while_loop(lambda i, _: i < 3, lambda i, v: (i + 1, v @ y), (0, x))[1]

    session = session_of(trace(function, spec(2, None), spec(None, None)))
    with pytest.raises(tk.Error, match="disagree"):
        session.run([floats(2, 3), floats(4, 4)])
    assert_runs_like(session, function, [floats(2, 3), floats(3, 3)])


def test_rank_that_depends_on_the_branch_is_refused():
    with pytest.raises(tk.UnsupportedError, match=r"StatelessIf 'cond'.*ranks must be fixed"):
        session_of(trace(lambda x: tf.cond(x[0] > 0, lambda: x, lambda: x[0]), spec(2)))
