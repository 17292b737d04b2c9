import numpy as np
import pytest
import tensorflow as tf

import tensorkiln as tk
from harness import kiln
from tensorflow_graphs import (
    Graph1,
    assert_runs_like,
    assert_same,
    floats,
    graph_def_of,
    ints,
    placeholder,
    save,
    spec,
    trace,
    v1,
)

COUNT = spec(dtype=tf.int32)


def test_written_variables_are_state_and_the_others_constants(tmp_path):
    weights, total, calls = tf.Variable(floats(3, 3)), tf.Variable(floats(1, 3)), tf.Variable(0)

    @tf.function
    def accumulate(x):
        total.assign_add(x @ weights)

    def function(x, count):
        before = total.read_value()
        tf.while_loop(lambda i: i < count, lambda i: (accumulate(x), [i + 1])[1], [0])
        tf.cond(x[0, 0] > 0, lambda: calls.assign_add(1), lambda: calls.assign_sub(2))
        return before, total.read_value(), calls.read_value()

    save(tmp_path, function, spec(1, 3), COUNT, tracks=[weights, total, calls])
    text = kiln("compile", tmp_path, "--emit", "ir", "-o", "/dev/stdout")
    assert sum(line.startswith("state ") for line in text.splitlines()) == 2
    session = tk.Session(tk.compile(tmp_path))
    feeds = [{"x": floats(1, 3), "count": ints(count)} for count in (2, 0, 3, 1)]
    expected = [[value.numpy() for value in function(**feed)] for feed in feeds]
    for _ in range(2):
        for feed, values in zip(feeds, expected, strict=True):
            for ours, theirs in zip(session.run(feed).values(), values, strict=True):
                np.testing.assert_allclose(ours, theirs, atol=1e-5)
        session.reset()


def test_parts_of_a_variable():
    table = tf.Variable(floats(5, 2))

    def function(rows, x):
        slices = tf.IndexedSlices(x, rows)
        for update in (table.scatter_update, table.scatter_add, table.scatter_mul, table.scatter_max):
            update(slices)
        table.scatter_div(tf.IndexedSlices(x + 3, rows))
        table.scatter_min(tf.IndexedSlices(tf.constant(0.9), rows))
        table.scatter_nd_sub([[0, 1], [4, 0]], x[0])
        table[1:4:2, 0].assign(x[1])
        return table.sparse_read(rows), table.gather_nd([[2, 1]]), table.read_value()

    concrete = trace(function, spec(2, dtype=tf.int32), spec(2, 2))
    session = tk.Session(tk.compile(concrete))
    assert_runs_like(session, concrete, [ints(3, 0), floats(2, 2)], [ints(1, 3), floats(2, 2)])


@pytest.mark.parametrize("use_resource", [False, True])
def test_graph_with_initializers_and_assignments(use_resource):
    def build():
        x = placeholder("x", 2)
        scale = v1.Variable(floats(2), use_resource=use_resource)
        first = tf.cond(v1.is_variable_initialized(scale), scale.read_value, lambda: scale.initial_value)
        total = v1.Variable(first * 2, use_resource=use_resource)
        with tf.control_dependencies([v1.assign_add(total, x * scale)]):
            update = v1.scatter_update(total, [0], [0.25])
        with tf.control_dependencies([update]):
            return total.read_value() + 1

    Graph1(build).check(*[{"x": floats(2)} for _ in range(3)], executor="static")


def test_variable_without_a_value_is_refused():
    graph = Graph1(lambda: placeholder("x", 2) * v1.Variable(tf.random.normal([2]), name="w", use_resource=False))
    with pytest.raises(tk.UnsupportedError, match=r"VariableV2 'w'.*no saved value.*freeze the graph"):
        graph.compile()
    weights = tf.Variable(floats(2))
    with pytest.raises(tk.UnsupportedError, match="stands for a variable that is not in the graph"):
        tk.compile(graph_def_of(trace(lambda x: x * weights, spec(2))))


def test_unsupported_write_blocks_only_those_who_read_it():
    noise = tf.Variable(floats(2))

    def function(x, reads):
        y = x + noise if reads else x + 1
        noise.assign(tf.random.normal([2]))
        return y

    assert_runs_like(tk.Session(tk.compile(trace(function, spec(2), False))), lambda x: x + 1, [floats(2)])
    with pytest.raises(tk.UnsupportedError, match="RandomStandardNormal"):
        tk.compile(trace(function, spec(2), True))


def test_state_keeps_one_shape():
    history = tf.Variable([0.0], shape=[None])
    with pytest.raises(tk.UnsupportedError, match=r"changes the shape of the variable .* from \[1\] to \[2\]"):
        tk.compile(trace(lambda x: history.assign(x) + 1, spec(2)))


def test_signatures_share_their_state(tmp_path):
    module = tf.Module()
    module.total = tf.Variable(floats(2))
    add = tf.function(lambda x: module.total.assign_add(tf.reduce_sum(x, 0)), input_signature=[spec(None, 2)])
    scale = tf.function(lambda x: module.total * x, input_signature=[spec(None, 2)])
    tf.saved_model.save(module, str(tmp_path), signatures={"add": add, "scale": scale})
    with pytest.raises(tk.Error, match="name one with --signature; choose from 'add', 'scale'"):
        tk.compile(tmp_path)
    session = tk.Session(tk.compile(tmp_path, signature=["scale", "add"], dims={"x_0": 3}, executor="static"))
    for key, function in [("scale", scale), ("add", add), ("scale", scale)]:
        x = floats(3, 2)
        assert_same(session.run([x], signature=key), function(x))
