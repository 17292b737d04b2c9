"""Branches and loops in TFLite models, against LiteRT."""

import numpy as np
import pytest
import tensorflow as tf

import tensorkiln as tk
from harness import assert_close, kiln
from litert_runs import assert_series_matches, convert, litert_series
from tflite_builder import add_subgraph, options

COUNT = tf.TensorSpec([], tf.int32, "count")
SEQUENCE = tf.TensorSpec([None, 2, 3], name="x")


def test_branches_that_depend_on_the_data(m):
    weights = m.floats(3, 3)

    def function(x, count):
        def inner():
            return tf.cond(count > 2, lambda: tf.concat([x, x], 0), lambda: x[:1] @ weights)

        return tf.cond(tf.reduce_sum(x) > 0, lambda: (inner(), count + 1), lambda: (tf.tanh(x), count))

    content = convert(function, tf.TensorSpec([None, 3], name="x"), COUNT)
    cases = [(2, 1, 5), (4, 1, 0), (3, -1, 5), (1, 1, 3)]
    assert_series_matches(content, [[sign * m.floats(n, 3, low=0), np.int32(count)] for n, sign, count in cases])


def test_nested_loops_with_a_branch_and_a_growing_value(m):
    def function(x, count):
        def outer(i, rows):
            row = tf.while_loop(lambda j, y: j < i, lambda j, y: (j + 1, tf.sin(y) + x), (0, x))[1]
            return i + 1, tf.cond(i % 3 == 1, lambda: rows, lambda: tf.concat([rows, row[None]], 0))

        invariants = (tf.TensorShape([]), tf.TensorShape([None, 4]))
        return tf.while_loop(lambda i, _: i < count, outer, (0, x[None]), invariants)[1]

    content = convert(function, tf.TensorSpec([4], name="x"), COUNT)
    assert_series_matches(content, [[m.floats(4), np.int32(count)] for count in (5, 0, 1, 40)])


def test_a_value_that_starts_empty_is_read_once_it_has_grown(m):
    """LiteRT fails on this one."""

    def function(x):
        def step(i, rows):
            return i + 1, tf.concat([rows, tf.cond(i > 0, lambda: rows[-1] + x, lambda: x)[None]], 0)

        invariants = (tf.TensorShape([]), tf.TensorShape([None, 3]))
        return tf.while_loop(lambda i, _: i < 4, step, (0, tf.zeros([0, 3])), invariants)[1]

    x = m.floats(3)
    session = tk.Session(tk.compile(convert(function, tf.TensorSpec([3], name="x"))))
    assert_close(session.run([x]).values(), [np.cumsum([x] * 4, 0)])


def test_a_quantised_loop(m):
    weights = m.floats(3, 3)

    def function(x):
        return tf.while_loop(lambda i, _: i < 4, lambda i, h: (i + 1, tf.tanh(h @ weights)), (0, x))[1]

    content = convert(function, tf.TensorSpec([2, 3], name="x"), samples=[[m.floats(2, 3)]])
    assert_series_matches(content, [[m.integers("int8", 2, 3)]])


def scan(m):
    """The converter turns the lists of this recurrence into tensors."""
    weights = m.floats(3, 3)
    return convert(lambda x: tf.scan(lambda h, row: tf.tanh(h @ weights + row), x, tf.zeros([2, 3])), SEQUENCE)


def test_a_list_in_a_loop(m):
    assert_series_matches(scan(m), [[m.floats(steps, 2, 3)] for steps in (5, 1, 30)])


def test_writing_to_a_list_does_not_copy_it(m, tmp_path):
    (tmp_path / "scan.tflite").write_bytes(scan(m))
    kiln("compile", "scan.tflite", "--dim", "x_0=1..50", "--emit", "ir", "-o", "scan.kir", cwd=tmp_path)
    text = (tmp_path / "scan.kir").read_text()
    assert "scatter" in text
    assert "concat" not in text


@pytest.mark.parametrize("layer", ["LSTM", "GRU"])
def test_keras_layers_with_any_length(m, layer):
    recurrent = getattr(tf.keras.layers, layer)(6, return_sequences=True)
    model = tf.keras.Sequential([tf.keras.Input((None, 4), batch_size=2), recurrent])
    content = tf.lite.TFLiteConverter.from_keras_model(model).convert()
    assert_series_matches(content, [[m.floats(2, steps, 4)] for steps in (3, 1, 9)])


def test_a_failure_inside_a_loop_leaves_the_session_usable(m):
    def function(x, count):
        return tf.while_loop(lambda i, _: i < count, lambda i, total: (i + 1, total + tf.gather(x, i)), (0, 0.0))[1]

    content = convert(function, tf.TensorSpec([4], name="x"), COUNT)
    feeds = [m.floats(4), np.int32(4)]
    session = assert_series_matches(content, [feeds])
    with pytest.raises(tk.Error, match="GATHER"):
        session.run([feeds[0], np.int32(5)])
    assert_close(session.run(feeds).values(), next(litert_series(content, [feeds])))
    with pytest.raises(tk.Error, match="static"):
        tk.compile(content, executor="static")


def unary_subgraph(m, name):
    inner, index = add_subgraph(m)
    inner.graph.outputs = [inner.op(name, [inner.input(inner.floats(2))], shape=(2,))]
    return inner, index


def counting_loop(m, name="WHILE", kind="While", change="NEG"):
    """Applies an operator to an input, as many times as another input says. Returns the body."""
    condition, condition_index = add_subgraph(m)
    left, _ = condition.input(np.int32(0)), condition.input(m.floats(2))
    condition.graph.outputs = [condition.op("GREATER", [left, np.int32(0)], dtype="bool")]
    body, body_index = add_subgraph(m)
    left, x = body.input(np.int32(0)), body.input(m.floats(2))
    less = body.op("SUB", [left, np.int32(1)], options("Sub"), dtype="int32")
    body.graph.outputs = [less, body.op(change, [x], shape=(2,), result="changed")]
    table = options(kind, condSubgraphIndex=condition_index, bodySubgraphIndex=body_index)
    m.operator(name, [m.input(np.int32(3)), m.input(m.floats(2))], [m.tensor((), "int32"), m.tensor((2,))], table)
    return body


def test_stablehlo_while(m):
    """LiteRT has no kernel for it."""
    counting_loop(m, "STABLEHLO_WHILE", "StablehloWhile", "COS")
    expected = np.cos(np.cos(np.cos(m.feeds[1])))
    assert_close(tk.Session(tk.compile(m.build())).run(m.feeds).values(), [np.int32(0), expected])


def test_stablehlo_case(m):
    branches = [unary_subgraph(m, name)[1] for name in ("NEG", "SIN", "COS", "EXP", "ABS")]
    table = options("StablehloCase", branchSubgraphIndices=branches)
    m.op("STABLEHLO_CASE", [m.input(np.int32(0)), m.input(m.floats(2))], table, shape=(2,))
    x = m.feeds[1]
    session = tk.Session(tk.compile(m.build()))
    for number, function in zip(
        range(-1, 6), [np.abs, np.negative, np.sin, np.cos, np.exp, np.abs, np.abs], strict=True
    ):
        assert_close(session.run([np.int32(number), x]).values(), [function(x)])


def branch(m, condition, x, if_true, if_false):
    table = options("If", thenSubgraphIndex=if_true, elseSubgraphIndex=if_false)
    return m.op("IF", [condition, x], table, shape=(2,))


def test_a_constant_condition_leaves_a_static_model(m):
    branch(m, np.array([False]), m.input(m.floats(2)), unary_subgraph(m, "UNHEARD_OF")[1], unary_subgraph(m, "NEG")[1])
    assert_close(tk.Session(tk.compile(m.build(), executor="static")).run(m.feeds).values(), [-m.feeds[0]])


@pytest.mark.parametrize("callee", [0, 1])
def test_recursion_is_an_error(m, callee):
    inner, index = add_subgraph(m)
    x = inner.input(m.floats(2))
    total = inner.op("SUM", [x, [0]], options("Reducer"))
    inner.graph.outputs = [branch(inner, inner.op("LESS", [total, np.float32(0)], dtype="bool"), x, callee, callee)]
    branch(m, m.input(np.array(True)), m.input(m.floats(2)), index, index)
    with pytest.raises(
        tk.Error, match=rf"node 0 \(IF.*in subgraph 1: node 2 .*it calls subgraph {callee}, which it is"
    ):
        tk.compile(m.build())


def test_every_blocker_inside_a_loop_is_reported(m):
    body = counting_loop(m, change="FIRST_UNKNOWN")
    body.graph.outputs[1] = body.op("SECOND_UNKNOWN", [body.graph.outputs[1]], shape=(2,))
    with pytest.raises(tk.UnsupportedError, match=r"(?s)2 nodes .*FIRST_UNKNOWN 'changed'.*SECOND_UNKNOWN"):
        tk.compile(m.build())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m, body: body.graph.outputs.pop(), "it has 2 inputs, but its body takes 2 and gives 1"),
        (lambda m, body: body.graph.outputs.reverse(), r"the loop's value 0 is both int32\[\] and float32\[2\]"),
        (lambda m, body: m.graph.operators[0].outputs.pop(), "it has 1 output, but its body has 2"),
        (lambda m, body: m.model.subgraphs.pop(), "it refers to subgraph 2, but there are 2"),
        (lambda m, body: setattr(m.model.subgraphs[1], "outputs", [0]), "the condition must be boolean"),
        (
            lambda m, body: body.graph.outputs.__setitem__(1, body.op("EXPAND_DIMS", [1, np.int32(0)])),
            "but ranks must be fixed",
        ),
    ],
)
def test_a_damaged_loop(m, damage, message):
    damage(m, counting_loop(m))
    with pytest.raises(tk.Error, match=r"(?s)node 0 \(WHILE.*" + message):
        tk.compile(m.build())


def test_lists_that_the_converter_kept(m):
    """LiteRT's Python package lacks these custom operators, so TensorFlow gives the answers."""
    ops, kind = tf.raw_ops, {"element_dtype": tf.float32}

    def function(x):
        rows = ops.TensorListFromTensor(tensor=x, element_shape=[3])

        def step(i, sums, queue):
            row = ops.TensorListGetItem(input_handle=rows, index=i, element_shape=[3], **kind)
            sums = ops.TensorListSetItem(input_handle=sums, index=i, item=row * 2)
            return i + 2, sums, ops.TensorListPushBack(input_handle=queue, tensor=-row)

        sums = ops.TensorListReserve(element_shape=[3], num_elements=tf.shape(x)[0], **kind)
        queue = ops.EmptyTensorList(element_shape=[3], max_num_elements=-1, **kind)
        _, sums, queue = tf.while_loop(lambda i, *_: i < tf.shape(x)[0], step, (0, sums, queue))
        queue, last = ops.TensorListPopBack(input_handle=queue, element_shape=[3], **kind)
        stacked = [ops.TensorListStack(input_handle=each, element_shape=[3], **kind) for each in (sums, queue)]
        return *stacked, last, ops.TensorListLength(input_handle=queue)

    traced = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec([None, 3], name="x"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], tf.Module())
    converter.legalize_custom_tensor_list_ops = converter.allow_custom_ops = True
    converter._experimental_lower_tensor_list_ops = False
    library = tk.compile(converter.convert(), dims={"x_0": (1, None)})
    kept = "TensorListFromTensor TensorListGetItem TensorListLength TensorListPopBack TensorListPushBack"
    assert {*kept.split(), "TensorListReserve", "TensorListSetItem", "TensorListStack"} <= {
        *library.summary["operators"]
    }
    keys = [port.alias for port in library.outputs]
    for steps in (5, 1, 8):
        x = m.floats(steps, 3)
        results = dict(zip(keys, tk.Session(library).run([x]).values(), strict=True))
        assert_close([results[key] for key in sorted(keys)], [each.numpy() for each in traced(tf.constant(x))])


def test_the_shape_of_a_list_s_elements(m):
    kept = m.op("TensorListReserve", [m.input(np.int32([2, 5])), np.int32(4)], dtype="variant")
    reserve = m.graph.operators[0]
    reserve.customOptions = [0]
    m.op("TensorListElementShape", [kept], dtype="int32")
    assert_close(tk.Session(tk.compile(m.build())).run(m.feeds).values(), m.feeds)
    reserve.inputs[0] = m.constant([-1, 5])
    with pytest.raises(tk.UnsupportedError, match="its elements' shape is open; give the list"):
        tk.compile(m.build())
